/* Compares a mirror's fields with a shape's patches, and turns its device addresses into addresses
 * that descriptions can follow. */
#include "base/chunks.h"
#include "transfer/mirror.h"

typedef struct {
    const devsym__mirror *mirror;
    const devsym__shape *shape;
    bool are_unchanged;
    bool differs[DEVSYM__MAX_CHUNKS];
} job;

/* ---- Comparing ------------------------------------------------------------------------------ */

static uint64_t compare_strip(const devsym__tape *tape, const devsym__visit *strip,
                              uint64_t objects) {
    devsym__column columns[DEVSYM__MAX_COLUMNS];
    const uint64_t stride_bytes = devsym__type_of_visit(tape, strip)->size_bytes;
    const devsym__column *const end = columns + devsym__list_columns(tape, strip, columns);
    uint64_t differences = 0;
    for (const devsym__column *column = columns; column < end; column++) {
        for (size_t i = 0; column->values && i < strip->object_count; i++) {
            differences |= devsym__load_address(objects + column->offset + i * stride_bytes) ^
                           column->values[i];
        }
    }
    return differences;
}

/* Kernels own scratch pointers, but a reading must learn if a symbol now has another's scratch.
 * That is not so if the pointer was in a field nearby, of the same block. */
static bool may_be_anothers(const devsym__shape *shape, size_t patch, uint64_t pointer) {
    const devsym__patch *patches = shape->patches.items;
    if (pointer == patches[patch].value || !pointer) {
        return false;
    }
    const devsym__block *holder =
        devsym__block_at(&shape->blocks, devsym__address_of_patch(patches[patch]), NULL);
    const size_t end = devsym__min(patch + DEVSYM__MAX_LINEAR_SEARCH, shape->patches.count);
    for (size_t i = patch - devsym__min(patch, DEVSYM__MAX_LINEAR_SEARCH); i < end; i++) {
        if (patches[i].value == pointer &&
            devsym__address_of_patch(patches[i]) - holder->device < holder->size_bytes) {
            return false;
        }
    }
    const devsym__block *own = devsym__block_at(&shape->blocks, pointer, NULL);
    return shape->tape.roots.count > 1 || !own || pointer == own->device + own->size_bytes;
}

static void compare_chunk(void *argument, devsym__chunk chunk) {
    job *self = argument;
    const devsym__tape *tape = &self->shape->tape;
    const devsym__patch *patches = self->shape->patches.items;
    uint64_t differences = 0, shift = 0, segment_end = 0;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const uint64_t device = devsym__address_of_patch(patches[i]), value = patches[i].value;
        if (device >= segment_end) {
            const devsym__segment *segment =
                devsym__segment_at(&self->mirror->plan->segments, device);
            shift = self->mirror->base + segment->offset - segment->device;
            segment_end = segment->device + segment->size_bytes;
        }
        const unsigned kind = devsym__kind_of_patch(patches[i]);
        if (kind == DEVSYM__PATCH_WORD || kind == DEVSYM__PATCH_TWO_WORDS) {
            differences |= (devsym__load_address(device + shift) ^ value) |
                           (devsym__load_address(device + shift + kind - sizeof value) ^ value);
        } else if (kind == DEVSYM__PATCH_BYTE) {
            differences |= devsym__load_word(device + shift, 1) ^ value;
        } else if (kind == DEVSYM__PATCH_SCRATCH) {
            differences |= may_be_anothers(self->shape, i, devsym__load_address(device + shift));
        } else if (kind == DEVSYM__PATCH_STRIP) {
            differences |= compare_strip(tape, &tape->visits.items[value], device + shift);
        }
    }
    self->differs[chunk.number] = differences != 0;
}

bool devsym__has_same_patches(const devsym__mirror *mirror, const devsym__shape *shape) {
    job self = {mirror, shape, true, {false}};
    devsym__for_heavy_chunks(mirror->engine->workers, shape->patches.count,
                             shape->patches.count + shape->tape.host_cells.count, compare_chunk,
                             &self);
    return !memchr(self.differs, true, sizeof self.differs);
}

/* ---- Decoding ------------------------------------------------------------------------------- */

void devsym__decode_field(const devsym__mirror *mirror, const devsym__record *record,
                          uint64_t host_start) {
    const uint32_t roles = record->roles;
    const uint64_t field = devsym__copy_of(mirror, record->address, 0);
    if (roles & DEVSYM__ROLE_WORD) {
        memcpy((void *)field,
               record->size_bytes == 1 ? &(uint8_t){(uint8_t)record->start}
                                       : (const void *)&record->start,
               record->size_bytes);
    } else if (roles & DEVSYM__ROLE_GROWABLE) {
        devsym__store_address(field,
                              0); /* a description that looks at its value must not follow this */
    } else if ((roles & (DEVSYM__ROLE_POINTER | DEVSYM__ROLE_SCRATCH)) == DEVSYM__ROLE_POINTER) {
        const uint64_t copy =
            record->start ? devsym__copy_of(mirror, record->start, record->room_bytes > 0) : 0;
        const uint64_t pointer = (copy ? copy : host_start) + (record->value - record->start);
        for (uint64_t at = 0; at < devsym__hole_bytes(roles, 0); at += sizeof pointer) {
            devsym__store_address(field + at, pointer + (at ? record->size_bytes : 0));
        }
    }
}

/* A description may read a count through a host-only pointer to another symbol of the call. */
static void lend_field(const devsym__mirror *mirror, uint64_t copy, uint64_t host,
                       uint64_t size_bytes) {
    /* The field's block may have become scratch, and a pool may have other things in its place. */
    if (copy < mirror->base ||
        (mirror->pools.count > 0 && devsym__pool_at(mirror, devsym__original_of(mirror, copy)))) {
        return;
    }
    memcpy((void *)copy, (const void *)host, size_bytes);
    if (size_bytes == sizeof(void *)) {
        const void *pointer = (const void *)devsym__load_address(host);
        devsym__store_address(copy, (uint64_t)mirror->guide.context_of(&mirror->guide, pointer));
    }
}

static void decode_entries(void *argument, devsym__chunk chunk) {
    const job *self = argument;
    const devsym__tape *tape = &self->shape->tape;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const devsym__record record = devsym__record_of(tape, i, NULL);
        if (record.roles & DEVSYM__ROLE_HOST_ONLY) {
            lend_field(self->mirror, devsym__copy_of(self->mirror, record.address, 0),
                       tape->entries.items[i].field, record.size_bytes);
        } else if (self->are_unchanged && record.start) {
            devsym__decode_field(self->mirror, &record, tape->entries.items[i].start);
        }
    }
}

static void decode_strips(void *argument, devsym__chunk chunk) {
    const job *self = argument;
    const devsym__tape *tape = &self->shape->tape;
    devsym__column columns[DEVSYM__MAX_COLUMNS];
    for (const devsym__visit *strip = tape->visits.items + chunk.begin;
         strip < tape->visits.items + chunk.end; strip++) {
        const size_t column_count = devsym__list_columns(tape, strip, columns);
        const uint64_t stride_bytes = devsym__type_of_visit(tape, strip)->size_bytes;
        const uint64_t device = strip->address + devsym__shift_of(tape, strip->parent);
        const uint64_t objects = column_count > 0 ? devsym__copy_of(self->mirror, device, 0) : 0;
        for (const devsym__column *column = columns; column < columns + column_count; column++) {
            for (uint64_t i = 0, at = column->offset; i < strip->object_count;
                 i++, at += stride_bytes) {
                if (!column->values) {
                    lend_field(self->mirror, objects + at, strip->address + at, column->size_bytes);
                } else if (self->are_unchanged && column->values[i]) {
                    const uint64_t copy = devsym__copy_of(self->mirror, column->values[i], 1);
                    devsym__store_address(objects + at, copy ? copy : column->host_values[i]);
                }
            }
        }
    }
}

devsym_status devsym__index_contexts(devsym__mirror *mirror, const devsym__shapes *shapes) {
    devsym__plan *plan = mirror->plan;
    if (plan->hosts.count > 0) {
        return DEVSYM_OK;
    }
    plan->blocks.count = 0;
    DEVSYM__EACH(shape, shapes) {
        DEVSYM__TRY(DEVSYM__APPEND(&plan->blocks, (*shape)->blocks.items, (*shape)->blocks.count));
    }
    return devsym__index_hosts(&plan->blocks, &plan->hosts, mirror->engine->workers);
}

static bool has_contexts(const devsym__tape *tape) {
    bool has_any = tape->roles & DEVSYM__ROLE_HOST_ONLY;
    DEVSYM__EACH(root, &tape->roots) {
        has_any |= root->context != NULL;
    }
    DEVSYM__EACH(statement, &tape->statements) {
        has_any |= statement->key.options & DEVSYM__OPTION_CONTEXT;
    }
    return has_any && devsym__reads_anywhere(tape);
}

devsym_status devsym__decode_shapes(devsym__mirror *mirror, const devsym__shapes *shapes,
                                    bool are_unchanged) {
    DEVSYM__EACH(shape, shapes) {
        if (has_contexts(&(*shape)->tape)) {
            DEVSYM__TRY(devsym__index_contexts(mirror, shapes));
        }
    }
    mirror->is_pristine = false;
    DEVSYM__EACH(shape, shapes) {
        const devsym__tape *tape = &(*shape)->tape;
        job self = {mirror, *shape, are_unchanged, {false}};
        if (are_unchanged || (tape->roles & DEVSYM__ROLE_HOST_ONLY)) {
            /* Two threads must not write one field, even with one value. */
            devsym__for_heavy_chunks(mirror->engine->workers, tape->entries.count,
                                     (*shape)->has_single_fields ? tape->entries.count : 0,
                                     decode_entries, &self);
            devsym__for_heavy_chunks(mirror->engine->workers,
                                     tape->has_strips ? tape->visits.count : 0,
                                     tape->other_statement_count, decode_strips, &self);
        }
    }
    return DEVSYM_OK;
}

/* ---- Empty arrays --------------------------------------------------------------------------- */

static bool is_empty_at(const devsym__tape *tape, size_t entry, uint64_t address) {
    const devsym__entry *own = &tape->entries.items[entry];
    return !own->start &&
           (devsym__roles_of(tape, entry) & (DEVSYM__ROLE_COUNTED | DEVSYM__ROLE_SCRATCH |
                                             DEVSYM__ROLE_FLEXIBLE)) == DEVSYM__ROLE_COUNTED &&
           devsym__load_address(own->field) == address;
}

/* The view of an empty array, such as `end` in a {begin, end} pair, goes with it. A kernel may
 * leave NULL in both, even if the device had an address there. */
static size_t list_empties(const void *argument, devsym__chunk chunk, void *found) {
    const devsym__tape *tape = argument;
    uint32_t *entries = found;
    size_t count = 0;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const uint32_t roles = devsym__roles_of(tape, i);
        const bool is_empty =
            !(roles & (DEVSYM__ROLE_SCRATCH | DEVSYM__ROLE_FIXED)) &&
            (tape->entries.items[i].start
                 ? (roles & DEVSYM__ROLE_VIEW) &&
                       (!tape->places.items[i].start ||
                        is_empty_at(tape, i - 1, tape->entries.items[i].start))
                 : (roles & DEVSYM__ROLE_COUNTED) &&
                       (!tape->places.items[i].start || (roles & DEVSYM__ROLE_POINTER)));
        if (is_empty && entries) {
            entries[count] = (uint32_t)i;
        }
        count += is_empty;
    }
    return count;
}

typedef struct {
    const devsym__mirror *mirror;
    const devsym__shape *shape;
    bool takes_back;
} lending;

static void lend_chunk(void *argument, devsym__chunk chunk) {
    const lending *self = argument;
    const devsym__tape *tape = &self->shape->tape;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const uint32_t entry = self->shape->empties.items[i];
        const uint64_t pointer = devsym__load_address(tape->entries.items[entry].field);
        const uint64_t copy =
            pointer ? devsym__copy_of(self->mirror, tape->places.items[entry].field, 0) : 0;
        if (copy && devsym__load_address(copy) == (self->takes_back ? pointer : 0)) {
            devsym__store_address(copy, self->takes_back ? 0 : pointer);
        }
    }
}

static void lend_empties(const devsym__mirror *mirror, const devsym__shapes *shapes,
                         bool takes_back) {
    DEVSYM__EACH(shape, shapes) {
        const size_t count = (*shape)->empties.count;
        devsym__for_heavy_chunks(mirror->engine->workers, count,
                                 (*shape)->has_single_fields ? count : 0, lend_chunk,
                                 &(lending){mirror, *shape, takes_back});
    }
}

devsym_status devsym__run_with_empties(const devsym__mirror *mirror, const devsym__shapes *shapes,
                                       devsym_status (*run)(void *), void *argument) {
    DEVSYM__EACH(shape, shapes) {
        const devsym__tape *tape = &(*shape)->tape;
        if (!(*shape)->has_empties && !(tape->traits & DEVSYM__TRAIT_RIGID)) {
            DEVSYM__TRY(DEVSYM__COLLECT(mirror->engine->workers, &(*shape)->empties,
                                        tape->entries.count, list_empties, tape));
            (*shape)->has_empties = true;
        }
    }
    lend_empties(mirror, shapes, false);
    const devsym_status status = run(argument);
    lend_empties(mirror, shapes, true);
    return status;
}
