/* Lets new payloads take over the device memory of the ones they replace, so that an unchanged
 * shape keeps its addresses, and outputs and scratch keep their contents. */
#ifndef DEVSYM_STORE_INHERIT_H
#define DEVSYM_STORE_INHERIT_H

#include "store/reserve.h"

/* Fills `reservation->predecessors`. A payload that inherits memory gets its `device` at once;
 * scratch or an output that cannot gets a predecessor all the same, to copy from. */
devsym_status devsym__inherit_payloads(devsym__reservation *reservation, devsym__store *store);

#endif
