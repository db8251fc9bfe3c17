/* The first half of an asynchronous download: copies the symbols' data into a device buffer when
 * the stream gets there, so that later kernels cannot change what is delivered. */
#ifndef DEVSYM_SYNC_CAPTURE_H
#define DEVSYM_SYNC_CAPTURE_H

#include "sync/plan.h"

/* Queues `pending` on success. `captured` starts empty, and gets what a reading takes. */
devsym_status devsym__capture(devsym__engine *engine, const devsym__plan *plan,
                              devsym__pending *pending, devsym__segments *captured);

#endif
