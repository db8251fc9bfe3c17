/* The searches behind a visit set: linear for a few visits, and hashed once an address repeats. */
#include "graph/visit_set.h"

enum {
    FIRST_SLOT_COUNT = 64,
    VISITS_AHEAD = 8,
    RECENT_VISITS = 3 /* fewer than DEVSYM__MAX_LINEAR_SEARCH */
};

static devsym__visit_key key_of(const devsym__visit_set *set, const devsym__graph *graph,
                                size_t visit) {
    const devsym__field field = devsym__field_at(graph, graph->visits.items[visit].edge);
    return (devsym__visit_key){
        {graph->blocks.items[field.target].host + field.start, field.used_bytes},
        field.statement->type,
        devsym__context_of(set, visit),
        devsym__direction_of(field.statement)};
}

static bool has_key(const devsym__visit_set *set, const devsym__graph *graph, size_t visit,
                    const devsym__visit_key *key) {
    const devsym__visit_key own = key_of(set, graph, visit);
    return own.objects.start == key->objects.start &&
           own.objects.size_bytes == key->objects.size_bytes && own.type == key->type &&
           own.context == key->context && own.direction == key->direction;
}

static uint64_t hash_of(const devsym__visit_key *key) {
    const uint64_t golden = 0x9E3779B97F4A7C15u;
    const uint64_t mixed =
        (key->objects.start + key->objects.size_bytes * golden) ^ ((uint64_t)key->context * 31);
    return ((mixed ^ (mixed >> 29)) * golden) >> 32;
}

/* The hash's high bits pick the slot, so a table that grows is rewritten front to back. */
static size_t home_of(uint64_t hash, size_t slot_count) {
    return (hash * slot_count) >> 32;
}

static void insert(uint64_t *slots, size_t slot_count, uint64_t content) {
    size_t slot = home_of(content >> 32, slot_count);
    while (slots[slot] != 0) {
        slot = (slot + 1) & (slot_count - 1);
    }
    slots[slot] = content;
}

static devsym_status grow(devsym__visit_set *set, size_t visit_count) {
    size_t slot_count = devsym__max(set->slot_count, FIRST_SLOT_COUNT);
    while (slot_count < 2 * visit_count) {
        slot_count *= 2;
    }
    uint64_t *slots = devsym__allocate_zeroed(slot_count, sizeof *slots);
    if (!slots) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < set->slot_count; i++) {
        if (set->slots[i] != 0) {
            insert(slots, slot_count, set->slots[i]);
        }
    }
    devsym__discard(set->slots);
    set->slots = slots;
    set->slot_count = slot_count;
    return DEVSYM_OK;
}

static devsym_status hash_visits(devsym__visit_set *set, const devsym__graph *graph) {
    const size_t count = graph->visits.count;
    DEVSYM__TRY(2 * count > set->slot_count ? grow(set, count) : DEVSYM_OK);
    for (; set->hashed_count < count; set->hashed_count++) {
        if (set->hashed_count + VISITS_AHEAD < count) {
            const devsym__visit_key later = key_of(set, graph, set->hashed_count + VISITS_AHEAD);
            __builtin_prefetch(&set->slots[home_of(hash_of(&later), set->slot_count)]);
        }
        const devsym__visit_key key = key_of(set, graph, set->hashed_count);
        insert(set->slots, set->slot_count, hash_of(&key) << 32 | (set->hashed_count + 1));
    }
    return DEVSYM_OK;
}

devsym_status devsym__mark_visits(devsym__visit_set *set, const devsym__graph *graph,
                                  bool *was_set) {
    for (; set->marked_count < graph->visits.count; set->marked_count++) {
        const uint64_t start = key_of(set, graph, set->marked_count).objects.start;
        DEVSYM__TRY(devsym__bitmap_mark(&set->starts, (devsym__range){start, 1}, was_set));
    }
    return DEVSYM_OK;
}

devsym_status devsym__search_visits(devsym__visit_set *set, const devsym__graph *graph,
                                    const devsym__visit_key *key, uint32_t *edge) {
    *edge = DEVSYM__NO_EDGE;
    if (graph->visits.count <= DEVSYM__MAX_LINEAR_SEARCH) {
        for (size_t i = 0; i < graph->visits.count; i++) {
            *edge = has_key(set, graph, i, key) ? graph->visits.items[i].edge : *edge;
        }
        return DEVSYM_OK;
    }
    bool was_set = false;
    DEVSYM__TRY(devsym__mark_visits(set, graph, &(bool){false}));
    DEVSYM__TRY(
        devsym__bitmap_mark(&set->starts, (devsym__range){key->objects.start, 1}, &was_set));
    if (was_set) {
        /* A pointer back to the previous node of a list needs no table. */
        for (size_t i = graph->visits.count - RECENT_VISITS; i < graph->visits.count; i++) {
            if (has_key(set, graph, i, key)) {
                *edge = graph->visits.items[i].edge;
                return DEVSYM_OK;
            }
        }
        DEVSYM__TRY(hash_visits(set, graph));
        const uint64_t hash = hash_of(key);
        for (size_t slot = home_of(hash, set->slot_count); set->slots[slot] != 0;
             slot = (slot + 1) & (set->slot_count - 1)) {
            const size_t visit = (uint32_t)set->slots[slot] - 1;
            if (set->slots[slot] >> 32 == hash && has_key(set, graph, visit, key)) {
                *edge = graph->visits.items[visit].edge;
                return DEVSYM_OK;
            }
        }
        set->revisit_count++;
    }
    set->marked_count++;
    return DEVSYM_OK;
}

devsym_status devsym__set_context_of(devsym__visit_set *set, size_t visit, const void *context) {
    while (set->contexts.count < visit) {
        DEVSYM__TRY(DEVSYM__PUSH(&set->contexts, set->root_context));
    }
    return DEVSYM__PUSH(&set->contexts, context);
}

void devsym__visit_set_reset(devsym__visit_set *set, const void *root_context) {
    if (set->contexts.items || set->starts.slots) {
        devsym__discard((void *)set->contexts.items);
        devsym__bitmap_clear(&set->starts);
        devsym__discard(set->slots);
        *set = (devsym__visit_set){0};
    }
    set->root_context = root_context;
}
