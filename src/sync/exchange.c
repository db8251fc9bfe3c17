/* Finds the blocks that a kernel exchanged across roles: an array with its scratch double buffer,
 * or an output with an input. The host cannot follow by exchanging its pointers, because scratch
 * has no host memory and an input must not be written. */
#include "base/bytes.h"
#include "sync/reading.h"

/* Each comes before the ones that it can replace. */
typedef enum {
    WRITTEN,
    INPUT,
    SCRATCH
} role;

/* A block that a pointer of another role now leads to. */
typedef struct {
    uint64_t key;    /* first its address in the mirror, then what partners have in common */
    uint64_t former; /* the address of the block that the pointer led to before */
    devsym__block_id id;
    uint32_t pointer_role, block_role;
} candidate;

typedef DEVSYM__VECTOR(candidate) candidates;

typedef struct {
    devsym__reading *reading;
    devsym__locator locator;
    /* Blocks that now have a pointer of an earlier role, and of a later one. */
    candidates promoted, demoted;
} matcher;

static role role_of(unsigned flags) {
    return flags & DEVSYM__BLOCK_SCRATCH   ? SCRATCH
           : flags & DEVSYM__BLOCK_WRITTEN ? WRITTEN
                                           : INPUT;
}

static const devsym__block *block_of(const matcher *self, devsym__block_id id) {
    return devsym__block_at(self->locator.spaces[id.graph].graph, id.block);
}

static devsym_status consider(matcher *self, devsym__change change) {
    const devsym__space *space = &self->locator.spaces[change.mapping];
    const devsym__field field = devsym__field_at(space->graph, change.edge);
    const uint64_t start =
        devsym__load_address(devsym__address_in(space, field.holder) + field.offset) +
        (field.start - field.pointer);
    devsym__block_id id;
    if (!devsym__has_target(&field) || field.statement->kind == DEVSYM__KIND_VIEW ||
        !devsym__locate(&self->locator, (devsym__range){start, 1}, change.mapping, &id) ||
        devsym__address_in(&self->locator.spaces[id.graph], id.block) != start) {
        return DEVSYM_OK;
    }
    const unsigned flags = block_of(self, id)->flags;
    const candidate found = {start, devsym__address_in(space, field.target), id,
                             role_of(field.statement->target_flags), role_of(flags)};
    const bool has_scratch = found.pointer_role == SCRATCH || found.block_role == SCRATCH;
    /* A pointer past the host's count has no room, but the device may still be using it. */
    if (found.pointer_role == found.block_role || (flags & DEVSYM__BLOCK_ROOT) ||
        (!has_scratch && ((flags & DEVSYM__BLOCK_HOLDS_FIELDS) || field.room_bytes == 0))) {
        return DEVSYM_OK;
    }
    candidates *list = found.pointer_role < found.block_role ? &self->promoted : &self->demoted;
    return DEVSYM__PUSH(list, found);
}

static devsym_status sort_uniquely(candidates *list) {
    DEVSYM__TRY(DEVSYM__SORT(list));
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        list->items[kept] = list->items[i];
        kept += kept == 0 || list->items[kept - 1].key != list->items[i].key;
    }
    list->count = kept;
    return DEVSYM_OK;
}

static uint64_t class_of(const matcher *self, const candidate *item) {
    return 2 * (uint64_t)block_of(self, item->id)->size_bytes +
           (item->pointer_role == SCRATCH || item->block_role == SCRATCH);
}

static bool may_move(const matcher *self, devsym__block_id block, devsym__block_id place) {
    const uint64_t device =
        self->reading->plan->mappings.items[place.graph]->places[place.block].device;
    return devsym__suits_address(block_of(self, block), device);
}

/* A candidate that has been paired has no `former`. */
static devsym_status pair(matcher *self, candidate *first, candidate *second) {
    devsym__reading *reading = self->reading;
    if (!first->former || !second->former || class_of(self, first) != class_of(self, second) ||
        !may_move(self, first->id, second->id) || !may_move(self, second->id, first->id)) {
        return DEVSYM_OK;
    }
    first->former = second->former = 0;
    devsym__mapping *const *mappings = reading->plan->mappings.items;
    if (devsym__record_of(mappings[first->id.graph], first->id.block) ||
        devsym__record_of(mappings[second->id.graph], second->id.block)) {
        devsym__pool *pool = &reading->engine->pool;
        DEVSYM__TRY(devsym__share_block(pool, mappings[first->id.graph], first->id.block));
        DEVSYM__TRY(devsym__share_block(pool, mappings[second->id.graph], second->id.block));
    }
    return DEVSYM__PUSH(&reading->exchanges, (devsym__exchange){first->id, second->id});
}

static devsym_status sort_by_class(const matcher *self, candidates *list) {
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        list->items[kept] = list->items[i];
        list->items[kept].key = class_of(self, &list->items[i]);
        kept += list->items[i].former != 0;
    }
    list->count = kept;
    return DEVSYM__SORT(list);
}

static devsym_status match(matcher *self) {
    const devsym__changes *changes = &self->reading->mirror.changes;
    candidates *promoted = &self->promoted, *demoted = &self->demoted;
    DEVSYM__TRY(devsym__locator_build(&self->locator, self->reading->engine->workers));
    for (size_t i = 0; i < changes->count; i++) {
        DEVSYM__TRY(consider(self, changes->items[i]));
    }
    DEVSYM__TRY(sort_uniquely(promoted));
    DEVSYM__TRY(sort_uniquely(demoted));
    /* Where it can, a pointer gets its own block back, so that the host's pointer stays. */
    for (size_t i = 0; demoted->count > 0 && i < promoted->count; i++) {
        candidate *own = &demoted->items[DEVSYM__FLOOR(demoted, promoted->items[i].former)];
        DEVSYM__TRY(own->key == promoted->items[i].former ? pair(self, &promoted->items[i], own)
                                                          : DEVSYM_OK);
    }
    DEVSYM__TRY(sort_by_class(self, promoted));
    DEVSYM__TRY(sort_by_class(self, demoted));
    for (size_t i = 0, j = 0; i < promoted->count && j < demoted->count;) {
        const uint64_t first = promoted->items[i].key, second = demoted->items[j].key;
        DEVSYM__TRY(pair(self, &promoted->items[i], &demoted->items[j]));
        i += first <= second;
        j += second <= first;
    }
    return DEVSYM_OK;
}

devsym_status devsym__find_exchanges(devsym__reading *reading) {
    const devsym__mappings mappings = reading->plan->mappings;
    bool has_roles = false;
    for (size_t i = 0; i < mappings.count; i++) {
        const devsym__graph *graph = mappings.items[i]->graph;
        has_roles |= graph->has_inputs || devsym__has_scratch(graph);
    }
    matcher self = {.reading = reading,
                    .locator = {.spaces = reading->plan->layout.spaces, .count = mappings.count}};
    const devsym_status status = has_roles ? match(&self) : DEVSYM_OK;
    devsym__discard(self.locator.stretches.items);
    devsym__discard(self.promoted.items);
    devsym__discard(self.demoted.items);
    return status;
}
