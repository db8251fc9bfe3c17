#include "store/payload.h"

#include "store/isolate.h"

/* A payload this large is allocated alone, so that its memory goes back when it does. */
#define ALONE_BYTES (16 * DEVSYM__MIB)
#define BLOCK_BYTES (64 * DEVSYM__MIB)

enum {
    LARGE_BYTES = 1024,
    LARGE_ALIGNMENT = 256,
    VECTOR_BYTES = 16
};

devsym__payload_set *devsym__payload_set_create(size_t count) {
    devsym__payload_set *set = devsym__allocate(1, sizeof *set + count * sizeof *set->payloads);
    if (set) {
        *set = (devsym__payload_set){.live = count};
    }
    return set;
}

/* Aligns generously where the elements allow: a range that starts in mid-element cannot move. */
static uint64_t next_offset(const devsym__payload *payload, uint64_t offset, uint64_t *alignment) {
    const uint64_t phase = payload->host & (payload->alignment - 1u);
    const uint64_t preferred = phase != 0                            ? 1
                               : payload->size_bytes >= LARGE_BYTES  ? LARGE_ALIGNMENT
                               : payload->size_bytes >= VECTOR_BYTES ? VECTOR_BYTES
                                                                     : 1;
    *alignment = devsym__max(payload->alignment, preferred);
    return devsym__align_like(offset, phase, *alignment);
}

/* Places the unplaced payloads from `*next` on that make one block, and advances `*next`. */
static devsym_status place_block(devsym__store *store, devsym__payload *payloads, size_t count,
                                 size_t *next) {
    uint64_t block_bytes = 0, block_alignment = VECTOR_BYTES;
    size_t end = *next;
    for (; end < count && block_bytes < BLOCK_BYTES; end++) {
        devsym__payload *payload = &payloads[end];
        if (payload->device) {
            continue;
        }
        const bool is_alone = payload->size_bytes >= ALONE_BYTES;
        if (is_alone && block_bytes > 0) {
            break;
        }
        uint64_t alignment;
        const uint64_t offset = next_offset(payload, block_bytes, &alignment);
        payload->lead_bytes = (uint16_t)(offset - block_bytes);
        block_alignment = devsym__max(block_alignment, alignment);
        block_bytes = offset + payload->size_bytes + payload->tail_bytes;
        if (is_alone) {
            end++;
            break;
        }
    }
    uint64_t address = 0;
    if (block_bytes > 0) {
        DEVSYM__TRY(devsym__slabs_take(&store->slabs, block_bytes, block_alignment, &address));
    }
    for (; *next < end; ++*next) {
        devsym__payload *payload = &payloads[*next];
        if (!payload->device) {
            payload->device = address + payload->lead_bytes;
            payload->flags |= DEVSYM__PAYLOAD_OWNS_MEMORY;
            address = payload->device + payload->size_bytes + payload->tail_bytes;
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__place_payloads(devsym__store *store, devsym__payload *payloads,
                                     size_t count) {
    size_t next = 0;
    devsym_status status = DEVSYM_OK;
    while (next < count && status == DEVSYM_OK) {
        if (store->placement == DEVSYM__PLACE_PACKED) {
            status = place_block(store, payloads, count, &next);
        } else {
            devsym__payload *payload = &payloads[next++];
            status = payload->device ? DEVSYM_OK : devsym__isolate_payload(store, payload);
        }
    }
    for (size_t i = 0; status != DEVSYM_OK && i < next; i++) {
        devsym__unplace_payload(store, &payloads[i]);
    }
    return status;
}

void devsym__unplace_payload(devsym__store *store, devsym__payload *payload) {
    if (payload->flags & DEVSYM__PAYLOAD_OWNS_MEMORY) {
        devsym__slabs_give(&store->slabs, payload->device - payload->lead_bytes,
                           payload->lead_bytes + payload->size_bytes + payload->tail_bytes);
        payload->flags &= ~DEVSYM__PAYLOAD_OWNS_MEMORY;
    }
}

void devsym__count_payload(devsym__store *store, devsym__payload *payload, bool is_counted) {
    if (is_counted != !!(payload->flags & DEVSYM__PAYLOAD_COUNTED)) {
        payload->flags ^= DEVSYM__PAYLOAD_COUNTED;
        store->payload_count += is_counted ? 1 : -(uint64_t)1;
        store->payload_bytes += is_counted ? payload->size_bytes : -payload->size_bytes;
    }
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
    /* The tail keeps a view just past an object apart from the next payload. */
    set->payloads[0] = (devsym__payload){.host = host,
                                         .device = global_address,
                                         .size_bytes = size_bytes,
                                         .set = set,
                                         .references = 1,
                                         .tail_bytes = global_address ? 0 : 1,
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
