/* Host bytes that queued work reads once its stream gets there. */
#include "transport/pending.h"

#include <string.h>

devsym_status devsym__pending_copy(devsym__transport *transport, devsym__pending *pending,
                                   void *bytes, uint64_t size_bytes, uint64_t *address) {
    *address = devsym__pending_pinned(transport, pending, size_bytes);
    if (*address) {
        memcpy((void *)*address, bytes, size_bytes);
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__pending_buffer(transport, pending, size_bytes, address));
    devsym__segment segment = {0, *address, size_bytes, NULL};
    const devsym__ranges windows = devsym__one_range(&(devsym__range){0, size_bytes});
    devsym__route route = {.segments = &(devsym__segments){&segment, 1, 1}};
    DEVSYM__TRY(devsym__side_stream(transport, &route.stream));
    return devsym__pipe_image(transport, DEVSYM__UP, route, &windows, bytes);
}

devsym_status devsym__pending_prepare(devsym__transport *transport, devsym__pending *pending,
                                      devsym__batch *batch) {
    const size_t table_size = devsym__table_size(transport, batch);
    if (table_size == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__SCOPED devsym__move *table = devsym__allocate(table_size, sizeof *table);
    DEVSYM__TRY(DEVSYM__NEED(table));
    devsym__write_table(batch, table, table_size);
    return devsym__pending_copy(transport, pending, table, table_size * sizeof *table,
                                &batch->table);
}
