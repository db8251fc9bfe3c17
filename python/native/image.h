// The C structs that stand for some Python objects between two uploads: what the library sees as
// their symbols' host side. Arrays are not copied; the structs point into them.
//
// A node ties a struct or a list to its bytes. A place is one field or element of a node. A slot
// remembers the array or string that a place was made from. Numbers, and pointers to other nodes,
// need no slot, which keeps the image of a large tree small.
//
// The children of a tree or a list lie side by side in a pool, which a further symbol describes as
// an array. The library then keeps 16 bytes for each pointer, and not 80.
//
// An object has one node that comes back, which all pointers share: a pointer to a base struct
// points into the node of a subclass. An object that would need two is refused; see aliases.h.
//
// Nodes are in breadth-first order, so they are also the work queue, and no depth of nesting can
// overflow the stack. Slots are in the order of their places.
#ifndef DEVSYM_PYTHON_IMAGE_H
#define DEVSYM_PYTHON_IMAGE_H

#include "index.h"
#include "memory.h"
#include "ragged.h"
#include "values.h"

struct Node {
    PyObject *value; // owned; for a list node, a list
    char *address;
    NodeId parent;
    uint32_t field_id : 26; // of the parent's place that leads here
    uint32_t role : 2;
    // Its struct turned out to lie inside another node, or is a root that has a newer image.
    uint32_t is_dead : 1;
    uint32_t is_borrowed : 1; // a root whose bytes are those of its one field's ndarray
    uint32_t is_private : 1;  // a list that the image made from a tuple or another sequence
    // A list whose field was seen to give an equal copy, so that a result must go to the setter.
    uint32_t is_copied : 1;
};

// What lies before the elements of a list that a pointer points to.
struct ListHeader {
    NodeId node;
    uint32_t length;
};

struct Place {
    NodeId node;
    const Field *field;
    char *address;
    Role role;

    const Type &type() const {
        return *field->type;
    }
};

struct Slot {
    nb::object source;
    char *address;
    NodeId node;
    NodeId list; // if `source` was made into a private one
    const Type *type;
    Elements elements;              // what the place was pointed to
    std::unique_ptr<Ragged> ragged; // if those are a table of rows

    // The source's own elements, or for an Arrow column its first chunk's.
    const Elements &memory() const {
        return ragged && !ragged->runs.empty() ? ragged->runs[0].values : elements;
    }
    bool is_export() const {
        return memory().is_export() || (ragged && ragged->runs.empty());
    }
};

// A symbol's host side, which outlives its images.
struct Root {
    const Type *type;
    nb::handle value;
    bool is_box;
    Region memory;        // empty if it is borrowed
    char *host = nullptr; // set by the first image
};

// An object or an address, with the type that it has there.
using Key = std::pair<const void *, const Type *>;

struct KeyHash {
    size_t operator()(const Key &key) const {
        return std::hash<const void *>()(key.first) ^ std::hash<const void *>()(key.second) << 1;
    }
};

// What the library must know of single arrays. See devsym__built_context.
struct Facts {
    std::vector<uint64_t> foreign, read_only;

    devsym__built_context context() const {
        return {foreign.data(), foreign.size(), read_only.data(), read_only.size() / 2};
    }
};

class Image {
  public:
    Image(const Types &all_types, int ordinal) : types(all_types), device(ordinal) {}
    Image(const Image &) = delete;
    Image &operator=(const Image &) = delete;
    ~Image();
    int traverse(visitproc visit, void *arg) const;

    // ---- pack.cc ----
    // Root i becomes node i. It overwrites the roots' memory and that of `previous`, if any, and
    // fills the struct at `pools_host` if the types have pools.
    void pack(const std::vector<Root *> &roots, char *pools_host, Consumer &consumer,
              const Image *previous);

    // ---- facts.cc ----
    void set_facts(std::vector<uint64_t> foreign, bool has_read_only);

    // ---- counts.cc ----
    void check_counts(const Image *previous);
    // Copies a growable's value into its room.
    void fill_growable(const Place &place, nb::handle value);
    // How many elements a place's pointer has by the C struct's own account.
    int64_t count_at(const Place &place) const;
    int64_t count_of_row(const Place &field, int64_t row) const;
    // The struct's field whose expression counts a pointer, and the pointer's row in it or -1.
    std::pair<Place, int64_t> counter_of(const Place &place) const;

    // ---- refresh.cc ----
    // Before a download: takes in the numbers as they are now, and refuses any other change. With
    // no roots, it does so for all. With some, it returns which nodes they reach.
    std::vector<bool> refresh(const std::vector<NodeId> &roots);
    // The same for one place. Only an upload minds that an input was replaced.
    void refresh(const Place &place, bool is_upload);
    // Before an upload of an input Array alone: gives it back what kernels have used up.
    void refill_input(const Place &place) const;
    // Refuses once a download has brought a pointer that no object could take.
    void require_in_step() const;
    // Whether the structs point to memory that an array has given up.
    bool is_dangling() const;

    // ---- unpack.cc ----
    // After a download: gives the objects what it changed. What an object cannot take is reported
    // once all else is done.
    void unpack(Saved &before, const std::vector<bool> &is_included);
    void unpack(const std::vector<Place> &places, const char *before);
    // The slot whose memory a place points to, if any.
    const Slot *target_of(const Place &place);

    // ---- copy.cc ----
    // A fresh object for C data that the library has checked. `keeper` owns its memory, unless that
    // is to be copied.
    nb::object read_copy(const Type &type, const char *address, nb::handle keeper) const;

    // ---- image.cc ----
    const Field &field_of(const Node &node) const {
        return *types.fields[node.field_id];
    }
    bool is_list(const Node &node) const {
        const Kind kind = field_of(node).type->kind;
        return kind != Kind::structure && kind != Kind::child;
    }
    // Whether its bytes are part of its parent's.
    bool is_embedded(const Node &node) const {
        const Kind kind = field_of(node).type->kind;
        return node.parent != no_node && (kind == Kind::structure || kind == Kind::inline_array);
    }
    // The struct, or the list's element.
    const Type &type_of(const Node &node) const {
        const Type &type = *field_of(node).type;
        return type.kind == Kind::structure ? type : *type.element;
    }
    // 1 for a struct.
    size_t length_of(const Node &node) const;
    Place item_of(NodeId list, size_t index) const;
    size_t position_of(const Place &item) const; // in its list
    Place field_in(NodeId node, const Field &field) const;
    template <class Use> void each_place(NodeId id, const Use &use) const;
    // Call this before reading node `id`, when reading them all in order.
    void prefetch_ahead(NodeId id) const;

    // The Python object that a place has now.
    nb::object value_at(const Place &place) const {
        if (!place.field->name) {
            return item_at(place);
        }
        nb::object value = try_field(nodes[place.node].value, *place.field);
        if (!value.is_valid()) {
            refuse_missing(place);
        }
        return value;
    }
    const Slot *slot_at(const Place &place) const;
    // The struct or list that a place holds or points to, or no_node.
    NodeId node_behind(const Place &place) const;
    NodeId list_behind(const Place &place) const;
    // The node that a struct has at `address`, or no_node. Of several copies, it knows one.
    NodeId find(nb::handle value, const Type &type, const char *address) const {
        return index.find(value.ptr(), [&](NodeId id) {
            const Node &node = nodes[id];
            return node.value == value.ptr() && node.address == address &&
                   type_of(node).starts_with(type);
        });
    }
    // The node of the struct, or of the list of such elements, that starts at `address`.
    NodeId node_at(const char *address, const Type &type, bool is_a_list) const;

    Regions regions() const;
    bool has_pooled_structs() const {
        return std::any_of(pools.begin(), pools.end(),
                           [](const Arena &pool) { return !pool.regions.empty(); });
    }
    // For a symbol that is closed, or has another image now.
    void forget_root(NodeId root);
    // What owns the device tensor that starts at `pointer`, with its count; or an invalid object.
    std::pair<nb::object, int64_t> tensor_at(const char *pointer, bool wants_keeper) const;

    // As Python spells it, such as "cells[3].weights".
    std::string path_of(const Place &place) const;
    std::string path_of(NodeId id) const;
    [[noreturn]] void refuse(const Place &place, const Refusal &refusal) const;

    const Types &types;
    int device;
    std::vector<Node> nodes;
    std::vector<Slot> slots;
    std::shared_ptr<const Facts> facts;
    // What keeps each device address valid that the structs hold, until the symbols take it over.
    std::vector<std::pair<nb::object, uint64_t>> tensors;
    std::vector<std::string> root_names; // for paths, if there are several
    bool has_views = false;  // inline arrays or records, whose memory other fields may have too
    size_t symbol_count = 0; // that have this image

  private:
    friend class Packer;
    friend class Unpacker;

    // What a download gave a place whose pointer or count a kernel changed.
    struct Assignment {
        nb::object value;
        NodeId list;
    };

    bool holds_list(const Place &place, nb::handle value, NodeId list);
    bool holds_pointer(const Place &place, nb::handle value, bool is_upload);
    bool has_its_memory(const Slot &slot, nb::handle value) const;
    Place place_of(NodeId id) const;
    nb::object item_at(const Place &place) const;
    [[noreturn]] void refuse_missing(const Place &place) const;

    Arena arena;
    std::vector<Arena> pools; // one for each field of Types::pools
    Regions root_regions;
    // The library keeps scratch and outputs by their host address, so those follow their objects.
    std::unordered_map<Key, Region, KeyHash> kept;
    ObjectIndex index;
    mutable size_t slot_hint = 0;
    bool has_growables = false, is_unpacking = false;

    std::unordered_map<const char *, Assignment> assigned;
    // Set once the objects no longer match the structs, until the next upload.
    std::string divergence;
    // Filled when first needed.
    std::unordered_multimap<Key, const Slot *, KeyHash> slots_by_target;
    mutable std::unordered_multimap<const char *, NodeId> nodes_by_address;
    mutable std::unordered_map<const char *, std::pair<const Slot *, int64_t>> tensors_by_address;
};

template <class Use> void Image::each_place(NodeId id, const Use &use) const {
    const Node node = nodes[id]; // a copy, since `use` may add nodes
    const auto role = static_cast<Role>(node.role);
    const Type &own = *field_of(node).type;
    if (!is_list(node)) {
        for (const Field &field : type_of(node).fields) {
            use(Place{id, &field, node.address + field.offset, role_below(role, field.role)});
        }
        return;
    }
    const size_t size_bytes = own.element->size_bytes;
    for (size_t i = 0, length = length_of(node); i < length; i++) {
        use(Place{id, &own.item, node.address + i * size_bytes, role});
    }
}

// Whether a sequence is the first `count` items of a list. Equal numbers or strings count as the
// same item, since a column or a property makes new ones each time.
bool is_prefix(nb::handle sequence, nb::handle list, int64_t count);

// For the array at `address`: `source` itself, or a view of its start with that count and shape.
nb::object first_elements(nb::handle source, const Elements &whole, const Type &type,
                          const char *address);

#endif
