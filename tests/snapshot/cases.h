/* What the snapshot suites share. */
#ifndef TESTS_SNAPSHOT_CASES_H
#define TESTS_SNAPSHOT_CASES_H

#include "snapshot/world.h"
#include "support/cases.h"
#include "support/snapshots.h"

static inline world_host *upload_world(int rows) {
    world_host *host = world_create(rows);
    OK(world_register(registry, &host->whole, &host->visitor));
    OK(devsym_upload_all(registry));
    return host;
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
