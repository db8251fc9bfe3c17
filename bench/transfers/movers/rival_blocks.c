/* The deep copy that a user writes, with two ways to allocate and copy:
 * - hand: cudaMalloc and cudaMemcpy for each block, cudaMemcpyToSymbol for each struct.
 * - batch: one allocation from a pool that keeps its memory, and one cudaMemcpyBatchAsync with an
 *   entry for each block and struct.
 * Both get their host-side tables ready-made, outside the timing, and need not walk a graph to
 * find its nodes. */
#include "transfers/movers/mover.h"

#include <cuda_runtime_api.h>
#include <string.h>

/* Besides its blocks, a ragged array has a table of pointers and one of lengths. Strings have the
 * first only. */
enum {
    TABLE_COUNT = 2,
    ARENA_ALIGNMENT = 16
};

/* The host's structs with device addresses in them. */
static struct {
    word_array arrays[MAX_ARRAYS];
    ragged table;
    string_table strings;
    void *first_node;
    char *nodes;
} mirror;

static void **device_blocks;
static size_t *block_sizes_bytes; /* the tables' too */
static size_t allocation_count;
static const global *globals;

static struct {
    bool is_used;
    cudaStream_t stream;
    cudaMemPool_t pool;
    char *arena;
    size_t arena_bytes, arena_used_bytes;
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

static void write_root(size_t index, const void *host, size_t size_bytes) {
    if (batch.is_used) {
        copy(batch.roots[index], host, size_bytes, cudaMemcpyHostToDevice);
    } else {
        CUDA(
            cudaMemcpyToSymbol(globals[index].symbol, host, size_bytes, 0, cudaMemcpyHostToDevice));
    }
}

static void read_root(size_t index, void *host, size_t size_bytes) {
    if (batch.is_used) {
        copy(host, batch.roots[index], size_bytes, cudaMemcpyDeviceToHost);
    } else {
        CUDA(cudaMemcpyFromSymbol(host, globals[index].symbol, size_bytes, 0,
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

static void upload_nodes(const workload *w) {
    const shape *s = &w->shape;
    for (size_t i = 0; i < s->block_count; i++) {
        void *node = memcpy(mirror.nodes + i * NODE_BYTES, w->blocks[i], NODE_BYTES);
        for (size_t edge = 0; edge < edge_count(s->kind); edge++) {
            const size_t target = edge_target(s->kind, s->block_count, i, edge);
            edges_of(node)[edge] = target == NO_NODE ? NULL : device_blocks[target];
        }
        copy(device_blocks[i], node, NODE_BYTES, cudaMemcpyHostToDevice);
    }
    mirror.first_node = device_blocks[0];
    write_root(0, &mirror.first_node, sizeof mirror.first_node);
}

static void upload_again(workload *w) {
    const size_t count = w->shape.block_count;
    const enum cudaMemcpyKind up = cudaMemcpyHostToDevice;
    for (size_t i = 0; i < count && !is_graph(w->shape.kind); i++) {
        copy(device_blocks[i], w->blocks[i], block_sizes_bytes[i], up);
    }
    switch (w->shape.kind) {
    case SHAPE_ARRAYS:
    case SHAPE_CONSTANTS:
        for (size_t i = 0; i < count; i++) {
            mirror.arrays[i] = (word_array){device_blocks[i], w->arrays[i].count};
            write_root(i, &mirror.arrays[i], sizeof(word_array));
        }
        break;
    case SHAPE_ROWS:
        mirror.table = (ragged){w->table.rows, device_blocks[count + 1], device_blocks[count]};
        copy(mirror.table.length, w->table.length, count * sizeof(int), up);
        copy(mirror.table.row, device_blocks, count * sizeof(void *), up);
        write_root(0, &mirror.table, sizeof(ragged));
        break;
    case SHAPE_STRINGS:
        mirror.strings = (string_table){w->strings.count, device_blocks[count]};
        copy(mirror.strings.text, device_blocks, count * sizeof(void *), up);
        write_root(0, &mirror.strings, sizeof(string_table));
        break;
    default:
        upload_nodes(w);
    }
    complete(up);
}

static void upload_first(workload *w) {
    if (batch.is_used) {
        void *arena;
        CUDA(cudaMallocFromPoolAsync(&arena, batch.arena_bytes, batch.pool, batch.stream));
        batch.arena = arena;
        batch.arena_used_bytes = 0;
    }
    for (size_t i = 0; i < allocation_count; i++) {
        device_blocks[i] = allocate(block_sizes_bytes[i]);
    }
    upload_again(w);
}

/* The host keeps its own pointers, so a node's are not fetched. */
static void download(workload *w) {
    const size_t count = w->shape.block_count;
    const size_t edge_bytes = edge_count(w->shape.kind) * sizeof(void *);
    const enum cudaMemcpyKind down = cudaMemcpyDeviceToHost;
    for (size_t i = 0; i < count; i++) {
        copy((char *)w->blocks[i] + edge_bytes, (char *)device_blocks[i] + edge_bytes,
             block_sizes_bytes[i] - edge_bytes, down);
    }
    switch (w->shape.kind) {
    case SHAPE_ARRAYS:
    case SHAPE_CONSTANTS:
        for (size_t i = 0; i < count; i++) {
            read_root(i, &mirror.arrays[i], sizeof(word_array));
        }
        complete(down);
        for (size_t i = 0; i < count; i++) {
            w->arrays[i].count = mirror.arrays[i].count;
        }
        break;
    case SHAPE_ROWS:
        read_root(0, &mirror.table, sizeof(ragged));
        copy(w->table.length, device_blocks[count + 1], count * sizeof(int), down);
        complete(down);
        w->table.rows = mirror.table.rows;
        break;
    case SHAPE_STRINGS:
        read_root(0, &mirror.strings, sizeof(string_table));
        complete(down);
        w->strings.count = mirror.strings.count;
        break;
    default:
        read_root(0, &mirror.first_node, sizeof mirror.first_node);
        complete(down);
    }
}

/* ---- Setting up and clearing away ----------------------------------------------------------- */

/* So that no timed run pays for the table's page faults. */
static void *allocate_touched(size_t size_bytes) {
    return memset(allocate_or_fail(size_bytes), 1, size_bytes);
}

static void begin_hand(workload *w) {
    const shape *s = &w->shape;
    const size_t count = s->block_count;
    batch.is_used = false;
    globals = current_globals_of(s);
    device_blocks = allocate_touched((count + TABLE_COUNT) * sizeof *device_blocks);
    mirror.nodes = allocate_touched(is_graph(s->kind) ? count * NODE_BYTES : 1);
    block_sizes_bytes = allocate_or_fail((count + TABLE_COUNT) * sizeof *block_sizes_bytes);
    for (size_t i = 0; i < count; i++) {
        block_sizes_bytes[i] = s->kind == SHAPE_STRINGS ? strlen(w->blocks[i]) + 1 : s->block_bytes;
    }
    block_sizes_bytes[count] = count * sizeof(void *);
    block_sizes_bytes[count + 1] = count * sizeof(int);
    allocation_count = count + (s->kind == SHAPE_ROWS ? TABLE_COUNT : s->kind == SHAPE_STRINGS);
}

static void end_hand(workload *w) {
    (void)w;
    free(block_sizes_bytes);
    free(mirror.nodes);
    free(device_blocks);
}

static void discard_hand(workload *w) {
    (void)w;
    for (size_t i = 0; i < allocation_count; i++) {
        CUDA(cudaFree(device_blocks[i]));
    }
}

static void begin_batch(workload *w) {
    begin_hand(w);
    const size_t entry_count = allocation_count + root_count(&w->shape);
    batch.is_used = true;
    batch.targets = allocate_touched(entry_count * sizeof *batch.targets);
    batch.sources = allocate_touched(entry_count * sizeof *batch.sources);
    batch.sizes_bytes = allocate_touched(entry_count * sizeof *batch.sizes_bytes);
    batch.arena_bytes = 0;
    for (size_t i = 0; i < allocation_count; i++) {
        batch.arena_bytes += aligned(block_sizes_bytes[i]);
    }
}

static void end_batch(workload *w) {
    free(batch.sizes_bytes);
    free(batch.sources);
    free(batch.targets);
    end_hand(w);
}

static void open_batch(workload *w) {
    for (size_t i = 0; i < root_count(&w->shape); i++) {
        CUDA(cudaGetSymbolAddress(&batch.roots[i], globals[i].symbol));
    }
    uint64_t kept_bytes = UINT64_MAX;
    CUDA(cudaDeviceGetDefaultMemPool(&batch.pool, 0));
    CUDA(cudaMemPoolSetAttribute(batch.pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
    CUDA(cudaStreamCreateWithFlags(&batch.stream, cudaStreamNonBlocking));
}

static void close_batch(workload *w) {
    (void)w;
    CUDA(cudaStreamDestroy(batch.stream));
    CUDA(cudaMemPoolTrimTo(batch.pool, 0));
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
    return check_globals(w, next_key,
                         (device_access){globals, current_read_constants, locate_node});
}

#define RIVAL(way)                                                                         \
    .name = #way, .is_slow = true, .globals_of = current_globals_of, .begin = begin_##way, \
    .end = end_##way, .upload_first = upload_first, .upload_again = upload_again,          \
    .download = download, .discard = discard_##way, .check_and_rewrite = check_and_rewrite

const mover hand_mover = {RIVAL(hand)};
const mover batch_mover = {RIVAL(batch), .open = open_batch, .close = close_batch};
