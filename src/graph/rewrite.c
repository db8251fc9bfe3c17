/* Rebuilds each graph of a merge with one block for each payload that it touches. The blocks keep
 * the order in which they were first reached. */
#include "graph/merger.h"

typedef struct {
    devsym__merger *merger;
    uint32_t number;
    const devsym__graph *old;
    devsym__graph *graph; /* starts as a clone of the old one */
    uint32_t *block_of;   /* for each old block */
    size_t next_stray;
} rewriter;

/* Finds or adds the graph's block for a payload. */
static devsym_status take_payload(rewriter *self, uint32_t number, uint32_t *block) {
    devsym__merged *payload = &self->merger->payloads.items[number];
    if (payload->latest.graph != self->number) {
        payload->latest = (devsym__block_id){self->number, (uint32_t)self->graph->blocks.count};
        DEVSYM__TRY(DEVSYM__PUSH(&self->graph->blocks, payload->block));
        self->graph->block_flags |= (uint16_t)payload->block.flags;
        if (number < self->merger->discovery->count) {
            self->graph->blocks.items[payload->latest.block].flags = DEVSYM__BLOCK_ROOT;
        }
        if (payload->original.graph == UINT32_MAX) {
            payload->original = payload->latest;
        } else if (payload->original.graph != self->number) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->merger->discovery->aliases,
                                     (devsym__alias){payload->latest, payload->original}));
        }
    }
    *block = payload->latest.block;
    return DEVSYM_OK;
}

static void add_flags(rewriter *self, uint32_t block, unsigned flags) {
    self->graph->blocks.items[block].flags |= flags;
    self->graph->block_flags |= (uint16_t)flags;
}

static devsym_status rewrite_blocks(rewriter *self) {
    const uint32_t *payload_of =
        self->merger->payload_of + self->merger->first_blocks[self->number];
    self->graph->blocks.count = 0;
    for (size_t i = 0; i < self->old->blocks.count; i++) {
        const devsym__block old = self->old->blocks.items[i];
        DEVSYM__TRY(take_payload(self, payload_of[i], &self->block_of[i]));
        const bool is_whole =
            old.size_bytes == self->graph->blocks.items[self->block_of[i]].size_bytes;
        add_flags(self, self->block_of[i], old.flags | (is_whole ? 0 : DEVSYM__BLOCK_IRREGULAR));
    }
    return DEVSYM_OK;
}

static devsym_status rewrite_holder(rewriter *self, uint32_t index, const devsym__field *field) {
    const devsym__merger *merger = self->merger;
    uint32_t holder, payload;
    uint64_t address;
    if (field->holder == DEVSYM__NO_BLOCK) {
        payload = merger->stray_payloads[self->next_stray];
        address = merger->findings->strays.items[self->next_stray++].address;
        DEVSYM__TRY(take_payload(self, payload, &holder));
        /* Another symbol's statement may be all that sends the memory. */
        const bool is_owned = self->graph->blocks.items[holder].flags & DEVSYM__BLOCK_OWNED;
        add_flags(self, holder,
                  DEVSYM__BLOCK_HOLDS_FIELDS | DEVSYM__BLOCK_READ | DEVSYM__BLOCK_SENT |
                      (is_owned && !devsym__is_input_member(field->statement)
                           ? 0
                           : DEVSYM__BLOCK_IRREGULAR));
    } else {
        payload = merger->payload_of[merger->first_blocks[self->number] + field->holder];
        address = devsym__field_address(self->old, field);
        holder = self->block_of[field->holder];
    }
    if (payload < merger->discovery->count && payload != self->number) {
        const devsym__root *roots = merger->discovery->roots;
        return DEVSYM__FAIL_AT(roots[self->number].name, self->old, index, DEVSYM_ERROR_DESCRIPTION,
                               "is a field of \"%s\", whose own description must cover it",
                               roots[payload].name);
    }
    self->graph->edges.items[index].holder = holder;
    self->graph->edges.items[index].offset = address - self->graph->blocks.items[holder].host;
    return DEVSYM_OK;
}

static devsym_status rewrite_target(rewriter *self, uint32_t index, const devsym__field *field) {
    devsym__graph *graph = self->graph;
    devsym__edge *edge = &graph->edges.items[index];
    if (!edge->has_detail && !devsym__has_target(field)) {
        return DEVSYM_OK;
    }
    const uint64_t element_bytes = field->statement->element_bytes;
    devsym__detail detail = {0, 0, 0, 0, DEVSYM__NO_BLOCK};
    if (edge->has_detail) {
        detail = self->old->details.items[edge->target];
    }
    bool needs_detail = edge->has_detail;
    if (devsym__has_target(field) && field->statement->kind == DEVSYM__KIND_VIEW) {
        DEVSYM__TRY(take_payload(self, field->target, &detail.target));
        detail.pointer -= (int64_t)graph->blocks.items[detail.target].host;
        needs_detail = detail.pointer != 0;
    } else if (devsym__has_target(field)) {
        detail.target = self->block_of[field->target];
        const devsym__block *block = &graph->blocks.items[detail.target];
        detail.pointer += (int64_t)(self->old->blocks.items[field->target].host - block->host);
        if (!needs_detail && field->used_bytes != block->size_bytes) {
            needs_detail = true;
            detail.count = detail.capacity = (int64_t)(field->used_bytes / element_bytes);
        }
    }
    edge->has_detail = needs_detail;
    edge->target = needs_detail ? (uint32_t)graph->details.count : detail.target;
    return needs_detail ? DEVSYM__PUSH(&graph->details, detail) : DEVSYM_OK;
}

static devsym_status rewrite_graph(rewriter *self) {
    self->block_of = devsym__allocate(self->old->blocks.count, sizeof *self->block_of);
    if (!self->block_of) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    DEVSYM__TRY(devsym__graph_clone(self->old, &self->graph));
    DEVSYM__TRY(rewrite_blocks(self));
    self->graph->details.count = 0;
    for (uint32_t i = 0; i < self->old->edges.count; i++) {
        const devsym__field field = devsym__field_at(self->old, i);
        DEVSYM__TRY(rewrite_holder(self, i, &field));
        DEVSYM__TRY(rewrite_target(self, i, &field));
    }
    DEVSYM__SHRINK(&self->graph->blocks);
    DEVSYM__SHRINK(&self->graph->details);
    return DEVSYM_OK;
}

devsym_status devsym__rewrite_graphs(devsym__merger *merger) {
    devsym__graph **graphs = merger->discovery->graphs;
    rewriter self = {.merger = merger};
    devsym_status status = DEVSYM_OK;
    for (; self.number < merger->discovery->count && status == DEVSYM_OK; self.number++) {
        self.old = graphs[self.number];
        self.graph = NULL;
        status = rewrite_graph(&self);
        devsym__discard(self.block_of);
        devsym__graph_destroy(graphs[self.number]);
        graphs[self.number] = self.graph;
    }
    return status;
}
