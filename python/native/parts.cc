// Moves some fields of a symbol, with all that lies below them, as ranges of the library's. The
// cost does not grow with the rest of the symbol.
//
// A range goes where the last whole transfer put it. So each pointer on the way is first checked on
// both sides, and nothing moves unless all are as they were.
#include "symbol.h"

#include <algorithm>
#include <deque>
#include <utility>

DeviceReader::DeviceReader(const Symbol &owner) : devsym__reader(), symbol(owner) {
    read = [](const devsym__reader *self, uint64_t address, void *out, size_t size_bytes) -> int {
        const Symbol &own = static_cast<const DeviceReader *>(self)->symbol;
        return devsym__read_at(own.registry(), own.c_name(), address, out, size_bytes);
    };
}

namespace {

struct Part {
    Place top;
    std::vector<NodeId> above; // a pointer back to one of these is not followed
};

// A place on a walk.
struct Stop {
    Place place;
    const Part *part;
    const char *end; // of the structs round it that the device has too
};

using Counts = std::unordered_map<Key, int64_t, KeyHash>; // of a node's items, by its type

// Some places, with the bytes that they had.
struct Log {
    void add(const Place &place) {
        places.push_back(place);
        bytes.insert(bytes.end(), place.address, place.address + place.type().size_bytes);
    }

    // Backwards, in case two parts overlap.
    void undo() const {
        const char *end = bytes.data() + bytes.size();
        for (auto place = places.rbegin(); place != places.rend(); ++place) {
            end -= place->type().size_bytes;
            std::memcpy(place->address, end, place->type().size_bytes);
        }
    }

    std::vector<Place> places;
    std::vector<char> bytes;
};

class PartMover {
  public:
    PartMover(Symbol &moved, bool goes_up)
        : symbol(moved), image(*moved.image), is_upload(goes_up) {}

    void move(nb::handle paths) {
        try {
            for (nb::handle path : paths) {
                parts.push_back(find(path));
            }
            std::vector<Stop> tops;
            tops.reserve(parts.size());
            for (const Part &part : parts) {
                tops.push_back({part.top, &part, part.top.address + part.top.type().size_bytes});
            }
            prepare_below(tops);
            for (const Part &part : parts) {
                move_own_bytes(part.top);
            }
            Counts moved;
            walk(tops, moved, [&](const Stop &stop, const Key &target, int64_t count) {
                if (count > 0 && count > prepared[target]) { // since the call has raised it
                    prepare_below({stop});
                }
                move_target(stop.place, count > 0);
            });
        } catch (...) {
            if (is_upload || !has_moved) {
                unrefreshed.undo();
            } else {
                image.unpack(refreshed.places, refreshed.bytes.data());
            }
            throw;
        }
        if (!is_upload) {
            image.unpack(refreshed.places, refreshed.bytes.data());
        }
    }

  private:
    // ---- Finding ----

    [[noreturn]] void refuse(const Place &place, const std::string &text) const {
        image.refuse(place, {PyExc_ValueError, text});
    }

    Place step_into(NodeId id, nb::handle step) const {
        const Node &node = image.nodes[id];
        if (image.is_list(node) && PyLong_Check(step.ptr())) {
            const auto length = static_cast<int64_t>(image.length_of(node));
            const auto index = nb::cast<int64_t>(step);
            if (index >= -length && index < length) {
                return image.item_of(id, index < 0 ? index + length : index);
            }
        }
        for (size_t i = 0; !image.is_list(node) && i < image.type_of(node).fields.size(); i++) {
            if (const Field &field = image.type_of(node).fields[i]; field.name.equal(step)) {
                return image.field_in(id, field);
            }
        }
        fail(PyExc_ValueError, image.path_of(id) + " has no " +
                                   (PyLong_Check(step.ptr()) ? "item " : "field ") + text_of(step) +
                                   " on the device");
    }

    Part find(nb::handle path) {
        Part part = {step_into(symbol.node, path[0]), {symbol.node}};
        for (size_t i = 1; i < nb::len(path); i++) {
            NodeId next = no_node;
            if (!part.top.type().is_value) {
                image.refresh(part.top, true);
                check_pointer(part.top, part.top.address + sizeof(void *));
                next = image.node_behind(part.top);
            }
            if (next == no_node) {
                refuse(part.top, "is no struct or list, so it moves only as a whole");
            }
            part.above.push_back(next);
            part.top = step_into(next, path[i]);
        }
        if (is_left_out(part.top) || (is_upload && is_unsent(part.top))) {
            refuse(part.top, part.top.type().kind == Kind::scratch ? "is scratch, which never moves"
                             : is_upload ? "is an output, which is never sent"
                                         : "is an input, which never comes back");
        }
        return part;
    }

    bool is_left_out(const Place &place) const {
        return place.type().kind == Kind::scratch || (!is_upload && place.role == Role::input);
    }

    // Memory that holds pointers is sent even below an output.
    static bool is_unsent(const Place &place) {
        const Type &type = place.type();
        return place.role == Role::output &&
               (type.kind == Kind::array || type.kind == Kind::pointer) &&
               !type.element->dtype.is_none();
    }

    // Visits the places from `tops` down, breadth first, each with its target and the number of
    // items there, or 0 if `entered` has them all. An array waits for what its count may lie in.
    // The walk stops at inputs that do not move, but their pointers show if a kernel moved the
    // struct.
    template <class Visit> void walk(const std::vector<Stop> &tops, Counts &entered, Visit visit) {
        std::deque<Stop> queues[3];
        const auto add = [&](const Stop &stop) {
            const Field &field = *stop.place.field;
            if (field.type->kind != Kind::scratch && !(is_upload && is_unsent(stop.place))) {
                queues[field.is_indexed || field.follows_child ? 2 : field.has_count].push_back(
                    stop);
            }
        };
        std::for_each(tops.begin(), tops.end(), add);
        const auto has_any = [](const std::deque<Stop> &own) { return !own.empty(); };
        for (std::deque<Stop> *queue;
             (queue = std::find_if(queues, queues + 3, has_any)) != queues + 3;) {
            const Stop stop = queue->front();
            queue->pop_front();
            const Type &type = stop.place.type(), &own = type.element ? *type.element : type;
            const NodeId next = node_to_enter(stop.place, *stop.part);
            if (next == no_node) {
                visit(stop, Key(), 0);
                continue;
            }
            const Node &node = image.nodes[next];
            const bool is_list = image.is_list(node);
            // A pointer to a base struct does not lead to the fields that a subclass adds.
            const int64_t count = is_list ? std::min(static_cast<int64_t>(image.length_of(node)),
                                                     image.count_at(stop.place))
                                          : static_cast<int64_t>(own.fields.size());
            const Key target = {&node, &own};
            const int64_t done = std::exchange(entered[target], std::max(entered[target], count));
            visit(stop, target, count > done ? count : 0);
            const char *end = type.kind == Kind::structure || type.kind == Kind::inline_array
                                  ? stop.end
                                  : node.address + (is_list ? count : 1) * own.size_bytes;
            for (int64_t i = done; i < count; i++) {
                add({is_list ? image.item_of(next, i)
                             : image.field_in(next, image.type_of(node).fields[i]),
                     stop.part, end});
            }
        }
    }

    NodeId node_to_enter(const Place &place, const Part &part) const {
        const NodeId next =
            place.type().is_value || is_left_out(place) ? no_node : image.node_behind(place);
        return std::find(part.above.begin(), part.above.end(), next) == part.above.end() ? next
                                                                                         : no_node;
    }

    // ---- Checking ----

    uint64_t on_device(const char *host) const {
        void *address = nullptr;
        check(without_gil([&] {
            return devsym_device_pointer(symbol.registry(), symbol.c_name(), host, &address);
        }));
        return reinterpret_cast<uint64_t>(address);
    }

    // Unshared memory has several copies, so only this direction has one answer.
    bool leads_to(uint64_t pointer, const char *host) const {
        uint64_t found = 0;
        check(without_gil(
            [&] { return devsym__host_at(symbol.registry(), symbol.c_name(), pointer, &found); }));
        return found == reinterpret_cast<uint64_t>(host);
    }

    void read_device(const char *host, void *out, size_t size_bytes) const {
        check(without_gil([&] {
            return devsym_read(symbol.registry(), symbol.c_name(), host, out, size_bytes);
        }));
    }

    bool is_foreign(const Place &place) const {
        const std::vector<uint64_t> &foreign = image.facts->foreign;
        return place.type().kind == Kind::address ||
               std::binary_search(foreign.begin(), foreign.end(), load<uint64_t>(place.address));
    }

    // The structs that follow are read with it, since their pointers are checked next.
    uint64_t word_on_device(const char *field, const char *end) {
        constexpr ptrdiff_t most_bytes = 1 << 16;
        if (std::less<>()(field, window_start) ||
            std::less<>()(window_start + window.size(), field + sizeof field)) {
            window.resize(std::min(end - field, most_bytes));
            read_device(window_start = field, window.data(), window.size());
        }
        return load<uint64_t>(window.data() + (field - window_start));
    }

    void check_pointer(const Place &place, const char *end) {
        const Kind kind = place.type().kind;
        if (place.type().is_value || kind == Kind::structure || kind == Kind::inline_array) {
            return;
        }
        const char *host = load<char *>(place.address);
        const bool is_as_it_is = !host || is_foreign(place);
        const bool is_counted = kind != Kind::child && kind != Kind::string;
        if (!is_as_it_is && is_counted && image.count_at(place) <= 0) {
            return;
        }
        const uint64_t pointer = word_on_device(place.address, end);
        if (is_as_it_is ? pointer != reinterpret_cast<uint64_t>(host) : !leads_to(pointer, host)) {
            fail(DEVSYM_ERROR_STATE, image.path_of(place) + " was moved by a kernel, which `only` "
                                                            "cannot follow; download all first");
        }
    }

    void check_count(const Place &place) const {
        const auto [counter, row] = image.counter_of(place);
        const Node &owner = image.nodes[counter.node];
        const uint64_t object = on_device(owner.address);
        const DeviceReader reader(symbol);
        int64_t count = 0, capacity = 0;
        check(without_gil([&, row = row, field = counter.field] {
            return devsym__count_row(image.type_of(owner).built, field->row, row, object,
                                     &symbol.company->context, &reader, &count, &capacity);
        }));
        if (count != image.count_at(place)) {
            fail(DEVSYM_ERROR_STATE, image.path_of(place) + " has " + std::to_string(count) +
                                         " elements on the device now; add the fields of its "
                                         "count to `only`");
        }
    }

    void prepare_below(const std::vector<Stop> &tops) {
        walk(tops, prepared, [&](const Stop &stop, const Key &, int64_t) {
            // An array is met twice if the call raises its count.
            if (stop.place.type().is_value ||
                met.insert({stop.place.address, &stop.place.type()}).second) {
                prepare(stop.place);
            }
            check_pointer(stop.place, stop.end);
        });
    }

    // Keeps what a failure must put back, and what a download is compared with.
    void prepare(const Place &place) {
        const Type &type = place.type();
        const bool has_bytes =
            (type.is_value || (type.kind != Kind::structure && type.kind != Kind::inline_array)) &&
            !image.nodes[place.node].is_borrowed;
        if (has_bytes) {
            unrefreshed.add(place);
        }
        if (is_upload) {
            image.refill_input(place);
        }
        image.refresh(place, is_upload);
        if (!is_upload) {
            return has_bytes ? refreshed.add(place) : void();
        }
        try {
            if (type.kind == Kind::growable) {
                image.fill_growable(place, image.value_at(place));
            } else if (const Slot *slot = type.is_value ? nullptr : image.target_of(place)) {
                convert_again(place, *slot);
            }
        } catch (const Refusal &refusal) {
            image.refuse(place, refusal);
        }
    }

    // The new copy goes into the old one, which the library knows.
    void convert_again(const Place &place, const Slot &slot) const {
        const Elements &old = slot.memory();
        if (!old.is_converted) {
            return;
        }
        const Type &type = place.type();
        const Type &element = slot.ragged ? *type.element->element : *type.element;
        int64_t shape[max_rank] = {};
        const int rank = slot.ragged ? 2 : type.rank;
        const Elements now =
            read_elements(image.value_at(place), {element, nullptr, true, false, rank, shape});
        if (now.count != old.count || (slot.ragged && shape[0] != slot.ragged->row_count) ||
            std::memcmp(shape, place.address + shape_offset, type.rank * sizeof *shape) != 0) {
            fail(DEVSYM_ERROR_SHAPE,
                 image.path_of(place) + " has another shape now; upload without `only`");
        }
        std::copy_n(now.data, now.count * element.size_bytes, old.data);
    }

    // ---- Moving ----

    void move_range(char *host, size_t size_bytes) {
        if (size_bytes > 0) {
            check(without_gil([&] {
                return is_upload ? devsym_upload_range(symbol.registry(), symbol.c_name(), host,
                                                       size_bytes)
                                 : devsym_download_range(symbol.registry(), symbol.c_name(), host,
                                                         size_bytes);
            }));
            has_moved = true;
        }
    }

    // The library passes over the pointers among them.
    void move_own_bytes(const Place &place) {
        const Type &type = place.type();
        if (image.nodes[place.node].is_borrowed) {
            move_elements(place, image.slot_at(place)->elements, place.address, type.size_bytes);
        } else if (type.is_value || type.kind == Kind::structure ||
                   type.kind == Kind::inline_array || type.kind == Kind::array ||
                   type.kind == Kind::growable) {
            move_range(place.address, type.size_bytes);
        }
    }

    void move_elements(const Place &place, const Elements &memory, char *data, size_t size_bytes) {
        if (memory.is_on_device || size_bytes == 0) {
            return;
        }
        if (is_upload || !memory.is_read_only) {
            return move_range(data, size_bytes);
        }
        std::vector<char> bytes(size_bytes);
        read_device(data, bytes.data(), size_bytes);
        if (std::memcmp(bytes.data(), data, size_bytes) != 0) {
            fail(DEVSYM_ERROR_DEVICE_DATA,
                 image.path_of(place) + " has other values on the device, but is read-only; make "
                                        "it writable, or use download_copy()");
        }
    }

    void move_rows(const Place &place, const Slot &slot, int64_t count) {
        const Type &row_type = *place.type().element;
        const size_t element_bytes = row_type.element->size_bytes;
        const char *table_end =
            slot.elements.data + std::min(count, slot.elements.count) * row_type.size_bytes;
        int64_t row = 0;
        slot.ragged->each_row(element_bytes, [&](const RowRun &run, char *data, int64_t length) {
            if (row < count) {
                const Place own = {place.node, &place.type().item,
                                   slot.elements.data + row * row_type.size_bytes, place.role};
                length = row_type.kind == Kind::pointer ? image.count_of_row(place, row) : length;
                check_row(place, own, run, length, table_end);
                move_elements(place, run.values, data, length * element_bytes);
            }
            row++;
        });
    }

    void check_row(const Place &place, const Place &row, const RowRun &run, int64_t length,
                   const char *end) {
        if (run.values.is_on_device || length == 0) {
            return;
        }
        if (!leads_to(word_on_device(row.address, end), load<char *>(row.address)) ||
            (row.type().kind == Kind::array &&
             word_on_device(row.address + count_offset, end) != static_cast<uint64_t>(length))) {
            fail(DEVSYM_ERROR_STATE, image.path_of(place) + " has rows that a kernel moved or "
                                                            "resized; use download_copy()");
        }
    }

    void move_target(const Place &place, bool is_target_new) {
        const Type &type = place.type();
        if (type.is_value || type.kind == Kind::structure || type.kind == Kind::inline_array ||
            is_left_out(place)) {
            return;
        }
        char *pointer = load<char *>(place.address);
        if (type.kind == Kind::child) {
            return move_range(pointer, is_target_new ? type.element->size_bytes : 0);
        }
        if (type.kind == Kind::string || is_foreign(place)) {
            return;
        }
        if (type.kind == Kind::pointer && !is_upload) {
            check_count(place);
        }
        const int64_t count = std::max<int64_t>(image.count_at(place), 0);
        const Slot *slot = image.list_behind(place) == no_node ? image.target_of(place) : nullptr;
        if (slot && slot->ragged) {
            move_rows(place, *slot, count);
        } else if (slot) {
            move_elements(place, slot->elements, pointer, count * type.element->size_bytes);
        } else if (is_target_new) {
            move_range(pointer, count * type.element->size_bytes);
        }
    }

    Symbol &symbol;
    Image &image;
    bool is_upload;
    std::vector<Part> parts;
    Log unrefreshed, refreshed;
    Counts prepared;
    std::unordered_set<Key, KeyHash> met; // the prepared places that are no values
    std::vector<char> window;             // some of the device's bytes
    const char *window_start = nullptr;   // on the host
    bool has_moved = false;
};

} // namespace

void move_parts(Symbol &symbol, nb::handle paths, bool is_upload, nb::handle earlier) {
    symbol.context->follow(earlier);
    const Call call({&symbol});
    symbol.image->require_in_step();
    symbol.context->enter([&] { PartMover(symbol, is_upload).move(paths); });
}
