/* The hooks that a registry calls, and src/diagnostics provides, for what the environment asks:
 * DEVSYM_LOG, DEVSYM_LEAKS, DEVSYM_CHECK, and ranges for an attached profiler. With none of them
 * the registry has no monitor, and each hook costs one test. */
#ifndef DEVSYM_REGISTRY_MONITOR_H
#define DEVSYM_REGISTRY_MONITOR_H

#include "registry/registry.h"

typedef struct devsym__monitor_hooks {
    /* Sets `registry->monitor` if anything is asked for. Runs before the first payload is placed.
     * `close` runs whatever the result. */
    devsym_status (*open)(devsym_registry *registry);
    void (*close)(devsym_registry *registry);

    /* The rest run only if there is a monitor. */
    void (*begin)(devsym__call *call);
    void (*announce)(devsym__call *call, const char *verb, const char *const *names, size_t count);
    /* Runs after the call's message has been published. */
    void (*end)(devsym__call *call, devsym_status status, const char *verb, const char *name);
    devsym_status (*check)(devsym_registry *registry, devsym__symbols symbols, bool is_upload,
                           bool is_async);
    /* Checks all symbols, without waiting for a kernel. */
    devsym_status (*check_all)(devsym_registry *registry);
    void (*report_leaks)(const devsym_registry *registry);
} devsym__monitor_hooks;

/* The body of devsym_open, which concludes the error. `hooks` must outlive the registry. */
devsym_status devsym__open_registry(devsym_registry **opened, const devsym_options *given,
                                    const devsym__monitor_hooks *hooks);

/* Starts the profiler's range of a call that has begun, and names the call in the log. The names
 * are a public list that has not been checked. */
static inline void devsym__announce_list(devsym__call *call, const char *verb,
                                         const char *const *names, size_t count) {
    if (call->registry && call->registry->monitor) {
        call->registry->hooks->announce(call, verb, names, count);
    }
}

/* `name` may be NULL. */
static inline void devsym__announce(devsym__call *call, const char *verb, const char *name) {
    devsym__announce_list(call, verb, &name, 1);
}

/* DEVSYM_CHECK, before a call reads, replaces or drops the symbols' device memory. */
static inline devsym_status devsym__check_before(devsym_registry *registry, devsym__symbols symbols,
                                                 bool is_upload, bool is_async) {
    return registry->monitor ? registry->hooks->check(registry, symbols, is_upload, is_async)
                             : DEVSYM_OK;
}

/* DEVSYM_CHECK, after a call has waited for kernels. */
static inline devsym_status devsym__check_after_waiting(devsym_registry *registry) {
    return registry->monitor ? registry->hooks->check_all(registry) : DEVSYM_OK;
}

#endif
