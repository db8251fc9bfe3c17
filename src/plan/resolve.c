/* Finds the region behind each view, and the region that each described field lies in. */
#include "base/bytes.h"
#include "plan/planner.h"

typedef struct {
    devsym__planner *planner;
    devsym__index empty_values; /* pointer of an empty array -> link; built when first needed */
} resolver;

static bool holds(const devsym__region *region, uint64_t start, uint64_t size_bytes) {
    return start >= region->start && start + size_bytes <= region->start + region->size_bytes &&
           !(region->flags & DEVSYM__REGION_SCRATCH);
}

/* The region, other than a root, that holds the range. */
static uint32_t search_regions(const devsym__planner *planner, uint64_t start,
                               uint64_t size_bytes) {
    const size_t first = planner->trace->roots.count;
    const devsym__region *regions = planner->plan->regions;
    const size_t rank =
        devsym__rank(regions + first, planner->host_region_end - first, sizeof *regions, start);
    return rank > 0 && holds(&regions[first + rank - 1], start, size_bytes)
               ? (uint32_t)(first + rank - 1)
               : DEVSYM__NO_REGION;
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

static devsym_status find_holder(const devsym__planner *planner, size_t own, size_t index,
                                 uint32_t visited, uint32_t *holder) {
    const devsym__roots *roots = &planner->trace->roots;
    const devsym__root *root = &roots->items[own];
    const devsym__link *link = &root->shape.links[index];
    const devsym__region *regions = planner->plan->regions;
    const bool is_flexible = link->kind == DEVSYM__KIND_FLEXIBLE;
    const uint64_t start = link->slot - is_flexible;
    const uint64_t size_bytes = devsym__field_bytes(link);
    if (holds(&regions[*holder], start, size_bytes)) {
        return DEVSYM_OK;
    }
    *holder = holds(&regions[visited], start, size_bytes) ? visited
              : holds(&regions[own], start, size_bytes)
                  ? (uint32_t)own
                  : search_regions(planner, start, size_bytes);
    if (*holder != DEVSYM__NO_REGION) {
        return DEVSYM_OK;
    }
    const int64_t other = devsym__root_at(roots, own, start, start + size_bytes);
    if (other != DEVSYM__NO_ROOT && (size_t)other != own) {
        return DEVSYM__FAIL_AT(root, index, DEVSYM_ERROR_DESCRIPTION,
                               "is a field of \"%s\", whose own description must cover it",
                               roots->items[other].name);
    }
    return DEVSYM__FAIL_AT(root, index, DEVSYM_ERROR_DESCRIPTION,
                           "is not a field of described memory; name the field itself, not a local "
                           "copy, and describe the array that it lies in");
}

static devsym_status resolve_root(resolver *self, size_t own) {
    const devsym__planner *planner = self->planner;
    const devsym__shape *shape = &planner->trace->roots.items[own].shape;
    devsym__edge *edges = planner->plan->edges + (shape->links - planner->trace->links.items);
    uint32_t holder = (uint32_t)own, visited = holder, next_visit = 0;
    for (size_t i = 0; i < shape->link_count; i++) {
        while (next_visit < shape->visit_count && shape->visits[next_visit].first_link <= i) {
            const uint32_t target = edges[shape->visits[next_visit++].link].target;
            visited = target != DEVSYM__NO_REGION ? target : visited;
        }
        DEVSYM__TRY(find_holder(planner, own, i, visited, &holder));
        edges[i].holder = holder;
        planner->plan->regions[holder].flags |= DEVSYM__REGION_HOLDS_FIELDS;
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
    resolver self = {planner, {0}};
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < planner->trace->roots.count && status == DEVSYM_OK; i++) {
        status = resolve_root(&self, i);
    }
    free(self.empty_values.items);
    if (status == DEVSYM_OK) {
        override_empty_arrays(planner);
    }
    return status;
}
