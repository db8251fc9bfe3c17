/* Creates, copies and frees graphs, and answers questions about their visits. */
#include "graph/graph.h"

#include "graph/lookup.h"

#include <string.h>

#define FOR_EACH_TABLE(X) X(blocks) X(edges) X(statements) X(visits) X(details)

static size_t table_bytes(const devsym__graph *graph) {
#define ADD_BYTES(table) +graph->table.count * sizeof *graph->table.items
    return 0 FOR_EACH_TABLE(ADD_BYTES);
#undef ADD_BYTES
}

static inline void *pack_table(char **next, const void *items, size_t size_bytes) {
    void *const packed = *next;
    *next += size_bytes;
    return size_bytes ? memcpy(packed, items, size_bytes) : packed;
}

/* One allocation for the struct and its tables, whose items are all aligned to 8 bytes. */
static devsym_status pack(const devsym__graph *graph, devsym__graph **packed) {
    devsym__graph *copy = devsym__allocate(1, sizeof *copy + table_bytes(graph));
    if (!copy) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    *copy = *graph;
    copy->is_packed = true;
    copy->by_field = NULL;
    copy->lookup = NULL;
    char *next = (char *)(copy + 1);
#define PACK(table)                                                                             \
    copy->table.items =                                                                         \
        pack_table(&next, graph->table.items, graph->table.count * sizeof *graph->table.items); \
    copy->table.capacity = graph->table.count;
    FOR_EACH_TABLE(PACK)
#undef PACK
    *packed = copy;
    return DEVSYM_OK;
}

devsym_status devsym__graph_take(devsym__graph *built, devsym__graph **graph) {
    if (table_bytes(built) <= DEVSYM__MAX_PACKED_GRAPH_BYTES) {
        DEVSYM__TRY(pack(built, graph));
#define EMPTY(table) built->table.count = 0;
        FOR_EACH_TABLE(EMPTY)
#undef EMPTY
        return DEVSYM_OK;
    }
    *graph = devsym__allocate(1, sizeof **graph);
    if (!*graph) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
#define SHRINK(table) DEVSYM__SHRINK(&built->table);
    FOR_EACH_TABLE(SHRINK)
#undef SHRINK
    **graph = *built;
    *built = (devsym__graph){0};
    return DEVSYM_OK;
}

static devsym_status copy_tables(const devsym__graph *graph, devsym__graph *copy) {
#define COPY(table)                                                     \
    if (graph->table.count > 0) {                                       \
        DEVSYM__TRY(DEVSYM__RESERVE(&copy->table, graph->table.count)); \
        memcpy(copy->table.items, graph->table.items,                   \
               graph->table.count * sizeof *graph->table.items);        \
        copy->table.count = graph->table.count;                         \
    }
    FOR_EACH_TABLE(COPY)
#undef COPY
    if (graph->by_field) {
        copy->by_field = devsym__allocate(graph->edges.count, sizeof *copy->by_field);
        if (!copy->by_field) {
            return DEVSYM_ERROR_NO_MEMORY;
        }
        memcpy(copy->by_field, graph->by_field, graph->edges.count * sizeof *copy->by_field);
    }
    return DEVSYM_OK;
}

/* The clone is never packed, so its tables can grow. */
devsym_status devsym__graph_clone(const devsym__graph *graph, devsym__graph **clone) {
    devsym__graph *copy = devsym__allocate(1, sizeof *copy);
    if (!copy) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    *copy = *graph;
#define FORGET(table) memset(&copy->table, 0, sizeof copy->table);
    FOR_EACH_TABLE(FORGET)
#undef FORGET
    copy->is_packed = false;
    copy->by_field = NULL;
    copy->lookup = NULL;
    const devsym_status status = copy_tables(graph, copy);
    if (status != DEVSYM_OK) {
        devsym__graph_destroy(copy);
        return status;
    }
    *clone = copy;
    return DEVSYM_OK;
}

void devsym__graph_clear(devsym__graph *graph) {
    if (!graph->is_packed) {
#define RECYCLE(table) devsym__recycle(graph->table.items);
        FOR_EACH_TABLE(RECYCLE)
#undef RECYCLE
    }
    devsym__recycle(graph->by_field);
    devsym__forget_lookup(graph);
    *graph = (devsym__graph){0};
}

void devsym__graph_destroy(devsym__graph *graph) {
    if (graph) {
        devsym__graph_clear(graph);
        free(graph);
    }
}

void devsym__move_root(devsym__graph *graph, uint64_t host) {
    graph->blocks.items[0].host = host;
    devsym__forget_lookup(graph);
}

static void renumber_edges(devsym__graph *graph, const uint32_t *numbers) {
    size_t kept = 0;
    for (size_t i = 0; i < graph->edges.count; i++) {
        devsym__edge edge = graph->edges.items[i];
        uint32_t *target =
            edge.has_detail ? &graph->details.items[edge.target].target : &edge.target;
        if (*target != DEVSYM__NO_BLOCK &&
            graph->statements.items[edge.statement].kind != DEVSYM__KIND_MEMBER) {
            *target = numbers[*target];
        }
        edge.holder = numbers[edge.holder];
        if (edge.holder != DEVSYM__NO_BLOCK) {
            graph->edges.items[kept++] = edge;
        }
    }
    graph->edges.count = kept;
}

devsym_status devsym__remove_blocks(devsym__graph *graph, const bool *is_kept,
                                    devsym__workers *workers) {
    uint32_t *numbers = devsym__allocate(graph->blocks.count, sizeof *numbers);
    if (!numbers) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    uint32_t kept = 0;
    for (size_t i = 0; i < graph->blocks.count; i++) {
        numbers[i] = is_kept[i] ? kept : DEVSYM__NO_BLOCK;
        graph->blocks.items[kept] = graph->blocks.items[i];
        kept += is_kept[i];
    }
    graph->blocks.count = kept;
    renumber_edges(graph, numbers);
    devsym__discard(numbers);
    devsym__forget_lookup(graph);
    return devsym__order_fields(graph, workers);
}

/* How many visits have this member, `edge` or `first_edge`, at most `limit`. Both only rise. */
static size_t count_visits(const devsym__graph *graph, bool by_first_edge, uint32_t limit) {
    size_t low = 0;
    for (size_t high = graph->visits.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const devsym__visit visit = graph->visits.items[middle];
        if ((by_first_edge ? visit.first_edge : visit.edge) <= limit) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

bool devsym__is_visited(const devsym__graph *graph, uint32_t edge) {
    const size_t count = count_visits(graph, false, edge);
    return count > 0 && graph->visits.items[count - 1].edge == edge;
}

devsym__range devsym__objects_of(const devsym__graph *graph, uint32_t edge,
                                 const devsym_type **type) {
    const size_t count = count_visits(graph, true, edge);
    if (count == 0) {
        *type = NULL;
        return (devsym__range){graph->blocks.items[0].host, graph->struct_bytes};
    }
    const devsym__field parent = devsym__field_at(graph, graph->visits.items[count - 1].edge);
    *type = parent.statement->type;
    return (devsym__range){devsym__target_address(graph, &parent, parent.start), parent.used_bytes};
}
