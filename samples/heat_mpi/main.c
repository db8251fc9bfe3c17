/* The heat sample with its rows split among MPI ranks. It takes heat's flags, and gives the same
 * bits. */
#include "block.h"
#include "device.h"
#include "heat/result.h"
#include "sample.h"

#include <inttypes.h>
#include <mpi.h>

static bool simulate(devsym_registry *registry, const heat_options *options, int rank,
                     int rank_count) {
    heat_block block = heat_block_create(registry, options, rank, rank_count);
    const double start_seconds = MPI_Wtime();
    heat_block_advance(&block, options);
    const double seconds = MPI_Wtime() - start_seconds;
    heat_field *whole = heat_block_gather(&block, options);
    if (!whole) {
        return true;
    }
    heat_print_heading(options);
    printf("  %d ranks with halos of %" PRId64 " rows took %.3f s\n", rank_count, block.halo_rows,
           seconds);
    const bool succeeded = heat_report(whole, options);
    heat_field_destroy(whole);
    return succeeded;
}

/* NULL if there is none. */
static const char *obstacle_to(const heat_options *options, int rank_count, int thread_level) {
    if (thread_level < MPI_THREAD_FUNNELED) {
        return "this MPI does not allow threads";
    }
    if (options->checkpoint_path || options->restart_path) {
        return "only heat takes --checkpoint and --restart";
    }
    return options->model.size < rank_count ? "--size must be at least the number of ranks" : NULL;
}

int main(int argc, char **argv) {
    const heat_options options = heat_parse_options(argc, argv);
    int rank, rank_count, thread_level;
    /* devsym and CUDA start threads of their own, which never call MPI. */
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &thread_level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    const char *obstacle = obstacle_to(&options, rank_count, thread_level);
    if (obstacle) {
        if (rank == 0) {
            fprintf(stderr, "heat_mpi: %s\n", obstacle);
        }
        MPI_Finalize();
        return 2;
    }
    heat_use_own_device();
    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));
    const bool succeeded = simulate(registry, &options, rank, rank_count);
    CHECK(devsym_close(registry));
    MPI_Finalize();
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
