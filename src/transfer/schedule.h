/* What a transfer worked out from its symbols' bindings, kept for the next one of the same shape.
 */
#ifndef DEVSYM_TRANSFER_SCHEDULE_H
#define DEVSYM_TRANSFER_SCHEDULE_H

#include "transfer/cargo.h"
#include "transfer/survey.h"

typedef struct devsym__schedule {
    devsym__survey survey; /* an upload has only the layout's segments */
    devsym__cargo cargo;
    size_t symbol_count;
    uint64_t binding_ids[];
} devsym__schedule;

/* Empty. NULL if out of memory. */
devsym__schedule *devsym__schedule_create(size_t symbol_count);

/* NULL is allowed. */
void devsym__schedule_destroy(devsym__schedule *schedule);

/* The schedule that was kept for exactly these symbols with their present bindings, or NULL. */
devsym__schedule *devsym__find_schedule(devsym__symbols symbols, devsym__way way);

/* Hands it to the first symbol, in place of an older one. */
void devsym__keep_schedule(devsym__symbols symbols, devsym__way way, devsym__schedule *schedule);

void devsym__forget_schedules(devsym__symbol *symbol);

#endif
