/* A copy of 1 GiB inside a kernel, and the library's operations, against cudaMemcpy between the
 * same two arrays. Usage: copy [RESULTS_FILE] */
#include "common/device_time.cuh"
#include "sample.h"

#include <devsym/copy.h>
#include <devsym/kernel.h>
#include <devsym/ops.h>

DEVSYM_GLOBAL(devsym_const_array_f32, source);
DEVSYM_GLOBAL(devsym_array_f32, target);

constexpr size_t array_bytes = (size_t)1 << 30;
constexpr int64_t element_count = array_bytes / sizeof(float);
constexpr int64_t side = 16384;
static_assert(side * side == element_count);
constexpr int64_t thread_count = array_bytes / 32;

DEVSYM_KERNEL(copy_all, size_t thread) {
    DEVSYM_COPY_TOGETHER(target, 0, source, 0, source.count, thread, thread_count);
}

static devsym_registry *registry;
static devsym_const_array_f32 host_source;
static devsym_array_f32 host_target;
static FILE *results;
static double rival_seconds;

static void require(bool is_right, const char *what) {
    if (!is_right) {
        fprintf(stderr, "copy: wrong result from %s\n", what);
        exit(EXIT_FAILURE);
    }
}

/* Whether the target is `offset + factor * source`. Small whole numbers make this exact. */
static bool target_equals(float offset, float factor) {
    CHECK(devsym_download(registry, "target"));
    bool is_equal = true;
    for (int64_t i = 0; i < element_count; i++) {
        is_equal &= host_target.data[i] == offset + factor * host_source.data[i];
    }
    return is_equal;
}

/* `passes` counts the arrays read and written, of which cudaMemcpy has two. */
static void report(const char *name, int passes, double seconds) {
    const double gbps = 1e-9 * passes * array_bytes / seconds;
    const double ratio = passes / seconds / (2 / rival_seconds);
    printf("%-16s %6.0f GB/s, %.3f of cudaMemcpy\n", name, gbps, ratio);
    bench_record(results, gbps, "%s.gbps", name);
    bench_record(results, ratio, "%s.of_memcpy", name);
}

/* Naming the default stream, instead of NULL, makes the calls return at once. */
template <class Operation> static double operation_seconds(Operation operation) {
    const double seconds = device_seconds([=] { CHECK(operation(cudaStreamLegacy)); });
    CHECK(devsym_wait(registry, cudaStreamLegacy));
    return seconds;
}

static void measure_operations(long double expected_sum) {
    report("copy.fill", 1, operation_seconds([](devsym_stream s) {
               return devsym_fill(registry, "target", 3, s);
           }));
    require(target_equals(3, 0), "devsym_fill");

    report("copy.library", 2, operation_seconds([](devsym_stream s) {
               return devsym_copy(registry, "target", "source", s);
           }));
    require(target_equals(0, 1), "devsym_copy");

    int additions = 0;
    report("copy.scale_add", 3, operation_seconds([&](devsym_stream s) {
               additions++;
               return devsym_scale_add(registry, "target", 2, "source", s);
           }));
    require(target_equals(0, 1 + 2 * additions), "devsym_scale_add");

    long double sum = 0;
    report("copy.sum", 1, operation_seconds([&](devsym_stream s) {
               return devsym_sum(registry, "source", &sum, s);
           }));
    require(sum == expected_sum, "devsym_sum");
}

/* The arrays as squares whose rows are one element short, which rules out wide loads. */
static void measure_strided_copy(void) {
    CHECK(devsym_fill(registry, "target", -1, NULL));
    report("copy.strided", 2, operation_seconds([](devsym_stream s) {
               return devsym_copy(registry, "target_rows", "source_rows", s);
           }));
    CHECK(devsym_download(registry, "target"));
    for (int64_t i = 0; i < element_count; i++) {
        require((host_target.data[i] == host_source.data[i]) == (i % side != side - 1),
                "a strided devsym_copy");
    }
}

int main(int argc, char **argv) {
    results = bench_open_results(argc > 1 ? argv[1] : NULL);
    float *values = (float *)allocate(element_count, sizeof(float));
    uint64_t sum = 0;
    for (int64_t i = 0; i < element_count; i++) {
        const uint32_t value = (uint32_t)i * 2654435761u >> 16;
        values[i] = (float)value;
        sum += value;
    }
    host_source = {values, element_count};
    host_target = {(float *)allocate(element_count, sizeof(float)), element_count};
    CHECK(devsym_open(&registry, NULL));
    CHECK(
        devsym_register(registry, "source", DEVSYM_TYPE_OF(devsym_const_array_f32), &host_source));
    CHECK(devsym_register(registry, "target", DEVSYM_TYPE_OF(devsym_array_f32), &host_target));
    devsym_shape rows = DEVSYM_SHAPE(1, side, 1, side - 1);
    rows.stride[0] = side;
    devsym_const_grid_f32 source_rows = {values, rows};
    devsym_grid_f32 target_rows = {host_target.data, rows};
    CHECK(devsym_register_object(registry, "source_rows", DEVSYM_TYPE_OF(devsym_const_grid_f32),
                                 &source_rows));
    CHECK(devsym_register_object(registry, "target_rows", DEVSYM_TYPE_OF(devsym_grid_f32),
                                 &target_rows));
    CHECK(devsym_upload_all(registry));

    void *from, *to;
    CHECK(devsym_device_pointer(registry, "source", host_source.data, &from));
    CHECK(devsym_device_pointer(registry, "target", host_target.data, &to));
    rival_seconds = memcpy_seconds(to, from, array_bytes);
    bench_record(results, 2e-9 * array_bytes / rival_seconds, "copy.memcpy.gbps");

    require_cuda(cudaMemset(to, 0xff, array_bytes));
    report("copy", 2, device_seconds([] { DEVSYM_LAUNCH(copy_all, thread_count); }));
    CHECK(devsym_check_kernels(registry));
    require(target_equals(0, 1), "DEVSYM_COPY_TOGETHER");

    measure_operations(sum);
    measure_strided_copy();
    CHECK(devsym_close(registry));
    free(values);
    free(host_target.data);
    return EXIT_SUCCESS;
}
