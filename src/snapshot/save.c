/* Saves symbols: reads their graphs from the device, lists what those reach, and streams it out. */
#include "graph/path.h"
#include "snapshot/data.h"
#include "snapshot/snapshot.h"
#include "snapshot/types.h"
#include "sync/reading.h"

typedef struct {
    devsym__reading reading;
    devsym__census census;
    uint32_t *payloads;                /* census number -> index in the snapshot */
    DEVSYM__VECTOR(uint32_t) by_block; /* the same for the blocks of one graph */
    devsym__directory directory;
    devsym__data data;
} saver;

/* The census number of a block of the graph that was read. */
static uint32_t number_of(const saver *self, uint32_t symbol, uint32_t block) {
    const devsym__block_id id =
        devsym__recorded_block(&self->reading, (devsym__block_id){symbol, block});
    return devsym__number_of(&self->census, id.graph, id.block);
}

static devsym_status add_payload(saver *self, uint32_t number) {
    const devsym__block *block = devsym__numbered_block(&self->census, number);
    const uint64_t alignment = devsym__alignment_of(block);
    const devsym__payload_record record = {
        .size_bytes = block->size_bytes,
        .alignment = (uint16_t)alignment,
        .phase = (uint16_t)devsym__phase_of(block),
        .flags = block->flags & DEVSYM__BLOCK_SCRATCH ? DEVSYM__RECORD_SCRATCH : 0};
    self->payloads[number] = (uint32_t)self->directory.payloads.count;
    DEVSYM__TRY(DEVSYM__PUSH(&self->directory.payloads, record));
    DEVSYM__TRY(devsym__add_part(&self->data, *devsym__numbered_place(&self->census, number),
                                 block->size_bytes));
    return devsym__blank_shared_fields(&self->data, self->payloads[number],
                                       devsym__numbered_record(&self->census, number));
}

static devsym_status refuse_outsider(const saver *self, uint32_t symbol, uint32_t edge,
                                     const devsym__symbol *other) {
    const char *name = self->reading.symbols.items[symbol]->name;
    const devsym__graph *graph = devsym__graph_read(&self->reading, symbol);
    return other ? DEVSYM__FAIL_AT(name, graph, edge, DEVSYM_ERROR_ARGUMENT,
                                   "points into \"%s\"; save the two together", other->name)
                 : DEVSYM__FAIL_AT(name, graph, edge, DEVSYM_ERROR_STATE,
                                   "points into a symbol that has been released or resized; "
                                   "upload again");
}

static bool is_saved(const devsym__field *field) {
    return devsym__is_relocated(field->statement) && devsym__has_target(field) &&
           !field->is_duplicate;
}

/* Payloads come in the order in which descriptions reach them, so equal data gives equal bytes
 * whatever its history. */
static devsym_status add_targets(saver *self, uint32_t symbol) {
    const devsym__graph *graph = devsym__graph_read(&self->reading, symbol);
    for (uint32_t i = 0; i < graph->live_edge_count; i++) {
        const devsym__field field = devsym__field_at(graph, i);
        if (devsym__is_fixed(field.statement)) {
            return DEVSYM__FAIL_AT(self->reading.symbols.items[symbol]->name, graph, i,
                                   DEVSYM_ERROR_TYPE, DEVSYM__NOT_IN_SNAPSHOTS);
        }
        if (!is_saved(&field)) {
            continue;
        }
        const uint32_t target = number_of(self, symbol, field.target);
        if (self->payloads[target] != DEVSYM__NO_NUMBER) {
            continue;
        }
        if (devsym__is_other_root(graph, field.target)) {
            return refuse_outsider(self, symbol, i,
                                   devsym__numbered_record(&self->census, target)->symbol);
        }
        DEVSYM__TRY(add_payload(self, target));
    }
    return DEVSYM_OK;
}

static devsym_status add_pointers(saver *self, uint32_t symbol, const devsym__graph *graph) {
    const uint32_t *payloads = self->by_block.items;
    for (uint32_t i = 0; i < graph->live_edge_count; i++) {
        const devsym__field field = devsym__field_at(graph, i);
        if (!is_saved(&field)) {
            continue;
        }
        if (payloads[field.holder] == DEVSYM__NO_NUMBER) {
            return DEVSYM__FAIL_AT(self->reading.symbols.items[symbol]->name, graph, i,
                                   DEVSYM_ERROR_DEVICE_DATA,
                                   "lies in memory that no described pointer leads to");
        }
        DEVSYM__TRY(
            DEVSYM__PUSH(&self->directory.pointers,
                         (devsym__pointer_record){payloads[field.holder], payloads[field.target],
                                                  field.offset, (int64_t)field.pointer}));
        self->directory.symbols.items[symbol].pointer_count++;
    }
    return DEVSYM_OK;
}

/* No address may be saved from a field that is described, or was at the last transfer. */
static devsym_status add_symbol(saver *self, uint32_t number) {
    const devsym__symbol *symbol = self->reading.symbols.items[number];
    const devsym__root root = devsym__root_of(symbol);
    const devsym__graph *graph = devsym__graph_read(&self->reading, number);
    DEVSYM__TRY(DEVSYM__RESERVE(&self->by_block, devsym__block_count(graph)));
    for (uint32_t i = 0; i < devsym__block_count(graph); i++) {
        self->by_block.items[i] = self->payloads[number_of(self, number, i)];
    }
    DEVSYM__TRY(devsym__record_types(&self->directory, &root, graph));
    DEVSYM__TRY(add_pointers(self, number, graph));
    if (graph != symbol->mapping.graph) {
        DEVSYM__TRY(devsym__blank_fields(&self->data, symbol->mapping.graph, self->by_block.items));
    }
    return devsym__blank_fields(&self->data, graph, self->by_block.items);
}

static devsym_status fill_directory(saver *self) {
    const size_t count = self->reading.symbols.count;
    DEVSYM__TRY(devsym__take_census(&self->census, self->reading.plan->mappings));
    self->payloads = devsym__allocate_numbers(self->census.count);
    if (!self->payloads) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (uint32_t i = 0; i < count; i++) {
        DEVSYM__TRY(add_payload(self, self->census.firsts[i]));
    }
    for (uint32_t i = 0; i < count; i++) {
        DEVSYM__TRY(add_targets(self, i));
    }
    for (uint32_t i = 0; i < count; i++) {
        DEVSYM__TRY(add_symbol(self, i));
    }
    return DEVSYM_OK;
}

static devsym_status write_piece(void *stream, size_t part, bool is_first, char *bytes,
                                 uint64_t size_bytes) {
    (void)part;
    (void)is_first;
    return devsym__byte_stream_write(stream, bytes, size_bytes);
}

static devsym_status save(saver *self, devsym__byte_stream *stream) {
    devsym__engine *engine = self->reading.engine;
    DEVSYM__TRY(devsym__order_after_pending(engine, self->reading.symbols, NULL));
    DEVSYM__TRY(devsym__read_device(&self->reading));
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
    saver self = {.reading = {.engine = &registry->engine,
                              .symbols = symbols,
                              .purpose = DEVSYM__READ_FOR_SAVE}};
    const devsym_status status = save(&self, stream);
    devsym__data_destroy(&self.data);
    devsym__directory_destroy(&self.directory);
    devsym__census_destroy(&self.census);
    devsym__reading_end(&self.reading);
    free(self.payloads);
    free(self.by_block.items);
    return status;
}
