/* Finds the parent of every entry at once, which trace/path.c does slowly for one. */
#include "diagnostics/field_tree.h"

#include "base/intervals.h"
#include "trace/path.h"

typedef struct {
    const devsym__tape *tape;
    devsym__workers *workers;
    devsym__field_node *nodes;
    devsym__intervals arrays; /* -> entries; listed when a field lies outside its object */
} builder;

static devsym_status index_arrays(builder *self) {
    for (uint32_t i = 0; i < self->tape->entries.count; i++) {
        const devsym__step step = devsym__step_at(self->tape, i);
        if ((step.statement->roles & DEVSYM__ROLE_OWNS) && step.start) {
            DEVSYM__TRY(devsym__add_interval(&self->arrays, step.start, step.room_bytes, i));
        }
    }
    return devsym__seal_intervals(&self->arrays, self->workers);
}

/* A member's entries follow it at once, so it is among the previous entry and that one's parents.
 */
static devsym_status find_parent(builder *self, const devsym__visit *visit, uint32_t previous,
                                 uint32_t entry) {
    const devsym__tape *tape = self->tape;
    uint32_t *parent = &self->nodes[entry].parent;
    for (*parent = previous; *parent != DEVSYM__NO_FIELD && *parent >= visit->first_entry;
         *parent = self->nodes[*parent].parent) {
        if ((devsym__roles_of(tape, *parent) & DEVSYM__ROLE_MEMBER) &&
            devsym__lies_in(tape, *parent, entry)) {
            return DEVSYM_OK;
        }
    }
    *parent = visit->parent;
    if (devsym__lies_in(tape, visit->parent, entry)) {
        return DEVSYM_OK;
    }
    if (self->arrays.count == 0) {
        DEVSYM__TRY(index_arrays(self));
    }
    const uint64_t anchor = devsym__anchor_at(tape, entry);
    const uint32_t root = devsym__root_above(tape, entry)->entry;
    DEVSYM__EACH_MEETING(hit, &self->arrays, anchor, 1) {
        if (hit->value < entry && hit->value >= root) {
            *parent = hit->value;
            break;
        }
    }
    return DEVSYM_OK;
}

static devsym_status connect(builder *self) {
    const devsym__tape *tape = self->tape;
    devsym__field_node *nodes = self->nodes;
    for (uint32_t i = 0, previous = DEVSYM__NO_FIELD; i < tape->entries.count; i++) {
        const devsym__step step = devsym__step_at(tape, i);
        nodes[i] = (devsym__field_node){DEVSYM__NO_FIELD, DEVSYM__NO_FIELD, DEVSYM__NO_FIELD, 1,
                                        step.room_bytes};
        if (step.statement->key.site && !(step.statement->roles & DEVSYM__ROLE_ROOT)) {
            DEVSYM__TRY(
                find_parent(self, &tape->visits.items[devsym__visit_of(tape, i)], previous, i));
            previous = i;
        }
    }
    /* Children come after their parents, so one pass backwards completes each subtree in turn. */
    for (uint32_t i = (uint32_t)tape->entries.count; i-- > 0;) {
        if (nodes[i].parent != DEVSYM__NO_FIELD) {
            devsym__field_node *parent = &nodes[nodes[i].parent];
            nodes[i].next_sibling = parent->first_child;
            parent->first_child = i;
            parent->field_count += nodes[i].field_count;
            parent->size_bytes += nodes[i].size_bytes;
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__build_field_tree(const devsym__tape *tape, devsym__workers *workers,
                                       devsym__field_node **nodes) {
    builder self = {tape, workers, devsym__allocate(tape->entries.count, sizeof **nodes), {0}};
    DEVSYM__SCOPE(&self.arrays);
    *nodes = self.nodes;
    return self.nodes ? connect(&self) : DEVSYM_ERROR_NO_MEMORY;
}
