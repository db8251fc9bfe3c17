/* Payloads: counted pieces of device memory, each the twin of one range of host memory. A symbol's
 * own struct is a payload too, a root, so that pointers to it need no special case. */
#ifndef DEVSYM_STORE_PAYLOAD_H
#define DEVSYM_STORE_PAYLOAD_H

#include "base/shares.h"
#include "plan/plan.h"
#include "store/slabs.h"

enum {
    DEVSYM__PAYLOAD_SCRATCH = DEVSYM__REGION_SCRATCH,
    DEVSYM__PAYLOAD_PARTLY_SENT = DEVSYM__REGION_PARTLY_SENT,
    DEVSYM__PAYLOAD_HOLDS_FIELDS = DEVSYM__REGION_HOLDS_FIELDS,
    DEVSYM__PAYLOAD_ROOT = 8,
    DEVSYM__PAYLOAD_OWNS_MEMORY = 16, /* from the slabs, to be given back */
    DEVSYM__PAYLOAD_COUNTED = 32,     /* in the store's totals */
    DEVSYM__PAYLOAD_ADOPTED = 64,     /* another framework's; alone in its set, and scratch too */
    DEVSYM__PAYLOAD_READ_ONLY = 128   /* by its owner's word */
};

typedef struct {
    uint64_t offset;
    uint32_t size_bytes;
    uint32_t is_pointer; /* else host-only */
} devsym__field;

typedef DEVSYM__VECTOR(devsym__field) devsym__fields;

typedef struct devsym__payload_set devsym__payload_set;

typedef struct {
    uint64_t host, device, size_bytes;
    devsym__payload_set *set;
    /* Fields that must never travel as bytes, although the symbol being moved may not describe
     * them: a sharer's, or those that a kernel's change left undescribed. Usually NULL. Owned. */
    devsym__fields *opaque;
    uint64_t mark; /* see devsym__take_marks */
    uint32_t references;
    uint32_t exports; /* tensors among the references; while there are any, it must not move */
    uint16_t lead_bytes, tail_bytes; /* padding that it owns on the device */
    uint16_t alignment;              /* `device` equals `host` modulo this */
    uint16_t flags;
} devsym__payload;

/* The payloads that one call created, in one host allocation that the last of them frees. */
struct devsym__payload_set {
    size_t live;
    /* A root is alone in its set. `global` is NULL for an object; both are NULL once released. */
    const devsym__global *global;
    struct devsym__symbol *symbol;
    /* For adopted memory. Once the set is dead, it waits in the store's list for this call. */
    void (*give_back)(void *owner);
    void *owner;
    devsym__payload_set *next_returned;
    devsym__payload payloads[];
};

/* DEVSYM_CHECK chooses the last two, which give each payload an allocation of its own. */
typedef enum {
    DEVSYM__PLACE_PACKED,
    DEVSYM__PLACE_ALONE,
    DEVSYM__PLACE_GUARDED
} devsym__placement;

typedef struct {
    devsym__slabs slabs;
    devsym__placement placement;
    devsym_stream guard_stream; /* borrowed; runs none of the user's work */
    devsym__payload_set *returned;
    devsym__workers *workers; /* borrowed */
    uint64_t payload_count, payload_bytes;
    uint64_t last_mark, last_binding_id;
} devsym__store;

/* For notes on payloads that need no clearing: returns a base above every payload's `mark`. The
 * caller may use the marks from base to base + count until it, or a callee, takes more. */
static inline uint64_t devsym__take_marks(devsym__store *store, uint64_t count) {
    const uint64_t base = store->last_mark + 1;
    store->last_mark = base + count;
    return base;
}

static inline uint64_t devsym__device_address(const devsym__payload *payload, uint64_t host) {
    return payload->device + (host - payload->host);
}

/* The payloads are uninitialised. NULL if out of memory. */
devsym__payload_set *devsym__payload_set_create(size_t count);

/* Gives device memory to each payload whose `device` is 0, all or none, packed in their order. */
devsym_status devsym__place_payloads(devsym__store *store, devsym__payload *payloads, size_t count);

/* Gives back the device memory, if it owns any. */
void devsym__unplace_payload(devsym__store *store, devsym__payload *payload);

/* A change to the store's totals, modulo 2^64. */
typedef struct {
    uint64_t count, size_bytes;
} devsym__totals;

static inline void devsym__count_in(devsym__totals *change, devsym__payload *payload,
                                    bool is_counted) {
    if (is_counted != !!(payload->flags & DEVSYM__PAYLOAD_COUNTED)) {
        payload->flags ^= DEVSYM__PAYLOAD_COUNTED;
        change->count += is_counted ? 1 : -(uint64_t)1;
        change->size_bytes += is_counted ? payload->size_bytes : -payload->size_bytes;
    }
}

/* Puts it in the store's totals, or takes it out. */
void devsym__count_payload(devsym__store *store, devsym__payload *payload, bool is_counted);

devsym_status devsym__add_opaque_field(devsym__payload *payload, devsym__field field);
void devsym__forget_opaque_fields(devsym__payload *payload);

/* Drops a reference. The last one frees the payload, so no queued work may still use it. */
void devsym__drop_payload(devsym__store *store, devsym__payload *payload);

/* Tells the owners in a list that was taken from `store->returned`. They may block or call devsym,
 * so hold no lock. */
void devsym__give_back(devsym__payload_set *returned);

/* A root with one reference: at `global_address` or, if that is 0, in the slabs. */
devsym_status devsym__create_root(devsym__store *store, uint64_t host, uint64_t size_bytes,
                                  size_t alignment, uint64_t global_address,
                                  devsym__payload **root);

#endif
