#include "store/isolate.h"

#include <string.h>

enum {
    LEAST_ALIGNMENT = 256,
    /* For one call, where guards allow sharing. Each costs the driver tens of microseconds. */
    MOST_ALLOCATIONS = 4096,
    MOST_INSERTED = 64 /* more slabs than this are sorted afterwards */
};

devsym_status devsym__arm_guards(devsym__store *store, const devsym__payload *payload) {
    devsym__device *device = store->slabs.device;
    char pattern[DEVSYM__GUARD_AFTER_BYTES];
    memset(pattern, DEVSYM__GUARD_BYTE, sizeof pattern);
    devsym_status status =
        devsym__device_copy(device, DEVSYM__TO_DEVICE, payload->device - DEVSYM__GUARD_BEFORE_BYTES,
                            (uint64_t)pattern, DEVSYM__GUARD_BEFORE_BYTES, store->guard_stream);
    if (status == DEVSYM_OK) {
        status =
            devsym__device_copy(device, DEVSYM__TO_DEVICE, payload->device + payload->size_bytes,
                                (uint64_t)pattern, sizeof pattern, store->guard_stream);
    }
    /* Also after a failure, because the first copy reads from this stack. */
    const devsym_status waited = device->backend->wait_for_stream(store->guard_stream);
    return status == DEVSYM_OK ? waited : status;
}

static uint64_t padded_bytes(const devsym__payload *payload) {
    return payload->lead_bytes + payload->size_bytes + payload->tail_bytes;
}

/* Where a payload's padding starts, after `*end`, which it moves past the payload and its guards.
 */
static uint64_t next_offset(const devsym__payload *payload, bool has_guards, uint64_t *end) {
    const uint64_t offset = devsym__align(*end + (has_guards ? DEVSYM__GUARD_BEFORE_BYTES : 0),
                                          devsym__max(payload->alignment, LEAST_ALIGNMENT));
    *end = offset + padded_bytes(payload) + (has_guards ? DEVSYM__GUARD_AFTER_BYTES : 0);
    return offset;
}

/* One allocation for all of these. The guards are not the payloads' padding, which transfers may
 * write over. */
static devsym_status isolate_group(devsym__store *store, devsym__payload *payloads, size_t count) {
    const bool has_guards = store->placement == DEVSYM__PLACE_GUARDED;
    uint64_t end = 0, used_bytes = 0, alignment = 1, start = 0;
    for (size_t i = 0; i < count; i++) {
        if (!payloads[i].device) {
            payloads[i].lead_bytes = (uint16_t)(payloads[i].host & (payloads[i].alignment - 1u));
            (void)next_offset(&payloads[i], has_guards, &end);
            used_bytes += padded_bytes(&payloads[i]);
            alignment = devsym__max(alignment, payloads[i].alignment);
        }
    }
    if (end == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__slabs_take_alone(&store->slabs, end, alignment, used_bytes, &start));
    /* Each gets its address even after a failure, so that all of the allocation is given back. */
    devsym_status status = DEVSYM_OK;
    end = 0;
    for (size_t i = 0; i < count; i++) {
        devsym__payload *payload = &payloads[i];
        if (!payload->device) {
            payload->device = start + next_offset(payload, has_guards, &end) + payload->lead_bytes;
            payload->flags |= DEVSYM__PAYLOAD_OWNS_MEMORY;
            status =
                has_guards && status == DEVSYM_OK ? devsym__arm_guards(store, payload) : status;
        }
    }
    return status;
}

devsym_status devsym__isolate_payloads(devsym__store *store, devsym__payload *payloads,
                                       size_t count) {
    const size_t per_group = store->placement == DEVSYM__PLACE_GUARDED
                                 ? (count + MOST_ALLOCATIONS - 1) / MOST_ALLOCATIONS
                                 : 1;
    store->slabs.is_unsorted = count > MOST_INSERTED;
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < count && status == DEVSYM_OK; i += per_group) {
        status = isolate_group(store, payloads + i, devsym__min(per_group, count - i));
    }
    devsym__slabs_sort(&store->slabs);
    return status;
}
