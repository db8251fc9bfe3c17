/* devsym as a mover. This file and the globals are compiled for the release too. */
#include "transfers/movers/mover.h"

static devsym_registry *registry;

static void open_with_flags(uint32_t flags) {
    devsym_options options = DEVSYM_OPTIONS_INIT;
    options.flags = flags;
    options.max_threads = settings.max_threads;
    options.staging_bytes = settings.staging_bytes;
    DEVSYM(devsym_open(&registry, &options));
}

static void open_registry(workload *w) {
    (void)w;
    open_with_flags(0);
}

static void close_registry(workload *w) {
    (void)w;
    DEVSYM(devsym_close(registry));
}

static void register_symbols(workload *w) {
    const devsym_type *const types[] = {[SHAPE_ARRAYS] = DEVSYM_TYPE_OF(word_array),
                                        [SHAPE_CONSTANTS] = DEVSYM_TYPE_OF(word_array),
                                        [SHAPE_ROWS] = DEVSYM_TYPE_OF(ragged),
                                        [SHAPE_STRINGS] = DEVSYM_TYPE_OF(string_table),
                                        [SHAPE_LIST] = DEVSYM_TYPE_OF(list_root),
                                        [SHAPE_DOUBLE_LIST] = DEVSYM_TYPE_OF(double_root),
                                        [SHAPE_TREE] = DEVSYM_TYPE_OF(tree_root),
                                        [SHAPE_DAG] = DEVSYM_TYPE_OF(dag_root)};
    const global *globals = SIDE(globals_of)(&w->shape);
    for (size_t i = 0, count = root_count(&w->shape); i < count; i++) {
        DEVSYM(
            devsym_register(registry, globals[i].name, types[w->shape.kind], workload_root(w, i)));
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

static void *locate_node(workload *w, size_t index) {
    void *device;
    DEVSYM(devsym_device_pointer(registry, SIDE(globals_of)(&w->shape)->name, w->blocks[index],
                                 &device));
    return device;
}

static bool check_and_rewrite(workload *w, uint32_t next_key) {
    const device_access access = {SIDE(globals_of)(&w->shape), SIDE(read_constants), locate_node};
    return check_globals(w, next_key, access);
}

static uint64_t read_stat(devsym_stat_id id) {
    return devsym_stat(registry, id);
}

static const char *mesh_name;

static const global *upload_mesh(mesh *host) {
    mesh_name = SIDE(mesh_global)()->name;
    DEVSYM(devsym_register(registry, mesh_name, DEVSYM_TYPE_OF(mesh), host));
    DEVSYM(devsym_upload(registry, mesh_name));
    return SIDE(mesh_global)();
}

static void move_mesh_range(void *host, size_t size_bytes, bool is_upload) {
    DEVSYM(is_upload ? devsym_upload_range(registry, mesh_name, host, size_bytes)
                     : devsym_download_range(registry, mesh_name, host, size_bytes));
}

static const library_calls calls = {read_stat, upload_mesh, move_mesh_range};

#define LIBRARY_MOVER(mover_name, open_step)                                            \
    {                                                                                   \
        .name = (mover_name), .library = &calls, .globals_of = SIDE(globals_of),        \
        .open = (open_step), .close = close_registry, .name_symbols = register_symbols, \
        .upload_first = upload, .upload_again = upload, .download = download,           \
        .discard = release_symbols, .check_and_rewrite = check_and_rewrite              \
    }

const mover SIDE(mover) = LIBRARY_MOVER(SIDE_NAME, open_registry);

#ifdef DEVSYM_FLAG_PARALLEL_DESCRIPTIONS
static void open_parallel_registry(workload *w) {
    (void)w;
    open_with_flags(DEVSYM_FLAG_PARALLEL_DESCRIPTIONS);
}

const mover SIDE(parallel_mover) = LIBRARY_MOVER("parallel", open_parallel_registry);
#endif
