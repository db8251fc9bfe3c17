/* A mover is one way to do the whole job, structs included: devsym or a rival. */
#ifndef TRANSFERS_MOVER_H
#define TRANSFERS_MOVER_H

#include "transfers/shapes/workload.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Only upload_first, upload_again and download are timed. Each is complete on return. */
typedef struct {
    const char *name;
    bool is_rival;
    void (*begin)(workload *); /* once for a shape */
    void (*end)(workload *);
    void (*name_symbols)(workload *); /* before each first upload; may be NULL */
    void (*upload_first)(workload *);
    void (*upload_again)(workload *); /* NULL: only the first upload is measured */
    void (*download)(workload *);
    void (*discard)(workload *); /* undoes name_symbols and upload_first */

    /* A kernel follows the pointers from the roots, and gives every word `next_key`. Returns
     * whether all of them had w->device_key. */
    bool (*check_and_rewrite)(workload *, uint32_t next_key);
} mover;

extern const mover devsym_mover, devsym_cold_mover, hand_mover, batch_mover;

typedef enum {
    PHASE_FIRST,
    PHASE_AGAIN,
    PHASE_DOWNLOAD,
    PHASE_COUNT
} phase;

extern const char *const phase_names[PHASE_COUNT];

/* ---- transfers_measure.c -------------------------------------------------------------------- */

/* Inside a job: records SHAPE.NAME.PHASE_us for each phase. */
void measure_mover(const mover *, const char *name, workload *);

/* Runs a job for each shape and mover that has no result yet. A rival that needed over a second for
 * the previous, smaller shape is not run; that time is recorded as SHAPE.NAME.PHASE_at_least_us. */
void measure_shapes(const shape *shapes, size_t shape_count, const mover *const *movers,
                    size_t mover_count);

/* NAN if not measured. */
double measured_us(const shape *, const char *mover_name, phase);
double measured_or_bound_us(const shape *, const char *mover_name, phase);

/* ---- transfers_link.c ----------------------------------------------------------------------- */

/* Runs jobs that time one cudaMemcpy of each shape's blocks from and to pinned memory, as the
 * phases "again" and "download" of the mover "link". */
void measure_links(const shape *shapes, size_t shape_count);

extern const pinned_allocator cuda_pinned_allocator;

/* ---- transfers_shapes.c --------------------------------------------------------------------- */

enum {
    TABLE_SHAPE_COUNT = 5,
    SWEEP_SHAPE_COUNT = 30
};

extern const shape table_shapes[TABLE_SHAPE_COUNT], sweep_shapes[SWEEP_SHAPE_COUNT];

/* ---- transfers_globals.cu and transfers_cold_globals.cu ------------------------------------- */

/* For cudaMemcpyToSymbol. The globals are array_000 to array_999, table_global, list_global and
 * mesh_global; and cold_0 and cold_1. */
const void *root_symbol(shape_kind, size_t index);
const void *mesh_symbol(void);
const void *cold_symbol(void);

/* A mover's check_and_rewrite, through the globals. `locate_node` gives a list node's device
 * address, so that many threads can each follow one stretch of the list and meet the next. */
bool check_globals(workload *, uint32_t next_key, void *(*locate_node)(workload *, size_t index));

/* Whether a kernel finds the workload's two arrays in cold_0 and cold_1. */
bool check_cold_globals(const workload *);

#ifdef __cplusplus
}
#endif

#endif
