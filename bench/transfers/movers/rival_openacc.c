/* GCC's OpenACC runtime as a rival. It is a program of its own, because it makes its own CUDA
 * context; `transfers` runs it. It knows arrays, rows and lists. The structs are mapped, not named
 * globals. */
#include "transfers/movers/mover.h"

#include <dlfcn.h>
#include <openacc.h>
#include <string.h>
#include <unistd.h>

/* The driver's cuStreamSynchronize. The runtime copies in the legacy stream of its own context. */
static int (*synchronize_stream)(void *stream);

/* A copy from pageable memory may return before it has arrived, and acc_wait does not cover it. */
static void wait_for_copies(void) {
    if (synchronize_stream(NULL) != 0) {
        fail("cannot wait for OpenACC's copies");
    }
}

static void copy_in_and_attach(void *pointer_field, size_t size_bytes) {
    acc_copyin(*(void **)pointer_field, size_bytes);
    acc_attach(pointer_field);
}

static void upload_first(workload *w) {
    const size_t count = w->shape.block_count, block_bytes = w->shape.block_bytes;
    switch (w->shape.kind) {
    case SHAPE_ARRAYS:
        for (size_t i = 0; i < count; i++) {
            acc_copyin(&w->arrays[i], sizeof(word_array));
            copy_in_and_attach(&w->arrays[i].data, block_bytes);
        }
        break;
    case SHAPE_ROWS:
        acc_copyin(&w->table, sizeof w->table);
        copy_in_and_attach(&w->table.length, count * sizeof(int));
        copy_in_and_attach(&w->table.row, count * sizeof(uint32_t *));
        for (size_t i = 0; i < count; i++) {
            copy_in_and_attach(&w->table.row[i], block_bytes);
        }
        break;
    default:
        acc_copyin(&w->first_node, sizeof w->first_node);
        for (void **edge = &w->first_node; *edge; edge = edges_of(*edge)) {
            copy_in_and_attach(edge, sizeof(list_node));
        }
        break;
    }
    wait_for_copies();
}

/* Every field but the attached pointers, which this runtime would copy piece by piece. */
static void update(workload *w, void (*move)(void *, size_t)) {
    const size_t count = w->shape.block_count, block_bytes = w->shape.block_bytes;
    switch (w->shape.kind) {
    case SHAPE_ARRAYS:
        for (size_t i = 0; i < count; i++) {
            move(&w->arrays[i].count, sizeof w->arrays[i].count);
            move(w->arrays[i].data, block_bytes);
        }
        break;
    case SHAPE_ROWS:
        move(&w->table.rows, sizeof w->table.rows);
        move(w->table.length, count * sizeof(int));
        for (size_t i = 0; i < count; i++) {
            move(w->table.row[i], block_bytes);
        }
        break;
    default:
        for (list_node *node = w->first_node; node; node = node->next) {
            move(node->words, sizeof node->words);
        }
        break;
    }
}

static void upload_again(workload *w) {
    update(w, acc_update_device);
    wait_for_copies();
}

static void download(workload *w) {
    update(w, acc_update_self);
}

/* Deleting a struct drops its attachments. */
static void discard(workload *w) {
    const size_t count = w->shape.block_count;
    if (w->shape.kind == SHAPE_ROWS) {
        acc_delete(&w->table, sizeof w->table);
        acc_delete(w->table.row, count * sizeof(uint32_t *));
        acc_delete(w->table.length, count * sizeof(int));
    } else if (w->shape.kind == SHAPE_LIST) {
        acc_delete(&w->first_node, sizeof w->first_node);
    }
    for (size_t i = 0; i < count; i++) {
        if (w->shape.kind == SHAPE_ARRAYS) {
            acc_delete(&w->arrays[i], sizeof(word_array));
        }
        acc_delete(w->blocks[i], w->shape.block_bytes);
    }
}

/* Gangs take turns to add up a reduction, so small work should not start many. */
static int gang_count(long work) {
    return work < 1000000 ? (int)(work / 1000) + 1 : 1000;
}

/* The three kernels return how many words had the `expected` key, and give them the `next`. */

static long check_array(word_array *array, size_t block, long count, uint32_t expected,
                        uint32_t next) {
    const int gangs = gang_count(count);
    long right = 0;
#pragma acc parallel loop gang vector num_gangs(gangs) deviceptr(array) reduction(+ : right)
    for (long i = 0; i < count; i++) {
        right += array->count == (size_t)count && array->data[i] == WORD_AT(expected, block, i);
        array->data[i] = WORD_AT(next, block, i);
    }
    return right;
}

static long check_rows(ragged *table, long rows, uint32_t expected, uint32_t next) {
    const int gangs = gang_count(rows);
    long right = 0;
#pragma acc parallel loop gang vector num_gangs(gangs) deviceptr(table) reduction(+ : right)
    for (long row = 0; row < rows; row++) {
        for (int i = 0; i < table->length[row]; i++) {
            right += table->rows == rows && table->row[row][i] == WORD_AT(expected, row, i);
            table->row[row][i] = WORD_AT(next, row, i);
        }
    }
    return right;
}

static long check_list(list_root *list, uint32_t expected, uint32_t next) {
    long right = 0;
#pragma acc parallel num_gangs(1) deviceptr(list) copy(right)
    {
        long block = 0, seen = 0;
        for (list_node *node = list->first; node; node = node->next, block++) {
            for (int i = 0; i < (int)COUNT_OF(node->words); i++) {
                seen += node->words[i] == WORD_AT(expected, block, i);
                node->words[i] = WORD_AT(next, block, i);
            }
        }
        right = seen;
    }
    return right;
}

static bool check_and_rewrite(workload *w, uint32_t next_key) {
    const size_t count = w->shape.block_count;
    long right = 0;
    switch (w->shape.kind) {
    case SHAPE_ARRAYS:
        for (size_t i = 0; i < count; i++) {
            right += check_array(acc_deviceptr(&w->arrays[i]), i, (long)w->block_words,
                                 w->device_key, next_key);
        }
        break;
    case SHAPE_ROWS:
        right = check_rows(acc_deviceptr(&w->table), (long)count, w->device_key, next_key);
        break;
    default:
        right = check_list(acc_deviceptr(&w->first_node), w->device_key, next_key);
        break;
    }
    return (size_t)right == w->element_count;
}

/* Without its plugin or a GPU, the runtime quietly runs everything on the host. */
static bool runs_on_gpu(void) {
    int is_on_gpu = 0;
#pragma acc parallel num_gangs(1) copy(is_on_gpu)
    { is_on_gpu = __builtin_acc_on_device(acc_device_nvidia); }
    return is_on_gpu;
}

/* Like any other live allocation, the one here keeps CUDA from mapping new memory for every run. */
static void start_openacc(void) {
    if (synchronize_stream) {
        return;
    }
    if (!runs_on_gpu()) {
        printf("SKIPPED: OpenACC, because libgomp did not run a kernel on a GPU\n");
        _exit(EXIT_SUCCESS);
    }
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *function = driver ? dlsym(driver, "cuStreamSynchronize") : NULL;
    if (!function || !acc_malloc(1)) {
        fail("cannot use the CUDA driver beside OpenACC");
    }
    memcpy(&synchronize_stream, &function, sizeof function);
}

static void check_unmapped(workload *w) {
    if (acc_is_present(w->blocks[0], w->shape.block_bytes)) {
        fail("a block is still mapped, so later first uploads did not allocate it");
    }
}

static void measure(const shape *shapes, size_t count, bool is_series) {
    static const mover openacc = {.name = "openacc",
                                  .is_slow = true,
                                  .end = check_unmapped,
                                  .upload_first = upload_first,
                                  .upload_again = upload_again,
                                  .download = download,
                                  .discard = discard,
                                  .check_and_rewrite = check_and_rewrite};
    const contest alone = {shapes, count, {&openacc}, 3, is_series, start_openacc, NULL};
    run_contests(&alone, 1);
}

static void measure_table(void) {
    measure(table_shapes, TABLE_SHAPE_COUNT, false);
}

static void measure_sweep(void) {
    measure(sweep_shapes, SWEEP_SHAPE_COUNT, true);
}

int main(int argc, char **argv) {
    static const section sections[] = {{"openacc_table", measure_table},
                                       {"openacc_sweep", measure_sweep}};
    parse_options(argc, argv, sections, COUNT_OF(sections));
    settings.movers = NULL; /* `transfers` has chosen this one already */
    return run_sections(sections, COUNT_OF(sections));
}
