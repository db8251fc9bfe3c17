/* A sparse bitmap of the address space, with one bit for each 8 bytes. It tells quickly that memory
 * has not been seen before. A bit that is set proves nothing, since two ranges can share a bit. */
#ifndef DEVSYM_GRAPH_BITMAP_H
#define DEVSYM_GRAPH_BITMAP_H

#include "base/ranges.h"

/* The bits of a region of 2^20 bytes of address space are allocated together. */
enum {
    DEVSYM__REGION_BITS = 20,
    DEVSYM__REGION_WORDS = 1 << (DEVSYM__REGION_BITS - 9)
};

typedef struct {
    uint64_t number;
    uint64_t *words; /* NULL in a free slot */
} devsym__bitmap_region;

/* A hash table of regions, with open addressing. All zeros is an empty bitmap. */
typedef struct {
    devsym__bitmap_region *slots;
    size_t slot_count, region_count;
} devsym__bitmap;

/* Finds or adds the region. NULL if out of memory. */
uint64_t *devsym__bitmap_words(devsym__bitmap *bitmap, uint64_t number);

static inline size_t devsym__home_slot(const devsym__bitmap *bitmap, uint64_t number) {
    return (number * 0x9E3779B97F4A7C15u >> 40) & (bitmap->slot_count - 1);
}

/* The word that has the bit for `address`. NULL if out of memory. */
static inline uint64_t *devsym__bitmap_word(devsym__bitmap *bitmap, uint64_t address) {
    const uint64_t number = address >> DEVSYM__REGION_BITS;
    const devsym__bitmap_region *home =
        bitmap->slots ? &bitmap->slots[devsym__home_slot(bitmap, number)] : NULL;
    uint64_t *words = home && home->number == number && home->words
                          ? home->words
                          : devsym__bitmap_words(bitmap, number);
    return words ? words + (address >> 9) % DEVSYM__REGION_WORDS : NULL;
}

/* The bits from `start` up to `end`, which lie in the 512 bytes of one word. */
static inline uint64_t devsym__bitmap_mask(uint64_t start, uint64_t end) {
    return UINT64_MAX << (start >> 3) % 64 & UINT64_MAX >> (63 - ((end - 1) >> 3) % 64);
}

/* Sets the bits of a range, and sets `*was_set` if any of them was. */
static inline devsym_status devsym__bitmap_mark(devsym__bitmap *bitmap, devsym__range range,
                                                bool *was_set) {
    const uint64_t end = devsym__end_of(range);
    for (uint64_t at = range.start, next; at < end; at = next) {
        uint64_t *word = devsym__bitmap_word(bitmap, at);
        if (!word) {
            return DEVSYM_ERROR_NO_MEMORY;
        }
        next = devsym__min(end - 1, at | 511) + 1;
        const uint64_t mask = devsym__bitmap_mask(at, next);
        *was_set |= (*word & mask) != 0;
        *word |= mask;
    }
    return DEVSYM_OK;
}

/* Whether any bit of a joined set of ranges is set. Its time does not grow with their size. */
bool devsym__bitmap_meets(const devsym__bitmap *bitmap, const devsym__ranges *ranges);

/* Leaves it empty. */
void devsym__bitmap_clear(devsym__bitmap *bitmap);

#endif
