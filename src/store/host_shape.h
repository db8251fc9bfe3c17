/* Holds a symbol's host struct to the shape that its last transfer recorded. */
#ifndef DEVSYM_STORE_HOST_SHAPE_H
#define DEVSYM_STORE_HOST_SHAPE_H

#include "store/symbol.h"

/* How many statements a call checks if its cost must not grow with the structure. */
enum {
    DEVSYM__QUICK_CHECK_LINKS = 128
};

/* Checks the first `enough_links` statements or, with 0, all. */
devsym_status devsym__host_matches(const devsym__symbol *symbol, uint32_t enough_links,
                                   bool *matches);

/* The same, but a difference fails with DEVSYM_ERROR_SHAPE and names the field. If a range transfer
 * may have changed a count, it tries a refit first. */
devsym_status devsym__require_host_shape(devsym__store *store, devsym__symbol *symbol,
                                         uint32_t enough_links, uint64_t max_links);

/* Records the host's present counts. Fails with `refusal`, and changes nothing, if a pointer has
 * changed or an array no longer fits its payload. */
devsym_status devsym__refit(devsym__store *store, devsym__symbol *symbol, uint64_t max_links,
                            devsym_status refusal);

#endif
