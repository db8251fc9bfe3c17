/* Checks that the host still has the memory of the last transfer, and finds its shape. */
#include "trace/path.h"
#include "transfer/mapping.h"

#include <inttypes.h>

#define HAS_CHANGED \
    "changed on the host since the last transfer; upload again, or use devsym_download_copy"

/* An upload would undo the restore. */
#define DOES_NOT_FIT                                                                               \
    "was restored from a snapshot that does not fit the host's arrays; use devsym_download_copy, " \
    "or give the host arrays of the saved sizes, upload those and restore once more"

/* ---- The guide ------------------------------------------------------------------------------ */

typedef struct {
    devsym__guide guide;
    const devsym__table *table;
    devsym__counts counts;
    const char *difference; /* what to say of one */
} host_guide;

enum {
    RECORD_HINT,
    BLOCK_HINT
};

/* Of several copies of a field's host memory, takes one that has a record of the field. */
static bool place_field(const host_guide *self, devsym__finding *finding) {
    const devsym__step *step = &finding->step;
    const uint32_t roles = step->statement->roles;
    const uint64_t anchor = devsym__anchor_of(roles, step->field);
    if (anchor - finding->objects.start < finding->objects.size_bytes) {
        finding->place.field = step->field + finding->shift;
        return true;
    }
    DEVSYM__EACH_MEETING(hit, &self->table->hosts, anchor, 1) {
        const devsym__block *block = &self->table->blocks.items[hit->value];
        const uint64_t field = block->device + (step->field - block->host);
        if (!(block->flags & DEVSYM__BLOCK_DEAD) &&
            (!finding->place.field || devsym__record_at(&self->table->records, field, roles,
                                                        &finding->hints[RECORD_HINT]))) {
            finding->place.field = field;
        }
    }
    return finding->place.field != 0;
}

static devsym_status check_count(const host_guide *self, const devsym__step *step,
                                 const devsym__record *record, uint64_t extent_bytes) {
    if (step->room_bytes > extent_bytes && self->counts == DEVSYM__COUNTS_THAT_FIT) {
        const uint64_t element_bytes = step->statement->element_bytes;
        return DEVSYM__FAIL(DEVSYM_ERROR_SHAPE,
                            "would have %" PRIu64 " elements, past its extent of %" PRIu64
                            "; only a whole upload can grow an array",
                            step->room_bytes / element_bytes, extent_bytes / element_bytes);
    }
    /* Where the record has only the largest of several counts, a download finds a lower one. */
    const bool is_same =
        record && (record->is_repeated ? step->room_bytes <= record->room_bytes
                                       : step->room_bytes == record->room_bytes &&
                                             step->size_bytes == record->size_bytes);
    return is_same || self->counts == DEVSYM__COUNTS_THAT_FIT || (!record && !step->room_bytes)
               ? DEVSYM_OK
               : DEVSYM__FAIL(DEVSYM_ERROR_SHAPE, "%s", self->difference);
}

static devsym_status refuse_pointer(const host_guide *self) {
    return DEVSYM__FAIL(DEVSYM_ERROR_SHAPE, "%s",
                        self->counts == DEVSYM__SAME_COUNTS
                            ? self->difference
                            : "is not the pointer that it was at the last transfer; only a whole "
                              "upload or download can change one");
}

static bool is_in_a_block(const host_guide *self, uint64_t host) {
    return devsym__interval_before(&self->table->hosts, DEVSYM__RANK(&self->table->hosts, host),
                                   host);
}

static devsym_status follow_pointer(const host_guide *self, devsym__finding *finding,
                                    const devsym__record *record) {
    devsym__step *step = &finding->step;
    const uint32_t roles = step->statement->roles;
    /* Statements that share a field may each start at another index. */
    const uint64_t start = roles & DEVSYM__ROLE_FLEXIBLE            ? finding->place.field
                           : !record || !devsym__has_target(record) ? 0
                           : record->is_repeated && step->room_bytes > 0
                               ? record->value + step->lead_bytes
                               : record->start;
    const devsym__block *block =
        start ? devsym__block_at(&self->table->blocks, devsym__anchor_of(roles, start),
                                 &finding->hints[BLOCK_HINT])
              : NULL;
    const uint64_t extent_bytes = block ? block->device + block->size_bytes - start : 0;
    if (roles & DEVSYM__ROLE_SCRATCH) {
        finding->place.start = step->room_bytes > 0 ? start : 0;
        return check_count(self, step, record, extent_bytes);
    }
    if (step->room_bytes == 0 && !(roles & (DEVSYM__ROLE_STRING | DEVSYM__ROLE_VIEW))) {
        return check_count(self, step, record, extent_bytes);
    }
    const uint64_t pointer =
        roles & DEVSYM__ROLE_FLEXIBLE ? step->field : devsym__load_address(step->field);
    step->start = pointer ? pointer + step->lead_bytes : 0;
    finding->place.start = start;
    if (!block && (roles & DEVSYM__ROLE_COUNTED)) {
        return check_count(self, step, NULL, 0);
    }
    if (!block) {
        /* A view of an empty array is NULL on the device. */
        step->size_bytes = step->room_bytes = 0;
        return !pointer || ((roles & DEVSYM__ROLE_VIEW) && record && !is_in_a_block(self, pointer))
                   ? DEVSYM_OK
                   : refuse_pointer(self);
    }
    /* A view just past one struct may be at the start of another. */
    const bool ends_block = start == block->device && block > self->table->blocks.items &&
                            step->start == devsym__host_in(block - 1, start);
    if (!block->host || (step->start != devsym__host_in(block, start) && !ends_block) ||
        (record && record->start && record->value != start - step->lead_bytes)) {
        return refuse_pointer(self);
    }
    if (roles & DEVSYM__ROLE_STRING) {
        step->size_bytes = step->room_bytes = strnlen((const char *)step->start, extent_bytes) + 1;
    }
    return roles & DEVSYM__ROLE_VIEW ? DEVSYM_OK : check_count(self, step, record, extent_bytes);
}

static devsym_status follow(const devsym__guide *guide, devsym__finding *finding) {
    const host_guide *self = (const host_guide *)guide;
    devsym__step *step = &finding->step;
    const uint32_t roles = step->statement->roles;
    if (!place_field(self, finding)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_SHAPE, "lies outside the memory of the last transfer");
    }
    const devsym__record *record = devsym__record_at(&self->table->records, finding->place.field,
                                                     roles, &finding->hints[RECORD_HINT]);
    if (roles & DEVSYM__ROLE_WORD) {
        step->start = devsym__load_word(step->field, step->statement->element_bytes);
        return record && (record->roles & DEVSYM__ROLE_WORD) && record->start == step->start
                   ? DEVSYM_OK
                   : DEVSYM__FAIL(DEVSYM_ERROR_SHAPE, "%s", self->difference);
    }
    if (!(roles & (DEVSYM__ROLE_POINTER | DEVSYM__ROLE_FLEXIBLE))) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(follow_pointer(self, finding, record));
    const bool is_resized =
        (roles & DEVSYM__ROLE_FIXED) && (!record || record->size_bytes != step->size_bytes);
    return is_resized ? DEVSYM__FAIL(DEVSYM_ERROR_SHAPE, "%s", self->difference) : DEVSYM_OK;
}

devsym_status devsym__trace_host(devsym__engine *engine, devsym__mapping *mapping,
                                 const devsym__root *roots, size_t root_count,
                                 devsym__counts counts, devsym__tape *tape) {
    DEVSYM__TRY(devsym__need_records(engine, mapping));
    DEVSYM__TRY(
        devsym__index_hosts(&mapping->table.blocks, &mapping->table.hosts, engine->workers));
    DEVSYM__TRY(devsym__index_structs(&mapping->table));
    const host_guide guide = {{.follow = follow, .refusal = DEVSYM_ERROR_SHAPE},
                              &mapping->table,
                              counts,
                              mapping->is_unbound ? DOES_NOT_FIT : HAS_CHANGED};
    return devsym__trace(&(devsym__tracing){.options = &engine->tracing,
                                            .structs = &mapping->table.structs,

                                            .guide = &guide.guide},
                         roots, root_count, tape);
}

/* ---- Shapes --------------------------------------------------------------------------------- */

static devsym_status fill_shape(devsym__engine *engine, devsym__party party, devsym__counts counts,
                                devsym__shape *shape) {
    devsym__mapping *mapping = party.mapping;
    DEVSYM__SCOPED devsym__roots roots = {0};
    DEVSYM__SCOPED_SURVEY survey = {0};
    DEVSYM__TRY(devsym__add_roots(&roots, party.symbols));
    DEVSYM__TRY(
        devsym__trace_host(engine, mapping, roots.items, roots.count, counts, &shape->tape));
    bool is_relinked = false;
    if (counts == DEVSYM__COUNTS_THAT_FIT) {
        DEVSYM__TRY(devsym__recount_records(&mapping->table.records, &shape->tape, engine->workers,
                                            &is_relinked));
    }
    /* An upload's shape would be found first, and a change of type or context has outdated it. */
    if (counts == DEVSYM__COUNTS_THAT_FIT || (mapping->is_as_uploaded && devsym__is_whole(party))) {
        (is_relinked ? devsym__touch : devsym__forget_shapes)(mapping);
    }
    mapping->roles |= shape->tape.roles;
    DEVSYM__TRY(devsym__take_survey(engine, &party, 1, DEVSYM__TO_READ, &survey));
    shape->blocks = survey.table->blocks;
    shape->blocks.capacity = survey.own.blocks.capacity;
    survey.own.blocks = (devsym__blocks){0};
    return devsym__patch_records(&shape->patches, &survey.table->records, engine->workers);
}

devsym_status devsym__retrace(devsym__engine *engine, devsym__party party, devsym__counts counts,
                              devsym__shape **result) {
    counts = party.mapping->is_unbound ? DEVSYM__SAME_COUNTS : counts;
    devsym__shape *shape = devsym__allocate_zeroed(1, sizeof *shape);
    DEVSYM__TRY(DEVSYM__NEED(shape));
    shape->id = ++engine->last_id;
    shape->table = &party.mapping->table;
    const devsym_status status = fill_shape(engine, party, counts, shape);
    if (status != DEVSYM_OK) {
        devsym__shape_destroy(shape);
        free(shape);
        return status;
    }
    devsym__keep_shape(party.mapping, shape);
    *result = shape;
    return DEVSYM_OK;
}

/* Only a tape without strips has an entry for every field that the message may have to name. */
static devsym_status refuse_difference(devsym__replaying replaying, size_t difference) {
    DEVSYM__SCOPED_TAPE unrolled = {0};
    if (replaying.tape->has_strips) {
        DEVSYM__TRY(devsym__unroll(replaying.tape, &unrolled));
        replaying = (devsym__replaying){.options = replaying.options, .tape = &unrolled};
        DEVSYM__TRY(devsym__replay(&replaying, &difference));
    }
    const devsym__tape *tape = replaying.tape;
    if (difference < tape->entries.count &&
        !(devsym__roles_of(tape, difference) & DEVSYM__ROLE_ROOT)) {
        return DEVSYM__FAIL_AT(tape, difference, DEVSYM_ERROR_SHAPE, HAS_CHANGED);
    }
    return devsym__blame(
        DEVSYM__FAIL(DEVSYM_ERROR_SHAPE, "the number of described pointers " HAS_CHANGED),
        devsym__root_above(tape, difference - 1)->name);
}

devsym_status devsym__replay_host(devsym__engine *engine, const devsym__shape *shape,
                                  devsym__replaying replaying) {
    size_t difference;
    replaying.options = &engine->tracing;
    replaying.tape = &shape->tape;
    DEVSYM__TRY(devsym__replay(&replaying, &difference));
    if (difference == DEVSYM__NO_ENTRY) {
        return DEVSYM_OK;
    }
    return shape->is_upload ? refuse_difference(replaying, difference) : DEVSYM_ERROR_CANCELLED;
}

devsym_status devsym__check_shape(devsym__engine *engine, devsym__party party,
                                  size_t enough_entries, devsym__shape **shape) {
    *shape = devsym__cached_shape(party);
    const devsym_status status =
        *shape ? devsym__replay_host(engine, *shape,
                                     (devsym__replaying){.enough_entries = enough_entries})
               : DEVSYM_ERROR_CANCELLED;
    return status == DEVSYM_ERROR_CANCELLED
               ? devsym__retrace(engine, party, DEVSYM__SAME_COUNTS, shape)
               : status;
}
