/* What the snapshot suites share. */
#ifndef TESTS_SNAPSHOT_CASES_H
#define TESTS_SNAPSHOT_CASES_H

#include "snapshot/world.h"
#include "support/cases.h"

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

static inline world_host *upload_world(int rows) {
    world_host *host = world_create(rows);
    OK(world_register(registry, &host->whole, &host->visitor));
    OK(devsym_upload_all(registry));
    return host;
}

static inline void release_all(void) {
    OK(devsym_release_list(registry, NULL, 0));
}

/* With host structs that fault if anything follows their pointers. */
static inline void register_blank_world(void) {
    world *whole = NEW(world, 1);
    world_visitor *visitor = NEW(world_visitor, 1);
    memset(whole, 0x5A, sizeof *whole);
    memset(visitor, 0x5A, sizeof *visitor);
    OK(world_register(registry, whole, visitor));
}

/* Leaves nothing registered. */
static inline snapshot save_world(int rows) {
    world_host *host = upload_world(rows);
    const snapshot saved = save_all();
    release_all();
    world_destroy(host);
    return saved;
}

static inline void require_world(const char *name, int rows) {
    void *copy = NULL;
    OK(devsym_download_copy(registry, name, &copy));
    ck_assert_str_eq(world_fault((const world *)copy, rows), "");
    devsym_free_copy(copy);
}

#define STRUCT_ON_DEVICE(T, name) FETCH(T, device_address(name, NULL), 1)

#endif
