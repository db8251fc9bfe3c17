/* Ranges that overlap become one region. */
#include "plan/planner.h"

/* What malloc gives, and so all that the unknown contents of DEVSYM_BYTES can rely on. */
enum {
    BYTES_ALIGNMENT = 16
};

typedef struct {
    devsym__planner *planner;
    devsym__sieve sieve;    /* makes a range for each link that owns memory outside the roots */
    devsym__index scratch;  /* slot -> link */
    size_t own;             /* the root of the last link that made no range */
    devsym__region *ranges; /* the regions after the roots */
    size_t range_count;
    uint64_t furthest_ends[DEVSYM__MOST_SHARES];
} merger;

static inline uint16_t alignment_of(const devsym__link *link, uint64_t start) {
    const uint64_t bits = start | BYTES_ALIGNMENT;
    return (uint16_t)(link->kind == DEVSYM__KIND_BYTES ? bits & -bits : link->site->alignment);
}

static inline devsym__region range_of(const devsym__trace *trace, size_t index) {
    const devsym__link *link = &trace->links.items[index];
    const devsym__reach reach = devsym__reach_of(trace->details.items, link);
    const bool is_partly_sent = ((link->flags & DEVSYM__LINK_OUTPUT) && !link->site->type) ||
                                (link->flags & DEVSYM__OPTION_CAPACITY);
    /* A flexible member only touches its struct. One byte of overlap makes them one region. */
    const uint64_t overlap_bytes = link->kind == DEVSYM__KIND_FLEXIBLE && reach.capacity_bytes;
    return (devsym__region){reach.start - overlap_bytes, reach.capacity_bytes + overlap_bytes,
                            alignment_of(link, reach.start),
                            is_partly_sent ? DEVSYM__REGION_PARTLY_SENT : 0, (uint32_t)index};
}

static void make_ranges(void *argument, devsym__share share) {
    merger *self = argument;
    const devsym__trace *trace = self->planner->trace;
    devsym__edge *edges = self->planner->plan->edges;
    size_t made = 0;
    for (size_t i = share.begin; i < share.end; i++) {
        const devsym__region range = range_of(trace, i);
        const uint64_t end = range.start + range.size_bytes;
        edges[i] = (devsym__edge){0, DEVSYM__NO_REGION};
        if (end > range.start && !devsym__is_scratch(&trace->links.items[i]) &&
            devsym__root_at(&trace->roots, 0, range.start, end) == DEVSYM__NO_ROOT) {
            self->ranges[share.begin + made++] = range;
        } else {
            devsym__sieve_leave(&self->sieve, share, i - share.begin - made, i);
        }
    }
    self->sieve.made[share.number] = made;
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

/* A link that made no range: it owns no host memory, or points into a root. */
static devsym_status classify(void *argument, size_t index) {
    merger *self = argument;
    devsym__planner *planner = self->planner;
    const devsym__trace *trace = planner->trace;
    const devsym__link *link = &trace->links.items[index];
    const devsym__region range = range_of(trace, index);
    if (range.size_bytes == 0) {
        planner->plan->has_views |= link->kind == DEVSYM__KIND_VIEW;
        return link->kind == DEVSYM__KIND_VIEW && link->value
                   ? devsym__index_add(&planner->views, link->value, index)
               : link->kind <= DEVSYM__KIND_BYTES
                   ? devsym__index_add(&planner->empties, link->slot, index)
                   : DEVSYM_OK;
    }
    if (devsym__is_scratch(link)) {
        return devsym__index_add(&self->scratch, link->slot, index);
    }
    self->own = devsym__root_of_link(trace, index, self->own);
    const devsym__root *root = &trace->roots.items[self->own];
    const size_t own_index = (size_t)(link - root->shape.links);
    const uint64_t end = range.start + range.size_bytes;
    if (end < range.start) {
        return DEVSYM__FAIL_AT(root, own_index, DEVSYM_ERROR_DESCRIPTION,
                               "overflows the address space");
    }
    const int64_t other = devsym__root_at(&trace->roots, self->own, range.start, end);
    const devsym__region *region = &planner->plan->regions[other];
    if (range.start < region->start || end > region->start + region->size_bytes) {
        return refuse_overlap(&trace->roots, self->own, own_index, other);
    }
    planner->plan->edges[index].target = (uint32_t)other;
    return DEVSYM_OK;
}

static void find_furthest_end(void *argument, devsym__share share) {
    merger *self = argument;
    uint64_t end = 0;
    for (size_t i = share.begin; i < share.end; i++) {
        end = devsym__max(end, self->ranges[i].start + self->ranges[i].size_bytes);
    }
    self->furthest_ends[share.number] = end;
}

/* A view on a border may mean the end of one range or the start of the next. Both meanings survive
 * only if the two stay together. */
static inline bool joins(const merger *self, size_t index, uint64_t end) {
    const uint64_t start = self->ranges[index].start;
    return start < end || (start == end && devsym__index_find(&self->planner->views, start));
}

/* The first range of each region grows into the region. A share finishes the regions that start in
 * it, however far they reach. */
static void sweep(void *argument, devsym__share share) {
    const merger *self = argument;
    devsym__plan *plan = self->planner->plan;
    uint64_t end = 0;
    for (size_t i = 0; i < share.number; i++) {
        end = devsym__max(end, self->furthest_ends[i]);
    }
    size_t next = share.begin;
    for (; next < share.end && joins(self, next, end); next++) {
        end = devsym__max(end, self->ranges[next].start + self->ranges[next].size_bytes);
    }
    while (next < share.end) {
        devsym__region *region = &self->ranges[next];
        const uint32_t number = (uint32_t)(region - plan->regions);
        plan->edges[region->link].target = number;
        for (next++;
             next < self->range_count && joins(self, next, region->start + region->size_bytes);
             next++) {
            const devsym__region *range = &self->ranges[next];
            plan->edges[range->link].target = number;
            region->size_bytes =
                devsym__max(region->size_bytes, range->start + range->size_bytes - region->start);
            region->alignment = (uint16_t)devsym__max(region->alignment, range->alignment);
            region->flags |= range->flags;
            region->link = (uint32_t)devsym__min(region->link, range->link);
        }
    }
}

/* Statements for one field, in a struct that symbols share, get one region. */
static void add_scratch(devsym__planner *planner, const devsym__index *scratch) {
    devsym__plan *plan = planner->plan;
    for (size_t i = 0; i < scratch->count; i++) {
        const devsym__region range = range_of(planner->trace, scratch->items[i].value);
        if (i == 0 || scratch->items[i].key != scratch->items[i - 1].key) {
            plan->regions[plan->region_count++] =
                (devsym__region){0, 0, alignment_of(&planner->trace->links.items[range.link], 0),
                                 DEVSYM__REGION_SCRATCH | DEVSYM__REGION_PARTLY_SENT, range.link};
        }
        devsym__region *region = &plan->regions[plan->region_count - 1];
        region->size_bytes = devsym__max(region->size_bytes, range.size_bytes);
        plan->edges[range.link].target = (uint32_t)(plan->region_count - 1);
    }
}

static devsym_status merge(merger *self) {
    devsym__planner *planner = self->planner;
    devsym__for_shares(planner->workers, self->sieve.index_count, make_ranges, self);
    DEVSYM__TRY(devsym__sieve_finish(&self->sieve, classify, self, &self->range_count));
    DEVSYM__TRY(devsym__sort_shared(planner->workers, self->ranges, self->range_count,
                                    sizeof *self->ranges));
    DEVSYM__TRY(DEVSYM__SORT(&self->scratch));
    DEVSYM__TRY(DEVSYM__SORT(&planner->views));
    DEVSYM__TRY(DEVSYM__SORT(&planner->empties));
    if (devsym__share_count(self->range_count) > 1) {
        devsym__for_shares(planner->workers, self->range_count, find_furthest_end, self);
    }
    devsym__for_shares(planner->workers, self->range_count, sweep, self);
    planner->plan->region_count += self->range_count;
    planner->host_region_end = planner->plan->region_count;
    add_scratch(planner, &self->scratch);
    return DEVSYM_OK;
}

devsym_status devsym__merge_ranges(devsym__planner *planner) {
    merger self = {.planner = planner,
                   .ranges = planner->plan->regions + planner->plan->region_count};
    self.sieve.items = (char *)self.ranges;
    self.sieve.item_bytes = sizeof *self.ranges;
    self.sieve.index_count = planner->trace->links.count;
    const devsym_status status = merge(&self);
    free(self.scratch.items);
    return status;
}
