/* Finds out whether a trace has queued some objects already, so that cycles end and shared objects
 * are described once. A bitmap clears addresses that are new. Only a graph that reaches an address
 * twice pays for a hash table. */
#ifndef DEVSYM_GRAPH_VISIT_SET_H
#define DEVSYM_GRAPH_VISIT_SET_H

#include "graph/bitmap.h"
#include "graph/graph.h"

/* Equal keys would run the same statements. */
typedef struct {
    devsym__range objects;
    const devsym_type *type;
    const void *context;
    uint8_t direction;
} devsym__visit_key;

/* All zeros is empty. */
typedef struct {
    /* What each visit's descriptions get from DEVSYM_CONTEXT. Visits past the end of the vector get
     * `root_context`, as all do in most graphs. */
    DEVSYM__VECTOR(const void *) contexts;
    const void *root_context;

    devsym__bitmap starts;
    size_t marked_count; /* visits so far in the bitmap */
    /* Open addressing. A slot has a hash in its high half, and 1 + a visit in its low. */
    uint64_t *slots;
    size_t slot_count, hashed_count;
    size_t revisit_count; /* visits that start where an earlier one does, with another key */
} devsym__visit_set;

static inline const void *devsym__context_of(const devsym__visit_set *set, size_t visit) {
    return visit < set->contexts.count ? set->contexts.items[visit] : set->root_context;
}

devsym_status devsym__set_context_of(devsym__visit_set *set, size_t visit, const void *context);

/* Puts the graph's visits in the bitmap, and sets `*was_set` if any was there. */
devsym_status devsym__mark_visits(devsym__visit_set *set, const devsym__graph *graph,
                                  bool *was_set);

devsym_status devsym__search_visits(devsym__visit_set *set, const devsym__graph *graph,
                                    const devsym__visit_key *key, uint32_t *edge);

/* Sets `*edge` to that of the graph's visit with this key. If there is none, it is DEVSYM__NO_EDGE,
 * and the caller must add the visit. */
static inline devsym_status devsym__find_visit(devsym__visit_set *set, const devsym__graph *graph,
                                               const devsym__visit_key *key, uint32_t *edge) {
    if (set->marked_count == graph->visits.count && set->marked_count > 0) {
        uint64_t *word = devsym__bitmap_word(&set->starts, key->objects.start);
        const uint64_t bit = (uint64_t)1 << (key->objects.start >> 3) % 64;
        if (word && !(*word & bit)) {
            *word |= bit;
            set->marked_count++;
            *edge = DEVSYM__NO_EDGE;
            return DEVSYM_OK;
        }
    }
    return devsym__search_visits(set, graph, key, edge);
}

/* Empties it for a graph with this context at its root. */
void devsym__visit_set_reset(devsym__visit_set *set, const void *root_context);

#endif
