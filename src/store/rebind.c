#include "store/rebind.h"

static devsym_status list_fields(const devsym__draft *draft, devsym__index *fields) {
    for (size_t i = 0; i < draft->count; i++) {
        const devsym__binding *binding = &draft->bindings[i];
        for (size_t j = 0; j < binding->shape.link_count; j++) {
            const devsym__payload *holder = binding->places[j].holder;
            if (holder && devsym__opaque_bytes(&binding->shape.links[j])) {
                DEVSYM__TRY(devsym__index_add(
                    fields, devsym__device_address(holder, binding->shape.links[j].slot), 0));
            }
        }
    }
    return DEVSYM__SORT(fields);
}

/* A field may vanish, come back and vanish again, any number of times. */
static devsym_status drop_repeats(devsym__payload *payload) {
    devsym__fields *fields = payload->opaque;
    if (!fields) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(DEVSYM__SORT(fields));
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++) {
        const devsym__field field = fields->items[i];
        if (kept == 0 || fields->items[kept - 1].offset != field.offset ||
            fields->items[kept - 1].size_bytes != field.size_bytes) {
            fields->items[kept++] = field;
        }
    }
    fields->count = kept;
    return DEVSYM_OK;
}

/* Harmless if the draft is never committed: these fields do not travel as bytes now either. */
static devsym_status keep_vanished_opaque(const devsym__symbol *symbol, const devsym__index *fields,
                                          const devsym__index *cleared) {
    const devsym__binding *old = &symbol->binding;
    bool any = false;
    for (size_t i = 0; i < old->shape.link_count; i++) {
        const devsym__link *link = &old->shape.links[i];
        devsym__payload *holder = old->places[i].holder;
        const uint32_t size_bytes = holder ? (uint32_t)devsym__opaque_bytes(link) : 0;
        if (size_bytes && !devsym__index_find(fields, devsym__device_address(holder, link->slot)) &&
            !(cleared && devsym__index_find(cleared, link->slot))) {
            DEVSYM__TRY(devsym__add_opaque_field(
                holder, (devsym__field){link->slot - holder->host, size_bytes,
                                        devsym__is_relocated(link)}));
            any = true;
        }
    }
    for (size_t i = 0; any && i < old->reached_count; i++) {
        DEVSYM__TRY(drop_repeats(old->reached[i]));
    }
    return drop_repeats(symbol->root);
}

devsym_status devsym__redraft(devsym__draft *draft, devsym__store *store, devsym__symbols symbols,
                              devsym__trace *trace, devsym__place *places,
                              const devsym__index *cleared) {
    *draft = (devsym__draft){0};
    devsym__payload **roots = devsym__allocate(symbols.count, sizeof *roots);
    const devsym__binding **old = devsym__allocate(symbols.count, sizeof *old);
    devsym_status status = DEVSYM_ERROR_NO_MEMORY;
    if (roots && old) {
        for (size_t i = 0; i < symbols.count; i++) {
            roots[i] = symbols.items[i]->root;
            old[i] = &symbols.items[i]->binding;
        }
        status = devsym__draft_create(draft, store, trace, places, roots, old);
    } else {
        free(places);
    }
    free(roots);
    free((void *)old);

    devsym__index fields = {0}; /* keyed by device address */
    if (status == DEVSYM_OK) {
        status = list_fields(draft, &fields);
    }
    for (size_t i = 0; i < symbols.count && status == DEVSYM_OK; i++) {
        status = keep_vanished_opaque(symbols.items[i], &fields, cleared);
    }
    free(fields.items);
    return status;
}

void devsym__rebind(devsym__draft *draft, devsym__store *store, devsym__symbols symbols) {
    devsym__draft_commit(draft, store);
    for (size_t i = 0; i < symbols.count; i++) {
        devsym__binding_drop(store, &symbols.items[i]->binding);
        symbols.items[i]->binding = draft->bindings[i];
        symbols.items[i]->may_be_recounted = false;
    }
}
