#include "transfer/cargo.h"

#include "base/bytes.h"

/* Below this, waking threads costs more than they save. */
#define LEAST_THREADED_BYTES (512 * DEVSYM__KIB)
#define BYTES_PER_THREAD (128 * DEVSYM__KIB)
/* Starting threads takes about as long as copying this much with one. */
#define LEAST_STARTING_BYTES (4 * DEVSYM__MIB)
#define LEAST_TASK_BYTES (32 * DEVSYM__KIB)
/* A transfer this large would only flush the cache. */
#define LEAST_UNCACHED_BYTES (8 * DEVSYM__MIB)
/* Pinned memory of this size is worth a copy of its own, past staging. */
#define LEAST_DIRECT_BYTES (256 * DEVSYM__KIB)

enum {
    MOST_TASKS = 48,
    MOST_DIRECT_SPANS = 256,
    SPANS_AHEAD = 8,
    LINE_BYTES = 64,
    PREFETCHED_BYTES = 4 * LINE_BYTES,
    /* For longer spans, memcpy fills staging faster than stores past the cache. */
    MOST_PIECE_BYTES = 2048
};

static bool has_entry_within(const devsym__index *index, uint64_t start, uint64_t end,
                             bool values_are_sizes) {
    const devsym__entry *entry = devsym__index_floor(index, end - 1);
    return entry && entry->key + (values_are_sizes ? entry->value : sizeof(void *)) > start;
}

/* Any span of `least_bytes` holds one of the offsets that this probes. */
static devsym_status find_large_spans(devsym__cargo *cargo, devsym__entry window,
                                      uint64_t least_bytes) {
    for (uint64_t at = window.key + least_bytes - 1; at < window.key + window.value;
         at += least_bytes) {
        const size_t index = DEVSYM__FLOOR(&cargo->spans, at);
        const devsym__span span = cargo->spans.items[index];
        const uint64_t end = span.offset + span.size_bytes;
        if (span.size_bytes < least_bytes || at - span.offset >= span.size_bytes) {
            continue;
        }
        if (!has_entry_within(&cargo->pointers, span.offset, end, false) &&
            !has_entry_within(&cargo->zeros, span.offset, end, true)) {
            DEVSYM__TRY(DEVSYM__PUSH(&cargo->large_spans, index));
        }
        at = end - 1;
    }
    return DEVSYM_OK;
}

devsym_status devsym__cargo_seal(devsym__cargo *cargo) {
    const bool has_windows = cargo->windows.count > 0;
    for (size_t i = 0; !has_windows && i < cargo->spans.count; i++) {
        DEVSYM__TRY(devsym__add_window(&cargo->windows, cargo->spans.items[i].offset,
                                       cargo->spans.items[i].size_bytes));
    }
    for (size_t i = 0; i < cargo->windows.count; i++) {
        cargo->size_bytes += cargo->windows.items[i].value;
    }
    const uint64_t least_bytes =
        devsym__max(LEAST_DIRECT_BYTES, cargo->size_bytes / MOST_DIRECT_SPANS + 1);
    for (size_t i = 0; cargo->spans.count > 0 && i < cargo->windows.count; i++) {
        DEVSYM__TRY(find_large_spans(cargo, cargo->windows.items[i], least_bytes));
    }
    return DEVSYM_OK;
}

void devsym__cargo_destroy(devsym__cargo *cargo) {
    devsym__recycle(cargo->spans.items);
    free(cargo->zeros.items);
    devsym__recycle(cargo->pointers.items);
    free(cargo->windows.items);
    free(cargo->large_spans.items);
    *cargo = (devsym__cargo){0};
}

devsym_status devsym__cargo_add_ranges(devsym__cargo *cargo, const devsym__layout *layout,
                                       const devsym__index *ranges) {
    size_t first = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        const uint64_t start = ranges->items[i].key, end = start + ranges->items[i].value;
        for (size_t j = first; j < layout->units.count && layout->units.items[j].offset < end;
             j++) {
            const devsym__unit unit = layout->units.items[j];
            const uint64_t from = devsym__max(start, unit.offset);
            const uint64_t to = devsym__min(end, unit.offset + unit.payload->size_bytes);
            if (from < to) {
                const uint64_t host = unit.payload->host + (from - unit.offset);
                DEVSYM__TRY(DEVSYM__PUSH(&cargo->spans, (devsym__span){from, host, to - from}));
            }
            first = j;
        }
    }
    return DEVSYM_OK;
}

void devsym__rouse_for(devsym__engine *engine, uint64_t size_bytes) {
    if (size_bytes < LEAST_THREADED_BYTES) {
        return;
    }
    engine->shareable_bytes += size_bytes;
    if (engine->shareable_bytes >= LEAST_STARTING_BYTES) {
        devsym__workers_rouse(engine->workers, size_bytes / BYTES_PER_THREAD);
    }
}

void devsym__rouse_again(devsym__engine *engine, uint64_t size_bytes) {
    if (size_bytes >= LEAST_THREADED_BYTES) {
        devsym__workers_rouse(engine->workers,
                              devsym__min(size_bytes / BYTES_PER_THREAD,
                                          devsym__workers_started(engine->workers) + 1));
    }
}

/* One chunk's work, to be cut into tasks. */
typedef struct {
    devsym__engine *engine;
    devsym__way way;
    const devsym__cargo *cargo;
    uint64_t base; /* where offset 0 would be */
    uint64_t start, end, task_bytes;
    bool is_patched; /* pointers will be written into the bytes, which should then stay cached */
} job;

/* Short spans end before the CPU's own prefetching starts. */
static inline void prefetch(uint64_t address, uint64_t size_bytes) {
    const uint64_t end = address + devsym__min(size_bytes, PREFETCHED_BYTES);
    for (uint64_t line = address - address % LINE_BYTES; line < end; line += LINE_BYTES) {
        __builtin_prefetch((const void *)line);
    }
}

static void copy_spans(const job *self, uint64_t start, uint64_t end) {
    const devsym__span *spans = self->cargo->spans.items;
    const size_t count = self->cargo->spans.count;
    const bool is_inward = self->way == DEVSYM__INWARD;
    const bool is_uncached = self->cargo->size_bytes >= LEAST_UNCACHED_BYTES;
    for (size_t i = DEVSYM__FLOOR(&self->cargo->spans, start); i < count && spans[i].offset < end;
         i++) {
        if (i + SPANS_AHEAD < count) {
            const devsym__span *later = &spans[i + SPANS_AHEAD];
            prefetch(later->host, later->size_bytes);
            prefetch(self->base + later->offset, is_inward ? 0 : later->size_bytes);
        }
        const uint64_t from = devsym__max(start, spans[i].offset);
        const uint64_t to = devsym__min(end, spans[i].offset + spans[i].size_bytes);
        if (from >= to) {
            continue;
        }
        void *host = (void *)(spans[i].host + (from - spans[i].offset));
        void *staged = (void *)(self->base + from);
        if (is_uncached && !is_inward) {
            devsym__stream_copy(host, staged, to - from);
        } else if (is_uncached && !self->is_patched && to - from <= MOST_PIECE_BYTES) {
            devsym__stream_piece(staged, host, to - from);
        } else {
            memcpy(is_inward ? staged : host, is_inward ? host : staged, to - from);
        }
    }
    if (is_uncached) {
        devsym__stream_fence();
    }
}

static void patch_fields(const job *self, uint64_t start, uint64_t end) {
    const devsym__index *pointers = &self->cargo->pointers, *zeros = &self->cargo->zeros;
    for (size_t i = DEVSYM__FLOOR(pointers, start);
         i < pointers->count && pointers->items[i].key < end; i++) {
        const devsym__entry pointer = pointers->items[i];
        const uint64_t from = devsym__max(start, pointer.key);
        const uint64_t to = devsym__min(end, pointer.key + sizeof(void *));
        if (to == from + sizeof(void *)) {
            devsym__store_address(self->base + from, pointer.value);
        } else if (from < to) {
            memcpy((void *)(self->base + from), (const char *)&pointer.value + (from - pointer.key),
                   to - from);
        }
    }
    for (size_t i = DEVSYM__FLOOR(zeros, start); i < zeros->count && zeros->items[i].key < end;
         i++) {
        const uint64_t from = devsym__max(start, zeros->items[i].key);
        const uint64_t to = devsym__min(end, zeros->items[i].key + zeros->items[i].value);
        if (from < to) {
            memset((void *)(self->base + from), 0, to - from);
        }
    }
}

static void run_task(void *argument, size_t index) {
    job self = *(const job *)argument;
    const uint64_t start = self.start + index * self.task_bytes;
    const uint64_t end = devsym__min(self.end, start + self.task_bytes);
    self.is_patched = has_entry_within(&self.cargo->pointers, start, end, false);
    copy_spans(&self, start, end);
    patch_fields(&self, start, end);
}

void devsym__handle_cargo(devsym__engine *engine, devsym__way way, const devsym__cargo *cargo,
                          char *bytes, uint64_t start, uint64_t end) {
    job self = {engine, way, cargo, (uint64_t)bytes - start, start, end, end - start, false};
    if (start == end) {
        return;
    }
    if (cargo->size_bytes >= LEAST_THREADED_BYTES) {
        if (cargo->size_bytes >= LEAST_STARTING_BYTES) {
            devsym__rouse_for(engine, cargo->size_bytes);
        }
        self.task_bytes = devsym__max(devsym__align((end - start) / MOST_TASKS + 1, LINE_BYTES),
                                      LEAST_TASK_BYTES);
    }
    devsym__workers_run(engine->workers, run_task, &self,
                        (end - start + self.task_bytes - 1) / self.task_bytes);
}

static devsym_status handle_chunk(void *argument, char *bytes, uint64_t start, uint64_t end) {
    const job *self = argument;
    devsym__handle_cargo(self->engine, self->way, self->cargo, bytes, start, end);
    return DEVSYM_OK;
}

static bool is_pinned(const devsym__engine *engine, const devsym__cargo *cargo, size_t large) {
    const devsym__span *span = &cargo->spans.items[cargo->large_spans.items[large]];
    return engine->device.backend->is_pinned(span->host, span->size_bytes);
}

bool devsym__has_pinned_span(const devsym__engine *engine, const devsym__cargo *cargo) {
    for (size_t i = 0; i < cargo->large_spans.count; i++) {
        if (is_pinned(engine, cargo, i)) {
            return true;
        }
    }
    return false;
}

/* Moves pinned spans directly, and the rest through staging. */
static devsym_status haul_mixed(job *self, devsym__route route, devsym__index *direct,
                                devsym__cargo *staged) {
    const devsym__cargo *cargo = self->cargo;
    for (size_t i = 0; i < cargo->windows.count; i++) {
        DEVSYM__TRY(DEVSYM__PUSH(&staged->windows, cargo->windows.items[i]));
    }
    for (size_t i = 0; i < cargo->large_spans.count; i++) {
        const devsym__span span = cargo->spans.items[cargo->large_spans.items[i]];
        if (is_pinned(self->engine, cargo, i)) {
            DEVSYM__TRY(devsym__index_add(direct, span.offset, span.size_bytes));
            staged->size_bytes -= span.size_bytes;
        }
    }
    DEVSYM__TRY(devsym__subtract_ranges(&staged->windows, direct));
    self->cargo = staged;
    DEVSYM__TRY(devsym__pipe(self->engine, self->way, route, &staged->windows, handle_chunk, self));
    for (size_t i = 0; i < direct->count; i++) {
        const devsym__span span =
            cargo->spans.items[DEVSYM__FLOOR(&cargo->spans, direct->items[i].key)];
        const devsym__batch batch =
            devsym__batch_of(route.segments, span.offset, span.offset + span.size_bytes,
                             span.host - span.offset, self->way);
        DEVSYM__TRY(devsym__issue(self->engine, &batch, route.stream));
    }
    return devsym__engine_wait(self->engine, route.stream);
}

devsym_status devsym__haul(devsym__engine *engine, devsym__way way, devsym__route route,
                           const devsym__cargo *cargo) {
    job self = {.engine = engine, .way = way, .cargo = cargo};
    if (!devsym__has_pinned_span(engine, cargo)) {
        devsym__rouse_for(engine, cargo->size_bytes);
        return devsym__pipe(engine, way, route, &cargo->windows, handle_chunk, &self);
    }
    devsym__index direct = {0};
    devsym__cargo staged = *cargo;
    staged.windows = (devsym__index){0};
    const devsym_status status = haul_mixed(&self, route, &direct, &staged);
    if (status != DEVSYM_OK) {
        devsym__abandon_stream(engine, route.stream);
    }
    free(direct.items);
    free(staged.windows.items);
    return status;
}
