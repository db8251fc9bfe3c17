/* Works out what a statement means, keeps each once, and words what is wrong with one. */
#include "trace/statement.h"

#include "base/thresholds.h"
#include "trace/leaves.h"

#include <devsym/detail/growth.h>
#include <inttypes.h>

enum {
    MAX_STATEMENTS = 1 << 16,
    DIRECTIONS = DEVSYM__OPTION_INPUT | DEVSYM__OPTION_OUTPUT
};

typedef struct {
    devsym__statement_key key;
    uint16_t number;
} numbered;

static const devsym__site root_sites[] = {{.alignment = 1, .text = ""},
                                          {.is_const = 1, .alignment = 1, .text = ""}};

devsym__statement_key devsym__root_key(const devsym_type *type, bool is_const) {
    return (devsym__statement_key){.site = &root_sites[is_const], .argument = (uint64_t)type};
}

static bool is_root(const devsym__site *site) {
    return site == &root_sites[0] || site == &root_sites[1];
}

/* ---- Meaning -------------------------------------------------------------------------------- */

static uint32_t roles_of_target(const devsym__statement *statement) {
    const unsigned options = statement->key.options;
    if (options & DEVSYM__OPTION_SCRATCH) {
        return DEVSYM__ROLE_OWNS | DEVSYM__ROLE_SCRATCH | DEVSYM__ROLE_KEPT;
    }
    /* Memory that holds described pointers is sent even below an output. */
    const bool is_sent = statement->direction != DEVSYM__OPTION_OUTPUT || statement->type;
    const bool is_input =
        statement->direction == DEVSYM__OPTION_INPUT || statement->key.site->is_const;
    return DEVSYM__ROLE_OWNS | (is_sent ? DEVSYM__ROLE_SENT : DEVSYM__ROLE_KEPT) |
           (is_input ? DEVSYM__ROLE_INPUT : DEVSYM__ROLE_WRITTEN) |
           (statement->type ? DEVSYM__ROLE_VISITS : 0) |
           (options & DEVSYM__OPTION_CAPACITY ? DEVSYM__ROLE_KEPT : 0) |
           (options & DEVSYM__OPTION_UNSHARED ? DEVSYM__ROLE_UNSHARED : 0) |
           (options & DEVSYM__OPTION_STRIDED ? DEVSYM__ROLE_STRIDED : 0) |
           (options & DEVSYM__OPTION_ENDS ? DEVSYM__ROLE_ENDS : 0);
}

static uint32_t roles_of_kind(const devsym__statement *statement) {
    const unsigned options = statement->key.options;
    switch (statement->key.site->kind) {
    case DEVSYM__KIND_ARRAY:
    case DEVSYM__KIND_BYTES:
        return DEVSYM__ROLE_POINTER | DEVSYM__ROLE_COUNTED | roles_of_target(statement);
    case DEVSYM__KIND_CHILD:
        return DEVSYM__ROLE_POINTER | roles_of_target(statement);
    case DEVSYM__KIND_STRING:
        return DEVSYM__ROLE_POINTER | DEVSYM__ROLE_STRING | roles_of_target(statement);
    case DEVSYM__KIND_FLEXIBLE:
        return DEVSYM__ROLE_FLEXIBLE | roles_of_target(statement);
    case DEVSYM__KIND_VIEW:
        return DEVSYM__ROLE_POINTER | DEVSYM__ROLE_VIEW;
    case DEVSYM__KIND_FOREIGN:
        return DEVSYM__ROLE_FOREIGN;
    case DEVSYM__KIND_MEMBER:
        return DEVSYM__ROLE_MEMBER |
               ((options & (DEVSYM__OPTION_INPUT | DEVSYM__OPTION_HANDLE)) == DEVSYM__OPTION_INPUT
                    ? DEVSYM__ROLE_INPUT_MEMBER
                    : 0);
    default:
        return options & DEVSYM__OPTION_CODE    ? DEVSYM__ROLE_WORD | DEVSYM__ROLE_CODE
               : options & DEVSYM__OPTION_FIXED ? DEVSYM__ROLE_WORD
                                                : DEVSYM__ROLE_HOST_ONLY;
    }
}

static uint32_t roles_of(const devsym__statement *statement) {
    const devsym__statement_key key = statement->key;
    if (is_root(key.site)) {
        return DEVSYM__ROLE_ROOT | DEVSYM__ROLE_DETAILED | roles_of_target(statement);
    }
    const uint32_t roles = roles_of_kind(statement);
    const bool passes_context =
        (roles & DEVSYM__ROLE_VISITS) && ((key.options | key.inherited) & DEVSYM__OPTION_CONTEXT);
    const bool has_details =
        passes_context || (key.options & (DEVSYM__OPTION_FIRST | DEVSYM__OPTION_CAPACITY));
    const bool is_element = (key.inherited & DEVSYM__IN_ELEMENT) ||
                            key.site->text[devsym__max(strlen(key.site->text), 1) - 1] == ']';
    return roles | (has_details ? DEVSYM__ROLE_DETAILED : 0) |
           (is_element ? DEVSYM__ROLE_ELEMENT : 0) |
           (key.site->flags & DEVSYM__SITE_POOL ? DEVSYM__ROLE_POOL : 0) |
           (key.site->flags & DEVSYM__SITE_GROWABLE ? DEVSYM__ROLE_GROWABLE : 0) |
           (key.options & DEVSYM__OPTION_FIXED ? DEVSYM__ROLE_FIXED : 0);
}

static uint8_t traits_of(const devsym__statement *statement) {
    /* The length of a string lies outside the object, and so may all of a flexible member. */
    if (statement->roles & (DEVSYM__ROLE_STRING | DEVSYM__ROLE_FLEXIBLE)) {
        return DEVSYM__TRAIT_PARALLEL | DEVSYM__TRAIT_INSIDE | DEVSYM__TRAIT_LEAF;
    }
    /* A description may read such a field, and the device's copy of the object lacks it. */
    if (statement->roles & DEVSYM__ROLE_HOST_ONLY) {
        return DEVSYM__ALL_TRAITS & ~DEVSYM__TRAIT_LOCAL;
    }
    return statement->roles & DEVSYM__ROLE_MEMBER ? statement->type_traits : DEVSYM__ALL_TRAITS;
}

/* An array of a type with nothing to describe, and no pointer to forget, moves like plain bytes. */
static bool needs_no_visit(const devsym__statement *statement, uint64_t type_flags) {
    devsym__layout *layout = statement->type->layout;
    return (type_flags & (DEVSYM__TYPE_EMPTY | DEVSYM__TYPE_OWNER)) == DEVSYM__TYPE_EMPTY &&
           (statement->roles & (DEVSYM__ROLE_COUNTED | DEVSYM__ROLE_DETAILED)) ==
               DEVSYM__ROLE_COUNTED &&
           (!layout || (devsym__need_layout(layout) == DEVSYM_OK && !layout->has_addresses));
}

static devsym__statement make_statement(devsym__statement_key key) {
    const devsym_type *type =
        is_root(key.site) ? (const devsym_type *)key.argument : devsym__site_type(key.site);
    const unsigned directions =
        (key.options | key.inherited) &
        (key.site->flags & DEVSYM__SITE_TEXT ? DEVSYM__OPTION_INPUT : DIRECTIONS);
    uint64_t alignment = is_root(key.site) ? type->alignment : key.site->alignment;
    if (key.options & DEVSYM__OPTION_ALIGN) {
        alignment = devsym__max(alignment, key.argument);
    }
    devsym__statement statement = {
        .key = key,
        .type = type,
        .element_bytes = is_root(key.site) ? type->size_bytes : key.site->element_bytes,
        .direction = directions & DEVSYM__OPTION_INPUT ? DEVSYM__OPTION_INPUT : directions,
        .alignment_bits = (uint8_t)__builtin_ctzll(alignment)};
    statement.roles = roles_of(&statement);
    if (type) {
        const uint64_t flags = type->flags | (type->prove ? type->prove() : 0);
        statement.type_traits =
            (flags | DEVSYM__TRAIT_INSIDE | DEVSYM__TRAIT_LEAF) & DEVSYM__ALL_TRAITS;
        statement.roles &= needs_no_visit(&statement, flags) ? ~(uint32_t)DEVSYM__ROLE_VISITS : ~0u;
    }
    statement.traits =
        traits_of(&statement) & ~(statement.roles & DEVSYM__ROLE_VISITS ? DEVSYM__TRAIT_LEAF : 0);
    const uint64_t field_words =
        statement.roles & DEVSYM__ROLE_FOREIGN
            ? 1
            : devsym__hole_bytes(statement.roles, statement.element_bytes) / sizeof(void *);
    statement.described_words = field_words < 64 ? ((uint64_t)1 << field_words) - 1 : UINT64_MAX;
    return statement;
}

/* ---- The index. Its hash table has the statements after the first few. ---------------------- */

static uint16_t find(const devsym__statements *statements, const devsym__statement_index *index,
                     devsym__statement_key key) {
    for (size_t i = 1; i < devsym__min(statements->count, DEVSYM__MAX_LINEAR_SEARCH); i++) {
        if (devsym__has_key(&statements->items[i], key)) {
            return (uint16_t)i;
        }
    }
    const numbered *found = DEVSYM__HASH_FIND(index->table, key);
    return found ? found->number : 0;
}

devsym_status devsym__intern(devsym__statements *statements, devsym__statement_index *index,
                             devsym__statement_key key, uint16_t *number) {
    *number = find(statements, index, key);
    if (*number == 0) {
        if (statements->count == MAX_STATEMENTS) {
            return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT,
                                "its descriptions have more than %d different statements",
                                MAX_STATEMENTS);
        }
        DEVSYM__TRY(DEVSYM__RESERVE(statements, 2));
        if (statements->count == 0) {
            statements->items[statements->count++] = (devsym__statement){0};
        }
        *number = (uint16_t)statements->count;
        const numbered added = {key, *number};
        if (*number >= DEVSYM__MAX_LINEAR_SEARCH && !DEVSYM__HASH_ADD(&index->table, added)) {
            return DEVSYM_ERROR_NO_MEMORY;
        }
        statements->items[statements->count++] = make_statement(key);
    }
    *devsym__recent_statement(index, key) = *number;
    return DEVSYM_OK;
}

void devsym__clear_statement_index(devsym__statement_index *index) {
    devsym__hash_clear(&index->table);
    memset(index->recent, 0, sizeof index->recent);
}

/* ---- Refusals ------------------------------------------------------------------------------- */

static unsigned allowed_options(const devsym__statement *statement) {
    const unsigned kind = statement->key.site->kind;
    return DIRECTIONS | DEVSYM__OPTION_FIXED | (statement->type ? DEVSYM__OPTION_CONTEXT : 0) |
           (kind <= DEVSYM__KIND_STRING ? DEVSYM__OPTION_ALIGN | DEVSYM__OPTION_UNSHARED : 0) |
           (kind <= DEVSYM__KIND_CHILD ? DEVSYM__OPTION_SCRATCH : 0) |
           (kind <= DEVSYM__KIND_BYTES ? DEVSYM__OPTION_FIRST | DEVSYM__OPTION_CAPACITY : 0) |
           (kind == DEVSYM__KIND_ARRAY ? DEVSYM__OPTION_ENDS : 0) |
           (kind == DEVSYM__KIND_ARRAY && !statement->type ? DEVSYM__OPTION_STRIDED : 0) |
           (kind == DEVSYM__KIND_HOST_ONLY ? DEVSYM__OPTION_CODE : 0) |
           (kind == DEVSYM__KIND_MEMBER ? DEVSYM__OPTION_HANDLE : 0) |
           (kind == DEVSYM__KIND_FLEXIBLE ? DEVSYM__OPTION_CAPACITY : 0);
}

devsym_status devsym__check_options(const devsym__statement *statement, devsym_status refusal) {
    const devsym__statement_key key = statement->key;
    const unsigned directions = key.options & (DIRECTIONS | DEVSYM__OPTION_SCRATCH);
    if (key.site->alignment > DEVSYM__MAX_ALIGNMENT) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT, "is aligned to %zu bytes; the limit is %d",
                            key.site->alignment, DEVSYM__MAX_ALIGNMENT);
    }
    if (directions & (directions - 1)) {
        return DEVSYM__FAIL(refusal,
                            "may have only one of DEVSYM_INPUT, DEVSYM_OUTPUT and DEVSYM_SCRATCH");
    }
    if (key.options & ~allowed_options(statement)) {
        return DEVSYM__FAIL(refusal, "has an option that does not apply to its kind of statement");
    }
    if ((key.options & DEVSYM__OPTION_ALIGN) &&
        (key.argument - 1 >= DEVSYM__MAX_ALIGNMENT || (key.argument & (key.argument - 1)))) {
        return DEVSYM__FAIL(refusal,
                            "has DEVSYM_ALIGN(%" PRId64 "), which is no power of two up to %d",
                            (int64_t)key.argument, DEVSYM__MAX_ALIGNMENT);
    }
    return DEVSYM_OK;
}

static devsym_status check_elements(const devsym__statement *statement, const char *what,
                                    int64_t elements, devsym_status refusal) {
    if (elements == DEVSYM__NO_COUNT && (statement->key.site->flags & DEVSYM__SITE_BUILT)) {
        return DEVSYM__FAIL(
            refusal, "has an expression that overflows, or indexes outside a host array's count");
    }
    if (elements < 0) {
        return DEVSYM__FAIL(refusal, "has a negative %s, %" PRId64 " (or one that overflowed)",
                            what, elements);
    }
    uint64_t size_bytes;
    if (__builtin_mul_overflow(elements, statement->element_bytes, &size_bytes) ||
        size_bytes >= DEVSYM__MAX_ARRAY_BYTES) {
        return DEVSYM__FAIL(
            refusal, "has a %s of %" PRId64 ", which overflows at %" PRIu64 " bytes an element",
            what, elements, statement->element_bytes);
    }
    return DEVSYM_OK;
}

devsym_status devsym__refuse_full_pool(uint64_t capacity_bytes, uint64_t used_bytes,
                                       devsym_status refusal) {
    return DEVSYM__FAIL(refusal,
                        "ran out of room: %" PRIu64 " bytes were wanted, and the pool has %" PRIu64
                        "; upload a larger pool, and run the kernels again",
                        used_bytes, capacity_bytes);
}

devsym_status devsym__refuse_counts(const devsym__statement *statement,
                                    const devsym__extent *extent, devsym_status refusal) {
    if (statement->roles & DEVSYM__ROLE_POOL) {
        return devsym__refuse_full_pool(extent->capacity, extent->count, refusal);
    }
    DEVSYM__TRY(check_elements(statement, "count", extent->count, refusal));
    if (extent->options & DEVSYM__OPTION_CAPACITY) {
        DEVSYM__TRY(check_elements(statement, "capacity", extent->capacity, refusal));
        if (extent->count > extent->capacity) {
            return DEVSYM__FAIL(refusal,
                                "has a count of %" PRId64 ", above its capacity of %" PRId64 "%s",
                                extent->count, extent->capacity,
                                refusal == DEVSYM_ERROR_DEVICE_DATA ? DEVSYM__READ_AND_GROW : "");
        }
    }
    return DEVSYM__FAIL(refusal, "has a first index of %" PRId64 ", which overflows",
                        extent->first);
}
