/* A symbol, as the layers below the registry see it. */
#ifndef DEVSYM_STORE_SYMBOL_H
#define DEVSYM_STORE_SYMBOL_H

#include "store/binding.h"

typedef struct devsym__symbol {
    const char *name;
    const devsym_type *type;
    const void *context;
    devsym__payload *root; /* one reference; its `host` is the user's struct */
    devsym__binding binding;
    /* Another framework's memory, or NULL. No link leads to it, but the binding reaches it. */
    devsym__payload *adopted;
    void *own_memory; /* an adopted symbol's type and host struct; freed with the symbol */
    /* The device failed in mid-copy, so its contents are unknown until an upload succeeds. */
    bool is_stale;
    /* A range transfer may have moved a count that the binding does not know of yet. */
    bool may_be_recounted;
    bool awaits_delivery; /* an asynchronous download has not been waited for */
    /* The code that defined its global was unloaded. Set by any thread. */
    _Atomic bool is_unloaded;
    /* One for its name, and one for each pending call that needs it. */
    uint32_t holds;
    uint64_t last_ticket; /* of the last asynchronous call on it, which may be over */
    /* Schedules kept for calls that start with this symbol, by direction and then by whether the
     * call has other symbols too. The transfer layer owns them. */
    struct devsym__schedule *schedules[2][2];
} devsym__symbol;

/* The symbols of one call. Borrowed. Below the registry, never empty. */
typedef struct {
    devsym__symbol *const *items;
    size_t count;
} devsym__symbols;

static inline bool devsym__is_global(const devsym__payload *root) {
    return !(root->flags & DEVSYM__PAYLOAD_OWNS_MEMORY);
}

/* In a tight loop over many symbols, these misses overlap. In the long loops after it, they would
 * come one at a time. */
static inline void devsym__prefetch_symbol(const devsym__symbol *symbol) {
    __builtin_prefetch(symbol->root);
    __builtin_prefetch((const void *)((uint64_t)symbol->root - sizeof(devsym__payload_set)));
    __builtin_prefetch(&symbol->root->flags);
    __builtin_prefetch(symbol->binding.shape.links);
    __builtin_prefetch(&symbol->binding.storage);
}

/* The symbol's host struct with its recorded shape, for a replay or an error. */
static inline devsym__root devsym__root_of(const devsym__symbol *symbol) {
    return (devsym__root){.name = symbol->name,
                          .type = symbol->type,
                          .context = symbol->context,
                          .address = symbol->root->host,
                          .size_bytes = symbol->type->size_bytes,
                          .may_grow = !devsym__is_global(symbol->root),
                          .shape = symbol->binding.shape};
}

/* Fails unless the symbol may be written on the device now or, with `needs_contents`, read. */
devsym_status devsym__check_state(const devsym__symbol *symbol, bool needs_contents);

/* For calls that would have to copy or replace the elements. */
devsym_status devsym__refuse_adopted(const devsym__symbol *symbol);

/* Sets up a trace of the symbols' host structs. Destroy it whatever the result. */
devsym_status devsym__trace_symbols(devsym__trace *trace, devsym__symbols symbols,
                                    uint64_t max_links);

/* Builds `symbol->binding.lookup` if it is missing. */
devsym_status devsym__build_lookup(devsym__symbol *symbol);

/* The root or payload of the symbol whose host range holds the given one, or NULL. An empty range
 * may lie just past it. Needs the lookup. */
devsym__payload *devsym__payload_at(const devsym__symbol *symbol, uint64_t host,
                                    uint64_t size_bytes);

#endif
