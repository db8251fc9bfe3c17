#include "snapshot/tape.h"

#include "base/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define PROGRESS_BYTES DEVSYM__MIB

enum {
    BUFFER_BYTES = 256 << 10
};

struct devsym__tape_buffer {
    XXH3_state_t hash;
    char bytes[BUFFER_BYTES];
};

static devsym_status take_options(devsym__tape *tape, const devsym_snapshot_options *options) {
    if (options->struct_bytes < sizeof *options) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "start the options from DEVSYM_SNAPSHOT_OPTIONS_INIT");
    }
    for (size_t i = sizeof *options; i < options->struct_bytes; i++) {
        if (((const char *)options)[i] != 0) {
            return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "an option needs a newer libdevsym");
        }
    }
    tape->options = *options;
    return DEVSYM_OK;
}

devsym_status devsym__tape_open(devsym__tape *tape, const devsym__medium *medium,
                                const devsym_snapshot_options *options) {
    *tape = (devsym__tape){.medium = medium};
    if (options) {
        DEVSYM__TRY(take_options(tape, options));
    }
    tape->buffer =
        devsym__allocate_aligned(sizeof *tape->buffer, _Alignof(struct devsym__tape_buffer));
    if (!tape->buffer) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    XXH3_INITSTATE(&tape->buffer->hash);
    (void)XXH3_64bits_reset(&tape->buffer->hash);
    return DEVSYM_OK;
}

void devsym__tape_close(devsym__tape *tape) {
    free(tape->buffer);
}

static devsym_status report(devsym__tape *tape) {
    const devsym_snapshot_options *options = &tape->options;
    tape->reported_bytes = tape->moved_bytes;
    return options->progress && options->progress(options->progress_argument, tape->moved_bytes,
                                                  tape->total_bytes)
               ? DEVSYM__FAIL(DEVSYM_ERROR_CANCELLED, "the progress callback asked to stop")
               : DEVSYM_OK;
}

devsym_status devsym__tape_set_size(devsym__tape *tape, uint64_t total_bytes) {
    const devsym__medium *medium = tape->medium;
    if (medium->read && medium->readable_bytes != DEVSYM__UNKNOWN_BYTES &&
        medium->readable_bytes != total_bytes) {
        return DEVSYM__FAIL(
            DEVSYM_ERROR_FORMAT, "%s is %s: it has %" PRIu64 " bytes, and its header says %" PRIu64,
            medium->name, medium->readable_bytes < total_bytes ? "truncated" : "too long",
            medium->readable_bytes, total_bytes);
    }
    if (tape->options.max_bytes && total_bytes > tape->options.max_bytes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT,
                            "the snapshot takes %" PRIu64 " bytes, and max_bytes is %" PRIu64,
                            total_bytes, tape->options.max_bytes);
    }
    tape->total_bytes = total_bytes;
    DEVSYM__TRY(report(tape));
    return medium->expect ? medium->expect(medium->argument, total_bytes) : DEVSYM_OK;
}

/* One call of the medium. */
static devsym_status move(devsym__tape *tape, void *bytes, size_t size_bytes) {
    const devsym__medium *medium = tape->medium;
    const int error = medium->read ? medium->read(medium->argument, bytes, size_bytes)
                                   : medium->write(medium->argument, bytes, size_bytes);
    if (medium->read && error == ENODATA) {
        return DEVSYM__FAIL(DEVSYM_ERROR_FORMAT, "%s is truncated", medium->name);
    }
    if (error) {
        return DEVSYM__FAIL(DEVSYM_ERROR_IO, "cannot %s %s: %s", medium->read ? "read" : "write",
                            medium->name, strerror(error));
    }
    tape->moved_bytes += size_bytes;
    return tape->moved_bytes < tape->total_bytes &&
                   tape->moved_bytes - tape->reported_bytes >= PROGRESS_BYTES
               ? report(tape)
               : DEVSYM_OK;
}

static devsym_status flush(devsym__tape *tape) {
    const size_t held_bytes = tape->end;
    tape->end = 0;
    return held_bytes ? move(tape, tape->buffer->bytes, held_bytes) : DEVSYM_OK;
}

devsym_status devsym__tape_write(devsym__tape *tape, const void *bytes, uint64_t size_bytes) {
    if (size_bytes > BUFFER_BYTES - tape->end) {
        DEVSYM__TRY(flush(tape));
    }
    for (uint64_t done = 0, slice; done < size_bytes; done += slice) {
        char *next = (char *)bytes + done;
        slice = devsym__min(size_bytes - done, tape->medium->slice_bytes);
        (void)XXH3_64bits_update(&tape->buffer->hash, next, slice);
        if (size_bytes >= BUFFER_BYTES) {
            DEVSYM__TRY(move(tape, next, slice));
        } else {
            memcpy(tape->buffer->bytes + tape->end, next, slice);
            tape->end += slice;
        }
    }
    return DEVSYM_OK;
}

/* Reads ahead, but never past the snapshot's end: what follows is the caller's. */
static devsym_status refill(devsym__tape *tape, uint64_t wanted_bytes) {
    const uint64_t left_bytes =
        tape->total_bytes - devsym__min(tape->moved_bytes, tape->total_bytes);
    tape->start = 0;
    tape->end = devsym__min(devsym__max(wanted_bytes, left_bytes), BUFFER_BYTES);
    return move(tape, tape->buffer->bytes, tape->end);
}

/* NULL `bytes` drops them. */
static devsym_status take(devsym__tape *tape, char *bytes, uint64_t size_bytes) {
    for (uint64_t done = 0, slice; done < size_bytes; done += slice) {
        const uint64_t wanted_bytes = size_bytes - done;
        if (tape->start == tape->end && bytes && wanted_bytes >= BUFFER_BYTES) {
            slice = devsym__min(wanted_bytes, tape->medium->slice_bytes);
            DEVSYM__TRY(move(tape, bytes + done, slice));
            (void)XXH3_64bits_update(&tape->buffer->hash, bytes + done, slice);
            continue;
        }
        if (tape->start == tape->end) {
            DEVSYM__TRY(refill(tape, wanted_bytes));
        }
        const char *held = tape->buffer->bytes + tape->start;
        slice = devsym__min(wanted_bytes, tape->end - tape->start);
        (void)XXH3_64bits_update(&tape->buffer->hash, held, slice);
        if (bytes) {
            memcpy(bytes + done, held, slice);
        }
        tape->start += slice;
    }
    return DEVSYM_OK;
}

devsym_status devsym__tape_read(devsym__tape *tape, void *bytes, uint64_t size_bytes) {
    return take(tape, bytes, size_bytes);
}

devsym_status devsym__tape_skip(devsym__tape *tape, uint64_t size_bytes) {
    return take(tape, NULL, size_bytes);
}

devsym_status devsym__tape_write_checksum(devsym__tape *tape) {
    const uint64_t checksum = XXH3_64bits_digest(&tape->buffer->hash);
    DEVSYM__TRY(devsym__tape_write(tape, &checksum, sizeof checksum));
    (void)XXH3_64bits_reset(&tape->buffer->hash);
    return DEVSYM_OK;
}

devsym_status devsym__tape_verify_checksum(devsym__tape *tape, const char *part) {
    const uint64_t computed = XXH3_64bits_digest(&tape->buffer->hash);
    uint64_t stored = 0;
    DEVSYM__TRY(devsym__tape_read(tape, &stored, sizeof stored));
    (void)XXH3_64bits_reset(&tape->buffer->hash);
    return stored == computed ? DEVSYM_OK
                              : DEVSYM__DAMAGED(tape, "the checksum of its %s is wrong", part);
}

devsym_status devsym__tape_finish(devsym__tape *tape) {
    if (tape->medium->write) {
        DEVSYM__TRY(flush(tape));
    }
    return report(tape);
}
