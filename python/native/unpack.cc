// Keeps an image and its Python objects in step around a download.
#include "image.h"

#include <algorithm>

namespace {

const char *const has_changed =
    " changed on the host since the last transfer; upload again, or use download_copy";

bool is_live(const Slot &slot) {
    return slot.block && !slot.block->is_superseded;
}

bool is_in_place(const Slot &slot) {
    if (slot.field) {
        return nb::getattr(slot.container, slot.field->name).is(slot.value);
    }
    PyObject *list = slot.container.ptr();
    return !list || (slot.index < PyList_GET_SIZE(list) &&
                     PyList_GET_ITEM(list, slot.index) == slot.value.ptr());
}

void replace(Slot &slot, const nb::object &value) {
    if (value.is(slot.value)) {
        return;
    }
    if (slot.field) {
        nb::setattr(slot.container, slot.field->name, value);
    } else if (PyList_SetItem(slot.container.ptr(), slot.index, value.inc_ref().ptr()) < 0) {
        throw nb::python_error();
    }
    slot.value = value;
}

// Whether a list or tuple is the first `count` of `items`.
bool is_prefix(nb::handle sequence, nb::handle items, int64_t count) {
    return is_sequence(sequence) && PySequence_Fast_GET_SIZE(sequence.ptr()) == count &&
           PyList_GET_SIZE(items.ptr()) >= count &&
           std::equal(PySequence_Fast_ITEMS(sequence.ptr()),
                      PySequence_Fast_ITEMS(sequence.ptr()) + count,
                      PySequence_Fast_ITEMS(items.ptr()));
}

// A field gets the user's own list if it has all of it, and otherwise a new one.
void follow_list(Slot &slot) {
    const Block &list = *slot.list;
    const int64_t count = slot.type->kind == Kind::array ? slot.count : list.count;
    if (count == list.count && is_prefix(list.source, list.items, count)) {
        replace(slot, list.source);
    } else if (!is_prefix(slot.value, list.items, count)) {
        replace(slot, take(PyList_GetSlice(list.items.ptr(), 0, count)));
    }
}

} // namespace

nb::object first_elements(const Target &target, const Type &element, int64_t count) {
    if (count == target.elements.count) {
        return target.value;
    }
    if (target.elements.is_on_device) {
        return target.value.attr("reshape")(-1)[nb::slice(Py_ssize_t{0}, Py_ssize_t{count})];
    }
    Elements part = target.elements;
    part.count = count;
    return view_of(part, element);
}

// An array can get other memory and stay the same object, as by PyTorch's resize_().
void Image::require_unchanged(const Target &target) const {
    const Elements &known = target.elements;
    try {
        const Elements now = read_elements(target.value, *target.slot->type->element, {});
        if (now.data == known.data && now.count == known.count &&
            (known.is_read_only || !now.is_read_only)) {
            return;
        }
    } catch (const Refusal &refusal) {
        refuse(*target.slot, nullptr, refusal);
    }
    fail(DEVSYM_ERROR_SHAPE, path_of(*target.slot) + has_changed);
}

void Image::refresh() {
    for (const Slot &slot : slots) {
        if (!is_live(slot)) {
            continue;
        }
        const Block *list = slot.list;
        if (!is_in_place(slot) || (list && PyList_GET_SIZE(list->items.ptr()) != list->count)) {
            fail(DEVSYM_ERROR_SHAPE, path_of(slot) + has_changed);
        }
        if (slot.type->kind == Kind::structure) {
            store_numbers(slot);
        }
    }
    for (size_t i = 0; i < targets.size(); i++) {
        prefetch_ahead(targets, i);
        const Target &target = targets[i];
        if (target.elements.count > 0 && !target.list && !target.elements.is_on_device) {
            require_unchanged(target);
        }
    }
    for (const Block &block : blocks) {
        if (block.memory) {
            block.memory->save();
        }
    }
}

// Several arrays may start at one address, as `a` and `a[:5]` do. The best is the shortest that has
// `count` elements; a negative count asks for the longest.
const Target *Image::find_target(const Slot &slot, char *pointer, int64_t count) {
    if (targets_by_address.empty()) {
        for (const Target &target : targets) {
            targets_by_address.insert(
                {{target.elements.data, target.slot->type->element}, &target});
        }
    }
    const Target *best = nullptr;
    const auto [first, last] = targets_by_address.equal_range({pointer, slot.type->element});
    for (auto entry = first; entry != last; ++entry) {
        const int64_t own = entry->second->elements.count;
        if (own >= count &&
            (!best || (count < 0 ? own > best->elements.count : own < best->elements.count))) {
            best = entry->second;
        }
    }
    return best;
}

// Returns false if no object stands for what the pointer now points to.
bool Image::follow_pointer(Slot &slot) {
    const Kind kind = slot.type->kind;
    char *pointer = load<char *>(slot.address);
    const int64_t count = kind == Kind::array ? load<int64_t>(slot.address + sizeof pointer) : -1;
    if (pointer == slot.pointer && (kind != Kind::array || count == slot.count)) {
        return true;
    }
    const Type *element = slot.type->element;
    const Target *target =
        pointer && kind != Kind::child ? find_target(slot, pointer, count) : nullptr;
    if (count < 0 && kind == Kind::array) {
        return false;
    }
    if (target) {
        if (!target->list) {
            replace(slot, count < 0 ? target->value : first_elements(*target, *element, count));
        }
    } else if (count == 0) {
        replace(slot, element->kind == Kind::number ? view_of({}, *element) : nb::list());
    } else if (!pointer) {
        replace(slot, nb::none());
    } else if (kind == Kind::address) {
        replace(slot, nb::int_(reinterpret_cast<uintptr_t>(pointer)));
    } else if (kind == Kind::child) {
        if (structs_by_address.empty()) {
            for (const Slot &other : slots) {
                if (other.type->kind == Kind::structure) {
                    structs_by_address[{other.address, other.type}] = other.value;
                }
            }
        }
        const auto found = structs_by_address.find({pointer, element});
        if (found == structs_by_address.end()) {
            return false;
        }
        replace(slot, found->second);
    } else {
        return false;
    }
    slot.list = target ? target->list : nullptr;
    slot.pointer = pointer;
    slot.count = count;
    return true;
}

// Backwards, so that a list is up to date before the field that holds it is looked at.
void Image::unpack() {
    const Slot *lost = nullptr;
    for (auto next = slots.rbegin(); next != slots.rend(); ++next) {
        Slot &slot = *next;
        if (!is_live(slot) || slot.type->kind == Kind::inline_array) {
            continue;
        }
        if (slot.type->kind != Kind::structure) {
            lost = follow_pointer(slot) ? lost : &slot;
            continue;
        }
        for (const Field &field : slot.type->fields) {
            const char *address = slot.address + field.offset;
            try {
                if (field.type->is_numeric() &&
                    slot.block->memory->has_changed(address, field.type->size_bytes)) {
                    update_field(slot.value, field, address);
                }
            } catch (const Refusal &refusal) {
                refuse(slot, &field, refusal);
            }
        }
    }
    for (auto next = slots.rbegin(); next != slots.rend(); ++next) {
        if (next->list && next->list->memory && is_live(*next)) {
            follow_list(*next);
        }
    }
    if (lost) {
        fail(DEVSYM_ERROR_DEVICE_DATA,
             path_of(*lost) + " keeps its old value, because a kernel gave it a pointer or a count "
                              "that fits no uploaded object of its type; all else was downloaded");
    }
}
