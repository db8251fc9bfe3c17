/* Runs descriptions again and compares their statements with a graph. A replay follows the graph's
 * visits, so it needs no table, and it reaches an object only through a statement that has just
 * matched. */
#ifndef DEVSYM_GRAPH_REPLAY_H
#define DEVSYM_GRAPH_REPLAY_H

#include "base/trap.h"
#include "graph/graph.h"

/* Where a copy of a graph's blocks is: block i at `base + offsets[i]`. */
typedef struct {
    uint64_t base;
    const uint64_t *offsets;
    devsym__trap *trap; /* may be NULL */
} devsym__copy;

typedef struct {
    const devsym__graph *graph;
    const devsym__root *root;
    const devsym__trace_options *options;
    /* A copy whose pointers are known to match the graph, or NULL for the host's own memory. */
    const devsym__copy *copy;
    size_t enough_edges;   /* if not 0, the graph counts as matched after this many */
    bool checks_alignment; /* a DEVSYM_ALIGN that a block does not meet is a difference */
} devsym__replay;

/* Sets `*difference` to the first edge that differs, which is the number of live edges if more
 * statements ran than were recorded, or to DEVSYM__NO_EDGE. */
devsym_status devsym__run_replay(const devsym__replay *replay, uint32_t *difference);

/* Whether the statements of one object on the host are as recorded. Members that do not overlap
 * `range` are passed over. Statements that no longer run go unnoticed. The graph must have its
 * lookup, and pass no context. */
bool devsym__object_matches(const devsym__replay *replay, const devsym_type *type, uint64_t address,
                            devsym__range range);

#endif
