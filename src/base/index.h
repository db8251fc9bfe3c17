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
    const size_t rank = DEVSYM__RANK(index, key);
    return rank > 0 && index->items[rank - 1].key == key ? &index->items[rank - 1] : NULL;
}

/* The last entry whose key is at most `key`, or NULL. */
static inline const devsym__entry *devsym__index_floor(const devsym__index *index, uint64_t key) {
    const size_t rank = DEVSYM__RANK(index, key);
    return rank > 0 ? &index->items[rank - 1] : NULL;
}

#endif
