/* Copies 1000 ones over 1000 twos inside a kernel, by each method. Then it makes the usual mistake,
 * a size in bytes where a count belongs, and shows the report. */
#include "kernels.h"
#include "sample.h"

#include <devsym/array.h>
#include <stdbool.h>

enum {
    COUNT = 1000
};

static const char *const method_names[METHOD_COUNT] = {"assignment", "memcpy", "cudaMemcpyAsync",
                                                       "all threads together"};
static float ones[COUNT], twos[COUNT];

static void reset_arrays(devsym_registry *registry) {
    for (int i = 0; i < COUNT; i++) {
        ones[i] = 1;
        twos[i] = 2;
    }
    CHECK(devsym_upload_all(registry));
}

static int count_copied(devsym_registry *registry) {
    CHECK(devsym_download(registry, "target"));
    int copied = 0;
    for (int i = 0; i < COUNT; i++) {
        copied += twos[i] == 1;
    }
    return copied;
}

static bool copies_all(devsym_registry *registry, copy_method method) {
    reset_arrays(registry);
    launch_copy(method, COUNT);
    CHECK(devsym_check_kernels(registry));
    const int copied = count_copied(registry);
    printf("%-21s %d of %d twos became ones\n", method_names[method], copied, COUNT);
    return copied == COUNT;
}

static bool refuses_bytes(devsym_registry *registry) {
    reset_arrays(registry);
    launch_copy(BY_MEMCPY, sizeof ones);
    const bool is_refused = devsym_check_kernels(registry) == DEVSYM_ERROR_DEVICE_DATA;
    printf("With bytes for a count: %s\n", is_refused ? devsym_error_message() : "NOT REFUSED");
    return is_refused && count_copied(registry) == 0;
}

int main(void) {
    devsym_const_array_f32 source = {ones, COUNT};
    devsym_array_f32 target = {twos, COUNT};
    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));
    CHECK(devsym_register(registry, "source", DEVSYM_TYPE_OF(devsym_const_array_f32), &source));
    CHECK(devsym_register(registry, "target", DEVSYM_TYPE_OF(devsym_array_f32), &target));

    bool all_correct = true;
    for (copy_method method = 0; method < METHOD_COUNT; method++) {
        all_correct &= copies_all(registry, method);
    }
    all_correct &= refuses_bytes(registry);

    CHECK(devsym_close(registry));
    return all_correct ? EXIT_SUCCESS : EXIT_FAILURE;
}
