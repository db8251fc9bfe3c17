#include "snapshot/arrival.h"

typedef struct {
    devsym__arrival *arrival;
    devsym__payload *payloads; /* the new ones */
    devsym__payload **old_of;  /* for each of them */
    size_t paired_count;
    uint64_t mark_base; /* an old payload's mark is this plus the index of its new one */
} pairing;

static bool is_root_or_none(const devsym__payload *payload) {
    return !payload || (payload->flags & DEVSYM__PAYLOAD_ROOT);
}

static bool pair(pairing *self, devsym__payload *old, const devsym__payload *new) {
    if (is_root_or_none(old) || is_root_or_none(new)) {
        return old == new;
    }
    const size_t index = (size_t)(new - self->payloads);
    if (self->old_of[index] || old->mark >= self->mark_base) {
        return self->old_of[index] == old;
    }
    self->old_of[index] = old;
    old->mark = self->mark_base + index;
    self->paired_count++;
    return old->size_bytes == new->size_bytes &&
           ((new->device - old->host) & (old->alignment - 1u)) == 0;
}

/* Allows only the differences that a kernel may make: lower counts, and moved views. */
static bool pair_link(pairing *self, const devsym__binding *binding, const devsym__shape *shape,
                      const devsym__place *places, size_t index) {
    const devsym__link *old = &binding->shape.links[index], *new = &shape->links[index];
    const devsym__place was = binding->places[index], is = places[index];
    if (old->site != new->site || ((old->flags ^ new->flags) & ~DEVSYM__LINK_HAS_VALUE)) {
        return false;
    }
    if (!was.holder) {
        return !(new->flags &DEVSYM__LINK_HAS_VALUE);
    }
    if (!pair(self, was.holder, is.holder) ||
        old->slot - was.holder->host != new->slot - is.holder->host) {
        return false;
    }
    if (new->kind == DEVSYM__KIND_VIEW) {
        return true;
    }
    const devsym__reach had = devsym__reach_of(binding->shape.details, old);
    const devsym__reach has = devsym__reach_of(shape->details, new);
    const bool is_fixed = new->flags &(DEVSYM__OPTION_CAPACITY | DEVSYM__OPTION_SCRATCH);
    return pair(self, was.target, is.target) &&
           (is_fixed ? has.capacity_bytes == had.capacity_bytes
                     : has.capacity_bytes <= had.capacity_bytes) &&
           devsym__lead_bytes(binding->shape.details, old) ==
               devsym__lead_bytes(shape->details, new) &&
           (!is.target || old->value - was.target->host == new->value - is.target->host);
}

static bool pair_symbol(pairing *self, size_t index, const devsym__place *places) {
    const devsym__symbol *symbol = self->arrival->symbols.items[index];
    const devsym__shape *shape = &self->arrival->trace.roots.items[index].shape;
    bool matches = symbol->binding.id != 0 && !symbol->root->opaque &&
                   self->arrival->reservation.roots[index] == symbol->root &&
                   symbol->binding.shape.link_count == shape->link_count &&
                   symbol->binding.shape.visit_count == shape->visit_count;
    for (size_t i = 0; matches && i < shape->visit_count; i++) {
        matches = symbol->binding.shape.visits[i].first_link == shape->visits[i].first_link;
    }
    for (size_t i = 0; matches && i < shape->link_count; i++) {
        matches = pair_link(self, &symbol->binding, shape, places, i);
    }
    return matches;
}

static bool pair_all(pairing *self) {
    const devsym__arrival *arrival = self->arrival;
    const devsym__place *places = arrival->places;
    for (size_t i = 0; i < arrival->symbols.count; i++) {
        if (!pair_symbol(self, i, places)) {
            return false;
        }
        places += arrival->symbols.items[i]->binding.shape.link_count;
    }
    /* What an old view pointed into must have a successor too. */
    for (size_t i = 0; i < arrival->symbols.count; i++) {
        const devsym__binding *binding = &arrival->symbols.items[i]->binding;
        for (size_t j = 0; j < binding->shape.link_count; j++) {
            const devsym__payload *target = binding->places[j].target;
            if (!is_root_or_none(target) && target->mark < self->mark_base) {
                return false;
            }
        }
    }
    return self->paired_count == arrival->reservation.payload_count;
}

static devsym__payload *successor(const pairing *self, devsym__payload *old) {
    return is_root_or_none(old) ? old : &self->payloads[old->mark - self->mark_base];
}

static devsym_status take_over(const pairing *self) {
    const devsym__arrival *arrival = self->arrival;
    devsym__link *link = arrival->trace.links.items;
    devsym__place *place = arrival->places;
    for (size_t i = 0; i < arrival->symbols.count; i++) {
        const devsym__binding *binding = &arrival->symbols.items[i]->binding;
        for (size_t j = 0; j < binding->shape.link_count; j++, link++, place++) {
            const uint32_t detail = link->detail;
            *link = binding->shape.links[j];
            link->detail = detail;
            *place = (devsym__place){successor(self, binding->places[j].holder),
                                     successor(self, binding->places[j].target)};
        }
    }
    for (size_t i = 0; i < arrival->reservation.payload_count; i++) {
        const devsym__payload *old = self->old_of[i];
        self->payloads[i].host = old->host;
        self->payloads[i].alignment = old->alignment;
        self->payloads[i].flags |= old->flags & DEVSYM__PAYLOAD_PARTLY_SENT;
        for (size_t j = 0; old->opaque && j < old->opaque->count; j++) {
            DEVSYM__TRY(devsym__add_opaque_field(&self->payloads[i], old->opaque->items[j]));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__tie(devsym__arrival *arrival, bool *is_tied) {
    const size_t count = arrival->reservation.payload_count;
    pairing self = {.arrival = arrival,
                    .payloads = arrival->reservation.set->payloads,
                    .old_of = devsym__allocate_zeroed(count, sizeof *self.old_of),
                    .mark_base = devsym__take_marks(&arrival->engine->store, count)};
    if (!self.old_of) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    *is_tied = pair_all(&self);
    const devsym_status status = *is_tied ? take_over(&self) : DEVSYM_OK;
    free(self.old_of);
    return status;
}
