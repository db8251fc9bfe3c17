/* Builds, joins and moves tables. */
#include "transfer/table.h"

#include "base/chunks.h"
#include "trace/path.h"

/* ---- Records -------------------------------------------------------------------------------- */

typedef struct {
    const devsym__tape *tape;
    const uint64_t *codes;

} lister;

static size_t list_chunk(const void *argument, devsym__chunk chunk, void *found) {
    const lister *self = argument;
    devsym__record *records = found;
    size_t count = 0;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const bool has_record = devsym__roles_of(self->tape, i) & DEVSYM__RECORDED_ROLES;
        if (has_record && records) {
            records[count] = devsym__record_of(self->tape, i, self->codes);
        }
        count += has_record;
    }
    return count;
}

devsym_status devsym__append_records(devsym__records *records, const devsym__tape *tape,
                                     const uint64_t *codes, devsym__workers *workers) {
    DEVSYM__SCOPED_TAPE unrolled = {0};
    DEVSYM__TRY(devsym__without_strips(&tape, &unrolled));
    const lister self = {tape, codes};
    return DEVSYM__COLLECT(workers, records, tape->entries.count, list_chunk, &self);
}

devsym_status devsym__add_records(devsym__records *records, const devsym__tape *tape,
                                  const uint64_t *codes, devsym__workers *workers) {
    const size_t count = records->count;
    devsym_status status = devsym__append_records(records, tape, codes, workers);
    status = status == DEVSYM_OK ? devsym__seal_records(records, workers) : status;
    records->count = status == DEVSYM_OK ? records->count : count;
    return status;
}

/* Of two records for one field, the first with a target speaks for it. So an empty array's pointer
 * is NULL on the device unless it is also a view. */
static void join_records(devsym__record *kept, const devsym__record *other) {
    const bool are_pointers = kept->roles & other->roles & DEVSYM__ROLE_POINTER;
    if (!are_pointers && !(kept->roles & DEVSYM__ROLE_FLEXIBLE)) {
        const bool is_better =
            (other->roles & DEVSYM__ROLE_POINTER) ||
            (!(kept->roles & DEVSYM__ROLE_POINTER) && other->room_bytes > kept->room_bytes);
        *kept = is_better ? *other : *kept;
        return;
    }
    if (!kept->start) {
        kept->value = other->value;
        kept->start = other->start;
    }
    kept->is_repeated |= kept->room_bytes != other->room_bytes ||
                         kept->size_bytes != other->size_bytes || kept->start != other->start;
    kept->size_bytes = devsym__max(kept->size_bytes, other->size_bytes);
    kept->room_bytes = devsym__max(kept->room_bytes, other->room_bytes);
    kept->site = other->start ? other->site : kept->site;
    kept->roles |= other->roles;
    kept->is_hidden &= other->is_hidden;
}

devsym_status devsym__recount_records(devsym__records *records, const devsym__tape *tape,
                                      devsym__workers *workers, bool *is_relinked) {
    DEVSYM__SCOPED devsym__records added = {0};
    DEVSYM__TRY(devsym__append_records(&added, tape, NULL, workers));
    size_t hint = 0;
    DEVSYM__EACH(record, &added) {
        const devsym__record *known =
            devsym__record_at(records, devsym__field_of(record), record->roles, &hint);
        if (!known || (record->start && !devsym__has_same_target(known, record))) {
            *is_relinked = true;
            return devsym__add_records(records, tape, NULL, workers);
        }
    }
    DEVSYM__EACH(record, &added) {
        join_records(devsym__record_at(records, devsym__field_of(record), record->roles, &hint),
                     record);
    }
    return DEVSYM_OK;
}

static bool needs_sealing(const void *argument, devsym__chunk chunk) {
    const devsym__record *items = ((const devsym__records *)argument)->items;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        if (!items[i].roles || (i > 0 && items[i - 1].address >= items[i].address)) {
            return true;
        }
    }
    return false;
}

devsym_status devsym__seal_records(devsym__records *records, devsym__workers *workers) {
    if (!devsym__any_chunk(workers, records->count, needs_sealing, records)) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(DEVSYM__SORT_ON(workers, records));
    if (!devsym__any_chunk(workers, records->count, needs_sealing, records)) {
        return DEVSYM_OK;
    }
    devsym__record *const items = records->items;
    size_t count = 0;
    DEVSYM__EACH(record, records) {
        size_t same = count;
        while (same > 0 && items[same - 1].address == record->address &&
               !devsym__is_same_field(&items[same - 1], record->roles)) {
            same--;
        }
        if (!record->roles) {
            continue;
        }
        if (same > 0 && items[same - 1].address == record->address) {
            join_records(&items[same - 1], record);
        } else if (&items[count++] != record) {
            items[count - 1] = *record;
        }
    }
    records->count = count;
    return DEVSYM_OK;
}

devsym_status devsym__blame_record(devsym_status status, const devsym__tape *tape,
                                   const devsym__record *record) {
    for (size_t i = 0; i < tape->entries.count; i++) {
        const devsym__statement *statement = devsym__statement_of(tape, i);
        if (statement->key.site == record->site &&
            devsym__anchor_of(statement->roles, tape->places.items[i].field) == record->address) {
            return devsym__blame_entry(status, tape, i);
        }
    }
    return devsym__blame_path(status, devsym__field_name(record->site), NULL);
}

/* ---- Indexes -------------------------------------------------------------------------------- */

devsym_status devsym__index_hosts(const devsym__blocks *blocks, devsym__intervals *hosts,
                                  devsym__workers *workers) {
    if (hosts->count > 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(DEVSYM__RESERVE(hosts, blocks->count));
    DEVSYM__EACH(block, blocks) {
        if (block->host && !(block->flags & DEVSYM__BLOCK_DEAD)) {
            hosts->items[hosts->count++] = (devsym__interval){
                block->host, block->host + block->size_bytes, (uint32_t)(block - blocks->items), 0};
        }
    }
    return devsym__seal_intervals(hosts, workers);
}

devsym_status devsym__index_structs(devsym__table *table) {
    if (table->structs.count > 0) {
        return DEVSYM_OK;
    }
    devsym_status status = DEVSYM_OK;
    DEVSYM__EACH(item, &table->payloads) {
        const devsym__payload *payload = (const devsym__payload *)item->value;
        if (payload && payload->is_struct && status == DEVSYM_OK) {
            status = devsym__append_range(&table->structs, payload->content, 0);
        }
    }
    table->structs.count = status == DEVSYM_OK ? table->structs.count : 0;
    return status;
}

void devsym__clear_indexes(devsym__table *table) {
    DEVSYM__CLEAR(&table->hosts);
    DEVSYM__CLEAR(&table->structs);
}

/* ---- Whole tables --------------------------------------------------------------------------- */

devsym_status devsym__append_table(devsym__table *table, const devsym__table *from) {
    DEVSYM__TRY(DEVSYM__RESERVE(&table->blocks, from->blocks.count));
    DEVSYM__EACH(block, &from->blocks) {
        table->blocks.items[table->blocks.count] = *block;
        table->blocks.count += !(block->flags & DEVSYM__BLOCK_DEAD);
    }
    DEVSYM__EACH(payload, &from->payloads) {
        if (payload->value) {
            DEVSYM__TRY(DEVSYM__PUSH(&table->payloads, *payload));
        }
    }
    return DEVSYM__APPEND(&table->records, from->records.items, from->records.count);
}

devsym_status devsym__seal_table(devsym__table *table, devsym__workers *workers) {
    DEVSYM__TRY(DEVSYM__SORT_ON(workers, &table->blocks));
    DEVSYM__TRY(DEVSYM__SORT_ON(workers, &table->payloads));
    /* Only a struct can be there twice: as its own symbol's, and as one that others point to. */
    size_t count = 0;
    DEVSYM__EACH(block, &table->blocks) {
        const bool is_repeat = count > 0 && table->blocks.items[count - 1].device == block->device;
        if (!is_repeat || !(block->flags & DEVSYM__BLOCK_OUTSIDE)) {
            count += !is_repeat;
            table->blocks.items[count - 1] = *block;
        }
    }
    table->blocks.count = count;
    count = 0;
    DEVSYM__EACH(payload, &table->payloads) {
        count += count == 0 || table->payloads.items[count - 1].key != payload->key;
        table->payloads.items[count - 1] = *payload;
    }
    table->payloads.count = count;
    return devsym__seal_records(&table->records, workers);
}

devsym_status devsym__move_table(const devsym__table *from, const uint64_t *devices,
                                 devsym__table *moved) {
    DEVSYM__TRY(DEVSYM__RESERVE(&moved->blocks, from->blocks.count));
    DEVSYM__TRY(DEVSYM__RESERVE(&moved->records, from->records.count));
    for (size_t i = 0; i < from->blocks.count; i++) {
        if (!(from->blocks.items[i].flags & DEVSYM__BLOCK_DEAD)) {
            moved->blocks.items[moved->blocks.count] = from->blocks.items[i];
            moved->blocks.items[moved->blocks.count++].device = devices[i];
        }
    }
    size_t hints[2] = {0, 0};
    DEVSYM__EACH(old, &from->records) {
        const devsym__block *holder = devsym__block_at(&from->blocks, old->address, &hints[0]);
        if (!holder || !old->roles) {
            continue;
        }
        devsym__record record = *old;
        record.address += devices[holder - from->blocks.items] - holder->device;
        const devsym__block *target =
            devsym__has_target(old) ? devsym__block_at(&from->blocks, old->start, &hints[1]) : NULL;
        const uint64_t shift = target ? devices[target - from->blocks.items] - target->device : 0;
        record.start += shift;
        record.value += shift;
        moved->records.items[moved->records.count++] = record;
    }
    return DEVSYM_OK;
}

void devsym__table_destroy(devsym__table *table) {
    DEVSYM__CLEAR(&table->blocks);
    DEVSYM__CLEAR(&table->payloads);
    DEVSYM__CLEAR(&table->records);
    devsym__clear_indexes(table);
}
