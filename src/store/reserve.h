/* A reservation: device memory and new bindings for a plan, prepared without changing anything that
 * is in use, and then committed in a step that cannot fail. */
#ifndef DEVSYM_STORE_RESERVE_H
#define DEVSYM_STORE_RESERVE_H

#include "kernels/move.h"
#include "store/symbol.h"

typedef DEVSYM__VECTOR(devsym__move) devsym__moves;

typedef struct {
    devsym__symbols symbols;
    devsym__draft draft;
    devsym__payload **roots; /* for each symbol: its own, or a new one of another size */
    devsym__payload_set *set;
    size_t payload_count;
    bool has_partly_sent; /* among the new payloads and the roots */
    /* For each new payload, the old one whose device memory it takes over, or NULL. May be NULL. */
    devsym__payload **predecessors;
    /* To run before the data is sent: they zero fresh outputs and carry scratch over. */
    devsym__moves prelude;
} devsym__reservation;

/* What a symbol let go of. Drop it once the device no longer uses it. */
typedef struct {
    devsym__binding binding;
    devsym__payload *root; /* may be NULL */
} devsym__leftover;

/* Takes over the trace's records. Destroy the reservation whatever the result. */
devsym_status devsym__reserve(devsym__reservation *reservation, devsym__store *store,
                              devsym__symbols symbols, devsym__trace *trace,
                              const devsym__plan *plan);

/* One sharer may describe fields that another sees only as bytes, so this makes them opaque. It is
 * a step of devsym__reserve, for reservations made by other means. */
devsym_status devsym__note_shared_fields(devsym__reservation *reservation, devsym__store *store);

/* Binds the symbols anew, and fills one leftover for each. With NULL, drops those at once. */
void devsym__reservation_commit(devsym__reservation *reservation, devsym__store *store,
                                devsym__leftover *leftovers);

void devsym__reservation_destroy(devsym__reservation *reservation, devsym__store *store);

void devsym__leftover_drop(devsym__store *store, devsym__leftover *leftover);

#endif
