/* The registry: its names, its lock, and the tensors that it has exported. */
#ifndef DEVSYM_REGISTRY_REGISTRY_H
#define DEVSYM_REGISTRY_REGISTRY_H

#include "base/hash.h"
#include "transfer/transfer.h"

#include <stdatomic.h>

enum {
    DEVSYM__MAX_NAME_BYTES = 255,
    DEVSYM__MAX_SYMBOLS = 1 << 24
};

typedef struct devsym__named {
    devsym__symbol symbol; /* first, so that freeing the symbol frees this */
    uint64_t references;   /* the user's */
    uint64_t selected_in;  /* the last selection that had it */
    bool has_namesakes;    /* other instances of its variable template have its spelling */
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
    /* In the order registered, and emptied whenever that changes. The second has those that a
     * transfer of all symbols takes. */
    devsym__symbol_vector all, usual;
    devsym__symbol_vector selection;
    uint64_t selection_count;
    /* State of the array operations, and what frees it at close, when the device is idle or lost.
     */
    void *operations;
    void (*close_operations)(devsym_registry *);
    /* Runs once a close is sure to go ahead. May be NULL. */
    void (*forget)(devsym_registry *);
    _Atomic uint64_t unloaded_count; /* devsym__unloaded_count when it last released such symbols */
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

/* ---- Access (registry.c) -------------------------------------------------------------------- */

typedef struct {
    devsym_registry *registry; /* NULL unless locked */
    bool has_entered;
    devsym__scope scope;
} devsym__access;

/* Whether it was opened by a process that forked this one. */
bool devsym__is_inherited(const devsym_registry *registry);

/* Begins an access to a new registry, unless it fails early. `options` may be NULL. */
devsym_status devsym__create_registry(devsym__access *access, const devsym_options *options);

/* Locks the registry and makes its context current. End the access whatever the result. It fails
 * with DEVSYM_ERROR_STATE, perhaps without the lock, in a child of fork and in a stream's host
 * function. */
devsym_status devsym__begin_access(devsym__access *access, devsym_registry *registry);
void devsym__end_access(devsym__access *access);

/* The same for a close, or a tensor's deleter. The last of those frees the registry. */
void devsym__end_last_access(devsym__access *access);

/* Lets the statistics forget memory that has become free, unless another thread has the lock. */
void devsym__refresh_stats(devsym_registry *registry);

/* Blocks until the work queued so far in `stream` is done. Gives up the lock meanwhile. */
devsym_status devsym__reach_stream_end(devsym_registry *registry, devsym_stream stream);

/* ---- Names (names.c) ------------------------------------------------------------------------ */

/* NULL if there is none, which is no error. */
devsym__symbol *devsym__look_up(const devsym_registry *registry, const char *name);

/* On failure, suggests the nearest name. */
devsym_status devsym__find(devsym_registry *registry, const char *name, devsym__symbol **symbol);

/* Looks up a public list of names. The result may be empty, and lasts until the next selection,
 * registration or release. */
devsym_status devsym__select(devsym_registry *registry, const char *const *names, size_t count,
                             devsym__symbols *symbols);

/* The same for a transfer or a release. With no names, it leaves out the copies of DEVSYM_TO_DEVICE
 * and what DEVSYM_SET wrote, whose host memory may be stale or gone. */
devsym_status devsym__select_usual(devsym_registry *registry, const char *const *names,
                                   size_t count, devsym__symbols *symbols);

/* The bodies of devsym_register_object and devsym_register. */
devsym_status devsym__register_object(devsym_registry *registry, const char *name,
                                      const devsym_type *type, void *host);
devsym_status devsym__register_global(devsym_registry *registry, const char *name,
                                      const devsym_type *type, void *host);

/* The same for a variable with no record, which is looked up in loaded code (modules.c). */
devsym_status devsym__register_variable(devsym_registry *registry, const char *name,
                                        const devsym_type *type, void *host, devsym__code code);

/* The part of devsym__check_newcomer that also applies to a name that is taken. */
devsym_status devsym__check_host_side(const char *name, const devsym_type *type, const void *host);

/* The first and last steps of any registration. `global` must outlive the symbol; an object has
 * NULL, and an address of 0. */
devsym_status devsym__check_newcomer(const devsym_registry *registry, const char *name,
                                     const devsym_type *type, const void *host);
devsym_status devsym__add_symbol_at(devsym_registry *registry, const char *name,
                                    const devsym_type *type, void *host,
                                    const devsym__global *global, uint64_t address);

/* Undoes a registration whose first use has failed. */
void devsym__remove_symbol(devsym_registry *registry, devsym__symbol *symbol);

/* Frees the symbol's name. The caller takes over the name's hold on it. */
void devsym__remove_name(devsym_registry *registry, devsym__symbol *symbol);

/* ---- Exported tensors (exports.c) ----------------------------------------------------------- */

/* At the head of `deleted` once the registry closes. */
extern devsym__export devsym__closed_list;

/* Frees a deleted tensor that no kernel can still use. */
void devsym__drop_export(devsym__export *tensor);

/* Moves the deleted tensors to `unused`. After a call with `is_closing`, deleters do their own
 * work. */
void devsym__collect_deleted(devsym_registry *registry, bool is_closing);

/* Frees the `unused` tensors. The device must have been idle since they were collected. */
void devsym__drop_unused(devsym_registry *registry);

/* What a wait for the device does to the capture of a non-blocking stream, which it cannot see. */
typedef enum {
    DEVSYM__INVALIDATES_CAPTURES,
    /* Slower. CUDA does not promise that it waits, so no memory may be reused on its strength. */
    DEVSYM__KEEPS_CAPTURES
} devsym__wait_kind;

/* Blocks until all kernels are done, then ends the finished asynchronous calls. The first kind
 * also drops the references of deleted tensors. */
devsym_status devsym__wait_for_device(devsym_registry *registry, devsym__wait_kind kind);

/* ---- Refused launches (launches.c) ---------------------------------------------------------- */

/* A registry hears of the launches that CUDA refuses between these two calls. */
void devsym__watch_launches(devsym_registry *registry);
void devsym__unwatch_launches(devsym_registry *registry);

/* Fails, once, if CUDA refused a DEVSYM_LAUNCH. For every call that reads kernels' results. */
devsym_status devsym__check_launches(devsym_registry *registry);

#endif
