/* The first and last steps of a restore: choosing the symbols, and the commit. */
#include "snapshot/restore.h"

#include "snapshot/data.h"
#include "snapshot/snapshot.h"
#include "snapshot/types.h"

/* ---- Choosing ------------------------------------------------------------------------------- */

static devsym_status choose_symbol(devsym__restorer *self, devsym__symbol *symbol,
                                   devsym__chosen chosen) {
    DEVSYM__TRY(devsym__check_state(symbol, false));
    DEVSYM__TRY(devsym__refuse_adopted(symbol));
    const devsym__root root = devsym__root_of(symbol);
    DEVSYM__TRY(
        devsym__blame(devsym__compare_type(&self->directory, chosen.record, &root), symbol->name));
    DEVSYM__TRY(DEVSYM__PUSH(&self->symbols, symbol));
    return DEVSYM__PUSH(&self->chosen, chosen);
}

static devsym_status index_symbols(devsym__symbols symbols, devsym__index *index) {
    index->count = 0;
    for (size_t i = 0; i < symbols.count; i++) {
        DEVSYM__TRY(devsym__index_add(index, (uint64_t)symbols.items[i], i));
    }
    return DEVSYM__SORT(index);
}

/* No symbol `asked` for means all in the snapshot.  */
static devsym_status choose(devsym__restorer *self, const devsym_registry *registry,
                            devsym__symbols asked) {
    DEVSYM__SCOPED devsym__index index = {0};
    const char *medium = self->stream->medium->name;
    DEVSYM__TRY(index_symbols(asked, &index));
    for (devsym__chosen chosen = {0}; chosen.record < self->directory.symbols.count;
         chosen.record++) {
        const devsym__symbol_record *record = &self->directory.symbols.items[chosen.record];
        const char *name = devsym__name_in(&self->directory, record->name);
        devsym__symbol *symbol = devsym__look_up(registry, name);
        if (!symbol && asked.count == 0) {
            devsym__set_cause("%s holds this symbol, but it is not registered; register it, or "
                              "list the symbols to restore",
                              medium);
            return devsym__blame(DEVSYM_ERROR_NOT_FOUND, name);
        }
        if (symbol && (asked.count == 0 || devsym__index_find(&index, (uint64_t)symbol))) {
            DEVSYM__TRY(choose_symbol(self, symbol, chosen));
        }
        chosen.first_field += record->field_count;
        chosen.first_pointer += record->pointer_count;
    }
    DEVSYM__TRY(index_symbols(DEVSYM__SYMBOLS_IN(&self->symbols), &index));
    for (size_t i = 1; i < index.count; i++) {
        if (index.items[i].key == index.items[i - 1].key) {
            return DEVSYM__DAMAGED(self->stream, "it holds \"%s\" twice",
                                   self->symbols.items[index.items[i].value]->name);
        }
    }
    for (size_t i = 0; i < asked.count; i++) {
        if (!devsym__index_find(&index, (uint64_t)asked.items[i])) {
            devsym__set_cause("%s does not hold this symbol", medium);
            return devsym__blame(DEVSYM_ERROR_NOT_FOUND, asked.items[i]->name);
        }
    }
    return DEVSYM_OK;
}

/* ---- The commit ----------------------------------------------------------------------------- */

/* A bound mapping stands for the host memory of all the old ones. But it shares no device memory
 * with symbols outside the restore, so it counts as an upload of its own. */
static void inherit_history(const devsym__restorer *self, devsym__mapping *mapping) {
    const devsym__parties *parties = &self->engine->parties;
    mapping->upload = ++self->engine->last_id;
    mapping->has_separate_copies = !self->is_bound;
    for (const devsym__party *party = parties->items;
         self->is_bound && party < parties->items + parties->count; party++) {
        mapping->roles |= party->mapping->roles;
        mapping->has_separate_copies |= party->mapping->has_separate_copies ||
                                        party->mapping->upload != parties->items->mapping->upload;
        mapping->has_lost_members |= party->mapping->has_lost_members || !devsym__is_whole(*party);
    }
    mapping->roles |= self->roles;
    mapping->is_unbound = !self->is_bound;
    mapping->was_restored = true;
}

static void settle(devsym__restorer *self, size_t number) {
    devsym__symbol *symbol = self->symbols.items[number];
    const devsym__table *table = &symbol->mapping->table;
    const uint64_t device = self->finals.items[devsym__block_number(
        &self->loaded.blocks, self->chosen.items[number].stand_in, NULL)];
    devsym__set_root(self->engine, symbol, devsym__payload_at(table, device), NULL);
    devsym__return_loans(self->engine, symbol, false, NULL);
    symbol->is_stale = symbol->may_have_lent = false;
    symbol->was_written = true;
    uint32_t element_sizes = 0;
    DEVSYM__EACH_RECORD_IN(record, &table->records,
                           (&(devsym__block){device, 0, symbol->type->size_bytes, 0, 0})) {
        element_sizes |=
            devsym__is_owner(record->roles) ? devsym__size_bit(record->site->element_bytes) : 0;
    }
    devsym__note_pointers(self->engine, symbol, devsym__is_global(symbol) ? element_sizes : 0);
}

static devsym_status commit(devsym__restorer *self, devsym__mapping **mapping) {
    devsym__engine *engine = self->engine;
    const devsym__symbols symbols = {self->symbols.items, self->symbols.count};
    const devsym_status status =
        devsym__move_on_device(engine, devsym__device_batch(&self->foreign, 0, DEVSYM__DOWN),
                               devsym__device_batch(&self->copies, 0, DEVSYM__UP));
    if (status != DEVSYM_OK) {
        devsym__mark_stale(symbols);
        return status;
    }
    inherit_history(self, *mapping);
    devsym__set_table(engine, *mapping, &self->table);
    DEVSYM__EACH(party, &engine->parties) {
        devsym__leave(engine, *party, NULL);
    }
    devsym__attach(*mapping, symbols);
    *mapping = NULL;
    for (size_t i = 0; i < symbols.count; i++) {
        settle(self, i);
    }
    return DEVSYM_OK;
}

/* The caller destroys the mapping if it is left. */
static devsym_status restore(devsym__restorer *self, const devsym_registry *registry,
                             devsym__symbols asked, devsym__mapping **mapping) {
    devsym__engine *engine = self->engine;
    DEVSYM__TRY(devsym__refuse_capture(&engine->transport, NULL));
    /* Earlier work in the default stream may still be filling the caller's buffer. */
    DEVSYM__TRY(devsym__transport_wait(&engine->transport, NULL));
    DEVSYM__TRY(
        devsym__directory_read(&self->directory, self->stream, engine->tracing.max_statements));
    DEVSYM__TRY(choose(self, registry, asked));
    DEVSYM__TRY(devsym__load(self));
    DEVSYM__TRY(devsym__validate(self));
    const devsym__symbols symbols = {self->symbols.items, self->symbols.count};
    DEVSYM__TRY(devsym__order_after_pending(engine, symbols, NULL));
    DEVSYM__TRY(devsym__lend_exchanged(engine, symbols));
    DEVSYM__TRY(devsym__prepare_release(engine, symbols));
    DEVSYM__TRY(devsym__bind_restored(self));
    *mapping = devsym__mapping_create(engine);
    DEVSYM__TRY(*mapping ? DEVSYM__RESERVE(&(*mapping)->members, symbols.count)
                         : DEVSYM_ERROR_NO_MEMORY);
    if (self->is_bound) {
        DEVSYM__TRY(
            devsym__join_loose(engine->parties.items, engine->parties.count, &(*mapping)->loose));
    }
    DEVSYM__TRY(devsym__byte_stream_finish(self->stream));
    return commit(self, mapping);
}

devsym_status devsym__restore(devsym_registry *registry, const char *const *names, size_t count,
                              devsym__byte_stream *stream) {
    devsym__symbols asked = {NULL, 0};
    if (names || count > 0) {
        DEVSYM__TRY(devsym__select(registry, names, count, &asked));
        if (asked.count == 0) {
            return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "the list names no symbol");
        }
    }
    devsym__engine *engine = &registry->engine;
    devsym__restorer self = {.engine = engine, .stream = stream, .reading.mirror.engine = engine};
    DEVSYM__SCOPE(&self.finals, &self.copies, &self.foreign, &self.loose, &self.chosen,
                  &self.symbols);
    devsym__mapping *mapping = NULL;
    const devsym_status status = restore(&self, registry, asked, &mapping);
    devsym__mapping_destroy(engine, mapping);
    devsym__reading_end(&self.reading);
    devsym__table_destroy(&self.loaded);
    devsym__table_destroy(&self.table);
    devsym__drop_payloads(&engine->pool, &self.fresh);
    devsym__slabs_shrink(&engine->pool.slabs, DEVSYM__MAX_SPARE_SLAB_BYTES);
    devsym__directory_destroy(&self.directory);

    return status;
}
