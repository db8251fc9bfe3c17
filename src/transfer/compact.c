/* Moves payloads out of sparsely used slabs, and makes the pointers on the device follow. */
#include "base/bytes.h"
#include "transfer/reconcile.h"
#include "transfer/send.h"
#include "transfer/transfer.h"

typedef struct {
    devsym__engine *engine;
    devsym__symbols symbols;
    devsym__symbols known;   /* those whose pointers on the device mean something; owned */
    devsym__reading reading; /* of those, if kernels may have added pointers */
    devsym__index moving;    /* old device address -> payload */
    devsym__payload *placed; /* a copy of each of those, at its new address */
    size_t placed_count;
    devsym__layout holders;   /* the payloads that hold pointers, at their old addresses */
    devsym__index slots;      /* offset in that image -> bytes from the pointer to its range */
    devsym__segments copies;  /* old addresses as offsets, for an image at 0 */
    devsym__segments changes; /* the pointers that change, at their new addresses */
    char *image;
} compactor;

static devsym_status consider(compactor *self, devsym__payload *payload, uint64_t seen) {
    const bool is_new = payload->mark != seen;
    payload->mark = seen;
    return is_new && !payload->exports && (payload->flags & DEVSYM__PAYLOAD_OWNS_MEMORY) &&
                   devsym__slab_of(&self->engine->store.slabs, payload->device)->is_closed
               ? devsym__index_add(&self->moving, payload->device, (uint64_t)payload)
               : DEVSYM_OK;
}

static devsym_status place_anew(compactor *self) {
    devsym__store *store = &self->engine->store;
    const uint64_t seen = devsym__take_marks(store, 0);
    for (size_t i = 0; i < self->symbols.count; i++) {
        const devsym__symbol *symbol = self->symbols.items[i];
        DEVSYM__TRY(consider(self, symbol->root, seen));
        for (size_t j = 0; j < symbol->binding.reached_count; j++) {
            DEVSYM__TRY(consider(self, symbol->binding.reached[j], seen));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->moving));
    self->placed = devsym__allocate(self->moving.count, sizeof *self->placed);
    if (!self->placed) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < self->moving.count; i++) {
        self->placed[i] = *(const devsym__payload *)self->moving.items[i].value;
        self->placed[i].device = 0;
        self->placed[i].flags &= ~DEVSYM__PAYLOAD_OWNS_MEMORY;
    }
    DEVSYM__TRY(devsym__place_payloads(store, self->placed, self->moving.count));
    self->placed_count = self->moving.count;
    for (size_t i = 0; i < self->moving.count; i++) {
        DEVSYM__TRY(DEVSYM__PUSH(
            &self->copies, (devsym__segment){self->moving.items[i].key, self->placed[i].device,
                                             self->placed[i].size_bytes, NULL}));
    }
    return DEVSYM_OK;
}

static uint64_t new_address(const compactor *self, uint64_t address) {
    const devsym__entry *entry = devsym__index_floor(&self->moving, address);
    const devsym__payload *placed = entry ? &self->placed[entry - self->moving.items] : NULL;
    return placed && address - entry->key < placed->size_bytes + (placed->tail_bytes > 0)
               ? placed->device + (address - entry->key)
               : address;
}

static devsym_status add_slot(compactor *self, devsym__payload *holder, uint64_t host,
                              uint64_t lead_bytes) {
    if (!devsym__layout_has(&self->holders, holder)) {
        DEVSYM__TRY(devsym__layout_add(&self->holders, &self->engine->store, holder));
    }
    return devsym__index_add(&self->slots, devsym__offset_of(&self->holders, holder, host),
                             lead_bytes);
}

static devsym_status add_opaque_slots(compactor *self, devsym__payload *payload) {
    const bool is_released_root = (payload->flags & DEVSYM__PAYLOAD_ROOT) && !payload->set->symbol;
    for (size_t i = 0; payload->opaque && !is_released_root && i < payload->opaque->count; i++) {
        if (payload->opaque->items[i].is_pointer) {
            DEVSYM__TRY(
                add_slot(self, payload, payload->host + payload->opaque->items[i].offset, 0));
        }
    }
    return DEVSYM_OK;
}

static devsym_status add_link_slots(compactor *self, const devsym__link *links,
                                    const devsym__place *places, size_t count,
                                    const devsym__detail *details) {
    for (size_t i = 0; i < count; i++) {
        if (places[i].holder && devsym__is_relocated(&links[i])) {
            DEVSYM__TRY(add_slot(self, places[i].holder, links[i].slot,
                                 devsym__lead_bytes(details, &links[i])));
        }
    }
    return DEVSYM_OK;
}

/* A link's slot comes after an opaque one at the same offset, and is the one that counts. */
static devsym_status list_slots(compactor *self) {
    DEVSYM__TRY(devsym__layout_begin(&self->holders, &self->engine->store, self->known.count));
    for (size_t i = 0; i < self->known.count; i++) {
        const devsym__binding *binding = &self->known.items[i]->binding;
        DEVSYM__TRY(add_opaque_slots(self, self->known.items[i]->root));
        for (size_t j = 0; j < binding->reached_count; j++) {
            const bool is_root = binding->reached[j]->flags & DEVSYM__PAYLOAD_ROOT;
            DEVSYM__TRY(is_root ? DEVSYM_OK : add_opaque_slots(self, binding->reached[j]));
        }
    }
    for (size_t i = 0; i < self->known.count; i++) {
        const devsym__binding *binding = &self->known.items[i]->binding;
        DEVSYM__TRY(add_link_slots(self, binding->shape.links, binding->places,
                                   binding->shape.link_count, binding->shape.details));
    }
    return add_link_slots(self, self->reading.trace.links.items, self->reading.places.items,
                          self->reading.places.count, self->reading.trace.details.items);
}

/* Whether a kernel could have raised a count over elements that hold pointers. */
static bool has_room_for_pointers(const devsym__binding *binding) {
    for (size_t i = 0; i < binding->shape.link_count; i++) {
        const devsym__link *link = &binding->shape.links[i];
        const devsym__reach reach = devsym__reach_of(binding->shape.details, link);
        const devsym__payload *target = binding->places[i].target;
        if (target && reach.used_bytes < reach.capacity_bytes && !devsym__is_scratch(link) &&
            (link->site->type || (target->flags & DEVSYM__PAYLOAD_HOLDS_FIELDS) ||
             (link->count == 0 && link->site->alignment >= sizeof(void *)))) {
            return true;
        }
    }
    return false;
}

/* Only the descriptions know where the pointers in such elements are. */
static devsym_status examine_known(compactor *self) {
    devsym__symbol **known = devsym__allocate(self->symbols.count, sizeof *known);
    if (!known) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    self->known.items = known;
    bool has_room = false;
    for (size_t i = 0; i < self->symbols.count; i++) {
        devsym__symbol *symbol = self->symbols.items[i];
        if (symbol->binding.id && !symbol->is_unloaded && !symbol->is_stale) {
            known[self->known.count++] = symbol;
            has_room = has_room || has_room_for_pointers(&symbol->binding);
        }
    }
    if (!has_room) {
        return DEVSYM_OK;
    }
    devsym__survey survey;
    devsym__shadow shadow = {.engine = self->engine,
                             .symbols = self->known,
                             .survey = &survey,
                             .route = {&survey.layout.segments, NULL}};
    devsym_status status = devsym__survey_make(&survey, &self->engine->store, self->known);
    status = status == DEVSYM_OK ? devsym__shadow_map(&shadow) : status;
    status = status == DEVSYM_OK ? devsym__examine(&shadow, &self->reading) : status;
    devsym__shadow_destroy(&shadow);
    devsym__survey_destroy(&survey);
    return status;
}

static devsym_status add_change(compactor *self, uint64_t offset) {
    const devsym__unit *unit = devsym__unit_at(&self->holders, offset, sizeof(void *));
    devsym__segment change =
        devsym__segment_of(unit->payload, offset, offset - unit->offset, sizeof(void *));
    change.device = new_address(self, change.device);
    devsym__segment *last =
        self->changes.count ? &self->changes.items[self->changes.count - 1] : NULL;
    if (last && last->offset >= unit->offset) {
        last->size_bytes = offset + sizeof(void *) - last->offset;
        return DEVSYM_OK;
    }
    return DEVSYM__PUSH(&self->changes, change);
}

/* Reads the pointers from the device, because kernels may have changed them. */
static devsym_status relocate_slots(compactor *self, const devsym__index *windows) {
    self->image = devsym__allocate(self->holders.size_bytes, 1);
    if (!self->image) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->slots));
    DEVSYM__TRY(devsym__pipe_image(self->engine, DEVSYM__OUTWARD,
                                   (devsym__route){&self->holders.segments, NULL}, windows,
                                   self->image));
    for (size_t i = 0; i < self->slots.count; i++) {
        const devsym__entry slot = self->slots.items[i];
        if (i + 1 < self->slots.count && self->slots.items[i + 1].key == slot.key) {
            continue;
        }
        const uint64_t old = devsym__load_address((uint64_t)self->image + slot.key);
        const uint64_t now = old ? new_address(self, old + slot.value) - slot.value : 0;
        if (now != old) {
            devsym__store_address((uint64_t)self->image + slot.key, now);
            DEVSYM__TRY(add_change(self, slot.key));
        }
    }
    return DEVSYM_OK;
}

static void commit(compactor *self) {
    devsym__store *store = &self->engine->store;
    for (size_t i = 0; i < self->placed_count; i++) {
        devsym__payload *payload = (devsym__payload *)self->moving.items[i].value;
        devsym__unplace_payload(store, payload);
        payload->device = self->placed[i].device;
        payload->lead_bytes = self->placed[i].lead_bytes;
        payload->flags |= DEVSYM__PAYLOAD_OWNS_MEMORY;
    }
    self->placed_count = 0;
    for (size_t i = 0; i < self->symbols.count; i++) {
        if (self->symbols.items[i]->binding.id) {
            devsym__binding_touch(store, &self->symbols.items[i]->binding);
        }
    }
}

static devsym_status compact(compactor *self) {
    devsym__engine *engine = self->engine;
    DEVSYM__TRY(place_anew(self));
    if (self->moving.count == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(examine_known(self));
    DEVSYM__TRY(list_slots(self));
    devsym__entry whole = {0, self->holders.size_bytes};
    const devsym__index windows = {&whole, whole.value > 0, 1};
    DEVSYM__TRY(relocate_slots(self, &windows));

    const devsym__batch copying = devsym__device_batch(&self->copies, 0, DEVSYM__INWARD);
    devsym_status status = devsym__issue(engine, &copying, NULL);
    if (status != DEVSYM_OK) {
        devsym__abandon_stream(engine, NULL);
        return status;
    }
    status = devsym__pipe_image(engine, DEVSYM__INWARD, (devsym__route){&self->changes, NULL},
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
        /* A margin above one half covers the payloads' padding. */
        slab->is_closed = are_closed && slab->used_bytes < slab->size_bytes / 8 * 5;
    }
}

devsym_status devsym__compact(devsym__engine *engine, devsym__symbols symbols) {
    devsym__slabs *slabs = &engine->store.slabs;
    devsym__slabs_shrink(slabs, 0);
    uint64_t used_bytes = 0;
    for (size_t i = 0; i < slabs->slabs.count; i++) {
        used_bytes += slabs->slabs.items[i].used_bytes;
    }
    if (engine->store.placement != DEVSYM__PLACE_PACKED ||
        slabs->reserved_bytes <= used_bytes / 5 * 8 + 2 * DEVSYM__MIB) {
        return DEVSYM_OK;
    }
    compactor self = {.engine = engine, .symbols = symbols};
    close_sparse_slabs(slabs, true);
    const devsym_status status = compact(&self);
    close_sparse_slabs(slabs, false);
    for (size_t i = 0; i < self.placed_count; i++) {
        devsym__unplace_payload(&engine->store, &self.placed[i]);
    }
    devsym__slabs_shrink(slabs, 0);
    devsym__layout_destroy(&self.holders);
    devsym__reading_destroy(&self.reading);
    free((void *)self.known.items);
    free(self.moving.items);
    free(self.placed);
    free(self.slots.items);
    free(self.copies.items);
    free(self.changes.items);
    free(self.image);
    return status;
}
