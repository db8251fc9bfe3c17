/* Deals with recorded pointers that a validation's trace did not come to.
 *
 * Past a lowered count that is normal, and the field becomes a hidden edge. In memory that is still
 * in use, the field may have become something else, as in a union whose tag a kernel changed. Its
 * value decides. NULL becomes plain zero bytes. An address in the symbol's memory stays a pointer.
 * Anything else is refused, because it could be a number or a device address. */
#include "base/bytes.h"
#include "graph/validator.h"

typedef struct {
    devsym__validator *validator;
    devsym__validation *validation;
    devsym__ranges taken; /* what the new graphs count in blocks that they took from others */
    /* The subject at hand. */
    devsym__ranges used; /* all that its new graph counts; listed when first needed */
    uint32_t number;
    const devsym__space *space;
    devsym__graph *graph;
    /* For each recorded statement: 0 if not yet known, else 1 + whether it varies its field. */
    uint8_t *variations;
} sweeper;

/* Adds what a new graph counts in the blocks from `first` on. */
static devsym_status add_used(const devsym__graph *graph, size_t first, devsym__ranges *used) {
    DEVSYM__TRY(first == 0
                    ? devsym__add_range(used, graph->blocks.items[0].host, graph->struct_bytes)
                    : DEVSYM_OK);
    for (size_t i = 0; i < graph->live_edge_count; i++) {
        const devsym__field field = devsym__field_at(graph, i);
        if (devsym__has_target(&field) && field.target >= first) {
            DEVSYM__TRY(devsym__add_range(
                used, graph->blocks.items[field.target].host + field.start, field.used_bytes));
        }
    }
    return DEVSYM_OK;
}

/* A symbol that shares a block has its own record of the fields there. One that took it has none.
 */
static devsym_status list_taken(sweeper *self) {
    const devsym__aliases *taken = &self->validation->taken;
    for (size_t i = 0; i < taken->count; i++) {
        const devsym__block_id copy = taken->items[i].copy;
        if (i == 0 || taken->items[i - 1].copy.graph != copy.graph) {
            DEVSYM__TRY(
                add_used(self->validation->subjects[copy.graph].graph, copy.block, &self->taken));
        }
    }
    return devsym__join_ranges(&self->taken, 0);
}

static devsym_status is_in_use(sweeper *self, const devsym__field *field, bool *is) {
    const devsym__block holder = self->graph->blocks.items[field->holder];
    const bool is_owned = holder.flags & DEVSYM__BLOCK_OWNED;
    *is = (is_owned && !(holder.flags & DEVSYM__BLOCK_IRREGULAR)) ||
          devsym__ranges_hold(&self->taken, holder.host + field->offset, 1);
    if (*is || !is_owned) {
        return DEVSYM_OK;
    }
    if (self->used.count == 0) {
        DEVSYM__TRY(add_used(self->graph, 0, &self->used));
        DEVSYM__TRY(devsym__join_ranges(&self->used, 0));
    }
    *is = devsym__ranges_hold(&self->used, holder.host + field->offset, 1);
    return DEVSYM_OK;
}

/* Where an edge's field lies in the object whose description ran it, or UINT64_MAX if outside. */
static uint64_t offset_in_object(const devsym__graph *graph, uint32_t edge) {
    const devsym_type *type;
    const devsym__range objects = devsym__objects_of(graph, edge, &type);
    const devsym__field field = devsym__field_at(graph, edge);
    const uint64_t offset = devsym__field_address(graph, &field) - objects.start;
    return offset >= objects.size_bytes ? UINT64_MAX : type ? offset % type->size_bytes : offset;
}

/* Whether the edge is one element of many, as `t->row[i]` is: its field lies in an array, or its
 * statement also ran for another place in its object. */
static devsym_status is_element(sweeper *self, uint32_t edge, bool *is) {
    const devsym__graph *recorded = self->space->graph;
    const uint64_t offset = offset_in_object(recorded, edge);
    if (!self->variations) {
        self->variations = devsym__allocate_zeroed(recorded->statements.count, 1);
        if (!self->variations) {
            return DEVSYM_ERROR_NO_MEMORY;
        }
    }
    const unsigned statement = recorded->edges.items[edge].statement;
    uint8_t *variation = &self->variations[statement];
    for (uint32_t i = 0; offset != UINT64_MAX && *variation == 0; i++) {
        if (i == recorded->live_edge_count) {
            *variation = 1;
        } else if (recorded->edges.items[i].statement == statement &&
                   offset_in_object(recorded, i) != offset) {
            *variation = 2;
        }
    }
    *is = offset == UINT64_MAX || *variation == 2;
    return DEVSYM_OK;
}

static devsym_status add_hidden(sweeper *self, const devsym__field *field) {
    devsym__graph *graph = self->graph;
    size_t statement = 0;
    while (statement < graph->statements.count &&
           !devsym__is_statement(&graph->statements.items[statement], field->statement->site,
                                 field->statement->options, field->statement->inherited)) {
        statement++;
    }
    if (statement == graph->statements.count) {
        DEVSYM__TRY(DEVSYM__PUSH(&graph->statements, *field->statement));
        devsym__note_statement(graph, field->statement);
    }
    graph->blocks.items[field->holder].flags |= DEVSYM__BLOCK_HOLDS_FIELDS;
    /* It keeps its first index, which a device address is translated by, and has no elements. */
    const uint64_t element_bytes = devsym__max(field->statement->element_bytes, 1);
    const int64_t first = (int64_t)(field->start - field->pointer) / (int64_t)element_bytes;
    const uint32_t detail = (uint32_t)graph->details.count;
    DEVSYM__TRY(DEVSYM__PUSH(
        &graph->details, (devsym__detail){(int64_t)field->pointer, first, 0, 0, field->target}));
    return DEVSYM__PUSH(&graph->edges, (devsym__edge){field->offset, true, statement, field->holder,
                                                      false, detail});
}

static devsym_status note_moved(sweeper *self, const devsym__field *field, uint32_t edge) {
    return DEVSYM__PUSH(&self->validation->moved,
                        (devsym__moved_pointer){self->number, edge, field->holder, field->offset});
}

/* For a pointer in memory that a download would write. */
static devsym_status judge(sweeper *self, uint32_t edge, devsym__field field) {
    const devsym__subject *subject = &self->validation->subjects[self->number];
    const uint64_t value =
        devsym__load_address(devsym__address_in(self->space, field.holder) + field.offset);
    const bool is_unchanged = value == devsym__expected_value(self->space, &field);
    bool is_among_many = true;
    DEVSYM__TRY(edge < self->space->graph->live_edge_count ? is_element(self, edge, &is_among_many)
                                                           : DEVSYM_OK);
    if (devsym__is_fixed(field.statement)) {
        return is_among_many ? add_hidden(self, &field)
                             : DEVSYM__FAIL_AT(subject->root.name, self->space->graph, edge,
                                               DEVSYM_ERROR_DEVICE_DATA, DEVSYM__FIXED_CHANGED);
    }
    if (!value) {
        /* The host's pointer of an empty array is the host's to keep. */
        const bool keeps_host_value =
            is_among_many && (is_unchanged ? devsym__is_counted(field.statement) || field.pointer
                                           : subject->was_restored);
        return keeps_host_value ? add_hidden(self, &field)
                                : note_moved(self, &field, DEVSYM__NO_EDGE);
    }
    bool is_found = is_unchanged;
    devsym__block_id id = {self->number, field.target};
    const uint64_t lead_bytes = field.start - field.pointer;
    if (!is_unchanged && is_among_many) {
        DEVSYM__TRY(devsym__validator_locate(
            self->validator, (devsym__range){value + lead_bytes, 0}, self->number, &is_found, &id));
    }
    if (!is_found || !is_among_many) {
        return DEVSYM__FAIL_AT(subject->root.name, self->space->graph, edge,
                               DEVSYM_ERROR_DEVICE_DATA,
                               "is no longer described on the device; a kernel must not change "
                               "which fields are pointers, unless it sets them to NULL");
    }
    if (!is_unchanged && id.graph == self->number &&
        !(self->graph->blocks.items[id.block].flags & DEVSYM__BLOCK_SCRATCH)) {
        field.target = id.block;
        field.pointer = value - devsym__address_in(self->space, id.block);
        field.start = field.pointer + lead_bytes;
        DEVSYM__TRY(note_moved(self, &field, (uint32_t)self->graph->edges.count));
    }
    return add_hidden(self, &field);
}

static devsym_status sweep_subject(sweeper *self) {
    const devsym__graph *recorded = self->space->graph;
    const uint8_t *meetings =
        self->validator->meetings + self->validator->firsts[self->number].edge;
    const devsym__check_kind kind = self->validation->kind;
    for (uint32_t edge = 0; edge < recorded->edges.count; edge++) {
        if (meetings[edge] & DEVSYM__MET_BY_OWNER) {
            continue;
        }
        const devsym__field field = devsym__field_at(recorded, edge);
        if (!devsym__opaque_bytes(field.statement) || field.is_duplicate ||
            (kind == DEVSYM__CHECK_SNAPSHOT && meetings[edge])) {
            continue;
        }
        if (kind == DEVSYM__CHECK_SNAPSHOT) {
            devsym__set_cause(
                "it was saved with a pointer that no description here comes to; the "
                "snapshot is damaged, or was saved with another description or context");
            return devsym__blame(DEVSYM_ERROR_FORMAT,
                                 self->validation->subjects[self->number].root.name);
        }
        bool is_judged = kind == DEVSYM__CHECK_DEVICE && !meetings[edge] &&
                         devsym__is_relocated(field.statement) &&
                         !devsym__is_scratch(field.statement);
        DEVSYM__TRY(is_judged ? is_in_use(self, &field, &is_judged) : DEVSYM_OK);
        DEVSYM__TRY(is_judged ? judge(self, edge, field) : add_hidden(self, &field));
    }
    return DEVSYM_OK;
}

devsym_status devsym__keep_vanished(devsym__validator *validator) {
    sweeper self = {.validator = validator, .validation = validator->validation};
    devsym_status status = list_taken(&self);
    for (; self.number < self.validation->count && status == DEVSYM_OK; self.number++) {
        self.space = &self.validation->spaces[self.number];
        self.graph = self.validation->subjects[self.number].graph;
        self.variations = NULL;
        self.used.count = 0;
        status = self.graph ? sweep_subject(&self) : DEVSYM_OK;
        free(self.variations);
    }
    devsym__discard(self.used.items);
    devsym__discard(self.taken.items);
    return status;
}
