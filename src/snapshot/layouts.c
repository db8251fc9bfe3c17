/* Flattens layouts into leaf records, and compares those with saved ones. */
#include "snapshot/layouts.h"

#include "trace/leaves.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    /* A long array of structs repeats its leaves, so what follows so many is left out. */
    MAX_LEAVES = 1024,
    MAX_NAME_BYTES = 200
};

/* ---- Flattening ----------------------------------------------------------------------------- */

typedef struct {
    devsym__directory *directory;
    uint32_t owner;
    size_t first_leaf, budget;
    char name[MAX_NAME_BYTES]; /* of the member at hand, as in `box.low` */
} flattener;

static devsym_status add_leaf(flattener *self, devsym__leaf_record leaf, const char *name) {
    devsym__directory *directory = self->directory;
    devsym__leaf_record *last = directory->leaves.count > self->first_leaf
                                    ? &directory->leaves.items[directory->leaves.count - 1]
                                    : NULL;
    const uint64_t end = last ? last->offset + last->count * last->size_bytes : 0;
    if (leaf.offset < end) {
        return DEVSYM_OK;
    }
    if (last && end == leaf.offset && last->kind == leaf.kind &&
        last->size_bytes == leaf.size_bytes && !*name && !*devsym__name_in(directory, last->name)) {
        last->count += leaf.count;
        return DEVSYM_OK;
    }
    leaf.owner = self->owner;
    DEVSYM__TRY(devsym__directory_add_name(directory, name, &leaf.name));
    return DEVSYM__PUSH(&directory->leaves, leaf);
}

/* `length` is that of the name so far, or SIZE_MAX if some member on the way has none. */
static devsym_status flatten(flattener *self, const devsym__layout *layout, uint64_t offset,
                             size_t length) {
    for (const devsym__leaf *leaf = layout->leaves;
         leaf < layout->leaves + layout->leaf_count && self->budget > 0; leaf++) {
        size_t end = SIZE_MAX;
        if (leaf->name && length < MAX_NAME_BYTES) {
            end = length + (size_t)snprintf(self->name + length, MAX_NAME_BYTES - length, "%s%s",
                                            length > 0 ? "." : "", leaf->name);
        }
        self->budget--;
        for (size_t i = 0; leaf->inner && i < leaf->count && self->budget > 0;
             i++, self->budget -= self->budget > 0) {
            DEVSYM__TRY(flatten(self, leaf->inner, offset + leaf->offset + i * leaf->size_bytes,
                                i == 0 ? end : SIZE_MAX));
        }
        if (!leaf->inner && leaf->kind != DEVSYM__LEAF_UNKNOWN &&
            leaf->kind != DEVSYM__LEAF_CONTAINER) {
            const int kind = devsym__is_address(leaf) ? DEVSYM__LEAF_POINTER : leaf->kind;
            DEVSYM__TRY(add_leaf(self,
                                 (devsym__leaf_record){0, 0, offset + leaf->offset, leaf->count,
                                                       (uint32_t)leaf->size_bytes, (uint32_t)kind},
                                 end < MAX_NAME_BYTES ? self->name : ""));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__record_leaves(devsym__directory *directory, size_t owner,
                                    devsym__contents contents) {
    flattener self = {directory, (uint32_t)owner, directory->leaves.count, MAX_LEAVES, ""};
    if (contents.layout) {
        DEVSYM__TRY(devsym__need_layout(contents.layout));
        return flatten(&self, contents.layout, 0, 0);
    }
    const uint8_t kind =
        contents.site ? (uint8_t)(contents.site->flags >> DEVSYM__SITE_KIND_SHIFT) : 0;
    return kind ? add_leaf(&self,
                           (devsym__leaf_record){0, 0, 0, 1, (uint32_t)contents.site->element_bytes,
                                                 kind},
                           "")
                : DEVSYM_OK;
}

/* ---- Comparing ------------------------------------------------------------------------------ */

typedef struct {
    const devsym__directory *directory;
    const devsym__leaf_record *first, *end;
} leaves;

static leaves leaves_of(const devsym__directory *directory, size_t owner) {
    const devsym__leaf_record *const all = directory->leaves.items;
    size_t first = 0;
    for (size_t end = directory->leaves.count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (all[middle].owner < owner) {
            first = middle + 1;
        } else {
            end = middle;
        }
    }
    size_t end = first;
    while (end < directory->leaves.count && all[end].owner == owner && end - first < MAX_LEAVES) {
        end++;
    }
    return end > first ? (leaves){directory, all + first, all + end}
                       : (leaves){directory, NULL, NULL};
}

static uint64_t end_of(const devsym__leaf_record *leaf) {
    return leaf->offset + leaf->count * leaf->size_bytes;
}

/* C has no 16-bit floating-point type, and keeps such numbers in integers. */
static bool may_hold(const devsym__leaf_record *integer, const devsym__leaf_record *other) {
    const bool is_integer =
        other->kind == DEVSYM__LEAF_SIGNED || other->kind == DEVSYM__LEAF_UNSIGNED;
    const bool is_half = other->size_bytes == 2 && (other->kind == DEVSYM__LEAF_FLOATING ||
                                                    other->kind == DEVSYM__LEAF_BFLOAT);
    return integer->kind == DEVSYM__LEAF_INTEGER
               ? is_integer
               : integer->kind == DEVSYM__LEAF_UNSIGNED && is_half;
}

static bool agree(const devsym__leaf_record *one, const devsym__leaf_record *other) {
    return one->size_bytes == other->size_bytes &&
           one->offset % one->size_bytes == other->offset % one->size_bytes &&
           (one->kind == other->kind || may_hold(one, other) || may_hold(other, one));
}

static const char *word_for(uint32_t kind) {
    switch (kind) {
    case DEVSYM__LEAF_SIGNED:
        return "int";
    case DEVSYM__LEAF_UNSIGNED:
        return "uint";
    case DEVSYM__LEAF_FLOATING:
        return "float";
    case DEVSYM__LEAF_BFLOAT:
        return "bfloat";
    case DEVSYM__LEAF_POINTER:
        return "pointer";
    default:
        return "integer";
    }
}

static devsym_status compare_kinds(leaves ours, leaves saved, const char *what) {
    while (ours.first < ours.end && saved.first < saved.end) {
        const devsym__leaf_record *here = ours.first, *there = saved.first;
        const uint64_t start = devsym__max(here->offset, there->offset);
        if (start < devsym__min(end_of(here), end_of(there)) && !agree(here, there)) {
            return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                                "%s has %s%" PRIu64 " at offset %" PRIu64 " here, but %s%" PRIu64
                                " in the snapshot",
                                what, word_for(here->kind), (uint64_t)8 * here->size_bytes, start,
                                word_for(there->kind), (uint64_t)8 * there->size_bytes);
        }
        if (end_of(here) <= end_of(there)) {
            ours.first++;
        } else {
            saved.first++;
        }
    }
    return DEVSYM_OK;
}

/* Names tell apart two fields of one kind that have changed places. */
static devsym_status compare_names(leaves ours, leaves saved, const char *what) {
    for (const devsym__leaf_record *here = ours.first; here < ours.end; here++) {
        const char *name = devsym__name_in(ours.directory, here->name);
        const devsym__leaf_record *namesake = NULL;
        for (const devsym__leaf_record *there = saved.first; *name && there < saved.end; there++) {
            if (strcmp(devsym__name_in(saved.directory, there->name), name) == 0 &&
                (!namesake || there->offset == here->offset)) {
                namesake = there;
            }
        }
        if (namesake && namesake->offset != here->offset) {
            return DEVSYM__FAIL(DEVSYM_ERROR_TYPE,
                                "%s has %s at offset %" PRIu64 " here, but at %" PRIu64
                                " in the snapshot",
                                what, name, here->offset, namesake->offset);
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__compare_leaves(const devsym__directory *directory, size_t owner,
                                     devsym__contents contents, const char *what) {
    const leaves saved = leaves_of(directory, owner);
    if (!saved.first) {
        return DEVSYM_OK;
    }
    DEVSYM__SCOPED_BY(devsym__directory_destroy) devsym__directory ours = {0};
    DEVSYM__TRY(devsym__record_leaves(&ours, 0, contents));
    DEVSYM__TRY(compare_names(leaves_of(&ours, 0), saved, what));
    return compare_kinds(leaves_of(&ours, 0), saved, what);
}
