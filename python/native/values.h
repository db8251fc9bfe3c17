// Numbers and arrays of them, between Python objects and memory. Bad input throws a Refusal.
#ifndef DEVSYM_PYTHON_VALUES_H
#define DEVSYM_PYTHON_VALUES_H

#include "types.h"

// Who will use the tensors that are on a device.
struct Consumer {
    int device;       // a CUDA ordinal, or -1 for the host back end
    uintptr_t stream; // as DLPack numbers it; 0 refuses device tensors
};

// The memory of a dense array.
struct Elements {
    nb::object keeper; // an ndarray or a DLPack capsule, which keeps the memory alive
    char *data;
    int64_t count;
    bool is_read_only, is_on_device;
};

// `value` is an ndarray, a DLPack tensor or a buffer.
Elements read_elements(nb::handle value, const Type &element, Consumer consumer);

// A flat ndarray of host memory that `keeper` owns.
nb::object view_of(const Elements &elements, const Type &element);

// Each is for a type that is_numeric().
void store_value(nb::handle value, const Type &type, char *address);
nb::object load_value(const Type &type, const char *address);
// An inline array is written in place if it can be. Any other value is replaced.
void update_field(nb::handle owner, const Field &field, const char *address);

inline bool is_sequence(nb::handle value) {
    return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr());
}

inline PyArrayObject *as_ndarray(nb::handle value) {
    return PyArray_Check(value.ptr()) ? reinterpret_cast<PyArrayObject *>(value.ptr()) : nullptr;
}

// Reading many small arrays is bound by cache misses: one for the object, and then one for its
// shape. Call this before reading `items[i].value`. GCC drops the call unless it is inlined.
template <class Items>
[[gnu::always_inline]] inline void prefetch_ahead(const Items &items, size_t i) {
    const size_t distance = 8;
    if (i + 2 * distance >= items.size()) {
        return;
    }
    const char *later = reinterpret_cast<char *>(items[i + 2 * distance].value.ptr());
    __builtin_prefetch(later);
    __builtin_prefetch(later + offsetof(PyArrayObject_fields, flags));
    PyObject *sooner = items[i + distance].value.ptr();
    if (PyArray_CheckExact(sooner)) {
        __builtin_prefetch(PyArray_DIMS(reinterpret_cast<PyArrayObject *>(sooner)));
    }
}

[[noreturn]] void refuse_type(nb::handle value, const std::string &wanted);

#endif
