/* A program with no globals. It prints the back end that devsym_open picks for it. */
#include <devsym/devsym.h>
#include <stdio.h>

int main(void) {
    devsym_registry *registry = NULL;
    /* Only CUDA can fail to open. */
    const int is_host = devsym_open(&registry, NULL) == DEVSYM_OK &&
                        devsym_stat(registry, DEVSYM_STAT_BACKEND) == DEVSYM_BACKEND_HOST;
    puts(is_host ? "host" : "cuda");
    return devsym_close(registry) != DEVSYM_OK;
}
