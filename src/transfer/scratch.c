/* Moves the values of scratch pointers between their fields and an upload's table. */
#include "transfer/scratch.h"

enum {
    MAX_SWAP_BLOCKS = 512,
    BYTES_PER_SWAP_THREAD = 16
};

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
    DEVSYM__TRY(DEVSYM__NEED(job->values));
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
        const devsym__range work = {spare.start, work_bytes(on_host->count)};
        DEVSYM__TRY(devsym__move_bytes(job->engine, DEVSYM__UP, NULL, work, job->values, stream));
        job->on_device = arguments_at(spare.start, on_host->count);
    }
    job->has_swapped = true;
    if (transport->uses_kernel) {
        DEVSYM__TRY(launch_swaps(job, stream));
    }
    for (size_t i = 0; !transport->uses_kernel && i < *on_host->swap_count; i++) {
        DEVSYM__TRY(swap_by_copies(transport->device, on_host->swaps[i], spare, stream));
    }
    return DEVSYM_OK;
}

static devsym_status move_values(devsym__scratch_job *job, devsym__way way,
                                 const devsym__segments *fields, devsym_stream stream) {
    return devsym__move_segments(job->engine, way, fields,
                                 job->table->slots.count * sizeof(uint64_t), job->values, stream);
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
        status = devsym__wait_after(&job->engine->transport, stream,
                                    make_swaps(job, &on_host, spare, stream));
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
