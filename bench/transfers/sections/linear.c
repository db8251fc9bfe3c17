/* The section "linear": how time and host memory grow with ten times the pointers. */
#include "transfers/sections/sections.h"

/* In pairs. */
static const shape shapes[] = {GRAPH(LIST, 1000000), GRAPH(LIST, 10000000),
                               SHAPE(ROWS, 100000, 256), SHAPE(ROWS, 1000000, 256)};

/* The process's extra resident memory at its peak, staging included. */
static double peak_mib(const shape *s, const char *mover_name) {
    return result_get("%s.%s.peak_mib", shape_label(s).text, mover_name);
}

void linear_section(void) {
    const contest c = {SHAPES(shapes), .movers = {&current_mover, &release_mover}, .round_count = 9,
                       .before = start_cuda};
    run_contests(&c, 1);
    for (const shape *s = shapes; s < shapes + COUNT_OF(shapes); s++) {
        if (!is_shape_chosen(s)) {
            continue;
        }
        print_shapes(s, 1);
        printf("%30s %8.0f", "peak, MiB", peak_mib(s, "devsym"));
        printf(is_running(&release_mover) ? " %8.0f\n" : "\n", peak_mib(s, "release"));
        if ((s - shapes) % 2 == 1) {
            printf("%30s", "growth (linear: 10)");
            for (phase p = PHASE_FIRST; p < PHASE_COUNT; p++) {
                printf(" %s %.1fx,", phase_names[p],
                       measured_us(s, "devsym", p) / measured_us(s - 1, "devsym", p));
            }
            printf(" peak %.1fx\n", peak_mib(s, "devsym") / peak_mib(s - 1, "devsym"));
        }
    }
}
