/* The life of a mapping: its members come and go, and its shapes are cached and dropped. */
#include "transfer/mapping.h"

#include <utlist.h>

/* ---- Parties -------------------------------------------------------------------------------- */

devsym_status devsym__find_parties(devsym__engine *engine, devsym__symbols symbols) {
    devsym__parties *parties = &engine->parties;
    const uint64_t mark = ++engine->last_id;
    parties->count = engine->party_symbols.count = 0;
    DEVSYM__TRY(DEVSYM__RESERVE(parties, symbols.count));
    for (size_t i = 0; i < symbols.count; i++) {
        devsym__mapping *mapping = symbols.items[i]->mapping;
        if (mapping && mapping->mark == mark) {
            parties->items[mapping->number].symbols.count++;
            continue;
        }
        if (mapping) {
            mapping->mark = mark;
            mapping->number = parties->count;
        }
        parties->items[parties->count++] = devsym__party_of(&symbols.items[i]);
    }
    if (parties->count == symbols.count) {
        return DEVSYM_OK;
    }
    /* Each party's symbols must lie side by side. */
    DEVSYM__TRY(DEVSYM__RESERVE(&engine->party_symbols, symbols.count));
    devsym__symbol **const sorted = engine->party_symbols.items;
    size_t first = 0;
    DEVSYM__EACH(party, parties) {
        if (party->mapping) {
            const size_t count = party->symbols.count;
            party->symbols = (devsym__symbols){sorted + first, 0};
            first += count;
        }
    }
    for (size_t i = 0; i < symbols.count; i++) {
        if (symbols.items[i]->mapping) {
            devsym__symbols *own = &parties->items[symbols.items[i]->mapping->number].symbols;
            sorted[(size_t)(own->items - sorted) + own->count++] = symbols.items[i];
        }
    }
    return DEVSYM_OK;
}

/* ---- Shapes --------------------------------------------------------------------------------- */

static bool is_current(const devsym__root *root) {
    const devsym__symbol *symbol = root->symbol;
    return root->address == symbol->host && root->type == symbol->type &&
           root->context == symbol->context && root->is_const == symbol->is_input;
}

devsym__shape *devsym__cached_shape(devsym__party party) {
    const bool has_company = party.symbols.count > 1;
    devsym__shape *shape = party.mapping->is_as_uploaded && devsym__is_whole(party)
                               ? &party.mapping->uploaded
                               : party.symbols.items[0]->shapes[has_company];
    bool is_theirs = shape && shape->tape.roots.count == party.symbols.count;
    for (size_t i = 0; is_theirs && i < party.symbols.count; i++) {
        is_theirs = (shape->is_upload || party.symbols.items[i]->shapes[has_company] == shape) &&
                    is_current(&shape->tape.roots.items[i]);
    }
    return is_theirs ? shape : NULL;
}

static void drop_shapes(devsym__mapping *mapping) {
    for (devsym__shape *shape = mapping->shapes, *next; shape; shape = next) {
        next = shape->next;
        DEVSYM__EACH(root, &shape->tape.roots) {
            root->symbol->shapes[0] = root->symbol->shapes[1] = NULL;
        }
        devsym__shape_destroy(shape);
        free(shape);
    }
    mapping->shapes = NULL;
    mapping->cached_entry_count = 0;
}

/* Many sharers of one mesh would otherwise each keep a tape of it. */
void devsym__keep_shape(devsym__mapping *mapping, devsym__shape *shape) {
    enum {
        ENTRIES_FOR_EACH_RECORD = 4
    };
    if (mapping->cached_entry_count >
        ENTRIES_FOR_EACH_RECORD * (mapping->table.records.count + mapping->members.count)) {
        drop_shapes(mapping);
    }
    LL_PREPEND(mapping->shapes, shape);
    mapping->cached_entry_count += shape->tape.entries.count;
    DEVSYM__EACH(root, &shape->tape.roots) {
        root->symbol->shapes[shape->tape.roots.count > 1] = shape;
    }
}

/* The upload's tape stays for as long as it stands for the records. */
void devsym__forget_shapes(devsym__mapping *mapping) {
    drop_shapes(mapping);
    mapping->is_as_uploaded = false;
    if (mapping->has_records) {
        devsym__shape_destroy(&mapping->uploaded);
    }
}

void devsym__touch(devsym__mapping *mapping) {
    devsym__forget_shapes(mapping);
    free(mapping->sharing);
    mapping->sharing = NULL;
}

/* ---- Members -------------------------------------------------------------------------------- */

devsym__mapping *devsym__mapping_create(devsym__engine *engine) {
    devsym__mapping *mapping = devsym__allocate_zeroed(1, sizeof *mapping);
    if (mapping) {
        mapping->uploaded.id = ++engine->last_id;
        mapping->uploaded.table = &mapping->table;
        mapping->uploaded.is_upload = true;
    }
    return mapping;
}

void devsym__attach(devsym__mapping *mapping, devsym__symbols symbols) {
    DEVSYM__EACH(symbol, &symbols) {
        (*symbol)->mapping = mapping;
        (*symbol)->member = mapping->members.count;
        mapping->members.items[mapping->members.count++] = *symbol;
    }
}

void devsym__leave_over(devsym__engine *engine, devsym__payload *payload,
                        devsym__payloads *leftovers) {
    if (payload && leftovers && payload->references == 1) {
        leftovers->items[leftovers->count++] = payload;
    } else {
        devsym__drop_payload(&engine->pool, payload);
    }
}

static void let_go_of(devsym__engine *engine, devsym__pair *item, devsym__payloads *leftovers) {
    devsym__payload *payload = (devsym__payload *)item->value;
    if (payload && payload->exports > 0) {
        devsym__count_payload(&engine->pool, payload, true);
    }
    devsym__leave_over(engine, payload, leftovers);
    item->value = 0;
}

void devsym__mapping_destroy(devsym__engine *engine, devsym__mapping *mapping) {
    if (!mapping) {
        return;
    }
    DEVSYM__EACH(item, &mapping->table.payloads) {
        devsym__drop_payload(&engine->pool, (devsym__payload *)item->value);
    }
    drop_shapes(mapping);
    devsym__shape_destroy(&mapping->uploaded);
    devsym__table_destroy(&mapping->table);
    free(mapping->sharing);
    free(mapping->members.items);
    free(mapping->loose.items);
    free(mapping);
}

static void uncount(devsym__engine *engine, devsym__mapping *mapping, uint64_t block_count,
                    uint64_t size_bytes) {
    mapping->block_count -= block_count;
    mapping->block_bytes -= size_bytes;
    engine->pool.block_count -= block_count;
    engine->pool.block_bytes -= size_bytes;
}

static void drop_unshared(devsym__engine *engine, devsym__party party,
                          devsym__payloads *leftovers) {
    devsym__table *table = &party.mapping->table;
    size_t count;
    const uint32_t *numbers = devsym__find_unshared(party, true, &count);
    for (size_t i = party.symbols.count; i < count; i++) {
        devsym__block *block = &table->blocks.items[numbers[i]];
        devsym__pair *item = &table->payloads.items[DEVSYM__FLOOR(&table->payloads, block->device)];
        block->flags |= DEVSYM__BLOCK_DEAD;
        uncount(engine, party.mapping, 1, block->size_bytes);
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a live block has its payload
        if (!((const devsym__payload *)item->value)->is_packed) {
            let_go_of(engine, item, leftovers);
        }
    }
}

void devsym__leave(devsym__engine *engine, devsym__party party, devsym__payloads *leftovers) {
    devsym__mapping *mapping = party.mapping;
    if (!mapping) {
        return;
    }
    if (devsym__is_whole(party)) {
        DEVSYM__EACH(symbol, &mapping->members) {
            (*symbol)->mapping = NULL;
        }
        uncount(engine, mapping, mapping->block_count, mapping->block_bytes);
        DEVSYM__EACH(item, &mapping->table.payloads) {
            let_go_of(engine, item, leftovers);
        }
        devsym__mapping_destroy(engine, mapping);
        return;
    }
    DEVSYM__QUIETLY(devsym__prepare_sharing(engine, party));
    if (mapping->sharing) {
        drop_unshared(engine, party, leftovers);
    }
    devsym__forget_shapes(mapping);
    mapping->has_lost_members = true;
    for (size_t i = 0, hint = 0; i < party.symbols.count; i++) {
        devsym__symbol *symbol = party.symbols.items[i];
        devsym__symbol *last = mapping->members.items[--mapping->members.count];
        last->member = symbol->member;
        mapping->members.items[last->member] = last;
        symbol->mapping = NULL;
        devsym__block_at(&mapping->table.blocks, symbol->root->content.start, &hint)->flags |=
            DEVSYM__BLOCK_OUTSIDE;
    }
}

/* Whether a symbol that is not in the call may point to its struct. */
static bool is_pointed_to(const devsym__engine *engine, const devsym__symbol *symbol) {
    const devsym__mapping *mapping = symbol->mapping;
    bool has_others = false;
    for (size_t i = 0; mapping->members.count > 1 && i < engine->parties.count; i++) {
        has_others |= engine->parties.items[i].mapping == mapping &&
                      !devsym__is_whole(engine->parties.items[i]);
    }
    for (size_t i = 0; has_others && i < mapping->table.records.count; i++) {
        const devsym__record *record = &mapping->table.records.items[i];
        if ((record->roles & DEVSYM__ROLE_POINTER) &&
            record->start - symbol->root->content.start < symbol->root->content.size_bytes) {
            return true;
        }
    }
    return symbol->root->references > 2;
}

devsym_status devsym__check_resize(devsym__engine *engine, const devsym__symbol *symbol) {
    if (symbol->has_fixed_address) {
        return devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_SHAPE,
                                          "its flexible member changed size, so its device address "
                                          "would change; use devsym_free and DEVSYM_TO_DEVICE"),
                             symbol->name);
    }
    if (!symbol->mapping || !is_pointed_to(engine, symbol)) {
        return DEVSYM_OK;
    }
    /* The old struct would stay for the other symbol, but not the arrays that it points to. */
    DEVSYM__TRY(devsym__need_records(engine, symbol->mapping));
    const devsym__block own = {symbol->root->content.start, 0, symbol->root->content.size_bytes, 0,
                               0};
    DEVSYM__EACH_RECORD_IN(record, &symbol->mapping->table.records, &own) {
        if ((record->roles & DEVSYM__ROLE_POINTER) && record->start &&
            record->start - own.device > own.size_bytes) {
            return devsym__blame(
                DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                             "its flexible member changed size, so its struct must move, and "
                             "another symbol points to that; upload them together"),
                symbol->name);
        }
    }
    return DEVSYM_OK;
}

/* ---- Other tables --------------------------------------------------------------------------- */

void devsym__set_table(devsym__engine *engine, devsym__mapping *mapping, devsym__table *table) {
    DEVSYM__EACH(item, &table->payloads) {
        ((devsym__payload *)item->value)->references++;
    }
    mapping->has_records = true;
    devsym__touch(mapping);
    DEVSYM__EACH(item, &mapping->table.payloads) {
        let_go_of(engine, item, NULL);
    }
    devsym__table_destroy(&mapping->table);
    mapping->table = *table;
    *table = (devsym__table){0};
    uncount(engine, mapping, mapping->block_count, mapping->block_bytes);
    DEVSYM__EACH(block, &mapping->table.blocks) {
        if (!(block->flags & DEVSYM__BLOCK_ROOT)) {
            uncount(engine, mapping, -(uint64_t)1, -(uint64_t)block->size_bytes);
        }
    }
    DEVSYM__EACH(item, &mapping->table.payloads) {
        devsym__count_payload(&engine->pool, (devsym__payload *)item->value, false);
    }
}

devsym_status devsym__join_loose(const devsym__party *parties, size_t count, devsym__index *loose) {
    for (const devsym__party *party = parties; party < parties + count; party++) {
        DEVSYM__TRY(
            DEVSYM__APPEND(loose, party->mapping->loose.items, party->mapping->loose.count));
    }
    return DEVSYM__SORT(loose);
}

devsym_status devsym__merge(devsym__engine *engine, const devsym__party *parties, size_t count) {
    devsym__mapping *const first = parties->mapping;
    DEVSYM__SCOPED devsym__parties wholes = {0};
    DEVSYM__SCOPED_SURVEY joined = {0};
    DEVSYM__SCOPED devsym__index loose = {0};
    size_t member_count = 0;
    for (size_t i = 0; i < count; i++) {
        member_count += parties[i].mapping->members.count;
    }
    DEVSYM__TRY(DEVSYM__RESERVE(&first->members, member_count));
    for (size_t i = 0; i < count; i++) {
        DEVSYM__TRY(DEVSYM__PUSH(&wholes, devsym__all_of(parties[i].mapping)));
    }
    DEVSYM__TRY(devsym__take_survey(engine, wholes.items, count, DEVSYM__TO_CHANGE, &joined));
    DEVSYM__TRY(devsym__join_loose(parties, count, &loose));
    DEVSYM__EXCHANGE(&first->loose, &loose);
    devsym__set_table(engine, first, &joined.own);
    first->has_lost_members = false;
    for (size_t i = 1; i < count; i++) {
        devsym__mapping *other = parties[i].mapping;
        devsym__attach(first, DEVSYM__SYMBOLS_IN(&other->members));
        first->roles |= other->roles;
        first->has_separate_copies |= other->has_separate_copies || other->upload != first->upload;
        first->was_restored |= other->was_restored;
        first->is_unbound |= other->is_unbound;
        uncount(engine, other, other->block_count, other->block_bytes);
        devsym__mapping_destroy(engine, other);
    }
    return DEVSYM_OK;
}
