/* What the two steps of a validation share: the trace (validate.c), and the check of the recorded
 * edges that it did not come to (vanished.c). Until both are done, the `host` of a new graph's
 * block is its address in the memory being checked. */
#ifndef DEVSYM_GRAPH_VALIDATOR_H
#define DEVSYM_GRAPH_VALIDATOR_H

#include "base/index.h"
#include "graph/trace.h"
#include "graph/validate.h"

/* Who has described the field of a recorded edge again. */
enum {
    DEVSYM__MET_BY_OWNER = 1,
    DEVSYM__MET_BY_OTHER = 2
};

/* Where a subject's items start in the arrays that cover all subjects. */
typedef struct {
    size_t block, edge;
} devsym__firsts;

typedef struct {
    devsym__trace trace; /* first, so that a statement's tracer is the validator */
    devsym__validation *validation;
    devsym__firsts *firsts;  /* for each subject, and one more */
    uint8_t *meetings;       /* for each recorded edge */
    devsym__locator locator; /* built when first needed */

    /* The subject being traced. */
    uint32_t number;
    const devsym__graph *recorded;
    size_t cursor;                   /* a position in the recorded order of fields */
    size_t first_taken, first_moved; /* of this subject, in the validation's lists */
    /* For each recorded block: 1 + the alias that last took it, or 0. NULL until one is taken. */
    uint32_t *takers;
    /* Address -> size of each range that a live recorded edge describes; built when first needed.
     */
    devsym__index extents;
} devsym__validator;

devsym_status devsym__validator_locate(devsym__validator *validator, devsym__range range,
                                       size_t preferred, bool *is_found, devsym__block_id *found);

/* What a recorded pointer holds in the memory being checked, if nothing has changed it. */
static inline uint64_t devsym__expected_value(const devsym__space *space,
                                              const devsym__field *field) {
    return devsym__has_target(field) ? devsym__address_in(space, field->target) + field->pointer
           : space->offsets          ? 0
                                     : field->pointer;
}

/* Refuses recorded pointers that must not have vanished, and gives the new graphs a hidden edge for
 * each of the others. */
devsym_status devsym__keep_vanished(devsym__validator *validator);

#endif
