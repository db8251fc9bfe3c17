/* Sorting and searching arrays of structs whose first member is a uint64_t key. */
#ifndef DEVSYM_BASE_SORT_H
#define DEVSYM_BASE_SORT_H

#include "base/error.h"
#include "base/thresholds.h"
#include "base/workers.h"

/* Stable, and linear in time: input that is nearly in order takes a pass or two. `item_bytes` is a
 * multiple of 8. On failure the items are unchanged. */
devsym_status devsym__sort(void *items, size_t count, size_t item_bytes);

/* The same, on several threads if there are many items. */
devsym_status devsym__sort_parallel(devsym__workers *workers, void *items, size_t count,
                                    size_t item_bytes);

/* Sorts back and forth between two buffers, and returns the one that has the result. */
void *devsym__sort_between(void *items, void *spare, size_t count, size_t item_bytes);

#define DEVSYM__SORT(vector) devsym__sort((vector)->items, (vector)->count, sizeof *(vector)->items)
#define DEVSYM__SORT_ON(workers, vector) \
    devsym__sort_parallel(workers, (vector)->items, (vector)->count, sizeof *(vector)->items)

/* How many of the sorted items have a key of at most `key`. */
static inline size_t devsym__rank(const void *items, size_t count, size_t item_bytes,
                                  uint64_t key) {
    size_t low = 0;
    while (count > 0) {
        const size_t half = count / 2;
        if (*(const uint64_t *)((const char *)items + (low + half) * item_bytes) <= key) {
            low += half + 1;
            count -= half + 1;
        } else {
            count = half;
        }
    }
    return low;
}

#define DEVSYM__RANK(vector, key) \
    devsym__rank((vector)->items, (vector)->count, sizeof *(vector)->items, key)

/* The index of the last item whose key is at most `key`, or 0 if there is none: where to start
 * looking for the disjoint ranges that reach `key` or lie after it. */
#define DEVSYM__FLOOR(vector, key) devsym__floor_of_rank(DEVSYM__RANK(vector, key))

/* devsym__rank for many items. It starts where the key would be if all were evenly spread, as the
 * addresses of nodes nearly are, and so misses the cache once or twice in place of twenty times. */
size_t devsym__rank_by_guess(const void *items, size_t count, size_t item_bytes, uint64_t key);

/* DEVSYM__RANK for a loop whose keys mostly rise. `*hint` starts as 0, and keeps the last rank.
 * A single search may pass NULL for it. */
#define DEVSYM__SEEK(vector, key, hint) \
    devsym__seek((vector)->items, (vector)->count, sizeof *(vector)->items, key, hint)

static inline size_t devsym__seek(const void *items, size_t count, size_t item_bytes, uint64_t key,
                                  size_t *hint) {
    const uint64_t *const keys = (const uint64_t *)items;
    const size_t words = item_bytes / sizeof *keys;
    size_t unused = 0;
    hint = hint ? hint : &unused;
    size_t rank = *hint;
    if (rank <= count && (rank == 0 || keys[(rank - 1) * words] <= key)) {
        for (const size_t last = rank + 4; rank < last; rank++) {
            if (rank == count || keys[rank * words] > key) {
                return *hint = rank;
            }
        }
    }
    return *hint = count >= DEVSYM__MIN_GUESSED_ITEMS
                       ? devsym__rank_by_guess(items, count, item_bytes, key)
                       : devsym__rank(items, count, item_bytes, key);
}

static inline size_t devsym__floor_of_rank(size_t rank) {
    return rank ? rank - 1 : 0;
}

#endif
