/* What heat and heat_mpi print and write about a field's host cells. */
#ifndef HEAT_RESULT_H
#define HEAT_RESULT_H

#include "field.h"
#include "options.h"

void heat_print_heading(const heat_options *options);

/* Compares the cells with the exact result, and prints the error. */
bool heat_is_correct(const heat_field *field, const heat_model *model, int64_t steps);

/* Checks the cells, prints a digest of their bits and writes the picture. */
bool heat_report(const heat_field *field, const heat_options *options);

#endif
