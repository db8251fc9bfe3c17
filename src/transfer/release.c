/* A symbol's struct changes hands, and its life on the device ends. */
#include "transfer/loose.h"
#include "transfer/send.h"
#include "transfer/transfer.h"

devsym_status devsym__rebind(devsym__engine *engine, devsym__symbol *symbol, uint64_t host,
                             bool is_other_type) {
    devsym__mapping *mapping = symbol->mapping;
    if (mapping && (host != symbol->host || is_other_type)) {
        DEVSYM__TRY(devsym__need_records(engine, mapping));
        DEVSYM__SCOPED devsym__index loose = {0};
        const devsym__range old = {symbol->host, symbol->type->size_bytes};
        DEVSYM__TRY(devsym__relocate_loose(mapping, old, host, false, &loose));
        DEVSYM__EXCHANGE(&mapping->loose, &loose);
        devsym__touch(mapping);
        devsym__clear_indexes(&mapping->table);
        devsym__block_at(&mapping->table.blocks, symbol->root->content.start, NULL)->host = host;
        mapping->has_separate_copies = true;
    }
    symbol->host = host;
    return DEVSYM_OK;
}

void devsym__set_context(devsym__engine *engine, devsym__symbol *symbol, const void *context) {
    symbol->context = context;
    /* A built type's context names read-only memory, and so what a download writes. */
    if (symbol->mapping && devsym__as_built(symbol->type)) {
        symbol->mapping->uploaded.protection = ++engine->last_id;
        for (devsym__shape *shape = symbol->mapping->shapes; shape; shape = shape->next) {
            shape->protection = engine->last_id;
        }
    }
}

void devsym__set_root(devsym__engine *engine, devsym__symbol *symbol, devsym__payload *root,
                      devsym__payloads *leftovers) {
    if (root != symbol->root) {
        root->references++;
        root->symbol = symbol;
        symbol->root->symbol = NULL;
        devsym__leave_over(engine, symbol->root, leftovers);
        symbol->root = root;
    }
}

/* A global that devsym never wrote still has the program's own value. An object matters only if
 * another symbol may point to it. */
static bool needs_zeroing(const devsym__symbol *symbol) {
    const devsym__global *global = symbol->root->variable.global;
    if (global) {
        return (symbol->was_written || symbol->is_stale) && !symbol->is_unloaded &&
               !devsym__has_shut_down(global);
    }
    return symbol->mapping && (symbol->mapping->members.count > 1 || symbol->root->references > 2);
}

static void write_zeros(const void *unused, const devsym__task *task) {
    (void)unused;
    memset((void *)(task->base + task->start), 0, task->end - task->start);
}

static devsym_status list_roots(devsym__symbols symbols, devsym__segments *segments,
                                uint64_t *size_bytes) {
    enum {
        VECTOR_BYTES = 16
    };
    for (size_t i = 0; i < symbols.count; i++) {
        const devsym__payload *root = symbols.items[i]->root;
        if (needs_zeroing(symbols.items[i])) {
            const uint64_t offset =
                devsym__align_like(*size_bytes, root->content.start, VECTOR_BYTES);
            DEVSYM__TRY(DEVSYM__PUSH(segments, devsym__segment_of(root, offset, root->content)));
            *size_bytes = offset + root->content.size_bytes;
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__zero_roots(devsym__engine *engine, devsym__symbols symbols,
                                 devsym__pending *pending) {
    DEVSYM__SCOPED devsym__segments segments = {0};
    devsym__copy_list list = {.copy = write_zeros};
    DEVSYM__TRY(list_roots(symbols, &segments, &list.size_bytes));
    const devsym__sending sending = {.symbols = symbols, .segments = &segments, .list = &list};
    return pending || segments.count > 0 ? devsym__send(engine, &sending, pending) : DEVSYM_OK;
}

devsym_status devsym__zero_root(devsym__engine *engine, const devsym__symbol *symbol) {
    if (needs_zeroing(symbol)) {
        const devsym__range device = symbol->root->content;
        DEVSYM__TRY(devsym__device_zero(&engine->device, device.start, device.size_bytes, NULL));
    }
    return devsym__transport_wait(&engine->transport, NULL);
}

devsym_status devsym__prepare_release(devsym__engine *engine, devsym__symbols symbols) {
    DEVSYM__TRY(devsym__find_parties(engine, symbols));
    DEVSYM__EACH(party, &engine->parties) {
        DEVSYM__TRY(devsym__prepare_sharing(engine, *party));
    }
    return DEVSYM_OK;
}

/* A mapping that loses all its members at once need not work out what each of them shares. */
static void leave_mappings(devsym__engine *engine, devsym__symbols symbols) {
    const uint64_t mark = ++engine->last_id;
    for (size_t i = 0; i < symbols.count; i++) {
        devsym__mapping *mapping = symbols.items[i]->mapping;
        if (mapping && symbols.items[i]->holds == 0) {
            mapping->number = mapping->mark == mark ? mapping->number + 1 : 1;
            mapping->mark = mark;
        }
    }
    for (size_t i = 0; i < symbols.count; i++) {
        devsym__mapping *mapping = symbols.items[i]->mapping;
        if (mapping && symbols.items[i]->holds == 0) {
            const devsym__symbols all = {mapping->members.items, mapping->members.count};
            const bool are_all = mapping->number-- == all.count;
            devsym__leave(engine,
                          are_all ? (devsym__party){mapping, all}
                                  : devsym__party_of(&symbols.items[i]),
                          NULL);
        }
    }
}

void devsym__let_go(devsym__engine *engine, devsym__symbols symbols) {
    for (size_t i = 0; i < symbols.count; i++) {
        symbols.items[i]->holds--;
    }
    leave_mappings(engine, symbols);
    for (size_t i = 0; i < symbols.count; i++) {
        devsym__symbol *symbol = symbols.items[i];
        if (symbol->holds > 0) {
            continue;
        }
        devsym__note_pointers(engine, symbol, 0);
        devsym__return_loans(engine, symbol, false, NULL);
        devsym__drop_payload(&engine->pool, symbol->sent.payload);
        symbol->root->symbol = NULL;
        symbol->root->variable.global = NULL;
        devsym__drop_payload(&engine->pool, symbol->root);
        free(symbol->own_memory);
        free(symbol);
    }
}
