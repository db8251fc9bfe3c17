/* uthash, set up never to exit: after an add that failed, the item's `hh.tbl` is NULL. */
#ifndef DEVSYM_BASE_HASH_H
#define DEVSYM_BASE_HASH_H

#include "base/memory.h"

#define HASH_NONFATAL_OOM 1
#define uthash_malloc(size_bytes) devsym__allocate(1, size_bytes)
#include <uthash.h>

#endif
