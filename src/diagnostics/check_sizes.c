/* Runs the descriptions that were compiled into the kernels' files over the host's structs, in step
 * with the host's own. They stop at the first difference, before they can read what is not there.
 */
#include "diagnostics/checks.h"

#include <inttypes.h>
#include <string.h>

#define ADVICE "; build both from the same header, with the same flags"

typedef struct {
    const devsym__trace *host;
    bool has_found;
} size_check;

static const devsym_type *kernel_type_of(const devsym__symbol *symbol) {
    const devsym__global *global = symbol->root->set->global;
    if (!global || symbol->adopted ||
        global->struct_bytes < offsetof(devsym__global, own_type) + sizeof global->own_type) {
        return NULL;
    }
    const devsym_type *type = global->own_type ? global->own_type() : NULL;
    return type && type != symbol->type && type->size_bytes == symbol->type->size_bytes &&
                   strcmp(type->name, symbol->type->name) == 0
               ? type
               : NULL;
}

static devsym_status admit_equal(void *argument, devsym__trace *trace, devsym__link *link,
                                 bool *may_follow) {
    size_check *self = argument;
    (void)may_follow;
    const devsym__root *root = &self->host->roots.items[trace->current];
    const size_t index = trace->links.count - trace->first_link - 1;
    const devsym__link *host = &root->shape.links[index];
    /* Two files may describe one type in different ways on purpose. */
    if (index >= root->shape.link_count || host->kind != link->kind ||
        strcmp(host->site->text, link->site->text) != 0) {
        return DEVSYM_ERROR_CANCELLED;
    }
    if (host->site->element_bytes != link->site->element_bytes) {
        self->has_found = true;
        return DEVSYM__FAIL_AT(
            root, index, DEVSYM_ERROR_TYPE,
            "has elements of %zu bytes here and of %zu in the global's file" ADVICE,
            host->site->element_bytes, link->site->element_bytes);
    }
    if (host->slot != link->slot) {
        self->has_found = true;
        return DEVSYM__FAIL_AT(root, index, DEVSYM_ERROR_TYPE,
                               "lies at another offset in the global's file (by %+" PRId64
                               " bytes)" ADVICE,
                               (int64_t)(link->slot - host->slot));
    }
    devsym__load_value(link);
    if (link->kind == DEVSYM__KIND_STRING) {
        link->count = host->count;
    }
    const bool is_same_memory = link->count == host->count && link->value == host->value &&
                                devsym__lead_bytes(trace->details.items, link) ==
                                    devsym__lead_bytes(root->shape.details, host);
    return is_same_memory ? DEVSYM_OK : DEVSYM_ERROR_CANCELLED;
}

devsym_status devsym__check_element_sizes(devsym__symbols symbols, const devsym__trace *host) {
    size_check self = {host, false};
    devsym__trace trace;
    devsym_status status = devsym__trace_symbols(&trace, symbols, host->max_edges);
    trace.admit = admit_equal;
    trace.admit_argument = &self;
    bool has_other_build = false;
    for (size_t i = 0; status == DEVSYM_OK && i < symbols.count; i++) {
        const devsym_type *type = kernel_type_of(symbols.items[i]);
        if (type) {
            trace.roots.items[i].type = type;
            has_other_build = true;
        }
    }
    if (has_other_build) {
        status = devsym__trace_run(&trace);
    }
    devsym__trace_destroy(&trace);
    return self.has_found || status == DEVSYM_ERROR_NO_MEMORY ? status : DEVSYM_OK;
}
