/* Keeps an upload from undoing what kernels did to scratch pointers; kernels/scratch.h says how.
 * The pointers are read before anything is written, and written again after the image. */
#ifndef DEVSYM_SYNC_SCRATCH_H
#define DEVSYM_SYNC_SCRATCH_H

#include "kernels/scratch.h"
#include "sync/engine.h"

/* An edge of one of a call's graphs. */
typedef struct {
    uint32_t graph, edge;
} devsym__edge_id;

/* A scratch field before an upload of another shape, and the one that has its scratch after. */
typedef struct {
    devsym__edge_id before, after;
} devsym__scratch_owner;

typedef DEVSYM__VECTOR(devsym__scratch_owner) devsym__scratch_owners;

/* All zeros is empty. The offset of a field is that of its slot's value, in an array of those. */
typedef struct {
    DEVSYM__VECTOR(devsym__scratch_slot) slots;
    devsym__segments old_fields, new_fields;
} devsym__scratch_table;

/* For an upload that replaces the symbols' mappings by `after`. With NULL `owners` it keeps them.
 * Destroy the table whatever the result. */
devsym_status devsym__make_scratch_table(devsym__scratch_table *table, devsym__symbols symbols,
                                         devsym__mappings after,
                                         const devsym__scratch_owners *owners);
void devsym__scratch_table_destroy(devsym__scratch_table *table);

/* One upload's use of a table. Set the first two members, and free `values` afterwards. */
typedef struct {
    devsym__engine *engine;
    const devsym__scratch_table *table;
    uint64_t *values; /* on the host, if any differs from the recorded one */
    bool has_swapped; /* so the old mappings no longer describe the device */
    devsym__scratch_arguments on_device;
    devsym__batch gathering, scattering;
} devsym__scratch_job;

/* The steps of a blocking upload, around the image. */
devsym_status devsym__read_scratch(devsym__scratch_job *job, devsym_stream stream);
devsym_status devsym__write_scratch(devsym__scratch_job *job, devsym_stream stream);

/* Those of an asynchronous one, which needs the kernels. Its last is to issue `scattering`. */
devsym_status devsym__prepare_scratch(devsym__scratch_job *job, devsym__pending *pending);
devsym_status devsym__queue_scratch(devsym__scratch_job *job, devsym_stream stream);

#endif
