/* A kernel may exchange the arrays of two globals, and the library learns of that only in a
 * download of both. A blocking upload or release of just one would overwrite or free what the other
 * now uses. So it looks at its own struct first. If a pointer there has changed, each other global
 * that now points into its memory borrows that, and the upload takes new memory. */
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

/* Payloads that may lead to each other, and so are lent together. */
typedef struct {
    size_t first, end;              /* in `offered` */
    const devsym__symbol *borrower; /* the latest */
} lot;

typedef struct {
    devsym__engine *engine;
    devsym__symbols symbols;
    devsym__symbol_vector read; /* the globals whose structs were fetched */
    devsym__segments segments;
    DEVSYM__VECTOR(char) bytes;
    devsym__index recorded;   /* the pointers in one struct: value -> offset */
    devsym__index moved;      /* keys only: the values that it has now, and had in no field */
    devsym__payloads offered; /* all that the symbols have; these are no references */
    DEVSYM__VECTOR(lot) lots;
    devsym__intervals lot_numbers; /* by device memory */
} inquiry;

static devsym_status fetch_structs(inquiry *self) {
    self->segments.count = self->bytes.count = 0;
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

static bool holds(const devsym__payload *payload, uint64_t address) {
    return address - payload->content.start <= payload->content.size_bytes;
}

static devsym_status list_moved(inquiry *self, size_t number) {
    const devsym__symbol *symbol = self->read.items[number];
    const uint64_t fetched = (uint64_t)self->bytes.items + self->segments.items[number].offset;
    self->moved.count = 0;
    if (symbol->adopted) {
        /* Its only pointer is its first field. */
        const uint64_t value = devsym__load_address(fetched);
        return holds(symbol->borrowed.items[0], value) ? DEVSYM_OK
                                                       : devsym__index_add(&self->moved, value, 0);
    }
    DEVSYM__TRY(list_recorded(self, symbol));
    DEVSYM__EACH(pointer, &self->recorded) {
        const uint64_t value = devsym__load_address(fetched + pointer->value);
        if (!devsym__index_find(&self->recorded, value) || (!value && pointer->key)) {
            DEVSYM__TRY(devsym__index_add(&self->moved, value, 0));
        }
    }
    return DEVSYM_OK;
}

/* Makes a lot of the payloads that have been offered since the last one. */
static devsym_status end_lot(inquiry *self) {
    const lot added = {self->lots.count > 0 ? self->lots.items[self->lots.count - 1].end : 0,
                       self->offered.count, NULL};
    for (size_t i = added.first; i < added.end; i++) {
        const devsym__range content = self->offered.items[i]->content;
        /* A pointer may be just past its array. */
        DEVSYM__TRY(devsym__add_interval(&self->lot_numbers, content.start, content.size_bytes + 1,
                                         (uint32_t)self->lots.count));
    }
    return DEVSYM__PUSH(&self->lots, added);
}

/* A symbol's own arrays are one lot, and what it has adopted or borrowed is another. */
static devsym_status offer(inquiry *self, devsym__symbol *symbol, uint64_t mark) {
    devsym__mapping *mapping = symbol->mapping;
    for (size_t i = 0; mapping->mark != mark && i < mapping->table.payloads.count; i++) {
        devsym__payload *payload = (devsym__payload *)mapping->table.payloads.items[i].value;
        if (payload && !payload->is_struct) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->offered, payload));
        }
    }
    symbol->mark = mapping->mark = mark;
    DEVSYM__TRY(end_lot(self));
    DEVSYM__TRY(DEVSYM__APPEND(&self->offered, symbol->borrowed.items, symbol->borrowed.count));
    return end_lot(self);
}

static devsym_status borrow(const inquiry *self, devsym__symbol *symbol, lot *wanted) {
    for (size_t i = wanted->first; wanted->borrower != symbol && i < wanted->end; i++) {
        DEVSYM__TRY(DEVSYM__PUSH(&symbol->borrowed, self->offered.items[i]));
        self->offered.items[i]->references++;
    }
    wanted->borrower = symbol;
    return DEVSYM_OK;
}

/* An earlier loan that it no longer points into goes to the call's symbols, which may do so. */
static devsym_status review_loans(inquiry *self, devsym__symbol *symbol) {
    const size_t own_count = symbol->adopted ? 1 : 0;
    bool is_in_use = false;
    for (size_t i = own_count; i < symbol->borrowed.count; i++) {
        DEVSYM__EACH(pointer, &self->moved) {
            is_in_use |= holds(symbol->borrowed.items[i], pointer->key);
        }
    }
    if (!is_in_use && symbol->borrowed.count > own_count) {
        DEVSYM__TRY(DEVSYM__APPEND(&self->symbols.items[0]->borrowed,
                                   symbol->borrowed.items + own_count,
                                   symbol->borrowed.count - own_count));
        symbol->borrowed.count = own_count;
    }
    DEVSYM__EACH(pointer, &self->moved) {
        DEVSYM__EACH_MEETING(hit, &self->lot_numbers, pointer->key, 1) {
            DEVSYM__TRY(borrow(self, symbol, &self->lots.items[hit->value]));
        }
    }
    return DEVSYM_OK;
}

static bool is_readable(const devsym__symbol *symbol, uint32_t sizes) {
    return (symbol->element_sizes & sizes) && symbol->root->symbol && devsym__is_sound(symbol);
}

static devsym_status lend_to_others(inquiry *self, uint32_t sizes) {
    const uint64_t mark = ++self->engine->last_id;
    DEVSYM__EACH(symbol, &self->read) {
        DEVSYM__TRY(offer(self, *symbol, mark));
    }
    DEVSYM__TRY(devsym__seal_intervals(&self->lot_numbers, self->engine->workers));
    self->read.count = 0;
    for (devsym__symbol *other = self->engine->pointing_globals; other; other = other->next) {
        if (other->mark != mark && is_readable(other, sizes)) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->read, other));
        }
    }
    /* Other streams may be writing these globals. A kernel that gave one of them our memory has
     * finished, so any value that such a write leaves will do. */
    __tsan_ignore_thread_begin();
    const devsym_status status = self->read.count > 0 ? fetch_structs(self) : DEVSYM_OK;
    __tsan_ignore_thread_end();
    DEVSYM__TRY(status);
    for (size_t i = 0; i < self->read.count; i++) {
        DEVSYM__TRY(list_moved(self, i));
        DEVSYM__TRY(review_loans(self, self->read.items[i]));
    }
    return DEVSYM_OK;
}

devsym_status devsym__lend_exchanged(devsym__engine *engine, devsym__symbols symbols) {
    const uint32_t sizes = engine->pointing_globals ? find_exchangeable(engine, symbols) : 0;
    if (!sizes) {
        return DEVSYM_OK;
    }
    inquiry self = {.engine = engine, .symbols = symbols};
    DEVSYM__SCOPE(&self.read, &self.segments, &self.bytes, &self.recorded, &self.moved,
                  &self.offered, &self.lots, &self.lot_numbers);
    DEVSYM__UNCOUNTED(&engine->device);
    for (size_t i = 0; i < self.symbols.count; i++) {
        devsym__symbol *symbol = self.symbols.items[i];
        if (is_readable(symbol, sizes)) {
            DEVSYM__TRY(DEVSYM__PUSH(&self.read, symbol));
        }
    }
    if (self.read.count > 0) {
        DEVSYM__TRY(fetch_structs(&self));
    }
    for (size_t i = 0; i < self.read.count; i++) {
        DEVSYM__TRY(list_moved(&self, i));
        if (self.moved.count > 0) {
            return lend_to_others(&self, sizes);
        }
    }
    return DEVSYM_OK;
}
