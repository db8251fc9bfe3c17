/* The section "ranges": moving a small part of a large structure, against one cudaMemcpy between
 * the same two addresses. */
#include "transfers/movers/mover.h"

#include <cuda_runtime_api.h>

static const double target_ratio = 1.5;
static const size_t range_bytes[] = {sizeof(uint32_t), 4 * KIB, MIB};

typedef enum {
    WAY_DEVSYM,
    WAY_MEMCPY,
    WAY_MEMCPY_SYNC, /* a small upload from pageable memory returns before it has arrived */
    WAY_COUNT
} way;

static const char *const way_names[] = {"devsym", "memcpy", "memcpy_sync"};
static const char *const direction_names[] = {"upload", "download"};

typedef struct {
    devsym_registry *registry;
    uint32_t *host, *spare;
    void *device;
    size_t size_bytes;
    way way;
} range;

static double time_move(const range *r, bool is_upload) {
    const double start = bench_seconds();
    if (r->way == WAY_DEVSYM) {
        DEVSYM(is_upload
                   ? devsym_upload_range(r->registry, "mesh_global", r->host, r->size_bytes)
                   : devsym_download_range(r->registry, "mesh_global", r->host, r->size_bytes));
    } else {
        CUDA(is_upload ? cudaMemcpy(r->device, r->host, r->size_bytes, cudaMemcpyHostToDevice)
                       : cudaMemcpy(r->host, r->device, r->size_bytes, cudaMemcpyDeviceToHost));
    }
    if (r->way == WAY_MEMCPY_SYNC) {
        CUDA(cudaStreamSynchronize(cudaStreamLegacy));
    }
    return bench_seconds() - start;
}

static double run_upload(void *context) {
    const range *r = context;
    const uint32_t key = fresh_key();
    fill_words(r->host, r->size_bytes / sizeof key, key);
    const double seconds = time_move(r, true);
    CUDA(cudaMemcpy(r->spare, r->device, r->size_bytes, cudaMemcpyDeviceToHost));
    if (!words_match(r->spare, r->size_bytes / sizeof key, key)) {
        fail("the range did not arrive on the device");
    }
    return seconds;
}

static double run_download(void *context) {
    const range *r = context;
    const uint32_t key = fresh_key();
    fill_words(r->spare, r->size_bytes / sizeof key, key);
    CUDA(cudaMemcpy(r->device, r->spare, r->size_bytes, cudaMemcpyHostToDevice));
    CUDA(cudaStreamSynchronize(cudaStreamLegacy));
    const double seconds = time_move(r, false);
    if (!words_match(r->host, r->size_bytes / sizeof key, key)) {
        fail("the range did not arrive on the host");
    }
    return seconds;
}

static void range_job(size_t index) {
    static const shape cell_shape = {SHAPE_ROWS, 100000, 256, NULL};
    static const shape field_shape = {SHAPE_ARRAYS, 1, 4 * MIB, NULL};
    range r = {.size_bytes = range_bytes[index], .spare = allocate_or_fail(range_bytes[index])};
    name_job("range_%zu", r.size_bytes);
    workload *cells = workload_create(&cell_shape), *field = workload_create(&field_shape);
    mesh host = {0, field->arrays[0], cells->table}, on_device;
    DEVSYM(devsym_open(&r.registry, &registry_options));
    DEVSYM(devsym_register(r.registry, "mesh_global", DEVSYM_TYPE_OF(mesh), &host));
    DEVSYM(devsym_upload(r.registry, "mesh_global"));

    /* The device addresses come from the global itself, not from devsym. */
    void *global;
    CUDA(cudaGetSymbolAddress(&global, mesh_symbol()));
    CUDA(cudaMemcpy(&on_device, global, sizeof on_device, cudaMemcpyDeviceToHost));
    if (r.size_bytes == sizeof host.step) {
        r.host = &host.step;
        r.device = (char *)global + offsetof(mesh, step);
    } else {
        r.host = host.field.data + host.field.count / 2;
        r.device = on_device.field.data + host.field.count / 2;
    }
    for (r.way = 0; r.way < WAY_COUNT; r.way++) {
        record_median(run_upload, &r, "range_%zu.%s.upload", r.size_bytes, way_names[r.way]);
        record_median(run_download, &r, "range_%zu.%s.download", r.size_bytes, way_names[r.way]);
    }

    DEVSYM(devsym_close(r.registry));
    workload_destroy(field);
    workload_destroy(cells);
    free(r.spare);
}

void ranges_section(void) {
    run_jobs(range_job, COUNT_OF(range_bytes));
    printf("In a structure of 100,000 rows. Target: at most %gx the time of one cudaMemcpy.\n",
           target_ratio);
    for (size_t i = 0; i < COUNT_OF(range_bytes); i++) {
        for (size_t d = 0; d < COUNT_OF(direction_names); d++) {
            const size_t size_bytes = range_bytes[i];
            const char *direction = direction_names[d];
            const double own_us = result_get("range_%zu.devsym.%s_us", size_bytes, direction);
            printf("%8zu B %-8s devsym %8s", size_bytes, direction, duration_label(own_us).text);
            for (way w = WAY_MEMCPY; w < WAY_COUNT; w++) {
                const double us =
                    result_get("range_%zu.%s.%s_us", size_bytes, way_names[w], direction);
                printf(" | %s %8s %5.2fx %-6s", way_names[w], duration_label(us).text, own_us / us,
                       verdict(own_us / us, 0, target_ratio));
                result_put(own_us / us, "range_%zu.devsym.%s_time_over_%s", size_bytes, direction,
                           way_names[w]);
            }
            printf("\n");
        }
    }
}
