/* The array operations: one launch each, waited for at once or left to devsym_wait. */
#include "ops/ops.h"

#include "ops/outcomes.h"

#include <stdio.h>

typedef struct {
    devsym__pending pending;
    devsym__request request;
    devsym__number_kind number_kind;
    devsym__outcomes *pool;
    devsym__op_outcome *outcome;
    char names[2][DEVSYM__MAX_NAME_BYTES + 1]; /* the symbols may be released before the wait */
} queued_op;

static devsym_status deliver(devsym__pending *pending) {
    const queued_op *queued = (const queued_op *)pending;
    char preface[48];
    (void)snprintf(preface, sizeof preface,
                   "devsym_%s was refused: ", devsym__op_verb(queued->request.op));
    return devsym__answer_request(&queued->request, queued->number_kind, queued->outcome, preface);
}

static void dispose(devsym__pending *pending) {
    const queued_op *queued = (const queued_op *)pending;
    devsym__outcomes_give(queued->pool, queued->outcome);
}

/* An operation that went well and has no result needs no devsym_wait, and may never get one. */
static void retire_successes(devsym__engine *engine) {
    for (devsym__pending *pending = engine->transport.awaited, *next; pending; pending = next) {
        next = pending->next;
        const queued_op *queued = (const queued_op *)pending;
        if (pending->deliver == deliver && !devsym__op_reduces(queued->request.op) &&
            engine->device.backend->has_happened(pending->done) &&
            queued->outcome->verdict == DEVSYM__OP_DONE) {
            devsym__retire(&engine->transport, pending);
        }
    }
}

static devsym_status ensure_spare_slot(devsym__engine *engine, devsym__outcomes *pool) {
    if (pool->spare.count > 0) {
        return DEVSYM_OK;
    }
    retire_successes(engine);
    /* Growing unless that freed plenty keeps the searches rare. */
    return pool->spare.count > pool->slot_count / 4 ? DEVSYM_OK
                                                    : devsym__outcomes_grow(pool, &engine->device);
}

/* The count is on the device, so the launch is sized for all the memory that the operand has. */
static devsym_status launch(devsym__engine *engine, const devsym__op_arguments *arguments,
                            devsym_stream stream) {
    enum {
        BLOCK_BYTES = 64 * DEVSYM__OPS_THREADS
    };
    const devsym__op_range range = arguments->operands[0].ranges[0];
    const uint64_t blocks =
        devsym__min((range.end - range.start) / BLOCK_BYTES + 1, DEVSYM__OPS_MAX_BLOCKS);
    return devsym__device_launch(&engine->device, &devsym__ops_kernel, (unsigned)blocks,
                                 DEVSYM__OPS_THREADS, arguments, stream);
}

static devsym_status run_now(devsym__engine *engine, devsym__outcomes *pool,
                             const devsym__request *request, devsym__op_arguments *arguments) {
    arguments->outcome = devsym__outcomes_take(pool);
    devsym_status status = launch(engine, arguments, NULL);
    if (status == DEVSYM_OK) {
        status = devsym__transport_wait(&engine->transport, NULL);
    }
    if (status == DEVSYM_OK) {
        status = devsym__answer_request(request, arguments->number_kind, arguments->outcome, "");
    }
    devsym__outcomes_give(pool, arguments->outcome);
    return status;
}

static devsym_status run_later(devsym__engine *engine, devsym__outcomes *pool,
                               const devsym__request *request, devsym__op_arguments *arguments,
                               devsym__symbols operands, devsym_stream stream) {
    devsym__pending *pending = NULL;
    DEVSYM__TRY(devsym__pending_create(&engine->transport, sizeof(queued_op), stream, &pending));
    pending->deliver = deliver;
    pending->dispose = dispose;
    queued_op *queued = (queued_op *)pending;
    queued->request = *request;
    queued->number_kind = arguments->number_kind;
    queued->pool = pool;
    queued->outcome = arguments->outcome = devsym__outcomes_take(pool);
    for (size_t i = 0; i < operands.count; i++) {
        (void)snprintf(queued->names[i], sizeof queued->names[i], "%s", request->names[i]);
        queued->request.names[i] = queued->names[i];
    }
    const devsym_status status =
        devsym__queue_for(engine, pending, operands, launch(engine, arguments, stream));
    if (status != DEVSYM_OK) {
        devsym__pending_destroy(&engine->transport, pending);
    }
    return status;
}

devsym_status devsym__operate(devsym_registry *registry, const devsym__request *request,
                              devsym_stream stream) {
    devsym__engine *engine = &registry->engine;
    devsym__symbol *symbols[2] = {NULL, NULL};
    const devsym__symbols operands = {symbols, devsym__op_has_source(request->op) ? 2 : 1};
    for (size_t i = 0; i < operands.count; i++) {
        DEVSYM__TRY(devsym__blame(devsym__find(registry, request->names[i], &symbols[i]),
                                  request->names[i]));
    }
    if (devsym__op_reduces(request->op) && !request->result) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "`result` is NULL");
    }
    devsym__op_arguments arguments;
    DEVSYM__TRY(devsym__encode_request(engine, request, operands, &arguments));
    DEVSYM__TRY(devsym__refuse_capture(&engine->transport, stream));
    if (devsym__op_reduces(request->op)) {
        DEVSYM__TRY(devsym__check_launches(registry));
    }
    devsym__outcomes *pool = devsym__outcomes_of(registry);
    DEVSYM__TRY(DEVSYM__NEED(pool));
    DEVSYM__TRY(ensure_spare_slot(engine, pool));
    DEVSYM__TRY(devsym__order_after_pending(engine, operands, stream));
    return stream ? run_later(engine, pool, request, &arguments, operands, stream)
                  : run_now(engine, pool, request, &arguments);
}

devsym_status devsym__prepare(devsym_registry *registry) {
    devsym__engine *engine = &registry->engine;
    DEVSYM__TRY(devsym__transport_prepare(&engine->transport));
    if (!devsym__device_has_kernel(&engine->device, &devsym__ops_kernel)) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__device_load(&engine->device, &devsym__ops_kernel));
    devsym__outcomes *pool = devsym__outcomes_of(registry);
    DEVSYM__TRY(DEVSYM__NEED(pool));
    return pool->slot_count > 0 ? DEVSYM_OK : devsym__outcomes_grow(pool, &engine->device);
}
