/* The section "changes": a transfer after a small change of shape, against one after none. */
#include "transfers/sections/sections.h"

enum {
    ROUNDS = 3,
    RUNS = 3,
    RESIZED_WORDS = 16,
    /* The nodes of a tree's first three levels. */
    TOP_NODES = 7
};

typedef enum {
    CHANGE_NONE,
    CHANGE_GROWN,  /* a row, which realloc moves */
    CHANGE_SHRUNK, /* a row, in place */
    CHANGE_RELINKED,
    CHANGE_RELINKED_TOP /* near the root, so that nearly every node is reached in another order */
} change;

static const char *const change_names[] = {"same", "grown", "shrunk", "relinked", "relinked_top"};

typedef struct {
    shape shape;
    size_t change_count;
    change changes[3];
} scenario;

static const scenario scenarios[] = {
    {SHAPE(ROWS, 100000, 256), 3, {CHANGE_NONE, CHANGE_GROWN, CHANGE_SHRUNK}},
    {GRAPH(LIST, 1000000), 2, {CHANGE_NONE, CHANGE_RELINKED}},
    {GRAPH(TREE, 1000000), 3, {CHANGE_NONE, CHANGE_RELINKED, CHANGE_RELINKED_TOP}}};

typedef struct {
    workload *workload;
    change change;
} trial;

static const mover *const devsym = &current_mover;

/* Another place for each run, so that nothing learnt from one helps the next. */
static size_t random_below(size_t limit) {
    return scramble(fresh_key()) % limit;
}

static double run_upload(void *context) {
    const trial *t = context;
    workload *w = t->workload;
    if (t->change != CHANGE_NONE) {
        size_t row;
        do {
            row = random_below(w->shape.block_count);
        } while (w->table.length[row] != (int)w->block_words);
        const int more_words = t->change == CHANGE_GROWN ? RESIZED_WORDS : -RESIZED_WORDS;
        workload_resize_row(w, row, (int)w->block_words + more_words);
    }
    return time_upload(devsym, w, devsym->upload_again);
}

/* Relinks on the device, downloads, and undoes that on the host. What is left is the graph as it
 * was built only if the download brought exactly that change. */
static double download_relinked(workload *w, size_t node) {
    relink_on_device(w->shape.kind, node);
    const double seconds = time_download(devsym, w);
    swap_successors(w->shape.kind, w->blocks[node]);
    workload_verify(w);
    swap_successors(w->shape.kind, w->blocks[node]);

    /* Back to the first order, which the check on the device expects. */
    relink_on_device(w->shape.kind, node);
    devsym->download(w);
    return seconds;
}

static double run_download(void *context) {
    const trial *t = context;
    workload *w = t->workload;
    check_device(devsym, w);
    if (t->change == CHANGE_NONE) {
        const double seconds = time_download(devsym, w);
        workload_verify(w);
        return seconds;
    }
    const size_t count = w->shape.block_count;
    const size_t with_two_successors = w->shape.kind == SHAPE_LIST ? count - 2 : (count - 1) / 2;
    return download_relinked(
        w, random_below(t->change == CHANGE_RELINKED_TOP ? TOP_NODES : with_two_successors));
}

static void scenario_job(size_t index) {
    const scenario *s = &scenarios[index];
    const label name = shape_label(&s->shape);
    if (!is_shape_chosen(&s->shape)) {
        return;
    }
    name_job("changes.%s", name.text);
    start_cuda();
    workload *w = workload_create(&s->shape);
    open_and_upload(devsym, w);
    for (size_t round = 0; round < bench_round_count(ROUNDS); round++) {
        for (size_t turn = 0; turn < s->change_count; turn++) {
            trial t = {w, s->changes[bench_contender(round, turn, s->change_count)]};
            /* The run after a change may finish that change's work, so "same" always warms up. */
            const bool is_same = t.change == CHANGE_NONE;
            const double us = is_graph(s->shape.kind)
                                  ? median_us(run_download, &t, (run_rule){is_same, 1})
                                  : median_us(run_upload, &t, (run_rule){is_same, RUNS});
            result_put(us, "changes.%s.%s.us", name.text, change_names[t.change]);
        }
    }
    run_download(&(trial){w, CHANGE_NONE}); /* proves that all the changes left a sound record */
    devsym->close(w);
    workload_destroy(w);
}

void changes_section(void) {
    run_jobs(scenario_job, COUNT_OF(scenarios));
    for (const scenario *s = scenarios; s < scenarios + COUNT_OF(scenarios); s++) {
        const label name = shape_label(&s->shape);
        printf("%-16s %-8s", name.text, is_graph(s->shape.kind) ? "download" : "upload");
        for (size_t i = 0; i < s->change_count; i++) {
            const char *change_name = change_names[s->changes[i]];
            printf("  %s %s", change_name,
                   duration_label(result_get("changes.%s.%s.us", name.text, change_name)).text);
        }
        printf("\n");
    }
}
