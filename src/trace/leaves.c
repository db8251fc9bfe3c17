/* Runs a layout's probes, once in the life of the process. */
#include "trace/leaves.h"

#include "base/address_space.h"
#include "base/locks.h"
#include "base/sort.h"

#include <string.h>

enum {
    WORD_BYTES = sizeof(void *),
    NEAR_WORDS = 64
};

static uint64_t end_of(const devsym__leaf *leaf) {
    return leaf->offset + leaf->count * leaf->size_bytes;
}

/* Bit-fields overlap the leaves beside them, and count as unknown. */
static void add_leaf(devsym__layout *layout, devsym__leaf leaf) {
    devsym__leaf *last = layout->leaf_count > 0 ? &layout->leaves[layout->leaf_count - 1] : NULL;
    const bool is_number = !leaf.inner && !devsym__is_address(&leaf);
    if (last && leaf.offset < end_of(last)) {
        /* Only a number can have been taken to be wider than it is. */
        if (leaf.offset <= last->offset || last->inner || devsym__is_address(last)) {
            return;
        }
        *last = (devsym__leaf){
            last->offset, leaf.offset - last->offset, 1, DEVSYM__LEAF_UNKNOWN, NULL, NULL};
        leaf.kind = is_number ? DEVSYM__LEAF_UNKNOWN : leaf.kind;
    }
    if (end_of(&leaf) <= layout->size_bytes) {
        layout->leaves[layout->leaf_count++] = leaf;
    }
}

/* `object` has room for two. The second keeps what the probes give when none is chosen. */
static devsym_status run_probes(devsym__layout *layout, const devsym__filling *filling,
                                char *object) {
    char *const unchosen = object + layout->size_bytes;
    const size_t known_bytes =
        layout->leaf_count > 0 ? end_of(&layout->leaves[layout->leaf_count - 1]) : 0;
    devsym__leaf *const found = layout->leaves + layout->leaf_count;
    size_t count = 0;
    memset(object, 0, layout->size_bytes);
    filling->fill(object, &(devsym__probing){.chosen = SIZE_MAX});
    memcpy(unchosen, object, layout->size_bytes);
    for (size_t i = 0; i < filling->probe_count; i++) {
        devsym__probing run = {.chosen = i};
        memset(object, 0, layout->size_bytes);
        filling->fill(object, &run);
        uint64_t offset = run.container ? (uint64_t)run.container - (uint64_t)object : 0;
        /* Padding may differ too, but hardly as 1 differs from 0. */
        while (!run.container && offset < layout->size_bytes &&
               (unchosen[offset] != 0 || __builtin_popcount((uint8_t)object[offset]) != 1)) {
            offset++;
        }
        run.found.offset = offset;
        if (offset >= known_bytes && offset < layout->size_bytes) {
            found[count++] = run.found;
        }
    }
    /* gcc 9 does not run the probes in the order of the members. */
    DEVSYM__TRY(devsym__sort(found, count, sizeof *found));
    for (size_t i = 0; i < count; i++) {
        add_leaf(layout, found[i]);
    }
    return DEVSYM_OK;
}

static devsym_status find_leaves(devsym__layout *layout) {
    if (!layout->list && (layout->filling_count == 0 || layout->fillings[0].probe_count == 0)) {
        return DEVSYM_OK;
    }
    DEVSYM__SCOPED char *object =
        devsym__allocate_aligned(2 * layout->size_bytes, devsym__page_bytes());
    DEVSYM__TRY(DEVSYM__NEED(object));
    if (layout->list) {
        layout->list(memset(object, 0, layout->size_bytes), layout->leaves);
        return DEVSYM_OK;
    }
    layout->leaf_count = 0;
    for (size_t i = 0; i < layout->filling_count; i++) {
        if (layout->fillings[i].probe_count > 0) {
            DEVSYM__TRY(run_probes(layout, &layout->fillings[i], object));
        }
    }
    return DEVSYM_OK;
}

static void note_address(devsym__layout *layout, uint64_t offset) {
    layout->has_addresses = true;
    layout->has_far_addresses |= offset / WORD_BYTES >= NEAR_WORDS;
    layout->address_words |=
        offset / WORD_BYTES < NEAR_WORDS ? (uint64_t)1 << offset / WORD_BYTES : 0;
}

static void note_addresses(devsym__layout *outer, const devsym__layout *layout, uint64_t offset) {
    for (const devsym__leaf *leaf = layout->leaves; leaf < layout->leaves + layout->leaf_count;
         leaf++) {
        const bool has_any = leaf->inner ? leaf->inner->has_addresses : devsym__is_address(leaf);
        for (size_t i = 0; has_any && i < leaf->count && !outer->has_far_addresses; i++) {
            const uint64_t start = offset + leaf->offset + i * leaf->size_bytes;
            if (leaf->inner) {
                note_addresses(outer, leaf->inner, start);
            } else {
                note_address(outer, start);
            }
        }
    }
}

static devsym_status learn(devsym__layout *layout) {
    if (layout->is_learnt) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(find_leaves(layout));
    for (size_t i = 0; i < layout->leaf_count; i++) {
        if (layout->leaves[i].inner) {
            DEVSYM__TRY(learn(layout->leaves[i].inner));
        }
    }
    note_addresses(layout, layout, 0);
    __atomic_store_n(&layout->is_learnt, true, __ATOMIC_RELEASE);
    return DEVSYM_OK;
}

devsym_status devsym__learn_layout(devsym__layout *layout) {
    DEVSYM__HOLD(DEVSYM__LAYOUTS_LOCK);
    return learn(layout);
}
