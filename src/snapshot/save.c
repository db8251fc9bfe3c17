/* Saves symbols: reads their tape from the device, lists what that reaches, and streams it out. */
#include "snapshot/data.h"
#include "snapshot/inputs.h"
#include "snapshot/snapshot.h"
#include "snapshot/types.h"
#include "transfer/loose.h"
#include "transfer/reading.h"

typedef struct {
    devsym__reading reading;
    /* For each block of the survey: its index in the snapshot, and its offset in the image. */
    uint32_t *numbers;
    uint64_t *offsets;
    uint32_t *code_names; /* for each of the tape's statements, once it has been named */
    size_t hints[3];
    devsym__described_fields fields;
    devsym__loose_fields loose;
    devsym__directory directory;
    devsym__data data;
} saver;

static devsym_status refuse_outsider(const saver *self, size_t entry, const devsym__block *block) {
    const devsym__tape *tape = &self->reading.shape.tape;
    const devsym__symbol *other =
        devsym__payload_at(self->reading.survey.table, block->device)->symbol;
    return other ? DEVSYM__FAIL_AT(tape, entry, DEVSYM_ERROR_ARGUMENT,
                                   "points into \"%s\"; save the two together", other->name)
                 : DEVSYM__FAIL_AT(
                       tape, entry, DEVSYM_ERROR_STATE,
                       "points into a symbol that has been released or resized; upload again");
}

/* Payloads come in the order in which descriptions reach them, and have the alignment that those
 * need. So equal data gives equal bytes, whatever its history. */
static devsym_status add_payload(saver *self, size_t entry, uint64_t start, size_t *number) {
    const devsym__table *table = self->reading.survey.table;
    const devsym__statement *statement = devsym__statement_of(&self->reading.shape.tape, entry);
    *number = devsym__block_number(&table->blocks, start, &self->hints[0]);
    const devsym__block *block = &table->blocks.items[*number];
    if (block->flags & DEVSYM__BLOCK_OUTSIDE) {
        return refuse_outsider(self, entry, block);
    }
    if (self->numbers[*number] == DEVSYM__NO_NUMBER) {
        self->numbers[*number] = (uint32_t)self->directory.payloads.count;
        DEVSYM__TRY(DEVSYM__PUSH(&self->directory.payloads,
                                 (devsym__payload_record){block->size_bytes, 1, 0,
                                                          block->flags & DEVSYM__BLOCK_SCRATCH
                                                              ? DEVSYM__RECORD_SCRATCH
                                                              : 0}));
        const devsym__payload *last = self->data.last;
        const bool is_beside =
            last && block->device - last->content.start < last->content.size_bytes;
        DEVSYM__TRY(devsym__add_part(&self->data,
                                     is_beside ? last : devsym__payload_at(table, block->device),
                                     devsym__range_of_block(block), &self->offsets[*number]));
    }
    devsym__payload_record *payload = &self->directory.payloads.items[self->numbers[*number]];
    if (statement->roles & DEVSYM__ROLE_OWNS) {
        payload->alignment =
            (uint16_t)devsym__max(payload->alignment, (uint64_t)1 << statement->alignment_bits);
        payload->phase = (uint16_t)(block->device % payload->alignment);
    }
    return DEVSYM_OK;
}

/* `pointer` has its target and offset. */
static devsym_status add_record(saver *self, size_t entry, uint64_t field,
                                devsym__pointer_record pointer) {
    const devsym__blocks *blocks = &self->reading.survey.table->blocks;
    const size_t holder = devsym__block_number(blocks, field, &self->hints[2]);
    if (self->numbers[holder] == DEVSYM__NO_NUMBER) {
        return DEVSYM__FAIL_AT(&self->reading.shape.tape, entry, DEVSYM_ERROR_DEVICE_DATA,
                               "lies in memory that no described pointer leads to");
    }
    pointer.holder = self->numbers[holder];
    pointer.slot = field - blocks->items[holder].device;
    return DEVSYM__PUSH(&self->directory.pointers, pointer);
}

/* A container's size or flag is saved as the bytes that it is. */
static devsym_status add_word(saver *self, size_t entry) {
    const devsym__tape *tape = &self->reading.shape.tape;
    const devsym__statement *statement = devsym__statement_of(tape, entry);
    if (statement->key.site->flags & DEVSYM__SITE_DEVICE_ADDRESS) {
        return DEVSYM__FAIL_AT(
            tape, entry, DEVSYM_ERROR_TYPE,
            "owns device memory that devsym does not manage, so a snapshot cannot hold it; "
            "use a std::vector, or save the other symbols");
    }
    if (!(statement->roles & DEVSYM__ROLE_CODE) || !statement->key.argument) {
        return DEVSYM_OK;
    }
    uint32_t *name = &self->code_names[tape->entries.items[entry].statement];
    if (*name == DEVSYM__NO_NUMBER) {
        const char *text = NULL;
        DEVSYM__TRY(devsym__blame(devsym__name_code((const void *)statement->key.argument, &text),
                                  devsym__root_above(tape, entry)->name));
        DEVSYM__TRY(devsym__directory_add_name(&self->directory, text, name));
    }
    return add_record(
        self, entry, tape->places.items[entry].field,
        (devsym__pointer_record){.target = DEVSYM__CODE_TARGET,
                                 .offset = (int64_t)statement->key.word << 32 | *name});
}

static devsym_status add_pointer(saver *self, size_t entry) {
    const devsym__reading *reading = &self->reading;
    const devsym__blocks *blocks = &reading->survey.table->blocks;
    devsym__record record = devsym__record_of(&reading->shape.tape, entry, NULL);
    if (record.roles & DEVSYM__ROLE_GROWABLE) {
        return DEVSYM__FAIL_AT(
            &reading->shape.tape, entry, DEVSYM_ERROR_TYPE,
            "is a growable, which only devsym_download brings back; save the other symbols");
    }
    if (record.roles & DEVSYM__ROLE_WORD) {
        return add_word(self, entry);
    }
    /* A pointer that a count of 0 hides is saved too, since kernels may raise the count again. */
    if (!record.start && (record.roles & DEVSYM__ROLE_COUNTED)) {
        record =
            *devsym__record_at(&reading->records, record.address, record.roles, &self->hints[1]);
        const devsym__block *block =
            record.start ? devsym__block_at(blocks, record.start, NULL) : NULL;
        record.start = block && !(block->flags & DEVSYM__BLOCK_OUTSIDE) ? record.start : 0;
    }
    if (!(record.roles & DEVSYM__ROLE_POINTER) || !record.start) {
        return DEVSYM_OK;
    }
    size_t target;
    DEVSYM__TRY(add_payload(self, entry, record.start, &target));
    /* A vector's two ends are pointers like its start. */
    for (uint64_t at = 0; at < devsym__hole_bytes(record.roles, 0); at += sizeof(void *)) {
        const uint64_t value = record.value + (at ? record.size_bytes : 0);
        DEVSYM__TRY(add_record(
            self, entry, record.address + at,
            (devsym__pointer_record){.target = self->numbers[target],
                                     .offset = (int64_t)(value - blocks->items[target].device)}));
    }
    return DEVSYM_OK;
}

static devsym_status blank_loose(saver *self) {
    const devsym__reading *reading = &self->reading;
    const devsym__blocks *blocks = &reading->survey.table->blocks;
    DEVSYM__TRY(devsym__find_loose_by_records(&reading->shape.tape, &reading->records,
                                              reading->mirror.engine->workers, &self->loose));
    size_t hint = 0;
    DEVSYM__EACH(field, &self->loose) {
        const size_t holder = devsym__block_number(blocks, field->device, &hint);
        DEVSYM__TRY(devsym__add_range(&self->data.zeros,
                                      self->offsets[holder] +
                                          (field->device - blocks->items[holder].device),
                                      sizeof(void *)));
    }
    return DEVSYM_OK;
}

static devsym_status fill_directory(saver *self) {
    const devsym__tape *tape = &self->reading.shape.tape;
    const devsym__blocks *blocks = &self->reading.survey.table->blocks;
    self->numbers = devsym__allocate_unset(blocks->count, sizeof *self->numbers);
    self->offsets = devsym__allocate_unset(blocks->count, sizeof *self->offsets);
    self->code_names = devsym__allocate_unset(tape->statements.count, sizeof *self->code_names);
    if (!self->numbers || !self->offsets || !self->code_names) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    DEVSYM__TRY(DEVSYM__RESERVE(&self->directory.payloads, blocks->count));
    DEVSYM__TRY(DEVSYM__RESERVE(&self->directory.pointers, tape->entries.count));
    DEVSYM__TRY(DEVSYM__RESERVE(&self->data.parts, blocks->count));
    DEVSYM__TRY(devsym__list_fields(tape, &self->fields));
    for (size_t i = 0, next = 0; i < tape->roots.count; i++) {
        const devsym__root *root = &tape->roots.items[i];
        DEVSYM__TRY(add_payload(self, root->entry, root->device, &(size_t){0}));
        DEVSYM__TRY(devsym__record_types(&self->directory, root, &self->fields, &next, i));
    }
    DEVSYM__TRY(devsym__record_layouts(&self->directory, tape, &self->fields));
    for (size_t i = 0, symbol = 0; i < tape->entries.count; i++) {
        symbol += symbol + 1 < tape->roots.count && tape->roots.items[symbol + 1].entry == i;
        const size_t count = self->directory.pointers.count;
        DEVSYM__TRY(add_pointer(self, i));
        self->directory.symbols.items[symbol].pointer_count +=
            self->directory.pointers.count - count;
    }
    /* No address may be saved from a field that is described, or was at the last transfer. */
    DEVSYM__TRY(devsym__blank_fields(&self->data, blocks, &self->reading.records, self->offsets));
    return blank_loose(self);
}

static devsym_status write_piece(void *stream, size_t part, bool is_first, char *bytes,
                                 uint64_t size_bytes) {
    (void)part;
    (void)is_first;
    return devsym__byte_stream_write(stream, bytes, size_bytes);
}

static devsym_status save(saver *self, devsym__symbols symbols, devsym__byte_stream *stream) {
    devsym__reading *reading = &self->reading;
    devsym__engine *engine = reading->mirror.engine;
    DEVSYM__TRY(devsym__order_after_pending(engine, symbols, NULL));
    DEVSYM__TRY(devsym__find_parties(engine, symbols));
    reading->parties = engine->parties.items;
    reading->party_count = engine->parties.count;
    DEVSYM__TRY(devsym__add_roots(&reading->roots, symbols));
    DEVSYM__TRY(devsym__read_device(reading));
    devsym__mirror_close(&reading->mirror);
    DEVSYM__TRY(fill_directory(self));
    DEVSYM__TRY(devsym__directory_write(&self->directory, stream));
    DEVSYM__TRY(
        devsym__move_data(&engine->transport, DEVSYM__DOWN, &self->data, write_piece, stream));
    DEVSYM__TRY(devsym__byte_stream_write_checksum(stream));
    return devsym__byte_stream_finish(stream);
}

devsym_status devsym__save(devsym_registry *registry, const char *const *names, size_t count,
                           devsym__byte_stream *stream) {
    devsym__symbols symbols;
    DEVSYM__TRY(devsym__select(registry, names, count, &symbols));
    if (symbols.count == 0) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "there is no symbol to save");
    }
    for (size_t i = 0; i < symbols.count; i++) {
        DEVSYM__TRY(devsym__check_state(symbols.items[i], true));
        DEVSYM__TRY(devsym__refuse_adopted(symbols.items[i]));
    }
    DEVSYM__TRY(devsym__refuse_capture(&registry->engine.transport, NULL));
    DEVSYM__TRY(devsym__check_launches(registry));
    saver self = {.reading = {.mirror.engine = &registry->engine,
                              .needs_scratch = true,
                              .repeats_shared = true}};
    DEVSYM__SCOPE(&self.numbers, &self.offsets, &self.code_names, &self.fields, &self.loose);
    const devsym_status status = save(&self, symbols, stream);
    devsym__data_destroy(&self.data);
    devsym__directory_destroy(&self.directory);
    devsym__reading_end(&self.reading);

    return status;
}
