/* Works out which host bytes a download writes. */
#ifndef DEVSYM_TRANSFER_UNPACKING_H
#define DEVSYM_TRANSFER_UNPACKING_H

#include "transfer/reconcile.h"
#include "transfer/schedule.h"

/* Fills an empty schedule, for a device whose pointers and counts are as recorded. */
devsym_status devsym__plan_unpacking(devsym__schedule *schedule, devsym__store *store,
                                     devsym__symbols symbols);

/* The same after kernels changed them. */
typedef struct {
    devsym__cargo cargo;
    devsym__index pointers; /* host slot -> host address */
    devsym__draft draft;
} devsym__revision;

/* Takes over the reading's records. Destroy the revision whatever the result. */
devsym_status devsym__revise(devsym__revision *revision, devsym__store *store,
                             devsym__symbols symbols, devsym__survey *survey,
                             devsym__reading *reading);
void devsym__revision_destroy(devsym__revision *revision);

#endif
