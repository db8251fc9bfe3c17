/* A kernel may exchange the arrays of two globals, and the library learns of that only in a
 * download of both. A blocking upload or release of just one would overwrite or free what the other
 * now uses. So it looks at its own struct first. If a pointer there has changed, and another global
 * now points into its memory, that memory becomes a loan, and the upload takes new memory.
 *
 * Kernels may pass a loan on, so a blocking call on one of its holders looks for them anew. It ends
 * when the last has been uploaded, restored or released. */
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

uint32_t devsym__find_exchangeable(devsym__engine *engine, devsym__symbols symbols) {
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
    devsym__symbol *symbol;
    bool is_by_scratch; /* whose pointer outlives an upload */
} holder;

typedef DEVSYM__VECTOR(holder) holders;

typedef struct devsym__loan {
    devsym__payloads payloads;
    holders holders;
} loan;

/* A value that a struct has now, and had in no field. */
typedef struct {
    uint64_t value;
    holder holder;
} moved_pointer;

typedef struct {
    devsym__engine *engine;
    devsym__symbol_vector read; /* the globals whose structs were fetched */
    devsym__segments segments;
    DEVSYM__VECTOR(char) bytes;
    devsym__index
        recorded; /* one struct's pointers: value -> twice the offset, plus 1 for scratch */
    DEVSYM__VECTOR(moved_pointer) moved;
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
                                              2 * (record->address - own.device) +
                                                  ((record->roles & DEVSYM__ROLE_SCRATCH) != 0)));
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
            DEVSYM__TRY(devsym__index_add(&self->recorded, patches->items[i].value,
                                          2 * offset + (kind == DEVSYM__PATCH_SCRATCH)));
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
            const uint64_t value = devsym__load_address(fetched + pointer->value / 2);
            if (!devsym__index_find(&self->recorded, value) || (!value && pointer->key)) {
                DEVSYM__TRY(DEVSYM__PUSH(
                    &self->moved,
                    (moved_pointer){value, {self->read.items[i], pointer->value % 2}}));
            }
        }
    }
    return DEVSYM_OK;
}

static bool is_readable(const devsym__symbol *symbol) {
    return symbol->root->symbol && devsym__is_sound(symbol);
}

/* ---- Holders -------------------------------------------------------------------------------- */

/* Ends the loans that have no holder. */
static void end_loans(devsym__engine *engine, devsym__payloads *leftovers) {
    size_t count = 0;
    DEVSYM__EACH(own, &engine->loans) {
        if (own->holders.count > 0) {
            engine->loans.items[count++] = *own;
            continue;
        }
        DEVSYM__EACH(payload, &own->payloads) {
            devsym__leave_over(engine, *payload, leftovers);
        }
        DEVSYM__CLEAR(&own->payloads);
        DEVSYM__CLEAR(&own->holders);
    }
    engine->loans.count = count;
    if (count == 0) {
        DEVSYM__CLEAR(&engine->loans);
    }
}

void devsym__return_loans(devsym__engine *engine, devsym__symbol *symbol, bool keeps_scratch,
                          devsym__payloads *leftovers) {
    if (symbol->loan_count == 0) {
        return;
    }
    DEVSYM__EACH(own, &engine->loans) {
        size_t count = 0;
        DEVSYM__EACH(one, &own->holders) {
            const bool leaves = one->symbol == symbol && !(keeps_scratch && one->is_by_scratch);
            own->holders.items[count] = *one;
            count += !leaves;
            symbol->loan_count -= leaves;
        }
        own->holders.count = count;
    }
    end_loans(engine, leftovers);
}

size_t devsym__count_lent(const devsym__engine *engine) {
    size_t count = 0;
    DEVSYM__EACH(own, &engine->loans) {
        count += own->payloads.count;
    }
    return count;
}

void devsym__swap_loans(devsym__engine *engine, devsym__symbol *first, devsym__symbol *second) {
    DEVSYM__EXCHANGE(&first->may_have_lent, &second->may_have_lent);
    DEVSYM__EXCHANGE(&first->loan_count, &second->loan_count);
    DEVSYM__EACH(own, &engine->loans) {
        DEVSYM__EACH(one, &own->holders) {
            one->symbol = one->symbol == first    ? second
                          : one->symbol == second ? first
                                                  : one->symbol;
        }
    }
}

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

/* Lists for each loan the structs that point into it. The loans from `first` on are the call's own
 * memory, and its symbols have `mark`. */
static devsym_status find_holders(const inquiry *self, size_t first, uint64_t mark,
                                  holders *found) {
    DEVSYM__SCOPED devsym__intervals lent = {0};
    for (uint32_t i = 0; i < self->engine->loans.count; i++) {
        DEVSYM__EACH(payload, &self->engine->loans.items[i].payloads) {
            /* A pointer may be just past its array. */
            const devsym__range content = (*payload)->content;
            DEVSYM__TRY(devsym__add_interval(&lent, content.start, content.size_bytes + 1, i));
        }
    }
    DEVSYM__TRY(devsym__seal_intervals(&lent, self->engine->workers));
    DEVSYM__EACH(pointer, &self->moved) {
        DEVSYM__EACH_MEETING(hit, &lent, pointer->value, 1) {
            if ((hit->value < first || pointer->holder.symbol->mark != mark) &&
                is_needed(&lent, hit, pointer->value)) {
                DEVSYM__TRY(DEVSYM__PUSH(&found[hit->value], pointer->holder));
            }
        }
    }
    return DEVSYM_OK;
}

/* Whether a symbol has described pointers outside its struct, where no inquiry looks. */
static bool has_deep_pointers(const devsym__symbol *symbol) {
    const devsym__mapping *mapping = symbol->mapping;
    const devsym__records *records = &mapping->table.records;
    const devsym__patches *patches = &mapping->uploaded.patches;
    const size_t count = mapping->has_records ? records->count : patches->count;
    bool has_any = false;
    for (size_t i = 0; !has_any && i < count; i++) {
        const uint64_t field = mapping->has_records ? records->items[i].address
                                                    : devsym__address_of_patch(patches->items[i]);
        has_any = !devsym__payload_at(&mapping->table, field)->is_struct;
    }
    return has_any;
}

/* A loan that no struct points into keeps its holders, which may have put the pointer elsewhere.
 * But one that has just taken other memory, and has no such place, has dropped it. */
static void set_holders(loan *own, holders *found, uint64_t mark, uint64_t taker_mark) {
    size_t count = 0;
    DEVSYM__EACH(one, &own->holders) {
        const bool leaves = found->count > 0 ||
                            (one->symbol->mark == taker_mark && !has_deep_pointers(one->symbol));
        one->symbol->loan_count -= leaves;
        one->is_by_scratch &= one->symbol->mark != mark;
        own->holders.items[count] = *one;
        count += !leaves;
    }
    own->holders.count = count;
    DEVSYM__EACH(one, found) {
        one->symbol->loan_count++;
    }
    if (found->count > 0) {
        DEVSYM__EXCHANGE(&own->holders, found);
    }
}

/* ---- Lending -------------------------------------------------------------------------------- */

static devsym_status lend(loan *own, devsym__payload *payload) {
    if (payload && !payload->is_struct) {
        DEVSYM__TRY(DEVSYM__PUSH(&own->payloads, payload));
        payload->references++;
    }
    return DEVSYM_OK;
}

/* A mapping's payloads may lead to each other, and so are one loan. What a symbol has adopted is
 * another. */
static devsym_status offer(devsym__engine *engine, devsym__symbol *symbol, uint64_t mark) {
    devsym__mapping *mapping = symbol->mapping;
    DEVSYM__TRY(DEVSYM__RESERVE(&engine->loans, 2));
    loan *loans = memset(engine->loans.items + engine->loans.count, 0, 2 * sizeof *loans);
    engine->loans.count += 2;
    for (size_t i = 0; mapping->mark != mark && i < mapping->table.payloads.count; i++) {
        DEVSYM__TRY(lend(&loans[0], (devsym__payload *)mapping->table.payloads.items[i].value));
    }
    symbol->mark = mapping->mark = mark;
    return lend(&loans[1], symbol->sent.payload);
}

/* The inquiry has read the call's own symbols. */
static devsym_status lend_to_others(inquiry *self) {
    devsym__engine *engine = self->engine;
    const uint64_t mark = ++engine->last_id;
    const size_t first = engine->loans.count;
    DEVSYM__EACH(symbol, &self->read) {
        DEVSYM__TRY(offer(engine, *symbol, mark));
    }
    self->read.count = self->segments.count = self->bytes.count = 0;
    for (devsym__symbol *other = engine->pointing_globals; other; other = other->next) {
        if (other->mark != mark && is_readable(other)) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->read, other));
        }
    }
    /* Other streams may be writing these globals. A kernel that gave one of them our memory has
     * finished, and a holder that this misses is found by the call on one that it names. */
    __tsan_ignore_thread_begin();
    devsym_status status = list_moved(self);
    __tsan_ignore_thread_end();
    DEVSYM__TRY(status);
    DEVSYM__SCOPED holders *found = devsym__allocate_zeroed(engine->loans.count, sizeof *found);
    DEVSYM__TRY(DEVSYM__NEED(found));
    status = find_holders(self, first, mark, found);
    const uint64_t taker_mark = ++engine->last_id;
    for (size_t i = first; i < engine->loans.count; i++) {
        DEVSYM__EACH(one, &found[i]) {
            one->symbol->mark = taker_mark;
        }
    }
    for (size_t i = 0; i < engine->loans.count; i++) {
        if (status == DEVSYM_OK) {
            set_holders(&engine->loans.items[i], &found[i], mark, taker_mark);
        }
        free(found[i].items);
    }
    return status;
}

devsym_status devsym__lend_exchanged(devsym__engine *engine, devsym__symbols symbols) {
    const uint32_t sizes = engine->loans.count > 0    ? UINT32_MAX
                           : engine->pointing_globals ? devsym__find_exchangeable(engine, symbols)
                                                      : 0;
    if (!sizes) {
        return DEVSYM_OK;
    }
    DEVSYM__SCOPED_BY(inquiry_destroy) inquiry self = {.engine = engine};
    bool is_involved = false;
    DEVSYM__EACH(symbol, &symbols) {
        if ((((*symbol)->element_sizes & sizes) || (*symbol)->loan_count > 0) &&
            is_readable(*symbol)) {
            DEVSYM__TRY(DEVSYM__PUSH(&self.read, *symbol));
            is_involved |= (*symbol)->may_have_lent || (*symbol)->loan_count > 0;
        }
    }
    DEVSYM__TRY(list_moved(&self));
    if (!is_involved && self.moved.count == 0) {
        return DEVSYM_OK;
    }
    const devsym_status status = lend_to_others(&self);
    end_loans(engine, NULL);
    return status;
}
