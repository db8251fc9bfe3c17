/* devsym as a mover. Registering is not timed, like the rivals' look-up of their symbols. */
#include "transfers/movers/mover.h"

static devsym_registry *registry;

static void open_registry(workload *w) {
    (void)w;
    DEVSYM(devsym_open(&registry, &registry_options));
}

static void close_registry(workload *w) {
    (void)w;
    DEVSYM(devsym_close(registry));
}

static void register_symbols(workload *w) {
    switch (w->shape.kind) {
    case SHAPE_ARRAYS:
        for (size_t i = 0; i < w->shape.block_count; i++) {
            char name[32];
            snprintf(name, sizeof name, "array_%03zu", i);
            DEVSYM(devsym_register(registry, name, DEVSYM_TYPE_OF(word_array), &w->arrays[i]));
        }
        break;
    case SHAPE_ROWS:
        DEVSYM(devsym_register(registry, "table_global", DEVSYM_TYPE_OF(ragged), &w->table));
        break;
    case SHAPE_LIST:
        DEVSYM(devsym_register(registry, "list_global", DEVSYM_TYPE_OF(linked_list), &w->list));
        break;
    }
}

static void upload(workload *w) {
    (void)w;
    DEVSYM(devsym_upload_all(registry));
}

static void download(workload *w) {
    (void)w;
    DEVSYM(devsym_download_all(registry));
}

static void release_symbols(workload *w) {
    (void)w;
    DEVSYM(devsym_release_list(registry, NULL, 0));
}

/* The registry has moved this shape before, so its staging, threads and pool are there. */
static void open_and_use_registry(workload *w) {
    open_registry(w);
    register_symbols(w);
    upload(w);
    release_symbols(w);
}

static void open_and_register(workload *w) {
    open_registry(w);
    register_symbols(w);
}

static void do_nothing(workload *w) {
    (void)w;
}

static void *locate_node(workload *w, size_t index) {
    void *device;
    DEVSYM(devsym_device_pointer(registry, "list_global", w->blocks[index], &device));
    return device;
}

static bool check_and_rewrite(workload *w, uint32_t next_key) {
    return check_globals(w, next_key, locate_node);
}

const mover devsym_mover = {.name = "devsym",
                            .begin = open_and_use_registry,
                            .end = close_registry,
                            .name_symbols = register_symbols,
                            .upload_first = upload,
                            .upload_again = upload,
                            .download = download,
                            .discard = release_symbols,
                            .check_and_rewrite = check_and_rewrite};

/* Every upload is the first of a registry that was just opened. */
const mover devsym_cold_mover = {.name = "devsym_cold",
                                 .begin = do_nothing,
                                 .end = do_nothing,
                                 .name_symbols = open_and_register,
                                 .upload_first = upload,
                                 .discard = close_registry,
                                 .check_and_rewrite = check_and_rewrite};
