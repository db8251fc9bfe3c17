/* Packs small blocks into one payload, and gives each other its own, as an upload does. */
#include "transfer/housing.h"

static uint32_t phase_of(const devsym__block *block) {
    return (uint32_t)(block->device % ((uint64_t)1 << block->alignment_bits));
}

static bool is_loner(const devsym__engine *engine, const devsym__block *block) {
    return engine->pool.placement != DEVSYM__PACKED ||
           block->size_bytes >= DEVSYM__MIN_LONE_BLOCK_BYTES ||
           (block->flags & (DEVSYM__BLOCK_ROOT | DEVSYM__BLOCK_KEPT));
}

/* A spare byte follows each block, since any might have a view of its end. */
static uint64_t pack(const devsym__block *block, uint64_t *end) {
    const uint64_t start =
        devsym__align_like(*end, phase_of(block), (uint64_t)1 << block->alignment_bits);
    *end = start + block->size_bytes + 1;
    return start;
}

/* The last wish is for the packed payload, if there is one.  */
static devsym_status grant(devsym__engine *engine, const devsym__blocks *blocks,
                           const uint64_t *devices, devsym__payloads *payloads) {
    DEVSYM__SCOPED devsym__wishes wishes = {0};
    devsym__wish packed = {.alignment = 1};
    for (size_t i = 0; i < blocks->count; i++) {
        const devsym__block *block = &blocks->items[i];
        const uint32_t alignment = 1u << block->alignment_bits;
        if (!devices[i] && is_loner(engine, block)) {
            DEVSYM__TRY(DEVSYM__PUSH(&wishes, (devsym__wish){block->size_bytes, alignment,
                                                             phase_of(block), true, NULL}));
        } else if (!devices[i]) {
            pack(block, &packed.size_bytes);
            packed.alignment = (uint32_t)devsym__max(packed.alignment, alignment);
        }
    }
    if (packed.size_bytes > 0) {
        DEVSYM__TRY(DEVSYM__PUSH(&wishes, packed));
    }
    DEVSYM__TRY(DEVSYM__RESERVE(payloads, wishes.count));
    DEVSYM__EACH(wish, &wishes) {
        wish->payload = &payloads->items[payloads->count++];
        *wish->payload = NULL;
    }
    return devsym__grant(&engine->pool, &wishes);
}

devsym_status devsym__house_blocks(devsym__engine *engine, const devsym__blocks *blocks,
                                   uint64_t *devices, devsym__payloads *payloads) {
    size_t next = payloads->count;
    DEVSYM__TRY(grant(engine, blocks, devices, payloads));
    for (uint64_t i = 0, end = 0; i < blocks->count; i++) {
        const devsym__block *block = &blocks->items[i];
        if (devices[i]) {
            continue;
        }
        const bool is_alone = is_loner(engine, block);
        devsym__payload *payload = payloads->items[is_alone ? next++ : payloads->count - 1];
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each wish has been granted
        devices[i] = payload->content.start + (is_alone ? 0 : pack(block, &end));
        payload->is_struct = block->flags & DEVSYM__BLOCK_ROOT;
        payload->is_packed = !is_alone;
    }
    return DEVSYM_OK;
}

devsym_status devsym__index_payloads(const devsym__payloads *payloads, devsym__index *index) {
    DEVSYM__EACH(payload, payloads) {
        DEVSYM__TRY(devsym__index_add(index, (*payload)->content.start, (uint64_t)*payload));
    }
    return DEVSYM__SORT(index);
}

devsym_status devsym__find_payloads(devsym__table *table, const devsym__index *payloads) {
    devsym__index *own = &table->payloads;
    size_t hint = 0;
    own->count = 0;
    DEVSYM__EACH(block, &table->blocks) {
        const devsym__pair item = payloads->items[DEVSYM__SEEK(payloads, block->device, &hint) - 1];
        if (own->count == 0 || own->items[own->count - 1].key != item.key) {
            DEVSYM__TRY(DEVSYM__PUSH(own, item));
        }
    }
    return DEVSYM_OK;
}
