/* Buffers, checksums and counts the bytes between a snapshot and its medium. */
#include "snapshot/stream.h"

#include "base/memory.h"
#include "snapshot/checksum.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define PROGRESS_BYTES DEVSYM__MIB

enum {
    BUFFER_BYTES = 256 << 10
};

struct devsym__byte_stream_buffer {
    XXH3_state_t hash;
    char bytes[BUFFER_BYTES];
};

devsym_status devsym__byte_stream_open(devsym__byte_stream *stream, const devsym__medium *medium,
                                       const devsym_snapshot_options *options) {
    *stream = (devsym__byte_stream){.medium = medium};
    if (options) {
        stream->options = *options;
    }
    stream->buffer = devsym__allocate_aligned(sizeof *stream->buffer,
                                              _Alignof(struct devsym__byte_stream_buffer));
    DEVSYM__TRY(DEVSYM__NEED(stream->buffer));
    XXH3_INITSTATE(&stream->buffer->hash);
    (void)XXH3_64bits_reset(&stream->buffer->hash);
    return DEVSYM_OK;
}

static devsym_status report(devsym__byte_stream *stream) {
    const devsym_snapshot_options *options = &stream->options;
    stream->reported_bytes = stream->moved_bytes;
    return options->progress && options->progress(options->progress_argument, stream->moved_bytes,
                                                  stream->total_bytes)
               ? DEVSYM__FAIL(DEVSYM_ERROR_CANCELLED, "the progress callback asked to stop")
               : DEVSYM_OK;
}

devsym_status devsym__byte_stream_set_size(devsym__byte_stream *stream, uint64_t total_bytes) {
    const devsym__medium *medium = stream->medium;
    if (medium->read && medium->readable_bytes != DEVSYM__UNKNOWN_BYTES &&
        medium->readable_bytes != total_bytes) {
        return DEVSYM__FAIL(
            DEVSYM_ERROR_FORMAT, "%s is %s: it has %" PRIu64 " bytes, and its header says %" PRIu64,
            medium->name, medium->readable_bytes < total_bytes ? "truncated" : "too long",
            medium->readable_bytes, total_bytes);
    }
    if (stream->options.max_bytes && total_bytes > stream->options.max_bytes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT,
                            "the snapshot takes %" PRIu64 " bytes, and max_bytes is %" PRIu64,
                            total_bytes, stream->options.max_bytes);
    }
    stream->total_bytes = total_bytes;
    DEVSYM__TRY(report(stream));
    return medium->expect ? medium->expect(medium->argument, total_bytes) : DEVSYM_OK;
}

/* One call of the medium. */
static devsym_status move(devsym__byte_stream *stream, void *bytes, size_t size_bytes) {
    const devsym__medium *medium = stream->medium;
    const int error = medium->read ? medium->read(medium->argument, bytes, size_bytes)
                                   : medium->write(medium->argument, bytes, size_bytes);
    if (medium->read && error == ENODATA) {
        return DEVSYM__FAIL(DEVSYM_ERROR_FORMAT, "%s is truncated", medium->name);
    }
    if (error) {
        return DEVSYM__FAIL(DEVSYM_ERROR_IO, "cannot %s %s: %s", medium->read ? "read" : "write",
                            medium->name, strerror(error));
    }
    stream->moved_bytes += size_bytes;
    return stream->moved_bytes < stream->total_bytes &&
                   stream->moved_bytes - stream->reported_bytes >= PROGRESS_BYTES
               ? report(stream)
               : DEVSYM_OK;
}

/* Brings the checksum up to date. Piece by piece, that would take several times as long. */
static void hash_buffer(devsym__byte_stream *stream) {
    const size_t end = stream->medium->read ? stream->start : stream->end;
    (void)XXH3_64bits_update(&stream->buffer->hash, stream->buffer->bytes + stream->hashed,
                             end - stream->hashed);
    stream->hashed = end;
}

static devsym_status flush(devsym__byte_stream *stream) {
    const size_t held_bytes = stream->end;
    hash_buffer(stream);
    stream->end = stream->hashed = 0;
    return held_bytes ? move(stream, stream->buffer->bytes, held_bytes) : DEVSYM_OK;
}

devsym_status devsym__byte_stream_write(devsym__byte_stream *stream, const void *bytes,
                                        uint64_t size_bytes) {
    if (size_bytes > BUFFER_BYTES - stream->end) {
        DEVSYM__TRY(flush(stream));
    }
    if (size_bytes > 0 && size_bytes <= BUFFER_BYTES) {
        memcpy(stream->buffer->bytes + stream->end, bytes, size_bytes);
        stream->end += size_bytes;
        return DEVSYM_OK;
    }
    for (uint64_t done = 0, slice; done < size_bytes; done += slice) {
        char *next = (char *)bytes + done;
        slice = devsym__min(size_bytes - done, stream->medium->slice_bytes);
        (void)XXH3_64bits_update(&stream->buffer->hash, next, slice);
        DEVSYM__TRY(move(stream, next, slice));
    }
    return DEVSYM_OK;
}

/* Reads ahead, but never past the snapshot's end: what follows is the caller's. */
static devsym_status refill(devsym__byte_stream *stream, uint64_t wanted_bytes) {
    const uint64_t left_bytes =
        stream->total_bytes - devsym__min(stream->moved_bytes, stream->total_bytes);
    hash_buffer(stream);
    stream->start = stream->hashed = 0;
    stream->end = devsym__min(devsym__max(wanted_bytes, left_bytes), BUFFER_BYTES);
    return move(stream, stream->buffer->bytes, stream->end);
}

devsym_status devsym__byte_stream_read(devsym__byte_stream *stream, void *to, uint64_t size_bytes) {
    char *const bytes = to;
    for (uint64_t done = 0, slice; done < size_bytes; done += slice) {
        const uint64_t wanted_bytes = size_bytes - done;
        if (stream->start == stream->end && bytes && wanted_bytes >= BUFFER_BYTES) {
            slice = devsym__min(wanted_bytes, stream->medium->slice_bytes);
            hash_buffer(stream);
            DEVSYM__TRY(move(stream, bytes + done, slice));
            (void)XXH3_64bits_update(&stream->buffer->hash, bytes + done, slice);
            continue;
        }
        if (stream->start == stream->end) {
            DEVSYM__TRY(refill(stream, wanted_bytes));
        }
        const char *held = stream->buffer->bytes + stream->start;
        slice = devsym__min(wanted_bytes, stream->end - stream->start);
        if (bytes) {
            memcpy(bytes + done, held, slice);
        }
        stream->start += slice;
    }
    return DEVSYM_OK;
}

devsym_status devsym__byte_stream_write_checksum(devsym__byte_stream *stream) {
    hash_buffer(stream);
    const uint64_t checksum = XXH3_64bits_digest(&stream->buffer->hash);
    DEVSYM__TRY(devsym__byte_stream_write(stream, &checksum, sizeof checksum));
    hash_buffer(stream);
    (void)XXH3_64bits_reset(&stream->buffer->hash);
    return DEVSYM_OK;
}

devsym_status devsym__byte_stream_verify_checksum(devsym__byte_stream *stream, const char *part) {
    hash_buffer(stream);
    const uint64_t computed = XXH3_64bits_digest(&stream->buffer->hash);
    uint64_t stored = 0;
    DEVSYM__TRY(devsym__byte_stream_read(stream, &stored, sizeof stored));
    hash_buffer(stream);
    (void)XXH3_64bits_reset(&stream->buffer->hash);
    return stored == computed ? DEVSYM_OK
                              : DEVSYM__DAMAGED(stream, "the checksum of its %s is wrong", part);
}

devsym_status devsym__byte_stream_finish(devsym__byte_stream *stream) {
    if (stream->medium->write) {
        DEVSYM__TRY(flush(stream));
    }
    return report(stream);
}
