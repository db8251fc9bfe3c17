#include "store/payload.h"

devsym__payload_set *devsym__payload_set_create(size_t count) {
    devsym__payload_set *set = devsym__allocate(1, sizeof *set + count * sizeof *set->payloads);
    if (set) {
        *set = (devsym__payload_set){.live = count};
    }
    return set;
}

void devsym__unplace_payload(devsym__store *store, devsym__payload *payload) {
    if (payload->flags & DEVSYM__PAYLOAD_OWNS_MEMORY) {
        devsym__slabs_give(&store->slabs, payload->device - payload->lead_bytes,
                           payload->lead_bytes + payload->size_bytes + payload->tail_bytes);
        payload->flags &= ~DEVSYM__PAYLOAD_OWNS_MEMORY;
    }
}

void devsym__count_payload(devsym__store *store, devsym__payload *payload, bool is_counted) {
    devsym__totals change = {0, 0};
    devsym__count_in(&change, payload, is_counted);
    store->payload_count += change.count;
    store->payload_bytes += change.size_bytes;
}

devsym_status devsym__add_opaque_field(devsym__payload *payload, devsym__field field) {
    if (!payload->opaque) {
        payload->opaque = devsym__allocate_zeroed(1, sizeof *payload->opaque);
    }
    return payload->opaque ? DEVSYM__PUSH(payload->opaque, field) : DEVSYM_ERROR_NO_MEMORY;
}

void devsym__forget_opaque_fields(devsym__payload *payload) {
    if (payload->opaque) {
        free(payload->opaque->items);
        free(payload->opaque);
        payload->opaque = NULL;
    }
}

void devsym__drop_payload(devsym__store *store, devsym__payload *payload) {
    if (--payload->references > 0) {
        return;
    }
    devsym__unplace_payload(store, payload);
    devsym__count_payload(store, payload, false);
    devsym__forget_opaque_fields(payload);
    devsym__payload_set *set = payload->set;
    if (--set->live > 0) {
        return;
    }
    if (set->give_back) {
        set->next_returned = store->returned;
        store->returned = set;
    } else {
        devsym__recycle(set);
    }
}

void devsym__give_back(devsym__payload_set *returned) {
    while (returned) {
        devsym__payload_set *const set = returned;
        returned = set->next_returned;
        set->give_back(set->owner);
        free(set);
    }
}

devsym_status devsym__create_root(devsym__store *store, uint64_t host, uint64_t size_bytes,
                                  size_t alignment, uint64_t global_address,
                                  devsym__payload **root) {
    devsym__payload_set *set = devsym__payload_set_create(1);
    if (!set) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    /* The tail keeps a view just past an object apart from the next payload. It also takes in the
     * padding, which would otherwise be a hole for the slab to keep track of. */
    const uint64_t grain_bytes = store->placement == DEVSYM__PLACE_PACKED ? 16 : 1;
    const uint16_t tail_bytes = (uint16_t)(devsym__align(size_bytes + 1, grain_bytes) - size_bytes);
    set->payloads[0] = (devsym__payload){.host = host,
                                         .device = global_address,
                                         .size_bytes = size_bytes,
                                         .set = set,
                                         .references = 1,
                                         .tail_bytes = global_address ? 0 : tail_bytes,
                                         .alignment = (uint16_t)alignment,
                                         .flags = DEVSYM__PAYLOAD_ROOT};
    const devsym_status status = devsym__place_payloads(store, set->payloads, 1);
    if (status != DEVSYM_OK) {
        free(set);
        return status;
    }
    *root = set->payloads;
    return DEVSYM_OK;
}
