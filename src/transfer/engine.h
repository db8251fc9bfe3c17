/* Everything that one registry's transfers share. */
#ifndef DEVSYM_TRANSFER_ENGINE_H
#define DEVSYM_TRANSFER_ENGINE_H

#include "base/workers.h"
#include "store/symbol.h"
#include "transfer/staging.h"

typedef struct {
    devsym__device device;
    devsym__store store;
    devsym__staging staging;
    devsym__workers *workers;
    uint64_t shareable_bytes; /* of all the transfers so far that threads would speed up */
    uint64_t last_upload_bytes;
    bool uses_kernel; /* else transfers use copies alone */
    uint64_t max_links;
    /* Carries the data of asynchronous calls, so that it never queues behind the user's kernels. */
    devsym_stream side_stream;
    struct devsym__pending *pending; /* oldest first */
    uint64_t last_ticket;
} devsym__engine;

/* The device must be open and entered, and the rest zero. Stop it whatever the result. That
 * leaves the slabs that exported tensors still use. */
devsym_status devsym__engine_start(devsym__engine *engine, const devsym_options *options);
void devsym__engine_stop(devsym__engine *engine);

/* Blocks until `stream`, the only one that uses staging, is done, and so frees staging. */
devsym_status devsym__engine_wait(devsym__engine *engine, devsym_stream stream);

/* The same after a failure, whose cause it keeps. */
void devsym__abandon_stream(devsym__engine *engine, devsym_stream stream);

/* Creates the side stream on first use. */
devsym_status devsym__side_stream(devsym__engine *engine, devsym_stream *stream);

devsym_status devsym__refuse_capture(devsym__engine *engine, devsym_stream stream);

#endif
