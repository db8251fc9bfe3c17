/* A mirror: a copy on the host of a plan's image, for descriptions to run on.
 *
 * A small image is mirrored whole. Of a large one, only the structure is, if descriptions are known
 * to read nothing else. If they are not, the rest of the mirror is inaccessible at first, and a
 * part is fetched when a description touches it. So no description ever sees a false byte. */
#ifndef DEVSYM_TRANSFER_MIRROR_H
#define DEVSYM_TRANSFER_MIRROR_H

#include "transfer/capture.h"

/* A devsym_pool's memory on the device. Kernels have taken the part before `used_end`. */
typedef struct {
    uint64_t start, used_end, end;
} devsym__pool_use;

/* Set the members from `engine` to `argument`, and leave the rest zero. */
typedef struct devsym__mirror {
    devsym__guide guide; /* first, since its functions get its address */
    devsym__engine *engine;
    devsym_stream stream;             /* it must already follow the symbols' pending work */
    const devsym__captured *captured; /* to read in place of the originals; may be NULL */
    /* Runs once, while the device copies. May be NULL. */
    devsym_status (*meanwhile)(void *argument);
    void *argument;

    /* From devsym__find_pools. Idle device memory is not fetched, since nothing leads there. */
    DEVSYM__VECTOR(devsym__pool_use) pools;
    devsym__ranges idle;

    devsym__plan *plan; /* NULL unless it is open */
    uint64_t base;
    bool is_whole;    /* it has all the shapes' memory */
    bool is_pristine; /* it is still as on the device, and may be decoded */
    void *allocated;
    devsym__trap trap; /* it watches the mirror if that is fetched on demand */
    devsym__ranges fetched;
    unsigned interruption_count;
    devsym__segments on_device, on_host; /* of the latest route */
} devsym__mirror;

typedef struct {
    bool is_all_wanted; /* nearly all the image would have to be fetched anyway */
    bool is_decoded;    /* descriptions will follow its pointers */
} devsym__mirror_use;

/* Chooses how much to mirror. Close the mirror whatever the result of this or the next. */
devsym_status devsym__mirror_open(devsym__mirror *mirror, const devsym__shapes *shapes,
                                  devsym__mirror_use use);

/* Mirrors all of a plan. It goes to `allocated` if that is set, and else perhaps to staging. */
devsym_status devsym__mirror_fetch(devsym__mirror *mirror, devsym__plan *plan);

/* Mirrors all of some shapes in `allocated`, which the caller may take over. */
devsym_status devsym__mirror_keep(devsym__mirror *mirror, devsym__plan *plan,
                                  const devsym__shapes *shapes);

/* Mirrors just enough of a table to have all its recorded fields. The plan's parts have no shape.
 */
devsym_status devsym__mirror_fields(devsym__mirror *mirror, const devsym__table *table);

/* It can then be opened again. */
void devsym__mirror_close(devsym__mirror *mirror);

/* Where any plan's bytes are to be read from. The route lasts until the next. */
devsym_status devsym__find_route(devsym__mirror *mirror, const devsym__plan *plan,
                                 devsym__route *route);

/* Fetches windows of some other image from there. That uses staging, so no mirror may be in it. */
devsym_status devsym__mirror_read(devsym__mirror *mirror, const devsym__segments *segments,
                                  devsym__ranges windows, void *image);

/* Calls `run` again for as long as it is interrupted. */
devsym_status devsym__mirror_run(devsym__mirror *mirror, bool catches_null,
                                 devsym_status (*run)(void *argument), void *argument);

/* The copy of `size_bytes` at a device address, or 0. */
static inline uint64_t devsym__copy_of(const devsym__mirror *mirror, uint64_t device,
                                       uint64_t size_bytes) {
    const devsym__segment *segment = devsym__segment_at(&mirror->plan->segments, device);
    return segment && size_bytes <= segment->device + segment->size_bytes - device
               ? mirror->base + segment->offset + (device - segment->device)
               : 0;
}

/* The other way round. Gives 0 for an address that is not in the mirror. */
static inline uint64_t devsym__original_of(const devsym__mirror *mirror, uint64_t address) {
    const devsym__segments *segments = &mirror->plan->segments;
    const devsym__segment *segment =
        &segments->items[DEVSYM__FLOOR(segments, address - mirror->base)];
    const uint64_t offset = address - mirror->base - segment->offset;
    return offset <= segment->size_bytes ? segment->device + offset : 0;
}

/* The pool that holds a device address, or NULL. */
static inline devsym__pool_use *devsym__pool_at(const devsym__mirror *mirror, uint64_t device) {
    const size_t rank = DEVSYM__RANK(&mirror->pools, device);
    return rank > 0 && device < mirror->pools.items[rank - 1].end ? &mirror->pools.items[rank - 1]
                                                                  : NULL;
}

/* ---- decode.c ------------------------------------------------------------------------------- */

/* Whether the device has each of a shape's patches still. */
bool devsym__has_same_patches(const devsym__mirror *mirror, const devsym__shape *shape);

/* Makes a field of the mirror what the host's descriptions expect. A pointer gets the copy of its
 * target or, if the mirror has none, `host_start`. */
void devsym__decode_field(const devsym__mirror *mirror, const devsym__record *record,
                          uint64_t host_start);

/* Lets contexts that lie in the shapes' host memory lead to the mirror's copies. */
devsym_status devsym__index_contexts(devsym__mirror *mirror, const devsym__shapes *shapes);

/* Gives the shapes' host-only fields the host's values and, unless kernels may have changed them,
 * decodes their other fields. */
devsym_status devsym__decode_shapes(devsym__mirror *mirror, const devsym__shapes *shapes,
                                    bool are_unchanged);

/* The device has NULL for an empty array, while the host keeps its pointer. A count may depend on
 * that pointer, as `p ? n : 0` does. So this gives the mirror the host's pointers while it calls
 * `run`, and descriptions say what they will say on the host once that has been written. */
devsym_status devsym__run_with_empties(const devsym__mirror *mirror, const devsym__shapes *shapes,
                                       devsym_status (*run)(void *), void *argument);

#endif
