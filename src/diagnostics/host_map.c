#include "diagnostics/host_map.h"

#include <stdio.h>
#include <string.h>

/* Larger mappings are a sanitizer's shadow, and would make many numbers look like pointers. */
#define LARGEST_MAPPING_BYTES ((uint64_t)1 << 40)

/* A line is "start-end permissions offset device inode path". */
static devsym_status add_mapping(devsym__index *map, const char *line) {
    char *rest = NULL;
    const uint64_t start = strtoull(line, &rest, 16);
    const uint64_t end = *rest == '-' ? strtoull(rest + 1, &rest, 16) : start;
    const bool is_ordinary = strncmp(rest, " r", 2) == 0 && !strstr(rest, " /dev/nvidia") &&
                             end - start <= LARGEST_MAPPING_BYTES;
    return is_ordinary ? devsym__index_add(map, start, end) : DEVSYM_OK;
}

devsym_status devsym__read_host_map(devsym__index *map) {
    FILE *file = fopen("/proc/self/maps", "re");
    if (!file) {
        return DEVSYM_OK;
    }
    devsym_status status = DEVSYM_OK;
    char line[256];
    for (bool is_line_start = true; status == DEVSYM_OK && fgets(line, sizeof line, file);
         is_line_start = strchr(line, '\n') != NULL) {
        status = is_line_start ? add_mapping(map, line) : DEVSYM_OK;
    }
    (void)fclose(file);
    return status == DEVSYM_OK ? DEVSYM__SORT(map) : status;
}
