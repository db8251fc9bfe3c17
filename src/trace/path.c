/* Works out an entry's path from the statements' text and the fields' addresses. */
#include "trace/path.h"

#include <inttypes.h>
#include <stdio.h>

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

bool devsym__lies_in(const devsym__tape *tape, size_t parent, size_t entry) {
    const devsym__step outer = devsym__step_at(tape, parent);
    const uint32_t roles = outer.statement->roles;
    if (roles & DEVSYM__ROLE_MEMBER) {
        return devsym__anchor_at(tape, entry) - outer.field < outer.statement->element_bytes;
    }
    return (roles & DEVSYM__ROLE_OWNS) && outer.start &&
           devsym__anchor_at(tape, entry) - outer.start < outer.room_bytes;
}

size_t devsym__parent_of(const devsym__tape *tape, size_t entry) {
    const devsym__visit *visit = &tape->visits.items[devsym__visit_of(tape, entry)];
    const bool is_inside = devsym__range_holds(devsym__objects_of(tape, visit),
                                               (devsym__range){devsym__anchor_at(tape, entry), 1});
    const size_t root = devsym__root_above(tape, entry)->entry;
    for (size_t other = entry; other-- > (is_inside ? visit->first_entry : root);) {
        const bool may_hold = !is_inside || (devsym__roles_of(tape, other) & DEVSYM__ROLE_MEMBER);
        if (may_hold && devsym__lies_in(tape, other, entry)) {
            return other;
        }
    }
    return is_inside ? visit->parent : root;
}

int devsym__path_step(char *text, size_t text_bytes, const devsym__tape *tape, size_t parent,
                      size_t entry) {
    const devsym__step outer = devsym__step_at(tape, parent);
    const devsym__statement *above = outer.statement;
    const char *name = devsym__field_name(devsym__statement_of(tape, entry)->key.site);
    if (above->roles & DEVSYM__ROLE_ROOT) {
        return snprintf(text, text_bytes, "%s", name);
    }
    /* A pointer to a base class describes the bytes of one object. */
    const bool is_child = above->key.site->kind == DEVSYM__KIND_CHILD ||
                          (above->type && above->type->size_bytes > above->element_bytes);
    if (is_child || (above->roles & DEVSYM__ROLE_MEMBER)) {
        return snprintf(text, text_bytes, "%s%s", !*name ? "" : is_child ? "->" : ".", name);
    }
    const int64_t element_bytes = (int64_t)above->element_bytes;
    const int64_t offset =
        (int64_t)(devsym__anchor_at(tape, entry) - (outer.start - outer.lead_bytes));
    const int64_t element = offset / element_bytes - (offset % element_bytes < 0);
    /* In `t->row[i]`, described by the array's owner, the subscript is the one just worked out. */
    const char *subscript_end = above->type ? NULL : strrchr(name, ']');
    return snprintf(text, text_bytes, "[%" PRId64 "]%s%s", element,
                    subscript_end || !*name ? "" : ".", subscript_end ? subscript_end + 1 : name);
}

void devsym__path_of(const devsym__tape *tape, size_t entry, char *path, size_t path_bytes) {
    size_t steps[MAX_STEPS];
    size_t step_count = 0;
    while (step_count < MAX_STEPS && !(devsym__roles_of(tape, entry) & DEVSYM__ROLE_ROOT)) {
        steps[step_count++] = entry;
        entry = devsym__parent_of(tape, entry);
    }
    const bool is_cut = !(devsym__roles_of(tape, entry) & DEVSYM__ROLE_ROOT);
    const size_t outermost = step_count > 0 ? steps[step_count - 1] : entry;
    size_t length =
        (size_t)snprintf(path, path_bytes, "%s%s", is_cut ? "..." : "",
                         devsym__field_name(devsym__statement_of(tape, outermost)->key.site));
    for (size_t i = step_count; i > 1 && length < path_bytes; i--) {
        length += (size_t)devsym__path_step(path + length, path_bytes - length, tape, steps[i - 1],
                                            steps[i - 2]);
    }
}

devsym_status devsym__blame_path(devsym_status status, const char *path, const char *name) {
    char cause[600];
    (void)snprintf(cause, sizeof cause, "%s", devsym__cause());
    devsym__set_cause("%s %s", *path ? path : "it", cause);
    return devsym__blame(status, name);
}

devsym_status devsym__blame_entry(devsym_status status, const devsym__tape *tape, size_t entry) {
    if (status == DEVSYM_OK || devsym__is_cause_held()) {
        return status;
    }
    char path[400];
    devsym__path_of(tape, entry, path, sizeof path);
    return devsym__blame_path(status, path, devsym__root_above(tape, entry)->name);
}
