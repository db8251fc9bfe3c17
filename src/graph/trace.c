/* The work queue of a trace, and its limits. */
#include "graph/trace.h"

#include <inttypes.h>

enum {
    /* Only a description that names itself as its own member nests this deep. */
    MAX_MEMBER_DEPTH = 64,
    FIRST_ROOM = 16,
    /* A visit with this many edges may be a loop that never ends. */
    MIN_SUSPECT_EDGES = 1 << 20
};

static devsym_status refuse_endless(const devsym__trace *trace, const devsym__site *site) {
    return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT,
                        "the descriptions ran more than %" PRIu64 " statements, the last for %s; "
                        "if they do end, raise the option max_pointers",
                        trace->options->max_edges, site->text);
}

static uint64_t traced_edge_count(const devsym__trace *trace) {
    return trace->earlier_edge_count + trace->graph.edges.count + trace->dropped_edge_count;
}

/* Stands in for `record` once the trace has stopped recording. */
static int count_statement(devsym__tracer *tracer, const devsym__site *site, const void *field,
                           const devsym__extent *extent) {
    devsym__trace *trace = (devsym__trace *)tracer;
    if (trace->status == DEVSYM_OK && traced_edge_count(trace) >= trace->options->max_edges) {
        return devsym__end_edge(trace, refuse_endless(trace, site));
    }
    devsym__graph *graph = &trace->graph;
    const size_t edge_count = graph->edges.count, detail_count = graph->details.count;
    const int has_failed = trace->record(tracer, site, field, extent);
    graph->edges.count = edge_count;
    graph->details.count = detail_count;
    trace->dropped_edge_count++;
    return has_failed;
}

static uint64_t memory_used(const devsym__trace *trace) {
    const devsym__graph *graph = &trace->graph;
    const devsym__visit_set *set = &trace->visit_set;
    /* A view also has an item in a list of the owner's, about as large as its detail. */
    return graph->edges.count * sizeof(devsym__edge) + graph->blocks.count * sizeof(devsym__block) +
           graph->visits.count * sizeof(devsym__visit) +
           graph->details.count * 2 * sizeof(devsym__detail) +
           (set->contexts.count + set->slot_count) * sizeof(uint64_t);
}

/* Recording every statement up to the default limit would take several GiB. A description can run
 * for ever in two ways. One call may never return, and counting its statements shows that. Or the
 * same objects may be visited with ever new contexts or counts, which no real graph does so often.
 */
static devsym_status limit_memory(devsym__trace *trace, const devsym__site *site) {
    if (trace->is_counting || memory_used(trace) < DEVSYM__MAX_UNPROVEN_TRACE_BYTES) {
        return DEVSYM_OK;
    }
    if (trace->visit_number >= trace->proven_visit_count &&
        trace->graph.edges.count - trace->visit_first_edge >= MIN_SUSPECT_EDGES) {
        trace->is_counting = true;
        trace->tracer.visit = count_statement;
        return DEVSYM_OK;
    }
    if (trace->options->max_edges <= DEVSYM__DEFAULT_MAX_EDGES &&
        trace->visit_set.revisit_count > trace->graph.visits.count / 8 * 7) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT,
                            "the descriptions came back to the same objects %zu times with a new "
                            "context or count, the last time for %s; if they do end, raise the "
                            "option max_pointers",
                            trace->visit_set.revisit_count, site->text);
    }
    return DEVSYM_OK;
}

devsym_status devsym__pass_checkpoint(devsym__trace *trace, const devsym__site *site) {
    devsym__graph *graph = &trace->graph;
    DEVSYM__TRY(trace->status);
    if (traced_edge_count(trace) >= trace->options->max_edges) {
        return refuse_endless(trace, site);
    }
    DEVSYM__TRY(limit_memory(trace, site));
    const size_t step = devsym__min(
        devsym__min(devsym__max(graph->edges.count, FIRST_ROOM), DEVSYM__MAX_CHECKPOINT_STEP),
        trace->options->max_edges - traced_edge_count(trace));
    DEVSYM__TRY(DEVSYM__RESERVE(&graph->edges, step));
    DEVSYM__TRY(DEVSYM__RESERVE(&graph->blocks, step));
    DEVSYM__TRY(DEVSYM__RESERVE(&graph->visits, step));
    trace->checkpoint = graph->edges.count + step;
    return DEVSYM_OK;
}

devsym_status devsym__add_detail(devsym__trace *trace, uint32_t target, uint64_t pointer,
                                 const devsym__counts *counts) {
    devsym__graph *graph = &trace->graph;
    DEVSYM__TRY(
        DEVSYM__PUSH(&graph->details, (devsym__detail){(int64_t)pointer, counts->first,
                                                       counts->count, counts->capacity, target}));
    devsym__edge *edge = devsym__latest_edge(trace);
    edge->has_detail = true;
    edge->target = (uint32_t)graph->details.count - 1;
    return DEVSYM_OK;
}

devsym_status devsym__describe_member(devsym__trace *trace, uint64_t address,
                                      const devsym__extent *extent) {
    if (trace->member_depth == MAX_MEMBER_DEPTH) {
        return DEVSYM__FAIL_AT_LATEST(trace, DEVSYM_ERROR_LIMIT,
                                      "is past the limit of %d nested members", MAX_MEMBER_DEPTH);
    }
    const devsym__visit_key key = devsym__key_for(trace, (devsym__range){address, 0}, extent);
    const void *outer_context = trace->tracer.context;
    const uint8_t outer_direction = trace->direction;
    const size_t first_edge = trace->graph.edges.count;
    trace->tracer.context = key.context;
    trace->direction = key.direction;
    trace->member_depth++;
    devsym__describe(key.type, &trace->tracer, address);
    trace->member_depth--;
    trace->tracer.context = outer_context;
    trace->direction = outer_direction;
    trace->graph.edges.items[first_edge - 1].target =
        (uint32_t)(trace->graph.edges.count - first_edge);
    return trace->status;
}

static inline devsym__holder holder_of(const devsym__graph *graph, uint32_t block) {
    return (devsym__holder){
        {graph->blocks.items[block].host, graph->blocks.items[block].size_bytes}, block};
}

void devsym__describe_visit(devsym__trace *trace, const devsym__graph *graph, size_t visit,
                            const void *context) {
    if (visit + DEVSYM__VISITS_AHEAD < graph->visits.count) {
        const devsym__edge later =
            graph->edges.items[graph->visits.items[visit + DEVSYM__VISITS_AHEAD].edge];
        if (!later.has_detail) {
            __builtin_prefetch((const void *)graph->blocks.items[later.target].host);
        }
    }
    const devsym__field field = devsym__field_at(graph, graph->visits.items[visit].edge);
    const devsym_type *type = field.statement->type;
    trace->holder = trace->visited = holder_of(graph, field.target);
    trace->tracer.context = context;
    trace->direction = devsym__direction_of(field.statement);
    trace->visit_first_edge = trace->graph.edges.count;
    const uint64_t start = trace->visited.range.start + field.start;
    for (uint64_t at = start; at < start + field.used_bytes && trace->status == DEVSYM_OK;
         at += type->size_bytes) {
        devsym__describe(type, &trace->tracer, at);
    }
}

void devsym__trace_reset(devsym__trace *trace, const devsym__root *root) {
    devsym__graph *graph = &trace->graph;
    graph->blocks.count = graph->edges.count = graph->statements.count = 0;
    graph->visits.count = graph->details.count = 0;
    graph->live_edge_count = UINT32_MAX;
    graph->block_flags = 0;
    graph->has_views = graph->has_inputs = graph->passes_context = graph->has_strided = false;
    graph->may_need_context = root->context != NULL;
    graph->struct_bytes = root->type->size_bytes;
    graph->max_field_bytes = 0;
    if (trace->statement_table) {
        devsym__forget_statements(trace);
    }
    devsym__visit_set_reset(&trace->visit_set, root->context);
    trace->tracer = (devsym__tracer){.visit = trace->record, .context = root->context};
    trace->root = root;
    trace->status = DEVSYM_OK;
    trace->checkpoint = trace->latest_statement = 0;
    trace->direction = trace->member_depth = 0;
    trace->is_counting = false;
    trace->dropped_edge_count = trace->visit_number = trace->visit_first_edge = 0;
}

static devsym_status run_queue(void *argument) {
    devsym__trace *trace = argument;
    devsym__graph *graph = &trace->graph;
    trace->stack_top = (uint64_t)__builtin_frame_address(0);
    trace->holder = trace->visited = holder_of(graph, 0);
    devsym__describe(trace->root->type, &trace->tracer, trace->visited.range.start);
    for (size_t next = 0;
         next < graph->visits.count && trace->status == DEVSYM_OK && !trace->is_counting;) {
        if (trace->run_batch && graph->visits.count - next >= devsym__tunable.min_parallel_items) {
            DEVSYM__TRY(trace->run_batch(trace, &next));
            continue;
        }
        graph->visits.items[next].first_edge = (uint32_t)graph->edges.count;
        trace->visit_number = next + 1;
        devsym__describe_visit(trace, graph, next, devsym__context_of(&trace->visit_set, next));
        next++;
    }
    return trace->status;
}

devsym_status devsym__trace_run(devsym__trace *trace, const devsym__root *root) {
    trace->proven_visit_count = 0;
    for (;;) {
        devsym__trace_reset(trace, root);
        DEVSYM__TRY(trace->start(trace));
        const devsym_status status = devsym__run_trapped(trace->trap, run_queue, trace);
        if (!trace->is_counting || status == DEVSYM_ERROR_LIMIT || status == DEVSYM__INTERRUPTED) {
            trace->graph.live_edge_count = (uint32_t)trace->graph.edges.count;
            return status == DEVSYM_ERROR_CANCELLED ? status : devsym__blame(status, root->name);
        }
        /* The long visit has ended, so it can be recorded in full. */
        trace->proven_visit_count = trace->visit_number + 1;
    }
}

void devsym__trace_destroy(devsym__trace *trace) {
    devsym__forget_statements(trace);
    devsym__visit_set_reset(&trace->visit_set, NULL);
    devsym__graph_clear(&trace->graph);
}
