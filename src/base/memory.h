/* Host memory and growable arrays. Everything here is released with free(). A function that
 * returns NULL has recorded the cause, for DEVSYM_ERROR_NO_MEMORY. */
#ifndef DEVSYM_BASE_MEMORY_H
#define DEVSYM_BASE_MEMORY_H

#include "base/error.h"
#include "base/thresholds.h"

#include <stdlib.h>
#include <string.h>

void *devsym__allocate(size_t count, size_t element_bytes);
void *devsym__allocate_zeroed(size_t count, size_t element_bytes);
void *devsym__allocate_aligned(size_t size_bytes, size_t alignment);

/* Like free, for memory from this file, but may keep it for a later allocation, since its pages are
 * mapped already. The second is for a pass's temporary arrays, and keeps only small ones. */
void devsym__recycle(void *memory);
void devsym__discard(void *memory);
void devsym__free_spare_memory(void);

/* A pass's temporary memory is discarded when its variable goes out of scope, so that DEVSYM__TRY
 * may return at any point. DEVSYM__SCOPED marks a local pointer or vector, and DEVSYM__SCOPED_BY
 * a local of any type, with the function that destroys it. DEVSYM__SCOPE takes the addresses of a
 * local struct's pointers and vectors. A trap's jump would skip all three, so no function that a
 * description runs under may use them. */
#define DEVSYM__SCOPED DEVSYM__SCOPED_BY(devsym__discard_variable)
#define DEVSYM__SCOPED_BY(destroy) __attribute__((cleanup(destroy), unused))
#define DEVSYM__SCOPE(...) \
    DEVSYM__SCOPED_BY(devsym__discard_variables) void *devsym__scoped[] = {__VA_ARGS__, NULL}

static inline void devsym__discard_variable(const void *variable) {
    void *memory;
    memcpy(&memory, variable, sizeof memory);
    if (memory) {
        devsym__discard(memory);
    }
}

static inline void devsym__discard_variables(const void *list) {
    for (void *const *variable = list; *variable; variable++) {
        devsym__discard_variable(*variable);
    }
}

/* Address space that faults on any access, until mprotect allows it. Released with munmap. */
void *devsym__map_inaccessible(size_t size_bytes);

/* All zeros is an empty vector. */
#define DEVSYM__VECTOR(T)       \
    struct {                    \
        T *items;               \
        size_t count, capacity; \
    }

/* `items` is the address of a vector's pointer. */
devsym_status devsym__grow(void *items, size_t *capacity, size_t needed, size_t element_bytes);

/* Makes room for `extra` more items. */
#define DEVSYM__RESERVE(vector, extra)                                                    \
    ((vector)->items && (vector)->count + (extra) <= (vector)->capacity                   \
         ? DEVSYM_OK                                                                      \
         : devsym__grow(&(vector)->items, &(vector)->capacity, (vector)->count + (extra), \
                        sizeof *(vector)->items))

/* Appends the item given by the remaining arguments, and yields a status. */
#define DEVSYM__PUSH(vector, ...)                                                         \
    (DEVSYM__RESERVE(vector, 1) == DEVSYM_OK                                              \
         ? ((vector)->items[(vector)->count] = __VA_ARGS__, (vector)->count++, DEVSYM_OK) \
         : DEVSYM_ERROR_NO_MEMORY)

/* A loop in which `item` points to each item in turn. The vector must not grow meanwhile. */
#define DEVSYM__EACH(item, vector)                             \
    for (__typeof__(*(vector)->items) *item = (vector)->items; \
         (size_t)(item - (vector)->items) < (vector)->count; item++)

/* Yields DEVSYM_ERROR_NO_MEMORY for the NULL of a failed allocation. */
#define DEVSYM__NEED(memory) ((memory) ? DEVSYM_OK : DEVSYM_ERROR_NO_MEMORY)

/* Frees the items, and leaves the vector empty. */
#define DEVSYM__CLEAR(vector)                                  \
    (devsym__recycle((vector)->items), (vector)->items = NULL, \
     (vector)->count = (vector)->capacity = 0)

/* Appends `count` items, and yields a status. */
#define DEVSYM__APPEND(vector, first, added)                                              \
    devsym__append(&(vector)->items, &(vector)->count, &(vector)->capacity, first, added, \
                   sizeof *(vector)->items)
devsym_status devsym__append(void *items, size_t *count, size_t *capacity, const void *first,
                             size_t added, size_t element_bytes);

/* Exchanges two values of one type. With a scoped variable, that hands its memory over. */
#define DEVSYM__EXCHANGE(first, second)                      \
    do {                                                     \
        const __typeof__(*(first)) devsym__first = *(first); \
        *(first) = *(second);                                \
        *(second) = devsym__first;                           \
    } while (0)

static inline uint64_t devsym__min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t devsym__max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* The first value from `start` on that equals `phase` modulo `alignment`, a power of two. */
static inline uint64_t devsym__align_like(uint64_t start, uint64_t phase, uint64_t alignment) {
    return start + ((phase - start) & (alignment - 1));
}

static inline uint64_t devsym__align(uint64_t start, uint64_t alignment) {
    return devsym__align_like(start, 0, alignment);
}

/* Whether the range of `size_bytes` at `offset` lies within `room_bytes`. Nothing can overflow. */
static inline bool devsym__fits(uint64_t offset, uint64_t size_bytes, uint64_t room_bytes) {
    return size_bytes <= room_bytes && offset <= room_bytes - size_bytes;
}

#endif
