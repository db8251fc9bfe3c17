/* Works out an edge's path from the statements' text and the fields' places. */
#include "graph/path.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_STEPS = 8
};

const char *devsym__field_name(const devsym__site *site) {
    const char *name = site->text;
    int depth = 0;
    for (const char *at = site->text; *at; at++) {
        depth += (*at == '[') - (*at == ']');
        if (depth == 0 && at[0] == '-' && at[1] == '>') {
            name = at + 2;
        }
    }
    return name;
}

bool devsym__lies_in(const devsym__graph *graph, uint32_t parent, uint32_t edge) {
    const devsym__field outer = devsym__field_at(graph, parent);
    const devsym__field field = devsym__field_at(graph, edge);
    if (field.holder == DEVSYM__NO_BLOCK) {
        return false;
    }
    /* A flexible member may start where its struct ends. */
    const uint64_t address =
        devsym__field_address(graph, &field) - (field.statement->kind == DEVSYM__KIND_FLEXIBLE);
    if (outer.statement->kind == DEVSYM__KIND_MEMBER) {
        return outer.holder != DEVSYM__NO_BLOCK &&
               address - devsym__field_address(graph, &outer) < outer.statement->element_bytes;
    }
    return address - graph->blocks.items[0].host >= graph->struct_bytes &&
           address - devsym__target_address(graph, &outer, outer.start) < outer.room_bytes &&
           (!outer.statement->type || devsym__is_visited(graph, parent));
}

/* The latest earlier edge whose memory holds this one, or DEVSYM__NO_EDGE. */
static uint32_t find_parent(const devsym__graph *graph, uint32_t edge) {
    for (uint32_t other = (uint32_t)devsym__min(edge, graph->live_edge_count); other-- > 0;) {
        if (devsym__lies_in(graph, other, edge)) {
            return other;
        }
    }
    return DEVSYM__NO_EDGE;
}

int devsym__path_step(char *text, size_t text_bytes, const devsym__graph *graph, uint32_t parent,
                      uint32_t edge) {
    const devsym__field outer = devsym__field_at(graph, parent);
    const devsym__field field = devsym__field_at(graph, edge);
    const char *name = devsym__field_name(field.statement->site);
    const uint8_t kind = outer.statement->kind;
    /* A pointer to a base class describes the bytes of one object. */
    const bool is_child = kind == DEVSYM__KIND_CHILD ||
                          (outer.statement->type &&
                           outer.statement->type->size_bytes > outer.statement->element_bytes);
    if (kind == DEVSYM__KIND_MEMBER || is_child) {
        return snprintf(text, text_bytes, "%s%s", !*name ? "" : is_child ? "->" : ".", name);
    }
    const int64_t element_bytes = (int64_t)outer.statement->element_bytes;
    const int64_t offset = (int64_t)(devsym__field_address(graph, &field) -
                                     (field.statement->kind == DEVSYM__KIND_FLEXIBLE) -
                                     devsym__target_address(graph, &outer, outer.pointer));
    const int64_t element = offset / element_bytes - (offset % element_bytes < 0);
    /* In `t->row[i]`, described by the array's owner, the subscript is the one just worked out. */
    const char *subscript_end = outer.statement->type ? NULL : strrchr(name, ']');
    return snprintf(text, text_bytes, "[%" PRId64 "]%s%s", element,
                    subscript_end || !*name ? "" : ".", subscript_end ? subscript_end + 1 : name);
}

void devsym__path_of(const devsym__graph *graph, uint32_t edge, char *path, size_t path_bytes) {
    uint32_t steps[MAX_STEPS];
    size_t step_count = 0;
    do {
        steps[step_count++] = edge;
        edge = find_parent(graph, edge);
    } while (edge != DEVSYM__NO_EDGE && step_count < MAX_STEPS);
    const devsym__site *outermost = devsym__field_at(graph, steps[step_count - 1]).statement->site;
    size_t length = (size_t)snprintf(path, path_bytes, "%s%s", edge != DEVSYM__NO_EDGE ? "..." : "",
                                     devsym__field_name(outermost));
    for (size_t i = step_count - 1; i > 0 && length < path_bytes; i--) {
        length += (size_t)devsym__path_step(path + length, path_bytes - length, graph, steps[i],
                                            steps[i - 1]);
    }
}

void devsym__set_edge_cause(const devsym__graph *graph, uint32_t edge, const char *format, ...) {
    /* A worker holds its cause, and its chunk of a graph lacks the blocks that a path needs. */
    if (devsym__is_cause_held()) {
        return;
    }
    char path[400], text[600];
    devsym__path_of(graph, edge, path, sizeof path);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    devsym__set_cause("%s %s", *path ? path : "it", text);
}
