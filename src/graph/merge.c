/* Decides the payloads of a call whose blocks may overlap, by sorting them all. */
#include "base/bytes.h"
#include "base/index.h"
#include "graph/merger.h"

#define NO_GRAPH UINT32_MAX

/* A block, or the address in a view or in a scratch field. */
typedef struct {
    uint64_t start;
    uint32_t graph, index;
} item;

typedef DEVSYM__VECTOR(item) items;

typedef struct {
    devsym__merger merger;
    items unshared;
    items blocks, views, scratch; /* a view's index is its edge, and scratch's is its block */
    devsym__index empties;        /* the pointers of empty arrays; listed when first needed */
    bool has_empties;
} sweeper;

static devsym__graph *graph_of(const sweeper *self, size_t number) {
    return self->merger.discovery->graphs[number];
}

static const char *name_of(const sweeper *self, size_t number) {
    return self->merger.discovery->roots[number].name;
}

static uint32_t *payload_of(const sweeper *self, item block) {
    return &self->merger.payload_of[self->merger.first_blocks[block.graph] + block.index];
}

static uint64_t address_of(const sweeper *self, uint32_t number, uint32_t edge) {
    const devsym__field field = devsym__field_at(graph_of(self, number), edge);
    if (field.holder != DEVSYM__NO_BLOCK) {
        return devsym__field_address(graph_of(self, number), &field);
    }
    const devsym__stray *strays = self->merger.findings->strays.items;
    size_t low = 0;
    for (size_t high = self->merger.findings->strays.count; high - low > 1;) {
        const size_t middle = low + (high - low) / 2;
        const bool is_later = strays[middle].graph > number ||
                              (strays[middle].graph == number && strays[middle].edge > edge);
        *(is_later ? &high : &low) = middle;
    }
    return strays[low].address;
}

static devsym_status add_payload(sweeper *self, devsym__block block) {
    block.flags = 0;
    return DEVSYM__PUSH(&self->merger.payloads,
                        (devsym__merged){block, {NO_GRAPH, 0}, {NO_GRAPH, 0}});
}

/* Lists the graph's views and scratch, and makes a payload of its struct and flexible member. */
static devsym_status read_edges(sweeper *self, uint32_t number) {
    const devsym__graph *graph = graph_of(self, number);
    devsym__block root = graph->blocks.items[0];
    for (uint32_t i = 0; i < graph->edges.count; i++) {
        const devsym__field field = devsym__field_at(graph, i);
        if (field.statement->kind == DEVSYM__KIND_VIEW && field.pointer) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->views, (item){field.pointer, number, i}));
        } else if (devsym__is_scratch(field.statement) && devsym__has_target(&field)) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->scratch,
                                     (item){address_of(self, number, i), number, field.target}));
        } else if (field.statement->kind == DEVSYM__KIND_FLEXIBLE && field.holder == 0 &&
                   self->merger.discovery->roots[number].may_grow) {
            root.size_bytes = devsym__max(root.size_bytes, field.offset + field.room_bytes);
        }
    }
    DEVSYM__TRY(add_payload(self, root));
    self->merger.payloads.items[number].original = (devsym__block_id){number, 0};
    *payload_of(self, (item){0, number, 0}) = number;
    return DEVSYM__PUSH(&self->merger.findings->roots,
                        (devsym__root_range){root.host, root.host + root.size_bytes, 0, number});
}

static uint32_t edge_to(const devsym__graph *graph, uint32_t block) {
    uint32_t edge = 0;
    while (devsym__field_at(graph, edge).target != block) {
        edge++;
    }
    return edge;
}

static bool has_own_alignment(const devsym__graph *graph, uint32_t block) {
    return devsym__field_at(graph, edge_to(graph, block)).statement->options & DEVSYM__OPTION_ALIGN;
}

static devsym_status refuse_alignment(const sweeper *self, item block) {
    const devsym__graph *graph = graph_of(self, block.graph);
    return DEVSYM__FAIL_AT(name_of(self, block.graph), graph, edge_to(graph, block.index),
                           DEVSYM_ERROR_DESCRIPTION,
                           "overlaps other memory of this call, and no device address suits the "
                           "alignments of both; give the one with DEVSYM_ALIGN a copy of its own, "
                           "with DEVSYM_UNSHARED");
}

static devsym_status refuse_overlap(const sweeper *self, item block, size_t root) {
    const devsym__graph *graph = graph_of(self, block.graph);
    const uint32_t edge = edge_to(graph, block.index);
    if (devsym__field_at(graph, edge).statement->kind == DEVSYM__KIND_FLEXIBLE) {
        return DEVSYM__FAIL_AT(name_of(self, block.graph), graph, edge, DEVSYM_ERROR_DESCRIPTION,
                               "is a flexible member, and the global \"%s\" has no room for it; "
                               "point to the struct from the global, or use devsym_register_object",
                               name_of(self, root));
    }
    return DEVSYM__FAIL_AT(
        name_of(self, block.graph), graph, edge, DEVSYM_ERROR_DESCRIPTION,
        "overlaps the struct of \"%s\" and reaches outside it, so it cannot stay "
        "one piece on the device; check its count, or register a separate struct",
        name_of(self, root));
}

/* A block that lies in a symbol's struct joins it. The others are listed. */
static devsym_status read_blocks(sweeper *self, uint32_t number) {
    const devsym__graph *graph = graph_of(self, number);
    DEVSYM__TRY(DEVSYM__RESERVE(&self->blocks, graph->blocks.count));
    for (uint32_t i = 1; i < graph->blocks.count; i++) {
        const devsym__block block = graph->blocks.items[i];
        if (block.flags & DEVSYM__BLOCK_SCRATCH) {
            continue;
        }
        const item listed = {block.host, number, i};
        if (block.flags & DEVSYM__BLOCK_UNSHARED) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->unshared, listed));
            self->merger.discovery->has_separate_copies = true;
            continue;
        }
        const devsym__root_range *root = devsym__root_at(
            &self->merger.findings->roots, number, (devsym__range){block.host, block.size_bytes});
        if (!root) {
            self->blocks.items[self->blocks.count++] = listed;
        } else if (block.host < root->start || block.host + block.size_bytes > root->end) {
            return refuse_overlap(self, listed, root->root);
        } else if (devsym__alignment_of(&block) >
                       devsym__alignment_of(&self->merger.payloads.items[root->root].block) &&
                   has_own_alignment(graph, i)) {
            return refuse_alignment(self, listed);
        } else {
            *payload_of(self, listed) = (uint32_t)root->root;
        }
    }
    return DEVSYM_OK;
}

/* Puts the block in the latest payload, or starts another. */
static devsym_status assign(sweeper *self, item listed, bool joins) {
    const devsym__block block = graph_of(self, listed.graph)->blocks.items[listed.index];
    DEVSYM__TRY(joins ? DEVSYM_OK : add_payload(self, block));
    *payload_of(self, listed) = (uint32_t)self->merger.payloads.count - 1;
    devsym__block *payload = &self->merger.payloads.items[self->merger.payloads.count - 1].block;
    const uint64_t offset = block.host - payload->host;
    if (offset + block.size_bytes > DEVSYM__MAX_BLOCK_BYTES) {
        return DEVSYM__FAIL(DEVSYM_ERROR_NO_MEMORY, "its arrays overlap over more than 2 TiB");
    }
    payload->size_bytes = devsym__max(payload->size_bytes, offset + block.size_bytes);
    const uint64_t own = devsym__alignment_of(&block), joint = devsym__alignment_of(payload);
    const uint64_t phase = (devsym__phase_of(&block) - offset) & (own - 1);
    if ((phase - devsym__phase_of(payload)) & (devsym__min(own, joint) - 1)) {
        return refuse_alignment(self, listed);
    }
    payload->placement = own > joint ? own + phase : payload->placement;
    payload->flags |= block.flags & (DEVSYM__BLOCK_SCRATCH | DEVSYM__BLOCK_KEPT);
    return DEVSYM_OK;
}

static devsym_status sweep(sweeper *self) {
    enum {
        BLOCKS_AHEAD = 16
    };
    uint64_t end = 0;
    for (size_t i = 0, view = 0; i < self->blocks.count; i++) {
        if (i + BLOCKS_AHEAD < self->blocks.count) {
            const item later = self->blocks.items[i + BLOCKS_AHEAD];
            __builtin_prefetch(&graph_of(self, later.graph)->blocks.items[later.index]);
            __builtin_prefetch(payload_of(self, later));
        }
        const item block = self->blocks.items[i];
        while (view < self->views.count && self->views.items[view].start < block.start) {
            view++;
        }
        /* A view on a border may mean the end of one range or the start of the next. Both meanings
         * survive only if the two stay together. */
        const bool has_view =
            view < self->views.count && self->views.items[view].start == block.start;
        DEVSYM__TRY(assign(self, block, block.start < end || (block.start == end && has_view)));
        const devsym__block *payload =
            &self->merger.payloads.items[self->merger.payloads.count - 1].block;
        end = payload->host + payload->size_bytes;
    }
    self->merger.scratch_begin = self->merger.payloads.count;
    for (size_t i = 0; i < self->unshared.count; i++) {
        DEVSYM__TRY(assign(self, self->unshared.items[i], false));
    }
    /* Statements for one field, as in a struct that symbols share, get one payload. */
    for (size_t i = 0; i < self->scratch.count; i++) {
        DEVSYM__TRY(
            assign(self, self->scratch.items[i],
                   i > 0 && self->scratch.items[i].start == self->scratch.items[i - 1].start));
    }
    return DEVSYM_OK;
}

/* The root or payload that holds a range, or DEVSYM__NO_BLOCK. `*hint` speeds up rising addresses.
 */
static uint32_t payload_at(const sweeper *self, size_t own, devsym__range range, size_t *hint) {
    const devsym__root_range *root = devsym__root_at(&self->merger.findings->roots, own, range);
    const devsym__merged *payloads = self->merger.payloads.items;
    const size_t begin = self->merger.discovery->count, end = self->merger.scratch_begin;
    if (!root && begin == end) {
        return DEVSYM__NO_BLOCK;
    }
    if (!root) {
        size_t at = devsym__max(*hint, begin);
        at += at + 1 < end && payloads[at + 1].block.host <= range.start;
        if (payloads[at].block.host > range.start ||
            (at + 1 < end && payloads[at + 1].block.host <= range.start)) {
            at = begin + devsym__floor_of_rank(devsym__rank(payloads + begin, end - begin,
                                                            sizeof *payloads, range.start));
        }
        *hint = at;
    }
    const size_t found = root ? root->root : *hint;
    return devsym__fits(range.start - payloads[found].block.host, range.size_bytes,
                        payloads[found].block.size_bytes)
               ? (uint32_t)found
               : DEVSYM__NO_BLOCK;
}

/* Whether a statement next to the view describes memory that ends where it points. */
static bool ends_a_neighbour(const devsym__graph *graph, item view) {
    enum {
        NEIGHBOURS = 8
    };
    const size_t last = devsym__min(view.index + NEIGHBOURS, graph->edges.count - 1);
    for (size_t i = view.index - devsym__min(view.index, NEIGHBOURS); i <= last; i++) {
        const devsym__field field = devsym__field_at(graph, i);
        if (field.room_bytes &&
            devsym__target_address(graph, &field, field.start) + field.room_bytes == view.start) {
            return true;
        }
    }
    return false;
}

static devsym_status list_empties(sweeper *self) {
    self->has_empties = true;
    for (uint32_t number = 0; number < self->merger.discovery->count; number++) {
        const devsym__graph *graph = graph_of(self, number);
        for (uint32_t i = 0; i < graph->edges.count; i++) {
            const devsym__field field = devsym__field_at(graph, i);
            if (devsym__is_counted(field.statement) && field.room_bytes == 0) {
                DEVSYM__TRY(devsym__index_add(
                    &self->empties, devsym__load_address(address_of(self, number, i)), 0));
            }
        }
    }
    return DEVSYM__SORT(&self->empties);
}

static devsym_status resolve_view(sweeper *self, item view, size_t *hint) {
    devsym__graph *graph = graph_of(self, view.graph);
    const uint32_t inside = payload_at(self, view.graph, (devsym__range){view.start, 1}, hint);
    /* Only a root can still touch another payload here, since it cannot be merged with it. */
    const bool is_at_start =
        inside == DEVSYM__NO_BLOCK || self->merger.payloads.items[inside].block.host == view.start;
    const devsym__range last_byte = {view.start - 1, 1};
    const bool may_end = inside < self->merger.discovery->count || inside == DEVSYM__NO_BLOCK ||
                         devsym__root_at(&self->merger.findings->roots, view.graph, last_byte);
    const uint32_t before =
        is_at_start && may_end ? payload_at(self, view.graph, last_byte, hint) : DEVSYM__NO_BLOCK;
    const bool means_the_end =
        before != DEVSYM__NO_BLOCK && (inside == DEVSYM__NO_BLOCK || ends_a_neighbour(graph, view));
    const uint32_t target = means_the_end ? before : inside;
    graph->details.items[graph->edges.items[view.index].target].target = target;
    if (target != DEVSYM__NO_BLOCK) {
        return DEVSYM_OK;
    }
    /* `end` in an empty {begin, end} pair points at nothing, and rightly so. */
    DEVSYM__TRY(self->has_empties ? DEVSYM_OK : list_empties(self));
    return devsym__index_find(&self->empties, view.start)
               ? DEVSYM_OK
               : DEVSYM__FAIL_AT(name_of(self, view.graph), graph, view.index,
                                 DEVSYM_ERROR_DESCRIPTION,
                                 "is a view, but %p is in no memory that this call describes; "
                                 "upload it together with the memory's owner",
                                 (void *)view.start);
}

static devsym_status resolve(sweeper *self) {
    const devsym__findings *findings = self->merger.findings;
    size_t hint = 0;
    for (size_t i = 0; i < findings->strays.count; i++) {
        const devsym__stray stray = findings->strays.items[i];
        const devsym__graph *graph = graph_of(self, stray.graph);
        const devsym__range field =
            devsym__field_range(devsym__field_at(graph, stray.edge).statement, stray.address);
        self->merger.stray_payloads[i] = payload_at(self, stray.graph, field, &hint);
        if (self->merger.stray_payloads[i] == DEVSYM__NO_BLOCK) {
            return DEVSYM__FAIL_AT(name_of(self, stray.graph), graph, stray.edge,
                                   DEVSYM_ERROR_DESCRIPTION,
                                   "is not a field of described memory; name the field itself, not "
                                   "a local copy, and describe the array that it lies in");
        }
    }
    for (size_t i = 0; i < self->views.count; i++) {
        DEVSYM__TRY(resolve_view(self, self->views.items[i], &hint));
    }
    return DEVSYM_OK;
}

static devsym_status allocate_arrays(devsym__merger *merger) {
    const size_t count = merger->discovery->count;
    merger->first_blocks = devsym__allocate(count, sizeof *merger->first_blocks);
    if (!merger->first_blocks) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    size_t block_count = 0;
    for (size_t i = 0; i < count; i++) {
        merger->first_blocks[i] = block_count;
        block_count += merger->discovery->graphs[i]->blocks.count;
    }
    merger->payload_of = devsym__allocate(block_count, sizeof *merger->payload_of);
    merger->stray_payloads =
        devsym__allocate(merger->findings->strays.count, sizeof *merger->stray_payloads);
    return merger->payload_of && merger->stray_payloads
               ? DEVSYM__RESERVE(&merger->payloads, block_count)
               : DEVSYM_ERROR_NO_MEMORY;
}

static devsym_status merge(sweeper *self) {
    devsym__discovery *discovery = self->merger.discovery;
    devsym__root_ranges *roots = &self->merger.findings->roots;
    DEVSYM__TRY(allocate_arrays(&self->merger));
    roots->count = 0;
    for (uint32_t i = 0; i < discovery->count; i++) {
        DEVSYM__TRY(read_edges(self, i));
    }
    DEVSYM__TRY(devsym__sort_roots(roots));
    for (size_t i = 1; i < roots->count; i++) {
        discovery->has_separate_copies |= roots->items[i].start < roots->items[i - 1].furthest_end;
    }
    for (uint32_t i = 0; i < discovery->count; i++) {
        DEVSYM__TRY(read_blocks(self, i));
    }
    items *const lists[] = {&self->blocks, &self->views, &self->scratch};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        DEVSYM__TRY(devsym__sort_parallel(discovery->options->workers, lists[i]->items,
                                          lists[i]->count, sizeof(item)));
    }
    DEVSYM__TRY(sweep(self));
    DEVSYM__TRY(resolve(self));
    return devsym__rewrite_graphs(&self->merger);
}

devsym_status devsym__merge_blocks(devsym__findings *findings) {
    sweeper self = {.merger = {.findings = findings, .discovery = findings->discovery}};
    const devsym_status status = merge(&self);
    devsym__discard(self.merger.payloads.items);
    devsym__discard(self.merger.first_blocks);
    devsym__discard(self.merger.payload_of);
    devsym__discard(self.merger.stray_payloads);
    devsym__discard(self.blocks.items);
    devsym__discard(self.unshared.items);
    devsym__discard(self.views.items);
    devsym__discard(self.scratch.items);
    devsym__discard(self.empties.items);
    return status;
}
