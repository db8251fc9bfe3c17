#include "trace/roots.h"

#include "base/memory.h"
#include "base/sort.h"

devsym_status devsym__roots_create(devsym__roots *roots, size_t count) {
    roots->items = devsym__allocate(count, sizeof *roots->items + sizeof *roots->order);
    if (!roots->items) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    roots->count = count;
    roots->order = (devsym__root_order *)(roots->items + count);
    return DEVSYM_OK;
}

devsym_status devsym__roots_sort(devsym__roots *roots) {
    for (size_t i = 0; i < roots->count; i++) {
        const devsym__root *root = &roots->items[i];
        roots->order[i] = (devsym__root_order){root->address, root->address + root->size_bytes, i};
    }
    DEVSYM__TRY(devsym__sort(roots->order, roots->count, sizeof *roots->order));
    for (size_t i = 1; i < roots->count; i++) {
        roots->order[i].furthest_end =
            devsym__max(roots->order[i].furthest_end, roots->order[i - 1].furthest_end);
    }
    return DEVSYM_OK;
}

void devsym__roots_destroy(devsym__roots *roots) {
    devsym__recycle(roots->items);
    *roots = (devsym__roots){0};
}

int64_t devsym__search_roots(const devsym__roots *roots, uint64_t start, uint64_t end) {
    int64_t overlapping = DEVSYM__NO_ROOT;
    size_t rank = devsym__rank(roots->order, roots->count, sizeof *roots->order, end - 1);
    for (; rank > 0 && roots->order[rank - 1].furthest_end > start; rank--) {
        const int64_t index = (int64_t)roots->order[rank - 1].root;
        const devsym__root *root = &roots->items[index];
        if (root->address <= start && end <= root->address + root->size_bytes) {
            return index;
        }
        if (root->address + root->size_bytes > start) {
            overlapping = index;
        }
    }
    return overlapping;
}
