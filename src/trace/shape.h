/* A shape: the record of every statement that one symbol's descriptions ran, in order. */
#ifndef DEVSYM_TRACE_SHAPE_H
#define DEVSYM_TRACE_SHAPE_H

#include "base/error.h"

/* The low byte of a link's flags holds the DEVSYM__OPTION_* that the statement was given. */
enum {
    DEVSYM__LINK_OPTIONS = 0xff,
    DEVSYM__LINK_HAS_DETAIL = DEVSYM__OPTION_FIRST | DEVSYM__OPTION_CAPACITY,
    DEVSYM__LINK_INPUT = 1 << 8,     /* by its own option or an ancestor's */
    DEVSYM__LINK_OUTPUT = 1 << 9,    /* likewise */
    DEVSYM__LINK_CONST = 1 << 10,    /* points to const */
    DEVSYM__LINK_EXPANDS = 1 << 11,  /* its elements' descriptions were run from here */
    DEVSYM__LINK_HAS_VALUE = 1 << 12 /* the pointer is part of the shape; an empty array's is not */
};

/* One run of one statement. Addresses are in the memory that was traced. */
typedef struct {
    const devsym__site *site; /* in the user's code, which may be unloaded before a release */
    uint64_t slot;            /* the field's address */
    uint64_t value;           /* the pointer in it; for an embedded field, its address again */
    int64_t count;            /* of elements; a string's includes the terminator */
    uint16_t flags;
    uint16_t kind;
    uint32_t detail; /* index into the details, with DEVSYM__LINK_HAS_DETAIL */
} devsym__link;

typedef struct {
    int64_t first, capacity;
} devsym__detail;

/* One item of the work list: a link whose elements were described, and where their links start. */
typedef struct {
    uint32_t link, first_link;
} devsym__visit;

/* Borrows its arrays. The root's own links come first, before any visit's. */
typedef struct {
    devsym__link *links;
    const devsym__visit *visits;
    const devsym__detail *details;
    uint32_t link_count, visit_count;
    bool passes_context;
} devsym__shape;

/* The memory that a link owns. */
typedef struct {
    uint64_t start, used_bytes, capacity_bytes;
} devsym__reach;

static inline bool devsym__is_embedded(const devsym__link *link) {
    return link->kind >= DEVSYM__KIND_MEMBER;
}

/* Whether the field is a pointer whose value differs between host and device. */
static inline bool devsym__is_relocated(const devsym__link *link) {
    return link->kind <= DEVSYM__KIND_VIEW;
}

static inline bool devsym__is_scratch(const devsym__link *link) {
    return link->flags & DEVSYM__OPTION_SCRATCH;
}

static inline bool devsym__is_writable(const devsym__link *link) {
    return !(link->flags & (DEVSYM__LINK_INPUT | DEVSYM__LINK_CONST));
}

/* An embedded struct that downloads leave alone, although they write the memory around it. */
static inline bool devsym__is_input_member(const devsym__link *link) {
    return link->kind == DEVSYM__KIND_MEMBER && (link->flags & DEVSYM__OPTION_INPUT);
}

/* The size of a field that does not travel as bytes, else 0. */
static inline uint64_t devsym__opaque_bytes(const devsym__link *link) {
    return devsym__is_relocated(link)             ? sizeof(void *)
           : link->kind == DEVSYM__KIND_HOST_ONLY ? link->site->element_bytes
                                                  : 0;
}

/* The same with foreign pointers, which do travel as bytes but mean nothing in another process. */
static inline uint64_t devsym__nonportable_bytes(const devsym__link *link) {
    return link->kind == DEVSYM__KIND_FOREIGN ? sizeof(void *) : devsym__opaque_bytes(link);
}

/* The size of the field. A flexible member is placed by the last byte before it. */
static inline uint64_t devsym__field_bytes(const devsym__link *link) {
    return link->kind == DEVSYM__KIND_FLEXIBLE ? 1
           : devsym__is_embedded(link)         ? link->site->element_bytes
                                               : sizeof(void *);
}

/* Bytes from the pointer to the first element, modulo 2^64. */
static inline uint64_t devsym__lead_bytes(const devsym__detail *details, const devsym__link *link) {
    return link->flags & DEVSYM__OPTION_FIRST
               ? (uint64_t)details[link->detail].first * link->site->element_bytes
               : 0;
}

/* Empty for NULL, views, foreign pointers, members and host-only fields. Scratch has no start. */
static inline devsym__reach devsym__reach_of(const devsym__detail *details,
                                             const devsym__link *link) {
    const bool owns = link->kind <= DEVSYM__KIND_STRING || link->kind == DEVSYM__KIND_FLEXIBLE;
    if (!owns || (!link->value && !devsym__is_scratch(link))) {
        return (devsym__reach){0, 0, 0};
    }
    const uint64_t element_bytes = link->site->element_bytes;
    const int64_t capacity =
        link->flags & DEVSYM__OPTION_CAPACITY ? details[link->detail].capacity : link->count;
    return (devsym__reach){link->value + devsym__lead_bytes(details, link),
                           (uint64_t)link->count * element_bytes,
                           (uint64_t)capacity * element_bytes};
}

#endif
