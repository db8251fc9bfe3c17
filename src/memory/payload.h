/* A registry's device memory, and the records of payloads that have more than one user.
 *
 * Most blocks belong to one symbol, whose mapping owns their memory directly. A block that several
 * symbols or a tensor reach has a counted record instead. So has each symbol's struct, because
 * other symbols may point to it. */
#ifndef DEVSYM_MEMORY_PAYLOAD_H
#define DEVSYM_MEMORY_PAYLOAD_H

#include "graph/graph.h"
#include "memory/slabs.h"

enum {
    DEVSYM__PLACE_OWNS = 1, /* the memory is from the slabs, and is its holder's to give back */
    DEVSYM__PLACE_STARTS_REQUEST = 2, /* what lies just before it may be in another slab */
    /* Until an upload is committed: the memory is still an older place's to give back. */
    DEVSYM__PLACE_REUSED = 4,
    DEVSYM__PLACE_SHARED = 8 /* a record has the true place; only the address is valid here */
};

/* Where a block is on the device. */
typedef struct __attribute__((packed, aligned(4))) {
    uint64_t device;
    uint16_t lead_bytes; /* padding that it owns, before it and after it */
    uint8_t tail_bytes;
    uint8_t flags;
} devsym__place;

/* The memory that a place owns, padding included. */
static inline devsym__range devsym__padded(devsym__place place, uint64_t size_bytes) {
    return (devsym__range){place.device - place.lead_bytes,
                           place.lead_bytes + size_bytes + place.tail_bytes};
}

/* A field that must not travel as bytes. */
typedef struct {
    uint64_t offset;
    uint32_t size_bytes;
    uint32_t is_pointer; /* else host-only */
} devsym__opaque_field;

typedef struct devsym__payload {
    devsym__place place;
    uint32_t references;
    devsym__block block; /* its flags say only whether it is scratch or a struct */
    /* Of a struct. `variable.global` is NULL for an object; both are NULL once it is released. */
    devsym__variable variable;
    struct devsym__symbol *symbol;
    uint32_t exports; /* tensors among the references; while there are any, it must not move */
    bool is_counted;  /* in the pool's totals */
    /* The fields that any sharer describes, since another may see them as bytes. Sorted. */
    DEVSYM__VECTOR(devsym__opaque_field) opaque;

    /* Of another framework's memory. Once dead, the record waits in the pool's list until the call
     * ends and `give_back` can run. */
    bool is_adopted, is_read_only;
    void (*give_back)(void *owner);
    void *owner;
    struct devsym__payload *next_returned;
} devsym__payload;

/* DEVSYM_CHECK chooses the last two, which give each payload an allocation of its own. */
typedef enum {
    DEVSYM__PACKED,
    DEVSYM__ALONE,
    DEVSYM__GUARDED
} devsym__placement;

typedef struct {
    devsym__slabs slabs;
    devsym__placement placement;
    devsym_stream guard_stream; /* borrowed; runs none of the user's work */
    devsym__workers *workers;   /* borrowed */
    devsym__payload *returned;
    uint64_t payload_count, payload_bytes;
    uint64_t last_id;      /* of mappings and of uploads */
    uint64_t opaque_epoch; /* rises whenever a record gains an opaque field */
} devsym__pool;

/* With one reference and nothing else set. NULL if out of memory. */
devsym__payload *devsym__payload_create(devsym__block block);

/* Puts it in the pool's totals, or takes it out. */
void devsym__count_payload(devsym__pool *pool, devsym__payload *payload, bool is_counted);

/* Drops a reference. The last one frees the payload, so no queued work may still use it. */
void devsym__drop_payload(devsym__pool *pool, devsym__payload *payload);

/* Tells the owners in a list that was taken from `pool->returned`. They may block or call devsym,
 * so hold no lock. */
void devsym__give_back(devsym__payload *returned);

/* A struct's record with one reference: at `global_address` or, if that is 0, in the slabs. */
devsym_status devsym__create_root(devsym__pool *pool, devsym__range host, size_t alignment,
                                  uint64_t global_address, devsym__payload **root);

static inline bool devsym__is_global(const devsym__payload *root) {
    return !(root->place.flags & DEVSYM__PLACE_OWNS);
}

#endif
