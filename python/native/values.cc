#include "values.h"

#include "interop/dlpack_abi.h"

#include <numpy/arrayscalars.h>

#include <algorithm>

namespace {

enum {
    BFLOAT = 4,
    COMPLEX = 5,
    BOOL = 6
};

// ---- Numbers ----

// Turns the exception of a failed conversion into a refusal.
[[noreturn]] void refuse_number(nb::handle value, const char *wanted, const Type &type) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        throw nb::python_error();
    }
    const bool overflows = PyErr_ExceptionMatches(PyExc_OverflowError);
    PyErr_Clear();
    if (overflows) {
        throw Refusal{PyExc_ValueError, "does not fit in " + type.name};
    }
    refuse_type(value, wanted);
}

void store_python_integer(nb::handle integer, const Type &type, char *address) {
    const bool is_signed = type.dlpack_code == kDLInt;
    const uint64_t bits = is_signed ? static_cast<uint64_t>(PyLong_AsLong(integer.ptr()))
                                    : PyLong_AsUnsignedLong(integer.ptr());
    if (bits == UINT64_MAX && PyErr_Occurred()) {
        refuse_number(integer, "an integer", type);
    }
    const size_t width = type.dlpack_code == BOOL ? 1 : 8 * type.size_bytes;
    if (width < 64 && (bits + (is_signed ? uint64_t{1} << (width - 1) : 0)) >> width) {
        throw Refusal{PyExc_ValueError,
                      "is " + text_of(integer) + ", which does not fit in " + type.name};
    }
    switch (type.size_bytes) {
    case sizeof(uint64_t):
        return store(address, bits);
    case sizeof(uint32_t):
        return store(address, static_cast<uint32_t>(bits));
    default:
        std::memcpy(address, &bits, type.size_bytes); // CUDA's hosts are little-endian
    }
}

void store_integer(nb::handle value, const Type &type, char *address) {
    if (PyLong_CheckExact(value.ptr())) {
        return store_python_integer(value, type, address);
    }
    const nb::object integer =
        nb::steal(PyArray_IsScalar(value.ptr(), Bool) ? PyNumber_Long(value.ptr())
                                                      : PyNumber_Index(value.ptr()));
    if (!integer.is_valid()) {
        refuse_number(value, type.dlpack_code == BOOL ? "a bool" : "an integer", type);
    }
    store_python_integer(integer, type, address);
}

// NumPy rounds it, and warns if it overflows.
void store_rounded(const nb::object &number, const Type &type, char *address) {
    const nb::object cell = new_ndarray(type, 1, address, NPY_ARRAY_WRITEABLE);
    if (PyArray_SETITEM(as_ndarray(cell), address, number.ptr()) < 0) {
        throw nb::python_error();
    }
}

double real_of(nb::handle value, const Type &type) {
    if (PyFloat_CheckExact(value.ptr())) {
        return PyFloat_AS_DOUBLE(value.ptr());
    }
    // NumPy would drop the imaginary part.
    if (!PyLong_CheckExact(value.ptr()) && PyArray_IsScalar(value.ptr(), ComplexFloating)) {
        refuse_type(value, "a real number");
    }
    const double real = PyFloat_AsDouble(value.ptr());
    if (PyErr_Occurred()) {
        refuse_number(value, "a real number", type);
    }
    return real;
}

void store_real(double real, const Type &type, char *address) {
    if (type.size_bytes == sizeof(double)) {
        store(address, real);
    } else if (type.size_bytes == sizeof(float) && std::abs(real) < 1e38) {
        store(address, static_cast<float>(real));
    } else {
        store_rounded(nb::float_(real), type, address);
    }
}

// Only floating-point numbers may be rounded. `real` is `value` as a double.
void require_exact(nb::handle value, double real, const Type &type, const char *address) {
    // Every integer below these fits. Of the two types of 16 bits, bfloat16 has the lower limit.
    const size_t part_bytes = type.size_bytes / (type.dlpack_code == COMPLEX ? 2 : 1);
    const double limit = part_bytes == 8 ? 0x1p53 : part_bytes == 4 ? 0x1p24 : 0x1p8;
    if (std::abs(real) < limit || !PyIndex_Check(value.ptr())) {
        return;
    }
    const nb::object integer = nb::steal(PyNumber_Index(value.ptr()));
    if (!integer.is_valid()) { // as for an ndarray with one float
        return PyErr_Clear();
    }
    const nb::object stored = load_value(type, address);
    if (!nb::float_(type.dlpack_code == COMPLEX ? stored.attr("real") : stored).equal(integer)) {
        throw Refusal{PyExc_ValueError, "is " + text_of(integer) + ", which " + type.name +
                                            " cannot hold exactly; pass a float to round it"};
    }
}

} // namespace

void store_number(nb::handle value, const Type &type, char *address) {
    if (type.encode.ptr() != Py_None) {
        return store_integer(refusing([&] { return type.encode(value); }), type, address);
    }
    if (Py_TYPE(value.ptr()) == type.descr()->typeobj && type.dlpack_code != BFLOAT) {
        return PyArray_ScalarAsCtype(value.ptr(), address); // keeps the bits of a NaN
    }
    if (!PyLong_CheckExact(value.ptr()) && !PyFloat_CheckExact(value.ptr()) && as_ndarray(value)) {
        convert_with("refuse_mask", value);
    }
    if (type.dlpack_code == COMPLEX) {
        const Py_complex number = PyComplex_AsCComplex(value.ptr());
        if (PyErr_Occurred()) {
            refuse_number(value, "a number", type);
        }
        store_rounded(take(PyComplex_FromCComplex(number)), type, address);
        require_exact(value, number.real, type, address);
    } else if (type.dlpack_code == kDLFloat || type.dlpack_code == BFLOAT) {
        const double real = real_of(value, type);
        store_real(real, type, address);
        if (!PyFloat_CheckExact(value.ptr())) {
            require_exact(value, real, type, address);
        }
    } else {
        store_integer(value, type, address);
    }
}

// ---- Text, records and inline arrays ----

namespace {

void store_text(nb::handle value, const Type &type, char *address) {
    const bool is_encoded = PyArray_IsScalar(value.ptr(), String); // the field of a record
    if (!is_encoded && !PyUnicode_Check(value.ptr())) {
        refuse_type(value, "a str");
    }
    const nb::object bytes =
        is_encoded ? nb::borrow(value)
                   : nb::steal(PyUnicode_AsEncodedString(value.ptr(), "utf-8", "surrogateescape"));
    const size_t size_bytes = bytes.is_valid() ? PyBytes_GET_SIZE(bytes.ptr()) : 0;
    if (!bytes.is_valid() || std::strlen(PyBytes_AS_STRING(bytes.ptr())) != size_bytes) {
        PyErr_Clear();
        throw Refusal{PyExc_ValueError, "has a zero character or a lone surrogate"};
    }
    if (size_bytes >= type.size_bytes) {
        throw Refusal{PyExc_ValueError, "has " + std::to_string(size_bytes) +
                                            " bytes, which with the final zero do not fit in " +
                                            std::to_string(type.size_bytes)};
    }
    std::strncpy(address, PyBytes_AS_STRING(bytes.ptr()), type.size_bytes);
}

void require_length(int64_t count, size_t length) {
    if (static_cast<size_t>(count) != length) {
        throw Refusal{PyExc_ValueError,
                      "has " + std::to_string(count) + " elements, not " + std::to_string(length)};
    }
}

// An array of several dimensions may also be given flat.
void require_shape(nb::handle array, const Type &type) {
    if (type.shape.size() > 1) {
        nb::list shape;
        for (const int64_t extent : type.shape) {
            shape.append(extent);
        }
        convert_with("require_shape", array, nb::tuple(shape));
    }
}

template <class Store>
void store_items(PyObject *const *items, const Type &type, Store store_item) {
    for (size_t i = 0; i < type.length; i++) {
        try {
            store_item(items[i], i * type.element->size_bytes);
        } catch (const Refusal &refusal) {
            throw Refusal{refusal.exception, "[" + std::to_string(i) + "] " + refusal.text};
        }
    }
}

void store_numbers(nb::handle value, const Type &type, char *address) {
    const nb::object items = take(PyArray_FROM_OTF(value.ptr(), NPY_OBJECT, NPY_ARRAY_IN_ARRAY));
    require_length(PyArray_SIZE(as_ndarray(items)), type.length);
    require_shape(items, type);
    store_items(static_cast<PyObject **>(PyArray_DATA(as_ndarray(items))), type,
                [&](nb::handle item, size_t offset) {
                    store_number(item, *type.element, address + offset);
                });
}

// A record is read as an array of one element, which shares the memory of a view.
nb::object as_array(nb::handle value) {
    return PyArray_IsScalar(value.ptr(), Void) ? take(PyArray_FromScalar(value.ptr(), nullptr))
                                               : nb::borrow(value);
}

Elements read_inline(nb::handle array, const Type &type, bool is_input) {
    const bool is_record = type.kind == Kind::record;
    Elements elements = read_elements(array, {is_record ? type : *type.element, nullptr, is_input});
    require_length(elements.count, is_record ? 1 : type.length);
    require_shape(elements.is_converted ? elements.keeper : array, type);
    return elements;
}

} // namespace

void store_value(nb::handle value, const Type &type, char *address, bool is_input) {
    if (type.kind == Kind::number) {
        store_number(value, type, address);
    } else if (type.kind == Kind::text) {
        store_text(value, type, address);
    } else if (is_sequence(value) && type.element && type.element->kind == Kind::number) {
        store_numbers(value, type, address);
    } else {
        const nb::object array = as_array(value);
        const Elements elements = read_inline(array, type, is_input || is_sequence(value));
        std::memcpy(address, elements.data, type.size_bytes);
    }
}

nb::object load_value(const Type &type, const char *address) {
    if (type.kind == Kind::number) {
        nb::object number =
            take(PyArray_Scalar(const_cast<char *>(address), type.descr(), nullptr));
        return type.decode.is_none() ? number : refusing([&] { return type.decode(number); });
    }
    if (type.kind == Kind::text) {
        return take(PyUnicode_DecodeUTF8(address,
                                         static_cast<Py_ssize_t>(strnlen(address, type.size_bytes)),
                                         "surrogateescape"));
    }
    const bool is_record = type.kind == Kind::record;
    const nb::object array = is_record
                                 ? new_ndarray(type, 1)
                                 : new_ndarray(*type.element, static_cast<int64_t>(type.length));
    std::memcpy(PyArray_DATA(as_ndarray(array)), address, type.size_bytes);
    return is_record ? take(PySequence_GetItem(array.ptr(), 0))
                     : reshaped(array, type.shape.data(), type.shape.size());
}

Elements memory_of(nb::handle value, const Type &type) {
    if (!type.has_memory() || is_sequence(value) ||
        (PyArray_IsScalar(value.ptr(), Void) && value.attr("base").is_none())) {
        return {};
    }
    return read_inline(as_array(value), type, false);
}

void refuse_owner(nb::handle owner, const Type &type, const Field &field, bool may_be_none) {
    // A record says so with a ValueError.
    if (!PyErr_ExceptionMatches(has_keys(owner) ? PyExc_KeyError : PyExc_AttributeError) &&
        !(PyArray_IsScalar(owner.ptr(), Void) && PyErr_ExceptionMatches(PyExc_ValueError))) {
        throw nb::python_error();
    }
    PyErr_Clear();
    throw Refusal{PyExc_TypeError, "must be a " + text_of(type.cls.attr("__name__")) +
                                       (may_be_none ? " or None" : "") + ", not " +
                                       class_name_of(owner) + ", which has no " +
                                       (has_keys(owner) ? "key \"" : "attribute \"") +
                                       text_of(field.name) + '"'};
}

void set_field(nb::handle owner, const Field &field, nb::handle value) {
    if ((has_keys(owner) ? PyObject_SetItem : PyObject_SetAttr)(owner.ptr(), field.name.ptr(),
                                                                value.ptr()) == 0) {
        return;
    }
    if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        throw nb::python_error();
    }
    const nb::python_error error;
    throw Refusal{PyExc_ValueError, "is a field of a " + class_name_of(owner) +
                                        " that cannot be set (" + text_of(error.value()) + ")"};
}

void store_plain(nb::handle value, const Type &type, char *address) {
    if (type.is_value) {
        return store_value(value, type, address, true);
    }
    if (type.kind == Kind::inline_array) {
        const nb::object items = refusing([&] { return take(PySequence_Tuple(value.ptr())); });
        require_length(PyTuple_GET_SIZE(items.ptr()), type.length);
        return store_items(PySequence_Fast_ITEMS(items.ptr()), type,
                           [&](nb::handle item, size_t offset) {
                               store_plain(item, *type.element, address + offset);
                           });
    }
    for (const Field &field : type.fields) {
        const nb::object member = try_field(value, field);
        if (!member.is_valid()) {
            refuse_owner(value, type, field, false);
        }
        try {
            store_plain(member, *field.type, address + field.offset);
        } catch (const Refusal &refusal) {
            throw Refusal{refusal.exception, "." + text_of(field.name) + " " + refusal.text};
        }
    }
}
