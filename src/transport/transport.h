/* What one registry's copies between host and device share.
 *
 * A transfer moves an image: a run of bytes that stands for pieces of device memory, its segments.
 * The image passes through pinned staging memory a chunk at a time. */
#ifndef DEVSYM_TRANSPORT_TRANSPORT_H
#define DEVSYM_TRANSPORT_TRANSPORT_H

#include "base/workers.h"
#include "memory/slabs.h"
#include "transport/staging.h"

/* A piece of an image that is contiguous on the device. */
typedef struct {
    uint64_t offset, device, size_bytes;
    const devsym__variable *variable; /* a global that needs a copy of its own, else NULL */
} devsym__segment;

typedef DEVSYM__VECTOR(devsym__segment) devsym__segments;

typedef enum {
    DEVSYM__UP, /* from the image to the segments */
    DEVSYM__DOWN
} devsym__way;

typedef struct {
    /* Borrowed. */
    devsym__device *device;
    devsym__slabs *slabs;
    devsym__workers *workers;

    devsym__staging staging;
    uint64_t threadable_bytes; /* of all the transfers so far that threads would speed up */
    bool uses_kernel;          /* else transfers use copies alone */
    /* Carries the data of asynchronous calls, so that it never queues behind the user's kernels. */
    devsym_stream side_stream;

    /* Pending work, oldest first: that which only devsym_wait may end, and the rest. */
    struct devsym__pending *awaited, *unawaited;
    struct devsym__pending *by_ticket; /* a hash table of both */
    uint64_t last_ticket;
} devsym__transport;

/* The borrowed members must be set and the rest zero, with the device entered. Stop it whatever the
 * result. */
devsym_status devsym__transport_start(devsym__transport *transport, const devsym_options *options);
devsym_status devsym__transport_prepare(devsym__transport *transport);
void devsym__transport_stop(devsym__transport *transport);

/* Blocks until `stream`, the only one that uses staging, is done, and so frees staging. */
devsym_status devsym__transport_wait(devsym__transport *transport, devsym_stream stream);

/* The same after a failure, whose cause it keeps. */
void devsym__abandon_stream(devsym__transport *transport, devsym_stream stream);

/* Creates the side stream on first use. */
devsym_status devsym__side_stream(devsym__transport *transport, devsym_stream *stream);

devsym_status devsym__refuse_capture(devsym__transport *transport, devsym_stream stream);

#endif
