#include "store/host_shape.h"
#include "transfer/packing.h"
#include "transfer/send.h"
#include "transfer/transfer.h"

/* What an upload replaced, which earlier work in its stream may still use. */
typedef struct {
    devsym__pending pending;
    size_t count;
    devsym__leftover leftovers[];
} pending_upload;

static void drop_leftovers(devsym__engine *engine, devsym__pending *pending) {
    pending_upload *upload = (pending_upload *)pending;
    for (size_t i = 0; i < upload->count; i++) {
        devsym__leftover_drop(&engine->store, &upload->leftovers[i]);
    }
}

static devsym_status send_schedule(devsym__engine *engine, devsym__symbols symbols,
                                   const devsym__schedule *schedule, const devsym__moves *prelude,
                                   devsym__pending *pending) {
    const devsym__shipment shipment = {symbols, &schedule->survey.layout.segments, &schedule->cargo,
                                       prelude};
    engine->last_upload_bytes = schedule->cargo.size_bytes;
    return devsym__send(engine, &shipment, pending);
}

/* The last upload's schedule, if the host still has that shape. */
static devsym_status find_reusable(devsym__symbols symbols, const devsym__schedule **reusable) {
    const devsym__schedule *schedule = devsym__find_schedule(symbols, DEVSYM__INWARD);
    bool matches = schedule != NULL;
    for (size_t i = 0; matches && i < symbols.count; i++) {
        DEVSYM__TRY(devsym__host_matches(symbols.items[i], 0, &matches));
    }
    *reusable = matches ? schedule : NULL;
    return DEVSYM_OK;
}

static devsym_status reserve_for_host(devsym__engine *engine, devsym__symbols symbols,
                                      devsym__reservation *reservation) {
    devsym__trace trace;
    devsym__plan plan = {0};
    devsym_status status = devsym__trace_symbols(&trace, symbols, engine->max_links);
    if (status == DEVSYM_OK) {
        status = devsym__trace_run(&trace);
    }
    if (status == DEVSYM_OK) {
        status = devsym__plan_make(&plan, &trace, engine->workers);
    }
    if (status == DEVSYM_OK) {
        status = devsym__reserve(reservation, &engine->store, symbols, &trace, &plan);
    }
    devsym__plan_destroy(&plan);
    devsym__trace_destroy(&trace);
    return status;
}

/* With `pending`, fills a leftover for each symbol on success. */
static devsym_status upload_anew(devsym__engine *engine, devsym__symbols symbols,
                                 devsym__pending *pending, devsym__leftover *leftovers) {
    devsym__reservation reservation = {0};
    devsym__schedule *schedule = devsym__schedule_create(symbols.count);
    devsym_status status =
        schedule ? reserve_for_host(engine, symbols, &reservation) : DEVSYM_ERROR_NO_MEMORY;
    if (status == DEVSYM_OK) {
        status = devsym__plan_packing(schedule, &engine->store, &reservation);
    }
    if (status == DEVSYM_OK) {
        status = send_schedule(engine, symbols, schedule, &reservation.prelude, pending);
    }
    if (status == DEVSYM_OK) {
        devsym__reservation_commit(&reservation, &engine->store, leftovers);
        devsym__keep_schedule(symbols, DEVSYM__INWARD, schedule);
    } else {
        devsym__schedule_destroy(schedule);
    }
    devsym__reservation_destroy(&reservation, &engine->store);
    return status;
}

static devsym_status upload_now(devsym__engine *engine, devsym__symbols symbols,
                                const devsym__schedule *reusable) {
    if (reusable) {
        return send_schedule(engine, symbols, reusable, NULL, NULL);
    }
    const devsym_status status = upload_anew(engine, symbols, NULL, NULL);
    devsym__slabs_shrink(&engine->store.slabs, DEVSYM__SPARE_SLAB_BYTES);
    return status;
}

static devsym_status upload_later(devsym__engine *engine, devsym__symbols symbols,
                                  const devsym__schedule *reusable, devsym_stream stream) {
    const size_t leftover_count = reusable ? 0 : symbols.count;
    devsym__pending *pending = NULL;
    DEVSYM__TRY(devsym__pending_create(
        engine, sizeof(pending_upload) + leftover_count * sizeof(devsym__leftover), stream,
        &pending));
    pending_upload *upload = (pending_upload *)pending;
    const devsym_status status = reusable
                                     ? send_schedule(engine, symbols, reusable, NULL, pending)
                                     : upload_anew(engine, symbols, pending, upload->leftovers);
    if (status != DEVSYM_OK) {
        devsym__pending_destroy(engine, pending);
        return status;
    }
    upload->count = leftover_count;
    pending->dispose = drop_leftovers;
    return DEVSYM_OK;
}

devsym_status devsym__upload(devsym__engine *engine, devsym__symbols symbols,
                             devsym__timing timing) {
    /* Threads take about as long to wake as this many symbols take to prepare. */
    enum {
        MANY_SYMBOLS = 256
    };
    if (symbols.count >= MANY_SYMBOLS) {
        devsym__rouse_again(engine, engine->last_upload_bytes);
    }
    const devsym__schedule *reusable = NULL;
    DEVSYM__TRY(find_reusable(symbols, &reusable));
    return timing.is_async ? upload_later(engine, symbols, reusable, timing.stream)
                           : upload_now(engine, symbols, reusable);
}
