#include "transfer/packing.h"

typedef struct {
    devsym__layout *layout;
    devsym__cargo *cargo;
    devsym__store *store;
    devsym__index parts; /* offset -> size: what is sent of payloads that are not sent whole */
} packer;

static devsym_status add_whole(packer *self, devsym__payload *payload) {
    DEVSYM__TRY(devsym__layout_add(self->layout, self->store, payload));
    const uint64_t offset = self->layout->size_bytes - payload->size_bytes;
    return DEVSYM__PUSH(&self->cargo->spans,
                        (devsym__span){offset, payload->host, payload->size_bytes});
}

static bool is_sent_in_parts(const devsym__payload *payload) {
    return payload->flags & DEVSYM__PAYLOAD_PARTLY_SENT;
}

static devsym_status add_part(packer *self, devsym__payload *payload, uint64_t host,
                              uint64_t size_bytes) {
    if (size_bytes == 0 || !is_sent_in_parts(payload)) {
        return DEVSYM_OK;
    }
    if (!devsym__layout_has(self->layout, payload)) {
        DEVSYM__TRY(devsym__layout_place(self->layout, self->store, payload));
    }
    return devsym__index_add(&self->parts, devsym__offset_of(self->layout, payload, host),
                             size_bytes);
}

static bool is_sent(const devsym__link *link, const devsym__payload *target) {
    return !devsym__is_scratch(link) && (!(link->flags & DEVSYM__LINK_OUTPUT) || link->site->type ||
                                         ((target->flags & DEVSYM__PAYLOAD_HOLDS_FIELDS) &&
                                          link->kind != DEVSYM__KIND_FLEXIBLE));
}

static inline devsym_status add_link(packer *self, const devsym__binding *binding, size_t index) {
    const devsym__link *link = &binding->shape.links[index];
    const devsym__place place = binding->places[index];
    if (place.target && is_sent_in_parts(place.target) && is_sent(link, place.target)) {
        const devsym__reach reach = devsym__reach_of(binding->shape.details, link);
        DEVSYM__TRY(add_part(self, place.target, reach.start, reach.used_bytes));
    }
    const uint64_t field_bytes = place.holder ? devsym__opaque_bytes(link) : 0;
    if (field_bytes == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(add_part(self, place.holder, link->slot, field_bytes));
    const uint64_t offset = devsym__offset_of(self->layout, place.holder, link->slot);
    return devsym__is_relocated(link) ? devsym__index_add(&self->cargo->pointers, offset,
                                                          devsym__device_value_of(binding, index))
                                      : devsym__index_add(&self->cargo->zeros, offset, field_bytes);
}

static devsym_status add_parts(packer *self) {
    const size_t first = self->cargo->spans.count;
    DEVSYM__TRY(devsym__join_ranges(&self->parts));
    DEVSYM__TRY(devsym__cargo_add_ranges(self->cargo, self->layout, &self->parts));
    for (size_t i = first; i < self->cargo->spans.count; i++) {
        const devsym__span span = self->cargo->spans.items[i];
        const devsym__unit *unit = devsym__unit_at(self->layout, span.offset, span.size_bytes);
        DEVSYM__TRY(DEVSYM__PUSH(&self->layout->segments,
                                 devsym__segment_of(unit->payload, span.offset,
                                                    span.offset - unit->offset, span.size_bytes)));
    }
    return DEVSYM__SORT(&self->layout->segments);
}

static devsym_status pack(packer *self, const devsym__reservation *reservation) {
    const devsym__symbols symbols = reservation->symbols;
    const size_t most_units = symbols.count + reservation->payload_count;
    size_t link_count = 0;
    DEVSYM__TRY(devsym__layout_begin(self->layout, self->store, most_units));
    DEVSYM__TRY(DEVSYM__RESERVE(&self->cargo->spans, most_units));
    for (size_t i = 0; i < symbols.count; i++) {
        devsym__payload *root = reservation->roots[i];
        DEVSYM__TRY(is_sent_in_parts(root)
                        ? add_part(self, root, root->host, symbols.items[i]->type->size_bytes)
                        : add_whole(self, root));
        link_count += reservation->draft.bindings[i].shape.link_count;
    }
    /* A lone global needs no scatter kernel: CUDA's own call writes it. */
    if (symbols.count == 1 && reservation->roots[0]->set->global) {
        self->layout->segments.items[0].global = reservation->roots[0];
    }
    for (size_t i = 0; i < reservation->payload_count; i++) {
        devsym__payload *payload = &reservation->set->payloads[i];
        DEVSYM__TRY(is_sent_in_parts(payload) ? DEVSYM_OK : add_whole(self, payload));
    }
    DEVSYM__TRY(DEVSYM__RESERVE(&self->cargo->pointers, link_count));
    for (size_t i = 0; i < symbols.count; i++) {
        const devsym__binding *binding = &reservation->draft.bindings[i];
        for (size_t link = 0; link < binding->shape.link_count; link++) {
            DEVSYM__TRY(add_link(self, binding, link));
        }
    }
    DEVSYM__TRY(self->parts.count ? add_parts(self) : DEVSYM_OK);
    return devsym__cargo_seal(self->cargo);
}

devsym_status devsym__plan_packing(devsym__schedule *schedule, devsym__store *store,
                                   const devsym__reservation *reservation) {
    devsym__layout *layout = &schedule->survey.layout;
    packer self = {layout, &schedule->cargo, store, {0}};
    const devsym_status status = pack(&self, reservation);
    free(self.parts.items);
    devsym__recycle(layout->units.items);
    layout->units.items = NULL;
    layout->units.count = layout->units.capacity = 0;
    return status;
}
