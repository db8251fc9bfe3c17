/* A kernel may exchange the arrays of two globals, and the library learns of that only in a
 * download of both. A blocking upload or release of just one would overwrite or free what the other
 * now uses. So it looks at its own struct first. If a pointer there has changed, and another global
 * now points into its memory, that memory becomes a loan, and the upload takes new memory.
 *
 * A loan belongs to the engine, since kernels may pass it on. It ends when no global points into
 * it.
 */
#include "transfer/transfer.h"

#include <utlist.h>

#ifdef __SANITIZE_THREAD__
void __tsan_ignore_thread_begin(void), __tsan_ignore_thread_end(void);
#else
#define __tsan_ignore_thread_begin() ((void)0) // NOLINT(bugprone-reserved-identifier)
#define __tsan_ignore_thread_end() ((void)0)   // NOLINT(bugprone-reserved-identifier)
#endif

void devsym__note_pointers(devsym__engine *engine, devsym__symbol *symbol, uint32_t element_sizes) {
    if (symbol->element_sizes && !element_sizes) {
        DL_DELETE(engine->pointing_globals, symbol); // NOLINT(clang-analyzer-core.NullDereference)
    } else if (element_sizes && !symbol->element_sizes) {
        DL_APPEND(engine->pointing_globals, symbol);
    }
    for (uint32_t bits = element_sizes ^ symbol->element_sizes; bits; bits &= bits - 1) {
        const int bit = __builtin_ctz(bits);
        engine->element_size_counts[bit] += element_sizes >> bit & 1 ? 1 : -(size_t)1;
    }
    symbol->element_sizes = element_sizes;
}

/* The sizes of the elements that both one of the symbols and another global point to. */
static uint32_t find_exchangeable(devsym__engine *engine, devsym__symbols symbols) {
    size_t counts[32] = {0};
    uint32_t own = 0, sizes = 0;
    for (size_t i = 0; i < symbols.count; i++) {
        own |= symbols.items[i]->element_sizes;
        for (uint32_t bits = symbols.items[i]->element_sizes; bits; bits &= bits - 1) {
            counts[__builtin_ctz(bits)]++;
        }
    }
    for (; own; own &= own - 1) {
        const int bit = __builtin_ctz(own);
        sizes |= (uint32_t)(counts[bit] < engine->element_size_counts[bit]) << bit;
    }
    return sizes;
}

typedef struct {
    devsym__engine *engine;
    devsym__symbol_vector read; /* the globals whose structs were fetched */
    devsym__segments segments;
    DEVSYM__VECTOR(char) bytes;
    devsym__index recorded; /* the pointers in one struct: value -> offset */
    devsym__index moved; /* keys only: the values that the structs have now, and had in no field */
} inquiry;

static void inquiry_destroy(inquiry *self) {
    DEVSYM__SCOPE(&self->read, &self->segments, &self->bytes, &self->recorded, &self->moved);
}

static devsym_status fetch_structs(inquiry *self) {
    DEVSYM__EACH(symbol, &self->read) {
        const devsym__payload *root = (*symbol)->root;
        DEVSYM__TRY(DEVSYM__PUSH(&self->segments,
                                 devsym__segment_of(root, self->bytes.count, root->content)));
        DEVSYM__TRY(DEVSYM__RESERVE(&self->bytes, devsym__align(root->content.size_bytes, 16)));
        self->bytes.count += devsym__align(root->content.size_bytes, 16);
    }
    return devsym__move_segments(self->engine, DEVSYM__DOWN, &self->segments, self->bytes.count,
                                 self->bytes.items, NULL);
}

static devsym_status list_recorded(inquiry *self, const devsym__symbol *symbol) {
    const devsym__mapping *mapping = symbol->mapping;
    const devsym__block own = {symbol->root->content.start, 0, symbol->root->content.size_bytes, 0,
                               0};
    self->recorded.count = 0;
    if (symbol->sent.payload) {
        return devsym__index_add(&self->recorded, symbol->sent.pointer, 0);
    }
    if (mapping->has_records) {
        DEVSYM__EACH_RECORD_IN(record, &mapping->table.records, &own) {
            if (record->roles & DEVSYM__ROLE_POINTER) {
                DEVSYM__TRY(devsym__index_add(&self->recorded, record->value,
                                              record->address - own.device));
            }
        }
        return DEVSYM__SORT(&self->recorded);
    }
    const devsym__patches *patches = &mapping->uploaded.patches;
    for (size_t i = devsym__first_patch(patches, &mapping->uploaded.tape, own.device);
         i < patches->count; i++) {
        const uint64_t offset = devsym__address_of_patch(patches->items[i]) - own.device;
        const unsigned kind = devsym__kind_of_patch(patches->items[i]);
        if (offset >= own.size_bytes) {
            break;
        }
        if (kind == DEVSYM__PATCH_WORD || kind == DEVSYM__PATCH_SCRATCH) {
            DEVSYM__TRY(devsym__index_add(&self->recorded, patches->items[i].value, offset));
        }
    }
    return DEVSYM__SORT(&self->recorded);
}

static devsym_status list_moved(inquiry *self) {
    DEVSYM__UNCOUNTED(&self->engine->device);
    if (self->read.count > 0) {
        DEVSYM__TRY(fetch_structs(self));
    }
    for (size_t i = 0; i < self->read.count; i++) {
        const uint64_t fetched = (uint64_t)self->bytes.items + self->segments.items[i].offset;
        DEVSYM__TRY(list_recorded(self, self->read.items[i]));
        DEVSYM__EACH(pointer, &self->recorded) {
            const uint64_t value = devsym__load_address(fetched + pointer->value);
            if (!devsym__index_find(&self->recorded, value) || (!value && pointer->key)) {
                DEVSYM__TRY(devsym__index_add(&self->moved, value, 0));
            }
        }
    }
    return DEVSYM_OK;
}

static bool is_readable(const devsym__symbol *symbol) {
    return symbol->root->symbol && devsym__is_sound(symbol);
}

/* ---- Ending loans --------------------------------------------------------------------------- */

/* Scratch outlives uploads, so each of them lends it again. Its first loan is enough. And memory
 * that merely ends at an address gives way to memory that holds it, as neighbouring tensors need.
 */
static bool is_needed(const devsym__intervals *lent, const devsym__interval *own,
                      uint64_t address) {
    DEVSYM__EACH_MEETING(other, lent, address, 1) {
        if ((other->start == own->start && other->end == own->end && other->value < own->value) ||
            (own->end - 1 == address && other->end - 1 > address)) {
            return false;
        }
    }
    return true;
}

/* Goes by the globals that do not have this mark. */
static devsym_status find_used(devsym__engine *engine, uint64_t mark, bool *is_used) {
    DEVSYM__SCOPED_BY(inquiry_destroy) inquiry self = {.engine = engine};
    DEVSYM__SCOPED devsym__intervals lent = {0};
    for (uint32_t i = 0; i < engine->loans.count; i++) {
        DEVSYM__EACH(payload, &engine->loans.items[i]) {
            /* A pointer may be just past its array. */
            const devsym__range content = (*payload)->content;
            DEVSYM__TRY(devsym__add_interval(&lent, content.start, content.size_bytes + 1, i));
        }
    }
    DEVSYM__TRY(devsym__seal_intervals(&lent, engine->workers));
    for (devsym__symbol *other = engine->pointing_globals; other; other = other->next) {
        if (other->mark != mark && is_readable(other)) {
            DEVSYM__TRY(DEVSYM__PUSH(&self.read, other));
        }
    }
    /* Other streams may be writing these globals. A kernel that gave one of them our memory has
     * finished, so any value that such a write leaves will do. */
    __tsan_ignore_thread_begin();
    const devsym_status status = list_moved(&self);
    __tsan_ignore_thread_end();
    DEVSYM__TRY(status);
    DEVSYM__EACH(pointer, &self.moved) {
        DEVSYM__EACH_MEETING(hit, &lent, pointer->key, 1) {
            is_used[hit->value] |= is_needed(&lent, hit, pointer->key);
        }
    }
    return DEVSYM_OK;
}

/* Ends the loans from `first` on, but for those that are used. `is_used` may be NULL. */
static void end_loans(devsym__engine *engine, size_t first, const bool *is_used) {
    size_t count = first;
    for (size_t i = first; i < engine->loans.count; i++) {
        if (is_used && is_used[i]) {
            engine->loans.items[count++] = engine->loans.items[i];
        } else {
            devsym__drop_payloads(&engine->pool, &engine->loans.items[i]);
        }
    }
    engine->loans.count = count;
    if (count == 0) {
        DEVSYM__CLEAR(&engine->loans);
    }
}

static devsym_status end_unused(devsym__engine *engine, size_t first, uint64_t mark) {
    DEVSYM__SCOPED bool *is_used = devsym__allocate_zeroed(engine->loans.count, sizeof(bool));
    DEVSYM__TRY(DEVSYM__NEED(is_used));
    DEVSYM__TRY(find_used(engine, mark, is_used));
    end_loans(engine, first, is_used);
    return DEVSYM_OK;
}

void devsym__recall_loans(devsym__engine *engine) {
    if (engine->loans.count > 0 && engine->may_have_idle_loans) {
        DEVSYM__QUIETLY(engine->may_have_idle_loans =
                            end_unused(engine, 0, ++engine->last_id) != DEVSYM_OK);
    }
}

void devsym__forget_pointers(devsym__engine *engine, devsym__symbol *symbol) {
    engine->may_have_idle_loans |= symbol->element_sizes != 0;
    devsym__note_pointers(engine, symbol, 0);
    if (!engine->pointing_globals && engine->loans.items) {
        end_loans(engine, 0, NULL);
    }
}

/* ---- Lending -------------------------------------------------------------------------------- */

static devsym_status lend(devsym__payloads *loan, devsym__payload *payload) {
    if (payload && !payload->is_struct) {
        DEVSYM__TRY(DEVSYM__PUSH(loan, payload));
        payload->references++;
    }
    return DEVSYM_OK;
}

/* A mapping's payloads may lead to each other, and so are one loan. What a symbol has adopted is
 * another. */
static devsym_status offer(devsym__engine *engine, devsym__symbol *symbol, uint64_t mark) {
    devsym__mapping *mapping = symbol->mapping;
    DEVSYM__TRY(DEVSYM__RESERVE(&engine->loans, 2));
    devsym__payloads *loans =
        memset(engine->loans.items + engine->loans.count, 0, 2 * sizeof *loans);
    engine->loans.count += 2;
    for (size_t i = 0; mapping->mark != mark && i < mapping->table.payloads.count; i++) {
        DEVSYM__TRY(lend(&loans[0], (devsym__payload *)mapping->table.payloads.items[i].value));
    }
    symbol->mark = mapping->mark = mark;
    return lend(&loans[1], symbol->sent.payload);
}

static devsym_status lend_to_others(devsym__engine *engine, const devsym__symbol_vector *lenders) {
    const uint64_t mark = ++engine->last_id;
    const size_t first = engine->loans.count;
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; status == DEVSYM_OK && i < lenders->count; i++) {
        status = offer(engine, lenders->items[i], mark);
    }
    status = status == DEVSYM_OK ? end_unused(engine, first, mark) : status;
    if (status != DEVSYM_OK) {
        end_loans(engine, first, NULL);
    }
    /* The call may be about to overwrite the last pointer into an earlier loan. */
    engine->may_have_idle_loans |= first > 0;
    return status;
}

devsym_status devsym__lend_exchanged(devsym__engine *engine, devsym__symbols symbols) {
    const uint32_t sizes = engine->loans.count > 0    ? UINT32_MAX
                           : engine->pointing_globals ? find_exchangeable(engine, symbols)
                                                      : 0;
    if (!sizes) {
        return DEVSYM_OK;
    }
    DEVSYM__SCOPED_BY(inquiry_destroy) inquiry self = {.engine = engine};
    bool was_revised = false;
    DEVSYM__EACH(symbol, &symbols) {
        if (((*symbol)->element_sizes & sizes) && is_readable(*symbol)) {
            DEVSYM__TRY(DEVSYM__PUSH(&self.read, *symbol));
            was_revised |= (*symbol)->was_revised;
        }
    }
    DEVSYM__TRY(list_moved(&self));
    return was_revised || self.moved.count > 0 ? lend_to_others(engine, &self.read) : DEVSYM_OK;
}
