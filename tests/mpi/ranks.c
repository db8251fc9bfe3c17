/* The cases for libdevsym_mpi. Every rank runs each of them; tests/mpi/mpi.sh starts the ranks.
 * Compiled as C for the host back end, and by nvcc for CUDA. */
#include "snapshot/world.h"

#include <devsym/kernel.h>
#include <devsym/mpi.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif
#include "base/fault.h"
#ifdef __cplusplus
}
#endif

#define REQUIRE(condition)                                                                     \
    do {                                                                                       \
        if (!(condition)) {                                                                    \
            fprintf(stderr, "rank %d, line %d: %s is false; last error: %s\n", rank, __LINE__, \
                    #condition, devsym_error_message());                                       \
            MPI_Abort(MPI_COMM_WORLD, 1);                                                      \
            abort();                                                                           \
        }                                                                                      \
    } while (0)
#define OK(call) REQUIRE((call) == DEVSYM_OK)
#define FAILS(call, status, text) \
    REQUIRE((call) == (status) && strstr(devsym_error_message(), text))

enum {
    TAG = 7,
    MANY_ROWS = 50000
};

DEVSYM_GLOBAL(world_series, numbers);

static int rank, size;
static devsym_registry *registry;
static world_series host_numbers;

DEVSYM_KERNEL(add_index, size_t i) {
    numbers.data[i] += (double)i;
}

/* Leaves first, first + 1, ... on the device only. */
static void upload_numbers(int32_t count, double first) {
    host_numbers.count = count;
    host_numbers.data = (double *)world_allocate(count, sizeof(double));
    for (int32_t i = 0; i < count; i++) {
        host_numbers.data[i] = first;
    }
    OK(devsym_upload(registry, "numbers"));
    free(host_numbers.data);
    DEVSYM_LAUNCH(add_index, count);
}

static void register_numbers(void) {
    OK(devsym_register(registry, "numbers", DEVSYM_TYPE_OF(world_series), &host_numbers));
}

static bool has_numbers(int32_t count, double first) {
    void *copy = NULL;
    OK(devsym_download_copy(registry, "numbers", &copy));
    const world_series *series = (const world_series *)copy;
    bool is_right = series->count == count;
    for (int32_t i = 0; is_right && i < count; i++) {
        is_right = series->data[i] == first + i;
    }
    devsym_free_copy(copy);
    return is_right;
}

static devsym_status broadcast(int root) {
    return devsym_mpi_broadcast(registry, NULL, 0, root, MPI_COMM_WORLD);
}

static void broadcasts_every_shape_from_each_rank(void) {
    world_host *host = world_create(MANY_ROWS + rank);
    OK(world_register(registry, &host->whole, &host->visitor));
    for (int root = 0; root < size; root++) {
        if (rank == root) {
            OK(devsym_upload_all(registry));
        }
        OK(broadcast(root));
        void *copy = NULL;
        OK(devsym_download_copy(registry, "world", &copy));
        REQUIRE(strcmp(world_fault((const world *)copy, MANY_ROWS + root), "") == 0);
        devsym_free_copy(copy);
    }
    world_destroy(host);
}

static void passes_a_global_along_the_ranks(void) {
    const char *name = "numbers";
    const int32_t count = 3 << 20;
    register_numbers();
    if (rank == 0) {
        upload_numbers(count, 5);
    } else {
        OK(devsym_mpi_receive(registry, &name, 1, rank - 1, TAG, MPI_COMM_WORLD));
    }
    if (rank + 1 < size) {
        OK(devsym_mpi_send(registry, &name, 1, rank + 1, TAG, MPI_COMM_WORLD));
    }
    REQUIRE(has_numbers(count, 5));
}

static void broadcasts_within_a_part_of_the_world(void) {
    MPI_Comm pair;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, -rank, &pair);
    register_numbers();
    upload_numbers(10, rank);
    OK(devsym_mpi_broadcast(registry, NULL, 0, 0, pair));
    REQUIRE(has_numbers(10, rank | 1));
    MPI_Comm_free(&pair);
}

static void reports_one_ranks_mistake_on_all(void) {
    const int last = size - 1;
    register_numbers();
    FAILS(broadcast(0), DEVSYM_ERROR_STATE, "rank 0: save \"numbers\"");
    upload_numbers(1 << 20, rank);
    FAILS(devsym_mpi_broadcast(rank == 1 ? NULL : registry, NULL, 0, 0, MPI_COMM_WORLD),
          DEVSYM_ERROR_ARGUMENT, "rank 1: restore");
    FAILS(broadcast(rank), DEVSYM_ERROR_ARGUMENT, "disagree");
    FAILS(broadcast(rank == last ? size : 0), DEVSYM_ERROR_ARGUMENT, "the root is no rank");
    world_host *host = world_create(1);
    OK(devsym_register_object(registry, "other",
                              rank == last ? DEVSYM_TYPE_OF(world) : DEVSYM_TYPE_OF(world_visitor),
                              rank == last ? (void *)&host->whole : (void *)&host->visitor));
    OK(devsym_upload(registry, "other"));
    FAILS(broadcast(0), DEVSYM_ERROR_TYPE, "restore \"other\": its type is world here");
    OK(devsym_release(registry, "other"));
    world_destroy(host);
    REQUIRE(has_numbers(1 << 20, rank));
    OK(broadcast(0));
    REQUIRE(has_numbers(1 << 20, 0));
}

static void reports_a_pairs_mistake_on_both(void) {
    const int peer = rank ^ 1;
    const char *wrong = "nubmers";
    register_numbers();
    upload_numbers(1 << 20, rank);
    FAILS(devsym_mpi_send(registry, NULL, 0, peer, TAG, MPI_COMM_WORLD), DEVSYM_ERROR_ARGUMENT,
          "disagree");
    FAILS(devsym_mpi_receive(registry, NULL, 0, peer, TAG, MPI_COMM_WORLD), DEVSYM_ERROR_ARGUMENT,
          "disagree");
    FAILS(rank < peer ? devsym_mpi_send(registry, NULL, 0, peer, TAG, MPI_COMM_WORLD)
                      : devsym_mpi_receive(registry, &wrong, 1, peer, TAG, MPI_COMM_WORLD),
          DEVSYM_ERROR_NOT_FOUND, "restore \"nubmers\"");
    FAILS(devsym_mpi_send(registry, NULL, 0, rank, TAG, MPI_COMM_WORLD), DEVSYM_ERROR_ARGUMENT,
          "another rank");
    FAILS(devsym_mpi_receive(registry, NULL, 0, peer, MPI_ANY_TAG, MPI_COMM_WORLD),
          DEVSYM_ERROR_ARGUMENT, "tag");
    FAILS(devsym_mpi_broadcast(registry, NULL, 0, 0, MPI_COMM_NULL), DEVSYM_ERROR_ARGUMENT,
          "MPI_COMM_NULL");
    REQUIRE(has_numbers(1 << 20, rank));
}

static int operations_left;

static bool fail_in_turn(devsym__fault_kind kind) {
    return kind != DEVSYM__FAULT_THREAD_START && operations_left-- == 0;
}

/* Fails each allocation and copy in turn, on the root and then on a receiver. */
static void survives_a_fault_at_every_step(void) {
    const int32_t count = 100000;
    register_numbers();
    for (int victim = 0; victim < 2; victim++) {
        int failures = 0;
        for (int turn = 0, left = -1; left < 0; turn++) {
            upload_numbers(count, rank);
            operations_left = turn;
            devsym__fault_hook = rank == victim ? fail_in_turn : NULL;
            const int status = (int)broadcast(0);
            devsym__fault_hook = NULL;
            int victims[2] = {status, operations_left};
            MPI_Bcast(victims, 2, MPI_INT, victim, MPI_COMM_WORLD);
            left = victims[1];
            REQUIRE(status == victims[0]);
            failures += status != DEVSYM_OK;
            /* Only a device that fails in the very last step can leave the ranks apart. */
            if (status != DEVSYM_ERROR_DEVICE) {
                REQUIRE(has_numbers(count, status == DEVSYM_OK ? 0 : rank));
            }
        }
        REQUIRE(failures > 5);
    }
}

static void agrees_and_deals_out_devices(void) {
    OK(devsym_mpi_agree(DEVSYM_OK, MPI_COMM_WORLD));
    const devsym_status own = rank > 0 ? devsym_upload(registry, "absent") : DEVSYM_OK;
    FAILS(devsym_mpi_agree(own, MPI_COMM_WORLD), DEVSYM_ERROR_NOT_FOUND,
          "rank 1: upload \"absent\"");
    int device = -1;
    OK(devsym_mpi_choose_device(MPI_COMM_WORLD, 3, &device));
    REQUIRE(device == rank % 3);
    FAILS(devsym_mpi_choose_device(MPI_COMM_WORLD, rank != 1, &device), DEVSYM_ERROR_NO_DEVICE,
          "rank 1");
}

/* Scratch, so that the ranks need no host copy of it. */
typedef struct {
    uint64_t *words;
    int64_t count;
    uint32_t wrong_words;
} expanse;

DEVSYM_TYPE(expanse, e) {
    DEVSYM_ARRAY(e->words, e->count, DEVSYM_SCRATCH);
}

DEVSYM_GLOBAL(expanse, vast);

DEVSYM_KERNEL(number_words, size_t i) {
    vast.words[i] = i;
}

DEVSYM_KERNEL(check_and_clear_words, size_t i) {
    if (vast.words[i] != i) {
        vast.wrong_words = 1;
    }
    vast.words[i] = 0;
}

static void require_vast(int64_t count) {
    DEVSYM_LAUNCH(check_and_clear_words, count);
    void *copy = NULL;
    OK(devsym_download_copy(registry, "vast", &copy));
    REQUIRE(((expanse *)copy)->count == count && ((expanse *)copy)->wrong_words == 0);
    devsym_free_copy(copy);
}

static void moves_more_than_2_gib(void) {
    const int64_t count = ((int64_t)1 << 28) + 12345;
    expanse host = {NULL, count, 0};
    OK(devsym_register(registry, "vast", DEVSYM_TYPE_OF(expanse), &host));
    if (rank == 0) {
        OK(devsym_upload_all(registry));
        DEVSYM_LAUNCH(number_words, count);
    }
    OK(broadcast(0));
    if (rank == 0) {
        OK(devsym_release(registry, "vast"));
        OK(devsym_register(registry, "vast", DEVSYM_TYPE_OF(expanse), &host));
        OK(devsym_mpi_receive(registry, NULL, 0, 1, TAG, MPI_COMM_WORLD));
    } else if (rank == 1) {
        OK(devsym_mpi_send(registry, NULL, 0, 0, TAG, MPI_COMM_WORLD));
    }
    require_vast(count);
}

static void run(const char *name, void (*test)(void)) {
    OK(devsym_open(&registry, NULL));
    test();
    OK(devsym_close(registry));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        printf("passed: %s\n", name);
    }
}
#define RUN(test) run(#test, test)

/* Needs an even number of ranks. With any argument, runs only the case that takes gigabytes. */
int main(int argc, char **argv) {
    FAILS(broadcast(0), DEVSYM_ERROR_STATE, "MPI_Init");
    int thread_level = MPI_THREAD_SINGLE;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &thread_level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    REQUIRE(size % 2 == 0 && thread_level >= MPI_THREAD_FUNNELED);
    if (argc > 1) {
        RUN(moves_more_than_2_gib);
    } else {
        RUN(broadcasts_every_shape_from_each_rank);
        RUN(passes_a_global_along_the_ranks);
        RUN(broadcasts_within_a_part_of_the_world);
        RUN(reports_one_ranks_mistake_on_all);
        RUN(reports_a_pairs_mistake_on_both);
        RUN(survives_a_fault_at_every_step);
        RUN(agrees_and_deals_out_devices);
    }
    MPI_Finalize();
    return 0;
}
