/* Fault injection. The tests, which link the static library, set the hook; it is not exported. */
#ifndef DEVSYM_BASE_FAULT_H
#define DEVSYM_BASE_FAULT_H

#include <stdbool.h>

typedef enum {
    DEVSYM__FAULT_HOST_ALLOCATION,
    DEVSYM__FAULT_DEVICE_ALLOCATION,
    DEVSYM__FAULT_PINNING,
    DEVSYM__FAULT_COPY,
    DEVSYM__FAULT_LAUNCH,
    DEVSYM__FAULT_THREAD_START,
    DEVSYM__FAULT_KINDS
} devsym__fault_kind;

/* Returns true to make the operation that is about to start fail. */
extern bool (*devsym__fault_hook)(devsym__fault_kind kind);

#define DEVSYM__FAULT(kind) \
    (__builtin_expect(devsym__fault_hook != 0, 0) && devsym__fault_hook(kind))

#endif
