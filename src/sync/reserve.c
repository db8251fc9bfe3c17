/* Turns graphs into mappings, and puts those in place of the symbols' own. */
#include "sync/reserve.h"

#include "base/chunks.h"
#include "sync/inherit.h"

/* An object whose flexible member changed size needs a new struct. */
static devsym_status choose_root(devsym__reservation *self, devsym__pool *pool, size_t number) {
    const devsym__symbol *symbol = self->symbols.items[number];
    devsym__mapping *mapping = &self->storage[number];
    const devsym__block block = *devsym__block_at(mapping->graph, 0);
    if (block.size_bytes == symbol->root->block.size_bytes) {
        mapping->root = symbol->root;
        return DEVSYM_OK;
    }
    if (symbol->has_fixed_address) {
        return devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_SHAPE,
                                          "its flexible member changed size, so its device address "
                                          "would change; use devsym_free and DEVSYM_TO_DEVICE"),
                             symbol->name);
    }
    DEVSYM__TRY(devsym__create_root(pool,
                                    (devsym__range){devsym__host_of(symbol), block.size_bytes},
                                    symbol->type->alignment, 0, &mapping->root));
    /* The member may be an output, or have room above its count. */
    return DEVSYM__PUSH(&self->zeros,
                        (devsym__segment){0, mapping->root->place.device, block.size_bytes, NULL});
}

static devsym_status create_mappings(devsym__reservation *self, devsym__pool *pool,
                                     devsym__graph **graphs, bool clears_places) {
    const size_t count = self->symbols.count;
    self->storage = devsym__allocate_zeroed(count, sizeof *self->storage + sizeof(void *));
    if (!self->storage) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    devsym__mapping **pointers = (devsym__mapping **)(self->storage + count);
    self->mappings = (devsym__mappings){pointers, count};
    const uint64_t upload = ++pool->last_id;
    for (size_t i = 0; i < count; i++) {
        devsym__mapping *mapping = pointers[i] = &self->storage[i];
        mapping->graph = graphs[i];
        graphs[i] = NULL;
        mapping->upload = upload;
        mapping->has_separate_copies = self->kind == DEVSYM__RESERVE_TO_RESTORE;
        DEVSYM__TRY(choose_root(self, pool, i));
        mapping->places = (clears_places ? devsym__allocate_zeroed : devsym__allocate)(
            devsym__block_count(mapping->graph), sizeof *mapping->places);
        if (!mapping->places) {
            return DEVSYM_ERROR_NO_MEMORY;
        }
        mapping->places[0] = (devsym__place){mapping->root->place.device, 0, 0, 0};
    }
    self->has_places = clears_places;
    return DEVSYM_OK;
}

static devsym_status place(devsym__reservation *self, devsym__pool *pool,
                           devsym__place_options options) {
    devsym__placing *placings = devsym__allocate(self->symbols.count, sizeof *placings);
    if (!placings) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < self->symbols.count; i++) {
        placings[i] = devsym__placing_of(&self->storage[i]);
    }
    const devsym_status status = devsym__place_blocks(pool, placings, self->symbols.count, options);
    self->has_places |= status == DEVSYM_OK;
    devsym__discard(placings);
    return status;
}

static devsym_status zero_fresh(devsym__segments *zeros, const devsym__mapping *mapping) {
    uint64_t end = 0; /* of the last segment, with its padding */
    for (size_t i = 1; i < devsym__block_count(mapping->graph); i++) {
        const devsym__block block = *devsym__block_at(mapping->graph, i);
        const devsym__place own = mapping->places[i];
        if (!(block.flags & DEVSYM__BLOCK_KEPT) ||
            (own.flags & (DEVSYM__PLACE_OWNS | DEVSYM__PLACE_REUSED)) != DEVSYM__PLACE_OWNS) {
            continue;
        }
        if (own.device - own.lead_bytes == end && !(own.flags & DEVSYM__PLACE_STARTS_REQUEST)) {
            devsym__segment *last = &zeros->items[zeros->count - 1];
            last->size_bytes = own.device + block.size_bytes - last->device;
        } else {
            DEVSYM__TRY(
                DEVSYM__PUSH(zeros, (devsym__segment){0, own.device, block.size_bytes, NULL}));
        }
        end = own.device + block.size_bytes + own.tail_bytes;
    }
    return DEVSYM_OK;
}

static devsym_status write_preludes(devsym__reservation *self, const devsym__carries *carries) {
    for (size_t i = 0; i < self->symbols.count; i++) {
        DEVSYM__TRY(self->storage[i].graph->block_flags & DEVSYM__BLOCK_KEPT
                        ? zero_fresh(&self->zeros, &self->storage[i])
                        : DEVSYM_OK);
    }
    for (size_t i = 0; i < carries->count; i++) {
        const devsym__carry carry = carries->items[i];
        const uint64_t to = self->storage[carry.to.graph].places[carry.to.block].device;
        DEVSYM__TRY(
            DEVSYM__PUSH(&self->copies, (devsym__segment){carry.from.start, to + carry.offset,
                                                          carry.from.size_bytes, NULL}));
    }
    return DEVSYM_OK;
}

static devsym_status share(devsym__reservation *self, devsym__pool *pool,
                           const devsym__aliases *aliases) {
    for (size_t i = 0; i < aliases->count; i++) {
        const devsym__alias alias = aliases->items[i];
        devsym__mapping *original = &self->storage[alias.original.graph];
        DEVSYM__TRY(devsym__share_block(pool, original, alias.original.block));
        DEVSYM__TRY(devsym__set_record(&self->storage[alias.copy.graph], alias.copy.block,
                                       devsym__record_of(original, alias.original.block)));
    }
    for (size_t i = 0; aliases->count > 0 && i < self->symbols.count; i++) {
        DEVSYM__TRY(devsym__note_shared_fields(pool, &self->storage[i]));
    }
    return DEVSYM_OK;
}

static devsym_status reserve(devsym__reservation *self, devsym__engine *engine,
                             devsym__graph **graphs, const devsym__aliases *aliases,
                             devsym__carries *carries) {
    bool has_old = false;
    devsym__place_options options = {0};
    for (size_t i = 0; i < self->symbols.count; i++) {
        const devsym__graph *old = self->symbols.items[i]->mapping.graph;
        has_old |= old && devsym__block_count(old) > 1;
        options.tail_bytes |= graphs[i]->has_views;
    }
    options.has_placed = has_old || aliases->count > 0;
    options.separates_lifetimes = has_old && self->kind != DEVSYM__RESERVE_TO_RESTORE;
    DEVSYM__TRY(create_mappings(self, &engine->pool, graphs, options.has_placed));
    /* Until it has its record, a copy has its alias's number, from 1 on, for an address. */
    for (size_t i = 0; i < aliases->count; i++) {
        const devsym__block_id copy = aliases->items[i].copy;
        self->storage[copy.graph].places[copy.block] =
            (devsym__place){i + 1, 0, 0, DEVSYM__PLACE_SHARED};
    }
    DEVSYM__TRY(has_old ? devsym__inherit(self, engine, aliases, options.tail_bytes, carries)
                        : DEVSYM_OK);
    DEVSYM__TRY(place(self, &engine->pool, options));
    DEVSYM__TRY(self->kind == DEVSYM__RESERVE_TO_RESTORE ? DEVSYM_OK
                                                         : write_preludes(self, carries));
    return share(self, &engine->pool, aliases);
}

devsym_status devsym__reserve(devsym__reservation *reservation, devsym__engine *engine,
                              devsym__symbols symbols, devsym__reserve_kind kind,
                              devsym__graph **graphs, const devsym__aliases *aliases) {
    *reservation = (devsym__reservation){.symbols = symbols, .kind = kind};
    devsym__carries carries = {0};
    const devsym_status status = reserve(reservation, engine, graphs, aliases, &carries);
    devsym__discard(carries.items);
    return status;
}

static void hand_over(devsym__reservation *self, devsym__pool *pool, devsym__alias reuse) {
    devsym__mapping *old = &self->symbols.items[reuse.original.graph]->mapping;
    devsym__payload *record = devsym__record_of(old, reuse.original.block);
    devsym__true_place(old, reuse.original.block)->flags &= ~DEVSYM__PLACE_OWNS;
    devsym__true_place(&self->storage[reuse.copy.graph], reuse.copy.block)->flags &=
        ~DEVSYM__PLACE_REUSED;
    if (record) {
        devsym__count_payload(pool, record, false);
        return;
    }
    const uint64_t size_bytes = devsym__block_at(old->graph, reuse.original.block)->size_bytes;
    old->payload_count--;
    old->payload_bytes -= size_bytes;
    pool->payload_count--;
    pool->payload_bytes -= size_bytes;
}

typedef struct {
    const devsym__graph *graph;
    uint64_t sums[DEVSYM__MAX_CHUNKS];
} adder;

static void add_sizes(void *argument, devsym__chunk chunk) {
    adder *self = argument;
    uint64_t sum = 0;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        sum += devsym__block_at(self->graph, i + 1)->size_bytes;
    }
    self->sums[chunk.number] = sum;
}

static void count_payloads(devsym__mapping *mapping, devsym__pool *pool) {
    const size_t count = devsym__block_count(mapping->graph) - 1;
    adder self;
    self.graph = mapping->graph;
    devsym__for_chunks(pool->workers, count, add_sizes, &self);
    mapping->payload_count = count;
    for (size_t i = 0; i < devsym__chunk_count(count); i++) {
        mapping->payload_bytes += self.sums[i];
    }
    for (size_t i = 1; mapping->records && i <= count; i++) {
        if (mapping->records[i]) {
            mapping->payload_count--;
            mapping->payload_bytes -= devsym__block_at(mapping->graph, i)->size_bytes;
            devsym__count_payload(pool, mapping->records[i],
                                  !devsym__is_other_root(mapping->graph, i));
        }
    }
    pool->payload_count += mapping->payload_count;
    pool->payload_bytes += mapping->payload_bytes;
}

void devsym__reservation_commit(devsym__reservation *self, devsym__engine *engine,
                                devsym__leftover *leftovers) {
    devsym__pool *pool = &engine->pool;
    for (size_t i = 0; i < self->reused.count; i++) {
        hand_over(self, pool, self->reused.items[i]);
    }
    for (size_t i = 0; i < self->symbols.count; i++) {
        devsym__symbol *symbol = self->symbols.items[i];
        devsym__mapping *mapping = &self->storage[i];
        devsym__leftover leftover = {symbol->mapping, NULL};
        count_payloads(mapping, pool);
        devsym__mapping_touch(pool, mapping);
        mapping->adopted = symbol->adopted;
        if (mapping->adopted) {
            mapping->adopted->references++;
        }
        if (mapping->root != symbol->root) {
            leftover.root = symbol->root;
            symbol->root->symbol = NULL;
            symbol->root = mapping->root;
            symbol->root->symbol = symbol;
        }
        symbol->mapping = *mapping;
        symbol->is_stale = false;
        symbol->was_written = true;
        if (leftovers) {
            leftovers[i] = leftover;
        } else if (leftover.mapping.graph || leftover.root) {
            devsym__leftover_drop(engine, &leftover);
        }
    }
    self->mappings.count = 0;
}

void devsym__reservation_destroy(devsym__reservation *self, devsym__engine *engine,
                                 devsym__graph **graphs) {
    for (size_t i = 0; i < self->mappings.count && self->storage[i].graph; i++) {
        devsym__mapping *mapping = &self->storage[i];
        devsym__payload *const root = mapping->root;
        if (!self->has_places) {
            devsym__recycle(mapping->places);
            mapping->places = NULL;
        }
        devsym__graph *const graph = devsym__mapping_dissolve(&engine->pool, mapping);
        if (graphs) {
            graphs[i] = graph;
        } else {
            devsym__graph_destroy(graph);
        }
        if (root && root != self->symbols.items[i]->root) {
            devsym__drop_payload(&engine->pool, root);
        }
    }
    devsym__discard(self->storage);
    devsym__discard(self->reused.items);
    devsym__discard(self->scratch_owners.items);
    free(self->zeros.items);
    free(self->copies.items);
    *self = (devsym__reservation){0};
}

void devsym__leftover_drop(devsym__engine *engine, devsym__leftover *leftover) {
    devsym__mapping_drop(&engine->pool, &leftover->mapping);
    if (leftover->root) {
        devsym__drop_payload(&engine->pool, leftover->root);
        leftover->root = NULL;
    }
}
