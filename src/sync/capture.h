/* The first half of an asynchronous download: copies the symbols' data when the stream gets there,
 * so that later kernels cannot change what is delivered. The copy is in pinned memory if staging
 * has room, and the delivery then needs nothing of the device. */
#ifndef DEVSYM_SYNC_CAPTURE_H
#define DEVSYM_SYNC_CAPTURE_H

#include "sync/plan.h"

/* All zeros is empty. Free `copies.items` afterwards. */
typedef struct {
    devsym__segments copies; /* sorted; a segment's offset is the original's device address */
    bool is_pinned;
} devsym__captured;

/* Queues `pending` on success. */
devsym_status devsym__capture(devsym__engine *engine, const devsym__plan *plan,
                              devsym__pending *pending, devsym__captured *captured);

#endif
