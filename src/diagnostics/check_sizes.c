/* Finds a struct that has another layout in the kernels' file than in the file that registered it,
 * as when `real` is a float in one and a double in the other. Both files' descriptions run over the
 * host's struct, and their statements are compared in turn. The kernels' descriptions stop at the
 * first difference, since after it they might read memory that is not there. */
#include "diagnostics/checks.h"

#include <inttypes.h>
#include <string.h>

#define ADVICE "; build both from the same header, with the same flags"

typedef struct {
    devsym__tape host, kernels;
    bool has_found;
} size_check;

/* The symbol's type as the kernels' file has it, or NULL if there is no second one to compare. */
static const devsym_type *kernel_type_of(const devsym__symbol *symbol) {
    const devsym__global *global = symbol->root->variable.global;
    if (!global || symbol->adopted) {
        return NULL;
    }
    const devsym_type *type = global->own_type ? global->own_type() : NULL;
    return type && type != symbol->type && type->size_bytes == symbol->type->size_bytes &&
                   strcmp(type->name, symbol->type->name) == 0
               ? type
               : NULL;
}

/* DEVSYM_ERROR_CANCELLED ends the comparison with nothing found. */
static devsym_status require_equal(void *argument, const devsym__tape *tape,
                                   const devsym__step *step) {
    size_check *self = argument;
    if (tape->entries.count >= self->host.entries.count) {
        return DEVSYM_ERROR_CANCELLED;
    }
    /* Two files may describe one type in different ways on purpose. */
    const devsym__step host = devsym__step_at(&self->host, tape->entries.count);
    const devsym__site *ours = host.statement->key.site, *theirs = step->statement->key.site;
    if (!ours || ours->kind != theirs->kind ||
        ((host.statement->roles ^ step->statement->roles) & DEVSYM__ROLE_SCRATCH) ||
        strcmp(ours->text, theirs->text) != 0) {
        return DEVSYM_ERROR_CANCELLED;
    }
    self->has_found = ours->element_bytes != theirs->element_bytes || host.field != step->field;
    if (ours->element_bytes != theirs->element_bytes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                            "has elements of %zu bytes here and of %zu in the global's file" ADVICE,
                            ours->element_bytes, theirs->element_bytes);
    }
    if (host.field != step->field) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                            "lies at another offset in the global's file (by %+" PRId64
                            " bytes)" ADVICE,
                            (int64_t)(step->field - host.field));
    }
    const bool has_count = step->statement->roles & (DEVSYM__ROLE_COUNTED | DEVSYM__ROLE_FLEXIBLE);
    return !has_count ||
                   (step->size_bytes == host.size_bytes && step->lead_bytes == host.lead_bytes)
               ? DEVSYM_OK
               : DEVSYM_ERROR_CANCELLED;
}

static devsym_status compare_builds(size_check *self, devsym__root root, const devsym_type *type,
                                    devsym__tracing tracing) {

    DEVSYM__TRY(devsym__trace(&tracing, &root, 1, &self->host));
    root.type = type;
    tracing.inspect = require_equal;
    tracing.argument = self;
    const devsym_status status = devsym__trace(&tracing, &root, 1, &self->kernels);
    return self->has_found || status == DEVSYM_ERROR_NO_MEMORY ? status : DEVSYM_OK;
}

devsym_status devsym__check_element_sizes(devsym__symbols symbols, devsym__tracing tracing) {
    for (size_t i = 0; i < symbols.count; i++) {
        const devsym_type *type = kernel_type_of(symbols.items[i]);
        size_check self = {.has_found = false};
        const devsym_status status =
            type ? compare_builds(&self, devsym__root_of(symbols.items[i]), type, tracing)
                 : DEVSYM_OK;
        devsym__tape_destroy(&self.host);
        devsym__tape_destroy(&self.kernels);
        DEVSYM__TRY(status);
    }
    return DEVSYM_OK;
}
