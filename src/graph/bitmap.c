/* The table of a bitmap's regions. */
#include "graph/bitmap.h"

enum {
    FIRST_SLOT_COUNT = 64,
    /* So few slots are used that nearly every region is in its home slot. */
    SLOTS_PER_REGION = 16
};

static devsym__bitmap_region *slot_for(const devsym__bitmap *bitmap, uint64_t number) {
    size_t slot = devsym__home_slot(bitmap, number);
    while (bitmap->slots[slot].words && bitmap->slots[slot].number != number) {
        slot = (slot + 1) & (bitmap->slot_count - 1);
    }
    return &bitmap->slots[slot];
}

static bool grow(devsym__bitmap *bitmap) {
    devsym__bitmap grown = {NULL, devsym__max(4 * bitmap->slot_count, FIRST_SLOT_COUNT),
                            bitmap->region_count};
    grown.slots = devsym__allocate_zeroed(grown.slot_count, sizeof *grown.slots);
    if (!grown.slots) {
        return false;
    }
    for (size_t i = 0; i < bitmap->slot_count; i++) {
        if (bitmap->slots[i].words) {
            *slot_for(&grown, bitmap->slots[i].number) = bitmap->slots[i];
        }
    }
    free(bitmap->slots);
    *bitmap = grown;
    return true;
}

uint64_t *devsym__bitmap_words(devsym__bitmap *bitmap, uint64_t number) {
    if (bitmap->region_count * SLOTS_PER_REGION >= bitmap->slot_count && !grow(bitmap)) {
        return NULL;
    }
    devsym__bitmap_region *region = slot_for(bitmap, number);
    if (!region->words) {
        region->number = number;
        region->words = devsym__allocate_zeroed(DEVSYM__REGION_WORDS, sizeof *region->words);
        bitmap->region_count += region->words != NULL;
    }
    return region->words;
}

static bool region_meets(const devsym__bitmap_region *region, const devsym__ranges *ranges) {
    const uint64_t first = region->number << DEVSYM__REGION_BITS;
    const uint64_t last = first + (((uint64_t)1 << DEVSYM__REGION_BITS) - 1);
    for (size_t i = DEVSYM__FLOOR(ranges, first);
         i < ranges->count && ranges->items[i].start <= last; i++) {
        const uint64_t end = devsym__min(devsym__end_of(ranges->items[i]) - 1, last) + 1;
        for (uint64_t at = devsym__max(ranges->items[i].start, first), next; at < end; at = next) {
            next = devsym__min(end - 1, at | 511) + 1;
            if (region->words[(at >> 9) % DEVSYM__REGION_WORDS] & devsym__bitmap_mask(at, next)) {
                return true;
            }
        }
    }
    return false;
}

bool devsym__bitmap_meets(const devsym__bitmap *bitmap, const devsym__ranges *ranges) {
    for (size_t i = 0; i < bitmap->slot_count; i++) {
        if (bitmap->slots[i].words && region_meets(&bitmap->slots[i], ranges)) {
            return true;
        }
    }
    return false;
}

void devsym__bitmap_clear(devsym__bitmap *bitmap) {
    if (!bitmap->slots) {
        return;
    }
    for (size_t i = 0; i < bitmap->slot_count; i++) {
        free(bitmap->slots[i].words);
    }
    free(bitmap->slots);
    *bitmap = (devsym__bitmap){0};
}
