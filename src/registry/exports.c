/* What happens to the payload of an exported tensor that is deleted.
 *
 * Frameworks delete a tensor from any thread, in a stream's host function or during a capture, and
 * while its kernels are still queued. So a deleter only puts the tensor in a list, and a later call
 * that has waited for the device drops its reference. */
#include "base/thread.h"
#include "registry/registry.h"

/* At the head of `deleted` once the registry closes. */
static devsym__export closed;

static void drop(devsym_registry *registry, devsym__export *tensor) {
    tensor->payload->exports--;
    devsym__drop_payload(&registry->engine.pool, tensor->payload);
    registry->export_count--;
    free(tensor);
}

void devsym__collect_deleted(devsym_registry *registry, bool is_closing) {
    devsym__export *next = atomic_exchange(&registry->deleted, is_closing ? &closed : NULL);
    while (next) {
        devsym__export *const tensor = next;
        devsym__payload *const payload = tensor->payload;
        next = tensor->next;
        /* Another tensor keeps the payload until a wait that is still to come. */
        if (payload->exports > 1) {
            drop(registry, tensor);
            continue;
        }
        if (payload->references == 1) {
            devsym__count_payload(&registry->engine.pool, payload, false);
        }
        tensor->next = registry->unused;
        registry->unused = tensor;
        /* A small tensor also holds host memory, and splits a slab. */
        registry->unused_bytes += devsym__max(payload->block.size_bytes, 4 * DEVSYM__KIB);
    }
}

void devsym__drop_unused(devsym_registry *registry) {
    while (registry->unused) {
        devsym__export *const tensor = registry->unused;
        registry->unused = tensor->next;
        drop(registry, tensor);
    }
    registry->unused_bytes = 0;
}

/* A closed registry has no later call, so the deleter waits for the device itself. Returns false if
 * this thread may not. Any other failure has nobody to go to. */
static bool delete_after_close(devsym__export *tensor) {
    devsym_registry *registry = tensor->registry;
    devsym__call call;
    devsym__hold_cause(true);
    const devsym_status status = devsym__begin(&call, registry);
    if (status == DEVSYM_OK) {
        (void)devsym__wait_for_device(registry, DEVSYM__KEEPS_CAPTURES);
    }
    devsym__hold_cause(false);
    if (status != DEVSYM_ERROR_STATE) {
        drop(registry, tensor);
        devsym__slabs_shrink(&registry->engine.pool.slabs, 0);
    }
    devsym__leave_for_good(&call);
    return status != DEVSYM_ERROR_STATE;
}

static void *delete_in_thread(void *argument) {
    (void)delete_after_close(argument);
    return NULL;
}

void devsym__delete_export(devsym__export *tensor) {
    devsym_registry *registry = tensor->registry;
    if (registry->fork_depth != devsym__fork_depth) {
        free(tensor);
        return;
    }
    /* Once the tensor is in the list, another thread may free both it and the registry. */
    for (devsym__export *head = atomic_load(&registry->deleted); head != &closed;) {
        tensor->next = head;
        if (atomic_compare_exchange_weak(&registry->deleted, &head, tensor)) {
            return;
        }
    }
    /* If no thread starts, the memory stays until the process ends. */
    pthread_t thread;
    if (!delete_after_close(tensor) && devsym__thread_start(&thread, delete_in_thread, tensor)) {
        pthread_detach(thread);
    }
}
