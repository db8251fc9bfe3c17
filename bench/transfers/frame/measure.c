/* Times a mover's three phases, with new bytes and a check for every run. */
#include "transfers/movers/mover.h"

#include <math.h>

const char *const phase_names[] = {"first", "again", "download"};

/* The next shape of a sweep is ten times larger. */
static const double slow_rival_us = 1e6;

typedef struct {
    const mover *mover;
    workload *workload;
    bool is_uploaded;
} trial;

/* Leaves other bytes on the device, so that memory reused by the next run cannot pass by luck. */
static void check_device(const trial *t) {
    const uint32_t next_key = fresh_key();
    if (!t->mover->check_and_rewrite(t->workload, next_key)) {
        fail("a kernel found wrong data on the device");
    }
    t->workload->device_key = next_key;
}

static double time_upload(const trial *t, void (*upload)(workload *)) {
    workload_refill(t->workload);
    const double start = bench_seconds();
    upload(t->workload);
    const double seconds = bench_seconds() - start;
    t->workload->device_key = t->workload->host_key;
    check_device(t);
    return seconds;
}

static double run_first(void *context) {
    trial *t = context;
    if (t->is_uploaded) {
        t->mover->discard(t->workload);
    }
    if (t->mover->name_symbols) {
        t->mover->name_symbols(t->workload);
    }
    t->is_uploaded = true;
    return time_upload(t, t->mover->upload_first);
}

static double run_again(void *context) {
    const trial *t = context;
    return time_upload(t, t->mover->upload_again);
}

static double run_download(void *context) {
    const trial *t = context;
    check_device(t);
    const double start = bench_seconds();
    t->mover->download(t->workload);
    const double seconds = bench_seconds() - start;
    t->workload->host_key = t->workload->device_key;
    workload_verify(t->workload);
    return seconds;
}

void measure_mover(const mover *m, const char *name, workload *w) {
    static double (*const runs[PHASE_COUNT])(void *) = {run_first, run_again, run_download};
    trial t = {m, w, false};
    m->begin(w);
    for (int p = 0; p < (m->upload_again ? PHASE_COUNT : 1); p++) {
        record_median(runs[p], &t, "%s.%s.%s", shape_label(&w->shape).text, name, phase_names[p]);
    }
    m->discard(w);
    m->end(w);
}

double measured_us(const shape *s, const char *mover_name, phase p) {
    return result_get("%s.%s.%s_us", shape_label(s).text, mover_name, phase_names[p]);
}

double measured_or_bound_us(const shape *s, const char *mover_name, phase p) {
    return fmax(
        measured_us(s, mover_name, p),
        result_get("%s.%s.%s_at_least_us", shape_label(s).text, mover_name, phase_names[p]));
}

static struct {
    const shape *shapes;
    const mover *const *movers;
    size_t mover_count;
} grid;

static bool skip_if_slow(const shape *s, const shape *previous, const mover *m) {
    double total_us = 0;
    for (phase p = 0; p < PHASE_COUNT; p++) {
        total_us += measured_or_bound_us(previous, m->name, p);
    }
    const bool is_slow = previous->kind == s->kind && previous->block_count < s->block_count &&
                         previous->block_bytes == s->block_bytes && total_us > slow_rival_us;
    for (phase p = 0; is_slow && p < PHASE_COUNT; p++) {
        result_put(measured_or_bound_us(previous, m->name, p), "%s.%s.%s_at_least_us",
                   shape_label(s).text, m->name, phase_names[p]);
    }
    return is_slow;
}

static void grid_job(size_t index) {
    /* One shape's movers share its memory. It lasts until the next shape or the child's end. */
    static workload *shared;
    static const shape *shared_shape;
    const shape *s = &grid.shapes[index / grid.mover_count];
    const mover *m = grid.movers[index % grid.mover_count];
    const bool may_skip = m->is_rival && !is_full_run && s > grid.shapes;
    if (!isnan(measured_us(s, m->name, PHASE_FIRST)) || (may_skip && skip_if_slow(s, s - 1, m))) {
        return;
    }
    name_job("%s.%s", shape_label(s).text, m->name);
    if (shared_shape != s) {
        if (shared) {
            workload_destroy(shared);
        }
        shared = workload_create(s);
        shared_shape = s;
    }
    measure_mover(m, m->name, shared);
}

void measure_shapes(const shape *shapes, size_t shape_count, const mover *const *movers,
                    size_t mover_count) {
    grid.shapes = shapes;
    grid.movers = movers;
    grid.mover_count = mover_count;
    run_jobs(grid_job, shape_count * mover_count);
}
