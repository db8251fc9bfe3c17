/* Finds the region behind each view, and the region that each described field lies in. */
#include "base/bytes.h"
#include "plan/planner.h"

typedef struct {
    devsym__planner *planner;
    devsym__index empty_values; /* pointer of an empty array -> link; built when first needed */
    bool has_stray[DEVSYM__MOST_SHARES]; /* a link of the share lies in no region */
} resolver;

static inline bool holds(const devsym__planner *planner, uint32_t number, uint64_t start,
                         uint64_t size_bytes) {
    if (number >= planner->host_region_end) {
        return false;
    }
    const devsym__region *region = &planner->plan->regions[number];
    return start >= region->start && start + size_bytes <= region->start + region->size_bytes;
}

/* The region, other than a root, that holds the range. */
static uint32_t search_regions(const devsym__planner *planner, uint64_t start,
                               uint64_t size_bytes) {
    const size_t first = planner->trace->roots.count;
    const devsym__region *ranges = planner->plan->regions + first;
    const size_t rank =
        devsym__rank(ranges, planner->host_region_end - first, sizeof *ranges, start);
    const uint32_t region =
        rank > 0 ? planner->plan->edges[ranges[rank - 1].link].target : DEVSYM__NO_REGION;
    return holds(planner, region, start, size_bytes) ? region : DEVSYM__NO_REGION;
}

/* The region, root or not, that holds the byte at `address`. */
static uint32_t region_at(const devsym__planner *planner, size_t own, uint64_t address) {
    const int64_t root = devsym__root_at(&planner->trace->roots, own, address, address + 1);
    return root != DEVSYM__NO_ROOT ? (uint32_t)root : search_regions(planner, address, 1);
}

/* Whether a statement next to link `index` describes memory that ends where the view points. */
static bool ends_a_neighbour(const devsym__shape *shape, size_t index) {
    enum {
        NEIGHBOURS = 8
    };
    const size_t last = devsym__min(index + NEIGHBOURS, shape->link_count - 1);
    for (size_t i = index - devsym__min(index, NEIGHBOURS); i <= last; i++) {
        const devsym__reach reach = devsym__reach_of(shape->details, &shape->links[i]);
        if (reach.capacity_bytes &&
            reach.start + reach.capacity_bytes == shape->links[index].value) {
            return true;
        }
    }
    return false;
}

/* `end` in an empty {begin, end} pair points at nothing, and rightly so. */
static devsym_status points_at_empty_array(resolver *self, uint64_t value, bool *does) {
    const devsym__index *empties = &self->planner->empties;
    if (self->empty_values.count < empties->count) {
        for (size_t i = 0; i < empties->count; i++) {
            DEVSYM__TRY(devsym__index_add(&self->empty_values,
                                          devsym__load_address(empties->items[i].key), i));
        }
        DEVSYM__TRY(DEVSYM__SORT(&self->empty_values));
    }
    *does = devsym__index_find(&self->empty_values, value) != NULL;
    return DEVSYM_OK;
}

static devsym_status resolve_view(resolver *self, size_t own, size_t index, uint32_t *target) {
    const devsym__root *root = &self->planner->trace->roots.items[own];
    const uint64_t value = root->shape.links[index].value;
    const uint32_t inside = region_at(self->planner, own, value);
    const bool at_start =
        inside == DEVSYM__NO_REGION || self->planner->plan->regions[inside].start == value;
    const uint32_t before = at_start ? region_at(self->planner, own, value - 1) : DEVSYM__NO_REGION;
    /* Only a root can still touch another region here, since it cannot be merged with it. */
    const bool means_the_end =
        before != DEVSYM__NO_REGION &&
        (inside == DEVSYM__NO_REGION || ends_a_neighbour(&root->shape, index));
    *target = means_the_end ? before : inside;
    bool is_empty = false;
    if (*target == DEVSYM__NO_REGION) {
        DEVSYM__TRY(points_at_empty_array(self, value, &is_empty));
        if (!is_empty) {
            return DEVSYM__FAIL_AT(root, index, DEVSYM_ERROR_DESCRIPTION,
                                   "is a view, but %p is in no memory that this call describes; "
                                   "upload it together with the memory's owner",
                                   (void *)value);
        }
    }
    return DEVSYM_OK;
}

/* How many of the shape's visits start at or before link `index`. */
static uint32_t visits_up_to(const devsym__shape *shape, size_t index) {
    uint32_t low = 0;
    for (uint32_t high = shape->visit_count; low < high;) {
        const uint32_t middle = low + (high - low) / 2;
        if (shape->visits[middle].first_link <= index) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* For links `begin` to `end` of one root. A field mostly lies where the last one did, or in the
 * elements being visited. Returns whether all have a holder. */
static bool find_holders_of(const devsym__planner *planner, uint32_t own, size_t begin,
                            size_t end) {
    const devsym__shape *shape = &planner->trace->roots.items[own].shape;
    devsym__edge *edges = planner->plan->edges + (shape->links - planner->trace->links.items);
    uint32_t holder = DEVSYM__NO_REGION, visits = visits_up_to(shape, begin);
    bool has_all = true;
    for (size_t i = begin; i < end; i++) {
        const devsym__link *link = &shape->links[i];
        const uint64_t start = link->slot - (link->kind == DEVSYM__KIND_FLEXIBLE);
        const uint64_t size_bytes = devsym__field_bytes(link);
        if (!holds(planner, holder, start, size_bytes)) {
            while (visits < shape->visit_count && shape->visits[visits].first_link <= i) {
                visits++;
            }
            const uint32_t visited = visits ? edges[shape->visits[visits - 1].link].target : own;
            holder = holds(planner, visited, start, size_bytes) ? visited
                     : holds(planner, own, start, size_bytes)
                         ? own
                         : search_regions(planner, start, size_bytes);
            has_all &= holder != DEVSYM__NO_REGION;
            if (holder != DEVSYM__NO_REGION && holder != own) {
                __atomic_fetch_or(&planner->plan->regions[holder].flags,
                                  DEVSYM__REGION_HOLDS_FIELDS, __ATOMIC_RELAXED);
            }
        }
        edges[i].holder = holder;
    }
    return has_all;
}

static void find_holders(void *argument, devsym__share share) {
    resolver *self = argument;
    const devsym__trace *trace = self->planner->trace;
    bool has_all = true;
    for (size_t own = 0, next = share.begin; next < share.end;) {
        own = devsym__root_of_link(trace, next, own);
        const devsym__shape *shape = &trace->roots.items[own].shape;
        const size_t first = (size_t)(shape->links - trace->links.items);
        const size_t end = devsym__min(share.end, first + shape->link_count);
        has_all &= find_holders_of(self->planner, (uint32_t)own, next - first, end - first);
        next = end;
    }
    self->has_stray[share.number] = !has_all;
}

static devsym_status refuse_stray(const devsym__roots *roots, size_t own, size_t index) {
    const devsym__root *root = &roots->items[own];
    const devsym__link *link = &root->shape.links[index];
    const uint64_t start = link->slot - (link->kind == DEVSYM__KIND_FLEXIBLE);
    const int64_t other = devsym__root_at(roots, own, start, start + devsym__field_bytes(link));
    if (other != DEVSYM__NO_ROOT && (size_t)other != own) {
        return DEVSYM__FAIL_AT(root, index, DEVSYM_ERROR_DESCRIPTION,
                               "is a field of \"%s\", whose own description must cover it",
                               roots->items[other].name);
    }
    return DEVSYM__FAIL_AT(root, index, DEVSYM_ERROR_DESCRIPTION,
                           "is not a field of described memory; name the field itself, not a local "
                           "copy, and describe the array that it lies in");
}

/* The steps that may fail. */
static devsym_status finish_root(resolver *self, size_t own) {
    const devsym__planner *planner = self->planner;
    const devsym__shape *shape = &planner->trace->roots.items[own].shape;
    devsym__edge *edges = planner->plan->edges + (shape->links - planner->trace->links.items);
    for (size_t i = 0; i < shape->link_count; i++) {
        if (edges[i].holder == DEVSYM__NO_REGION) {
            return refuse_stray(&planner->trace->roots, own, i);
        }
        if (shape->links[i].kind == DEVSYM__KIND_VIEW && shape->links[i].value) {
            DEVSYM__TRY(resolve_view(self, own, i, &edges[i].target));
        }
    }
    return DEVSYM_OK;
}

/* An empty array's pointer is NULL on the device, unless another statement gives it a target. */
static void override_empty_arrays(const devsym__planner *planner) {
    const devsym__index *empties = &planner->empties;
    devsym__edge *edges = planner->plan->edges;
    for (size_t i = 0; empties->count > 0 && i < planner->trace->links.count; i++) {
        const devsym__link *link = &planner->trace->links.items[i];
        if (edges[i].target == DEVSYM__NO_REGION || !devsym__is_relocated(link)) {
            continue;
        }
        for (size_t rank = DEVSYM__RANK(empties, link->slot);
             rank > 0 && empties->items[rank - 1].key == link->slot; rank--) {
            edges[empties->items[rank - 1].value].holder = DEVSYM__NO_REGION;
        }
    }
}

devsym_status devsym__resolve_links(devsym__planner *planner) {
    resolver self = {.planner = planner};
    devsym__for_shares(planner->workers, planner->trace->links.count, find_holders, &self);
    const bool is_unfinished =
        planner->views.count > 0 || memchr(self.has_stray, true, sizeof self.has_stray);
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; is_unfinished && i < planner->trace->roots.count && status == DEVSYM_OK;
         i++) {
        status = finish_root(&self, i);
    }
    free(self.empty_values.items);
    if (status == DEVSYM_OK) {
        override_empty_arrays(planner);
    }
    return status;
}
