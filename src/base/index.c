#include "base/index.h"

devsym_status devsym__join_ranges(devsym__index *ranges) {
    DEVSYM__TRY(DEVSYM__SORT(ranges));
    size_t kept = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        const devsym__entry range = ranges->items[i];
        devsym__entry *last = kept ? &ranges->items[kept - 1] : NULL;
        if (last && range.key <= last->key + last->value) {
            last->value = devsym__max(last->value, range.key + range.value - last->key);
        } else if (range.value > 0) {
            ranges->items[kept++] = range;
        }
    }
    ranges->count = kept;
    return DEVSYM_OK;
}

static devsym_status add_piece(devsym__index *pieces, uint64_t start, uint64_t end) {
    return start < end ? devsym__index_add(pieces, start, end - start) : DEVSYM_OK;
}

/* Collects the parts of `ranges` that lie inside `others`, or those that lie outside. */
static devsym_status cut(const devsym__index *ranges, const devsym__index *others, bool inside,
                         devsym__index *pieces) {
    size_t first = ranges->count ? DEVSYM__FLOOR(others, ranges->items[0].key) : 0;
    for (size_t i = 0; i < ranges->count; i++) {
        uint64_t start = ranges->items[i].key;
        const uint64_t end = start + ranges->items[i].value;
        for (size_t j = first; j < others->count && others->items[j].key < end; j++) {
            const uint64_t other_start = devsym__max(others->items[j].key, start);
            const uint64_t other_end = others->items[j].key + others->items[j].value;
            DEVSYM__TRY(inside ? add_piece(pieces, other_start, devsym__min(other_end, end))
                               : add_piece(pieces, start, other_start));
            start = devsym__max(start, other_end);
            first = j;
        }
        DEVSYM__TRY(inside ? DEVSYM_OK : add_piece(pieces, start, end));
    }
    return DEVSYM_OK;
}

static devsym_status cut_in_place(devsym__index *ranges, const devsym__index *others, bool inside) {
    devsym__index pieces = {0};
    const devsym_status status = cut(ranges, others, inside, &pieces);
    if (status != DEVSYM_OK) {
        free(pieces.items);
        return status;
    }
    free(ranges->items);
    *ranges = pieces;
    return DEVSYM_OK;
}

devsym_status devsym__subtract_ranges(devsym__index *ranges, const devsym__index *unwanted) {
    return unwanted->count ? cut_in_place(ranges, unwanted, false) : DEVSYM_OK;
}

devsym_status devsym__intersect_ranges(devsym__index *ranges, const devsym__index *allowed) {
    return cut_in_place(ranges, allowed, true);
}
