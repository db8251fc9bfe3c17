/* A reading: what some symbols' pointers and counts are on the device now. It trusts nothing that
 * it finds, and changes no mapping. Copies, saves and restores start with one, and so does a
 * download that finds that kernels have changed something.
 *
 *     survey -> exchanges -> decode -> trace the mirror -> judge */
#ifndef DEVSYM_TRANSFER_READING_H
#define DEVSYM_TRANSFER_READING_H

#include "trace/path.h"
#include "transfer/mirror.h"

#define DEVSYM__FIXED_CHANGED                                                                  \
    "was changed by a kernel; only the host may resize, move or replace a container, a smart " \
    "pointer or a code address"

/* Set the mirror's first members and those up to `plan`, and leave the rest zero. */
typedef struct {
    devsym__mirror mirror; /* first; if it is open, it must be whole and pristine */
    const devsym__party *parties;
    size_t party_count;
    const devsym__shapes *hosts; /* a download's, one for each party; else NULL */
    bool needs_scratch;          /* a scratch pointer that leads nowhere is an error */
    bool repeats_shared;         /* see devsym__tracing */
    devsym__roots roots;         /* may be left empty, for the parties' in their order */
    devsym__plan *plan;          /* for a mirror that the caller keeps; may be NULL */

    devsym__survey survey;
    uint32_t roles; /* of its mappings */
    bool is_shared; /* other symbols have, or had, a part in those */
    /* The device addresses of blocks that have exchanged their host memory, in both directions. */
    devsym__index exchanges;
    /* For each of the survey's records, what the device has there. A field that is no single word
     * has its recorded value if it is unchanged. */
    uint64_t *values;
    devsym__shape shape;     /* with the mirror's tape */
    bool *is_as_recorded;    /* for each entry: the host has that field, with that target */
    devsym__records records; /* what the survey's must become */
    devsym__records live;    /* what the host has, if `hosts` are not the uploads' shapes */
    devsym__ranges cleared;  /* fields that have turned into plain zero bytes */
    devsym__index moved;     /* keys only: the hidden pointers in use that kernels have changed */
} devsym__reading;

/* End the reading whatever the result. */
devsym_status devsym__read_device(devsym__reading *reading);
void devsym__reading_end(devsym__reading *reading);

/* ---- follow.c ------------------------------------------------------------------------------- */

/* Decodes and traces. For a table that no mapping has, this is the first step. Set the survey's
 * table, the roles and the roots. */
devsym_status devsym__trace_mirror(devsym__reading *reading,
                                   devsym_status (*follow)(const devsym__guide *,
                                                           devsym__finding *),
                                   devsym_status refusal);
devsym_status devsym__follow_device(const devsym__guide *guide, devsym__finding *finding);

enum {
    DEVSYM__RECORD_HINT,
    DEVSYM__HOLDER_HINT,
    DEVSYM__TARGET_HINT
};

/* For a `follow`. The first sets the field's place, and tells whether that lies in a block of the
 * symbols. The second then gives that block. */
bool devsym__place_field(const devsym__reading *reading, devsym__finding *finding);
const devsym__block *devsym__holder_of(const devsym__reading *reading, devsym__finding *finding);

devsym_status devsym__refuse_count(const devsym__step *step, uint64_t extent_bytes);

/* Gives a record the value that the device has, and the target that this leads to, if any. */
void devsym__revalue(const devsym__table *table, devsym__record *record, uint64_t value);

/* Whether a field has the kind that a record says. */
static inline bool devsym__is_of_kind(const devsym__record *record, uint32_t roles) {
    return record && (record->roles & roles & DEVSYM__RECORDED_ROLES);
}

/* The records of the fields that the host describes now, or else all. */
static inline const devsym__records *devsym__live_records(const devsym__reading *reading) {
    return reading->live.items ? &reading->live : &reading->survey.table->records;
}

/* ---- exchange.c ----------------------------------------------------------------------------- */

/* A kernel may exchange an array with scratch of its size. The host cannot follow, since scratch
 * has no host memory. So the two blocks exchange that in the survey's table, which must be its own.
 */
devsym_status devsym__find_exchanges(devsym__reading *reading);

/* ---- judge.c and vanished.c ----------------------------------------------------------------- */

/* Holds each target to what the host owns, and lists `records`, `cleared` and `moved`. */
devsym_status devsym__judge(devsym__reading *reading);

/* Its last step. `is_met` has a flag for each of the survey's records. */
devsym_status devsym__judge_vanished(devsym__reading *reading, const bool *is_met);

#endif
