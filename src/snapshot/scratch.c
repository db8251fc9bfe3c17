#include "snapshot/scratch.h"

#include "base/bytes.h"

/* Puts the device's own scratch pointers back in the shadow, and lists what they pointed to. */
static devsym_status fetch_pointers(devsym__shadow *shadow, devsym__index *by_device) {
    devsym__index windows = {0};
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < shadow->survey->slots.count && status == DEVSYM_OK; i++) {
        const devsym__slot *slot = &shadow->survey->slots.items[i];
        if (slot->kind != DEVSYM__SLOT_SCRATCH) {
            continue;
        }
        const devsym__payload *target =
            shadow->symbols.items[slot->symbol]->binding.places[slot->link].target;
        status = devsym__add_window(&windows, slot->offset, sizeof(void *));
        if (target && status == DEVSYM_OK) {
            status = devsym__index_add(by_device, target->device, (uint64_t)target);
        }
    }
    if (status == DEVSYM_OK && windows.count > 0) {
        status = devsym__pipe_image(shadow->engine, DEVSYM__OUTWARD, shadow->route, &windows,
                                    (void *)shadow->base);
    }
    free(windows.items);
    return status == DEVSYM_OK ? DEVSYM__SORT(by_device) : status;
}

static devsym_status follow(const devsym__shadow *shadow, const devsym__index *by_device,
                            size_t symbol, const devsym__binding *binding, size_t index) {
    const devsym__link *link = &binding->shape.links[index];
    devsym__place *place = &binding->places[index];
    const uint64_t device =
        devsym__load_address(devsym__shadow_address(shadow, place->holder, link->slot));
    const devsym__entry *entry =
        devsym__index_find(by_device, device + devsym__lead_bytes(binding->shape.details, link));
    place->target = entry ? (devsym__payload *)entry->value : NULL;
    const uint64_t size_bytes = devsym__reach_of(binding->shape.details, link).capacity_bytes;
    if (size_bytes <= (place->target ? place->target->size_bytes : 0)) {
        return DEVSYM_OK;
    }
    devsym__root root = devsym__root_of(shadow->symbols.items[symbol]);
    root.shape = binding->shape;
    return DEVSYM__FAIL_AT(&root, index, DEVSYM_ERROR_DEVICE_DATA,
                           "is scratch, and a kernel pointed it at something other than the start "
                           "of enough scratch of this call");
}

devsym_status devsym__follow_scratch(devsym__shadow *shadow, const devsym__binding *bindings) {
    devsym__index by_device = {0};
    devsym_status status = fetch_pointers(shadow, &by_device);
    if (by_device.count > 0) {
        devsym__layout_mark(&shadow->survey->layout, &shadow->engine->store);
    }
    for (size_t i = 0; i < shadow->symbols.count && by_device.count > 0; i++) {
        for (size_t j = 0; j < bindings[i].shape.link_count && status == DEVSYM_OK; j++) {
            if (bindings[i].places[j].holder && devsym__is_scratch(&bindings[i].shape.links[j])) {
                status = follow(shadow, &by_device, i, &bindings[i], j);
            }
        }
    }
    free(by_device.items);
    return status;
}
