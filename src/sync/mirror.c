/* Finds memory for a host mirror and fills it, at once or as descriptions read it. */
#include "sync/mirror.h"

#include "base/address_space.h"
#include "transport/copy_list.h"

#include <devsym/grid.h>
#include <errno.h>
#include <sys/mman.h>

/* A mirror that does not fit in the pinned buffer takes a much slower path, so count its bytes this
 * many times when deciding whether to grow the buffer. */
enum {
    STAGING_WEIGHT = 4
};

/* In an irregular or kept block, descriptions read only the described parts. */
static devsym_status add_read_parts(const devsym__space *space, devsym__ranges *eager) {
    const devsym__graph *graph = space->graph;
    const unsigned partly = DEVSYM__BLOCK_IRREGULAR | DEVSYM__BLOCK_KEPT;
    for (size_t i = 0; i < devsym__edge_count(graph); i++) {
        const devsym__field field = devsym__field_at(graph, i);
        if (devsym__block_at(graph, field.holder)->flags & partly) {
            DEVSYM__TRY(devsym__add_range(eager, space->offsets[field.holder] + field.offset,
                                          field.statement->options & DEVSYM__OPTION_STRIDED
                                              ? sizeof(devsym_grid_f32)
                                              : devsym__nonportable_bytes(field.statement)));
        }
        if ((field.statement->target_flags & DEVSYM__BLOCK_READ) && devsym__has_target(&field) &&
            devsym__is_in_image(graph, field.target) &&
            (devsym__block_at(graph, field.target)->flags & partly)) {
            DEVSYM__TRY(devsym__add_range(eager, space->offsets[field.target] + field.start,
                                          field.used_bytes));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__choose_eager(const devsym__layout *layout, devsym__mappings mappings,
                                   devsym__ranges *eager) {
    const uint64_t gap_bytes = devsym__tunable.max_bridged_gap_bytes;
    uint64_t guessable_bytes =
        devsym__min(DEVSYM__MAX_GUESSED_BYTES, devsym__tunable.max_whole_mirror_bytes);
    bool has_parts = false;
    for (size_t i = 0; i < layout->pieces.count; i++) {
        const devsym__piece *piece = &layout->pieces.items[i];
        const bool is_read = piece->flags & (DEVSYM__BLOCK_READ | DEVSYM__BLOCK_HOLDS_FIELDS);
        const bool is_small = piece->size_bytes <= DEVSYM__MAX_GUESSED_ARRAY_BYTES * piece->count;
        uint64_t size_bytes = 0;
        if (is_read &&
            (is_small || !(piece->flags & (DEVSYM__BLOCK_IRREGULAR | DEVSYM__BLOCK_KEPT)) ||
             piece->count > 1)) {
            size_bytes = piece->size_bytes;
        } else if (is_read) {
            has_parts = true;
            size_bytes = piece->first ? 0 : mappings.items[i]->graph->struct_bytes;
        } else if (is_small) {
            size_bytes = devsym__min(piece->size_bytes, guessable_bytes);
            guessable_bytes -= size_bytes;
        }
        DEVSYM__TRY(
            devsym__append_range(eager, (devsym__range){piece->offset, size_bytes}, gap_bytes));
    }
    for (size_t i = 0; has_parts && i < mappings.count; i++) {
        DEVSYM__TRY(add_read_parts(&layout->spaces[i], eager));
    }
    return has_parts ? devsym__join_ranges(eager, gap_bytes) : DEVSYM_OK;
}

static devsym_status run_meanwhile(devsym__mirror *mirror) {
    return mirror->meanwhile ? mirror->meanwhile(mirror->argument) : DEVSYM_OK;
}

static devsym_status fetch_into_staging(devsym__mirror *mirror) {
    devsym__transport *transport = &mirror->engine->transport;
    mirror->base = (uint64_t)transport->staging.bytes;
    const devsym__batch batch =
        devsym__staged_batch(transport, mirror->route.segments, 0, mirror->layout->size_bytes,
                             mirror->base, DEVSYM__DOWN);
    devsym_status status = devsym__issue(transport, &batch, mirror->route.stream);
    devsym__wake_for(transport, mirror->layout->size_bytes);
    status = status == DEVSYM_OK ? run_meanwhile(mirror) : status;
    if (status != DEVSYM_OK) {
        devsym__abandon_stream(transport, mirror->route.stream);
        return status;
    }
    return devsym__transport_wait(transport, mirror->route.stream);
}

static devsym_status fetch_whole(devsym__mirror *mirror) {
    devsym__transport *transport = &mirror->engine->transport;
    const uint64_t size_bytes = mirror->layout->size_bytes;
    mirror->is_whole = true;
    if (!mirror->memory && !mirror->route.on_host) {
        devsym__expect_transfer(transport, DEVSYM__DOWN, mirror->route.segments->count, size_bytes,
                                (transport->staging.table ? STAGING_WEIGHT : 1) * size_bytes);
        if (size_bytes <= transport->staging.size_bytes) {
            return fetch_into_staging(mirror);
        }
    }
    DEVSYM__TRY(run_meanwhile(mirror));
    mirror->allocated =
        mirror->memory ? NULL : devsym__allocate_aligned(size_bytes, DEVSYM__MAX_ALIGNMENT);
    mirror->base = (uint64_t)(mirror->memory ? mirror->memory : mirror->allocated);
    const devsym__ranges windows = devsym__one_range(&(devsym__range){0, size_bytes});
    devsym__wake_for(transport, size_bytes);
    return mirror->base ? devsym__pipe_image(transport, DEVSYM__DOWN, mirror->route, &windows,
                                             (void *)mirror->base)
                        : DEVSYM_ERROR_NO_MEMORY;
}

static bool allow_access(const devsym__mirror *mirror, const devsym__ranges *pages) {
    for (size_t i = 0; i < pages->count; i++) {
        void *start = (void *)(mirror->base + pages->items[i].start);
        if (mprotect(start, pages->items[i].size_bytes, PROT_READ | PROT_WRITE) != 0) {
            return false;
        }
        if (pages->items[i].size_bytes >= DEVSYM__MAX_CHUNK_BYTES) {
            (void)madvise(start, pages->items[i].size_bytes, MADV_HUGEPAGE);
        }
    }
    return true;
}

static devsym_status fetch_pages(devsym__mirror *mirror, const devsym__ranges *offsets,
                                 devsym__ranges *pages) {
    const uint64_t page_bytes = devsym__page_bytes();
    for (size_t i = 0; i < offsets->count; i++) {
        const uint64_t start = offsets->items[i].start & -page_bytes;
        const uint64_t end = devsym__align(devsym__end_of(offsets->items[i]), page_bytes);
        DEVSYM__TRY(devsym__add_range(pages, start, end - start));
    }
    DEVSYM__TRY(devsym__join_ranges(pages, devsym__tunable.max_bridged_gap_bytes));
    /* Each range is a mapping of the process, and their number has a limit. One always fits. */
    if (!allow_access(mirror, pages)) {
        pages->items[0] = (devsym__range){0, mirror->trap.watched.size_bytes};
        pages->count = 1;
        if (!allow_access(mirror, pages)) {
            return DEVSYM__FAIL(DEVSYM_ERROR_NO_MEMORY,
                                "out of host memory for a copy of the device's structs (%s)",
                                strerror(errno));
        }
    }
    DEVSYM__TRY(devsym__subtract_ranges(pages, &mirror->fetched));
    devsym__wake_for(&mirror->engine->transport, devsym__total_bytes(pages));
    DEVSYM__TRY(devsym__pipe_image(&mirror->engine->transport, DEVSYM__DOWN, mirror->route, pages,
                                   (void *)mirror->base));
    for (size_t i = 0; i < pages->count; i++) {
        DEVSYM__TRY(DEVSYM__PUSH(&mirror->fetched, pages->items[i]));
    }
    return devsym__join_ranges(&mirror->fetched, 0);
}

devsym_status devsym__mirror_fetch(devsym__mirror *mirror, const devsym__ranges *offsets) {
    devsym__ranges pages = {0};
    const devsym_status status =
        mirror->is_whole ? DEVSYM_OK : fetch_pages(mirror, offsets, &pages);
    free(pages.items);
    return status;
}

static devsym_status fetch_partly(devsym__mirror *mirror) {
    DEVSYM__TRY(run_meanwhile(mirror));
    const uint64_t size_bytes = devsym__align(mirror->layout->size_bytes, devsym__page_bytes());
    mirror->base = (uint64_t)devsym__map_inaccessible(size_bytes);
    if (!mirror->base) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    mirror->trap.watched = (devsym__range){mirror->base, size_bytes};
    return devsym__mirror_fetch(mirror, mirror->eager);
}

devsym_status devsym__mirror_open(devsym__mirror *mirror) {
    devsym__layout *layout = mirror->layout;
    const uint64_t eager_bytes = devsym__total_bytes(mirror->eager);
    const bool is_whole =
        mirror->memory || !mirror->engine->tracing.uses_signals ||
        (mirror->has_host && mirror->engine->inspect_download) ||
        ((mirror->is_mostly_wanted || !mirror->has_host) &&
         layout->size_bytes <= devsym__tunable.max_whole_mirror_bytes) ||
        layout->size_bytes <=
            eager_bytes + devsym__max(devsym__tunable.max_bridged_gap_bytes, eager_bytes / 8);
    DEVSYM__TRY(is_whole ? fetch_whole(mirror) : fetch_partly(mirror));
    for (size_t i = 0; i < mirror->mappings.count; i++) {
        layout->spaces[i].base = mirror->base;
    }
    for (size_t i = 0; i < layout->outside.count; i++) {
        layout->offsets[layout->outside.items[i].key] =
            layout->outside.items[i].value - mirror->base;
    }
    return devsym__translate_fields(mirror);
}

void devsym__mirror_close(devsym__mirror *mirror) {
    if (mirror->trap.watched.size_bytes > 0) {
        (void)munmap((void *)mirror->base, mirror->trap.watched.size_bytes);
    }
    devsym__recycle(mirror->allocated);
    free(mirror->fetched.items);
    devsym__discard(mirror->changes.items);
    devsym__discard(mirror->changed_fields.items);
    devsym__discard(mirror->translations.items);
}

/* Adds the block at `offset` and, unless `*site` is NULL, all that this statement leads to. A
 * description that reads one array of a statement mostly reads the others too. Sets `*site` to a
 * statement that leads to that block. */
static devsym_status add_targets(const devsym__mirror *mirror, uint64_t offset,
                                 const devsym__site **site) {
    const devsym__site *const wanted = *site;
    for (size_t number = 0; number < mirror->mappings.count; number++) {
        const devsym__space *space = &mirror->layout->spaces[number];
        for (size_t i = 0; i < devsym__edge_count(space->graph); i++) {
            const devsym__field field = devsym__field_at(space->graph, i);
            if (!devsym__has_target(&field) || !devsym__is_in_image(space->graph, field.target)) {
                continue;
            }
            const devsym__range block = {space->offsets[field.target],
                                         devsym__block_at(space->graph, field.target)->size_bytes};
            const bool holds = offset - block.start < block.size_bytes;
            if (wanted ? field.statement->site == wanted : holds) {
                DEVSYM__TRY(DEVSYM__PUSH(mirror->eager, block));
            }
            *site = holds && field.used_bytes > 0 ? field.statement->site : *site;
        }
    }
    return DEVSYM_OK;
}

static devsym_status fetch_after_fault(devsym__mirror *mirror) {
    const uint64_t offset = mirror->trap.fault_address - mirror->base;
    const size_t known_count = mirror->eager->count;
    const devsym__site *site = NULL;
    devsym_status status = add_targets(mirror, offset, &site);
    status = status == DEVSYM_OK && site ? add_targets(mirror, offset, &site) : status;
    if (status == DEVSYM_OK && (mirror->eager->count == known_count ||
                                ++mirror->interruption_count >= DEVSYM__MAX_INTERRUPTIONS)) {
        status = devsym__add_range(mirror->eager, 0, mirror->layout->size_bytes);
    }
    if (status == DEVSYM_OK) {
        status = devsym__join_ranges(mirror->eager, devsym__tunable.max_bridged_gap_bytes);
    }
    if (status != DEVSYM_OK) {
        mirror->eager->count = known_count;
        return status;
    }
    return devsym__mirror_fetch(mirror, mirror->eager);
}

devsym_status devsym__mirror_run(devsym__mirror *mirror,
                                 devsym_status (*run)(void *argument, devsym__trap *),
                                 void *argument) {
    if (mirror->is_whole) {
        return run(argument, NULL);
    }
    for (;;) {
        DEVSYM__TRY(devsym__trap_open(&mirror->trap));
        const devsym_status status = run(argument, &mirror->trap);
        devsym__trap_close(&mirror->trap);
        if (status != DEVSYM__INTERRUPTED) {
            return status;
        }
        DEVSYM__TRY(fetch_after_fault(mirror));
    }
}

static devsym_status run_validation(void *argument, devsym__trap *trap) {
    devsym__validation *validation = argument;
    validation->trap = trap;
    const devsym_status status = devsym__validate(validation);
    if (status == DEVSYM__INTERRUPTED) {
        devsym__validation_destroy(validation);
    }
    return status;
}

devsym_status devsym__mirror_validate(devsym__mirror *mirror, devsym__validation *validation) {
    validation->spaces = mirror->layout->spaces;
    validation->count = mirror->mappings.count;
    validation->options = &mirror->engine->tracing;
    validation->translate = devsym__translate_field;
    validation->argument = mirror;
    DEVSYM__TRY(devsym__list_translations(mirror));
    return devsym__mirror_run(mirror, run_validation, validation);
}
