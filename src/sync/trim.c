/* Moves blocks out of sparsely used slabs, and makes the pointers on the device follow. */
#include "base/bytes.h"
#include "sync/reading.h"
#include "sync/sync.h"

typedef struct {
    uint64_t device;
    devsym__block block;
    devsym__place *place;
} moving_block;

/* A pointer on the device. */
typedef struct {
    uint64_t address, lead_bytes;
    uint64_t holder;               /* the address of the block that it lies in */
    const devsym__payload *record; /* that block's, or NULL */
    uint64_t offset;               /* in the image of all the pointers */
} relocation;

typedef struct {
    devsym__engine *engine;
    devsym__symbols symbols;
    devsym__symbol_vector known;         /* those whose pointers on the device mean something */
    DEVSYM__VECTOR(moving_block) moving; /* in order of address */
    devsym__block *blocks;               /* the same, with their new places */
    devsym__place *places;
    size_t placed_count;
    DEVSYM__VECTOR(relocation) relocations;
    devsym__segments copies;          /* old addresses as offsets, for an image at 0 */
    devsym__segments fields, changes; /* at their old addresses, and at their new ones */
    char *image;
} trimmer;

static devsym_status consider(trimmer *self, devsym__block block, devsym__place *place,
                              const devsym__payload *record) {
    const bool is_fixed =
        record && (record->exports > 0 || (record->symbol && record->symbol->has_fixed_address));
    return !is_fixed && (place->flags & DEVSYM__PLACE_OWNS) &&
                   devsym__slab_of(&self->engine->pool.slabs, place->device)->is_closed
               ? DEVSYM__PUSH(&self->moving, (moving_block){place->device, block, place})
               : DEVSYM_OK;
}

static devsym_status list_moving(trimmer *self) {
    for (size_t i = 0; i < self->symbols.count; i++) {
        const devsym__mapping *mapping = &self->symbols.items[i]->mapping;
        devsym__payload *root = self->symbols.items[i]->root;
        DEVSYM__TRY(consider(self, root->block, &root->place, root));
        for (size_t j = 1; mapping->id && j < devsym__block_count(mapping->graph); j++) {
            DEVSYM__TRY(consider(self, *devsym__block_at(mapping->graph, j),
                                 devsym__true_place(mapping, j), devsym__record_of(mapping, j)));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->moving));
    size_t kept = 0;
    for (size_t i = 0; i < self->moving.count; i++) {
        self->moving.items[kept] = self->moving.items[i];
        kept += kept == 0 || self->moving.items[kept - 1].device != self->moving.items[i].device;
    }
    self->moving.count = kept;
    return DEVSYM_OK;
}

static devsym_status place_anew(trimmer *self) {
    const size_t count = self->moving.count;
    self->blocks = devsym__allocate(count, sizeof *self->blocks);
    self->places = devsym__allocate(count, sizeof *self->places);
    if (!self->blocks || !self->places) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    devsym__place_options options = {0};
    for (size_t i = 0; i < count; i++) {
        self->blocks[i] = self->moving.items[i].block;
        options.tail_bytes |= self->moving.items[i].place->tail_bytes > 0;
    }
    DEVSYM__TRY(devsym__place_blocks(
        &self->engine->pool, &(devsym__placing){self->blocks, self->places, count}, 1, options));
    self->placed_count = count;
    for (size_t i = 0; i < count; i++) {
        DEVSYM__TRY(DEVSYM__PUSH(
            &self->copies, (devsym__segment){self->moving.items[i].device, self->places[i].device,
                                             self->blocks[i].size_bytes, NULL}));
    }
    return DEVSYM_OK;
}

static uint64_t new_address(const trimmer *self, uint64_t address) {
    const size_t index = DEVSYM__FLOOR(&self->moving, address);
    const moving_block *moving = &self->moving.items[index];
    return address - moving->device < moving->block.size_bytes + (moving->place->tail_bytes > 0)
               ? self->places[index].device + (address - moving->device)
               : address;
}

/* Any pointers of a field after the first are its ends, which go with the byte before them. */
static devsym_status add_relocation(trimmer *self, const devsym__mapping *mapping, uint32_t block,
                                    devsym__range field, uint64_t lead_bytes) {
    const uint64_t holder = mapping->places[block].device;
    for (uint64_t at = 0; at < field.size_bytes; at += sizeof(void *)) {
        DEVSYM__TRY(
            DEVSYM__PUSH(&self->relocations,
                         (relocation){holder + field.start + at, at ? (uint64_t)-1 : lead_bytes,
                                      holder, devsym__record_of(mapping, block), 0}));
    }
    return DEVSYM_OK;
}

/* With a reading, lists the pointers that it found; without, the recorded ones. */
static devsym_status add_edges(trimmer *self, const devsym__reading *reading) {
    for (uint32_t number = 0; number < self->known.count; number++) {
        const devsym__graph *graph = reading ? devsym__graph_read(reading, number)
                                             : self->known.items[number]->mapping.graph;
        for (size_t i = 0; i < devsym__edge_count(graph); i++) {
            const devsym__field field = devsym__field_at(graph, i);
            devsym__block_id holder = {number, field.holder};
            holder = reading ? devsym__recorded_block(reading, holder) : holder;
            DEVSYM__TRY(devsym__is_relocated(field.statement) && !field.is_duplicate
                            ? add_relocation(self, &self->known.items[holder.graph]->mapping,
                                             holder.block,
                                             (devsym__range){field.offset,
                                                             devsym__opaque_bytes(field.statement)},
                                             field.start - field.pointer)
                            : DEVSYM_OK);
        }
    }
    return DEVSYM_OK;
}

/* The pointers that only a released symbol described. */
static devsym_status add_shared_fields(trimmer *self, const devsym__mapping *mapping) {
    for (uint32_t i = 1; mapping->records && i < devsym__block_count(mapping->graph); i++) {
        const devsym__payload *record = mapping->records[i];
        for (size_t j = 0; record && j < record->opaque.count; j++) {
            DEVSYM__TRY(record->opaque.items[j].is_pointer
                            ? add_relocation(self, mapping, i,
                                             (devsym__range){record->opaque.items[j].offset,
                                                             record->opaque.items[j].size_bytes},
                                             0)
                            : DEVSYM_OK);
        }
    }
    return DEVSYM_OK;
}

/* Whether a kernel could have raised a count over elements that hold pointers. */
static bool has_room_for_pointers(const devsym__graph *graph) {
    for (size_t i = 0; (graph->block_flags & DEVSYM__BLOCK_KEPT) && i < graph->live_edge_count;
         i++) {
        const devsym__field field = devsym__field_at(graph, i);
        if (field.used_bytes < field.room_bytes && !devsym__is_scratch(field.statement) &&
            (field.statement->type ||
             (devsym__block_at(graph, field.target)->flags & DEVSYM__BLOCK_HOLDS_FIELDS) ||
             (field.used_bytes == 0 && field.statement->site->alignment >= sizeof(void *)))) {
            return true;
        }
    }
    return false;
}

/* Of the relocations for one address, the last counts. */
static devsym_status list_relocations(trimmer *self) {
    bool has_room = false;
    for (size_t i = 0; i < self->symbols.count; i++) {
        devsym__symbol *symbol = self->symbols.items[i];
        if (symbol->mapping.id && !symbol->is_unloaded && !symbol->is_stale) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->known, symbol));
            DEVSYM__TRY(add_shared_fields(self, &symbol->mapping));
            has_room = has_room || has_room_for_pointers(symbol->mapping.graph);
        }
    }
    DEVSYM__TRY(add_edges(self, NULL));
    if (has_room) {
        /* Only the descriptions know where the pointers in such elements are. */
        devsym__reading reading = {.engine = self->engine,
                                   .symbols = {self->known.items, self->known.count},
                                   .purpose = DEVSYM__READ_FOR_TRIM};
        devsym_status status = devsym__read_device(&reading);
        status = status == DEVSYM_OK ? add_edges(self, &reading) : status;
        devsym__reading_end(&reading);
        DEVSYM__TRY(status);
    }
    return DEVSYM__SORT(&self->relocations);
}

/* Adds the relocation's field to segments that each lie in one block. */
static devsym_status add_field(devsym__segments *segments, const relocation *item, uint64_t device,
                               uint64_t *holder) {
    devsym__segment *last = segments->count ? &segments->items[segments->count - 1] : NULL;
    if (last && *holder == item->holder && item->offset - last->offset == device - last->device) {
        last->size_bytes = item->offset + sizeof(void *) - last->offset;
        return DEVSYM_OK;
    }
    *holder = item->holder;
    return DEVSYM__PUSH(segments, devsym__segment_of(item->record, item->offset,
                                                     (devsym__range){device, sizeof(void *)}));
}

/* Reads the pointers from the device, because kernels may have changed them. */
static devsym_status fetch_fields(trimmer *self, devsym__range *whole) {
    uint64_t holder = 0;
    for (size_t i = 0; i < self->relocations.count; i++) {
        relocation *item = &self->relocations.items[i];
        const bool is_near = i > 0 && item[-1].holder == item->holder &&
                             item->address - item[-1].address <= DEVSYM__MOVE_MAX_BYTES;
        item->offset = is_near ? item[-1].offset + (item->address - item[-1].address)
                               : devsym__align_like(whole->size_bytes, item->address, 16);
        whole->size_bytes = item->offset + sizeof(void *);
        DEVSYM__TRY(add_field(&self->fields, item, item->address, &holder));
    }
    self->image = devsym__allocate(whole->size_bytes, 1);
    const devsym__ranges windows = devsym__one_range(whole);
    return self->image ? devsym__pipe_image(&self->engine->transport, DEVSYM__DOWN,
                                            (devsym__route){.segments = &self->fields}, &windows,
                                            self->image)
                       : DEVSYM_ERROR_NO_MEMORY;
}

static devsym_status relocate(trimmer *self) {
    uint64_t holder = 0;
    for (size_t i = 0; i < self->relocations.count; i++) {
        const relocation *item = &self->relocations.items[i];
        const uint64_t old = devsym__load_address((uint64_t)self->image + item->offset);
        const uint64_t now = old ? new_address(self, old + item->lead_bytes) - item->lead_bytes : 0;
        if (now != old && (i + 1 == self->relocations.count || item[1].address != item->address)) {
            devsym__store_address((uint64_t)self->image + item->offset, now);
            DEVSYM__TRY(add_field(&self->changes, item, new_address(self, item->address), &holder));
        }
    }
    return DEVSYM_OK;
}

/* Leaves the old places in `places`, to be given back. */
static void commit(trimmer *self) {
    for (size_t i = 0; i < self->placed_count; i++) {
        devsym__exchange_bytes(self->moving.items[i].place, &self->places[i], sizeof *self->places);
    }
    for (size_t i = 0; i < self->symbols.count; i++) {
        devsym__mapping *mapping = &self->symbols.items[i]->mapping;
        if (!mapping->id) {
            continue;
        }
        for (size_t j = 0; j < (mapping->records ? devsym__block_count(mapping->graph) : 1); j++) {
            mapping->places[j].device = devsym__true_place(mapping, j)->device;
        }
        devsym__mapping_touch(&self->engine->pool, mapping);
    }
}

static devsym_status move_blocks(trimmer *self) {
    devsym__transport *transport = &self->engine->transport;
    DEVSYM__TRY(list_moving(self));
    if (self->moving.count == 0) {
        return DEVSYM_OK;
    }
    devsym__range whole = {0, 0};
    DEVSYM__TRY(place_anew(self));
    DEVSYM__TRY(list_relocations(self));
    DEVSYM__TRY(fetch_fields(self, &whole));
    DEVSYM__TRY(relocate(self));

    const devsym__batch copying = devsym__device_batch(&self->copies, 0, DEVSYM__UP);
    devsym_status status = devsym__issue(transport, &copying, NULL);
    if (status != DEVSYM_OK) {
        devsym__abandon_stream(transport, NULL);
        return status;
    }
    const devsym__ranges windows = devsym__one_range(&whole);
    status = devsym__pipe_image(transport, DEVSYM__UP, (devsym__route){.segments = &self->changes},
                                &windows, self->image);
    if (status == DEVSYM_OK) {
        commit(self);
    } else if (status != DEVSYM_ERROR_NO_MEMORY) {
        devsym__mark_stale(self->symbols);
    }
    return status;
}

static void close_sparse_slabs(devsym__slabs *slabs, bool are_closed) {
    for (size_t i = 0; i < slabs->slabs.count; i++) {
        devsym__slab *slab = &slabs->slabs.items[i];
        /* A margin above one half covers the blocks' padding. */
        slab->is_closed = are_closed && slab->used_bytes < slab->size_bytes / 8 * 5;
    }
}

devsym_status devsym__trim(devsym__engine *engine, devsym__symbols symbols) {
    devsym__slabs *slabs = &engine->pool.slabs;
    devsym__slabs_shrink(slabs, 0);
    uint64_t used_bytes = 0;
    for (size_t i = 0; i < slabs->slabs.count; i++) {
        used_bytes += slabs->slabs.items[i].used_bytes;
    }
    if (engine->pool.placement != DEVSYM__PACKED ||
        slabs->reserved_bytes <= used_bytes / 5 * 8 + 2 * DEVSYM__MIB) {
        return DEVSYM_OK;
    }
    trimmer self = {.engine = engine, .symbols = symbols};
    close_sparse_slabs(slabs, true);
    const devsym_status status = move_blocks(&self);
    close_sparse_slabs(slabs, false);
    devsym__unplace(&engine->pool, &(devsym__placing){self.blocks, self.places, self.placed_count});
    devsym__slabs_shrink(slabs, 0);
    void *const owned[] = {self.known.items,  self.moving.items,      self.blocks,
                           self.places,       self.relocations.items, self.copies.items,
                           self.fields.items, self.changes.items,     self.image};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) {
        free(owned[i]);
    }
    return status;
}
