/* A reading: what some symbols' pointers and counts are on the device now, checked as a download
 * checks them. Downloads, copies, saves and trims all start with one. It changes no record. */
#ifndef DEVSYM_SYNC_READING_H
#define DEVSYM_SYNC_READING_H

#include "sync/capture.h"
#include "sync/mirror.h"
#include "sync/plan.h"

typedef enum {
    DEVSYM__READ_FOR_HOST, /* a download; the only one that reads the host structs */
    DEVSYM__READ_FOR_COPY, /* the mirror is whole, and in an allocation that the caller may take */
    DEVSYM__READ_FOR_SAVE, /* scratch pointers must be sound too */
    DEVSYM__READ_FOR_TRIM
} devsym__purpose;

/* Two blocks of one size whose places have been exchanged. */
typedef struct {
    devsym__block_id first, second;
} devsym__exchange;

typedef struct devsym__reading {
    /* Set by the caller; the rest starts as zero. */
    devsym__engine *engine;
    devsym__symbols symbols;
    devsym__purpose purpose;
    devsym_stream stream;
    const devsym__captured *captured; /* to read in place of the originals; may be NULL */
    /* Runs with each plan before its mirror is opened, and may set the mirror's options. May be
     * NULL. */
    devsym_status (*prepare)(void *argument);
    void *argument;

    devsym__plan *plan; /* the symbols' */
    devsym__mirror mirror;
    devsym__segments on_device, on_host; /* the mirror's route, if there are captured copies */
    /* If false, the mappings still describe the device, and no subject has a graph. */
    bool has_changed;
    devsym__validation validation;
    /* A kernel may exchange an array with scratch of its size, or an input with an output. The two
     * blocks then exchange places in their mappings, so each pointer leads to its own block again.
     * Ending the reading undoes that, unless the caller has set the count to 0. */
    DEVSYM__VECTOR(devsym__exchange) exchanges;
} devsym__reading;

/* The stream must already follow the symbols' pending work. End the reading whatever the result. */
devsym_status devsym__read_device(devsym__reading *reading);
void devsym__reading_end(devsym__reading *reading);

/* The graph of what a symbol has on the device. It has the mapping's blocks and then any that a
 * kernel took from other symbols of the call. */
static inline const devsym__graph *devsym__graph_read(const devsym__reading *reading,
                                                      size_t number) {
    return reading->has_changed ? devsym__current_graph(&reading->validation, number)
                                : reading->symbols.items[number]->mapping.graph;
}

/* A step of reading (exchange.c): finds the exchanges among the mirror's changes. */
devsym_status devsym__find_exchanges(devsym__reading *reading);

/* The mapping's block that a block of such a graph stands for. */
devsym__block_id devsym__recorded_block(const devsym__reading *reading, devsym__block_id id);

#endif
