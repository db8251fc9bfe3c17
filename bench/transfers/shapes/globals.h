/* The globals that the shapes are moved into. Each library has its own set, and the rivals use this
 * tree's. CUDA loads a file's globals when one is first used, so they are in three files. */
#ifndef TRANSFERS_GLOBALS_H
#define TRANSFERS_GLOBALS_H

#include "common/release.h"
#include "transfers/shapes/workload.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const char *name;
    const void *symbol; /* for cudaMemcpyToSymbol */
} global;

/* A global for each of the shape's roots. */
const global *SIDE(globals_of)(const shape *);

const global *SIDE(mesh_global)(void);
const global *SIDE(many_globals)(void);
const global *SIDE(constant_globals)(void);

/* A kernel copies the MAX_CONSTANTS structs to `copies`, on the device. It names each, so that it
 * reads them through the constant cache as a user's kernel would. */
void SIDE(read_constants)(word_array *copies);

#define GLOBAL_ENTRY(name) {#name, &name},

/* clang-format off */
#define TEN(X, p) X(p##0) X(p##1) X(p##2) X(p##3) X(p##4) X(p##5) X(p##6) X(p##7) X(p##8) X(p##9)
#define HUNDRED(X, p)                                                \
    TEN(X, p##0) TEN(X, p##1) TEN(X, p##2) TEN(X, p##3) TEN(X, p##4) \
    TEN(X, p##5) TEN(X, p##6) TEN(X, p##7) TEN(X, p##8) TEN(X, p##9)
#define THOUSAND(X, p)                                                                   \
    HUNDRED(X, p##0) HUNDRED(X, p##1) HUNDRED(X, p##2) HUNDRED(X, p##3) HUNDRED(X, p##4) \
    HUNDRED(X, p##5) HUNDRED(X, p##6) HUNDRED(X, p##7) HUNDRED(X, p##8) HUNDRED(X, p##9)
/* clang-format on */

/* ---- device_check.cu ------------------------------------------------------------------------ */

/* How to find on the device what a mover sent. */
typedef struct {
    const global *globals;
    void (*read_constants)(word_array *copies);

    /* A list node's device address, so that many threads can each follow one stretch of the list.
     * The check does not trust it: each stretch must lead to the next. */
    void *(*locate_node)(workload *, size_t index);
} device_access;

/* Kernels follow the pointers from the globals, and give every word and letter `next_key`. Returns
 * whether all of them had w->device_key, and every pointer and count was right. */
bool check_globals(workload *, uint32_t next_key, device_access);

/* A kernel runs swap_successors on a node of the graph that was checked last, and is waited for. */
void relink_on_device(shape_kind, size_t node);

#ifdef __cplusplus
}
#endif

#endif
