/* A binding: what the last transfer left on the device for one symbol. It is the symbol's shape
 * with a payload at each end of each link, and it holds one reference to each payload reached. */
#ifndef DEVSYM_STORE_BINDING_H
#define DEVSYM_STORE_BINDING_H

#include "base/index.h"
#include "store/payload.h"

typedef struct {
    devsym__payload *holder; /* where the field lies; NULL if the link is inert */
    devsym__payload *target; /* NULL if the device sees NULL, or the field is no pointer */
} devsym__place;

/* The arrays behind all the bindings that one call made, freed with the last of them. */
typedef struct {
    size_t users;
    void *links, *visits, *details;
    devsym__place *places;
    DEVSYM__VECTOR(devsym__payload *) reached;
} devsym__binding_storage;

/* For calls that start from a host address. Built on first use. */
typedef struct {
    devsym__index payloads;      /* host start -> payload */
    devsym__index writable;      /* host start -> size; disjoint */
    devsym__index fields;        /* host address -> size, of fields that do not travel as bytes */
    devsym__index input_members; /* host address -> size */
    devsym__index root_links;    /* host address -> link, for the fields in the root */
} devsym__lookup;

typedef struct {
    uint64_t id; /* unique in its store, and new whenever anything here changes; 0 if unbound */
    devsym__shape shape;
    devsym__place *places;     /* one for each link */
    devsym__payload **reached; /* each once; not the symbol's own root */
    size_t reached_count;
    devsym__binding_storage *storage;
    devsym__lookup *lookup;
} devsym__binding;

/* Drops the references, so no queued work may still use the payloads. Reads no user memory. */
void devsym__binding_drop(devsym__store *store, devsym__binding *binding);

/* After a change in place: makes whatever was derived from the binding out of date. */
void devsym__binding_touch(devsym__store *store, devsym__binding *binding);
void devsym__binding_forget_lookup(devsym__binding *binding);

/* What the device's copy of link `index` holds. */
static inline uint64_t devsym__device_value_of(const devsym__binding *binding, size_t index) {
    const devsym__payload *target = binding->places[index].target;
    const devsym__link *link = &binding->shape.links[index];
    if (!target) {
        return 0;
    }
    return devsym__is_scratch(link)
               ? target->device - devsym__lead_bytes(binding->shape.details, link)
               : devsym__device_address(target, link->value);
}

/* Bindings under construction. They hold no references until they are committed. */
typedef struct {
    devsym__binding *bindings; /* one for each root of the trace */
    size_t count;
    devsym__binding_storage *storage;
} devsym__draft;

/* Takes over the trace's records, and `places`, also on failure. Lists what each root reaches:
 * its links' targets other than `own_roots[i]`, then, if `kept` is given, those payloads of
 * `kept[i]` that no root reaches any more. */
devsym_status devsym__draft_create(devsym__draft *draft, devsym__store *store, devsym__trace *trace,
                                   devsym__place *places, devsym__payload *const *own_roots,
                                   const devsym__binding *const *kept);

/* The same for a trace with one root, which is known to reach just these payloads. */
devsym_status devsym__draft_create_lone(devsym__draft *draft, devsym__store *store,
                                        devsym__trace *trace, devsym__place *places,
                                        devsym__payload *payloads, size_t payload_count);

/* Takes the references and gives the ids. The caller then owns each of `bindings`. */
void devsym__draft_commit(devsym__draft *draft, devsym__store *store);

/* Frees what is left, committed or not. */
void devsym__draft_destroy(devsym__draft *draft);

#endif
