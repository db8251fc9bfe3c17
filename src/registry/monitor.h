/* The hooks that a registry calls, and src/diagnostics provides, for what the environment asks:
 * DEVSYM_LOG, DEVSYM_LEAKS, DEVSYM_CHECK, and ranges for an attached profiler. With none of them
 * the registry has no monitor, and each hook costs one test. */
#ifndef DEVSYM_REGISTRY_MONITOR_H
#define DEVSYM_REGISTRY_MONITOR_H

#include "registry/registry.h"

/* Sets `registry->monitor` if anything is asked for. Call it before the first payload is placed,
 * and close it whatever the result. */
devsym_status devsym__monitor_open(devsym_registry *registry);
void devsym__monitor_close(devsym_registry *registry);

/* The rest of these need a monitor; the inline hooks below test for one. */
void devsym__monitor_begin(devsym__call *call);
void devsym__monitor_announce(devsym__call *call, const char *verb, const char *const *names,
                              size_t count);
/* After the call's message has been published. */
void devsym__monitor_end(devsym__call *call, devsym_status status, const char *verb,
                         const char *name);
devsym_status devsym__monitor_check(devsym_registry *registry, devsym__symbols symbols,
                                    bool is_upload, bool is_async);
/* Checks all symbols, without waiting for a kernel. */
devsym_status devsym__monitor_check_all(devsym_registry *registry);
void devsym__monitor_report_leaks(const devsym_registry *registry);

/* Starts the profiler's range of a call that has begun, and names the call in the log. The names
 * are a public list that has not been checked. */
static inline void devsym__announce_list(devsym__call *call, const char *verb,
                                         const char *const *names, size_t count) {
    if (call->registry && call->registry->monitor) {
        devsym__monitor_announce(call, verb, names, count);
    }
}

/* `name` may be NULL. */
static inline void devsym__announce(devsym__call *call, const char *verb, const char *name) {
    devsym__announce_list(call, verb, &name, 1);
}

/* DEVSYM_CHECK, before a call reads, replaces or drops the symbols' device memory. */
static inline devsym_status devsym__check_before(devsym_registry *registry, devsym__symbols symbols,
                                                 bool is_upload, bool is_async) {
    return registry->monitor ? devsym__monitor_check(registry, symbols, is_upload, is_async)
                             : DEVSYM_OK;
}

/* DEVSYM_CHECK, after a call has waited for kernels. */
static inline devsym_status devsym__check_after_waiting(devsym_registry *registry) {
    return registry->monitor ? devsym__monitor_check_all(registry) : DEVSYM_OK;
}

#endif
