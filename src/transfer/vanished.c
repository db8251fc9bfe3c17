/* Judges the recorded fields that the descriptions did not come to on the device.
 *
 * Past a lowered count that is normal, and the record stays as a hidden one. In memory that is
 * still in use, the field may have become something else, as in a union whose tag a kernel changed.
 * Zero then becomes plain bytes. Anything else could be a number or a device address, and is
 * refused unless the field is one of many, of which a lower count may leave some out. */
#include "transfer/reading.h"

typedef struct {
    devsym__reading *reading;
    /* Listed when the first such field is met, all by device address. */
    devsym__blocks used;
    devsym__intervals objects; /* -> the size of each */
    devsym__ranges elements;   /* members that are whole elements of an array */
    devsym__ranges allocated;  /* the targets in pools */
} sweeper;

static devsym_status list_memory(sweeper *self) {
    const devsym__tape *tape = &self->reading->shape.tape;
    devsym__workers *workers = self->reading->mirror.engine->workers;
    DEVSYM__EACH(visit, &tape->visits) {
        DEVSYM__TRY(devsym__add_interval(&self->objects,
                                         visit->address + devsym__shift_of(tape, visit->parent),
                                         devsym__objects_of(tape, visit).size_bytes,
                                         (uint32_t)devsym__type_of_visit(tape, visit)->size_bytes));
    }
    const uint32_t wanted = DEVSYM__ROLE_MEMBER | DEVSYM__ROLE_ELEMENT;
    for (size_t i = 0; (tape->roles & wanted) == wanted && i < tape->entries.count; i++) {
        if ((devsym__roles_of(tape, i) & wanted) == wanted) {
            DEVSYM__TRY(devsym__add_range(&self->elements, tape->places.items[i].field,
                                          devsym__statement_of(tape, i)->element_bytes));
        }
    }
    DEVSYM__EACH(record, &self->reading->records) {
        if (!(record->roles & DEVSYM__ROLE_POOL) &&
            devsym__pool_at(&self->reading->mirror, record->start)) {
            DEVSYM__TRY(devsym__add_range(&self->allocated, record->start, record->size_bytes));
        }
    }
    DEVSYM__TRY(devsym__join_ranges(&self->allocated, 0));
    DEVSYM__TRY(devsym__join_ranges(&self->elements, 0));
    DEVSYM__TRY(devsym__seal_intervals(&self->objects, workers));
    return devsym__list_runs(&self->reading->shape, DEVSYM__ROLE_OWNS, false, &self->used, workers);
}

/* Whether its statement has an index, or ran for another place in its object, or it lies in none.
 */
static bool is_among_many(const sweeper *self, const devsym__record *record) {
    const devsym__records *records = &self->reading->survey.table->records;
    if ((record->roles & DEVSYM__ROLE_ELEMENT) || strchr(record->site->text, '[')) {
        return true;
    }
    DEVSYM__EACH_MEETING(hit, &self->objects, record->address, 1) {
        const uint64_t object = record->address - (record->address - hit->start) % hit->value;
        for (ptrdiff_t distance = 1, found = 2; found > 0; distance++) {
            found = 0;
            for (int side = -1; side <= 1; side += 2) {
                const size_t other = (size_t)(record - records->items + side * distance);
                if (other < records->count && records->items[other].address - object < hit->value) {
                    if (records->items[other].site == record->site) {
                        return true;
                    }
                    found++;
                }
            }
        }
        return false;
    }
    return true;
}

/* Whether a count has left out the whole element that the field lies in. */
static bool is_left_out(const sweeper *self, const devsym__record *record) {
    const char *text = record->site->text;
    return (record->roles & DEVSYM__ROLE_ELEMENT) &&
           (text[strlen(text) - 1] == ']' ||
            !devsym__ranges_hold(&self->elements, record->address, 1));
}

static bool is_zero_on_host(const devsym__reading *reading, const devsym__record *record) {
    const devsym__block *holder =
        devsym__block_at(&reading->survey.table->blocks, record->address, NULL);
    const char *bytes = (const char *)devsym__host_in(holder, record->address);
    const uint64_t size_bytes = devsym__hole_bytes(record->roles, record->size_bytes);
    return !reading->hosts || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size_bytes - 1) == 0);
}

static bool was_restored(const devsym__reading *reading, const devsym__record *record) {
    return reading->party_count == 0 ||
           devsym__owner_of(&reading->survey, record->address)->was_restored;
}

static devsym_status clear(devsym__reading *reading, devsym__record *record) {
    const uint64_t size_bytes = devsym__hole_bytes(record->roles, record->size_bytes);
    record->roles = 0;
    return devsym__add_range(&reading->cleared, record->address, size_bytes);
}

/* Either changes `*hidden`, a copy of the record, or takes its roles away. */
static devsym_status judge(sweeper *self, const devsym__record *record, devsym__record *hidden) {
    devsym__reading *reading = self->reading;
    const devsym__table *table = reading->survey.table;
    const uint64_t value = reading->values[record - table->records.items];
    const devsym__record *live =
        devsym__record_at(devsym__live_records(reading), record->address, record->roles, NULL);
    /* Without the host, a field that only another symbol describes cannot be told from its own. */
    const bool was_live = devsym__is_of_kind(live, record->roles) && !live->is_hidden &&
                          (reading->hosts || !reading->is_shared);
    const bool may_be_hidden = !was_live || is_among_many(self, record);
    if (record->roles & (DEVSYM__ROLE_FIXED | DEVSYM__ROLE_WORD)) {
        return may_be_hidden ? DEVSYM_OK
                             : DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA, DEVSYM__FIXED_CHANGED);
    }
    const bool is_unchanged = value == record->value;
    /* A pool keeps what nothing leads to, and once emptied may have anything in a field's place. */
    if (devsym__pool_at(&reading->mirror, record->address)) {
        devsym__revalue(table, hidden, value);
        const bool is_reused =
            devsym__ranges_hold(&self->allocated, record->address, 1) && !is_left_out(self, record);
        if (record->roles & DEVSYM__ROLE_POINTER ? !hidden->start : value || is_reused) {
            return clear(reading, hidden);
        }
        if (!is_reused && is_unchanged) {
            return DEVSYM_OK;
        }
    }
    if (!value && may_be_hidden &&
        (is_unchanged ? !was_live || is_left_out(self, record) : was_restored(reading, record))) {
        /* The next download must not take a restore's zero for a kernel's. */
        if (record->roles & DEVSYM__ROLE_POINTER) {
            devsym__revalue(table, hidden, 0);
        }
        return DEVSYM_OK;
    }
    /* The host's value would be lost in silence if the field were only hidden. */
    const bool is_doubtful =
        is_unchanged && (may_be_hidden || (record->roles & DEVSYM__ROLE_HOST_ONLY));
    if (!value && (!is_doubtful || is_zero_on_host(reading, record))) {
        return clear(reading, hidden);
    }
    if (value && may_be_hidden && (record->roles & DEVSYM__ROLE_POINTER)) {
        devsym__revalue(table, hidden, value);
        if (is_unchanged || hidden->start) {
            return is_unchanged ? DEVSYM_OK
                                : devsym__index_add(&reading->moved, record->address, 0);
        }
    }
    return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                        "is no longer described on the device; a kernel must not change which "
                        "fields are %s",
                        record->roles & DEVSYM__ROLE_HOST_ONLY ? "host-only"
                        : value ? "pointers, unless it sets them to NULL"
                                : "pointers while the host has one there");
}

static const devsym__tape *former_tape(const devsym__reading *reading,
                                       const devsym__record *record) {
    for (size_t i = 0; i < reading->party_count; i++) {
        const devsym__mapping *mapping = reading->parties[i].mapping;
        if (mapping == devsym__owner_of(&reading->survey, record->address)) {
            return reading->hosts ? &reading->hosts->items[i]->tape : &mapping->uploaded.tape;
        }
    }
    return &reading->shape.tape;
}

devsym_status devsym__judge_vanished(devsym__reading *reading, const bool *is_met) {
    sweeper self = {.reading = reading};
    DEVSYM__SCOPE(&self.used, &self.objects, &self.elements, &self.allocated);

    const devsym__records *known = &reading->survey.table->records;
    const size_t count = reading->records.count;
    DEVSYM__EACH(record, known) {
        if (is_met[record - known->items] || !record->roles) {
            continue;
        }
        devsym__record hidden = *record;
        if (record->roles & DEVSYM__ROLE_SCRATCH) {
            /* A field that is in use may have its scratch now, and it that field's. */
            devsym__revalue(reading->survey.table, &hidden, reading->values[record - known->items]);
            hidden = hidden.start ? hidden : *record;
        }
        hidden.is_hidden |= !reading->is_shared;
        if (self.objects.count == 0) {
            DEVSYM__TRY(list_memory(&self));
        }
        if (devsym__hole_bytes(record->roles, record->size_bytes) > 0 &&
            devsym__runs_hold(&self.used, (devsym__range){record->address, 1})) {
            const devsym_status status = judge(&self, record, &hidden);
            DEVSYM__TRY(status == DEVSYM_ERROR_DEVICE_DATA
                            ? devsym__blame_record(status, former_tape(reading, record), record)
                            : status);
        }
        if (hidden.roles) {
            DEVSYM__TRY(DEVSYM__PUSH(&reading->records, hidden));
        }
    }
    return reading->records.count > count
               ? devsym__seal_records(&reading->records, reading->mirror.engine->workers)
               : DEVSYM_OK;
}
