/* A host mirror: a private copy of a layout's image whose pointers point into itself, so that
 * descriptions can run on the device's data without following a device address.
 *
 * A partial mirror holds only what descriptions are likely to read. The rest is inaccessible, and a
 * description that touches it is stopped and run again once it has been fetched. So no description
 * ever sees a byte that the device does not have. */
#ifndef DEVSYM_SYNC_MIRROR_H
#define DEVSYM_SYNC_MIRROR_H

#include "graph/validate.h"
#include "sync/layout.h"

/* A recorded pointer that a kernel changed. */
typedef struct {
    uint32_t mapping, edge;
    uint64_t device; /* its value now */
} devsym__change;

typedef DEVSYM__VECTOR(devsym__change) devsym__changes;

/* Device memory, and the address that stands for it in a mirror. */
typedef struct {
    devsym__range device;
    uint64_t address;
} devsym__translation;

typedef struct {
    /* Set by the caller; the rest starts as zero. */
    devsym__engine *engine;
    devsym__mappings mappings;
    devsym__layout *layout; /* indexed; its spaces get the mirror's base */
    devsym__route route;
    devsym__ranges *eager; /* from devsym__choose_eager. It gains what descriptions turn out to read
                            */
    bool is_mostly_wanted; /* the caller is about to need nearly all of the image anyway */
    bool has_host;         /* host-only fields get the host's values, as descriptions expect */
    char *memory;          /* if not NULL, the whole mirror goes here, and stays the caller's */
    /* Runs once before descriptions may, while the device copies if it can. May be NULL. */
    devsym_status (*meanwhile)(void *argument);
    void *argument;

    uint64_t base;
    /* A whole mirror may lie in staging, and then lasts only until the next copy. */
    bool is_whole;
    devsym__ranges fetched;  /* offsets, of a partial mirror */
    devsym__changes changes; /* in order of mapping */

    void *allocated;
    devsym__trap trap; /* watches the address space of a partial mirror */
    size_t interruption_count;
    /* Built when first needed: the address of each changed field -> its value on the device, and
     * all the call's device memory in order. */
    devsym__index changed_fields;
    DEVSYM__VECTOR(devsym__translation) translations;
} devsym__mirror;

/* Fills an empty set with the offsets of all fields, and of what descriptions are sure or likely to
 * read. The layout must be indexed. */
devsym_status devsym__choose_eager(const devsym__layout *layout, devsym__mappings mappings,
                                   devsym__ranges *eager);

/* Fetches, and points the recorded pointers into the mirror. One that leads to no memory of the
 * call keeps its value. Close the mirror whatever the result. */
devsym_status devsym__mirror_open(devsym__mirror *mirror);
void devsym__mirror_close(devsym__mirror *mirror);

/* The second half of opening, and the validator's `translate` (translate.c). */
devsym_status devsym__translate_fields(devsym__mirror *mirror);
devsym_status devsym__list_translations(devsym__mirror *mirror);
uint64_t devsym__translate_field(void *mirror, uint64_t field, uint64_t lead_bytes);

/* Adds to a partial mirror. */
devsym_status devsym__mirror_fetch(devsym__mirror *mirror, const devsym__ranges *offsets);

/* Calls `run` until it is not interrupted. It gets a trap to run descriptions in, or NULL. */
devsym_status devsym__mirror_run(devsym__mirror *mirror,
                                 devsym_status (*run)(void *argument, devsym__trap *),
                                 void *argument);

/* devsym__validate on the mirror. The caller sets the kind, the subjects and the two switches. */
devsym_status devsym__mirror_validate(devsym__mirror *mirror, devsym__validation *validation);

#endif
