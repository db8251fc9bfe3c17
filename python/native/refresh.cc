// Before a download, checks that the Python objects are still those of the image.
#include "image.h"

#include <algorithm>

namespace {

[[noreturn]] void refuse_change(const std::string &path, bool is_upload) {
    fail(DEVSYM_ERROR_SHAPE,
         path + " changed on the host since the last transfer; " +
             (is_upload ? "write into the array that it had, or upload without `only`"
                        : "upload again, or use download_copy"));
}

// An array may be given another shape in place.
bool has_shape(nb::handle value, const Type &type, const char *address) {
    if (!type.rank || !nb::hasattr(value, "shape")) {
        return true;
    }
    const nb::tuple shape(value.attr("shape"));
    bool is_same = shape.size() == static_cast<size_t>(type.rank);
    for (int axis = 0; is_same && axis < type.rank; axis++) {
        is_same = shape[axis].equal(
            nb::int_(load<int64_t>(address + shape_offset + axis * sizeof(int64_t))));
    }
    return is_same;
}

bool has_same_data(const Elements &a, const Elements &b, const Type &element) {
    return a.count == b.count && (a.count == 0 || a.data == b.data ||
                                  std::memcmp(a.data, b.data, a.count * element.size_bytes) == 0);
}

bool has_same_rows(const RowRun &a, const RowRun &b, const Type &element) {
    bool is_same = a.row_count == b.row_count && has_same_data(a.values, b.values, element);
    if (a.offsets == b.offsets && a.width == b.width) {
        return is_same;
    }
    for (int64_t row = 1; is_same && row < a.row_count; row++) {
        is_same = a.offset(row) - a.offset(0) == b.offset(row) - b.offset(0);
    }
    return is_same;
}

// Whether `value` would export the slot's data again. A pandas column that is edited stays the same
// object, but gets new buffers. A copy on the device cannot be compared, and counts as changed.
bool exports_the_same(const Place &place, const Slot &slot, nb::handle value) {
    const Type &element = slot.ragged ? *slot.type->element->element : *slot.type->element;
    const Wanted wanted = {element, nullptr, place.role == Role::input};
    try {
        if (!slot.ragged) {
            return has_same_data(read_elements(value, wanted), slot.elements, element) &&
                   has_shape(value, place.type(), place.address);
        }
        const std::unique_ptr<Ragged> now = read_ragged(value, wanted);
        return now && std::equal(now->runs.begin(), now->runs.end(), slot.ragged->runs.begin(),
                                 slot.ragged->runs.end(), [&](const RowRun &a, const RowRun &b) {
                                     return has_same_rows(a, b, element);
                                 });
    } catch (const Refusal &) {
        return false;
    }
}

} // namespace

// An array can get other memory and stay the same object, as by PyTorch's resize_().
bool Image::has_its_memory(const Slot &slot, nb::handle value) const {
    const Elements &known = slot.memory();
    if (known.count == 0 || known.is_detached) {
        return value.is(slot.source);
    }
    const Type &element = slot.ragged ? *slot.type->element->element : *slot.type->element;
    return has_memory(value, element, known, device);
}

bool Image::holds_list(const Place &place, nb::handle value, NodeId list) {
    Node &node = nodes[list];
    const int64_t count =
        place.type().kind == Kind::array ? count_at(place) : static_cast<int64_t>(length_of(node));
    if (is_sequence(value)) {
        node.is_copied |= !value.is(node.value);
        return is_prefix(value, node.value, count);
    }
    // Any other object is only ever the source of a private list.
    const Slot *slot = slot_at(place);
    if (!slot || assigned.count(place.address)) {
        return false;
    }
    if (nb::bool_(convert_with("has_views", slot->source))) {
        return value.is(slot->source) && nb::len(value) == length_of(node);
    }
    try {
        return is_prefix(convert_with("items_of", value), node.value, count);
    } catch (const Refusal &) {
        return false;
    }
}

bool Image::holds_pointer(const Place &place, nb::handle value, bool is_upload) {
    const Type &type = place.type();
    if (const NodeId list = list_behind(place); list != no_node) {
        return holds_list(place, value, list);
    }
    const Slot *slot = slot_at(place);
    const auto found = assigned.find(place.address);
    const bool is_assigned = found != assigned.end();
    if (is_assigned) {
        const Slot *target = target_of(place);
        return value.is(found->second.value) &&
               (!target || !target->is_export() || !value.is(target->source) ||
                exports_the_same(place, *target, value));
    }
    if (!slot) {
        return value.is_none() ||
               (is_sequence(value) && PySequence_Fast_GET_SIZE(value.ptr()) == 0);
    }
    // A download needs only that an input on the device is alive, which its keeper sees to.
    if (slot->is_export() && (is_upload || place.role != Role::input)) {
        return exports_the_same(place, *slot, value);
    }
    if (value.is(slot->source)) {
        return slot->memory().is_converted || has_shape(value, type, place.address);
    }
    // A property may give a new object each time, for the same memory or the same text.
    if (slot->memory().count > 0) {
        return (is_upload && slot->memory().is_converted) ||
               (has_its_memory(*slot, value) && has_shape(value, type, place.address));
    }
    return convert_with("is_equivalent", value, slot->source).is(Py_True);
}

void Image::refresh(const Place &place, bool is_upload) {
    const Type &type = place.type();
    if (type.kind == Kind::scratch || type.kind == Kind::growable) {
        return;
    }
    const nb::object value = value_at(place);
    if (type.is_value && !nodes[place.node].is_borrowed) {
        try {
            return store_value(value, type, place.address, place.role == Role::input);
        } catch (const Refusal &refusal) {
            refuse(place, refusal);
        }
    }
    const auto matters = [&](const Slot *target) {
        return is_upload || place.role != Role::input || (target && target->memory().is_on_device);
    };
    const Slot *slot = nullptr;
    bool is_in_place = false;
    if (nodes[place.node].is_borrowed) {
        is_in_place = value.is((slot = slot_at(place))->source);
    } else if (type.kind == Kind::structure || type.kind == Kind::child) {
        const bool is_child = type.kind == Kind::child;
        const char *address = is_child ? load<char *>(place.address) : place.address;
        is_in_place = address ? find(value, is_child ? *type.element : type, address) != no_node
                              : value.is_none();
        // The index has only one of the copies that inputs may have of an object.
        if (!is_in_place && address && matters(nullptr)) {
            const NodeId copy = node_behind(place);
            is_in_place = copy != no_node && value.is(nodes[copy].value);
        }
    } else {
        slot = target_of(place);
        is_in_place = !matters(slot) || holds_pointer(place, value, is_upload);
    }
    if ((matters(slot) && !is_in_place) || (slot && !has_its_memory(*slot, slot->source))) {
        refuse_change(path_of(place), is_upload);
    }
}

void Image::refill_input(const Place &place) const {
    const Slot *slot =
        place.type().kind == Kind::array && place.role == Role::input ? slot_at(place) : nullptr;
    if (slot && slot->list == no_node && !assigned.count(place.address)) {
        store(place.address, slot->elements.data);
        store(place.address + count_offset, slot->elements.count);
    }
}

void Image::require_in_step() const {
    if (!divergence.empty()) {
        fail(DEVSYM_ERROR_DEVICE_DATA, divergence);
    }
}

std::vector<bool> Image::refresh(const std::vector<NodeId> &roots) {
    require_in_step();
    std::vector<NodeId> queue = roots;
    std::vector<bool> is_queued(roots.empty() ? 0 : nodes.size());
    for (const NodeId root : roots) {
        is_queued[root] = true;
    }
    const auto refresh_node = [&](NodeId id) {
        const Node &node = nodes[id];
        if (is_list(node) && static_cast<size_t>(PyList_GET_SIZE(node.value)) != length_of(node)) {
            refuse_change(path_of(id), false);
        }
        each_place(id, [&](const Place &place) {
            refresh(place, false);
            const NodeId next = roots.empty() || node.is_borrowed ? no_node : node_behind(place);
            if (next != no_node && !is_queued[next]) {
                is_queued[next] = true;
                queue.push_back(next);
            }
        });
    };
    for (size_t i = 0; i < (roots.empty() ? nodes.size() : queue.size()); i++) {
        const NodeId id = roots.empty() ? static_cast<NodeId>(i) : queue[i];
        prefetch_ahead(id);
        if (!nodes[id].is_dead) {
            refresh_node(id);
        }
    }
    return is_queued;
}

bool Image::is_dangling() const {
    return std::any_of(slots.begin(), slots.end(), [&](const Slot &slot) {
        return !slot.memory().is_on_device && !has_its_memory(slot, slot.source);
    });
}
