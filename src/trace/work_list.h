/* The objects whose descriptions one symbol's trace has still to run, each queued once. */
#ifndef DEVSYM_TRACE_WORK_LIST_H
#define DEVSYM_TRACE_WORK_LIST_H

#include "base/memory.h"

/* Equal items would run the same statements. */
typedef struct {
    uint64_t start;
    int64_t count;
    const devsym_type *type;
    const void *context;
    uint32_t direction; /* DEVSYM__LINK_INPUT or _OUTPUT, or 0 */
    uint32_t link;      /* the first link to reach it; no part of its identity */
} devsym__work;

typedef struct {
    DEVSYM__VECTOR(devsym__work) queue;
    /* Open addressing. An entry holds a hash in its high half and 1 + a queue index in its low. */
    uint64_t *table;
    size_t table_size;
} devsym__work_list;

devsym_status devsym__work_list_add(devsym__work_list *list, const devsym__work *work,
                                    bool *is_new);
void devsym__work_list_clear(devsym__work_list *list);
void devsym__work_list_destroy(devsym__work_list *list);

#endif
