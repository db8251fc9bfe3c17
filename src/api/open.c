/* Opening and closing a registry. */
#include "api/call.h"
#include "api/references.h"

static devsym_status open_registry(devsym_registry **opened, const devsym_options *options) {
    if (!opened) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "`registry` is NULL");
    }
    devsym__access access = {0};
    devsym_status status = devsym__create_registry(&access, options);
    devsym_registry *registry = access.registry;
    status = status == DEVSYM_OK ? devsym__open_monitor(registry) : status;
    if (status == DEVSYM_OK) {
        devsym__watch_launches(registry);
        *opened = registry;
    } else if (registry) {
        devsym__close_monitor(registry);
        devsym__engine_stop(&registry->engine);
        registry->is_closed = true;
    }
    devsym__end_last_access(&access);
    return status;
}

devsym_status devsym_open(devsym_registry **registry, const devsym_options *options) {
    return devsym__conclude(open_registry(registry, options), "open", NULL);
}

devsym_status devsym_close(devsym_registry *registry) {
    /* The workers, the device and the open files of an inherited registry are the parent's. */
    if (!registry || devsym__is_inherited(registry)) {
        return DEVSYM_OK;
    }
    devsym__call call;
    devsym__begin(&call, registry, "close", NULL);
    const devsym_status entered = call.status;
    if (entered == DEVSYM_ERROR_STATE ||
        (entered == DEVSYM_OK &&
         devsym__refuse_capture(&registry->engine.transport, NULL) == DEVSYM_ERROR_STATE)) {
        return devsym__end(&call, DEVSYM_ERROR_STATE);
    }
    if (registry->forget) {
        registry->forget(registry);
    }
    /* A context that is gone has taken everything on the device with it, which is a clean end. */
    const bool has_device = entered == DEVSYM_OK;
    devsym__unwatch_launches(registry);
    devsym__collect_deleted(registry, true);
    if (registry->monitor) {
        devsym__report_leaks(registry);
    }
    const devsym_status status =
        devsym__conclude(devsym__release_everything(registry, has_device), "close", NULL);
    devsym__hold_cause(true);
    if (registry->close_operations) {
        registry->close_operations(registry);
    }
    devsym__engine_stop(&registry->engine);
    devsym__hold_cause(false);
    devsym__close_monitor(registry);
    registry->is_closed = true;
    devsym__end_last_access(&call.access);
    return status;
}

uint64_t devsym_stat(devsym_registry *registry, devsym_stat_id id) {
    if (!registry || (unsigned)id >= DEVSYM__STAT_COUNT) {
        return 0;
    }
    devsym__refresh_stats(registry);
    return atomic_load_explicit(&registry->stats[id], memory_order_relaxed);
}
