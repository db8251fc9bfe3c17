#include "transfer/packing.h"

typedef struct {
    devsym__layout *layout;
    devsym__cargo *cargo;
    devsym__store *store;
    devsym__index parts; /* offset -> size: what is sent of payloads that are not sent whole */
    devsym__payload *payloads; /* the new ones */
    /* For a share of those that is one chain of neighbours, its first span; else SIZE_MAX. */
    size_t chains[DEVSYM__MOST_SHARES];
    devsym__binding all; /* the links of all the symbols, which lie end to end */
    devsym__sieve pointers;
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

static void find_chain(void *argument, devsym__share share) {
    packer *self = argument;
    bool is_chain = share.end > share.begin + 1;
    for (size_t i = share.begin; is_chain && i < share.end; i++) {
        is_chain = !is_sent_in_parts(&self->payloads[i]) &&
                   (i == share.begin ||
                    devsym__are_neighbours(&self->payloads[i - 1], &self->payloads[i]));
    }
    self->chains[share.number] = is_chain ? 0 : SIZE_MAX;
}

static void fill_chain(void *argument, devsym__share share) {
    const packer *self = argument;
    if (self->chains[share.number] == SIZE_MAX) {
        return;
    }
    devsym__span *span = &self->cargo->spans.items[self->chains[share.number]];
    const uint64_t shift = span->offset - self->payloads[share.begin].device;
    for (size_t i = share.begin; i < share.end; i++) {
        devsym__payload *payload = &self->payloads[i];
        *span++ = (devsym__span){payload->device + shift, payload->host, payload->size_bytes};
        payload->mark = self->layout->mark_base + payload->device + shift;
    }
}

/* The spans have room for them all. */
static devsym_status add_whole_payloads(packer *self, size_t count) {
    devsym__for_shares(self->store->workers, count, find_chain, self);
    for (size_t number = 0; number < devsym__share_count(count); number++) {
        const devsym__share share = devsym__share_of(count, number);
        if (self->chains[number] != SIZE_MAX &&
            devsym__share_slab(&self->store->slabs, self->payloads[share.begin].device,
                               self->payloads[share.end - 1].device)) {
            self->chains[number] = self->cargo->spans.count;
            DEVSYM__TRY(add_whole(self, &self->payloads[share.begin]));
            DEVSYM__TRY(
                devsym__layout_stretch(self->layout, self->store, &self->payloads[share.end - 1]));
            self->cargo->spans.count += share.end - share.begin - 1;
            continue;
        }
        self->chains[number] = SIZE_MAX;
        for (size_t i = share.begin; i < share.end; i++) {
            devsym__payload *payload = &self->payloads[i];
            DEVSYM__TRY(is_sent_in_parts(payload) ? DEVSYM_OK : add_whole(self, payload));
        }
    }
    devsym__for_shares(self->store->workers, count, fill_chain, self);
    return DEVSYM_OK;
}

static devsym_status list_parts(packer *self) {
    for (size_t i = 0; i < self->pointers.index_count; i++) {
        const devsym__link *link = &self->all.shape.links[i];
        const devsym__place place = self->all.places[i];
        if (place.target && is_sent(link, place.target)) {
            const devsym__reach reach = devsym__reach_of(self->all.shape.details, link);
            DEVSYM__TRY(add_part(self, place.target, reach.start, reach.used_bytes));
        }
        if (place.holder) {
            DEVSYM__TRY(add_part(self, place.holder, link->slot, devsym__opaque_bytes(link)));
        }
    }
    return DEVSYM_OK;
}

static void list_pointers(void *argument, devsym__share share) {
    packer *self = argument;
    size_t made = 0;
    for (size_t i = share.begin; i < share.end; i++) {
        const devsym__link *link = &self->all.shape.links[i];
        const devsym__payload *holder = self->all.places[i].holder;
        if (holder && devsym__is_relocated(link)) {
            self->cargo->pointers.items[share.begin + made++] =
                (devsym__entry){devsym__offset_of(self->layout, holder, link->slot),
                                devsym__device_value_of(&self->all, i)};
        } else {
            devsym__sieve_leave(&self->pointers, share, i - share.begin - made, i);
        }
    }
    self->pointers.made[share.number] = made;
}

static devsym_status list_zeros(void *argument, size_t index) {
    packer *self = argument;
    const devsym__link *link = &self->all.shape.links[index];
    return link->kind != DEVSYM__KIND_HOST_ONLY
               ? DEVSYM_OK
               : devsym__index_add(
                     &self->cargo->zeros,
                     devsym__offset_of(self->layout, self->all.places[index].holder, link->slot),
                     devsym__opaque_bytes(link));
}

static devsym_status add_fields(packer *self) {
    devsym__index *pointers = &self->cargo->pointers;
    DEVSYM__TRY(DEVSYM__RESERVE(pointers, self->pointers.index_count));
    self->pointers.items = (char *)pointers->items;
    self->pointers.item_bytes = sizeof *pointers->items;
    devsym__for_shares(self->store->workers, self->pointers.index_count, list_pointers, self);
    DEVSYM__TRY(devsym__sieve_finish(&self->pointers, list_zeros, self, &pointers->count));
    DEVSYM__TRY(devsym__sort_shared(self->store->workers, pointers->items, pointers->count,
                                    sizeof *pointers->items));
    return devsym__join_ranges(&self->cargo->zeros);
}

static devsym_status add_parts(packer *self) {
    const size_t first = self->cargo->spans.count;
    DEVSYM__TRY(list_parts(self));
    DEVSYM__TRY(devsym__join_ranges(&self->parts));
    DEVSYM__TRY(devsym__cargo_add_ranges(self->cargo, self->layout, &self->parts));
    for (size_t i = first; i < self->cargo->spans.count; i++) {
        const devsym__span span = self->cargo->spans.items[i];
        const devsym__unit *unit = devsym__unit_at(self->layout, span.offset, span.size_bytes);
        DEVSYM__TRY(DEVSYM__PUSH(&self->layout->segments,
                                 devsym__segment_of(unit->payload, span.offset,
                                                    span.offset - unit->offset, span.size_bytes)));
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->cargo->spans));
    return DEVSYM__SORT(&self->layout->segments);
}

static devsym_status pack(packer *self, const devsym__reservation *reservation) {
    const devsym__symbols symbols = reservation->symbols;
    const size_t most_units = symbols.count + reservation->payload_count;
    DEVSYM__TRY(devsym__layout_begin(self->layout, self->store, most_units));
    DEVSYM__TRY(DEVSYM__RESERVE(&self->cargo->spans, most_units));
    DEVSYM__TRY(DEVSYM__RESERVE(&self->layout->segments, symbols.count + 1));
    for (size_t i = 0; i < symbols.count; i++) {
        devsym__payload *root = reservation->roots[i];
        DEVSYM__TRY(is_sent_in_parts(root)
                        ? add_part(self, root, root->host, symbols.items[i]->type->size_bytes)
                        : add_whole(self, root));
        self->pointers.index_count += reservation->draft.bindings[i].shape.link_count;
    }
    /* A lone global needs no scatter kernel: CUDA's own call writes it. */
    if (symbols.count == 1 && reservation->roots[0]->set->global) {
        self->layout->segments.items[0].global = reservation->roots[0];
    }
    DEVSYM__TRY(add_whole_payloads(self, reservation->payload_count));
    DEVSYM__TRY(reservation->has_partly_sent ? add_parts(self) : DEVSYM_OK);
    DEVSYM__TRY(add_fields(self));
    for (size_t i = 0; i < self->layout->segments.count; i++) {
        const devsym__segment *segment = &self->layout->segments.items[i];
        DEVSYM__TRY(
            devsym__add_window(&self->cargo->windows, segment->offset, segment->size_bytes));
    }
    return devsym__cargo_seal(self->cargo);
}

devsym_status devsym__plan_packing(devsym__schedule *schedule, devsym__store *store,
                                   const devsym__reservation *reservation) {
    devsym__layout *layout = &schedule->survey.layout;
    packer self = {.layout = layout,
                   .cargo = &schedule->cargo,
                   .store = store,
                   .payloads = reservation->set->payloads,
                   .all = reservation->draft.bindings[0]};
    const devsym_status status = pack(&self, reservation);
    free(self.parts.items);
    devsym__recycle(layout->units.items);
    layout->units.items = NULL;
    layout->units.count = layout->units.capacity = 0;
    return status;
}
