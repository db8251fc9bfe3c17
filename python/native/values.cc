// Checks and converts numbers, ndarrays, buffers and DLPack tensors.
#include "values.h"

#include "interop/dlpack_abi.h"

#include <numpy/arrayscalars.h>

void refuse_type(nb::handle value, const std::string &wanted) {
    throw Refusal{PyExc_TypeError, "must be " + wanted + ", not " +
                                       (value.is_none() ? "None" : Py_TYPE(value.ptr())->tp_name)};
}

namespace {

enum {
    BFLOAT = 4,
    COMPLEX = 5,
    BOOL = 6
};

[[noreturn]] void refuse_dtype(const std::string &given, const Type &element) {
    throw Refusal{PyExc_TypeError, "holds " + given + ", not " + element.name};
}

[[noreturn]] void refuse_strides() {
    throw Refusal{PyExc_ValueError, "is not C-contiguous; pass a contiguous copy"};
}

Elements read_ndarray(PyArrayObject *array, const Type &element) {
    PyArray_Descr *given = PyArray_DESCR(array);
    if (given != element.descr() && !PyArray_EquivTypes(given, element.descr())) {
        const std::string name = text_of(reinterpret_cast<PyObject *>(given));
        refuse_dtype(PyArray_ISNOTSWAPPED(array) ? name : name + ", in the other byte order",
                     element);
    }
    if (!PyArray_IS_C_CONTIGUOUS(array)) {
        refuse_strides();
    }
    int64_t count = 1;
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        count *= PyArray_DIM(array, axis);
    }
    return {nb::borrow(reinterpret_cast<PyObject *>(array)), PyArray_BYTES(array), count,
            !PyArray_ISWRITEABLE(array), false};
}

std::string name_of(DLDataType dtype) {
    static const char *const kinds[] = {"int",    "uint",    "float", "handle",
                                        "bfloat", "complex", "bool"};
    const std::string kind =
        dtype.code < std::size(kinds) ? kinds[dtype.code] : "an unknown type of bits: ";
    return kind + (dtype.code == BOOL ? "" : std::to_string(dtype.bits)) +
           (dtype.lanes == 1 ? "" : "x" + std::to_string(dtype.lanes));
}

std::string name_of_device(int ordinal) {
    return ordinal < 0 ? "the host back end" : "CUDA device " + std::to_string(ordinal);
}

// Returns whether kernels use the tensor where it is. Managed memory suits both back ends.
bool check_device(int kind, int ordinal, Consumer consumer) {
    if (kind == kDLCPU || kind == kDLCUDAHost) {
        return false;
    }
    if (kind != kDLCUDA && kind != kDLCUDAManaged) {
        throw Refusal{PyExc_ValueError,
                      "is on a device of DLPack type " + std::to_string(kind) + ", not CUDA"};
    }
    if (!consumer.stream) {
        throw Refusal{PyExc_ValueError, "is copied by value, so it must be on the host"};
    }
    if (kind == kDLCUDA && ordinal != consumer.device) {
        throw Refusal{PyExc_ValueError, "is on " + name_of_device(ordinal) +
                                            ", but the symbol is on " +
                                            name_of_device(consumer.device)};
    }
    return true;
}

// Naming a stream makes the producer order its queued work before that stream.
nb::object export_tensor(nb::handle value, nb::handle stream) {
    const nb::object method = value.attr("__dlpack__");
    try {
        return method(nb::arg("stream") = stream, nb::arg("max_version") = nb::make_tuple(1, 0));
    } catch (const nb::python_error &error) {
        if (!error.matches(PyExc_TypeError)) {
            throw;
        }
    }
    return method(nb::arg("stream") = stream); // a producer from before DLPack 1.0
}

// The capsule stays unconsumed, so it calls the tensor's deleter itself.
const DLTensor &open_capsule(nb::handle capsule, bool &is_read_only) {
    if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
        return static_cast<DLManagedTensor *>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"))
            ->dl_tensor;
    }
    const char *const name = "dltensor_versioned";
    const auto *managed =
        PyCapsule_IsValid(capsule.ptr(), name)
            ? static_cast<DLManagedTensorVersioned *>(PyCapsule_GetPointer(capsule.ptr(), name))
            : nullptr;
    if (!managed || managed->version.major != 1) {
        throw Refusal{PyExc_TypeError, "gives no tensor of DLPack 1.x or earlier"};
    }
    is_read_only = managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY;
    return managed->dl_tensor;
}

Elements read_tensor(nb::handle value, const Type &element, Consumer consumer) {
    Elements elements = {};
    try {
        const nb::object where = value.attr("__dlpack_device__")();
        elements.is_on_device =
            check_device(nb::cast<int>(nb::int_(nb::object(where[0]))),
                         nb::cast<int>(nb::int_(nb::object(where[1]))), consumer);
        elements.keeper = export_tensor(
            value, elements.is_on_device ? nb::object(nb::int_(consumer.stream)) : nb::none());
    } catch (const nb::python_error &error) {
        if (!error.matches(PyExc_Exception)) {
            throw;
        }
        throw Refusal{PyExc_ValueError, "cannot be exported: " + text_of(error.value())};
    }
    const DLTensor &tensor = open_capsule(elements.keeper, elements.is_read_only);
    if (tensor.dtype.code != element.dlpack_code || tensor.dtype.bits != 8 * element.size_bytes ||
        tensor.dtype.lanes != 1) {
        refuse_dtype(name_of(tensor.dtype), element);
    }
    bool is_dense = true;
    elements.count = 1;
    for (int axis = tensor.ndim - 1; axis >= 0; axis--) {
        is_dense &=
            !tensor.strides || tensor.shape[axis] == 1 || tensor.strides[axis] == elements.count;
        elements.count *= tensor.shape[axis];
    }
    if (elements.count == 0) {
        elements.is_on_device = false; // nothing is there, and the pointer may be NULL
        return elements;
    }
    if (!is_dense) {
        refuse_strides();
    }
    elements.data = static_cast<char *>(tensor.data) + tensor.byte_offset;
    return elements;
}

Elements read_any(nb::handle value, const Type &element, Consumer consumer) {
    if (PyArrayObject *array = as_ndarray(value)) {
        return read_ndarray(array, element);
    }
    if (nb::hasattr(value, "__dlpack_device__")) {
        return read_tensor(value, element, consumer);
    }
    if (!PyObject_CheckBuffer(value.ptr()) || PyArray_IsScalar(value.ptr(), Generic)) {
        refuse_type(value, "a NumPy array or a DLPack tensor of " + element.name);
    }
    const nb::object buffer = take(PyMemoryView_FromObject(value.ptr()));
    return read_ndarray(as_ndarray(take(PyArray_FROM_O(buffer.ptr()))), element);
}

nb::object new_ndarray(const Type &element, npy_intp count, char *data, int flags) {
    Py_INCREF(element.descr()); // which the call takes over
    return take(PyArray_NewFromDescr(&PyArray_Type, element.descr(), 1, &count, nullptr, data,
                                     flags, nullptr));
}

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

void store_integer(nb::handle value, const Type &type, char *address) {
    const bool is_bool = type.dlpack_code == BOOL;
    const nb::object integer =
        nb::steal(PyArray_IsScalar(value.ptr(), Bool) ? PyNumber_Long(value.ptr())
                                                      : PyNumber_Index(value.ptr()));
    if (!integer.is_valid()) {
        refuse_number(value, is_bool ? "a bool" : "an integer", type);
    }
    const bool is_signed = type.dlpack_code == kDLInt;
    const uint64_t bits = is_signed ? static_cast<uint64_t>(PyLong_AsLongLong(integer.ptr()))
                                    : PyLong_AsUnsignedLongLong(integer.ptr());
    if (PyErr_Occurred()) {
        refuse_number(value, "an integer", type);
    }
    const size_t width = is_bool ? 1 : 8 * type.size_bytes;
    if (width < 64 && (bits + (is_signed ? uint64_t{1} << (width - 1) : 0)) >> width) {
        throw Refusal{PyExc_ValueError,
                      "is " + text_of(integer) + ", which does not fit in " + type.name};
    }
    std::memcpy(address, &bits, type.size_bytes); // CUDA's hosts are little-endian
}

// NumPy rounds it, and warns if it overflows.
void store_rounded(const nb::object &number, const Type &type, char *address) {
    const nb::object cell = new_ndarray(type, 1, address, NPY_ARRAY_WRITEABLE);
    if (PyArray_SETITEM(as_ndarray(cell), address, number.ptr()) < 0) {
        throw nb::python_error();
    }
}

void store_real(nb::handle value, const Type &type, char *address) {
    // NumPy would drop the imaginary part.
    if (PyArray_IsScalar(value.ptr(), ComplexFloating)) {
        refuse_type(value, "a real number");
    }
    const double real = PyFloat_AsDouble(value.ptr());
    if (PyErr_Occurred()) {
        refuse_number(value, "a real number", type);
    }
    if (type.size_bytes == sizeof(double)) {
        store(address, real);
    } else if (type.size_bytes == sizeof(float) && std::abs(real) < 1e38) {
        store(address, static_cast<float>(real));
    } else {
        store_rounded(nb::float_(real), type, address);
    }
}

void store_number(nb::handle value, const Type &type, char *address) {
    if (Py_TYPE(value.ptr()) == type.descr()->typeobj && type.dlpack_code != BFLOAT) {
        PyArray_ScalarAsCtype(value.ptr(), address); // keeps the bits of a NaN
    } else if (type.dlpack_code == COMPLEX) {
        const Py_complex number = PyComplex_AsCComplex(value.ptr());
        if (PyErr_Occurred()) {
            refuse_number(value, "a number", type);
        }
        store_rounded(take(PyComplex_FromCComplex(number)), type, address);
    } else if (type.dlpack_code == kDLFloat || type.dlpack_code == BFLOAT) {
        store_real(value, type, address);
    } else {
        store_integer(value, type, address);
    }
}

void require_length(int64_t count, const Type &type) {
    if (static_cast<size_t>(count) != type.length) {
        throw Refusal{PyExc_ValueError, "has " + std::to_string(count) + " elements, not " +
                                            std::to_string(type.length)};
    }
}

void store_sequence(nb::handle value, const Type &type, char *address) {
    const nb::object items = take(PyArray_FROM_OTF(value.ptr(), NPY_OBJECT, NPY_ARRAY_IN_ARRAY));
    require_length(PyArray_SIZE(as_ndarray(items)), type);
    PyObject **item = static_cast<PyObject **>(PyArray_DATA(as_ndarray(items)));
    for (size_t i = 0; i < type.length; i++) {
        try {
            store_number(item[i], *type.element, address + i * type.element->size_bytes);
        } catch (const Refusal &refusal) {
            throw Refusal{refusal.exception, "[" + std::to_string(i) + "] " + refusal.text};
        }
    }
}

} // namespace

Elements read_elements(nb::handle value, const Type &element, Consumer consumer) {
    Elements elements = read_any(value, element, consumer);
    if (elements.count > 0 && reinterpret_cast<uintptr_t>(elements.data) % element.alignment) {
        throw Refusal{PyExc_ValueError,
                      "is not aligned to " + std::to_string(element.alignment) + " bytes"};
    }
    return elements;
}

nb::object view_of(const Elements &elements, const Type &element) {
    if (elements.count == 0) {
        return new_ndarray(element, 0, nullptr, 0);
    }
    nb::object view = new_ndarray(element, elements.count, elements.data,
                                  elements.is_read_only ? 0 : NPY_ARRAY_WRITEABLE);
    if (PyArray_SetBaseObject(as_ndarray(view), elements.keeper.inc_ref().ptr()) < 0) {
        throw nb::python_error();
    }
    return view;
}

void store_value(nb::handle value, const Type &type, char *address) {
    if (type.kind == Kind::number) {
        store_number(value, type, address);
    } else if (is_sequence(value)) {
        store_sequence(value, type, address);
    } else {
        const Elements elements = read_any(value, *type.element, {});
        require_length(elements.count, type);
        std::memcpy(address, elements.data, type.size_bytes);
    }
}

nb::object load_value(const Type &type, const char *address) {
    if (type.kind == Kind::number) {
        return take(PyArray_Scalar(const_cast<char *>(address), type.descr(), nullptr));
    }
    nb::object array = new_ndarray(*type.element, static_cast<npy_intp>(type.length), nullptr, 0);
    std::memcpy(PyArray_DATA(as_ndarray(array)), address, type.size_bytes);
    return array;
}

void update_field(nb::handle owner, const Field &field, const char *address) {
    const Type &type = *field.type;
    if (type.kind == Kind::inline_array) {
        const nb::object value = nb::getattr(owner, field.name);
        if (!is_sequence(value)) {
            const Elements elements = read_any(value, *type.element, {});
            require_length(elements.count, type);
            if (!elements.is_read_only) {
                std::memcpy(elements.data, address, type.size_bytes);
            }
            return;
        }
    }
    nb::setattr(owner, field.name, load_value(type, address));
}
