/* The libFuzzer target for the snapshot reader. Checksums are corrected first, or no mutation would
 * get past them. */
#include "../support/insist.h"

#include "snapshot/forge.h"
#include "snapshot/world.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

enum {
    ROWS = 3
};

typedef struct {
    void *bytes;
    size_t size_bytes;
} snapshot;

static snapshot save(devsym_registry *registry) {
    snapshot saved;
    INSIST(devsym_save_buffer(registry, NULL, 0, &saved.bytes, &saved.size_bytes, NULL) ==
           DEVSYM_OK);
    return saved;
}

/* A download checks every pointer and count on its own, and reads all that they reach. */
static void check_accepted(devsym_registry *registry) {
    const char *const names[] = {"world", "visitor"};
    for (int i = 0; i < 2; i++) {
        void *copy = NULL;
        INSIST(devsym_download_copy(registry, names[i], &copy) == DEVSYM_OK);
        devsym_free_copy(copy);
    }
    const snapshot again = save(registry);
    INSIST(devsym_restore_buffer(registry, NULL, 0, again.bytes, again.size_bytes, NULL) ==
           DEVSYM_OK);
    free(again.bytes);
}

static void try_input(devsym_registry *registry, const char *input, size_t size_bytes,
                      const char *only) {
    const snapshot before = save(registry);
    const uint64_t payload_bytes = devsym_stat(registry, DEVSYM_STAT_PAYLOAD_BYTES);
    if (devsym_restore_buffer(registry, only ? &only : NULL, only != NULL, input, size_bytes,
                              NULL) == DEVSYM_OK) {
        check_accepted(registry);
    } else {
        const snapshot after = save(registry);
        INSIST(after.size_bytes == before.size_bytes);
        INSIST(memcmp(after.bytes, before.bytes, before.size_bytes) == 0);
        INSIST(devsym_stat(registry, DEVSYM_STAT_PAYLOAD_BYTES) == payload_bytes);
        free(after.bytes);
    }
    free(before.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    static devsym_registry *registry;
    static world_host *host;
    if (!registry) {
        devsym_options options = DEVSYM_OPTIONS_INIT;
        options.backend = DEVSYM_BACKEND_HOST;
        options.max_threads = 1;
        host = world_create(ROWS);
        INSIST(devsym_open(&registry, &options) == DEVSYM_OK);
        INSIST(world_register(registry, &host->whole, &host->visitor) == DEVSYM_OK);
    }
    char *input = malloc(size_bytes + 1);
    INSIST(input);
    memcpy(input, data, size_bytes);
    forge_seal(input, size_bytes);
    INSIST(devsym_upload_all(registry) == DEVSYM_OK);
    try_input(registry, input, size_bytes, NULL);
    try_input(registry, input, size_bytes, "visitor");
    free(input);
    return 0;
}
