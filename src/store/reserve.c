#include "store/reserve.h"

#include "store/inherit.h"

/* An object whose flexible member changed size needs a new root. */
static devsym_status choose_roots(devsym__reservation *self, devsym__store *store,
                                  const devsym__plan *plan) {
    self->roots = devsym__allocate_zeroed(self->symbols.count, sizeof *self->roots);
    if (!self->roots) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < self->symbols.count; i++) {
        devsym__payload *root = self->symbols.items[i]->root;
        const devsym__region *region = &plan->regions[i];
        if (region->size_bytes == root->size_bytes) {
            self->roots[i] = root;
            self->has_partly_sent |= root->flags & DEVSYM__PAYLOAD_PARTLY_SENT;
            continue;
        }
        DEVSYM__TRY(devsym__create_root(store, region->start, region->size_bytes, region->alignment,
                                        0, &self->roots[i]));
        /* Its flexible member may be an output, or have room above its count. */
        self->roots[i]->flags |= DEVSYM__PAYLOAD_PARTLY_SENT;
        self->has_partly_sent = true;
        DEVSYM__TRY(DEVSYM__PUSH(&self->prelude,
                                 (devsym__move){self->roots[i]->device, 0, region->size_bytes}));
    }
    return DEVSYM_OK;
}

typedef struct {
    devsym__reservation *reservation;
    const devsym__plan *plan;
    devsym__place *places;
    uint16_t flags[DEVSYM__MOST_SHARES]; /* of any of a share's payloads */
} builder;

static void fill_payloads(void *argument, devsym__share share) {
    builder *self = argument;
    devsym__payload_set *set = self->reservation->set;
    const devsym__region *regions = self->plan->regions + self->reservation->symbols.count;
    uint16_t flags = 0;
    for (size_t i = share.begin; i < share.end; i++) {
        /* The tail tells a view just past one payload from a view at the start of the next. */
        set->payloads[i] = (devsym__payload){.host = regions[i].start,
                                             .size_bytes = regions[i].size_bytes,
                                             .set = set,
                                             .tail_bytes = self->plan->has_views,
                                             .alignment = regions[i].alignment,
                                             .flags = regions[i].flags};
        flags |= regions[i].flags;
    }
    self->flags[share.number] = flags;
}

static devsym_status create_payloads(devsym__reservation *self, devsym__store *store,
                                     const devsym__plan *plan) {
    const size_t count = plan->region_count - self->symbols.count;
    self->set = devsym__payload_set_create(count);
    if (!self->set) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    self->payload_count = count;
    builder build = {.reservation = self, .plan = plan};
    devsym__for_shares(store->workers, count, fill_payloads, &build);
    for (size_t i = 0; i < devsym__share_count(count); i++) {
        self->has_partly_sent |= build.flags[i] & DEVSYM__PAYLOAD_PARTLY_SENT;
    }
    return DEVSYM_OK;
}

static devsym__payload *payload_of(const devsym__reservation *self, uint32_t region) {
    return region == DEVSYM__NO_REGION    ? NULL
           : region < self->symbols.count ? self->roots[region]
                                          : &self->set->payloads[region - self->symbols.count];
}

static void fill_places(void *argument, devsym__share share) {
    const builder *self = argument;
    for (size_t i = share.begin; i < share.end; i++) {
        self->places[i] =
            (devsym__place){payload_of(self->reservation, self->plan->edges[i].holder),
                            payload_of(self->reservation, self->plan->edges[i].target)};
    }
}

static devsym_status draft_bindings(devsym__reservation *self, devsym__store *store,
                                    devsym__trace *trace, const devsym__plan *plan) {
    devsym__place *places = devsym__allocate(trace->links.count, sizeof *places);
    if (!places) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    devsym__for_shares(store->workers, trace->links.count, fill_places,
                       &(builder){.reservation = self, .plan = plan, .places = places});
    return self->symbols.count == 1 && !self->symbols.items[0]->adopted
               ? devsym__draft_create_lone(&self->draft, store, trace, places, self->set->payloads,
                                           self->payload_count)
               : devsym__draft_create(&self->draft, store, trace, places, self->roots, NULL);
}

devsym_status devsym__note_shared_fields(devsym__reservation *self, devsym__store *store) {
    const devsym__draft *draft = &self->draft;
    const uint64_t once = devsym__take_marks(store, 1), shared = once + 1;
    bool any_shared = false;
    for (size_t i = 0; draft->count > 1 && i < draft->count; i++) {
        for (size_t j = 0; j < draft->bindings[i].reached_count; j++) {
            devsym__payload *payload = draft->bindings[i].reached[j];
            any_shared |= payload->mark >= once;
            payload->mark = payload->mark >= once ? shared : once;
        }
    }
    for (size_t i = 0; any_shared && i < draft->count; i++) {
        const devsym__binding *binding = &draft->bindings[i];
        for (size_t j = 0; j < binding->shape.link_count; j++) {
            const devsym__link *link = &binding->shape.links[j];
            devsym__payload *holder = binding->places[j].holder;
            if (holder && holder->set == self->set && holder->mark == shared &&
                devsym__opaque_bytes(link)) {
                DEVSYM__TRY(devsym__add_opaque_field(
                    holder,
                    (devsym__field){link->slot - holder->host, (uint32_t)devsym__opaque_bytes(link),
                                    devsym__is_relocated(link)}));
            }
        }
    }
    return DEVSYM_OK;
}

static devsym_status add_zero_fill(devsym__moves *moves, devsym__slabs *slabs, uint64_t start,
                                   uint64_t size_bytes, uint64_t padding_bytes) {
    devsym__move *last = moves->count ? &moves->items[moves->count - 1] : NULL;
    if (last && !last->from && last->to + last->size_bytes == start - padding_bytes &&
        size_bytes > 0 && devsym__share_slab(slabs, last->to, start)) {
        last->size_bytes += padding_bytes + size_bytes;
        return DEVSYM_OK;
    }
    return size_bytes ? DEVSYM__PUSH(moves, (devsym__move){start, 0, size_bytes}) : DEVSYM_OK;
}

static devsym_status write_prelude(devsym__reservation *self, devsym__store *store) {
    for (size_t i = 0; i < self->payload_count; i++) {
        const devsym__payload *payload = &self->set->payloads[i];
        const uint16_t fresh = DEVSYM__PAYLOAD_PARTLY_SENT | DEVSYM__PAYLOAD_OWNS_MEMORY;
        if ((payload->flags & fresh) != fresh) {
            continue;
        }
        const devsym__payload *old = self->predecessors ? self->predecessors[i] : NULL;
        const uint64_t kept_bytes = old ? devsym__min(old->size_bytes, payload->size_bytes) : 0;
        if (old) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->prelude,
                                     (devsym__move){payload->device, old->device, kept_bytes}));
        }
        DEVSYM__TRY(add_zero_fill(&self->prelude, &store->slabs, payload->device + kept_bytes,
                                  payload->size_bytes - kept_bytes, old ? 0 : payload->lead_bytes));
    }
    return DEVSYM_OK;
}

devsym_status devsym__reserve(devsym__reservation *self, devsym__store *store,
                              devsym__symbols symbols, devsym__trace *trace,
                              const devsym__plan *plan) {
    *self = (devsym__reservation){.symbols = symbols};
    DEVSYM__TRY(choose_roots(self, store, plan));
    DEVSYM__TRY(create_payloads(self, store, plan));
    DEVSYM__TRY(draft_bindings(self, store, trace, plan));
    DEVSYM__TRY(devsym__note_shared_fields(self, store));
    DEVSYM__TRY(devsym__inherit_payloads(self, store));
    DEVSYM__TRY(devsym__place_payloads(store, self->set->payloads, self->payload_count));
    return self->has_partly_sent ? write_prelude(self, store) : DEVSYM_OK;
}

typedef struct {
    const devsym__reservation *reservation;
    devsym__totals changes[DEVSYM__MOST_SHARES];
} handover;

static void hand_over(void *argument, devsym__share share) {
    handover *self = argument;
    devsym__totals change = {0, 0};
    for (size_t i = share.begin; i < share.end; i++) {
        devsym__payload *payload = &self->reservation->set->payloads[i];
        if (!(payload->flags & DEVSYM__PAYLOAD_OWNS_MEMORY)) {
            devsym__payload *predecessor = self->reservation->predecessors[i];
            predecessor->flags &= ~DEVSYM__PAYLOAD_OWNS_MEMORY;
            devsym__count_in(&change, predecessor, false);
            payload->flags |= DEVSYM__PAYLOAD_OWNS_MEMORY;
        }
        devsym__count_in(&change, payload, true);
    }
    self->changes[share.number] = change;
}

void devsym__reservation_commit(devsym__reservation *self, devsym__store *store,
                                devsym__leftover *leftovers) {
    handover hand = {.reservation = self};
    devsym__for_shares(store->workers, self->payload_count, hand_over, &hand);
    for (size_t i = 0; i < devsym__share_count(self->payload_count); i++) {
        store->payload_count += hand.changes[i].count;
        store->payload_bytes += hand.changes[i].size_bytes;
    }
    if (self->payload_count > 0) {
        self->set = NULL;
    }
    devsym__draft_commit(&self->draft, store);
    for (size_t i = 0; i < self->symbols.count; i++) {
        devsym__symbol *symbol = self->symbols.items[i];
        devsym__leftover leftover = {symbol->binding, NULL};
        symbol->binding = self->draft.bindings[i];
        if (self->roots[i] != symbol->root) {
            leftover.root = symbol->root;
            symbol->root->set->symbol = NULL;
            symbol->root = self->roots[i];
            symbol->root->set->symbol = symbol;
        }
        devsym__forget_opaque_fields(symbol->root);
        symbol->may_be_recounted = symbol->is_stale = false;
        if (leftovers) {
            leftovers[i] = leftover;
        } else {
            devsym__leftover_drop(store, &leftover);
        }
    }
}

void devsym__reservation_destroy(devsym__reservation *self, devsym__store *store) {
    for (size_t i = 0; self->set && i < self->payload_count; i++) {
        devsym__unplace_payload(store, &self->set->payloads[i]);
        devsym__forget_opaque_fields(&self->set->payloads[i]);
    }
    for (size_t i = 0; self->roots && i < self->symbols.count; i++) {
        if (self->roots[i] && self->roots[i] != self->symbols.items[i]->root) {
            devsym__drop_payload(store, self->roots[i]);
        }
    }
    devsym__draft_destroy(&self->draft);
    free(self->set);
    devsym__recycle(self->roots);
    devsym__recycle(self->predecessors);
    free(self->prelude.items);
    *self = (devsym__reservation){0};
}

void devsym__leftover_drop(devsym__store *store, devsym__leftover *leftover) {
    devsym__binding_drop(store, &leftover->binding);
    if (leftover->root) {
        devsym__drop_payload(store, leftover->root);
        leftover->root = NULL;
    }
}
