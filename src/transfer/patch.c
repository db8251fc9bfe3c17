/* Puts patches in order, and settles which one counts where two statements describe one field. */
#include "transfer/patch.h"

#include "base/chunks.h"

size_t devsym__list_columns(const devsym__tape *tape, const devsym__visit *strip,
                            devsym__column columns[DEVSYM__MAX_COLUMNS]) {
    size_t count = 0, cell = strip->first_cell;
    for (size_t i = strip->first_entry; i < strip->first_entry + strip->column_count; i++) {
        const devsym__statement *statement = devsym__statement_of(tape, i);
        devsym__column column = {tape->entries.items[i].field - strip->address,
                                 devsym__hole_bytes(statement->roles, statement->element_bytes),
                                 NULL, NULL};
        if (statement->roles & DEVSYM__ROLE_POINTER) {
            column.values = tape->device_cells.items + cell;
            column.host_values = tape->host_cells.items + cell;
            cell += strip->object_count;
        }
        columns[count] = column;
        count += column.size_bytes > 0;
    }
    return count;
}

devsym__patched_field devsym__field_holding(const devsym__patches *patches,
                                            const devsym__tape *tape, uint64_t device,
                                            size_t *hint) {
    const size_t rank = DEVSYM__SEEK(patches, devsym__make_patch(device + 1, 0, 0).key, hint);
    if (rank == 0 || devsym__end_of_patch(tape, patches->items[rank - 1]) <= device) {
        return (devsym__patched_field){0};
    }
    const devsym__patch patch = patches->items[rank - 1];
    if (devsym__kind_of_patch(patch) != DEVSYM__PATCH_STRIP) {
        return (devsym__patched_field){devsym__end_of_patch(tape, patch),
                                       devsym__kind_of_patch(patch) == DEVSYM__PATCH_ZEROS};
    }
    const devsym__visit *strip = &tape->visits.items[patch.value];
    const uint64_t offset =
        (device - devsym__address_of_patch(patch)) % devsym__type_of_visit(tape, strip)->size_bytes;
    devsym__column columns[DEVSYM__MAX_COLUMNS];
    for (size_t i = devsym__list_columns(tape, strip, columns); i-- > 0;) {
        if (offset - columns[i].offset < columns[i].size_bytes) {
            return (devsym__patched_field){
                device - offset + columns[i].offset + columns[i].size_bytes, !columns[i].values};
        }
    }
    return (devsym__patched_field){0};
}

typedef struct {
    const devsym__patches *patches;
    const devsym__tape *tape;
} inspection;

/* Patches that are out of order count as overlapping. */
static bool overlap_in(const void *argument, devsym__chunk chunk) {
    const inspection *self = argument;
    const devsym__patch *patches = self->patches->items;
    for (size_t i = devsym__max(chunk.begin, 1); i < chunk.end; i++) {
        if (devsym__end_of_patch(self->tape, patches[i - 1]) >
            devsym__address_of_patch(patches[i])) {
            return true;
        }
    }
    return false;
}

static bool overlap(const devsym__patches *patches, const devsym__tape *tape,
                    devsym__workers *workers) {
    return devsym__any_chunk(workers, patches->count, overlap_in, &(inspection){patches, tape});
}

/* A pointer with a target wins over a NULL, and any word over a host-only field.  */
static devsym_status mend(devsym__patches *patches, const devsym__tape *tape) {
    DEVSYM__SCOPED devsym__ranges words = {0}, zeros = {0}, rest = {0};
    size_t count = 0;
    DEVSYM__EACH(patch, patches) {
        const uint64_t start = devsym__address_of_patch(*patch);
        const devsym__range range = {start, devsym__end_of_patch(tape, *patch) - start};
        devsym__patch *last = count > 0 ? &patches->items[count - 1] : NULL;
        if (devsym__kind_of_patch(*patch) == DEVSYM__PATCH_ZEROS) {
            DEVSYM__TRY(devsym__append_range(&zeros, range, 0));
        } else if (!last || devsym__end_of_patch(tape, *last) <= start) {
            DEVSYM__TRY(devsym__append_range(&words, range, 0));
            patches->items[count++] = *patch;
        } else if (last->key == patch->key && !last->value) {
            *last = *patch;
        }
    }
    patches->count = count;
    DEVSYM__TRY(devsym__difference(&zeros, &words, &rest));
    DEVSYM__EACH(range, &rest) {
        DEVSYM__TRY(DEVSYM__PUSH(
            patches, devsym__make_patch(range->start, DEVSYM__PATCH_ZEROS, range->size_bytes)));
    }
    return DEVSYM__SORT(patches);
}

devsym_status devsym__seal_patches(devsym__patches *patches, const devsym__tape *tape,
                                   devsym__workers *workers, bool *are_apart) {
    *are_apart = !overlap(patches, tape, workers);
    if (!*are_apart) {
        DEVSYM__TRY(DEVSYM__SORT_ON(workers, patches));
        *are_apart = !overlap(patches, tape, workers);
    }
    if (*are_apart) {
        return DEVSYM_OK;
    }
    return tape->has_strips ? DEVSYM_ERROR_CANCELLED : mend(patches, tape);
}

devsym_status devsym__patch_records(devsym__patches *patches, const devsym__records *records,
                                    devsym__workers *workers) {
    DEVSYM__TRY(DEVSYM__RESERVE(patches, records->count));
    DEVSYM__EACH(record, records) {
        DEVSYM__TRY(DEVSYM__RESERVE(patches, 2));
        patches->count = (size_t)(devsym__write_patches(patches->items + patches->count, record) -
                                  patches->items);
    }
    return devsym__seal_patches(patches, &(devsym__tape){0}, workers, &(bool){false});
}
