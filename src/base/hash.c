/* Puts uthash's handle before each item's copy. */
#include "base/hash.h"

#include <stddef.h>

typedef struct devsym__hash_node {
    UT_hash_handle hh;
    uint64_t item[];
} node;

// NOLINTBEGIN(clang-analyzer-*): the analyser loses its way in uthash's macros
static node *node_of(const void *item) {
    return (node *)((const char *)item - offsetof(node, item));
}

void *devsym__hash_find(devsym__hash table, const void *key, size_t key_bytes) {
    node *found = NULL;
    HASH_FIND(hh, table, key, key_bytes, found);
    return found ? found->item : NULL;
}

void *devsym__hash_add(devsym__hash *table, const void *item, size_t key_bytes, size_t item_bytes) {
    node *added = devsym__allocate(1, sizeof *added + item_bytes);
    if (added) {
        memcpy(added->item, item, item_bytes);
        HASH_ADD_KEYPTR(hh, *table, added->item, key_bytes, added);
    }
    if (added && added->hh.tbl) {
        return added->item;
    }
    free(added);
    return NULL;
}

size_t devsym__hash_count(devsym__hash table) {
    return HASH_COUNT(table);
}

void *devsym__hash_next(devsym__hash table, const void *item) {
    node *next = item ? node_of(item)->hh.next : table;
    return next ? next->item : NULL;
}

void devsym__hash_remove(devsym__hash *table, void *item) {
    node *removed = node_of(item);
    HASH_DEL(*table, removed);
    free(removed);
}

void devsym__hash_clear(devsym__hash *table) {
    while (*table) {
        devsym__hash_remove(table, (*table)->item);
    }
}
// NOLINTEND(clang-analyzer-*)
