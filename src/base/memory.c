#include "base/memory.h"

#include "base/fault.h"

#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2 * DEVSYM__MIB)
#define LARGE_BYTES (512 * DEVSYM__KIB)
/* From this size on, realloc moves pages and copies nothing. */
#define REMAPPED_BYTES (32 * DEVSYM__MIB)
#define MOST_SPARE_BYTES (64 * DEVSYM__MIB)

enum {
    MOST_SPARE_BLOCKS = 32
};

bool (*devsym__fault_hook)(devsym__fault_kind kind);

static void *checked(void *memory, size_t count, size_t element_bytes) {
    if (!memory) {
        devsym__set_cause("out of host memory (asked for %.0f bytes)",
                          (double)count * (double)element_bytes);
    }
    return memory;
}

/* Large blocks that were given back. They are shared by all registries. */
static struct {
    pthread_mutex_t lock;
    void *blocks[MOST_SPARE_BLOCKS];
    size_t count, size_bytes;
} spare = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The smallest spare block that fits without much waste, or NULL. */
static void *take_spare(size_t size_bytes) {
    pthread_mutex_lock(&spare.lock);
    size_t best = spare.count, best_bytes = 2 * size_bytes;
    for (size_t i = 0; i < spare.count; i++) {
        const size_t block_bytes = malloc_usable_size(spare.blocks[i]);
        if (block_bytes >= size_bytes && block_bytes <= best_bytes) {
            best = i;
            best_bytes = block_bytes;
        }
    }
    void *block = NULL;
    if (best < spare.count) {
        block = spare.blocks[best];
        spare.blocks[best] = spare.blocks[--spare.count];
        spare.size_bytes -= best_bytes;
    }
    pthread_mutex_unlock(&spare.lock);
    return block;
}

void devsym__recycle(void *memory) {
    const size_t size_bytes =
        memory && (uintptr_t)memory % HUGE_PAGE_BYTES == 0 ? malloc_usable_size(memory) : 0;
    if (size_bytes >= HUGE_PAGE_BYTES) {
        pthread_mutex_lock(&spare.lock);
        if (spare.count < MOST_SPARE_BLOCKS && spare.size_bytes + size_bytes <= MOST_SPARE_BYTES) {
            spare.blocks[spare.count++] = memory;
            spare.size_bytes += size_bytes;
            memory = NULL;
        }
        pthread_mutex_unlock(&spare.lock);
    }
    free(memory);
}

void devsym__free_spare_memory(void) {
    pthread_mutex_lock(&spare.lock);
    while (spare.count > 0) {
        free(spare.blocks[--spare.count]);
    }
    spare.size_bytes = 0;
    pthread_mutex_unlock(&spare.lock);
}

/* Faulting fresh memory in page by page takes longer than tracing into it, so large blocks ask for
 * huge pages. */
static void *obtain(size_t size_bytes, size_t alignment) {
    const bool is_large = size_bytes >= LARGE_BYTES && size_bytes <= SIZE_MAX / 2;
    void *memory = NULL;
    if (is_large) {
        size_bytes = devsym__align(size_bytes, HUGE_PAGE_BYTES);
        alignment = HUGE_PAGE_BYTES;
        memory = take_spare(size_bytes);
    }
    if (memory) {
        return memory;
    }
    if (alignment <= _Alignof(max_align_t)) {
        memory = malloc(size_bytes ? size_bytes : 1);
    } else if (posix_memalign(&memory, alignment, size_bytes ? size_bytes : 1) != 0) {
        return NULL;
    }
    if (memory && is_large) {
        (void)madvise(memory, size_bytes, MADV_HUGEPAGE);
    }
    return memory;
}

static bool is_refused(size_t count, size_t element_bytes, size_t *size_bytes) {
    return __builtin_mul_overflow(count, element_bytes, size_bytes) ||
           DEVSYM__FAULT(DEVSYM__FAULT_HOST_ALLOCATION);
}

void *devsym__allocate(size_t count, size_t element_bytes) {
    size_t size_bytes;
    return checked(is_refused(count, element_bytes, &size_bytes) ? NULL : obtain(size_bytes, 1),
                   count, element_bytes);
}

void *devsym__allocate_zeroed(size_t count, size_t element_bytes) {
    void *memory = devsym__allocate(count, element_bytes);
    return memory ? memset(memory, 0, count * element_bytes) : NULL;
}

void *devsym__allocate_aligned(size_t size_bytes, size_t alignment) {
    return checked(is_refused(size_bytes, 1, &size_bytes) ? NULL : obtain(size_bytes, alignment),
                   size_bytes, 1);
}

void *devsym__map_zeroed(size_t size_bytes) {
    void *memory = DEVSYM__FAULT(DEVSYM__FAULT_HOST_ALLOCATION)
                       ? MAP_FAILED
                       : mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return checked(memory == MAP_FAILED ? NULL : memory, size_bytes, 1);
}

devsym_status devsym__grow(void *items, size_t *capacity, size_t needed, size_t element_bytes) {
    size_t grown_capacity = devsym__max(needed, devsym__max(2 * *capacity, 4));
    const size_t old_bytes = *capacity * element_bytes;
    size_t size_bytes;
    void *old, *grown = NULL;
    memcpy(&old, items, sizeof old);
    const bool is_allowed = !is_refused(grown_capacity, element_bytes, &size_bytes);
    if (is_allowed && (size_bytes < LARGE_BYTES || old_bytes >= REMAPPED_BYTES)) {
        grown = realloc(old, size_bytes);
    } else if (is_allowed) {
        /* Room that is never touched costs nothing, and saves copies. */
        grown_capacity = devsym__max(
            grown_capacity, devsym__min(16 * old_bytes, 2 * REMAPPED_BYTES) / element_bytes);
        grown = obtain(grown_capacity * element_bytes, 1);
        if (grown && old) {
            memcpy(grown, old, old_bytes);
            devsym__recycle(old);
        }
    }
    if (!checked(grown, grown_capacity, element_bytes)) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    memcpy(items, &grown, sizeof grown);
    *capacity = grown_capacity;
    return DEVSYM_OK;
}
