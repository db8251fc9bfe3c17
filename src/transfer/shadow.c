#include "transfer/shadow.h"

#include "base/bytes.h"

#include <sys/mman.h>

uint64_t devsym__shadow_address(const devsym__shadow *shadow, const devsym__payload *payload,
                                uint64_t host) {
    const devsym__layout *layout = &shadow->survey->layout;
    return devsym__layout_has(layout, payload)
               ? shadow->base + devsym__offset_of(layout, payload, host)
           : shadow->hides_outside ? 0
                                   : host;
}

static devsym_status index_by_device(devsym__shadow *shadow) {
    const devsym__layout *layout = &shadow->survey->layout;
    devsym__index *index = &shadow->by_device;
    for (size_t i = 0; i < layout->units.count; i++) {
        const devsym__payload *payload = layout->units.items[i].payload;
        DEVSYM__TRY(devsym__index_add(index, payload->device, (uint64_t)payload));
    }
    for (size_t i = 0; i < shadow->symbols.count; i++) {
        const devsym__binding *binding = &shadow->symbols.items[i]->binding;
        for (size_t j = 0; j < binding->reached_count; j++) {
            const devsym__payload *payload = binding->reached[j];
            if ((payload->flags & DEVSYM__PAYLOAD_ROOT) && !devsym__layout_has(layout, payload)) {
                DEVSYM__TRY(devsym__index_add(index, payload->device, (uint64_t)payload));
            }
        }
    }
    return DEVSYM__SORT(index);
}

devsym_status devsym__shadow_translate(devsym__shadow *shadow, uint64_t device,
                                       devsym__payload **payload, uint64_t *twin) {
    if (shadow->by_device.count == 0) {
        DEVSYM__TRY(index_by_device(shadow));
    }
    const devsym__entry *entry = devsym__index_floor(&shadow->by_device, device);
    devsym__payload *found = entry ? (devsym__payload *)entry->value : NULL;
    *payload = found && device - found->device <= found->size_bytes ? found : NULL;
    *twin = *payload ? devsym__shadow_address(shadow, found, found->host + (device - found->device))
                     : 0;
    return DEVSYM_OK;
}

/* A pointer into no payload becomes NULL. It is an error only if a description comes to it. */
static devsym_status translate_changed(devsym__shadow *shadow) {
    devsym__layout_mark(&shadow->survey->layout, &shadow->engine->store);
    for (size_t i = 0; i < shadow->changed.count; i++) {
        const devsym__slot *slot = &shadow->survey->slots.items[shadow->changed.items[i].key];
        const devsym__shape *shape = &shadow->symbols.items[slot->symbol]->binding.shape;
        const uint64_t lead_bytes = devsym__lead_bytes(shape->details, &shape->links[slot->link]);
        const uint64_t device = shadow->changed.items[i].value;
        devsym__payload *payload = NULL;
        uint64_t twin = 0;
        if (device) {
            DEVSYM__TRY(devsym__shadow_translate(shadow, device + lead_bytes, &payload, &twin));
        }
        devsym__store_address(shadow->base + slot->offset, twin ? twin - lead_bytes : 0);
    }
    return DEVSYM_OK;
}

typedef struct {
    devsym__shadow *shadow;
    size_t stops[DEVSYM__MOST_SHARES]; /* each share's first changed slot, or its end */
} translation;

/* Returns false, and writes nothing, if a kernel changed the slot. */
static inline bool translate_slot(const devsym__shadow *shadow, const devsym__slot *slot) {
    const uint64_t field = shadow->base + slot->offset;
    if (devsym__load_address(field) != slot->expected && slot->kind != DEVSYM__SLOT_SCRATCH) {
        return false;
    }
    devsym__store_address(field, slot->kind == DEVSYM__SLOT_INSIDE ? shadow->base + slot->twin
                                 : shadow->hides_outside           ? 0
                                                                   : slot->twin);
    return true;
}

static void translate_share(void *argument, devsym__share share) {
    translation *self = argument;
    const devsym__shadow shadow = *self->shadow;
    const devsym__slot *slots = shadow.survey->slots.items;
    size_t next = share.begin;
    while (next < share.end && translate_slot(&shadow, &slots[next])) {
        next++;
    }
    self->stops[share.number] = next;
}

devsym_status devsym__shadow_translate_slots(devsym__shadow *shadow) {
    const devsym__slot *slots = shadow->survey->slots.items;
    const size_t count = shadow->survey->slots.count;
    translation self = {.shadow = shadow};
    devsym__for_shares(shadow->engine->workers, count, translate_share, &self);
    for (size_t number = 0; number < devsym__share_count(count); number++) {
        const size_t end = devsym__share_of(count, number).end;
        for (size_t i = self.stops[number]; i < end; i++) {
            if (!translate_slot(shadow, &slots[i])) {
                DEVSYM__TRY(devsym__index_add(
                    &shadow->changed, i, devsym__load_address(shadow->base + slots[i].offset)));
            }
        }
    }
    return shadow->changed.count ? translate_changed(shadow) : DEVSYM_OK;
}

devsym_status devsym__shadow_adopt(devsym__shadow *shadow, void *image) {
    shadow->base = (uint64_t)image;
    shadow->is_whole = true;
    return devsym__shadow_translate_slots(shadow);
}

void devsym__shadow_destroy(devsym__shadow *shadow) {
    if (shadow->mapped_bytes) {
        munmap((void *)shadow->base, shadow->mapped_bytes);
    }
    free(shadow->is_fetched);
    free(shadow->changed.items);
    free(shadow->by_device.items);
}
