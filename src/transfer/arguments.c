/* Device addresses and values, for kernels that take their data as arguments. */
#include "trace/path.h"
#include "transfer/readers.h"
#include "transfer/transfer.h"

#include <inttypes.h>
#include <stdio.h>

bool devsym__is_reached(const devsym__symbol *symbol, const devsym__blocks *reached,
                        const devsym__block *block) {
    if (block->flags & (DEVSYM__BLOCK_ROOT | DEVSYM__BLOCK_DEAD)) {
        return block->device == symbol->root->content.start;
    }
    const devsym__block *own = reached ? devsym__block_at(reached, block->device, NULL) : block;
    return own && own->device == block->device;
}

/* A block comes before one that ends there, and of several copies the one that comes back. */
static const devsym__block *find_best(const devsym__symbol *symbol, const devsym__blocks *reached,
                                      devsym__range host) {
    const devsym__table *table = &symbol->mapping->table;
    const devsym__block *best = NULL;
    unsigned best_rank = 0;
    DEVSYM__EACH_MEETING(hit, &table->hosts, host.start - 1, 2) {
        const devsym__block *block = &table->blocks.items[hit->value];
        const unsigned rank =
            4 * (host.start < hit->end) + (block->flags & DEVSYM__BLOCK_COMES_BACK ? 3
                                           : block->flags & DEVSYM__BLOCK_UNSHARED ? 1
                                                                                   : 2);
        if (rank >= best_rank &&
            devsym__range_holds((devsym__range){block->host, block->size_bytes}, host) &&
            devsym__is_reached(symbol, reached, block)) {
            best = block;
            best_rank = rank;
        }
    }
    return best;
}

/* The device keeps a growable's value elsewhere, and has only zeros at its place in the struct. */
static devsym_status refuse_growable(devsym__engine *engine, devsym__mapping *mapping,
                                     uint64_t device) {
    DEVSYM__TRY(devsym__need_records(engine, mapping));
    const devsym__records *records = &mapping->table.records;
    const size_t rank = DEVSYM__RANK(records, device);
    return rank > 1 && (records->items[rank - 2].roles & DEVSYM__ROLE_GROWABLE) &&
                   device - records->items[rank - 1].address < records->items[rank - 1].size_bytes
               ? DEVSYM__FAIL(
                     DEVSYM_ERROR_ARGUMENT,
                     "that address lies in a growable, which moves only with the whole symbol")
               : DEVSYM_OK;
}

devsym_status devsym__find_block(devsym__engine *engine, devsym__symbol *symbol,
                                 const devsym__shape *shape, devsym__range host,
                                 const devsym__block **block) {
    devsym__mapping *mapping = symbol->mapping;
    const devsym__party party = devsym__party_of(&symbol);
    DEVSYM__TRY(
        devsym__index_hosts(&mapping->table.blocks, &mapping->table.hosts, engine->workers));
    shape = shape ? shape : devsym__cached_shape(party);
    *block = find_best(symbol, shape ? &shape->blocks : NULL, host);
    if (*block && (mapping->roles & DEVSYM__ROLE_GROWABLE)) {
        DEVSYM__TRY(
            refuse_growable(engine, mapping, (*block)->device + (host.start - (*block)->host)));
    }
    if (!*block || shape || (*block)->device == symbol->root->content.start ||
        devsym__is_whole(party)) {
        return DEVSYM_OK;
    }
    DEVSYM__SCOPED_SURVEY survey = {0};
    DEVSYM__TRY(devsym__take_survey(engine, &party, 1, DEVSYM__TO_READ, &survey));
    *block = find_best(symbol, &survey.table->blocks, host);
    return DEVSYM_OK;
}

devsym_status devsym__translate(devsym__engine *engine, devsym__symbol *symbol, devsym__range host,
                                uint64_t *device) {
    const devsym__block *block;
    DEVSYM__TRY(devsym__find_block(engine, symbol, NULL, host, &block));
    if (block) {
        *device = block->device + (host.start - block->host);
        return DEVSYM_OK;
    }
    char size[48] = "";
    if (host.size_bytes > 0) {
        (void)snprintf(size, sizeof size, "the range of %" PRIu64 " bytes at ", host.size_bytes);
    }
    return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                        "%s%p does not lie in its struct or in one of its arrays, as they were "
                        "at the last transfer",
                        size, (void *)host.start);
}

devsym_status devsym__refuse_described(devsym__engine *engine, devsym__symbol *symbol,
                                       devsym__range host) {
    const devsym__block *block;
    DEVSYM__TRY(devsym__find_block(engine, symbol, NULL, (devsym__range){host.start, 1}, &block));
    if (!block) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__need_records(engine, symbol->mapping));
    const devsym__records *records = &symbol->mapping->table.records;
    const uint64_t start = block->device + (host.start - block->host);
    const uint64_t end = devsym__min(start + host.size_bytes, block->device + block->size_bytes);
    for (size_t i = DEVSYM__FLOOR(records, start);
         i < records->count && records->items[i].address < end; i++) {
        const uint64_t size_bytes =
            devsym__hole_bytes(records->items[i].roles, records->items[i].size_bytes);
        if (size_bytes > 0 && records->items[i].address + size_bytes > start) {
            return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                                "`out` covers a described pointer or a host-only field, which must "
                                "keep its host value; pass another variable");
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__peek(devsym__engine *engine, const devsym__table *table, devsym__range device,
                           void *bytes) {
    DEVSYM__UNCOUNTED(&engine->device);
    return devsym__move_bytes(engine, DEVSYM__DOWN, devsym__payload_at(table, device.start), device,
                              bytes, NULL);
}

devsym_status devsym__follow_exchange(devsym__engine *engine, devsym__symbol *symbol,
                                      devsym__shape *shape, const devsym__block *block,
                                      uint64_t *shift) {
    if (!(symbol->mapping->roles & DEVSYM__ROLE_SCRATCH) || (block->flags & DEVSYM__BLOCK_ROOT)) {
        return DEVSYM_OK;
    }
    const devsym__party party = devsym__party_of(&symbol);
    shape = shape ? shape : devsym__cached_shape(party);
    if (!shape) {
        DEVSYM__TRY(devsym__retrace(engine, party, DEVSYM__SAME_COUNTS, &shape));
    }
    const devsym__tape *tape = &shape->tape;
    const devsym__table *table = shape->table;
    DEVSYM__TRY(devsym__index_leads(shape, engine->workers));
    DEVSYM__EACH_MEETING(hit, &shape->leads, block->host, 1) {
        const devsym__record record = devsym__record_of(tape, hit->value, NULL);
        if (!devsym__is_owner(record.roles) || record.start != block->device) {
            continue;
        }
        uint64_t value = 0;
        DEVSYM__TRY(
            devsym__peek(engine, table, (devsym__range){record.address, sizeof value}, &value));
        *shift = value - record.value;
        const devsym__block *now = devsym__block_at(&shape->blocks, block->device + *shift, NULL);
        const bool is_followed = now && (now->flags & DEVSYM__BLOCK_SCRATCH) &&
                                 now->device == block->device + *shift &&
                                 now->size_bytes == block->size_bytes;
        return *shift == 0 || is_followed
                   ? DEVSYM_OK
                   : DEVSYM__FAIL_AT(
                         tape, hit->value, DEVSYM_ERROR_STATE,
                         "was moved by a kernel, which this call cannot follow; download "
                         "the whole symbol first");
    }
    return DEVSYM_OK;
}

/* Kernels own scratch pointers, and may have exchanged one with an array's. */
static devsym_status fetch_struct(devsym__engine *engine, devsym__symbol *symbol, devsym__range own,
                                  char **bytes) {
    DEVSYM__TRY(devsym__refuse_capture(&engine->transport, NULL));
    DEVSYM__TRY(devsym__order_after_pending(engine, (devsym__symbols){&symbol, 1}, NULL));
    *bytes = devsym__allocate(own.size_bytes, 1);
    return *bytes ? devsym__peek(engine, &symbol->mapping->table, own, *bytes)
                  : DEVSYM_ERROR_NO_MEMORY;
}

static void take_pointers(const devsym__shape *shape, devsym__range own, const char *bytes,
                          char *value) {
    const devsym__patches *patches = &shape->patches;
    for (size_t i = devsym__first_patch(patches, &shape->tape, own.start); i < patches->count;
         i++) {
        const uint64_t offset = devsym__address_of_patch(patches->items[i]) - own.start;
        const unsigned kind = devsym__kind_of_patch(patches->items[i]);
        if (offset + sizeof(void *) > own.size_bytes) {
            return;
        }
        if (kind == DEVSYM__PATCH_WORD || kind == DEVSYM__PATCH_SCRATCH) {
            memcpy(value + offset, bytes + offset, sizeof(void *));
        }
    }
}

devsym_status devsym__make_value(devsym__engine *engine, devsym__symbol *symbol, void *value) {
    const devsym__range own = {symbol->root->content.start, symbol->type->size_bytes};
    devsym__shape *shape;
    DEVSYM__SCOPED char *fetched = NULL;
    DEVSYM__TRY(devsym__check_shape(engine, devsym__party_of(&symbol),
                                    devsym__tunable.max_quick_check_entries, &shape));
    if (shape->tape.roles & DEVSYM__ROLE_SCRATCH) {
        DEVSYM__TRY(fetch_struct(engine, symbol, own, &fetched));
    }
    memcpy(value, (const void *)symbol->host, own.size_bytes);
    devsym__apply_patches(shape, &(devsym__task){DEVSYM__UP, (uint64_t)value - own.start, own.start,
                                                 devsym__end_of(own), false});
    if (fetched) {
        take_pointers(shape, own, fetched, value);
    }
    return DEVSYM_OK;
}
