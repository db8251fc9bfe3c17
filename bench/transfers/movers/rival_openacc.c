/* GCC's OpenACC runtime as a rival. It is a program of its own, because it makes its own CUDA
 * context; `transfers --include` reads its results. The structs are mapped, not named globals. */
#include "transfers/movers/mover.h"

#include <math.h>
#include <openacc.h>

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
    case SHAPE_LIST:
        acc_copyin(&w->list, sizeof w->list);
        for (list_node **link = &w->list.head; *link; link = &(*link)->next) {
            copy_in_and_attach(link, sizeof(list_node));
        }
        break;
    }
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
    case SHAPE_LIST:
        for (list_node *node = w->list.head; node; node = node->next) {
            move(node->words, sizeof node->words);
        }
        break;
    }
}

static void upload_again(workload *w) {
    update(w, acc_update_device);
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
        acc_delete(&w->list, sizeof w->list);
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

static long check_list(linked_list *list, uint32_t expected, uint32_t next) {
    long right = 0;
#pragma acc parallel num_gangs(1) deviceptr(list) copy(right)
    {
        long block = 0, seen = 0;
        for (list_node *node = list->head; node; node = node->next, block++) {
            for (int i = 0; i < NODE_WORDS; i++) {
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
    case SHAPE_LIST:
        right = check_list(acc_deviceptr(&w->list), w->device_key, next_key);
        break;
    }
    return (size_t)right == count * w->block_words;
}

/* Without its plugin or a GPU, the runtime quietly runs everything on the host. */
static bool runs_on_gpu(void) {
    int is_on_gpu = 0;
#pragma acc parallel num_gangs(1) copy(is_on_gpu)
    { is_on_gpu = __builtin_acc_on_device(acc_device_nvidia); }
    return is_on_gpu;
}

/* Like any other live allocation, this keeps CUDA from mapping new memory for every run. */
static void *earlier_allocation;

static void begin(workload *w) {
    (void)w;
    if (!runs_on_gpu()) {
        fail("OpenACC ran on the host");
    }
    earlier_allocation = acc_malloc(1);
}

static void end(workload *w) {
    acc_free(earlier_allocation);
    if (acc_is_present(w->blocks[0], w->shape.block_bytes)) {
        fail("a block is still mapped, so later first uploads did not allocate it");
    }
}

static void probe_job(size_t index) {
    (void)index;
    name_job("openacc");
    result_put(runs_on_gpu(), "openacc.ran_on_gpu");
}

static void measure(const shape *shapes, size_t count) {
    static const mover openacc = {.name = "openacc",
                                  .is_rival = true,
                                  .begin = begin,
                                  .end = end,
                                  .upload_first = upload_first,
                                  .upload_again = upload_again,
                                  .download = download,
                                  .discard = discard,
                                  .check_and_rewrite = check_and_rewrite};
    static const mover *const movers[] = {&openacc};
    if (isnan(result_get("openacc.ran_on_gpu"))) {
        run_jobs(probe_job, 1);
    }
    if (result_get("openacc.ran_on_gpu") == 1) {
        printf("OpenACC runs on the GPU.\n");
        measure_shapes(shapes, count, movers, 1);
    } else {
        printf("SKIPPED: OpenACC, because libgomp did not run a kernel on a GPU\n");
    }
}

static void measure_table(void) {
    measure(table_shapes, TABLE_SHAPE_COUNT);
}

static void measure_sweep(void) {
    measure(sweep_shapes, SWEEP_SHAPE_COUNT);
}

int main(int argc, char **argv) {
    static const section sections[] = {{"table", measure_table}, {"sweep", measure_sweep}};
    return run_sections(argc, argv, sections, COUNT_OF(sections));
}
