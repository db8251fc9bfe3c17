/* Finds memory for a mirror and fills it, at once or as descriptions read it. */
#include "transfer/mirror.h"

#include "base/address_space.h"

#include <errno.h>
#include <sys/mman.h>

/* A mirror that does not fit in the pinned buffer takes a much slower path, so count its bytes this
 * many times when deciding whether to grow the buffer. */
enum {
    STAGING_WEIGHT = 4
};

static uint64_t copy_of(const devsym__guide *guide, uint64_t device) {
    return devsym__copy_of((const devsym__mirror *)guide, device, 0);
}

static const void *context_of(const devsym__guide *guide, const void *context) {
    const devsym__plan *plan = ((const devsym__mirror *)guide)->plan;
    DEVSYM__EACH_MEETING(hit, &plan->hosts, (uint64_t)context, 1) {
        const uint64_t device =
            plan->blocks.items[hit->value].device + ((uint64_t)context - hit->start);
        const uint64_t copy = devsym__copy_of((const devsym__mirror *)guide, device, 1);
        return copy ? (const void *)copy : context;
    }
    return context;
}

static void start(devsym__mirror *mirror, devsym__plan *plan) {
    mirror->guide =
        (devsym__guide){.copy_of = copy_of, .context_of = context_of, .trap = &mirror->trap};
    mirror->plan = plan;
    mirror->is_whole = plan->selection == DEVSYM__WHOLE;
    mirror->is_pristine = true;
}

static devsym_status run_meanwhile(void *argument) {
    devsym__mirror *mirror = argument;
    devsym_status (*const run)(void *) = mirror->meanwhile;
    mirror->meanwhile = NULL;
    return run ? run(mirror->argument) : DEVSYM_OK;
}

devsym_status devsym__find_route(devsym__mirror *mirror, const devsym__plan *plan,
                                 devsym__route *route) {
    *route = (devsym__route){&plan->segments, mirror->stream, NULL};
    if (mirror->captured) {
        DEVSYM__TRY(devsym__redirect(mirror->captured, &plan->segments, &mirror->on_device,
                                     &mirror->on_host));
        route->segments = &mirror->on_device;
        route->on_host = mirror->on_host.count > 0 ? &mirror->on_host : NULL;
    }
    return DEVSYM_OK;
}

devsym_status devsym__mirror_read(devsym__mirror *mirror, const devsym__segments *segments,
                                  devsym__ranges windows, void *image) {
    const devsym__plan plan = {.segments = *segments};
    devsym__route route;
    DEVSYM__TRY(devsym__find_route(mirror, &plan, &route));
    devsym__wake_for(&mirror->engine->transport, devsym__total_bytes(&windows));
    return devsym__pipe_image(&mirror->engine->transport, DEVSYM__DOWN, route, &windows, image);
}

/* Fetches what is not idle of some windows of the mirror's own image. */
static devsym_status fetch_windows(devsym__mirror *mirror, const devsym__ranges *windows) {
    DEVSYM__SCOPED devsym__ranges idle = {0}, rest = {0};
    DEVSYM__EACH(range, &mirror->idle) {
        const uint64_t copy = devsym__copy_of(mirror, range->start, range->size_bytes);
        if (copy) {
            DEVSYM__TRY(devsym__add_range(&idle, copy - mirror->base, range->size_bytes));
        }
    }
    DEVSYM__TRY(devsym__difference(windows, &idle, &rest));
    return devsym__mirror_read(mirror, &mirror->plan->segments, rest, (void *)mirror->base);
}

/* ---- At once -------------------------------------------------------------------------------- */

devsym_status devsym__mirror_fetch(devsym__mirror *mirror, devsym__plan *plan) {
    devsym__transport *transport = &mirror->engine->transport;
    devsym__range image = {0, plan->list.size_bytes};
    devsym__route route;
    start(mirror, plan);
    DEVSYM__TRY(devsym__find_route(mirror, plan, &route));
    if (!mirror->allocated && !route.on_host && mirror->idle.count == 0) {
        devsym__expect_transfer(transport, DEVSYM__DOWN, route.segments->count, image.size_bytes,
                                (transport->staging.table ? STAGING_WEIGHT : 1) * image.size_bytes);
        if (image.size_bytes <= transport->staging.size_bytes) {
            mirror->base = (uint64_t)transport->staging.bytes;
            return devsym__fetch_to_staging(transport, route, image.size_bytes, run_meanwhile,
                                            mirror);
        }
    }
    DEVSYM__TRY(run_meanwhile(mirror));
    if (!mirror->allocated &&
        !(mirror->allocated = devsym__allocate_aligned(image.size_bytes, DEVSYM__MAX_ALIGNMENT))) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    mirror->base = (uint64_t)mirror->allocated;
    const devsym__ranges windows = devsym__one_range(&image);
    return fetch_windows(mirror, &windows);
}

devsym_status devsym__mirror_keep(devsym__mirror *mirror, devsym__plan *plan,
                                  const devsym__shapes *shapes) {
    DEVSYM__TRY(devsym__plan_image(plan, DEVSYM__WHOLE, shapes, mirror->engine->workers));
    mirror->allocated = devsym__allocate_aligned(plan->list.size_bytes, DEVSYM__MAX_ALIGNMENT);
    return mirror->allocated ? devsym__mirror_fetch(mirror, plan) : DEVSYM_ERROR_NO_MEMORY;
}

/* A capture in pinned memory is a mirror already, if it has the image in one piece. It must stay as
 * it is, since a delivery that lacks memory is tried again. */
static devsym_status borrow_capture(devsym__mirror *mirror, devsym__plan *plan) {
    devsym__route route;
    DEVSYM__TRY(devsym__find_route(mirror, plan, &route));
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a route with no segments has this
    if (route.segments->count > 0 || route.on_host->count > 1) {
        return DEVSYM_OK;
    }
    start(mirror, plan);
    mirror->base = route.on_host->items->device - route.on_host->items->offset;
    mirror->is_pristine = false;
    mirror->engine->device.downloaded_bytes += route.on_host->items->size_bytes;
    devsym__wake_for(&mirror->engine->transport, plan->list.size_bytes);
    return run_meanwhile(mirror);
}

/* ---- On demand ------------------------------------------------------------------------------ */

static bool allow_access(const devsym__mirror *mirror, const devsym__ranges *pages) {
    DEVSYM__EACH(range, pages) {
        void *start = (void *)(mirror->base + range->start);
        if (mprotect(start, range->size_bytes, PROT_READ | PROT_WRITE) != 0) {
            return false;
        }
        if (range->size_bytes >= DEVSYM__MAX_CHUNK_BYTES) {
            (void)madvise(start, range->size_bytes, MADV_HUGEPAGE);
        }
    }
    return true;
}

/* Fetches what is missing of the plan's eager ranges. */
static devsym_status fetch_eager(devsym__mirror *mirror) {
    DEVSYM__SCOPED devsym__ranges pages = {0};
    const uint64_t page_bytes = devsym__page_bytes();
    DEVSYM__EACH(range, &mirror->plan->eager) {
        const uint64_t start = range->start & -page_bytes;
        DEVSYM__TRY(devsym__add_range(&pages, start,
                                      devsym__align(devsym__end_of(*range), page_bytes) - start));
    }
    DEVSYM__TRY(devsym__join_ranges(&pages, devsym__tunable.max_bridged_gap_bytes));
    /* Each range is a mapping of the process, and their number has a limit. One always fits. */
    if (!allow_access(mirror, &pages)) {
        pages.items[0] = (devsym__range){0, mirror->trap.watched.size_bytes};
        pages.count = 1;
        if (!allow_access(mirror, &pages)) {
            return DEVSYM__FAIL(DEVSYM_ERROR_NO_MEMORY,
                                "out of host memory for a copy of the device's structs (%s)",
                                strerror(errno));
        }
    }
    DEVSYM__TRY(devsym__subtract_ranges(&pages, &mirror->fetched));
    DEVSYM__TRY(fetch_windows(mirror, &pages));
    DEVSYM__TRY(DEVSYM__APPEND(&mirror->fetched, pages.items, pages.count));
    return devsym__join_ranges(&mirror->fetched, 0);
}

static devsym_status add_eager(devsym__mirror *mirror, const devsym__part *part) {
    return devsym__add_range(&mirror->plan->eager,
                             devsym__copy_of(mirror, part->device, 0) - mirror->base,
                             part->size_bytes);
}

static devsym_status fetch_on_demand(devsym__mirror *mirror, devsym__plan *whole,
                                     const devsym__plan *structure) {
    start(mirror, whole);
    mirror->is_whole = false;
    DEVSYM__TRY(run_meanwhile(mirror));
    const uint64_t size_bytes = devsym__align(whole->list.size_bytes + 1, devsym__page_bytes());
    mirror->base = (uint64_t)devsym__map_inaccessible(size_bytes);
    DEVSYM__TRY(DEVSYM__NEED(mirror->base));
    mirror->trap.watched = (devsym__range){mirror->base, size_bytes};
    if (whole->eager.count == 0) {
        DEVSYM__TRY(DEVSYM__RESERVE(&whole->eager, structure->parts.count));
        DEVSYM__EACH(part, &structure->parts) {
            DEVSYM__TRY(add_eager(mirror, part));
        }
    }
    return fetch_eager(mirror);
}

/* The plan remembers the part, so that the next download is not interrupted. */
static devsym_status fetch_after_fault(devsym__mirror *mirror) {
    devsym__plan *plan = mirror->plan;
    const uint64_t device = devsym__original_of(mirror, mirror->trap.fault_address);
    const devsym__part *part = &plan->parts.items[DEVSYM__FLOOR(&plan->parts, device)];
    DEVSYM__TRY(device - part->device < part->size_bytes &&
                        ++mirror->interruption_count < DEVSYM__MAX_INTERRUPTIONS
                    ? add_eager(mirror, part)
                    : devsym__add_range(&plan->eager, 0, mirror->trap.watched.size_bytes));
    return fetch_eager(mirror);
}

devsym_status devsym__mirror_run(devsym__mirror *mirror, bool catches_null,
                                 devsym_status (*run)(void *argument), void *argument) {
    const bool needs_trap = mirror->trap.watched.size_bytes > 0 ||
                            (catches_null && mirror->engine->tracing.uses_signals);
    for (;;) {
        if (needs_trap) {
            DEVSYM__TRY(devsym__trap_open(&mirror->trap));
        }
        const devsym_status status = run(argument);
        devsym__trap_close(&mirror->trap);
        if (status != DEVSYM__INTERRUPTED) {
            return status;
        }
        DEVSYM__TRY(fetch_after_fault(mirror));
    }
}

/* ---- Opening and closing -------------------------------------------------------------------- */

devsym_status devsym__mirror_open(devsym__mirror *mirror, const devsym__shapes *shapes,
                                  devsym__mirror_use use) {
    devsym__engine *engine = mirror->engine;
    devsym__plan *whole = &engine->plans[DEVSYM__WHOLE],
                 *structure = &engine->plans[DEVSYM__STRUCTURE];
    DEVSYM__TRY(devsym__plan_image(whole, DEVSYM__WHOLE, shapes, engine->workers));
    if (mirror->captured && mirror->captured->is_pinned && !use.is_decoded) {
        DEVSYM__TRY(borrow_capture(mirror, whole));
        if (mirror->plan) {
            return DEVSYM_OK;
        }
    }
    uint64_t size_bytes = whole->list.size_bytes;
    DEVSYM__EACH(pool, &mirror->pools) {
        size_bytes -= devsym__min(size_bytes, pool->end - pool->used_end);
    }
    if (size_bytes <= devsym__tunable.max_bridged_gap_bytes || engine->inspect_download ||
        (use.is_all_wanted && size_bytes <= devsym__tunable.max_whole_mirror_bytes) ||
        (use.is_decoded && !engine->tracing.uses_signals)) {
        return devsym__mirror_fetch(mirror, whole);
    }
    DEVSYM__TRY(devsym__plan_image(structure, DEVSYM__STRUCTURE, shapes, engine->workers));
    return size_bytes / 2 <= structure->list.size_bytes ? devsym__mirror_fetch(mirror, whole)
           : use.is_decoded                             ? fetch_on_demand(mirror, whole, structure)
                                                        : devsym__mirror_fetch(mirror, structure);
}

devsym_status devsym__mirror_fields(devsym__mirror *mirror, const devsym__table *table) {
    devsym__engine *engine = mirror->engine;
    devsym__plan *plan = &engine->plans[DEVSYM__STRUCTURE];
    DEVSYM__SCOPED_BY(devsym__shape_destroy)
    devsym__shape shape = devsym__shape_of_table(table, ++engine->last_id);
    const devsym__shapes shapes = {&(devsym__shape *){&shape}, 1, 0};
    DEVSYM__TRY(devsym__plan_image(plan, DEVSYM__STRUCTURE, &shapes, engine->workers));
    return devsym__mirror_fetch(mirror, plan);
}

void devsym__mirror_close(devsym__mirror *mirror) {
    if (mirror->trap.watched.size_bytes > 0) {
        (void)munmap((void *)mirror->base, mirror->trap.watched.size_bytes);
    }
    devsym__recycle(mirror->allocated);
    free(mirror->pools.items);
    free(mirror->idle.items);
    free(mirror->fetched.items);
    free(mirror->on_device.items);
    free(mirror->on_host.items);
    *mirror = (devsym__mirror){
        .engine = mirror->engine, .stream = mirror->stream, .captured = mirror->captured};
}
