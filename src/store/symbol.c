#include "store/symbol.h"

devsym_status devsym__check_state(const devsym__symbol *symbol, bool needs_contents) {
    const char *obstacle = NULL;
    if (symbol->is_unloaded) {
        obstacle = "the code that defines its global was unloaded; release it";
    } else if (symbol->awaits_delivery) {
        obstacle = "a download is pending; call devsym_wait on its stream first";
    } else if (needs_contents && symbol->is_stale) {
        obstacle = "it is stale, because the device failed during a transfer; upload it again";
    } else if (needs_contents && !symbol->binding.id) {
        obstacle = "it has not been uploaded; upload it first";
    }
    return obstacle ? devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_STATE, "%s", obstacle), symbol->name)
                    : DEVSYM_OK;
}

devsym_status devsym__refuse_adopted(const devsym__symbol *symbol) {
    return symbol->adopted ? devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                                                        "its elements are adopted, and only their "
                                                        "owner moves them; leave it out, or "
                                                        "devsym_copy it to another symbol"),
                                           symbol->name)
                           : DEVSYM_OK;
}

devsym_status devsym__trace_symbols(devsym__trace *trace, devsym__symbols symbols,
                                    uint64_t max_links) {
    *trace = (devsym__trace){.max_links = max_links};
    DEVSYM__TRY(devsym__roots_create(&trace->roots, symbols.count));
    for (size_t i = 0; i < symbols.count; i++) {
        trace->roots.items[i] = devsym__root_of(symbols.items[i]);
    }
    return DEVSYM_OK;
}

static devsym_status index_payload(devsym__lookup *lookup, devsym__payload *payload) {
    for (size_t i = 0; payload->opaque && i < payload->opaque->count; i++) {
        const devsym__field field = payload->opaque->items[i];
        DEVSYM__TRY(
            devsym__index_add(&lookup->fields, payload->host + field.offset, field.size_bytes));
    }
    return payload->flags & (DEVSYM__PAYLOAD_ROOT | DEVSYM__PAYLOAD_SCRATCH)
               ? DEVSYM_OK
               : devsym__index_add(&lookup->payloads, payload->host, (uint64_t)payload);
}

static devsym_status index_link(devsym__lookup *lookup, const devsym__symbol *symbol,
                                size_t index) {
    const devsym__binding *binding = &symbol->binding;
    const devsym__link *link = &binding->shape.links[index];
    const devsym__reach reach = devsym__reach_of(binding->shape.details, link);
    if (binding->places[index].holder && devsym__opaque_bytes(link)) {
        DEVSYM__TRY(devsym__index_add(&lookup->fields, link->slot, devsym__opaque_bytes(link)));
        if (binding->places[index].holder == symbol->root) {
            DEVSYM__TRY(devsym__index_add(&lookup->root_links, link->slot, index));
        }
    }
    if (devsym__is_input_member(link)) {
        return devsym__index_add(&lookup->input_members, link->slot, link->site->element_bytes);
    }
    return reach.capacity_bytes && devsym__is_writable(link) && !devsym__is_scratch(link)
               ? devsym__index_add(&lookup->writable, reach.start, reach.capacity_bytes)
               : DEVSYM_OK;
}

static devsym_status fill_lookup(devsym__lookup *lookup, const devsym__symbol *symbol) {
    DEVSYM__TRY(index_payload(lookup, symbol->root));
    DEVSYM__TRY(devsym__index_add(&lookup->writable, symbol->root->host, symbol->type->size_bytes));
    for (size_t i = 0; i < symbol->binding.reached_count; i++) {
        DEVSYM__TRY(index_payload(lookup, symbol->binding.reached[i]));
    }
    for (size_t i = 0; i < symbol->binding.shape.link_count; i++) {
        DEVSYM__TRY(index_link(lookup, symbol, i));
    }
    DEVSYM__TRY(DEVSYM__SORT(&lookup->payloads));
    DEVSYM__TRY(devsym__join_ranges(&lookup->writable));
    DEVSYM__TRY(devsym__join_ranges(&lookup->input_members));
    return devsym__join_ranges(&lookup->fields);
}

devsym_status devsym__build_lookup(devsym__symbol *symbol) {
    if (symbol->binding.lookup) {
        return DEVSYM_OK;
    }
    devsym__lookup *lookup = devsym__allocate_zeroed(1, sizeof *lookup);
    if (!lookup) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    const devsym_status status = fill_lookup(lookup, symbol);
    symbol->binding.lookup = lookup;
    if (status != DEVSYM_OK) {
        devsym__binding_forget_lookup(&symbol->binding);
    }
    return status;
}

static bool covers(const devsym__payload *payload, uint64_t host, uint64_t size_bytes) {
    return size_bytes <= payload->size_bytes &&
           host - payload->host <= payload->size_bytes - size_bytes;
}

devsym__payload *devsym__payload_at(const devsym__symbol *symbol, uint64_t host,
                                    uint64_t size_bytes) {
    if (covers(symbol->root, host, devsym__max(size_bytes, 1))) {
        return symbol->root;
    }
    const devsym__entry *entry = devsym__index_floor(&symbol->binding.lookup->payloads, host);
    if (entry && covers((devsym__payload *)entry->value, host, size_bytes)) {
        return (devsym__payload *)entry->value;
    }
    return covers(symbol->root, host, size_bytes) ? symbol->root : NULL;
}
