/* Everything that one registry's transfers share, and the order of calls on a symbol. */
#ifndef DEVSYM_SYNC_ENGINE_H
#define DEVSYM_SYNC_ENGINE_H

#include "sync/code.h"
#include "sync/symbol.h"
#include "transport/pending.h"

struct devsym__reading;

typedef struct {
    devsym__device device;
    devsym__pool pool;
    devsym__transport transport;
    devsym__workers *workers;
    devsym__trace_options tracing;
    devsym__code_cache code;
    uint64_t last_upload_bytes;
    /* DEVSYM_CHECK's look at a download that is about to be written. May be NULL. */
    devsym_status (*inspect_download)(struct devsym__reading *);
} devsym__engine;

/* The device must be open and entered, and the rest zero. Stop it whatever the result. That leaves
 * the slabs that exported tensors still use. */
devsym_status devsym__engine_start(devsym__engine *engine, const devsym_options *options);
void devsym__engine_stop(devsym__engine *engine);

/* Loads and pins now what transfers would otherwise get when they first need it. */
devsym_status devsym__engine_prepare(devsym__engine *engine);

/* Blocks until the default stream and the symbols' earlier calls are done. A blocking call starts
 * with this, because that work may still be filling pinned host memory. */
devsym_status devsym__finish_earlier_work(devsym__engine *engine, devsym__symbols symbols);

/* Makes `stream` wait for the earlier asynchronous calls on these symbols. */
devsym_status devsym__order_after_pending(devsym__engine *engine, devsym__symbols symbols,
                                          devsym_stream stream);

/* devsym__pending_queue, after which later calls on the symbols follow this one. */
devsym_status devsym__queue_for(devsym__engine *engine, devsym__pending *pending,
                                devsym__symbols symbols, devsym_status issued);

#endif
