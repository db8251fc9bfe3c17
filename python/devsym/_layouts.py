"""States a type as the tables that devsym_build_types takes. See <devsym/builder.h>."""

from typing import NamedTuple

from devsym._types import POINTER_BYTES, Field, Kind, Options, Type, reachable

VALUE, ARRAY, CHILD, STRING, FOREIGN = 0, 1, 2, 3, 5  # DEVSYM_FIELD_VALUE and so on
ROLES = {None: 0, "input": 1, "output": 2, "scratch": 4}
UNSHARED = 8


class Row(NamedTuple):
    name: str
    kind: int
    offset: int
    element: str | None = None
    length: int = 0
    count_expression: str | None = None
    capacity_expression: str | None = None
    alignment: int = 0
    options: int = 0


class Layout(NamedTuple):
    name: str
    size: int
    alignment: int
    fields: list[Row]


def row_of(member: Field) -> Row:
    own, options = member.type, member.options
    if own.kind is Kind.ADDRESS:
        return Row(member.name, FOREIGN, member.offset)
    role = "input" if own.kind is Kind.STRING else options.role
    element = own if own.kind in (Kind.NUMBER, Kind.STRUCT, Kind.ARRAY) else own.element
    kinds = {
        Kind.POINTER: ARRAY,
        Kind.SCRATCH: ARRAY if options.count else CHILD,
        Kind.CHILD: CHILD,
        Kind.STRING: STRING,
    }
    return Row(
        member.name,
        kinds.get(own.kind, VALUE),
        member.offset,
        element.name if element else None,
        own.length,
        options.count,
        options.capacity,
        options.align or 0,
        ROLES[role] | (UNSHARED if options.unshared else 0),
    )


def rows_of(own: Type) -> list[Row]:
    if own.kind is Kind.STRUCT:
        return [row_of(member) for member in own.fields]
    if own.kind is Kind.ARRAY and own.element:
        return [
            Row("data", ARRAY, 0, own.element.name, count_expression="count"),
            Row("count", VALUE, POINTER_BYTES, "int64"),
        ]
    # An array's elements must be structs, so a bare pointer there gets one around it.
    return [row_of(Field("data", own, Options()))]


def layouts_of(root: Type) -> list[Layout]:
    found = list(reachable(root))
    elements = {own.element for own in found}
    return [
        Layout(own.name, own.size, own.alignment, rows_of(own))
        for own in found
        if own.kind in (Kind.STRUCT, Kind.ARRAY)
        or (own in elements and own.kind is not Kind.NUMBER)
    ]
