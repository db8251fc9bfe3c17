/* The life of a counted record. */
#include "memory/payload.h"

#include "memory/place.h"

devsym__payload *devsym__payload_create(devsym__block block) {
    devsym__payload *payload = devsym__allocate(1, sizeof *payload);
    if (payload) {
        block.flags &= DEVSYM__BLOCK_SCRATCH | DEVSYM__BLOCK_ROOT;
        *payload = (devsym__payload){.block = block, .references = 1};
    }
    return payload;
}

void devsym__count_payload(devsym__pool *pool, devsym__payload *payload, bool is_counted) {
    if (is_counted != payload->is_counted) {
        const uint64_t size_bytes = payload->block.size_bytes;
        payload->is_counted = is_counted;
        pool->payload_count += is_counted ? 1 : -(uint64_t)1;
        pool->payload_bytes += is_counted ? size_bytes : -size_bytes;
    }
}

void devsym__drop_payload(devsym__pool *pool, devsym__payload *payload) {
    if (--payload->references > 0) {
        return;
    }
    devsym__unplace(pool, &(devsym__placing){&payload->block, &payload->place, 1});
    devsym__count_payload(pool, payload, false);
    free(payload->opaque.items);
    if (payload->give_back) {
        payload->next_returned = pool->returned;
        pool->returned = payload;
    } else {
        free(payload);
    }
}

void devsym__give_back(devsym__payload *returned) {
    while (returned) {
        devsym__payload *const payload = returned;
        returned = payload->next_returned;
        payload->give_back(payload->owner);
        free(payload);
    }
}

devsym_status devsym__create_root(devsym__pool *pool, devsym__range host, size_t alignment,
                                  uint64_t global_address, devsym__payload **root) {
    devsym__payload *payload =
        devsym__payload_create(devsym__make_block(host, alignment, DEVSYM__BLOCK_ROOT));
    if (!payload) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    payload->place.device = payload->variable.address = global_address;
    /* The tail keeps a view just past an object apart from the next payload. It also takes in the
     * padding, which would otherwise be a hole for the slab to keep track of. */
    const uint64_t grain_bytes = pool->placement == DEVSYM__PACKED ? 16 : 1;
    const devsym__place_options options = {
        .tail_bytes = (uint8_t)(devsym__align(host.size_bytes + 1, grain_bytes) - host.size_bytes)};
    const devsym_status status =
        global_address
            ? DEVSYM_OK
            : devsym__place_blocks(pool, &(devsym__placing){&payload->block, &payload->place, 1}, 1,
                                   options);
    if (status != DEVSYM_OK) {
        free(payload);
        return status;
    }
    *root = payload;
    return DEVSYM_OK;
}
