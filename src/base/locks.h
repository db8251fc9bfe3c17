/* The locks that guard the process's own tables, and what becomes of them in a fork. */
#ifndef DEVSYM_BASE_LOCKS_H
#define DEVSYM_BASE_LOCKS_H

#include "base/memory.h"

/* A thread that holds one of these may take only those after it. */
typedef enum {
    /* These are held while CUDA works, so a fork cannot wait for them. The child finds them free.
     */
    DEVSYM__OPENING_LOCK,
    DEVSYM__LEARNING_LOCK,
    DEVSYM__FAULT_SOURCES_LOCK,
    /* A fork waits for the rest, so that the child finds their tables whole. */
    DEVSYM__HOST_FAULT_LOCK,
    DEVSYM__DEFAULTS_LOCK,
    DEVSYM__GLOBALS_LOCK,
    DEVSYM__CODE_LOCK,
    DEVSYM__LAYOUTS_LOCK,
    DEVSYM__TRAP_LOCK,
    DEVSYM__SPARE_MEMORY_LOCK,
    DEVSYM__LOCK_COUNT
} devsym__lock;

/* Holds a lock until the end of the enclosing block. */
#define DEVSYM__HOLD(lock) \
    DEVSYM__SCOPED_BY(devsym__drop_lock) const devsym__lock devsym__held = devsym__take_lock(lock)

devsym__lock devsym__take_lock(devsym__lock lock);
void devsym__drop_lock(const devsym__lock *lock);

/* The number of forks between the process that loaded the library and this one. An object that
 * noted another number is a parent's: its threads are absent here, and its locks may be held. */
extern unsigned devsym__fork_depth;

#endif
