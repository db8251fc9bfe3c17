#include "trace/replay.h"

#include "base/bytes.h"
#include "trace/trace.h"

enum {
    PREFETCH_BYTES = 2048
};

typedef struct {
    devsym__tracer tracer;          /* first, so that a statement's tracer is the player */
    const devsym__link *next, *end; /* `end` is where the current visit's links stop */
    bool stopped;
    const devsym__shape *shape;
    const uint64_t *next_offset; /* of a copy: moves along with `next` */
    uint64_t base;
    bool is_limited;
    /* One for each visit reached so far, if the shape passes contexts. */
    const void **contexts;
    size_t context_count;
} player;

static bool string_matches(const devsym__link *link, uint64_t field) {
    const char *text = (const char *)devsym__load_address(field);
    return !text || (int64_t)strnlen(text, (size_t)link->count) == link->count - 1;
}

static bool count_matches(const devsym__link *link, uint64_t field, const devsym__extent *extent) {
    return link->kind == DEVSYM__KIND_STRING ? string_matches(link, field)
                                             : link->count == extent->count;
}

/* The statements that need more than a comparison of words. */
__attribute__((noinline)) static int play_in_full(player *self, const devsym__link *link,
                                                  uint64_t field, const devsym__extent *extent) {
    const bool has_detail = link->flags & DEVSYM__LINK_HAS_DETAIL;
    if ((link->flags & DEVSYM__LINK_OPTIONS) != extent->options ||
        (has_detail && (self->shape->details[link->detail].first != extent->first ||
                        self->shape->details[link->detail].capacity != extent->capacity)) ||
        !count_matches(link, field, extent)) {
        return self->stopped = true;
    }
    self->next++;
    const void *outer_context = self->tracer.context;
    const void *context =
        extent->options & DEVSYM__OPTION_CONTEXT ? extent->context : outer_context;
    if (self->contexts && (link->flags & DEVSYM__LINK_EXPANDS)) {
        self->contexts[self->context_count++] = context;
    }
    if (link->kind == DEVSYM__KIND_MEMBER) {
        self->tracer.context = context;
        link->site->type()->describe(&self->tracer, (void *)field);
        self->tracer.context = outer_context;
    }
    return self->stopped;
}

static inline int play(player *self, const devsym__site *site, uint64_t field,
                       const devsym__extent *extent, bool is_copy) {
    const devsym__link *link = self->next;
    __builtin_prefetch((const void *)((uint64_t)link + PREFETCH_BYTES));
    if (is_copy) {
        __builtin_prefetch((const void *)(field + PREFETCH_BYTES / 4));
    }
    if (self->stopped || link == self->end || link->site != site) {
        return self->stopped = true;
    }
    if (is_copy ? field != self->base + *self->next_offset++
                : field != link->slot || ((link->flags & DEVSYM__LINK_HAS_VALUE) &&
                                          devsym__load_address(field) != link->value)) {
        return self->stopped = true;
    }
    if (link->count != extent->count || ((link->flags & DEVSYM__LINK_OPTIONS) | extent->options) ||
        link->kind == DEVSYM__KIND_MEMBER || self->contexts) {
        return play_in_full(self, link, field, extent);
    }
    self->next = link + 1;
    return 0;
}

static int play_original(devsym__tracer *tracer, const devsym__site *site, const void *field,
                         const devsym__extent *extent) {
    return play((player *)tracer, site, (uint64_t)field, extent, false);
}

static int play_copy(devsym__tracer *tracer, const devsym__site *site, const void *field,
                     const devsym__extent *extent) {
    return play((player *)tracer, site, (uint64_t)field, extent, true);
}

/* Describes `count` objects, whose links must be exactly those before visit `next_visit`'s. */
static inline bool play_objects(player *self, const devsym_type *type, uint64_t start,
                                int64_t count, uint32_t next_visit, uint32_t link_limit) {
    const devsym__shape *shape = self->shape;
    const uint32_t end =
        next_visit < shape->visit_count ? shape->visits[next_visit].first_link : shape->link_count;
    self->end = shape->links + devsym__min(end, link_limit);
    /* With a limit, elements that run no statements must not cost time either. */
    const int64_t objects =
        self->is_limited ? (int64_t)devsym__min((uint64_t)count, link_limit + 1) : count;
    for (int64_t i = 0; i < objects && !self->stopped; i++) {
        type->describe(&self->tracer, (void *)(start + (uint64_t)i * type->size_bytes));
    }
    return !self->stopped && (self->next == shape->links + end || objects < count);
}

devsym_status devsym__replay(const devsym__root *root, const devsym__replay_options *options,
                             int64_t *difference) {
    enum {
        VISITS_AHEAD = 8
    };
    const devsym__shape *shape = &root->shape;
    const uint32_t link_limit = options->enough_links ? options->enough_links : UINT32_MAX - 1;
    player self = {.tracer = {options->slot_offsets ? play_copy : play_original, root->context},
                   .next = shape->links,
                   .shape = shape,
                   .next_offset = options->slot_offsets,
                   .base = options->base,
                   .is_limited = options->enough_links != 0};
    if (shape->passes_context) {
        self.contexts =
            devsym__allocate(devsym__min(shape->visit_count, link_limit), sizeof *self.contexts);
        if (!self.contexts) {
            return DEVSYM_ERROR_NO_MEMORY;
        }
    }
    bool matched = play_objects(&self, root->type, root->address, 1, 0, link_limit);
    for (uint32_t i = 0; matched && i < shape->visit_count; i++) {
        if (self.next != shape->links + shape->visits[i].first_link) {
            break; /* the limit cut the previous visit short */
        }
        const uint32_t index = shape->visits[i].link;
        const devsym__link *link = &shape->links[index];
        uint64_t value = link->value;
        if (options->slot_offsets) {
            value = devsym__load_address(options->base + options->slot_offsets[index]);
        } else if (i + VISITS_AHEAD < shape->visit_count) {
            __builtin_prefetch((void *)shape->links[shape->visits[i + VISITS_AHEAD].link].value);
        }
        if (self.contexts && i < self.context_count) {
            self.tracer.context = self.contexts[i];
        }
        matched = play_objects(&self, link->site->type(),
                               value + devsym__lead_bytes(shape->details, link), link->count, i + 1,
                               link_limit);
    }
    if (self.contexts) {
        free((void *)self.contexts);
    }
    const int64_t played = self.next - shape->links;
    *difference = matched || played >= link_limit ? DEVSYM__MATCHED : played;
    return DEVSYM_OK;
}

devsym_status devsym__report_difference(const devsym__root *root, int64_t difference,
                                        devsym_status status, const char *how) {
    if (difference < root->shape.link_count) {
        return DEVSYM__FAIL_AT(root, difference, status, "%s", how);
    }
    return devsym__blame(DEVSYM__FAIL(status, "the number of described pointers %s", how),
                         root->name);
}
