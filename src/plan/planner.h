/* What the steps of planning share. Until the last step, the regions after the roots are all the
 * ranges in address order, followed by scratch. The first range of a payload stands for all of it,
 * and is the target of each of its ranges' links. */
#ifndef DEVSYM_PLAN_PLANNER_H
#define DEVSYM_PLAN_PLANNER_H

#include "base/index.h"
#include "base/shares.h"
#include "plan/plan.h"

typedef struct {
    const devsym__trace *trace;
    devsym__plan *plan;
    devsym__workers *workers;
    size_t host_region_end; /* where scratch regions start */
    devsym__index views;    /* address -> link */
    devsym__index empties;  /* slot of an empty array -> link */
} devsym__planner;

/* Makes the regions, and gives each link that owns memory its target. */
devsym_status devsym__merge_ranges(devsym__planner *planner);

/* Gives each view its target and each link its holder. */
devsym_status devsym__resolve_links(devsym__planner *planner);

#endif
