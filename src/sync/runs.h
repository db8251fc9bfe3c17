/* A run is a piece whose copy-list entries and relocations are worked out from the graph while
 * copying, so that a million small blocks need no list of their own. */
#ifndef DEVSYM_SYNC_RUNS_H
#define DEVSYM_SYNC_RUNS_H

#include "sync/layout.h"
#include "transport/copy_list.h"

/* Whether the piece has enough blocks and fields to be worth it. */
bool devsym__suits_run(const devsym__graph *graph, const devsym__piece *piece);

/* An upload sends all blocks of a run. A download writes those that are written and regular. */
devsym_status devsym__add_run(devsym__copy_list *list, const devsym__graph *graph,
                              const devsym__place *places, const devsym__piece *piece);

static inline bool devsym__is_written_whole(const devsym__block *block) {
    return (block->flags & (DEVSYM__BLOCK_WRITTEN | DEVSYM__BLOCK_IRREGULAR)) ==
           DEVSYM__BLOCK_WRITTEN;
}

#endif
