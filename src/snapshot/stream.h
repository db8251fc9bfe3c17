/* A stream: a snapshot's bytes on their way to or from a medium, front to back. It keeps the
 * checksum, gathers small pieces into large ones, and reports progress. */
#ifndef DEVSYM_SNAPSHOT_STREAM_H
#define DEVSYM_SNAPSHOT_STREAM_H

#include "base/error.h"

#include <devsym/snapshot.h>

#define DEVSYM__UNKNOWN_BYTES UINT64_MAX

/* A file, a buffer or the user's callback. */
typedef struct {
    const char *name; /* for messages */
    void *argument;
    devsym_writer write;
    devsym_reader read;
    /* Hears the size before the first write. May be NULL. */
    devsym_status (*expect)(void *argument, uint64_t size_bytes);
    uint64_t readable_bytes; /* or DEVSYM__UNKNOWN_BYTES */
    size_t slice_bytes;      /* the most that one call of `write` or `read` moves */
} devsym__medium;

typedef struct {
    const devsym__medium *medium;
    devsym_snapshot_options options;
    uint64_t total_bytes; /* 0 until it is known */
    uint64_t moved_bytes, reported_bytes;
    struct devsym__byte_stream_buffer *buffer;
    size_t start, end; /* what the buffer holds */
    size_t hashed;     /* the checksum has the buffer's bytes up to here */
} devsym__byte_stream;

/* `options` may be NULL. The caller frees the stream's `buffer`. */
devsym_status devsym__byte_stream_open(devsym__byte_stream *stream, const devsym__medium *medium,
                                       const devsym_snapshot_options *options);

/* Refuses a size that is past the caller's limit, or is not that of the medium being read. */
devsym_status devsym__byte_stream_set_size(devsym__byte_stream *stream, uint64_t total_bytes);

devsym_status devsym__byte_stream_write(devsym__byte_stream *stream, const void *bytes,
                                        uint64_t size_bytes);

/* If `to` is NULL, the bytes are dropped. */
devsym_status devsym__byte_stream_read(devsym__byte_stream *stream, void *to, uint64_t size_bytes);

/* A checksum covers the bytes since the last one. `part` names them. */
devsym_status devsym__byte_stream_write_checksum(devsym__byte_stream *stream);
devsym_status devsym__byte_stream_verify_checksum(devsym__byte_stream *stream, const char *part);

/* Writes what is left, and makes the last progress call. */
devsym_status devsym__byte_stream_finish(devsym__byte_stream *stream);

#define DEVSYM__DAMAGED(stream, format, ...) \
    DEVSYM__FAIL(DEVSYM_ERROR_FORMAT, "%s is damaged: " format, (stream)->medium->name, __VA_ARGS__)

#endif
