/* Looks through what a transfer would move as bytes for words that are addresses, and lists them.
 */
#include "base/bytes.h"
#include "base/hash.h"
#include "base/index.h"
#include "diagnostics/checks.h"
#include "diagnostics/wording.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

#define MAX_ADDRESS ((uint64_t)1 << 56)

enum {
    SMALL_INT = 1 << 20,
    MAX_LISTED = 4096,
    ENTRY_BYTES = 400
};

/* Some structs or other elements that lie one after the other. */
typedef struct {
    uint64_t host; /* first, as the key to sort by */
    uint64_t entry;
} elements;

/* One field, in however many elements it holds a pointer. */
typedef struct {
    const void *kind; /* the elements' type or, if they have none, their site */
    uint64_t offset;
} field_key;

typedef struct {
    const devsym__scan *scan;
    devsym__ranges described, structs;
    devsym__index fields;            /* address -> entry */
    DEVSYM__VECTOR(elements) arrays; /* whose elements could hold a pointer */
    devsym__index counts;            /* keys only: the statements' counts, where they matter */
    int (*is_allocation)(const volatile void *); /* a sanitizer's, or NULL */

    devsym__hash seen; /* of field keys */
    DEVSYM__VECTOR(char) list;
    size_t listed_count, unlisted_count;
    elements first; /* where the first pointer was found, its field's address, and its value */
    uint64_t first_slot, first_word;
} scanner;

/* ---- What to look at ------------------------------------------------------------------------ */

static devsym_status index_entry(scanner *self, size_t entry) {
    const devsym__step step = devsym__step_at(self->scan->tape, entry);
    const devsym__statement *statement = step.statement;
    const uint32_t roles = statement->roles;
    if (!statement->key.site) {
        return DEVSYM_OK;
    }
    if (!(roles & DEVSYM__ROLE_ROOT)) {
        DEVSYM__TRY(devsym__index_add(&self->fields, step.field, entry));
        DEVSYM__TRY(devsym__add_range(&self->described, step.field,
                                      roles & DEVSYM__ROLE_FOREIGN
                                          ? sizeof(void *)
                                          : devsym__hole_bytes(roles, statement->element_bytes)));
    }
    if (!(roles & DEVSYM__ROLE_OWNS) || step.size_bytes == 0) {
        return DEVSYM_OK;
    }
    const uint64_t count = step.size_bytes / statement->element_bytes;
    if (count >= SMALL_INT || self->is_allocation) {
        DEVSYM__TRY(devsym__index_add(&self->counts, count, 0));
    }
    const bool is_moved = roles & (self->scan->mirror ? DEVSYM__ROLE_WRITTEN : DEVSYM__ROLE_SENT);
    /* The C++ layer gives no type only to elements that it knows to hold no pointer. A pool's live
     * structs have entries, and its dead ones do not matter. */
    const bool is_plain =
        ((roles & DEVSYM__ROLE_FIXED) && !statement->type) || (roles & DEVSYM__ROLE_POOL);
    const uint64_t alignment =
        statement->type ? statement->type->alignment : statement->key.site->alignment;
    return is_moved && !is_plain && alignment >= sizeof(void *) &&
                   !(statement->key.site->flags & DEVSYM__SITE_FLOATING)
               ? DEVSYM__PUSH(&self->arrays, (elements){step.start, entry})
               : DEVSYM_OK;
}

/* The padding after an int often holds the upper half of a pointer that was there before. A
 * sanitizer's small allocations have such addresses too, but it knows where they start. */
static bool may_be_padded_int(const scanner *self, uint64_t word) {
    const int32_t low = (int32_t)word;
    return devsym__index_find(&self->counts, (uint32_t)word) ||
           (low > -SMALL_INT && low < SMALL_INT &&
            !(self->is_allocation && self->is_allocation((void *)word)));
}

/* An upload objects to host addresses, and a download to any address that the host does not have.
 */
static bool is_stray_pointer(const scanner *self, uint64_t slot, uint64_t word) {
    devsym__engine *engine = self->scan->engine;
    if (word <= UINT32_MAX || word >= MAX_ADDRESS ||
        devsym__ranges_hold(&self->described, slot, 1)) {
        return false;
    }
    if (self->scan->mirror) {
        return word != devsym__load_address(slot) &&
               (devsym__ranges_hold(self->scan->readable, word, 1) ||
                devsym__is_device_address(engine, word)) &&
               !may_be_padded_int(self, word);
    }
    return devsym__is_host_address(self->scan, word) && !may_be_padded_int(self, word);
}

/* ---- The list ------------------------------------------------------------------------------- */

/* The innermost struct that an undescribed field lies in, and its nearest described field. */
typedef struct {
    devsym__range range;        /* on the host */
    const devsym_type *type;    /* may be NULL */
    const char *before, *after; /* names; either may be NULL */
} surroundings;

static void look_around(const scanner *self, uint64_t slot, surroundings *found) {
    const devsym__index *fields = &self->fields;
    uint64_t done = found->range.start;
    for (size_t at = DEVSYM__RANK(fields, done - 1);
         at < fields->count && !found->after &&
         fields->items[at].key < devsym__end_of(found->range);
         at++) {
        const uint64_t field = fields->items[at].key;
        const devsym__statement *statement =
            devsym__statement_of(self->scan->tape, fields->items[at].value);
        const bool is_member = statement->roles & DEVSYM__ROLE_MEMBER;
        if (field < done) {
            continue;
        }
        if (!is_member || slot - field >= statement->element_bytes) {
            *(field < slot ? &found->before : &found->after) =
                devsym__field_name(statement->key.site);
            /* A member's own fields are not this struct's. */
            done = is_member ? field + statement->element_bytes : done;
        } else if (statement->element_bytes <= found->range.size_bytes) {
            *found = (surroundings){{field, statement->element_bytes}, statement->type, NULL, NULL};
        }
    }
}

/* What looks like a pointer in such a type is left over in padding, a short string or an optional.
 */
static bool is_complete(const devsym_type *type) {
    return type && (type->flags & DEVSYM__TYPE_COMPLETE);
}

static devsym_status add_entry(scanner *self, elements array, uint64_t slot, surroundings place) {
    char entry[ENTRY_BYTES];
    const char *name =
        devsym__field_name(devsym__statement_of(self->scan->tape, array.entry)->key.site);
    const char *neighbour = place.before ? place.before : place.after;
    const size_t length = (size_t)snprintf(
        entry, sizeof entry, " byte %" PRIu64 " of %s%.150s%s%.150s;", slot - place.range.start,
        place.type ? "" : "an element of ", place.type ? place.type->name : name,
        place.before  ? ", after "
        : place.after ? ", before "
                      : "",
        neighbour ? neighbour : "");
    /* A type may be a member in several places. */
    if (self->list.count > 0 && strstr(self->list.items, entry)) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(DEVSYM__RESERVE(&self->list, length + 1));
    memcpy(self->list.items + self->list.count, entry, length + 1);
    self->list.count += length;
    self->listed_count++;
    return DEVSYM_OK;
}

static devsym_status note_pointer(scanner *self, elements array, uint64_t slot, uint64_t word) {
    const devsym__statement *statement = devsym__statement_of(self->scan->tape, array.entry);
    const devsym_type *type = statement->type;
    const field_key key = {type ? (const void *)type : statement->key.site,
                           (slot - array.host) % statement->element_bytes};
    if (DEVSYM__HASH_FIND(self->seen, key)) {
        return DEVSYM_OK;
    }
    surroundings place = {{slot - key.offset, statement->element_bytes}, type, NULL, NULL};
    look_around(self, slot, &place);
    if (is_complete(place.type)) {
        return DEVSYM_OK;
    }
    if (!self->seen) {
        self->first = array;
        self->first_slot = slot;
        self->first_word = word;
    }
    DEVSYM__TRY(DEVSYM__NEED(devsym__hash_add(&self->seen, &key, sizeof key, sizeof key)));
    if (self->listed_count == MAX_LISTED) {
        self->unlisted_count++;
        return DEVSYM_OK;
    }
    return add_entry(self, array, slot, place);
}

static void set_cause(const scanner *self) {
    const devsym__tape *tape = self->scan->tape;
    const devsym__step step = devsym__step_at(tape, self->first.entry);
    const uint64_t offset = self->first_slot - self->first.host;
    char finding[300];
    (void)snprintf(
        finding, sizeof finding,
        self->scan->mirror
            ? "looks like a pointer that a kernel set (%p), which the host cannot follow; "
              "describe the field, as DEVSYM_VIEW if it points into described memory, or "
              "mark it DEVSYM_FOREIGN to fetch it as it is"
            : "looks like a host pointer (%p), which kernels cannot follow; describe the "
              "field, or mark it DEVSYM_HOST_ONLY, or DEVSYM_FOREIGN to send it as it is",
        (void *)self->first_word);
    if (step.statement->roles & DEVSYM__ROLE_ROOT) {
        devsym__set_cause("the undescribed field at byte %" PRIu64 " of %s %s", offset,
                          step.statement->type->name, finding);
        devsym__set_culprit(devsym__root_above(tape, self->first.entry)->name);
        return;
    }
    const int64_t element_bytes = (int64_t)step.statement->element_bytes;
    (void)DEVSYM__FAIL_AT(
        tape, self->first.entry, DEVSYM_ERROR_DESCRIPTION,
        "has an undescribed field, at byte %" PRId64 " of element %" PRId64 ", that %s",
        (int64_t)offset % element_bytes,
        (int64_t)step.lead_bytes / element_bytes + (int64_t)offset / element_bytes, finding);
}

static devsym_status refuse(const scanner *self) {
    char rest[64] = "";
    if (self->unlisted_count > 0) {
        (void)snprintf(rest, sizeof rest, " and up to %zu more;", self->unlisted_count);
    }
    const size_t size_bytes = self->list.count + ENTRY_BYTES;
    char *details = devsym__allocate(size_bytes, 1);
    DEVSYM__TRY(DEVSYM__NEED(details));
    (void)snprintf(details, size_bytes,
                   ". Found %zu undescribed pointer%s:%s%s mark one that %s with "
                   "DEVSYM_HOST_ONLY(object->field)",
                   self->listed_count, devsym__plural(self->listed_count), self->list.items, rest,
                   self->scan->mirror ? "need not come back" : "kernels do not use");
    set_cause(self);
    devsym__set_details(details);
    return self->scan->mirror ? DEVSYM_ERROR_DEVICE_DATA : DEVSYM_ERROR_DESCRIPTION;
}

/* ---- The scan ------------------------------------------------------------------------------- */

/* A field that a lower count hides is on no tape. Only an upload's tape has strips, and hides none.
 */
static bool is_hidden(const devsym__shape *shape, uint64_t device) {
    const size_t patch = devsym__first_patch(&shape->patches, &shape->tape, device);
    return !shape->tape.has_strips && patch < shape->patches.count &&
           devsym__address_of_patch(shape->patches.items[patch]) <= device;
}

/* Starts no earlier than `*scanned_end`, and moves that on. */
static devsym_status scan_elements(scanner *self, elements array, uint64_t *scanned_end) {
    const devsym__scan *scan = self->scan;
    const uint64_t end = array.host + scan->tape->entries.items[array.entry].size_bytes;
    const uint64_t device = scan->mirror ? scan->tape->places.items[array.entry].start : 0;
    const uint64_t start =
        scan->mirror ? devsym__copy_of(scan->mirror, device, end - array.host) : array.host;
    for (uint64_t slot = devsym__align(devsym__max(array.host, *scanned_end), sizeof(void *));
         start && slot + sizeof(void *) <= end; slot += sizeof(void *)) {
        const uint64_t word = devsym__load_address(start + (slot - array.host));
        if (is_stray_pointer(self, slot, word) &&
            !(scan->mirror && is_hidden(scan->shape, device + (slot - array.host)))) {
            DEVSYM__TRY(note_pointer(self, array, slot, word));
        }
    }
    *scanned_end = devsym__max(*scanned_end, end);
    return DEVSYM_OK;
}

static devsym_status scan_all(scanner *self) {
    const devsym__tape *tape = self->scan->tape;
    for (size_t i = 0; i < tape->entries.count; i++) {
        DEVSYM__TRY(index_entry(self, i));
    }
    DEVSYM__TRY(devsym__join_ranges(&self->described, 0));
    DEVSYM__TRY(DEVSYM__SORT(&self->fields));
    DEVSYM__TRY(DEVSYM__SORT(&self->counts));
    devsym__ranges *structs = &self->structs;
    DEVSYM__EACH(array, &self->arrays) {
        if (devsym__roles_of(tape, array->entry) & DEVSYM__ROLE_ROOT) {
            DEVSYM__TRY(scan_elements(self, *array, &(uint64_t){0}));
            DEVSYM__TRY(devsym__add_range(structs, array->host,
                                          tape->entries.items[array->entry].size_bytes));
        }
    }
    DEVSYM__TRY(devsym__join_ranges(structs, 0));
    /* In order of address, so that memory with many pointers to it is read once. */
    DEVSYM__TRY(DEVSYM__SORT(&self->arrays));
    uint64_t scanned_end = 0;
    DEVSYM__EACH(array, &self->arrays) {
        const bool is_done =
            devsym__ranges_hold(structs, array->host, tape->entries.items[array->entry].size_bytes);
        if (!is_done) {
            DEVSYM__TRY(scan_elements(self, *array, &scanned_end));
        }
    }
    return self->seen ? refuse(self) : DEVSYM_OK;
}

devsym_status devsym__check_undescribed(const devsym__scan *scan) {
    scanner self = {.scan = scan};
    DEVSYM__SCOPE(&self.list, &self.described, &self.structs, &self.fields, &self.arrays,
                  &self.counts);
    void *const function = dlsym(RTLD_DEFAULT, "__sanitizer_get_ownership");
    memcpy(&self.is_allocation, &function, sizeof function);
    const devsym_status status = scan_all(&self);
    devsym__hash_clear(&self.seen);
    return status;
}
