/* Looks through what an upload would send as bytes for words that are host addresses. */
#include "base/bytes.h"
#include "diagnostics/checks.h"
#include "diagnostics/host_map.h"

#include <inttypes.h>

#define ADVICE                                                                            \
    ", which kernels cannot follow; describe the field, or mark it DEVSYM_HOST_ONLY, or " \
    "DEVSYM_FOREIGN to send it as it is"

enum {
    SMALL_INT = 1 << 20
};

typedef struct {
    devsym__engine *engine;
    const devsym__trace *trace;
    devsym__index map;
    devsym__index described; /* start -> size, of fields */
    devsym__index arrays;    /* start -> link, of memory whose elements could hold a pointer */
    devsym__index counts;    /* keys only: the statements' counts that are not small */
} scanner;

static devsym_status index_link(scanner *self, size_t index) {
    const devsym__link *link = &self->trace->links.items[index];
    const devsym__reach reach = devsym__reach_of(self->trace->details.items, link);
    const uint64_t field_bytes = devsym__nonportable_bytes(link);
    if (field_bytes) {
        DEVSYM__TRY(devsym__index_add(&self->described, link->slot, field_bytes));
    }
    if (link->count >= SMALL_INT) {
        DEVSYM__TRY(devsym__index_add(&self->counts, (uint64_t)link->count, 0));
    }
    const bool is_sent = reach.used_bytes && !devsym__is_scratch(link) &&
                         (link->site->type || !(link->flags & DEVSYM__LINK_OUTPUT));
    return is_sent && link->site->alignment >= sizeof(void *)
               ? devsym__index_add(&self->arrays, reach.start, index)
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
    return devsym__looks_like_host_pointer(&self->map, word) && !may_be_padded_int(self, word) &&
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

static devsym_status refuse_element(const scanner *self, const devsym__link *link, uint64_t slot) {
    const devsym__trace *trace = self->trace;
    const devsym__root *root =
        &trace->roots.items[devsym__root_of_link(trace, (size_t)(link - trace->links.items), 0)];
    const uint64_t lead_bytes = devsym__lead_bytes(root->shape.details, link);
    const uint64_t offset = slot - link->value - lead_bytes,
                   element_bytes = link->site->element_bytes;
    return DEVSYM__FAIL_AT(root, link - root->shape.links, DEVSYM_ERROR_DESCRIPTION,
                           "has an undescribed field, at byte %" PRIu64 " of element %" PRId64
                           ", that looks like a host pointer (%p)" ADVICE,
                           offset % element_bytes,
                           (int64_t)lead_bytes / (int64_t)element_bytes +
                               (int64_t)(offset / element_bytes),
                           (void *)devsym__load_address(slot));
}

static devsym_status scan_all(scanner *self) {
    const devsym__trace *trace = self->trace;
    DEVSYM__TRY(devsym__read_host_map(&self->map));
    for (size_t i = 0; i < trace->links.count; i++) {
        DEVSYM__TRY(index_link(self, i));
    }
    DEVSYM__TRY(devsym__join_ranges(&self->described));
    DEVSYM__TRY(DEVSYM__SORT(&self->arrays));
    DEVSYM__TRY(DEVSYM__SORT(&self->counts));
    for (size_t i = 0; i < trace->roots.count; i++) {
        DEVSYM__TRY(scan_root(self, &trace->roots.items[i]));
    }
    /* In order of address, so that memory with many pointers to it is read once. */
    uint64_t scanned_end = 0;
    for (size_t i = 0; i < self->arrays.count; i++) {
        const devsym__link *link = &trace->links.items[self->arrays.items[i].value];
        const devsym__reach reach = devsym__reach_of(trace->details.items, link);
        const uint64_t end = reach.start + reach.used_bytes;
        const uint64_t slot = scan(self, devsym__max(reach.start, scanned_end), end);
        if (slot) {
            return refuse_element(self, link, slot);
        }
        scanned_end = devsym__max(scanned_end, end);
    }
    return DEVSYM_OK;
}

devsym_status devsym__check_undescribed(devsym__engine *engine, const devsym__trace *trace) {
    scanner self = {.engine = engine, .trace = trace};
    const devsym_status status = scan_all(&self);
    free(self.map.items);
    free(self.described.items);
    free(self.arrays.items);
    free(self.counts.items);
    return status;
}
