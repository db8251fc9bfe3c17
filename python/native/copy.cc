// Makes fresh Python objects from the result of devsym_download_copy, which the library has
// checked.
#include "image.h"

#include <algorithm>
#include <unordered_set>

class CopyReader {
  public:
    CopyReader(const Image &uploaded, nb::handle owner) : image(uploaded), keeper(owner) {
        for (const Target &target : image.targets) {
            const Type *element = target.slot->type->element;
            if (target.elements.is_on_device) {
                const Target *&longest = tensors[target.elements.data];
                longest =
                    longest && longest->elements.count > target.elements.count ? longest : &target;
            } else if (!target.list && element && element->kind == Kind::structure) {
                held_in_ndarrays.insert(element);
            }
        }
    }

    nb::object read(const char *copy) {
        nb::object root = struct_at(image.root_type, copy);
        while (!unfilled.empty()) {
            const Key key = unfilled.back();
            unfilled.pop_back();
            fill(structs.at(key), *key.second, static_cast<const char *>(key.first));
        }
        return root;
    }

  private:
    // Each struct becomes one object, however many pointers reach it. It is filled later, so that
    // a long list needs no recursion.
    nb::object struct_at(const Type &type, const char *address) {
        nb::object &object = structs[{address, &type}];
        if (!object.is_valid()) {
            object = type.cls.attr("__new__")(type.cls);
            unfilled.emplace_back(address, &type);
        }
        return object;
    }

    void fill(nb::handle object, const Type &type, const char *address) {
        for (const Field &field : type.fields) {
            const char *place = address + field.offset;
            int64_t count = 0, capacity = 0;
            if (field.type->kind != Kind::pointer) {
                nb::setattr(object, field.name, value_at(*field.type, place));
                continue;
            }
            char *pointer = load<char *>(place);
            const devsym_status status =
                devsym__count_elements(type.built, &field - type.fields.data(), address,
                                       &image.context, &count, &capacity);
            check(pointer && !tensors.count(pointer) ? status : DEVSYM_OK);
            nb::setattr(object, field.name,
                        tensors.count(pointer)
                            ? tensors.at(pointer)->value
                            : with_room(elements_at(*field.type->element, pointer, count), count,
                                        capacity));
        }
    }

    // An array gets its capacity back, so that the copy can be uploaded as it is.
    static nb::object with_room(nb::object value, int64_t count, int64_t capacity) {
        PyArrayObject *array = as_ndarray(value);
        if (!array || capacity <= count) {
            return value;
        }
        npy_intp length = capacity;
        Py_INCREF(PyArray_DESCR(array)); // which the call takes over
        nb::object larger = take(PyArray_Zeros(1, &length, PyArray_DESCR(array), 0));
        std::memcpy(PyArray_DATA(as_ndarray(larger)), PyArray_DATA(array), PyArray_NBYTES(array));
        return larger;
    }

    nb::object elements_at(const Type &element, char *pointer, int64_t count) {
        if (!pointer && count > 0) {
            return nb::none(); // a device tensor, which no snapshot holds
        }
        if (element.kind == Kind::number || held_in_ndarrays.count(&element)) {
            return view_of({nb::borrow(keeper), pointer, std::max<int64_t>(count, 0), false, false},
                           element);
        }
        nb::list items;
        for (int64_t i = 0; i < count; i++) {
            items.append(value_at(element, pointer + i * element.size_bytes));
        }
        return {std::move(items)};
    }

    nb::object value_at(const Type &type, const char *address) {
        if (type.is_numeric()) {
            return load_value(type, address);
        }
        if (type.kind == Kind::structure) {
            return struct_at(type, address);
        }
        if (type.kind == Kind::inline_array) {
            nb::list items;
            for (size_t i = 0; i < type.length; i++) {
                items.append(struct_at(*type.element, address + i * type.element->size_bytes));
            }
            return {std::move(items)};
        }
        char *pointer = load<char *>(address);
        const auto tensor = tensors.find(pointer);
        if (type.kind == Kind::array) {
            const auto count = load<int64_t>(address + sizeof pointer);
            return tensor == tensors.end() ? elements_at(*type.element, pointer, count)
                                           : first_elements(*tensor->second, *type.element, count);
        }
        if (!pointer || type.kind == Kind::scratch) {
            return nb::none();
        }
        if (type.kind == Kind::string) {
            return take(PyUnicode_DecodeUTF8(pointer, static_cast<Py_ssize_t>(std::strlen(pointer)),
                                             "surrogateescape"));
        }
        if (type.kind == Kind::child) {
            return struct_at(*type.element, pointer);
        }
        return tensor != tensors.end() ? tensor->second->value
                                       : nb::int_(reinterpret_cast<uintptr_t>(pointer));
    }

    const Image &image;
    nb::handle keeper;
    std::unordered_map<const char *, const Target *> tensors;
    std::unordered_set<const Type *> held_in_ndarrays; // struct types that were uploaded so
    std::unordered_map<Key, nb::object, KeyHash> structs;
    std::vector<Key> unfilled;
};

nb::object Image::read_copy(const char *copy, nb::handle keeper) const {
    return CopyReader(*this, keeper).read(copy);
}
