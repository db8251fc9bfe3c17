/* Saving and restoring, as the public calls run them: with the registry's lock held and its device
 * entered. Both end by finishing the stream. */
#ifndef DEVSYM_SNAPSHOT_SNAPSHOT_H
#define DEVSYM_SNAPSHOT_SNAPSHOT_H

#include "registry/registry.h"
#include "snapshot/stream.h"

devsym_status devsym__save(devsym_registry *registry, const char *const *names, size_t count,
                           devsym__byte_stream *stream);
devsym_status devsym__restore(devsym_registry *registry, const char *const *names, size_t count,
                              devsym__byte_stream *stream);

#endif
