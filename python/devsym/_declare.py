"""Writes the CUDA C++ for a struct: its declaration, and static assertions of its layout."""

from collections.abc import Iterator

from devsym import _native
from devsym._layouts import layouts_of
from devsym._types import NUMBERS, POINTER_BYTES, Kind, Type, reachable, struct_type

HEADERS = {"float16": "cuda_fp16.h", "bfloat16": "cuda_bf16.h"}

ARRAY_TEMPLATE = """\
#ifndef DEVSYM_DECLARED_ARRAY
#define DEVSYM_DECLARED_ARRAY
template <class T> struct devsym_array {
    T *data;
    long long count;
    __host__ __device__ T &operator[](long long i) const { return data[i]; }
};
#endif
"""

# NVRTC has no standard headers, and so no offsetof and no type traits.
CHECKING_TOOLS = """\
#ifndef DEVSYM_OFFSET_OF
#ifdef __CUDACC_RTC__
#define DEVSYM_OFFSET_OF(T, field) __INTADDR__(&((T *)0)->field)
#else
#define DEVSYM_OFFSET_OF(T, field) __builtin_offsetof(T, field)
#endif
template <class T> struct devsym_traits { enum { is_real = 0, is_pointer = 0 }; };
template <class T> struct devsym_traits<T *> { enum { is_real = 0, is_pointer = 1 }; };
template <> struct devsym_traits<float> { enum { is_real = 1, is_pointer = 0 }; };
template <> struct devsym_traits<double> : devsym_traits<float> {};
template <class T> struct devsym_traits<const T> : devsym_traits<T> {};
template <class T> struct devsym_traits<volatile T> : devsym_traits<T> {};
template <class T> struct devsym_traits<const volatile T> : devsym_traits<T> {};
template <class T> struct devsym_traits<T &> : devsym_traits<T> {};
template <class T> struct devsym_traits<T *__restrict__> : devsym_traits<T *> {};
template <class T, decltype(sizeof 0) N> struct devsym_traits<T[N]> : devsym_traits<T> {};
template <class T, decltype(sizeof 0) N> struct devsym_traits<const T[N]> : devsym_traits<T> {};
#endif
"""


def spelling_of(own: Type) -> str:
    """The type in C++, with a space after it unless it ends in a star."""
    if own.kind is Kind.NUMBER:
        return NUMBERS[own.name][0] + " "
    if own.kind is Kind.STRING:
        return "const char *"
    if own.element is None:
        return own.name + " "
    element = spelling_of(own.element)
    if own.kind is Kind.ARRAY:
        return f"devsym_array<{element.rstrip()}> "
    return element if own.kind is Kind.INLINE else element + "*"


def definition_of(own: Type) -> str:
    natural = max(member.type.alignment for member in own.fields)
    alignment = f"alignas({own.alignment}) " if own.alignment > natural else ""
    members = "".join(
        f"    {spelling_of(member.type)}{member.name}"
        + (f"[{member.type.length}];\n" if member.type.kind is Kind.INLINE else ";\n")
        for member in own.fields
    )
    return f"struct {alignment}{own.name} {{\n{members}}};\n"


def conditions_on(value: str, own: Type) -> Iterator[str]:
    """What holds for a C++ expression of this type. Signedness is left open, for enums' sake."""
    traits = f"devsym_traits<decltype({value})>"
    yield f"sizeof({value}) == {own.size}"
    number = own.element if own.kind is Kind.INLINE else own
    if number and number.kind is Kind.NUMBER:
        # Half and complex numbers have many spellings.
        if number.name not in ("float16", "bfloat16", "complex64", "complex128"):
            yield f"{traits}::is_real == {int(number.name.startswith('float'))}"
        yield f"!{traits}::is_pointer"
    elif own.kind is Kind.ARRAY and own.element:
        yield f"devsym_traits<decltype({value}.data)>::is_pointer"
        yield f"sizeof({value}.count) == {POINTER_BYTES}"
        yield from conditions_on(f"{value}.data[0]", own.element)
    elif own.kind not in (Kind.STRUCT, Kind.INLINE):
        yield f"{traits}::is_pointer"
        # Untyped bytes and device memory may be behind a void pointer.
        if own.element and own.kind is not Kind.ADDRESS and own.element.name != "uint8":
            yield from conditions_on(f"{value}[0]", own.element)


def assertion(conditions: list[str], subject: str) -> str:
    indent = "\n" + " " * len("static_assert(")
    message = f'"the {subject} is not that of its Python class"'
    return f"static_assert({(' &&' + indent).join(conditions)},{indent}{message});\n"


def assertions_of(own: Type) -> Iterator[str]:
    name = own.name
    whole = [f"sizeof({name}) == {own.size}", f"alignof({name}) == {own.alignment}"]
    yield assertion(whole, f"size or alignment of {name}")
    for member in own.fields:
        start = member.name + (".data" if member.type.kind is Kind.ARRAY else "")
        conditions = [f"DEVSYM_OFFSET_OF({name}, {start}) == {member.offset}"]
        conditions += conditions_on(f"(({name} *)0)->{member.name}", member.type)
        yield assertion(conditions, f"offset or type of {name}.{member.name}")


def types_of(classes: tuple[type, ...]) -> list[Type]:
    found: list[Type] = []
    for cls in classes:
        root = struct_type(cls)
        _native.check_types(root, layouts_of(root))
        found += reachable(root)
    return found


def structs_in_order(found: list[Type]) -> list[Type]:
    """Each struct once, after those that it contains."""
    ordered: dict[type | None, Type] = {}

    def add(own: Type | None) -> None:
        if own and own.kind is Kind.INLINE:
            add(own.element)
        elif own and own.kind is Kind.STRUCT and own.cls not in ordered:
            for member in own.fields:
                add(member.type)
            ordered[own.cls] = own

    for own in found:
        add(own)
    return list(ordered.values())


def assertions(*classes: type) -> str:
    """C++ that compiles only if existing structs have the layouts of these classes.

    It covers the structs that they reach, and goes after the definitions.
    """
    structs = structs_in_order(types_of(classes))
    return (
        "\n"
        + CHECKING_TOOLS
        + "".join(text for own in structs for text in assertions_of(own))
    )


def declare(*classes: type) -> str:
    """CUDA C++ that defines these structs and those that they reach, and asserts their layouts."""
    found = types_of(classes)
    structs = structs_in_order(found)
    numbers = {own.name for own in found if own.kind is Kind.NUMBER}
    parts = [
        f"#include <{header}>\n" for name, header in HEADERS.items() if name in numbers
    ]
    if any(own.kind is Kind.ARRAY for own in found):
        parts.append(ARRAY_TEMPLATE)
    parts += [f"struct {own.name};\n" for own in structs]
    for own in structs:
        guard = f"DEVSYM_DECLARED_STRUCT_{own.name}"
        parts.append(f"#ifndef {guard}\n#define {guard}\n{definition_of(own)}#endif\n")
    return "\n" + "".join(parts) + assertions(*classes)
