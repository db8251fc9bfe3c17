/* A loose pointer is one that a layout shows and no statement describes, so it travels as bytes. An
 * upload refuses one whose value kernels cannot use. A download never puts the value of the last
 * transfer back over one that the host has changed since. */
#include "transfer/loose.h"

#include "trace/path.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

#define DESCRIBE_IT                                                                            \
    "describe it, or mark it DEVSYM_HOST_ONLY if kernels do not use it, or DEVSYM_FOREIGN to " \
    "send it as it is"

/* ---- Whole uploads -------------------------------------------------------------------------- */

/* The driver cannot tell whether an address is that of a device function. So a function pointer is
 * refused only if it lies in one of the host's own libraries. */
static bool is_usable(devsym__engine *engine, uint64_t value, bool is_function) {
    if (is_function) {
        return !dladdr((const void *)value, &(Dl_info){0});
    }
    return !value || devsym__slabs_hold(&engine->pool.slabs, value) ||
           engine->device.backend->classify(value).kind != DEVSYM__MEMORY_HOST;
}

static devsym_status refuse(const devsym__tape *tape, const devsym__loose_field *field) {
    const devsym__step step = devsym__step_at(tape, field->entry);
    const devsym__statement *statement = step.statement;
    const char *type_name = statement->type ? statement->type->name : "the element";
    const uint64_t offset = field->address - field->object;
    if (field->leaf->kind == DEVSYM__LEAF_CONTAINER) {
        devsym__set_cause(
            "has a C++ container or smart pointer at offset %" PRIu64
            " of %s, which no statement describes; add DEVSYM_AUTO for it, or DEVSYM_HOST_ONLY",
            offset, type_name);
    } else {
        devsym__set_cause("has a pointer at offset %" PRIu64
                          " of %s, which no statement describes, and "
                          "kernels cannot use its value, %p; " DESCRIBE_IT,
                          offset, type_name, (void *)devsym__load_address(field->address));
    }
    char path[400];
    devsym__path_of(tape, field->entry, path, sizeof path);
    if (statement->roles & (DEVSYM__ROLE_COUNTED | DEVSYM__ROLE_FLEXIBLE)) {
        const size_t length = strlen(path);
        (void)snprintf(path + length, sizeof path - length, "[%" PRId64 "]",
                       (int64_t)(field->object - step.start + step.lead_bytes) /
                           (int64_t)statement->element_bytes);
    }
    return devsym__blame_path(DEVSYM_ERROR_DESCRIPTION, path,
                              devsym__root_above(tape, field->entry)->name);
}

/* A kernel may have stored an address that the driver does not know, as one from its own malloc. */
static bool came_from_device(const devsym__tape *tape, const devsym__loose_field *field,
                             uint64_t value) {
    const devsym__mapping *old = devsym__root_above(tape, field->entry)->symbol->mapping;
    const devsym__pair *listed = old ? devsym__index_find(&old->loose, field->address) : NULL;
    return listed && listed->value == value;
}

devsym_status devsym__admit_loose(devsym__engine *engine, devsym__mapping *mapping,
                                  bool reads_host) {
    DEVSYM__SCOPED devsym__loose_fields fields = {0};
    const devsym__tape *tape = &mapping->uploaded.tape;
    DEVSYM__TRY(devsym__find_loose(tape, &mapping->uploaded.patches, engine->workers, &fields));
    DEVSYM__EACH(field, &fields) {
        const int kind = field->leaf->kind;
        const uint64_t value = reads_host ? devsym__load_address(field->address) : 0;
        if (kind == DEVSYM__LEAF_CONTAINER ||
            !(came_from_device(tape, field, value) ||
              is_usable(engine, value, kind == DEVSYM__LEAF_FUNCTION))) {
            return refuse(tape, field);
        }
        DEVSYM__TRY(devsym__index_add(&mapping->loose, field->address, value));
    }
    return DEVSYM__SORT_ON(engine->workers, &mapping->loose);
}

bool devsym__has_same_loose(const devsym__mapping *mapping) {
    DEVSYM__EACH(listed, &mapping->loose) {
        if (devsym__load_address(listed->key) != listed->value) {
            return false;
        }
    }
    return true;
}

devsym_status devsym__relocate_loose(const devsym__mapping *mapping, devsym__range old,
                                     uint64_t host, bool is_exchange, devsym__index *moved) {
    DEVSYM__TRY(DEVSYM__APPEND(moved, mapping->loose.items, mapping->loose.count));
    DEVSYM__EACH(field, moved) {
        if (field->key - old.start < old.size_bytes) {
            field->key += host - old.start;
        } else if (is_exchange && field->key - host < old.size_bytes) {
            field->key -= host - old.start;
        }
    }
    return DEVSYM__SORT(moved);
}

/* ---- Downloads and ranges ------------------------------------------------------------------- */

devsym_status devsym__gather_loose(const devsym__party *parties, size_t count, devsym__range host,
                                   devsym__moved_pointers *pointers) {
    for (const devsym__party *party = parties; party < parties + count; party++) {
        const devsym__index *loose = &party->mapping->loose;
        for (size_t i = host.start ? DEVSYM__RANK(loose, host.start - 1) : 0;
             i < loose->count && loose->items[i].key < devsym__end_of(host); i++) {
            DEVSYM__TRY(
                DEVSYM__PUSH(pointers, (devsym__moved_pointer){.host = loose->items[i].key,
                                                               .listed = &loose->items[i].value}));
        }
    }
    return DEVSYM__SORT(pointers);
}

void devsym__move_loose(devsym__moved_pointers *pointers, devsym__range host) {
    for (size_t i = DEVSYM__RANK(pointers, host.start - 1);
         i < pointers->count && pointers->items[i].host + sizeof(void *) <= devsym__end_of(host);
         i++) {
        pointers->items[i].is_moved = true;
        pointers->items[i].before = devsym__load_address(pointers->items[i].host);
    }
}

devsym_status devsym__check_sent_loose(devsym__engine *engine,
                                       const devsym__moved_pointers *pointers) {
    DEVSYM__EACH(pointer, pointers) {
        if (pointer->is_moved && pointer->before != *pointer->listed &&
            !is_usable(engine, pointer->before, false)) {
            return DEVSYM__FAIL(
                DEVSYM_ERROR_DESCRIPTION,
                "the range has a pointer at %p, which no statement describes, and kernels "
                "cannot use its value, %p; " DESCRIBE_IT,
                (void *)pointer->host, (void *)pointer->before);
        }
    }
    return DEVSYM_OK;
}

void devsym__list_sent_loose(const devsym__moved_pointers *pointers) {
    DEVSYM__EACH(pointer, pointers) {
        *pointer->listed = pointer->is_moved ? pointer->before : *pointer->listed;
    }
}

/* After a download has written the host. Where it brought only the value of the last transfer, no
 * kernel changed the pointer, and the host gets back the value that it had before. A field may be
 * listed twice, so every value is read before any is put back. */
void devsym__keep_host_loose(const devsym__moved_pointers *pointers) {
    DEVSYM__EACH(pointer, pointers) {
        const uint64_t value =
            pointer->is_moved ? devsym__load_address(pointer->host) : *pointer->listed;
        pointer->is_moved &= value == *pointer->listed;
        *pointer->listed = value;
    }
    DEVSYM__EACH(pointer, pointers) {
        if (pointer->is_moved) {
            devsym__store_address(pointer->host, pointer->before);
        }
    }
}
