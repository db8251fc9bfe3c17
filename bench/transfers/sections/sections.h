/* The benchmark's sections, which can each be run alone. targets.txt judges their results. */
#ifndef TRANSFERS_SECTIONS_H
#define TRANSFERS_SECTIONS_H

#include "transfers/movers/mover.h"

/* table.c */
void table_section(void);
void constants_section(void);
void pinned_section(void);
void one_core_section(void);

/* Each in the file of its name. */
void cold_section(void);
void graphs_section(void);
void changes_section(void);
void memory_section(void);
void ranges_section(void);
void linear_section(void);
void sweep_section(void);

/* Prints the median of each phase and mover on each shape that was chosen. */
void print_shapes(const shape *shapes, size_t count);

/* Runs the contests, and prints their shapes. */
void run_and_print(const contest *contests, size_t count);

#endif
