/* The formula that all the kernels share, for float and double alike. */
#ifndef HEAT_STENCIL_H
#define HEAT_STENCIL_H

#define HEAT_STENCIL(u, left, right, up, down, weight_x, weight_y) \
    ((u) + (weight_x) * ((left)-2 * (u) + (right)) + (weight_y) * ((down)-2 * (u) + (up)))

#endif
