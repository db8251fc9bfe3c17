/* Exits with 0 if devsym can use a GPU here; otherwise prints why not. */
#include <devsym/devsym.h>
#include <stdio.h>

int main(void) {
    devsym_options options = DEVSYM_OPTIONS_INIT;
    devsym_registry *registry;
    options.backend = DEVSYM_BACKEND_CUDA;
    if (devsym_open(&registry, &options) != DEVSYM_OK) {
        puts(devsym_error_message());
        return 1;
    }
    return devsym_close(registry) != DEVSYM_OK;
}
