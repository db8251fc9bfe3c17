/* Merges a trace's ranges into regions, the host side of payloads, and finds the region that each
 * link lies in and the one it points to. Knows nothing of the device. */
#ifndef DEVSYM_PLAN_PLAN_H
#define DEVSYM_PLAN_PLAN_H

#include "base/workers.h"
#include "trace/trace.h"

enum {
    DEVSYM__REGION_SCRATCH = 1,     /* has no host memory */
    DEVSYM__REGION_PARTLY_SENT = 2, /* some of it is an output, or room above a count */
    DEVSYM__REGION_HOLDS_FIELDS = 4 /* described fields lie in it */
};

/* Whether the link makes its target DEVSYM__REGION_PARTLY_SENT. */
static inline bool devsym__is_partly_sent(const devsym__link *link) {
    return (link->flags & (DEVSYM__OPTION_CAPACITY | DEVSYM__OPTION_SCRATCH)) ||
           ((link->flags & DEVSYM__LINK_OUTPUT) && !link->site->type);
}

typedef struct {
    uint64_t start, size_bytes;
    uint16_t alignment, flags;
    uint32_t link; /* the first that owns any of it */
} devsym__region;

#define DEVSYM__NO_REGION UINT32_MAX

/* A link with no holder is inert: an empty array whose pointer another statement also describes. */
typedef struct {
    uint32_t holder, target;
} devsym__edge;

typedef struct {
    /* The roots, then the others in the order that the trace first reached them. */
    devsym__region *regions;
    size_t region_count;
    devsym__edge *edges; /* one for each link of the trace */
    bool has_views;      /* NULL ones too, which a kernel may set */
} devsym__plan;

devsym_status devsym__plan_make(devsym__plan *plan, const devsym__trace *trace,
                                devsym__workers *workers);
void devsym__plan_destroy(devsym__plan *plan);

#endif
