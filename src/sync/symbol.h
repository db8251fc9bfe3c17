/* A symbol, as the folders below the registry see it. */
#ifndef DEVSYM_SYNC_SYMBOL_H
#define DEVSYM_SYNC_SYMBOL_H

#include "memory/mapping.h"

typedef struct devsym__symbol {
    const char *name;
    const devsym_type *type;
    const void *context;
    devsym__payload *root;   /* one reference; its block's `host` is the user's struct */
    devsym__mapping mapping; /* its id is 0 until the first upload or restore */
    /* Another framework's memory, or NULL. Each upload gives the mapping a reference to it. */
    devsym__payload *adopted;
    void *own_memory; /* such as an adopted symbol's type and host struct; freed with the symbol */
    /* The device failed in mid-copy, so its contents are unknown until an upload succeeds. */
    bool is_stale;
    bool is_input;          /* its struct is const, so downloads leave that alone */
    bool was_written;       /* on the device, by devsym */
    bool has_fixed_address; /* the user knows it only by its struct's device address */
    bool awaits_delivery;   /* an asynchronous download has not been waited for */
    /* The code that defined its global was unloaded. Set by any thread. */
    _Atomic bool is_unloaded;
    /* One for its name, and one for each pending call that needs it. */
    uint32_t holds;
    uint64_t last_ticket; /* of the last asynchronous call on it, which may be over */
    /* The latest plans that it is part of, by direction and then by whether they have other
     * symbols too. */
    struct devsym__plan *plans[2][2];
} devsym__symbol;

/* The symbols of one call. Borrowed. Below the registry, never empty. */
typedef struct {
    devsym__symbol *const *items;
    size_t count;
} devsym__symbols;

typedef DEVSYM__VECTOR(devsym__symbol *) devsym__symbol_vector;

/* In a tight loop over many symbols, these cache misses overlap. In the longer loops after it, they
 * would come one at a time. */
static inline void devsym__prefetch_symbol(const devsym__symbol *symbol) {
    __builtin_prefetch(symbol->root);
    __builtin_prefetch(&symbol->plans);
    for (size_t line = 0; symbol->mapping.graph && line < 5; line++) {
        __builtin_prefetch((const char *)symbol->mapping.graph + 64 * line);
    }
}

static inline uint64_t devsym__host_of(const devsym__symbol *symbol) {
    return symbol->root->block.host;
}

static inline devsym__root devsym__root_of(const devsym__symbol *symbol) {
    return (devsym__root){symbol->name,
                          symbol->type,
                          symbol->context,
                          devsym__host_of(symbol),
                          !devsym__is_global(symbol->root),
                          symbol->mapping.graph};
}

/* Fails unless the symbol may be written on the device now or, with `needs_contents`, read. */
devsym_status devsym__check_state(const devsym__symbol *symbol, bool needs_contents);

/* For calls that would have to copy or replace the elements. */
devsym_status devsym__refuse_adopted(const devsym__symbol *symbol);

void devsym__mark_stale(devsym__symbols symbols);

#endif
