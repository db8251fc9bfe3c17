/* Lets movers take turns on a shape, so that all meet the same memory and the same machine. */
#include "transfers/movers/mover.h"

#include <math.h>

/* A slow rival gets no more rounds once it has had this long, and is this far behind devsym. */
static const double slow_rival_seconds = 0.3, far_behind = 3;

/* In a series, a slow rival leaves out a phase that took this long on the shape before. The first
 * upload is followed further, because devsym's is its slowest phase too. */
static const double long_first_us = 250e3, long_repeat_us = 25e3;

/* It also leaves out a phase that it did not run on the shape before, unless this one is small. */
enum {
    MAX_UNTRIED_BLOCKS = 10000
};

typedef struct {
    const mover *mover;
    phase last_phase;
    size_t round_count;
    double seconds;
} entrant;

static const contest *contests;

bool is_running(const mover *m) {
    return m && is_mover_chosen(m->name);
}

double measured_or_bound_us(const shape *s, const char *mover_name, phase p) {
    const double us = measured_us(s, mover_name, p);
    return isnan(us)
               ? result_get("%s.%s.%s_at_least_us", shape_label(s).text, mover_name, phase_names[p])
               : us;
}

static size_t round_count_of(const contest *c, const shape *s) {
    const size_t size_bytes = s->block_count * s->block_bytes;
    size_t limit = c->round_count;
    if (s->block_count >= 10000000) {
        limit = 1;
    } else if (s->block_count >= 1000000 || size_bytes >= 256 * MIB) {
        limit = 3;
    } else if (s->block_count >= 100000 || size_bytes >= 16 * MIB) {
        limit = c->round_count / 2 + 1;
    }
    return bench_round_count(c->round_count < limit ? c->round_count : limit);
}

/* The last phase that is worth running. Anything before PHASE_FIRST means none. */
static phase last_phase_of(const contest *c, const shape *s, const mover *m) {
    if (!c->is_series || !m->is_slow || settings.is_full || s == c->shapes ||
        s[-1].kind != s->kind || s[-1].block_bytes != s->block_bytes) {
        return PHASE_DOWNLOAD;
    }
    phase last = PHASE_DOWNLOAD;
    for (phase p = PHASE_DOWNLOAD; p >= PHASE_FIRST; p--) {
        const double before_us = measured_or_bound_us(s - 1, m->name, p);
        const bool was_left_out = isnan(measured_us(s - 1, m->name, p));
        if (was_left_out ? s->block_count > MAX_UNTRIED_BLOCKS
                         : before_us > (p == PHASE_FIRST ? long_first_us : long_repeat_us)) {
            last = p - 1;
        }
    }
    for (phase p = last + 1; p < PHASE_COUNT; p++) {
        result_put(measured_or_bound_us(s - 1, m->name, p), "%s.%s.%s_at_least_us",
                   shape_label(s).text, m->name, phase_names[p]);
    }
    return last;
}

/* Whether an earlier contest, or an earlier try at this one, has settled the mover's figures. */
static bool is_settled(const shape *s, const mover *m) {
    const label name = shape_label(s);
    return !isnan(result_get("%s.%s.rounds", name.text, m->name)) ||
           !isnan(result_get("%s.%s.failed", name.text, m->name));
}

static bool has_had_enough(const entrant *e, const shape *s) {
    if (!e->mover->is_slow || e->seconds < slow_rival_seconds) {
        return false;
    }
    const double lag =
        measured_us(s, e->mover->name, PHASE_FIRST) / measured_us(s, "devsym", PHASE_FIRST);
    return isnan(lag) || lag > far_behind;
}

static void hold_rounds(entrant *entrants, size_t count, workload *w, size_t round_count) {
    const label name = shape_label(&w->shape);
    for (size_t round = 0; round < round_count; round++) {
        for (size_t turn = 0; turn < count; turn++) {
            entrant *e = &entrants[bench_contender(round, turn, count)];
            if (!has_had_enough(e, &w->shape)) {
                const double start = bench_seconds();
                name_job_part("%s.%s", name.text, e->mover->name);
                take_turn(e->mover, w, e->last_phase);
                e->seconds += bench_seconds() - start;
                e->round_count++;
            }
        }
    }
    for (const entrant *e = entrants; e < entrants + count; e++) {
        result_put((double)e->round_count, "%s.%s.rounds", name.text, e->mover->name);
    }
}

/* glibc serves larger blocks from its heap once it has seen one freed, up to 32 MiB. This gets it
 * there at once, so that the first mover of a process does not meet another malloc than the rest.
 */
static void settle_malloc(void) {
    free(allocate_or_fail(31 * MIB));
}

/* The jobs are the shapes of all contests, one after another. */
static void shape_job(size_t index) {
    const contest *c = contests;
    for (; index >= c->shape_count; c++) {
        index -= c->shape_count;
    }
    const shape *s = &c->shapes[index];
    if (!is_shape_chosen(s)) {
        return;
    }
    entrant entrants[MAX_MOVERS];
    size_t count = 0;
    for (size_t i = 0; i < MAX_MOVERS; i++) {
        const mover *m = c->movers[i];
        if (is_running(m) && !is_settled(s, m)) {
            entrants[count] = (entrant){m, last_phase_of(c, s, m), 0, 0};
            count += entrants[count].last_phase >= PHASE_FIRST;
        }
    }
    if (count == 0 && !c->after) {
        return;
    }
    name_job("%s.setup", shape_label(s).text);
    if (c->before) {
        c->before();
    }
    settle_malloc();
    workload *w = workload_create(s);
    hold_rounds(entrants, count, w, round_count_of(c, s));
    name_job("%s.setup", shape_label(s).text);
    if (c->after) {
        c->after(w);
    }
    workload_destroy(w);
}

void run_contests(const contest *list, size_t count) {
    size_t shape_count = 0;
    for (size_t i = 0; i < count; i++) {
        shape_count += list[i].shape_count;
    }
    contests = list;
    run_jobs(shape_job, shape_count);
}
