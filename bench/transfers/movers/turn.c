/* Times the phases of one mover on one workload, with new bytes and a check for every run. */
#include "transfers/movers/mover.h"

#include <unistd.h>

const char *const phase_names[] = {"once", "fresh", "first", "again", "download"};

enum {
    /* Longer than devsym's workers spin, so that the last mover's do not compete with this one. */
    PAUSE_US = 2000,
    /* Smaller shapes have a peak of memory that says nothing. */
    MIN_PEAK_BLOCKS = 100000,
    /* Shapes this large get one round only, so their quicker phases get several runs in it. */
    MIN_HUGE_BLOCKS = 10000000,
    HUGE_SHAPE_RUNS = 3,
    MIN_WARM_UPS = 3,
    MAX_WARM_UPS = 100
};

/* Warming stops after the first. An upload that takes longer than the second gets none. */
static const double max_warming_seconds = 0.02, max_slow_seconds = 0.3;

typedef struct {
    const mover *mover;
    workload *workload;
    bool is_uploaded;
    double fresh_seconds[MAX_RUNS + 1];
    size_t fresh_count;
} trial;

/* Leaves other bytes on the device, so that memory reused by the next run cannot pass by luck. */
void check_device(const mover *m, workload *w) {
    const uint32_t next_key = fresh_key();
    if (!m->check_and_rewrite(w, next_key)) {
        fail("a kernel found wrong data on the device");
    }
    w->device_key = next_key;
}

static void check_upload(const mover *m, workload *w) {
    w->device_key = w->host_key;
    check_device(m, w);
}

double time_upload(const mover *m, workload *w, mover_step *upload) {
    workload_refill(w);
    const double start = bench_seconds();
    upload(w);
    const double seconds = bench_seconds() - start;
    check_upload(m, w);
    return seconds;
}

double time_download(const mover *m, workload *w) {
    const double start = bench_seconds();
    m->download(w);
    const double seconds = bench_seconds() - start;
    w->host_key = w->device_key;
    return seconds;
}

void open_and_upload(const mover *m, workload *w) {
    m->open(w);
    m->name_symbols(w);
    time_upload(m, w, m->upload_first);
}

static double run_once(void *context) {
    trial *t = context;
    const mover *m = t->mover;
    workload *w = t->workload;
    if (t->is_uploaded) {
        m->discard(w);
        m->close(w);
    }
    t->is_uploaded = true;
    workload_refill(w);
    const double start = bench_seconds();
    m->open(w);
    take_step(m->name_symbols, w);
    const double upload_start = bench_seconds();
    m->upload_first(w);
    const double end = bench_seconds();
    t->fresh_seconds[t->fresh_count++] = end - upload_start;
    check_upload(m, w);
    return end - start;
}

static double run_first(void *context) {
    trial *t = context;
    if (t->is_uploaded) {
        t->mover->discard(t->workload);
    }
    t->is_uploaded = true;
    take_step(t->mover->name_symbols, t->workload);
    return time_upload(t->mover, t->workload, t->mover->upload_first);
}

static double run_again(void *context) {
    const trial *t = context;
    return time_upload(t->mover, t->workload, t->mover->upload_again);
}

static double run_download(void *context) {
    const trial *t = context;
    check_device(t->mover, t->workload);
    const double seconds = time_download(t->mover, t->workload);
    workload_verify(t->workload);
    return seconds;
}

static void record(const trial *t, phase p, double microseconds) {
    result_put(microseconds, "%s.%s.%s_us", shape_label(&t->workload->shape).text, t->mover->name,
               phase_names[p]);
}

/* A registry pins staging and starts threads once its transfers have repaid that, which "once"
 * shows. The other phases are those of a program that keeps transferring. */
static void warm_registry(const trial *t) {
    const double start = bench_seconds();
    const int min_count =
        t->mover->library && t->fresh_seconds[0] < max_slow_seconds ? MIN_WARM_UPS : 0;
    for (int i = 0;
         i < min_count ||
         (i < MAX_WARM_UPS && bench_seconds() - start + t->fresh_seconds[0] < max_warming_seconds);
         i++) {
        t->mover->upload_again(t->workload);
        t->mover->download(t->workload);
    }
}

static void measure_first_uploads(trial *t) {
    const run_rule rule = {0};
    if (t->mover->open) {
        record(t, PHASE_ONCE, median_us(run_once, t, rule));
        const size_t warm_ups = t->fresh_count > 1;
        record(t, PHASE_FRESH,
               1e6 * bench_median(t->fresh_seconds + warm_ups, t->fresh_count - warm_ups));
        warm_registry(t);
    }
    const double first_us = median_us(run_first, t, rule);
    record(t, PHASE_FIRST, first_us);
    if (!t->mover->open) {
        record(t, PHASE_ONCE, first_us); /* it has nothing to set up, so the two are one */
    }
}

void take_turn(const mover *m, workload *w, phase last) {
    const label name = shape_label(&w->shape);
    const size_t min_runs = w->shape.block_count >= MIN_HUGE_BLOCKS ? HUGE_SHAPE_RUNS : 1;
    trial t = {.mover = m, .workload = w};
    usleep(PAUSE_US);
    const double before_bytes = resident_bytes();
    const bool has_peak = w->shape.block_count >= MIN_PEAK_BLOCKS && reset_resident_peak();

    take_step(m->begin, w);
    measure_first_uploads(&t);
    if (last >= PHASE_AGAIN) {
        record(&t, PHASE_AGAIN, median_us(run_again, &t, (run_rule){false, min_runs}));
    }
    if (last >= PHASE_DOWNLOAD) {
        /* devsym's first download of a shape also plans. */
        const run_rule rule = {m->library != NULL, min_runs};
        record(&t, PHASE_DOWNLOAD, median_us(run_download, &t, rule));
    }
    m->discard(w);
    take_step(m->close, w);
    take_step(m->end, w);

    if (has_peak && m->library) {
        result_put((process_status("VmHWM:") - before_bytes) / MIB, "%s.%s.peak_mib", name.text,
                   m->name);
    }
}

double measured_us(const shape *s, const char *mover_name, phase p) {
    return result_get("%s.%s.%s_us", shape_label(s).text, mover_name, phase_names[p]);
}
