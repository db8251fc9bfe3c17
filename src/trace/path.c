#include "trace/path.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_STEPS = 8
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

/* The latest earlier link whose memory holds link `index`, or -1 if it is a field of the root. */
static int64_t find_holder(const devsym__shape *shape, uint64_t root, uint64_t root_bytes,
                           uint32_t index) {
    const devsym__link *link = &shape->links[index];
    const uint64_t slot = link->slot - (link->kind == DEVSYM__KIND_FLEXIBLE);
    const bool in_root = slot - root < root_bytes;
    for (int64_t i = (int64_t)index - 1; i >= 0; i--) {
        const devsym__link *other = &shape->links[i];
        if (other->kind == DEVSYM__KIND_MEMBER) {
            if (slot - other->slot < other->site->element_bytes) {
                return i;
            }
        } else if (!in_root && (!other->site->type || (other->flags & DEVSYM__LINK_EXPANDS))) {
            const devsym__reach reach = devsym__reach_of(shape->details, other);
            if (slot - reach.start < reach.capacity_bytes) {
                return i;
            }
        }
    }
    return -1;
}

/* Prints how `link` is reached from `holder`. */
int devsym__path_step(char *text, size_t text_bytes, const devsym__link *holder,
                      const devsym__link *link) {
    const char *name = devsym__field_name(link->site);
    if (holder->kind == DEVSYM__KIND_MEMBER || holder->kind == DEVSYM__KIND_CHILD) {
        return snprintf(text, text_bytes, "%s%s", holder->kind == DEVSYM__KIND_CHILD ? "->" : ".",
                        name);
    }
    const int64_t element_bytes = (int64_t)holder->site->element_bytes;
    const int64_t offset = (int64_t)(link->slot - holder->value);
    const int64_t element = offset / element_bytes - (offset % element_bytes < 0);
    /* In `t->row[i]`, described by the array's owner, the subscript is the one just worked out. */
    const char *subscript_end = holder->site->type ? NULL : strrchr(name, ']');
    return snprintf(text, text_bytes, "[%" PRId64 "]%s%s", element, subscript_end ? "" : ".",
                    subscript_end ? subscript_end + 1 : name);
}

void devsym__path_of(const devsym__shape *shape, uint64_t root, uint64_t root_bytes, uint32_t index,
                     char *path, size_t path_bytes) {
    const devsym__link *steps[MOST_STEPS];
    size_t step_count = 0;
    int64_t step = index;
    do {
        steps[step_count++] = &shape->links[step];
        step = find_holder(shape, root, root_bytes, (uint32_t)step);
    } while (step >= 0 && step_count < MOST_STEPS);
    size_t length = (size_t)snprintf(path, path_bytes, "%s%s", step >= 0 ? "..." : "",
                                     devsym__field_name(steps[step_count - 1]->site));
    for (size_t i = step_count - 1; i > 0 && length < path_bytes; i--) {
        length +=
            (size_t)devsym__path_step(path + length, path_bytes - length, steps[i], steps[i - 1]);
    }
}

void devsym__set_link_cause(const devsym__shape *shape, uint64_t root, uint64_t root_bytes,
                            uint32_t index, const char *format, ...) {
    char path[400], text[600];
    devsym__path_of(shape, root, root_bytes, index, path, sizeof path);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    devsym__set_cause("%s %s", path, text);
}
