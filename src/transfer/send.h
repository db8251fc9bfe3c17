/* Writes cargo to the device: at once, or in a user's stream by way of a device buffer. */
#ifndef DEVSYM_TRANSFER_SEND_H
#define DEVSYM_TRANSFER_SEND_H

#include "store/reserve.h"
#include "transfer/cargo.h"
#include "transfer/pending.h"

typedef struct {
    devsym__symbols symbols; /* marked stale if the device fails in mid-copy */
    const devsym__segments *segments;
    const devsym__cargo *cargo;
    const devsym__moves *prelude; /* run first; may be NULL */
} devsym__shipment;

/* With `pending`, queues it on success; without, blocks. Either way the host has been read on
 * return, and lack of memory has changed nothing. */
devsym_status devsym__send(devsym__engine *engine, const devsym__shipment *shipment,
                           devsym__pending *pending);

void devsym__mark_stale(devsym__symbols symbols);

#endif
