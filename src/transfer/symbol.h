/* A symbol, as the folders below the registry see it. */
#ifndef DEVSYM_TRANSFER_SYMBOL_H
#define DEVSYM_TRANSFER_SYMBOL_H

#include "memory/payload.h"
#include "trace/tape.h"

typedef struct devsym__symbol {
    const char *name;
    const devsym_type *type;
    const void *context;
    uint64_t host;         /* the address of the user's struct */
    devsym__payload *root; /* one reference; an object's is empty until its first upload */
    struct devsym__mapping *mapping; /* NULL until the first upload or restore */
    /* The latest shapes of its mapping that it is in: alone, and with other symbols. May be NULL.
     */
    struct devsym__shape *shapes[2];
    /* Another framework's memory, or NULL. Each upload takes a reference to it. */
    devsym__payload *adopted;
    /* That reference, and the pointer that the upload put in the struct's first field. */
    struct {
        devsym__payload *payload;
        uint64_t pointer;
    } sent;
    void *own_memory; /* such as an adopted symbol's type and host struct; freed with the symbol */
    /* The device failed in mid-copy, so its contents are unknown until an upload succeeds. */
    bool is_stale;
    bool is_input;          /* its struct is const, so downloads leave that alone */
    bool was_written;       /* on the device, by devsym */
    bool may_have_lent;     /* since its upload, a download found a changed pointer in its struct */
    bool has_fixed_address; /* the user knows it only by its struct's device address */
    bool has_no_host;       /* DEVSYM_SET wrote it, from memory that may be gone */
    bool awaits_delivery;   /* an asynchronous download has not been waited for */
    /* The code that defined its global was unloaded. Set by any thread. */
    _Atomic bool is_unloaded;
    /* One for its name, and one for each pending call that needs it. */
    uint32_t holds;
    uint64_t last_ticket; /* of the last asynchronous call on it, which may be over */
    size_t member;        /* its number among its mapping's members */
    uint64_t mark;        /* for a pass over symbols to know those that it has met */
    /* A global's: a bit for each size of the elements that its struct points to. If it has any, it
     * is in the engine's list of such globals. */
    uint32_t element_sizes;
    uint32_t loan_count; /* that it holds */
    struct devsym__symbol *prev, *next;
} devsym__symbol;

/* The symbols of one call. Borrowed. Below the registry, never empty. */
typedef struct {
    devsym__symbol *const *items;
    size_t count;
} devsym__symbols;

typedef DEVSYM__VECTOR(devsym__symbol *) devsym__symbol_vector;

#define DEVSYM__SYMBOLS_IN(vector) ((devsym__symbols){(vector)->items, (vector)->count})

static inline bool devsym__is_global(const devsym__symbol *symbol) {
    return symbol->root->variable.address != 0;
}

static inline devsym__root devsym__root_of(devsym__symbol *symbol) {
    /* A C file knows no layouts, but the kernels' file may. */
    const devsym__global *global = symbol->root->variable.global;
    devsym__layout *own = symbol->type->layout;
    return (devsym__root){
        .symbol = symbol,
        .layout = own || !global || symbol->adopted || symbol->is_unloaded ? own : global->layout,
        .name = symbol->name,
        .type = symbol->type,
        .context = symbol->context,
        .address = symbol->host,
        .device = symbol->root->content.start,
        .is_const = symbol->is_input};
}

devsym_status devsym__add_roots(devsym__roots *roots, devsym__symbols symbols);

/* Whether its struct on the device can be read, and has pointers that mean something. */
bool devsym__is_sound(const devsym__symbol *symbol);
bool devsym__any_stale(devsym__symbols symbols);

/* Fails unless the symbol may be written on the device now or, with `needs_contents`, read. */
devsym_status devsym__check_state(const devsym__symbol *symbol, bool needs_contents);

/* For calls that read or write the host's struct. */
devsym_status devsym__need_host(const devsym__symbol *symbol);

/* For calls that would have to copy or replace the elements. */
devsym_status devsym__refuse_adopted(const devsym__symbol *symbol);

void devsym__mark_stale(devsym__symbols symbols);

#endif
