#include "store/binding.h"

#include "store/symbol.h"

static void free_storage(devsym__binding_storage *storage) {
    devsym__recycle(storage->links);
    devsym__recycle(storage->visits);
    free(storage->details);
    devsym__recycle(storage->places);
    devsym__recycle(storage->reached.items);
    free(storage);
}

void devsym__binding_forget_lookup(devsym__binding *binding) {
    if (binding->lookup) {
        free(binding->lookup->payloads.items);
        free(binding->lookup->writable.items);
        free(binding->lookup->fields.items);
        free(binding->lookup->input_members.items);
        free(binding->lookup->root_links.items);
        free(binding->lookup);
        binding->lookup = NULL;
    }
}

void devsym__binding_drop(devsym__store *store, devsym__binding *binding) {
    if (!binding->storage) {
        return;
    }
    for (size_t i = 0; i < binding->reached_count; i++) {
        devsym__drop_payload(store, binding->reached[i]);
    }
    if (--binding->storage->users == 0) {
        free_storage(binding->storage);
    }
    devsym__binding_forget_lookup(binding);
    *binding = (devsym__binding){0};
}

void devsym__binding_touch(devsym__store *store, devsym__binding *binding) {
    binding->id = ++store->last_binding_id;
    devsym__binding_forget_lookup(binding);
}

static void list_reached(devsym__draft *draft, devsym__store *store,
                         devsym__payload *const *own_roots, const devsym__binding *const *kept) {
    const uint64_t reached_by_any = devsym__take_marks(store, draft->count);
    for (size_t i = 0; kept && i < draft->count; i++) {
        const devsym__binding *binding = &draft->bindings[i];
        for (size_t link = 0; link < binding->shape.link_count; link++) {
            if (binding->places[link].target) {
                binding->places[link].target->mark = reached_by_any;
            }
        }
    }
    devsym__payload **next = draft->storage->reached.items;
    for (size_t i = 0; i < draft->count; i++) {
        devsym__binding *binding = &draft->bindings[i];
        const uint64_t reached_by_this = reached_by_any + 1 + i;
        binding->reached = next;
        for (size_t link = 0; link < binding->shape.link_count; link++) {
            devsym__payload *target = binding->places[link].target;
            if (target && target->mark != reached_by_this && target != own_roots[i]) {
                target->mark = reached_by_this;
                *next++ = target;
            }
        }
        /* This takes the room of the foreign link, which has no target. */
        const devsym__symbol *symbol = own_roots[i]->set->symbol;
        if (!kept && symbol && symbol->adopted) {
            *next++ = symbol->adopted;
        }
        /* A kernel may still hold what it unlinked, so that stays until the next upload. */
        for (size_t old = 0; kept && old < kept[i]->reached_count; old++) {
            if (kept[i]->reached[old]->mark < reached_by_any) {
                *next++ = kept[i]->reached[old];
            }
        }
        binding->reached_count = (size_t)(next - binding->reached);
    }
}

static devsym_status take_records(devsym__draft *draft, devsym__trace *trace, devsym__place *places,
                                  size_t most_reached) {
    *draft = (devsym__draft){.storage = devsym__allocate_zeroed(1, sizeof *draft->storage)};
    if (!draft->storage) {
        free(places);
        return DEVSYM_ERROR_NO_MEMORY;
    }
    *draft->storage = (devsym__binding_storage){.links = trace->links.items,
                                                .visits = trace->visits.items,
                                                .details = trace->details.items,
                                                .places = places};
    trace->links.items = NULL;
    trace->visits.items = NULL;
    trace->details.items = NULL;

    DEVSYM__TRY(DEVSYM__RESERVE(&draft->storage->reached, most_reached));
    draft->bindings = devsym__allocate(trace->roots.count, sizeof *draft->bindings);
    if (!draft->bindings) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    draft->count = trace->roots.count;
    for (size_t i = 0; i < draft->count; i++) {
        const devsym__shape shape = trace->roots.items[i].shape;
        draft->bindings[i] = (devsym__binding){0, shape, places, NULL, 0, draft->storage, NULL};
        places += shape.link_count;
    }
    return DEVSYM_OK;
}

devsym_status devsym__draft_create(devsym__draft *draft, devsym__store *store, devsym__trace *trace,
                                   devsym__place *places, devsym__payload *const *own_roots,
                                   const devsym__binding *const *kept) {
    size_t most_reached = trace->links.count;
    for (size_t i = 0; kept && i < trace->roots.count; i++) {
        most_reached += kept[i]->reached_count;
    }
    DEVSYM__TRY(take_records(draft, trace, places, most_reached));
    list_reached(draft, store, own_roots, kept);
    return DEVSYM_OK;
}

typedef struct {
    devsym__payload **reached, *payloads;
} listing;

static void list_share(void *argument, devsym__share share) {
    const listing *self = argument;
    for (size_t i = share.begin; i < share.end; i++) {
        self->reached[i] = &self->payloads[i];
    }
}

devsym_status devsym__draft_create_lone(devsym__draft *draft, devsym__store *store,
                                        devsym__trace *trace, devsym__place *places,
                                        devsym__payload *payloads, size_t payload_count) {
    DEVSYM__TRY(take_records(draft, trace, places, payload_count));
    draft->bindings->reached = draft->storage->reached.items;
    draft->bindings->reached_count = payload_count;
    devsym__for_shares(store->workers, payload_count, list_share,
                       &(listing){draft->bindings->reached, payloads});
    return DEVSYM_OK;
}

static void take_references(void *reached, devsym__share share) {
    for (size_t i = share.begin; i < share.end; i++) {
        ((devsym__payload **)reached)[i]->references++;
    }
}

void devsym__draft_commit(devsym__draft *draft, devsym__store *store) {
    for (size_t i = 0; i < draft->count; i++) {
        devsym__binding *binding = &draft->bindings[i];
        binding->id = ++store->last_binding_id;
        devsym__for_shares(store->workers, binding->reached_count, take_references,
                           binding->reached);
    }
    draft->storage->users = draft->count;
    draft->storage = NULL;
}

void devsym__draft_destroy(devsym__draft *draft) {
    if (draft->storage) {
        free_storage(draft->storage);
    }
    devsym__recycle(draft->bindings);
    *draft = (devsym__draft){0};
}
