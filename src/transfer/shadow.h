/* A shadow: a private copy of a survey's image whose pointers point into itself, so that
 * descriptions can run on the device's data without following a device address. */
#ifndef DEVSYM_TRANSFER_SHADOW_H
#define DEVSYM_TRANSFER_SHADOW_H

#include "transfer/pipe.h"
#include "transfer/survey.h"

typedef struct {
    /* Set by the caller; the rest starts as zero. */
    devsym__engine *engine;
    devsym__symbols symbols;
    devsym__survey *survey;
    devsym__route route;
    /* Pointers to symbols outside the survey become NULL, not host addresses. */
    bool hides_outside;

    uint64_t base;
    /* Of a lazy shadow, one flag for each block; NULL otherwise. */
    unsigned char *is_fetched;
    uint64_t mapped_bytes;
    unsigned fetch_rounds;
    bool is_whole;

    devsym__index changed;   /* slot index -> what a kernel left in it */
    devsym__index by_device; /* device address -> payload; built when first needed */
} devsym__shadow;

/* Takes the whole image, which the caller has fetched to `image` and owns. */
devsym_status devsym__shadow_adopt(devsym__shadow *shadow, void *image);

/* Maps the image and fetches only the survey's eager ranges. The rest reads as zeros until
 * devsym__shadow_catch_up has seen it read. */
devsym_status devsym__shadow_map(devsym__shadow *shadow);

/* Fetches the payloads that descriptions have read since the last call. If there were any, sets
 * `*was_behind`, and the descriptions must run again. `matched` says whether they ran as recorded.
 */
devsym_status devsym__shadow_catch_up(devsym__shadow *shadow, bool matched, bool *was_behind);

/* A step of adopting and of mapping: points the known slots into the shadow, and lists those that
 * kernels changed. */
devsym_status devsym__shadow_translate_slots(devsym__shadow *shadow);

/* Whatever the result of the above. */
void devsym__shadow_destroy(devsym__shadow *shadow);

/* Where `payload`'s host address `host` is mirrored. The layout must be marked. */
uint64_t devsym__shadow_address(const devsym__shadow *shadow, const devsym__payload *payload,
                                uint64_t host);

/* The payload that a device address lies in or just past, or NULL; and, in `*twin`, the address in
 * the shadow. The layout must be marked. */
devsym_status devsym__shadow_translate(devsym__shadow *shadow, uint64_t device,
                                       devsym__payload **payload, uint64_t *twin);

#endif
