/* The deep copy that a user writes, with two ways to allocate and copy:
 * - hand: cudaMalloc and cudaMemcpy for each block, cudaMemcpyToSymbol for each struct.
 * - batch: one allocation from a pool that keeps its memory, and one cudaMemcpyBatchAsync with an
 *   entry for each block and struct.
 * Both get their host-side tables ready-made, outside the timing. */
#include "transfers/movers/mover.h"

#include <cuda_runtime_api.h>

/* Besides its blocks, a ragged array has a table of lengths and one of pointers. */
enum {
    TABLE_COUNT = 2,
    ARENA_ALIGNMENT = 16
};

/* The host's structs with device addresses in them. */
static struct {
    word_array arrays[MAX_ARRAYS];
    ragged table;
    linked_list list;
    list_node *nodes;
} mirror;

static void **device_blocks;

/* Like any other live allocation, this keeps cudaMalloc from mapping new memory for every run. */
static void *earlier_allocation;

static struct {
    bool is_used;
    cudaStream_t stream;
    cudaMemPool_t pool;
    char *arena;
    size_t arena_used_bytes;
    void *roots[MAX_ARRAYS];
    void **targets;
    const void **sources;
    size_t *sizes_bytes;
    size_t count;
} batch;

/* ---- The two ways --------------------------------------------------------------------------- */

static size_t aligned(size_t size_bytes) {
    return (size_bytes + ARENA_ALIGNMENT - 1) / ARENA_ALIGNMENT * ARENA_ALIGNMENT;
}

static void *allocate(size_t size_bytes) {
    void *device;
    if (batch.is_used) {
        device = batch.arena + batch.arena_used_bytes;
        batch.arena_used_bytes += aligned(size_bytes);
    } else {
        CUDA(cudaMalloc(&device, size_bytes));
    }
    return device;
}

static void copy(void *target, const void *source, size_t size_bytes, enum cudaMemcpyKind kind) {
    if (batch.is_used) {
        batch.targets[batch.count] = target;
        batch.sources[batch.count] = source;
        batch.sizes_bytes[batch.count++] = size_bytes;
    } else {
        CUDA(cudaMemcpy(target, source, size_bytes, kind));
    }
}

static void write_root(const workload *w, size_t index, const void *host, size_t size_bytes) {
    if (batch.is_used) {
        copy(batch.roots[index], host, size_bytes, cudaMemcpyHostToDevice);
    } else {
        CUDA(cudaMemcpyToSymbol(root_symbol(w->shape.kind, index), host, size_bytes, 0,
                                cudaMemcpyHostToDevice));
    }
}

static void read_root(const workload *w, size_t index, void *host, size_t size_bytes) {
    if (batch.is_used) {
        copy(host, batch.roots[index], size_bytes, cudaMemcpyDeviceToHost);
    } else {
        CUDA(cudaMemcpyFromSymbol(host, root_symbol(w->shape.kind, index), size_bytes, 0,
                                  cudaMemcpyDeviceToHost));
    }
}

static void complete(enum cudaMemcpyKind kind) {
    const bool is_upload = kind == cudaMemcpyHostToDevice;
    if (batch.is_used) {
        /* CUDA's documentation suggests "any order" for sources from malloc. */
        struct cudaMemcpyAttributes attributes = {.srcAccessOrder =
                                                      is_upload ? cudaMemcpySrcAccessOrderAny
                                                                : cudaMemcpySrcAccessOrderStream};
        size_t first_entry = 0;
        CUDA(cudaMemcpyBatchAsync(batch.targets, batch.sources, batch.sizes_bytes, batch.count,
                                  &attributes, &first_entry, 1, batch.stream));
        CUDA(cudaStreamSynchronize(batch.stream));
        batch.count = 0;
    } else if (is_upload) {
        /* An upload from pageable memory may return before it has arrived. */
        CUDA(cudaStreamSynchronize(cudaStreamLegacy));
    }
}

/* ---- The deep copy -------------------------------------------------------------------------- */

static void upload_again(workload *w) {
    const size_t count = w->shape.block_count, block_bytes = w->shape.block_bytes;
    const enum cudaMemcpyKind up = cudaMemcpyHostToDevice;
    switch (w->shape.kind) {
    case SHAPE_ARRAYS:
        for (size_t i = 0; i < count; i++) {
            copy(device_blocks[i], w->arrays[i].data, block_bytes, up);
            mirror.arrays[i] = (word_array){device_blocks[i], w->arrays[i].count};
            write_root(w, i, &mirror.arrays[i], sizeof(word_array));
        }
        break;
    case SHAPE_ROWS:
        for (size_t i = 0; i < count; i++) {
            copy(device_blocks[i], w->table.row[i], block_bytes, up);
        }
        mirror.table = (ragged){w->table.rows, device_blocks[count], device_blocks[count + 1]};
        copy(mirror.table.length, w->table.length, count * sizeof(int), up);
        copy(mirror.table.row, device_blocks, count * sizeof(void *), up);
        write_root(w, 0, &mirror.table, sizeof(ragged));
        break;
    case SHAPE_LIST: {
        size_t i = 0;
        for (const list_node *node = w->list.head; node; node = node->next, i++) {
            mirror.nodes[i] = *node;
            mirror.nodes[i].next = node->next ? device_blocks[i + 1] : NULL;
            copy(device_blocks[i], &mirror.nodes[i], sizeof *node, up);
        }
        mirror.list.head = device_blocks[0];
        write_root(w, 0, &mirror.list, sizeof(linked_list));
    } break;
    }
    complete(up);
}

static void upload_first(workload *w) {
    const size_t count = w->shape.block_count;
    const bool has_tables = w->shape.kind == SHAPE_ROWS;
    if (batch.is_used) {
        const size_t table_bytes = aligned(count * sizeof(int)) + count * sizeof(void *);
        void *arena;
        CUDA(cudaMallocFromPoolAsync(
            &arena, count * aligned(w->shape.block_bytes) + (has_tables ? table_bytes : 0),
            batch.pool, batch.stream));
        batch.arena = arena;
        batch.arena_used_bytes = 0;
    }
    for (size_t i = 0; i < count; i++) {
        device_blocks[i] = allocate(w->shape.block_bytes);
    }
    if (has_tables) {
        device_blocks[count] = allocate(count * sizeof(int));
        device_blocks[count + 1] = allocate(count * sizeof(void *));
    }
    upload_again(w);
}

static void download(workload *w) {
    const size_t count = w->shape.block_count, block_bytes = w->shape.block_bytes;
    const enum cudaMemcpyKind down = cudaMemcpyDeviceToHost;
    switch (w->shape.kind) {
    case SHAPE_ARRAYS:
        for (size_t i = 0; i < count; i++) {
            read_root(w, i, &mirror.arrays[i], sizeof(word_array));
            copy(w->arrays[i].data, device_blocks[i], block_bytes, down);
        }
        complete(down);
        for (size_t i = 0; i < count; i++) {
            w->arrays[i].count = mirror.arrays[i].count;
        }
        break;
    case SHAPE_ROWS:
        read_root(w, 0, &mirror.table, sizeof(ragged));
        copy(w->table.length, device_blocks[count], count * sizeof(int), down);
        for (size_t i = 0; i < count; i++) {
            copy(w->table.row[i], device_blocks[i], block_bytes, down);
        }
        complete(down);
        w->table.rows = mirror.table.rows;
        break;
    case SHAPE_LIST: {
        read_root(w, 0, &mirror.list, sizeof(linked_list));
        size_t i = 0;
        for (list_node *node = w->list.head; node; node = node->next, i++) {
            copy(node->words, (char *)device_blocks[i] + offsetof(list_node, words),
                 sizeof node->words, down);
        }
        complete(down);
    } break;
    }
}

/* ---- Setting up and clearing away ----------------------------------------------------------- */

static void begin_hand(workload *w) {
    const size_t count = w->shape.block_count;
    batch.is_used = false;
    device_blocks = allocate_or_fail((count + TABLE_COUNT) * sizeof *device_blocks);
    mirror.nodes = allocate_or_fail(count * sizeof *mirror.nodes);
    CUDA(cudaMalloc(&earlier_allocation, 1));
}

static void end_hand(workload *w) {
    (void)w;
    CUDA(cudaFree(earlier_allocation));
    free(mirror.nodes);
    free(device_blocks);
}

static void discard_hand(workload *w) {
    const size_t count = w->shape.block_count + (w->shape.kind == SHAPE_ROWS ? TABLE_COUNT : 0);
    for (size_t i = 0; i < count; i++) {
        CUDA(cudaFree(device_blocks[i]));
    }
}

static void begin_batch(workload *w) {
    begin_hand(w);
    const size_t root_count = w->shape.kind == SHAPE_ARRAYS ? w->shape.block_count : 1;
    const size_t entry_count = w->shape.block_count + TABLE_COUNT + root_count;
    batch.is_used = true;
    batch.targets = allocate_or_fail(entry_count * sizeof *batch.targets);
    batch.sources = allocate_or_fail(entry_count * sizeof *batch.sources);
    batch.sizes_bytes = allocate_or_fail(entry_count * sizeof *batch.sizes_bytes);
    for (size_t i = 0; i < root_count; i++) {
        CUDA(cudaGetSymbolAddress(&batch.roots[i], root_symbol(w->shape.kind, i)));
    }
    uint64_t kept_bytes = UINT64_MAX;
    CUDA(cudaDeviceGetDefaultMemPool(&batch.pool, 0));
    CUDA(cudaMemPoolSetAttribute(batch.pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
    CUDA(cudaStreamCreateWithFlags(&batch.stream, cudaStreamNonBlocking));
}

static void end_batch(workload *w) {
    CUDA(cudaStreamDestroy(batch.stream));
    CUDA(cudaMemPoolTrimTo(batch.pool, 0));
    free(batch.sizes_bytes);
    free(batch.sources);
    free(batch.targets);
    end_hand(w);
}

static void discard_batch(workload *w) {
    (void)w;
    CUDA(cudaFreeAsync(batch.arena, batch.stream));
    CUDA(cudaStreamSynchronize(batch.stream));
}

static void *locate_node(workload *w, size_t index) {
    (void)w;
    return device_blocks[index];
}

static bool check_and_rewrite(workload *w, uint32_t next_key) {
    return check_globals(w, next_key, locate_node);
}

#define RIVAL(way)                                                                        \
    {                                                                                     \
        .name = #way, .is_rival = true, .begin = begin_##way, .end = end_##way,           \
        .upload_first = upload_first, .upload_again = upload_again, .download = download, \
        .discard = discard_##way, .check_and_rewrite = check_and_rewrite                  \
    }

const mover hand_mover = RIVAL(hand), batch_mover = RIVAL(batch);
