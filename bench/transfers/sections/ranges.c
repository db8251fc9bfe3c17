/* The section "ranges": moving a small part of a large structure, against one cudaMemcpy between
 * the same two addresses. */
#include "transfers/sections/sections.h"

#include <cuda_runtime_api.h>

enum {
    ROUNDS = 9
};

static const size_t range_bytes[] = {sizeof(uint32_t), 4 * KIB, MIB};

typedef enum {
    WAY_LIBRARY,
    WAY_MEMCPY,
    WAY_MEMCPY_SYNC, /* a small upload from pageable memory returns before it has arrived */
    WAY_COUNT
} way;

static const char *const way_names[] = {NULL, "memcpy", "memcpy_sync"};
static const char *const direction_names[] = {"upload", "download"};

typedef struct {
    const mover *mover;
    uint32_t *host, *spare;
    void *device;
    size_t size_bytes;
    way way;
} range;

static double time_move(const range *r, bool is_upload) {
    const double start = bench_seconds();
    if (r->way == WAY_LIBRARY) {
        r->mover->library->move_mesh_range(r->host, r->size_bytes, is_upload);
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

static void measure_ways(range *r) {
    /* The plain copies run once in a round, beside this tree's library. */
    const way way_count = r->mover == &current_mover ? WAY_COUNT : WAY_LIBRARY + 1;
    for (r->way = 0; r->way < way_count; r->way++) {
        const char *name = r->way == WAY_LIBRARY ? r->mover->name : way_names[r->way];
        result_put(median_us(run_upload, r, (run_rule){0}), "ranges.%zu.%s.upload_us",
                   r->size_bytes, name);
        result_put(median_us(run_download, r, (run_rule){0}), "ranges.%zu.%s.download_us",
                   r->size_bytes, name);
    }
}

static void take_range_turn(const mover *m, mesh *host, uint32_t *spare) {
    m->open(NULL);
    const global *target = m->library->upload_mesh(host);

    /* The device addresses come from the global itself, not from devsym. */
    void *address;
    mesh on_device;
    CUDA(cudaGetSymbolAddress(&address, target->symbol));
    CUDA(cudaMemcpy(&on_device, address, sizeof on_device, cudaMemcpyDeviceToHost));
    for (size_t i = 0; i < COUNT_OF(range_bytes); i++) {
        const size_t middle = host->field.count / 2;
        range r = {m,
                   host->field.data + middle,
                   spare,
                   on_device.field.data + middle,
                   range_bytes[i],
                   WAY_LIBRARY};
        if (r.size_bytes == sizeof host->step) {
            r.host = &host->step;
            r.device = (char *)address + offsetof(mesh, step);
        }
        measure_ways(&r);
    }
    m->close(NULL);
}

static void ranges_job(size_t index) {
    static const shape cell_shape = SHAPE(ROWS, 100000, 256),
                       field_shape = SHAPE(ARRAYS, 1, 4 * MIB);
    const mover *const movers[] = {&current_mover, &release_mover};
    (void)index;
    name_job("ranges");
    start_cuda();
    workload *cells = workload_create(&cell_shape), *field = workload_create(&field_shape);
    uint32_t *spare = allocate_or_fail(range_bytes[COUNT_OF(range_bytes) - 1]);
    mesh host = {0, field->arrays[0], cells->table};
    for (size_t round = 0; round < bench_round_count(ROUNDS); round++) {
        for (size_t turn = 0; turn < COUNT_OF(movers); turn++) {
            const mover *m = movers[bench_contender(round, turn, COUNT_OF(movers))];
            if (is_running(m)) {
                take_range_turn(m, &host, spare);
            }
        }
    }
    free(spare);
    workload_destroy(field);
    workload_destroy(cells);
}

void ranges_section(void) {
    static const char *const columns[] = {"devsym", "release", "memcpy", "memcpy_sync"};
    run_jobs(ranges_job, 1);
    printf("In a structure of 100,000 rows:\n");
    for (size_t i = 0; i < COUNT_OF(range_bytes); i++) {
        for (size_t d = 0; d < COUNT_OF(direction_names); d++) {
            printf("%8zu B %-8s", range_bytes[i], direction_names[d]);
            for (size_t c = 0; c < COUNT_OF(columns); c++) {
                const double us = result_get("ranges.%zu.%s.%s_us", range_bytes[i], columns[c],
                                             direction_names[d]);
                printf(" | %s %8s", columns[c], duration_label(us).text);
            }
            printf("\n");
        }
    }
}
