/* A tape: all that the descriptions of some symbols said, in the order in which they ran.
 *
 * Each statement that ran is an entry. Each stretch of objects that were described is a visit, and
 * its entries lie together. Visits are in breadth-first order, one symbol after the other. A tape
 * is written once, by a trace, and never patched.
 *
 * A strip is a visit to objects that all have the same children and host-only fields. Only its
 * first object has entries, its columns. For the others it keeps each pointer in a cell, and has
 * one more entry for each target that may be new. */
#ifndef DEVSYM_TRACE_TAPE_H
#define DEVSYM_TRACE_TAPE_H

#include "trace/statement.h"

#define DEVSYM__NO_ENTRY SIZE_MAX

enum {
    DEVSYM__MAX_COLUMNS = 32
};

/* `start` is where the elements start, or 0 if there are none or they are scratch. For a word it is
 * the value. The entry after one with DEVSYM__ROLE_DETAILED has the other members of each union. */
typedef struct {
    union {
        uint64_t field, lead_bytes;
    };
    union {
        uint64_t start, context;
    };
    uint64_t size_bytes : 48; /* of the counted elements; in details, of the capacity */
    uint64_t statement : 16;
} devsym__entry;

/* The device addresses of an entry's field and start. */
typedef struct {
    uint64_t field, start;
} devsym__place;

typedef struct {
    uint64_t address;
    uint32_t object_count;
    uint32_t parent;  /* the entry that leads to the objects */
    uint32_t context; /* the details that have their context */
    uint32_t first_entry;
    uint32_t first_cell;
    uint16_t column_count; /* 0 unless it is a strip */
    uint8_t traits;
} devsym__visit;

/* Many visits, none of which leads to another, so that workers can share them. */
typedef struct {
    size_t first_visit, end_visit, object_count;
    uint8_t traits; /* that they all have */
} devsym__crowd;

/* A symbol's struct, where a trace starts. */
typedef struct {
    struct devsym__symbol *symbol; /* not used here */
    const char *name;
    const devsym_type *type;
    devsym__layout *layout; /* may be NULL */
    const void *context;
    uint64_t address;
    uint64_t device; /* for a trace with a guide */
    bool is_const;
    uint32_t entry; /* set on a tape */
} devsym__root;

typedef DEVSYM__VECTOR(devsym__root) devsym__roots;

/* In a strip's device cell until the tape is linked: the target lies in the strip's own array.
 * Other cells have the number, within the visit, of an entry with the same target. */
#define DEVSYM__IN_OWN_ARRAY UINT64_MAX

/* All zeros is an empty tape. */
typedef struct {
    devsym__roots roots;
    devsym__statements statements;
    DEVSYM__VECTOR(devsym__entry) entries;
    DEVSYM__VECTOR(devsym__place) places; /* one for each entry, once they are known */
    DEVSYM__VECTOR(devsym__visit) visits;
    DEVSYM__VECTOR(devsym__crowd) crowds;
    /* For each strip, its pointers' values on either side, one column after the other. */
    DEVSYM__VECTOR(uint64_t) host_cells, device_cells;
    uint64_t
        other_statement_count; /* that count towards the limit and have no entry, as in strips */
    uint32_t roles;            /* that any statement has */
    uint8_t traits;            /* that all visits have */
    bool has_strips;
    bool follows_pointers; /* a visit is neither local nor rigid, and may read any memory */
} devsym__tape;

/* An entry with its details. */
typedef struct {
    const devsym__statement *statement;
    uint64_t field, start;
    uint64_t size_bytes, room_bytes; /* of the count and of the capacity */
    uint64_t lead_bytes;             /* from the pointer to `start`; it may be negative */
} devsym__step;

static inline const devsym__statement *devsym__statement_of(const devsym__tape *tape,
                                                            size_t entry) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a tape with an entry has room for it
    return &tape->statements.items[tape->entries.items[entry].statement];
}

static inline uint32_t devsym__roles_of(const devsym__tape *tape, size_t entry) {
    return devsym__statement_of(tape, entry)->roles;
}

static inline devsym__step devsym__step_at(const devsym__tape *tape, size_t entry) {
    const devsym__entry *own = &tape->entries.items[entry];
    const devsym__statement *statement = devsym__statement_of(tape, entry);
    const bool is_detailed = statement->roles & DEVSYM__ROLE_DETAILED;
    return (devsym__step){statement,
                          own->field,
                          own->start,
                          own->size_bytes,
                          own[is_detailed].size_bytes,
                          is_detailed ? own[1].lead_bytes : 0};
}

/* The entry after a visit's last. */
static inline size_t devsym__end_of_visit(const devsym__tape *tape, size_t visit) {
    return visit + 1 < tape->visits.count ? tape->visits.items[visit + 1].first_entry
                                          : tape->entries.count;
}

static inline const devsym_type *devsym__type_of_visit(const devsym__tape *tape,
                                                       const devsym__visit *visit) {
    return devsym__statement_of(tape, visit->parent)->type;
}

static inline devsym__range devsym__objects_of(const devsym__tape *tape,
                                               const devsym__visit *visit) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only a tape with visits has strips
    return (devsym__range){visit->address,
                           visit->object_count * devsym__type_of_visit(tape, visit)->size_bytes};
}

/* What turns an address in an entry's target into a device address. */
static inline uint64_t devsym__shift_of(const devsym__tape *tape, size_t entry) {
    return tape->places.items[entry].start - tape->entries.items[entry].start;
}

/* The address that decides which memory a field lies in. A flexible member may start where its
 * struct ends, so for one it is the byte before. */
static inline uint64_t devsym__anchor_of(uint32_t roles, uint64_t field) {
    return field - ((roles & DEVSYM__ROLE_FLEXIBLE) != 0);
}

static inline uint64_t devsym__anchor_at(const devsym__tape *tape, size_t entry) {
    return devsym__anchor_of(devsym__roles_of(tape, entry), tape->entries.items[entry].field);
}

/* For a NULL pointer with elements. The cause goes on from the field's path. */
devsym_status devsym__refuse_null(const devsym__step *step, devsym_status refusal);

/* Whether a description on the tape may read more than its own object and its strings. */
bool devsym__reads_anywhere(const devsym__tape *tape);

/* The visit that made an entry, which is no root's, and the root that it descends from. */
size_t devsym__visit_of(const devsym__tape *tape, size_t entry);
const devsym__root *devsym__root_above(const devsym__tape *tape, size_t entry);

/* The layout of an entry's elements or member, which may not have been learnt; or NULL. */
static inline devsym__layout *devsym__layout_at(const devsym__tape *tape, size_t entry) {
    const devsym__statement *statement = devsym__statement_of(tape, entry);
    return statement->roles & DEVSYM__ROLE_ROOT ? devsym__root_above(tape, entry)->layout
           : statement->type                    ? statement->type->layout
                                                : statement->key.site->layout;
}

/* An entry near the given one whose target holds `range`, or DEVSYM__NO_ENTRY. Descriptions mostly
 * name memory that they have just described, or that they began with. `*latest` starts as 0, and
 * keeps the last answer, which is tried first. */
size_t devsym__holder_near(const devsym__tape *tape, const devsym__visit *visit, size_t entry,
                           devsym__range range, size_t *latest);

/* Fills an empty tape with what a linked one would be without strips. Destroy it whatever the
 * result. */
devsym_status devsym__unroll(const devsym__tape *from, devsym__tape *to);

/* If `*tape` has strips, does that, and points it to the result. */
static inline devsym_status devsym__without_strips(const devsym__tape **tape,
                                                   devsym__tape *unrolled) {
    const devsym__tape *given = *tape;
    *tape = given->has_strips ? unrolled : given;
    return given->has_strips ? devsym__unroll(given, unrolled) : DEVSYM_OK;
}

void devsym__tape_destroy(devsym__tape *tape);
#define DEVSYM__SCOPED_TAPE DEVSYM__SCOPED_BY(devsym__tape_destroy) devsym__tape

/* The next view in the unbroken runs of them after an entry and then before it, or
 * DEVSYM__NO_ENTRY. */
size_t devsym__next_view_beside(const devsym__tape *tape, size_t entry, size_t last);

#define DEVSYM__EACH_VIEW_BESIDE(view, tape, entry)                                            \
    for (size_t view = devsym__next_view_beside(tape, entry, entry); view != DEVSYM__NO_ENTRY; \
         view = devsym__next_view_beside(tape, entry, view))

/* Whether two entries' fields lie in the same object of a visit that is no strip. */
bool devsym__share_object(const devsym__tape *tape, size_t first, size_t second);

/* Whether it has a view that kernels may move, as opposed to a container's link. */
bool devsym__has_free_view(const devsym__tape *tape);

#endif
