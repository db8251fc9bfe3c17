/* Opens a mirror, replays the descriptions on it, and validates what has changed. */
#include "sync/reading.h"

#include "graph/replay.h"

static devsym_status add_redirected(devsym__segments *route, devsym__segment segment) {
    devsym__segment *last = route->count ? &route->items[route->count - 1] : NULL;
    if (last && last->device - last->offset == segment.device - segment.offset) {
        last->size_bytes = segment.offset + segment.size_bytes - last->offset;
        return DEVSYM_OK;
    }
    return DEVSYM__PUSH(route, segment);
}

/* Sends the parts of the layout's segments that were captured to their copies. */
static devsym_status redirect(devsym__reading *reading) {
    const devsym__segments *captured = &reading->captured->copies,
                           *own = &reading->plan->layout.segments;
    devsym__segments *copies =
        reading->captured->is_pinned ? &reading->on_host : &reading->on_device;
    reading->on_device.count = reading->on_host.count = 0;
    for (size_t i = 0; i < own->count; i++) {
        const devsym__segment segment = own->items[i];
        const uint64_t end = segment.device + segment.size_bytes;
        size_t next = DEVSYM__FLOOR(captured, segment.device);
        for (uint64_t at = segment.device, until; at < end; at = until) {
            const devsym__segment *copy = next < captured->count ? &captured->items[next] : NULL;
            const uint64_t offset = segment.offset + (at - segment.device);
            if (copy && copy->offset <= at) {
                until = devsym__max(at, devsym__min(end, copy->offset + copy->size_bytes));
                next++;
                DEVSYM__TRY(
                    until > at
                        ? add_redirected(
                              copies, (devsym__segment){offset, copy->device + (at - copy->offset),
                                                        until - at, NULL})
                        : DEVSYM_OK);
            } else {
                until = copy ? devsym__min(end, copy->offset) : end;
                DEVSYM__TRY(DEVSYM__PUSH(&reading->on_device,
                                         (devsym__segment){offset, at, until - at, NULL}));
            }
        }
    }
    return DEVSYM_OK;
}

static devsym_status open_mirror(devsym__reading *reading) {
    devsym__mirror *mirror = &reading->mirror;
    DEVSYM__TRY(devsym__download_plan(reading->engine, reading->symbols, &reading->plan));
    devsym__plan *plan = reading->plan;
    DEVSYM__TRY(reading->captured ? redirect(reading) : DEVSYM_OK);
    mirror->engine = reading->engine;
    mirror->mappings = plan->mappings;
    mirror->layout = &plan->layout;
    mirror->route =
        (devsym__route){reading->captured ? &reading->on_device : &plan->layout.segments,
                        reading->stream, reading->on_host.count ? &reading->on_host : NULL};
    mirror->eager = &plan->eager;
    mirror->has_host = reading->purpose == DEVSYM__READ_FOR_HOST;
    if (reading->purpose == DEVSYM__READ_FOR_COPY) {
        mirror->memory = devsym__allocate_aligned(plan->layout.size_bytes, DEVSYM__MAX_ALIGNMENT);
        if (!mirror->memory) {
            return DEVSYM_ERROR_NO_MEMORY;
        }
    }
    DEVSYM__TRY(reading->prepare ? reading->prepare(reading->argument) : DEVSYM_OK);
    return devsym__mirror_open(mirror);
}

static void close_mirror(devsym__reading *reading) {
    devsym__mirror_close(&reading->mirror);
    free(reading->mirror.memory);
    memset(&reading->mirror, 0, sizeof reading->mirror);
}

/* Doing this twice undoes it. */
static void exchange_places(devsym__reading *reading) {
    for (size_t i = 0; i < reading->exchanges.count; i++) {
        const devsym__exchange exchange = reading->exchanges.items[i];
        devsym__mapping *first = &reading->symbols.items[exchange.first.graph]->mapping;
        devsym__mapping *second = &reading->symbols.items[exchange.second.graph]->mapping;
        const devsym__place place = first->places[exchange.first.block];
        first->places[exchange.first.block] = second->places[exchange.second.block];
        second->places[exchange.second.block] = place;
        if (place.flags & DEVSYM__PLACE_SHARED) {
            devsym__payload *const record = first->records[exchange.first.block];
            first->records[exchange.first.block] = second->records[exchange.second.block];
            second->records[exchange.second.block] = record;
            /* Another symbol may still have the memory that this one has left. */
            first->has_separate_copies = second->has_separate_copies = true;
        }
        devsym__mapping_touch(&reading->engine->pool, first);
        devsym__mapping_touch(&reading->engine->pool, second);
    }
}

static devsym_status mark_changed(devsym__reading *reading, size_t number) {
    devsym__validation *validation = &reading->validation;
    if (!validation->subjects) {
        validation->subjects = devsym__allocate(reading->symbols.count, sizeof(devsym__subject));
        if (!validation->subjects) {
            return DEVSYM_ERROR_NO_MEMORY;
        }
        for (size_t i = 0; i < reading->symbols.count; i++) {
            const devsym__symbol *symbol = reading->symbols.items[i];
            validation->subjects[i] =
                (devsym__subject){.root = devsym__root_of(symbol),
                                  .may_lag = symbol->mapping.may_lag,
                                  .was_restored = symbol->mapping.was_restored};
        }
    }
    reading->has_changed = validation->subjects[number].has_changed = true;
    return DEVSYM_OK;
}

static devsym_status replay_all(void *argument, devsym__trap *trap) {
    devsym__reading *reading = argument;
    for (size_t i = 0; i < reading->symbols.count; i++) {
        if (reading->has_changed && reading->validation.subjects[i].has_changed) {
            continue;
        }
        const devsym__space *space = &reading->plan->layout.spaces[i];
        const devsym__root root = devsym__root_of(reading->symbols.items[i]);
        const devsym__copy copy = {space->base, space->offsets, trap};
        uint32_t difference;
        DEVSYM__TRY(devsym__run_replay(
            &(devsym__replay){space->graph, &root, &reading->engine->tracing, &copy, 0, false},
            &difference));
        DEVSYM__TRY(difference == DEVSYM__NO_EDGE ? DEVSYM_OK : mark_changed(reading, i));
    }
    return DEVSYM_OK;
}

devsym_status devsym__read_device(devsym__reading *reading) {
    devsym__mirror *mirror = &reading->mirror;
    DEVSYM__TRY(open_mirror(reading));
    if (mirror->changes.count > 0) {
        const devsym_status status = devsym__find_exchanges(reading);
        reading->exchanges.count = status == DEVSYM_OK ? reading->exchanges.count : 0;
        DEVSYM__TRY(status);
    }
    if (reading->exchanges.count > 0) {
        close_mirror(reading);
        exchange_places(reading);
        DEVSYM__TRY(open_mirror(reading));
    }
    for (size_t i = 0; i < mirror->changes.count; i++) {
        DEVSYM__TRY(mark_changed(reading, mirror->changes.items[i].mapping));
    }
    DEVSYM__TRY(devsym__mirror_run(mirror, replay_all, reading));
    reading->validation.kind = DEVSYM__CHECK_DEVICE;
    reading->validation.is_read_only = reading->purpose != DEVSYM__READ_FOR_HOST;
    reading->validation.needs_scratch = reading->purpose == DEVSYM__READ_FOR_SAVE;
    return reading->has_changed ? devsym__mirror_validate(mirror, &reading->validation) : DEVSYM_OK;
}

void devsym__reading_end(devsym__reading *reading) {
    close_mirror(reading);
    exchange_places(reading);
    if (reading->plan && devsym__block_count(reading->symbols.items[0]->mapping.graph) >=
                             DEVSYM__MAX_KEPT_INDEX_BLOCKS) {
        devsym__forget_layout_index(&reading->plan->layout);
    }
    if (reading->has_changed) {
        devsym__validation_destroy(&reading->validation);
        devsym__discard(reading->validation.subjects);
    }
    free(reading->exchanges.items);
    free(reading->on_device.items);
    free(reading->on_host.items);
}

devsym__block_id devsym__recorded_block(const devsym__reading *reading, devsym__block_id id) {
    const uint32_t count = devsym__block_count(reading->symbols.items[id.graph]->mapping.graph);
    if (id.block < count) {
        return id;
    }
    const devsym__alias *taken = reading->validation.taken.items;
    size_t low = 0;
    for (size_t high = reading->validation.taken.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (taken[middle].copy.graph < id.graph) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return taken[low + id.block - count].original;
}
