// After a download, gives the Python objects what it changed in their image.
#include "image.h"

#include <algorithm>
#include <unordered_set>

namespace {

// Whether a count is that of a shape.
bool is_product(int64_t count, const int64_t *shape, int rank) {
    int64_t product = 1;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0 || __builtin_mul_overflow(product, shape[axis], &product)) {
            return false;
        }
    }
    return rank == 0 || product == count;
}

[[noreturn]] void refuse_pointer() {
    throw Refusal{PyExc_ValueError, "got a pointer or a count from a kernel that fits no uploaded "
                                    "object of its type"};
}

} // namespace

nb::object first_elements(nb::handle source, const Elements &whole, const Type &type,
                          const char *address) {
    const auto count = load<int64_t>(address + count_offset);
    int64_t shape[max_rank] = {};
    std::memcpy(shape, address + shape_offset, type.rank * sizeof *shape);
    if (!is_product(count, shape, type.rank)) {
        throw Refusal{PyExc_ValueError, "got a count from a kernel that is not that of its shape"};
    }
    nb::list extents;
    for (int axis = 0; axis < type.rank; axis++) {
        extents.append(shape[axis]);
    }
    if (count == whole.count && !source.is_none() &&
        (!type.rank || nb::tuple(extents).equal(nb::getattr(source, "shape", nb::none())))) {
        return nb::borrow(source);
    }
    return reshaped(whole.is_on_device ? convert_with("first_of_tensor", source, count)
                                       : view_of(whole, source, *type.element, count),
                    shape, type.rank);
}

// Several arrays may start at one address, as `a` and `a[:5]` do. The best is the shortest that has
// an array's count, and for a bare pointer the longest.
const Slot *Image::target_of(const Place &place) {
    const Type &type = place.type();
    const char *pointer = load<char *>(place.address);
    const int64_t count = type.kind == Kind::array ? count_at(place) : -1;
    const Slot *own = slot_at(place);
    if (type.kind == Kind::inline_array || !pointer ||
        (own && own->elements.data == pointer && own->elements.count >= count)) {
        return own && own->list == no_node && own->elements.data == pointer ? own : nullptr;
    }
    if (assigned.empty() && type.kind != Kind::growable && !is_unpacking) {
        return nullptr;
    }
    const auto element_of = [](const Type &array) {
        return array.element ? array.element->in_c : nullptr;
    };
    if (slots_by_target.empty()) {
        for (const Slot &slot : slots) {
            slots_by_target.insert({{slot.elements.data, element_of(*slot.type)}, &slot});
        }
    }
    const Slot *best = nullptr;
    const auto [first, last] = slots_by_target.equal_range({pointer, element_of(type)});
    for (auto entry = first; entry != last; ++entry) {
        const int64_t length = entry->second->elements.count;
        if (length >= count && (!best || (count < 0 ? length > best->elements.count
                                                    : length < best->elements.count))) {
            best = entry->second;
        }
    }
    return best;
}

class Unpacker {
  public:
    explicit Unpacker(Image &changed) : image(changed) {
        image.is_unpacking = true;
    }
    Unpacker(const Unpacker &) = delete;
    Unpacker &operator=(const Unpacker &) = delete;
    ~Unpacker() {
        image.is_unpacking = false;
    }

    void unpack(const Place &place, const char *before) {
        const Type &type = place.type();
        if (type.kind == Kind::structure || type.kind == Kind::scratch ||
            (type.kind == Kind::inline_array && !type.is_value)) {
            return;
        }
        const bool has_changed = std::memcmp(place.address, before, type.size_bytes) != 0;
        attempt(place, [&] {
            if (type.kind == Kind::growable && place.role != Role::input) {
                replace(place, read_growable(place));
            } else if (has_changed && type.is_value) {
                update_value(place);
            } else if (has_changed && type.kind == Kind::array && place.role == Role::input) {
                note_input(place, before);
            } else if (has_changed) {
                follow_pointer(place);
            }
        });
    }

    // No one object stands for a row of a 2-D array or of an Arrow column.
    void check_table(const Slot &slot, const char *before) {
        const size_t size_bytes = slot.elements.count * slot.type->element->size_bytes;
        if (std::memcmp(slot.elements.data, before, size_bytes) != 0) {
            image.each_place(slot.node, [&](const Place &place) {
                if (place.address == slot.address) {
                    lose(place, "is one " + class_name_of(slot.source) +
                                    ", whose rows a kernel moved or resized");
                }
            });
        }
    }

    void finish() {
        for (const auto &[place, pointer] : shortened_inputs) {
            if (taken_inputs.count(pointer)) {
                attempt(place, [&, &own = place] { follow_input(own); });
            }
        }
        for (NodeId id = 0; !changed_lists.empty() && id < image.nodes.size(); id++) {
            if (!image.nodes[id].is_dead && !image.nodes[id].is_borrowed) {
                image.each_place(id, [&](const Place &place) {
                    const NodeId list = image.list_behind(place);
                    if (changed_lists.count(list)) {
                        attempt(place, [&] { follow_list(place, list); });
                    }
                });
            }
        }
        if (!loss.empty()) {
            fail(DEVSYM_ERROR_DEVICE_DATA, loss);
        }
    }

  private:
    // A kernel that uses up an input takes nothing from the host. So a field follows only if it has
    // another array now, or if another field has its own.
    void note_input(const Place &place, const char *before) {
        const char *pointer = load<char *>(place.address), *old = load<char *>(before);
        const int64_t count = image.count_at(place);
        if (count > 0 && (pointer != old || count >= load<int64_t>(before + count_offset))) {
            taken_inputs.insert(pointer);
            follow_input(place);
        } else if (old) {
            shortened_inputs.emplace_back(place, old);
        }
    }

    // The host may have given the field its next input already, which stays.
    void follow_input(const Place &place) {
        if (is_known(place, image.value_at(place))) {
            follow_pointer(place);
        }
    }

    // Whether an input's object is one that an upload or a download gave the place.
    bool is_known(const Place &place, nb::handle value) const {
        if (const auto given = image.assigned.find(place.address); given != image.assigned.end()) {
            return value.is(given->second.value);
        }
        if (const Slot *slot = image.slot_at(place)) {
            return value.is(slot->source) ||
                   (slot->memory().count > 0 && image.has_its_memory(*slot, value));
        }
        const auto is_its_list = [&](NodeId id) {
            return image.nodes[id].value == value.ptr() &&
                   image.type_of(image.nodes[id]).in_c == place.type().element->in_c;
        };
        return !PyList_Check(value.ptr()) || PyList_GET_SIZE(value.ptr()) == 0 ||
               image.index.find(value.ptr(), is_its_list) != no_node;
    }

    template <class Update> void attempt(const Place &place, Update update) {
        try {
            update();
        } catch (const Refusal &refusal) {
            lose(place, refusal.text);
        }
    }

    // A number is compared again by the next download, but the image has taken a pointer for good.
    void lose(const Place &place, const std::string &cause) {
        const std::string message = image.path_of(place) + " keeps its old value, because it " +
                                    cause +
                                    "; all else was downloaded, and download_copy() gives "
                                    "the device's data as new objects";
        loss = loss.empty() ? message : loss;
        if (!place.type().is_value && place.type().kind != Kind::growable) {
            image.divergence = message;
        }
    }

    void replace(const Place &place, const nb::object &value) {
        const Node &node = image.nodes[place.node];
        if (place.field->name) {
            return set_field(node.value, *place.field, value);
        }
        const size_t position = image.position_of(place);
        if (PyList_SetItem(node.value, static_cast<Py_ssize_t>(position), value.inc_ref().ptr()) <
            0) {
            throw nb::python_error();
        }
        // Only a field that does not hold the list itself has to follow.
        if (node.is_private || node.is_copied || !image.assigned.empty()) {
            changed_lists.insert(place.node);
        }
    }

    void assign(const Place &place, const nb::object &value, NodeId list = no_node) {
        Image::Assignment &assignment = image.assigned[place.address];
        assignment = {value, list};
        if (!image.value_at(place).is(value)) {
            replace(place, value);
        }
    }

    // A property may give a copy, so that only its setter can take a result. The first copy is
    // still alive, so the second has another address.
    bool is_temporary(const Place &place, nb::handle value, const Elements &memory) const {
        const nb::object again = image.value_at(place);
        return !again.is(value) && memory_of(again, place.type()).data != memory.data;
    }

    void update_value(const Place &place) {
        const Type &type = place.type();
        const nb::object value = type.kind == Kind::number ? nb::none() : image.value_at(place);
        const Elements memory = memory_of(value, type);
        if (!memory.data || is_temporary(place, value, memory)) {
            replace(place, load_value(type, place.address));
        } else if (memory.is_read_only) {
            throw Refusal{PyExc_ValueError, "is read-only"};
        } else {
            std::memcpy(memory.data, place.address, type.size_bytes);
        }
    }

    // Always a new object, so that the last result stays whatever the two lengths are.
    nb::object read_growable(const Place &place) const {
        return image.read_copy(place.type(), place.address, {});
    }

    // A field gets the list itself if it has all of it, and otherwise a new one.
    void follow_list(const Place &place, NodeId id) {
        const Node &list = image.nodes[id];
        const auto length = static_cast<int64_t>(image.length_of(list));
        const int64_t count = place.type().kind == Kind::array ? image.count_at(place) : length;
        if (count > length) {
            refuse_pointer();
        }
        const nb::object now = image.value_at(place);
        assign(place,
               count == length && !list.is_private ? nb::borrow(list.value)
               : is_prefix(now, list.value, count) ? now
                                                   : take(PyList_GetSlice(list.value, 0, count)),
               id);
    }

    void follow_pointer(const Place &place) {
        const Type &type = place.type();
        const char *pointer = load<char *>(place.address);
        const bool is_array = type.kind == Kind::array;
        if (type.kind == Kind::child) {
            const NodeId id = pointer ? image.node_at(pointer, *type.element, false) : no_node;
            if (pointer && id == no_node) {
                refuse_pointer();
            }
            return replace(place, pointer ? nb::borrow(image.nodes[id].value) : nb::none());
        }
        // From here on the place has no list until it is given one.
        image.assigned[place.address] = {{}, no_node};
        const int64_t count = is_array ? image.count_at(place) : -1;
        if (is_array && count < 0) {
            refuse_pointer();
        }
        if (const Slot *target = pointer ? image.target_of(place) : nullptr) {
            return assign(
                place, !is_array || (target->ragged && count == target->elements.count)
                           ? target->source
                       : target->ragged
                           ? convert_with("first_rows", target->source, count)
                           : first_elements(target->source, target->elements, type, place.address));
        }
        const NodeId list =
            pointer && type.element ? image.node_at(pointer, *type.element, true) : no_node;
        if (list != no_node) {
            changed_lists.insert(list);
            follow_list(place, list);
        } else if (count == 0) {
            assign(place, type.element->is_scalar() && !type.is_list
                              ? first_elements(nb::none(), {}, type, place.address)
                              : nb::list());
        } else if (!pointer || type.kind == Kind::address) {
            assign(place, pointer ? nb::object(nb::int_(reinterpret_cast<uintptr_t>(pointer)))
                                  : nb::none());
        } else {
            refuse_pointer();
        }
    }

    Image &image;
    std::unordered_set<NodeId> changed_lists;
    std::vector<std::pair<Place, const char *>> shortened_inputs; // with their former pointers
    std::unordered_set<const char *> taken_inputs;
    std::string loss;
};

void Image::unpack(Saved &before, const std::vector<bool> &is_included) {
    Unpacker unpacker(*this);
    for (NodeId id = 0; id < nodes.size(); id++) {
        const Node &node = nodes[id];
        const size_t size_bytes = length_of(node) * type_of(node).size_bytes;
        if (node.is_dead || node.is_borrowed || size_bytes == 0) {
            continue;
        }
        const char *old = before.of(node.address);
        if ((has_growables && (is_included.empty() || is_included[id])) ||
            std::memcmp(node.address, old, size_bytes) != 0) {
            each_place(id, [&](const Place &place) {
                unpacker.unpack(place, old + (place.address - node.address));
            });
        }
    }
    for (const Slot &slot : slots) {
        if (slot.ragged && slot.elements.count > 0) {
            unpacker.check_table(slot, before.of(slot.elements.data));
        }
    }
    unpacker.finish();
}

void Image::unpack(const std::vector<Place> &places, const char *before) {
    Unpacker unpacker(*this);
    for (const Place &place : places) {
        unpacker.unpack(place, before);
        before += place.type().size_bytes;
    }
    unpacker.finish();
}
