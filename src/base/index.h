/* A sorted table from 64-bit keys, mostly addresses, to 64-bit values: push, sort, then look up. */
#ifndef DEVSYM_BASE_INDEX_H
#define DEVSYM_BASE_INDEX_H

#include "base/memory.h"
#include "base/sort.h"

typedef struct {
    uint64_t key, value;
} devsym__entry;

typedef DEVSYM__VECTOR(devsym__entry) devsym__index;

static inline devsym_status devsym__index_add(devsym__index *index, uint64_t key, uint64_t value) {
    return DEVSYM__PUSH(index, (devsym__entry){key, value});
}

/* The last entry with this key, or NULL. */
static inline const devsym__entry *devsym__index_find(const devsym__index *index, uint64_t key) {
    const size_t rank = index->items ? DEVSYM__RANK(index, key) : 0;
    return rank > 0 && index->items[rank - 1].key == key ? &index->items[rank - 1] : NULL;
}

/* The last entry whose key is at most `key`, or NULL. */
static inline const devsym__entry *devsym__index_floor(const devsym__index *index, uint64_t key) {
    const size_t rank = DEVSYM__RANK(index, key);
    return rank > 0 ? &index->items[rank - 1] : NULL;
}

/* An index also serves as a set of ranges, start -> size. This sorts one, and joins the ranges that
 * overlap or touch. The functions after it take joined sets. */
devsym_status devsym__join_ranges(devsym__index *ranges);

/* On failure, `ranges` is unchanged. */
devsym_status devsym__subtract_ranges(devsym__index *ranges, const devsym__index *unwanted);
devsym_status devsym__intersect_ranges(devsym__index *ranges, const devsym__index *allowed);

static inline bool devsym__ranges_hold(const devsym__index *ranges, uint64_t start,
                                       uint64_t size_bytes) {
    const devsym__entry *range = devsym__index_floor(ranges, start);
    return range && start + size_bytes <= range->key + range->value;
}

/* A set of the one range `*range`, which it borrows. */
static inline devsym__index devsym__one_range(devsym__entry *range) {
    return (devsym__index){range, 1, 1};
}

#endif
