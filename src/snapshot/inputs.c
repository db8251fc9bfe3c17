/* Takes checksums of inputs on the device, without their pointers. */
#include "snapshot/inputs.h"

#include "snapshot/checksum.h"
#include "snapshot/data.h"

#include <string.h>

typedef struct {
    XXH3_state_t state;
    devsym__data data;
    uint32_t *parts;                    /* for each block of the census */
    DEVSYM__VECTOR(uint64_t *) results; /* for each part */
} summer;

static devsym_status sum_piece(void *argument, size_t part, bool is_first, char *bytes,
                               uint64_t size_bytes) {
    summer *self = argument;
    if (size_bytes == self->data.parts.items[part].size_bytes) {
        *self->results.items[part] = XXH3_64bits(bytes, size_bytes);
        return DEVSYM_OK;
    }
    if (is_first) {
        (void)XXH3_64bits_reset(&self->state);
    }
    (void)XXH3_64bits_update(&self->state, bytes, size_bytes);
    *self->results.items[part] = XXH3_64bits_digest(&self->state);
    return DEVSYM_OK;
}

static devsym_status list_parts(summer *self, const devsym__census *census, uint64_t *sizes) {
    for (uint32_t i = 0; i < census->count; i++) {
        const devsym__block_id original = census->originals[i];
        self->parts[i] = self->parts[census->firsts[original.graph] + original.block];
        if (sizes[i] > 0) {
            self->parts[i] = (uint32_t)self->results.count;
            DEVSYM__TRY(DEVSYM__PUSH(&self->results, &sizes[i]));
            DEVSYM__TRY(
                devsym__add_part(&self->data, *devsym__numbered_place(census, i), sizes[i]));
            DEVSYM__TRY(devsym__blank_shared_fields(&self->data, self->parts[i],
                                                    devsym__numbered_record(census, i)));
        }
    }
    for (size_t i = 0; i < census->mappings.count; i++) {
        DEVSYM__TRY(devsym__blank_fields(&self->data, census->mappings.items[i]->graph,
                                         self->parts + census->firsts[i]));
    }
    return DEVSYM_OK;
}

/* Replaces each size that is not 0 by the checksum of that many bytes of its payload. */
static devsym_status take_checksums(devsym__transport *transport, const devsym__census *census,
                                    uint64_t *sizes) {
    summer self = {.parts = devsym__allocate_numbers(census->count)};
    devsym_status status = self.parts ? list_parts(&self, census, sizes) : DEVSYM_ERROR_NO_MEMORY;
    if (status == DEVSYM_OK) {
        status = devsym__move_data(transport, DEVSYM__DOWN, &self.data, sum_piece, &self);
    }
    devsym__data_destroy(&self.data);
    free(self.parts);
    free(self.results.items);
    return status;
}

devsym_status devsym__compare_inputs(devsym__transport *transport, const devsym__census *saved,
                                     const devsym__census *old, const uint32_t *old_of,
                                     bool *are_equal) {
    uint64_t *ours = devsym__allocate_zeroed((size_t)saved->count + old->count, sizeof *ours);
    if (!ours) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    uint64_t *theirs = ours + saved->count;
    for (uint32_t i = 0; i < saved->count; i++) {
        if (old_of[i] != DEVSYM__NO_NUMBER && devsym__is_input(devsym__numbered_block(saved, i))) {
            ours[i] = theirs[old_of[i]] = devsym__numbered_block(saved, i)->size_bytes;
        }
    }
    devsym_status status = take_checksums(transport, saved, ours);
    status = status == DEVSYM_OK ? take_checksums(transport, old, theirs) : status;
    *are_equal = true;
    for (uint32_t i = 0; i < saved->count; i++) {
        *are_equal &= old_of[i] == DEVSYM__NO_NUMBER || ours[i] == theirs[old_of[i]];
    }
    free(ours);
    return status;
}

/* ---- Identities ----------------------------------------------------------------------------- */

typedef struct {
    uint64_t identity, site, number;
} input;

/* The saved inputs, or the old ones. */
typedef struct {
    const devsym__census *census;
    DEVSYM__VECTOR(input) inputs;
    uint64_t *identities, *checksums; /* by census number */
} side;

/* Returns the number of the input that a live edge describes, or DEVSYM__NO_NUMBER. */
static uint32_t input_of(const devsym__census *census, size_t mapping, const devsym__field *field) {
    return devsym__has_target(field) && field->statement->kind < DEVSYM__KIND_VIEW &&
                   devsym__is_input(
                       devsym__block_at(census->mappings.items[mapping]->graph, field->target))
               ? devsym__number_of(census, mapping, field->target)
               : DEVSYM__NO_NUMBER;
}

/* Each input counts for the first statement that reaches it. */
static devsym_status list_inputs(side *self) {
    const devsym__census *census = self->census;
    self->identities = devsym__allocate_zeroed(census->count, sizeof *self->identities);
    self->checksums = devsym__allocate_zeroed(census->count, sizeof *self->checksums);
    if (!self->identities || !self->checksums) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < census->mappings.count; i++) {
        const devsym__graph *graph = census->mappings.items[i]->graph;
        for (size_t j = 0; j < graph->live_edge_count; j++) {
            const devsym__field field = devsym__field_at(graph, j);
            const uint32_t number = input_of(census, i, &field);
            if (number != DEVSYM__NO_NUMBER && !self->identities[number]) {
                const uint64_t site = self->identities[number] = (uint64_t)field.statement->site;
                DEVSYM__TRY(DEVSYM__PUSH(&self->inputs, (input){site, site, number}));
            }
        }
    }
    return DEVSYM__SORT(&self->inputs);
}

static void forget_sites(side *self, const devsym__index *sites) {
    size_t kept = 0;
    for (size_t i = 0; i < self->inputs.count; i++) {
        if (devsym__index_find(sites, self->inputs.items[i].site)) {
            self->identities[self->inputs.items[i].number] = 0;
        } else {
            self->inputs.items[kept++] = self->inputs.items[i];
        }
    }
    self->inputs.count = kept;
}

/* An identity covers the statement, the bytes, and those of the inputs that they point to. */
static devsym_status find_identities(devsym__transport *transport, side *self) {
    const devsym__census *census = self->census;
    for (size_t i = 0; i < self->inputs.count; i++) {
        const uint32_t number = (uint32_t)self->inputs.items[i].number;
        self->checksums[number] = devsym__numbered_block(census, number)->size_bytes;
    }
    DEVSYM__TRY(take_checksums(transport, census, self->checksums));
    for (size_t i = 0; i < census->mappings.count; i++) {
        const devsym__graph *graph = census->mappings.items[i]->graph;
        for (size_t j = 0; j < graph->live_edge_count; j++) {
            const devsym__field field = devsym__field_at(graph, j);
            const uint32_t target = input_of(census, i, &field);
            uint64_t *identity = &self->identities[devsym__number_of(census, i, field.holder)];
            if (*identity && target != DEVSYM__NO_NUMBER) {
                *identity += devsym__mix(field.offset, self->checksums[target]);
            }
        }
    }
    for (size_t i = 0; i < self->inputs.count; i++) {
        input *item = &self->inputs.items[i];
        item->identity = self->identities[item->number] =
            devsym__mix(self->identities[item->number], self->checksums[item->number]);
    }
    return DEVSYM_OK;
}

/* Forgets the statements of saved inputs for which no old one of the same identity is left. */
static devsym_status forget_unmatched(side *saved, side *old, devsym__index *sites) {
    for (size_t i = 0, j = 0; i < saved->inputs.count; i++) {
        const input wanted = saved->inputs.items[i];
        while (j < old->inputs.count && old->inputs.items[j].identity < wanted.identity) {
            j++;
        }
        if (j < old->inputs.count && old->inputs.items[j].identity == wanted.identity) {
            j++;
        } else {
            DEVSYM__TRY(devsym__index_add(sites, wanted.site, 0));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(sites));
    forget_sites(saved, sites);
    forget_sites(old, sites);
    return DEVSYM_OK;
}

static devsym_status identify(devsym__transport *transport, side *saved, side *old,
                              devsym__index *sites) {
    DEVSYM__TRY(list_inputs(saved));
    DEVSYM__TRY(list_inputs(old));
    /* Until checksums are taken, an identity is the statement's site. A lone input needs none. */
    const input *inputs = old->inputs.items;
    for (size_t i = 0; i < old->inputs.count; i++) {
        if ((i == 0 || inputs[i - 1].site != inputs[i].site) &&
            (i + 1 == old->inputs.count || inputs[i + 1].site != inputs[i].site)) {
            DEVSYM__TRY(devsym__index_add(sites, inputs[i].site, 0));
        }
    }
    DEVSYM__TRY(forget_unmatched(saved, old, sites));
    if (saved->inputs.count == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(find_identities(transport, saved));
    DEVSYM__TRY(find_identities(transport, old));
    if (saved->inputs.count <= old->inputs.count &&
        memcmp(saved->inputs.items, old->inputs.items, saved->inputs.count * sizeof(input)) == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(DEVSYM__SORT(&saved->inputs));
    DEVSYM__TRY(DEVSYM__SORT(&old->inputs));
    return forget_unmatched(saved, old, sites);
}

devsym_status devsym__identify_inputs(devsym__transport *transport, const devsym__census *saved,
                                      const devsym__census *old, uint64_t **saved_identities,
                                      uint64_t **old_identities) {
    bool has_inputs = false;
    for (size_t i = 0; i < old->mappings.count; i++) {
        has_inputs |= old->mappings.items[i]->graph->has_inputs;
    }
    side sides[] = {{.census = saved}, {.census = old}};
    devsym__index sites = {0};
    const devsym_status status =
        has_inputs ? identify(transport, &sides[0], &sides[1], &sites) : DEVSYM_OK;
    *saved_identities = sides[0].identities;
    *old_identities = sides[1].identities;
    for (size_t i = 0; i < 2; i++) {
        free(sides[i].inputs.items);
        free(sides[i].checksums);
    }
    free(sites.items);
    return status;
}
