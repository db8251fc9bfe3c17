/* What the steps of discovery share. Until the merge, a graph has a block for each pointer that its
 * trace followed, so blocks may overlap, and views and some fields have no block yet. */
#ifndef DEVSYM_GRAPH_DISCOVERER_H
#define DEVSYM_GRAPH_DISCOVERER_H

#include "graph/discover.h"

typedef struct {
    uint64_t start, end;
    uint64_t furthest_end; /* of this root and all that sort before it; roots may overlap */
    uint64_t root;
} devsym__root_range;

typedef DEVSYM__VECTOR(devsym__root_range) devsym__root_ranges;

/* Sorts the ranges, and sets their `furthest_end`. */
devsym_status devsym__sort_roots(devsym__root_ranges *roots);

/* A root that overlaps the range: `own` if it holds all of it, else any that does, else any. */
const devsym__root_range *devsym__root_at(const devsym__root_ranges *roots, size_t own,
                                          devsym__range range);

/* An edge whose field lies in no block that was close at hand. */
typedef struct {
    uint64_t address;
    uint32_t graph, edge;
} devsym__stray;

typedef struct {
    devsym__discovery *discovery;
    devsym__root_ranges roots; /* empty until a trace of several symbols follows a pointer */
    DEVSYM__VECTOR(devsym__stray) strays; /* in order of graph and edge */
    bool has_views;                       /* that are not NULL */
    /* Most large graphs are trees or lists. A trace that has long met no object twice bets that it
     * never will, and checks only a sample. If the bet is lost, discovery starts again without. */
    bool may_bet, has_bet;
    /* Opened once a description has got a NULL context, to catch a read through that. */
    devsym__trap trap;
    const char *_Atomic missed_context; /* the name of its type */
} devsym__findings;

typedef struct devsym__discoverer {
    devsym__trace trace; /* first, so that a statement's tracer is the discoverer */
    devsym__findings *findings;
    uint32_t number; /* of the root */
    devsym__holder previous_holder;
    bool has_views;
    bool takes_short_way; /* unless an inspector must see each statement */
    bool has_met_again, is_betting;
    /* Numbers of pages that are known to be no device memory, each at its number modulo the size.
     */
    uint32_t host_pages[256];

    /* A worker's discoverer records a chunk of the visits of `whole`. Its blocks are numbered from
     * `first_block` on, as if they were the next in that graph. Otherwise NULL and 0. */
    devsym__graph *whole;
    uint32_t first_block;
    struct devsym__discoverer *chunks; /* the workers' discoverers, once there are any; owned */
} devsym__discoverer;

/* A worker's result for a statement that only the calling thread may record. */
#define DEVSYM__NOT_IN_PARALLEL DEVSYM_ERROR_CANCELLED

/* A trace's result if it has lost its bet. */
#define DEVSYM__LOST_BET DEVSYM_ERROR_CANCELLED

/* Whether a trace that bets checks the visit that it is about to add. A choice by address finds a
 * long cycle on its second round, and one by number finds a cycle that is too short for that. */
static inline bool devsym__is_sampled(const devsym__graph *graph, uint64_t start) {
    const uint64_t golden = 0x9E3779B97F4A7C15u;
    return start * golden < UINT64_MAX / DEVSYM__VISITS_PER_SAMPLE ||
           graph->visits.count % DEVSYM__VISITS_PER_SAMPLE == 0;
}

/* Puts a visit's start in the bitmap of a trace that bets, and fails if it was there. */
devsym_status devsym__sample_visit(devsym__trace *trace, uint64_t start);

/* A trace's `run_batch`. */
devsym_status devsym__discover_in_parallel(devsym__trace *trace, size_t *next);

/* Never false if two blocks of the call overlap, and seldom true otherwise, as without memory. */
bool devsym__may_overlap(const devsym__discovery *discovery);

/* Makes one block of ranges that overlap, and gives each view a target and each stray a holder. */
devsym_status devsym__merge_blocks(devsym__findings *findings);

#endif
