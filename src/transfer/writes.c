/* Finds out what a download may write, and writes it. */
#include "transfer/writes.h"

/* ---- Two copies of one array ---------------------------------------------------------------- */

/* One host array has two copies on the device if two calls uploaded it, or with DEVSYM_UNSHARED. If
 * a download wrote both, one copy's results would be lost, so it is refused. */

typedef struct {
    uint64_t host, size_bytes, device;
    const devsym__shape *shape;
} written_run;

typedef DEVSYM__VECTOR(written_run) written_runs;

static devsym_status refuse_copies(written_run first, written_run second) {
    const written_run both[] = {first, second};
    const char *names[2];
    char paths[2][256];
    bool is_unshared = false, are_structs = true;
    for (size_t i = 0; i < 2; i++) {
        const devsym__tape *tape = &both[i].shape->tape;
        const size_t entry = devsym__entry_reaching(tape, DEVSYM__ROLE_WRITTEN,
                                                    both[i].device + (second.host - both[i].host));
        names[i] = devsym__root_above(tape, entry)->name;
        devsym__path_of(tape, entry, paths[i], sizeof paths[i]);
        is_unshared |= devsym__roles_of(tape, entry) & DEVSYM__ROLE_UNSHARED;
        are_structs &= (devsym__roles_of(tape, entry) & DEVSYM__ROLE_ROOT) != 0;
    }
    const devsym_status status =
        is_unshared
            ? DEVSYM__FAIL(DEVSYM_ERROR_DESCRIPTION,
                           "%s, and %s of \"%s\", are unshared copies that would both come back "
                           "into the host memory at %p; make one DEVSYM_INPUT",
                           *paths[1] ? paths[1] : "its struct", *paths[0] ? paths[0] : "its struct",
                           names[0], (void *)second.host)
            : DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                           "it and \"%s\" have separate copies of the same host memory, at %p; "
                           "download them one at a time, or %s",
                           names[0], (void *)second.host,
                           are_structs ? "register structs that do not overlap"
                                       : "upload them together");
    return devsym__blame(status, names[1]);
}

static devsym_status check_copies(const devsym__shapes *shapes, devsym__workers *workers) {
    DEVSYM__SCOPED written_runs list = {0};
    DEVSYM__EACH(shape, shapes) {
        DEVSYM__EACH(run, &(*shape)->runs[DEVSYM__WRITTEN]) {
            DEVSYM__TRY(DEVSYM__PUSH(
                &list, (written_run){run->host, run->size_bytes, run->device, *shape}));
        }
        DEVSYM__EACH(grid, &(*shape)->grids) {
            DEVSYM__TRY(DEVSYM__PUSH(&list, (written_run){grid->piece.host, grid->piece.size_bytes,
                                                          grid->piece.offset, *shape}));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT_ON(workers, &list));
    const written_run *furthest = list.items;
    DEVSYM__EACH(next, &list) {
        const uint64_t end = furthest->host + furthest->size_bytes;
        /* Grids in one block may overlap, and then bring the same bytes. */
        if (next->host < end && next->host - next->device != furthest->host - furthest->device) {
            return refuse_copies(*furthest, *next);
        }
        furthest = next->host + next->size_bytes > end ? next : furthest;
    }
    return DEVSYM_OK;
}

/* Mappings that one upload made share no host memory, unless a description asked for copies. */
static bool may_have_copies(const devsym__parties *parties) {
    DEVSYM__EACH(party, parties) {
        if (party->mapping->has_separate_copies ||
            party->mapping->upload != parties->items->mapping->upload) {
            return true;
        }
    }
    return false;
}

devsym_status devsym__prepare_writes(devsym__engine *engine, const devsym__shapes *shapes,
                                     devsym__plan *cache, const devsym__ranges *withheld) {
    DEVSYM__TRY(devsym__follow_protection(engine, shapes, cache, withheld));
    if (!cache->writes_once && may_have_copies(&engine->parties)) {
        DEVSYM__TRY(check_copies(shapes, engine->workers));
    }
    cache->writes_once = true;
    return DEVSYM_OK;
}

/* ---- Comparing and writing ------------------------------------------------------------------ */

void devsym__measure_grids(const devsym__mirror *mirror, devsym__shape *shape) {
    DEVSYM__EACH(grid, &shape->grids) {
        memcpy(&grid->shape, (const void *)devsym__copy_of(mirror, grid->shape_offset, 0),
               sizeof grid->shape);
    }
}

typedef struct {
    const devsym__plan *plan;
    const devsym__ranges *withheld;
} comparison;

static devsym_status compare_chunk(void *argument, char *bytes, uint64_t start, uint64_t end) {
    const comparison *self = argument;
    const uint64_t device = devsym__compare_image(
        self->plan, &(devsym__task){DEVSYM__DOWN, (uint64_t)bytes - start, start, end, false});
    if (!device) {
        return DEVSYM_OK;
    }
    const devsym__tape *tape =
        &self->plan->parts.items[DEVSYM__FLOOR(&self->plan->parts, device)].shape->tape;
    const size_t entry = devsym__entry_reaching(tape, DEVSYM__ROLE_WRITTEN, device);
    const bool is_input =
        self->withheld &&
        devsym__ranges_hold(self->withheld, device - devsym__shift_of(tape, entry), 1);
    return DEVSYM__FAIL_AT(tape, entry, DEVSYM_ERROR_DEVICE_DATA, "%s use devsym_download_copy",
                           is_input
                               ? "was pointed by a kernel at an input, whose host memory no "
                                 "download writes, and has other values there;"
                               : "has other values on the device than in its host memory, which "
                                 "is read-only; if those need not come back, mark it "
                                 "DEVSYM_INPUT, and else make it writable or");
}

devsym_status devsym__compare_unwritable(devsym__mirror *mirror, const devsym__shapes *shapes,
                                         const devsym__ranges *withheld) {
    devsym__engine *engine = mirror->engine;
    bool has_any = false;
    DEVSYM__EACH(shape, shapes) {
        has_any |= (*shape)->runs[DEVSYM__COMPARED].count > 0;
    }
    if (!has_any || mirror->is_whole) {
        return has_any ? compare_chunk(&(comparison){mirror->plan, withheld}, (char *)mirror->base,
                                       0, mirror->plan->list.size_bytes)
                       : DEVSYM_OK;
    }
    devsym__plan *plan = &engine->plans[DEVSYM__COMPARED];
    devsym__route route;
    DEVSYM__TRY(devsym__plan_image(plan, DEVSYM__COMPARED, shapes, engine->workers));
    DEVSYM__TRY(devsym__find_route(mirror, plan, &route));
    const devsym__ranges windows = devsym__one_range(&(devsym__range){0, plan->list.size_bytes});
    return devsym__pipe(&engine->transport, DEVSYM__DOWN, route, &windows, compare_chunk,
                        &(comparison){plan, withheld});
}

devsym_status devsym__write_host(devsym__mirror *mirror, const devsym__shapes *shapes) {
    devsym__engine *engine = mirror->engine;
    if (mirror->is_whole) {
        const devsym__copy_list *list = &mirror->plan->list;
        devsym__copy_chunk(&engine->transport, DEVSYM__DOWN, list, (char *)mirror->base, 0,
                           list->size_bytes);
        return DEVSYM_OK;
    }
    devsym__plan *plan = &engine->plans[DEVSYM__WRITTEN];
    devsym__route route;
    DEVSYM__TRY(devsym__plan_image(plan, DEVSYM__WRITTEN, shapes, engine->workers));
    DEVSYM__TRY(devsym__find_route(mirror, plan, &route));
    return devsym__transfer_list(&engine->transport, DEVSYM__DOWN, route, &plan->list);
}
