#include "base/memory.h"

#include "base/fault.h"

#include <string.h>
#include <sys/mman.h>

bool (*devsym__fault_hook)(devsym__fault_kind kind);

static void *checked(void *memory, size_t count, size_t element_bytes) {
    if (!memory) {
        devsym__set_cause("out of host memory (asked for %.0f bytes)",
                          (double)count * (double)element_bytes);
    }
    return memory;
}

static void *resize(void *old, size_t count, size_t element_bytes) {
    size_t size_bytes;
    const bool refused = __builtin_mul_overflow(count, element_bytes, &size_bytes) ||
                         DEVSYM__FAULT(DEVSYM__FAULT_HOST_ALLOCATION);
    return checked(refused ? NULL : realloc(old, size_bytes ? size_bytes : 1), count,
                   element_bytes);
}

void *devsym__allocate(size_t count, size_t element_bytes) {
    return resize(NULL, count, element_bytes);
}

void *devsym__allocate_zeroed(size_t count, size_t element_bytes) {
    const bool refused = DEVSYM__FAULT(DEVSYM__FAULT_HOST_ALLOCATION);
    return checked(refused ? NULL : calloc(count ? count : 1, element_bytes), count, element_bytes);
}

void *devsym__allocate_aligned(size_t size_bytes, size_t alignment) {
    void *memory = NULL;
    const bool failed = DEVSYM__FAULT(DEVSYM__FAULT_HOST_ALLOCATION) ||
                        posix_memalign(&memory, alignment, size_bytes ? size_bytes : 1) != 0;
    return checked(failed ? NULL : memory, size_bytes, 1);
}

void *devsym__map_zeroed(size_t size_bytes) {
    void *memory = DEVSYM__FAULT(DEVSYM__FAULT_HOST_ALLOCATION)
                       ? MAP_FAILED
                       : mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return checked(memory == MAP_FAILED ? NULL : memory, size_bytes, 1);
}

devsym_status devsym__grow(void *items, size_t *capacity, size_t needed, size_t element_bytes) {
    const size_t grown_capacity = devsym__max(needed, devsym__max(2 * *capacity, 4));
    void *old;
    memcpy(&old, items, sizeof old);
    void *grown = resize(old, grown_capacity, element_bytes);
    if (!grown) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    memcpy(items, &grown, sizeof grown);
    *capacity = grown_capacity;
    return DEVSYM_OK;
}
