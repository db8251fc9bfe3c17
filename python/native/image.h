// The C structs that stand for a Python object between two uploads: what the library sees as the
// symbol's host side. Arrays are not copied; the structs point into them.
//
// A block is the memory of the root, of a struct that a pointer reaches, or of a list's elements.
// A slot ties one place in a block to the Python object that it was made from. Numbers have no slot
// of their own, and belong to that of their struct. Slots are in breadth-first order, so they are
// also the work queue, and no depth of nesting can overflow the stack.
#ifndef DEVSYM_PYTHON_IMAGE_H
#define DEVSYM_PYTHON_IMAGE_H

#include "values.h"

#include <deque>

// An object or an address, with the type that it has there.
using Key = std::pair<const void *, const Type *>;

struct KeyHash {
    size_t operator()(const Key &key) const {
        return std::hash<const void *>()(key.first) ^ std::hash<const void *>()(key.second) << 1;
    }
};

// A block's bytes, with room for a saved copy. The next image takes them over if it has the same
// object, so that the library sees the same shape and keeps its device addresses.
class Memory {
  public:
    Memory(size_t size, size_t alignment);
    Memory(const Memory &) = delete;
    Memory &operator=(const Memory &) = delete;
    ~Memory() {
        std::free(bytes);
    }
    void save() const {
        std::memcpy(bytes + size_bytes, bytes, size_bytes);
    }
    void restore() const {
        std::memcpy(bytes, bytes + size_bytes, size_bytes);
    }
    bool has_changed(const char *address, size_t size) const {
        return std::memcmp(address, address + size_bytes, size) != 0;
    }

    size_t size_bytes;
    char *bytes;
};

struct Block {
    std::shared_ptr<Memory> memory;
    const Type *element;
    nb::object source;  // the struct, list or tuple that it was made from
    nb::object items;   // the list that downloads update; invalid for a struct
    int64_t count;      // of elements
    bool is_superseded; // its struct turned out to lie inside another block
};

struct Slot {
    const Type *type;
    char *address;
    Block *block;
    const Slot *parent;
    nb::handle container; // a struct, or a list
    const Field *field;   // NULL in a list
    int64_t index;
    nb::object value;
    Role role;
    // What the C struct holds for `value`.
    char *pointer;
    int64_t count;
    Block *list; // what it points to, if that was made from a list
};

// Something that a pointer points to the start of, and that a kernel may move it to.
struct Target {
    const Slot *slot;
    nb::object value;
    Elements elements;
    Block *list;
};

// The target itself, or a flat view of its start.
nb::object first_elements(const Target &target, const Type &element, int64_t count);

class Image {
  public:
    // `root` is a struct, or else the one field of `box`. `previous` may be NULL. Its memory is
    // overwritten, until undo() or a failure.
    Image(const Type &type, nb::handle root, bool is_box, Consumer consumer, const Image *previous);
    void undo() const;

    // Before a download: takes in the numbers as they are now, and refuses any other change.
    void refresh();
    // After it: gives the objects what the download changed.
    void unpack();

    // Fresh objects for a struct of the root's type. `keeper` owns its memory.
    nb::object read_copy(const char *copy, nb::handle keeper) const;

    // What keeps the device tensors alive that `next` does not have.
    void list_dropped(const Image &next, std::vector<nb::object> &keepers) const;

    const Type &root_type;
    char *host = nullptr;
    devsym__built_context context = {};

  private:
    friend class Packer;
    friend class CopyReader;

    std::string path_of(const Slot &slot) const;
    [[noreturn]] void refuse(const Slot &slot, const Field *field, const Refusal &refusal) const;
    void store_numbers(const Slot &slot) const;
    void require_unchanged(const Target &target) const;
    const Target *find_target(const Slot &slot, char *pointer, int64_t count);
    bool follow_pointer(Slot &slot);

    bool is_box;
    std::deque<Block> blocks;
    std::deque<Slot> slots;
    std::deque<Target> targets;
    std::unordered_map<Key, Block *, KeyHash> lists, children;
    std::vector<std::shared_ptr<Memory>> reused;
    std::vector<uint64_t> foreign, inputs;
    // Filled when a kernel first moves a pointer.
    std::unordered_multimap<Key, const Target *, KeyHash> targets_by_address;
    std::unordered_map<Key, nb::object, KeyHash> structs_by_address;
};

#endif
