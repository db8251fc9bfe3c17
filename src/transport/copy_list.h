/* A copy list: the host's side of an image. It says which host bytes go where. */
#ifndef DEVSYM_TRANSPORT_COPY_LIST_H
#define DEVSYM_TRANSPORT_COPY_LIST_H

#include "base/bytes.h"
#include "transport/pipe.h"

/* Host bytes, and their offset in the image. */
typedef struct {
    uint64_t offset, host, size_bytes;
} devsym__piece;

typedef DEVSYM__VECTOR(devsym__piece) devsym__pieces;

/* One thread's part of a transfer: the image from `start` to `end`, with offset 0 at `base`. */
typedef struct {
    devsym__way way;
    uint64_t base, start, end;
    bool is_uncached; /* the transfer is so large that stores should pass the cache */
} devsym__task;

typedef struct {
    /* Copies one task's part of the image. It runs on several threads at once. */
    void (*copy)(const void *argument, const devsym__task *);
    const void *argument;
    uint64_t size_bytes; /* of the image */
    /* Large pieces that travel just as they are, sorted. If pinned, they need no staging. */
    devsym__pieces large_pieces;
} devsym__copy_list;

/* A `copy` for a list whose argument is a sorted devsym__pieces. */
void devsym__copy_pieces(const void *pieces, const devsym__task *task);

/* Wakes the threads that a transfer of this size will use. Call it once for a small one. */
void devsym__wake_for(devsym__transport *transport, uint64_t size_bytes);

bool devsym__has_pinned_piece(const devsym__transport *transport, devsym__way way,
                              const devsym__copy_list *list);

/* Copies between the host and the image's bytes from `start` to `end`, which are at `bytes`. */
void devsym__copy_chunk(devsym__transport *transport, devsym__way way,
                        const devsym__copy_list *list, char *bytes, uint64_t start, uint64_t end);

/* Moves the list's bytes between the host and the device, and waits. Lack of memory shows before
 * anything has moved. */
devsym_status devsym__transfer_list(devsym__transport *transport, devsym__way way,
                                    devsym__route route, const devsym__copy_list *list);

/* Fetches an image that fits in staging to its start, and calls `meanwhile` before it waits. */
devsym_status devsym__fetch_to_staging(devsym__transport *transport, devsym__route route,
                                       uint64_t size_bytes, devsym_status (*meanwhile)(void *),
                                       void *argument);

/* ---- For a list's `copy` -------------------------------------------------------------------- */

/* Short pieces end before the CPU's own prefetching starts. */
static inline void devsym__prefetch_range(uint64_t address, uint64_t size_bytes) {
    enum {
        LINE_BYTES = 64,
        PREFETCHED_BYTES = 4 * LINE_BYTES
    };
    __builtin_prefetch((const void *)address);
    __builtin_prefetch((const void *)(address + devsym__min(size_bytes, PREFETCHED_BYTES) - 1));
    if (size_bytes > LINE_BYTES) {
        __builtin_prefetch((const void *)(address + LINE_BYTES));
        __builtin_prefetch((const void *)(address + 2 * (uint64_t)LINE_BYTES));
        __builtin_prefetch((const void *)(address + 3 * (uint64_t)LINE_BYTES));
    }
}

/* Copies the part of a piece that is in the task. */
static inline __attribute__((always_inline)) void devsym__copy_piece(const devsym__task *task,
                                                                     devsym__piece piece) {
    /* For longer pieces, memcpy fills staging faster than stores past the cache. */
    enum {
        MAX_STREAMED_BYTES = 2048
    };
    const uint64_t from = devsym__max(task->start, piece.offset);
    const uint64_t to = devsym__min(task->end, piece.offset + piece.size_bytes);
    if (from >= to) {
        return;
    }
    void *host = (void *)(piece.host + (from - piece.offset));
    void *staged = (void *)(task->base + from);
    const bool is_up = task->way == DEVSYM__UP;
    if (task->is_uncached && !is_up && to - from >= DEVSYM__MIN_STREAMED_BYTES) {
        devsym__stream_copy(host, staged, to - from);
    } else if (task->is_uncached && is_up && to - from <= MAX_STREAMED_BYTES) {
        devsym__stream_piece(staged, host, to - from);
    } else {
        devsym__copy_bytes(is_up ? staged : host, is_up ? host : staged, to - from);
    }
}

/* These write the part of a field that is in the task. */
static inline void devsym__patch_pointer(const devsym__task *task, uint64_t offset,
                                         uint64_t value) {
    const uint64_t from = devsym__max(task->start, offset);
    const uint64_t to = devsym__min(task->end, offset + sizeof value);
    if (to == from + sizeof value) {
        devsym__store_address(task->base + from, value);
    } else if (from < to) {
        memcpy((void *)(task->base + from), (const char *)&value + (from - offset), to - from);
    }
}

static inline void devsym__patch_zeros(const devsym__task *task, devsym__range field) {
    const uint64_t from = devsym__max(task->start, field.start);
    const uint64_t to = devsym__min(task->end, devsym__end_of(field));
    if (from < to) {
        memset((void *)(task->base + from), 0, to - from);
    }
}

#endif
