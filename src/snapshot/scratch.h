/* Downloads never look at scratch pointers, but a snapshot saves what they point to, and kernels
 * may have exchanged them. */
#ifndef DEVSYM_SNAPSHOT_SCRATCH_H
#define DEVSYM_SNAPSHOT_SCRATCH_H

#include "transfer/shadow.h"

/* Gives each scratch link of `bindings`, one for each of the shadow's symbols, the target that it
 * has on the device. No description can run on the shadow afterwards. */
devsym_status devsym__follow_scratch(devsym__shadow *shadow, const devsym__binding *bindings);

#endif
