/* The kernels. Each reads the read-only grid global heat_in_f32 and writes heat_out_f32, or their
 * _f64 forms. The two grids have one shape, with any lower bounds and a column stride of 1. The
 * outermost ring of cells is a boundary or a halo: it is read and never written. */
#ifndef HEAT_KERNELS_H
#define HEAT_KERNELS_H

#include "model.h"

#include <devsym/grid.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum heat_precision {
    HEAT_FLOAT,
    HEAT_DOUBLE,
    HEAT_PRECISION_COUNT
} heat_precision;

typedef enum heat_kernel {
    HEAT_PLAIN, /* one source for the host and the GPU */
    HEAT_TILED, /* a 16 x 16 tile in shared memory */
    HEAT_TUNED, /* several steps for each pass over memory */
    HEAT_KERNEL_COUNT
} heat_kernel;

/* The host back end has only the plain kernel. */
bool heat_has_kernel(heat_kernel kernel);

/* Launches one pass over grids of this shape in the default stream. Returns the number of steps
 * that it takes, from 1 to `most_steps`. The ring holds still during a pass, so a block of rows
 * needs a halo that is as many rows deep. */
int heat_launch(heat_kernel kernel, heat_precision precision, const devsym_shape *shape,
                heat_weights weights, int64_t most_steps);

/* Waits for the passes launched so far, and exits if one failed. */
void heat_finish(void);

#ifdef __cplusplus
}
#endif

#endif
