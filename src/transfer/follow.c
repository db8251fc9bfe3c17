/* Decodes a mirror by a table's records, and leads descriptions over it. They follow a pointer only
 * if its elements lie in one block. */
#include "transfer/reading.h"

#include "base/chunks.h"
#include "transfer/pool.h"

#include <inttypes.h>

/* ---- Decoding ------------------------------------------------------------------------------- */

void devsym__revalue(const devsym__table *table, devsym__record *record, uint64_t value) {
    if (value != record->value) {
        const uint64_t start = devsym__start_for(record, value);
        const devsym__block *block = value ? devsym__block_at(&table->blocks, start, NULL) : NULL;
        const bool is_scratch = block && (block->flags & DEVSYM__BLOCK_SCRATCH);
        record->value = value;
        record->start =
            block && is_scratch == ((record->roles & DEVSYM__ROLE_SCRATCH) != 0) ? start : 0;
    }
}

static uint64_t load_value(const devsym__record *record, uint64_t field) {
    uint64_t differences = 0;
    if (record->roles & DEVSYM__ROLE_ENDS) {
        const uint64_t end = record->value + record->size_bytes;
        differences = (devsym__load_address(field + sizeof end) ^ end) |
                      (devsym__load_address(field + 2 * sizeof end) ^ end);
    } else if (record->roles & DEVSYM__ROLE_HOST_ONLY) {
        for (uint64_t i = 0; i < record->size_bytes; i++) {
            differences |= devsym__load_word(field + i, 1);
        }
        return differences;
    }
    return differences                            ? ~record->value
           : record->roles & DEVSYM__ROLE_WORD    ? devsym__load_word(field, record->size_bytes)
           : record->roles & DEVSYM__ROLE_POINTER ? devsym__load_address(field)
                                                  : record->value;
}

static uint64_t host_outside(const devsym__block *block, uint64_t start) {
    return block && (block->flags & DEVSYM__BLOCK_OUTSIDE) ? devsym__host_in(block, start) : start;
}

static void load_chunk(void *argument, devsym__chunk chunk) {
    const devsym__reading *self = argument;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const devsym__record *record = &self->survey.table->records.items[i];
        self->values[i] = load_value(record, devsym__copy_of(&self->mirror, record->address, 0));
    }
}

/* Library code may walk a container before its statement runs, so a fixed field is put right. */
static void decode_chunk(void *argument, devsym__chunk chunk) {
    const devsym__reading *self = argument;
    const devsym__table *table = self->survey.table;
    for (size_t i = chunk.begin, hint = 0; i < chunk.end; i++) {
        devsym__record record = table->records.items[i];
        if ((record.roles & (DEVSYM__ROLE_POINTER | DEVSYM__ROLE_FIXED)) == DEVSYM__ROLE_POINTER) {
            const bool has_moved = record.value != self->values[i];
            devsym__revalue(table, &record, self->values[i]);
            /* The field may now have an empty array that starts just past another. */
            if (has_moved && record.start) {
                const devsym__block *block = devsym__block_at(&table->blocks, record.start, &hint);
                record.room_bytes *= record.start < block->device + block->size_bytes;
            }
        }
        const devsym__block *target =
            devsym__has_target(&record) &&
                    !devsym__copy_of(&self->mirror, record.start, record.room_bytes > 0)
                ? devsym__block_at(&table->blocks, record.start, &hint)
                : NULL;
        devsym__decode_field(&self->mirror, &record, host_outside(target, record.start));
    }
}

/* ---- The guide ------------------------------------------------------------------------------ */

const devsym__block *devsym__holder_of(const devsym__reading *self, devsym__finding *finding) {
    return devsym__block_at(&self->survey.table->blocks,
                            devsym__anchor_of(finding->step.statement->roles, finding->place.field),
                            &finding->hints[DEVSYM__HOLDER_HINT]);
}

bool devsym__place_field(const devsym__reading *self, devsym__finding *finding) {
    const devsym__statement *statement = finding->step.statement;
    const uint64_t field = finding->step.field, anchor = devsym__anchor_of(statement->roles, field);
    const uint64_t size_bytes =
        devsym__max(devsym__hole_bytes(statement->roles, statement->element_bytes), 1);
    /* The objects were found to lie in a block when the pointer to them was followed. */
    if (devsym__range_holds(finding->objects, (devsym__range){anchor, size_bytes})) {
        finding->place.field = field + finding->shift;
        return true;
    }
    const uint64_t device = devsym__original_of(&self->mirror, anchor);
    finding->place.field = device + (field - anchor);
    const devsym__block *holder = devsym__holder_of(self, finding);
    return holder && !(holder->flags & (DEVSYM__BLOCK_SCRATCH | DEVSYM__BLOCK_OUTSIDE)) &&
           devsym__range_holds(devsym__range_of_block(holder), (devsym__range){device, size_bytes});
}

devsym_status devsym__refuse_count(const devsym__step *step, uint64_t extent_bytes) {
    if (step->statement->roles & DEVSYM__ROLE_STRING) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                            "is a string whose last zero byte a kernel overwrote");
    }
    const uint64_t element_bytes = step->statement->element_bytes;
    return DEVSYM__FAIL(
        DEVSYM_ERROR_DEVICE_DATA,
        "has %" PRIu64 " elements on the device, past its extent of %" PRIu64
        "; a kernel may raise a count only within a DEVSYM_CAPACITY" DEVSYM__READ_AND_GROW,
        step->room_bytes / element_bytes, extent_bytes / element_bytes);
}

static devsym_status set_target(const devsym__reading *self, devsym__finding *finding,
                                const devsym__block *target, uint64_t start) {
    devsym__step *step = &finding->step;
    const uint64_t extent_bytes = target->device + target->size_bytes - start;
    finding->place.start = start;
    if (!(target->flags & DEVSYM__BLOCK_SCRATCH)) {
        step->start = target->flags & DEVSYM__BLOCK_OUTSIDE
                          ? devsym__host_in(target, start)
                          : devsym__copy_of(&self->mirror, start, 0);
    }
    if (step->statement->roles & DEVSYM__ROLE_STRING) {
        step->size_bytes = step->room_bytes = strnlen((const char *)step->start, extent_bytes) + 1;
    }
    return step->room_bytes <= extent_bytes ? DEVSYM_OK : devsym__refuse_count(step, extent_bytes);
}

/* Kernels own scratch pointers, and may leave anything in them. One that is not at the start of
 * some scratch counts as unchanged, unless its contents are wanted. */
static devsym_status follow_scratch(const devsym__reading *self, devsym__finding *finding,
                                    const devsym__record *record, uint64_t start) {
    const devsym__blocks *blocks = &self->survey.table->blocks;
    const devsym__block *target =
        devsym__block_at(blocks, start, &finding->hints[DEVSYM__TARGET_HINT]);
    if (!target || target->device != start || !(target->flags & DEVSYM__BLOCK_SCRATCH)) {
        if (self->needs_scratch && finding->step.room_bytes > 0) {
            return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                                "is scratch, and a kernel pointed it at something other than the "
                                "start of enough scratch of this call");
        }
        const devsym__pair *exchange =
            record ? devsym__index_find(&self->exchanges, record->start) : NULL;
        target = record && (record->roles & DEVSYM__ROLE_SCRATCH)
                     ? devsym__block_at(blocks, exchange ? exchange->value : record->start, NULL)
                     : NULL;
    }
    return target                         ? set_target(self, finding, target, target->device)
           : finding->step.room_bytes > 0 ? devsym__refuse_count(&finding->step, 0)
                                          : DEVSYM_OK;
}

/* Whether an address is both a block's start and the end of the one before, on the device only. An
 * upload with views leaves no such place among its arrays. */
static bool is_on_border(const devsym__blocks *blocks, const devsym__block *block,
                         uint64_t device) {
    const devsym__block *before = block - (block > blocks->items);
    return before->device + before->size_bytes == device && block->device == device &&
           before->host && before->host + before->size_bytes != block->host &&
           !((before->flags | block->flags) & (DEVSYM__BLOCK_ROOT | DEVSYM__BLOCK_DEAD));
}

static devsym_status follow_pointer(const devsym__reading *self, devsym__finding *finding,
                                    const devsym__record *record, bool may_be_pointer,
                                    uint64_t value) {
    devsym__step *step = &finding->step;
    if (!value && (step->statement->roles & DEVSYM__ROLE_COUNTED)) {
        return devsym__refuse_null(step, DEVSYM_ERROR_DEVICE_DATA);
    }
    if (!value) {
        step->size_bytes = step->room_bytes = 0;
        return DEVSYM_OK;
    }
    if (!may_be_pointer) {
        return DEVSYM__FAIL(
            DEVSYM_ERROR_DEVICE_DATA,
            "is a pointer on the device but was none at the last transfer; a kernel "
            "must not change which fields are pointers");
    }
    const uint64_t start = value + step->lead_bytes;
    const devsym__block *target =
        devsym__block_at(&self->survey.table->blocks, start, &finding->hints[DEVSYM__TARGET_HINT]);
    if (!target) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                            "is %#" PRIx64 " on the device, which is in no memory of this call; if "
                            "it points into another symbol's, download the two together, and if a "
                            "kernel allocated it, use a devsym_pool or a DEVSYM_CAPACITY",
                            value);
    }
    if (target->flags & DEVSYM__BLOCK_SCRATCH) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                            "points at scratch, which has no host memory; an array comes back from "
                            "scratch only if a kernel exchanged the two and they have one size");
    }
    if ((step->statement->roles & (DEVSYM__ROLE_VIEW | DEVSYM__ROLE_FIXED)) == DEVSYM__ROLE_VIEW &&
        (!record || record->value != value) &&
        is_on_border(&self->survey.table->blocks, target, start)) {
        return DEVSYM__FAIL(
            DEVSYM_ERROR_DEVICE_DATA,
            "was moved by a kernel to the end of one array, which is also the start "
            "of another; upload its symbol together with theirs, which parts them");
    }
    const devsym__pool_use *pool = devsym__pool_at(&self->mirror, start);
    if (pool && !(step->statement->roles & (DEVSYM__ROLE_POOL | DEVSYM__ROLE_VIEW))) {
        const uint64_t end = devsym__max(
            pool->used_end, record && record->start == start ? start + record->room_bytes : 0);
        if (start + devsym__max(step->room_bytes, 1) > end ||
            ((step->statement->roles & DEVSYM__ROLE_STRING) &&
             !memchr((const void *)devsym__copy_of(&self->mirror, start, 0), 0, end - start))) {
            return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                                "reaches past all that devsym_alloc has given out of its pool");
        }
    }
    DEVSYM__TRY(set_target(self, finding, target, start));
    if (devsym__load_address(step->field) != step->start - step->lead_bytes) {
        devsym__store_address(step->field, step->start - step->lead_bytes);
    }
    return DEVSYM_OK;
}

devsym_status devsym__follow_device(const devsym__guide *guide, devsym__finding *finding) {
    const devsym__reading *self = (const devsym__reading *)guide;
    const devsym__records *records = &self->survey.table->records;
    devsym__step *step = &finding->step;
    const uint32_t roles = step->statement->roles;
    if (!devsym__place_field(self, finding)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                            "lies outside the symbol's memory; a kernel changed a count or index "
                            "that the description depends on");
    }
    if (roles & DEVSYM__ROLE_FLEXIBLE) {
        return step->room_bytes > 0 ? set_target(self, finding, devsym__holder_of(self, finding),
                                                 finding->place.field)
                                    : DEVSYM_OK;
    }
    if (!(roles & (DEVSYM__ROLE_POINTER | DEVSYM__ROLE_WORD))) {
        return DEVSYM_OK;
    }
    const devsym__record *record = devsym__record_at(records, finding->place.field, roles,
                                                     &finding->hints[DEVSYM__RECORD_HINT]);
    record = devsym__is_of_kind(record, roles) ? record : NULL;
    uint64_t value = record ? self->values[record - records->items] : 0;
    if (roles & (DEVSYM__ROLE_FIXED | DEVSYM__ROLE_WORD)) {
        if (!record || value != record->value ||
            ((roles & DEVSYM__ROLE_COUNTED) && step->size_bytes != record->size_bytes)) {
            return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA, DEVSYM__FIXED_CHANGED);
        }
        step->start = roles & DEVSYM__ROLE_WORD ? record->start : 0;
    }
    if (!record) {
        /* An earlier statement may have decoded it. */
        value = devsym__load_address(step->field);
        const uint64_t start = devsym__original_of(&self->mirror, value + step->lead_bytes);
        value = start ? start - step->lead_bytes : value;
    }
    if (roles & DEVSYM__ROLE_SCRATCH) {
        /* An empty one that is NULL has no scratch, and another field may have what it had. */
        return value || step->room_bytes > 0
                   ? follow_scratch(self, finding, record, value + step->lead_bytes)
                   : DEVSYM_OK;
    }
    return (roles & DEVSYM__ROLE_WORD) || ((roles & DEVSYM__ROLE_COUNTED) && step->room_bytes == 0)
               ? DEVSYM_OK
               : follow_pointer(self, finding, record,
                                record ||
                                    (devsym__holder_of(self, finding)->flags & DEVSYM__BLOCK_KEPT),
                                value);
}

/* ---- The trace ------------------------------------------------------------------------------ */

static devsym_status run_trace(void *argument) {
    devsym__reading *self = argument;

    devsym__tape_destroy(&self->shape.tape);
    return devsym__trace(&(devsym__tracing){.options = &self->mirror.engine->tracing,
                                            .structs = &self->survey.table->structs,

                                            .guide = &self->mirror.guide,
                                            .repeats_shared = self->repeats_shared},
                         self->roots.items, self->roots.count, &self->shape.tape);
}

static devsym_status run_for_host(void *argument) {
    devsym__reading *self = argument;
    return devsym__run_with_empties(&self->mirror, self->hosts, run_trace, self);
}

static devsym_status open_mirror(devsym__reading *self, const devsym__shapes *shapes) {
    devsym__mirror *mirror = &self->mirror;
    if (mirror->plan) {
        return DEVSYM_OK;
    }
    if (self->roles & DEVSYM__POOL_ROLES) {
        DEVSYM__TRY(devsym__find_pools(mirror, self->survey.table, self->hosts));
    }
    return self->plan ? devsym__mirror_keep(mirror, self->plan, shapes)
                      : devsym__mirror_open(mirror, shapes, (devsym__mirror_use){true, true});
}

devsym_status devsym__trace_mirror(devsym__reading *self,
                                   devsym_status (*follow)(const devsym__guide *,
                                                           devsym__finding *),
                                   devsym_status refusal) {
    devsym__mirror *mirror = &self->mirror;
    devsym__engine *engine = mirror->engine;
    devsym__table *table = self->survey.table;
    self->shape = devsym__shape_of_table(table, ++engine->last_id);
    const devsym__shapes shapes = {&(devsym__shape *){&self->shape}, 1, 0};
    DEVSYM__TRY(devsym__index_structs(table));
    DEVSYM__TRY(open_mirror(self, &shapes));
    self->values = devsym__allocate(table->records.count, sizeof *self->values);
    DEVSYM__TRY(DEVSYM__NEED(self->values));
    devsym__for_chunks(engine->workers, table->records.count, load_chunk, self);
    devsym__for_chunks(engine->workers, table->records.count, decode_chunk, self);
    if (self->hosts) {
        DEVSYM__TRY(devsym__decode_shapes(mirror, self->hosts, false));
    }
    DEVSYM__EACH(root, &self->roots) {
        root->address = devsym__copy_of(mirror, root->device, 0);
        if (root->context && !self->hosts) {
            DEVSYM__TRY(devsym__index_contexts(mirror, &shapes));
        }
    }
    mirror->guide.follow = follow;
    mirror->guide.refusal = refusal;
    return devsym__mirror_run(mirror, !self->hosts && (self->roles & DEVSYM__ROLE_HOST_ONLY),
                              self->hosts ? run_for_host : run_trace, self);
}
