/* uthash, set up never to exit: after an add that failed, the item's `hh.tbl` is NULL. */
#ifndef DEVSYM_BASE_HASH_H
#define DEVSYM_BASE_HASH_H

#include "base/memory.h"

#define HASH_NONFATAL_OOM 1
#define uthash_malloc(size_bytes) devsym__allocate(1, size_bytes)
#include <uthash.h>

/* A table that keeps copies of structs, in the order added. Their first member is the `key`, which
 * has no padding. NULL is an empty table. */
typedef struct devsym__hash_node *devsym__hash;

/* Both give the table's copy, or else NULL: if there is none, or if memory has run out. */
#define DEVSYM__HASH_FIND(table, key) devsym__hash_find(table, &(key), sizeof(key))
#define DEVSYM__HASH_ADD(table, item) \
    devsym__hash_add(table, &(item), sizeof(item).key, sizeof(item))

void *devsym__hash_find(devsym__hash table, const void *key, size_t key_bytes);
void *devsym__hash_add(devsym__hash *table, const void *item, size_t key_bytes, size_t item_bytes);
size_t devsym__hash_count(devsym__hash table);

/* The item after one of the table's, or its first after NULL. Gives NULL at the end. */
void *devsym__hash_next(devsym__hash table, const void *item);

void devsym__hash_remove(devsym__hash *table, void *item);
void devsym__hash_clear(devsym__hash *table);

#endif
