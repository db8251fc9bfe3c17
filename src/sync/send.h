/* Writes a copy list to the device, at once or in a user's stream. */
#ifndef DEVSYM_SYNC_SEND_H
#define DEVSYM_SYNC_SEND_H

#include "sync/reserve.h"
#include "transport/copy_list.h"

typedef struct {
    devsym__symbols symbols; /* marked stale if the device fails in mid-copy */
    const devsym__segments *segments;
    const devsym__copy_list *list;
    const devsym__reservation *reservation; /* whose zeros and copies come first; may be NULL */
    const devsym__scratch_table *scratch;   /* may be NULL */
} devsym__sending;

/* With `pending`, queues it on success. Without, it blocks, and the default stream must already
 * follow the symbols' earlier calls. Either way the host has been read on return. */
devsym_status devsym__send(devsym__engine *engine, const devsym__sending *sending,
                           devsym__pending *pending);

#endif
