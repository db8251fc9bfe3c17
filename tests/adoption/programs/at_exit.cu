/* Has no DEVSYM_GLOBAL, so only its binds choose the back end. It uses the default registry from an
 * exit handler that is older than the registry, and leaves a copy unfreed. */
#include "expect.h"

static DEVSYM__CONSTANT int step;
static int values[2] = {1, 2};
static numbers host = {values, 2}, *device;

DEVSYM_KERNEL(advance, size_t i, numbers *array) {
    array->data[i] += step;
}

/* By now CUDA may have shut down, which must be an error and no crash. */
static void finish(void) {
    const devsym_status status = devsym_to_host(device);
    EXPECT(status == DEVSYM_OK ? values[1] == 22 : status == DEVSYM_ERROR_DEVICE);
    EXPECT(devsym_free(device) == DEVSYM_OK || status != DEVSYM_OK);
#ifdef DEVSYM_HOST
    EXPECT(status == DEVSYM_OK);
#endif
    (void)devsym_release(devsym_default_registry(), "step");
    puts("finished");
}

int main(void) {
    const int ten = 10;
    numbers *unfreed;
    devsym_registry *registry;
    EXPECT(atexit(finish) == 0);
    EXPECT(devsym_open(&registry, NULL) == DEVSYM_OK);
    EXPECT(DEVSYM_BIND_VALUE(registry, step, &ten) == DEVSYM_OK);
    EXPECT(devsym_close(registry) == DEVSYM_OK);
    EXPECT(DEVSYM_BIND_VALUE(devsym_default_registry(), step, &ten) == DEVSYM_OK);
    EXPECT(devsym_upload_all(devsym_default_registry()) == DEVSYM_OK);
    EXPECT(DEVSYM_TO_DEVICE(numbers, &host, &device) == DEVSYM_OK);
    EXPECT(DEVSYM_TO_DEVICE(numbers, &host, &unfreed) == DEVSYM_OK);
    DEVSYM_LAUNCH(advance, 2, device);
    EXPECT(devsym_to_host(device) == DEVSYM_OK && values[1] == 12);
    DEVSYM_LAUNCH(advance, 2, device);
    return 0;
}
