/* An arrival: a snapshot on its way in. Its bytes go to fresh device memory and are checked there,
 * so the symbols see nothing of it until the last step.
 *
 *     choose symbols -> land -> audit -> tie -> publish */
#ifndef DEVSYM_SNAPSHOT_ARRIVAL_H
#define DEVSYM_SNAPSHOT_ARRIVAL_H

#include "snapshot/directory.h"
#include "store/reserve.h"
#include "transfer/engine.h"
#include "transfer/survey.h"

/* A chosen symbol's place in the directory. */
typedef struct {
    uint32_t record;
    size_t first_field, first_pointer;
} devsym__choice;

/* What a slot of the survey points to. */
typedef struct {
    uint32_t target; /* a unit */
    bool is_described;
} devsym__aim;

typedef struct {
    devsym__engine *engine;
    devsym__tape *tape;
    devsym__directory directory;

    /* In the directory's order. */
    DEVSYM__VECTOR(devsym__symbol *) symbols;
    DEVSYM__VECTOR(devsym__choice) choices;

    /* Set by landing. The survey's units are a stand-in for each symbol's struct, and then the
     * reservation's payloads, scratch included. */
    devsym__reservation reservation;
    DEVSYM__VECTOR(devsym__payload *) stand_ins;
    devsym__survey survey;
    devsym__aim *aims; /* one for each slot */

    /* Set by the audit: what devsym__draft_create takes. */
    devsym__trace trace;
    devsym__place *places;
} devsym__arrival;

/* The payload that a unit will be: for a stand-in, the symbol's root. */
static inline devsym__payload *devsym__final_payload(const devsym__arrival *arrival, size_t unit) {
    return unit < arrival->symbols.count ? arrival->reservation.roots[unit]
                                         : arrival->survey.layout.units.items[unit].payload;
}

/* Allocates what the chosen symbols reach, and fills it from the tape, with device addresses for
 * pointers. The payloads get host addresses that no memory has. */
devsym_status devsym__land(devsym__arrival *arrival);

/* Runs the descriptions on what landed. They must find exactly its pointers, and counts that fit.
 */
devsym_status devsym__audit(devsym__arrival *arrival);

/* If the symbols are bound to host memory of the arrival's shape, gives its payloads and links
 * those host addresses. Whatever else differs then looks like a kernel's work. */
devsym_status devsym__tie(devsym__arrival *arrival, bool *is_tied);

#endif
