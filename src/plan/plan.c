#include "plan/planner.h"

#include <string.h>

/* In the order first reached, each symbol's payloads end up side by side on the device, a list's
 * nodes in list order, and every later pass over the links walks memory forwards. */
static devsym_status order_by_first_reach(devsym__plan *plan, const devsym__trace *trace) {
    devsym__region *ordered = devsym__allocate(plan->region_count, sizeof *ordered);
    uint32_t *numbers = devsym__allocate_zeroed(plan->region_count, sizeof *numbers);
    if (!ordered || !numbers) {
        free(ordered);
        devsym__recycle(numbers);
        return DEVSYM_ERROR_NO_MEMORY;
    }
    const uint32_t root_count = (uint32_t)trace->roots.count;
    uint32_t next = root_count;
    memcpy(ordered, plan->regions, root_count * sizeof *ordered);
    for (size_t i = 0; i < trace->links.count; i++) {
        uint32_t *const ends[] = {&plan->edges[i].holder, &plan->edges[i].target};
        for (size_t end = 0; end < 2; end++) {
            const uint32_t region = *ends[end];
            if (region == DEVSYM__NO_REGION || region < root_count) {
                continue;
            }
            if (numbers[region] == 0) {
                ordered[next] = plan->regions[region];
                numbers[region] = next++;
            }
            *ends[end] = numbers[region];
        }
    }
    devsym__recycle(numbers);
    devsym__recycle(plan->regions);
    plan->regions = ordered;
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
        plan->regions[plan->region_count++] =
            (devsym__region){root->address, root->size_bytes, (uint32_t)root->type->alignment, 0};
    }
    DEVSYM__TRY(devsym__merge_ranges(planner));
    DEVSYM__TRY(devsym__resolve_links(planner));
    plan->has_views = planner->views.count > 0;
    return order_by_first_reach(plan, trace);
}

devsym_status devsym__plan_make(devsym__plan *plan, const devsym__trace *trace) {
    *plan = (devsym__plan){0};
    devsym__planner planner = {.trace = trace, .plan = plan};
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
