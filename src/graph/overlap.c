/* A quick test of whether any two blocks of a call overlap. It spares most uploads a sort of all
 * their blocks. */
#include "base/index.h"
#include "graph/discoverer.h"

/* A block that follows the one before it this closely is tested together with it. The gap is too
 * small for malloc to put a third between them. */
enum {
    MAX_GAP_BYTES = 24
};

typedef struct {
    devsym__range open; /* the latest blocks, which the next may follow */
    devsym__ranges sorted;
    devsym__bitmap marked;
    bool has_clash;
} checker;

static inline devsym_status close_range(checker *self) {
    return self->open.size_bytes < DEVSYM__MIN_SORTED_RANGE_BYTES &&
                   self->sorted.count >= DEVSYM__MAX_SORTED_RANGES
               ? devsym__bitmap_mark(&self->marked, self->open, &self->has_clash)
               : devsym__add_range(&self->sorted, self->open.start, self->open.size_bytes);
}

static inline devsym_status add_block(checker *self, const devsym__block *block) {
    if (block->host - devsym__end_of(self->open) <= MAX_GAP_BYTES) {
        self->open.size_bytes = block->host + block->size_bytes - self->open.start;
        return DEVSYM_OK;
    }
    DEVSYM__TRY(close_range(self));
    self->open = (devsym__range){block->host, block->size_bytes};
    return DEVSYM_OK;
}

/* Scratch has no host memory, but two statements for one field must get one block. */
static devsym_status repeats_scratch(const devsym__graph *graph, bool *repeats) {
    devsym__index fields = {0};
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < graph->edges.count && status == DEVSYM_OK; i++) {
        const devsym__field field = devsym__field_at(graph, i);
        if (devsym__is_scratch(field.statement)) {
            status = devsym__index_add(&fields, devsym__field_address(graph, &field), 0);
        }
    }
    status = status == DEVSYM_OK ? DEVSYM__SORT(&fields) : status;
    for (size_t i = 1; i < fields.count; i++) {
        *repeats |= fields.items[i].key == fields.items[i - 1].key;
    }
    devsym__discard(fields.items);
    return status;
}

static devsym_status check(checker *self, const devsym__discovery *discovery) {
    for (size_t i = 0; i < discovery->count; i++) {
        DEVSYM__TRY(add_block(self, discovery->graphs[i]->blocks.items));
    }
    for (size_t i = 0; i < discovery->count && !self->has_clash; i++) {
        const devsym__graph *graph = discovery->graphs[i];
        for (size_t j = 1; j < graph->blocks.count; j++) {
            if (!(graph->blocks.items[j].flags & DEVSYM__BLOCK_SCRATCH)) {
                DEVSYM__TRY(add_block(self, &graph->blocks.items[j]));
            }
        }
        if (graph->block_flags & DEVSYM__BLOCK_SCRATCH) {
            DEVSYM__TRY(repeats_scratch(graph, &self->has_clash));
        }
    }
    DEVSYM__TRY(close_range(self));
    DEVSYM__TRY(DEVSYM__SORT(&self->sorted));
    for (size_t i = 1; i < self->sorted.count; i++) {
        self->has_clash |= self->sorted.items[i].start < devsym__end_of(self->sorted.items[i - 1]);
    }
    self->has_clash = self->has_clash || devsym__bitmap_meets(&self->marked, &self->sorted);
    return DEVSYM_OK;
}

devsym_status devsym__may_overlap(const devsym__discovery *discovery, bool *may_overlap) {
    checker self = {0};
    const devsym_status status = check(&self, discovery);
    *may_overlap = self.has_clash;
    devsym__discard(self.sorted.items);
    devsym__bitmap_clear(&self.marked);
    return status;
}
