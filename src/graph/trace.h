/* Runs a symbol's descriptions from a work queue, with no recursion, and records a graph. This is
 * what the two kinds of trace have in common. Discovery (discover.c) makes a block for each pointer
 * that it meets. Validation (validate.c) looks each pointer up among blocks that it knows. */
#ifndef DEVSYM_GRAPH_TRACE_H
#define DEVSYM_GRAPH_TRACE_H

#include "base/trap.h"
#include "graph/path.h"
#include "graph/visit_set.h"

typedef struct devsym__trace devsym__trace;

/* A trace's tables grow to have room for this many more edges at most. */
enum {
    DEVSYM__MAX_CHECKPOINT_STEP = 1 << 16
};

typedef int (*devsym__statement_handler)(devsym__tracer *, const devsym__site *, const void *field,
                                         const devsym__extent *);

/* The block that the latest field lay in. */
typedef struct {
    devsym__range range;
    uint32_t block;
} devsym__holder;

struct devsym__trace {
    devsym__tracer tracer; /* first, so that a statement's tracer is the trace */

    /* Set by the owner. */
    const devsym__trace_options *options;
    devsym__statement_handler record;
    /* Puts the first blocks in the graph, and forgets what an abandoned run noted. */
    devsym_status (*start)(devsym__trace *);
    /* Runs many of the visits from `*next` on at once, and advances it. May be NULL. */
    devsym_status (*run_batch)(devsym__trace *, size_t *next);
    devsym_status refusal;       /* for a statement that makes no sense */
    devsym__trap *trap;          /* may be NULL */
    uint64_t earlier_edge_count; /* of the call's other symbols */

    const devsym__root *root;
    devsym__graph graph;
    devsym__visit_set visit_set;
    devsym__holder holder, visited; /* the second is the block of the visit that is running */
    devsym_status status;
    size_t checkpoint; /* the tables have room until there are this many edges */
    size_t latest_statement;
    struct devsym__statement_entry *statement_table;
    uint8_t direction, member_depth;
    uint64_t stack_top; /* the descriptions' locals lie below this */

    /* While this is set, statements are checked and counted, but their edges are dropped at once.
     * The owner must note nothing about them. */
    bool is_counting;
    uint64_t dropped_edge_count;
    size_t visit_number, visit_first_edge, proven_visit_count;
};

/* Leaves the graph in `trace->graph`. Its fields are not yet in order. */
devsym_status devsym__trace_run(devsym__trace *trace, const devsym__root *root);
void devsym__trace_destroy(devsym__trace *trace);

/* Empties the graph and the tables that go with it. */
void devsym__trace_reset(devsym__trace *trace, const devsym__root *root);

/* Runs the descriptions for one visit of `graph`, whose statements `trace` records. */
void devsym__describe_visit(devsym__trace *trace, const devsym__graph *graph, size_t visit,
                            const void *context);

/* Fails with a cause that names the latest edge. */
#define DEVSYM__FAIL_AT_LATEST(trace, status, ...)                                     \
    (devsym__set_edge_cause(&(trace)->graph, (uint32_t)(trace)->graph.edges.count - 1, \
                            __VA_ARGS__),                                              \
     (status))
#define DEVSYM__REFUSE(trace, ...) DEVSYM__FAIL_AT_LATEST(trace, (trace)->refusal, __VA_ARGS__)

/* Ends the refusal of a count that a kernel decided. */
#define DEVSYM__READ_AND_GROW "; read the count with devsym_read, grow the array and upload"

/* ---- The steps of `record`, in order -------------------------------------------------------- */

devsym_status devsym__pass_checkpoint(devsym__trace *trace, const devsym__site *site);
devsym_status devsym__intern_statement(devsym__trace *trace, const devsym__site *site,
                                       uint64_t options, uint8_t inherited);
void devsym__forget_statements(devsym__trace *trace);

/* Updates what the graph says about all of its statements. */
void devsym__note_statement(devsym__graph *graph, const devsym__statement *statement);

static inline bool devsym__is_statement(const devsym__statement *statement,
                                        const devsym__site *site, uint64_t options,
                                        uint8_t inherited) {
    return statement->site == site && statement->options == options &&
           statement->inherited == inherited;
}

/* Mostly a statement repeats, follows the latest one, or comes before it. Else SIZE_MAX. */
static inline size_t devsym__guess_statement(const devsym__trace *trace, const devsym__site *site,
                                             uint64_t options) {
    const devsym__statement *statements = trace->graph.statements.items;
    const size_t count = trace->graph.statements.count, latest = trace->latest_statement;
    const size_t guess = latest < count && statements[latest].site == site           ? latest
                         : latest + 1 < count && statements[latest + 1].site == site ? latest + 1
                                                                                     : latest - 1;
    return guess < count &&
                   devsym__is_statement(&statements[guess], site, options, trace->direction)
               ? guess
               : SIZE_MAX;
}

/* Adds an edge with no holder and no target. There is then room for a block, a visit and a detail.
 */
static inline devsym_status devsym__begin_edge(devsym__trace *trace, const devsym__site *site,
                                               const devsym__extent *extent) {
    devsym__graph *graph = &trace->graph;
    if (graph->edges.count >= trace->checkpoint) {
        DEVSYM__TRY(devsym__pass_checkpoint(trace, site));
    }
    const size_t guess = devsym__guess_statement(trace, site, extent->options);
    if (guess != SIZE_MAX) {
        trace->latest_statement = guess;
    } else {
        DEVSYM__TRY(devsym__intern_statement(trace, site, extent->options, trace->direction));
    }
    graph->edges.items[graph->edges.count++] =
        (devsym__edge){0, 0, trace->latest_statement, DEVSYM__NO_BLOCK, 0, DEVSYM__NO_BLOCK};
    return DEVSYM_OK;
}

static inline const devsym__statement *devsym__latest_statement(const devsym__trace *trace) {
    return &trace->graph.statements.items[trace->latest_statement];
}

static inline devsym__edge *devsym__latest_edge(const devsym__trace *trace) {
    return &trace->graph.edges.items[trace->graph.edges.count - 1];
}

/* The bytes that must lie in a block. A flexible member is placed by the last byte before it. */
static inline devsym__range devsym__field_range(const devsym__statement *statement,
                                                uint64_t address) {
    return statement->kind <= DEVSYM__KIND_FOREIGN ? (devsym__range){address, sizeof(void *)}
           : statement->kind == DEVSYM__KIND_FLEXIBLE
               ? (devsym__range){address - 1, 1}
               : (devsym__range){address, statement->element_bytes};
}

static inline bool devsym__holds(const devsym__holder *holder, devsym__range field) {
    return devsym__fits(field.start - holder->range.start, field.size_bytes,
                        holder->range.size_bytes);
}

static inline void devsym__set_holder(devsym__trace *trace, uint64_t field_address) {
    devsym__edge *edge = devsym__latest_edge(trace);
    edge->holder = trace->holder.block;
    edge->offset = field_address - trace->holder.range.start;
}

/* The counts of one run of a statement. */
typedef struct {
    int64_t first, count, capacity;
    uint64_t lead_bytes; /* from the pointer to the first element, modulo 2^64 */
    uint64_t used_bytes, room_bytes;
} devsym__counts;

devsym_status devsym__check_counts(devsym__trace *trace, const devsym__extent *extent,
                                   devsym__counts *counts);

/* Refuses options that do not apply, and counts that are negative or overflow. */
static inline devsym_status devsym__read_counts(devsym__trace *trace, const devsym__extent *extent,
                                                devsym__counts *counts) {
    uint64_t size_bytes;
    if (!devsym__latest_statement(trace)->is_plain ||
        __builtin_mul_overflow(extent->count, devsym__latest_statement(trace)->element_bytes,
                               &size_bytes) ||
        size_bytes > trace->options->max_array_bytes) {
        return devsym__check_counts(trace, extent, counts);
    }
    *counts = (devsym__counts){0, extent->count, extent->count, 0, size_bytes, size_bytes};
    return DEVSYM_OK;
}

static inline void devsym__set_string_length(devsym__counts *counts, uint64_t length) {
    *counts =
        (devsym__counts){0, (int64_t)length + 1, (int64_t)length + 1, 0, length + 1, length + 1};
}

devsym_status devsym__refuse_null(devsym__trace *trace, const devsym__counts *counts);

/* Gives the latest edge a detail. `pointer` is an offset in the target. */
devsym_status devsym__add_detail(devsym__trace *trace, uint32_t target, uint64_t pointer,
                                 const devsym__counts *counts);

static inline devsym__visit_key devsym__key_for(const devsym__trace *trace, devsym__range objects,
                                                const devsym__extent *extent) {
    const devsym__statement *statement = devsym__latest_statement(trace);
    return (devsym__visit_key){objects, statement->type,
                               extent->options & DEVSYM__OPTION_CONTEXT ? extent->context
                                                                        : trace->tracer.context,
                               devsym__direction_of(statement)};
}

/* For a visit that is about to be queued. One that will wait in a long queue is prefetched later,
 * and doing it twice would walk the page tables twice. A worker's `visit_number` is SIZE_MAX. */
static inline void devsym__prefetch_visit(const devsym__trace *trace, uint64_t start) {
    if (trace->visit_number != SIZE_MAX &&
        trace->graph.visits.count - trace->visit_number <= DEVSYM__VISITS_AHEAD) {
        __builtin_prefetch((const void *)start);
    }
}

/* Queues the latest edge's elements. */
static inline devsym_status devsym__add_visit(devsym__trace *trace, const devsym__visit_key *key) {
    devsym__graph *graph = &trace->graph;
    devsym__prefetch_visit(trace, key->objects.start);
    graph->visits.items[graph->visits.count++] =
        (devsym__visit){(uint32_t)graph->edges.count - 1, UINT32_MAX};
    return key->context == trace->visit_set.root_context
               ? DEVSYM_OK
               : devsym__set_context_of(&trace->visit_set, graph->visits.count - 1, key->context);
}

/* Runs the description of the member that the latest edge stands for. */
devsym_status devsym__describe_member(devsym__trace *trace, uint64_t address,
                                      const devsym__extent *extent);

/* Ends `record`. After a failure, later statements stop at the checkpoint. */
static inline int devsym__end_edge(devsym__trace *trace, devsym_status status) {
    if (status == DEVSYM_OK) {
        return 0;
    }
    trace->status = status;
    trace->checkpoint = 0;
    return 1;
}

#endif
