/* Works out the image that an upload sends. */
#ifndef DEVSYM_TRANSFER_PACKING_H
#define DEVSYM_TRANSFER_PACKING_H

#include "store/reserve.h"
#include "transfer/schedule.h"

/* Fills an empty schedule's segments and cargo. */
devsym_status devsym__plan_packing(devsym__schedule *schedule, devsym__store *store,
                                   const devsym__reservation *reservation);

#endif
