/* Questions that start from a host address, as those of range transfers do. Their cost does not
 * grow with the graph, once its lookup has been built. */
#ifndef DEVSYM_GRAPH_LOOKUP_H
#define DEVSYM_GRAPH_LOOKUP_H

#include "graph/replay.h"

/* Does nothing if the graph has one. The functions after the next need it. */
devsym_status devsym__build_lookup(devsym__graph *graph, devsym__workers *workers);
void devsym__forget_lookup(devsym__graph *graph);

/* The block that holds the range, or DEVSYM__NO_BLOCK. An empty range may lie just past it. Another
 * symbol's struct is not found. Among unshared copies, it is the one that downloads write. */
uint32_t devsym__block_holding(const devsym__graph *graph, devsym__range range);

/* The first live edge that this statement made for the field at `address`, or DEVSYM__NO_EDGE. */
uint32_t devsym__find_edge(const devsym__graph *graph, const devsym__site *site, uint64_t address);

/* Whether statements that may be written back cover all of a range of `block`, up to their
 * capacities. */
bool devsym__is_range_written(const devsym__graph *graph, uint32_t block, devsym__range range);

typedef DEVSYM__VECTOR(uint32_t) devsym__block_numbers;

/* Lists the blocks that an upload would send some of the range to. Only unshared copies make that
 * more than one. */
devsym_status devsym__list_copies(const devsym__graph *graph, devsym__range range,
                                  devsym__block_numbers *copies);

/* Adds the host ranges of the pointers and host-only fields that overlap a range of `block` and, if
 * asked, those of members that are inputs. */
devsym_status devsym__list_holes(const devsym__graph *graph, uint32_t block, devsym__range range,
                                 bool has_input_members, devsym__ranges *holes);

typedef enum {
    /* Floating-point numbers, or a row that a loop described, or an array that its object described
     * last. Finding out whether a description reads them would cost more than the range does. */
    DEVSYM__UNLIKELY_COUNTS,
    DEVSYM__POSSIBLE_COUNTS, /* any other array */
    DEVSYM__LIKELY_COUNTS    /* structs, strings and pointers */
} devsym__range_contents;

devsym__range_contents devsym__contents_of(const devsym__graph *graph, uint32_t block,
                                           devsym__range range);

/* Whether the objects that hold a range, or that describe the array it lies in, still run their
 * recorded statements. False may also mean that there were too many to try. The graph must pass no
 * context. */
bool devsym__holders_match(const devsym__replay *replay, devsym__range range);

#endif
