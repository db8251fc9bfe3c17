/* A revision gives mappings the graphs of a validation, over the device memory that they have. It
 * is prepared without a change that a user could see, and committed in a step that cannot fail. */
#ifndef DEVSYM_SYNC_REVISION_H
#define DEVSYM_SYNC_REVISION_H

#include "graph/validate.h"
#include "sync/engine.h"

typedef struct {
    devsym__mappings mappings;
    /* For each mapping. `graph` is NULL if it stays as it is, and `places` if its blocks do. */
    devsym__mapping *revised;
} devsym__revision;

/* Takes the subjects' graphs, whose blocks may get other numbers. A block that no pointer leads to
 * stays until the next upload, since a kernel may still hold it, unless another symbol has taken
 * it. Destroy the revision whatever the result. */
devsym_status devsym__revise(devsym__revision *revision, devsym__engine *engine,
                             devsym__mappings mappings, devsym__validation *validation);
void devsym__revision_commit(devsym__revision *revision, devsym__engine *engine);
void devsym__revision_destroy(devsym__revision *revision);

#endif
