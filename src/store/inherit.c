#include "store/inherit.h"

typedef struct {
    devsym__reservation *reservation;
    /* An old payload's mark counts the symbols of this call that reach it. It is 0 once the payload
     * has an heir. */
    uint64_t mark_base;
} heirs;

static bool keeps_contents(const devsym__link *link) {
    return link->flags & (DEVSYM__LINK_OUTPUT | DEVSYM__OPTION_SCRATCH);
}

/* Scratch survives a change of size. An output of another size is a new array. */
static bool must_copy(const devsym__payload *old, const devsym__payload *heir, bool is_same_field) {
    return (heir->flags & DEVSYM__PAYLOAD_SCRATCH) ||
           (is_same_field && (heir->flags & DEVSYM__PAYLOAD_PARTLY_SENT) &&
            old->size_bytes == heir->size_bytes);
}

static void offer(heirs *self, devsym__payload *old, devsym__payload *heir, bool is_same_field) {
    devsym__reservation *reservation = self->reservation;
    if (!old || !heir || heir->set != reservation->set || (old->flags & DEVSYM__PAYLOAD_ROOT) ||
        ((old->flags ^ heir->flags) & DEVSYM__PAYLOAD_SCRATCH)) {
        return;
    }
    devsym__payload **predecessor = &reservation->predecessors[heir - reservation->set->payloads];
    if (*predecessor || (old->mark == 0 && !is_same_field)) {
        return;
    }
    /* Writing over what a symbol outside the call reaches would change what that symbol sees. */
    const bool is_ours_alone = old->mark == self->mark_base + old->references;
    if (is_ours_alone && (old->flags & DEVSYM__PAYLOAD_OWNS_MEMORY) &&
        old->size_bytes == heir->size_bytes && old->tail_bytes >= heir->tail_bytes &&
        ((old->device - heir->host) & (heir->alignment - 1u)) == 0) {
        heir->device = old->device;
        heir->lead_bytes = old->lead_bytes;
        heir->tail_bytes = old->tail_bytes;
    } else if (!must_copy(old, heir, is_same_field)) {
        return;
    }
    old->mark = 0;
    *predecessor = old;
}

/* Contents belong to their field, wherever its statement has moved to in the trace. */
static devsym_status offer_by_field(heirs *self, const devsym__binding *old,
                                    const devsym__binding *new) {
    devsym__index by_slot = {0};
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < old->shape.link_count && status == DEVSYM_OK; i++) {
        if (keeps_contents(&old->shape.links[i]) && old->places[i].target) {
            status = devsym__index_add(&by_slot, old->shape.links[i].slot, i);
        }
    }
    if (status == DEVSYM_OK) {
        status = DEVSYM__SORT(&by_slot);
    }
    for (size_t i = 0; status == DEVSYM_OK && by_slot.count > 0 && i < new->shape.link_count; i++) {
        const devsym__entry *match = devsym__index_find(&by_slot, new->shape.links[i].slot);
        if (match && old->shape.links[match->value].site == new->shape.links[i].site) {
            offer(self, old->places[match->value].target, new->places[i].target, true);
        }
    }
    free(by_slot.items);
    return status;
}

static void offer_by_position(heirs *self, const devsym__binding *old, const devsym__binding *new) {
    for (size_t i = 0; i < devsym__min(old->shape.link_count, new->shape.link_count); i++) {
        if (old->shape.links[i].site == new->shape.links[i].site &&new->shape.links[i].kind !=
            DEVSYM__KIND_VIEW) {
            offer(self, old->places[i].target, new->places[i].target, false);
        }
    }
}

/* A symbol outside the call keeps a struct that was resized away, but not the arrays behind it. */
static devsym_status refuse_orphans(const heirs *self) {
    const devsym__symbols symbols = self->reservation->symbols;
    for (size_t i = 0; i < symbols.count; i++) {
        const devsym__symbol *symbol = symbols.items[i];
        const devsym__payload *old = symbol->root;
        const uint64_t from_inside = devsym__max(old->mark, self->mark_base) - self->mark_base;
        if (self->reservation->roots[i] != old && symbol->binding.reached_count > 0 &&
            old->references > 1 + from_inside) {
            return devsym__blame(
                DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                             "its flexible member changed size, so its struct must "
                             "move, and another symbol points to that; upload them "
                             "together, once earlier calls on them are done"),
                symbol->name);
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__inherit_payloads(devsym__reservation *reservation, devsym__store *store) {
    const devsym__symbols symbols = reservation->symbols;
    heirs self = {reservation, devsym__take_marks(store, symbols.count)};
    bool any_old = false;
    for (size_t i = 0; i < symbols.count; i++) {
        const devsym__binding *old = &symbols.items[i]->binding;
        for (size_t j = 0; j < old->reached_count; j++) {
            old->reached[j]->mark = devsym__max(old->reached[j]->mark, self.mark_base) + 1;
            any_old = true;
        }
    }
    if (!any_old) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(refuse_orphans(&self));
    reservation->predecessors =
        devsym__allocate_zeroed(reservation->payload_count, sizeof *reservation->predecessors);
    if (!reservation->predecessors) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    /* A stale symbol's memory may not have been zeroed, so it starts afresh. */
    for (size_t i = 0; i < symbols.count; i++) {
        if (!symbols.items[i]->is_stale) {
            DEVSYM__TRY(
                offer_by_field(&self, &symbols.items[i]->binding, &reservation->draft.bindings[i]));
        }
    }
    for (size_t i = 0; i < symbols.count; i++) {
        if (!symbols.items[i]->is_stale) {
            offer_by_position(&self, &symbols.items[i]->binding, &reservation->draft.bindings[i]);
        }
    }
    return DEVSYM_OK;
}
