/* The locator, against a look at every block. */
#include "graph/locator.h"
#include "unit/unit.h"

enum {
    GRAPHS = 3,
    MAX_BLOCKS = 30,
    BASE = 1 << 20
};

/* A graph's blocks are disjoint, and partly out of order. They overlap the other graphs'. */
static devsym__space random_space(devsym__graph *graph, uint64_t *offsets) {
    const size_t count = 1 + below(MAX_BLOCKS);
    uint64_t end = BASE;
    for (size_t i = 0; i < count; i++) {
        const uint64_t gap_bytes = below(2) ? 0 : below(below(20) ? 40 : 20000);
        const devsym__range range = {end + gap_bytes, 1 + below(50)};
        const unsigned flags = i > 0 && below(10) == 0 ? DEVSYM__BLOCK_SCRATCH : 0;
        OK(DEVSYM__PUSH(&graph->blocks, devsym__make_block(range, 1, flags)));
        end = devsym__end_of(range);
        const size_t other = below(4) ? i : below(i + 1);
        const devsym__block moved = graph->blocks.items[other];
        graph->blocks.items[other] = graph->blocks.items[i];
        graph->blocks.items[i] = moved;
    }
    for (size_t i = 0; i < count; i++) {
        offsets[i] = graph->blocks.items[i].host - BASE;
    }
    return (devsym__space){graph, BASE, below(2) ? offsets : NULL};
}

/* 0 if the block does not hold the range. Scratch has no host address. */
static int merit_of(const devsym__space *spaces, devsym__block_id id, devsym__range range,
                    size_t preferred) {
    const devsym__block *block = devsym__block_at(spaces[id.graph].graph, id.block);
    const uint64_t end = block->host + block->size_bytes;
    if (range.start < block->host || devsym__end_of(range) > end ||
        (!spaces[id.graph].offsets && (block->flags & DEVSYM__BLOCK_SCRATCH))) {
        return 0;
    }
    return 1 + 2 * (range.start < end) + (id.graph == preferred);
}

static void require_answers(const devsym__locator *locator, devsym__range range) {
    const size_t preferred = below(GRAPHS);
    int best_merit = 0, holder_count = 0;
    devsym__block_id id;
    for (id.graph = 0; id.graph < GRAPHS; id.graph++) {
        const uint32_t count = devsym__block_count(locator->spaces[id.graph].graph);
        for (id.block = 0; id.block < count; id.block++) {
            const int merit = merit_of(locator->spaces, id, range, preferred);
            best_merit = merit > best_merit ? merit : best_merit;
            holder_count += merit > 0;
        }
    }
    REQUIRE(devsym__locate(locator, range, preferred, &id) == (best_merit > 0));
    REQUIRE(!best_merit || merit_of(locator->spaces, id, range, preferred) == best_merit);
    for (size_t cursor = SIZE_MAX; devsym__locate_next(locator, range, &cursor, &id);) {
        REQUIRE(merit_of(locator->spaces, id, range, preferred) > 0);
        holder_count--;
    }
    REQUIRE(holder_count == 0 || range.size_bytes == 0);
}

TEST(a_locator_finds_every_block_that_holds_a_range_and_ranks_them) {
    for (int round = 0; round < 200; round++) {
        devsym__graph graphs[GRAPHS] = {0};
        devsym__space spaces[GRAPHS];
        uint64_t offsets[GRAPHS][MAX_BLOCKS];
        for (int i = 0; i < GRAPHS; i++) {
            spaces[i] = random_space(&graphs[i], offsets[i]);
        }
        devsym__locator locator = {.spaces = spaces, .count = GRAPHS};
        OK(devsym__locator_build(&locator, NULL));
        for (int i = 0; i < 200; i++) {
            const devsym__graph *graph = &graphs[below(GRAPHS)];
            const devsym__block *near = devsym__block_at(graph, below(devsym__block_count(graph)));
            const uint64_t start = near->host + (below(2) ? near->size_bytes : 0) + below(7) - 3;
            require_answers(&locator, (devsym__range){start, below(2) * below(20)});
        }
        free(locator.stretches.items);
        for (int i = 0; i < GRAPHS; i++) {
            devsym__graph_clear(&graphs[i]);
        }
    }
}
