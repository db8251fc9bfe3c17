/* A registry's life, its lock and its statistics. */
#include "registry/registry.h"

#include "base/locks.h"
#include "base/thread.h"
#include "registry/globals.h"

#define MAX_POINTERS ((size_t)1 << 31)
#define KNOWN_FLAGS \
    (DEVSYM_FLAG_COPIES_ONLY | DEVSYM_FLAG_NO_SIGNALS | DEVSYM_FLAG_PARALLEL_DESCRIPTIONS)

bool devsym__is_inherited(const devsym_registry *registry) {
    return registry->fork_depth != devsym__fork_depth;
}

/* The lock's holder may be waiting for a stream, so that stream's host function must not wait for
 * the lock. */
static devsym_status lock(devsym_registry *registry) {
    if (devsym__is_inherited(registry)) {
        return DEVSYM__FAIL(
            DEVSYM_ERROR_STATE,
            "the registry belongs to the process that forked this one; a child can only close it");
    }
    if (pthread_mutex_trylock(&registry->lock) == 0) {
        return DEVSYM_OK;
    }
    devsym__scope scope;
    const devsym_status status = devsym__device_enter(&registry->engine.device, &scope);
    if (status == DEVSYM_ERROR_STATE) {
        return status;
    }
    if (status == DEVSYM_OK) {
        devsym__device_leave(&registry->engine.device, &scope);
    }
    pthread_mutex_lock(&registry->lock);
    return DEVSYM_OK;
}

static void collect_deleted(devsym_registry *registry) {
    if (atomic_load_explicit(&registry->deleted, memory_order_relaxed) && !registry->is_closed) {
        devsym__collect_deleted(registry, false);
    }
}

static devsym_status enter(devsym__access *access) {
    devsym__engine *engine = &access->registry->engine;
    DEVSYM__TRY(devsym__device_enter(&engine->device, &access->scope));
    access->has_entered = true;
    memset(&engine->transport.call, 0, sizeof engine->transport.call);
    if (engine->transport.unawaited) {
        devsym__retire_finished(&engine->transport);
    }
    return DEVSYM_OK;
}

devsym_status devsym__begin_access(devsym__access *access, devsym_registry *registry) {
    access->registry = NULL;
    access->has_entered = false;
    DEVSYM__TRY(registry ? lock(registry) : devsym__refuse_null_registry());
    access->registry = registry;
    collect_deleted(registry);
    return enter(access);
}

static void publish_stats(devsym_registry *registry) {
    const devsym__engine *engine = &registry->engine;
#define PUBLISH(id, value) \
    atomic_store_explicit(&registry->stats[DEVSYM_STAT_##id], value, memory_order_relaxed)
    PUBLISH(PAYLOADS, engine->pool.block_count);
    PUBLISH(PAYLOAD_BYTES, engine->pool.block_bytes);
    PUBLISH(RESERVED_BYTES, engine->pool.slabs.reserved_bytes);
    PUBLISH(DEVICE_CALLS, engine->device.calls);
    PUBLISH(SYMBOLS, HASH_COUNT(registry->names));
    PUBLISH(UPLOADED_BYTES, engine->device.uploaded_bytes);
    PUBLISH(DOWNLOADED_BYTES, engine->device.downloaded_bytes);
    PUBLISH(STAGING_BYTES, devsym__staging_bytes(&engine->transport.staging));
    PUBLISH(THREADS, devsym__workers_started(engine->workers));
    PUBLISH(BACKEND, engine->device.backend->id);
#undef PUBLISH
}

void devsym__end_access(devsym__access *access) {
    devsym_registry *registry = access->registry;
    if (!registry) {
        return;
    }
    if (access->has_entered) {
        devsym__device_leave(&registry->engine.device, &access->scope);
    }
    if (!registry->is_closed) {
        publish_stats(registry);
    }
    devsym__payload *const returned = registry->engine.pool.returned;
    registry->engine.pool.returned = NULL;
    pthread_mutex_unlock(&registry->lock);
    if (returned) {
        devsym__give_back(returned);
    }
}

static devsym_status read_options(const devsym_options *given, devsym_options *options) {
    *options = given ? *given : (devsym_options)DEVSYM_OPTIONS_INIT;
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
    free(registry->usual.items);
    free(registry->selection.items);
    devsym__free_spare_memory();
    free(registry);
}

void devsym__end_last_access(devsym__access *access) {
    devsym_registry *registry = access->registry;
    const bool is_last = registry && registry->is_closed && registry->export_count == 0;
    if (is_last) {
        devsym__slabs_destroy(&registry->engine.pool.slabs);
    }
    devsym__end_access(access);
    if (is_last) {
        destroy(registry);
    }
}

devsym_status devsym__create_registry(devsym__access *access, const devsym_options *given) {
    devsym_options options;
    DEVSYM__TRY(read_options(given, &options));
    devsym_registry *registry = devsym__allocate_zeroed(1, sizeof *registry);
    DEVSYM__TRY(DEVSYM__NEED(registry));
    const devsym_status status = devsym__device_open(
        &registry->engine.device, options.backend ? options.backend : devsym__default_backend());
    if (status != DEVSYM_OK) {
        free(registry);
        return status;
    }
    registry->fork_depth = devsym__fork_depth;
    pthread_mutex_init(&registry->lock, NULL);
    DEVSYM__TRY(devsym__begin_access(access, registry));
    return devsym__engine_start(&registry->engine, &options);
}

void devsym__refresh_stats(devsym_registry *registry) {
    if (!devsym__is_inherited(registry) && pthread_mutex_trylock(&registry->lock) == 0) {
        devsym__access access = {.registry = registry};
        collect_deleted(registry);
        (void)(registry->engine.transport.unawaited ? enter(&access) : DEVSYM_OK);
        devsym__end_access(&access);
    }
}

devsym_status devsym__reach_stream_end(devsym_registry *registry, devsym_stream stream) {
    pthread_mutex_unlock(&registry->lock);
    const devsym_status status = registry->engine.device.backend->wait_for_stream(stream);
    pthread_mutex_lock(&registry->lock);
    return status;
}
