/* A sorted table from 64-bit keys, mostly addresses, to 64-bit values: push, sort, then look up. */
#ifndef DEVSYM_BASE_INDEX_H
#define DEVSYM_BASE_INDEX_H

#include "base/memory.h"
#include "base/sort.h"

typedef struct {
    uint64_t key, value;
} devsym__pair;

typedef DEVSYM__VECTOR(devsym__pair) devsym__index;

static inline devsym_status devsym__index_add(devsym__index *index, uint64_t key, uint64_t value) {
    return DEVSYM__PUSH(index, (devsym__pair){key, value});
}

/* The last pair with this key, or NULL. */
static inline const devsym__pair *devsym__index_find(const devsym__index *index, uint64_t key) {
    const size_t rank = index->items ? DEVSYM__RANK(index, key) : 0;
    return rank > 0 && index->items[rank - 1].key == key ? &index->items[rank - 1] : NULL;
}

/* The last pair whose key is at most `key`, or NULL. */
static inline const devsym__pair *devsym__index_floor(const devsym__index *index, uint64_t key) {
    const size_t rank = DEVSYM__RANK(index, key);
    return rank > 0 ? &index->items[rank - 1] : NULL;
}

#endif
