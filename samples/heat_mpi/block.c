#include "block.h"
#include "sample.h"

#include <devsym/mpi.h>

enum {
    MOST_HALO_ROWS = 8, /* what the tuned kernel takes in one pass */
    HALO_TAG = 1,
    BLOCK_TAG = 2
};

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t first_row_of(const heat_model *model, int rank, int rank_count) {
    return 1 + model->size * rank / rank_count;
}

heat_block heat_block_create(devsym_registry *registry, const heat_options *options, int rank,
                             int rank_count) {
    const heat_model *model = &options->model;
    heat_block block = {.rank = rank,
                        .rank_count = rank_count,
                        .first_row = first_row_of(model, rank, rank_count),
                        .last_row = first_row_of(model, rank + 1, rank_count) - 1,
                        .halo_rows = smaller(MOST_HALO_ROWS, model->size / rank_count)};
    const int64_t top = rank == 0 ? 0 : block.first_row - block.halo_rows;
    const int64_t bottom = block.last_row + (rank == rank_count - 1 ? 1 : block.halo_rows);
    block.field = heat_field_create(registry, options->precision, top, bottom, model->size);
    heat_field_set_mode(block.field, model);
    heat_field_upload(block.field);
    return block;
}

/* The host's memory for a row of the latest temperatures. */
static char *row_of(const heat_field *field, int64_t row) {
    return field->precision == HEAT_FLOAT ? (char *)&DEVSYM_GRID_AT(field->out_f32, row, 0)
                                          : (char *)&DEVSYM_GRID_AT(field->out_f64, row, 0);
}

static size_t halo_bytes_of(const heat_block *block) {
    const devsym_shape *shape = &block->field->shape;
    const int64_t cells = (block->halo_rows - 1) * shape->stride[0] + shape->extent[1];
    return (size_t)cells * (block->field->precision == HEAT_FLOAT ? sizeof(float) : sizeof(double));
}

/* Sends rows to one neighbour while receiving from the other. Only those rows leave the device. */
static void shift(heat_block *block, int64_t sent_row, int to, int64_t received_row, int from) {
    heat_field *field = block->field;
    const size_t halo_bytes = halo_bytes_of(block);
    const bool sends = to >= 0 && to < block->rank_count;
    const bool receives = from >= 0 && from < block->rank_count;
    char *sent = sends ? row_of(field, sent_row) : NULL;
    char *received = receives ? row_of(field, received_row) : NULL;
    if (sends) {
        CHECK(devsym_download_range(field->registry, field->out_name, sent, halo_bytes));
    }
    MPI_Sendrecv(sent, sends ? (int)halo_bytes : 0, MPI_BYTE, sends ? to : MPI_PROC_NULL, HALO_TAG,
                 received, receives ? (int)halo_bytes : 0, MPI_BYTE,
                 receives ? from : MPI_PROC_NULL, HALO_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (receives) {
        CHECK(devsym_upload_range(field->registry, field->out_name, received, halo_bytes));
    }
}

/* Each step spoils one more row of the halo, from the outside in, so the block's own rows stay
 * exact for as many steps as the halo has rows. */
void heat_block_advance(heat_block *block, const heat_options *options) {
    const int above = block->rank - 1, below = block->rank + 1;
    const int64_t halo_rows = block->halo_rows;
    for (int64_t done = 0; done < options->steps; done += halo_rows) {
        heat_field_advance(block->field, options->kernel, heat_weights_of(&options->model),
                           smaller(halo_rows, options->steps - done));
        shift(block, block->first_row, above, block->last_row + 1, below);
        shift(block, block->last_row + 1 - halo_rows, below, block->first_row - halo_rows, above);
    }
    heat_finish();
}

/* The grid in the `out` global carries its own bounds, so it can come from any rank. */
static void take_rows(heat_field *whole, int64_t first_row, int64_t last_row) {
    void *copy;
    CHECK(devsym_download_copy(whole->registry, whole->out_name, &copy));
    for (int64_t row = first_row; row <= last_row; row++) {
        for (int64_t column = 0; column < whole->shape.extent[1]; column++) {
            heat_field_set(whole, row, column,
                           whole->precision == HEAT_FLOAT
                               ? DEVSYM_GRID_AT(*(devsym_grid_f32 *)copy, row, column)
                               : DEVSYM_GRID_AT(*(devsym_grid_f64 *)copy, row, column));
        }
    }
    devsym_free_copy(copy);
}

heat_field *heat_block_gather(heat_block *block, const heat_options *options) {
    const heat_model *model = &options->model;
    devsym_registry *registry = block->field->registry;
    const char *name = block->field->out_name;
    if (block->rank > 0) {
        CHECK(devsym_mpi_send(registry, &name, 1, 0, BLOCK_TAG, MPI_COMM_WORLD));
        heat_field_destroy(block->field);
        return NULL;
    }
    /* The whole field takes over the globals, so rank 0's block waits in a snapshot. */
    void *own_block;
    size_t own_bytes;
    CHECK(devsym_save_buffer(registry, &name, 1, &own_block, &own_bytes, NULL));
    heat_field_destroy(block->field);
    heat_field *whole =
        heat_field_create(registry, options->precision, 0, model->size + 1, model->size);
    for (int rank = 0; rank < block->rank_count; rank++) {
        CHECK(rank == 0 ? devsym_restore_buffer(registry, &name, 1, own_block, own_bytes, NULL)
                        : devsym_mpi_receive(registry, &name, 1, rank, BLOCK_TAG, MPI_COMM_WORLD));
        take_rows(whole, first_row_of(model, rank, block->rank_count),
                  first_row_of(model, rank + 1, block->rank_count) - 1);
    }
    free(own_block);
    return whole;
}
