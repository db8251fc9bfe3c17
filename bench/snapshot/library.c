/* Saves and restores one array with devsym. This file is compiled for the release too. */
#include "snapshot/library.h"
#include "sample.h"

#include <devsym/array.h>
#include <devsym/snapshot.h>

static devsym_registry *registry;
static devsym_array_u64 array;

static void open_registry(uint64_t *words, size_t count) {
    array = (devsym_array_u64){words, (int64_t)count};
    CHECK(devsym_open(&registry, NULL));
    CHECK(devsym_register_object(registry, "words", DEVSYM_TYPE_OF(devsym_array_u64), &array));
}

static void upload(void) {
    CHECK(devsym_upload_all(registry));
}

static void download(void) {
    CHECK(devsym_download_all(registry));
}

static void save(const char *path) {
    CHECK(devsym_save(registry, NULL, 0, path, NULL));
}

static void restore(const char *path) {
    CHECK(devsym_restore(registry, NULL, 0, path, NULL));
}

static void close_registry(void) {
    CHECK(devsym_close(registry));
}

const snapshot_library SIDE(snapshots) = {SIDE_NAME, open_registry, upload,        download,
                                          save,      restore,       close_registry};
