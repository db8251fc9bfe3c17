/* Looks through what an upload would send as bytes for words that are host addresses. */
#include "base/address_space.h"
#include "base/bytes.h"
#include "base/index.h"
#include "diagnostics/checks.h"

#include <inttypes.h>

#define ADVICE                                                                            \
    ", which kernels cannot follow; describe the field, or mark it DEVSYM_HOST_ONLY, or " \
    "DEVSYM_FOREIGN to send it as it is"

enum {
    SMALL_INT = 1 << 20
};

typedef struct {
    devsym__engine *engine;
    const devsym__discovery *host;
    devsym__ranges map, described;
    devsym__index
        arrays; /* start -> graph and edge, of memory whose elements could hold a pointer */
    devsym__index counts; /* keys only: the statements' counts that are not small */
} scanner;

static devsym_status index_edge(scanner *self, size_t number, uint32_t edge) {
    const devsym__graph *graph = self->host->graphs[number];
    const devsym__field field = devsym__field_at(graph, edge);
    const devsym__statement *statement = field.statement;
    DEVSYM__TRY(devsym__add_range(&self->described, devsym__field_address(graph, &field),
                                  devsym__nonportable_bytes(statement)));
    if (field.used_bytes && field.used_bytes / statement->element_bytes >= SMALL_INT) {
        DEVSYM__TRY(
            devsym__index_add(&self->counts, field.used_bytes / statement->element_bytes, 0));
    }
    return field.used_bytes && (statement->target_flags & DEVSYM__BLOCK_SENT) &&
                   statement->site->alignment >= sizeof(void *)
               ? devsym__index_add(&self->arrays,
                                   devsym__target_address(graph, &field, field.start),
                                   number << 32 | edge)
               : DEVSYM_OK;
}

/* The padding after an int often holds the upper half of a pointer that was there before. */
static bool may_be_padded_int(const scanner *self, uint64_t word) {
    const int32_t low = (int32_t)word;
    return (low > -SMALL_INT && low < SMALL_INT) ||
           devsym__index_find(&self->counts, (uint32_t)word);
}

static bool is_stray_pointer(const scanner *self, uint64_t slot) {
    const uint64_t word = devsym__load_address(slot);
    return devsym__ranges_hold(&self->map, word, 1) && !may_be_padded_int(self, word) &&
           !devsym__ranges_hold(&self->described, slot, 1) &&
           self->engine->device.backend->classify(word).kind == DEVSYM__MEMORY_HOST &&
           !devsym__is_device_address(self->engine, word);
}

/* The address of the first stray pointer, or 0. */
static uint64_t scan(const scanner *self, uint64_t start, uint64_t end) {
    for (uint64_t slot = devsym__align(start, sizeof(void *)); slot && slot + sizeof(void *) <= end;
         slot += sizeof(void *)) {
        if (is_stray_pointer(self, slot)) {
            return slot;
        }
    }
    return 0;
}

static devsym_status scan_root(const scanner *self, const devsym__root *root) {
    const uint64_t slot = root->type->alignment >= sizeof(void *)
                              ? scan(self, root->address, root->address + root->type->size_bytes)
                              : 0;
    return slot ? devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_DESCRIPTION,
                                             "the undescribed field at byte %" PRIu64
                                             " of %s looks like a host pointer (%p)" ADVICE,
                                             slot - root->address, root->type->name,
                                             (void *)devsym__load_address(slot)),
                                root->name)
                : DEVSYM_OK;
}

static devsym_status scan_array(const scanner *self, devsym__pair array, uint64_t *scanned_end) {
    const devsym__graph *graph = self->host->graphs[array.value >> 32];
    const devsym__field field = devsym__field_at(graph, (uint32_t)array.value);
    const uint64_t end = array.key + field.used_bytes;
    const uint64_t slot = scan(self, devsym__max(array.key, *scanned_end), end);
    *scanned_end = devsym__max(*scanned_end, end);
    const uint64_t offset = slot - array.key, element_bytes = field.statement->element_bytes;
    return slot
               ? DEVSYM__FAIL_AT(self->host->roots[array.value >> 32].name, graph, array.value,
                                 DEVSYM_ERROR_DESCRIPTION,
                                 "has an undescribed field, at byte %" PRIu64 " of element %" PRId64
                                 ", that looks like a host pointer (%p)" ADVICE,
                                 offset % element_bytes,
                                 (int64_t)(field.start - field.pointer) / (int64_t)element_bytes +
                                     (int64_t)(offset / element_bytes),
                                 (void *)devsym__load_address(slot))
               : DEVSYM_OK;
}

static devsym_status scan_all(scanner *self) {
    const devsym__discovery *host = self->host;
    DEVSYM__TRY(devsym__list_mapped(DEVSYM__MAPPED_READABLE, &self->map));
    for (size_t i = 0; i < host->count; i++) {
        for (uint32_t edge = 0; edge < devsym__edge_count(host->graphs[i]); edge++) {
            DEVSYM__TRY(index_edge(self, i, edge));
        }
    }
    DEVSYM__TRY(devsym__join_ranges(&self->described, 0));
    DEVSYM__TRY(DEVSYM__SORT(&self->arrays));
    DEVSYM__TRY(DEVSYM__SORT(&self->counts));
    for (size_t i = 0; i < host->count; i++) {
        DEVSYM__TRY(scan_root(self, &host->roots[i]));
    }
    /* In order of address, so that memory with many pointers to it is read once. */
    uint64_t scanned_end = 0;
    for (size_t i = 0; i < self->arrays.count; i++) {
        DEVSYM__TRY(scan_array(self, self->arrays.items[i], &scanned_end));
    }
    return DEVSYM_OK;
}

devsym_status devsym__check_undescribed(devsym__engine *engine, const devsym__discovery *host) {
    scanner self = {.engine = engine, .host = host};
    const devsym_status status = scan_all(&self);
    free(self.map.items);
    free(self.described.items);
    free(self.arrays.items);
    free(self.counts.items);
    return status;
}
