#include "transfer/send.h"

void devsym__mark_stale(devsym__symbols symbols) {
    for (size_t i = 0; i < symbols.count; i++) {
        symbols.items[i]->is_stale = true;
    }
}

static devsym_status send_now(devsym__engine *engine, const devsym__shipment *shipment,
                              const devsym__batch *prelude) {
    DEVSYM__TRY(devsym__order_after_pending(engine, shipment->symbols, NULL));
    /* The prelude writes fresh memory only, so nothing is lost if the rest cannot start. */
    devsym_status status = devsym__issue(engine, prelude, NULL);
    if (status != DEVSYM_OK) {
        devsym__abandon_stream(engine, NULL);
        return status;
    }
    status = devsym__haul(engine, DEVSYM__INWARD, (devsym__route){shipment->segments, NULL},
                          shipment->cargo);
    if (status != DEVSYM_OK && status != DEVSYM_ERROR_NO_MEMORY) {
        devsym__mark_stale(shipment->symbols);
    }
    return status;
}

static devsym_status send_later(devsym__engine *engine, const devsym__shipment *shipment,
                                devsym__batch *prelude, devsym__pending *pending) {
    const devsym__index *windows = &shipment->cargo->windows;
    devsym__segment buffer = {0};
    if (windows->count > 0) {
        buffer.size_bytes =
            windows->items[windows->count - 1].key + windows->items[windows->count - 1].value;
    }
    devsym__route route = {&(devsym__segments){&buffer, 1, 1}, NULL};
    DEVSYM__TRY(devsym__side_stream(engine, &route.stream));
    DEVSYM__TRY(devsym__pending_buffer(engine, pending, buffer.size_bytes, &buffer.device));
    DEVSYM__TRY(devsym__haul(engine, DEVSYM__INWARD, route, shipment->cargo));
    devsym__batch placing = devsym__device_batch(shipment->segments, buffer.device, DEVSYM__INWARD);
    DEVSYM__TRY(devsym__pending_prepare(engine, pending, prelude));
    DEVSYM__TRY(devsym__pending_prepare(engine, pending, &placing));
    DEVSYM__TRY(devsym__order_after_pending(engine, shipment->symbols, pending->stream));

    devsym_status status = devsym__issue(engine, prelude, pending->stream);
    if (status == DEVSYM_OK) {
        status = devsym__issue(engine, &placing, pending->stream);
    }
    status = devsym__pending_queue(engine, pending, shipment->symbols, status);
    if (status != DEVSYM_OK) {
        devsym__mark_stale(shipment->symbols);
    }
    return status;
}

devsym_status devsym__send(devsym__engine *engine, const devsym__shipment *shipment,
                           devsym__pending *pending) {
    /* With a base of 0, a segment's offset is its source's address. */
    devsym__segments sources = {0};
    const size_t count = shipment->prelude ? shipment->prelude->count : 0;
    DEVSYM__TRY(count ? DEVSYM__RESERVE(&sources, count) : DEVSYM_OK);
    for (; sources.count < count; sources.count++) {
        const devsym__move move = shipment->prelude->items[sources.count];
        sources.items[sources.count] = (devsym__segment){move.from, move.to, move.size_bytes, NULL};
    }
    devsym__batch prelude = devsym__device_batch(&sources, 0, DEVSYM__INWARD);
    const devsym_status status = pending ? send_later(engine, shipment, &prelude, pending)
                                         : send_now(engine, shipment, &prelude);
    free(sources.items);
    return status;
}
