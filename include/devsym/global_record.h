/* The record that <devsym/kernel.h> emits for each global. Programs do not use it directly. */
#ifndef DEVSYM_GLOBAL_RECORD_H
#define DEVSYM_GLOBAL_RECORD_H

#include <devsym/devsym.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The variable is, or may be, in constant memory, which kernels must not write. */
#define DEVSYM__GLOBAL_COPY_ONLY 1u

typedef struct devsym__global {
    size_t struct_bytes;
    const char *name;
    const char *type_name;
    size_t size_bytes;
    uint32_t flags;
    devsym_backend backend;
    /* Both return a cudaError_t. `write` is NULL on the host back end. */
    int (*locate)(void **address);
    int (*write)(size_t offset, const void *source, size_t size_bytes, void *stream);
    struct devsym__global *previous, *next; /* the library's */
    /* The description as the kernels' file was compiled with it. It, or its result, may be NULL. */
    const devsym_type *(*own_type)(void);
} devsym__global;

DEVSYM_API void devsym__link_global(devsym__global *record);
DEVSYM_API void devsym__unlink_global(devsym__global *record);

#ifdef __cplusplus
}
#endif

#endif
