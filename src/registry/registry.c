/* Opening and closing, statistics, and the frame around each call. */
#include "registry/registry.h"

#include "registry/globals.h"
#include "registry/monitor.h"

#define MAX_POINTERS ((size_t)1 << 31)
#define KNOWN_FLAGS \
    (DEVSYM_FLAG_COPIES_ONLY | DEVSYM_FLAG_NO_SIGNALS | DEVSYM_FLAG_PARALLEL_DESCRIPTIONS)

devsym_status devsym__begin(devsym__call *call, devsym_registry *registry) {
    call->registry = registry;
    call->has_entered = false;
    DEVSYM__TRY(DEVSYM__REQUIRE(registry));
    pthread_mutex_lock(&registry->lock);
    if (registry->monitor) {
        registry->hooks->begin(call);
    }
    DEVSYM__TRY(devsym__device_enter(&registry->engine.device, &call->scope));
    call->has_entered = true;
    if (registry->engine.transport.unawaited) {
        devsym__retire_finished(&registry->engine.transport);
    }
    return DEVSYM_OK;
}

static void leave(devsym__call *call) {
    if (call->has_entered) {
        devsym__device_leave(&call->registry->engine.device, &call->scope);
    }
    if (call->registry) {
        devsym__payload *const returned = call->registry->engine.pool.returned;
        call->registry->engine.pool.returned = NULL;
        pthread_mutex_unlock(&call->registry->lock);
        if (returned) {
            devsym__give_back(returned);
        }
    }
}

devsym_status devsym__end(devsym__call *call, devsym_status status, const char *verb,
                          const char *name) {
    status = devsym__conclude(status, verb, name);
    if (call->registry && call->registry->monitor) {
        call->registry->hooks->end(call, status, verb, name);
    }
    leave(call);
    return status;
}

/* Options from a newer header are fine while they ask for nothing that this library lacks. */
static devsym_status read_options(const devsym_options *given, devsym_options *options) {
    enum {
        MAX_STRUCT_BYTES = 4096
    };
    *options = (devsym_options)DEVSYM_OPTIONS_INIT;
    if (!given) {
        return DEVSYM_OK;
    }
    const size_t first_release_bytes = offsetof(devsym_options, max_pointers) + sizeof(size_t);
    if (given->struct_bytes < first_release_bytes || given->struct_bytes > MAX_STRUCT_BYTES) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "the options' struct_bytes is wrong; start from DEVSYM_OPTIONS_INIT");
    }
    for (size_t i = sizeof *options; i < given->struct_bytes; i++) {
        if (((const char *)given)[i] != 0) {
            return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "an option needs a newer libdevsym");
        }
    }
    memcpy(options, given, devsym__min(given->struct_bytes, sizeof *options));
    const char *fault =
        (unsigned)options->backend > DEVSYM_BACKEND_HOST ? "backend is no devsym_backend"
        : options->flags & ~KNOWN_FLAGS        ? "flags has a bit that is no DEVSYM_FLAG_*"
        : options->max_pointers > MAX_POINTERS ? "max_pointers is above 2^31"
        : options->staging_bytes && options->staging_bytes < DEVSYM__MIN_STAGING_BYTES
            ? "staging_bytes is below 256 KiB"
            : NULL;
    return fault ? DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "the option %s", fault) : DEVSYM_OK;
}

static void destroy(devsym_registry *registry) {
    devsym__device_close(&registry->engine.device);
    pthread_mutex_destroy(&registry->lock);
    free(registry->all.items);
    free(registry->selection.items);
    devsym__free_spare_memory();
    free(registry);
}

void devsym__leave_for_good(devsym__call *call) {
    devsym_registry *registry = call->registry;
    const bool is_last = registry->is_closed && registry->export_count == 0;
    if (is_last) {
        devsym__slabs_destroy(&registry->engine.pool.slabs);
    }
    leave(call);
    if (is_last) {
        destroy(registry);
    }
}

devsym_status devsym__open_registry(devsym_registry **opened, const devsym_options *given,
                                    const devsym__monitor_hooks *hooks) {
    if (!opened) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "`registry` is NULL");
    }
    devsym_options options;
    DEVSYM__TRY(read_options(given, &options));
    devsym_registry *registry = devsym__allocate_zeroed(1, sizeof *registry);
    if (!registry) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    devsym_status status = devsym__device_open(
        &registry->engine.device, options.backend ? options.backend : devsym__default_backend());
    if (status != DEVSYM_OK) {
        free(registry);
        return status;
    }
    registry->hooks = hooks;
    pthread_mutex_init(&registry->lock, NULL);
    devsym__call call;
    status = devsym__begin(&call, registry);
    if (status == DEVSYM_OK) {
        status = devsym__engine_start(&registry->engine, &options);
    }
    if (status == DEVSYM_OK) {
        status = registry->hooks->open(registry);
    }
    if (status != DEVSYM_OK) {
        registry->hooks->close(registry);
        devsym__engine_stop(&registry->engine);
    }
    leave(&call);
    if (status != DEVSYM_OK) {
        destroy(registry);
        return status;
    }
    *opened = registry;
    return DEVSYM_OK;
}

devsym_status devsym_close(devsym_registry *registry) {
    if (!registry) {
        return DEVSYM_OK;
    }
    /* A context that is gone has taken everything on the device with it, which is a clean end. */
    devsym__call call;
    const bool has_device = devsym__begin(&call, registry) == DEVSYM_OK;
    if (registry->monitor) {
        registry->hooks->report_leaks(registry);
    }
    const devsym_status status =
        devsym__conclude(devsym__release_everything(registry, has_device), "close", NULL);
    devsym__hold_cause(true);
    if (registry->close_operations) {
        registry->close_operations(registry);
    }
    devsym__engine_stop(&registry->engine);
    devsym__hold_cause(false);
    registry->hooks->close(registry);
    registry->is_closed = true;
    devsym__leave_for_good(&call);
    return status;
}

static uint64_t read_stat(const devsym_registry *registry, devsym_stat_id id) {
    const devsym__engine *engine = &registry->engine;
    switch (id) {
    case DEVSYM_STAT_PAYLOADS:
        return engine->pool.payload_count;
    case DEVSYM_STAT_PAYLOAD_BYTES:
        return engine->pool.payload_bytes;
    case DEVSYM_STAT_RESERVED_BYTES:
        return engine->pool.slabs.reserved_bytes;
    case DEVSYM_STAT_DEVICE_CALLS:
        return engine->device.calls;
    case DEVSYM_STAT_SYMBOLS:
        return HASH_COUNT(registry->names);
    case DEVSYM_STAT_UPLOADED_BYTES:
        return engine->device.uploaded_bytes;
    case DEVSYM_STAT_DOWNLOADED_BYTES:
        return engine->device.downloaded_bytes;
    case DEVSYM_STAT_STAGING_BYTES:
        return engine->transport.staging.pinned_bytes;
    case DEVSYM_STAT_THREADS:
        return devsym__workers_started(engine->workers);
    case DEVSYM_STAT_BACKEND:
        return engine->device.backend->id;
    default:
        return 0;
    }
}

uint64_t devsym_stat(devsym_registry *registry, devsym_stat_id id) {
    devsym__call call;
    (void)devsym__begin(&call, registry);
    const uint64_t value = registry ? read_stat(registry, id) : 0;
    leave(&call);
    return value;
}
