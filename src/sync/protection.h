/* Which of the host memory that a download would write cannot be written, such as a string literal
 * behind a `char *`. The download treats it as an input. */
#ifndef DEVSYM_SYNC_PROTECTION_H
#define DEVSYM_SYNC_PROTECTION_H

#include "base/index.h"
#include "graph/locator.h"

/* All zeros is empty. */
typedef struct {
    devsym__ranges unwritable; /* host addresses; empty unless a written block is affected */
    devsym__index samples;     /* address -> whether it could be written, of a few pages */
} devsym__protection;

/* Asks the operating system about the written blocks of the spaces' graphs. */
devsym_status devsym__find_protection(devsym__protection *protection, const devsym__space *spaces,
                                      size_t count);

/* Whether the samples still give the same answers. */
bool devsym__protection_holds(const devsym__protection *protection);

void devsym__protection_destroy(devsym__protection *protection);

/* Whether all of a range can be written now. */
devsym_status devsym__is_range_writable(devsym__range host, bool *is_writable);

#endif
