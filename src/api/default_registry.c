/* The default registry of each context, and the device copies in them that their address names.
 * Nothing here is torn down at exit, so exit handlers and static destructors may use all of it. */
#include "api/default_registry.h"

#include "api/call.h"
#include "api/references.h"
#include "base/locks.h"
#include "base/thread.h"
#include "registry/globals.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    devsym_registry *key;
} listed;

/* Such as "scene#12". No name is used twice, so a name that was released stays unknown. */
typedef struct {
    char text[96];
} copy_name;

typedef struct {
    const void *key; /* its device address */
    devsym_registry *registry;
    copy_name name;
} copy;

/* Under DEVSYM__DEFAULTS_LOCK. A thread that opens a registry holds DEVSYM__OPENING_LOCK. */
static devsym__hash registries, copies;
static _Atomic uint64_t copy_count;

/* ---- Registries ----------------------------------------------------------------------------- */

static void forget(devsym_registry *registry) {
    DEVSYM__HOLD(DEVSYM__DEFAULTS_LOCK);
    devsym__hash_remove(&registries, devsym__hash_find(registries, &registry, sizeof(listed)));
    for (copy *entry = devsym__hash_next(copies, NULL), *next; entry; entry = next) {
        next = devsym__hash_next(copies, entry);
        if (entry->registry == registry) {
            devsym__hash_remove(&copies, entry);
        }
    }
}

/* With a NULL `context`, any registry of the back end. */
static devsym_registry *find_listed(devsym_backend backend, const uint64_t *context) {
    DEVSYM__HOLD(DEVSYM__DEFAULTS_LOCK);
    for (const listed *entry = NULL; (entry = devsym__hash_next(registries, entry));) {
        const devsym__device *device = &entry->key->engine.device;
        if (device->backend->id == backend && (!context || device->identity.context == *context)) {
            return entry->key;
        }
    }
    return NULL;
}

/* Sets NULL if there is none. The first search does not ask for the context, which could create one
 * only to destroy it again. */
static devsym_status find_current(devsym_backend backend, devsym_registry **registry) {
    uint64_t context = 0;
    *registry = find_listed(backend, NULL);
    if (*registry) {
        DEVSYM__TRY(devsym__current_context(devsym__backend_of(backend), &context));
        *registry = find_listed(backend, &context);
    }
    return DEVSYM_OK;
}

static bool list_registry(listed entry) {
    DEVSYM__HOLD(DEVSYM__DEFAULTS_LOCK);
    return devsym__hash_add(&registries, &entry, sizeof entry, sizeof entry) != NULL;
}

static devsym_status open_listed(devsym_backend backend, devsym_registry **registry) {
    devsym_options options = DEVSYM_OPTIONS_INIT;
    options.backend = backend;
    DEVSYM__TRY(devsym_open(registry, &options));
    (*registry)->forget = forget;
    if (!list_registry((listed){*registry})) {
        (*registry)->forget = NULL;
        DEVSYM__QUIETLY(devsym_close(*registry));
        *registry = NULL;
        return DEVSYM_ERROR_NO_MEMORY;
    }
    /* Nothing will end its workers, and a plug-in that is loaded again will find it again. */
    devsym__stay_loaded();
    return DEVSYM_OK;
}

devsym_status devsym__default_registry(devsym_backend backend, devsym_registry **registry) {
    backend = backend ? backend : devsym__default_backend();
    DEVSYM__TRY(find_current(backend, registry));
    if (*registry) {
        devsym__release_unloaded(*registry);
        return DEVSYM_OK;
    }
    DEVSYM__HOLD(DEVSYM__OPENING_LOCK);
    DEVSYM__TRY(find_current(backend, registry));
    return *registry ? DEVSYM_OK : open_listed(backend, registry);
}

devsym_registry *devsym_default_registry(void) {
    devsym_registry *registry = NULL;
    const devsym_status status = devsym__default_registry(DEVSYM_BACKEND_DEFAULT, &registry);
    devsym__note_default_registry(devsym__conclude(status, "default_registry", NULL));
    return status == DEVSYM_OK ? registry : NULL;
}

/* ---- Copies --------------------------------------------------------------------------------- */

/* An address that is listed already belonged to a symbol that was released by name, or to a context
 * that is gone. */
static devsym_status list_copy(const copy *wanted) {
    DEVSYM__HOLD(DEVSYM__DEFAULTS_LOCK);
    copy *entry = DEVSYM__HASH_FIND(copies, wanted->key);
    if (!entry) {
        return DEVSYM__NEED(DEVSYM__HASH_ADD(&copies, *wanted));
    }
    *entry = *wanted;
    return DEVSYM_OK;
}

static devsym_status upload_copy(devsym__symbol *symbol, copy *made, devsym__timing timing) {
    const devsym__symbols symbols = {&symbol, 1};
    DEVSYM__TRY(devsym__check_before(made->registry, symbols, DEVSYM__TO_UPLOAD, timing.is_async));
    DEVSYM__TRY(devsym__upload(&made->registry->engine, symbols, timing));
    symbol->has_fixed_address = true;
    made->key = (const void *)symbol->root->content.start;
    return list_copy(made);
}

static devsym_status make_copy(copy *made, const devsym_type *type, void *host, bool is_const,
                               devsym__timing timing) {
    devsym_registry *registry = made->registry;
    const char *name = made->name.text;

    DEVSYM__TRY(devsym__refuse_capture(&registry->engine.transport, timing.stream));
    DEVSYM__TRY(devsym__register_object(registry, name, type, host));
    devsym__symbol *symbol = devsym__look_up(registry, name);
    symbol->is_input = is_const;
    const devsym_status status = upload_copy(symbol, made, timing);
    if (status != DEVSYM_OK) {
        /* No kernel knows the address, but the upload itself may still be queued. */
        if (timing.is_async && symbol->mapping) {
            (void)devsym__finish_earlier_work(&registry->engine, (devsym__symbols){&symbol, 1});
        }
        devsym__remove_symbol(registry, symbol);
    }
    return status;
}

static devsym_status to_device(devsym_backend backend, const devsym_type *type, const void *host,
                               int is_const, void **device, devsym__timing timing) {
    copy made = {0};
    devsym_status status = !type     ? DEVSYM__REQUIRE(type)
                           : !device ? DEVSYM__REQUIRE(device)
                                     : devsym__default_registry(backend, &made.registry);
    if (status != DEVSYM_OK) {
        return devsym__conclude(status, "to_device", NULL);
    }
    (void)snprintf(made.name.text, sizeof made.name.text, "%.64s#%" PRIu64,
                   type->name ? type->name : "", ++copy_count);
    devsym__call call;
    devsym__begin(&call, made.registry, "to_device", made.name.text);
    devsym__announce(&call);
    DEVSYM__TRY(DEVSYM__END(&call, make_copy(&made, type, (void *)host, is_const, timing)));
    /* The caller's variable is a pointer of another type. */
    memcpy(device, &made.key, sizeof made.key);
    return DEVSYM_OK;
}

devsym_status devsym__to_device(devsym_backend backend, const devsym_type *type, const void *host,
                                int is_const, void **device) {
    return to_device(backend, type, host, is_const, device, (devsym__timing){false, NULL});
}

devsym_status devsym__to_device_async(devsym_backend backend, const devsym_type *type,
                                      const void *host, int is_const, void **device,
                                      devsym_stream stream) {
    return to_device(backend, type, host, is_const, device, (devsym__timing){true, stream});
}

static bool find_copy(const void *device, copy *found) {
    DEVSYM__HOLD(DEVSYM__DEFAULTS_LOCK);
    copy *entry = DEVSYM__HASH_FIND(copies, device);
    *found = entry ? *entry : (copy){0};
    return entry != NULL;
}

static devsym_status refuse_address(const void *device, const char *verb) {
    return devsym__conclude(
        device ? DEVSYM__FAIL(DEVSYM_ERROR_NOT_FOUND,
                              "%p is not an address from DEVSYM_TO_DEVICE, or it has been freed",
                              device)
               : DEVSYM__REQUIRE(device),
        verb, NULL);
}

const char *devsym_name_of(const void *device) {
    DEVSYM__HOLD(DEVSYM__DEFAULTS_LOCK);
    copy *entry = DEVSYM__HASH_FIND(copies, device);
    if (!entry) {
        (void)refuse_address(device, "name_of");
    }
    return entry ? entry->name.text : NULL;
}

/* Makes a public call on the copy's symbol. The lock is not held meanwhile, so another thread may
 * free the copy, and its address may come to stand for a new one. */
static devsym_status call_on(const void *device, const char *verb,
                             devsym_status (*call)(devsym_registry *, const char *)) {
    copy found;
    const devsym_status status =
        find_copy(device, &found) ? call(found.registry, found.name.text) : DEVSYM_ERROR_NOT_FOUND;
    if (status == DEVSYM_ERROR_NOT_FOUND || (status == DEVSYM_OK && call == devsym_release)) {
        DEVSYM__HOLD(DEVSYM__DEFAULTS_LOCK);
        copy *entry = DEVSYM__HASH_FIND(copies, device);
        if (entry && strcmp(entry->name.text, found.name.text) == 0) {
            devsym__hash_remove(&copies, entry);
        }
    }
    return status == DEVSYM_ERROR_NOT_FOUND ? refuse_address(device, verb) : status;
}

devsym_status devsym_to_host(const void *device) {
    return call_on(device, "to_host", devsym_download);
}

devsym_status devsym_update(const void *device) {
    return call_on(device, "update", devsym_upload);
}

devsym_status devsym__call_async(const void *device, int call, devsym_stream stream) {
    copy found;
    if (!find_copy(device, &found)) {
        return refuse_address(device, call == DEVSYM__UPLOAD     ? "upload"
                                      : call == DEVSYM__DOWNLOAD ? "download"
                                                                 : "wait");
    }
    const char *const name = found.name.text;
    return call == DEVSYM__UPLOAD     ? devsym_upload_async(found.registry, &name, 1, stream)
           : call == DEVSYM__DOWNLOAD ? devsym_download_async(found.registry, &name, 1, stream)
                                      : devsym_wait(found.registry, stream);
}

devsym_status devsym_free(const void *device) {
    return device ? call_on(device, "free", devsym_release) : DEVSYM_OK;
}
