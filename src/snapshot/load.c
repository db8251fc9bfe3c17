/* Turns a directory into graphs and a reservation, and fills that from the stream. */
#include "graph/assemble.h"
#include "snapshot/data.h"
#include "snapshot/restore.h"

#include <inttypes.h>

#define NOT_WANTED DEVSYM__NO_NUMBER

/* What becomes of a payload record. */
typedef struct {
    devsym__block_id
        original; /* the first block for it; the graph is NOT_WANTED if there is none */
    devsym__block_id latest;
    uint64_t image_offset;
} fate;

typedef struct {
    devsym__restorer *restorer;
    fate *fates;
    devsym__graph **graphs;
    devsym__aliases aliases;
    uint64_t next_host;
    devsym__data data;
    size_t next_payload; /* the first whose bytes have not begun to arrive */
} loader;

static const devsym__pointer_record *pointers_of(const devsym__restorer *restorer, size_t symbol,
                                                 size_t *count) {
    const devsym__chosen *chosen = &restorer->chosen.items[symbol];
    *count = restorer->directory.symbols.items[chosen->record].pointer_count;
    return *count ? restorer->directory.pointers.items + chosen->first_pointer : NULL;
}

/* ---- Graphs --------------------------------------------------------------------------------- */

static devsym_status start_graph(loader *self, uint32_t number) {
    const devsym__restorer *restorer = self->restorer;
    const devsym__symbol *symbol = restorer->symbols.items[number];
    const uint32_t record = restorer->chosen.items[number].record;
    devsym__block root = symbol->root->block;
    const uint64_t size_bytes = restorer->directory.payloads.items[record].size_bytes;
    if (size_bytes != root.size_bytes && devsym__is_global(symbol->root)) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                            "with its flexible member the struct has %" PRIu64
                            " bytes, and the global has no room; use devsym_register_object",
                            size_bytes);
    }
    root.size_bytes = size_bytes;
    self->fates[record].original = (devsym__block_id){number, 0};
    return devsym__start_graph(root, symbol->type->size_bytes,
                               restorer->directory.symbols.items[record].pointer_count,
                               &self->graphs[number]);
}

static devsym__block new_block(loader *self, const devsym__payload_record *record) {
    devsym__block block = {0, record->size_bytes, record->alignment + record->phase, 0};
    if (record->flags & DEVSYM__RECORD_SCRATCH) {
        block.host = record->phase;
        block.flags = DEVSYM__BLOCK_SCRATCH | DEVSYM__BLOCK_KEPT;
    } else {
        block.host = devsym__align_like(self->next_host, record->phase, record->alignment);
        self->next_host = block.host + record->size_bytes + 1;
    }
    return block;
}

/* Gives a symbol's graph a block for the payload, unless it has one. */
static devsym_status want(loader *self, uint32_t symbol, uint32_t payload) {
    const devsym__directory *directory = &self->restorer->directory;
    fate *its = &self->fates[payload];
    if (its->latest.graph == symbol) {
        return DEVSYM_OK;
    }
    its->latest = (devsym__block_id){symbol, devsym__block_count(self->graphs[symbol])};
    if (its->original.graph != NOT_WANTED) {
        devsym__block block =
            *devsym__block_at(self->graphs[its->original.graph], its->original.block);
        block.flags &= DEVSYM__BLOCK_ROOT | DEVSYM__BLOCK_SCRATCH | DEVSYM__BLOCK_KEPT;
        DEVSYM__TRY(DEVSYM__PUSH(&self->aliases, (devsym__alias){its->latest, its->original}));
        return devsym__add_block(self->graphs[symbol], block);
    }
    if (payload < directory->symbols.count) {
        devsym__set_cause("it points into \"%s\"; restore the two together",
                          devsym__name_in(directory, directory->symbols.items[payload].name));
        return devsym__blame(DEVSYM_ERROR_ARGUMENT, self->restorer->symbols.items[symbol]->name);
    }
    its->original = its->latest;
    return devsym__add_block(self->graphs[symbol],
                             new_block(self, &directory->payloads.items[payload]));
}

static devsym_status fill_graph(loader *self, uint32_t symbol) {
    const devsym__restorer *restorer = self->restorer;
    devsym__graph *graph = self->graphs[symbol];
    size_t count;
    const devsym__pointer_record *pointers = pointers_of(restorer, symbol, &count);
    self->fates[restorer->chosen.items[symbol].record].latest = (devsym__block_id){symbol, 0};
    for (size_t i = 0; i < count; i++) {
        DEVSYM__TRY(want(self, symbol, pointers[i].target));
    }
    for (size_t i = 0; i < count; i++) {
        const devsym__block_id holder = self->fates[pointers[i].holder].latest;
        if (holder.graph != symbol || devsym__is_other_root(graph, holder.block)) {
            return DEVSYM__DAMAGED(restorer->stream, "%s", "a pointer lies where none leads");
        }
        DEVSYM__TRY(devsym__add_pointer(graph, holder.block, pointers[i].slot,
                                        self->fates[pointers[i].target].latest.block,
                                        pointers[i].offset));
    }
    return devsym__order_fields(graph, restorer->engine->workers);
}

static devsym_status reserve(loader *self) {
    devsym__restorer *restorer = self->restorer;
    const devsym__symbols symbols = {restorer->symbols.items, restorer->symbols.count};
    for (size_t i = 0; i < restorer->directory.payloads.count; i++) {
        self->fates[i] = (fate){{NOT_WANTED, 0}, {NOT_WANTED, 0}, 0};
    }
    for (uint32_t i = 0; i < symbols.count; i++) {
        DEVSYM__TRY(devsym__blame(start_graph(self, i), symbols.items[i]->name));
    }
    for (uint32_t i = 0; i < symbols.count; i++) {
        DEVSYM__TRY(fill_graph(self, i));
    }
    return devsym__reserve(&restorer->reservation, restorer->engine, symbols,
                           DEVSYM__RESERVE_TO_RESTORE, self->graphs, &self->aliases);
}

/* ---- Data ----------------------------------------------------------------------------------- */

/* A stand-in is as large as the symbol's present struct, which a bound restore keeps. A saved
 * struct that is larger has fresh memory, and so needs none. */
static uint64_t stand_in_bytes(const devsym__restorer *restorer, size_t symbol) {
    const uint64_t size_bytes = restorer->symbols.items[symbol]->root->block.size_bytes;
    return restorer->reservation.storage[symbol].root->block.size_bytes > size_bytes
               ? 0
               : devsym__align(size_bytes, 16);
}

static devsym_status take_stand_ins(devsym__restorer *restorer) {
    uint64_t size_bytes = 0, next = 0;
    for (size_t i = 0; i < restorer->symbols.count; i++) {
        size_bytes += stand_in_bytes(restorer, i);
    }
    if (size_bytes > 0) {
        DEVSYM__TRY(devsym__slabs_take(&restorer->engine->pool.slabs, size_bytes, 16, &next));
        restorer->stand_ins = (devsym__range){next, size_bytes};
    }
    for (size_t i = 0; i < restorer->symbols.count; i++) {
        restorer->chosen.items[i].stand_in =
            stand_in_bytes(restorer, i) ? next : restorer->reservation.storage[i].places[0].device;
        next += stand_in_bytes(restorer, i);
    }
    return DEVSYM_OK;
}

static devsym_status list_parts(loader *self) {
    const devsym__restorer *restorer = self->restorer;
    for (size_t i = 0; i < restorer->directory.payloads.count; i++) {
        const devsym__block_id id = self->fates[i].original;
        if (id.graph == NOT_WANTED) {
            continue;
        }
        const devsym__place place =
            id.block == 0 ? (devsym__place){.device = restorer->chosen.items[id.graph].stand_in}
                          : *devsym__true_place(&restorer->reservation.storage[id.graph], id.block);
        DEVSYM__TRY(
            devsym__add_part(&self->data, place, restorer->directory.payloads.items[i].size_bytes));
        self->fates[i].image_offset = self->data.parts.items[self->data.parts.count - 1].start;
    }
    return DEVSYM_OK;
}

/* Symbols that share a struct each list its pointers, and must agree. */
static devsym_status list_pointers(loader *self) {
    const devsym__restorer *restorer = self->restorer;
    devsym__index *list = &self->data.pointers;
    for (size_t i = 0, count; i < restorer->symbols.count; i++) {
        const devsym__pointer_record *pointers = pointers_of(restorer, i, &count);
        DEVSYM__TRY(DEVSYM__RESERVE(list, count));
        for (size_t j = 0; j < count; j++) {
            const devsym__block_id target = self->fates[pointers[j].target].original;
            list->items[list->count++] = (devsym__pair){
                self->fates[pointers[j].holder].image_offset + pointers[j].slot,
                restorer->reservation.storage[target.graph].places[target.block].device +
                    (uint64_t)pointers[j].offset};
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(list));
    for (size_t i = 1; i < list->count; i++) {
        const devsym__pair last = list->items[i - 1], next = list->items[i];
        if (next.key == last.key ? next.value != last.value
                                 : next.key - last.key < sizeof(void *)) {
            return DEVSYM__DAMAGED(restorer->stream, "%s", "two of its pointers overlap");
        }
    }
    return DEVSYM_OK;
}

static devsym_status skip_unwanted(loader *self) {
    const devsym__directory *directory = &self->restorer->directory;
    for (; self->next_payload < directory->payloads.count &&
           self->fates[self->next_payload].original.graph == NOT_WANTED;
         self->next_payload++) {
        DEVSYM__TRY(devsym__byte_stream_skip(
            self->restorer->stream, directory->payloads.items[self->next_payload].size_bytes));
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
    DEVSYM__TRY(reserve(self));
    DEVSYM__TRY(take_stand_ins(restorer));
    DEVSYM__TRY(list_parts(self));
    DEVSYM__TRY(list_pointers(self));
    DEVSYM__TRY(
        devsym__move_data(&restorer->engine->transport, DEVSYM__UP, &self->data, read_piece, self));
    DEVSYM__TRY(skip_unwanted(self));
    return devsym__byte_stream_verify_checksum(restorer->stream, "data");
}

devsym_status devsym__load(devsym__restorer *restorer) {
    loader self = {.restorer = restorer, .next_host = DEVSYM__NO_HOST};
    self.fates = devsym__allocate(restorer->directory.payloads.count, sizeof *self.fates);
    self.graphs = devsym__allocate_zeroed(restorer->symbols.count, sizeof *self.graphs);
    const devsym_status status = self.fates && self.graphs ? load(&self) : DEVSYM_ERROR_NO_MEMORY;
    for (size_t i = 0; self.graphs && i < restorer->symbols.count; i++) {
        devsym__graph_destroy(self.graphs[i]);
    }
    free(self.graphs);
    free(self.fates);
    free(self.aliases.items);
    devsym__data_destroy(&self.data);
    return status;
}
