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

typedef struct {
    devsym__engine *engine;
    devsym__symbols symbols;
    devsym__symbol_vector read; /* the globals whose structs were fetched */
    devsym__segments segments;
    DEVSYM__VECTOR(char) bytes;
    devsym__index recorded; /* the pointers in one struct: value -> offset */
    devsym__index moved;    /* keys only: the values that it has now, and had in no field */
    devsym__index lenders;  /* the start of each payload of the symbols -> its mapping */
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

static devsym_status list_moved(inquiry *self, size_t number) {
    DEVSYM__TRY(list_recorded(self, self->read.items[number]));
    self->moved.count = 0;
    DEVSYM__EACH(pointer, &self->recorded) {
        const uint64_t value = devsym__load_address(
            (uint64_t)self->bytes.items + self->segments.items[number].offset + pointer->value);
        DEVSYM__TRY(devsym__index_find(&self->recorded, value) && (value || !pointer->key)
                        ? DEVSYM_OK
                        : devsym__index_add(&self->moved, value, 0));
    }
    return DEVSYM_OK;
}

static bool holds(const devsym__payload *payload, uint64_t address) {
    return payload && address - payload->content.start <= payload->content.size_bytes;
}

/* What its pointers lead to is not known, so it borrows all of the lender's arrays. */
static devsym_status borrow(devsym__symbol *symbol, const devsym__mapping *lender) {
    DEVSYM__TRY(DEVSYM__RESERVE(&symbol->borrowed, lender->table.payloads.count));
    DEVSYM__EACH(item, &lender->table.payloads) {
        devsym__payload *payload = (devsym__payload *)item->value;
        if (payload && !payload->is_struct) {
            payload->references++;
            symbol->borrowed.items[symbol->borrowed.count++] = payload;
        }
    }
    return DEVSYM_OK;
}

/* An earlier loan that it no longer points into goes to the call's symbols, which may do so. */
static devsym_status review_loans(inquiry *self, devsym__symbol *symbol) {
    bool is_in_use = symbol->adopted != NULL;
    DEVSYM__EACH(payload, &symbol->borrowed) {
        DEVSYM__EACH(pointer, &self->moved) {
            is_in_use |= holds(*payload, pointer->key);
        }
    }
    if (!is_in_use) {
        DEVSYM__TRY(DEVSYM__APPEND(&self->symbols.items[0]->borrowed, symbol->borrowed.items,
                                   symbol->borrowed.count));
        symbol->borrowed.count = 0;
    }
    const uint64_t mark = ++self->engine->last_id;
    DEVSYM__EACH(pointer, &self->moved) {
        const devsym__pair *found = devsym__index_floor(&self->lenders, pointer->key);
        devsym__mapping *lender = found ? (devsym__mapping *)found->value : NULL;
        if (lender && lender->mark != mark &&
            holds(devsym__payload_at(&lender->table, found->key), pointer->key)) {
            lender->mark = mark;
            DEVSYM__TRY(borrow(symbol, lender));
        }
    }
    return DEVSYM_OK;
}

static bool is_readable(const devsym__symbol *symbol, uint32_t sizes) {
    return (symbol->element_sizes & sizes) && symbol->mapping && !symbol->is_stale &&
           !symbol->is_unloaded && symbol->root->symbol &&
           !devsym__has_shut_down(symbol->root->variable.global);
}

static devsym_status lend_to_others(inquiry *self, uint32_t sizes) {
    const uint64_t mark = ++self->engine->last_id;
    DEVSYM__EACH(symbol, &self->read) {
        devsym__mapping *mapping = (*symbol)->mapping;
        for (size_t i = 0; mapping->mark != mark && i < mapping->table.payloads.count; i++) {
            DEVSYM__TRY(devsym__index_add(&self->lenders, mapping->table.payloads.items[i].key,
                                          (uint64_t)mapping));
        }
        (*symbol)->mark = mapping->mark = mark;
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->lenders));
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

static devsym_status inquire(inquiry *self, uint32_t sizes) {
    for (size_t i = 0; i < self->symbols.count; i++) {
        devsym__symbol *symbol = self->symbols.items[i];
        if (is_readable(symbol, sizes)) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->read, symbol));
        }
    }
    if (self->read.count > 0) {
        DEVSYM__TRY(fetch_structs(self));
    }
    for (size_t i = 0; i < self->read.count; i++) {
        DEVSYM__TRY(list_moved(self, i));
        if (self->moved.count > 0) {
            return lend_to_others(self, sizes);
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__lend_exchanged(devsym__engine *engine, devsym__symbols symbols) {
    const uint32_t sizes = engine->pointing_globals ? find_exchangeable(engine, symbols) : 0;
    if (!sizes) {
        return DEVSYM_OK;
    }
    /* The statistics count the user's data only. */
    const uint64_t downloaded_bytes = engine->device.downloaded_bytes;
    inquiry self = {.engine = engine, .symbols = symbols};
    const devsym_status status = inquire(&self, sizes);
    engine->device.downloaded_bytes = downloaded_bytes;
    free(self.read.items);
    free(self.segments.items);
    devsym__discard(self.bytes.items);
    free(self.recorded.items);
    free(self.moved.items);
    free(self.lenders.items);
    return status;
}
