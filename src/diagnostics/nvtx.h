/* Ranges for Nsight, in the domain "devsym". NVTX is all in its headers, so this adds no library to
 * link or load; without the headers there are no ranges. */
#ifndef DEVSYM_DIAGNOSTICS_NVTX_H
#define DEVSYM_DIAGNOSTICS_NVTX_H

#include <stdbool.h>

/* Whether a profiler is attached. Push and pop only if one is. */
bool devsym__nvtx_is_attached(void);
void devsym__nvtx_push(const char *title);
void devsym__nvtx_pop(void);

#endif
