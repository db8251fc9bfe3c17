/* A copy of 1 GiB inside a kernel, and the library's operations, against cudaMemcpy between the
 * same two arrays. This file is compiled for the release too. */
#include "common/device_time.cuh"
#include "copy/operations.h"
#include "sample.h"

#include <devsym/copy.h>
#include <devsym/kernel.h>
#include <devsym/ops.h>
#include <string.h>

DEVSYM_GLOBAL(devsym_const_array_f32, source);
DEVSYM_GLOBAL(devsym_array_f32, target);

constexpr int64_t element_count = COPY_ELEMENT_COUNT;
constexpr size_t array_bytes = element_count * sizeof(float);
constexpr int64_t side = 16384;
static_assert(side * side == element_count);
constexpr int64_t thread_count = array_bytes / 32;

DEVSYM_KERNEL(SIDE(copy_all), size_t thread) {
    DEVSYM_COPY_TOGETHER(target, 0, source, 0, source.count, thread, thread_count);
}

static devsym_registry *registry;
static devsym_const_array_f32 host_source;
static devsym_array_f32 host_target;
static FILE *results;
static double rival_seconds;

static void require(bool is_right, const char *what) {
    if (!is_right) {
        fprintf(stderr, "copy: wrong result from %s of " SIDE_NAME "\n", what);
        exit(EXIT_FAILURE);
    }
}

/* Whether the target is `offset + factor * source`. Small whole numbers make this exact. */
static bool target_equals(float offset, float factor) {
    CHECK(devsym_download(registry, "target"));
    const float *actual = host_target.data, *original = host_source.data;
    int wrong_count = 0;
    for (int64_t i = 0; i < element_count; i++) {
        wrong_count += actual[i] != offset + factor * original[i];
    }
    return wrong_count == 0;
}

/* `passes` counts the arrays read and written, of which cudaMemcpy has two. */
static void report(const char *name, int passes, double seconds) {
    const double gbps = 1e-9 * passes * array_bytes / seconds;
    const double ratio = passes / seconds / (2 / rival_seconds);
    printf("%-8s %-10s %6.0f GB/s, %.3f of cudaMemcpy\n", SIDE_NAME, name, gbps, ratio);
    bench_record(results, 1e3 * seconds, "copy." SIDE_NAME ".%s.ms", name);
    bench_record(results, gbps, "copy." SIDE_NAME ".%s.gbps", name);
    bench_record(results, ratio, "copy." SIDE_NAME ".%s.of_memcpy", name);
}

/* Naming the default stream, instead of NULL, makes the calls return at once. */
template <class Operation> static double operation_seconds(Operation operation) {
    const double seconds = device_seconds([=] { CHECK(operation(cudaStreamLegacy)); });
    CHECK(devsym_wait(registry, cudaStreamLegacy));
    return seconds;
}

static void measure_operations(long double expected_sum) {
    report("fill", 1, operation_seconds([](devsym_stream s) {
               return devsym_fill(registry, "target", 3, s);
           }));
    require(target_equals(3, 0), "devsym_fill");

    report("copy", 2, operation_seconds([](devsym_stream s) {
               return devsym_copy(registry, "target", "source", s);
           }));
    require(target_equals(0, 1), "devsym_copy");

    int additions = 0;
    report("scale_add", 3, operation_seconds([&](devsym_stream s) {
               additions++;
               return devsym_scale_add(registry, "target", 2, "source", s);
           }));
    require(target_equals(0, 1 + 2 * additions), "devsym_scale_add");

    long double sum = 0;
    report("sum", 1, operation_seconds([&](devsym_stream s) {
               return devsym_sum(registry, "source", &sum, s);
           }));
    require(sum == expected_sum, "devsym_sum");
}

/* The arrays as squares whose rows are one element short, which rules out wide loads. */
static void measure_strided_copy(void) {
    CHECK(devsym_fill(registry, "target", -1, NULL));
    report("strided", 2, operation_seconds([](devsym_stream s) {
               return devsym_copy(registry, "target_rows", "source_rows", s);
           }));
    CHECK(devsym_download(registry, "target"));
    for (int64_t end = side - 1; end < element_count; end += side) {
        const int64_t first = end - (side - 1);
        require(!memcmp(host_target.data + first, host_source.data + first,
                        (side - 1) * sizeof(float)) &&
                    host_target.data[end] == -1,
                "a strided devsym_copy");
    }
}

void SIDE(measure_copies)(const copy_arrays *arrays, FILE *results_file) {
    results = results_file;
    host_source = {arrays->source, element_count};
    host_target = {arrays->target, element_count};
    CHECK(devsym_open(&registry, NULL));
    CHECK(
        devsym_register(registry, "source", DEVSYM_TYPE_OF(devsym_const_array_f32), &host_source));
    CHECK(devsym_register(registry, "target", DEVSYM_TYPE_OF(devsym_array_f32), &host_target));
    devsym_shape rows = DEVSYM_SHAPE(1, side, 1, side - 1);
    rows.stride[0] = side;
    devsym_const_grid_f32 source_rows = {host_source.data, rows};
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
    bench_record(results, 2e-9 * array_bytes / rival_seconds, "copy." SIDE_NAME ".memcpy.gbps");

    require_cuda(cudaMemset(to, 0xff, array_bytes));
    report("kernel", 2, device_seconds([] { DEVSYM_LAUNCH(SIDE(copy_all), thread_count); }));
    CHECK(devsym_check_kernels(registry));
    require(target_equals(0, 1), "DEVSYM_COPY_TOGETHER");

    measure_operations(arrays->source_sum);
    measure_strided_copy();
    CHECK(devsym_close(registry));
}
