/* The slab allocator: first fit among the holes of shared slabs. */
#include "memory/slabs.h"

#include "base/sort.h"

#include <string.h>

/* The GPU's page size: the driver rounds anything larger than half of it up to a multiple. */
#define SHARED_SLAB_BYTES (2 * DEVSYM__MIB)

enum {
    SLAB_ALIGNMENT = 256, /* what every allocation from the back end is aligned to */
    MIN_ALIGNMENT = 16
};

/* The most that a request could take from the hole. Padding leaves many with no room at all. */
static uint64_t room_of(devsym__range hole) {
    const uint64_t padding_bytes = devsym__align(hole.start, MIN_ALIGNMENT) - hole.start;
    return hole.size_bytes - devsym__min(hole.size_bytes, padding_bytes);
}

/* Without memory for the entry the hole is forgotten, until the slab is empty. */
static void insert_hole(devsym__slab *slab, size_t position, devsym__range hole) {
    devsym__hold_cause(true);
    if (DEVSYM__RESERVE(&slab->holes, 1) == DEVSYM_OK) {
        devsym__range *at = slab->holes.items + position;
        memmove(at + 1, at, (slab->holes.count++ - position) * sizeof *at);
        *at = hole;
    }
    devsym__hold_cause(false);
}

static void remove_hole(devsym__slab *slab, size_t position) {
    devsym__range *at = slab->holes.items + position;
    memmove(at, at + 1, (--slab->holes.count - position) * sizeof *at);
}

static void add_hole(devsym__slab *slab, devsym__range hole) {
    if (hole.size_bytes == 0) {
        return;
    }
    const size_t position = DEVSYM__RANK(&slab->holes, hole.start);
    devsym__range *const holes = slab->holes.items;
    const bool joins_next =
        position < slab->holes.count && holes[position].start == hole.start + hole.size_bytes;
    const bool joins_previous =
        position > 0 && holes[position - 1].start + holes[position - 1].size_bytes == hole.start;
    if (joins_next) {
        hole.size_bytes += holes[position].size_bytes;
    }
    if (joins_previous) {
        holes[position - 1].size_bytes += hole.size_bytes;
        hole = holes[position - 1];
        if (joins_next) {
            remove_hole(slab, position);
        }
    } else if (joins_next) {
        holes[position] = hole;
    } else {
        insert_hole(slab, position, hole);
    }
    slab->largest_hole_bytes = devsym__max(slab->largest_hole_bytes, room_of(hole));
}

typedef struct {
    uint64_t size_bytes, alignment;
} request;

/* Where the request would start in `space`, or 0 if it does not fit. */
static uint64_t start_in(devsym__range space, request wanted) {
    const uint64_t low = devsym__align(space.start, wanted.alignment);
    return low + wanted.size_bytes > devsym__end_of(space) ? 0 : low;
}

/* Takes the request out of `space`, which is in no list. */
static void carve(devsym__slab *slab, devsym__range space, uint64_t size_bytes, uint64_t start) {
    const uint64_t end = start + size_bytes;
    slab->used_bytes += size_bytes;
    if (slab->is_shared) {
        add_hole(slab, (devsym__range){space.start, start - space.start});
        add_hole(slab, (devsym__range){end, devsym__end_of(space) - end});
    }
}

/* Returns the start, or 0. */
static uint64_t take_from(devsym__slab *slab, request wanted) {
    if (slab->used_bytes == 0) {
        const devsym__range whole = {slab->start, slab->size_bytes};
        const bool suits =
            slab->is_shared || 2 * (wanted.size_bytes + wanted.alignment) >= slab->size_bytes;
        const uint64_t start = suits ? start_in(whole, wanted) : 0;
        if (start) {
            carve(slab, whole, wanted.size_bytes, start);
        }
        return start;
    }
    if (slab->largest_hole_bytes < wanted.size_bytes) {
        return 0;
    }
    uint64_t largest_bytes = 0;
    for (size_t tried = 0; tried < slab->holes.count; tried++) {
        const size_t i = (slab->next_hole + tried) % slab->holes.count;
        const devsym__range hole = slab->holes.items[i];
        const uint64_t start = start_in(hole, wanted);
        if (start) {
            slab->next_hole = i;
            remove_hole(slab, i);
            carve(slab, hole, wanted.size_bytes, start);
            return start;
        }
        largest_bytes = devsym__max(largest_bytes, room_of(hole));
    }
    slab->largest_hole_bytes = largest_bytes;
    return 0;
}

static devsym_status allocate(devsym__slabs *slabs, uint64_t size_bytes, uint64_t *start) {
    if (slabs->max_bytes && slabs->reserved_bytes + size_bytes > slabs->max_bytes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_NO_MEMORY, "the staging memory is at its limit");
    }
    return slabs->pinned_slab_bytes ? devsym__device_pin(slabs->device, size_bytes, (void **)start)
                                    : devsym__device_allocate(slabs->device, size_bytes, start);
}

static devsym_status add_slab(devsym__slabs *slabs, uint64_t size_bytes, devsym__slab **added) {
    DEVSYM__TRY(DEVSYM__RESERVE(&slabs->slabs, 1));
    uint64_t start = 0;
    devsym_status status = allocate(slabs, size_bytes, &start);
    /* Pinned slabs are taken by asynchronous calls, which must not wait for memory to be freed. */
    if (status == DEVSYM_ERROR_NO_MEMORY && !slabs->pinned_slab_bytes) {
        const uint64_t held_bytes = slabs->reserved_bytes;
        devsym__slabs_shrink(slabs, 0);
        if (slabs->reserved_bytes < held_bytes) {
            status = allocate(slabs, size_bytes, &start);
        }
        slabs->was_full |= status != DEVSYM_OK;
    }
    DEVSYM__TRY(status);
    const size_t position =
        slabs->is_unsorted ? slabs->slabs.count : DEVSYM__RANK(&slabs->slabs, start);
    *added = slabs->slabs.items + position;
    memmove(*added + 1, *added, (slabs->slabs.count++ - position) * sizeof **added);
    **added = (devsym__slab){.start = start, .size_bytes = size_bytes};
    slabs->reserved_bytes += size_bytes;
    return DEVSYM_OK;
}

static devsym_status take(devsym__slabs *slabs, request wanted, uint64_t *start) {
    wanted.alignment = devsym__max(wanted.alignment, MIN_ALIGNMENT);
    for (size_t i = 0; i < slabs->slabs.count; i++) {
        devsym__slab *slab = &slabs->slabs.items[i];
        *start = slab->is_closed || slab->is_single_use ? 0 : take_from(slab, wanted);
        if (*start) {
            return DEVSYM_OK;
        }
    }
    const uint64_t slack_bytes = wanted.alignment > SLAB_ALIGNMENT ? wanted.alignment : 0;
    devsym__slab *slab = NULL;
    const bool is_small =
        slabs->slabs.count == 0 && wanted.size_bytes + slack_bytes <= DEVSYM__FIRST_SLAB_BYTES;
    const uint64_t shared_bytes = slabs->pinned_slab_bytes ? slabs->pinned_slab_bytes
                                  : is_small               ? DEVSYM__FIRST_SLAB_BYTES
                                                           : SHARED_SLAB_BYTES;
    uint64_t slab_bytes = devsym__align(wanted.size_bytes + slack_bytes, shared_bytes);
    /* A slab that may be kept as a spare has a size from a short list, so that an array that keeps
     * growing finds it again and leaves few behind. */
    if (slab_bytes < DEVSYM__MAX_ROUNDED_SLAB_BYTES && slabs->is_rounding) {
        slab_bytes = devsym__align(slab_bytes, (uint64_t)1 << (61 - __builtin_clzll(slab_bytes)));
    }
    devsym__ranges holes = {0};
    if (slab_bytes == shared_bytes) {
        DEVSYM__TRY(DEVSYM__RESERVE(&holes, 2));
    }
    const devsym_status status = add_slab(slabs, slab_bytes, &slab);
    if (status != DEVSYM_OK) {
        free(holes.items);
        return status;
    }
    slab->holes = holes;
    slab->is_shared = slab_bytes == shared_bytes;
    const devsym__range whole = {slab->start, slab->size_bytes};
    *start = start_in(whole, wanted);
    carve(slab, whole, wanted.size_bytes, *start);
    return DEVSYM_OK;
}

devsym_status devsym__slabs_take(devsym__slabs *slabs, uint64_t size_bytes, uint64_t alignment,
                                 uint64_t *start) {
    return take(slabs, (request){size_bytes, alignment}, start);
}

devsym_status devsym__slabs_take_alone(devsym__slabs *slabs, uint64_t size_bytes,
                                       uint64_t alignment, uint64_t used_bytes, uint64_t *start) {
    devsym__slab *slab = NULL;
    DEVSYM__TRY(add_slab(slabs, size_bytes + (alignment > SLAB_ALIGNMENT ? alignment : 0), &slab));
    slab->is_single_use = true;
    slab->used_bytes = used_bytes;
    *start = devsym__align(slab->start, alignment);
    return DEVSYM_OK;
}

static int compare_starts(const void *first, const void *second) {
    const devsym__slab *a = first, *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

/* With qsort, because it cannot fail. */
void devsym__slabs_sort(devsym__slabs *slabs) {
    if (slabs->is_unsorted && slabs->slabs.count > 0) {
        qsort(slabs->slabs.items, slabs->slabs.count, sizeof *slabs->slabs.items, compare_starts);
    }
    slabs->is_unsorted = false;
}

devsym__slab *devsym__slab_of(devsym__slabs *slabs, uint64_t address) {
    const devsym__slab *recent = slabs->slabs.items + slabs->recent;
    if (slabs->recent >= slabs->slabs.count || address - recent->start >= recent->size_bytes) {
        slabs->recent = DEVSYM__FLOOR(&slabs->slabs, address);
    }
    return slabs->slabs.items + slabs->recent;
}

void devsym__slabs_give(devsym__slabs *slabs, uint64_t start, uint64_t size_bytes) {
    devsym__slab *slab = devsym__slab_of(slabs, start);
    slab->used_bytes -= size_bytes;
    if (slab->used_bytes == 0) {
        slab->holes.count = 0;
        slab->largest_hole_bytes = 0;
        slabs->may_have_empty = true;
    } else if (slab->is_shared) {
        add_hole(slab, (devsym__range){start, size_bytes});
        slab->next_hole = devsym__min(slab->next_hole, DEVSYM__FLOOR(&slab->holes, start));
    }
}

static void free_slab(devsym__slabs *slabs, const devsym__slab *slab) {
    if (slabs->pinned_slab_bytes) {
        devsym__device_unpin(slabs->device, (void *)slab->start);
    } else {
        devsym__device_free(slabs->device, slab->start);
    }
    slabs->reserved_bytes -= slab->size_bytes;
    free(slab->holes.items);
}

void devsym__slabs_shrink(devsym__slabs *slabs, uint64_t spare_bytes) {
    if (!slabs->may_have_empty) {
        return;
    }
    slabs->may_have_empty = false;
    /* A large spare must not crowd out the shared slabs that every small upload needs. */
    uint64_t shared_bytes = 0;
    DEVSYM__EACH(slab, &slabs->slabs) {
        shared_bytes += slab->used_bytes == 0 && slab->is_shared ? slab->size_bytes : 0;
    }
    uint64_t budgets[] = {spare_bytes - devsym__min(shared_bytes, spare_bytes), spare_bytes};
    size_t kept = 0;
    for (size_t i = 0; i < slabs->slabs.count; i++) {
        const devsym__slab slab = slabs->slabs.items[i];
        if (slab.used_bytes == 0 &&
            (slab.size_bytes > budgets[slab.is_shared] || slab.is_single_use)) {
            free_slab(slabs, &slab);
        } else {
            budgets[slab.is_shared] -= slab.used_bytes == 0 ? slab.size_bytes : 0;
            slabs->may_have_empty |= slab.used_bytes == 0;
            slabs->slabs.items[kept++] = slab;
        }
    }
    slabs->slabs.count = kept;
}

void devsym__slabs_destroy(devsym__slabs *slabs) {
    for (size_t i = 0; i < slabs->slabs.count; i++) {
        free_slab(slabs, &slabs->slabs.items[i]);
    }
    free(slabs->slabs.items);
    *slabs = (devsym__slabs){.device = slabs->device};
}
