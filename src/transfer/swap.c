/* Exchanges two symbols' structs. Their mappings become one, in which the two exchange records. */
#include "transfer/loose.h"
#include "transfer/transfer.h"
#include "transfer/writes.h"

/* ---- Checks --------------------------------------------------------------------------------- */

static bool points_into(const devsym__record *record, const devsym__symbol *symbol) {
    const devsym__range own = symbol->root->content;
    /* A view just past a global's struct may be at the start of another. */
    return record->roles & DEVSYM__ROLE_FLEXIBLE
               ? record->address - own.start < own.size_bytes
               : devsym__has_target(record) &&
                     record->start - own.start < own.size_bytes + (record->room_bytes == 0);
}

static devsym_status check_swappable(devsym__engine *engine, devsym__symbol *symbol,
                                     const devsym__symbol *other) {
    DEVSYM__SCOPED_SURVEY survey = {0};
    const devsym__party party = devsym__party_of(&symbol);
    devsym__shape *shape;
    DEVSYM__TRY(devsym__check_shape(engine, party, 0, &shape));
    DEVSYM__TRY(devsym__take_survey(engine, &party, 1, DEVSYM__TO_READ, &survey));
    DEVSYM__EACH(record, &survey.table->records) {
        if (points_into(record, symbol) || points_into(record, other)) {
            return devsym__blame_record(
                DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                             "points into one of the two structs, or is a flexible member, "
                             "and so cannot move with its struct"),
                &shape->tape, record);
        }
        if ((record->roles & DEVSYM__ROLE_HOST_ONLY) &&
            (record->site->flags & DEVSYM__SITE_IMMOVABLE) &&
            devsym__range_holds(symbol->root->content, (devsym__range){record->address, 1})) {
            return devsym__blame_record(
                DEVSYM__FAIL(
                    DEVSYM_ERROR_STATE,
                    "is of a class that may point into itself, and so cannot move with its "
                    "struct; keep it behind a std::unique_ptr"),
                &shape->tape, record);
        }
    }
    bool is_writable = false;
    DEVSYM__TRY(devsym__are_writable(
        engine, &(devsym__piece){0, symbol->host, symbol->type->size_bytes}, 1, &is_writable));
    return is_writable && !symbol->is_input
               ? DEVSYM_OK
               : DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                              "its host struct is const or in read-only memory");
}

static devsym_status refuse_layouts(const devsym__symbol *first, const devsym__symbol *second) {
    return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                        "its type %s is not laid out like %s, the type of \"%s\"",
                        first->type->name, second->type->name, second->name);
}

/* An adopted symbol's description says nothing about its elements. */
static devsym_status check_adoptions(const devsym__symbol *first, const devsym__symbol *second) {
    if (!first->adopted || !second->adopted) {
        return first->adopted == second->adopted
                   ? DEVSYM_OK
                   : DEVSYM__FAIL(DEVSYM_ERROR_TYPE, "only one of it and \"%s\" has adopted memory",
                                  second->name);
    }
    if (first->adopted->alignment != second->adopted->alignment) {
        return refuse_layouts(first, second);
    }
    const bool has_read_only = first->adopted->is_read_only || second->adopted->is_read_only;
    return has_read_only && strcmp(first->type->name, second->type->name) != 0
               ? DEVSYM__FAIL(
                     DEVSYM_ERROR_TYPE,
                     "it or \"%s\" has a read-only tensor, which cannot go to another type",
                     second->name)
               : DEVSYM_OK;
}

static bool are_alike(const devsym__tape *first, const devsym__tape *second) {
    bool alike = first->entries.count == second->entries.count;
    for (size_t i = 0, j = 0; i < first->entries.count || j < second->entries.count; i++, j++) {
        while (i < first->entries.count &&
               !(devsym__roles_of(first, i) & (DEVSYM__RECORDED_ROLES | DEVSYM__ROLE_MEMBER))) {
            i++;
        }
        while (j < second->entries.count &&
               !(devsym__roles_of(second, j) & (DEVSYM__RECORDED_ROLES | DEVSYM__ROLE_MEMBER))) {
            j++;
        }
        alike = (i == first->entries.count) == (j == second->entries.count);
        if (!alike || i == first->entries.count) {
            break;
        }
        const devsym__step a = devsym__step_at(first, i), b = devsym__step_at(second, j);
        if (a.field != b.field || a.start != b.start || a.size_bytes != b.size_bytes ||
            a.room_bytes != b.room_bytes ||
            a.statement->key.site->kind != b.statement->key.site->kind ||
            a.statement->element_bytes != b.statement->element_bytes ||
            !a.statement->type != !b.statement->type ||
            ((a.statement->roles ^ b.statement->roles) & DEVSYM__ROLE_SCRATCH)) {
            return false;
        }
    }
    return alike;
}

/* Describes the symbol's struct as its own type does, and as the other's would. */
static devsym_status compare_types(devsym__engine *engine, devsym__symbol *symbol,
                                   devsym__symbol *other) {
    if (symbol->type == other->type && symbol->context == other->context) {
        return DEVSYM_OK;
    }
    DEVSYM__SCOPED_TAPE own = {0}, others = {0};
    devsym__root roots[] = {devsym__root_of(symbol), devsym__root_of(symbol)};
    roots[1].type = other->type;
    roots[1].context = other->context;
    DEVSYM__TRY(
        devsym__trace_host(engine, symbol->mapping, &roots[0], 1, DEVSYM__COUNTS_THAT_FIT, &own));
    const devsym_status status =
        devsym__trace_host(engine, symbol->mapping, &roots[1], 1, DEVSYM__COUNTS_THAT_FIT, &others);
    return status == DEVSYM_ERROR_NO_MEMORY || (status == DEVSYM_OK && are_alike(&own, &others))
               ? status
               : refuse_layouts(symbol, other);
}

/* ---- The exchange --------------------------------------------------------------------------- */

static devsym_status swap_on_device(devsym__engine *engine, devsym__symbols pair) {
    enum {
        ALIGNMENT = 256
    };
    const uint64_t size_bytes = pair.items[0]->type->size_bytes;
    const uint64_t stride = devsym__align(size_bytes + 1, ALIGNMENT);
    uint64_t held = 0;
    DEVSYM__TRY(devsym__slabs_take(&engine->pool.slabs, 2 * stride, ALIGNMENT, &held));
    devsym__segment out[2], in[2];
    for (size_t i = 0; i < 2; i++) {
        const devsym__payload *root = pair.items[i]->root;
        out[i] = in[i] =
            devsym__segment_of(root, i * stride, (devsym__range){root->content.start, size_bytes});
        in[i].offset = stride - out[i].offset;
    }
    const devsym_status status = devsym__move_on_device(
        engine, devsym__device_batch(&(devsym__segments){out, 2, 2}, held, DEVSYM__DOWN),
        devsym__device_batch(&(devsym__segments){in, 2, 2}, held, DEVSYM__UP));
    if (status != DEVSYM_OK) {
        devsym__mark_stale(pair);
    }
    devsym__slabs_give(&engine->pool.slabs, held, 2 * stride);
    return status;
}

static void reverse(devsym__record *first, devsym__record *end) {
    for (; first + 1 < end; first++, end--) {
        DEVSYM__EXCHANGE(first, end - 1);
    }
}

/* Exchanges the records of two structs. Those in between move only if their numbers differ. */
static void swap_records(devsym__records *records, devsym__range first, devsym__range second) {
    const devsym__range structs[] = {first.start < second.start ? first : second,
                                     first.start < second.start ? second : first};
    devsym__record *begins[2], *ends[2];
    for (size_t i = 0; i < 2; i++) {
        begins[i] = records->items + DEVSYM__RANK(records, structs[i].start - 1);
        ends[i] = records->items + DEVSYM__RANK(records, devsym__end_of(structs[i]) - 1);
    }
    for (size_t i = 0; i < 2; i++) {
        for (devsym__record *record = begins[i]; record < ends[i]; record++) {
            record->address += structs[1 - i].start - structs[i].start;
        }
    }
    if (ends[0] - begins[0] == ends[1] - begins[1]) {
        devsym__exchange_bytes(begins[0], begins[1],
                               (size_t)(ends[0] - begins[0]) * sizeof **begins);
        return;
    }
    reverse(begins[0], ends[0]);
    reverse(ends[0], begins[1]);
    reverse(begins[1], ends[1]);
    reverse(begins[0], ends[1]);
}

static void commit(devsym__engine *engine, devsym__symbol *first, devsym__symbol *second) {
    devsym__mapping *mapping = first->mapping;
    const uint16_t tail_bytes = (uint16_t)(first->type->flags >> DEVSYM__TAIL_SHIFT);
    devsym__exchange_bytes((void *)first->host, (void *)second->host,
                           first->type->size_bytes - tail_bytes);
    if (mapping->table.records.count > 0) {
        swap_records(&mapping->table.records, first->root->content, second->root->content);
    }
    DEVSYM__EXCHANGE(&first->adopted, &second->adopted);
    DEVSYM__EXCHANGE(&first->sent, &second->sent);
    devsym__touch(mapping);
    const uint32_t element_sizes = first->element_sizes | second->element_sizes;
    devsym__note_pointers(engine, first, devsym__is_global(first) ? element_sizes : 0);
    devsym__note_pointers(engine, second, devsym__is_global(second) ? element_sizes : 0);
    devsym__swap_loans(engine, first, second);
    first->was_written = second->was_written = true;
}

devsym_status devsym__swap(devsym__engine *engine, devsym__symbol *first, devsym__symbol *second) {
    const devsym__symbols pair = {(devsym__symbol *[]){first, second}, 2};
    const uint64_t size_bytes = first->type->size_bytes;
    if (size_bytes != second->type->size_bytes ||
        (uint16_t)((first->type->flags ^ second->type->flags) >> DEVSYM__TAIL_SHIFT)) {
        return refuse_layouts(first, second);
    }
    if (first->host < second->host + size_bytes && second->host < first->host + size_bytes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "it shares its host struct with \"%s\"",
                            second->name);
    }
    DEVSYM__TRY(check_adoptions(first, second));
    for (size_t i = 0; i < 2; i++) {
        devsym__symbol *own = pair.items[i], *other = pair.items[1 - i];
        DEVSYM__TRY(devsym__blame(check_swappable(engine, own, other), own->name));
        DEVSYM__TRY(compare_types(engine, own, other));
    }
    DEVSYM__TRY(devsym__order_after_pending(engine, pair, NULL));
    if (first->mapping != second->mapping) {
        DEVSYM__TRY(devsym__merge(
            engine, (devsym__party[]){devsym__party_of(&first), devsym__party_of(&second)}, 2));
    }
    DEVSYM__SCOPED devsym__index loose = {0};
    DEVSYM__TRY(devsym__relocate_loose(first->mapping, (devsym__range){first->host, size_bytes},
                                       second->host, true, &loose));
    DEVSYM__TRY(swap_on_device(engine, pair));
    DEVSYM__EXCHANGE(&first->mapping->loose, &loose);
    commit(engine, first, second);
    return DEVSYM_OK;
}
