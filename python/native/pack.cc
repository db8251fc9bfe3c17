// Makes an image from Python objects, and checks them.
#include "aliases.h"

#include <algorithm>

namespace {

// Whether a struct has pointers that may lead back to a struct of its own type.
bool is_linked(const Type &type) {
    std::vector<const Type *> found = {&type};
    for (size_t i = 0; i < found.size(); i++) {
        std::vector<const Type *> next = {found[i]->element};
        for (const Field &field : found[i]->fields) {
            next.push_back(field.type);
        }
        for (const Type *own : next) {
            if (own && type.starts_with(*own)) {
                return true;
            }
            if (own && std::find(found.begin(), found.end(), own) == found.end()) {
                found.push_back(own);
            }
        }
    }
    return false;
}

} // namespace

class Packer {
  public:
    Packer(Image &result, Consumer &user, const Image *earlier)
        : image(result), nodes(result.nodes), consumer(user), previous(earlier) {}

    void pack(const std::vector<Root *> &roots, char *pools_host) {
        image.arena = Arena(previous ? &previous->arena.regions : nullptr);
        for (size_t i = 0; pools_host && i < image.types.pools->fields.size(); i++) {
            image.pools.emplace_back(previous ? &previous->pools[i].regions : nullptr, true);
        }
        reserve(previous ? previous->index.count + 1 : roots.size());
        image.slots.reserve(previous ? previous->slots.size() : 0);
        for (Root *root : roots) {
            add_root(*root);
        }
        for (NodeId id = 0; id < nodes.size(); id++) { // which grows meanwhile
            if (nodes[id].is_borrowed) {
                borrow_array(id, *roots[id]);
            } else if (!has_moved_structs || !is_dead(id)) {
                pack_node(id);
            }
        }
        if (has_moved_structs) {
            follow_moved_structs();
        }
        if (has_mixed_roles) {
            widen_roles();
        }
        if (has_twins) {
            refuse_clash(find_object_clash({{&image}}));
        }
        if (image.has_views) {
            refuse_clash(find_memory_clash({{&image}}));
        }
        list_pools(pools_host);
        image.arena.finish();
        image.set_facts(std::move(foreign), has_read_only);
        image.check_counts(previous);
    }

  private:
    // ---- Nodes ----

    Role role_of(NodeId id) const {
        return static_cast<Role>(nodes[id].role);
    }

    // Matches the object's node if that has the type, or with `takes_longer` if it starts with it.
    // A search passes all the object's other nodes before it fails, so twins cost no search of
    // their own.
    auto matcher(nb::handle value, const Type &type, bool takes_longer) {
        return [this, object = value.ptr(), &type, takes_longer](NodeId id) {
            if (nodes[id].value != object) {
                return false;
            }
            const Type &own = image.type_of(nodes[id]);
            const bool is_match = takes_longer ? own.starts_with(type) : own.in_c == type.in_c;
            has_twins |= !is_match;
            return is_match;
        };
    }

    // Makes room for so many more nodes.
    void reserve(size_t count) {
        if (nodes.size() + count > nodes.capacity()) {
            grow_nodes(nodes.size() + count);
        }
        image.index.reserve(image.index.count + count, nodes.size(),
                            [&](NodeId id) { return nodes[id].value; });
    }

    void grow_nodes(size_t count) {
        if (count >= ObjectIndex::max_nodes) {
            fail(DEVSYM_ERROR_LIMIT, "there are 2^28 structs and lists, or more");
        }
        std::vector<Node> larger;
        larger.reserve(std::min<size_t>(std::max(count, 4 * nodes.size()), ObjectIndex::max_nodes));
        prefer_huge_pages(larger.data(), larger.capacity() * sizeof(Node));
        larger.assign(nodes.begin(), nodes.end());
        nodes.swap(larger);
    }

    // The object's node. If it has none, the next node must be the object's.
    NodeId find_or_announce(nb::handle value, const Type &type, bool takes_longer = false) {
        reserve(1);
        return image.index.find_or_add(value.ptr(), static_cast<NodeId>(nodes.size()),
                                       matcher(value, type, takes_longer));
    }

    NodeId add_node(nb::handle value, char *address, const Place &place) {
        if (nodes.size() == nodes.capacity()) {
            grow_nodes(nodes.size() + 1);
        }
        nodes.push_back({value.inc_ref().ptr(), address, place.node, place.field->id,
                         static_cast<uint32_t>(place.role), false, false, false, false});
        return static_cast<NodeId>(nodes.size() - 1);
    }

    void add_root(Root &root) {
        const Type &type = *root.type, &first = *type.fields[0].type;
        if (!root.host) {
            const bool is_borrowed = root.is_box && first.kind == Kind::inline_array &&
                                     !first.element->dtype.is_none() &&
                                     !is_sequence(root.value.attr("value"));
            root.memory = is_borrowed ? Region() : Region(type.size_bytes, type.alignment);
            root.host = root.memory.bytes.get();
        }
        if (root.memory.bytes) {
            std::memset(root.host, 0, type.size_bytes);
            image.root_regions.push_back(root.memory);
        }
        add_struct(root.value, type, {no_node, &type.self, root.host, Role::none});
        nodes.back().is_borrowed = !root.memory.bytes;
    }

    // A plain array of any size is the symbol's host struct itself.
    void borrow_array(NodeId id, Root &root) {
        Place place = image.field_in(id, root.type->fields[0]);
        const nb::object value = image.value_at(place);
        try {
            Elements elements = read_elements(value, {*place.type().element});
            if (static_cast<size_t>(elements.count) != place.type().length ||
                (root.host && root.host != elements.data)) {
                throw Refusal{PyExc_ValueError, "was resized; bind it again"};
            }
            place.address = nodes[id].address = root.host = elements.data;
            add_array(place, value, std::move(elements));
        } catch (const Refusal &refusal) {
            image.refuse(place, refusal);
        }
    }

    char *allocate(const Place &place, const void *source, const Type &type, size_t count,
                   size_t header_bytes) {
        const size_t size_bytes = count * type.size_bytes;
        if (!type.holds_scratch && place.role != Role::output && !place.field->has_capacity) {
            return image.arena.allocate(size_bytes, type.alignment, header_bytes);
        }
        const Key key = {source, &type};
        const size_t lead_bytes = header_bytes ? std::max(header_bytes, type.alignment) : 0;
        Region &region = image.kept[key];
        if (previous) {
            const auto old = previous->kept.find(key);
            if (old != previous->kept.end() && old->second.used_bytes == lead_bytes + size_bytes) {
                region = old->second;
            }
        }
        if (!region.bytes) {
            region = Region(lead_bytes + size_bytes, type.alignment);
        }
        std::memset(region.bytes.get(), 0, region.used_bytes);
        return region.bytes.get() + lead_bytes;
    }

    void pack_node(NodeId id) {
        image.prefetch_ahead(id);
        if (!image.is_list(nodes[id])) {
            if (PyTypeObject *cls = Py_TYPE(nodes[id].value); cls != last_class) {
                last_class = cls;
                image.has_views |= PyType_IsSubtype(cls, &PyVoidArrType_Type) != 0;
            }
            return image.each_place(id, [&](const Place &place) { pack_place(place); });
        }
        if (image.type_of(nodes[id]).kind == Kind::structure) {
            reserve(image.length_of(nodes[id]));
        }
        size_t position = 0;
        image.each_place(id, [&](const Place &place) {
            prefetch_item(nodes[id].value, position++);
            pack_place(place);
        });
    }

    // Numbers and children are all that a large tree has, so they are kept apart from the rest.
    [[gnu::always_inline]] inline void pack_place(const Place &place) {
        const Kind kind = place.type().kind;
        if (kind == Kind::scratch) {
            return;
        }
        try {
            const nb::object value = image.value_at(place);
            if (kind == Kind::number) {
                store_number(value, place.type(), place.address);
            } else if (kind == Kind::child) {
                pack_child(place, value);
            } else {
                pack_other(place, value);
            }
        } catch (const Refusal &refusal) {
            image.refuse(place, refusal);
        }
    }

    // Reading many small arrays is bound by cache misses: one for the object, and then one for its
    // shape. GCC drops the call unless it is inlined.
    [[gnu::always_inline]] static inline void prefetch_item(PyObject *list, size_t position) {
        constexpr size_t distance = 8;
        if (position + 2 * distance >= static_cast<size_t>(PyList_GET_SIZE(list))) {
            return;
        }
        const char *later =
            reinterpret_cast<char *>(PyList_GET_ITEM(list, position + 2 * distance));
        __builtin_prefetch(later);
        __builtin_prefetch(later + offsetof(PyArrayObject_fields, flags));
        PyObject *sooner = PyList_GET_ITEM(list, position + distance);
        if (PyArray_CheckExact(sooner)) {
            __builtin_prefetch(PyArray_DIMS(reinterpret_cast<PyArrayObject *>(sooner)));
        }
    }

    void pack_other(const Place &place, const nb::object &value) {
        const Type &type = place.type();
        if (type.is_value) {
            store_value(value, type, place.address, place.role == Role::input);
            image.has_views |= type.has_memory();
            return;
        }
        switch (type.kind) {
        case Kind::structure:
            return add_struct(value, type, place);
        case Kind::inline_array:
            return pack_inline_list(place, value);
        case Kind::string:
            return pack_string(place, value);
        case Kind::address:
            return pack_address(place, value);
        case Kind::growable: // filled once its capacity is known
            image.has_growables = true;
            add_slot(place, value, {});
            return;
        default:
            return pack_array(place, value);
        }
    }

    // ---- Structs ----

    // A struct lies in one place, since a download could not put two results into one object. One
    // that a pointer reached first moves into the list or struct that holds it.
    void add_struct(nb::handle value, const Type &type, const Place &place) {
        if (value.is_none() && place.node != no_node) {
            refuse_type(value, "a " + text_of(type.cls.attr("__name__")));
        }
        const NodeId known = find_or_announce(value, type);
        const NodeId id = add_node(value, place.address, place);
        if (known != no_node) {
            choose_between(known, id);
        }
        if (has_twins) {
            absorb_bases(id);
        }
    }

    // Decides which of an object's two nodes of one type the pointers get. `id` is embedded.
    void choose_between(NodeId known, NodeId id) {
        const nb::handle value = nodes[id].value;
        has_twins |= !is_child(known);
        move_into(known, id);
        if (is_dead(known) || (is_in_input_member(known) && role_of(id) != Role::input)) {
            image.index.set(value.ptr(), id, [&](NodeId other) { return other == known; });
        } else if (!is_in_input_member(id) &&
                   (role_of(id) != Role::input || role_of(known) != Role::input)) {
            fail(PyExc_ValueError, image.path_of(id) + " is the same object as " +
                                       image.path_of(known) +
                                       ", but a struct lies in one place; copy it");
        }
    }

    bool is_child(NodeId id) const {
        return image.field_of(nodes[id]).type->kind == Kind::child;
    }

    // The library never writes to a member that is an input, whatever else points there.
    bool is_in_input_member(NodeId id) const {
        for (; role_of(id) == Role::input && image.is_embedded(nodes[id]); id = nodes[id].parent) {
            if (image.field_of(nodes[id]).role == Role::input) {
                return true;
            }
        }
        return false;
    }

    [[noreturn]] void refuse_input_member(const std::string &pointer, NodeId member) const {
        fail(PyExc_ValueError,
             pointer + " points to " + image.path_of(member) +
                 ", which is an input, so what kernels write through it would be lost; copy the "
                 "object, or give both fields the same role");
    }

    // If `known` is only pointed to, `id` takes its place. But a child that comes back stays apart
    // from an input member. Kernels compare the addresses of linked structs, as when a list ends at
    // its head, so those cannot have two copies.
    void move_into(NodeId known, NodeId id) {
        if (!is_child(known) || nodes[known].is_dead) {
            return;
        }
        if (role_of(known) == Role::input || !is_in_input_member(id)) {
            nodes[known].is_dead = has_moved_structs = true;
            has_mixed_roles |= role_of(known) != role_of(id);
        } else if (is_linked(image.type_of(nodes[id]))) {
            refuse_input_member(image.path_of(known), id);
        }
    }

    // Children that are the same object, under a struct that this one starts with, move into it.
    void absorb_bases(NodeId id) {
        const Type &type = image.type_of(nodes[id]);
        image.index.find(nodes[id].value, [&](NodeId other) {
            if (other != id && nodes[other].value == nodes[id].value &&
                type.starts_with(image.type_of(nodes[other]))) {
                move_into(other, id);
            }
            return false;
        });
    }

    // A pointer that may not share the input member that it found looks for another node.
    NodeId find_or_announce_result(const Place &place, nb::handle value, NodeId member) {
        if (is_linked(image.type_of(nodes[member]))) {
            refuse_input_member(image.path_of(place), member);
        }
        has_twins = true;
        const auto matches = matcher(value, *place.type().element, true);
        return image.index.find_or_add(
            value.ptr(), static_cast<NodeId>(nodes.size()),
            [&](NodeId id) { return matches(id) && !is_in_input_member(id); });
    }

    void pack_child(const Place &place, nb::handle value) {
        if (value.is_none()) {
            return;
        }
        const Type &type = *place.type().element;
        NodeId id = find_or_announce(value, type, true);
        if (id != no_node && role_of(id) != place.role) {
            has_mixed_roles = true;
            id = is_in_input_member(id) ? find_or_announce_result(place, value, id) : id;
        }
        if (id == no_node) {
            const bool is_pooled = type.pool >= 0 && place.role != Role::output;
            char *address = is_pooled
                                ? image.pools[type.pool + (place.role == Role::input)].allocate(
                                      type.size_bytes, type.alignment, 0)
                                : allocate(place, value.ptr(), type, 1, 0);
            id = add_node(value, address, place);
            if (has_twins) {
                absorb_bases(id);
            }
        }
        store(place.address, nodes[id].address);
    }

    // Each field of that struct is an array with an array for each region of a pool.
    void list_pools(char *host) {
        for (size_t i = 0; i < image.pools.size(); i++) {
            const Field &field = image.types.pools->fields[i];
            const Type &row = *field.type->element;
            const Regions &regions = image.pools[i].regions;
            char *rows = regions.empty() ? nullptr
                                         : image.arena.allocate(regions.size() * row.size_bytes,
                                                                row.alignment, 1);
            point({no_node, &field, host + field.offset, Role::none}, rows,
                  static_cast<int64_t>(regions.size()));
            for (const Region &region : regions) {
                point({no_node, &field.type->item, rows, Role::none}, region.bytes.get(),
                      static_cast<int64_t>(region.used_bytes / row.element->size_bytes));
                rows += row.size_bytes;
            }
            image.pools[i].finish();
        }
    }

    bool is_dead(NodeId id) const {
        while (!nodes[id].is_dead && image.is_embedded(nodes[id])) {
            id = nodes[id].parent;
        }
        return nodes[id].is_dead;
    }

    // The node that takes the place of a dead one. It is an input member only if no other will do.
    NodeId successor_of(const Node &node) {
        const auto matches = matcher(node.value, image.type_of(node), true);
        const NodeId id = image.index.find(node.value, [&](NodeId other) {
            return matches(other) && !is_dead(other) && !is_in_input_member(other);
        });
        return id != no_node ? id : image.index.find(node.value, [&](NodeId other) {
            return matches(other) && !is_dead(other);
        });
    }

    void follow_moved_structs() {
        // A struct and its first member have one address, before and after.
        std::unordered_map<const char *, char *> moves;
        for (NodeId id = 0; id < nodes.size(); id++) {
            Node &node = nodes[id];
            node.is_dead = is_dead(id);
            if (node.is_dead && !image.is_list(node)) {
                if (const NodeId successor = successor_of(node); successor != no_node) {
                    moves.try_emplace(node.address, nodes[successor].address);
                    has_mixed_roles |= role_of(successor) != role_of(id);
                }
                if (const Type &type = image.type_of(node); type.pool >= 0) {
                    std::memset(node.address, 0, type.size_bytes); // the library still sees it
                }
            }
        }
        for (NodeId id = 0; id < nodes.size(); id++) {
            if (nodes[id].is_dead || nodes[id].is_borrowed) {
                continue;
            }
            image.each_place(id, [&](const Place &place) {
                const auto move = place.type().kind == Kind::child
                                      ? moves.find(load<char *>(place.address))
                                      : moves.end();
                if (move != moves.end()) {
                    store(place.address, move->second);
                }
            });
        }
    }

    // A node has the role of the first place that reached it. But the library brings it back, with
    // all below it, if any place asks for that.
    void widen_roles() {
        std::vector<NodeId> widened;
        const auto widen_behind = [&](const Place &place) {
            const NodeId next = place.role == Role::input ? no_node : image.node_behind(place);
            if (next == no_node || !is_wider(place.role, role_of(next))) {
                return;
            }
            if (is_in_input_member(next)) {
                refuse_input_member(image.path_of(place), next);
            }
            nodes[next].role = static_cast<uint32_t>(place.role);
            widened.push_back(next);
        };
        for (NodeId id = 0; id < nodes.size(); id++) {
            if (!nodes[id].is_dead && role_of(id) != Role::input) {
                image.each_place(id, widen_behind);
            }
        }
        while (!widened.empty()) {
            const NodeId id = widened.back();
            widened.pop_back();
            image.each_place(id, widen_behind);
        }
    }

    // ---- Lists ----

    // A list that only the image has, which downloads can change.
    static nb::object private_list(nb::handle value) {
        return is_sequence(value) ? take(PySequence_List(value.ptr()))
                                  : convert_with("items_of", value);
    }

    void pack_inline_list(const Place &place, const nb::object &value) {
        const nb::object list = private_list(value);
        const size_t length = PyList_GET_SIZE(list.ptr());
        if (length != place.type().length) {
            throw Refusal{PyExc_ValueError, "has " + std::to_string(length) + " elements, not " +
                                                std::to_string(place.type().length)};
        }
        add_slot(place, value, {}).list = add_node(list, place.address, place);
        nodes.back().is_private = true;
    }

    NodeId add_list(const Place &place, const void *source, nb::handle list) {
        const size_t length = PyList_GET_SIZE(list.ptr());
        if (length > UINT32_MAX) {
            throw Refusal{PyExc_ValueError, "is a list of 2^32 items or more"};
        }
        char *address = allocate(place, source, *place.type().element, length, sizeof(ListHeader));
        const NodeId id = add_node(list, address, place);
        store(address - sizeof(ListHeader), ListHeader{id, static_cast<uint32_t>(length)});
        return id;
    }

    // A role that is inherited through a pointer may yet be widened.
    bool is_surely_input(const Place &place) const {
        const Field *field = place.field;
        for (NodeId id = place.node; !field->name && nodes[id].is_private; id = nodes[id].parent) {
            field = &image.field_of(nodes[id]);
        }
        return field->role == Role::input;
    }

    void pack_list(const Place &place, const nb::object &value) {
        const Type &element = *place.type().element;
        NodeId id = no_node;
        if (PyList_Check(value.ptr())) {
            id = find_or_announce(value, element);
            if (id == no_node) {
                id = add_list(place, value.ptr(), value);
            }
        } else {
            // Python makes equal tuples one object at will, as for a default. So each field has its
            // own, unless no result can come back or the tuple has structs, which lie in one place.
            const bool is_own = (PyTuple_Check(value.ptr()) || PyRange_Check(value.ptr())) &&
                                !is_surely_input(place) && element.kind != Kind::structure;
            const void *source = is_own ? static_cast<void *>(place.address) : value.ptr();
            const auto [entry, is_new] = private_lists.try_emplace({source, &element});
            if (is_new) {
                entry->second = add_list(place, source, private_list(value));
                nodes.back().is_private = true;
            }
            add_slot(place, value, {}).list = id = entry->second;
        }
        has_mixed_roles |= role_of(id) != place.role;
        point(place, nodes[id].address, static_cast<int64_t>(image.length_of(nodes[id])));
    }

    // ---- Arrays and strings ----

    static void point(const Place &place, const char *pointer, int64_t count) {
        store(place.address, pointer);
        if (place.type().kind == Kind::array) {
            store(place.address + count_offset, count);
        }
    }

    Slot &add_slot(const Place &place, const nb::object &value, Elements &&elements) {
        return image.slots.emplace_back(Slot{value, place.address, place.node, no_node,
                                             &place.type(), std::move(elements), nullptr});
    }

    void note_memory(const Place &place, const nb::object &value, const Elements &elements) {
        if (elements.is_on_device) {
            image.tensors.emplace_back(elements.keeper.is_valid() ? elements.keeper : value,
                                       reinterpret_cast<uint64_t>(elements.data));
        } else if (elements.is_read_only && elements.count > 0) {
            if (place.role == Role::output) {
                throw Refusal{PyExc_ValueError, "is an output, but is read-only"};
            }
            has_read_only = true;
        }
    }

    void add_array(const Place &place, const nb::object &value, Elements &&elements) {
        note_memory(place, value, elements);
        if (elements.is_on_device) {
            foreign.push_back(reinterpret_cast<uint64_t>(elements.data));
        }
        add_slot(place, value, std::move(elements));
    }

    // The device gets the string's own UTF-8 form, as an input.
    void pack_string(const Place &place, const nb::object &value) {
        Elements text;
        if (!value.is_none()) {
            if (!PyUnicode_Check(value.ptr())) {
                refuse_type(value, "a str or None");
            }
            Py_ssize_t size_bytes = 0;
            text.data = const_cast<char *>(PyUnicode_AsUTF8AndSize(value.ptr(), &size_bytes));
            if (!text.data || std::strlen(text.data) != static_cast<size_t>(size_bytes)) {
                PyErr_Clear();
                throw Refusal{PyExc_ValueError, "has a zero character or a lone surrogate"};
            }
        }
        store(place.address, text.data);
        add_slot(place, value, std::move(text));
    }

    void pack_address(const Place &place, const nb::object &value) {
        Elements elements;
        if (PyLong_Check(value.ptr()) || PyArray_IsScalar(value.ptr(), Integer)) {
            const uint64_t address =
                PyLong_AsUnsignedLongLong(take(PyNumber_Index(value.ptr())).ptr());
            if (PyErr_Occurred()) {
                PyErr_Clear();
                throw Refusal{PyExc_ValueError, "is no address"};
            }
            elements.data = reinterpret_cast<char *>(address);
            if (!PyLong_CheckExact(value.ptr())) { // such as the `pointer` of another symbol
                image.tensors.emplace_back(value, address);
            }
        } else if (!value.is_none()) {
            elements = read_elements(value, {*place.type().element, &consumer, false, true});
            if (!elements.is_on_device && elements.count > 0) {
                throw Refusal{PyExc_TypeError,
                              "is on the host, so its field needs devsym.field(count=...)"};
            }
            elements.data = elements.count > 0 ? elements.data : nullptr;
        }
        store(place.address, elements.data);
        add_array(place, value, std::move(elements));
    }

    void pack_elements(const Place &place, const nb::object &value) {
        const Type &type = place.type();
        // Kernels that know an array's shape expect C's order.
        const Field &counter = place.field->name ? *place.field : image.field_of(nodes[place.node]);
        int64_t shape[max_rank] = {};
        Elements elements;
        if (!value.is_none()) {
            elements =
                read_elements(value, {*type.element, &consumer, place.role == Role::input,
                                      !type.rank && !counter.implies_shape, type.rank, shape});
        }
        point(place, elements.data, elements.count);
        if (type.rank) {
            std::memcpy(place.address + shape_offset, shape, type.rank * sizeof *shape);
        }
        add_array(place, value, std::move(elements));
    }

    // Returns false if `value` is no 2-D array or Arrow column.
    bool pack_ragged(const Place &place, const nb::object &value) {
        const Type &row = *place.type().element;
        std::unique_ptr<Ragged> ragged =
            read_ragged(value, {*row.element, &consumer, place.role == Role::input});
        if (!ragged) {
            return false;
        }
        Elements table;
        table.count = ragged->row_count;
        char *next = table.data =
            image.arena.allocate(table.count * row.size_bytes, row.alignment, 1);
        const bool has_counts = row.kind == Kind::array;
        int64_t signs = 0;
        ragged->each_row(row.element->size_bytes,
                         [&](const RowRun &run, char *data, int64_t count) {
                             store(next, data);
                             if (has_counts) {
                                 store(next + count_offset, count);
                             }
                             if (run.values.is_on_device) {
                                 foreign.push_back(reinterpret_cast<uint64_t>(data));
                             }
                             next += row.size_bytes;
                             signs |= count;
                         });
        if (signs < 0) {
            throw Refusal{PyExc_ValueError, "has offsets that fall"};
        }
        for (const RowRun &run : ragged->runs) {
            note_memory(place, value, run.values);
        }
        point(place, table.data, table.count);
        add_slot(place, value, std::move(table)).ragged = std::move(ragged);
        return true;
    }

    void pack_array(const Place &place, const nb::object &value) {
        const Type &type = place.type(), &element = *type.element;
        const bool is_list = is_sequence(value);
        // No ndarray holds an enum's members, so their results come back in a list.
        const bool takes_list =
            type.is_list || (!element.encode.is_none() && place.role != Role::input);
        if (type.rank || (element.is_scalar() && !(takes_list && is_list))) {
            return pack_elements(place, value);
        }
        if (value.is_none() || (is_list && PySequence_Fast_GET_SIZE(value.ptr()) == 0)) {
            return;
        }
        if (!is_list && !element.dtype.is_none() && nb::bool_(convert_with("has_records", value))) {
            return pack_elements(place, value);
        }
        const bool has_flat_rows = (element.kind == Kind::array || element.kind == Kind::pointer) &&
                                   !element.rank && element.element->is_scalar();
        if (is_list || !has_flat_rows || !pack_ragged(place, value)) {
            pack_list(place, value);
        }
    }

    Image &image;
    std::vector<Node> &nodes;
    Consumer &consumer;
    const Image *previous;
    std::vector<uint64_t> foreign;
    bool has_moved_structs = false, has_read_only = false;
    bool has_twins = false;       // some object may have two nodes
    bool has_mixed_roles = false; // some node is reached under two roles
    const PyTypeObject *last_class = nullptr;
    std::unordered_map<Key, NodeId, KeyHash> private_lists; // by their sources
};

void Image::pack(const std::vector<Root *> &roots, char *pools_host, Consumer &consumer,
                 const Image *previous) {
    Packer(*this, consumer, previous).pack(roots, pools_host);
}
