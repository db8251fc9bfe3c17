#include "diagnostics/field_tree.h"

typedef struct {
    const devsym__binding *binding;
    const devsym__payload *root;
    devsym__field_node *nodes;
    devsym__index arrays; /* start -> link, for the links whose memory other links may lie in */
} builder;

static devsym_status index_arrays(builder *self) {
    const devsym__shape *shape = &self->binding->shape;
    for (uint32_t i = 0; i < shape->link_count; i++) {
        const devsym__link *link = &shape->links[i];
        const devsym__reach reach = devsym__reach_of(shape->details, link);
        if (reach.capacity_bytes && !devsym__is_scratch(link) &&
            (!link->site->type || (link->flags & DEVSYM__LINK_EXPANDS))) {
            DEVSYM__TRY(devsym__index_add(&self->arrays, reach.start, i));
        }
    }
    return DEVSYM__SORT(&self->arrays);
}

/* A member's links follow it at once, so it is among the previous link and that one's parents. */
static uint32_t member_around(const builder *self, uint32_t index, uint64_t slot) {
    const devsym__link *links = self->binding->shape.links;
    for (uint32_t other = index - 1; other < index; other = self->nodes[other].parent) {
        if (links[other].kind == DEVSYM__KIND_MEMBER) {
            if (slot - links[other].slot < links[other].site->element_bytes) {
                return other;
            }
        } else if (links[other].flags & DEVSYM__LINK_EXPANDS && other != index - 1) {
            break;
        }
    }
    return DEVSYM__NO_FIELD;
}

static uint32_t array_around(const builder *self, uint32_t index, uint64_t slot) {
    const devsym__shape *shape = &self->binding->shape;
    const devsym__payload *holder = self->binding->places[index].holder;
    for (size_t rank = DEVSYM__RANK(&self->arrays, slot); rank > 0; rank--) {
        const uint32_t other = (uint32_t)self->arrays.items[rank - 1].value;
        const devsym__reach reach = devsym__reach_of(shape->details, &shape->links[other]);
        if (other < index && slot - reach.start < reach.capacity_bytes) {
            return other;
        }
        if (!holder || reach.start < holder->host) {
            break;
        }
    }
    return DEVSYM__NO_FIELD;
}

static uint32_t parent_of(const builder *self, uint32_t index) {
    const devsym__link *link = &self->binding->shape.links[index];
    /* A flexible member starts where its struct ends. */
    const uint64_t slot = link->slot - (link->kind == DEVSYM__KIND_FLEXIBLE);
    uint32_t parent = member_around(self, index, slot);
    if (parent == DEVSYM__NO_FIELD) {
        parent = array_around(self, index, slot);
        const bool is_in_root = slot - self->root->host < self->root->size_bytes;
        if (is_in_root && parent != DEVSYM__NO_FIELD &&
            self->binding->shape.links[parent].kind != DEVSYM__KIND_FLEXIBLE) {
            parent = DEVSYM__NO_FIELD;
        }
    }
    return parent == DEVSYM__NO_FIELD ? self->binding->shape.link_count : parent;
}

static void connect(builder *self) {
    const devsym__shape *shape = &self->binding->shape;
    devsym__field_node *nodes = self->nodes;
    for (uint32_t i = 0; i < shape->link_count; i++) {
        nodes[i] =
            (devsym__field_node){parent_of(self, i), DEVSYM__NO_FIELD, DEVSYM__NO_FIELD, 1,
                                 devsym__reach_of(shape->details, &shape->links[i]).capacity_bytes};
    }
    nodes[shape->link_count] =
        (devsym__field_node){DEVSYM__NO_FIELD, DEVSYM__NO_FIELD, DEVSYM__NO_FIELD, 0, 0};
    /* Children come after their parents, so one pass backwards completes each subtree in turn. */
    for (uint32_t i = shape->link_count; i-- > 0;) {
        devsym__field_node *parent = &nodes[nodes[i].parent];
        nodes[i].next_sibling = parent->first_child;
        parent->first_child = i;
        parent->field_count += nodes[i].field_count;
        parent->size_bytes += nodes[i].size_bytes;
    }
}

devsym_status devsym__build_field_tree(const devsym__binding *binding, const devsym__payload *root,
                                       devsym__field_node **nodes) {
    builder self = {binding, root, NULL, {0}};
    devsym_status status = index_arrays(&self);
    if (status == DEVSYM_OK) {
        self.nodes = devsym__allocate(binding->shape.link_count + (size_t)1, sizeof *self.nodes);
        status = self.nodes ? DEVSYM_OK : DEVSYM_ERROR_NO_MEMORY;
    }
    if (status == DEVSYM_OK) {
        connect(&self);
        *nodes = self.nodes;
    }
    free(self.arrays.items);
    return status;
}
