/* The ceiling: one cudaMemcpy, from and to pinned memory, of as many bytes as a shape's blocks. */
#include "transfers/movers/mover.h"

#include <cuda_runtime_api.h>

static void *allocate_pinned(size_t size_bytes) {
    void *memory;
    CUDA(cudaMallocHost(&memory, size_bytes));
    return memory;
}

static void release_pinned(void *memory) {
    CUDA(cudaFreeHost(memory));
}

const pinned_allocator cuda_pinned_allocator = {allocate_pinned, release_pinned};

typedef struct {
    void *target;
    const void *source;
    size_t size_bytes;
    enum cudaMemcpyKind kind;
} plain_copy;

/* With pinned memory, cudaMemcpy is complete on return. */
static double run_copy(void *context) {
    const plain_copy *c = context;
    const double start = bench_seconds();
    CUDA(cudaMemcpy(c->target, c->source, c->size_bytes, c->kind));
    return bench_seconds() - start;
}

static const shape *link_shapes;

static void link_job(size_t index) {
    const shape *s = &link_shapes[index];
    const label name = shape_label(s);
    const shape flat = {SHAPE_ARRAYS, 1, s->block_count * s->block_bytes, &cuda_pinned_allocator};
    name_job("%s.link", name.text);
    workload *w = workload_create(&flat);
    void *device;
    CUDA(cudaMalloc(&device, flat.block_bytes));

    plain_copy up = {device, w->blocks[0], flat.block_bytes, cudaMemcpyHostToDevice};
    record_median(run_copy, &up, "%s.link.%s", name.text, phase_names[PHASE_AGAIN]);
    w->device_key = w->host_key;
    workload_refill(w);

    plain_copy down = {w->blocks[0], device, flat.block_bytes, cudaMemcpyDeviceToHost};
    record_median(run_copy, &down, "%s.link.%s", name.text, phase_names[PHASE_DOWNLOAD]);
    w->host_key = w->device_key;
    workload_verify(w);

    CUDA(cudaFree(device));
    workload_destroy(w);
}

void measure_links(const shape *shapes, size_t shape_count) {
    link_shapes = shapes;
    run_jobs(link_job, shape_count);
}
