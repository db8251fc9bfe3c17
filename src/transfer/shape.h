/* A shape: the tape of some symbols as the host has them, and all that a transfer of just those
 * symbols works out from it. Shapes are a cache, and are dropped when their mapping changes. */
#ifndef DEVSYM_TRANSFER_SHAPE_H
#define DEVSYM_TRANSFER_SHAPE_H

#include "transfer/patch.h"
#include "transport/grid.h"

/* Device memory that one copy can move, all in one payload. */
typedef struct {
    uint64_t start, size_bytes;
    const devsym__payload *payload;
} devsym__device_span;

typedef DEVSYM__VECTOR(devsym__device_span) devsym__device_spans;

/* Which of a shape's memory is meant. */
typedef enum {
    DEVSYM__SENT,
    DEVSYM__WRITTEN,   /* by a download, as the host's memory is protected now */
    DEVSYM__COMPARED,  /* a download would write it, but cannot */
    DEVSYM__STRUCTURE, /* it holds described fields or objects, or a string */
    DEVSYM__WHOLE,
    DEVSYM__SELECTIONS
} devsym__selection;

typedef struct devsym__shape {
    uint64_t id; /* unique in its engine, and new whenever what a download writes changes */
    const devsym__table *table;     /* that has its payloads */
    devsym__tape tape;              /* empty for a call that reads only the device */
    DEVSYM__VECTOR(uint64_t) codes; /* see devsym__record_of */
    devsym__patches patches;
    /* The rest is listed when first needed. Runs are parts of blocks, in order. A vector with no
     * capacity is borrowed. */
    devsym__blocks blocks;   /* that it reaches */
    devsym__blocks writable; /* runs that its descriptions let a download write */
    devsym__blocks runs[DEVSYM__COMPARED + 1];
    devsym__device_spans spans[DEVSYM__SELECTIONS];
    DEVSYM__VECTOR(devsym__grid_piece) grids; /* written beside the runs; offsets are addresses */
    devsym__ranges input_members;
    DEVSYM__VECTOR(uint32_t)
    empties; /* the entries of arrays with no elements, and of views of those */
    bool has_writes, has_spans[DEVSYM__SELECTIONS], has_writable, has_empties;
    uint64_t protection;    /* the number of the unwritable set that it was last told of */
    bool is_replaced;       /* for a moment, by a download's reading */
    bool is_upload;         /* an upload made it, so it describes every byte of every block */
    bool has_single_fields; /* it is known that no two of its entries share a field */
    /* For ranges (readers.c): host memory -> the visits that it holds, and the entries or contexts
     * that lead to it. */
    devsym__intervals objects, leads;
    DEVSYM__VECTOR(uint32_t) far_readers; /* visits that may read beyond their objects */
    struct devsym__shape *prev, *next;
} devsym__shape;

typedef DEVSYM__VECTOR(devsym__shape *) devsym__shapes;

/* The union of the targets that have one of `roles`: of their counted elements or, with
 * `takes_room`, of their capacities. Structs of other symbols are left out. `runs` starts empty. */
devsym_status devsym__list_runs(const devsym__shape *shape, uint32_t roles, bool takes_room,
                                devsym__blocks *runs, devsym__workers *workers);

/* Takes a joined set of host or device memory out of some runs, and appends what it took to
 * `taken`, if that is not NULL. */
devsym_status devsym__take_out(devsym__blocks *runs, const devsym__ranges *set, bool is_on_host,
                               devsym__blocks *taken);

/* Lists `writable` and `input_members`, unless that was done. */
devsym_status devsym__list_writable(devsym__shape *shape, devsym__workers *workers);

/* Lists the written and the compared runs anew. `unwritable` is a joined set of host memory. */
devsym_status devsym__list_writes(devsym__shape *shape, const devsym__ranges *unwritable,
                                  devsym__workers *workers);

/* Lists a selection's spans, unless that was done. The written and the compared runs must have been
 * listed. */
devsym_status devsym__list_spans(devsym__shape *shape, devsym__selection selection,
                                 devsym__workers *workers);

/* The padding at the end of a statement's one object, where a derived class may have a member. */
static inline uint64_t devsym__tail_bytes(const devsym__statement *statement) {
    const uint32_t roles = statement->roles;
    const uint64_t flags = roles & DEVSYM__ROLE_FIXED ? statement->key.site->flags
                           : statement->type          ? statement->type->flags
                                                      : 0;
    return (roles & DEVSYM__ROLE_OWNS) && !(roles & (DEVSYM__ROLE_COUNTED | DEVSYM__ROLE_FLEXIBLE))
               ? (uint16_t)(flags >> DEVSYM__TAIL_SHIFT)
               : 0;
}

static inline bool devsym__is_written_grid(const devsym__tape *tape, size_t entry) {
    const uint32_t wanted = DEVSYM__ROLE_STRIDED | DEVSYM__ROLE_WRITTEN;
    return (devsym__roles_of(tape, entry) & wanted) == wanted && tape->entries.items[entry].start;
}

static inline bool devsym__runs_hold(const devsym__blocks *runs, devsym__range range) {
    const size_t rank = DEVSYM__RANK(runs, range.start);
    return rank > 0 && devsym__range_holds(devsym__range_of_block(&runs->items[rank - 1]), range);
}

/* The first entry with one of `roles` whose target holds a device address, or DEVSYM__NO_ENTRY. */
size_t devsym__entry_reaching(const devsym__tape *tape, uint32_t roles, uint64_t device);

/* A shape with no tape, of all that a table has. It borrows the blocks. */
static inline devsym__shape devsym__shape_of_table(const devsym__table *table, uint64_t id) {
    return (devsym__shape){
        .id = id, .table = table, .blocks = {table->blocks.items, table->blocks.count, 0}};
}

/* Leaves the struct itself. */
void devsym__shape_destroy(devsym__shape *shape);

#endif
