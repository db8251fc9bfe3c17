/* The merging of overlapping arrays into blocks, against a model with a flag for each byte. */
#include "graph/discover.h"
#include "unit/unit.h"

enum {
    GRAPHS = 2,
    MAX_SPANS = 600, /* more than the overlap check sorts, so that it uses its bitmap */
    SPACE = 1 << 17
};

typedef struct {
    char *bytes, *view;
    int count;
} span;

typedef struct {
    span spans[MAX_SPANS];
    int count;
} span_list;

DEVSYM_TYPE(span_list, list) {
    for (int i = 0; i < list->count; i++) {
        DEVSYM_ARRAY(list->spans[i].bytes, list->spans[i].count);
        DEVSYM_VIEW(list->spans[i].view);
    }
}

static struct {
    span_list lists[GRAPHS];
    char margin[64], bytes[SPACE];
    bool is_used[SPACE];
    bool is_joined[SPACE + 1]; /* to the byte before it */
} model;

/* Arrays that touch stay apart, unless a view lies on their border. */
static void fill_model(void) {
    for (int pass = 0; pass < 2; pass++) {
        for (const span_list *list = model.lists; list < model.lists + GRAPHS; list++) {
            for (const span *s = list->spans; s < list->spans + list->count; s++) {
                const ptrdiff_t start = s->bytes - model.bytes;
                memset(model.is_used + start, true, (size_t)s->count);
                memset(model.is_joined + start + 1, true, (size_t)s->count - 1);
                const ptrdiff_t view = s->view ? s->view - model.bytes : 0;
                model.is_joined[view] |= view && model.is_used[view - 1] && model.is_used[view];
            }
        }
    }
}

static void require_graph(const devsym__graph *graph, const span_list *list) {
    bool *is_reached = NEW(bool, devsym__block_count(graph));
    REQUIRE(devsym__edge_count(graph) == 2 * (uint32_t)list->count);
    for (size_t i = 0; i < devsym__edge_count(graph); i++) {
        const devsym__field field = devsym__field_at(graph, i);
        const span *s = &list->spans[i / 2];
        REQUIRE(devsym__field_address(graph, &field) == (uint64_t)(i % 2 ? &s->view : &s->bytes));
        REQUIRE(devsym__target_address(graph, &field, field.pointer) ==
                (uint64_t)(i % 2 ? s->view : s->bytes));
        REQUIRE(field.used_bytes == (i % 2 ? 0 : (uint64_t)s->count));
        is_reached[devsym__has_target(&field) ? field.target : 0] = true;
    }
    for (size_t i = 1; i < devsym__block_count(graph); i++) {
        const devsym__block *block = devsym__block_at(graph, i);
        const bool *joints = model.is_joined + (block->host - (uint64_t)model.bytes);
        REQUIRE(is_reached[i] && !joints[0] && !joints[block->size_bytes]);
        REQUIRE(!memchr(joints + 1, false, block->size_bytes - 1));
        for (size_t j = 1; j < i; j++) {
            REQUIRE(devsym__block_at(graph, j)->host != block->host);
        }
    }
}

static void require_aliases(const devsym__discovery *discovery) {
    const devsym__graph *first = discovery->graphs[0], *second = discovery->graphs[1];
    size_t count = 0;
    for (uint32_t copy = 1; copy < devsym__block_count(second); copy++) {
        for (uint32_t original = 1; original < devsym__block_count(first); original++) {
            if (devsym__block_at(first, original)->host == devsym__block_at(second, copy)->host) {
                const devsym__alias alias = {{1, copy}, {0, original}};
                REQUIRE(count < discovery->aliases.count);
                REQUIRE(memcmp(&discovery->aliases.items[count++], &alias, sizeof alias) == 0);
            }
        }
    }
    REQUIRE(count == discovery->aliases.count);
}

static void require_discovery(void) {
    fill_model();
    devsym__root roots[GRAPHS];
    for (int i = 0; i < GRAPHS; i++) {
        roots[i] = (devsym__root){
            "list", DEVSYM_TYPE_OF(span_list), NULL, (uint64_t)&model.lists[i], false, NULL};
    }
    const devsym__trace_options options = {.max_edges = DEVSYM__DEFAULT_MAX_EDGES,
                                           .max_array_bytes = SPACE};
    devsym__discovery discovery = {.roots = roots, .count = GRAPHS, .options = &options};
    OK(devsym__discover(&discovery));
    for (int i = 0; i < GRAPHS; i++) {
        require_graph(discovery.graphs[i], &model.lists[i]);
    }
    require_aliases(&discovery);
    devsym__discovery_destroy(&discovery);
    memset(&model, 0, sizeof model);
}

TEST(arrays_that_overlap_become_one_block_in_every_graph_that_touches_it) {
    for (int round = 0; round < 300; round++) {
        const uint64_t room_bytes = 1 + below(600);
        for (span_list *list = model.lists; list < model.lists + GRAPHS; list++) {
            list->count = (int)below(25);
            for (span *s = list->spans; s < list->spans + list->count; s++) {
                s->bytes = model.bytes + below(room_bytes);
                s->count = 1 + (int)below(12);
                s->view = round % 2 && below(2) ? s->bytes + below((uint64_t)s->count + 1) : NULL;
            }
        }
        require_discovery();
    }
}

TEST(a_single_overlap_among_many_scattered_arrays_is_found) {
    for (int round = 0; round < 40; round++) {
        for (size_t i = 0; i < (size_t)GRAPHS * MAX_SPANS; i++) {
            span_list *list = &model.lists[i % GRAPHS];
            list->spans[list->count++] = (span){model.bytes + i * 7919 % 1291 * 100, NULL, 20};
        }
        const span *first = &model.lists[below(GRAPHS)].spans[below(MAX_SPANS)];
        model.lists[below(GRAPHS)].spans[below(MAX_SPANS)].bytes = first->bytes + 19 + round % 2;
        require_discovery();
    }
}
