/* Turns a directory into a table over fresh memory, and fills that from the stream. */
#include "base/chunks.h"
#include "snapshot/data.h"
#include "snapshot/inputs.h"
#include "snapshot/restore.h"
#include "transfer/housing.h"

#include <inttypes.h>

enum {
    RECENT_CODES = 61
};

typedef struct {
    devsym__restorer *restorer;
    /* For each payload record, the number of its block, or DEVSYM__NO_NUMBER if it is not wanted.
     * Blocks are in the directory's order until the table is sealed. */
    uint32_t *numbers;
    uint64_t *devices, *offsets; /* by block; the latter in the image */
    devsym__index payloads;
    devsym__data data;
    struct {
        int64_t offset; /* of a pointer record */
        devsym__code_word code;
    } recent_codes[RECENT_CODES];
    size_t next_payload; /* the first whose bytes have not begun to arrive */
} loader;

static const devsym__pointer_record *pointers_of(const devsym__restorer *restorer, size_t symbol,
                                                 size_t *count) {
    const devsym__chosen *chosen = &restorer->chosen.items[symbol];
    *count = restorer->directory.symbols.items[chosen->record].pointer_count;
    return *count ? restorer->directory.pointers.items + chosen->first_pointer : NULL;
}

/* ---- Blocks --------------------------------------------------------------------------------- */

static devsym_status check_struct(const devsym__symbol *symbol, uint64_t size_bytes) {
    if (size_bytes != symbol->root->content.size_bytes && devsym__is_global(symbol)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                            "with its flexible member the struct has %" PRIu64
                            " bytes, and the global has no room; use devsym_register_object",
                            size_bytes);
    }
    return DEVSYM_OK;
}

static devsym_status find_wanted(const loader *self) {
    const devsym__restorer *restorer = self->restorer;
    const devsym__directory *directory = &restorer->directory;
    for (size_t i = 0; i < restorer->symbols.count; i++) {
        const uint32_t record = restorer->chosen.items[i].record;
        const devsym__symbol *symbol = restorer->symbols.items[i];
        DEVSYM__TRY(devsym__blame(
            check_struct(symbol, directory->payloads.items[record].size_bytes), symbol->name));
        self->numbers[record] = 0;
    }
    for (size_t i = 0, count; i < restorer->symbols.count; i++) {
        const devsym__pointer_record *pointers = pointers_of(restorer, i, &count);
        for (size_t j = 0; j < count; j++) {
            const uint32_t target = pointers[j].target;
            if (target == DEVSYM__CODE_TARGET) {
                continue;
            }
            if (target < directory->symbols.count && self->numbers[target] == DEVSYM__NO_NUMBER) {
                devsym__set_cause(
                    "it points into \"%s\"; restore the two together",
                    devsym__name_in(directory, directory->symbols.items[target].name));
                return devsym__blame(DEVSYM_ERROR_ARGUMENT, restorer->symbols.items[i]->name);
            }
            self->numbers[target] = 0;
        }
    }
    return DEVSYM_OK;
}

/* Its address is only its phase so far. A snapshot has the least alignment that its elements need.
 */
static devsym__block block_of(const devsym__payload_record *record) {
    unsigned alignment_bits = __builtin_ctz(record->alignment);
    const uint32_t phase = devsym__align_block((devsym__range){record->phase, record->size_bytes},
                                               0, true, &alignment_bits);
    return (devsym__block){
        phase, 0, record->size_bytes, alignment_bits,
        record->flags & DEVSYM__RECORD_SCRATCH ? DEVSYM__BLOCK_SCRATCH | DEVSYM__BLOCK_KEPT : 0};
}

static devsym_status list_blocks(loader *self) {
    devsym__restorer *restorer = self->restorer;
    const devsym__directory *directory = &restorer->directory;
    devsym__blocks *blocks = &restorer->loaded.blocks;
    DEVSYM__TRY(DEVSYM__RESERVE(blocks, directory->payloads.count));
    DEVSYM__TRY(DEVSYM__RESERVE(&self->data.parts, directory->payloads.count));
    for (size_t i = 0; i < directory->payloads.count; i++) {
        if (self->numbers[i] != DEVSYM__NO_NUMBER) {
            self->numbers[i] = (uint32_t)blocks->count;
            DEVSYM__TRY(DEVSYM__PUSH(blocks, block_of(&directory->payloads.items[i])));
        }
    }
    for (size_t i = 0; i < restorer->symbols.count; i++) {
        const devsym__symbol *symbol = restorer->symbols.items[i];
        blocks->items[i] =
            (devsym__block){0, symbol->host, blocks->items[i].size_bytes,
                            __builtin_ctzll(symbol->type->alignment), DEVSYM__BLOCK_ROOT};
    }
    self->devices = devsym__allocate_zeroed(2 * blocks->count, sizeof *self->devices);
    DEVSYM__TRY(DEVSYM__NEED(self->devices));
    self->offsets = self->devices + blocks->count;
    DEVSYM__TRY(devsym__house_blocks(restorer->engine, blocks, self->devices, &restorer->fresh));
    DEVSYM__TRY(devsym__index_payloads(&restorer->fresh, &self->payloads));
    for (size_t i = 0, hint = 0; i < blocks->count; i++) {
        devsym__block *block = &blocks->items[i];
        block->device = self->devices[i];
        const devsym__pair payload =
            self->payloads.items[DEVSYM__SEEK(&self->payloads, block->device, &hint) - 1];
        DEVSYM__TRY(devsym__add_part(&self->data, (const devsym__payload *)payload.value,
                                     devsym__range_of_block(block), &self->offsets[i]));
    }
    for (size_t i = 0; i < restorer->symbols.count; i++) {
        restorer->chosen.items[i].stand_in = self->devices[i];
    }
    return DEVSYM_OK;
}

/* ---- Pointers ------------------------------------------------------------------------------- */

/* Fills all of a record but its address. */
static devsym_status make_record(loader *self, const devsym__pointer_record *pointer,
                                 devsym__record *record) {
    if (pointer->target != DEVSYM__CODE_TARGET) {
        const uint64_t start = self->devices[self->numbers[pointer->target]];
        *record = (devsym__record){.value = start + (uint64_t)pointer->offset,
                                   .start = start,
                                   .roles = DEVSYM__ROLE_POINTER};
        return DEVSYM_OK;
    }
    const uint64_t slot = (uint64_t)pointer->offset % RECENT_CODES,
                   word = (uint64_t)pointer->offset >> 32;
    devsym__code_word *code = &self->recent_codes[slot].code;
    if (!code->record || self->recent_codes[slot].offset != pointer->offset) {
        self->recent_codes[slot].offset = pointer->offset;
        DEVSYM__TRY(devsym__resolve_code(
            &self->restorer->engine->code,
            devsym__name_in(&self->restorer->directory, (uint32_t)pointer->offset), word, code));
    }
    *record = (devsym__record){.value = code->device,
                               .start = code->host,
                               .size_bytes = sizeof(void *),
                               .room_bytes = (uint64_t)code->record->key + word,
                               .site = code->record->sites,
                               .roles = DEVSYM__ROLE_WORD | DEVSYM__ROLE_CODE};
    return DEVSYM_OK;
}

/* Symbols that share a struct each list its pointers, and must agree. */
static devsym_status list_pointers(loader *self) {
    devsym__restorer *restorer = self->restorer;
    devsym__records *records = &restorer->loaded.records;
    for (size_t i = 0, count; i < restorer->symbols.count; i++) {
        const devsym__pointer_record *pointers = pointers_of(restorer, i, &count);
        DEVSYM__TRY(DEVSYM__RESERVE_ON(restorer->engine->workers, records, count));
        DEVSYM__TRY(DEVSYM__RESERVE(&self->data.pointers, count));
        for (size_t j = 0; j < count; j++) {
            const uint32_t holder = self->numbers[pointers[j].holder];
            if (holder == DEVSYM__NO_NUMBER) {
                return DEVSYM__DAMAGED(restorer->stream, "%s", "a pointer lies where none leads");
            }
            devsym__record *record = &records->items[records->count];
            DEVSYM__TRY(make_record(self, &pointers[j], record));
            record->address = self->devices[holder] + pointers[j].slot;
            records->count++;
            self->data.pointers.items[self->data.pointers.count++] =
                (devsym__pair){self->offsets[holder] + pointers[j].slot, record->value};
        }
    }
    DEVSYM__TRY(DEVSYM__SORT_ON(restorer->engine->workers, records));
    for (size_t i = 1; i < records->count; i++) {
        const devsym__record *last = &records->items[i - 1], *next = &records->items[i];
        if (next->address == last->address ? next->value != last->value
                                           : next->address - last->address < sizeof(void *)) {
            return DEVSYM__DAMAGED(restorer->stream, "%s", "two of its pointers overlap");
        }
    }
    return DEVSYM_OK;
}

/* ---- Data ----------------------------------------------------------------------------------- */

static devsym_status skip_unwanted(loader *self) {
    const devsym__directory *directory = &self->restorer->directory;
    for (; self->next_payload < directory->payloads.count &&
           self->numbers[self->next_payload] == DEVSYM__NO_NUMBER;
         self->next_payload++) {
        DEVSYM__TRY(
            devsym__byte_stream_read(self->restorer->stream, NULL,
                                     directory->payloads.items[self->next_payload].size_bytes));
    }
    return DEVSYM_OK;
}

static devsym_status read_piece(void *argument, size_t part, bool is_first, char *bytes,
                                uint64_t size_bytes) {
    loader *self = argument;
    (void)part;
    if (is_first) {
        DEVSYM__TRY(skip_unwanted(self));
        self->next_payload++;
    }
    return devsym__byte_stream_read(self->restorer->stream, bytes, size_bytes);
}

static devsym_status load(loader *self) {
    devsym__restorer *restorer = self->restorer;
    DEVSYM__TRY(find_wanted(self));
    DEVSYM__TRY(list_blocks(self));
    DEVSYM__TRY(list_pointers(self));
    DEVSYM__TRY(devsym__seal_table(&restorer->loaded, restorer->engine->workers));
    DEVSYM__TRY(devsym__find_payloads(&restorer->loaded, &self->payloads));
    DEVSYM__TRY(
        devsym__move_data(&restorer->engine->transport, DEVSYM__UP, &self->data, read_piece, self));
    DEVSYM__TRY(skip_unwanted(self));
    return devsym__byte_stream_verify_checksum(restorer->stream, "data");
}

devsym_status devsym__load(devsym__restorer *restorer) {
    loader self = {
        .restorer = restorer,
        .numbers = devsym__allocate_unset(restorer->directory.payloads.count, sizeof(uint32_t))};
    const devsym_status status = self.numbers ? load(&self) : DEVSYM_ERROR_NO_MEMORY;
    devsym__recycle(self.numbers);
    devsym__recycle(self.devices);
    free(self.payloads.items);
    devsym__data_destroy(&self.data);
    return status;
}
