/* Loops over many items, split among the workers. One core cannot stream the records of 100,000
 * pointers from memory as fast as the link moves their data. */
#ifndef DEVSYM_BASE_SHARES_H
#define DEVSYM_BASE_SHARES_H

#include "base/error.h"
#include "base/workers.h"

#include <string.h>

enum {
    DEVSYM__MOST_SHARES = 24,
    DEVSYM__FEWEST_SHARED_ITEMS = 16384
};

/* The items from `begin` up to `end`. */
typedef struct {
    size_t number, begin, end;
} devsym__share;

/* The split depends on the count alone, so one loop can prepare another. */
static inline size_t devsym__share_count(size_t item_count) {
    return item_count < DEVSYM__FEWEST_SHARED_ITEMS ? 1 : DEVSYM__MOST_SHARES;
}

static inline devsym__share devsym__share_of(size_t item_count, size_t number) {
    const size_t shares = devsym__share_count(item_count);
    return (devsym__share){number, item_count * number / shares,
                           item_count * (number + 1) / shares};
}

/* Calls `run` for each share, on any thread, and returns when all are done. `run` cannot fail, and
 * runs none of the user's code. */
void devsym__for_shares(devsym__workers *workers, size_t item_count,
                        void (*run)(void *argument, devsym__share), void *argument);

/* For a loop in which most indices give one output item each, and the others need one thread. */
typedef struct {
    /* Has room for an item for each index. An item is at least as large as a size_t. */
    char *items;
    size_t item_bytes, index_count;
    size_t made[DEVSYM__MOST_SHARES];
} devsym__sieve;

/* Inside a share's loop, for an index that makes no item, after `left` others of its kind.
 * They wait at the back of the share's room. */
static inline void devsym__sieve_leave(const devsym__sieve *sieve, devsym__share share, size_t left,
                                       size_t index) {
    memcpy(sieve->items + (share.end - 1 - left) * sieve->item_bytes, &index, sizeof index);
}

/* Once each share has written its items from its `begin` on, and their number to `made`: calls
 * `handle` for the indices that were left, in order, and closes the gaps between the items. */
devsym_status devsym__sieve_finish(const devsym__sieve *sieve,
                                   devsym_status (*handle)(void *argument, size_t index),
                                   void *argument, size_t *item_count);

#endif
