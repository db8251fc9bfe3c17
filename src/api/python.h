/* What the Python package needs of a registry beside the public calls: the order of other
 * libraries' streams, and a symbol's memory by its device address. The package links the library
 * statically and never closes a registry, so none of this is exported. */
#ifndef DEVSYM_API_PYTHON_H
#define DEVSYM_API_PYTHON_H

#include <devsym/devsym.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Calls `run(argument)` with the registry's context current, and without its lock. */
devsym_status devsym__run_in_context(devsym_registry *registry, void (*run)(void *),
                                     void *argument);

/* Stands for all streams of the context. Following it always blocks, and breaks no capture. */
#define DEVSYM__EVERY_STREAM ((devsym_stream)UINTPTR_MAX)

/* Blocks until the work in `stream` is done. It refuses a stream that is capturing, and passes over
 * one of another context, whose kernels cannot reach the registry's memory. */
devsym_status devsym__finish_stream(devsym_registry *registry, devsym_stream stream);

/* Puts the work that `earlier` has now before whatever `later` gets from now on. It does nothing if
 * either is capturing, since a graph is ordered when it is launched. */
devsym_status devsym__order_streams(devsym_registry *registry, devsym_stream earlier,
                                    devsym_stream later);

/* Copies device memory that lies in the symbol's struct or in one of its payloads. */
devsym_status devsym__read_at(devsym_registry *registry, const char *name, uint64_t address,
                              void *out, size_t size_bytes);

/* The host address that a device address of the symbol stands for, or 0 if it is none of those. */
devsym_status devsym__host_at(devsym_registry *registry, const char *name, uint64_t address,
                              uint64_t *host);

/* Keeps such memory as an exported tensor does. `*hold` is NULL for memory in a symbol's struct,
 * which lasts as long as that symbol. */
struct devsym__export;
devsym_status devsym__hold_at(devsym_registry *registry, const char *name, uint64_t address,
                              size_t size_bytes, struct devsym__export **hold);

/* No kernel may still use the memory. */
devsym_status devsym__drop_hold(struct devsym__export *hold);

/* Completes the releases that were queued in the default stream, and returns unused memory. Unlike
 * a blocking release, it breaks no capture. */
devsym_status devsym__reclaim(devsym_registry *registry);

#ifdef __cplusplus
}
#endif

#endif
