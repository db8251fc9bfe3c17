/* With -DPLUGIN, a shared object that binds its globals. Without, a program that unloads it while
 * they are still bound. Usage: plugin SHARED_OBJECT */
#include "expect.h"

#ifdef PLUGIN
static DEVSYM__DEVICE int *counts, limit;

#ifdef __cplusplus
extern "C"
#endif
    int
    bind_them(devsym_registry *registry, int *host) {
    return DEVSYM_BIND_ARRAY(registry, counts, host, 2) ||
           DEVSYM_BIND_VALUE(registry, limit, host + 2);
}
#else
#include <dlfcn.h>

int main(int argc, char **argv) {
    for (int round = 0; round < 2; round++) {
        int values[3] = {1, 2, 3}, (*bind_them)(devsym_registry *, int *);
        void *plugin = dlopen(argv[argc - 1], RTLD_NOW);
        void *symbol = plugin ? dlsym(plugin, "bind_them") : NULL;
        EXPECT(symbol);
        memcpy(&bind_them, &symbol, sizeof symbol);
        devsym_registry *registry = devsym_default_registry();
        EXPECT(bind_them(registry, values) == 0 && devsym_upload_all(registry) == DEVSYM_OK);
        EXPECT(dlclose(plugin) == 0 && !dlopen(argv[argc - 1], RTLD_NOW | RTLD_NOLOAD));
        EXPECT(devsym_upload(registry, "counts") == DEVSYM_ERROR_STATE);
        EXPECT(devsym_download(registry, "limit") == DEVSYM_ERROR_STATE);
        EXPECT(devsym_release_list(registry, NULL, 0) == DEVSYM_OK);
    }
    return 0;
}
#endif
