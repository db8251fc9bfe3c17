/* Finds out what kernels did to the pointers and counts in a shadow, and refuses what rule 6 does
 * not allow. Nothing in the shadow is trusted. */
#ifndef DEVSYM_TRANSFER_RECONCILE_H
#define DEVSYM_TRANSFER_RECONCILE_H

#include "transfer/shadow.h"

typedef struct {
    /* If false, the symbols' bindings still describe the device, and the rest is empty. */
    bool has_changed;
    /* The device's shape, in host addresses, and a place for each of its links: what
     * devsym__draft_create takes. */
    devsym__trace trace;
    DEVSYM__VECTOR(devsym__place) places;
    /* Slots that are pointers no longer, and now hold zero: offset -> host address. */
    devsym__index cleared;
} devsym__reading;

/* Destroy the reading whatever the result. */
devsym_status devsym__examine(devsym__shadow *shadow, devsym__reading *reading);
void devsym__reading_destroy(devsym__reading *reading);

#endif
