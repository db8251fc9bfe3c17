/* Places blocks apart from each other, with or without guards between them. */
#include "memory/isolate.h"

#include <string.h>

enum {
    MIN_ALIGNMENT = 256,
    /* For one call, where guards allow sharing. Each costs the driver tens of microseconds. */
    MAX_ALLOCATIONS = 4096,
    MAX_INSERTED = 64 /* more slabs than this are sorted afterwards */
};

typedef struct {
    devsym__block block;
    devsym__place *place;
} request;

devsym_status devsym__arm_guards(devsym__pool *pool, devsym__range payload) {
    devsym__device *device = pool->slabs.device;
    char pattern[DEVSYM__GUARD_AFTER_BYTES];
    memset(pattern, DEVSYM__GUARD_BYTE, sizeof pattern);
    devsym_status status =
        devsym__device_copy(device, DEVSYM__TO_DEVICE, payload.start - DEVSYM__GUARD_BEFORE_BYTES,
                            (uint64_t)pattern, DEVSYM__GUARD_BEFORE_BYTES, pool->guard_stream);
    if (status == DEVSYM_OK) {
        status = devsym__device_copy(device, DEVSYM__TO_DEVICE, devsym__end_of(payload),
                                     (uint64_t)pattern, sizeof pattern, pool->guard_stream);
    }
    /* Also after a failure, because the first copy reads from this stack. */
    const devsym_status waited = device->backend->wait_for_stream(pool->guard_stream);
    return status == DEVSYM_OK ? waited : status;
}

/* A block's place in an allocation at 0, after `*end`, which it moves past the block's guards. The
 * guards are not its padding, which transfers may write over. */
static devsym__place next_place(devsym__block block, uint8_t tail_bytes, bool has_guards,
                                uint64_t *end) {
    const uint64_t alignment = devsym__alignment_of(&block);
    const uint64_t lead_bytes = devsym__phase_of(&block);
    const uint64_t offset = devsym__align(*end + (has_guards ? DEVSYM__GUARD_BEFORE_BYTES : 0),
                                          devsym__max(alignment, MIN_ALIGNMENT));
    *end = offset + lead_bytes + block.size_bytes + tail_bytes +
           (has_guards ? DEVSYM__GUARD_AFTER_BYTES : 0);
    return (devsym__place){offset + lead_bytes, (uint16_t)lead_bytes, tail_bytes,
                           DEVSYM__PLACE_OWNS | DEVSYM__PLACE_STARTS_REQUEST};
}

/* One allocation for all of these. */
static devsym_status isolate_group(devsym__pool *pool, const request *requests, size_t count,
                                   uint8_t tail_bytes) {
    const bool has_guards = pool->placement == DEVSYM__GUARDED;
    uint64_t end = 0, used_bytes = 0, alignment = 1, start = 0;
    for (size_t i = 0; i < count; i++) {
        const devsym__block block = requests[i].block;
        used_bytes +=
            devsym__padded(next_place(block, tail_bytes, has_guards, &end), block.size_bytes)
                .size_bytes;
        alignment = devsym__max(alignment, devsym__alignment_of(&block));
    }
    DEVSYM__TRY(devsym__slabs_take_alone(&pool->slabs, end, alignment, used_bytes, &start));
    /* Each gets its address even after a failure, so that all of the allocation is given back. */
    devsym_status status = DEVSYM_OK;
    end = 0;
    for (size_t i = 0; i < count; i++) {
        devsym__place *place = requests[i].place;
        *place = next_place(requests[i].block, tail_bytes, has_guards, &end);
        place->device += start;
        if (has_guards && status == DEVSYM_OK) {
            status = devsym__arm_guards(
                pool, (devsym__range){place->device, requests[i].block.size_bytes});
        }
    }
    return status;
}

devsym_status devsym__isolate_blocks(devsym__pool *pool, const devsym__placing *placings,
                                     size_t count, devsym__place_options options) {
    DEVSYM__VECTOR(request) requests = {0};
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < placings[i].count; j++) {
            devsym__place *place = &placings[i].places[j];
            if (!options.has_placed || !place->device) {
                *place = (devsym__place){0};
                status = status == DEVSYM_OK
                             ? DEVSYM__PUSH(&requests, (request){placings[i].blocks[j], place})
                             : status;
            }
        }
    }
    const size_t per_group = pool->placement == DEVSYM__GUARDED
                                 ? (requests.count + MAX_ALLOCATIONS - 1) / MAX_ALLOCATIONS
                                 : 1;
    pool->slabs.is_unsorted = requests.count > MAX_INSERTED;
    for (size_t i = 0; i < requests.count && status == DEVSYM_OK; i += per_group) {
        status = isolate_group(pool, requests.items + i, devsym__min(per_group, requests.count - i),
                               options.tail_bytes);
    }
    devsym__slabs_sort(&pool->slabs);
    free(requests.items);
    for (size_t i = 0; i < count && status != DEVSYM_OK; i++) {
        devsym__unplace(pool, &placings[i]);
    }
    return status;
}
