/* Finds out how much of each pool is in use, so that a mirror need not fetch the rest. */
#include "transfer/pool.h"

#include "trace/path.h"

typedef struct {
    devsym__mirror *mirror;
    const devsym__table *table;
    devsym__segments fields; /* of the pools, with offsets in `found` */
    devsym_pool *found;
    devsym__ranges described;
} finder;

/* A pool that was taken from another counts as a part of that. */
static devsym_status list_pools(finder *self) {
    devsym__mirror *mirror = self->mirror;
    DEVSYM__EACH(record, &self->table->records) {
        if (record->roles & DEVSYM__ROLE_GROWABLE) {
            const devsym__block *block =
                devsym__block_at(&self->table->blocks, record->start, NULL);
            DEVSYM__TRY(devsym__add_range(&mirror->idle, block->device, block->size_bytes));
        } else if ((record->roles & DEVSYM__ROLE_POOL) && !record->is_hidden) {
            const uint64_t offset = self->fields.count * sizeof(devsym_pool);
            DEVSYM__TRY(DEVSYM__PUSH(&self->fields, (devsym__segment){offset, record->address,
                                                                      sizeof(devsym_pool), NULL}));
            DEVSYM__TRY(DEVSYM__PUSH(
                &mirror->pools,
                (devsym__pool_use){record->start, 0, record->start + record->room_bytes}));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(&mirror->pools));
    devsym__pool_use *last = mirror->pools.items;
    DEVSYM__EACH(next, &mirror->pools) {
        if (next != last && next->start >= last->end) {
            *++last = *next;
        }
        last->end = devsym__max(last->end, next->end);
    }
    mirror->pools.count = last ? (size_t)(last - mirror->pools.items) + 1 : 0;
    return DEVSYM_OK;
}

/* Kernels may have exchanged two pools, so each is known by its memory. May give NULL. */
static devsym__pool_use *use_of(const finder *self, uint64_t start, uint64_t capacity_bytes) {
    devsym__pool_use *use = devsym__pool_at(self->mirror, start);
    return use && use->start == start && use->end - start == capacity_bytes ? use : NULL;
}

/* A pool that has run out is the cause of whatever else is wrong, so it is reported first. */
static devsym_status refuse(const finder *self, devsym_pool found, uint64_t field,
                            const devsym__shapes *shapes) {
    const devsym__tape *tape = &(devsym__tape){0};
    for (size_t i = 0; shapes && i < shapes->count; i++) {
        const devsym__shape *shape = shapes->items[i];
        tape = devsym__block_at(&shape->blocks, field, NULL) ? &shape->tape : tape;
    }
    return devsym__blame_record(
        devsym__refuse_full_pool(found.capacity_bytes, found.used_bytes, DEVSYM_ERROR_DEVICE_DATA),
        tape, devsym__record_at(&self->table->records, field, DEVSYM__ROLE_POOL, NULL));
}

static devsym_status add_described(finder *self, uint64_t start, uint64_t size_bytes) {
    return devsym__ranges_meet(&self->mirror->idle, start, size_bytes)
               ? devsym__add_range(&self->described, start, size_bytes)
               : DEVSYM_OK;
}

devsym_status devsym__find_pools(devsym__mirror *mirror, const devsym__table *table,
                                 const devsym__shapes *shapes) {
    finder self = {.mirror = mirror, .table = table};
    DEVSYM__SCOPE(&self.fields, &self.found, &self.described);

    DEVSYM__TRY(list_pools(&self));
    devsym__range all = {0, self.fields.count * sizeof(devsym_pool)};
    if (!(self.found = devsym__allocate(all.size_bytes, 1))) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    DEVSYM__TRY(devsym__mirror_read(mirror, &self.fields, devsym__one_range(&all), self.found));
    DEVSYM__EACH(field, &self.fields) {
        const devsym_pool found = self.found[field - self.fields.items];
        if (found.used_bytes > found.capacity_bytes) {
            return refuse(&self, found, field->device, shapes);
        }
        devsym__pool_use *use = use_of(&self, (uint64_t)found.bytes, found.capacity_bytes);
        if (use) {
            use->used_end = devsym__max(use->used_end, use->start + found.used_bytes);
        }
    }
    DEVSYM__EACH(use, &mirror->pools) {
        use->used_end = use->used_end ? use->used_end : use->end;
        DEVSYM__TRY(devsym__add_range(&mirror->idle, use->used_end, use->end - use->used_end));
    }
    DEVSYM__TRY(devsym__join_ranges(&mirror->idle, 0));
    /* The host may still describe arrays in a pool that it has emptied. */
    DEVSYM__EACH(record, &self.table->records) {
        DEVSYM__TRY(add_described(&self, record->address,
                                  devsym__hole_bytes(record->roles, record->size_bytes)));
        if (devsym__has_target(record) && !(record->roles & DEVSYM__ROLE_GROWABLE) &&
            !((record->roles & DEVSYM__ROLE_POOL) &&
              use_of(&self, record->start, record->room_bytes))) {
            DEVSYM__TRY(add_described(&self, record->start, record->room_bytes));
        }
    }
    DEVSYM__TRY(devsym__join_ranges(&self.described, 0));
    return devsym__subtract_ranges(&mirror->idle, &self.described);
}
