/* The section "graphs": shapes that are mostly pointers, against flattening them by hand. */
#include "transfers/sections/sections.h"

#define EACH_KIND(count)                                                                  \
    GRAPH(TREE, count), GRAPH(DAG, count), GRAPH(LIST, count), GRAPH(DOUBLE_LIST, count), \
        SHAPE(STRINGS, count, 24)

/* The rival that copies each node would need half a minute for each of the large ones. */
static const shape large[] = {EACH_KIND(1000000)}, small[] = {EACH_KIND(1000)};

/* Places in those lists. */
enum {
    TREE,
    DAG,
    LIST,
    DOUBLE_LIST,
    STRINGS
};

enum {
    WALK_ROUNDS = 3
};

/* What any upload of a list must pay. The nodes were just written, as they are before an upload. */
static double run_walk(void *context) {
    workload *w = context;
    size_t count = 0;
    workload_refill(w);
    const double start = bench_seconds();
    for (const volatile list_node *node = w->first_node; node; node = node->next) {
        count++;
    }
    const double seconds = bench_seconds() - start;
    if (count != w->shape.block_count) {
        fail("the walk met %zu nodes", count);
    }
    return seconds;
}

static void measure_walk_and_link(workload *w) {
    const label name = shape_label(&w->shape);
    name_job("%s.walk", name.text);
    for (size_t round = 0; round < WALK_ROUNDS && is_mover_chosen("walk"); round++) {
        result_put(median_us(run_walk, w, (run_rule){0}), "%s.walk.first_us", name.text);
    }
    measure_link(w);
}

static void report_walk(const shape *s) {
    const double ns_per_us_and_node = 1e3 / (double)s->block_count;
    const double walk_ns = measured_us(s, "walk", PHASE_FIRST) * ns_per_us_and_node;
    const double upload_ns = measured_us(s, "devsym", PHASE_FIRST) * ns_per_us_and_node;
    if (is_shape_chosen(s)) {
        printf("A list's first upload takes %.1f ns a node, and a bare walk %.1f ns.\n", upload_ns,
               walk_ns);
        result_put(upload_ns - walk_ns, "%s.devsym.first_over_walk_ns", shape_label(s).text);
    }
}

void graphs_section(void) {
    const mover *parallel = &current_parallel_mover;
    const mover *hand = settings.is_full ? &hand_mover : NULL;
    if (!parallel) {
        printf("SKIPPED: parallel descriptions, because the library has no such flag\n");
    }
    /* The list is also a figure of the sections "linear" and "sweep", which need the release. */
    contest contests[] = {{&large[TREE],
                           1,
                           {&current_mover, parallel, &flat_mover, hand},
                           .round_count = 3,
                           .after = measure_link},
                          {&large[DAG],
                           1,
                           {&current_mover, parallel, &flat_mover, hand},
                           .round_count = 1,
                           .after = measure_link},
                          {&large[LIST],
                           1,
                           {&current_mover, &release_mover, &flat_mover, hand},
                           .round_count = 3,
                           .after = measure_walk_and_link},
                          {&large[DOUBLE_LIST],
                           1,
                           {&current_mover, &flat_mover, hand},
                           .round_count = 1,
                           .after = measure_link},
                          {&large[STRINGS],
                           1,
                           {&current_mover, &flat_mover, hand},
                           .round_count = 1,
                           .after = measure_link},
                          {SHAPES(small),
                           {&current_mover, &release_mover, &flat_mover, &hand_mover},
                           .round_count = 3}};
    for (size_t i = 0; i < COUNT_OF(contests); i++) {
        contests[i].before = start_cuda;
    }
    run_and_print(contests, COUNT_OF(contests));
    report_walk(&large[LIST]);
}
