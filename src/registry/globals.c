/* Keeps the list of linked globals, its index by name, and the table of claims. */
#include "registry/globals.h"

#include "base/hash.h"
#include "base/index.h"
#include "base/locks.h"
#include "registry/nearest.h"

#include <utlist.h>

typedef struct {
    uint64_t context, address;
} location;

typedef struct {
    location key;
    const devsym__engine *engine;
    const devsym__global *global;
    devsym__symbol *symbol;
} claim;

/* The next three are under DEVSYM__GLOBALS_LOCK. */
static devsym__global *linked;
static devsym__hash claims;
/* The hash of a name -> a global. Constructors must not allocate, so a search lists it anew after a
 * change. */
static devsym__index catalogue;

_Atomic uint64_t devsym__unloaded_count;

void devsym__link_global(devsym__global *record) {
    DEVSYM__HOLD(DEVSYM__GLOBALS_LOCK);
    DL_APPEND2(linked, record, previous, next);
    catalogue.count = 0;
}

void devsym__unlink_global(devsym__global *record) {
    DEVSYM__HOLD(DEVSYM__GLOBALS_LOCK);
    DL_DELETE2(linked, record, previous, next);
    free(catalogue.items);
    catalogue = (devsym__index){0};
    for (claim *held = devsym__hash_next(claims, NULL), *next; held; held = next) {
        next = devsym__hash_next(claims, held);
        if (held->global == record) {
            held->symbol->is_unloaded = true;
            devsym__unloaded_count++;
            devsym__hash_remove(&claims, held);
        }
    }
}

devsym_backend devsym__default_backend(void) {
    DEVSYM__HOLD(DEVSYM__GLOBALS_LOCK);
    bool are_all_host = linked || (&devsym__has_host_file && !&devsym__has_cuda_file);
    for (const devsym__global *global = linked; global && are_all_host; global = global->next) {
        are_all_host = global->backend == DEVSYM_BACKEND_HOST;
    }
    return are_all_host ? DEVSYM_BACKEND_HOST : DEVSYM_BACKEND_CUDA;
}

static devsym_status refuse_unknown(const char *name, devsym_backend backend) {
    devsym__guess guess = {.typed = name};
    for (const devsym__global *global = linked; global; global = global->next) {
        if (global->backend == backend && global->name[0] != '\0') {
            devsym__consider(&guess, global->name);
        } else if (strcmp(global->name, name) == 0) {
            return DEVSYM__FAIL(DEVSYM_ERROR_NOT_FOUND,
                                "this global was compiled for the %s back end, and the registry "
                                "uses the other",
                                backend == DEVSYM_BACKEND_HOST ? "CUDA" : "host");
        }
    }
    devsym__set_unknown_name(&guess, guess.nearest
                                         ? "the program has no DEVSYM_GLOBAL of this name"
                                         : "the program has no DEVSYM_GLOBAL at all; check that "
                                           "the file that defines it is linked in");
    return DEVSYM_ERROR_NOT_FOUND;
}

typedef DEVSYM__VECTOR(const devsym__global *) records;

static uint64_t hash_of(const char *name) {
    unsigned hash;
    HASH_VALUE(name, strlen(name), hash);
    return hash;
}

static devsym_status list_catalogue(void) {
    DEVSYM__SCOPED devsym__index listed = {0};
    for (const devsym__global *global = linked; global; global = global->next) {
        DEVSYM__TRY(devsym__index_add(&listed, hash_of(global->name), (uint64_t)global));
    }
    DEVSYM__TRY(DEVSYM__SORT(&listed));
    DEVSYM__EXCHANGE(&catalogue, &listed);
    return DEVSYM_OK;
}

static devsym_status list_records(const char *name, devsym_backend backend, records *found) {
    DEVSYM__HOLD(DEVSYM__GLOBALS_LOCK);
    if (catalogue.count == 0) {
        DEVSYM__TRY(list_catalogue());
    }
    const uint64_t hash = hash_of(name);
    for (size_t i = hash ? DEVSYM__RANK(&catalogue, hash - 1) : 0;
         i < catalogue.count && catalogue.items[i].key == hash; i++) {
        const devsym__global *global = (const devsym__global *)catalogue.items[i].value;
        if (global->backend == backend && strcmp(global->name, name) == 0) {
            DEVSYM__TRY(DEVSYM__PUSH(found, global));
        }
    }
    return found->count > 0 ? DEVSYM_OK : refuse_unknown(name, backend);
}

/* An inline variable has a record in each file that includes its header, and one address. */
static devsym_status locate_all(devsym__device *device, const records *found, uint64_t *address) {
    DEVSYM__TRY(devsym__device_locate(device, found->items[0], address));
    for (size_t i = 1; i < found->count; i++) {
        uint64_t other = 0;
        DEVSYM__TRY(devsym__device_locate(device, found->items[i], &other));
        if (other != *address || found->items[i]->size_bytes != found->items[0]->size_bytes) {
            return DEVSYM__FAIL(DEVSYM_ERROR_EXISTS,
                                "several files define a global of this name; rename one, or define "
                                "it once and use DEVSYM_EXTERN with -rdc=true");
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__find_global(devsym__device *device, const char *name,
                                  devsym__variable *variable) {
    DEVSYM__SCOPED records found = {0};
    DEVSYM__TRY(list_records(name, device->backend->id, &found));
    variable->global = found.items[0];
    /* Without the lock, since CUDA may load libraries, whose constructors take it. */
    return locate_all(device, &found, &variable->address);
}

devsym_status devsym__claim_global(const devsym__engine *engine, devsym__symbol *symbol) {
    DEVSYM__HOLD(DEVSYM__GLOBALS_LOCK);
    const claim wanted = {{engine->device.identity.owner, symbol->root->content.start},
                          engine,
                          symbol->root->variable.global,
                          symbol};
    claim *held = DEVSYM__HASH_FIND(claims, wanted.key);
    if (held && held->engine != engine) {
        return DEVSYM__FAIL(DEVSYM_ERROR_EXISTS,
                            "this global belongs to another registry in the same context; release "
                            "it there first (after devsym_release_async, call devsym_wait)");
    }
    if (held && held->symbol != symbol && held->symbol->root->symbol) {
        return DEVSYM__FAIL(DEVSYM_ERROR_EXISTS, "this global is already registered as \"%s\"",
                            held->symbol->name);
    }
    if (!held) {
        return DEVSYM__NEED(DEVSYM__HASH_ADD(&claims, wanted));
    }
    symbol->last_ticket = held->symbol->last_ticket;
    *held = wanted;
    return DEVSYM_OK;
}

devsym__symbol *devsym__claimant(const devsym__engine *engine, uint64_t address) {
    DEVSYM__HOLD(DEVSYM__GLOBALS_LOCK);
    const location key = {engine->device.identity.owner, address};
    const claim *held = DEVSYM__HASH_FIND(claims, key);
    return held && held->engine == engine && held->symbol->root->symbol ? held->symbol : NULL;
}

void devsym__unclaim_global(const devsym__engine *engine, const devsym__symbol *symbol) {
    if (!devsym__is_global(symbol)) {
        return;
    }
    DEVSYM__HOLD(DEVSYM__GLOBALS_LOCK);
    const location key = {engine->device.identity.owner, symbol->root->content.start};
    claim *held = DEVSYM__HASH_FIND(claims, key);
    if (held && held->symbol == symbol) {
        devsym__hash_remove(&claims, held);
    }
}
