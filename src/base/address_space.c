/* Reads the memory map, and finds out which pages can be written. */
#include "base/address_space.h"

#include "base/chunks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

uint64_t devsym__page_bytes(void) {
    return (uint64_t)getpagesize();
}

/* ---- The map -------------------------------------------------------------------------------- */

/* /proc/self/maps is empty once the main thread has ended. */
#define MAP_PATH "/proc/thread-self/maps"

/* Larger mappings belong to a sanitizer, and would make many numbers look like pointers. */
#define MAX_ORDINARY_MAPPING_BYTES ((uint64_t)1 << 40)

/* A line is "start-end permissions offset device inode path". */
static devsym_status add_mapping(const char *line, devsym__ranges *ranges) {
    char *rest = NULL;
    const uint64_t start = strtoull(line, &rest, 16);
    const uint64_t size_bytes = strtoull(rest + 1, &rest, 16) - start;
    const bool is_wanted =
        rest[1] == 'r' && !strstr(rest, " /dev/nvidia") && size_bytes <= MAX_ORDINARY_MAPPING_BYTES;
    return is_wanted ? devsym__add_range(ranges, start, size_bytes) : DEVSYM_OK;
}

devsym_status devsym__list_mapped(devsym__ranges *ranges) {
    FILE *file = fopen(MAP_PATH, "re");
    if (!file) {
        return DEVSYM__FAIL(DEVSYM_ERROR_IO, "cannot read " MAP_PATH ": %s", strerror(errno));
    }
    devsym_status status = DEVSYM_OK;
    char line[256];
    for (bool is_line_start = true; status == DEVSYM_OK && fgets(line, sizeof line, file);
         is_line_start = strchr(line, '\n') != NULL) {
        status = is_line_start ? add_mapping(line, ranges) : DEVSYM_OK;
    }
    (void)fclose(file);
    return status == DEVSYM_OK ? devsym__join_ranges(ranges, 0) : status;
}

bool devsym__is_mapped(uint64_t address) {
    const int saved_errno = errno;
    const bool is_mapped =
        mincore((void *)(address & -devsym__page_bytes()), 1, &(unsigned char){0}) == 0;
    errno = saved_errno;
    return is_mapped;
}

/* ---- Probes --------------------------------------------------------------------------------- */

/* The kernel is asked to store into each probed byte the value that it has already. Where a store
 * of ours would raise a signal, the kernel's just stops. One call tries many pages. */

enum {
    PROBES_AT_ONCE = 256
};

devsym_status devsym__add_probes(devsym__probes *probes, devsym__range range) {
    const uint64_t page_bytes = devsym__page_bytes();
    for (uint64_t at = range.start, page; at < devsym__end_of(range); at = page + page_bytes) {
        page = at & -page_bytes;
        if (probes->count == 0 || probes->items[probes->count - 1].key != page) {
            DEVSYM__TRY(devsym__index_add(probes, page, at));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__seal_probes(devsym__probes *probes, devsym__workers *workers) {
    DEVSYM__TRY(DEVSYM__SORT_ON(workers, probes));
    size_t count = 0;
    DEVSYM__EACH(probe, probes) {
        if (count == 0 || probes->items[count - 1].key != probe->key) {
            probes->items[count++] = *probe;
        }
    }
    probes->count = count;
    return DEVSYM_OK;
}

/* Has the kernel scatter `values`. Returns how many it stored, or a negative errno. */
static long scatter(const struct iovec *bytes, struct iovec values) {
    long count = syscall(SYS_process_vm_readv, syscall(SYS_gettid), bytes, values.iov_len, &values,
                         1UL, 0UL);
    int ends[2];
    /* Some sandboxes and emulators refuse that call. A pipe does the same in four more. */
    if (count < 0 && errno != EFAULT && pipe2(ends, O_CLOEXEC) == 0) {
        /* A read that stops early loses its count, so this tries one byte. */
        count = write(ends[1], values.iov_base, 1) == 1 ? readv(ends[0], bytes, 1) : -1;
        const int error = errno;
        (void)close(ends[0]);
        (void)close(ends[1]);
        errno = error;
    }
    return count >= 0 ? count : errno == EFAULT ? 0 : -errno;
}

typedef struct {
    const devsym__probes *probes;
    bool *is_unwritable; /* for each */
    int errors[DEVSYM__MAX_CHUNKS];
} prober;

static void probe_chunk(void *argument, devsym__chunk chunk) {
    prober *self = argument;
    struct iovec bytes[PROBES_AT_ONCE];
    char values[PROBES_AT_ONCE];
    for (size_t next = chunk.begin, most = PROBES_AT_ONCE; next < chunk.end;) {
        const size_t count = devsym__min(chunk.end - next, most);
        for (size_t i = 0; i < count; i++) {
            bytes[i] = (struct iovec){(void *)self->probes->items[next + i].value, 1};
            values[i] = *(const char *)bytes[i].iov_base;
        }
        const long stored = scatter(bytes, (struct iovec){values, count});
        if (stored < 0) {
            self->errors[chunk.number] = (int)-stored;
            return;
        }
        if (stored == 0) {
            self->is_unwritable[next++] = true;
        }
        next += (size_t)stored;
        /* Unwritable pages mostly come together, and each ends a call. */
        most = devsym__min(2 * (size_t)stored + 1, PROBES_AT_ONCE);
    }
}

devsym_status devsym__find_unwritable(const devsym__probes *probes, devsym__workers *workers,
                                      devsym__ranges *unwritable) {
    const size_t count = probes->count;
    DEVSYM__SCOPED bool *is_unwritable = devsym__allocate_zeroed(count, sizeof(bool));
    DEVSYM__TRY(DEVSYM__NEED(is_unwritable));
    prober self = {probes, is_unwritable, {0}};
    const int saved_errno = errno;
    devsym__for_heavy_chunks(workers, count, count * DEVSYM__PROBE_WEIGHT, probe_chunk, &self);
    errno = saved_errno;
    for (size_t i = 0; i < DEVSYM__MAX_CHUNKS; i++) {
        if (self.errors[i]) {
            return DEVSYM__FAIL(DEVSYM_ERROR_IO,
                                "cannot find out whether host memory is writable: %s",
                                strerror(self.errors[i]));
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (is_unwritable[i]) {
            const devsym__range page = {probes->items[i].key, devsym__page_bytes()};
            DEVSYM__TRY(devsym__append_range(unwritable, page, 0));
        }
    }
    return DEVSYM_OK;
}
