#include "trace/trace.h"

#include "trace/work_list.h"

#include <inttypes.h>

/* More than any machine addresses, and small enough that sums of sizes cannot overflow. */
#define MAX_RANGE_BYTES ((int64_t)1 << 47)

/* Only a description that names itself as its own member nests this deep. */
enum {
    MAX_MEMBER_DEPTH = 64
};

enum {
    PREFETCH_BYTES = 2048
};

typedef struct {
    devsym__tracer tracer; /* first, so that a statement's tracer is the recorder */
    devsym__trace *trace;
    devsym__work_list work;
    devsym_status status;
    uint32_t direction, member_depth;
    bool root_grew;
    uint64_t stack_top; /* the descriptions' locals lie below this */
} recorder;

/* A fault in what the user described; in a device's copy, a kernel's doing. */
#define REFUSE(trace, ...)  \
    DEVSYM__FAIL_AT_LATEST( \
        trace, (trace)->admit ? DEVSYM_ERROR_DEVICE_DATA : DEVSYM_ERROR_DESCRIPTION, __VA_ARGS__)

devsym__shape devsym__trace_so_far(const devsym__trace *trace) {
    return (devsym__shape){.links = trace->links.items + trace->first_link,
                           .details = trace->details.items,
                           .link_count = (uint32_t)(trace->links.count - trace->first_link),
                           .visit_count = (uint32_t)(trace->visits.count - trace->first_visit)};
}

static inline bool is_too_large(int64_t elements, size_t element_bytes) {
    int64_t size_bytes;
    return __builtin_mul_overflow(elements, element_bytes, &size_bytes) ||
           size_bytes > MAX_RANGE_BYTES || size_bytes < -MAX_RANGE_BYTES;
}

static inline devsym_status check_elements(devsym__trace *trace, const char *what, int64_t elements,
                                           size_t element_bytes) {
    if (elements < 0) {
        return REFUSE(trace, "has a negative %s, %" PRId64 " (or one that overflowed)", what,
                      elements);
    }
    if (is_too_large(elements, element_bytes)) {
        return REFUSE(trace, "has a %s of %" PRId64 ", which overflows at %zu bytes an element",
                      what, elements, element_bytes);
    }
    return DEVSYM_OK;
}

static devsym_status record_options(recorder *self, devsym__link *link,
                                    const devsym__extent *extent) {
    devsym__trace *trace = self->trace;
    const uint64_t options = extent->options;
    const uint64_t directions =
        options & (DEVSYM__OPTION_INPUT | DEVSYM__OPTION_OUTPUT | DEVSYM__OPTION_SCRATCH);
    const bool is_counted = link->kind == DEVSYM__KIND_ARRAY || link->kind == DEVSYM__KIND_BYTES;
    const uint64_t allowed = DEVSYM__OPTION_INPUT | DEVSYM__OPTION_OUTPUT |
                             (link->site->type ? DEVSYM__OPTION_CONTEXT : 0) |
                             (is_counted ? DEVSYM__OPTION_SCRATCH | DEVSYM__LINK_HAS_DETAIL : 0) |
                             (link->kind == DEVSYM__KIND_CHILD ? DEVSYM__OPTION_SCRATCH : 0) |
                             (link->kind == DEVSYM__KIND_FLEXIBLE ? DEVSYM__OPTION_CAPACITY : 0);
    if (directions & (directions - 1)) {
        return REFUSE(trace, "may have only one of DEVSYM_INPUT, DEVSYM_OUTPUT and DEVSYM_SCRATCH");
    }
    if (options & ~allowed) {
        return REFUSE(trace, "has an option that does not apply to its kind of statement");
    }
    if (options & DEVSYM__OPTION_CONTEXT) {
        const uint64_t context = (uint64_t)extent->context;
        if (context > (uint64_t)__builtin_frame_address(0) && context < self->stack_top) {
            return REFUSE(trace, "is given a local variable in DEVSYM_WITH, which will be gone");
        }
        trace->roots.items[trace->current].shape.passes_context = true;
    }
    if (options & DEVSYM__OPTION_CAPACITY) {
        DEVSYM__TRY(check_elements(trace, "capacity", extent->capacity, link->site->element_bytes));
        if (extent->count > extent->capacity) {
            return REFUSE(trace, "has a count of %" PRId64 ", above its capacity of %" PRId64,
                          extent->count, extent->capacity);
        }
    }
    if (is_too_large(extent->first, link->site->element_bytes)) {
        return REFUSE(trace, "has a first index of %" PRId64 ", which overflows", extent->first);
    }
    if (options & DEVSYM__LINK_HAS_DETAIL) {
        link->detail = (uint32_t)trace->details.count;
        DEVSYM__TRY(
            DEVSYM__PUSH(&trace->details, (devsym__detail){extent->first, extent->capacity}));
    }
    link->flags |= (uint16_t)options;
    return DEVSYM_OK;
}

static devsym_status describe_member(recorder *self, const devsym__link *link,
                                     const void *context) {
    if (self->member_depth == MAX_MEMBER_DEPTH) {
        return DEVSYM__FAIL_AT_LATEST(self->trace, DEVSYM_ERROR_LIMIT,
                                      "is past the limit of %d nested members", MAX_MEMBER_DEPTH);
    }
    const void *outer_context = self->tracer.context;
    const uint32_t outer_direction = self->direction;
    self->tracer.context = context;
    self->direction = link->flags & (DEVSYM__LINK_INPUT | DEVSYM__LINK_OUTPUT);
    self->member_depth++;
    link->site->type()->describe(&self->tracer, (void *)link->slot);
    self->member_depth--;
    self->tracer.context = outer_context;
    self->direction = outer_direction;
    return self->status;
}

static devsym_status queue_elements(recorder *self, devsym__link *link, const void *context) {
    devsym__trace *trace = self->trace;
    const devsym__reach reach = devsym__reach_of(trace->details.items, link);
    if (reach.used_bytes == 0 || devsym__is_scratch(link)) {
        return DEVSYM_OK;
    }
    const int64_t root =
        devsym__root_at(&trace->roots, trace->current, reach.start, reach.start + reach.used_bytes);
    const devsym__root *own = &trace->roots.items[trace->current];
    const devsym_type *type = link->site->type();
    const bool is_own_root =
        reach.start == own->address && type->size_bytes == own->type->size_bytes;
    if (is_own_root || (root != DEVSYM__NO_ROOT && (size_t)root != trace->current)) {
        return DEVSYM_OK;
    }
    const devsym__work work = {reach.start,
                               link->count,
                               type,
                               context,
                               link->flags & (DEVSYM__LINK_INPUT | DEVSYM__LINK_OUTPUT),
                               (uint32_t)(trace->links.count - trace->first_link - 1)};
    bool is_new = false;
    DEVSYM__TRY(devsym__work_list_add(&self->work, &work, &is_new));
    link->flags |= is_new ? DEVSYM__LINK_EXPANDS : 0;
    return DEVSYM_OK;
}

static void grow_root(recorder *self, const devsym__link *flexible) {
    devsym__root *root = &self->trace->roots.items[self->trace->current];
    const devsym__reach reach = devsym__reach_of(self->trace->details.items, flexible);
    if (root->may_grow && flexible->slot - root->address <= root->type->size_bytes) {
        root->size_bytes =
            devsym__max(root->size_bytes, reach.start + reach.capacity_bytes - root->address);
        self->root_grew = true;
    }
}

/* Reads the pointer only where the statement makes it meaningful: it may be uninitialised. */
static inline devsym_status read_value(devsym__trace *trace, devsym__link *link, int64_t room,
                                       bool *may_follow) {
    const bool is_counted = link->kind <= DEVSYM__KIND_BYTES;
    if (devsym__is_embedded(link)) {
        link->value = link->slot;
    } else if (devsym__is_relocated(link) && !devsym__is_scratch(link) && (room || !is_counted)) {
        link->flags |= DEVSYM__LINK_HAS_VALUE;
    }
    if (trace->admit) {
        DEVSYM__TRY(trace->admit(trace->admit_argument, trace, link, may_follow));
    } else {
        devsym__load_value(link);
        if (link->kind == DEVSYM__KIND_STRING && link->value) {
            link->count = (int64_t)strlen((const char *)link->value) + 1;
        }
    }
    if (is_counted && (link->flags & DEVSYM__LINK_HAS_VALUE) && !link->value) {
        return REFUSE(trace, "is NULL but its %s is %" PRId64, link->count ? "count" : "capacity",
                      link->count ? link->count : room);
    }
    return DEVSYM_OK;
}

static inline devsym_status record(recorder *self, const devsym__site *site, const void *field,
                                   const devsym__extent *extent) {
    devsym__trace *trace = self->trace;
    if (trace->links.count >= trace->max_links) {
        return DEVSYM__FAIL(DEVSYM_ERROR_LIMIT,
                            "the descriptions ran more than %" PRIu64
                            " statements, the last for %s; "
                            "if they do end, raise the option max_pointers",
                            trace->max_links, site->text);
    }
    if (site->kind > DEVSYM__KIND_HOST_ONLY) {
        return DEVSYM__FAIL(DEVSYM_ERROR_DESCRIPTION,
                            "%s is described in a way that needs a newer "
                            "libdevsym",
                            site->text);
    }
    DEVSYM__TRY(DEVSYM__RESERVE(&trace->links, 1));
    devsym__link *link = &trace->links.items[trace->links.count++];
    __builtin_prefetch((const void *)((uint64_t)link + PREFETCH_BYTES), 1);
    const uint32_t flags = devsym__direction_of(extent->options, self->direction) |
                           (site->is_const ? DEVSYM__LINK_CONST : 0);
    *link = (devsym__link){site, (uint64_t)field, 0, extent->count, (uint16_t)flags, site->kind, 0};
    DEVSYM__TRY(check_elements(trace, "count", extent->count, site->element_bytes));
    if (site->alignment > DEVSYM__MAX_ALIGNMENT) {
        return DEVSYM__FAIL_AT_LATEST(trace, DEVSYM_ERROR_LIMIT,
                                      "is aligned to %zu bytes; the limit is %d", site->alignment,
                                      DEVSYM__MAX_ALIGNMENT);
    }
    if (extent->options) {
        DEVSYM__TRY(record_options(self, link, extent));
    }
    bool may_follow = true;
    const bool has_capacity = extent->options & DEVSYM__OPTION_CAPACITY;
    DEVSYM__TRY(
        read_value(trace, link, has_capacity ? extent->capacity : extent->count, &may_follow));
    if (link->kind == DEVSYM__KIND_FLEXIBLE) {
        grow_root(self, link);
    }
    if (!site->type || !may_follow) {
        return DEVSYM_OK;
    }
    const void *context =
        extent->options & DEVSYM__OPTION_CONTEXT ? extent->context : self->tracer.context;
    return link->kind == DEVSYM__KIND_MEMBER ? describe_member(self, link, context)
                                             : queue_elements(self, link, context);
}

static int visit_statement(devsym__tracer *tracer, const devsym__site *site, const void *field,
                           const devsym__extent *extent) {
    recorder *self = (recorder *)tracer;
    if (self->status == DEVSYM_OK) {
        self->status = record(self, site, field, extent);
    }
    return self->status != DEVSYM_OK;
}

static devsym_status trace_root(recorder *self, devsym__root *root) {
    devsym__trace *trace = self->trace;
    trace->first_link = trace->links.count;
    trace->first_visit = trace->visits.count;
    root->shape = (devsym__shape){0};
    devsym__work_list_clear(&self->work);
    self->tracer.context = root->context;
    self->direction = 0;
    root->type->describe(&self->tracer, (void *)root->address);
    for (size_t next = 0; next < self->work.queue.count && self->status == DEVSYM_OK; next++) {
        const devsym__work work = self->work.queue.items[next];
        const uint32_t first_link = (uint32_t)(trace->links.count - trace->first_link);
        DEVSYM__TRY(DEVSYM__PUSH(&trace->visits, (devsym__visit){work.link, first_link}));
        self->tracer.context = work.context;
        self->direction = work.direction;
        for (int64_t i = 0; i < work.count && self->status == DEVSYM_OK; i++) {
            work.type->describe(&self->tracer,
                                (void *)(work.start + (uint64_t)i * work.type->size_bytes));
        }
    }
    root->shape.link_count = (uint32_t)(trace->links.count - trace->first_link);
    root->shape.visit_count = (uint32_t)(trace->visits.count - trace->first_visit);
    return self->status;
}

devsym_status devsym__trace_run(devsym__trace *trace) {
    trace->links.count = trace->visits.count = trace->details.count = 0;
    DEVSYM__TRY(devsym__roots_sort(&trace->roots));
    DEVSYM__TRY(DEVSYM__RESERVE(&trace->links, trace->roots.count));
    DEVSYM__TRY(DEVSYM__RESERVE(&trace->visits, 1));
    recorder self = {.tracer.visit = visit_statement,
                     .trace = trace,
                     .stack_top = (uint64_t)__builtin_frame_address(0)};
    devsym_status status = DEVSYM_OK;
    for (trace->current = 0; trace->current < trace->roots.count && status == DEVSYM_OK;
         trace->current++) {
        devsym__root *root = &trace->roots.items[trace->current];
        status = devsym__blame(trace_root(&self, root), root->name);
    }
    devsym__work_list_destroy(&self.work);
    DEVSYM__TRY(status);

    devsym__link *links = trace->links.items;
    const devsym__visit *visits = trace->visits.items;
    for (size_t i = 0; i < trace->roots.count; i++) {
        devsym__shape *shape = &trace->roots.items[i].shape;
        shape->links = links;
        shape->visits = visits;
        shape->details = trace->details.items;
        links += shape->link_count;
        visits += shape->visit_count;
    }
    return self.root_grew ? devsym__roots_sort(&trace->roots) : DEVSYM_OK;
}

void devsym__trace_destroy(devsym__trace *trace) {
    devsym__roots_destroy(&trace->roots);
    free(trace->links.items);
    free(trace->visits.items);
    free(trace->details.items);
}
