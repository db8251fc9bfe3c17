/* Cargo: the host's side of an image. It says which host bytes go where, and what replaces the
 * fields that do not travel as bytes. */
#ifndef DEVSYM_TRANSFER_CARGO_H
#define DEVSYM_TRANSFER_CARGO_H

#include "transfer/pipe.h"

typedef struct {
    uint64_t offset, host, size_bytes;
} devsym__span;

/* Everything is sorted by offset, and the spans and the zeros are each disjoint. */
typedef struct {
    DEVSYM__VECTOR(devsym__span) spans;
    devsym__index zeros;    /* offset -> size; uploads only */
    devsym__index pointers; /* offset -> device address; uploads only */
    devsym__index windows;  /* offset -> size: what must pass through staging */
    /* Spans worth asking about: if pinned, they need no staging. */
    DEVSYM__VECTOR(size_t) large_spans;
    uint64_t size_bytes; /* of the windows */
} devsym__cargo;

/* Works out the last two members and, unless the caller has given windows, those of the spans. */
devsym_status devsym__cargo_seal(devsym__cargo *cargo);
void devsym__cargo_destroy(devsym__cargo *cargo);

/* Adds spans for sorted, disjoint ranges of the layout's image (offset -> size). */
devsym_status devsym__cargo_add_ranges(devsym__cargo *cargo, const devsym__layout *layout,
                                       const devsym__index *ranges);

/* Wakes the threads that a transfer of this size will use. Call it once for a small one. */
void devsym__rouse_for(devsym__engine *engine, uint64_t size_bytes);

/* The same ahead of time, on a guess: it starts no thread. */
void devsym__rouse_again(devsym__engine *engine, uint64_t size_bytes);

bool devsym__has_pinned_span(const devsym__engine *engine, const devsym__cargo *cargo);

/* Copies between the host and the image's bytes from `start` to `end`, which are at `bytes`. */
void devsym__handle_cargo(devsym__engine *engine, devsym__way way, const devsym__cargo *cargo,
                          char *bytes, uint64_t start, uint64_t end);

/* Moves the cargo between the host and the device, and waits. Lack of memory shows before
 * anything has moved. */
devsym_status devsym__haul(devsym__engine *engine, devsym__way way, devsym__route route,
                           const devsym__cargo *cargo);

#endif
