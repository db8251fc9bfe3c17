/* The sections "table" and "pinned": the headline shapes, each figure beside its target. */
#include "transfers/movers/mover.h"

#include <math.h>

/* 0: there is no target. */
typedef struct {
    double first_times_hand;
    double first_percent_of_link;
    double repeat_percent_of_link;
} targets;

static const targets table_targets[TABLE_SHAPE_COUNT] = {
    {1.5, 0, 50}, {0, 0, 0}, {50, 0, 20}, {150, 0, 20}, {0, 70, 80}};

static void print_ratio(double ratio, const char *unit, double target) {
    printf("  %.*f%s", ratio < 10 ? 2 : 0, ratio, unit);
    if (target > 0) {
        printf(" (target %g: %s)", target, verdict(ratio, target, INFINITY));
    }
}

static void print_line(const shape *s, const char *mover_name, phase p, const targets *wanted) {
    const bool is_cold = mover_name == devsym_cold_mover.name;
    const label name = shape_label(s);
    const double own_us = measured_us(s, mover_name, p), hand_us = measured_us(s, "hand", p);
    const double link_us = measured_us(s, "link", p == PHASE_FIRST ? PHASE_AGAIN : p);
    printf("  %-8s %9s %9s %9s %9s %9s", is_cold ? "cold" : phase_names[p],
           duration_label(own_us).text, duration_label(hand_us).text,
           duration_label(measured_us(s, "batch", p)).text,
           duration_label(measured_us(s, "openacc", p)).text, duration_label(link_us).text);
    print_ratio(hand_us / own_us, "x hand", p == PHASE_FIRST ? wanted->first_times_hand : 0);
    print_ratio(100 * link_us / own_us, "% of link",
                p == PHASE_FIRST ? wanted->first_percent_of_link : wanted->repeat_percent_of_link);
    printf("\n");
    result_put(hand_us / own_us, "%s.%s.%s_times_hand", name.text, mover_name, phase_names[p]);
    result_put(100 * link_us / own_us, "%s.%s.%s_percent_of_link", name.text, mover_name,
               phase_names[p]);
}

static void compare(const shape *shapes, const targets *wanted, size_t count) {
    static const mover *const movers[] = {&devsym_mover, &devsym_cold_mover, &hand_mover,
                                          &batch_mover};
    static const targets none = {0, 0, 0};
    measure_shapes(shapes, count, movers, COUNT_OF(movers));
    measure_links(shapes, count);
    printf("Medians. first: new symbols on a registry in use; cold: on one just opened.\n");
    printf("%-10s %9s %9s %9s %9s %9s\n", "", "devsym", "hand", "batch", "openacc", "link");
    for (size_t i = 0; i < count; i++) {
        printf("%s\n", shape_label(&shapes[i]).text);
        print_line(&shapes[i], devsym_cold_mover.name, PHASE_FIRST, &none);
        for (phase p = 0; p < PHASE_COUNT; p++) {
            print_line(&shapes[i], devsym_mover.name, p, &wanted[i]);
        }
    }
}

void table_section(void) {
    compare(table_shapes, table_targets, TABLE_SHAPE_COUNT);
}

void pinned_section(void) {
    static const shape pinned = {SHAPE_ARRAYS, 1, GIB, &cuda_pinned_allocator};
    compare(&pinned, &table_targets[TABLE_SHAPE_COUNT - 1], 1);
}
