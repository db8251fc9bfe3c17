/* Builds a graph from blocks and pointers that are given, with no description run. A validation
 * can then hold descriptions to it. */
#ifndef DEVSYM_GRAPH_ASSEMBLE_H
#define DEVSYM_GRAPH_ASSEMBLE_H

#include "graph/graph.h"

/* A graph with block 0 alone, and room for this many pointers. The caller owns `*graph` whatever
 * the result. Finish it with devsym__order_fields. */
devsym_status devsym__start_graph(devsym__block root, uint64_t struct_bytes, size_t pointer_count,
                                  devsym__graph **graph);

/* Also takes a clone. The block gets the next number. */
devsym_status devsym__add_block(devsym__graph *graph, devsym__block block);

/* Adds a hidden edge. `offset` is the field's in its holder, and `pointer` is in the target. */
devsym_status devsym__add_pointer(devsym__graph *graph, uint32_t holder, uint64_t offset,
                                  uint32_t target, int64_t pointer);

#endif
