/* The order of a graph's edges by holder and offset, on random graphs. */
#include "graph/graph.h"
#include "unit/unit.h"

enum {
    POINTER,
    HOST_ONLY,
    FOREIGN,
    STATEMENTS
};

static void make_graph(devsym__graph *graph, size_t block_count, size_t edge_count) {
    const uint8_t kinds[STATEMENTS] = {DEVSYM__KIND_ARRAY, DEVSYM__KIND_HOST_ONLY,
                                       DEVSYM__KIND_FOREIGN};
    for (int i = 0; i < STATEMENTS; i++) {
        OK(DEVSYM__PUSH(&graph->statements,
                        (devsym__statement){.kind = kinds[i], .element_bytes = 12}));
    }
    for (size_t i = 0; i < block_count; i++) {
        OK(DEVSYM__PUSH(&graph->blocks, devsym__make_block((devsym__range){4096, 4096}, 8, 0)));
    }
    const uint64_t offset_count = 1 + below(400);
    for (size_t i = 0; i < edge_count; i++) {
        devsym__edge edge = {.target = DEVSYM__NO_BLOCK};
        edge.offset = 8 * below(offset_count);
        edge.holder = below(block_count);
        edge.statement = below(2) ? POINTER : below(STATEMENTS);
        edge.target = edge.statement == POINTER && below(2) ? 0 : edge.target;
        OK(DEVSYM__PUSH(&graph->edges, edge));
    }
}

static uint64_t key_at(const devsym__graph *graph, size_t position) {
    const devsym__field field = devsym__field_at(graph, devsym__edge_by_field(graph, position));
    return (uint64_t)field.holder << 32 | field.offset;
}

/* Edges for one field keep their order, so no edge can come twice. */
static void require_order(const devsym__graph *graph) {
    for (size_t i = 1; i < devsym__edge_count(graph); i++) {
        REQUIRE(key_at(graph, i - 1) < key_at(graph, i) ||
                (key_at(graph, i - 1) == key_at(graph, i) &&
                 devsym__edge_by_field(graph, i - 1) < devsym__edge_by_field(graph, i)));
    }
}

static void require_searches(const devsym__graph *graph) {
    for (int i = 0; i < 20; i++) {
        const uint64_t block = below(devsym__block_count(graph) + 1), offset = 4 * below(800);
        size_t position = 0;
        while (position < devsym__edge_count(graph) &&
               key_at(graph, position) < (block << 32 | offset)) {
            position++;
        }
        const size_t hint = below(devsym__edge_count(graph) + 1);
        REQUIRE(devsym__seek_field(graph, hint, (uint32_t)block, offset) == position);
    }
}

/* The first edge of a pointer that has a target speaks for it, else the first. */
static void require_marks(const devsym__graph *graph) {
    bool *overlaps = NEW(bool, devsym__block_count(graph));
    for (size_t i = 0; i < devsym__edge_count(graph); i++) {
        const devsym__field own = devsym__field_at(graph, i);
        bool is_duplicate = false;
        for (size_t j = 0; j < devsym__edge_count(graph); j++) {
            const devsym__field other = devsym__field_at(graph, j);
            if (j == i || other.holder != own.holder || !devsym__opaque_bytes(other.statement)) {
                continue;
            }
            overlaps[own.holder] |= other.offset - own.offset < devsym__opaque_bytes(own.statement);
            is_duplicate |= other.offset == own.offset && other.statement == own.statement &&
                            (other.target == own.target ? j < i : devsym__has_target(&other));
        }
        REQUIRE(own.is_duplicate == (is_duplicate && devsym__is_relocated(own.statement)));
    }
    for (size_t i = 0; i < devsym__block_count(graph); i++) {
        REQUIRE(!!(devsym__block_at(graph, i)->flags & DEVSYM__BLOCK_IRREGULAR) == overlaps[i]);
    }
}

TEST(fields_are_ordered_searched_and_marked_as_a_brute_force_would) {
    devsym__workers *workers = devsym__workers_create(3);
    for (int round = 0; round < 400; round++) {
        devsym__tunable.min_parallel_items = round % 4 ? SIZE_MAX : 2;
        devsym__graph graph = {0};
        make_graph(&graph, 1 + below(12), below(round % 2 ? 6 : 120));
        OK(devsym__order_fields(&graph, workers));
        require_order(&graph);
        require_searches(&graph);
        require_marks(&graph);
        devsym__graph_clear(&graph);
    }
    devsym__workers_destroy(workers);
}

TEST(fields_that_are_in_order_need_no_table) {
    devsym__graph graph = {0};
    make_graph(&graph, 5, 50);
    for (size_t i = 0; i < graph.edges.count; i++) {
        graph.edges.items[i].holder = i / 10;
        graph.edges.items[i].offset = i % 10 * 16;
    }
    OK(devsym__order_fields(&graph, NULL));
    REQUIRE(!graph.by_field && !graph.block_flags);
    require_searches(&graph);
    devsym__graph_clear(&graph);
}
