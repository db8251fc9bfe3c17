/* One rank's block of rows, with a halo of its neighbours' rows above and below. */
#ifndef HEAT_MPI_BLOCK_H
#define HEAT_MPI_BLOCK_H

#include "heat/field.h"
#include "heat/options.h"

typedef struct heat_block {
    heat_field *field;
    int rank, rank_count;
    int64_t first_row, last_row; /* its own */
    int64_t halo_rows;           /* and so the steps between two exchanges */
} heat_block;

/* Uploaded, with the model's sine mode. There must be a row for each rank. */
heat_block heat_block_create(devsym_registry *registry, const heat_options *options, int rank,
                             int rank_count);

/* Collective. */
void heat_block_advance(heat_block *block, const heat_options *options);

/* Collective. On rank 0, returns a field whose host cells are everyone's rows; elsewhere NULL. It
 * destroys the block. */
heat_field *heat_block_gather(heat_block *block, const heat_options *options);

#endif
