/* A graph's live edges, which are recorded breadth first, as the tree that a person thinks of. */
#ifndef DEVSYM_DIAGNOSTICS_FIELD_TREE_H
#define DEVSYM_DIAGNOSTICS_FIELD_TREE_H

#include "graph/graph.h"

#define DEVSYM__NO_FIELD UINT32_MAX

typedef struct {
    uint32_t parent, first_child, next_sibling; /* or DEVSYM__NO_FIELD */
    uint32_t field_count;                       /* of the subtree, this field included */
    uint64_t size_bytes;                        /* that they own; shared memory counts each time */
} devsym__field_node;

/* One node for each live edge, and a last one for the root. The caller frees `*nodes`. */
devsym_status devsym__build_field_tree(const devsym__graph *graph, devsym__field_node **nodes);

#endif
