/* What one registry's copies between host and device share.
 *
 * A transfer moves an image: a run of bytes that stands for pieces of device memory, its segments.
 * The image passes through staging memory a chunk at a time. */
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
    bool is_copies_only;       /* DEVSYM_FLAG_COPIES_ONLY */
    bool uses_kernel;          /* else transfers use copies alone */
    /* Why the kernels did not load, which is not tried again. Empty if nothing has failed. */
    char kernel_failure[400];
    size_t kernel_globals; /* how many registered globals the move kernel could write */

    /* What the current public call has done. */
    struct {
        bool is_async;   /* it must not load code */
        bool has_waited; /* for the default stream */
        /* The device's count of calls after a batch of copies that nothing has waited for, or 0. */
        uint64_t calls_at_batch;
    } call;
    /* Carries data that must not queue behind the kernels in the user's streams. */
    devsym_stream side_stream;

    /* Pending work, oldest first: that which only devsym_wait may end, and the rest. */
    struct devsym__pending *awaited, *unawaited;
    struct devsym__pending *by_ticket; /* a hash table of both */
    uint64_t last_ticket;
    /* For each way, the last work that left a copy across the link in a user's stream, or 0. */
    uint64_t copying_tickets[2];
} devsym__transport;

/* Whether the registry has made an asynchronous call. */
static inline bool devsym__uses_streams(const devsym__transport *transport) {
    return transport->last_ticket > 0;
}

/* The borrowed members must be set and the rest zero, with the device entered. Stop it whatever the
 * result. */
devsym_status devsym__transport_start(devsym__transport *transport, const devsym_options *options);
void devsym__transport_stop(devsym__transport *transport);

/* Loads the kernels, pins staging and starts the workers. */
devsym_status devsym__transport_prepare(devsym__transport *transport);

/* Loads the transfers' kernels, unless the call is asynchronous. That waits for running kernels.
 * If they do not load, copies do their work. */
void devsym__want_kernels(devsym__transport *transport);

/* The same, and pins staging for the move kernel's table. */
void devsym__want_move_kernel(devsym__transport *transport);

/* Does that if this many segments repay it. */
void devsym__expect_segments(devsym__transport *transport, size_t segment_count);

/* Announces a transfer through staging, which must be idle. See devsym__staging_expect. */
void devsym__expect_transfer(devsym__transport *transport, devsym__way way, size_t segment_count,
                             uint64_t wanted_bytes, uint64_t debt_bytes);

/* Blocks until `stream`, the only one that uses staging, is done, and so frees staging. */
devsym_status devsym__transport_wait(devsym__transport *transport, devsym_stream stream);

/* The same after work whose result is `status`. A failure is passed on, with its cause. */
devsym_status devsym__wait_after(devsym__transport *transport, devsym_stream stream,
                                 devsym_status status);

/* Creates the side stream on first use. */
devsym_status devsym__side_stream(devsym__transport *transport, devsym_stream *stream);

devsym_status devsym__refuse_capture(devsym__transport *transport, devsym_stream stream);

#endif
