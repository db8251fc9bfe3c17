/* For DEVSYM_CHECK: an allocation for each payload, so that a memory checker sees its bounds. */
#ifndef DEVSYM_MEMORY_ISOLATE_H
#define DEVSYM_MEMORY_ISOLATE_H

#include "memory/place.h"

/* Guards touch the payload on both sides, and no transfer reads or writes them. The one behind has
 * room for the floats that the rest of a block of 256 threads would write. */
enum {
    DEVSYM__GUARD_BEFORE_BYTES = 256,
    DEVSYM__GUARD_AFTER_BYTES = 1024,
    DEVSYM__GUARD_BYTE = 0xD5
};

/* What devsym__place_blocks does when the pool is not packed. */
devsym_status devsym__isolate_blocks(devsym__pool *pool, const devsym__placing *placings,
                                     size_t count, devsym__place_options options);

/* Fills both guards of the payload at `device`, without waiting for the user's kernels. */
devsym_status devsym__arm_guards(devsym__pool *pool, devsym__range device);

#endif
