#ifndef COPY_KERNELS_H
#define COPY_KERNELS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum copy_method {
    BY_ASSIGNMENT,
    BY_MEMCPY,
    BY_MEMCPY_ASYNC,
    BY_ALL_THREADS,
    METHOD_COUNT
} copy_method;

/* Launches a kernel that copies `count` elements from the global `source` to the global `target`.
 */
void launch_copy(copy_method method, int64_t count);

#ifdef __cplusplus
}
#endif

#endif
