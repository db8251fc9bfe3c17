/* What the two halves of a merge share. The first (merge.c) decides which payloads the call has,
 * and the second (rewrite.c) gives each graph one block for each payload that it touches. */
#ifndef DEVSYM_GRAPH_MERGER_H
#define DEVSYM_GRAPH_MERGER_H

#include "graph/discoverer.h"

typedef struct {
    devsym__block block;       /* with the flags that hold for every sharer */
    devsym__block_id original; /* in the first graph that has it */
    devsym__block_id latest;   /* in the latest graph that has it */
} devsym__merged;

typedef struct {
    devsym__findings *findings;
    devsym__discovery *discovery;
    /* The roots, then host memory in order of address, then unshared copies and scratch. */
    DEVSYM__VECTOR(devsym__merged) payloads;
    size_t scratch_begin;
    size_t *first_blocks; /* where each graph's blocks start in `payload_of` */
    uint32_t *payload_of;
    /* For each of the findings' strays. A view's payload is the target in its detail. */
    uint32_t *stray_payloads;
} devsym__merger;

devsym_status devsym__rewrite_graphs(devsym__merger *merger);

#endif
