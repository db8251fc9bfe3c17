/* The section "sweep": devsym against the fastest rival, over sizes and numbers of pointers. Every
 * rival's upload is waited for, as devsym's is. */
#include "transfers/sections/sections.h"

#include <math.h>

/* How much longer than the fastest rival devsym may take. */
static const double tolerance = 1.1;

/* The expert's rival is last, so that it can be left out of a score. */
static const char *const rival_names[] = {"hand", "batch", "openacc", "flat"};
enum {
    PER_BLOCK_RIVALS = 3,
    ALL_RIVALS = COUNT_OF(rival_names)
};

typedef struct {
    const char *name;
    double us;
    bool is_bound; /* it was not run, and took this long on a smaller shape */
} fastest_rival;

static fastest_rival find_fastest(const shape *s, phase p, size_t rival_count) {
    fastest_rival fastest = {"-", NAN, false};
    for (size_t r = 0; r < rival_count; r++) {
        const double us = measured_or_bound_us(s, rival_names[r], p);
        if (us < fastest.us || (isnan(fastest.us) && !isnan(us))) {
            fastest = (fastest_rival){rival_names[r], us, isnan(measured_us(s, rival_names[r], p))};
        }
    }
    return fastest;
}

static bool is_behind_a_measured_rival(const shape *s, phase p, size_t rival_count) {
    for (size_t r = 0; r < rival_count; r++) {
        if (measured_us(s, "devsym", p) > tolerance * measured_us(s, rival_names[r], p)) {
            return true;
        }
    }
    return false;
}

static void record_score(const char *name, phase first, phase last, size_t rival_count) {
    int count = 0, behind = 0, undecided = 0;
    for (const shape *s = sweep_shapes; s < sweep_shapes + SWEEP_SHAPE_COUNT; s++) {
        for (phase p = first; p <= last; p++, count++) {
            const bool is_level =
                measured_us(s, "devsym", p) <= tolerance * find_fastest(s, p, rival_count).us;
            const bool is_behind = is_behind_a_measured_rival(s, p, rival_count);
            behind += is_behind;
            undecided += !is_level && !is_behind;
        }
    }
    printf("%s: over %.0f%% behind in %d of %d comparisons, and %d undecided\n", name,
           100 * (tolerance - 1), behind, count, undecided);
    if (undecided < count) {
        result_put(behind, "sweep.%s.behind_count", name);
        result_put(undecided, "sweep.%s.undecided_count", name);
    }
}

static void print_line(const shape *s) {
    printf("%-19s", shape_label(s).text);
    for (phase p = 0; p < PHASE_COUNT; p++) {
        if (p != PHASE_FRESH) {
            const fastest_rival rival = find_fastest(s, p, ALL_RIVALS);
            const double own_us = measured_us(s, "devsym", p);
            printf(" |%8s %c%5.2fx %.1s%c", duration_label(own_us).text, rival.is_bound ? '>' : ' ',
                   rival.us / own_us, rival.name,
                   is_behind_a_measured_rival(s, p, ALL_RIVALS) ? '!' : ' ');
        }
    }
    printf("\n");
}

void sweep_section(void) {
    /* The first shapes are one array each, which nobody would flatten. */
    size_t single_count = 0;
    while (sweep_shapes[single_count].block_count == 1) {
        single_count++;
    }
    const contest contests[] = {
        {.shapes = sweep_shapes,
         .shape_count = single_count,
         .movers = {&current_mover, &release_mover, &hand_mover, &batch_mover},
         .round_count = 5,
         .before = start_cuda},
        {.shapes = sweep_shapes + single_count,
         .shape_count = SWEEP_SHAPE_COUNT - single_count,
         .movers = {&current_mover, &release_mover, &flat_mover, &hand_mover, &batch_mover},
         .round_count = 5,
         .is_series = true,
         .before = start_cuda}};
    run_contests(contests, COUNT_OF(contests));
    run_openacc("openacc_sweep");

    printf(
        "devsym's median, and its speed against the fastest of (h)and, (b)atch, (o)penacc and\n"
        "(f)lat. !: behind. >: that rival was not run, and took this long on a smaller shape.\n");
    printf("%-19s | %-18s | %-18s | %-18s | %s\n", "", "once", "first", "again", "download");
    for (const shape *s = sweep_shapes; s < sweep_shapes + SWEEP_SHAPE_COUNT; s++) {
        if (is_shape_chosen(s)) {
            print_line(s);
        }
    }
    record_score("per_block_rivals", PHASE_FIRST, PHASE_DOWNLOAD, PER_BLOCK_RIVALS);
    record_score("all_rivals", PHASE_FIRST, PHASE_DOWNLOAD, ALL_RIVALS);
    record_score("once", PHASE_ONCE, PHASE_ONCE, ALL_RIVALS);
}
