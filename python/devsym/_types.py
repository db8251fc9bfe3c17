"""Turns annotated classes into types with the layout that a CUDA compiler gives them."""

from __future__ import annotations

import dataclasses
import enum
import operator
import sys
import types
import typing
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

import numpy as np

T = TypeVar("T")
Role = Literal["input", "output", "scratch"]

if TYPE_CHECKING:
    from typing_extensions import TypeAliasType, dataclass_transform

    # Such a field holds an array of any framework, a list or None, which no static type expresses.
    Array = TypeAliasType("Array", Any, type_params=(T,))
    Pointer = TypeAliasType("Pointer", Any, type_params=(T,))
    Inline = TypeAliasType("Inline", Any, type_params=(T,))
else:

    def dataclass_transform(**_):
        return lambda decorator: decorator

    class Array(Generic[T]):
        """`struct { T *data; long long count; }`, whose count is the length of its value."""

    class Pointer(Generic[T]):
        """`T *`. With field(count=...) an array; otherwise one struct, or device memory."""

    class Inline(Generic[T]):
        """`T name[length]`, with field(length=...)."""


POINTER_BYTES = 8
MAX_ALIGNMENT = 4096
MAX_STRUCT_BYTES = 2**41 - 1

# The name in CUDA and DLPack's type code of each number.
NUMBERS = {
    "int8": ("signed char", 0),
    "int16": ("short", 0),
    "int32": ("int", 0),
    "int64": ("long long", 0),
    "uint8": ("unsigned char", 1),
    "uint16": ("unsigned short", 1),
    "uint32": ("unsigned int", 1),
    "uint64": ("unsigned long long", 1),
    "float16": ("__half", 2),
    "float32": ("float", 2),
    "float64": ("double", 2),
    "bfloat16": ("__nv_bfloat16", 4),
    "complex64": ("float2", 5),
    "complex128": ("double2", 5),
    "bool": ("bool", 6),
}


class Kind(enum.IntEnum):
    """The values are those of Kind in native/types.h."""

    NUMBER = 0
    STRUCT = 1
    INLINE = 2
    ARRAY = 3
    POINTER = 4
    CHILD = 5
    ADDRESS = 6
    STRING = 7
    SCRATCH = 8


@dataclasses.dataclass(frozen=True)
class Options:
    count: str | None = None
    capacity: str | None = None
    length: int | None = None
    role: Role | None = None
    align: int | None = None
    unshared: bool = False


@dataclasses.dataclass(eq=False)
class Type:
    kind: Kind
    name: str  # a C identifier
    size: int = POINTER_BYTES
    alignment: int = POINTER_BYTES
    element: Type | None = None
    length: int = 0
    dtype: np.dtype[Any] | None = None  # if it holds no pointer
    dlpack_code: int = -1
    cls: type | None = None
    fields: list[Field] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(eq=False)
class Field:
    name: str
    type: Type
    options: Options
    offset: int = 0


@dataclasses.dataclass
class Declaration:
    """What @struct notes. Annotations are read at first use, since they may name later classes."""

    name: str
    align: int
    local_names: dict[str, Any]
    global_names: dict[str, Any]
    resolved: Type | None = None


def checked_alignment(align: int) -> int:
    align = operator.index(align)
    if not 0 < align <= MAX_ALIGNMENT or align & (align - 1):
        raise ValueError(f"align={align} is no power of two up to {MAX_ALIGNMENT}")
    return align


def expression_of(value: str | int | None) -> str | None:
    if isinstance(value, str) and "\0" in value:
        raise ValueError(f"{value!r} has a zero character")
    return (
        value if value is None or isinstance(value, str) else str(operator.index(value))
    )


def field(
    *,
    count: str | int | None = None,
    capacity: str | int | None = None,
    length: int | None = None,
    role: Role | None = None,
    align: int | None = None,
    unshared: bool = False,
    default: Any = dataclasses.MISSING,
    default_factory: Any = dataclasses.MISSING,
) -> Any:
    """A field's options.

    `count` and `capacity` are a Pointer's, as expressions over the struct's integers and earlier
    arrays, such as "offsets[n]". `length` is an Inline's. An "input" never comes back, an "output"
    is never sent, and "scratch" exists only on the device. `align` and `unshared` place a
    Pointer's device memory as DEVSYM_ALIGN and DEVSYM_UNSHARED do.
    """
    if role not in (None, *typing.get_args(Role)):
        raise ValueError(f'role={role!r} is none of "input", "output" and "scratch"')
    options = Options(
        expression_of(count),
        expression_of(capacity),
        None if length is None else operator.index(length),
        role,
        None if align is None else checked_alignment(align),
        bool(unshared),
    )
    if role == "scratch":
        return dataclasses.field(
            default=None, kw_only=True, metadata={"devsym": options}
        )
    return dataclasses.field(
        default=default, default_factory=default_factory, metadata={"devsym": options}
    )


@overload
def struct(cls: type[T], /) -> type[T]: ...
@overload
def struct(
    *, name: str | None = None, align: int = 1
) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(eq_default=False, field_specifiers=(field,))
def struct(
    cls: type[T] | None = None, /, *, name: str | None = None, align: int = 1
) -> Any:
    """Makes a dataclass that stands for a C struct with the same fields, in the same order.

    `name` is the struct's name in C, and `align` its least alignment in bytes.
    """
    alignment = checked_alignment(align)
    # A class inside a function may name that function's classes and imports in a string.
    caller = sys._getframe(1)
    local_names = {
        key: value
        for key, value in (
            {} if caller.f_locals is caller.f_globals else caller.f_locals
        ).items()
        if isinstance(value, (type, types.ModuleType))
    }
    global_names = caller.f_globals

    def decorate(plain: type[T]) -> type[T]:
        if "__dataclass_fields__" not in vars(plain):
            plain = dataclasses.dataclass(eq=False)(plain)
        names = {**local_names, plain.__name__: plain}
        declaration = Declaration(
            name or plain.__name__, alignment, names, global_names
        )
        setattr(plain, "__devsym__", declaration)  # noqa: B010
        return plain

    return decorate if cls is None else decorate(cls)


def declaration_of(cls: object) -> Declaration | None:
    return vars(cls).get("__devsym__") if isinstance(cls, type) else None


def round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def reachable(root: Type) -> Iterator[Type]:
    """Each type once, the root first."""
    found, seen = [root], {root}
    for own in found:
        yield own
        for other in (own.element, *(member.type for member in own.fields)):
            if other and other not in seen:
                seen.add(other)
                found.append(other)


class Resolver:
    """Resolves one root type. Every type that it reaches exists once, so identity compares them."""

    def __init__(self) -> None:
        self.known: dict[object, Type] = {}
        self.laid_out: dict[Type, bool] = {}  # False while that is under way

    def number(self, annotation: object) -> Type | None:
        is_class = isinstance(annotation, type) and issubclass(annotation, np.generic)
        is_builtin = any(
            annotation is builtin for builtin in (int, float, complex, bool)
        )
        if not (is_class or is_builtin or isinstance(annotation, np.dtype)):
            return None
        if is_class and annotation in (np.integer, np.floating, np.number, np.generic):
            return None
        own = np.dtype(typing.cast(Any, annotation))
        if own.name not in NUMBERS or not own.isnative:
            return None
        code = NUMBERS[own.name][1]
        number = Type(
            Kind.NUMBER,
            own.name,
            own.itemsize,
            own.itemsize,
            dtype=own,
            dlpack_code=code,
        )
        return self.known.setdefault(own.name, number)

    def derived(self, kind: Kind, element: Type | None, length: int = 0) -> Type:
        name = f"devsym_{kind.name.lower()}" + (f"_{element.name}" if element else "")
        size = 2 * POINTER_BYTES if kind is Kind.ARRAY else POINTER_BYTES
        fresh = Type(kind, name, size, element=element, length=length)
        return self.known.setdefault((kind, element, length), fresh)

    def struct(self, cls: Any, declaration: Declaration) -> Type:
        if cls in self.known:
            return self.known[cls]
        own = self.known[cls] = Type(
            Kind.STRUCT, declaration.name, 0, declaration.align, cls=cls
        )
        if cls.__dataclass_params__.frozen:
            raise TypeError(
                f"{cls.__name__} is frozen, so a download could not update it"
            )
        for member in dataclasses.fields(cls):
            options = member.metadata.get("devsym", Options())
            place = f"{cls.__name__}.{member.name}"
            member_type = self.resolve(
                annotation_of(cls, member, place), options, place
            )
            own.fields.append(Field(member.name, member_type, options))
        if not own.fields:
            raise TypeError(f"{cls.__name__} has no annotated field")
        return own

    def resolve(self, annotation: object, options: Options, place: str) -> Type:
        own = self.resolve_unchecked(annotation, options, place)
        holds_struct = own.kind is Kind.STRUCT or (
            own.kind is Kind.INLINE and own.element and own.element.kind is Kind.STRUCT
        )
        is_counted = own.kind is Kind.POINTER or (
            own.kind is Kind.SCRATCH and options.count
        )
        is_placed = is_counted or own.kind in (Kind.CHILD, Kind.STRING, Kind.SCRATCH)
        has_role = holds_struct or own.kind in (Kind.ARRAY, Kind.POINTER, Kind.CHILD)
        applies = {
            "count": is_counted,
            "capacity": is_counted,
            "length": own.kind is Kind.INLINE,
            "align": is_placed,
            "unshared": is_placed,
            "role": own.kind is Kind.SCRATCH
            or (has_role and options.role != "scratch")
            or (own.kind is Kind.STRING and options.role == "input"),
        }
        for option, is_allowed in applies.items():
            value = getattr(options, option)
            if value is not None and value is not False and not is_allowed:
                raise TypeError(
                    f"{place} is of a type that does not take {option}={value!r}"
                )
        return own

    def resolve_unchecked(
        self, annotation: object, options: Options, place: str
    ) -> Type:
        origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
        if origin in (typing.Union, types.UnionType) and arguments[2:] == ():
            others = [other for other in arguments if other is not type(None)]
            if len(others) == 1 and declaration_of(others[0]):
                return self.pointer(
                    self.resolve(others[0], Options(), place), options, place
                )
            if len(others) == 1 and not self.number(others[0]):
                return self.resolve_unchecked(others[0], options, place)
        if origin in (Array, Pointer, Inline):
            element = self.resolve(arguments[0], Options(), place)
            if origin is Array:
                return self.derived(Kind.ARRAY, element)
            if origin is Pointer:
                return self.pointer(element, options, place)
            return self.inline(element, options.length, place)
        if annotation is str:
            return self.derived(Kind.STRING, None)
        if declaration := declaration_of(annotation):
            return self.struct(annotation, declaration)
        if number := self.number(annotation):
            return number
        raise TypeError(
            f"{place} is annotated with {annotation!r}, but needs a number such as numpy.float32, "
            "str, a @devsym.struct, or devsym.Array, Pointer or Inline of one"
        )

    def pointer(self, element: Type, options: Options, place: str) -> Type:
        if options.count is None and element.kind not in (Kind.NUMBER, Kind.STRUCT):
            raise TypeError(f"{place} needs devsym.field(count=...)")
        if options.role == "scratch" and (options.count or element.kind is Kind.STRUCT):
            return self.derived(Kind.SCRATCH, element)
        if options.count is not None:
            return self.derived(Kind.POINTER, element)
        return self.derived(
            Kind.CHILD if element.kind is Kind.STRUCT else Kind.ADDRESS, element
        )

    def inline(self, element: Type, length: int | None, place: str) -> Type:
        if length is None or length <= 0:
            raise TypeError(f"{place} needs devsym.field(length=...), of at least 1")
        if element.kind not in (Kind.NUMBER, Kind.STRUCT):
            raise TypeError(
                f"{place} is inline, so its elements must be numbers or structs"
            )
        return self.derived(Kind.INLINE, element, length)

    def lay_out(self, own: Type) -> None:
        if own.kind is Kind.INLINE and own.element:
            self.lay_out(own.element)
            own.size, own.alignment = (
                own.length * own.element.size,
                own.element.alignment,
            )
        if own.kind is not Kind.STRUCT or self.laid_out.get(own):
            return
        if own in self.laid_out:
            raise TypeError(
                f'{own.name} contains itself; a pointer is "{own.name} | None"'
            )
        self.laid_out[own] = False
        for member in own.fields:
            self.lay_out(member.type)
            member.offset = round_up(own.size, member.type.alignment)
            own.size = member.offset + member.type.size
            own.alignment = max(own.alignment, member.type.alignment)
        own.size = round_up(own.size, own.alignment)
        if own.size > MAX_STRUCT_BYTES:
            raise ValueError(f"{own.name} has 2 TiB or more")
        own.dtype = structured_dtype(own)
        self.laid_out[own] = True

    def finish(self, root: Type) -> Type:
        for own in reachable(root):
            self.lay_out(own)
        return root


def annotation_of(cls: type, member: dataclasses.Field[Any], place: str) -> object:
    """Evaluates strings among the names of the class that declared the field."""
    owner = next(
        base
        for base in cls.__mro__
        if vars(base).get("__dataclass_fields__", {}).get(member.name) is member
        and not any(
            getattr(parent, "__dataclass_fields__", {}).get(member.name) is member
            for parent in base.__bases__
        )
    )
    declaration = declaration_of(owner)
    holder = types.SimpleNamespace(__annotations__={"it": member.type})
    try:
        return typing.get_type_hints(
            holder,
            declaration.global_names
            if declaration
            else vars(sys.modules[owner.__module__]),
            declaration.local_names if declaration else {},
        )["it"]
    except (NameError, AttributeError, SyntaxError) as error:
        raise TypeError(
            f"{place} has an annotation that cannot be read: {error}"
        ) from None


def structured_dtype(own: Type) -> np.dtype[Any] | None:
    formats: list[Any] = []
    for member in own.fields:
        element = member.type.element if member.type.kind is Kind.INLINE else None
        plain = (element or member.type).dtype
        # NumPy's sizes have 31 bits.
        if plain is None or own.size >= 2**31:
            return None
        formats.append((plain, (member.type.length,)) if element else plain)
    return np.dtype(
        {
            "names": [member.name for member in own.fields],
            "formats": formats,
            "offsets": [member.offset for member in own.fields],
            "itemsize": own.size,
        }
    )


def struct_type(cls: object) -> Type:
    declaration = declaration_of(cls)
    if not declaration:
        raise TypeError(f"{cls!r} is no class with @devsym.struct")
    if not declaration.resolved:
        resolver = Resolver()
        declaration.resolved = resolver.finish(resolver.struct(cls, declaration))
    return declaration.resolved


class Box:
    """The struct around a value that is none, so that every root is a struct."""

    def __init__(self, value: object) -> None:
        self.value = value


def box_type(annotation: object, options: Options) -> Type:
    resolver = Resolver()
    content = resolver.resolve(annotation, options, "the value")
    name = f"devsym_box_{content.name}"
    box = Type(
        Kind.STRUCT, name, 0, 1, cls=Box, fields=[Field("value", content, options)]
    )
    return resolver.finish(box)


def dtype(cls: type) -> np.dtype[Any]:
    """The structured dtype of a struct with no pointers. An array of it can stand for a list."""
    own = struct_type(cls)
    if own.dtype is None:
        raise TypeError(f"{own.name} holds a pointer, so it has no dtype")
    return own.dtype
