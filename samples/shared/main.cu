/* Three symbols over one buffer share one payload, which lives until the last of them goes. */
#include "sample.h"

#include <devsym/kernel.h>

typedef struct {
    int *data;
    int count;
} int_array;

DEVSYM_TYPE(int_array, a) {
    DEVSYM_ARRAY(a->data, a->count);
}

DEVSYM_GLOBAL(int_array, whole);
DEVSYM_GLOBAL(int_array, front);
DEVSYM_GLOBAL(int_array, back);

DEVSYM_KERNEL(fill_halves, size_t i) {
    front.data[i] = 1;
    back.data[i] = 2;
}

/* Prints the registry's counts, and exits unless they are the expected ones. */
static void show_counts(devsym_registry *registry, const char *step, int expected_symbols,
                        int expected_payloads) {
    const int symbols = (int)devsym_stat(registry, DEVSYM_STAT_SYMBOLS);
    const int payloads = (int)devsym_stat(registry, DEVSYM_STAT_PAYLOADS);
    const int bytes = (int)devsym_stat(registry, DEVSYM_STAT_PAYLOAD_BYTES);
    printf("%-20s symbols %d, payloads %d, bytes %d\n", step, symbols, payloads, bytes);
    if (symbols != expected_symbols || payloads != expected_payloads) {
        fprintf(stderr, "expected %d symbols and %d payloads\n", expected_symbols,
                expected_payloads);
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    const int count = 1000, half = count / 2;
    int *buffer = (int *)allocate(count, sizeof(int));
    int_array host_whole = {buffer, count};
    int_array host_front = {buffer, half};
    int_array host_back = {buffer + half, half};

    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));
    CHECK(devsym_register(registry, "whole", DEVSYM_TYPE_OF(int_array), &host_whole));
    CHECK(devsym_register(registry, "front", DEVSYM_TYPE_OF(int_array), &host_front));
    CHECK(devsym_register(registry, "back", DEVSYM_TYPE_OF(int_array), &host_back));

    /* Memory stays shared only within one upload call. */
    CHECK(devsym_upload_all(registry));
    show_counts(registry, "upload all", 3, 1);
    DEVSYM_LAUNCH(fill_halves, half);

    CHECK(devsym_retain(registry, "whole"));
    show_counts(registry, "retain whole", 3, 1);
    CHECK(devsym_release(registry, "front"));
    show_counts(registry, "release front", 2, 1);
    CHECK(devsym_release(registry, "back"));
    show_counts(registry, "release back", 1, 1);
    CHECK(devsym_release(registry, "whole"));
    show_counts(registry, "release whole", 1, 1);

    /* What the kernel wrote through the halves is still there, seen through the whole. */
    CHECK(devsym_download(registry, "whole"));
    CHECK(devsym_release(registry, "whole"));
    show_counts(registry, "release whole again", 0, 0);
    CHECK(devsym_close(registry));

    int wrong = 0;
    for (int i = 0; i < count; i++) {
        wrong += buffer[i] != (i < half ? 1 : 2);
    }
    printf("%d of %d results are wrong\n", wrong, count);
    free(buffer);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
