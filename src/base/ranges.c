/* Union, difference and intersection of sets of ranges. */
#include "base/ranges.h"

static bool merge_into(devsym__range *last, devsym__range range, uint64_t gap_bytes) {
    if (range.start > devsym__end_of(*last) + gap_bytes) {
        return false;
    }
    last->size_bytes = devsym__max(last->size_bytes, devsym__end_of(range) - last->start);
    return true;
}

devsym_status devsym__append_range(devsym__ranges *ranges, devsym__range range,
                                   uint64_t gap_bytes) {
    return range.size_bytes > 0 && ranges->count > 0 &&
                   merge_into(&ranges->items[ranges->count - 1], range, gap_bytes)
               ? DEVSYM_OK
               : devsym__add_range(ranges, range.start, range.size_bytes);
}

devsym_status devsym__join_ranges(devsym__ranges *ranges, uint64_t gap_bytes) {
    DEVSYM__TRY(DEVSYM__SORT(ranges));
    size_t kept = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        if (kept == 0 || !merge_into(&ranges->items[kept - 1], ranges->items[i], gap_bytes)) {
            ranges->items[kept++] = ranges->items[i];
        }
    }
    ranges->count = kept;
    return DEVSYM_OK;
}

static devsym_status add_piece(devsym__ranges *pieces, uint64_t start, uint64_t end) {
    return start < end ? devsym__add_range(pieces, start, end - start) : DEVSYM_OK;
}

/* Collects the parts of `ranges` that lie inside `others`, or those that lie outside. */
static devsym_status cut(const devsym__ranges *ranges, const devsym__ranges *others, bool inside,
                         devsym__ranges *pieces) {
    size_t first = ranges->count ? DEVSYM__FLOOR(others, ranges->items[0].start) : 0;
    for (size_t i = 0; i < ranges->count; i++) {
        uint64_t start = ranges->items[i].start;
        const uint64_t end = devsym__end_of(ranges->items[i]);
        for (size_t j = first; j < others->count && others->items[j].start < end; j++) {
            const uint64_t other_start = devsym__max(others->items[j].start, start);
            const uint64_t other_end = devsym__end_of(others->items[j]);
            DEVSYM__TRY(inside ? add_piece(pieces, other_start, devsym__min(other_end, end))
                               : add_piece(pieces, start, other_start));
            start = devsym__max(start, other_end);
            first = j;
        }
        if (!inside) {
            DEVSYM__TRY(add_piece(pieces, start, end));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__difference(const devsym__ranges *ranges, const devsym__ranges *unwanted,
                                 devsym__ranges *result) {
    return cut(ranges, unwanted, false, result);
}

devsym_status devsym__intersection(const devsym__ranges *ranges, const devsym__ranges *allowed,
                                   devsym__ranges *result) {
    return cut(ranges, allowed, true, result);
}

devsym_status devsym__subtract_ranges(devsym__ranges *ranges, const devsym__ranges *unwanted) {
    if (unwanted->count == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__SCOPED devsym__ranges pieces = {0};
    DEVSYM__TRY(devsym__difference(ranges, unwanted, &pieces));
    DEVSYM__EXCHANGE(ranges, &pieces);
    return DEVSYM_OK;
}

uint64_t devsym__total_bytes(const devsym__ranges *ranges) {
    uint64_t size_bytes = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        size_bytes += ranges->items[i].size_bytes;
    }
    return size_bytes;
}
