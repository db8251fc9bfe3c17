/* A download into fresh memory: a host mirror that the user keeps. */
#include "graph/path.h"
#include "sync/reading.h"
#include "sync/sync.h"

typedef struct {
    devsym__symbol *symbol;
    UT_hash_handle hh;
} member;

/* Descriptions may read through such a pointer, and the copy has nothing for it to point to. */
static devsym_status refuse_released(const devsym__symbol *symbol, uint32_t block) {
    const devsym__graph *graph = symbol->mapping.graph;
    for (size_t i = 0; i < graph->live_edge_count; i++) {
        if (devsym__field_at(graph, i).target == block) {
            return DEVSYM__FAIL_AT(symbol->name, graph, i, DEVSYM_ERROR_STATE,
                                   "points into a symbol that has been released or resized; use "
                                   "devsym_download, or upload again");
        }
    }
    return DEVSYM_OK;
}

static devsym_status add_member(member **members, devsym__symbol *symbol) {
    member *added = NULL;
    HASH_FIND_PTR(*members, &symbol, added); // NOLINT(clang-analyzer-*)
    if (added) {
        return DEVSYM_OK;
    }
    added = devsym__allocate_zeroed(1, sizeof *added);
    if (added) {
        added->symbol = symbol;
        HASH_ADD_PTR(*members, symbol, added); // NOLINT(clang-analyzer-*)
    }
    if (!added || !added->hh.tbl) {
        free(added);
        return DEVSYM_ERROR_NO_MEMORY;
    }
    return DEVSYM_OK;
}

/* Lists the members, and adds every registered symbol that they lead to. */
static devsym_status gather(member **members, devsym__symbol_vector *list) {
    for (const member *next = *members; next; next = next->hh.next) {
        const devsym__mapping *mapping = &next->symbol->mapping;
        DEVSYM__TRY(devsym__check_state(next->symbol, true));
        DEVSYM__TRY(DEVSYM__PUSH(list, next->symbol));
        for (uint32_t i = 1; mapping->records && i < devsym__block_count(mapping->graph); i++) {
            if (devsym__is_other_root(mapping->graph, i)) {
                devsym__symbol *other = mapping->records[i]->symbol;
                DEVSYM__TRY(other ? add_member(members, other) : refuse_released(next->symbol, i));
            }
        }
    }
    return DEVSYM_OK;
}

static bool is_in_copy(const devsym__reading *reading, uint64_t address) {
    return address - reading->mirror.base <= reading->plan->layout.size_bytes;
}

static uint64_t address_of(const devsym__reading *reading, size_t number, uint32_t block) {
    const devsym__block_id id =
        devsym__recorded_block(reading, (devsym__block_id){(uint32_t)number, block});
    return devsym__address_in(&reading->plan->layout.spaces[id.graph], id.block);
}

/* Whether the graph itself has a pointer or a fixed word at this place. */
static bool is_described(const devsym__graph *graph, uint32_t block, uint64_t offset) {
    const size_t first = devsym__seek_field(graph, 0, block, offset);
    for (size_t at = devsym__seek_field(graph, first, block, offset + 1); at-- > first;) {
        const devsym__statement *statement =
            devsym__field_at(graph, devsym__edge_by_field(graph, at)).statement;
        if (devsym__is_relocated(statement) || devsym__is_fixed_word(statement)) {
            return true;
        }
    }
    return false;
}

/* Leaves no device address in a field that is, or was, described. */
static void scrub(const devsym__reading *reading, size_t number) {
    const devsym__graph *graph = devsym__graph_read(reading, number);
    const devsym__mapping *mapping = &reading->symbols.items[number]->mapping;
    for (size_t i = 0; i < devsym__edge_count(graph); i++) {
        const devsym__field field = devsym__field_at(graph, i);
        const uint64_t address = address_of(reading, number, field.holder) + field.offset;
        const bool is_kept = devsym__is_fixed(field.statement)
                                 ? i < graph->live_edge_count || field.is_duplicate
                                 : devsym__is_relocated(field.statement) &&
                                       (field.is_duplicate ||
                                        (devsym__has_value(&field) && i < graph->live_edge_count) ||
                                        (!devsym__is_scratch(field.statement) &&
                                         is_in_copy(reading, devsym__load_address(address) +
                                                                 (field.start - field.pointer))));
        memset((void *)address, 0, is_kept ? 0 : devsym__opaque_bytes(field.statement));
    }
    /* Fields that only a symbol outside the call describes have not been translated. */
    for (uint32_t i = 1; mapping->records && i < devsym__block_count(mapping->graph); i++) {
        const devsym__payload *record = mapping->records[i];
        for (size_t j = 0;
             record && devsym__is_in_image(mapping->graph, i) && j < record->opaque.count; j++) {
            const devsym__opaque_field field = record->opaque.items[j];
            const uint64_t address = address_of(reading, number, i) + field.offset;
            if (!is_described(graph, i, field.offset) &&
                !(field.is_pointer && is_in_copy(reading, devsym__load_address(address)))) {
                memset((void *)address, 0, field.size_bytes);
            }
        }
    }
}

static devsym_status make_copy(devsym__reading *reading, void **copy) {
    DEVSYM__TRY(devsym__order_after_pending(reading->engine, reading->symbols, NULL));
    DEVSYM__TRY(devsym__read_device(reading));
    for (size_t i = 0; i < reading->symbols.count; i++) {
        scrub(reading, i);
    }
    *copy = (void *)address_of(reading, 0, 0);
    reading->mirror.memory = NULL;
    return DEVSYM_OK;
}

devsym_status devsym__download_copy(devsym__engine *engine, devsym__symbol *symbol, void **copy) {
    DEVSYM__TRY(devsym__refuse_adopted(symbol));
    member *members = NULL;
    devsym__symbol_vector list = {0};
    devsym_status status = add_member(&members, symbol);
    status = status == DEVSYM_OK ? gather(&members, &list) : status;
    if (status == DEVSYM_OK) {
        devsym__reading reading = {.engine = engine,
                                   .symbols = {list.items, list.count},
                                   .purpose = DEVSYM__READ_FOR_COPY};
        status = make_copy(&reading, copy);
        devsym__reading_end(&reading);
    }
    member *next = members;
    HASH_CLEAR(hh, members);
    for (member *done; (done = next); free(done)) {
        next = done->hh.next;
    }
    free(list.items);
    return status;
}

/* The first struct lies less than the largest alignment into its image. */
void devsym_free_copy(void *copy) {
    free((void *)((uint64_t)copy & -(uint64_t)DEVSYM__MAX_ALIGNMENT));
}
