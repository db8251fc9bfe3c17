/* Keeps an upload from undoing what kernels did to scratch pointers. */
#ifndef DEVSYM_SYNC_SCRATCH_H
#define DEVSYM_SYNC_SCRATCH_H

#include "kernels/scratch.h"
#include "sync/engine.h"

typedef struct {
    DEVSYM__VECTOR(devsym__scratch_slot) slots;
    devsym__segments old_fields, new_fields;
} devsym__scratch_table;

#endif
