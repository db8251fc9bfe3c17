/* Lists what a draft's tape points to, in the order of host addresses. */
#include "base/chunks.h"
#include "trace/path.h"
#include "transfer/draft.h"

/* ---- Structs -------------------------------------------------------------------------------- */

static devsym__range host_of_root(const devsym__draft *draft, size_t root) {
    const devsym__block *block = &draft->loners.items[root].block;
    return (devsym__range){block->host, block->size_bytes};
}

size_t devsym__root_holding(const devsym__draft *draft, size_t entry, devsym__range range) {
    const devsym__tape *tape = devsym__tape_of(draft);
    const size_t own = (size_t)(devsym__root_above(tape, entry) - tape->roots.items);
    if (devsym__range_holds(host_of_root(draft, own), range)) {
        return own;
    }
    DEVSYM__EACH_MEETING(hit, &draft->structs, range.start, range.size_bytes) {
        if (devsym__range_holds(host_of_root(draft, hit->value), range)) {
            return hit->value;
        }
    }
    return SIZE_MAX;
}

static inline bool meets_struct(const devsym__draft *draft, devsym__range range) {
    if (draft->structs.count == 0) {
        const devsym__range only = host_of_root(draft, 0);
        return range.start < devsym__end_of(only) && only.start < devsym__end_of(range);
    }
    return devsym__interval_before(&draft->structs,
                                   DEVSYM__RANK(&draft->structs, devsym__end_of(range) - 1),
                                   range.start) != NULL;
}

/* A struct grows by its flexible member, unless that has no room. */
static devsym_status add_flexible(const devsym__tape *tape, size_t entry, devsym__block *block) {
    const devsym__step step = devsym__step_at(tape, entry);
    const devsym__symbol *symbol = devsym__root_above(tape, entry)->symbol;
    if (!(step.statement->roles & DEVSYM__ROLE_FLEXIBLE) || !step.start ||
        step.start - block->host > symbol->type->size_bytes) {
        return DEVSYM_OK;
    }
    block->flags |= step.statement->roles & DEVSYM__ROLE_KEPT ? DEVSYM__BLOCK_KEPT : 0;
    block->size_bytes = devsym__max(block->size_bytes, step.start + step.room_bytes - block->host);
    if (block->size_bytes > symbol->type->size_bytes && devsym__is_global(symbol)) {
        return DEVSYM__FAIL_AT(tape, entry, DEVSYM_ERROR_DESCRIPTION,
                               "is a flexible member, and the global \"%s\" has no room for it; "
                               "point to the struct from the global, or use devsym_register_object",
                               symbol->name);
    }
    return DEVSYM_OK;
}

static devsym_status list_structs(devsym__draft *draft, devsym__workers *workers) {
    const devsym__tape *tape = devsym__tape_of(draft);
    DEVSYM__EACH(root, &tape->roots) {
        devsym__block block = {0, root->address, root->type->size_bytes,
                               devsym__statement_of(tape, root->entry)->alignment_bits,
                               DEVSYM__BLOCK_ROOT};
        if (tape->roles & DEVSYM__ROLE_FLEXIBLE) {
            const size_t first = root->entry + 2;
            const size_t end = root + 1 < tape->roots.items + tape->roots.count
                                   ? root[1].entry
                                   : tape->entries.count;
            for (size_t i = first; i < end; i++) {
                DEVSYM__TRY(add_flexible(tape, i, &block));
            }
        }
        if (tape->roots.count > 1) {
            DEVSYM__TRY(devsym__add_interval(&draft->structs, block.host, block.size_bytes,
                                             (uint32_t)draft->loners.count));
        }
        DEVSYM__TRY(
            DEVSYM__PUSH(&draft->loners, (devsym__loner){.block = block, .entry = root->entry}));
    }
    return devsym__seal_intervals(&draft->structs, workers);
}

/* ---- Scratch and unshared arrays ------------------------------------------------------------ */

/* Two statements for one field, as in a struct that symbols share, get one
 * block, and so have it in common with each other. Until they have places, such an entry's start
 * has the number of its loner. */
static devsym_status list_private(devsym__draft *draft) {
    DEVSYM__SCOPED devsym__index fields = {0};
    devsym__tape *tape = devsym__tape_of(draft);
    for (size_t i = 0; i < tape->entries.count; i++) {
        const devsym__step step = devsym__step_at(tape, i);
        if ((step.statement->roles & (DEVSYM__ROLE_SCRATCH | DEVSYM__ROLE_UNSHARED)) &&
            step.room_bytes > 0) {
            DEVSYM__TRY(devsym__index_add(&fields, step.field, i));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(&fields));
    DEVSYM__EACH(field, &fields) {
        const devsym__step step = devsym__step_at(tape, field->value);
        const uint32_t roles = step.statement->roles;
        const devsym__block block = {
            0, step.start, step.room_bytes, step.statement->alignment_bits,
            (roles & DEVSYM__ROLE_SCRATCH ? DEVSYM__BLOCK_SCRATCH : DEVSYM__BLOCK_UNSHARED) |
                (roles & DEVSYM__ROLE_KEPT ? DEVSYM__BLOCK_KEPT : 0) |
                (roles & DEVSYM__ROLE_WRITTEN ? DEVSYM__BLOCK_COMES_BACK : 0)};
        devsym__block *last = &draft->loners.items[draft->loners.count - 1].block;
        if (field > fields.items && field[-1].key == field->key && last->host == block.host) {
            last->size_bytes = devsym__max(last->size_bytes, block.size_bytes);
            last->alignment_bits = devsym__max(last->alignment_bits, block.alignment_bits);
        } else {
            DEVSYM__TRY(DEVSYM__PUSH(
                &draft->loners, (devsym__loner){.block = block, .entry = (uint32_t)field->value}));
        }
        tape->places.items[field->value].start = draft->loners.count - 1;
    }
    return DEVSYM_OK;
}

/* ---- The others ----------------------------------------------------------------------------- */

typedef struct {
    devsym__draft *draft;
    size_t firsts[DEVSYM__MAX_CHUNKS];
} lister;

/* A short string's view of itself lies in its own object, and so ties nothing. */
static inline bool is_target(uint32_t roles, const devsym__entry *entry) {
    return entry->start &&
           ((roles & (DEVSYM__ROLE_OWNS | DEVSYM__ROLE_ROOT | DEVSYM__ROLE_UNSHARED)) ==
                DEVSYM__ROLE_OWNS ||
            (roles & (DEVSYM__ROLE_VIEW | DEVSYM__ROLE_FIXED)) == DEVSYM__ROLE_VIEW);
}

static void count_chunk(void *argument, devsym__chunk chunk) {
    lister *self = argument;
    const devsym__tape *tape = devsym__tape_of(self->draft);
    size_t count = 0;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        count += is_target(devsym__roles_of(tape, i), &tape->entries.items[i]);
    }
    self->firsts[chunk.number] = count;
}

static inline devsym__target target_of(const devsym__draft *draft, size_t entry, devsym__step step,
                                       uint32_t roles) {
    const bool is_flexible = roles & DEVSYM__ROLE_FLEXIBLE, is_view = roles & DEVSYM__ROLE_VIEW;
    const devsym__range range = {step.start - is_flexible, step.room_bytes + is_flexible};
    /* No memory of the host has such an address, so the link refuses the view. */
    const uint64_t key = is_view && range.start > INT64_MAX ? 0 : 2 * range.start + !is_view;
    const uint8_t flags = (is_view                      ? DEVSYM__TARGET_VIEW
                           : meets_struct(draft, range) ? DEVSYM__TARGET_IN_STRUCT
                                                        : 0) |
                          (roles & DEVSYM__ROLE_KEPT ? DEVSYM__TARGET_KEPT : 0) |
                          (is_flexible ? DEVSYM__TARGET_FLEXIBLE : 0);
    return (devsym__target){key, (uint32_t)entry,
                            (uint16_t)devsym__min(range.size_bytes, DEVSYM__LARGE_TARGET),
                            is_flexible ? 0 : step.statement->alignment_bits, flags};
}

static void list_chunk(void *argument, devsym__chunk chunk) {
    lister *self = argument;
    /* Copies, which the stores cannot alias. */
    devsym__draft draft = *self->draft;
    devsym__loner only = draft.loners.items[0];
    draft.loners.items = &only;
    const devsym__tape tape = *devsym__tape_of(&draft);
    devsym__target *const first = draft.targets.items + self->firsts[chunk.number], *next = first;
    size_t first_field = devsym__root_above(&tape, chunk.begin)->entry + 2;
    memset(tape.places.items + chunk.begin, 0, (chunk.end - chunk.begin) * sizeof(devsym__place));
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const devsym__entry *entry = &tape.entries.items[i];
        const devsym__statement *statement = devsym__statement_of(&tape, i);
        const uint32_t roles = statement->roles;
        const uint32_t rare = DEVSYM__ROLE_ROOT | DEVSYM__ROLE_UNSHARED | DEVSYM__ROLE_KEPT |
                              DEVSYM__ROLE_FLEXIBLE | DEVSYM__ROLE_DETAILED;
        if ((roles & (DEVSYM__ROLE_OWNS | rare)) == DEVSYM__ROLE_OWNS && entry->start &&
            i != first_field) {
            *next++ = target_of(&draft, i,
                                (devsym__step){.statement = statement,
                                               .start = entry->start,
                                               .room_bytes = entry->size_bytes},
                                0);
        } else if (is_target(roles, entry)) {
            *next = target_of(&draft, i, devsym__step_at(&tape, i), roles);
            next++->flags |= i == first_field ? DEVSYM__TARGET_FIRST : 0;
        } else if (roles & DEVSYM__ROLE_ROOT) {
            first_field = i + 2;
        }
    }
    self->firsts[chunk.number] = (size_t)(next - first);
}

devsym_status devsym__sort_targets(devsym__draft *draft, devsym__workers *workers) {
    devsym__tape *tape = devsym__tape_of(draft);
    const size_t entry_count = tape->entries.count;
    DEVSYM__TRY(list_structs(draft, workers));
    DEVSYM__TRY(DEVSYM__RESERVE_ON(workers, &tape->places, entry_count));
    tape->places.count = entry_count;
    lister self = {draft, {0}};
    size_t count = entry_count;
    if (devsym__chunk_count(entry_count) > 1) {
        devsym__for_chunks(workers, entry_count, count_chunk, &self);
        count = devsym__sum_chunks(self.firsts, entry_count);
    }
    DEVSYM__TRY(DEVSYM__RESERVE(&draft->targets, count));
    devsym__for_chunks(workers, entry_count, list_chunk, &self);
    draft->targets.count = devsym__sum_chunks(self.firsts, entry_count);
    DEVSYM__TRY(DEVSYM__SORT_ON(workers, &draft->targets));
    return tape->roles & (DEVSYM__ROLE_SCRATCH | DEVSYM__ROLE_UNSHARED) ? list_private(draft)
                                                                        : DEVSYM_OK;
}
