/* Discovery on the workers. Each describes a chunk of the queued visits into a graph of its own,
 * and the chunks are appended in order, so the result is what one thread would have made. Workers
 * run only for a trace that bets on meeting no object twice. If a chunk meets anything unusual,
 * such as an error, the batch is dropped and the calling thread goes on alone. */
#include "base/chunks.h"
#include "graph/discoverer.h"

#include <string.h>

/* A chunk that runs more statements than this may never end. */
enum {
    MAX_CHUNK_EDGES = 1 << 19
};

/* How many items each table of the whole graph has before a chunk's. */
typedef struct {
    size_t blocks, edges, visits, details;
    uint16_t *statements; /* the whole graph's number for each of the chunk's */
} position;

typedef struct {
    devsym__discoverer *whole;
    devsym__trace_options options;
    size_t first_visit;
    position positions[DEVSYM__MAX_CHUNKS + 1];
} batch;

typedef struct {
    devsym__discoverer *part;
    size_t begin, end;
    devsym__trace *whole;
} visits;

static devsym_status describe_visits(void *argument) {
    const visits *self = argument;
    devsym__trace *trace = &self->part->trace, *whole = self->whole;
    for (size_t i = self->begin; i < self->end && trace->status == DEVSYM_OK; i++) {
        whole->graph.visits.items[i].first_edge = (uint32_t)trace->graph.edges.count;
        devsym__describe_visit(trace, &whole->graph, i, devsym__context_of(&whole->visit_set, i));
    }
    return trace->status;
}

static void describe_chunk(void *argument, devsym__chunk chunk) {
    const batch *self = argument;
    devsym__trace *whole = &self->whole->trace;
    devsym__discoverer *part = &self->whole->chunks[chunk.number];
    devsym__trace *trace = &part->trace;
    trace->options = &self->options;
    trace->record = whole->record;
    trace->refusal = whole->refusal;
    devsym__trace_reset(trace, whole->root);
    trace->stack_top = (uint64_t)__builtin_frame_address(0);
    trace->visit_number = SIZE_MAX;
    part->findings = self->whole->findings;
    part->number = self->whole->number;
    part->whole = &whole->graph;
    part->first_block = (uint32_t)whole->graph.blocks.count;
    part->has_views = false;
    part->takes_short_way = part->is_betting = true;
    /* The calling thread repeats a chunk that fails, and words the error. */
    devsym__hold_cause(true);
    visits work = {part, self->first_visit + chunk.begin, self->first_visit + chunk.end, whole};
    trace->status = devsym__run_trapped(&part->findings->trap, describe_visits, &work);
    devsym__hold_cause(false);
}

static inline uint32_t renumber(uint32_t block, uint32_t first_block, size_t position_in_whole) {
    return block < first_block || block == DEVSYM__NO_BLOCK
               ? block
               : block - first_block + (uint32_t)position_in_whole;
}

static void append_chunk(void *argument, devsym__chunk chunk) {
    const batch *self = argument;
    devsym__graph *whole = &self->whole->trace.graph;
    const devsym__graph *part = &self->whole->chunks[chunk.number].trace.graph;
    const uint32_t first_block = self->whole->chunks[chunk.number].first_block;
    const position at = self->positions[chunk.number];
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        whole->visits.items[self->first_visit + i].first_edge += (uint32_t)at.edges;
    }
    for (size_t i = 0; i < part->blocks.count; i++) {
        whole->blocks.items[at.blocks + i] = part->blocks.items[i];
    }
    for (size_t i = 0; i < part->visits.count; i++) {
        whole->visits.items[at.visits + i] =
            (devsym__visit){part->visits.items[i].edge + (uint32_t)at.edges, UINT32_MAX};
    }
    for (size_t i = 0; i < part->details.count; i++) {
        devsym__detail detail = part->details.items[i];
        detail.target = renumber(detail.target, first_block, at.blocks);
        whole->details.items[at.details + i] = detail;
    }
    for (size_t i = 0; i < part->edges.count; i++) {
        devsym__edge edge = part->edges.items[i];
        if (edge.has_detail) {
            edge.target += (uint32_t)at.details;
        } else if (part->statements.items[edge.statement].kind != DEVSYM__KIND_MEMBER) {
            edge.target = renumber(edge.target, first_block, at.blocks);
        }
        edge.holder = renumber(edge.holder, first_block, at.blocks);
        edge.statement = at.statements[edge.statement];
        whole->edges.items[at.edges + i] = edge;
    }
}

static devsym_status sample_visits(devsym__trace *trace, size_t first) {
    const devsym__graph *graph = &trace->graph;
    for (size_t i = devsym__align(first, DEVSYM__VISITS_PER_SAMPLE); i < graph->visits.count;
         i += DEVSYM__VISITS_PER_SAMPLE) {
        const devsym__field field = devsym__field_at(graph, graph->visits.items[i].edge);
        DEVSYM__TRY(
            devsym__sample_visit(trace, devsym__target_address(graph, &field, field.start)));
    }
    return DEVSYM_OK;
}

/* Adds what is not in the chunk's four large tables to the whole graph. */
static devsym_status take_side_tables(batch *self, size_t number) {
    devsym__trace *whole = &self->whole->trace;
    const devsym__discoverer *part = &self->whole->chunks[number];
    const devsym__graph *graph = &part->trace.graph;
    position *at = &self->positions[number];
    at->statements = devsym__allocate(graph->statements.count, sizeof *at->statements);
    if (!at->statements) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < graph->statements.count; i++) {
        const devsym__statement *statement = &graph->statements.items[i];
        DEVSYM__TRY(devsym__intern_statement(whole, statement->site, statement->options,
                                             statement->inherited));
        at->statements[i] = (uint16_t)whole->latest_statement;
    }
    for (size_t i = 0; i < part->trace.visit_set.contexts.count; i++) {
        DEVSYM__TRY(devsym__set_context_of(&whole->visit_set, at->visits + i,
                                           part->trace.visit_set.contexts.items[i]));
    }
    whole->graph.block_flags |= graph->block_flags;
    whole->graph.may_need_context |= graph->may_need_context;
    self->whole->has_views |= part->has_views;
    return DEVSYM_OK;
}

static devsym_status append_chunks(batch *self, size_t visit_count) {
    devsym__trace *trace = &self->whole->trace;
    devsym__graph *whole = &trace->graph;
    const size_t chunk_count = devsym__chunk_count(visit_count);
    for (size_t i = 0; i < chunk_count; i++) {
        DEVSYM__TRY(take_side_tables(self, i));
    }
    const position end = self->positions[chunk_count];
    DEVSYM__TRY(DEVSYM__RESERVE(&whole->blocks, end.blocks - whole->blocks.count));
    DEVSYM__TRY(DEVSYM__RESERVE(&whole->edges, end.edges - whole->edges.count));
    DEVSYM__TRY(DEVSYM__RESERVE(&whole->visits, end.visits - whole->visits.count));
    DEVSYM__TRY(DEVSYM__RESERVE(&whole->details, end.details - whole->details.count));
    devsym__for_chunks(trace->options->workers, visit_count, append_chunk, self);
    whole->blocks.count = end.blocks;
    whole->edges.count = end.edges;
    whole->visits.count = end.visits;
    whole->details.count = end.details;
    trace->checkpoint = 0;
    return sample_visits(trace, self->positions[0].visits);
}

/* Returns whether every chunk succeeded, and all fit within the limit on statements. */
static bool place_chunks(batch *self, size_t chunk_count) {
    const devsym__trace *whole = &self->whole->trace;
    position at = {whole->graph.blocks.count, whole->graph.edges.count, whole->graph.visits.count,
                   whole->graph.details.count, NULL};
    bool has_succeeded = true;
    for (size_t i = 0; i < chunk_count; i++) {
        const devsym__trace *part = &self->whole->chunks[i].trace;
        has_succeeded &= part->status == DEVSYM_OK;
        self->positions[i] = at;
        at.blocks += part->graph.blocks.count;
        at.edges += part->graph.edges.count;
        at.visits += part->graph.visits.count;
        at.details += part->graph.details.count;
    }
    self->positions[chunk_count] = at;
    return has_succeeded && whole->earlier_edge_count + at.edges <= whole->options->max_edges;
}

devsym_status devsym__discover_in_parallel(devsym__trace *trace, size_t *next) {
    batch self = {
        .whole = (devsym__discoverer *)trace, .options = *trace->options, .first_visit = *next};
    self.options.max_edges = MAX_CHUNK_EDGES;
    if (!self.whole->chunks) {
        self.whole->chunks = devsym__allocate_zeroed(DEVSYM__MAX_CHUNKS, sizeof *self.whole);
        if (!self.whole->chunks) {
            return DEVSYM_ERROR_NO_MEMORY;
        }
    }
    const size_t visit_count =
        devsym__min(trace->graph.visits.count - *next, DEVSYM__MAX_PARALLEL_VISITS);
    const size_t chunk_count = devsym__chunk_count(visit_count);
    devsym__for_chunks(trace->options->workers, visit_count, describe_chunk, &self);
    if (!place_chunks(&self, chunk_count)) {
        for (size_t i = *next; i < *next + visit_count; i++) {
            trace->graph.visits.items[i].first_edge = UINT32_MAX;
        }
        trace->run_batch = NULL;
        return DEVSYM_OK;
    }
    const devsym_status status = append_chunks(&self, visit_count);
    for (size_t i = 0; i < chunk_count; i++) {
        free(self.positions[i].statements);
    }
    *next += visit_count;
    return status;
}
