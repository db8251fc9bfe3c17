/* The frame around each public call. The work runs only if the call could begin:
 *
 *     devsym__call call;
 *     devsym__begin(&call, registry, "verb", name);
 *     return DEVSYM__END(&call, work(registry)); */
#ifndef DEVSYM_API_CALL_H
#define DEVSYM_API_CALL_H

#include "diagnostics/monitor.h"

typedef struct {
    devsym__access access;
    devsym_status status;    /* of its beginning */
    const char *verb, *name; /* a failure's message is `verb "name": cause`; `name` may be NULL */
    devsym__watch watch;
} devsym__call;

static inline bool devsym__is_watched(const devsym__call *call) {
    return call->access.registry && call->access.registry->monitor;
}

/* As devsym__begin_access. */
static inline void devsym__begin(devsym__call *call, devsym_registry *registry, const char *verb,
                                 const char *name) {
    call->verb = verb;
    call->name = name;
    call->status = devsym__begin_access(&call->access, registry);
    if (devsym__is_watched(call)) {
        devsym__start_watch(&call->watch);
    }
}

/* The same for a call on one symbol, which this gives. */
static inline devsym__symbol *devsym__begin_on(devsym__call *call, devsym_registry *registry,
                                               const char *verb, const char *name) {
    devsym__symbol *symbol = NULL;
    devsym__begin(call, registry, verb, name);
    if (call->status == DEVSYM_OK) {
        call->status = devsym__find(registry, name, &symbol);
    }
    return symbol;
}

#define DEVSYM__END(call, work) \
    devsym__end(call, (call)->status == DEVSYM_OK ? (work) : (call)->status)

static inline devsym_status devsym__end(devsym__call *call, devsym_status status) {
    status = devsym__conclude(status, call->verb, call->name);
    if (devsym__is_watched(call)) {
        devsym__end_watch(call->access.registry, &call->watch, status, call->verb, call->name);
    }
    devsym__end_access(&call->access);
    return status;
}

/* Starts the profiler's range of a call that has begun, and names the call in the log. The names
 * are a public list that has not been checked. */
static inline void devsym__announce_list(devsym__call *call, const char *verb,
                                         const char *const *names, size_t count) {
    if (devsym__is_watched(call)) {
        devsym__name_watch(call->access.registry, &call->watch, verb, names, count);
    }
}

static inline void devsym__announce(devsym__call *call) {
    devsym__announce_list(call, call->verb, &call->name, 1);
}

#endif
