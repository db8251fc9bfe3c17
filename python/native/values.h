// What lies in a struct's own bytes, between Python objects and memory: numbers, records, text and
// inline arrays of them. Bad input throws a Refusal.
#ifndef DEVSYM_PYTHON_VALUES_H
#define DEVSYM_PYTHON_VALUES_H

#include "arrays.h"

void store_number(nb::handle value, const Type &type, char *address);

// Each is for a type that `is_value`.
void store_value(nb::handle value, const Type &type, char *address, bool is_input);
nb::object load_value(const Type &type, const char *address);

// The memory of `value` that a download writes in place. Its `data` is NULL if a download replaces
// the value.
Elements memory_of(nb::handle value, const Type &type);

// Any object or mapping with a struct's fields stands for the struct.
inline bool has_keys(nb::handle owner) {
    // Most owners have no buffer, which is quicker to see than that they are no NumPy record.
    const PyBufferProcs *buffer = Py_TYPE(owner.ptr())->tp_as_buffer;
    return PyType_HasFeature(Py_TYPE(owner.ptr()), Py_TPFLAGS_MAPPING) ||
           (buffer && buffer->bf_getbuffer && PyArray_IsScalar(owner.ptr(), Void));
}

// Invalid, with the exception set, if that fails.
inline nb::object try_field(nb::handle owner, const Field &field) {
    return nb::steal(has_keys(owner) ? PyObject_GetItem(owner.ptr(), field.name.ptr())
                                     : PyObject_GetAttr(owner.ptr(), field.name.ptr()));
}

// Turns that exception into the refusal of `owner`, if it says that the field is missing.
[[noreturn]] void refuse_owner(nb::handle owner, const Type &type, const Field &field,
                               bool may_be_none);

void set_field(nb::handle owner, const Field &field, nb::handle value);

// For any type without pointers.
void store_plain(nb::handle value, const Type &type, char *address);

#endif
