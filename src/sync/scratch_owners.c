/* After the host changes shape, scratch stays with its owner: the same host struct if that is still
 * there, else the same field and index. */
#include "base/index.h"
#include "sync/inherit.h"

typedef struct {
    uint64_t address; /* on the host */
    devsym__edge_id id;
    uint64_t is_used;
} scratch_field;

typedef DEVSYM__VECTOR(scratch_field) scratch_fields;

typedef struct {
    devsym__reservation *reservation;
    scratch_fields olds, news;
    /* For the symbol at hand, while fields are matched by index. */
    devsym__index holders; /* host address -> old block */
    uint32_t *old_blocks;  /* for each new block, or DEVSYM__NO_BLOCK */
    bool *is_matched;      /* for each old block */
} matcher;

static devsym_status list_fields(const devsym__graph *graph, uint32_t number,
                                 scratch_fields *fields) {
    for (uint32_t i = 0; graph && devsym__has_scratch(graph) && i < devsym__edge_count(graph);
         i++) {
        const devsym__field field = devsym__field_at(graph, i);
        if (devsym__is_scratch(field.statement) && devsym__has_target(&field) &&
            !field.is_duplicate) {
            DEVSYM__TRY(DEVSYM__PUSH(
                fields, (scratch_field){devsym__field_address(graph, &field), {number, i}, false}));
        }
    }
    return DEVSYM_OK;
}

/* The old field at this address with the new one's statement, from its own symbol if possible. */
static scratch_field *find_old(const matcher *self, uint64_t address, const scratch_field *new) {
    const devsym__site *site =
        devsym__field_at(self->reservation->storage[new->id.graph].graph, new->id.edge)
            .statement->site;
    scratch_field *found = NULL;
    for (size_t rank = DEVSYM__RANK(&self->olds, address);
         rank > 0 && self->olds.items[rank - 1].address == address; rank--) {
        scratch_field *old = &self->olds.items[rank - 1];
        const devsym__graph *graph = devsym__old_graph(self->reservation, old->id.graph);
        if (devsym__field_at(graph, old->id.edge).statement->site == site &&
            (!found || old->id.graph == new->id.graph)) {
            found = old;
        }
    }
    return found;
}

static devsym_status pair(matcher *self, scratch_field *old, scratch_field *new) {
    old->is_used = new->is_used = true;
    return DEVSYM__PUSH(&self->reservation->scratch_owners,
                        (devsym__scratch_owner){old->id, new->id});
}

/* The target of the old edge that this statement made at a place, or DEVSYM__NO_BLOCK. */
static uint32_t old_target(const devsym__graph *old, uint32_t holder, const devsym__field *field) {
    for (size_t at = devsym__seek_field(old, 0, holder, field->offset);
         at < devsym__edge_count(old); at++) {
        const devsym__field other = devsym__field_at(old, devsym__edge_by_field(old, at));
        if (other.holder != holder || other.offset != field->offset) {
            break;
        }
        if (other.statement->site == field->statement->site) {
            return other.target;
        }
    }
    return DEVSYM__NO_BLOCK;
}

/* A block that holds fields is the old one at its address, else the one that its field led to. */
static devsym_status match_holders(matcher *self, const devsym__graph *old,
                                   const devsym__graph *new) {
    self->holders.count = 0;
    for (uint32_t i = 1; i < devsym__block_count(old); i++) {
        const devsym__block *block = devsym__block_at(old, i);
        DEVSYM__TRY(block->flags & DEVSYM__BLOCK_HOLDS_FIELDS
                        ? devsym__index_add(&self->holders, block->host, i)
                        : DEVSYM_OK);
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->holders));
    self->old_blocks[0] = 0;
    self->is_matched[0] = true;
    for (uint32_t i = 1; i < devsym__block_count(new); i++) {
        const devsym__block *block = devsym__block_at(new, i);
        const devsym__pair *same = block->flags & DEVSYM__BLOCK_HOLDS_FIELDS
                                       ? devsym__index_find(&self->holders, block->host)
                                       : NULL;
        self->old_blocks[i] = same ? (uint32_t)same->value : DEVSYM__NO_BLOCK;
        self->is_matched[same ? same->value : 0] = true;
    }
    for (size_t i = 0; i < new->live_edge_count; i++) {
        const devsym__field field = devsym__field_at(new, i);
        if (!devsym__has_target(&field) || self->old_blocks[field.target] != DEVSYM__NO_BLOCK ||
            self->old_blocks[field.holder] == DEVSYM__NO_BLOCK ||
            !(devsym__block_at(new, field.target)->flags & DEVSYM__BLOCK_HOLDS_FIELDS)) {
            continue;
        }
        const uint32_t target = old_target(old, self->old_blocks[field.holder], &field);
        if (target != DEVSYM__NO_BLOCK && !self->is_matched[target]) {
            self->old_blocks[field.target] = target;
            self->is_matched[target] = true;
        }
    }
    return DEVSYM_OK;
}

static devsym_status begin_symbol(matcher *self, const devsym__graph *old,
                                  const devsym__graph *new) {
    devsym__discard(self->old_blocks);
    devsym__discard(self->is_matched);
    self->old_blocks = devsym__allocate(devsym__block_count(new), sizeof *self->old_blocks);
    self->is_matched = devsym__allocate_zeroed(devsym__block_count(old), sizeof *self->is_matched);
    return self->old_blocks && self->is_matched ? match_holders(self, old, new)
                                                : DEVSYM_ERROR_NO_MEMORY;
}

static devsym_status match_by_index(matcher *self) {
    const devsym__graph *current = NULL;
    for (size_t i = 0; i < self->news.count; i++) {
        scratch_field *new = &self->news.items[i];
        const devsym__graph *old = devsym__old_graph(self->reservation, new->id.graph);
        const devsym__graph *graph = self->reservation->storage[new->id.graph].graph;
        if (new->is_used || !old) {
            continue;
        }
        DEVSYM__TRY(graph == current ? DEVSYM_OK : begin_symbol(self, old, graph));
        current = graph;
        const devsym__field field = devsym__field_at(graph, new->id.edge);
        const uint32_t holder = self->old_blocks[field.holder];
        scratch_field *found =
            holder == DEVSYM__NO_BLOCK || field.offset >= devsym__block_at(old, holder)->size_bytes
                ? NULL
                : find_old(self, devsym__block_at(old, holder)->host + field.offset, new);
        DEVSYM__TRY(found && !found->is_used ? pair(self, found, new) : DEVSYM_OK);
    }
    return DEVSYM_OK;
}

static devsym_status match(matcher *self) {
    devsym__reservation *reservation = self->reservation;
    for (uint32_t i = 0; i < reservation->symbols.count; i++) {
        DEVSYM__TRY(list_fields(devsym__old_graph(reservation, i), i, &self->olds));
        DEVSYM__TRY(list_fields(reservation->storage[i].graph, i, &self->news));
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->olds));
    for (size_t i = 0; i < self->news.count; i++) {
        scratch_field *new = &self->news.items[i], *old = find_old(self, new->address, new);
        DEVSYM__TRY(old ? pair(self, old, new) : DEVSYM_OK);
    }
    for (size_t i = 0; i < self->olds.count; i++) {
        if (!self->olds.items[i].is_used) {
            return match_by_index(self);
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__find_scratch_owners(devsym__reservation *reservation) {
    matcher self = {.reservation = reservation};
    const devsym_status status = match(&self);
    devsym__discard(self.olds.items);
    devsym__discard(self.news.items);
    devsym__discard(self.holders.items);
    devsym__discard(self.old_blocks);
    devsym__discard(self.is_matched);
    return status;
}
