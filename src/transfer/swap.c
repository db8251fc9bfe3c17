/* Exchanges two symbols' structs, and with them their bindings. */
#include "store/host_shape.h"
#include "transfer/send.h"
#include "transfer/transfer.h"

#include <string.h>

static void exchange_bytes(uint64_t first, uint64_t second, uint64_t size_bytes) {
    char held[256];
    for (uint64_t done = 0; done < size_bytes; done += sizeof held) {
        const size_t part_bytes = devsym__min(sizeof held, size_bytes - done);
        memcpy(held, (void *)(first + done), part_bytes);
        memcpy((void *)(first + done), (void *)(second + done), part_bytes);
        memcpy((void *)(second + done), held, part_bytes);
    }
}

static devsym_status check_swappable(devsym__engine *engine, devsym__symbol *symbol,
                                     const devsym__symbol *other) {
    DEVSYM__TRY(devsym__require_host_shape(&engine->store, symbol, 0, engine->max_links));
    const devsym__root root = devsym__root_of(symbol);
    for (size_t i = 0; i < root.shape.link_count; i++) {
        const devsym__place place = symbol->binding.places[i];
        const bool is_flexible = root.shape.links[i].kind == DEVSYM__KIND_FLEXIBLE;
        const devsym__payload *target = is_flexible ? place.holder : place.target;
        if (target == symbol->root || target == other->root) {
            return DEVSYM__FAIL_AT(&root, i, DEVSYM_ERROR_STATE,
                                   "points into one of the two structs, or is a flexible member, "
                                   "and so cannot move with its struct");
        }
    }
    return DEVSYM_OK;
}

static devsym_status refuse_layouts(const devsym__symbol *first, const devsym__symbol *second) {
    return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                        "its type %s is not laid out like %s, the type of \"%s\"",
                        first->type->name, second->type->name, second->name);
}

/* An adopted symbol's description says nothing about its elements. */
static devsym_status check_adoptions(const devsym__symbol *first, const devsym__symbol *second) {
    if (!first->adopted || !second->adopted) {
        return first->adopted == second->adopted
                   ? DEVSYM_OK
                   : DEVSYM__FAIL(DEVSYM_ERROR_TYPE, "only one of it and \"%s\" has adopted memory",
                                  second->name);
    }
    if (first->adopted->alignment != second->adopted->alignment) {
        return refuse_layouts(first, second);
    }
    const bool has_read_only =
        (first->adopted->flags | second->adopted->flags) & DEVSYM__PAYLOAD_READ_ONLY;
    return has_read_only && strcmp(first->type->name, second->type->name) != 0
               ? DEVSYM__FAIL(
                     DEVSYM_ERROR_TYPE,
                     "it or \"%s\" has a read-only tensor, which cannot go to another type",
                     second->name)
               : DEVSYM_OK;
}

/* Lets another type's description follow only what the binding has recorded in the same place. */
static devsym_status admit_if_alike(void *argument, devsym__trace *trace, devsym__link *link,
                                    bool *may_follow) {
    const devsym__shape *shape = &((const devsym__binding *)argument)->shape;
    if (trace->links.count > shape->link_count) {
        return DEVSYM_ERROR_TYPE;
    }
    const devsym__link *recorded = &shape->links[trace->links.count - 1];
    if (link->slot != recorded->slot || link->kind != recorded->kind) {
        return DEVSYM_ERROR_TYPE;
    }
    devsym__load_value(link);
    if (link->kind == DEVSYM__KIND_STRING) {
        link->count = recorded->count;
    }
    const devsym__reach old = devsym__reach_of(shape->details, recorded);
    const devsym__reach now = devsym__reach_of(trace->details.items, link);
    const unsigned same_flags = DEVSYM__LINK_HAS_DETAIL | DEVSYM__OPTION_SCRATCH;
    *may_follow = link->kind == DEVSYM__KIND_MEMBER || (recorded->flags & DEVSYM__LINK_EXPANDS);
    return link->count == recorded->count &&
                   link->site->element_bytes == recorded->site->element_bytes &&
                   !link->site->type == !recorded->site->type &&
                   !((link->flags ^ recorded->flags) & same_flags) &&
                   old.capacity_bytes == now.capacity_bytes &&
                   (!now.capacity_bytes || old.start == now.start)
               ? DEVSYM_OK
               : DEVSYM_ERROR_TYPE;
}

/* Describes the symbol's struct as the other's type would. Destroy the trace whatever the result.
 */
static devsym_status trace_as_other(const devsym__engine *engine, devsym__symbol *symbol,
                                    const devsym__symbol *other, devsym__trace *trace) {
    DEVSYM__TRY(devsym__trace_symbols(trace, (devsym__symbols){&symbol, 1}, engine->max_links));
    trace->roots.items[0].type = other->type;
    trace->roots.items[0].context = other->context;
    trace->admit = admit_if_alike;
    trace->admit_argument = &symbol->binding;
    const devsym_status status = devsym__trace_run(trace);
    if (status == DEVSYM_ERROR_NO_MEMORY) {
        return status;
    }
    const devsym__shape *recorded = &symbol->binding.shape, *traced = &trace->roots.items[0].shape;
    return status == DEVSYM_OK && recorded->link_count == traced->link_count &&
                   recorded->visit_count == traced->visit_count
               ? DEVSYM_OK
               : refuse_layouts(symbol, other);
}

static void relabel(devsym__store *store, devsym__symbol *symbol, const devsym__symbol *other,
                    const devsym__trace *as_other) {
    devsym__binding *binding = &symbol->binding;
    const uint64_t shift = other->root->host - symbol->root->host;
    for (size_t i = 0; i < binding->shape.link_count; i++) {
        devsym__link *link = &binding->shape.links[i];
        if (as_other->links.count > 0) {
            link->site = as_other->links.items[i].site;
            link->flags = as_other->links.items[i].flags;
            binding->shape.passes_context = as_other->roots.items[0].shape.passes_context;
        }
        if (link->slot - symbol->root->host < symbol->root->size_bytes) {
            link->slot += shift;
            link->value += devsym__is_embedded(link) ? shift : 0;
            binding->places[i].holder = binding->places[i].holder ? other->root : NULL;
        }
    }
    devsym__binding_touch(store, binding);
}

static devsym_status swap_on_device(devsym__engine *engine, devsym__symbols pair) {
    enum {
        ALIGNMENT = 256
    };
    const devsym__payload *first = pair.items[0]->root, *second = pair.items[1]->root;
    const uint64_t size_bytes = pair.items[0]->type->size_bytes,
                   stride = devsym__align(size_bytes + 1, ALIGNMENT);
    uint64_t held = 0;
    DEVSYM__TRY(devsym__order_after_pending(engine, pair, NULL));
    DEVSYM__TRY(devsym__slabs_take(&engine->store.slabs, 2 * stride, ALIGNMENT, &held));
    devsym__segment both[] = {devsym__segment_of(first, 0, 0, size_bytes),
                              devsym__segment_of(second, stride, 0, size_bytes)};
    devsym__batch batch =
        devsym__device_batch(&(devsym__segments){both, 2, 2}, held, DEVSYM__OUTWARD);
    devsym_status status = devsym__issue(engine, &batch, NULL);
    if (status == DEVSYM_OK) {
        both[0].offset = stride;
        both[1].offset = 0;
        batch.way = DEVSYM__INWARD;
        status = devsym__issue(engine, &batch, NULL);
        status = status == DEVSYM_OK ? devsym__engine_wait(engine, NULL) : status;
        if (status != DEVSYM_OK) {
            devsym__mark_stale(pair);
        }
    }
    if (status != DEVSYM_OK) {
        devsym__abandon_stream(engine, NULL);
    }
    devsym__slabs_give(&engine->store.slabs, held, 2 * stride);
    return status;
}

static devsym_status swap(devsym__engine *engine, devsym__symbol *first, devsym__symbol *second,
                          devsym__trace traces[2]) {
    const uint64_t size_bytes = first->type->size_bytes;
    if (size_bytes != second->type->size_bytes) {
        return refuse_layouts(first, second);
    }
    if (first->root->host < second->root->host + size_bytes &&
        second->root->host < first->root->host + size_bytes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "it shares its host struct with \"%s\"",
                            second->name);
    }
    DEVSYM__TRY(check_adoptions(first, second));
    DEVSYM__TRY(check_swappable(engine, first, second));
    DEVSYM__TRY(check_swappable(engine, second, first));
    if (first->type != second->type || first->context != second->context) {
        DEVSYM__TRY(trace_as_other(engine, first, second, &traces[0]));
        DEVSYM__TRY(trace_as_other(engine, second, first, &traces[1]));
    }
    DEVSYM__TRY(swap_on_device(engine, (devsym__symbols){(devsym__symbol *[]){first, second}, 2}));

    exchange_bytes(first->root->host, second->root->host, size_bytes);
    relabel(&engine->store, first, second, &traces[0]);
    relabel(&engine->store, second, first, &traces[1]);
    exchange_bytes((uint64_t)&first->binding, (uint64_t)&second->binding, sizeof first->binding);
    exchange_bytes((uint64_t)&first->adopted, (uint64_t)&second->adopted, sizeof(void *));
    exchange_bytes((uint64_t)&first->root->opaque, (uint64_t)&second->root->opaque, sizeof(void *));
    return DEVSYM_OK;
}

devsym_status devsym__swap(devsym__engine *engine, devsym__symbol *first, devsym__symbol *second) {
    devsym__trace traces[2];
    memset(traces, 0, sizeof traces);
    const devsym_status status = swap(engine, first, second, traces);
    devsym__trace_destroy(&traces[0]);
    devsym__trace_destroy(&traces[1]);
    return status;
}
