/* Runs descriptions again and compares their statements with a recorded shape. It follows the
 * recorded work list, so it needs no table, and it reaches an object only through a statement that
 * has just matched. */
#ifndef DEVSYM_TRACE_REPLAY_H
#define DEVSYM_TRACE_REPLAY_H

#include "trace/roots.h"

typedef struct {
    /* For a copy at other addresses, whose pointers are known to match: link i's field is at
     * `base + slot_offsets[i]`. NULL for the memory that was traced. */
    const uint64_t *slot_offsets;
    uint64_t base;
    /* If not 0, the shape counts as matched after this many links. */
    uint32_t enough_links;
} devsym__replay_options;

enum {
    DEVSYM__MATCHED = -1
};

/* Sets `*difference` to the first link that differs (`link_count`, if there are more statements
 * than were recorded), or to DEVSYM__MATCHED. Fails only for lack of memory. */
devsym_status devsym__replay(const devsym__root *root, const devsym__replay_options *options,
                             int64_t *difference);

/* Records "<field> `how`" as the cause, blames the root and returns `status`. */
devsym_status devsym__report_difference(const devsym__root *root, int64_t difference,
                                        devsym_status status, const char *how);

#endif
