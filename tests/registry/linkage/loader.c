/* Has no globals and no CUDA runtime of its own, and loads and unloads a shared object that has.
 * Usage: loader host|cuda SHARED_OBJECT */
#include "expect.h"

#include <dlfcn.h>
#include <string.h>

static void *load(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    if (!plugin) {
        puts(dlerror());
        exit(EXIT_FAILURE);
    }
    return plugin;
}

static void unload(void *plugin, const char *path) {
    EXPECT(dlclose(plugin) == 0);
    EXPECT(!dlopen(path, RTLD_NOW | RTLD_NOLOAD));
}

static void use_and_unload(devsym_registry *registry, const char *path) {
    void *plugin = load(path), *symbol = dlsym(plugin, "add_1_to_source");
    void (*launch)(int);
    EXPECT(symbol);
    memcpy(&launch, &symbol, sizeof launch);
    expect_round_trip(registry, "source", launch, 1);
    unload(plugin, path);
    EXPECT(try_to_register(registry, "source") == DEVSYM_ERROR_NOT_FOUND);
}

/* The global's memory is gone, so nothing may write to it, not even the release. */
static void unload_too_early(devsym_registry *registry, const char *path) {
    int data[3] = {0};
    numbers host = {data, 3};
    void *plugin = load(path);
    EXPECT(devsym_register(registry, "source", DEVSYM_TYPE_OF(numbers), &host) == DEVSYM_OK);
    EXPECT(devsym_upload(registry, "source") == DEVSYM_OK);
    unload(plugin, path);
    EXPECT(devsym_upload(registry, "source") == DEVSYM_ERROR_STATE);
    EXPECT(devsym_download_all(registry) == DEVSYM_ERROR_STATE);
    EXPECT(strstr(devsym_error_message(), "unloaded"));
    EXPECT(devsym_release(registry, "source") == DEVSYM_OK);
    EXPECT(devsym_stat(registry, DEVSYM_STAT_PAYLOADS) == 0);
}

int main(int argc, char **argv) {
    EXPECT(argc == 3);
    devsym_options options = DEVSYM_OPTIONS_INIT;
    options.backend = strcmp(argv[1], "host") == 0 ? DEVSYM_BACKEND_HOST : DEVSYM_BACKEND_CUDA;
    devsym_registry *registry;
    EXPECT(devsym_open(&registry, &options) == DEVSYM_OK);
    EXPECT(try_to_register(registry, "source") == DEVSYM_ERROR_NOT_FOUND);
    for (int round = 0; round < 2; round++) {
        use_and_unload(registry, argv[2]);
        unload_too_early(registry, argv[2]);
    }
    EXPECT(devsym_close(registry) == DEVSYM_OK);
    return EXIT_SUCCESS;
}
