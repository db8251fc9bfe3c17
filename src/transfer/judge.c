/* Judges a mirror's tape by what the host owns, and works out the new records. */
#include "transfer/reading.h"

#include "base/chunks.h"

#include <inttypes.h>

typedef struct {
    devsym__reading *reading;
    /* The start of each described range -> its size. Listed when first needed. */
    devsym__index extents;
    devsym__intervals allocated; /* the new targets in pools -> their entries */
    bool *is_met;
} judge;

/* ---- Extents -------------------------------------------------------------------------------- */

static devsym_status list_live(devsym__reading *reading) {
    bool are_uploads = true;
    for (size_t i = 0; reading->hosts && i < reading->hosts->count; i++) {
        are_uploads &= reading->hosts->items[i]->is_upload;
    }
    if (are_uploads && reading->exchanges.count == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(DEVSYM__RESERVE(&reading->live, 1));
    devsym__workers *workers = reading->mirror.engine->workers;
    /* An exchange takes records out of the survey, and those may own arrays. */
    for (size_t i = 0; i < reading->party_count; i++) {
        const devsym__records *all = &reading->parties[i].mapping->table.records;
        DEVSYM__TRY(reading->hosts
                        ? devsym__append_records(&reading->live, &reading->hosts->items[i]->tape,
                                                 NULL, workers)
                        : DEVSYM__APPEND(&reading->live, all->items, all->count));
    }
    return devsym__seal_records(&reading->live, workers);
}

static devsym_status list_extents(judge *self) {
    devsym__index *extents = &self->extents;
    DEVSYM__EACH(root, &self->reading->roots) {
        DEVSYM__TRY(devsym__index_add(extents, root->device, root->type->size_bytes));
    }
    DEVSYM__EACH(record, devsym__live_records(self->reading)) {
        if (devsym__has_target(record) && record->room_bytes > 0 && !record->is_hidden) {
            DEVSYM__TRY(devsym__index_add(extents, record->start, record->room_bytes));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT_ON(self->reading->mirror.engine->workers, extents));
    /* A search finds the last pair with a key, so that one must have the largest extent. */
    for (devsym__pair *next = extents->items + 1; next < extents->items + extents->count; next++) {
        next->value =
            next->key == next[-1].key ? devsym__max(next->value, next[-1].value) : next->value;
    }
    return DEVSYM_OK;
}

/* For a target that is not simply its field's own. */
static devsym_status check_extent(judge *self, size_t entry) {
    const devsym__reading *reading = self->reading;
    const devsym__table *table = reading->survey.table;
    const devsym__step step = devsym__step_at(&reading->shape.tape, entry);
    const devsym__place place = reading->shape.tape.places.items[entry];
    if (devsym__pool_at(&reading->mirror, place.start)) {
        const devsym__block *pool = devsym__block_at(&table->blocks, place.start, NULL);
        return (place.start | devsym__host_in(pool, place.start)) %
                       step.statement->key.site->alignment
                   ? DEVSYM__FAIL(
                         DEVSYM_ERROR_DEVICE_DATA,
                         "points into a pool, at an address that is not aligned for its elements")
                   : devsym__add_interval(&self->allocated, place.start, step.room_bytes,
                                          (uint32_t)entry);
    }
    const devsym__record *known =
        devsym__record_at(&table->records, place.field, step.statement->roles, NULL);
    const bool is_unchanged = (step.statement->roles & DEVSYM__ROLE_FLEXIBLE) ||
                              (known && known->value == place.start - step.lead_bytes);
    const devsym__pair *block = devsym__index_floor(&reading->exchanges, place.start);
    const bool is_exchanged =
        block && devsym__block_at(&table->blocks, place.start, NULL)->device == block->key;
    if (self->extents.count == 0) {
        DEVSYM__TRY(list_extents(self));
    }
    const devsym__pair *extent = devsym__index_find(
        &self->extents, place.start + (is_exchanged ? block->value - block->key : 0));
    const uint64_t extent_bytes = extent ? extent->value : 0;
    const bool is_at_start =
        is_unchanged || (extent && place.start % step.statement->key.site->alignment == 0);
    if (is_at_start && step.room_bytes <= extent_bytes) {
        return DEVSYM_OK;
    }
    if (!is_at_start) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                            "was pointed by a kernel at something other than the start of a "
                            "described range; only a DEVSYM_VIEW may point there");
    }
    /* A range has recorded a count of the host's that the device never got. */
    if (reading->hosts && known && known->is_repeated && step.room_bytes <= known->room_bytes) {
        const uint64_t element_bytes = step.statement->element_bytes;
        return DEVSYM__FAIL(DEVSYM_ERROR_SHAPE,
                            "has %" PRIu64 " elements on the device and %" PRIu64
                            " on the host, which changed since the last transfer; put the "
                            "count back, or use devsym_download_copy",
                            step.room_bytes / element_bytes, extent_bytes / element_bytes);
    }
    return devsym__refuse_count(&step, extent_bytes);
}

/* The one pass that looks for each entry's record. Later ones skip the entries that it marks. */
static void compare_entries(void *argument, devsym__chunk chunk) {
    const devsym__reading *reading = argument;
    const devsym__tape *tape = &reading->shape.tape;
    const devsym__records *live = devsym__live_records(reading);
    for (size_t i = chunk.begin, hint = 0; i < chunk.end; i++) {
        const devsym__record now = devsym__record_of(tape, i, NULL);
        const devsym__record *own =
            now.roles & DEVSYM__RECORDED_ROLES
                ? devsym__record_at(live, tape->places.items[i].field, now.roles, &hint)
                : NULL;
        reading->is_as_recorded[i] = own && !own->is_hidden && own->roles == now.roles &&
                                     own->start == now.start && own->value == now.value &&
                                     now.room_bytes <= own->room_bytes;
    }
}

/* Whether an entry has a target that is not simply its field's own. */
static bool is_unusual(const devsym__reading *reading, size_t entry, size_t *hint) {
    const devsym__step step = devsym__step_at(&reading->shape.tape, entry);
    const devsym__place place = reading->shape.tape.places.items[entry];
    const uint32_t roles = step.statement->roles;
    if (step.room_bytes == 0 || (roles & (DEVSYM__ROLE_OWNS | DEVSYM__ROLE_ROOT |
                                          DEVSYM__ROLE_SCRATCH)) != DEVSYM__ROLE_OWNS) {
        return false;
    }
    const devsym__record *own =
        devsym__record_at(devsym__live_records(reading), place.field, roles, hint);
    return !own || own->is_hidden || step.room_bytes > own->room_bytes ||
           (own->start != place.start &&
            !(own->is_repeated && own->value == place.start - step.lead_bytes));
}

/* Targets in a pool may be the same, or one a part of another. If one runs on past the end of
 * another, a count is wrong. Those that are still open form a stack, at the front of the list. */
static devsym_status check_allocated(judge *self) {
    devsym__interval *const open = self->allocated.items;
    DEVSYM__TRY(DEVSYM__SORT_ON(self->reading->mirror.engine->workers, &self->allocated));
    for (size_t i = 0, depth = 0; i < self->allocated.count; open[depth++] = open[i++]) {
        for (; depth > 0 && open[depth - 1].end < open[i].end; depth--) {
            if (open[depth - 1].start < open[i].start && open[i].start < open[depth - 1].end) {
                return DEVSYM__FAIL_AT(&self->reading->shape.tape, open[depth - 1].value,
                                       DEVSYM_ERROR_DEVICE_DATA,
                                       "runs into another array of its pool; check its count, or "
                                       "make one a DEVSYM_VIEW");
            }
        }
    }
    return DEVSYM_OK;
}

static devsym_status check_extents(judge *self) {
    devsym__reading *reading = self->reading;
    const devsym__tape *tape = &reading->shape.tape;
    if (!(reading->is_as_recorded = devsym__allocate(tape->entries.count, sizeof(bool)))) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    devsym__for_chunks(reading->mirror.engine->workers, tape->entries.count, compare_entries,
                       reading);
    for (size_t i = 0, hint = 0; i < tape->entries.count; i++) {
        if (!reading->is_as_recorded[i] && is_unusual(reading, i, &hint)) {
            DEVSYM__TRY(devsym__blame_entry(check_extent(self, i), tape, i));
        }
    }
    return check_allocated(self);
}

/* ---- Records -------------------------------------------------------------------------------- */

/* The tape has no value for a code address, nor for a pointer that a count of 0 hides. */
static void complete_records(void *argument, devsym__chunk chunk) {
    const judge *self = argument;
    const devsym__reading *reading = self->reading;
    const devsym__table *table = reading->survey.table;
    for (size_t i = chunk.begin, hint = 0; i < chunk.end; i++) {
        devsym__record *record = &reading->records.items[i];
        const uint64_t field = devsym__field_of(record);
        const devsym__record *known =
            devsym__record_at(&table->records, field, record->roles, &hint);
        const bool is_empty = !record->start && (record->roles & DEVSYM__ROLE_COUNTED);
        if (!devsym__is_of_kind(known, record->roles)) {
            if (is_empty) {
                devsym__revalue(table, record,
                                devsym__load_address(devsym__copy_of(&reading->mirror, field, 0)));
            }
            continue;
        }
        self->is_met[known - table->records.items] = true;
        if (is_empty || (record->roles & DEVSYM__ROLE_WORD)) {
            record->value = known->value;
            record->start = known->start;
            devsym__revalue(table, record, reading->values[known - table->records.items]);
        }
    }
}

devsym_status devsym__judge(devsym__reading *reading) {
    judge self = {.reading = reading,
                  .is_met =
                      devsym__allocate_zeroed(reading->survey.table->records.count, sizeof(bool))};
    DEVSYM__SCOPE(&self.extents, &self.allocated, &self.is_met);
    DEVSYM__TRY(DEVSYM__NEED(self.is_met));

    devsym__workers *workers = reading->mirror.engine->workers;
    DEVSYM__TRY(list_live(reading));
    DEVSYM__TRY(check_extents(&self));
    DEVSYM__TRY(devsym__add_records(&reading->records, &reading->shape.tape, NULL, workers));
    devsym__for_chunks(workers, reading->records.count, complete_records, &self);
    return devsym__judge_vanished(reading, self.is_met);
}
