/* Copies between the host and a plan's image. Within a part, a task counts in device addresses. */
#include "transfer/plan.h"

#define HOT static inline __attribute__((always_inline))

enum {
    RUNS_AHEAD = 8
};

/* ---- Strips --------------------------------------------------------------------------------- */

/* The objects of a strip that meet a stretch of addresses. */
typedef struct {
    devsym__column columns[DEVSYM__MAX_COLUMNS];
    size_t column_count;
    uint64_t address, stride_bytes;
    size_t first, end;
} strip;

static void open_strip(strip *self, const devsym__tape *tape, devsym__patch patch, uint64_t start,
                       uint64_t end) {
    const devsym__visit *visit = &tape->visits.items[patch.value];
    self->column_count = devsym__list_columns(tape, visit, self->columns);
    self->address = devsym__address_of_patch(patch);
    self->stride_bytes = devsym__type_of_visit(tape, visit)->size_bytes;
    self->first = start > self->address ? (start - self->address) / self->stride_bytes : 0;
    self->end =
        devsym__min((end - self->address - 1) / self->stride_bytes + 1, visit->object_count);
}

static void patch_column(const strip *self, devsym__column column, const devsym__task *task) {
    const uint64_t first_field = self->address + column.offset, stride_bytes = self->stride_bytes;
    const uint64_t base = task->base;
    for (size_t i = self->first, end = self->end; i < end; i++) {
        const uint64_t field = first_field + i * stride_bytes;
        const uint64_t value = column.values ? column.values[i] : 0;
        /* Only the first and the last object can reach outside the task. */
        if (column.size_bytes != sizeof value) {
            devsym__patch_zeros(task, (devsym__range){field, column.size_bytes});
        } else if (i == self->first || i + 1 == end) {
            devsym__patch_pointer(task, field, value);
        } else {
            devsym__store_address(base + field, value);
        }
    }
}

/* ---- Uploads -------------------------------------------------------------------------------- */

__attribute__((noinline)) static void apply_patch(const devsym__tape *tape, devsym__patch patch,
                                                  const devsym__task *task) {
    const uint64_t address = devsym__address_of_patch(patch);
    const uint64_t end = devsym__end_of_patch(tape, patch);
    strip objects;
    switch (devsym__kind_of_patch(patch)) {
    case DEVSYM__PATCH_BYTE:
        *(uint8_t *)(task->base + address) = (uint8_t)patch.value;
        break;
    case DEVSYM__PATCH_ZEROS:
        devsym__patch_zeros(task, (devsym__range){address, patch.value});
        break;
    case DEVSYM__PATCH_STRIP:
        open_strip(&objects, tape, patch, task->start, task->end);
        for (size_t i = 0; i < objects.column_count; i++) {
            patch_column(&objects, objects.columns[i], task);
        }
        break;
    default:
        for (uint64_t at = address; at < end; at += sizeof patch.value) {
            devsym__patch_pointer(task, at, patch.value);
        }
    }
}

void devsym__apply_patches(const devsym__shape *shape, const devsym__task *given) {
    const devsym__task task = *given; /* which the stores cannot alias */
    const devsym__patch *patches = shape->patches.items;
    const size_t count = shape->patches.count;
    for (size_t i = devsym__first_patch(&shape->patches, &shape->tape, task.start); i < count;
         i++) {
        const devsym__patch patch = patches[i];
        const uint64_t address = devsym__address_of_patch(patch);
        const unsigned kind = devsym__kind_of_patch(patch);
        if (address >= task.end) {
            break;
        }
        const bool is_inside = address >= task.start && address + 2 * sizeof(void *) <= task.end;
        if (is_inside && (kind == DEVSYM__PATCH_WORD || kind == DEVSYM__PATCH_TWO_WORDS)) {
            devsym__store_address(task.base + address, patch.value);
            devsym__store_address(task.base + address + kind - sizeof(void *), patch.value);
        } else if (is_inside && kind == DEVSYM__PATCH_ZEROS && patch.value == sizeof(void *)) {
            devsym__store_address(task.base + address, 0);
        } else {
            apply_patch(&shape->tape, patch, given);
        }
    }
}

/* Takes the runs from `*next` on that follow each other on both sides, as one piece. */
HOT devsym__piece next_piece(const devsym__blocks *runs, size_t *next, uint64_t end) {
    const devsym__block *run = &runs->items[(*next)++];
    devsym__piece piece = {run->device, run->host, run->size_bytes};
    if (*next + RUNS_AHEAD < runs->count) {
        __builtin_prefetch((const void *)run[RUNS_AHEAD].host);
    }
    for (run++; *next < runs->count && run->host == piece.host + piece.size_bytes &&
                run->device == piece.offset + piece.size_bytes && run->device < end;
         run++, ++*next) {
        piece.size_bytes += run->size_bytes;
    }
    return piece;
}

static void fill(const devsym__shape *shape, const devsym__task *given) {
    devsym__task task = *given;
    const devsym__blocks runs = shape->runs[DEVSYM__SENT];
    const size_t patch = devsym__first_patch(&shape->patches, &shape->tape, task.start);
    const bool is_patched = patch < shape->patches.count &&
                            devsym__address_of_patch(shape->patches.items[patch]) < task.end;
    for (size_t i = DEVSYM__FLOOR(&runs, task.start);
         i < runs.count && runs.items[i].device < task.end;) {
        const devsym__piece piece = next_piece(&runs, &i, task.end);
        /* A cache line that gets both kinds of store takes several times as long to write. So one
         * piece that cannot pass the cache decides for the rest. */
        task.is_uncached &= !is_patched && devsym__can_stream(piece.offset, piece.size_bytes);
        devsym__copy_piece(&task, piece);
    }
    if (is_patched) {
        devsym__apply_patches(shape, given);
    }
}

/* ---- Downloads: what lies between the patches ----------------------------------------------- */

/* What is done with each such gap. The functions below are compiled once for each. */
typedef enum {
    WRITE,
    COMPARE,
    LIST
} action;

typedef struct {
    devsym__task task;
    uint64_t shift;         /* from the device to the host, for the run at hand */
    uint64_t difference;    /* for COMPARE */
    devsym__pieces *pieces; /* this and the next are for LIST */
    devsym_status status;
} walk;

HOT void take_gap(walk *self, action what, uint64_t start, uint64_t end) {
    void *const host = (void *)(start + self->shift);
    const void *const staged = (const void *)(self->task.base + start);
    if (start >= end) {
    } else if (what == WRITE && self->task.is_uncached &&
               end - start >= DEVSYM__MIN_STREAMED_BYTES) {
        devsym__stream_copy(host, staged, end - start);
    } else if (what == WRITE) {
        devsym__copy_bytes(host, staged, end - start);
    } else if (what == COMPARE && memcmp(host, staged, end - start) != 0) {
        for (self->difference = start; *(const char *)(self->difference + self->shift) ==
                                       *(const char *)(self->difference + self->task.base);) {
            self->difference++;
        }
    } else if (what == LIST && self->status == DEVSYM_OK) {
        self->status =
            DEVSYM__PUSH(self->pieces, (devsym__piece){start, (uint64_t)host, end - start});
    }
}

/* Takes the gaps before each of the strip's fields, and returns where the next gap starts. */
HOT uint64_t take_strip(walk *self, action what, const devsym__tape *tape, devsym__patch patch,
                        uint64_t at, uint64_t end) {
    strip objects;
    open_strip(&objects, tape, patch, at, end);
    for (size_t i = objects.first; i < objects.end; i++) {
        const uint64_t object = objects.address + i * objects.stride_bytes;
        for (size_t j = 0; j < objects.column_count; j++) {
            const uint64_t field = object + objects.columns[j].offset;
            take_gap(self, what, at, devsym__min(field, end));
            at = devsym__max(at, field + objects.columns[j].size_bytes);
        }
    }
    return at;
}

HOT void take_runs(walk *self, action what, const devsym__shape *shape, devsym__blocks runs) {
    const devsym__tape *tape = &shape->tape;
    const devsym__patch *patches = shape->patches.items;
    const size_t patch_count = shape->patches.count;
    size_t next = devsym__first_patch(&shape->patches, tape, self->task.start);
    for (size_t i = DEVSYM__FLOOR(&runs, self->task.start);
         i < runs.count && runs.items[i].device < self->task.end;) {
        const devsym__piece piece = next_piece(&runs, &i, self->task.end);
        const uint64_t end = devsym__min(piece.offset + piece.size_bytes, self->task.end);
        uint64_t at = devsym__max(piece.offset, self->task.start);
        self->shift = piece.host - piece.offset;
        for (; next < patch_count && devsym__address_of_patch(patches[next]) < end; next++) {
            const devsym__patch patch = patches[next];
            const uint64_t patch_end = devsym__end_of_patch(tape, patch);
            if (devsym__kind_of_patch(patch) == DEVSYM__PATCH_STRIP) {
                at = patch_end > at ? take_strip(self, what, tape, patch, at, end) : at;
            } else {
                take_gap(self, what, at, devsym__address_of_patch(patch));
                at = devsym__max(at, patch_end);
            }
            if (patch_end > end) {
                break; /* it reaches into the next run */
            }
        }
        take_gap(self, what, at, end);
    }
}

static void drain(const devsym__shape *shape, const devsym__task *task) {
    walk self = {.task = *task};
    take_runs(&self, WRITE, shape, shape->runs[DEVSYM__WRITTEN]);
    for (size_t i = 0; i < shape->grids.count && shape->grids.items[i].piece.offset < task->end;
         i++) {
        devsym__copy_grid(&shape->grids.items[i], task);
    }
}

devsym_status devsym__list_pieces(const devsym__shape *shape, devsym__block run,
                                  const devsym__ranges *skipped, devsym__pieces *pieces) {
    walk self = {.task = {.start = run.device, .end = run.device + run.size_bytes},
                 .pieces = pieces};
    devsym__blocks runs = {&run, 1, 0};
    if (skipped) {
        DEVSYM__TRY(devsym__take_out(&runs, skipped, false, NULL));
    }
    take_runs(&self, LIST, shape, runs);
    free(runs.capacity > 0 ? runs.items : NULL);
    return self.status;
}

/* ---- From an image to its parts ------------------------------------------------------------- */

/* Does the task's work on the parts that it meets, and returns a difference if `compares`. */
HOT uint64_t walk_parts(const devsym__plan *plan, const devsym__task *whole, bool compares) {
    const devsym__segment *segment =
        &plan->segments.items[DEVSYM__FLOOR(&plan->segments, whole->start)];
    const uint64_t first =
        segment->device +
        devsym__min(whole->start - devsym__min(whole->start, segment->offset), segment->size_bytes);
    for (size_t i = DEVSYM__FLOOR(&plan->parts, first); i < plan->parts.count; i++) {
        const devsym__part *part = &plan->parts.items[i];
        while (part->device >= segment->device + segment->size_bytes) {
            segment++;
        }
        const uint64_t shift = segment->offset - segment->device, offset = part->device + shift;
        if (offset >= whole->end) {
            break;
        }
        const uint64_t end = devsym__min(offset + part->size_bytes, whole->end);
        for (uint64_t at = devsym__max(offset, whole->start), stop; at < end; at = stop) {
            stop = devsym__min(at + DEVSYM__SLICE_BYTES, end);
            walk self = {.task = {whole->way, whole->base + shift, at - shift, stop - shift,
                                  whole->is_uncached}};
            if (compares) {
                take_runs(&self, COMPARE, part->shape, part->shape->runs[DEVSYM__COMPARED]);
            } else {
                (whole->way == DEVSYM__UP ? fill : drain)(part->shape, &self.task);
            }
            if (self.difference) {
                return self.difference;
            }
        }
    }
    return 0;
}

void devsym__copy_image(const void *plan, const devsym__task *task) {
    walk_parts(plan, task, false);
}

uint64_t devsym__compare_image(const devsym__plan *plan, const devsym__task *task) {
    return walk_parts(plan, task, true);
}
