/* Looks at what a download has fetched, before any of it is written to the host. */
#include "diagnostics/checks.h"

static uint64_t find_in_mirror(const void *argument, devsym__block_id block) {
    const devsym__reading *reading = argument;
    const devsym__block_id recorded = devsym__recorded_block(reading, block);
    return devsym__address_in(&reading->mirror.layout->spaces[recorded.graph], recorded.block);
}

devsym_status devsym__check_download(devsym__reading *reading) {
    const devsym__symbols symbols = reading->symbols;
    devsym__scan_subject *subjects = devsym__allocate(symbols.count, sizeof *subjects);
    if (!subjects) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < symbols.count; i++) {
        subjects[i] = (devsym__scan_subject){symbols.items[i], devsym__graph_read(reading, i)};
    }
    devsym__ranges readable = {0};
    devsym_status status = devsym__list_readable(&readable);
    if (status == DEVSYM_OK) {
        status = devsym__check_undescribed(&(devsym__scan){reading->engine, &readable, subjects,
                                                           symbols.count, find_in_mirror, reading});
    }
    free(readable.items);
    free(subjects);
    return status;
}
