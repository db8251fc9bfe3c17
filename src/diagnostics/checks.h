/* The checks of DEVSYM_CHECK. Each says nothing about faults that the call will find by itself. */
#ifndef DEVSYM_DIAGNOSTICS_CHECKS_H
#define DEVSYM_DIAGNOSTICS_CHECKS_H

#include "base/address_space.h"
#include "graph/discover.h"
#include "sync/reading.h"

/* Before an upload: refuses device memory and unmapped memory, then looks for differing sizes and
 * undescribed pointers. */
devsym_status devsym__check_host(devsym__engine *engine, devsym__symbols symbols);

/* Before a download writes the host: looks for undescribed pointers. The mirror must be whole. */
devsym_status devsym__check_download(devsym__reading *reading);

/* Takes a finished discovery of the symbols' host structs. */
devsym_status devsym__check_element_sizes(devsym__symbols symbols, const devsym__discovery *host);

typedef struct {
    const devsym__symbol *symbol;
    const devsym__graph *graph;
} devsym__scan_subject;

/* A search for undescribed pointers. */
typedef struct {
    devsym__engine *engine;
    const devsym__ranges *readable; /* the process's ordinary memory */
    const devsym__scan_subject *subjects;
    size_t count;
    /* For a download, the address of a block's fetched bytes. NULL for an upload. */
    uint64_t (*copy_of)(const void *argument, devsym__block_id);
    const void *argument;
} devsym__scan;

devsym_status devsym__check_undescribed(const devsym__scan *scan);

/* Fails if a kernel wrote next to the symbols' memory, and mends the guard, so that each overrun is
 * reported once. With asynchronous timing it waits for no kernel, and so sees only finished ones.
 */
devsym_status devsym__check_guards(devsym__engine *engine, devsym__symbols symbols, bool is_async);

/* The process's ordinary memory, or an empty set where /proc is not mounted. */
static inline devsym_status devsym__list_readable(devsym__ranges *ranges) {
    const devsym_status status = devsym__list_mapped(DEVSYM__MAPPED_READABLE, ranges);
    return status == DEVSYM_ERROR_IO ? DEVSYM_OK : status;
}

/* Whether the address is in device memory that the host cannot read, or, on the host back end, in
 * what stands for that. */
bool devsym__is_device_address(devsym__engine *engine, uint64_t address);

#endif
