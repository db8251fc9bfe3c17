/* Finds the graphs of the symbols of one upload, by running their descriptions on the host.
 *
 *     trace each symbol -> look for overlaps -> merge, if there are any -> order the fields */
#ifndef DEVSYM_GRAPH_DISCOVER_H
#define DEVSYM_GRAPH_DISCOVER_H

#include "graph/trace.h"

/* Sees each statement once its counts are known to be sane, before anything follows its pointer.
 * The statement is the trace's latest. */
typedef devsym_status (*devsym__inspector)(void *argument, devsym__trace *trace, uint64_t field,
                                           const devsym__counts *counts);

typedef struct {
    /* Set by the caller; the rest starts as zero. */
    const devsym__root *roots;
    size_t count;
    const devsym__trace_options *options;
    devsym__inspector inspect; /* may be NULL */
    void *inspect_argument;
    bool
        requires_context; /* a DEVSYM_CONTEXT that would give NULL fails at once; needs `inspect` */

    /* The result. The caller may take a graph and leave NULL. */
    devsym__graph **graphs;
    devsym__aliases aliases;  /* in order of `copy` */
    bool has_separate_copies; /* two blocks of the call overlap on the host and stay apart */
    bool lacks_context;       /* that is why it failed */
} devsym__discovery;

/* Reads host memory only. Destroy the discovery whatever the result. */
devsym_status devsym__discover(devsym__discovery *discovery);
void devsym__discovery_destroy(devsym__discovery *discovery);

#endif
