/* Holds a symbol's host struct to the graph that its last transfer recorded. */
#ifndef DEVSYM_SYNC_HOST_SHAPE_H
#define DEVSYM_SYNC_HOST_SHAPE_H

#include "graph/validate.h"
#include "sync/engine.h"

/* Replays the first `enough_edges` statements or, with 0, all. */
devsym_status devsym__host_matches(devsym__engine *engine, const devsym__symbol *symbol,
                                   size_t enough_edges, bool *matches);

/* For an upload: replays all, and the blocks must also be aligned as the statements now ask. */
devsym_status devsym__host_fits(devsym__engine *engine, const devsym__symbol *symbol, bool *fits);

/* Like the first, but a difference fails with DEVSYM_ERROR_SHAPE and names the field. If a range
 * transfer may have changed a count, the mapping first takes the host's counts. */
devsym_status devsym__require_host_shape(devsym__engine *engine, devsym__symbol *symbol,
                                         size_t enough_edges);

/* The same. If the graph took the host's counts, the caller gets the old one, to put back or free.
 */
devsym_status devsym__follow_host_shape(devsym__engine *engine, devsym__symbol *symbol,
                                        size_t enough_edges, devsym__graph **replaced);

/* Traces the host struct, as `root` describes it, over the blocks that the mapping has. The caller
 * owns `*graph`. `kind` is one of the two for the host. */
devsym_status devsym__retrace_host(devsym__engine *engine, const devsym__mapping *mapping,
                                   devsym__root root, devsym__check_kind kind,
                                   devsym__graph **graph);

/* Gives a mapping another graph over the same blocks, and returns the one that it had. */
devsym__graph *devsym__replace_graph(devsym__engine *engine, devsym__mapping *mapping,
                                     devsym__graph *graph);

#endif
