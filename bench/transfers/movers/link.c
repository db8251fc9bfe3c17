/* The ceiling: one cudaMemcpy, from and to pinned memory, of as many bytes as a shape's blocks. */
#include "transfers/movers/mover.h"

#include <cuda_runtime_api.h>
#include <math.h>

void start_cuda(void) {
    static void *live_allocation;
    if (!live_allocation) {
        CUDA(cudaMalloc(&live_allocation, 1));
    }
}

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

void measure_link(workload *measured) {
    const label name = shape_label(&measured->shape);
    if (!is_mover_chosen("link") || !isnan(measured_us(&measured->shape, "link", PHASE_AGAIN))) {
        return;
    }
    name_job("%s.link", name.text);
    const size_t size_bytes = measured->shape.kind == SHAPE_STRINGS
                                  ? measured->element_count + measured->shape.block_count
                                  : measured->shape.block_count * measured->shape.block_bytes;
    const shape one_block = {SHAPE_ARRAYS, 1, size_bytes, NULL, &cuda_pinned_allocator};
    const run_rule rule = {true, 5};
    workload *w = workload_create(&one_block);
    void *device;
    CUDA(cudaMalloc(&device, size_bytes));

    plain_copy up = {device, w->blocks[0], size_bytes, cudaMemcpyHostToDevice};
    result_put(median_us(run_copy, &up, rule), "%s.link.again_us", name.text);
    w->device_key = w->host_key;
    workload_refill(w);

    plain_copy down = {w->blocks[0], device, size_bytes, cudaMemcpyDeviceToHost};
    result_put(median_us(run_copy, &down, rule), "%s.link.download_us", name.text);
    w->host_key = w->device_key;
    workload_verify(w);

    CUDA(cudaFree(device));
    workload_destroy(w);
}
