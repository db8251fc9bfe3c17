// Reads the types of devsym/_types.py, and builds the library's types from their layouts.
#include "types.h"

void fail(PyObject *exception, const std::string &message) {
    // The library cuts long messages, perhaps within a character.
    const nb::object text = take(PyUnicode_DecodeUTF8(
        message.data(), static_cast<Py_ssize_t>(message.size()), "backslashreplace"));
    PyErr_SetObject(exception, text.ptr());
    throw nb::python_error();
}

void fail(devsym_status status, const std::string &message) {
    const nb::object text = take(PyUnicode_DecodeUTF8(
        message.data(), static_cast<Py_ssize_t>(message.size()), "backslashreplace"));
    const nb::object cls = nb::module_::import_("devsym._error").attr("Error");
    PyErr_SetObject(cls.ptr(), cls(text, devsym_status_name(status)).ptr());
    throw nb::python_error();
}

void check(devsym_status status) {
    if (status != DEVSYM_OK) {
        fail(status, devsym_error_message());
    }
}

nb::object take(PyObject *result) {
    if (!result) {
        throw nb::python_error();
    }
    return nb::steal(result);
}

std::string text_of(nb::handle value) {
    return nb::str(value).c_str();
}

namespace {

size_t size_in(nb::handle owner, const char *name) {
    return nb::cast<size_t>(owner.attr(name));
}

// The text lives as long as `owner`.
const char *string_in(nb::handle owner, const char *name) {
    const nb::object value = owner.attr(name);
    return value.is_none() ? nullptr : nb::cast<const char *>(value);
}

Role role_of(nb::handle field) {
    const std::string role = text_of(field.attr("options").attr("role"));
    return role == "input" ? Role::input : role == "output" ? Role::output : Role::none;
}

devsym_field read_field(nb::handle source) {
    devsym_field field = {};
    field.name = string_in(source, "name");
    field.kind = static_cast<devsym_field_kind>(size_in(source, "kind"));
    field.offset = size_in(source, "offset");
    field.element = string_in(source, "element");
    field.length = size_in(source, "length");
    field.count = string_in(source, "count_expression");
    field.capacity = string_in(source, "capacity_expression");
    field.alignment = size_in(source, "alignment");
    field.options = size_in(source, "options");
    return field;
}

} // namespace

Types::Types(nb::handle root_type, nb::handle layouts) : owner(nullptr, devsym_free_types) {
    std::vector<std::vector<devsym_field>> fields;
    std::vector<devsym_layout> tables;
    fields.reserve(nb::len(layouts));
    for (nb::handle layout : layouts) {
        std::vector<devsym_field> &own = fields.emplace_back();
        for (nb::handle field : layout.attr("fields")) {
            own.push_back(read_field(field));
        }
        tables.push_back({string_in(layout, "name"), size_in(layout, "size"),
                          size_in(layout, "alignment"), own.data(), own.size(),
                          sizeof(devsym_field)});
    }
    std::vector<const devsym_type *> results(tables.size());
    const devsym_status status = devsym_build_types(tables.data(), tables.size(), results.data());
    if (status != DEVSYM_OK) {
        fail(status == DEVSYM_ERROR_NO_MEMORY ? PyExc_MemoryError : PyExc_ValueError,
             devsym_error_message());
    }
    owner.reset(results[0]);
    for (const devsym_type *result : results) {
        built[result->name] = result;
    }
    root = read(root_type);
}

const Type *Types::read(nb::handle source) {
    if (source.is_none()) {
        return nullptr;
    }
    const auto [entry, is_new] = types.try_emplace(source.ptr());
    Type &type = entry->second;
    if (!is_new) {
        return &type;
    }
    type.kind = static_cast<Kind>(nb::cast<int>(nb::int_(source.attr("kind"))));
    type.name = string_in(source, "name");
    type.size_bytes = size_in(source, "size");
    type.alignment = size_in(source, "alignment");
    type.length = size_in(source, "length");
    type.dtype = source.attr("dtype");
    type.dlpack_code = nb::cast<int>(source.attr("dlpack_code"));
    type.cls = source.attr("cls");
    type.built = type.kind == Kind::structure ? built.at(type.name) : nullptr;
    type.element = read(source.attr("element"));
    for (nb::handle field : source.attr("fields")) {
        type.fields.push_back({field.attr("name"), size_in(field, "offset"),
                               read(field.attr("type")), role_of(field)});
    }
    return &type;
}
