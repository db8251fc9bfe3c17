/* A survey: all that some symbols have on the device, scratch aside, laid out as one image, with
 * the place of every described field in it. It is made from their bindings and holds until one of
 * those changes. */
#ifndef DEVSYM_TRANSFER_SURVEY_H
#define DEVSYM_TRANSFER_SURVEY_H

#include "transfer/layout.h"

typedef enum {
    DEVSYM__SLOT_NULL,
    DEVSYM__SLOT_INSIDE,  /* `twin` is an offset in the image */
    DEVSYM__SLOT_OUTSIDE, /* points to the struct of a symbol that is not surveyed; `twin` is the
                             host address */
    DEVSYM__SLOT_SCRATCH
} devsym__slot_kind;

/* A described pointer, and one of the links that describe it. */
typedef struct {
    uint64_t offset;
    uint64_t expected; /* what the device holds, unless a kernel changed it */
    uint64_t twin;
    uint32_t link;
    uint32_t symbol : 30, kind : 2;
} devsym__slot;

typedef struct {
    /* The first units are the symbols' roots, in order. What only inputs reach comes last. */
    devsym__layout layout;
    uint64_t inputs_offset;
    DEVSYM__VECTOR(devsym__slot) slots; /* sorted, each once */
    uint64_t *field_offsets;            /* for each link of each symbol in turn */
    devsym__index holes;                /* offset -> size: fields that do not travel as bytes */
    devsym__index eager; /* offset -> size: what descriptions are sure or likely to read */
} devsym__survey;

/* Leaves the layout marked. Destroy the survey whatever the result. */
devsym_status devsym__survey_make(devsym__survey *survey, devsym__store *store,
                                  devsym__symbols symbols);
void devsym__survey_destroy(devsym__survey *survey);

/* For a survey made by other means: fills `eager` from the holes and `read` (offset -> size). */
devsym_status devsym__survey_choose_eager(devsym__survey *survey, devsym__index *read);

/* Appends the offsets and sizes of the binding's fields that do not travel as bytes. The layout
 * must be marked. */
devsym_status devsym__add_holes(const devsym__layout *layout, const devsym__binding *binding,
                                devsym__index *holes);

#endif
