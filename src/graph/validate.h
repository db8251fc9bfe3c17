/* The validator: traces memory in which pointers or counts may have changed, and decides by their
 * values whether each still lies in memory that the recorded graphs know. It makes new graphs over
 * the same blocks. Downloads, saves, restores, range transfers and swaps all use it. */
#ifndef DEVSYM_GRAPH_VALIDATE_H
#define DEVSYM_GRAPH_VALIDATE_H

#include "base/trap.h"
#include "graph/locator.h"

typedef enum {
    /* The host's memory after counts changed. Every pointer must be the recorded one. */
    DEVSYM__CHECK_RECOUNTED_HOST,
    /* The host's memory after a download that wrote only some of what had changed. */
    DEVSYM__CHECK_WRITTEN_HOST,
    /* A copy of the device's memory. A kernel may have moved a pointer to the start of any range
     * that a live edge describes. */
    DEVSYM__CHECK_DEVICE,
    /* A copy of a snapshot. The recorded graphs have a hidden edge for each saved pointer, and the
     * descriptions must come to exactly those. */
    DEVSYM__CHECK_SNAPSHOT
} devsym__check_kind;

/* Two refusals of a fixed field, which follow its path. */
#define DEVSYM__FIXED_CHANGED                                                                  \
    "was changed by a kernel; only the host may resize, move or replace a container, a smart " \
    "pointer or a code address"
#define DEVSYM__NOT_IN_SNAPSHOTS \
    "is a C++ container, a smart pointer or a code address, which a snapshot cannot hold"

/* One symbol of a validation. */
typedef struct {
    devsym__root root;
    bool has_changed; /* if not, it is not traced, and only its memory counts */
    /* The recorded counts are the host's, and the device may never have got them. */
    bool may_lag;
    /* A restore set the pointers that no description comes to, so they say nothing. */
    bool was_restored;

    devsym__graph *graph; /* the result, if it has changed. The caller may take it and leave NULL */
} devsym__subject;

/* A pointer whose value on the device is not the one that the host has. */
typedef struct {
    uint32_t graph;
    uint32_t edge; /* in the new graph; DEVSYM__NO_EDGE if the field has become plain zero bytes */
    uint32_t holder;
    uint64_t offset;
} devsym__moved_pointer;

typedef struct {
    /* Set by the caller; the rest starts as zero. */
    devsym__check_kind kind;
    const devsym__space *spaces; /* the recorded graphs, where the memory to check is */
    devsym__subject *subjects;
    size_t count;
    const devsym__trace_options *options;
    devsym__trap *trap; /* may be NULL */
    /* Nothing will be written to the host, so lagging counts are no obstacle. */
    bool is_read_only;
    bool needs_scratch; /* a scratch pointer that leads nowhere is an error */
    /* For a copy: stores in `field`, and returns, the address in the copy for the device address
     * that a kernel left there. The elements start `lead_bytes` after it. */
    uint64_t (*translate)(void *argument, uint64_t field, uint64_t lead_bytes);
    void *argument;

    /* Blocks that a new graph has taken from another symbol's recorded one, in order of `copy`. */
    devsym__aliases taken;
    DEVSYM__VECTOR(devsym__moved_pointer) moved;
    /* A pointer that is written back now leads to an input, or the other way round. */
    bool has_changed_direction;
    /* After a failure: the subject at fault, and what had been traced of it. Owned. */
    size_t culprit;
    devsym__graph *unfinished;
} devsym__validation;

/* Destroy the validation whatever the result. */
devsym_status devsym__validate(devsym__validation *validation);
void devsym__validation_destroy(devsym__validation *validation);

/* The graph that says what the checked memory holds. */
static inline const devsym__graph *devsym__current_graph(const devsym__validation *validation,
                                                         size_t number) {
    return validation->subjects[number].graph ? validation->subjects[number].graph
                                              : validation->spaces[number].graph;
}

#endif
