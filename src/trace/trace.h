/* Runs descriptions from a work list and records their statements. Reads host memory only. Each
 * root is traced on its own, and a pointer into another root is recorded but not followed. */
#ifndef DEVSYM_TRACE_TRACE_H
#define DEVSYM_TRACE_TRACE_H

#include "base/bytes.h"
#include "base/memory.h"
#include "trace/path.h"
#include "trace/roots.h"

/* Nothing may be aligned more strictly than the buffers that hold images. */
enum {
    DEVSYM__MAX_ALIGNMENT = 4096
};

typedef struct devsym__trace devsym__trace;

/* For memory that cannot be trusted: sees each link once its counts are known to be sane, before
 * its field is read, which may lie anywhere. It sets the value of a relocated link, and the count
 * of a string. */
typedef devsym_status (*devsym__admit)(void *argument, devsym__trace *trace, devsym__link *link,
                                       bool *may_follow);

/* Reads the link's pointer, if it has one that matters. */
static inline void devsym__load_value(devsym__link *link) {
    if (link->flags & DEVSYM__LINK_HAS_VALUE) {
        link->value = devsym__load_address(link->slot);
    }
}

struct devsym__trace {
    /* Set by the caller. */
    devsym__roots roots;
    uint64_t max_links;
    devsym__admit admit; /* may be NULL */
    void *admit_argument;

    /* All roots' records, one root after another. Each root's shape points into them. */
    DEVSYM__VECTOR(devsym__link) links;
    DEVSYM__VECTOR(devsym__visit) visits;
    DEVSYM__VECTOR(devsym__detail) details;

    /* The root being traced, and where its records start. */
    size_t current, first_link, first_visit;
};

/* May be run again; it starts afresh. */
devsym_status devsym__trace_run(devsym__trace *trace);
void devsym__trace_destroy(devsym__trace *trace);

/* What has been recorded of the current root so far. */
devsym__shape devsym__trace_so_far(const devsym__trace *trace);

/* After a run: the root whose descriptions ran link `index`. It is no earlier than root `from`. */
static inline size_t devsym__root_of_link(const devsym__trace *trace, size_t index, size_t from) {
    const devsym__shape *shape = &trace->roots.items[from].shape;
    while (trace->links.items + index >= shape->links + shape->link_count) {
        shape = &trace->roots.items[++from].shape;
    }
    return from;
}

/* During a run: fails with a cause that names the latest link. */
#define DEVSYM__FAIL_AT_LATEST(trace, status, ...)                                      \
    (devsym__set_link_cause((devsym__shape[]){devsym__trace_so_far(trace)},             \
                            (trace)->roots.items[(trace)->current].address,             \
                            (trace)->roots.items[(trace)->current].type->size_bytes,    \
                            (uint32_t)((trace)->links.count - (trace)->first_link - 1), \
                            __VA_ARGS__),                                               \
     (status))

/* After a run: fails with a cause that names link `index` of `root`, and blames the root. */
#define DEVSYM__FAIL_AT(root, index, status, ...)                                      \
    (devsym__set_link_cause(&(root)->shape, (root)->address, (root)->type->size_bytes, \
                            (uint32_t)(index), __VA_ARGS__),                           \
     devsym__set_culprit((root)->name), (status))

/* The direction that a statement with these options has below one with `inherited`. */
static inline uint32_t devsym__direction_of(uint64_t options, uint32_t inherited) {
    return options & DEVSYM__OPTION_INPUT    ? DEVSYM__LINK_INPUT
           : options & DEVSYM__OPTION_OUTPUT ? DEVSYM__LINK_OUTPUT
                                             : inherited;
}

#endif
