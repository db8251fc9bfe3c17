/* For DEVSYM_CHECK: an allocation for each payload, so that a memory checker sees its bounds. */
#ifndef DEVSYM_STORE_ISOLATE_H
#define DEVSYM_STORE_ISOLATE_H

#include "store/payload.h"

/* Guards touch the payload on both sides, and no transfer reads or writes them. The one behind has
 * room for the floats that the rest of a block of 256 threads would write. */
enum {
    DEVSYM__GUARD_BEFORE_BYTES = 256,
    DEVSYM__GUARD_AFTER_BYTES = 1024,
    DEVSYM__GUARD_BYTE = 0xD5
};

/* Gives device memory to each payload that has none. After a failure, some may have it. */
devsym_status devsym__isolate_payloads(devsym__store *store, devsym__payload *payloads,
                                       size_t count);

/* Fills both guards, without waiting for the user's kernels. */
devsym_status devsym__arm_guards(devsym__store *store, const devsym__payload *payload);

#endif
