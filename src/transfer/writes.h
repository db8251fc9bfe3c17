/* The last steps of a download: deciding which host memory may be written, and writing it. */
#ifndef DEVSYM_TRANSFER_WRITES_H
#define DEVSYM_TRANSFER_WRITES_H

#include "transfer/reading.h"

/* ---- writes.c ------------------------------------------------------------------------------- */

/* Lists the shapes' written and compared runs, as host memory is protected now, and refuses two
 * copies of the same memory. `cache` is a plan of these shapes, or an empty one. `withheld` is a
 * joined set of host memory that counts as unwritable, and may be NULL. */
devsym_status devsym__prepare_writes(devsym__engine *engine, const devsym__shapes *shapes,
                                     devsym__plan *cache, const devsym__ranges *withheld);

/* Reads from the mirror how the elements of a shape's grids lie. */
void devsym__measure_grids(const devsym__mirror *mirror, devsym__shape *shape);

/* Fails if the device has other values than the host in memory that cannot be written. This and the
 * next use the mirror if it is whole, and else fetch what they need. */
devsym_status devsym__compare_unwritable(devsym__mirror *mirror, const devsym__shapes *shapes,
                                         const devsym__ranges *withheld);

/* Lack of memory shows before anything is written. */
devsym_status devsym__write_host(devsym__mirror *mirror, const devsym__shapes *shapes);

/* ---- protection.c --------------------------------------------------------------------------- */

/* The first step of devsym__prepare_writes. */
devsym_status devsym__follow_protection(devsym__engine *engine, const devsym__shapes *shapes,
                                        devsym__plan *cache, const devsym__ranges *withheld);

/* For pieces of host memory, in rising order, that are the caller's to write. */
devsym_status devsym__are_writable(devsym__engine *engine, const devsym__piece *pieces,
                                   size_t count, bool *are_writable);

/* ---- revise.c ------------------------------------------------------------------------------- */

/* What a download does with a reading. Set that and `may_have_lent`, and leave the rest zero. */
typedef struct {
    devsym__reading *reading;
    devsym__ranges withheld; /* inputs that written pointers now lead to */
    devsym__index stores;    /* host fields -> their new pointers */
    devsym__ranges zeros;    /* new host fields in pools that the device has no value for */
    /* Entries of empty arrays whose host pointers stay -> the other pointers that kernels put
     * there. */
    devsym__index empties;
    bool may_have_lent;      /* to a global outside the call */
    devsym__mapping *merged; /* all the parties' mappings, if they had to be joined */
} devsym__revision;

/* Turns the reading's shape into one of the host, and lists `withheld`. */
devsym_status devsym__start_revision(devsym__revision *revision);

/* Once that shape's writes are prepared, lists `stores`. */
devsym_status devsym__list_stores(devsym__revision *revision);

/* Makes room in the mappings. That may destroy their shapes, but changes nothing else. */
devsym_status devsym__reserve_records(devsym__revision *revision);

/* Once the bytes are written, gives the host its pointers and the mappings their records. */
void devsym__commit_revision(devsym__revision *revision);

/* ---- omitted.c ------------------------------------------------------------------------------ */

/* Refuses if the host has changed a container that no statement describes. The shapes are the
 * host's, and their writable runs have been listed. */
devsym_status devsym__check_omitted(const devsym__mirror *mirror, const devsym__shapes *shapes);

#endif
