/* Finds the blocks that share a record, by sorting the records' addresses. */
#include "snapshot/census.h"

#include "base/index.h"

#include <string.h>

/* The sort is stable, so a struct's own block comes first among those of its record. */
static devsym_status list_records(const devsym__census *census, devsym__index *records) {
    const devsym__mappings mappings = census->mappings;
    for (size_t i = 0; i < mappings.count; i++) {
        DEVSYM__TRY(
            devsym__index_add(records, (uint64_t)mappings.items[i]->root, census->firsts[i]));
    }
    for (size_t i = 0; i < mappings.count; i++) {
        const devsym__mapping *mapping = mappings.items[i];
        for (size_t j = 1; mapping->records && j < devsym__block_count(mapping->graph); j++) {
            if (mapping->records[j]) {
                DEVSYM__TRY(devsym__index_add(records, (uint64_t)mapping->records[j],
                                              census->firsts[i] + j));
            }
        }
    }
    return DEVSYM__SORT(records);
}

devsym_status devsym__take_census(devsym__census *census, devsym__mappings mappings) {
    uint64_t count = 0;
    for (size_t i = 0; i < mappings.count; i++) {
        count += devsym__block_count(mappings.items[i]->graph);
    }
    *census = (devsym__census){.mappings = mappings};
    if (count >= DEVSYM__NO_NUMBER) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT, "a snapshot holds fewer than 2^32 payloads");
    }
    census->firsts = devsym__allocate(mappings.count, sizeof *census->firsts);
    census->originals = devsym__allocate(count, sizeof *census->originals);
    if (!census->firsts || !census->originals) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (uint32_t i = 0; i < mappings.count; i++) {
        census->firsts[i] = census->count;
        for (uint32_t j = 0; j < devsym__block_count(mappings.items[i]->graph); j++) {
            census->originals[census->count++] = (devsym__block_id){i, j};
        }
    }
    devsym__index records = {0};
    const devsym_status status = list_records(census, &records);
    for (size_t i = 1; i < records.count && status == DEVSYM_OK; i++) {
        if (records.items[i].key == records.items[i - 1].key) {
            census->originals[records.items[i].value] =
                census->originals[records.items[i - 1].value];
        }
    }
    free(records.items);
    return status;
}

void devsym__census_destroy(devsym__census *census) {
    free(census->firsts);
    free(census->originals);
}

uint32_t *devsym__allocate_numbers(size_t count) {
    uint32_t *numbers = devsym__allocate(count, sizeof *numbers);
    return numbers ? memset(numbers, 0xff, count * sizeof *numbers) : NULL;
}
