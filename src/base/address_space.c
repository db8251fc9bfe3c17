/* Reads the memory map, and asks the kernel about single pages. */
#include "base/address_space.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAP_PATH "/proc/self/maps"

/* Larger mappings belong to a sanitizer, and would make many numbers look like pointers. */
#define MAX_ORDINARY_MAPPING_BYTES ((uint64_t)1 << 40)

/* A line is "start-end permissions offset device inode path". */
static devsym_status add_mapping(devsym__mapped_kind kind, const char *line,
                                 devsym__ranges *ranges) {
    char *rest = NULL;
    const uint64_t start = strtoull(line, &rest, 16);
    const uint64_t size_bytes = strtoull(rest + 1, &rest, 16) - start;
    const bool is_wanted = kind == DEVSYM__MAPPED_UNWRITABLE
                               ? rest[2] != 'w'
                               : rest[1] == 'r' && !strstr(rest, " /dev/nvidia") &&
                                     size_bytes <= MAX_ORDINARY_MAPPING_BYTES;
    return is_wanted ? devsym__add_range(ranges, start, size_bytes) : DEVSYM_OK;
}

devsym_status devsym__list_mapped(devsym__mapped_kind kind, devsym__ranges *ranges) {
    FILE *file = fopen(MAP_PATH, "re");
    if (!file) {
        return DEVSYM__FAIL(DEVSYM_ERROR_IO, "cannot read " MAP_PATH ": %s", strerror(errno));
    }
    devsym_status status = DEVSYM_OK;
    char line[256];
    for (bool is_line_start = true; status == DEVSYM_OK && fgets(line, sizeof line, file);
         is_line_start = strchr(line, '\n') != NULL) {
        status = is_line_start ? add_mapping(kind, line, ranges) : DEVSYM_OK;
    }
    (void)fclose(file);
    return status == DEVSYM_OK ? devsym__join_ranges(ranges, 0) : status;
}

/* FUTEX_WAKE_OP makes the kernel add zero to the word atomically, and gives EFAULT where a store
 * would raise a signal. The first futex is a local one, so nobody waits on it. */
bool devsym__is_writable(uint64_t address) {
    uint32_t unused = 0;
    const int saved_errno = errno;
    const bool is_writable =
        syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, address - address % sizeof unused,
                FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x7ed)) >= 0 ||
        errno != EFAULT;
    errno = saved_errno;
    return is_writable;
}

uint64_t devsym__page_bytes(void) {
    return (uint64_t)getpagesize();
}
