/* Carries what kernels have changed over to the host's pointers and to the mappings' records. */
#include "base/chunks.h"
#include "transfer/writes.h"

static const devsym__block *block_at(const devsym__reading *reading, uint64_t device,
                                     size_t *hint) {
    return devsym__block_at(&reading->survey.table->blocks, device, hint);
}

/* ---- The shape ------------------------------------------------------------------------------ */

/* A visit's address goes from the mirror to the device while its parent's start is the mirror's,
 * and on to the host once that is the host's. So only the starts need a search. */
static void place_visits(void *argument, devsym__chunk chunk) {
    const devsym__tape *tape = &((const devsym__reading *)argument)->shape.tape;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        tape->visits.items[i].address += devsym__shift_of(tape, tape->visits.items[i].parent);
    }
}

static void move_starts(void *argument, devsym__chunk chunk) {
    const devsym__reading *reading = argument;
    const devsym__tape *tape = &reading->shape.tape;
    for (size_t i = chunk.begin, hint = 0; i < chunk.end; i++) {
        devsym__entry *entry = &tape->entries.items[i];
        /* Details have a context in the place of a start, which may lie in the mirror too. */
        const uint64_t start = entry->statement == 0 && entry->context
                                   ? devsym__original_of(&reading->mirror, entry->context)
                                   : tape->places.items[i].start;
        const devsym__block *block = start && entry->start ? block_at(reading, start, &hint) : NULL;
        if (block) {
            entry->start = devsym__host_in(block, start);
        }
    }
}

static void move_visits(void *argument, devsym__chunk chunk) {
    const devsym__reading *reading = argument;
    const devsym__tape *tape = &reading->shape.tape;
    for (size_t number = chunk.begin, hint = 0; number < chunk.end; number++) {
        devsym__visit *visit = &tape->visits.items[number];
        const devsym__range objects = devsym__objects_of(tape, visit);
        const uint64_t shift = devsym__shift_of(tape, visit->parent);
        visit->address -= shift;
        for (size_t i = visit->first_entry; i < devsym__end_of_visit(tape, number); i++) {
            const uint64_t field = tape->places.items[i].field;
            const uint64_t anchor = devsym__anchor_of(devsym__roles_of(tape, i), field);
            if (field) {
                tape->entries.items[i].field =
                    anchor - objects.start < objects.size_bytes
                        ? field - shift
                        : devsym__host_in(block_at(reading, anchor, &hint), field);
            }
        }
    }
}

static devsym_status add_written(const devsym__shape *shape, bool takes_room,
                                 devsym__ranges *ranges, devsym__workers *workers) {
    DEVSYM__SCOPED devsym__blocks runs = {0};
    DEVSYM__TRY(devsym__list_runs(shape, DEVSYM__ROLE_WRITTEN, takes_room, &runs, workers));
    DEVSYM__EACH(run, &runs) {
        DEVSYM__TRY(devsym__add_range(ranges, run->host, run->size_bytes));
    }
    return DEVSYM_OK;
}

static bool has_moved(const devsym__record *live, const devsym__step *step, devsym__place place) {
    const uint32_t roles = step->statement->roles;
    /* The host's pointer of an empty array may be anything. */
    return !devsym__is_of_kind(live, roles) ||
           live->value != (place.start ? place.start - step->lead_bytes : 0) ||
           ((live->roles & DEVSYM__ROLE_COUNTED) &&
            !(roles & (DEVSYM__ROLE_COUNTED | DEVSYM__ROLE_VIEW)));
}

/* The results would be in the input's memory, and the host's own input would pass for them. */
static devsym_status refuse_swap(const devsym__revision *self, const devsym__ranges *owned) {
    const devsym__tape *tape = &self->reading->shape.tape;
    size_t written = DEVSYM__NO_ENTRY, hint = 0;
    bool has_input_moved = false;
    for (size_t i = 0; i < tape->entries.count; i++) {
        const devsym__step step = devsym__step_at(tape, i);
        const devsym__place place = tape->places.items[i];
        const uint32_t roles = step.statement->roles;
        if ((roles & DEVSYM__ROLE_POINTER) && step.start && step.room_bytes > 0 &&
            has_moved(
                devsym__record_at(devsym__live_records(self->reading), place.field, roles, &hint),
                &step, place)) {
            const bool is_owned = devsym__ranges_hold(owned, step.start, 1);
            has_input_moved |= is_owned && (roles & DEVSYM__ROLE_INPUT);
            written =
                !is_owned && (roles & DEVSYM__ROLE_WRITTEN) ? devsym__min(written, i) : written;
        }
    }
    return has_input_moved && written != DEVSYM__NO_ENTRY
               ? DEVSYM__FAIL_AT(
                     tape, written, DEVSYM_ERROR_DEVICE_DATA,
                     "was swapped by a kernel with an input, whose host memory no download "
                     "writes; use devsym_download_copy, or mark neither as an input")
               : DEVSYM_OK;
}

static devsym_status withhold(devsym__revision *self) {
    DEVSYM__SCOPED devsym__ranges owned = {0}, wanted = {0};
    devsym__reading *reading = self->reading;
    devsym__workers *workers = reading->mirror.engine->workers;
    DEVSYM__EACH(host, reading->hosts) {
        DEVSYM__TRY(add_written(*host, true, &owned, workers));
    }
    DEVSYM__TRY(add_written(&reading->shape, reading->shape.tape.roles & DEVSYM__ROLE_STRIDED,
                            &wanted, workers));
    DEVSYM__TRY(devsym__join_ranges(&owned, 0));
    DEVSYM__TRY(devsym__join_ranges(&wanted, 0));
    DEVSYM__TRY(devsym__difference(&wanted, &owned, &self->withheld));
    return self->withheld.count > 0 ? refuse_swap(self, &owned) : DEVSYM_OK;
}

devsym_status devsym__start_revision(devsym__revision *self) {
    devsym__reading *reading = self->reading;
    devsym__workers *workers = reading->mirror.engine->workers;
    /* The tape gets the host's addresses. */
    const devsym__tape *tape = &reading->shape.tape;
    devsym__for_chunks(workers, tape->visits.count, place_visits, reading);
    devsym__for_chunks(workers, tape->entries.count, move_starts, reading);
    devsym__for_heavy_chunks(workers, tape->visits.count, tape->entries.count, move_visits,
                             reading);
    DEVSYM__TRY(devsym__patch_records(&reading->shape.patches, &reading->records, workers));
    return reading->roles & DEVSYM__ROLE_INPUT ? withhold(self) : DEVSYM_OK;
}

/* ---- The host's pointers -------------------------------------------------------------------- */

typedef struct {
    devsym__revision *revision;
    devsym__index taken,
        freed; /* keys only: the pointers that moved fields get, and those they had */
    DEVSYM__VECTOR(size_t) emptied; /* entries */
} mover;

static bool is_written(const devsym__reading *reading, uint64_t field) {
    return devsym__runs_hold(&reading->shape.runs[DEVSYM__WRITTEN], (devsym__range){field, 1});
}

static uint64_t host_pointer_of(const devsym__reading *reading, const devsym__record *record) {
    return record->start ? devsym__host_in(block_at(reading, record->start, NULL), record->value)
                         : 0;
}

static devsym__record *new_record_at(const devsym__reading *reading, uint64_t field) {
    return devsym__record_at(&reading->records, field, DEVSYM__ROLE_POINTER, NULL);
}

/* The device has NULL for the views of an empty array. If a kernel puts another array in its place
 * and leaves those NULL, no difference shows, and the host would keep its views of the old one. */
static devsym_status clear_views(mover *self, size_t entry, uint64_t old) {
    const devsym__tape *tape = &self->revision->reading->shape.tape;
    DEVSYM__EACH_VIEW_BESIDE(view, tape, entry) {
        const uint64_t field = tape->entries.items[view].field;
        if (!tape->places.items[view].start && devsym__share_object(tape, entry, view) &&
            is_written(self->revision->reading, tape->places.items[view].field) &&
            devsym__load_address(field) == old) {
            DEVSYM__TRY(devsym__index_add(&self->revision->stores, field, 0));
        }
    }
    return DEVSYM_OK;
}

static devsym_status move_pointer(mover *self, size_t entry, const devsym__record *live) {
    devsym__reading *reading = self->revision->reading;
    const devsym__tape *tape = &reading->shape.tape;
    const devsym__step step = devsym__step_at(tape, entry);
    const uint64_t field = tape->places.items[entry].field, old = devsym__load_address(step.field);
    const uint64_t pointer = step.start ? step.start - step.lead_bytes : 0;
    if (is_written(reading, field)) {
        if (step.statement->roles & DEVSYM__ROLE_OWNS) {
            DEVSYM__TRY(devsym__index_add(&self->taken, pointer, 0));
            if (live && live->start) {
                DEVSYM__TRY(devsym__index_add(&self->freed, old, 0));
            } else if (old && live) {
                DEVSYM__TRY(clear_views(self, entry, old));
            }
        }
        return devsym__index_add(&self->revision->stores, step.field, pointer);
    }
    /* The host would go on to read results from the array that the kernel left. */
    if (old != pointer && (step.statement->roles & DEVSYM__ROLE_WRITTEN) && step.size_bytes > 0) {
        return DEVSYM__FAIL_AT(tape, entry, DEVSYM_ERROR_DEVICE_DATA,
                               "was moved by a kernel, and cannot move on the host, where it lies "
                               "in an input or in read-only memory; use devsym_download_copy");
    }
    if (old != pointer && live) {
        *new_record_at(reading, field) = *live;
    }
    return DEVSYM_OK;
}

/* An emptied field keeps its host pointer, unless another field now has that. */
static devsym_status settle_emptied(mover *self) {
    const devsym__reading *reading = self->revision->reading;
    DEVSYM__TRY(DEVSYM__SORT(&self->taken));
    DEVSYM__TRY(DEVSYM__SORT(&self->freed));
    DEVSYM__EACH(entry, &self->emptied) {
        const uint64_t host = reading->shape.tape.entries.items[*entry].field;
        const uint64_t field = reading->shape.tape.places.items[*entry].field;
        const devsym__record *record = new_record_at(reading, field);
        if (record->room_bytes > 0 || (record->roles & DEVSYM__ROLE_VIEW) ||
            !is_written(reading, field)) {
            continue;
        }
        const uint64_t pointer = host_pointer_of(reading, record);
        const bool is_taken = devsym__index_find(&self->taken, devsym__load_address(host));
        if (is_taken) {
            const bool is_free = devsym__index_find(&self->freed, pointer) &&
                                 !devsym__index_find(&self->taken, pointer);
            DEVSYM__TRY(devsym__index_add(&self->revision->stores, host, is_free ? pointer : 0));
        }
        if ((is_taken || pointer != devsym__load_address(host)) && (pointer || !record->value)) {
            DEVSYM__TRY(devsym__index_add(&self->revision->empties, *entry, pointer));
        }
    }
    return DEVSYM_OK;
}

/* For a field that was something else, outside memory that kernels fill. */
static devsym_status judge_new_field(mover *self, size_t entry) {
    const devsym__reading *reading = self->revision->reading;
    const devsym__tape *tape = &reading->shape.tape;
    const devsym__step step = devsym__step_at(tape, entry);
    const uint64_t field = tape->places.items[entry].field;
    const devsym__record *known =
        devsym__record_at(&reading->survey.table->records, field, step.statement->roles, NULL);
    if (devsym__is_of_kind(known, new_record_at(reading, field)->roles) ||
        !is_written(reading, field)) {
        return DEVSYM_OK;
    }
    if (devsym__pool_at(&reading->mirror, field)) {
        return devsym__add_range(
            &self->revision->zeros, step.field,
            devsym__hole_bytes(step.statement->roles, step.statement->element_bytes));
    }
    if (block_at(reading, field, NULL)->flags & DEVSYM__BLOCK_KEPT) {
        return DEVSYM_OK;
    }
    if (step.statement->roles & DEVSYM__ROLE_POINTER) {
        return devsym__index_add(&self->revision->stores, step.field, 0);
    }
    return memcmp((const void *)step.field,
                  (const void *)devsym__copy_of(&reading->mirror, field, 0),
                  step.statement->element_bytes) == 0
               ? DEVSYM_OK
               : DEVSYM__FAIL_AT(tape, entry, DEVSYM_ERROR_DEVICE_DATA,
                                 "is host-only on the device but was not at the last transfer; a "
                                 "kernel must not change which fields are host-only");
}

/* For an entry that is as it was recorded. A tape does not have an empty array's pointer, which
 * matters only if the array may have a view. */
static bool has_other_pointer(const devsym__reading *reading, size_t entry, size_t hints[2]) {
    const devsym__tape *tape = &reading->shape.tape;
    const devsym__place place = tape->places.items[entry];
    const uint32_t wanted = DEVSYM__ROLE_POINTER | DEVSYM__ROLE_COUNTED;
    if (!(tape->roles & DEVSYM__ROLE_VIEW) || place.start ||
        (devsym__roles_of(tape, entry) & (wanted | DEVSYM__ROLE_SCRATCH | DEVSYM__ROLE_FIXED)) !=
            wanted) {
        return false;
    }
    const devsym__record *old =
        devsym__record_at(&reading->survey.table->records, place.field, wanted, &hints[0]);
    return old && old->value !=
                      devsym__record_at(&reading->records, place.field, wanted, &hints[1])->value;
}

devsym_status devsym__list_stores(devsym__revision *revision) {
    mover self = {.revision = revision};
    DEVSYM__SCOPE(&self.taken, &self.freed, &self.emptied);
    const devsym__reading *reading = self.revision->reading;
    const devsym__tape *tape = &reading->shape.tape;
    for (size_t i = 0, hint = 0, hints[2] = {0, 0}; i < tape->entries.count; i++) {
        if (reading->is_as_recorded[i]) {
            if (has_other_pointer(reading, i, hints)) {
                DEVSYM__TRY(DEVSYM__PUSH(&self.emptied, i));
            }
            continue;
        }
        const devsym__step step = devsym__step_at(tape, i);
        const devsym__place place = tape->places.items[i];
        const uint32_t roles = step.statement->roles;
        if (!(roles & (DEVSYM__ROLE_POINTER | DEVSYM__ROLE_HOST_ONLY)) ||
            (roles & (DEVSYM__ROLE_SCRATCH | DEVSYM__ROLE_FIXED))) {
            continue;
        }
        const devsym__record *live =
            devsym__record_at(devsym__live_records(reading), place.field, roles, &hint);
        live = devsym__is_of_kind(live, roles) ? live : NULL;
        if ((roles & DEVSYM__ROLE_POINTER) &&
            (step.room_bytes > 0 || !(roles & DEVSYM__ROLE_COUNTED))) {
            if (has_moved(live, &step, place)) {
                DEVSYM__TRY(move_pointer(&self, i, live));
            }
        } else if (!live) {
            DEVSYM__TRY(judge_new_field(&self, i));
        } else if (live->start) {
            DEVSYM__TRY(DEVSYM__PUSH(&self.emptied, i));
        }
    }
    DEVSYM__EACH(field, &reading->moved) {
        const uint64_t host = devsym__host_in(block_at(reading, field->key, NULL), field->key);
        const devsym__record *record = new_record_at(reading, field->key);
        if (is_written(reading, field->key) && !(record->roles & DEVSYM__ROLE_SCRATCH)) {
            DEVSYM__TRY(
                devsym__index_add(&self.revision->stores, host, host_pointer_of(reading, record)));
        }
    }
    return self.emptied.count > 0 ? settle_emptied(&self) : DEVSYM_OK;
}

/* ---- The records ---------------------------------------------------------------------------- */

static devsym__table *table_at(const devsym__revision *self, uint64_t device) {
    return &(self->merged ? self->merged : devsym__owner_of(&self->reading->survey, device))->table;
}

/* A mapping's record of the same field, or else a blank one at its address; or NULL. */
static devsym__record *slot_for(const devsym__revision *self, const devsym__record *record,
                                size_t *hint) {
    const devsym__records *records = &table_at(self, record->address)->records;
    devsym__record *slot = NULL;
    for (size_t rank = DEVSYM__SEEK(records, record->address, hint);
         rank > 0 && records->items[rank - 1].address == record->address; rank--) {
        devsym__record *other = &records->items[rank - 1];
        slot = (other->roles ? devsym__is_same_field(other, record->roles) : !slot) ? other : slot;
    }
    return slot;
}

/* Whether a record's target is a block that the record's own mapping lacks. That mapping may have
 * another block which ends just there. */
static bool leads_out(const devsym__revision *self, const devsym__record *record, size_t *hint) {
    const devsym__block *target =
        devsym__has_target(record) ? block_at(self->reading, record->start, hint) : NULL;
    const devsym__block *own =
        target ? devsym__block_at(&table_at(self, record->address)->blocks, target->device, NULL)
               : NULL;
    return target && (!own || own->device != target->device);
}

devsym_status devsym__reserve_records(devsym__revision *self) {
    DEVSYM__SCOPED devsym__index blanks = {
        0}; /* keys only: the addresses that need a blank record */
    const devsym__reading *reading = self->reading;
    bool is_linked = false;
    size_t hints[2] = {0, 0};
    DEVSYM__EACH(record, &reading->records) {
        if (!slot_for(self, record, &hints[0])) {
            DEVSYM__TRY(devsym__index_add(&blanks, record->address, 0));
        }
        is_linked = is_linked || (!reading->survey.only && leads_out(self, record, &hints[1]));
    }
    if (!reading->survey.only && (is_linked || blanks.count > 0)) {
        DEVSYM__TRY(devsym__merge(reading->mirror.engine, reading->parties, reading->party_count));
        self->merged = reading->parties->mapping;
        /* Merging drops the blanks that there were. */
        blanks.count = 0;
        DEVSYM__EACH(record, &reading->records) {
            if (!slot_for(self, record, &hints[0])) {
                DEVSYM__TRY(devsym__index_add(&blanks, record->address, 0));
            }
        }
    }
    if (blanks.count == 0) {
        return DEVSYM_OK;
    }
    devsym__records *records = &reading->parties->mapping->table.records;
    DEVSYM__TRY(DEVSYM__RESERVE(records, blanks.count));
    devsym__touch(reading->parties->mapping);
    size_t old = records->count;
    records->count += blanks.count;
    for (size_t left = blanks.count; left > 0;) {
        const size_t to = old + left - 1;
        const uint64_t address = blanks.items[left - 1].key;
        records->items[to] = old > 0 && records->items[old - 1].address > address
                                 ? records->items[--old]
                                 : (left--, (devsym__record){.address = address});
    }
    return DEVSYM_OK;
}

static void commit_exchanges(const devsym__revision *self) {
    DEVSYM__EACH(exchange, &self->reading->exchanges) {
        devsym__table *table = table_at(self, exchange->key);
        devsym__block *block = devsym__block_at(&table->blocks, exchange->key, NULL);
        *block = *block_at(self->reading, exchange->key, NULL);
        devsym__clear_indexes(table);
        DEVSYM__EACH_RECORD_IN(record, &table->records, block) {
            record->roles = 0;
        }
    }
}

/* A count may depend on its own pointer, as `p ? n : 0` and `end - begin` do. The host would then
 * bring an emptied array back by keeping its pointer. So each visit with such a field is replayed
 * on the host. If the host disagrees about one, all empty arrays of that statement get the device's
 * pointers. If that does not help, the count depends on another of the fields, and all of them do.
 */
static void follow_empties(const devsym__revision *self) {
    const devsym__tape *tape = &self->reading->shape.tape;
    const devsym__pair *const end = self->empties.items + self->empties.count;
    for (const devsym__pair *first = self->empties.items, *last; first < end; first = last) {
        const uint32_t visit = (uint32_t)devsym__visit_of(tape, first->key);
        for (last = first; last < end && last->key < devsym__end_of_visit(tape, visit);) {
            last++;
        }
        for (size_t difference = DEVSYM__NO_ENTRY, before = 0; difference != before;) {
            before = difference;
            DEVSYM__QUIETLY(
                devsym__replay(&(devsym__replaying){&self->reading->mirror.engine->tracing, tape,
                                                    NULL, &visit, 1, 0},
                               &difference));
            for (const devsym__pair *empty = first;
                 difference < tape->entries.count && empty < last; empty++) {
                if ((difference == before || tape->entries.items[empty->key].statement ==
                                                 tape->entries.items[difference].statement) &&
                    !tape->entries.items[difference].start) {
                    devsym__store_address(tape->entries.items[empty->key].field, empty->value);
                }
            }
        }
    }
}

/* The host now has what the reading's tape says, so the next call can replay that in place of a
 * trace. A shape is only a cache, so this may fail.
 */
static devsym_status keep_tape(devsym__reading *reading, devsym__mapping *mapping) {
    devsym__shape *shape = devsym__allocate_zeroed(1, sizeof *shape);
    if (!shape) {
        return DEVSYM_ERROR_CANCELLED;
    }
    *shape = devsym__shape_of_table(&mapping->table, ++reading->mirror.engine->last_id);
    DEVSYM__EXCHANGE(&shape->tape, &reading->shape.tape);
    DEVSYM__EXCHANGE(&shape->patches, &reading->shape.patches);
    DEVSYM__EACH(root, &shape->tape.roots) {
        root->address = root->symbol->host;
    }
    devsym__keep_shape(mapping, shape);
    return DEVSYM_OK;
}

/* The records are about to agree with a struct again, which may have given its array away. */
static void note_move(const devsym__revision *self, uint64_t field) {
    devsym__symbol *symbol =
        self->may_have_lent ? devsym__payload_at(self->reading->survey.table, field)->symbol : NULL;
    if (symbol) {
        symbol->may_have_lent = true;
    }
}

void devsym__commit_revision(devsym__revision *self) {
    devsym__reading *reading = self->reading;
    size_t hint = 0;
    DEVSYM__EACH(field, &reading->cleared) {
        const devsym__record gone = {.address = field->start};
        slot_for(self, &gone, &hint)->roles = 0;
    }
    commit_exchanges(self);
    DEVSYM__EACH(field, &self->zeros) {
        memset((void *)field->start, 0, field->size_bytes);
    }
    DEVSYM__EACH(store, &self->stores) {
        devsym__store_address(store->key, store->value);
    }
    if (self->empties.count > 0) {
        follow_empties(self);
    }
    /* A count that lies in an input, or is another symbol's, has stayed as it was on the host. */
    const bool may_differ = reading->is_shared || reading->shape.protection != 0 ||
                            (reading->roles & (DEVSYM__ROLE_INPUT | DEVSYM__ROLE_INPUT_MEMBER)) ||
                            devsym__as_built(reading->roots.items->type);
    bool is_relinked = reading->cleared.count + reading->exchanges.count > 0;
    DEVSYM__EACH(record, &reading->records) {
        devsym__record *slot = slot_for(self, record, &hint);
        if (may_differ && devsym__is_of_kind(slot, record->roles) && slot->value == record->value) {
            record->is_repeated |= slot->is_repeated || slot->size_bytes != record->size_bytes ||
                                   slot->room_bytes != record->room_bytes;
            record->size_bytes = devsym__max(record->size_bytes, slot->size_bytes);
            record->room_bytes = devsym__max(record->room_bytes, slot->room_bytes);
        }
        if (slot) {
            if (!devsym__has_same_target(slot, record)) {
                is_relinked = true;
                note_move(self, record->address);
            }
            *slot = *record;
        }
    }
    for (size_t i = 0; i < (self->merged ? 1 : reading->party_count); i++) {
        reading->parties[i].mapping->roles |= reading->shape.tape.roles;
        (is_relinked ? devsym__touch : devsym__forget_shapes)(reading->parties[i].mapping);
    }
    if (reading->survey.only && !may_differ && reading->exchanges.count == 0) {
        DEVSYM__QUIETLY(keep_tape(reading, reading->survey.only));
    }
}
