/* A statement: a line of a description with its options, and what they mean. That is worked out
 * once for each tape, however often the line runs. */
#ifndef DEVSYM_TRACE_STATEMENT_H
#define DEVSYM_TRACE_STATEMENT_H

#include "base/bytes.h"
#include "base/hash.h"
#include "base/ranges.h"

#include <devsym/detail/describe.h>

enum {
    DEVSYM__MAX_ALIGNMENT = 4096
};
#define DEVSYM__MAX_ARRAY_BYTES ((uint64_t)1 << 47)

#define DEVSYM__READ_AND_GROW "; read the count with devsym_read, grow the array and upload"

/* Roles say what the field is, and what becomes of the memory that it points to, its target. */
enum {
    /* The field. */
    DEVSYM__ROLE_POINTER = 1 << 0,   /* the device gets its own address for it */
    DEVSYM__ROLE_ENDS = 1 << 1,      /* two pointers to the target's end follow, as in a vector */
    DEVSYM__ROLE_HOST_ONLY = 1 << 2, /* zero on the device */
    DEVSYM__ROLE_WORD = 1 << 3,      /* a container's size or flag, or an address of code */
    DEVSYM__ROLE_CODE = 1 << 4,      /* the latter */
    DEVSYM__ROLE_FIXED = 1 << 5,     /* only an upload may change it */
    DEVSYM__ROLE_FOREIGN = 1 << 6,
    DEVSYM__ROLE_MEMBER = 1 << 7,
    DEVSYM__ROLE_INPUT_MEMBER = 1 << 8, /* a member that downloads leave alone */
    /* The target. */
    DEVSYM__ROLE_OWNS = 1 << 9,     /* it gets device memory */
    DEVSYM__ROLE_VIEW = 1 << 10,    /* it is a place in memory that other statements own */
    DEVSYM__ROLE_COUNTED = 1 << 11, /* a count of 0 hides the pointer */
    DEVSYM__ROLE_STRING = 1 << 12,
    DEVSYM__ROLE_FLEXIBLE = 1 << 13, /* it starts at the field itself */
    DEVSYM__ROLE_ROOT = 1 << 14,     /* it is a symbol's struct, and there is no field */
    DEVSYM__ROLE_VISITS = 1 << 15,   /* its elements have a description, which must run */
    DEVSYM__ROLE_SENT = 1 << 16,
    DEVSYM__ROLE_WRITTEN = 1 << 17,
    DEVSYM__ROLE_INPUT = 1 << 18, /* it has host memory, which is not written */
    DEVSYM__ROLE_KEPT = 1 << 19,  /* uploads leave some of it as kernels wrote it */
    DEVSYM__ROLE_SCRATCH = 1 << 20,
    DEVSYM__ROLE_UNSHARED = 1 << 21,
    DEVSYM__ROLE_STRIDED = 1 << 22, /* a grid with gaps among its elements */
    /* The entry after this statement's has its capacity, first index and context. */
    DEVSYM__ROLE_DETAILED = 1 << 23,
    /* The field is all of an array's element, as `t->row[i]` is, or lies in a member that is. */
    DEVSYM__ROLE_ELEMENT = 1 << 24,
    DEVSYM__ROLE_POOL = 1 << 25,    /* the memory of a devsym_pool */
    DEVSYM__ROLE_GROWABLE = 1 << 26 /* scratch that has a growable's value; see transfer/pool.h */
};

/* In a key's `inherited`, beside the options: the statement is in a member that is an element. */
#define DEVSYM__IN_ELEMENT 0x8000u

/* A trait is one of these flags of a type, as it holds for all that some descriptions said. */
enum {
    DEVSYM__TRAIT_PARALLEL = DEVSYM__TYPE_PARALLEL,
    DEVSYM__TRAIT_LOCAL = DEVSYM__TYPE_LOCAL,
    DEVSYM__TRAIT_RIGID = DEVSYM__TYPE_RIGID,
    DEVSYM__TRAIT_UNIFORM = DEVSYM__TYPE_UNIFORM,
    DEVSYM__TRAIT_INSIDE = 16, /* every field lies in the objects that were described */
    DEVSYM__TRAIT_LEAF = 32,   /* no field leads to further objects */
    DEVSYM__ALL_TRAITS = 63
};

/* The commonest kinds of statement, as all their roles that matter when they run. The interpreters
 * are compiled once more for each of these. */
enum {
    DEVSYM__FORM_ARRAY = DEVSYM__ROLE_POINTER | DEVSYM__ROLE_OWNS | DEVSYM__ROLE_COUNTED,
    DEVSYM__FORM_CHILD = DEVSYM__ROLE_POINTER | DEVSYM__ROLE_OWNS,
    DEVSYM__FORM_VIEW = DEVSYM__ROLE_POINTER | DEVSYM__ROLE_VIEW,
    DEVSYM__FORM_WORD = DEVSYM__ROLE_WORD,
    DEVSYM__FORM_OPAQUE = 0, /* host-only or foreign */
    DEVSYM__FORM_ROLES = DEVSYM__FORM_ARRAY | DEVSYM__FORM_VIEW | DEVSYM__FORM_WORD |
                         DEVSYM__ROLE_MEMBER | DEVSYM__ROLE_STRING | DEVSYM__ROLE_FLEXIBLE |
                         DEVSYM__ROLE_SCRATCH | DEVSYM__ROLE_DETAILED
};

/* What tells statements apart. It has no padding. */
typedef struct {
    const devsym__site *site;
    uint16_t options;
    uint16_t inherited; /* options from above: the direction, and a member's DEVSYM_WITH */
    uint32_t word;      /* of a code record */
    uint64_t argument;  /* the alignment asked for, the key of a code record, or a root's type */
} devsym__statement_key;

typedef struct {
    devsym__statement_key key;
    const devsym_type *type; /* of the elements or the member; may be NULL */
    uint64_t element_bytes;
    uint64_t described_words; /* a bit for each word of its field, up to 64 */
    uint32_t roles;
    uint8_t direction; /* DEVSYM__OPTION_INPUT, DEVSYM__OPTION_OUTPUT or 0 */
    uint8_t alignment_bits;
    uint8_t type_traits;
    uint8_t traits; /* those that a description which runs this statement can still have */
} devsym__statement;

/* Statement 0 has no site and no roles. It marks the entries that hold another's details. */
typedef DEVSYM__VECTOR(devsym__statement) devsym__statements;

/* Finds statements by their keys. All zeros is empty. */
typedef struct {
    uint16_t recent[128]; /* by a hash of the key */
    devsym__hash table;
} devsym__statement_index;

static inline devsym__statement_key devsym__key_of(const devsym__site *site, const void *field,
                                                   const devsym__extent *extent,
                                                   unsigned inherited) {
    devsym__statement_key key = {site, (uint16_t)extent->options, (uint16_t)inherited, 0, 0};
    if (extent->options & DEVSYM__OPTION_ALIGN) {
        key.argument = (uint64_t)extent->alignment;
    } else if (extent->options & DEVSYM__OPTION_CODE) {
        key.word = (uint32_t)extent->first;
        key.argument = (uint64_t)(extent->context ? extent->context : *(const void *const *)field);
    }
    return key;
}

static inline bool devsym__has_key(const devsym__statement *statement, devsym__statement_key key) {
    /* With ==, gcc would join the small members in memory, and then wait for that. */
    const devsym__statement_key *own = &statement->key;
    return own->site == key.site && own->argument == key.argument &&
           ((own->options ^ key.options) | (own->inherited ^ key.inherited) |
            (own->word ^ key.word)) == 0;
}

static inline uint16_t *devsym__recent_statement(devsym__statement_index *index,
                                                 devsym__statement_key key) {
    const uint64_t sum =
        (uint64_t)key.site + key.argument + key.options + (uint64_t)key.inherited * 3;
    return &index->recent[sum * 0x9E3779B97F4A7C15u >> 57];
}

/* The key of the statement that stands for a symbol's struct. */
devsym__statement_key devsym__root_key(const devsym_type *type, bool is_const);

/* Gives the number of the statement with this key, and adds it if it is new. */
devsym_status devsym__intern(devsym__statements *statements, devsym__statement_index *index,
                             devsym__statement_key key, uint16_t *number);
void devsym__clear_statement_index(devsym__statement_index *index);

/* These three set a cause that goes on from the field's path. `refusal` is the usual status. */
devsym_status devsym__check_options(const devsym__statement *statement, devsym_status refusal);
devsym_status devsym__refuse_counts(const devsym__statement *statement,
                                    const devsym__extent *extent, devsym_status refusal);
devsym_status devsym__refuse_full_pool(uint64_t capacity_bytes, uint64_t used_bytes,
                                       devsym_status refusal);

/* How many bytes, from the field on, the device has in another form than the host. */
static inline uint64_t devsym__hole_bytes(uint32_t roles, uint64_t element_bytes) {
    return roles & DEVSYM__ROLE_ENDS                              ? 3 * sizeof(void *)
           : roles & DEVSYM__ROLE_POINTER                         ? sizeof(void *)
           : roles & (DEVSYM__ROLE_HOST_ONLY | DEVSYM__ROLE_WORD) ? element_bytes
                                                                  : 0;
}

/* A word has 1 or 8 bytes. */
static inline uint64_t devsym__load_word(uint64_t address, uint64_t size_bytes) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no field lies at address 0
    return size_bytes == 1 ? *(const uint8_t *)address : devsym__load_address(address);
}

/* ---- Types that were built at run time ------------------------------------------------------ */

#define DEVSYM__SITE_BUILT ((uint64_t)1 << 63)
#define DEVSYM__TYPE_BUILT ((uint64_t)1 << 63)

/* What such a type gives for a count that overflows, or that indexes an array out of its bounds. */
#define DEVSYM__NO_COUNT INT64_MIN

/* Its site has no function to give the elements' type. */
typedef struct {
    devsym__site site;
    const devsym_type *type;
} devsym__built_site;

typedef struct {
    devsym_type type;
    /* Adds the host memory that a symbol with this context must treat as protected. */
    devsym_status (*list_read_only)(const void *context, devsym__ranges *read_only);
} devsym__built_type;

/* NULL for a type that the compiler made. */
static inline const devsym__built_type *devsym__as_built(const devsym_type *type) {
    return type->flags & DEVSYM__TYPE_BUILT ? (const devsym__built_type *)type : NULL;
}

static inline const devsym_type *devsym__site_type(const devsym__site *site) {
    return site->type                         ? site->type()
           : site->flags & DEVSYM__SITE_BUILT ? ((const devsym__built_site *)site)->type
                                              : NULL;
}

#endif
