/* Takes checksums of inputs on the device, without their pointers. */
#include "snapshot/inputs.h"

#include "snapshot/checksum.h"
#include "snapshot/data.h"

#include <string.h>

typedef struct {
    XXH3_state_t state;
    devsym__data data;
    uint64_t *offsets;                  /* for each block */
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

static devsym_status list_parts(summer *self, const devsym__table *table, uint64_t *sizes) {
    for (size_t i = 0; i < table->blocks.count; i++) {
        const uint64_t device = table->blocks.items[i].device;
        if (sizes[i] > 0) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->results, &sizes[i]));
            DEVSYM__TRY(devsym__add_part(&self->data, devsym__payload_at(table, device),
                                         (devsym__range){device, table->blocks.items[i].size_bytes},
                                         &self->offsets[i]));
            self->data.parts.items[self->data.parts.count - 1].size_bytes = sizes[i];
        }
    }
    return devsym__blank_fields(&self->data, &table->blocks, &table->records, self->offsets);
}

/* Replaces each size that is not 0 by the checksum of that many bytes of its block. */
static devsym_status take_checksums(devsym__transport *transport, const devsym__table *table,
                                    uint64_t *sizes) {
    summer self = {.offsets = devsym__allocate_unset(table->blocks.count, sizeof(uint64_t))};
    devsym_status status = self.offsets ? list_parts(&self, table, sizes) : DEVSYM_ERROR_NO_MEMORY;
    if (status == DEVSYM_OK) {
        status = devsym__move_data(transport, DEVSYM__DOWN, &self.data, sum_piece, &self);
    }
    devsym__data_destroy(&self.data);
    free(self.offsets);
    free(self.results.items);
    return status;
}

devsym_status devsym__compare_inputs(devsym__transport *transport, const devsym__side *saved,
                                     const devsym__side *old, bool *are_equal) {
    const size_t count = saved->table->blocks.count;
    DEVSYM__SCOPED uint64_t *ours =
        devsym__allocate_zeroed(count + old->table->blocks.count, sizeof *ours);
    DEVSYM__TRY(DEVSYM__NEED(ours));
    uint64_t *theirs = ours + count;
    for (size_t i = 0; i < count; i++) {
        if (devsym__is_input(saved, i)) {
            ours[i] = theirs[saved->partners[i]] = saved->table->blocks.items[i].size_bytes;
        }
    }
    DEVSYM__TRY(take_checksums(transport, saved->table, ours));
    DEVSYM__TRY(take_checksums(transport, old->table, theirs));
    *are_equal = true;
    for (size_t i = 0; i < count; i++) {
        *are_equal &= ours[i] == theirs[saved->partners[i]];
    }
    return DEVSYM_OK;
}

/* ---- Identities ----------------------------------------------------------------------------- */

typedef struct {
    uint64_t identity, site, number;
} input;

/* The saved inputs, or the old ones. */
typedef struct {
    const devsym__side *own;
    DEVSYM__VECTOR(input) inputs;
    uint64_t *identities, *checksums; /* by block */
} side;

/* Returns the number of the input that a record describes, or DEVSYM__NO_NUMBER. */
static size_t input_of(const devsym__side *own, const devsym__record *record) {
    if (!devsym__is_owning(record)) {
        return DEVSYM__NO_NUMBER;
    }
    const size_t number = devsym__block_number(&own->table->blocks, record->start, NULL);
    return devsym__is_input(own, number) ? number : DEVSYM__NO_NUMBER;
}

/* An input of several statements counts for the one whose site comes last, on either side. */
static devsym_status list_inputs(side *self) {
    const devsym__table *table = self->own->table;
    self->identities = devsym__allocate_zeroed(table->blocks.count, sizeof *self->identities);
    self->checksums = devsym__allocate_zeroed(table->blocks.count, sizeof *self->checksums);
    if (!self->identities || !self->checksums) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    DEVSYM__EACH(record, &table->records) {
        const size_t number = input_of(self->own, record);
        if (number != DEVSYM__NO_NUMBER) {
            self->identities[number] =
                devsym__max(self->identities[number], (uint64_t)record->site);
        }
    }
    for (size_t i = 0; i < table->blocks.count; i++) {
        const uint64_t site = self->identities[i];
        if (site) {
            DEVSYM__TRY(DEVSYM__PUSH(&self->inputs, (input){site, site, i}));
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
    const devsym__table *table = self->own->table;
    DEVSYM__EACH(item, &self->inputs) {
        self->checksums[item->number] = table->blocks.items[item->number].size_bytes;
    }
    DEVSYM__TRY(take_checksums(transport, table, self->checksums));
    size_t hint = 0;
    DEVSYM__EACH(record, &table->records) {
        const size_t target = input_of(self->own, record);
        const size_t holder = target == DEVSYM__NO_NUMBER
                                  ? 0
                                  : devsym__block_number(&table->blocks, record->address, &hint);
        if (target != DEVSYM__NO_NUMBER && self->identities[holder]) {
            self->identities[holder] += devsym__mix(
                record->address - table->blocks.items[holder].device, self->checksums[target]);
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
    DEVSYM__TRY(DEVSYM__SORT(&saved->inputs));
    DEVSYM__TRY(DEVSYM__SORT(&old->inputs));
    return forget_unmatched(saved, old, sites);
}

devsym_status devsym__identify_inputs(devsym__transport *transport, devsym__side *saved,
                                      devsym__side *old) {
    bool has_inputs = false;
    for (size_t i = 0; i < old->table->blocks.count; i++) {
        has_inputs |= devsym__is_input(old, i);
    }
    side sides[] = {{.own = saved}, {.own = old}};
    devsym__index sites = {0};
    DEVSYM__SCOPE(&sides[0].inputs, &sides[0].checksums, &sides[1].inputs, &sides[1].checksums,
                  &sites);
    const devsym_status status =
        has_inputs ? identify(transport, &sides[0], &sides[1], &sites) : DEVSYM_OK;
    saved->identities = sides[0].identities;
    old->identities = sides[1].identities;
    return status;
}
