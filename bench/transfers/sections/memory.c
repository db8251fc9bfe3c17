/* The section "memory": the host memory that devsym keeps after an upload and a download. It is
 * the growth of the resident set, so it includes whatever devsym maps or caches for itself. */
#include "transfers/sections/sections.h"

#include <cuda_runtime_api.h>
#include <math.h>
#include <string.h>

/* Only the first RELEASE_SHAPES have targets, and are measured for the release too. */
static const shape shapes[] = {GRAPH(TREE, 1000000), GRAPH(LIST, 1000000), GRAPH(DAG, 1000000),
                               GRAPH(DOUBLE_LIST, 1000000), SHAPE(STRINGS, 1000000, 24)};
enum {
    RELEASE_SHAPES = 2
};

/* Staging is subtracted only as far as this system counts pinned memory as resident. */
static double resident_share_of_pinned(void) {
    const size_t size_bytes = 64 * MIB;
    const double before_bytes = resident_bytes();
    void *pinned;
    CUDA(cudaMallocHost(&pinned, size_bytes));
    memset(pinned, 1, size_bytes);
    const double share = (resident_bytes() - before_bytes) / (double)size_bytes;
    CUDA(cudaFreeHost(pinned));
    return share < 0 ? 0 : share > 1 ? 1 : share;
}

/* What CUDA sets up on the first use of a module or a copy is not devsym's. */
static void warm_up_cuda(const mover *m) {
    workload *w = workload_create(&(shape)GRAPH(TREE, 1000));
    open_and_upload(m, w);
    m->download(w);
    m->close(w);
    workload_destroy(w);
}

static void measure(const mover *m, workload *w, double pinned_share) {
    const label name = shape_label(&w->shape);
    name_job("memory.%s.%s", name.text, m->name);
    warm_up_cuda(m);
    const double before_bytes = resident_bytes();

    /* The device is checked last, because that asks devsym for addresses, which may take memory. */
    m->open(w);
    m->name_symbols(w);
    m->upload_first(w);
    w->device_key = w->host_key;
    workload_refill(w);
    time_download(m, w);

    const double staging_bytes = (double)m->library->stat(DEVSYM_STAT_STAGING_BYTES);
    const double kept_bytes = resident_bytes() - before_bytes - pinned_share * staging_bytes;
    workload_verify(w);
    check_device(m, w);
    m->close(w);

    /* Memory that outlives a registry would be there for free when the next shape is measured. */
    result_put((resident_bytes() - before_bytes) / MIB, "memory.%s.%s.after_close_mib", name.text,
               m->name);
    const double bytes_per_block = kept_bytes / (double)w->shape.block_count;
    result_put(bytes_per_block, "memory.%s.%s.bytes_per_block", name.text, m->name);
    result_put(staging_bytes / MIB, "memory.%s.%s.staging_mib", name.text, m->name);
    printf("%-24s %-8s keeps %5.1f B a block, and %.0f MiB of staging (%.0f%% resident)\n",
           name.text, m->name, bytes_per_block, staging_bytes / MIB, 100 * pinned_share);
}

static void shape_job(size_t index) {
    static double pinned_share = NAN;
    if (!is_shape_chosen(&shapes[index])) {
        return;
    }
    name_job("memory.%s", shape_label(&shapes[index]).text);
    start_cuda();
    if (isnan(pinned_share)) {
        pinned_share = resident_share_of_pinned();
    }
    workload *w = workload_create(&shapes[index]);
    if (is_running(&current_mover)) {
        measure(&current_mover, w, pinned_share);
    }
    if (index < RELEASE_SHAPES && is_running(&release_mover)) {
        measure(&release_mover, w, pinned_share);
    }
    workload_destroy(w);
}

void memory_section(void) {
    run_jobs(shape_job, COUNT_OF(shapes));
}
