/* A checkpoint is a snapshot of the two grids and of a small object that says where the run is. */
#ifndef HEAT_CHECKPOINT_H
#define HEAT_CHECKPOINT_H

#include "field.h"

typedef struct heat_progress {
    heat_model model;
    int64_t steps_done;
    int64_t precision; /* a heat_precision */
} heat_progress;

/* Whatever happens meanwhile, the file then holds this checkpoint or the one before. */
void heat_save_checkpoint(heat_field *field, heat_progress progress, const char *path);

/* Returns the field, on the device, and sets `*progress`. */
heat_field *heat_restart(devsym_registry *registry, const char *path, heat_progress *progress);

#endif
