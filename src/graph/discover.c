/* The trace that makes a block for each pointer, and the order of discovery's steps. */
#include "base/bytes.h"
#include "base/chunks.h"
#include "graph/discoverer.h"

#include <dlfcn.h>
#include <inttypes.h>

/* What malloc gives, and so all that the unknown contents of DEVSYM_BYTES can rely on. */
enum {
    BYTES_ALIGNMENT = 16
};

devsym_status devsym__sort_roots(devsym__root_ranges *roots) {
    DEVSYM__TRY(DEVSYM__SORT(roots));
    uint64_t furthest_end = 0;
    for (size_t i = 0; i < roots->count; i++) {
        furthest_end = devsym__max(furthest_end, roots->items[i].end);
        roots->items[i].furthest_end = furthest_end;
    }
    return DEVSYM_OK;
}

const devsym__root_range *devsym__root_at(const devsym__root_ranges *roots, size_t own,
                                          devsym__range range) {
    const uint64_t end = devsym__end_of(range);
    if (range.start >= roots->items[roots->count - 1].furthest_end ||
        end <= roots->items[0].start) {
        return NULL;
    }
    const devsym__root_range *holding = NULL, *overlapping = NULL;
    for (size_t rank = DEVSYM__RANK(roots, end - 1);
         rank > 0 && roots->items[rank - 1].furthest_end > range.start; rank--) {
        const devsym__root_range *root = &roots->items[rank - 1];
        if (root->start <= range.start && end <= root->end && (!holding || root->root == own)) {
            holding = root;
        }
        overlapping = root->end > range.start ? root : overlapping;
    }
    return holding ? holding : overlapping;
}

static devsym_status list_roots(devsym__findings *findings) {
    const devsym__discovery *discovery = findings->discovery;
    DEVSYM__TRY(DEVSYM__RESERVE(&findings->roots, discovery->count));
    for (size_t i = 0; i < discovery->count; i++) {
        const devsym__root *root = &discovery->roots[i];
        findings->roots.items[findings->roots.count++] =
            (devsym__root_range){root->address, root->address + root->type->size_bytes, 0, i};
    }
    return devsym__sort_roots(&findings->roots);
}

static inline devsym__block *block_of(devsym__discoverer *self, uint32_t block) {
    return block >= self->first_block ? &self->trace.graph.blocks.items[block - self->first_block]
                                      : &self->whole->blocks.items[block];
}

/* Makes the target of an edge the holder, if the field lies in it. */
static bool try_target(devsym__discoverer *self, size_t edge_index, devsym__range field) {
    const devsym__graph *graph = &self->trace.graph;
    const devsym__edge edge = graph->edges.items[edge_index];
    const uint16_t flags = graph->statements.items[edge.statement].target_flags;
    const uint32_t target =
        edge.has_detail ? graph->details.items[edge.target].target : edge.target;
    if (!flags || (flags & DEVSYM__BLOCK_SCRATCH) || target == DEVSYM__NO_BLOCK ||
        target < self->first_block) {
        return false;
    }
    devsym__block *block = block_of(self, target);
    const devsym__holder holder = {{block->host, block->size_bytes}, target};
    if (!devsym__holds(&holder, field)) {
        return false;
    }
    block->flags |= DEVSYM__BLOCK_HOLDS_FIELDS | DEVSYM__BLOCK_READ | DEVSYM__BLOCK_SENT;
    self->trace.holder = holder;
    return true;
}

/* A field outside the latest holder mostly lies in the objects being visited, or in an array that
 * their description has just described or began with. */
__attribute__((noinline)) static bool find_holder(devsym__discoverer *self, devsym__range field) {
    devsym__trace *trace = &self->trace;
    const devsym__holder previous = self->previous_holder;
    self->previous_holder = trace->holder;
    if (devsym__holds(&trace->visited, field)) {
        trace->holder = trace->visited;
        return true;
    }
    const size_t first = trace->visit_first_edge, end = trace->graph.edges.count - 1;
    for (size_t i = 0; i < devsym__min(end - first, DEVSYM__MAX_LINEAR_SEARCH); i++) {
        if (try_target(self, end - 1 - i, field) || try_target(self, first + i, field)) {
            return true;
        }
    }
    if (!self->whole && devsym__holds(&previous, field)) {
        trace->holder = previous;
        return true;
    }
    return false;
}

static devsym_status note_stray(devsym__discoverer *self, uint64_t address) {
    if (self->whole) {
        return DEVSYM__NOT_IN_PARALLEL;
    }
    return self->trace.is_counting
               ? DEVSYM_OK
               : DEVSYM__PUSH(&self->findings->strays,
                              (devsym__stray){address, self->number,
                                              (uint32_t)self->trace.graph.edges.count - 1});
}

static inline uint32_t add_block(devsym__discoverer *self, const devsym__statement *statement,
                                 devsym__range range, const devsym__extent *extent, bool is_plain) {
    devsym__graph *graph = &self->trace.graph;
    const unsigned alignment_bits = statement->kind == DEVSYM__KIND_BYTES
                                        ? (unsigned)__builtin_ctzll(range.start | BYTES_ALIGNMENT)
                                        : statement->alignment_bits;
    devsym__block block =
        devsym__make_block(range, (uint64_t)1 << alignment_bits, statement->target_flags);
    if (!is_plain && (extent->options & DEVSYM__OPTION_ALIGN)) {
        block.placement = devsym__max((uint64_t)extent->alignment, devsym__alignment_of(&block));
    }
    graph->blocks.items[graph->blocks.count] = block;
    return self->first_block + (uint32_t)graph->blocks.count++;
}

/* Whether objects lie in another symbol's struct, whose own description covers them. */
static devsym_status is_in_other_root(devsym__discoverer *self, devsym__range objects, bool *is) {
    devsym__findings *findings = self->findings;
    DEVSYM__TRY(findings->roots.count == 0 ? list_roots(findings) : DEVSYM_OK);
    const devsym__root_range *root = devsym__root_at(&findings->roots, self->number, objects);
    *is = root && root->root != self->number;
    return DEVSYM_OK;
}

devsym_status devsym__sample_visit(devsym__trace *trace, uint64_t start) {
    bool was_set = false;
    DEVSYM__TRY(devsym__bitmap_mark(&trace->visit_set.starts, (devsym__range){start, 1}, &was_set));
    return was_set ? DEVSYM__LOST_BET : DEVSYM_OK;
}

/* Queues the objects unless that was done before. Sets `*same` to a block that is exactly they, if
 * one is known. */
static inline __attribute__((always_inline)) devsym_status
queue_objects(devsym__discoverer *self, devsym__range objects, const devsym__extent *extent,
              uint32_t *same) {
    devsym__trace *trace = &self->trace;
    const devsym__visit_key key = devsym__key_for(trace, objects, extent);
    if (objects.start == trace->root->address &&
        key.type->size_bytes == trace->graph.struct_bytes) {
        *same = objects.size_bytes == trace->graph.struct_bytes ? 0 : DEVSYM__NO_BLOCK;
        return DEVSYM_OK;
    }
    bool is_elsewhere = false;
    DEVSYM__TRY(self->findings->discovery->count > 1
                    ? is_in_other_root(self, objects, &is_elsewhere)
                    : DEVSYM_OK);
    if (is_elsewhere) {
        return DEVSYM_OK;
    }
    uint32_t earlier = DEVSYM__NO_EDGE;
    if (!self->is_betting) {
        DEVSYM__TRY(devsym__find_visit(&trace->visit_set, &trace->graph, &key, &earlier));
        self->has_met_again |= earlier != DEVSYM__NO_EDGE || trace->visit_set.revisit_count > 0;
        if (trace->graph.visits.count == DEVSYM__MIN_BETTING_VISITS && !self->has_met_again &&
            self->findings->may_bet) {
            self->is_betting = self->findings->has_bet = true;
            trace->run_batch = devsym__is_parallel(trace->options, trace->root->type)
                                   ? devsym__discover_in_parallel
                                   : NULL;
        }
    } else if (!self->whole && devsym__is_sampled(&trace->graph, objects.start)) {
        DEVSYM__TRY(devsym__sample_visit(trace, objects.start));
    }
    if (earlier != DEVSYM__NO_EDGE && !trace->graph.edges.items[earlier].has_detail) {
        *same = trace->graph.edges.items[earlier].target;
    }
    return earlier != DEVSYM__NO_EDGE ? DEVSYM_OK : devsym__add_visit(trace, &key);
}

/* Refuses it before anything walks its elements. */
static devsym_status refuse_size(devsym__trace *trace, const devsym__counts *counts) {
    return DEVSYM__FAIL_AT_LATEST(
        trace, DEVSYM_ERROR_NO_MEMORY,
        "has %" PRId64 " elements, which take %" PRIu64
        " bytes of device memory, and the device has only %" PRIu64 "; check its count",
        counts->capacity, counts->room_bytes, trace->options->max_array_bytes);
}

/* Device memory is mapped in whole pages of this size, so one question settles a page. */
enum {
    DEVICE_PAGE_BITS = 21
};

static inline uint32_t *page_slot(devsym__discoverer *self, uint64_t page) {
    return &self->host_pages[page % (sizeof self->host_pages / sizeof *self->host_pages)];
}

static inline bool is_known_host_page(devsym__discoverer *self, uint64_t address) {
    return *page_slot(self, address >> DEVICE_PAGE_BITS) == address >> DEVICE_PAGE_BITS;
}

static inline bool is_device_address(devsym__discoverer *self, uint64_t address) {
    const uint32_t page = (uint32_t)(address >> DEVICE_PAGE_BITS);
    uint32_t *known = page_slot(self, page);
    if (is_known_host_page(self, address)) {
        return false;
    }
    const devsym__trace_options *options = self->trace.options;
    const bool is_device = options->is_device_address && options->is_device_address(address);
    *known = is_device ? *known : page;
    return is_device;
}

static devsym_status refuse_device_address(devsym__trace *trace, uint64_t pointer) {
    return DEVSYM__REFUSE(trace,
                          "is a device address (%p), which the host cannot read; describe it with "
                          "DEVSYM_FOREIGN",
                          (void *)pointer);
}

/* For a statement that describes at least one byte. Scratch has the pointer 0. */
static inline __attribute__((always_inline)) devsym_status
add_target(devsym__discoverer *self, uint64_t pointer, const devsym__counts *counts,
           const devsym__extent *extent, bool is_plain) {
    devsym__trace *trace = &self->trace;
    const devsym__statement *statement = devsym__latest_statement(trace);
    const bool is_scratch = !is_plain && devsym__is_scratch(statement);
    /* A flexible member only touches its struct. One byte of overlap makes them one block. */
    const uint64_t overlap_bytes = !is_plain && statement->kind == DEVSYM__KIND_FLEXIBLE;
    const uint64_t start = is_scratch ? 0 : pointer + counts->lead_bytes;
    if (start + counts->room_bytes < start) {
        return DEVSYM__REFUSE(trace, "overflows the address space");
    }
    if (counts->room_bytes > trace->options->max_array_bytes) {
        return refuse_size(trace, counts);
    }
    if (!is_scratch && is_device_address(self, start)) {
        return refuse_device_address(trace, pointer);
    }
    if (trace->is_counting) {
        return DEVSYM_OK;
    }
    uint32_t same = DEVSYM__NO_BLOCK;
    if (statement->type && !is_scratch && counts->used_bytes > 0) {
        const devsym__range objects = {start, counts->used_bytes};
        if (!is_plain && (extent->options & DEVSYM__OPTION_UNSHARED)) {
            const devsym__visit_key key = devsym__key_for(trace, objects, extent);
            DEVSYM__TRY(devsym__add_visit(trace, &key));
        } else {
            DEVSYM__TRY(queue_objects(self, objects, extent, &same));
        }
    }
    /* Such a statement needs a block of its own, to be merged or kept apart. */
    const unsigned own_options = DEVSYM__OPTION_ALIGN | DEVSYM__OPTION_UNSHARED;
    same = !is_plain && (extent->options & own_options) ? DEVSYM__NO_BLOCK : same;
    const bool is_whole =
        is_plain || (!overlap_bytes && counts->first == 0 && counts->count == counts->capacity);
    if (is_whole && same != DEVSYM__NO_BLOCK) {
        devsym__latest_edge(trace)->target = same;
        if (same != 0) {
            block_of(self, same)->flags |= statement->target_flags;
        }
        return DEVSYM_OK;
    }
    const uint32_t block = add_block(
        self, statement, (devsym__range){start - overlap_bytes, counts->room_bytes + overlap_bytes},
        extent, is_plain);
    if (is_whole) {
        devsym__latest_edge(trace)->target = block;
        return DEVSYM_OK;
    }
    block_of(self, block)->flags |= DEVSYM__BLOCK_IRREGULAR;
    trace->graph.block_flags |= DEVSYM__BLOCK_IRREGULAR;
    return devsym__add_detail(trace, block, overlap_bytes - counts->lead_bytes, counts);
}

static devsym_status add_fixed_word(devsym__discoverer *self, uint64_t field,
                                    const devsym__extent *extent) {
    devsym__trace *trace = &self->trace;
    const uint64_t host = devsym__load_word(devsym__latest_statement(trace), field);
    uint64_t device = host;
    if ((extent->options & DEVSYM__OPTION_CODE) && host) {
        if (self->whole) {
            return DEVSYM__NOT_IN_PARALLEL;
        }
        const devsym_status status = trace->options->translate_code(
            trace->options->code, extent->context ? extent->context : (const void *)host,
            (size_t)extent->first, &device);
        if (status == DEVSYM_ERROR_NOT_FOUND) {
            Dl_info found;
            const bool is_named = dladdr((void *)host, &found) && (uint64_t)found.dli_saddr == host;
            return DEVSYM__REFUSE(
                trace, "points to %s (%p), which is not registered; add DEVSYM_CALLBACK for it",
                is_named ? found.dli_sname : "a function", (void *)host);
        }
        DEVSYM__TRY(status);
    }
    return devsym__add_detail(trace, DEVSYM__NO_BLOCK, device,
                              &(devsym__counts){.first = (int64_t)host});
}

/* Reads the pointer only where the statement makes it meaningful: it may be uninitialised. */
static devsym_status discover_any(devsym__discoverer *self, uint64_t field,
                                  const devsym__extent *extent, devsym__counts counts) {
    devsym__trace *trace = &self->trace;
    const devsym__statement *statement = devsym__latest_statement(trace);
    const uint8_t kind = statement->kind;
    if (kind == DEVSYM__KIND_MEMBER) {
        if (devsym__is_input_member(statement) &&
            devsym__latest_edge(trace)->holder != DEVSYM__NO_BLOCK) {
            block_of(self, trace->holder.block)->flags |= DEVSYM__BLOCK_IRREGULAR;
        }
        return devsym__describe_member(trace, field, extent);
    }
    if (kind == DEVSYM__KIND_FOREIGN || kind == DEVSYM__KIND_HOST_ONLY) {
        return devsym__is_fixed_word(statement) ? add_fixed_word(self, field, extent) : DEVSYM_OK;
    }
    const bool is_sized_by_value = kind == DEVSYM__KIND_STRING || kind == DEVSYM__KIND_VIEW;
    if (counts.room_bytes == 0 && !is_sized_by_value) {
        return counts.first || counts.capacity
                   ? devsym__add_detail(trace, DEVSYM__NO_BLOCK, 0, &counts)
                   : DEVSYM_OK;
    }
    if (kind == DEVSYM__KIND_FLEXIBLE || devsym__is_scratch(statement)) {
        return add_target(self, field, &counts, extent, false);
    }
    const uint64_t pointer = devsym__load_address(field);
    if (!pointer) {
        return devsym__is_counted(statement) ? devsym__refuse_null(trace, &counts) : DEVSYM_OK;
    }
    if (kind == DEVSYM__KIND_VIEW) {
        self->has_views = true;
        return devsym__add_detail(trace, DEVSYM__NO_BLOCK, pointer, &counts);
    }
    if (kind == DEVSYM__KIND_STRING && !is_device_address(self, pointer)) {
        devsym__set_string_length(&counts, strlen((const char *)pointer));
    }
    return add_target(self, pointer, &counts, extent, false);
}

static inline devsym_status discover_statement(devsym__discoverer *self, const devsym__site *site,
                                               uint64_t field, const devsym__extent *extent) {
    devsym__trace *trace = &self->trace;
    DEVSYM__TRY(devsym__begin_edge(trace, site, extent));
    const devsym__statement *statement = devsym__latest_statement(trace);
    const devsym__range field_range = devsym__field_range(statement, field);
    if (devsym__holds(&trace->holder, field_range) || find_holder(self, field_range)) {
        devsym__set_holder(trace, field);
    } else {
        DEVSYM__TRY(note_stray(self, field));
    }
    devsym__counts counts;
    DEVSYM__TRY(devsym__read_counts(trace, extent, &counts));
    const devsym__discovery *discovery = self->findings->discovery;
    if (discovery->inspect) {
        DEVSYM__TRY(discovery->inspect(discovery->inspect_argument, trace, field, &counts));
    }
    if (!statement->is_plain) {
        return discover_any(self, field, extent, counts);
    }
    const uint64_t pointer = counts.count ? devsym__load_address(field) : 0;
    if (!pointer) {
        return counts.count && statement->kind != DEVSYM__KIND_CHILD
                   ? devsym__refuse_null(trace, &counts)
                   : DEVSYM_OK;
    }
    return add_target(self, pointer, &counts, extent, true);
}

__attribute__((noinline)) static int record_any(devsym__discoverer *self, const devsym__site *site,
                                                const void *field, const devsym__extent *extent) {
    if (devsym__misses_context(site)) {
        /* A description may test its context for NULL, so only a read through it is an error. */
        self->findings->missed_context = site->text;
        self->trace.graph.may_need_context = true;
        if (self->findings->discovery->requires_context) {
            devsym__leave_trapped();
        }
        return self->trace.options->uses_signals &&
               devsym__trap_open(&self->findings->trap) != DEVSYM_OK;
    }
    return devsym__end_edge(&self->trace, discover_statement(self, site, (uint64_t)field, extent));
}

/* The short way for what nearly all statements are: a plain array or child, in the block of the
 * latest field, whose objects need no check for a repeat. It changes nothing until it is sure. */
static int record(devsym__tracer *tracer, const devsym__site *site, const void *field,
                  const devsym__extent *extent) {
    devsym__discoverer *self = (devsym__discoverer *)tracer;
    devsym__trace *trace = &self->trace;
    devsym__graph *graph = &trace->graph;
    const size_t edge = graph->edges.count;
    const size_t number = devsym__guess_statement(trace, site, extent->options);
    const uint64_t offset = (uint64_t)field - trace->holder.range.start;
    if (edge >= trace->checkpoint || number == SIZE_MAX || !self->takes_short_way ||
        trace->is_counting ||
        !devsym__fits(offset, sizeof(void *), trace->holder.range.size_bytes)) {
        return record_any(self, site, field, extent);
    }
    const devsym__statement *statement = &graph->statements.items[number];
    uint64_t size_bytes;
    if (!statement->is_plain || statement->kind == DEVSYM__KIND_BYTES ||
        __builtin_mul_overflow(extent->count, statement->element_bytes, &size_bytes) ||
        size_bytes > trace->options->max_array_bytes) {
        return record_any(self, site, field, extent);
    }
    const uint64_t start = size_bytes ? devsym__load_address((uint64_t)field) : 0;
    uint32_t target = DEVSYM__NO_BLOCK;
    if (start) {
        if (!is_known_host_page(self, start) ||
            (statement->type &&
             (!self->is_betting || self->findings->discovery->count > 1 ||
              start == trace->root->address || tracer->context != trace->visit_set.root_context ||
              (!self->whole && devsym__is_sampled(graph, start))))) {
            return record_any(self, site, field, extent);
        }
        if (statement->type) {
            devsym__prefetch_visit(trace, start);
            graph->visits.items[graph->visits.count++] =
                (devsym__visit){(uint32_t)edge, UINT32_MAX};
        }
        target = self->first_block + (uint32_t)graph->blocks.count;
        graph->blocks.items[graph->blocks.count++] =
            devsym__make_block((devsym__range){start, size_bytes},
                               (uint64_t)1 << statement->alignment_bits, statement->target_flags);
    } else if (size_bytes > 0 && statement->kind != DEVSYM__KIND_CHILD) {
        return record_any(self, site, field, extent);
    }
    trace->latest_statement = number;
    graph->edges.items[edge] = (devsym__edge){offset, 0, number, trace->holder.block, 0, target};
    graph->edges.count = edge + 1;
    return 0;
}

static devsym_status start(devsym__trace *trace) {
    devsym__discoverer *self = (devsym__discoverer *)trace;
    devsym__findings *findings = self->findings;
    while (findings->strays.count > 0 &&
           findings->strays.items[findings->strays.count - 1].graph == self->number) {
        findings->strays.count--;
    }
    self->previous_holder = (devsym__holder){0};
    self->takes_short_way = !findings->discovery->inspect;
    self->has_met_again = self->is_betting = false;
    trace->run_batch = NULL;
    trace->graph.block_flags = DEVSYM__ROOT_FLAGS;
    /* A graph mostly has the size of the one before it, and growing tables step by step is slow. */
    const devsym__graph *previous = trace->root->previous;
    if (previous && previous->edges.count >= devsym__tunable.min_parallel_items) {
        DEVSYM__TRY(DEVSYM__RESERVE(&trace->graph.edges,
                                    previous->edges.count + DEVSYM__MAX_CHECKPOINT_STEP));
        DEVSYM__TRY(DEVSYM__RESERVE(&trace->graph.blocks,
                                    previous->blocks.count + DEVSYM__MAX_CHECKPOINT_STEP));
        DEVSYM__TRY(DEVSYM__RESERVE(&trace->graph.visits,
                                    previous->visits.count + DEVSYM__MAX_CHECKPOINT_STEP));
    }
    const devsym_type *type = trace->root->type;
    return DEVSYM__PUSH(&trace->graph.blocks,
                        devsym__make_block((devsym__range){trace->root->address, type->size_bytes},
                                           type->alignment, DEVSYM__ROOT_FLAGS));
}

static devsym_status trace_each(void *argument) {
    devsym__discoverer *self = argument;
    devsym__discovery *discovery = self->findings->discovery;
    for (; self->number < discovery->count; self->number++) {
        DEVSYM__TRY(devsym__trace_run(&self->trace, &discovery->roots[self->number]));
        self->trace.earlier_edge_count += self->trace.graph.edges.count;
        DEVSYM__TRY(devsym__graph_take(&self->trace.graph, &discovery->graphs[self->number]));
    }
    return DEVSYM_OK;
}

static devsym_status trace_roots(devsym__findings *findings) {
    devsym__discovery *discovery = findings->discovery;
    devsym__discoverer self = {.trace = {.options = discovery->options,
                                         .record = record,
                                         .start = start,
                                         .refusal = DEVSYM_ERROR_DESCRIPTION},
                               .findings = findings};
    findings->trap.watched = DEVSYM__NEAR_NULL;
    devsym_status status = devsym__run_trapped(&findings->trap, trace_each, &self);
    devsym__trap_close(&findings->trap);
    if (status == DEVSYM__INTERRUPTED) {
        discovery->lacks_context = true;
        status =
            devsym__refuse_no_context(&discovery->roots[self.number], findings->missed_context);
    }
    findings->has_views = self.has_views;
    for (size_t i = 0; self.chunks && i < DEVSYM__MAX_CHUNKS; i++) {
        devsym__trace_destroy(&self.chunks[i].trace);
    }
    free(self.chunks);
    devsym__trace_destroy(&self.trace);
    return status;
}

/* Two visits of the same objects would have overlapping blocks, so only then is this asked. */
static devsym_status settle_bets(const devsym__discovery *discovery) {
    bool was_set = false;
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < discovery->count && status == DEVSYM_OK && !was_set; i++) {
        devsym__visit_set set = {0};
        if (discovery->graphs[i]->visits.count > DEVSYM__MIN_BETTING_VISITS) {
            status = devsym__mark_visits(&set, discovery->graphs[i], &was_set);
        }
        devsym__visit_set_reset(&set, NULL);
    }
    return status == DEVSYM_OK && was_set ? DEVSYM__LOST_BET : status;
}

static devsym_status discover(devsym__findings *findings) {
    devsym__discovery *discovery = findings->discovery;
    DEVSYM__TRY(trace_roots(findings));
    const bool needs_merge =
        findings->has_views || findings->strays.count > 0 || devsym__may_overlap(discovery);
    DEVSYM__TRY(needs_merge && findings->has_bet ? settle_bets(discovery) : DEVSYM_OK);
    findings->has_bet = false;
    DEVSYM__TRY(needs_merge ? devsym__merge_blocks(findings) : DEVSYM_OK);
    for (size_t i = 0; i < discovery->count; i++) {
        DEVSYM__TRY(devsym__order_fields(discovery->graphs[i], discovery->options->workers));
    }
    return DEVSYM_OK;
}

static void destroy_graphs(devsym__discovery *discovery) {
    for (size_t i = 0; discovery->graphs && i < discovery->count; i++) {
        devsym__graph_destroy(discovery->graphs[i]);
        discovery->graphs[i] = NULL;
    }
}

devsym_status devsym__discover(devsym__discovery *discovery) {
    discovery->graphs = devsym__allocate_zeroed(discovery->count, sizeof *discovery->graphs);
    if (!discovery->graphs) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (bool may_bet = !discovery->inspect;; may_bet = false) {
        devsym__findings findings = {.discovery = discovery, .may_bet = may_bet};
        const devsym_status status = discover(&findings);
        devsym__discard(findings.roots.items);
        free(findings.strays.items);
        /* Repeats that went unnoticed count towards the limit too. */
        if (!findings.has_bet || (status != DEVSYM__LOST_BET && status != DEVSYM_ERROR_LIMIT)) {
            return status;
        }
        destroy_graphs(discovery);
    }
}

void devsym__discovery_destroy(devsym__discovery *discovery) {
    destroy_graphs(discovery);
    devsym__discard(discovery->graphs);
    free(discovery->aliases.items);
}
