// The package's types, as the packer sees them, and its exceptions. devsym/_types.py works out the
// layouts; this reads them once, so that no Python code runs for each element.
#ifndef DEVSYM_PYTHON_TYPES_H
#define DEVSYM_PYTHON_TYPES_H

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL devsym_numpy_api
#ifndef DEVSYM_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <devsym/builder.h>

#include <cstring>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace nb = nanobind;

// The values are those of devsym._types.Kind.
enum class Kind {
    number,
    structure,
    inline_array,
    array,   // a pointer and a 64-bit count
    pointer, // whose count is an expression
    child,
    address, // a pointer with no count, so to device memory
    string,
    scratch
};

// A field with none has that of the struct or list above it.
enum class Role {
    none,
    input,
    output
};

struct Type;

struct Field {
    nb::object name;
    size_t offset;
    const Type *type;
    Role role;
};

struct Type {
    Kind kind;
    std::string name;
    size_t size_bytes, alignment;
    size_t length; // of an inline array
    const Type *element;
    nb::object dtype; // None if it holds a pointer
    int dlpack_code;  // of a number; otherwise -1
    nb::object cls;
    std::vector<Field> fields; // in the order of the built type's
    const devsym_type *built;

    PyArray_Descr *descr() const {
        return reinterpret_cast<PyArray_Descr *>(dtype.ptr());
    }
    // Whether the value lies in its struct's bytes and refers to nothing.
    bool is_numeric() const {
        return kind == Kind::number ||
               (kind == Kind::inline_array && element->kind == Kind::number);
    }
};

// A root type and all that it reaches, with their built types.
class Types {
  public:
    Types(nb::handle root_type, nb::handle layouts);
    const Type *root;

  private:
    const Type *read(nb::handle source);

    std::unique_ptr<const devsym_type, void (*)(const devsym_type *)> owner;
    std::unordered_map<std::string, const devsym_type *> built;
    std::unordered_map<PyObject *, Type> types;
};

// Bad input, without its place. The code that knows the field's path turns it into an exception.
struct Refusal {
    PyObject *exception;
    std::string text;
};

[[noreturn]] void fail(PyObject *exception, const std::string &message);
// Raises devsym.Error.
[[noreturn]] void fail(devsym_status status, const std::string &message);
void check(devsym_status status);

// Takes over the result of a Python call, which is NULL after an exception.
nb::object take(PyObject *result);
std::string text_of(nb::handle value);

template <class T> T load(const char *address) {
    T value;
    std::memcpy(&value, address, sizeof value);
    return value;
}

template <class T> void store(char *address, T value) {
    std::memcpy(address, &value, sizeof value);
}

#endif
