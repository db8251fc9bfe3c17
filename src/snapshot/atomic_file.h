/* A file that replaces another in one step, or not at all. */
#ifndef DEVSYM_SNAPSHOT_ATOMIC_FILE_H
#define DEVSYM_SNAPSHOT_ATOMIC_FILE_H

#include "base/error.h"

#include <limits.h>

typedef struct {
    int folder, file; /* descriptors, or -1 */
    char name[NAME_MAX + 1];
    char temporary_name[48]; /* empty while the new file has no name */
    uint64_t written_bytes, flushing_bytes;
} devsym__atomic_file;

/* Follows symbolic links, and keeps an existing file's permissions. Close it whatever the result.
 */
devsym_status devsym__atomic_file_open(devsym__atomic_file *file, const char *path);

/* A devsym_writer. */
int devsym__atomic_file_write(void *file, const void *bytes, size_t size_bytes);

/* Waits for the disk, and puts the new file in place. Returns 0 or an errno value. */
int devsym__atomic_file_commit(devsym__atomic_file *file);

/* Removes the new file, unless it was committed. */
void devsym__atomic_file_close(devsym__atomic_file *file);

#endif
