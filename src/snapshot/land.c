#include "snapshot/arrival.h"
#include "snapshot/data.h"

#include <inttypes.h>

/* No process has memory here, so no host struct can match a payload that is not tied to one. */
#define NO_HOST ((uint64_t)1 << 62)

#define NOT_WANTED UINT32_MAX

typedef struct {
    devsym__arrival *arrival;
    uint32_t *unit_of;       /* for each payload record */
    uint64_t *skipped_bytes; /* see devsym__data */
    devsym__cargo patches;
} lander;

static const devsym__pointer_record *pointers_of(const devsym__arrival *arrival, size_t symbol,
                                                 size_t *count) {
    const devsym__choice *choice = &arrival->choices.items[symbol];
    *count = arrival->directory.symbols.items[choice->record].pointer_count;
    return *count ? arrival->directory.pointers.items + choice->first_pointer : NULL;
}

static devsym_status want(lander *self, uint32_t payload, size_t symbol) {
    const devsym__directory *directory = &self->arrival->directory;
    if (self->unit_of[payload] != NOT_WANTED) {
        return DEVSYM_OK;
    }
    if (payload < directory->symbols.count) {
        devsym__set_cause("it points into \"%s\"; restore the two together",
                          devsym__name_in(directory, directory->symbols.items[payload].name));
        return devsym__blame(DEVSYM_ERROR_ARGUMENT, self->arrival->symbols.items[symbol]->name);
    }
    self->unit_of[payload] = 0;
    return DEVSYM_OK;
}

/* Numbers the payloads that the chosen symbols reach, in the tape's order. */
static devsym_status number_units(lander *self, size_t *unit_count) {
    const devsym__arrival *arrival = self->arrival;
    const devsym__directory *directory = &arrival->directory;
    for (size_t i = 0; i < directory->payloads.count; i++) {
        self->unit_of[i] = NOT_WANTED;
    }
    for (size_t i = 0; i < arrival->symbols.count; i++) {
        self->unit_of[arrival->choices.items[i].record] = 0;
    }
    for (size_t i = 0, count; i < arrival->symbols.count; i++) {
        const devsym__pointer_record *pointers = pointers_of(arrival, i, &count);
        for (size_t j = 0; j < count; j++) {
            DEVSYM__TRY(want(self, pointers[j].target, i));
        }
    }
    *unit_count = 0;
    for (size_t i = 0; i < directory->payloads.count; i++) {
        if (self->unit_of[i] == NOT_WANTED) {
            self->skipped_bytes[*unit_count] += directory->payloads.items[i].size_bytes;
        } else {
            self->unit_of[i] = (uint32_t)(*unit_count)++;
        }
    }
    return DEVSYM_OK;
}

/* A stand-in of another size, for another length of flexible member, becomes the root itself. */
static devsym_status create_stand_in(devsym__arrival *arrival, size_t index) {
    const devsym__symbol *symbol = arrival->symbols.items[index];
    const uint64_t size_bytes =
        arrival->directory.payloads.items[arrival->choices.items[index].record].size_bytes;
    const bool fits = size_bytes == symbol->root->size_bytes;
    if (!fits && devsym__is_global(symbol->root)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                            "with its flexible member the struct has %" PRIu64
                            " bytes, and the global has no room; use devsym_register_object",
                            size_bytes);
    }
    devsym__payload *stand_in = NULL;
    DEVSYM__TRY(devsym__create_root(&arrival->engine->store, symbol->root->host, size_bytes,
                                    symbol->type->alignment, 0, &stand_in));
    arrival->stand_ins.items[arrival->stand_ins.count++] = stand_in;
    arrival->reservation.roots[index] = fits ? symbol->root : stand_in;
    if (!fits) {
        stand_in->references++;
        stand_in->flags |= DEVSYM__PAYLOAD_PARTLY_SENT; /* as after an upload that resizes it */
    }
    return DEVSYM_OK;
}

static devsym_status create_stand_ins(devsym__arrival *arrival) {
    const size_t count = arrival->symbols.count;
    arrival->reservation.symbols = (devsym__symbols){arrival->symbols.items, count};
    arrival->reservation.roots = devsym__allocate_zeroed(count, sizeof *arrival->reservation.roots);
    if (!arrival->reservation.roots) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    DEVSYM__TRY(DEVSYM__RESERVE(&arrival->stand_ins, count));
    for (size_t i = 0; i < count; i++) {
        DEVSYM__TRY(devsym__blame(create_stand_in(arrival, i), arrival->symbols.items[i]->name));
    }
    return DEVSYM_OK;
}

static devsym_status create_payloads(lander *self, size_t count) {
    devsym__arrival *arrival = self->arrival;
    const devsym__directory *directory = &arrival->directory;
    devsym__payload_set *set = arrival->reservation.set = devsym__payload_set_create(count);
    if (!set) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = directory->symbols.count; i < directory->payloads.count; i++) {
        const devsym__payload_record *record = &directory->payloads.items[i];
        if (self->unit_of[i] != NOT_WANTED) {
            /* Whether there are views, which need the tail, is not known before the audit. */
            set->payloads[arrival->reservation.payload_count++] = (devsym__payload){
                .host = record->phase,
                .size_bytes = record->size_bytes,
                .set = set,
                .tail_bytes = 1,
                .alignment = record->alignment,
                .flags = record->flags & DEVSYM__RECORD_SCRATCH ? DEVSYM__PAYLOAD_SCRATCH : 0};
        }
    }
    DEVSYM__TRY(devsym__place_payloads(&arrival->engine->store, set->payloads, count));
    for (size_t i = 0; i < count; i++) {
        devsym__payload *payload = &set->payloads[i];
        payload->host = payload->flags & DEVSYM__PAYLOAD_SCRATCH ? 0 : NO_HOST + payload->device;
    }
    return DEVSYM_OK;
}

static devsym_status lay_out(devsym__arrival *arrival, size_t unit_count) {
    devsym__store *store = &arrival->engine->store;
    devsym__layout *layout = &arrival->survey.layout;
    DEVSYM__TRY(devsym__layout_begin(layout, store, unit_count));
    for (size_t i = 0; i < arrival->stand_ins.count; i++) {
        DEVSYM__TRY(devsym__layout_add(layout, store, arrival->stand_ins.items[i]));
    }
    for (size_t i = 0; i < arrival->reservation.payload_count; i++) {
        DEVSYM__TRY(devsym__layout_add(layout, store, &arrival->reservation.set->payloads[i]));
    }
    arrival->survey.inputs_offset = layout->size_bytes;
    return DEVSYM_OK;
}

/* Until they are merged, a slot's `link` holds its target. */
static devsym_status list_slots(lander *self) {
    devsym__arrival *arrival = self->arrival;
    const devsym__unit *units = arrival->survey.layout.units.items;
    for (size_t i = 0, count; i < arrival->symbols.count; i++) {
        const devsym__pointer_record *pointers = pointers_of(arrival, i, &count);
        for (size_t j = 0; j < count; j++) {
            const uint32_t holder = self->unit_of[pointers[j].holder];
            const uint32_t target = self->unit_of[pointers[j].target];
            if (holder == NOT_WANTED) {
                return DEVSYM__DAMAGED(arrival->tape, "%s", "a pointer lies where none leads");
            }
            const uint64_t offset = (uint64_t)pointers[j].offset;
            const devsym__slot slot = {.offset = units[holder].offset + pointers[j].slot,
                                       .expected =
                                           devsym__final_payload(arrival, target)->device + offset,
                                       .twin = units[target].offset + offset,
                                       .link = target,
                                       .symbol = (uint32_t)i,
                                       .kind = DEVSYM__SLOT_INSIDE};
            DEVSYM__TRY(DEVSYM__PUSH(&arrival->survey.slots, slot));
        }
    }
    return DEVSYM__SORT(&arrival->survey.slots);
}

/* Symbols that share a struct each list its pointers. */
static devsym_status merge_slots(lander *self) {
    devsym__arrival *arrival = self->arrival;
    devsym__slot *slots = arrival->survey.slots.items;
    arrival->aims = devsym__allocate(arrival->survey.slots.count, sizeof *arrival->aims);
    if (!arrival->aims) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    size_t kept = 0;
    for (size_t i = 0; i < arrival->survey.slots.count; i++) {
        const devsym__slot slot = slots[i], *last = kept ? &slots[kept - 1] : NULL;
        if (last && slot.offset < last->offset + sizeof(void *)) {
            if (slot.offset != last->offset || slot.expected != last->expected) {
                return DEVSYM__DAMAGED(arrival->tape, "%s", "two of its pointers overlap");
            }
            continue;
        }
        arrival->aims[kept] = (devsym__aim){slot.link, false};
        slots[kept++] = slot;
        DEVSYM__TRY(devsym__index_add(&self->patches.pointers, slot.offset, slot.expected));
    }
    arrival->survey.slots.count = kept;
    return DEVSYM_OK;
}

static devsym_status land(lander *self) {
    devsym__arrival *arrival = self->arrival;
    const size_t record_count = arrival->directory.payloads.count;
    self->unit_of = devsym__allocate(record_count, sizeof *self->unit_of);
    self->skipped_bytes = devsym__allocate_zeroed(record_count + 1, sizeof *self->skipped_bytes);
    if (!self->unit_of || !self->skipped_bytes) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    size_t unit_count = 0;
    DEVSYM__TRY(number_units(self, &unit_count));
    DEVSYM__TRY(create_stand_ins(arrival));
    DEVSYM__TRY(create_payloads(self, unit_count - arrival->symbols.count));
    DEVSYM__TRY(lay_out(arrival, unit_count));
    DEVSYM__TRY(list_slots(self));
    DEVSYM__TRY(merge_slots(self));
    const devsym__data data = {&arrival->survey.layout, &self->patches, self->skipped_bytes};
    return devsym__move_data(arrival->engine, DEVSYM__INWARD, &data, arrival->tape);
}

devsym_status devsym__land(devsym__arrival *arrival) {
    lander self = {.arrival = arrival};
    const devsym_status status = land(&self);
    free(self.unit_of);
    free(self.skipped_bytes);
    devsym__cargo_destroy(&self.patches);
    return status;
}
