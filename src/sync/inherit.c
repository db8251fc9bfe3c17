/* Offers old blocks to new ones: first those whose contents must last, and then the others. */
#include "sync/inherit.h"

#include "base/chunks.h"
#include "base/index.h"

/* A record that the call's old mappings refer to. */
typedef struct {
    uint64_t record;
    uint32_t references; /* theirs */
    bool is_claimed;
} shared_record;

typedef struct {
    size_t first_claim;
    bool has_same_shape;
    uint32_t large_chunks; /* a bit for each chunk of edges that leads to a large block */
} comparison;

typedef struct {
    devsym__reservation *reservation;
    const devsym__aliases *aliases;
    uint8_t tail_bytes;
    devsym__carries *carries;
    DEVSYM__VECTOR(shared_record) records;
    comparison *comparisons; /* for each symbol */
    bool *claims;            /* for each old block: it has been reused, or is to be copied */
} inheritor;

static const devsym__mapping *old_mapping(const inheritor *self, size_t number) {
    return &self->reservation->symbols.items[number]->mapping;
}

static shared_record *find_record(const inheritor *self, const devsym__payload *record) {
    const size_t rank = DEVSYM__RANK(&self->records, (uint64_t)record);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an empty list gives rank 0
    return rank > 0 && self->records.items[rank - 1].record == (uint64_t)record
               ? &self->records.items[rank - 1]
               : NULL;
}

static devsym_status count_references(inheritor *self) {
    for (size_t i = 0; i < self->reservation->symbols.count; i++) {
        const devsym__mapping *old = old_mapping(self, i);
        for (size_t j = 1; old->records && j < devsym__block_count(old->graph); j++) {
            DEVSYM__TRY(old->records[j]
                            ? DEVSYM__PUSH(&self->records,
                                           (shared_record){(uint64_t)old->records[j], 1, false})
                            : DEVSYM_OK);
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->records));
    for (size_t i = 1; i < self->records.count; i++) {
        shared_record *item = &self->records.items[i];
        item->references += item->record == item[-1].record ? item[-1].references : 0;
    }
    return DEVSYM_OK;
}

/* A symbol outside the call keeps a struct that was resized away, but not the arrays behind it. */
static devsym_status refuse_orphans(const inheritor *self) {
    for (size_t i = 0; i < self->reservation->symbols.count; i++) {
        const devsym__symbol *symbol = self->reservation->symbols.items[i];
        if (self->reservation->storage[i].root == symbol->root || !symbol->mapping.id ||
            devsym__block_count(symbol->mapping.graph) == 1) {
            continue;
        }
        const shared_record *inside = find_record(self, symbol->root);
        if (symbol->root->references > 1 + (inside ? inside->references : 0)) {
            return devsym__blame(
                DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                             "its flexible member changed size, so its struct must "
                             "move, and another symbol points to that; upload them "
                             "together, once earlier calls on them are done"),
                symbol->name);
        }
    }
    return DEVSYM_OK;
}

static bool *claim_of(const inheritor *self, devsym__block_id old) {
    const devsym__payload *record = devsym__record_of(old_mapping(self, old.graph), old.block);
    return record ? &find_record(self, record)->is_claimed
                  : &self->claims[self->comparisons[old.graph].first_claim + old.block];
}

/* Of the blocks that stand for the same memory, the one that gets the place. */
static devsym__block_id original_of(const inheritor *self, devsym__block_id id) {
    const devsym__mapping *mapping = &self->reservation->storage[id.graph];
    const devsym__place place = mapping->places[id.block];
    return place.flags & DEVSYM__PLACE_SHARED ? self->aliases->items[place.device - 1].original
                                              : id;
}

static bool has_place(const inheritor *self, devsym__block_id id) {
    id = original_of(self, id);
    return self->reservation->storage[id.graph].places[id.block].device != 0;
}

/* Lets a new block take over an old one's memory if it can, and says whether it has. */
static devsym_status offer(inheritor *self, devsym__block_id old, devsym__block_id new,
                           bool *is_taken) {
    new = original_of(self, new);
    devsym__mapping *mapping = &self->reservation->storage[new.graph];
    const devsym__mapping *former = old_mapping(self, old.graph);
    const devsym__block before = *devsym__block_at(former->graph, old.block);
    const devsym__block after = *devsym__block_at(mapping->graph, new.block);
    devsym__place place = *devsym__true_place(former, old.block);
    *is_taken = false;
    if (mapping->places[new.block].device || before.size_bytes != after.size_bytes ||
        ((before.flags | after.flags) & DEVSYM__BLOCK_ROOT) ||
        ((before.flags ^ after.flags) & DEVSYM__BLOCK_SCRATCH) || *claim_of(self, old) ||
        place.tail_bytes < self->tail_bytes || !devsym__suits_address(&after, place.device)) {
        return DEVSYM_OK;
    }
    /* Writing over what a tensor, or a symbol outside the call, reaches would change what it sees.
     */
    const devsym__payload *record = devsym__record_of(former, old.block);
    if (record && record->references != find_record(self, record)->references) {
        return DEVSYM_OK;
    }
    *is_taken = *claim_of(self, old) = true;
    place.flags |= DEVSYM__PLACE_REUSED;
    mapping->places[new.block] = place;
    return DEVSYM__PUSH(&self->reservation->reused, (devsym__alias){new, old});
}

/* The same for contents that must last, which are copied if the memory cannot be taken over. The
 * range is in the old block, and goes to `offset` in the new one. */
static devsym_status keep(inheritor *self, devsym__block_id old, devsym__range range,
                          devsym__block_id new, uint64_t offset) {
    bool is_taken = has_place(self, new);
    /* A part of a block does not bring the rest along, which may be another array's. */
    const uint64_t old_bytes =
        devsym__block_at(old_mapping(self, old.graph)->graph, old.block)->size_bytes;
    DEVSYM__TRY(is_taken || range.size_bytes != old_bytes ? DEVSYM_OK
                                                          : offer(self, old, new, &is_taken));
    if (is_taken) {
        return DEVSYM_OK;
    }
    *claim_of(self, old) = true;
    range.start += old_mapping(self, old.graph)->places[old.block].device;
    return DEVSYM__PUSH(self->carries, (devsym__carry){original_of(self, new), offset, range});
}

/* Host memory whose device copy has contents that uploads do not replace. */
typedef struct {
    uint64_t key; /* the address of the memory or, in the second round, of its field */
    devsym__range host;
    uint64_t field;
    devsym__block_id id;
} kept_range;

typedef DEVSYM__VECTOR(kept_range) kept_ranges;

static bool is_kept_array(const devsym__graph *graph, size_t block) {
    return (devsym__block_at(graph, block)->flags & (DEVSYM__BLOCK_KEPT | DEVSYM__BLOCK_SCRATCH |
                                                     DEVSYM__BLOCK_ROOT)) == DEVSYM__BLOCK_KEPT;
}

/* Lists each kept block that is not exactly one array, and then each kept array. */
static devsym_status list_kept(const devsym__graph *graph, uint32_t number, kept_ranges *ranges) {
    for (uint32_t i = 1; i < devsym__block_count(graph); i++) {
        const devsym__block *block = devsym__block_at(graph, i);
        const bool is_regular =
            (block->flags & (DEVSYM__BLOCK_OWNED | DEVSYM__BLOCK_IRREGULAR)) == DEVSYM__BLOCK_OWNED;
        DEVSYM__TRY(
            is_kept_array(graph, i) && !is_regular
                ? DEVSYM__PUSH(
                      ranges,
                      (kept_range){block->host, {block->host, block->size_bytes}, 0, {number, i}})
                : DEVSYM_OK);
    }
    for (size_t i = 0; i < graph->live_edge_count; i++) {
        const devsym__field field = devsym__field_at(graph, i);
        if (field.room_bytes > 0 && is_kept_array(graph, field.target)) {
            const uint64_t start = devsym__target_address(graph, &field, field.start);
            DEVSYM__TRY(DEVSYM__PUSH(ranges, (kept_range){start,
                                                          {start, field.room_bytes},
                                                          devsym__field_address(graph, &field),
                                                          {number, field.target}}));
        }
    }
    return DEVSYM_OK;
}

/* Symbols that were uploaded apart each have a copy of an array, so a symbol's own comes first. */
static kept_range *find_kept(const kept_ranges *olds, const kept_range *new) {
    kept_range *found = NULL;
    for (size_t rank = DEVSYM__RANK(olds, new->key);
         rank > 0 && olds->items[rank - 1].key == new->key; rank--) {
        kept_range *old = &olds->items[rank - 1];
        if (old->host.size_bytes == new->host.size_bytes &&
            (!found || old->id.graph == new->id.graph)) {
            found = old;
        }
    }
    return found;
}

/* Pairs ranges of one size by their keys. Those that it pairs lose their fields. */
static devsym_status match_kept(inheritor *self, kept_ranges *olds, kept_ranges *news) {
    DEVSYM__TRY(DEVSYM__SORT(olds));
    for (size_t i = 0; i < news->count; i++) {
        kept_range *new = &news->items[i], *old = find_kept(olds, new);
        if (!old) {
            continue;
        }
        const devsym__graph *from = old_mapping(self, old->id.graph)->graph;
        const devsym__graph *to = self->reservation->storage[new->id.graph].graph;
        const devsym__range range = {old->host.start - devsym__block_at(from, old->id.block)->host,
                                     old->host.size_bytes};
        old->field = new->field = 0;
        DEVSYM__TRY(keep(self, old->id, range, new->id,
                         new->host.start - devsym__block_at(to, new->id.block)->host));
    }
    return DEVSYM_OK;
}

static void key_by_field(kept_ranges *ranges) {
    size_t kept = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        ranges->items[kept] = ranges->items[i];
        ranges->items[kept].key = ranges->items[i].field;
        kept += ranges->items[i].field != 0;
    }
    ranges->count = kept;
}

/* An output stays with its host array. If that is gone, it stays with its field, unless the new
 * array there has another size. */
static devsym_status keep_outputs(inheritor *self, kept_ranges *olds, kept_ranges *news) {
    const devsym__reservation *reservation = self->reservation;
    for (uint32_t i = 0; i < reservation->symbols.count; i++) {
        const devsym__graph *old = devsym__old_graph(reservation, i);
        const devsym__graph *new = reservation->storage[i].graph;
        DEVSYM__TRY(old && (old->block_flags & DEVSYM__BLOCK_KEPT) ? list_kept(old, i, olds)
                                                                   : DEVSYM_OK);
        DEVSYM__TRY(new->block_flags &DEVSYM__BLOCK_KEPT ? list_kept(new, i, news) : DEVSYM_OK);
    }
    DEVSYM__TRY(match_kept(self, olds, news));
    key_by_field(olds);
    key_by_field(news);
    return match_kept(self, olds, news);
}

/* Scratch survives a change of size. */
static devsym_status keep_scratch(inheritor *self) {
    devsym__reservation *reservation = self->reservation;
    DEVSYM__TRY(devsym__find_scratch_owners(reservation));
    for (size_t i = 0; i < reservation->scratch_owners.count; i++) {
        const devsym__scratch_owner owner = reservation->scratch_owners.items[i];
        const devsym__graph *old = old_mapping(self, owner.before.graph)->graph;
        const devsym__graph *new = reservation->storage[owner.after.graph].graph;
        const uint32_t from = devsym__field_at(old, owner.before.edge).target;
        const uint32_t to = devsym__field_at(new, owner.after.edge).target;
        const uint64_t size_bytes = devsym__min(devsym__block_at(old, from)->size_bytes,
                                                devsym__block_at(new, to)->size_bytes);
        DEVSYM__TRY(keep(self, (devsym__block_id){owner.before.graph, from},
                         (devsym__range){0, size_bytes}, (devsym__block_id){owner.after.graph, to},
                         0));
    }
    return DEVSYM_OK;
}

typedef struct {
    const devsym__graph *old, *new;
    bool differs[DEVSYM__MAX_CHUNKS], has_large[DEVSYM__MAX_CHUNKS];
} comparer;

static size_t common_edge_count(const devsym__graph *old, const devsym__graph *new) {
    return devsym__min(old->live_edge_count, new->live_edge_count);
}

static void compare_chunk(void *argument, devsym__chunk chunk) {
    comparer *self = argument;
    bool differs = false, has_large = false;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const devsym__field before = devsym__field_at(self->old, i);
        const devsym__field after = devsym__field_at(self->new, i);
        differs |= before.statement->site != after.statement->site ||
                   before.room_bytes != after.room_bytes;
        has_large |= after.room_bytes >= DEVSYM__MIN_REUSED_BLOCK_BYTES;
    }
    self->differs[chunk.number] = differs;
    self->has_large[chunk.number] = has_large;
}

static void compare(devsym__workers *workers, const devsym__graph *old, const devsym__graph *new,
                    comparison *result) {
    comparer self;
    self.old = old;
    self.new = new;
    devsym__for_chunks(workers, common_edge_count(old, new), compare_chunk, &self);
    result->has_same_shape = old->live_edge_count == new->live_edge_count;
    for (size_t i = 0; i < devsym__chunk_count(common_edge_count(old, new)); i++) {
        result->has_same_shape &= !self.differs[i];
        result->large_chunks |= (uint32_t)self.has_large[i] << i;
    }
}

static devsym_status offer_target(inheritor *self, uint32_t number, size_t edge,
                                  bool offers_small) {
    devsym__reservation *reservation = self->reservation;
    const devsym__mapping *mapping = &reservation->storage[number];
    const devsym__field before = devsym__field_at(old_mapping(self, number)->graph, edge);
    const devsym__field after = devsym__field_at(mapping->graph, edge);
    if (before.statement->site != after.statement->site || !devsym__has_target(&before) ||
        after.room_bytes < (offers_small ? 1 : DEVSYM__MIN_REUSED_BLOCK_BYTES)) {
        return DEVSYM_OK;
    }
    const bool is_kept = devsym__block_at(mapping->graph, after.target)->flags & DEVSYM__BLOCK_KEPT;
    bool is_taken = false;
    if (!is_kept || self->comparisons[number].has_same_shape) {
        DEVSYM__TRY(offer(self, (devsym__block_id){number, before.target},
                          (devsym__block_id){number, after.target}, &is_taken));
    }
    if (!is_taken || !is_kept) {
        return DEVSYM_OK;
    }
    reservation->zeroes_reused = true;
    const devsym__range device = devsym__device_range(old_mapping(self, number), before.target);
    return DEVSYM__PUSH(&reservation->zeros,
                        (devsym__segment){0, device.start, device.size_bytes, NULL});
}

/* When a large graph changes shape, its small blocks are packed anew, which keeps them together. */
static devsym_status offer_by_position(inheritor *self, uint32_t number) {
    const devsym__graph *old = old_mapping(self, number)->graph;
    const devsym__graph *new = self->reservation->storage[number].graph;
    const comparison *result = &self->comparisons[number];
    const bool offers_small = result->has_same_shape ||
                              self->reservation->kind == DEVSYM__RESERVE_TO_UPLOAD_IN_PLACE ||
                              devsym__block_count(new) <= DEVSYM__MAX_REUSED_GRAPH_BLOCKS;
    const size_t count = common_edge_count(old, new);
    for (size_t i = 0; i < devsym__chunk_count(count); i++) {
        const devsym__chunk chunk = devsym__chunk_of(count, i);
        for (size_t edge = chunk.begin;
             (offers_small || (result->large_chunks >> i & 1)) && edge < chunk.end; edge++) {
            DEVSYM__TRY(offer_target(self, number, edge, offers_small));
        }
    }
    return DEVSYM_OK;
}

static devsym_status inherit(inheritor *self, devsym__workers *workers, kept_ranges kept[2]) {
    const devsym__reservation *reservation = self->reservation;
    DEVSYM__TRY(count_references(self));
    DEVSYM__TRY(refuse_orphans(self));
    if (reservation->kind == DEVSYM__RESERVE_TO_RESTORE) {
        return DEVSYM_OK;
    }
    self->comparisons = devsym__allocate_zeroed(reservation->symbols.count, sizeof(comparison));
    if (!self->comparisons) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    size_t block_count = 0;
    for (size_t i = 0; i < reservation->symbols.count; i++) {
        const devsym__graph *old = devsym__old_graph(reservation, i);
        self->comparisons[i].first_claim = block_count;
        if (old) {
            block_count += devsym__block_count(old);
            compare(workers, old, reservation->storage[i].graph, &self->comparisons[i]);
        }
    }
    self->claims = devsym__allocate_zeroed(block_count, sizeof *self->claims);
    if (!self->claims) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    DEVSYM__TRY(keep_outputs(self, &kept[0], &kept[1]));
    DEVSYM__TRY(keep_scratch(self));
    for (uint32_t i = 0; i < reservation->symbols.count; i++) {
        DEVSYM__TRY(devsym__old_graph(reservation, i) ? offer_by_position(self, i) : DEVSYM_OK);
    }
    return DEVSYM_OK;
}

devsym_status devsym__inherit(devsym__reservation *reservation, devsym__engine *engine,
                              const devsym__aliases *aliases, uint8_t tail_bytes,
                              devsym__carries *carries) {
    inheritor self = {.reservation = reservation,
                      .aliases = aliases,
                      .tail_bytes = tail_bytes,
                      .carries = carries};
    kept_ranges kept[2] = {{0}};
    const devsym_status status = inherit(&self, engine->workers, kept);
    devsym__discard(kept[0].items);
    devsym__discard(kept[1].items);
    devsym__discard(self.records.items);
    devsym__discard(self.comparisons);
    devsym__discard(self.claims);
    return status;
}
