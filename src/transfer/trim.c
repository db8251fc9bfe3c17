/* Moves blocks out of sparsely used slabs, and makes the pointers on the device follow. */
#include "transfer/housing.h"
#include "transfer/reading.h"
#include "transfer/transfer.h"

/* A mapping, and the table that it will have. */
typedef struct {
    devsym__mapping *mapping;
    devsym__table table;
    bool moves;
} tenant;

typedef struct {
    devsym__engine *engine;
    devsym__symbol_vector known; /* the symbols whose pointers on the device mean something */
    DEVSYM__VECTOR(tenant) tenants;
    DEVSYM__VECTOR(uint64_t) devices; /* for the blocks of the tenant at hand */
    devsym__payloads fresh;
    devsym__index payloads; /* the fresh ones, and those that stay */
    /* Each block that moves, with its old address as the offset. Sorted, for an image at 0. */
    devsym__segments moves;
    devsym__reading reading;
    devsym__table fields; /* all pointers that there may be */
} trimmer;

/* ---- What moves ----------------------------------------------------------------------------- */

static uint64_t dead_bytes_of(const devsym__table *table, const devsym__payload *packed) {
    uint64_t size_bytes = packed->owned.size_bytes;
    for (size_t i = DEVSYM__RANK(&table->blocks, packed->content.start - 1);
         i < table->blocks.count && table->blocks.items[i].device < devsym__end_of(packed->content);
         i++) {
        const devsym__block *block = &table->blocks.items[i];
        /* With as much padding as a new place could need. */
        const uint64_t live_bytes = block->size_bytes + ((uint64_t)1 << block->alignment_bits);
        size_bytes -= block->flags & DEVSYM__BLOCK_DEAD ? 0 : devsym__min(size_bytes, live_bytes);
    }
    return size_bytes;
}

/* Closes the slabs that are to be emptied, and returns how many bytes are in use. */
static uint64_t close_sparse_slabs(const trimmer *self) {
    devsym__slabs *slabs = &self->engine->pool.slabs;
    uint64_t used_bytes = 0;
    DEVSYM__EACH(slab, &slabs->slabs) {
        /* A margin above one half covers the blocks' padding. */
        slab->is_closed = slab->used_bytes < slab->size_bytes / 8 * 5;
        used_bytes += slab->used_bytes;
    }
    DEVSYM__EACH(party, &self->engine->parties) {
        DEVSYM__EACH(item, &party->mapping->table.payloads) {
            const devsym__payload *payload = (const devsym__payload *)item->value;
            const uint64_t dead_bytes =
                payload && payload->is_packed ? dead_bytes_of(&party->mapping->table, payload) : 0;
            if (dead_bytes > 0 && dead_bytes > payload->owned.size_bytes / 8) {
                devsym__slab_of(slabs, item->key)->is_closed = true;
                used_bytes -= dead_bytes;
            }
        }
    }
    return used_bytes;
}

/* Memory stays if anything has its address but its mapping and its symbol. */
static bool must_move(const trimmer *self, const devsym__payload *payload,
                      const devsym__block *block) {
    const devsym__symbol *symbol = payload->symbol;
    return payload->owned.size_bytes > 0 && payload->references == 1u + (symbol != NULL) &&
           !(symbol && (symbol->has_fixed_address || (block->flags & DEVSYM__BLOCK_OUTSIDE))) &&
           devsym__slab_of(&self->engine->pool.slabs, block->device)->is_closed;
}

static devsym_status plan_moves(trimmer *self, tenant *own) {
    const devsym__table *table = &own->mapping->table;
    self->devices.count = 0;
    DEVSYM__TRY(devsym__need_records(self->engine, own->mapping));
    DEVSYM__EACH(block, &table->blocks) {
        const bool moves = !(block->flags & DEVSYM__BLOCK_DEAD) &&
                           must_move(self, devsym__payload_at(table, block->device), block);
        DEVSYM__TRY(DEVSYM__PUSH(&self->devices, moves ? 0 : block->device));
    }
    /* No record has the pointers in a growable's block, so that stays. */
    DEVSYM__EACH(record, &table->records) {
        if (record->roles & DEVSYM__ROLE_GROWABLE) {
            self->devices.items[DEVSYM__FLOOR(&table->blocks, record->start)] = record->start;
        }
    }
    DEVSYM__TRY(
        devsym__house_blocks(self->engine, &table->blocks, self->devices.items, &self->fresh));
    for (size_t i = 0; i < table->blocks.count; i++) {
        const devsym__block *block = &table->blocks.items[i];
        if (self->devices.items[i] != block->device) {
            DEVSYM__TRY(
                DEVSYM__PUSH(&self->moves, (devsym__segment){block->device, self->devices.items[i],
                                                             block->size_bytes, NULL}));
        }
    }
    DEVSYM__EACH(item, &table->payloads) {
        if (item->value) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->payloads, *item));
        }
    }
    DEVSYM__TRY(devsym__move_table(table, self->devices.items, &own->table));
    return devsym__seal_table(&own->table, self->engine->workers);
}

/* ---- The pointers --------------------------------------------------------------------------- */

/* Whether a kernel could have raised a count over elements that hold pointers. */
static bool has_room_for_pointers(const devsym__table *table) {
    DEVSYM__EACH(record, &table->records) {
        if ((record->roles & (DEVSYM__ROLE_KEPT | DEVSYM__ROLE_SCRATCH)) != DEVSYM__ROLE_KEPT ||
            (record->size_bytes == record->room_bytes && !(record->roles & DEVSYM__ROLE_POOL))) {
            continue;
        }
        const size_t first = DEVSYM__RANK(&table->records, record->start - 1);
        if ((record->roles & (DEVSYM__ROLE_VISITS | DEVSYM__ROLE_POOL)) ||
            (record->size_bytes == 0 && record->site->alignment >= sizeof(void *)) ||
            (first < table->records.count &&
             table->records.items[first].address < record->start + record->room_bytes)) {
            return true;
        }
    }
    return false;
}

/* Only the descriptions know where the pointers in such elements are. */
static devsym_status list_fields(trimmer *self) {
    devsym__engine *engine = self->engine;
    devsym__reading *reading = &self->reading;
    DEVSYM__TRY(devsym__take_survey(engine, engine->parties.items, engine->parties.count,
                                    DEVSYM__TO_CHANGE, &reading->survey));
    self->fields = reading->survey.own;
    reading->survey.own = (devsym__table){0};
    devsym__reading_end(reading);
    if (!has_room_for_pointers(&self->fields)) {
        return DEVSYM_OK;
    }
    reading->parties = engine->parties.items;
    reading->party_count = engine->parties.count;
    DEVSYM__TRY(devsym__read_device(reading));
    DEVSYM__TRY(
        DEVSYM__APPEND(&self->fields.records, reading->records.items, reading->records.count));
    devsym__reading_end(reading);
    return devsym__seal_records(&self->fields.records, engine->workers);
}

/* They are read from the device, because kernels may have changed them. A vector's ends go with its
 * start. */
static void relocate(const trimmer *self) {
    DEVSYM__EACH(record, &self->fields.records) {
        const uint64_t field = devsym__copy_of(&self->reading.mirror, record->address, 0);
        if (!(record->roles & DEVSYM__ROLE_POINTER) || !devsym__load_address(field)) {
            continue;
        }
        const uint64_t start = devsym__start_for(record, devsym__load_address(field));
        const devsym__block *target = devsym__block_at(&self->fields.blocks, start, NULL);
        const devsym__segment *move = &self->moves.items[DEVSYM__FLOOR(&self->moves, start)];
        for (uint64_t at = field; target && move->offset == target->device &&
                                  at < field + devsym__hole_bytes(record->roles, 0);
             at += sizeof(void *)) {
            devsym__store_address(at, devsym__load_address(at) + (move->device - move->offset));
        }
    }
}

/* ---- The trim ------------------------------------------------------------------------------- */

static void commit(trimmer *self) {
    DEVSYM__EACH(symbol, &self->known) {
        const uint64_t device = (*symbol)->root->content.start;
        const devsym__segment *move = &self->moves.items[DEVSYM__FLOOR(&self->moves, device)];
        if (move->offset == device) {
            devsym__set_root(
                self->engine, *symbol,
                (devsym__payload *)devsym__index_find(&self->payloads, move->device)->value, NULL);
        }
    }
    DEVSYM__EACH(own, &self->tenants) {
        if (own->moves) {
            devsym__set_table(self->engine, own->mapping, &own->table);
        }
    }
}

static devsym_status move_blocks(trimmer *self, devsym__symbols symbols) {
    devsym__engine *engine = self->engine;
    devsym__mirror *mirror = &self->reading.mirror;
    DEVSYM__EACH(party, &engine->parties) {
        if (devsym__is_whole(*party)) {
            const size_t count = self->moves.count;
            DEVSYM__TRY(DEVSYM__PUSH(&self->tenants, (tenant){.mapping = party->mapping}));
            tenant *own = &self->tenants.items[self->tenants.count - 1];
            DEVSYM__TRY(plan_moves(self, own));
            own->moves = self->moves.count > count || party->mapping->has_lost_members;
        }
    }
    if (self->moves.count == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->moves));
    DEVSYM__TRY(devsym__index_payloads(&self->fresh, &self->payloads));
    DEVSYM__EACH(own, &self->tenants) {
        DEVSYM__TRY(devsym__find_payloads(&own->table, &self->payloads));
    }
    DEVSYM__TRY(list_fields(self));
    DEVSYM__TRY(devsym__mirror_fields(mirror, &self->fields));
    relocate(self);
    /* Staging may hold the mirror, and is needed to send it. */
    const uint64_t size_bytes = mirror->plan->list.size_bytes;
    if (!mirror->allocated && (mirror->allocated = devsym__allocate(size_bytes, 1))) {
        memcpy(mirror->allocated, (const void *)mirror->base, size_bytes);
    }
    devsym_status status = mirror->allocated
                               ? devsym__move_segments(engine, DEVSYM__UP, &mirror->plan->segments,
                                                       size_bytes, mirror->allocated, NULL)
                               : DEVSYM_ERROR_NO_MEMORY;
    if (status == DEVSYM_OK) {
        status = devsym__copy_on_device(engine, &self->moves);
    }
    if (status == DEVSYM_OK) {
        commit(self);
    } else if (status != DEVSYM_ERROR_NO_MEMORY) {
        devsym__mark_stale(symbols);
    }
    return status;
}

static devsym_status trim(trimmer *self, devsym__symbols symbols) {
    devsym__engine *engine = self->engine;
    for (size_t i = 0; i < symbols.count; i++) {
        devsym__symbol *symbol = symbols.items[i];
        if (devsym__is_sound(symbol)) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->known, symbol));
        }
    }
    DEVSYM__TRY(devsym__find_parties(engine, DEVSYM__SYMBOLS_IN(&self->known)));
    const uint64_t used_bytes = close_sparse_slabs(self);
    return engine->pool.slabs.reserved_bytes > used_bytes / 5 * 8 + 2 * DEVSYM__MIB
               ? move_blocks(self, symbols)
               : DEVSYM_OK;
}

devsym_status devsym__trim(devsym__engine *engine, devsym__symbols symbols) {
    devsym__slabs *slabs = &engine->pool.slabs;
    devsym__slabs_shrink(slabs, 0);
    trimmer self = {.engine = engine, .reading.mirror.engine = engine};
    DEVSYM__SCOPE(&self.known, &self.tenants, &self.devices, &self.payloads, &self.moves);
    const devsym_status status =
        engine->pool.placement == DEVSYM__PACKED ? trim(&self, symbols) : DEVSYM_OK;
    DEVSYM__EACH(slab, &slabs->slabs) {
        slab->is_closed = false;
    }
    DEVSYM__EACH(own, &self.tenants) {
        devsym__table_destroy(&own->table);
    }
    devsym__drop_payloads(&engine->pool, &self.fresh);
    devsym__reading_end(&self.reading);
    devsym__table_destroy(&self.fields);

    devsym__slabs_shrink(slabs, 0);
    devsym__engine_forget(engine);
    return status;
}
