/* Between DLPack's description of a tensor and devsym's. Nothing here owns anything. */
#ifndef DEVSYM_INTEROP_TENSOR_H
#define DEVSYM_INTEROP_TENSOR_H

#include "backend/device.h"
#include "interop/dlpack_abi.h"
#include "interop/elements.h"

/* Fills in all but `elements->type`, which the tensor must match. The device's kernels must be
 * able to use its memory. */
devsym_status devsym__read_tensor(const DLTensor *tensor, bool is_read_only,
                                  const devsym__device *device, devsym__elements *elements);

/* The tensor borrows its extents and strides from `elements`, whose rank must not be 0. */
DLTensor devsym__tensor_of(devsym__elements *elements, const devsym__device *device);

#endif
