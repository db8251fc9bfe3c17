/* Two array globals go up, a kernel reads one and writes the other, and both come back. */
#include "sample.h"

#include <devsym/kernel.h>

typedef struct {
    float *data;
    int count;
} float_array;

DEVSYM_TYPE(float_array, a) {
    DEVSYM_ARRAY(a->data, a->count);
}

DEVSYM_GLOBAL(float_array, numbers);
DEVSYM_GLOBAL(float_array, squares);

DEVSYM_KERNEL(square, size_t i) {
    squares.data[i] = numbers.data[i] * numbers.data[i];
}

int main(void) {
    const int count = 1000;
    float_array host_numbers = {(float *)allocate(count, sizeof(float)), count};
    float_array host_squares = {(float *)allocate(count, sizeof(float)), count};
    for (int i = 0; i < count; i++) {
        host_numbers.data[i] = (float)i;
    }

    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));
    CHECK(devsym_register(registry, "numbers", DEVSYM_TYPE_OF(float_array), &host_numbers));
    CHECK(devsym_register(registry, "squares", DEVSYM_TYPE_OF(float_array), &host_squares));

    CHECK(devsym_upload_all(registry));
    DEVSYM_LAUNCH(square, count);
    CHECK(devsym_download_all(registry));
    CHECK(devsym_close(registry));

    /* The structs still hold their host pointers. */
    int wrong = 0;
    for (int i = 0; i < count; i++) {
        wrong += host_numbers.data[i] != (float)i || host_squares.data[i] != (float)(i * i);
    }
    printf("%g squared is %g; %d of %d results are wrong\n", host_numbers.data[count - 1],
           host_squares.data[count - 1], wrong, count);

    free(host_numbers.data);
    free(host_squares.data);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
