/* Runs descriptions. A trace writes what they say on a tape, and a replay compares it with one. */
#ifndef DEVSYM_TRACE_TRACE_H
#define DEVSYM_TRACE_TRACE_H

#include "base/trap.h"
#include "base/workers.h"
#include "trace/queue.h"

#define DEVSYM__DEFAULT_MAX_STATEMENTS ((uint64_t)1 << 26)

/* What all traces of one registry share. */
typedef struct {
    devsym__workers *workers;
    uint64_t max_statements;
    uint64_t device_bytes;
    bool uses_signals;
    bool is_parallel; /* DEVSYM_FLAG_PARALLEL_DESCRIPTIONS */
    /* Whether the host cannot read an address, because it is a GPU's. Any thread may ask. */
    bool (*is_on_device)(const void *argument, uint64_t address);
    const void *argument;
} devsym__trace_options;

/* A statement that is about to be recorded, and where it is on the device. */
typedef struct {
    devsym__step step;
    devsym__place place;
    devsym__range objects; /* that are being described */
    uint64_t shift;        /* from those to the device */
    size_t hints[4];       /* the guide's own, for one thread's searches */
} devsym__finding;

/* A guide leads descriptions over memory that is on the device already: the host's memory of the
 * last transfer, or a mirror. Its functions may run on several threads at once. */
typedef struct devsym__guide devsym__guide;
struct devsym__guide {
    /* For a trace. Gets a step without its start, and sets that and the place. It refuses what may
     * not be followed, with a cause that goes on from the field's path. */
    devsym_status (*follow)(const devsym__guide *, devsym__finding *);
    devsym_status refusal;
    /* These are NULL on the host. The first gives the mirror's copy of a device address. The second
     * gives its copy of a context, or else the context itself. */
    uint64_t (*copy_of)(const devsym__guide *, uint64_t device);
    const void *(*context_of)(const devsym__guide *, const void *context);
    devsym__trap *trap;
};

typedef struct {
    const devsym__trace_options *options;
    const devsym__ranges *structs; /* see devsym__queue */
    devsym__visit_set *met;        /* for traces that share one; else NULL */
    const devsym__guide *guide;    /* NULL for an upload */
    /* DEVSYM_CHECK's look at each statement, before its target is read. May be NULL. */
    devsym_status (*inspect)(void *argument, const devsym__tape *, const devsym__step *);
    void *argument;
    bool refuses_null_context;
    bool repeats_shared; /* each symbol visits all that it reaches, even what an earlier one did */
    uint64_t earlier_statement_count; /* of the same call */
} devsym__tracing;

/* Fills an empty tape, which the caller destroys whatever the result. With a guide, the tape gets
 * places and no strips. DEVSYM__INTERRUPTED means that a description touched the guide's trap. */
devsym_status devsym__trace(const devsym__tracing *tracing, const devsym__root *roots,
                            size_t root_count, devsym__tape *tape);

typedef struct {
    const devsym__trace_options *options;
    const devsym__tape *tape;
    const devsym__guide *mirror; /* NULL to run on the host */
    const uint32_t *visits;      /* in rising order; NULL for all */
    size_t visit_count;
    size_t enough_entries; /* if not 0, what comes after so many is taken to be the same */
} devsym__replaying;

/* Sets `*difference` to an entry that the descriptions no longer give, which is the first unless
 * workers found it; or to DEVSYM__NO_ENTRY. On a mirror, the pointers and fixed words must be known
 * to be unchanged. */
devsym_status devsym__replay(const devsym__replaying *replaying, size_t *difference);

#endif
