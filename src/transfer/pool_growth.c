/* Packs the value of each growable into its block, and unpacks it:
 *
 *     | header | value | elements of each owner below it | pool |
 *
 * Owners are listed breadth first, so no depth of nesting takes any stack. A download builds aside
 * whatever does not fit the host's owners, and changes those only when nothing can fail. */
#include "base/chunks.h"
#include "trace/path.h"
#include "transfer/pool.h"

#include <inttypes.h>
#include <stdatomic.h>

#define HOT static inline __attribute__((always_inline))
#define GRAIN_BYTES DEVSYM__POOL_ALIGNMENT /* all elements start at a multiple of this */

/* How a block starts if its value is a vector. No block is smaller. */
typedef struct {
    devsym__growth_header header;
    _Alignas(GRAIN_BYTES) uint64_t words[3];
} block_head;

#define VALUE_OFFSET offsetof(block_head, words)

typedef struct devsym__growth {
    uint64_t value; /* its address on the host, and so the one word of its first owner */
    const devsym__growable *host;
    const devsym__growable_site *site;
    devsym__shape *shape;
    size_t entry;
    devsym__loner *loner;    /* of an upload's draft, until its blocks are measured; or NULL */
    uint64_t device, offset; /* of its block; the latter in the image */
    uint64_t size_bytes;     /* of the part in use */
    devsym__range unused;    /* offsets of the capacity that `append` has left, which do not move */
} growth;

/* The owners at one place in each element of an array. */
typedef struct devsym__column_of_owners {
    const devsym__owner_type *type;
    growth *growth;
    uint64_t host;   /* the address of the first */
    uint64_t offset; /* of the first in the block; 0 if they are only to be destroyed */
    size_t count, stride_bytes, first_spare;
} column;

/* An owner's words, as the start and the sizes of its elements and of its capacity. */
typedef struct {
    uint64_t start, size_bytes, room_bytes;
} contents;

HOT contents contents_of(const devsym__owner_type *type, uint64_t words) {
    const uint64_t start = devsym__load_address(words), one = start ? type->element_bytes : 0;
    return type->size_bytes == sizeof start
               ? (contents){start, one, one}
               : (contents){start, devsym__load_address(words + sizeof start) - start,
                            devsym__load_address(words + 2 * sizeof start) - start};
}

static char *image_at(const devsym__growths *self, const growth *own, uint64_t offset) {
    return self->image + own->offset + offset;
}

static uint64_t block_bytes_of(const growth *own) {
    return devsym__block_at(&own->shape->table->blocks, own->device, NULL)->size_bytes;
}

/* ---- Lists ---------------------------------------------------------------------------------- */

/* Adds a shape's growables: all of them, or those that lie in some runs. */
static devsym_status add_growths(devsym__growths *self, devsym__shape *shape,
                                 const devsym__blocks *runs, devsym__loner *loners) {
    const devsym__tape *tape = &shape->tape;
    for (size_t i = 0; (tape->roles & DEVSYM__ROLE_GROWABLE) && i < tape->entries.count; i++) {
        const devsym__step step = devsym__step_at(tape, i);
        const devsym__place place = tape->places.items[i];
        if ((step.statement->roles & DEVSYM__ROLE_GROWABLE) &&
            (!runs || devsym__runs_hold(runs, (devsym__range){place.field, 1}))) {
            const devsym__growable_site *site = (const void *)step.statement->key.site;
            const uint64_t value =
                devsym__align(step.field + sizeof(devsym__growable), site->value.alignment);
            DEVSYM__TRY(DEVSYM__PUSH(&self->growths, (growth){value,
                                                              (const void *)step.field,
                                                              site,
                                                              shape,
                                                              i,
                                                              loners ? &loners[place.start] : NULL,
                                                              place.start,
                                                              0,
                                                              0,
                                                              {0, 0}}));
        }
    }
    return DEVSYM_OK;
}

/* Leaves each growth once, and starts the columns with the owner of its value. */
static devsym_status start_columns(devsym__growths *self) {
    DEVSYM__TRY(DEVSYM__SORT(&self->growths));
    self->columns.count = 0;
    DEVSYM__EACH(own, &self->growths) {
        growth *next = &self->growths.items[self->columns.count];
        if (self->columns.count == 0 || own->value != next[-1].value) {
            *next = *own;
            DEVSYM__TRY(DEVSYM__PUSH(&self->columns,
                                     (column){&next->site->value, next, (uint64_t)&next->value,
                                              offsetof(devsym__growth_header, value), 1, 0, 0}));
        }
    }
    self->growths.count = self->columns.count;
    return DEVSYM_OK;
}

typedef struct {
    devsym__growths *self;
    column elements;
    devsym_status status;
} lister;

static void add_column(void *argument, const devsym__owner_type *type, void *host) {
    lister *list = argument;
    column added = list->elements;
    added.type = type;
    added.offset += added.offset ? (uint64_t)host - added.host : 0;
    added.host = (uint64_t)host;
    list->status =
        list->status == DEVSYM_OK ? DEVSYM__PUSH(&list->self->columns, added) : list->status;
}

/* Adds the columns of an owner's elements on the host, which are at `offset` in the block. */
static devsym_status add_below(devsym__growths *self, const column *above, contents host,
                               uint64_t offset) {
    const size_t stride_bytes = above->type->element_bytes;
    lister list = {
        self,
        {NULL, above->growth, host.start, offset, host.size_bytes / stride_bytes, stride_bytes, 0},
        DEVSYM_OK};
    if (above->type->list && host.size_bytes > 0) {
        above->type->list((void *)host.start, add_column, &list);
    }
    return list.status;
}

/* The two parts of a block that move. */
static devsym__range part_of(const growth *own, int number) {
    const uint64_t rest = devsym__end_of(own->unused);
    return number == 0 ? (devsym__range){0, own->unused.start}
                       : (devsym__range){rest, own->size_bytes - rest};
}

static devsym_status make_image(devsym__growths *self) {
    DEVSYM__EACH(own, &self->growths) {
        own->offset = devsym__align(self->image_bytes, own->site->site.alignment);
        self->image_bytes = own->offset + own->size_bytes;
    }
    self->image = devsym__allocate_aligned(self->image_bytes, DEVSYM__MAX_ALIGNMENT);
    return self->image ? DEVSYM_OK : DEVSYM_ERROR_NO_MEMORY;
}

/* ---- Uploads -------------------------------------------------------------------------------- */

/* Gives an owner's elements their place and, once there is an image, copies them to it. Only the
 * vector of `append` takes its capacity along. */
static devsym_status pack_owner(devsym__growths *self, const column *owners, size_t index) {
    growth *own = owners->growth;
    const uint64_t address = owners->host + index * owners->stride_bytes;
    const contents host = contents_of(owners->type, address);
    const uint64_t offset = devsym__align(own->size_bytes, owners->type->alignment);
    const bool is_appended = address == own->value && own->site->appended_bytes > 0;
    const uint64_t room_bytes = is_appended ? host.room_bytes : host.size_bytes;
    if (is_appended) {
        own->unused = (devsym__range){offset + host.size_bytes, room_bytes - host.size_bytes};
    }
    own->size_bytes = devsym__align(offset + room_bytes, GRAIN_BYTES);
    if (self->image) {
        const uint64_t start = room_bytes > 0 ? own->device + offset : 0;
        memcpy(image_at(self, own, owners->offset + index * owners->stride_bytes),
               (uint64_t[]){start, start + host.size_bytes, start + room_bytes},
               owners->type->size_bytes);
        if (host.size_bytes > 0) {
            memcpy(image_at(self, own, offset), (const void *)host.start, host.size_bytes);
        }
        DEVSYM__TRY(
            devsym__add_range(&self->owned, host.start, owners->type->fill ? host.room_bytes : 0));
    }
    return add_below(self, owners, host, offset);
}

static devsym_status pack(devsym__growths *self) {
    DEVSYM__TRY(start_columns(self));
    DEVSYM__EACH(own, &self->growths) {
        own->size_bytes = VALUE_OFFSET;
    }
    for (size_t i = 0; i < self->columns.count; i++) {
        const column owners = self->columns.items[i];
        for (size_t index = 0; index < owners.count; index++) {
            DEVSYM__TRY(pack_owner(self, &owners, index));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__measure_growths(devsym__growths *self, const devsym__parties *resent,
                                      const devsym__drafts *drafts) {
    DEVSYM__EACH(party, resent) {
        DEVSYM__TRY(add_growths(self, &party->mapping->uploaded, NULL, NULL));
    }
    DEVSYM__EACH(draft, drafts) {
        DEVSYM__TRY(add_growths(self, &draft->mapping->uploaded, NULL, draft->loners.items));
    }
    devsym_status status = self->growths.count > 0 ? pack(self) : DEVSYM_OK;
    DEVSYM__TRY(status);
    DEVSYM__EACH(own, &self->growths) {
        const uint64_t size_bytes = devsym__max(own->size_bytes, sizeof(block_head)) +
                                    devsym__min(own->host->pool_bytes, DEVSYM__TOO_MANY_BYTES);
        if (own->loner) {
            own->loner->block.size_bytes = size_bytes;
        } else if (block_bytes_of(own) < size_bytes || block_bytes_of(own) / 2 > size_bytes) {
            own->shape->tape.roots.items->symbol->mapping->is_as_uploaded = false;
            status = DEVSYM_ERROR_CANCELLED;
        }
    }
    return status;
}

/* The image stands in for the blocks' host memory, in runs that serve for this upload only. */
static devsym_status add_runs(devsym__growths *self, const growth *own) {
    *(devsym__growth_header *)image_at(self, own, 0) = (devsym__growth_header){
        .pool = {(char *)(own->device + own->size_bytes), own->host->pool_bytes, 0}};
    const devsym__payload *payload = devsym__payload_at(own->shape->table, own->device);
    for (int number = 0; number < 2; number++) {
        const devsym__range part = part_of(own, number);
        const devsym__block run = {own->device + part.start,
                                   (uint64_t)image_at(self, own, part.start), part.size_bytes, 0,
                                   0};
        if (part.size_bytes > 0) {
            DEVSYM__TRY(DEVSYM__PUSH(&own->shape->runs[DEVSYM__SENT], run));
            DEVSYM__TRY(DEVSYM__PUSH(&own->shape->spans[DEVSYM__SENT],
                                     (devsym__device_span){run.device, run.size_bytes, payload}));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__pack_growths(devsym__growths *self, devsym__engine *engine) {
    /* Linking has renumbered entries, and given the blocks their addresses. */
    const size_t count = self->growths.count;
    DEVSYM__EACH(shape, &engine->shapes) {
        if ((*shape)->tape.roles & DEVSYM__ROLE_GROWABLE) {
            DEVSYM__TRY(add_growths(self, *shape, NULL, NULL));
            (*shape)->id = ++engine->last_id;
            (*shape)->has_spans[DEVSYM__SENT] = false;
            DEVSYM__TRY(devsym__list_spans(*shape, DEVSYM__SENT, engine->workers));
        }
    }
    while (self->growths.count > count) {
        const growth *placed = &self->growths.items[--self->growths.count];
        const size_t rank = devsym__rank(self->growths.items, count, sizeof *placed, placed->value);
        self->growths.items[rank - 1].device = placed->device;
    }
    DEVSYM__TRY(make_image(self));
    DEVSYM__EACH(own, &self->growths) {
        DEVSYM__TRY(add_runs(self, own));
    }
    DEVSYM__TRY(pack(self));
    DEVSYM__TRY(devsym__join_ranges(&self->owned, 0));
    DEVSYM__EACH(shape, &engine->shapes) {
        const devsym__tape *tape = &(*shape)->tape;
        if (tape->roles & DEVSYM__ROLE_GROWABLE) {
            DEVSYM__TRY(DEVSYM__SORT(&(*shape)->runs[DEVSYM__SENT]));
        }
        /* Such a pointer would get a copy of its own, and dangle after a download. */
        DEVSYM__EACH(block, &(*shape)->blocks) {
            if (block->host && devsym__ranges_meet(&self->owned, block->host, block->size_bytes)) {
                return DEVSYM__FAIL_AT(
                    tape, devsym__entry_reaching(tape, DEVSYM__ROLE_OWNS, block->device),
                    DEVSYM_ERROR_DESCRIPTION,
                    "points into a growable, whose elements move; keep an index instead");
            }
        }
    }
    return DEVSYM_OK;
}

/* ---- Downloads: fetching -------------------------------------------------------------------- */

#define STRAY                                                                                 \
    "has a vector or pointer that a kernel left without memory of its own in this growable; " \
    "change those only through grow and append, each vector from one thread, and copy none"

static devsym_status read_head(growth *own, const block_head *head) {
    const devsym_pool pool = head->header.pool;
    const uint64_t element_bytes = own->site->appended_bytes;
    const uint64_t end = head->words[1] - own->device, limit = head->words[2] - own->device;
    if (pool.used_bytes > pool.capacity_bytes) {
        return devsym__refuse_full_pool(pool.capacity_bytes, pool.used_bytes,
                                        DEVSYM_ERROR_DEVICE_DATA);
    }
    if (element_bytes > 0 && head->header.missed_count > 0) {
        const uint64_t capacity = (head->words[2] - head->words[0]) / element_bytes;
        return DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA,
                            "ran out of room: kernels wanted %" PRIu64
                            " elements, and its capacity is %" PRIu64
                            "; reserve more, upload, and run them again",
                            capacity + head->header.missed_count, capacity);
    }
    own->size_bytes = (uint64_t)pool.bytes + pool.used_bytes - own->device;
    if (element_bytes > 0 && end >= sizeof *head && end <= limit && limit <= own->size_bytes) {
        own->unused = (devsym__range){end, limit - end};
    }
    return own->size_bytes >= VALUE_OFFSET && own->size_bytes <= block_bytes_of(own)
               ? DEVSYM_OK
               : DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA, STRAY);
}

/* The heads come first, since they say how much is in use.  */
static devsym_status fetch_image(devsym__growths *self, devsym__mirror *mirror) {
    DEVSYM__SCOPED devsym__segments segments = {0};
    DEVSYM__SCOPED devsym__ranges windows = {0};
    DEVSYM__SCOPED block_head *heads = devsym__allocate(self->growths.count, sizeof *heads);
    DEVSYM__TRY(DEVSYM__NEED(heads));
    devsym__range all = {0, 0};
    DEVSYM__EACH(own, &self->growths) {
        DEVSYM__TRY(DEVSYM__PUSH(
            &segments, (devsym__segment){all.size_bytes, own->device, sizeof *heads, NULL}));
        all.size_bytes += sizeof *heads;
    }
    DEVSYM__TRY(devsym__mirror_read(mirror, &segments, devsym__one_range(&all), heads));
    DEVSYM__EACH(own, &self->growths) {
        DEVSYM__TRY(devsym__blame_entry(read_head(own, &heads[own - self->growths.items]),
                                        &own->shape->tape, own->entry));
    }
    DEVSYM__TRY(make_image(self));
    DEVSYM__EACH(own, &self->growths) {
        segments.items[own - self->growths.items] =
            (devsym__segment){own->offset, own->device, own->size_bytes, NULL};
        for (int number = 0; number < 2; number++) {
            const devsym__range part = part_of(own, number);
            DEVSYM__TRY(devsym__add_range(&windows, own->offset + part.start, part.size_bytes));
        }
    }
    DEVSYM__TRY(devsym__join_ranges(&windows, DEVSYM__MAX_ALIGNMENT));
    return devsym__mirror_read(mirror, &segments, windows, self->image);
}

/* ---- Downloads: checking and writing -------------------------------------------------------- */

/* A pass over a column. Each thread works on a copy, which its stores cannot alias. */
typedef struct {
    devsym__growths *self;
    column owners;
    devsym__owner_type type;
    growth own;
    uint64_t block; /* the address of its copy in the image */
    devsym__owner_words *spares;
    devsym_status *results; /* for each chunk */
} pass;

/* One of a column's owners on both sides. */
typedef struct {
    uint64_t host, words; /* the addresses of its words; the latter in the image */
    contents on_host, on_device;
    uint64_t offset;  /* of the device's elements in the block */
    bool is_assigned; /* it is a vector of plain elements, which `fill` copies */
    bool is_replaced; /* by its spare, since it cannot take the elements */
} owner;

HOT owner owner_at(const pass *work, size_t index) {
    const uint64_t step = index * work->owners.stride_bytes;
    const uint64_t host = work->owners.host + step,
                   words = work->block + work->owners.offset + step;
    const contents on_host = contents_of(&work->type, host),
                   found = contents_of(&work->type, words);
    const bool is_assigned = !work->type.list && work->type.size_bytes > sizeof(void *);
    return (owner){host,
                   words,
                   on_host,
                   found,
                   found.room_bytes > 0 ? found.start - work->own.device : VALUE_OFFSET,
                   is_assigned,
                   is_assigned ? found.size_bytes > on_host.room_bytes
                               : found.size_bytes != on_host.size_bytes};
}

/* False if any of a range of the image has an owner already, as in an overlap or a cycle. */
HOT bool claim(_Atomic uint64_t *claimed, uint64_t start, uint64_t size_bytes) {
    const uint64_t end = devsym__align(start + size_bytes, GRAIN_BYTES) / GRAIN_BYTES;
    for (uint64_t at = start / GRAIN_BYTES, count; at < end; at += count) {
        count = devsym__min(end - at, 64 - at % 64);
        const uint64_t bits = UINT64_MAX >> (64 - count) << at % 64;
        if (atomic_fetch_or_explicit(&claimed[at / 64], bits, memory_order_relaxed) & bits) {
            return false;
        }
    }
    return true;
}

HOT devsym_status prepare_owner(const pass *work, owner next, uint64_t *spare) {
    const devsym__owner_type *type = &work->type;
    const contents found = next.on_device;
    if (found.size_bytes > found.room_bytes || found.size_bytes % type->element_bytes != 0 ||
        next.offset < VALUE_OFFSET ||
        !devsym__fits(next.offset, found.room_bytes, work->own.size_bytes) ||
        (found.room_bytes > 0 && next.offset & (devsym__max(type->alignment, GRAIN_BYTES) - 1)) ||
        !claim(work->self->claimed, work->own.offset + next.offset, found.room_bytes) ||
        (next.is_replaced && !type->fill)) {
        return DEVSYM_ERROR_DEVICE_DATA;
    }
    const uint64_t kept_bytes = type->size_bytes > sizeof(void *) ? next.on_host.room_bytes : 0;
    if (next.is_replaced &&
        !type->fill(spare, (const void *)(work->block + next.offset), found.size_bytes,
                    devsym__max(found.size_bytes, kept_bytes))) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    if (!type->list) {
        return DEVSYM_OK;
    }
    /* Old owners are emptied from the deepest up, since a destructor would recurse through them. */
    const column above = work->owners;
    if (next.is_replaced) {
        DEVSYM__TRY(add_below(work->self, &above, next.on_host, 0));
    }
    return add_below(work->self, &above,
                     contents_of(type, next.is_replaced ? (uint64_t)spare : next.host),
                     next.offset);
}

static void prepare_chunk(void *argument, devsym__chunk chunk) {
    const pass work = *(const pass *)argument;
    devsym_status status = DEVSYM_OK;
    memset(work.spares + chunk.begin, 0, (chunk.end - chunk.begin) * sizeof *work.spares);
    for (size_t i = chunk.begin; i < chunk.end && status == DEVSYM_OK; i++) {
        status = prepare_owner(&work, owner_at(&work, i), work.spares[i]);
    }
    work.results[chunk.number] = status;
}

/* The owners in its elements are done, and have left their new words in the image. So do these. */
static void commit_chunk(void *argument, devsym__chunk chunk) {
    const pass work = *(const pass *)argument;
    for (size_t i = chunk.begin; i < chunk.end; i++) {
        const owner next = owner_at(&work, i);
        const owner later = owner_at(&work, devsym__min(i + DEVSYM__VISITS_AHEAD, chunk.end - 1));
        for (uint64_t at = 0; !later.is_replaced && at <= 64; at += 64) {
            __builtin_prefetch((const void *)(work.block + later.offset + at));
            __builtin_prefetch((const void *)(later.on_host.start + at), 1);
        }
        const void *elements = (const void *)(work.block + next.offset);
        if (next.is_replaced) {
            if (next.on_host.start) {
                work.type.fill((void *)next.host, NULL, 0, 0);
            }
            devsym__copy_bytes((void *)next.host, work.spares[i], work.type.size_bytes);
        } else if (next.is_assigned) {
            work.type.fill((void *)next.host, elements, next.on_device.size_bytes,
                           next.on_host.room_bytes);
        }
        if (!next.is_assigned && !work.type.has_only_owners && next.on_device.size_bytes > 0) {
            memcpy((void *)devsym__load_address(next.host), elements, next.on_device.size_bytes);
        }
        devsym__copy_bytes((void *)next.words, (const void *)next.host, work.type.size_bytes);
    }
}

static devsym_status run_column(devsym__growths *self, column owners,
                                void (*run)(void *, devsym__chunk)) {
    devsym_status results[DEVSYM__MAX_CHUNKS] = {DEVSYM_OK};
    pass work = {self,
                 owners,
                 *owners.type,
                 *owners.growth,
                 (uint64_t)image_at(self, owners.growth, 0),
                 self->spares.items + owners.first_spare,
                 results};
    devsym__for_heavy_chunks(self->workers, owners.count,
                             owners.type->is_parallel ? owners.count : 0, run, &work);
    for (size_t i = 0; i < DEVSYM__MAX_CHUNKS; i++) {
        DEVSYM__TRY(results[i]);
    }
    return DEVSYM_OK;
}

static devsym_status prepare(devsym__growths *self) {
    self->claimed =
        devsym__allocate_zeroed(self->image_bytes / GRAIN_BYTES / 64 + 1, sizeof *self->claimed);
    DEVSYM__TRY(DEVSYM__NEED(self->claimed));
    while (self->prepared_count < self->columns.count) {
        column *owners = &self->columns.items[self->prepared_count];
        const growth *own = owners->growth;
        DEVSYM__TRY(DEVSYM__RESERVE(&self->spares, owners->count));
        owners->first_spare = self->spares.count;
        self->spares.count += owners->offset ? owners->count : 0;
        self->prepared_count++;
        const column copy = *owners;
        devsym_status status = copy.offset ? run_column(self, copy, prepare_chunk) : DEVSYM_OK;
        for (size_t i = 0; !copy.offset && copy.type->list && i < copy.count; i++) {
            DEVSYM__TRY(add_below(self, &copy,
                                  contents_of(copy.type, copy.host + i * copy.stride_bytes), 0));
        }
        if (status != DEVSYM_OK) {
            return DEVSYM__FAIL_AT(
                &own->shape->tape, own->entry, status, "%s",
                status == DEVSYM_ERROR_DEVICE_DATA
                    ? STRAY
                    : "is out of host memory for its elements, or their constructor threw");
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__fetch_growths(devsym__growths *self, devsym__mirror *mirror) {
    DEVSYM__EACH(shape, &mirror->engine->shapes) {
        DEVSYM__TRY(add_growths(self, *shape, &(*shape)->runs[DEVSYM__WRITTEN], NULL));
    }
    if (self->growths.count == 0) {
        return DEVSYM_OK;
    }
    self->workers = mirror->engine->workers;
    DEVSYM__TRY(start_columns(self));
    DEVSYM__TRY(fetch_image(self, mirror));
    return prepare(self);
}

void devsym__commit_growths(devsym__growths *self) {
    while (self->prepared_count > 0) {
        const column owners = self->columns.items[--self->prepared_count];
        for (size_t i = 0; !owners.offset && i < owners.count; i++) {
            owners.type->fill((void *)(owners.host + i * owners.stride_bytes), NULL, 0, 0);
        }
        if (owners.offset) {
            run_column(self, owners, commit_chunk);
        }
    }
}

void devsym__growths_destroy(devsym__growths *self) {
    for (const column *owners = self->columns.items; self->prepared_count > 0;
         self->prepared_count--, owners++) {
        for (size_t i = 0; owners->offset && owners->type->fill && i < owners->count; i++) {
            owners->type->fill(self->spares.items[owners->first_spare + i], NULL, 0, 0);
        }
    }
    free(self->growths.items);
    devsym__recycle(self->columns.items);
    devsym__recycle(self->spares.items);
    devsym__recycle(self->image);
    devsym__discard(self->owned.items);
    devsym__discard((void *)self->claimed);
}
