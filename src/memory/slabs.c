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

/* Takes the request out of `space`, which is in no list, if it fits. */
static bool carve(devsym__slab *slab, devsym__range space, uint64_t size_bytes, uint64_t start) {
    const uint64_t end = start + size_bytes, space_end = space.start + space.size_bytes;
    if (end > space_end) {
        return false;
    }
    slab->used_bytes += size_bytes;
    if (slab->is_shared) {
        add_hole(slab, (devsym__range){space.start, start - space.start});
        add_hole(slab, (devsym__range){end, space_end - end});
    }
    return true;
}

static bool take_from(devsym__slab *slab, uint64_t size_bytes, uint64_t alignment,
                      uint64_t *start) {
    if (slab->used_bytes == 0) {
        *start = devsym__align(slab->start, alignment);
        return (slab->is_shared || 2 * (size_bytes + alignment) >= slab->size_bytes) &&
               carve(slab, (devsym__range){slab->start, slab->size_bytes}, size_bytes, *start);
    }
    if (slab->largest_hole_bytes < size_bytes) {
        return false;
    }
    uint64_t largest_bytes = 0;
    for (size_t tried = 0; tried < slab->holes.count; tried++) {
        const size_t i = (slab->next_hole + tried) % slab->holes.count;
        const devsym__range hole = slab->holes.items[i];
        *start = devsym__align(hole.start, alignment);
        if (*start + size_bytes <= hole.start + hole.size_bytes) {
            slab->next_hole = i;
            remove_hole(slab, i);
            return carve(slab, hole, size_bytes, *start);
        }
        largest_bytes = devsym__max(largest_bytes, room_of(hole));
    }
    slab->largest_hole_bytes = largest_bytes;
    return false;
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

devsym_status devsym__slabs_take(devsym__slabs *slabs, uint64_t size_bytes, uint64_t alignment,
                                 uint64_t *start) {
    alignment = devsym__max(alignment, MIN_ALIGNMENT);
    for (size_t i = 0; i < slabs->slabs.count; i++) {
        devsym__slab *slab = &slabs->slabs.items[i];
        if (!slab->is_closed && !slab->is_single_use &&
            take_from(slab, size_bytes, alignment, start)) {
            return DEVSYM_OK;
        }
    }
    const uint64_t slack_bytes = alignment > SLAB_ALIGNMENT ? alignment : 0;
    devsym__slab *slab = NULL;
    const uint64_t shared_bytes = slabs->pinned_slab_bytes ? slabs->pinned_slab_bytes : SHARED_SLAB_BYTES;
    uint64_t slab_bytes = devsym__align(size_bytes + slack_bytes, shared_bytes);
    /* A slab that may be kept as a spare has a size from a short list, so that an array that keeps
     * growing finds it again and leaves few behind. */
    if (slab_bytes < DEVSYM__MAX_ROUNDED_SLAB_BYTES && slabs->is_rounding) {
        slab_bytes = devsym__align(slab_bytes, (uint64_t)1 << (61 - __builtin_clzll(slab_bytes)));
    }
    DEVSYM__TRY(add_slab(slabs, slab_bytes, &slab));
    slab->is_shared = slab_bytes == shared_bytes;
    *start = devsym__align(slab->start, alignment);
    carve(slab, (devsym__range){slab->start, slab->size_bytes}, size_bytes, *start);
    return DEVSYM_OK;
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
    size_t kept = 0;
    for (size_t i = 0; i < slabs->slabs.count; i++) {
        const devsym__slab slab = slabs->slabs.items[i];
        if (slab.used_bytes == 0 && (slab.size_bytes > spare_bytes || slab.is_single_use)) {
            free_slab(slabs, &slab);
        } else {
            spare_bytes -= slab.used_bytes == 0 ? slab.size_bytes : 0;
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
