#include "store/isolate.h"

#include <string.h>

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

static devsym_status isolate(devsym__store *store, devsym__payload *payload) {
    const bool has_guards = store->placement == DEVSYM__PLACE_GUARDED;
    const uint64_t phase = payload->host & (payload->alignment - 1u);
    const uint64_t used_bytes = phase + payload->size_bytes + payload->tail_bytes;
    uint64_t start = 0;
    DEVSYM__TRY(devsym__slabs_take_alone(&store->slabs, used_bytes, payload->alignment,
                                         has_guards ? DEVSYM__GUARD_BEFORE_BYTES : 0,
                                         has_guards ? DEVSYM__GUARD_AFTER_BYTES : 0, &start));
    payload->lead_bytes = (uint16_t)phase;
    payload->device = start + phase;
    payload->flags |= DEVSYM__PAYLOAD_OWNS_MEMORY;
    return has_guards ? devsym__arm_guards(store, payload) : DEVSYM_OK;
}

devsym_status devsym__isolate_payloads(devsym__store *store, devsym__payload *payloads,
                                       size_t count) {
    enum {
        MOST_INSERTED = 64
    };
    store->slabs.is_unsorted = count > MOST_INSERTED;
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < count && status == DEVSYM_OK; i++) {
        status = payloads[i].device ? DEVSYM_OK : isolate(store, &payloads[i]);
    }
    devsym__slabs_sort(&store->slabs);
    return status;
}
