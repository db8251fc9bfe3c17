/* The checks of DEVSYM_CHECK. Each says nothing about faults that the call will find by itself. */
#ifndef DEVSYM_DIAGNOSTICS_CHECKS_H
#define DEVSYM_DIAGNOSTICS_CHECKS_H

#include "graph/discover.h"
#include "sync/engine.h"

/* Before an upload: refuses device pointers given as host memory, and runs the next two. */
devsym_status devsym__check_host(devsym__engine *engine, devsym__symbols symbols);

/* These take a finished discovery of the symbols' host structs. */
devsym_status devsym__check_undescribed(devsym__engine *engine, const devsym__discovery *host);
devsym_status devsym__check_element_sizes(devsym__symbols symbols, const devsym__discovery *host);

/* Fails if a kernel wrote next to the symbols' memory, and mends the guard, so that each overrun is
 * reported once. With asynchronous timing it waits for no kernel, and so sees only finished ones.
 */
devsym_status devsym__check_guards(devsym__engine *engine, devsym__symbols symbols, bool is_async);

/* Whether the address is in device memory that the host cannot read, or, on the host back end, in
 * what stands for that. */
bool devsym__is_device_address(devsym__engine *engine, uint64_t address);

#endif
