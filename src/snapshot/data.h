/* Passes payloads between the device and the host in a given order, through staging. */
#ifndef DEVSYM_SNAPSHOT_DATA_H
#define DEVSYM_SNAPSHOT_DATA_H

#include "base/index.h"
#include "snapshot/census.h"
#include "transport/batch.h"

/* All zeros is empty. */
typedef struct {
    devsym__ranges parts; /* each payload's offsets in the image, which has padding between them */
    devsym__segments segments;
    uint64_t padded_end; /* of the last payload on the device, or 0 if none can follow it */
    /* These replace the bytes that pass, in either direction. They may be in any order. */
    devsym__ranges zeros;
    devsym__index pointers; /* offset -> device address */
} devsym__data;

/* Fills or drains the next piece of the payload numbered `part`. */
typedef devsym_status (*devsym__piece_handler)(void *argument, size_t part, bool is_first,
                                               char *bytes, uint64_t size_bytes);

/* Appends the first `size_bytes` at a place. Its padding may move too. */
devsym_status devsym__add_part(devsym__data *data, devsym__place place, uint64_t size_bytes);

/* Zeroes the fields that mean nothing in another process. `parts` has the part that each block of
 * the graph is, or DEVSYM__NO_NUMBER. */
devsym_status devsym__blank_fields(devsym__data *data, const devsym__graph *graph,
                                   const uint32_t *parts);

/* The same for the fields that any symbol describes in a part. `record` may be NULL. */
devsym_status devsym__blank_shared_fields(devsym__data *data, size_t part,
                                          const devsym__payload *record);

/* In the default stream, and complete on return. With no handler, only the replacements move. */
devsym_status devsym__move_data(devsym__transport *transport, devsym__way way, devsym__data *data,
                                devsym__piece_handler handle, void *argument);

/* Runs two batches of device memory in turn, likewise. Fails only if the device does. */
devsym_status devsym__move_on_device(devsym__transport *transport, devsym__batch first,
                                     devsym__batch second);

void devsym__data_destroy(devsym__data *data);

#endif
