/* Everything that one registry's transfers share, and the order of calls on a symbol. */
#ifndef DEVSYM_TRANSFER_ENGINE_H
#define DEVSYM_TRANSFER_ENGINE_H

#include "trace/trace.h"
#include "transfer/code.h"
#include "transfer/plan.h"
#include "transfer/scratch_table.h"
#include "transfer/symbol.h"
#include "transport/pending.h"

struct devsym__mirror;

/* The symbols of a call that have one mapping. A symbol with none is a party of its own. */
typedef struct {
    struct devsym__mapping *mapping;
    devsym__symbols symbols;
} devsym__party;

typedef DEVSYM__VECTOR(devsym__party) devsym__parties;

typedef struct {
    devsym__device device;
    devsym__pool pool;
    devsym__transport transport;
    devsym__workers *workers;
    devsym__trace_options tracing;
    devsym__code_cache code;
    uint64_t last_id; /* of shapes, uploads and marks */
    /* The latest plan of each selection, and the scratch pointers of the one that is sent. */
    devsym__plan plans[DEVSYM__SELECTIONS];
    devsym__scratch_table scratch;
    /* The running call's parties and shapes, kept only so that a small call allocates nothing. */
    devsym__parties parties;
    devsym__symbol_vector party_symbols;
    devsym__shapes shapes;
    /* The host's unwritable pages that the last download found, and a number for that set. */
    devsym__ranges unwritable;
    uint64_t protection;
    /* DEVSYM_CHECK's look at a whole mirror, before the host is written. May be NULL. */
    devsym_status (*inspect_download)(const struct devsym__mirror *, const devsym__shapes *);
    /* The globals whose structs point to arrays, and how many have each bit of `element_sizes`. */
    devsym__symbol *pointing_globals;
    size_t element_size_counts[32];
    DEVSYM__VECTOR(struct devsym__loan) loans; /* the oldest first; see loans.c */
    /* Pages that the running upload has found to be the host's, each with the upload's number. */
    _Atomic uint64_t *host_pages;
    uint64_t upload;
} devsym__engine;

/* The device must be open and entered, and the rest zero. Stop it whatever the result. That leaves
 * the slabs that exported tensors still use. */
devsym_status devsym__engine_start(devsym__engine *engine, const devsym_options *options);
void devsym__engine_stop(devsym__engine *engine);

/* Frees what the engine keeps only for speed. */
void devsym__engine_forget(devsym__engine *engine);

/* Blocks until the default stream and the symbols' earlier calls are done. A blocking call starts
 * with this, because that work may still be filling pinned host memory. */
devsym_status devsym__finish_earlier_work(devsym__engine *engine, devsym__symbols symbols);

/* Makes `stream` wait for the earlier asynchronous calls on these symbols. */
devsym_status devsym__order_after_pending(devsym__engine *engine, devsym__symbols symbols,
                                          devsym_stream stream);

/* devsym__pending_queue, after which later calls on the symbols follow this one. */
devsym_status devsym__queue_for(devsym__engine *engine, devsym__pending *pending,
                                devsym__symbols symbols, devsym_status issued);

/* Moves bytes between one piece of device memory and the host, and waits. `payload` may be NULL. */
devsym_status devsym__move_bytes(devsym__engine *engine, devsym__way way,
                                 const devsym__payload *payload, devsym__range device, void *bytes,
                                 devsym_stream stream);

/* The same for many, whose offsets are sorted and end at `size_bytes`. */
devsym_status devsym__move_segments(devsym__engine *engine, devsym__way way,
                                    const devsym__segments *segments, uint64_t size_bytes,
                                    void *bytes, devsym_stream stream);

/* Fills segments from the device addresses that are their offsets, or with zeros where those are 0.
 */
devsym_status devsym__copy_on_device(devsym__engine *engine, const devsym__segments *segments);

/* Runs two batches of device memory in turn, and waits. Fails only if the device does. */
devsym_status devsym__move_on_device(devsym__engine *engine, devsym__batch first,
                                     devsym__batch second);

#endif
