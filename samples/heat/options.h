#ifndef HEAT_OPTIONS_H
#define HEAT_OPTIONS_H

#include "kernels.h"

typedef struct heat_options {
    heat_model model;
    int64_t steps, steps_per_report;
    heat_precision precision;
    heat_kernel kernel;
    const char *picture_path;                   /* NULL: build/heat.ppm */
    const char *checkpoint_path, *restart_path; /* may be NULL */
} heat_options;

extern const char *const heat_precision_names[HEAT_PRECISION_COUNT];
extern const char *const heat_kernel_names[HEAT_KERNEL_COUNT];

/* Exits after --help, and with status 2 after a flag that makes no sense. */
heat_options heat_parse_options(int argc, char **argv);

/* Takes over what a checkpoint decides. Exits with status 2 if the flags do not fit it. */
void heat_resume_options(heat_options *options, const heat_model *model, heat_precision precision,
                         int64_t steps_done);

#endif
