/* The visit set, against a linear search of the keys so far. */
#include "graph/visit_set.h"
#include "unit/unit.h"

static const devsym_type types[2];
static const char contexts[2];

/* Keys that start at one address, or within the 8 bytes of one bit, differ in each other member. */
static devsym__visit_key random_key(uint64_t address_count) {
    return (devsym__visit_key){{4096 + 4 * below(address_count), 16 + 16 * (below(8) == 0)},
                               &types[below(8) == 0],
                               &contexts[below(8) == 0],
                               below(8) ? 0 : DEVSYM__OPTION_INPUT};
}

static uint32_t search(const devsym__visit_key *keys, size_t count, const devsym__visit_key *key) {
    for (uint32_t i = 0; i < count; i++) {
        if (keys[i].objects.start == key->objects.start &&
            keys[i].objects.size_bytes == key->objects.size_bytes && keys[i].type == key->type &&
            keys[i].context == key->context && keys[i].direction == key->direction) {
            return i;
        }
    }
    return DEVSYM__NO_EDGE;
}

/* Visit i has edge i, which has statement i and leads to block i. */
static void add_visit(devsym__visit_set *set, devsym__graph *graph, const devsym__visit_key *key) {
    const uint32_t i = (uint32_t)graph->visits.count;
    OK(DEVSYM__PUSH(&graph->statements,
                    (devsym__statement){.type = key->type, .inherited = key->direction}));
    OK(DEVSYM__PUSH(&graph->blocks, devsym__make_block(key->objects, 1, 0)));
    OK(DEVSYM__PUSH(&graph->edges, (devsym__edge){.statement = i, .target = i}));
    OK(DEVSYM__PUSH(&graph->visits, (devsym__visit){i, 0}));
    OK(key->context == set->root_context ? DEVSYM_OK
                                         : devsym__set_context_of(set, i, key->context));
}

TEST(a_visit_is_found_again_exactly_if_its_whole_key_repeats) {
    enum {
        SEARCHES = 2000
    };
    const uint64_t address_counts[] = {1, 4, 300, 5000, 1 << 22};
    devsym__visit_key *keys = NEW(devsym__visit_key, SEARCHES);
    devsym__visit_set set = {0};
    for (size_t round = 0; round < sizeof address_counts / sizeof *address_counts; round++) {
        devsym__graph graph = {0};
        devsym__visit_set_reset(&set, &contexts[round % 2]);
        for (int i = 0; i < SEARCHES; i++) {
            const size_t count = graph.visits.count;
            keys[count] =
                count && below(100) == 0 ? keys[below(count)] : random_key(address_counts[round]);
            uint32_t edge = 0;
            OK(devsym__find_visit(&set, &graph, &keys[count], &edge));
            REQUIRE(edge == search(keys, count, &keys[count]));
            if (edge == DEVSYM__NO_EDGE) {
                add_visit(&set, &graph, &keys[count]);
            }
        }
        for (size_t i = 0; i < graph.visits.count; i++) {
            REQUIRE(devsym__context_of(&set, i) == keys[i].context);
        }
        devsym__graph_clear(&graph);
    }
    devsym__visit_set_reset(&set, NULL);
}
