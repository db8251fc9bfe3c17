/* Finds the arrays that a kernel exchanged with scratch, as it does with a double buffer. */
#include "transfer/reading.h"

/* The former target of an empty array's pointer. */
#define NOWHERE UINT64_MAX

/* A block that a pointer of the other kind now leads to. */
typedef struct {
    uint64_t key;    /* its address at first, and then its size */
    uint64_t former; /* where that pointer led before; 0 once the block has a partner */
    devsym__block *block;
} candidate;

typedef DEVSYM__VECTOR(candidate) candidates;

typedef struct {
    devsym__reading *reading;
    candidates of_scratch, of_arrays;
} matcher;

static devsym_status list_candidates(matcher *self) {
    const devsym__table *table = self->reading->survey.table;
    DEVSYM__EACH(record, &table->records) {
        if (!devsym__is_owner(record->roles)) {
            continue;
        }
        const uint64_t value =
            devsym__load_address(devsym__copy_of(&self->reading->mirror, record->address, 0));
        const uint64_t start = devsym__start_for(record, value);
        devsym__block *block =
            value != record->value ? devsym__block_at(&table->blocks, start, NULL) : NULL;
        const bool is_scratch = block && (block->flags & DEVSYM__BLOCK_SCRATCH);
        if (block && block->device == start && !(block->flags & DEVSYM__BLOCK_ROOT) &&
            is_scratch != ((record->roles & DEVSYM__ROLE_SCRATCH) != 0)) {
            DEVSYM__TRY(
                DEVSYM__PUSH(is_scratch ? &self->of_scratch : &self->of_arrays,
                             (candidate){start, record->start ? record->start : NOWHERE, block}));
        }
    }
    return DEVSYM_OK;
}

/* The array's new block stays a kept one, since no record says which of its fields are pointers. */
static devsym_status pair(matcher *self, candidate *scratch, candidate *array) {
    devsym__block *const first = scratch->block, *const second = array->block;
    const uint64_t mask =
        ((uint64_t)1 << devsym__min(first->alignment_bits, second->alignment_bits)) - 1;
    if (!(first->flags & DEVSYM__BLOCK_SCRATCH) || (second->flags & DEVSYM__BLOCK_SCRATCH) ||
        first->size_bytes != second->size_bytes ||
        ((first->device ^ second->device) & mask & (_Alignof(void *) - 1))) {
        return DEVSYM_OK;
    }
    scratch->former = array->former = 0;
    first->host = second->host;
    first->flags = second->flags | DEVSYM__BLOCK_KEPT;
    second->host = 0;
    second->flags = DEVSYM__BLOCK_SCRATCH | DEVSYM__BLOCK_KEPT;
    DEVSYM__EACH_RECORD_IN(record, &self->reading->survey.table->records, second) {
        record->roles = 0;
    }
    DEVSYM__TRY(devsym__index_add(&self->reading->exchanges, first->device, second->device));
    return devsym__index_add(&self->reading->exchanges, second->device, first->device);
}

/* Leaves each block that has no partner yet once, in the order of sizes. */
static devsym_status sort_by_size(candidates *list) {
    size_t count = 0;
    const devsym__block *last = NULL;
    DEVSYM__EACH(item, list) {
        if (item->block != last && item->former) {
            list->items[count++] = (candidate){item->block->size_bytes, item->former, item->block};
        }
        last = item->block;
    }
    list->count = count;
    return DEVSYM__SORT(list);
}

static devsym_status match(matcher *self) {
    candidates *scratch = &self->of_scratch, *arrays = &self->of_arrays;
    DEVSYM__TRY(list_candidates(self));
    DEVSYM__TRY(DEVSYM__SORT(scratch));
    DEVSYM__TRY(DEVSYM__SORT(arrays));
    /* Where it can, a pointer gets its own host array back, so that the host's pointer stays. */
    for (size_t i = 0; arrays->count > 0 && i < scratch->count; i++) {
        const size_t rank = DEVSYM__RANK(arrays, scratch->items[i].former - 1);
        if (rank < arrays->count && arrays->items[rank].key == scratch->items[i].former) {
            DEVSYM__TRY(pair(self, &scratch->items[i], &arrays->items[rank]));
        }
    }
    DEVSYM__TRY(sort_by_size(scratch));
    DEVSYM__TRY(sort_by_size(arrays));
    for (size_t i = 0, j = 0; i < scratch->count && j < arrays->count;) {
        const uint64_t first = scratch->items[i].key, second = arrays->items[j].key;
        DEVSYM__TRY(pair(self, &scratch->items[i], &arrays->items[j]));
        i += first <= second;
        j += second <= first;
    }
    return DEVSYM__SORT(&self->reading->exchanges);
}

devsym_status devsym__find_exchanges(devsym__reading *reading) {
    devsym__mirror *mirror = &reading->mirror;
    const bool was_open = mirror->plan != NULL;
    matcher self = {.reading = reading};
    DEVSYM__SCOPE(&self.of_scratch, &self.of_arrays);
    devsym_status status =
        was_open ? DEVSYM_OK : devsym__mirror_fields(mirror, reading->survey.table);
    status = status == DEVSYM_OK ? match(&self) : status;
    if (!was_open) {
        devsym__mirror_close(mirror);
    }

    return status;
}
