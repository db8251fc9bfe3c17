/* A table: what is on the device, and which host memory it stands for. Everything in it is sorted
 * by device address, which is the one name that a block has in every table. */
#ifndef DEVSYM_TRANSFER_TABLE_H
#define DEVSYM_TRANSFER_TABLE_H

#include "base/intervals.h"
#include "memory/payload.h"
#include "trace/tape.h"

enum {
    DEVSYM__BLOCK_ROOT = 1,    /* a symbol's struct */
    DEVSYM__BLOCK_OUTSIDE = 2, /* the struct of a symbol that is not among the table's */
    DEVSYM__BLOCK_SCRATCH = 4, /* it has no host memory */
    DEVSYM__BLOCK_KEPT = 8,    /* kernels may have filled parts that no upload sent */
    DEVSYM__BLOCK_UNSHARED = 16,
    DEVSYM__BLOCK_DEAD = 32,       /* only symbols that have left reached it */
    DEVSYM__BLOCK_MARKED = 64,     /* by a search that is running */
    DEVSYM__BLOCK_COMES_BACK = 128 /* an unshared copy that downloads write */
};

/* A piece of memory that descriptions reached. Targets that overlap on the host are one block. */
typedef struct {
    uint64_t device, host;
    uint64_t size_bytes : 48;
    uint64_t alignment_bits : 8; /* it keeps its address modulo this power of two when it moves */
    uint64_t flags : 8;
} devsym__block;

typedef DEVSYM__VECTOR(devsym__block) devsym__blocks;

/* A described field, as the last transfer left it. It stays when a lower count hides the field,
 * because the device still has its own pointer there. */
typedef struct {
    uint64_t address;                /* the field's anchor */
    uint64_t value;                  /* what the device has in it */
    uint64_t start;                  /* of the target, or 0; for a word, the host's value */
    uint64_t size_bytes, room_bytes; /* of the target; for any other field, its own size */
    const devsym__site *site;
    uint32_t roles;   /* 0 if the field has turned into plain bytes */
    bool is_repeated; /* several statements describe it, and the sizes are the largest */
    bool is_hidden;   /* no description came to it in the last download */
} devsym__record;

typedef DEVSYM__VECTOR(devsym__record) devsym__records;

/* The roles of the statements that have records. */
#define DEVSYM__RECORDED_ROLES                                                                  \
    (DEVSYM__ROLE_POINTER | DEVSYM__ROLE_HOST_ONLY | DEVSYM__ROLE_WORD | DEVSYM__ROLE_FOREIGN | \
     DEVSYM__ROLE_FLEXIBLE)

typedef struct {
    devsym__blocks blocks;
    devsym__index payloads; /* the start of each one's content -> the payload */
    devsym__records records;
    /* Two indexes, which are listed when first needed. */
    devsym__intervals hosts; /* the blocks' host memory -> their numbers */
    devsym__ranges structs;  /* of symbols, on the device */
} devsym__table;

static inline devsym__range devsym__range_of_block(const devsym__block *block) {
    return (devsym__range){block->device, block->size_bytes};
}

static inline uint64_t devsym__host_in(const devsym__block *block, uint64_t device) {
    return block->host + (device - block->device);
}

/* Kernels may read an array in vectors of this size wherever its host address allows that.
 * Frameworks need the start of a tensor aligned so. */
enum {
    DEVSYM__VECTOR_BITS = 4,
    DEVSYM__VECTOR_BYTES = 1 << DEVSYM__VECTOR_BITS
};

/* Raises the alignment that a block's elements need to the one that it gets, and returns its phase.
 * The host address `anchor` is that of the elements which need the most. */
static inline uint32_t devsym__align_block(devsym__range host, uint64_t anchor,
                                           bool may_be_exported, unsigned *alignment_bits) {
    enum {
        /* Large arrays start on a boundary that suits the GPU's widest accesses. */
        LARGE_BYTES = 1024,
        LARGE_ALIGNMENT_BITS = 8
    };
    const uint64_t mask = ((uint64_t)1 << *alignment_bits) - 1;
    const uint64_t phase = (host.start - anchor) & mask;
    const bool is_large = host.size_bytes >= LARGE_BYTES;
    if ((is_large || may_be_exported) && phase == 0) {
        *alignment_bits =
            devsym__max(*alignment_bits, is_large ? LARGE_ALIGNMENT_BITS : DEVSYM__VECTOR_BITS);
        return 0;
    }
    /* A smaller block keeps the largest power of two that it holds. A table is quicker than the
     * processor's search for the highest bit. */
    static const uint8_t bits_of_size[] = {0, 0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3, 4};
    const unsigned vector_bits = bits_of_size[devsym__min(host.size_bytes, DEVSYM__VECTOR_BYTES)];
    if (*alignment_bits >= vector_bits || (anchor & mask)) {
        return (uint32_t)phase;
    }
    *alignment_bits = vector_bits;
    return host.start & ((1u << vector_bits) - 1);
}

/* The live block that holds an address or, failing that, ends at it; or NULL. `*hint` is as for
 * DEVSYM__SEEK. */
static inline devsym__block *devsym__block_at(const devsym__blocks *blocks, uint64_t device,
                                              size_t *hint) {
    const size_t rank = DEVSYM__SEEK(blocks, device, hint);
    devsym__block *block = rank > 0 ? &blocks->items[rank - 1] : NULL;
    return block && device - block->device <= block->size_bytes &&
                   !(block->flags & DEVSYM__BLOCK_DEAD)
               ? block
               : NULL;
}

/* The payload of a block of the table. */
static inline devsym__payload *devsym__payload_at(const devsym__table *table, uint64_t device) {
    return (devsym__payload *)table->payloads.items[DEVSYM__FLOOR(&table->payloads, device)].value;
}

/* Undoes devsym__anchor_of. */
static inline uint64_t devsym__field_of(const devsym__record *record) {
    return record->address + ((record->roles & DEVSYM__ROLE_FLEXIBLE) != 0);
}

/* Where the target of a record's field starts, if the field has this value. */
static inline uint64_t devsym__start_for(const devsym__record *record, uint64_t value) {
    return value + (record->start ? record->start - record->value : 0);
}

/* Whether a statement with these roles is of a pointer that has memory of its own. */
static inline bool devsym__is_owner(uint32_t roles) {
    return (roles & DEVSYM__ROLE_POINTER) && (roles & DEVSYM__ROLE_OWNS);
}

static inline bool devsym__has_target(const devsym__record *record) {
    return (record->roles & (DEVSYM__ROLE_POINTER | DEVSYM__ROLE_FLEXIBLE)) && record->start;
}

static inline bool devsym__has_same_target(const devsym__record *one, const devsym__record *other) {
    return devsym__has_target(one) == devsym__has_target(other) && one->start == other->start;
}

/* Two records at one address are for one field, unless just one is a flexible member's. */
static inline bool devsym__is_same_field(const devsym__record *record, uint32_t roles) {
    return !((record->roles ^ roles) & DEVSYM__ROLE_FLEXIBLE);
}

/* The record of a field that a statement with these roles describes, or NULL. */
static inline devsym__record *devsym__record_at(const devsym__records *records, uint64_t field,
                                                uint32_t roles, size_t *hint) {
    const uint64_t address = devsym__anchor_of(roles, field);
    for (size_t rank = DEVSYM__SEEK(records, address, hint);
         rank > 0 && records->items[rank - 1].address == address; rank--) {
        devsym__record *record = &records->items[rank - 1];
        if (record->roles && devsym__is_same_field(record, roles)) {
            return record;
        }
    }
    return NULL;
}

/* A loop over the records that lie in a block. */
#define DEVSYM__EACH_RECORD_IN(record, records, block)                                           \
    for (devsym__record *record = (records)->items + DEVSYM__RANK(records, (block)->device - 1); \
         record < (records)->items + (records)->count &&                                         \
         record->address - (block)->device < (block)->size_bytes;                                \
         record++)

/* What a linked tape says of an entry's field. `codes` has the device's word for each statement of
 * an address of code; if it is NULL, such a record has the host's. */
static inline devsym__record devsym__record_of(const devsym__tape *tape, size_t entry,
                                               const uint64_t *codes) {
    const devsym__step step = devsym__step_at(tape, entry);
    const devsym__place place = tape->places.items[entry];
    const uint32_t roles = step.statement->roles;
    devsym__record record = {devsym__anchor_of(roles, place.field),
                             place.start ? place.start - step.lead_bytes : 0,
                             place.start,
                             step.size_bytes,
                             step.room_bytes,
                             step.statement->key.site,
                             roles,
                             false,
                             false};
    if (!(roles & (DEVSYM__ROLE_POINTER | DEVSYM__ROLE_FLEXIBLE))) {
        record.size_bytes = record.room_bytes = step.statement->element_bytes;
        record.start = step.start;
        record.value = (roles & DEVSYM__ROLE_CODE) && codes
                           ? codes[tape->entries.items[entry].statement]
                           : step.start;
    }
    return record;
}

/* Like devsym__blame_entry. If the tape has no entry for the record, the path is the field's name.
 */
devsym_status devsym__blame_record(devsym_status status, const devsym__tape *tape,
                                   const devsym__record *record);

/* Adds the records of a linked tape. Where a field has one already, its value stays. */
devsym_status devsym__add_records(devsym__records *records, const devsym__tape *tape,
                                  const uint64_t *codes, devsym__workers *workers);

/* The same, in time that does not grow with `records` if the tape has only other sizes for fields
 * that they have. Sets `*is_relinked` otherwise. */
devsym_status devsym__recount_records(devsym__records *records, const devsym__tape *tape,
                                      devsym__workers *workers, bool *is_relinked);

/* devsym__add_records without the sealing. */
devsym_status devsym__append_records(devsym__records *records, const devsym__tape *tape,
                                     const uint64_t *codes, devsym__workers *workers);

/* Sorts records that were appended, and leaves one for each field. */
devsym_status devsym__seal_records(devsym__records *records, devsym__workers *workers);

/* Lists the host memory of blocks, unless the set has something already. */
devsym_status devsym__index_hosts(const devsym__blocks *blocks, devsym__intervals *hosts,
                                  devsym__workers *workers);

/* Fills `structs` likewise. Whoever changes the blocks clears both indexes. */
devsym_status devsym__index_structs(devsym__table *table);
void devsym__clear_indexes(devsym__table *table);

/* Appends the blocks, payloads and records of `from`. No reference is taken. */
devsym_status devsym__append_table(devsym__table *table, const devsym__table *from);

/* Sorts all three after appending, and leaves each block and payload once. */
devsym_status devsym__seal_table(devsym__table *table, devsym__workers *workers);

/* Fills an empty table with the live blocks of `from` at the addresses in `devices`, one for each,
 * and with its records moved along. The caller adds the payloads, and then seals it. */
devsym_status devsym__move_table(const devsym__table *from, const uint64_t *devices,
                                 devsym__table *moved);

/* Drops no reference. */
void devsym__table_destroy(devsym__table *table);

#endif
