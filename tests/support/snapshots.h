/* Snapshots in memory, for any test that saves and restores. */
#ifndef TESTS_SNAPSHOTS_H
#define TESTS_SNAPSHOTS_H

#include "support/harness.h"

#include <devsym/snapshot.h>

/* Its bytes are freed after the test. */
typedef struct {
    char *bytes;
    size_t size_bytes;
} snapshot;

static inline snapshot snapshot_of(const void *bytes, size_t size_bytes) {
    snapshot copy = {NEW(char, size_bytes + 1), size_bytes};
    memcpy(copy.bytes, bytes, size_bytes);
    return copy;
}

static inline snapshot save_names(const char *const *names, size_t count) {
    void *bytes = NULL;
    size_t size_bytes = 0;
    OK(devsym_save_buffer(registry, names, count, &bytes, &size_bytes, NULL));
    const snapshot saved = snapshot_of(bytes, size_bytes);
    free(bytes);
    return saved;
}

static inline snapshot save_all(void) {
    return save_names(NULL, 0);
}

static inline devsym_status restore_all(snapshot saved) {
    return devsym_restore_buffer(registry, NULL, 0, saved.bytes, saved.size_bytes, NULL);
}

static inline devsym_status restore_one(snapshot saved, const char *name) {
    return devsym_restore_buffer(registry, &name, 1, saved.bytes, saved.size_bytes, NULL);
}

static inline bool are_equal(snapshot a, snapshot b) {
    return a.size_bytes == b.size_bytes && memcmp(a.bytes, b.bytes, a.size_bytes) == 0;
}

#endif
