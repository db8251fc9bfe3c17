/* Allocation with a cache of freed blocks, and the growth of vectors. */
#include "base/memory.h"

#include "base/fault.h"
#include "base/locks.h"

#include <malloc.h>

#include <string.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, size_bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(memory, size_bytes) ((void)0)
#endif

enum {
    MAX_SPARE_BLOCKS = 64
};

bool (*devsym__fault_hook)(devsym__fault_kind kind);

static void *checked(void *memory, size_t count, size_t element_bytes) {
    if (!memory) {
        devsym__set_cause("out of host memory (asked for %.0f bytes)",
                          (double)count * (double)element_bytes);
    }
    return memory;
}

/* Blocks that were given back, oldest first. They are shared by all registries. */
static struct {

    struct {
        void *memory;
        size_t size_bytes;
    } blocks[MAX_SPARE_BLOCKS];
    size_t count, size_bytes;
} spare;

static void *remove_spare(size_t index) {
    void *memory = spare.blocks[index].memory;
    ASAN_UNPOISON_MEMORY_REGION(memory, spare.blocks[index].size_bytes);
    spare.size_bytes -= spare.blocks[index].size_bytes;
    memmove(&spare.blocks[index], &spare.blocks[index + 1],
            (--spare.count - index) * sizeof *spare.blocks);
    return memory;
}

/* The smallest spare block that fits without much waste, or NULL. */
static void *take_spare(size_t size_bytes, size_t alignment) {
    DEVSYM__HOLD(DEVSYM__SPARE_MEMORY_LOCK);
    size_t best = spare.count, best_bytes = size_bytes + size_bytes / 2;
    for (size_t i = 0; i < spare.count; i++) {
        if (spare.blocks[i].size_bytes >= size_bytes && spare.blocks[i].size_bytes <= best_bytes &&
            ((uintptr_t)spare.blocks[i].memory & (alignment - 1)) == 0) {
            best = i;
            best_bytes = spare.blocks[i].size_bytes;
        }
    }
    return best < spare.count ? remove_spare(best) : NULL;
}

void devsym__recycle(void *memory) {
    const size_t size_bytes = memory ? malloc_usable_size(memory) : 0;
    if (size_bytes < DEVSYM__MIN_SPARE_HOST_BYTES ||
        size_bytes > DEVSYM__MAX_SPARE_HOST_BYTES / 2) {
        free(memory);
        return;
    }
    DEVSYM__HOLD(DEVSYM__SPARE_MEMORY_LOCK);
    while (spare.count == MAX_SPARE_BLOCKS ||
           spare.size_bytes + size_bytes > DEVSYM__MAX_SPARE_HOST_BYTES) {
        free(remove_spare(0));
    }
    ASAN_POISON_MEMORY_REGION(memory, size_bytes);
    spare.blocks[spare.count].memory = memory;
    spare.blocks[spare.count++].size_bytes = size_bytes;
    spare.size_bytes += size_bytes;
}

void devsym__discard(void *memory) {
    if (memory && malloc_usable_size(memory) >
                      DEVSYM__MAX_SPARE_TEMPORARY_BYTES + DEVSYM__HUGE_PAGE_BYTES / 2) {
        free(memory);
    } else {
        devsym__recycle(memory);
    }
}

void devsym__free_spare_memory(void) {
    DEVSYM__HOLD(DEVSYM__SPARE_MEMORY_LOCK);
    while (spare.count > 0) {
        free(remove_spare(spare.count - 1));
    }
}

/* Faulting fresh memory in page by page takes longer than tracing into it, so blocks are reused,
 * and large ones ask for huge pages. */
static void *obtain(size_t size_bytes, size_t alignment) {
    const bool is_large =
        size_bytes >= DEVSYM__MIN_HUGE_ALLOCATION_BYTES && size_bytes <= SIZE_MAX / 2;
    if (is_large) {
        size_bytes = devsym__align(size_bytes, DEVSYM__HUGE_PAGE_BYTES);
        alignment = DEVSYM__HUGE_PAGE_BYTES;
    }
    void *memory =
        size_bytes >= DEVSYM__MIN_SPARE_HOST_BYTES ? take_spare(size_bytes, alignment) : NULL;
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

void *devsym__map_inaccessible(size_t size_bytes) {
    void *memory =
        DEVSYM__FAULT(DEVSYM__FAULT_HOST_ALLOCATION)
            ? MAP_FAILED
            : mmap(NULL, size_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return checked(memory == MAP_FAILED ? NULL : memory, size_bytes, 1);
}

devsym_status devsym__grow(void *items, size_t *capacity, size_t needed, size_t element_bytes) {
    size_t grown_capacity = devsym__max(needed, devsym__max(2 * *capacity, 4));
    const size_t old_bytes = *capacity * element_bytes;
    size_t size_bytes;
    void *old, *grown = NULL;
    memcpy(&old, items, sizeof old);
    const bool is_allowed = !is_refused(grown_capacity, element_bytes, &size_bytes);
    if (is_allowed &&
        (size_bytes < (old ? DEVSYM__MIN_HUGE_ALLOCATION_BYTES : DEVSYM__MIN_SPARE_HOST_BYTES) ||
         old_bytes >= DEVSYM__REMAPPED_BYTES)) {
        grown = realloc(old, size_bytes);
    } else if (is_allowed) {
        /* Room that is never touched costs nothing, and saves copies. */
        grown_capacity =
            devsym__max(grown_capacity,
                        devsym__min(16 * old_bytes, 2 * DEVSYM__REMAPPED_BYTES) / element_bytes);
        grown = obtain(grown_capacity * element_bytes, 1);
        if (grown && old) {
            memcpy(grown, old, old_bytes);
            (old_bytes < DEVSYM__HUGE_PAGE_BYTES ? devsym__discard : free)(old);
        }
    }
    if (!checked(grown, grown_capacity, element_bytes)) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    memcpy(items, &grown, sizeof grown);
    *capacity = grown_capacity;
    return DEVSYM_OK;
}

devsym_status devsym__append(void *items, size_t *count, size_t *capacity, const void *first,
                             size_t added, size_t element_bytes) {
    if (added == 0) {
        return DEVSYM_OK;
    }
    if (*count + added > *capacity) {
        DEVSYM__TRY(devsym__grow(items, capacity, *count + added, element_bytes));
    }
    char *memory;
    memcpy(&memory, items, sizeof memory);
    memcpy(memory + *count * element_bytes, first, added * element_bytes);
    *count += added;
    return DEVSYM_OK;
}
