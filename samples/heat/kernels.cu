/* The globals and the plain kernel. This file compiles as CUDA C++, and as C for the host. */
#include "kernels.h"
#include "stencil.h"

#include <devsym/kernel.h>
#include <stdio.h>
#include <stdlib.h>

DEVSYM_GLOBAL(devsym_const_grid_f32, heat_in_f32);
DEVSYM_GLOBAL(devsym_grid_f32, heat_out_f32);
DEVSYM_GLOBAL(devsym_const_grid_f64, heat_in_f64);
DEVSYM_GLOBAL(devsym_grid_f64, heat_out_f64);

/* One step of one cell. C has no templates, so a macro defines it for each precision. */
#define PLAIN_KERNEL(name, real, in, out)                                                       \
    DEVSYM_KERNEL(name, size_t cell, real weight_x, real weight_y) {                            \
        const int64_t columns = in.shape.extent[1] - 2;                                         \
        const int64_t i = in.shape.lower[0] + 1 + (int64_t)cell / columns;                      \
        const int64_t j = in.shape.lower[1] + 1 + (int64_t)cell % columns;                      \
        const real u = DEVSYM_GRID_AT(in, i, j);                                                \
        const real left = DEVSYM_GRID_AT(in, i, j - 1), right = DEVSYM_GRID_AT(in, i, j + 1);   \
        const real up = DEVSYM_GRID_AT(in, i - 1, j), down = DEVSYM_GRID_AT(in, i + 1, j);      \
        DEVSYM_GRID_AT(out, i, j) = HEAT_STENCIL(u, left, right, up, down, weight_x, weight_y); \
    }

PLAIN_KERNEL(plain_f32, float, heat_in_f32, heat_out_f32)
PLAIN_KERNEL(plain_f64, double, heat_in_f64, heat_out_f64)

#ifdef __CUDACC__
/* How the templates below find the globals of their precision. */
template <class real> struct globals;
template <> struct globals<float> {
    static __device__ devsym_const_grid_f32 in() {
        return heat_in_f32;
    }
    static __device__ devsym_grid_f32 out() {
        return heat_out_f32;
    }
};
template <> struct globals<double> {
    static __device__ devsym_const_grid_f64 in() {
        return heat_in_f64;
    }
    static __device__ devsym_grid_f64 out() {
        return heat_out_f64;
    }
};

#include "tiled.cuh"
#include "tuned.cuh"
#endif

bool heat_has_kernel(heat_kernel kernel) {
#ifdef __CUDACC__
    return kernel < HEAT_KERNEL_COUNT;
#else
    return kernel == HEAT_PLAIN;
#endif
}

int heat_launch(heat_kernel kernel, heat_precision precision, const devsym_shape *shape,
                heat_weights weights, int64_t most_steps) {
    const int64_t rows = shape->extent[0] - 2, columns = shape->extent[1] - 2;
#ifdef __CUDACC__
    if (kernel == HEAT_TUNED) {
        return precision == HEAT_FLOAT ? launch_tuned<float>(rows, columns, weights, most_steps)
                                       : launch_tuned<double>(rows, columns, weights, most_steps);
    }
    if (kernel == HEAT_TILED) {
        return precision == HEAT_FLOAT ? launch_tiled<float>(rows, columns, weights)
                                       : launch_tiled<double>(rows, columns, weights);
    }
#else
    (void)kernel;
    (void)most_steps;
#endif
    if (precision == HEAT_FLOAT) {
        DEVSYM_LAUNCH(plain_f32, rows * columns, (float)weights.x, (float)weights.y);
    } else {
        DEVSYM_LAUNCH(plain_f64, rows * columns, weights.x, weights.y);
    }
    return 1;
}

void heat_finish(void) {
#ifdef __CUDACC__
    (void)cudaStreamSynchronize(0);
    const cudaError_t error = cudaGetLastError(); /* of a launch, or of the wait */
    if (error != cudaSuccess) {
        fprintf(stderr, "a kernel failed: %s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
#endif
}
