/* A mover is one way to do the whole job, structs included: a build of devsym, or a rival. */
#ifndef TRANSFERS_MOVER_H
#define TRANSFERS_MOVER_H

#include "transfers/shapes/globals.h"

/* What the sections need of devsym besides whole transfers. The registry is the open one. */
typedef struct {
    uint64_t (*stat)(devsym_stat_id);
    const global *(*upload_mesh)(mesh *); /* registers it too */
    void (*move_mesh_range)(void *host, size_t size_bytes, bool is_upload);
} library_calls;

typedef void mover_step(workload *);

/* Every transfer is complete on return. The steps that may be NULL are marked with a "?". */
typedef struct {
    const char *name;
    const library_calls *library; /* NULL for a rival */
    bool is_slow;                 /* it asks CUDA for a copy of each block */
    const global *(*globals_of)(const shape *);

    mover_step *begin, *end;  /* ? never timed: tables that a rival gets ready-made */
    mover_step *open, *close; /* ? what a program sets up once, such as a registry */
    mover_step *name_symbols; /* ? before each first upload */
    mover_step *upload_first, *upload_again, *download;
    mover_step *discard; /* undoes name_symbols and upload_first */

    /* As check_globals. */
    bool (*check_and_rewrite)(workload *, uint32_t next_key);
} mover;

static inline void take_step(mover_step *step, workload *w) {
    if (step) {
        step(w);
    }
}

/* The parallel ones are devsym with DEVSYM_FLAG_PARALLEL_DESCRIPTIONS, if the library has it. */
extern const mover current_mover, hand_mover, batch_mover, flat_mover;
extern const mover current_parallel_mover IF_LINKED, release_mover IF_LINKED;

/* ---- turn.c --------------------------------------------------------------------------------- */

typedef enum {
    PHASE_ONCE,  /* open, name_symbols and upload_first */
    PHASE_FRESH, /* the upload alone of that */
    PHASE_FIRST, /* upload_first of a mover that has moved this shape before */
    PHASE_AGAIN,
    PHASE_DOWNLOAD,
    PHASE_COUNT
} phase;

extern const char *const phase_names[PHASE_COUNT];

/* Inside a job: records one round's SHAPE.MOVER.PHASE_us for the phases up to `last`, which is
 * PHASE_FIRST or later. */
void take_turn(const mover *, workload *, phase last);

/* NAN if not measured. */
double measured_us(const shape *, const char *mover_name, phase);

/* These move new bytes and return the seconds of the transfer alone. The first fails the job if
 * the device is wrong afterwards. After the second, the caller verifies the host. */
double time_upload(const mover *, workload *, mover_step *upload);
double time_download(const mover *, workload *);

/* Brings a build of devsym to where it can upload again or download, and checks the device. */
void open_and_upload(const mover *, workload *);

/* Fails the job unless the device holds w->device_key, and gives it a new one. */
void check_device(const mover *, workload *);

/* ---- contest.c ------------------------------------------------------------------------------ */

enum {
    MAX_MOVERS = 6
};

/* Movers take turns on each of some shapes, for some rounds. */
typedef struct {
    const shape *shapes;
    size_t shape_count;
    const mover *movers[MAX_MOVERS]; /* NULL entries are passed over */
    size_t round_count;              /* large shapes get fewer */

    /* Each shape is several times the one before. A slow rival leaves out the phases that already
     * took long there, and that time is recorded as SHAPE.MOVER.PHASE_at_least_us. */
    bool is_series;

    /* These run in the job, and may be NULL. */
    void (*before)(void);
    void (*after)(workload *);
} contest;

#define SHAPES(array) .shapes = (array), .shape_count = COUNT_OF(array)

/* Runs them in one child process. A mover that has had its rounds on a shape is not run again. */
void run_contests(const contest *contests, size_t count);

/* Whether it is linked, and the command line lets it run. */
bool is_running(const mover *);

double measured_or_bound_us(const shape *, const char *mover_name, phase);

/* ---- link.c: what every mover in CUDA's runtime is measured with, and against --------------- */

/* Starts CUDA and leaves one small allocation live, as any real program has. That keeps cudaMalloc
 * from mapping new memory for every small array. */
void start_cuda(void);

/* Times one cudaMemcpy of as many bytes as the workload's blocks have, from and to pinned memory,
 * as the phases "again" and "download" of the mover "link". */
void measure_link(workload *);

extern const pinned_allocator cuda_pinned_allocator;

#endif
