/* The section "sweep": devsym against the fastest rival, over sizes and numbers of pointers. */
#include "transfers/movers/mover.h"

#include <math.h>

/* Medians of one program differ by about this much from run to run. */
static const double noise = 0.1;

static const char *const rival_names[] = {"hand", "batch", "openacc"};

typedef struct {
    int compared, slower;
} score;

static void print_phase(const shape *s, phase p, score *total) {
    const char *fastest = "-";
    double rival_us = NAN;
    for (size_t r = 0; r < COUNT_OF(rival_names); r++) {
        const double us = measured_or_bound_us(s, rival_names[r], p);
        if (us < rival_us || (isnan(rival_us) && !isnan(us))) {
            rival_us = us;
            fastest = rival_names[r];
        }
    }
    const double own_us = measured_us(s, devsym_mover.name, p), speedup = rival_us / own_us;
    const bool is_bound = !isnan(rival_us) && isnan(measured_us(s, fastest, p));
    const bool is_slower = !is_bound && speedup < 1 - noise;
    total->compared += is_slower || speedup >= 1 - noise;
    total->slower += is_slower;
    printf(" |%8s %c%6.2fx %.1s%c", duration_label(own_us).text, is_bound ? '>' : ' ', speedup,
           fastest, is_slower ? '!' : ' ');
    result_put(speedup, "%s.devsym.%s_%stimes_fastest_rival", shape_label(s).text, phase_names[p],
               is_bound ? "at_least_" : "");
}

void sweep_section(void) {
    static const mover *const movers[] = {&devsym_mover, &hand_mover, &batch_mover};
    measure_shapes(sweep_shapes, SWEEP_SHAPE_COUNT, movers, COUNT_OF(movers));
    printf("devsym's median, and its speed against the fastest of (h)and, (b)atch and (o)penacc.\n"
           "!: slower. >: that rival was not run, and needed this long for a smaller shape.\n");
    printf("%-20s | %-19s | %-19s | %s\n", "", "first", "again", "download");
    score total = {0, 0};
    for (size_t i = 0; i < SWEEP_SHAPE_COUNT; i++) {
        const shape *s = &sweep_shapes[i];
        printf("%-20s", shape_label(s).text);
        for (phase p = 0; p < PHASE_COUNT; p++) {
            print_phase(s, p, &total);
        }
        const char *note = " not run:";
        for (size_t r = 0; r < COUNT_OF(rival_names); r++) {
            if (isnan(measured_us(s, rival_names[r], PHASE_FIRST)) &&
                !isnan(measured_or_bound_us(s, rival_names[r], PHASE_FIRST))) {
                printf("%s %.1s", note, rival_names[r]);
                note = "";
            }
        }
        printf("\n");
    }
    const int undecided = SWEEP_SHAPE_COUNT * PHASE_COUNT - total.compared;
    printf("Slower by over %.0f%% in %d of %d comparisons, %d undecided (target 0: %s)\n",
           100 * noise, total.slower, total.compared, undecided,
           verdict(undecided && !total.slower ? (double)NAN : total.slower, 0, 0));
    if (isnan(measured_us(&sweep_shapes[0], "openacc", PHASE_FIRST))) {
        printf("SKIPPED: OpenACC, because no results of transfers_openacc were included\n");
    }
    result_put(total.slower, "sweep.slower_count");
    result_put(undecided, "sweep.undecided_count");
}
