/* What the operating system says about this process's memory. */
#ifndef DEVSYM_BASE_ADDRESS_SPACE_H
#define DEVSYM_BASE_ADDRESS_SPACE_H

#include "base/ranges.h"

typedef enum {
    DEVSYM__MAPPED_READABLE, /* the GPU's own mappings and sanitizers' huge ones are left out */
    DEVSYM__MAPPED_UNWRITABLE
} devsym__mapped_kind;

/* Fills an empty set from /proc/self/maps, which takes some hundred microseconds. Fails with
 * DEVSYM_ERROR_IO where /proc is not mounted. The caller frees the set whatever the result. */
devsym_status devsym__list_mapped(devsym__mapped_kind kind, devsym__ranges *ranges);

/* Whether the byte at `address` could be written. It takes one system call and changes nothing. */
bool devsym__is_writable(uint64_t address);

uint64_t devsym__page_bytes(void);

#endif
