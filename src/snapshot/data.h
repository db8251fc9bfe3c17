/* Streams payloads between the device and a stream, through staging. On the stream they have no
 * padding. */
#ifndef DEVSYM_SNAPSHOT_DATA_H
#define DEVSYM_SNAPSHOT_DATA_H

#include "snapshot/stream.h"
#include "transfer/cargo.h"

typedef struct {
    const devsym__layout *layout;
    /* Its zeros and pointers replace the bytes that pass, in either direction. It has no spans. */
    const devsym__cargo *patches;
    /* Bytes of the stream to drop before each unit, and after the last. NULL when saving. */
    const uint64_t *skipped_bytes;
} devsym__data;

/* Covers the checksum that follows the data too. */
devsym_status devsym__move_data(devsym__engine *engine, devsym__way way, const devsym__data *data,
                                devsym__byte_stream *stream);

#endif
