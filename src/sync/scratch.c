/* Lists the scratch pointers of an upload, and moves their values between fields and the table. */
#include "sync/scratch.h"

#include "sync/layout.h"

enum {
    MAX_SWAP_BLOCKS = 512,
    BYTES_PER_SWAP_THREAD = 16
};

typedef struct {
    devsym__scratch_slot slot;
    devsym__segment old_field, new_field;
} listed_slot;

typedef struct {
    DEVSYM__VECTOR(listed_slot) listed;
    devsym__index sizes, holders; /* of the scratch blocks, and the addresses of their holders */
} lister;

static devsym__segment field_segment(const devsym__mapping *mapping, const devsym__field *field) {
    return devsym__segment_of(
        field->holder == 0 ? mapping->root : NULL, 0,
        (devsym__range){mapping->places[field->holder].device + field->offset, sizeof(void *)});
}

static devsym_status add_slot(lister *self, const devsym__mapping *mapping,
                              const devsym__field *field, uint32_t kind) {
    const devsym__range block = devsym__device_range(mapping, field->target);
    const uint64_t lead_bytes = field->start - field->pointer;
    const devsym__segment segment = field_segment(mapping, field);
    return DEVSYM__PUSH(&self->listed,
                        (listed_slot){{block.start, block.size_bytes, lead_bytes, lead_bytes,
                                       (uint16_t)kind, mapping->was_restored, 0, 0, 0},
                                      segment,
                                      segment});
}

static devsym_status add_scratch(lister *self, const devsym__mapping *mapping, uint32_t kind) {
    const devsym__graph *graph = mapping->graph;
    for (size_t i = 0; i < devsym__edge_count(graph); i++) {
        const devsym__field field = devsym__field_at(graph, i);
        if (devsym__is_scratch(field.statement) && devsym__has_target(&field) &&
            !field.is_duplicate) {
            DEVSYM__TRY(add_slot(self, mapping, &field, kind));
            DEVSYM__TRY(devsym__index_add(&self->sizes,
                                          devsym__block_at(graph, field.target)->size_bytes, 0));
            DEVSYM__TRY(devsym__index_add(&self->holders, mapping->places[field.holder].device, 0));
        }
    }
    return DEVSYM_OK;
}

/* The arrays that a kernel may have exchanged with scratch: those of its size, or beside it. One
 * that the host's counts leave no room may still be in use on the device. */
static devsym_status add_arrays(lister *self, const devsym__mapping *mapping, bool has_room) {
    const devsym__graph *graph = mapping->graph;
    for (size_t i = 0; i < devsym__edge_count(graph); i++) {
        const devsym__field field = devsym__field_at(graph, i);
        if ((field.room_bytes > 0) == has_room && field.start == 0 && devsym__has_target(&field) &&
            devsym__is_relocated(field.statement) && field.statement->kind != DEVSYM__KIND_VIEW &&
            field.target != 0 && devsym__is_in_image(graph, field.target) &&
            (devsym__index_find(&self->sizes, devsym__block_at(graph, field.target)->size_bytes) ||
             devsym__index_find(&self->holders, mapping->places[field.holder].device))) {
            DEVSYM__TRY(add_slot(self, mapping, &field, DEVSYM__SLOT_ARRAY));
        }
    }
    return DEVSYM_OK;
}

static void mark_staying(lister *self, devsym__symbols symbols, devsym__mappings after,
                         devsym__scratch_owner owner) {
    const devsym__mapping *old = &symbols.items[owner.before.graph]->mapping;
    const devsym__mapping *new = after.items[owner.after.graph];
    const devsym__field field = devsym__field_at(new->graph, owner.after.edge);
    const uint64_t block =
        old->places[devsym__field_at(old->graph, owner.before.edge).target].device;
    listed_slot *listed = &self->listed.items[DEVSYM__FLOOR(&self->listed, block)];
    if (new->places[field.target].device == block) {
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every owner's block is listed
        listed->slot.kind = DEVSYM__SLOT_STAYS;
        listed->slot.new_lead_bytes = field.start - field.pointer;
        listed->new_field = field_segment(new, &field);
    }
}

static devsym_status list_slots(lister *self, devsym__symbols symbols, uint32_t kind) {
    for (size_t i = 0; i < symbols.count; i++) {
        const devsym__symbol *symbol = symbols.items[i];
        if (symbol->mapping.id && !symbol->is_stale && devsym__has_scratch(symbol->mapping.graph)) {
            DEVSYM__TRY(add_scratch(self, &symbol->mapping, kind));
        }
    }
    if (self->listed.count == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->sizes));
    DEVSYM__TRY(DEVSYM__SORT(&self->holders));
    /* Each block keeps its first slot, so the pointers with room come first. */
    for (size_t i = 0; i < 2 * symbols.count; i++) {
        const devsym__symbol *symbol = symbols.items[i % symbols.count];
        DEVSYM__TRY(symbol->mapping.id && !symbol->is_stale
                        ? add_arrays(self, &symbol->mapping, i < symbols.count)
                        : DEVSYM_OK);
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->listed));
    size_t kept = 1;
    for (size_t i = 1; i < self->listed.count; i++) {
        self->listed.items[kept] = self->listed.items[i];
        kept += self->listed.items[kept].slot.block != self->listed.items[kept - 1].slot.block;
    }
    self->listed.count = kept;
    return DEVSYM_OK;
}

static devsym_status fill_table(devsym__scratch_table *table, const lister *self) {
    for (size_t i = 0; i < self->listed.count; i++) {
        listed_slot listed = self->listed.items[i];
        listed.old_field.offset = listed.new_field.offset = i * sizeof(uint64_t);
        DEVSYM__TRY(DEVSYM__PUSH(&table->slots, listed.slot));
        DEVSYM__TRY(DEVSYM__PUSH(&table->old_fields, listed.old_field));
        DEVSYM__TRY(listed.slot.kind == DEVSYM__SLOT_STAYS
                        ? DEVSYM__PUSH(&table->new_fields, listed.new_field)
                        : DEVSYM_OK);
    }
    return DEVSYM_OK;
}

devsym_status devsym__make_scratch_table(devsym__scratch_table *table, devsym__symbols symbols,
                                         devsym__mappings after,
                                         const devsym__scratch_owners *owners) {
    lister self = {0};
    devsym_status status = DEVSYM_OK;
    if (!owners || owners->count > 0) {
        status = list_slots(&self, symbols, owners ? DEVSYM__SLOT_LEAVES : DEVSYM__SLOT_STAYS);
    }
    for (size_t i = 0; status == DEVSYM_OK && owners && i < owners->count; i++) {
        mark_staying(&self, symbols, after, owners->items[i]);
    }
    status = status == DEVSYM_OK ? fill_table(table, &self) : status;
    devsym__discard(self.listed.items);
    devsym__discard(self.sizes.items);
    devsym__discard(self.holders.items);
    return status;
}

void devsym__scratch_table_destroy(devsym__scratch_table *table) {
    free(table->slots.items);
    free(table->old_fields.items);
    free(table->new_fields.items);
    *table = (devsym__scratch_table){0};
}

/* The size of all that the kernels work on. It starts with the values. */
static uint64_t work_bytes(size_t count) {
    return sizeof(uint64_t) + count * (sizeof(uint64_t) + sizeof(devsym__scratch_slot) +
                                       2 * sizeof(devsym__scratch_swap));
}

static devsym__scratch_arguments arguments_at(uint64_t address, size_t count) {
    uint64_t *const values = (uint64_t *)address;
    devsym__scratch_slot *const slots = (devsym__scratch_slot *)(values + count + 1);
    return (devsym__scratch_arguments){slots, values, count,
                                       (devsym__scratch_swap *)(slots + count), values + count};
}

static devsym_status allocate_work(devsym__scratch_job *job, devsym__scratch_arguments *on_host) {
    const size_t count = job->table->slots.count;
    job->values = devsym__allocate_zeroed(1, work_bytes(count));
    if (!job->values) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    *on_host = arguments_at((uint64_t)job->values, count);
    memcpy(on_host->slots, job->table->slots.items, count * sizeof *on_host->slots);
    return DEVSYM_OK;
}

static devsym_status launch_swaps(devsym__scratch_job *job, devsym_stream stream) {
    uint64_t max_bytes = 0;
    for (size_t i = 0; i < job->table->slots.count; i++) {
        max_bytes = devsym__max(max_bytes, job->table->slots.items[i].size_bytes);
    }
    const uint64_t blocks = max_bytes / BYTES_PER_SWAP_THREAD / DEVSYM__SCRATCH_THREADS + 1;
    return devsym__device_launch(&job->engine->device, &devsym__swap_kernel,
                                 (unsigned)devsym__min(blocks, MAX_SWAP_BLOCKS),
                                 DEVSYM__SCRATCH_THREADS, &job->on_device, stream);
}

static devsym_status swap_by_copies(devsym__device *device, devsym__scratch_swap swap,
                                    devsym__range spare, devsym_stream stream) {
    for (uint64_t done = 0; done < swap.size_bytes; done += spare.size_bytes) {
        const uint64_t ring[] = {spare.start, swap.first + done, swap.second + done, spare.start};
        for (size_t i = 0; i < 3; i++) {
            DEVSYM__TRY(devsym__device_copy(device, DEVSYM__ON_DEVICE, ring[i], ring[i + 1],
                                            devsym__min(spare.size_bytes, swap.size_bytes - done),
                                            stream));
        }
    }
    return DEVSYM_OK;
}

/* `spare` is device memory, with room for the work if the kernel is to be used. */
static devsym_status make_swaps(devsym__scratch_job *job, const devsym__scratch_arguments *on_host,
                                devsym__range spare, devsym_stream stream) {
    devsym__transport *transport = &job->engine->transport;
    if (transport->uses_kernel) {
        devsym__range whole = {0, work_bytes(on_host->count)};
        const devsym__ranges windows = devsym__one_range(&whole);
        devsym__segment segment = {0, spare.start, whole.size_bytes, NULL};
        DEVSYM__TRY(devsym__pipe_image(
            transport, DEVSYM__UP,
            (devsym__route){.segments = &(devsym__segments){&segment, 1, 1}, .stream = stream},
            &windows, job->values));
        job->on_device = arguments_at(spare.start, on_host->count);
    }
    job->has_swapped = true;
    DEVSYM__TRY(transport->uses_kernel ? launch_swaps(job, stream) : DEVSYM_OK);
    for (size_t i = 0; !transport->uses_kernel && i < *on_host->swap_count; i++) {
        DEVSYM__TRY(swap_by_copies(transport->device, on_host->swaps[i], spare, stream));
    }
    return devsym__transport_wait(transport, stream);
}

static devsym_status move_values(devsym__scratch_job *job, devsym__way way,
                                 const devsym__segments *fields, devsym_stream stream) {
    const devsym__ranges windows =
        devsym__one_range(&(devsym__range){0, job->table->slots.count * sizeof(uint64_t)});
    return devsym__pipe_image(&job->engine->transport, way,
                              (devsym__route){.segments = fields, .stream = stream}, &windows,
                              job->values);
}

devsym_status devsym__read_scratch(devsym__scratch_job *job, devsym_stream stream) {
    devsym__scratch_arguments on_host;
    DEVSYM__TRY(allocate_work(job, &on_host));
    DEVSYM__TRY(move_values(job, DEVSYM__DOWN, &job->table->old_fields, stream));
    const bool differs = devsym__resolve_scratch(&on_host);
    devsym_status status = DEVSYM_OK;
    if (*on_host.swap_count > 0) {
        devsym__slabs *slabs = &job->engine->pool.slabs;
        devsym__range spare = {0, devsym__max(work_bytes(on_host.count), DEVSYM__MIB)};
        DEVSYM__TRY(devsym__slabs_take(slabs, spare.size_bytes, sizeof(uint64_t), &spare.start));
        status = make_swaps(job, &on_host, spare, stream);
        if (status != DEVSYM_OK) {
            devsym__abandon_stream(&job->engine->transport, stream);
        }
        devsym__slabs_give(slabs, spare.start, spare.size_bytes);
    }
    if (!differs) {
        devsym__discard(job->values);
        job->values = NULL;
    }
    return status;
}

devsym_status devsym__write_scratch(devsym__scratch_job *job, devsym_stream stream) {
    return job->values ? move_values(job, DEVSYM__UP, &job->table->new_fields, stream) : DEVSYM_OK;
}

devsym_status devsym__prepare_scratch(devsym__scratch_job *job, devsym__pending *pending) {
    devsym__transport *transport = &job->engine->transport;
    devsym__scratch_arguments on_host;
    uint64_t address = 0;
    DEVSYM__TRY(allocate_work(job, &on_host));
    DEVSYM__TRY(
        devsym__pending_copy(transport, pending, job->values, work_bytes(on_host.count), &address));
    job->on_device = arguments_at(address, on_host.count);
    job->gathering = devsym__device_batch(&job->table->old_fields, address, DEVSYM__DOWN);
    job->scattering = devsym__device_batch(&job->table->new_fields, address, DEVSYM__UP);
    DEVSYM__TRY(devsym__pending_prepare(transport, pending, &job->gathering));
    return devsym__pending_prepare(transport, pending, &job->scattering);
}

devsym_status devsym__queue_scratch(devsym__scratch_job *job, devsym_stream stream) {
    DEVSYM__TRY(devsym__issue(&job->engine->transport, &job->gathering, stream));
    DEVSYM__TRY(devsym__device_launch(&job->engine->device, &devsym__resolve_kernel, 1,
                                      DEVSYM__SCRATCH_THREADS, &job->on_device, stream));
    return launch_swaps(job, stream);
}
