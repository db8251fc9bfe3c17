/* Patches: the fields that do not travel as bytes, in the order of their device addresses. An
 * upload writes them over what it has copied, and a download compares them and copies round them.
 */
#ifndef DEVSYM_TRANSFER_PATCH_H
#define DEVSYM_TRANSFER_PATCH_H

#include "transfer/table.h"

/* The low bits of a key. The first three give the patch's size in bytes. */
typedef enum {
    DEVSYM__PATCH_BYTE = 1,
    DEVSYM__PATCH_WORD = 8,
    DEVSYM__PATCH_TWO_WORDS = 16, /* both have the value */
    DEVSYM__PATCH_SCRATCH = 24,   /* a word that belongs to kernels */
    DEVSYM__PATCH_ZEROS = 25,     /* the value is the size */
    DEVSYM__PATCH_STRIP = 26,     /* all fields of a strip; the value is the visit's number */
    DEVSYM__PATCH_KIND_BITS = 8
} devsym__patch_kind;

typedef struct {
    uint64_t key; /* the address, and then the kind */
    uint64_t value;
} devsym__patch;

typedef DEVSYM__VECTOR(devsym__patch) devsym__patches;

static inline devsym__patch devsym__make_patch(uint64_t address, unsigned kind, uint64_t value) {
    return (devsym__patch){address << DEVSYM__PATCH_KIND_BITS | kind, value};
}

static inline uint64_t devsym__address_of_patch(devsym__patch patch) {
    return patch.key >> DEVSYM__PATCH_KIND_BITS;
}

static inline unsigned devsym__kind_of_patch(devsym__patch patch) {
    return patch.key & ((1u << DEVSYM__PATCH_KIND_BITS) - 1);
}

static inline uint64_t devsym__end_of_patch(const devsym__tape *tape, devsym__patch patch) {
    const unsigned kind = devsym__kind_of_patch(patch);
    return devsym__address_of_patch(patch) +
           (kind <= DEVSYM__PATCH_TWO_WORDS ? kind
            : kind == DEVSYM__PATCH_SCRATCH ? sizeof(void *)
            : kind == DEVSYM__PATCH_ZEROS
                ? patch.value
                : devsym__objects_of(tape, &tape->visits.items[patch.value]).size_bytes);
}

/* The first patch that ends after an address. */
static inline size_t devsym__first_patch(const devsym__patches *patches, const devsym__tape *tape,
                                         uint64_t address) {
    const size_t rank = DEVSYM__RANK(patches, devsym__make_patch(address, 0, 0).key);
    return rank - (rank > 0 && devsym__end_of_patch(tape, patches->items[rank - 1]) > address);
}

static inline size_t devsym__patch_count(uint32_t roles) {
    return roles & DEVSYM__ROLE_ENDS
               ? 2
               : (roles & (DEVSYM__ROLE_POINTER | DEVSYM__ROLE_HOST_ONLY | DEVSYM__ROLE_WORD)) != 0;
}

/* Writes a record's devsym__patch_count patches, and returns where the next go. */
static inline devsym__patch *devsym__write_patches(devsym__patch *patches,
                                                   const devsym__record *record) {
    const uint32_t roles = record->roles;
    if (roles & DEVSYM__ROLE_POINTER) {
        const bool may_change = (roles & DEVSYM__ROLE_SCRATCH) && !(roles & DEVSYM__ROLE_FIXED);
        *patches++ = devsym__make_patch(record->address,
                                        may_change ? DEVSYM__PATCH_SCRATCH : DEVSYM__PATCH_WORD,
                                        record->value);
    } else if (roles & DEVSYM__ROLE_WORD) {
        *patches++ = devsym__make_patch(record->address, record->size_bytes, record->value);
    } else if (roles & DEVSYM__ROLE_HOST_ONLY) {
        *patches++ = devsym__make_patch(record->address, DEVSYM__PATCH_ZEROS, record->size_bytes);
    }
    if (roles & DEVSYM__ROLE_ENDS) {
        *patches++ = devsym__make_patch(record->address + sizeof(void *), DEVSYM__PATCH_TWO_WORDS,
                                        record->value + record->size_bytes);
    }
    return patches;
}

/* One field of a strip's objects. */
typedef struct {
    uint64_t offset, size_bytes;
    const uint64_t *values; /* the device's, for each object; NULL for a host-only field */
    const uint64_t *host_values;
} devsym__column;

/* Lists the columns that are patched, in order, and returns their number. */
size_t devsym__list_columns(const devsym__tape *tape, const devsym__visit *strip,
                            devsym__column columns[DEVSYM__MAX_COLUMNS]);

typedef struct {
    uint64_t end; /* 0 if there is no such field */
    bool is_host_only;
} devsym__patched_field;

/* The patched field that holds a device address. `*hint` is as for DEVSYM__SEEK. */
devsym__patched_field devsym__field_holding(const devsym__patches *patches,
                                            const devsym__tape *tape, uint64_t device,
                                            size_t *hint);

/* Sorts patches, and mends those that overlap, if `*are_apart` is false. Gives
 * DEVSYM_ERROR_CANCELLED, and no cause, if that needs the tape's strips to be unrolled. */
devsym_status devsym__seal_patches(devsym__patches *patches, const devsym__tape *tape,
                                   devsym__workers *workers, bool *are_apart);

/* Fills an empty list from sealed records. */
devsym_status devsym__patch_records(devsym__patches *patches, const devsym__records *records,
                                    devsym__workers *workers);

#endif
