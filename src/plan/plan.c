#include "plan/planner.h"

#include <string.h>

typedef struct {
    devsym__plan *plan;
    uint32_t root_count;
    devsym__region *ordered;
    uint32_t *numbers;                    /* for each region that is a target: its new one */
    uint32_t firsts[DEVSYM__MOST_SHARES]; /* how many regions a share's links reach first */
} orderer;

static inline bool is_payload(const orderer *self, uint32_t region) {
    return region >= self->root_count && region != DEVSYM__NO_REGION;
}

static inline bool reaches_first(const orderer *self, size_t link) {
    const uint32_t target = self->plan->edges[link].target;
    return is_payload(self, target) && self->plan->regions[target].link == link;
}

static void count_firsts(void *argument, devsym__share share) {
    orderer *self = argument;
    uint32_t count = 0;
    for (size_t i = share.begin; i < share.end; i++) {
        count += reaches_first(self, i);
    }
    self->firsts[share.number] = count;
}

static void number_regions(void *argument, devsym__share share) {
    const orderer *self = argument;
    uint32_t next = self->root_count;
    for (size_t i = 0; i < share.number; i++) {
        next += self->firsts[i];
    }
    for (size_t i = share.begin; i < share.end; i++) {
        if (reaches_first(self, i)) {
            self->ordered[next] = self->plan->regions[self->plan->edges[i].target];
            self->numbers[self->plan->edges[i].target] = next++;
        }
    }
}

static void renumber_edges(void *argument, devsym__share share) {
    const orderer *self = argument;
    for (size_t i = share.begin; i < share.end; i++) {
        devsym__edge *edge = &self->plan->edges[i];
        edge->holder = is_payload(self, edge->holder) ? self->numbers[edge->holder] : edge->holder;
        edge->target = is_payload(self, edge->target) ? self->numbers[edge->target] : edge->target;
    }
}

/* In the order first reached, each symbol's payloads end up side by side on the device, a list's
 * nodes in list order, and every later pass over the links walks memory forwards. */
static devsym_status order_by_first_reach(const devsym__planner *planner) {
    devsym__plan *plan = planner->plan;
    const size_t link_count = planner->trace->links.count;
    orderer self = {.plan = plan,
                    .root_count = (uint32_t)planner->trace->roots.count,
                    .ordered = devsym__allocate(plan->region_count, sizeof *self.ordered),
                    .numbers = devsym__allocate(plan->region_count, sizeof *self.numbers)};
    if (!self.ordered || !self.numbers) {
        free(self.ordered);
        free(self.numbers);
        return DEVSYM_ERROR_NO_MEMORY;
    }
    memcpy(self.ordered, plan->regions, self.root_count * sizeof *self.ordered);
    devsym__for_shares(planner->workers, link_count, count_firsts, &self);
    devsym__for_shares(planner->workers, link_count, number_regions, &self);
    devsym__for_shares(planner->workers, link_count, renumber_edges, &self);
    plan->region_count = self.root_count;
    for (size_t i = 0; i < devsym__share_count(link_count); i++) {
        plan->region_count += self.firsts[i];
    }
    devsym__recycle(self.numbers);
    devsym__recycle(plan->regions);
    plan->regions = self.ordered;
    return DEVSYM_OK;
}

static devsym_status make(devsym__planner *planner) {
    const devsym__trace *trace = planner->trace;
    devsym__plan *plan = planner->plan;
    plan->regions =
        devsym__allocate(trace->roots.count + trace->links.count, sizeof *plan->regions);
    plan->edges = devsym__allocate(trace->links.count, sizeof *plan->edges);
    if (!plan->regions || !plan->edges) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < trace->roots.count; i++) {
        const devsym__root *root = &trace->roots.items[i];
        plan->regions[plan->region_count++] = (devsym__region){
            root->address, root->size_bytes, (uint16_t)root->type->alignment, 0, 0};
    }
    DEVSYM__TRY(devsym__merge_ranges(planner));
    DEVSYM__TRY(devsym__resolve_links(planner));
    return order_by_first_reach(planner);
}

devsym_status devsym__plan_make(devsym__plan *plan, const devsym__trace *trace,
                                devsym__workers *workers) {
    *plan = (devsym__plan){0};
    devsym__planner planner = {.trace = trace, .plan = plan, .workers = workers};
    const devsym_status status = make(&planner);
    free(planner.views.items);
    free(planner.empties.items);
    if (status != DEVSYM_OK) {
        devsym__plan_destroy(plan);
    }
    return status;
}

void devsym__plan_destroy(devsym__plan *plan) {
    devsym__recycle(plan->regions);
    devsym__recycle(plan->edges);
    *plan = (devsym__plan){0};
}
