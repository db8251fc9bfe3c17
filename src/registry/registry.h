/* The registry, and the frame around each public call:
 *
 *     devsym__call call;
 *     devsym_status status = devsym__begin(&call, registry);
 *     if (status == DEVSYM_OK) {
 *         status = ...;
 *     }
 *     return devsym__end(&call, status, "verb", name);
 */
#ifndef DEVSYM_REGISTRY_REGISTRY_H
#define DEVSYM_REGISTRY_REGISTRY_H

#include "base/hash.h"
#include "sync/sync.h"

#include <stdatomic.h>

enum {
    DEVSYM__MAX_NAME_BYTES = 255,
    DEVSYM__MAX_SYMBOLS = 1 << 24
};

typedef struct devsym__named {
    devsym__symbol symbol; /* first, so that freeing the symbol frees this */
    uint64_t references;   /* the user's */
    uint64_t selected_in;  /* the last selection that had it */
    UT_hash_handle hh;
    char name[];
} devsym__named;

/* The start of an exported tensor's allocation. The registry frees that once the tensor has been
 * deleted and no kernel can still use its payload. */
typedef struct devsym__export {
    devsym_registry *registry;
    devsym__payload *payload; /* one reference, which counts in its `exports` */
    struct devsym__export *next;
} devsym__export;

enum {
    DEVSYM__STAT_COUNT = DEVSYM_STAT_BACKEND + 1
};

struct devsym_registry {
    pthread_mutex_t lock;
    unsigned fork_depth; /* of the process that opened it */
    /* As of the end of the last call, for devsym_stat to read without the lock. */
    _Atomic uint64_t stats[DEVSYM__STAT_COUNT];
    devsym__engine engine;
    devsym__named *names;
    devsym__symbol_vector all; /* in the order registered; emptied whenever that changes */
    devsym__symbol_vector selection;
    uint64_t selection_count;
    /* State of the array operations, and what frees it at close, when the device is idle or lost.
     */
    void *operations;
    void (*close_operations)(devsym_registry *);
    /* Runs once a close is sure to go ahead. May be NULL. */
    void (*forget)(devsym_registry *);
    const struct devsym__monitor_hooks *hooks;
    struct devsym__monitor *monitor; /* NULL unless diagnostics are on */
    /* The pool, the device and the lock outlive a close until the last exported tensor is gone. */
    size_t export_count;
    bool is_closed;
    /* Deleters add tensors to the first list, without the lock. Calls move them to the second,
     * where they stay until a call has waited for the device. */
    _Atomic(devsym__export *) deleted;
    devsym__export *unused;
    uint64_t unused_bytes;
    /* The first DEVSYM_LAUNCH that CUDA refused and no call has reported. Any thread may write
     * the text while the code is 0, under the lock of launches.c, which also guards the list. */
    _Atomic int refused_launch_code;
    char refused_launch[256];
    devsym_registry *prev, *next;
};

typedef struct {
    devsym_registry *registry; /* NULL unless locked */
    bool has_entered;
    devsym__scope scope;
    struct {
        uint64_t started_ns;
        char title[600];
    } watch; /* the monitor's */
} devsym__call;

/* Locks the registry and makes its context current. End the call whatever the result. It fails with
 * DEVSYM_ERROR_STATE, perhaps without the lock, in a child of fork and in a stream's host function.
 */
devsym_status devsym__begin(devsym__call *call, devsym_registry *registry);

/* Undoes that and, on failure, publishes `verb "name": cause`. `name` may be NULL. */
devsym_status devsym__end(devsym__call *call, devsym_status status, const char *verb,
                          const char *name);

/* NULL if there is none, which is no error. */
devsym__symbol *devsym__look_up(const devsym_registry *registry, const char *name);

/* Ends the call of a close, or of a tensor's deleter. The last of those frees the registry. */
void devsym__leave_for_good(devsym__call *call);

/* Blocks until the work queued so far in `stream` is done. Gives up the lock meanwhile. */
devsym_status devsym__reach_stream_end(devsym_registry *registry, devsym_stream stream);

/* What a wait for the device does to the capture of a non-blocking stream, which it cannot see. */
typedef enum {
    DEVSYM__INVALIDATES_CAPTURES,
    DEVSYM__KEEPS_CAPTURES /* slower */
} devsym__wait_kind;

/* Blocks until all kernels are done, then ends the finished asynchronous calls and drops the
 * references of deleted tensors. */
devsym_status devsym__wait_for_device(devsym_registry *registry, devsym__wait_kind kind);

/* On failure, suggests the nearest name. */
devsym_status devsym__find(devsym_registry *registry, const char *name, devsym__symbol **symbol);

/* devsym__begin, then devsym__find. */
devsym_status devsym__begin_on(devsym__call *call, devsym_registry *registry, const char *name,
                               devsym__symbol **symbol);

/* Looks up a public list of names. The result may be empty, and lasts until the next selection,
 * registration or release. */
devsym_status devsym__select(devsym_registry *registry, const char *const *names, size_t count,
                             devsym__symbols *symbols);

/* The body of devsym_register. */
devsym_status devsym__register_global(devsym_registry *registry, const char *name,
                                      const devsym_type *type, void *host);

/* The first and last steps of any registration. `global` must outlive the symbol; an object has
 * NULL, and an address of 0. */
devsym_status devsym__check_newcomer(const devsym_registry *registry, const char *name,
                                     const devsym_type *type, const void *host);
devsym_status devsym__add_symbol_at(devsym_registry *registry, const char *name,
                                    const devsym_type *type, void *host,
                                    const devsym__global *global, uint64_t address);

/* Frees the symbol's name. The caller takes over the name's hold on it. */
void devsym__remove_name(devsym_registry *registry, devsym__symbol *symbol);

/* Releases everything for a close. Frees it all even if it fails. */
devsym_status devsym__release_everything(devsym_registry *registry, bool has_device);

/* ---- Exported tensors (exports.c) ----------------------------------------------------------- */

/* The body of a tensor's deleter, for any thread at any time. Takes over `tensor`. */
void devsym__delete_export(devsym__export *tensor);

/* Moves the deleted tensors to `unused`. After a call with `is_closing`, deleters do their own
 * work. */
void devsym__collect_deleted(devsym_registry *registry, bool is_closing);

/* Frees the `unused` tensors. The device must have been idle since they were collected. */
void devsym__drop_unused(devsym_registry *registry);

/* ---- Refused launches (launches.c) ---------------------------------------------------------- */

/* A registry hears of the launches that CUDA refuses between these two calls. */
void devsym__watch_launches(devsym_registry *registry);
void devsym__unwatch_launches(devsym_registry *registry);

/* Fails, once, if CUDA refused a DEVSYM_LAUNCH. For every call that reads kernels' results. */
devsym_status devsym__check_launches(devsym_registry *registry);

#endif
