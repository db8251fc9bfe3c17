/* What a transfer worked out from its symbols' mappings, kept for the next one of the same symbols.
 * A symbol is part of at most four plans, so all plans together are as large as the graphs. */
#ifndef DEVSYM_SYNC_PLAN_H
#define DEVSYM_SYNC_PLAN_H

#include "sync/layout.h"
#include "sync/protection.h"
#include "sync/scratch.h"
#include "transport/copy_list.h"

typedef struct devsym__plan {
    devsym__way way;
    devsym__symbols symbols;   /* these three point into the plan's allocation */
    devsym__mappings mappings; /* the symbols' own */
    uint64_t *ids;             /* that the mappings had */
    uint64_t opaque_epoch;

    devsym__layout layout; /* of an upload, only the segments that it writes remain */
    devsym__copy_list list;

    /* Of an upload, once it is repeated. */
    bool has_scratch;
    devsym__scratch_table scratch;

    /* Of a download. The list is made when first needed, since it asks about host memory. */
    devsym__ranges eager;
    bool has_list;
    devsym__protection protection;
} devsym__plan;

/* Empty. NULL if out of memory. */
devsym__plan *devsym__plan_create(devsym__symbols symbols, devsym__way way);

/* NULL is allowed. Its symbols forget it. */
void devsym__plan_destroy(devsym__plan *plan);

/* The plan that was kept for exactly these symbols with their present mappings, or NULL. */
devsym__plan *devsym__find_plan(const devsym__engine *engine, devsym__symbols symbols,
                                devsym__way way);

/* Hands it to its symbols, in place of their older ones. */
void devsym__keep_plan(const devsym__engine *engine, devsym__plan *plan);

void devsym__forget_plans(devsym__symbol *symbol);

/* Finds or makes the plan for reading the symbols, which keep it. */
devsym_status devsym__download_plan(devsym__engine *engine, devsym__symbols symbols,
                                    devsym__plan **plan);

#endif
