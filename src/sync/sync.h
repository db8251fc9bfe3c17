/* The transfers, as the registry calls them: with its lock held and its device entered, on symbols
 * whose state it has checked. */
#ifndef DEVSYM_SYNC_SYNC_H
#define DEVSYM_SYNC_SYNC_H

#include "sync/engine.h"

/* When a call takes effect. A blocking call has the NULL stream. */
typedef struct {
    bool is_async;
    devsym_stream stream;
} devsym__timing;

devsym_status devsym__upload(devsym__engine *engine, devsym__symbols symbols,
                             devsym__timing timing);
devsym_status devsym__download(devsym__engine *engine, devsym__symbols symbols,
                               devsym__timing timing);

devsym_status devsym__move_range(devsym__engine *engine, devsym__way way, devsym__symbol *symbol,
                                 devsym__range host);

devsym_status devsym__download_copy(devsym__engine *engine, devsym__symbol *symbol, void **copy);

devsym_status devsym__swap(devsym__engine *engine, devsym__symbol *first, devsym__symbol *second);

/* `symbols` are all that there are. The device must be idle, and nothing pending. */
devsym_status devsym__trim(devsym__engine *engine, devsym__symbols symbols);

/* Gives a symbol whose struct has no pointers a mapping, without writing the device. */
devsym_status devsym__assume_uploaded(devsym__engine *engine, devsym__symbol *symbol);

/* Gives a symbol another host struct of the same size, which the next upload follows. */
void devsym__rebind(devsym__engine *engine, devsym__symbol *symbol, const devsym_type *type,
                    uint64_t host);

/* Zeroes the structs that kernels could still reach after a release. With `pending`, queues it. */
devsym_status devsym__zero_roots(devsym__engine *engine, devsym__symbols symbols,
                                 devsym__pending *pending);

/* The same for one symbol, blocking. It is slow, but needs no memory. */
devsym_status devsym__zero_root(devsym__engine *engine, const devsym__symbol *symbol);

/* Drops one of the symbol's holds. The last frees it and all it has, so no queued work may still
 * use that. */
void devsym__let_go(devsym__engine *engine, devsym__symbol *symbol);

#endif
