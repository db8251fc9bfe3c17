/* An image is a run of bytes that mirrors pieces of device memory. A layout says which. */
#ifndef DEVSYM_TRANSFER_LAYOUT_H
#define DEVSYM_TRANSFER_LAYOUT_H

#include "store/symbol.h"

/* A piece of an image that is contiguous on the device. */
typedef struct {
    uint64_t offset, device, size_bytes;
    const devsym__payload *global; /* a root that needs a copy of its own, else NULL */
} devsym__segment;

typedef DEVSYM__VECTOR(devsym__segment) devsym__segments;

/* A payload's place in an image. In a buffer aligned to DEVSYM__MAX_ALIGNMENT, its elements are
 * aligned as on the device. */
typedef struct {
    uint64_t offset;
    devsym__payload *payload;
} devsym__unit;

/* Both vectors are sorted by offset. Bytes between units are padding, with any value. */
typedef struct {
    DEVSYM__VECTOR(devsym__unit) units;
    devsym__segments segments;
    uint64_t size_bytes;
    uint64_t mark_base;
} devsym__layout;

/* Starts an empty layout, with room for `most_units`. Destroy it whatever the result. */
devsym_status devsym__layout_begin(devsym__layout *layout, devsym__store *store, size_t most_units);
void devsym__layout_destroy(devsym__layout *layout);

/* Appends a payload, and a segment for all of it. */
devsym_status devsym__layout_add(devsym__layout *layout, devsym__store *store,
                                 devsym__payload *payload);

/* Whether all between them is their own padding. */
static inline bool devsym__are_neighbours(const devsym__payload *first,
                                          const devsym__payload *second) {
    return (first->flags & second->flags & DEVSYM__PAYLOAD_OWNS_MEMORY) &&
           first->device + first->size_bytes + first->tail_bytes + second->lead_bytes ==
               second->device;
}

/* Appends a payload that a chain of neighbours in one slab leads to from the last one, and
 * stretches the last segment over the chain. Those in between get no unit. */
devsym_status devsym__layout_stretch(devsym__layout *layout, devsym__store *store,
                                     devsym__payload *payload);

/* Appends a payload whose segments the caller provides. */
devsym_status devsym__layout_place(devsym__layout *layout, devsym__store *store,
                                   devsym__payload *payload);

/* The next two read the payloads' marks. They hold from begin, or from this call, until someone
 * else takes marks. */
void devsym__layout_mark(devsym__layout *layout, devsym__store *store);

static inline bool devsym__layout_has(const devsym__layout *layout,
                                      const devsym__payload *payload) {
    return payload->mark >= layout->mark_base;
}

/* The offset that mirrors the host address `host` of `payload`. */
static inline uint64_t devsym__offset_of(const devsym__layout *layout,
                                         const devsym__payload *payload, uint64_t host) {
    return payload->mark - layout->mark_base + (host - payload->host);
}

/* The unit that holds the range, or NULL. An empty range may lie just past it. */
const devsym__unit *devsym__unit_at(const devsym__layout *layout, uint64_t offset,
                                    uint64_t size_bytes);

/* A segment for `size_bytes` of the payload, `skip_bytes` after its start. */
devsym__segment devsym__segment_of(const devsym__payload *payload, uint64_t offset,
                                   uint64_t skip_bytes, uint64_t size_bytes);

/* Ranges of an image that lie closer than this move as one: a device call costs more. */
#define DEVSYM__BRIDGED_GAP_BYTES (64 * DEVSYM__KIB)

/* Appends a range to sorted windows (offset -> size), bridging a small gap. */
devsym_status devsym__add_window(devsym__index *windows, uint64_t offset, uint64_t size_bytes);

#endif
