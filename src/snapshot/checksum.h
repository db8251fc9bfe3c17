/* XXH3, the checksum of snapshots, compiled into the library. */
#ifndef DEVSYM_SNAPSHOT_CHECKSUM_H
#define DEVSYM_SNAPSHOT_CHECKSUM_H

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Earlier versions lack XXH3, or give other values than snapshots hold. */
#if XXH_VERSION_NUMBER < 800
#error "devsym needs xxHash 0.8.0 or later, and this xxhash.h is older"
#endif

#endif
