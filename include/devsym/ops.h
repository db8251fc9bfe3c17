/* Operations on uploaded symbols of the types in <devsym/array.h> and <devsym/grid.h>. They work on
 * the device's data and read the struct there, so they see a count that an earlier kernel changed.
 *
 * With a NULL stream, a call is ordered in the legacy default stream and is complete on return. In
 * any other stream it only queues the work, like the _async calls, and devsym_wait returns the
 * errors that the device finds. A registry's first operation loads a kernel, which may wait for
 * running kernels, unless devsym_prepare has done that. An operation that is refused writes
 * nothing:
 * - DEVSYM_ERROR_TYPE: another type, a read-only target, or element types or extents that differ.
 *   Lower bounds and strides may differ, and an array counts as a grid of rank 1.
 * - DEVSYM_ERROR_STATE: not uploaded, a download is pending, or the stream is capturing.
 * - DEVSYM_ERROR_DEVICE_DATA: the struct on the device reaches past the symbol's memory.
 * - DEVSYM_ERROR_ARGUMENT: a number that the element type cannot hold; a target whose elements may
 *   coincide with each other, or with the source's at other indices; no elements to choose from.
 *
 * Numbers are long double, which holds every element type exactly, 64-bit integers included. */
#ifndef DEVSYM_OPS_H
#define DEVSYM_OPS_H

#include <devsym/grid.h>

#ifdef __cplusplus
extern "C" {
#endif

/* target[i] = value */
DEVSYM_API devsym_status devsym_fill(devsym_registry *registry, const char *target,
                                     long double value, devsym_stream stream);

/* target[i] = source[i] */
DEVSYM_API devsym_status devsym_copy(devsym_registry *registry, const char *target,
                                     const char *source, devsym_stream stream);

/* target[i] += factor * source[i], in the element type: reals round once, and integers wrap. */
DEVSYM_API devsym_status devsym_scale_add(devsym_registry *registry, const char *target,
                                          long double factor, const char *source,
                                          devsym_stream stream);

/* Reals are added in double, and repeating a sum gives the same bits. Integers are added in 64
 * bits, and wrap. The minimum and maximum are NaN if any element is. In a stream other than NULL,
 * `*result` is written inside devsym_wait, and must be valid until then. */
DEVSYM_API devsym_status devsym_sum(devsym_registry *registry, const char *name,
                                    long double *result, devsym_stream stream);
DEVSYM_API devsym_status devsym_min(devsym_registry *registry, const char *name,
                                    long double *result, devsym_stream stream);
DEVSYM_API devsym_status devsym_max(devsym_registry *registry, const char *name,
                                    long double *result, devsym_stream stream);

#ifdef __cplusplus
}
#endif

#endif
