/* Keeps a download from overwriting a container that a description has left out.
 *
 * An upload refuses such a member where a layout shows it. A class with a constructor has no
 * layout, so its undescribed words travel as bytes, as its numbers must. Kernels have no addresses
 * of the host's, so a word that has one on either side, and differs, was changed by the host. */
#include "base/address_space.h"
#include "trace/path.h"
#include "transfer/writes.h"

#include <inttypes.h>

enum {
    SMALL_INT = 1 << 20,
    MALLOC_HEADER_BYTES = 16
};

/* The allocator may have unmapped a large block, which began with its header. */
static bool is_host_address(uint64_t word) {
    return word > UINT32_MAX && word < (uint64_t)1 << 48 &&
           (devsym__is_mapped(word) ||
            (word >= (uint64_t)1 << 46 && word % devsym__page_bytes() == MALLOC_HEADER_BYTES));
}

/* The padding after a small int often holds the upper half of a pointer that was there before. */
static bool differ_as_addresses(uint64_t one, uint64_t other) {
    const bool may_be_int = one >> 32 == other >> 32 &&
                            (uint32_t)(one + SMALL_INT) < 2 * SMALL_INT &&
                            (uint32_t)(other + SMALL_INT) < 2 * SMALL_INT;
    return one != other && !may_be_int && (is_host_address(one) || is_host_address(other));
}

static bool is_opaque(const devsym_type *type) {
    return type &&
           (type->flags & (DEVSYM__TYPE_OWNER | DEVSYM__TYPE_COMPLETE)) == DEVSYM__TYPE_OWNER &&
           type->alignment >= sizeof(void *) && (!type->layout || type->layout->leaf_count == 0);
}

static devsym_status check_object(const devsym__mirror *mirror, const devsym__shape *shape,
                                  size_t entry, uint64_t host, uint64_t device) {
    const devsym_type *type = devsym__statement_of(&shape->tape, entry)->type;
    const uint64_t copy = devsym__copy_of(mirror, device, type->size_bytes);
    for (uint64_t at = 0, hint = 0; copy && at < type->size_bytes; at += sizeof(void *)) {
        if (!devsym__field_holding(&shape->patches, &shape->tape, device + at, &hint).end &&
            devsym__runs_hold(&shape->writable, (devsym__range){device + at, sizeof(void *)}) &&
            differ_as_addresses(devsym__load_address(host + at), devsym__load_address(copy + at))) {
            return DEVSYM__FAIL_AT(
                &shape->tape, entry, DEVSYM_ERROR_SHAPE,
                "has an address at offset %" PRIu64 " of %s, which no statement "
                "describes and the host has changed, as a container's would be; add "
                "DEVSYM_AUTO or DEVSYM_HOST_ONLY for that member",
                at, type->name);
        }
    }
    return DEVSYM_OK;
}

static devsym_status check_entry(const devsym__mirror *mirror, const devsym__shape *shape,
                                 size_t entry) {
    const devsym__tape *tape = &shape->tape;
    const devsym__step step = devsym__step_at(tape, entry);
    const devsym__place place = tape->places.items[entry];
    uint64_t stride_bytes = step.statement->type->size_bytes,
             count = step.size_bytes / stride_bytes;
    const bool is_member = step.statement->roles & DEVSYM__ROLE_MEMBER;
    if (is_member) {
        const devsym__visit *visit = &tape->visits.items[devsym__visit_of(tape, entry)];
        stride_bytes = devsym__type_of_visit(tape, visit)->size_bytes;
        count = visit->column_count ? visit->object_count : 1;
    }
    for (uint64_t i = 0; (is_member || step.start) && i < count; i++) {
        DEVSYM__TRY(check_object(mirror, shape, entry,
                                 (is_member ? step.field : step.start) + i * stride_bytes,
                                 (is_member ? place.field : place.start) + i * stride_bytes));
    }
    return DEVSYM_OK;
}

devsym_status devsym__check_omitted(const devsym__mirror *mirror, const devsym__shapes *shapes) {
    DEVSYM__EACH(shape, shapes) {
        const devsym__tape *tape = &(*shape)->tape;
        bool has_any = false;
        DEVSYM__EACH(statement, &tape->statements) {
            has_any |= is_opaque(statement->type);
        }
        for (size_t i = 0; has_any && i < tape->entries.count; i++) {
            if (is_opaque(devsym__statement_of(tape, i)->type)) {
                DEVSYM__TRY(check_entry(mirror, *shape, i));
            }
        }
    }
    return DEVSYM_OK;
}
