/* The expert's rival: flatten everything into one malloc block, with device addresses for its
 * pointers, and send that with one cudaMemcpy. A download copies the block back and scatters it.
 * It is told the total size, trusts that the shape never changes, and checks nothing. Like devsym
 * on a registry in use, it keeps its device memory, so only "once" pays for cudaMalloc. */
#include "transfers/movers/mover.h"

#include <cuda_runtime_api.h>
#include <string.h>

static char *host_block, *device_block;
static size_t block_bytes, used_bytes;
static const global *globals;

/* The graphs whose nodes can be reached twice need a hash table of those that are done. */
typedef struct {
    dag_node *node;
    size_t offset_bytes;
} visit;

static visit *visits;
static size_t visit_mask;

/* Returns the offset in the block. */
static size_t append(const void *source, size_t size_bytes) {
    const size_t offset_bytes = used_bytes;
    memcpy(host_block + offset_bytes, source, size_bytes);
    used_bytes += size_bytes;
    return offset_bytes;
}

static void take_next(void *target, size_t size_bytes) {
    memcpy(target, host_block + used_bytes, size_bytes);
    used_bytes += size_bytes;
}

/* Asynchronous, so that many globals cost one wait. The struct is kept until then. */
static void write_root(size_t index, const void *source, size_t size_bytes) {
    static ragged kept[MAX_ARRAYS]; /* the largest root */
    CUDA(cudaMemcpyToSymbolAsync(globals[index].symbol, memcpy(&kept[index], source, size_bytes),
                                 size_bytes, 0, cudaMemcpyHostToDevice, cudaStreamLegacy));
}

static void read_root(size_t index, void *target, size_t size_bytes) {
    CUDA(
        cudaMemcpyFromSymbol(target, globals[index].symbol, size_bytes, 0, cudaMemcpyDeviceToHost));
}

/* ---- Graphs. Flattening returns a node's device address. ------------------------------------ */

static void *flatten_tree(const tree_node *node) {
    if (!node) {
        return NULL;
    }
    const size_t offset_bytes = append(node, sizeof *node);
    tree_node *copy = (tree_node *)(host_block + offset_bytes);
    copy->left = flatten_tree(node->left);
    copy->right = flatten_tree(node->right);
    return device_block + offset_bytes;
}

static void scatter_tree(tree_node *node) {
    if (node) {
        used_bytes += offsetof(tree_node, words);
        take_next(node->words, sizeof node->words);
        scatter_tree(node->left);
        scatter_tree(node->right);
    }
}

static void *flatten_dag(dag_node *node) {
    if (!node) {
        return NULL;
    }
    size_t slot = (uintptr_t)node * 0x9E3779B97F4A7C15u >> 32 & visit_mask;
    for (; visits[slot].node; slot = (slot + 1) & visit_mask) {
        if (visits[slot].node == node) {
            return device_block + visits[slot].offset_bytes;
        }
    }
    const size_t offset_bytes = append(node, sizeof *node);
    dag_node *copy = (dag_node *)(host_block + offset_bytes);
    visits[slot] = (visit){node, offset_bytes};
    copy->left = flatten_dag(node->left);
    copy->right = flatten_dag(node->right);
    copy->shared = flatten_dag(node->shared);
    return device_block + offset_bytes;
}

static void scatter_dag(void) {
    for (const visit *v = visits; v <= visits + visit_mask; v++) {
        if (v->node) {
            const dag_node *copy = (const dag_node *)(host_block + v->offset_bytes);
            memcpy(v->node->words, copy->words, sizeof copy->words);
        }
    }
}

static void flatten_list(void *head, bool is_double) {
    for (void *node = head; node; node = edges_of(node)[0]) {
        const size_t offset_bytes = append(node, NODE_BYTES);
        void **edges = edges_of(host_block + offset_bytes);
        edges[0] = edges_of(node)[0] ? device_block + offset_bytes + NODE_BYTES : NULL;
        if (is_double) {
            edges[1] = node == head ? NULL : device_block + offset_bytes - NODE_BYTES;
        }
    }
}

static void scatter_list(list_node *node) {
    for (; node; node = node->next) {
        used_bytes += offsetof(list_node, words);
        take_next(node->words, sizeof node->words);
    }
}

static void scatter_double_list(double_node *node) {
    for (; node; node = node->next) {
        used_bytes += offsetof(double_node, words);
        take_next(node->words, sizeof node->words);
    }
}

/* ---- The whole job. Rows and strings start with their table of pointers. -------------------- */

static void flatten(workload *w) {
    const size_t count = w->shape.block_count;
    void **pointers = (void **)host_block;
    switch (w->shape.kind) {
    case SHAPE_ARRAYS:
    case SHAPE_CONSTANTS:
        for (size_t i = 0; i < count; i++) {
            word_array root = w->arrays[i];
            root.data = (void *)(device_block + append(root.data, root.count * sizeof *root.data));
            write_root(i, &root, sizeof root);
        }
        return;
    case SHAPE_ROWS: {
        used_bytes = count * sizeof *pointers;
        void *lengths = device_block + append(w->table.length, count * sizeof(int));
        for (size_t i = 0; i < count; i++) {
            const size_t row_bytes = (size_t)w->table.length[i] * sizeof(uint32_t);
            pointers[i] = device_block + append(w->table.row[i], row_bytes);
        }
        write_root(0, &(ragged){w->table.rows, lengths, (void *)device_block}, sizeof(ragged));
        return;
    }
    case SHAPE_STRINGS:
        used_bytes = count * sizeof *pointers;
        for (size_t i = 0; i < count; i++) {
            pointers[i] = device_block + append(w->strings.text[i], strlen(w->strings.text[i]) + 1);
        }
        write_root(0, &(string_table){count, (void *)device_block}, sizeof(string_table));
        return;
    case SHAPE_LIST:
    case SHAPE_DOUBLE_LIST:
        flatten_list(w->first_node, w->shape.kind == SHAPE_DOUBLE_LIST);
        break;
    case SHAPE_TREE:
        flatten_tree(w->first_node);
        break;
    case SHAPE_DAG:
        memset(visits, 0, (visit_mask + 1) * sizeof *visits);
        flatten_dag(w->first_node);
        break;
    }
    write_root(0, &device_block, sizeof device_block);
}

static void scatter(workload *w) {
    const size_t count = w->shape.block_count;
    switch (w->shape.kind) {
    case SHAPE_ARRAYS:
    case SHAPE_CONSTANTS:
        for (size_t i = 0; i < count; i++) {
            word_array root;
            read_root(i, &root, sizeof root);
            w->arrays[i].count = root.count;
            take_next(w->arrays[i].data, root.count * sizeof *root.data);
        }
        break;
    case SHAPE_ROWS: {
        ragged root;
        read_root(0, &root, sizeof root);
        w->table.rows = root.rows;
        used_bytes = count * sizeof(void *);
        take_next(w->table.length, count * sizeof(int));
        for (size_t i = 0; i < count; i++) {
            take_next(w->table.row[i], (size_t)w->table.length[i] * sizeof(uint32_t));
        }
    } break;
    case SHAPE_STRINGS:
        used_bytes = count * sizeof(void *);
        for (size_t i = 0; i < count; i++) {
            take_next(w->strings.text[i], strlen(host_block + used_bytes) + 1);
        }
        break;
    case SHAPE_LIST:
        scatter_list(w->first_node);
        break;
    case SHAPE_DOUBLE_LIST:
        scatter_double_list(w->first_node);
        break;
    case SHAPE_TREE:
        scatter_tree(w->first_node);
        break;
    case SHAPE_DAG:
        scatter_dag();
        break;
    }
}

static void upload_again(workload *w) {
    used_bytes = 0;
    flatten(w);
    CUDA(cudaMemcpy(device_block, host_block, used_bytes, cudaMemcpyHostToDevice));
    CUDA(cudaStreamSynchronize(cudaStreamLegacy));
}

static void upload_first(workload *w) {
    host_block = allocate_or_fail(block_bytes);
    visits =
        w->shape.kind == SHAPE_DAG ? allocate_or_fail((visit_mask + 1) * sizeof *visits) : NULL;
    upload_again(w);
}

static void download(workload *w) {
    CUDA(cudaMemcpy(host_block, device_block, block_bytes, cudaMemcpyDeviceToHost));
    used_bytes = 0;
    scatter(w);
}

static void discard(workload *w) {
    (void)w;
    free(visits);
    free(host_block);
}

/* ---- Setting up and clearing away ----------------------------------------------------------- */

static void begin(workload *w) {
    const size_t count = w->shape.block_count;
    globals = current_globals_of(&w->shape);
    block_bytes = count * w->shape.block_bytes;
    if (w->shape.kind == SHAPE_ROWS) {
        block_bytes += count * (sizeof(void *) + sizeof(int));
    } else if (w->shape.kind == SHAPE_STRINGS) {
        block_bytes = count * (sizeof(void *) + 1) + w->element_count;
    }
    /* The table is at most half full. */
    for (visit_mask = 1; visit_mask < 2 * count;) {
        visit_mask = 2 * visit_mask + 1;
    }
}

static void allocate_on_device(workload *w) {
    (void)w;
    void *device;
    CUDA(cudaMalloc(&device, block_bytes));
    device_block = device;
}

static void free_on_device(workload *w) {
    (void)w;
    CUDA(cudaFree(device_block));
}

static void *locate_node(workload *w, size_t index) {
    (void)w;
    return device_block + index * NODE_BYTES;
}

static bool check_and_rewrite(workload *w, uint32_t next_key) {
    return check_globals(w, next_key,
                         (device_access){globals, current_read_constants, locate_node});
}

const mover flat_mover = {.name = "flat",
                          .globals_of = current_globals_of,
                          .begin = begin,
                          .open = allocate_on_device,
                          .close = free_on_device,
                          .upload_first = upload_first,
                          .upload_again = upload_again,
                          .download = download,
                          .discard = discard,
                          .check_and_rewrite = check_and_rewrite};
