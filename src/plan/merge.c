/* Ranges that overlap become one region. */
#include "plan/planner.h"

/* What malloc gives, and so all that the unknown contents of DEVSYM_BYTES can rely on. */
enum {
    BYTES_ALIGNMENT = 16
};

static uint32_t alignment_of(const devsym__link *link, uint64_t start) {
    if (link->kind != DEVSYM__KIND_BYTES) {
        return (uint32_t)link->site->alignment;
    }
    const uint64_t bits = start | BYTES_ALIGNMENT;
    return (uint32_t)(bits & -bits);
}

static uint32_t flags_of(const devsym__link *link) {
    return devsym__is_partly_sent(link) ? DEVSYM__REGION_PARTLY_SENT : 0;
}

/* A flexible member only touches its struct. One byte of overlap makes them one region. */
static uint64_t merge_start(const devsym__link *link, devsym__reach reach) {
    return reach.start - (link->kind == DEVSYM__KIND_FLEXIBLE);
}

static devsym_status refuse_overlap(const devsym__roots *roots, size_t own, size_t index,
                                    int64_t other) {
    const devsym__root *root = &roots->items[own];
    if (root->shape.links[index].kind == DEVSYM__KIND_FLEXIBLE) {
        return DEVSYM__FAIL_AT(root, index, DEVSYM_ERROR_DESCRIPTION,
                               "is a flexible member, and the global \"%s\" has no room for it; "
                               "point to the struct from the global, or use devsym_register_object",
                               roots->items[other].name);
    }
    return DEVSYM__FAIL_AT(
        root, index, DEVSYM_ERROR_DESCRIPTION,
        "overlaps the struct of \"%s\" and reaches outside it, so it cannot stay "
        "one piece on the device; check its count, or register a separate struct",
        roots->items[other].name);
}

/* Sorts one root's links into those in a root, which get their target now, and the lists. */
static devsym_status classify(devsym__planner *planner, size_t own, devsym__index *ranges,
                              devsym__index *scratch) {
    const devsym__trace *trace = planner->trace;
    const devsym__root *root = &trace->roots.items[own];
    const size_t first = (size_t)(root->shape.links - trace->links.items);
    for (size_t i = first; i < first + root->shape.link_count; i++) {
        const devsym__link *link = &trace->links.items[i];
        const devsym__reach reach = devsym__reach_of(trace->details.items, link);
        planner->plan->edges[i] = (devsym__edge){0, DEVSYM__NO_REGION};
        if (reach.capacity_bytes == 0) {
            if (link->kind == DEVSYM__KIND_VIEW && link->value) {
                DEVSYM__TRY(devsym__index_add(&planner->views, link->value, i));
            } else if (link->kind <= DEVSYM__KIND_BYTES) {
                DEVSYM__TRY(devsym__index_add(&planner->empties, link->slot, i));
            }
            continue;
        }
        if (devsym__is_scratch(link)) {
            DEVSYM__TRY(devsym__index_add(scratch, link->slot, i));
            continue;
        }
        const uint64_t start = merge_start(link, reach), end = reach.start + reach.capacity_bytes;
        if (end < start) {
            return DEVSYM__FAIL_AT(root, i - first, DEVSYM_ERROR_DESCRIPTION,
                                   "overflows the address space");
        }
        const int64_t other = devsym__root_at(&trace->roots, own, start, end);
        if (other == DEVSYM__NO_ROOT) {
            ranges->items[ranges->count++] = (devsym__entry){start, i};
            continue;
        }
        devsym__region *region = &planner->plan->regions[other];
        if (start < region->start || end > region->start + region->size_bytes) {
            return refuse_overlap(&trace->roots, own, i - first, other);
        }
        region->flags |= flags_of(link);
        planner->plan->edges[i].target = (uint32_t)other;
    }
    return DEVSYM_OK;
}

static void sweep(devsym__planner *planner, const devsym__index *ranges) {
    enum {
        RANGES_AHEAD = 16
    };
    devsym__plan *plan = planner->plan;
    const devsym__link *links = planner->trace->links.items;
    devsym__region *region = NULL;
    for (size_t i = 0; i < ranges->count; i++) {
        if (i + RANGES_AHEAD < ranges->count) {
            __builtin_prefetch(&links[ranges->items[i + RANGES_AHEAD].value]);
        }
        const devsym__link *link = &links[ranges->items[i].value];
        const devsym__reach reach = devsym__reach_of(planner->trace->details.items, link);
        const uint64_t start = ranges->items[i].key;
        const uint64_t region_end = region ? region->start + region->size_bytes : 0;
        /* A view on a border may mean the end of one range or the start of the next. Both
         * meanings survive only if the two stay together. */
        if (!region || start > region_end ||
            (start == region_end && !devsym__index_find(&planner->views, start))) {
            region = &plan->regions[plan->region_count++];
            *region = (devsym__region){start, 0, 1, 0};
        }
        region->size_bytes =
            devsym__max(region->size_bytes, reach.start + reach.capacity_bytes - region->start);
        region->alignment =
            (uint32_t)devsym__max(region->alignment, alignment_of(link, reach.start));
        region->flags |= flags_of(link);
        plan->edges[ranges->items[i].value].target = (uint32_t)(region - plan->regions);
    }
}

/* Statements for one field, in a struct that symbols share, get one region. */
static void add_scratch(devsym__planner *planner, const devsym__index *scratch) {
    devsym__plan *plan = planner->plan;
    for (size_t i = 0; i < scratch->count; i++) {
        const devsym__link *link = &planner->trace->links.items[scratch->items[i].value];
        if (i == 0 || scratch->items[i].key != scratch->items[i - 1].key) {
            plan->regions[plan->region_count++] = (devsym__region){
                0, 0, alignment_of(link, 0), DEVSYM__REGION_SCRATCH | DEVSYM__REGION_PARTLY_SENT};
        }
        devsym__region *region = &plan->regions[plan->region_count - 1];
        region->size_bytes =
            devsym__max(region->size_bytes,
                        devsym__reach_of(planner->trace->details.items, link).capacity_bytes);
        plan->edges[scratch->items[i].value].target = (uint32_t)(plan->region_count - 1);
    }
}

static devsym_status merge(devsym__planner *planner, devsym__index *ranges,
                           devsym__index *scratch) {
    const devsym__roots *roots = &planner->trace->roots;
    DEVSYM__TRY(DEVSYM__RESERVE(ranges, planner->trace->links.count));
    for (size_t i = 0; i < roots->count; i++) {
        DEVSYM__TRY(classify(planner, i, ranges, scratch));
    }
    DEVSYM__TRY(DEVSYM__SORT(ranges));
    DEVSYM__TRY(DEVSYM__SORT(scratch));
    DEVSYM__TRY(DEVSYM__SORT(&planner->views));
    DEVSYM__TRY(DEVSYM__SORT(&planner->empties));
    sweep(planner, ranges);
    planner->host_region_end = planner->plan->region_count;
    add_scratch(planner, scratch);
    return DEVSYM_OK;
}

devsym_status devsym__merge_ranges(devsym__planner *planner) {
    devsym__index ranges = {0}, scratch = {0};
    const devsym_status status = merge(planner, &ranges, &scratch);
    devsym__recycle(ranges.items);
    free(scratch.items);
    return status;
}
