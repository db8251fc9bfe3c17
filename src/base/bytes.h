/* Copies between host buffers. */
#ifndef DEVSYM_BASE_BYTES_H
#define DEVSYM_BASE_BYTES_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Like memcpy, but past the cache where the CPU can, which saves reading the destination first.
 * Call devsym__stream_fence before another thread or a device reads the result. */
void devsym__stream_copy(void *to, const void *from, size_t size_bytes);
/* For a short piece of a buffer that is being filled front to back, so that its neighbours complete
 * its cache lines. */
void devsym__stream_piece(void *to, const void *from, size_t size_bytes);
void devsym__stream_fence(void);

/* The two must not overlap. */
void devsym__exchange_bytes(void *first, void *second, size_t size_bytes);

/* Pointer fields may be misaligned, and have any pointer type. */
static inline uint64_t devsym__load_address(uint64_t slot) {
    uint64_t address;
    memcpy(&address, (const void *)slot, sizeof address);
    return address;
}

static inline void devsym__store_address(uint64_t slot, uint64_t address) {
    memcpy((void *)slot, &address, sizeof address);
}

_Static_assert(sizeof(void *) == sizeof(uint64_t), "devsym needs 64-bit pointers, as CUDA does");

#endif
