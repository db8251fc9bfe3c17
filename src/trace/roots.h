/* The structs that one call starts from, and which of them an address lies in. */
#ifndef DEVSYM_TRACE_ROOTS_H
#define DEVSYM_TRACE_ROOTS_H

#include "trace/shape.h"

typedef struct {
    const char *name;
    const devsym_type *type;
    const void *context;
    uint64_t address, size_bytes;
    bool may_grow;       /* a flexible member may lengthen `size_bytes` */
    devsym__shape shape; /* set by the trace */
} devsym__root;

typedef struct {
    uint64_t start;
    uint64_t furthest_end; /* of this root and all that sort before it; roots may overlap */
    uint64_t root;
} devsym__root_order;

typedef struct {
    devsym__root *items;
    size_t count;
    devsym__root_order *order;
} devsym__roots;

/* The caller fills `items`, then sorts. Sort again after a size changes. */
devsym_status devsym__roots_create(devsym__roots *roots, size_t count);
devsym_status devsym__roots_sort(devsym__roots *roots);
void devsym__roots_destroy(devsym__roots *roots);

enum {
    DEVSYM__NO_ROOT = -1
};

int64_t devsym__search_roots(const devsym__roots *roots, uint64_t start, uint64_t end);

/* A root that overlaps [start, end): `own` if it holds all of it, else any that does, else any. */
static inline int64_t devsym__root_at(const devsym__roots *roots, size_t own, uint64_t start,
                                      uint64_t end) {
    if (end <= roots->order[0].start || start >= roots->order[roots->count - 1].furthest_end) {
        return DEVSYM__NO_ROOT;
    }
    const devsym__root *root = &roots->items[own];
    return start >= root->address && end <= root->address + root->size_bytes
               ? (int64_t)own
               : devsym__search_roots(roots, start, end);
}

#endif
