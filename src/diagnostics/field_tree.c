/* Finds the parent of every edge at once, which graph/path.c does slowly for one. */
#include "diagnostics/field_tree.h"

#include "base/index.h"
#include "graph/path.h"

typedef struct {
    const devsym__graph *graph;
    devsym__field_node *nodes;
    devsym__index arrays; /* start -> edge, for the edges whose memory other edges may lie in */
} builder;

static devsym_status index_arrays(builder *self) {
    for (uint32_t i = 0; i < self->graph->live_edge_count; i++) {
        const devsym__field field = devsym__field_at(self->graph, i);
        const uint64_t start = devsym__target_address(self->graph, &field, field.start);
        if (start && field.room_bytes &&
            (!field.statement->type || devsym__is_visited(self->graph, i))) {
            DEVSYM__TRY(devsym__index_add(&self->arrays, start, i));
        }
    }
    return DEVSYM__SORT(&self->arrays);
}

/* A member's edges follow it at once, so it is among the previous edge and that one's parents. */
static uint32_t member_around(const builder *self, uint32_t edge) {
    for (uint32_t other = edge - 1; other < edge; other = self->nodes[other].parent) {
        if (devsym__field_at(self->graph, other).statement->kind == DEVSYM__KIND_MEMBER) {
            if (devsym__lies_in(self->graph, other, edge)) {
                return other;
            }
        } else if (other != edge - 1 && devsym__is_visited(self->graph, other)) {
            break;
        }
    }
    return DEVSYM__NO_FIELD;
}

static uint32_t array_around(const builder *self, uint32_t edge) {
    const devsym__field field = devsym__field_at(self->graph, edge);
    const uint64_t address = devsym__field_address(self->graph, &field) -
                             (field.statement->kind == DEVSYM__KIND_FLEXIBLE);
    const uint64_t holder_start = devsym__block_at(self->graph, field.holder)->host;
    for (size_t rank = DEVSYM__RANK(&self->arrays, address);
         rank > 0 && self->arrays.items[rank - 1].key >= holder_start; rank--) {
        const uint32_t other = (uint32_t)self->arrays.items[rank - 1].value;
        if (other < edge && devsym__lies_in(self->graph, other, edge)) {
            return other;
        }
    }
    return DEVSYM__NO_FIELD;
}

static void connect(builder *self) {
    const uint32_t root = self->graph->live_edge_count;
    devsym__field_node *nodes = self->nodes;
    for (uint32_t i = 0; i < root; i++) {
        uint32_t parent = member_around(self, i);
        parent = parent == DEVSYM__NO_FIELD ? array_around(self, i) : parent;
        nodes[i] =
            (devsym__field_node){parent == DEVSYM__NO_FIELD ? root : parent, DEVSYM__NO_FIELD,
                                 DEVSYM__NO_FIELD, 1, devsym__field_at(self->graph, i).room_bytes};
    }
    nodes[root] = (devsym__field_node){DEVSYM__NO_FIELD, DEVSYM__NO_FIELD, DEVSYM__NO_FIELD, 0, 0};
    /* Children come after their parents, so one pass backwards completes each subtree in turn. */
    for (uint32_t i = root; i-- > 0;) {
        devsym__field_node *parent = &nodes[nodes[i].parent];
        nodes[i].next_sibling = parent->first_child;
        parent->first_child = i;
        parent->field_count += nodes[i].field_count;
        parent->size_bytes += nodes[i].size_bytes;
    }
}

devsym_status devsym__build_field_tree(const devsym__graph *graph, devsym__field_node **nodes) {
    builder self = {graph, NULL, {0}};
    devsym_status status = index_arrays(&self);
    if (status == DEVSYM_OK) {
        self.nodes = devsym__allocate(graph->live_edge_count + (size_t)1, sizeof *self.nodes);
        status = self.nodes ? DEVSYM_OK : DEVSYM_ERROR_NO_MEMORY;
    }
    if (status == DEVSYM_OK) {
        connect(&self);
        *nodes = self.nodes;
    }
    free(self.arrays.items);
    return status;
}
