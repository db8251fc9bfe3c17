/* The snapshot benchmark's calls of devsym, which are linked once for each library. */
#ifndef BENCH_SNAPSHOT_LIBRARY_H
#define BENCH_SNAPSHOT_LIBRARY_H

#include "common/release.h"

#include <stdint.h>

/* A registry with one array. Each call exits if it fails. */
typedef struct {
    const char *name;
    void (*open)(uint64_t *words, size_t count);
    void (*upload)(void);
    void (*download)(void);
    void (*save)(const char *path);
    void (*restore)(const char *path);
    void (*close)(void);
} snapshot_library;

extern const snapshot_library current_snapshots, release_snapshots IF_LINKED;

#endif
