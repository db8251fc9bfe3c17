/* The process's ordinary memory, for telling whether a word could be a host pointer. */
#ifndef DEVSYM_DIAGNOSTICS_HOST_MAP_H
#define DEVSYM_DIAGNOSTICS_HOST_MAP_H

#include "base/index.h"

/* Start -> end of each readable mapping; empty where /proc is not mounted. The caller frees the
 * items whatever the result. */
devsym_status devsym__read_host_map(devsym__index *map);

/* Never true below 4 GiB, where addresses cannot be told from counts. */
static inline bool devsym__looks_like_host_pointer(const devsym__index *map, uint64_t word) {
    const bool is_user_address = word > UINT32_MAX && word >> 56 == 0;
    const devsym__entry *mapping = is_user_address ? devsym__index_floor(map, word) : NULL;
    return mapping && word < mapping->value;
}

#endif
