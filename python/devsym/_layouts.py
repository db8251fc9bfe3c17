"""States types as the tables that devsym_build_types takes, and builds them. See <devsym/builder.h>."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from devsym import _native
from devsym._resolve import Resolver
from devsym._struct import declaration_of
from devsym._types import POINTER_BYTES, Field, Kind, Options, Type, reachable

VALUE, ARRAY, CHILD, STRING, FOREIGN = 0, 1, 2, 3, 5  # DEVSYM_FIELD_VALUE and so on
ROLES = {None: 0, "input": 1, "output": 2, "scratch": 4}
UNSHARED, HANDLE = 8, 1 << 30


class Row(NamedTuple):
    name: str
    kind: int
    offset: int
    element: str | None = None
    length: int = 0
    count_expression: str | None = None
    capacity_expression: str | None = None
    row_count_expression: str | None = None
    alignment: int = 0
    options: int = 0


class Layout(NamedTuple):
    name: str
    size: int
    alignment: int
    fields: list[Row]


def value_row(row: Row, own: Type) -> Row:
    """An inline array of any rank is flat there."""
    length = 1
    while own.kind is Kind.INLINE:
        length, own = length * own.length, own.pointee
    if own.kind is Kind.TEXT:
        return row._replace(element="int8", length=length * own.length)
    return row._replace(element=own.name, length=length if row.length else 0)


def rows_of_field(member: Field) -> list[Row]:
    own, options = member.type, member.options
    counts = options.count or ()
    role = "input" if own.kind is Kind.STRING else options.role
    row = Row(
        member.name,
        ARRAY,
        member.offset,
        own.element.name if own.element else None,
        own.length,
        counts[0] if counts else None,
        options.capacity,
        alignment=options.align or 0,
        options=ROLES[role] | (UNSHARED if options.unshared else 0),
    )
    if own.kind is Kind.ADDRESS:
        return [Row(member.name, FOREIGN, member.offset)]
    if own.kind is Kind.GROWABLE:
        # Its parts are fields of the struct itself, whose others the capacity may name.
        count, capacity = f"{member.name}__count", f"{member.name}__capacity"
        return [
            row._replace(count_expression=count),
            Row(count, VALUE, member.offset + POINTER_BYTES, "int64"),
            Row(capacity, VALUE, member.offset + 2 * POINTER_BYTES, "int64"),
        ]
    if counts and own.pointee.kind is Kind.POINTER:
        return [
            row._replace(
                element=own.pointee.pointee.name,
                count_expression=None if own.length else counts[0],
                row_count_expression=counts[-1],
            )
        ]
    if counts:
        return [row]
    if own.kind in (Kind.CHILD, Kind.SCRATCH, Kind.STRING):
        return [row._replace(kind=STRING if own.kind is Kind.STRING else CHILD)]
    if own.kind is Kind.ARRAY and role == "input":
        # Only the elements stay behind. The pointer must move with its struct in a sort.
        row = row._replace(options=row.options | HANDLE)
    return [value_row(row._replace(kind=VALUE), own)]


def in_order_of_statements(fields: list[Field]) -> list[Field]:
    """An array comes before the fields whose expressions index it, wherever it lies in the struct."""
    by_name = {member.name: member for member in fields}
    met: set[Field] = set()
    ordered: list[Field] = []

    def add(member: Field) -> None:
        if member not in met:
            met.add(member)
            for name in re.findall(
                r"(?<![.>\w])(\w+)\s*\[", member.options.expressions
            ):
                if name in by_name and by_name[name].type.kind is Kind.POINTER:
                    add(by_name[name])
            ordered.append(member)

    for member in fields:
        add(member)
    return ordered


def rows_of(own: Type) -> list[Row]:
    if own.fields:
        rows: list[Row] = []
        for member in in_order_of_statements(own.fields):
            member.row = len(rows)
            rows += rows_of_field(member)
        return rows
    if own.kind is Kind.ARRAY:
        shape = Row("shape", VALUE, 2 * POINTER_BYTES, "int64", own.rank)
        return [
            Row("data", ARRAY, 0, own.pointee.name, count_expression="count"),
            Row("count", VALUE, POINTER_BYTES, "int64"),
            *([shape] if own.rank else []),
        ]
    # An array's elements must be structs, so a bare pointer there gets one around it.
    return rows_of_field(Field("data", own, Options()))


def layouts_of(roots: tuple[Type, ...]) -> list[Layout]:
    found = list(reachable(*roots))
    elements = {own.element for own in found}
    bare_pointers = Kind.CHILD, Kind.ADDRESS, Kind.STRING
    # The builder refuses two structs of one name. Other types of one name are the same in C.
    layouts = {
        own if own.kind is Kind.STRUCT else own.name: Layout(
            own.name, own.size, own.alignment, rows_of(own)
        )
        for own in found
        if own.kind in (Kind.STRUCT, Kind.RECORD, Kind.ARRAY)
        or (own in elements and own.kind in bare_pointers)
    }
    return list(layouts.values())


class Compiled(NamedTuple):
    """Root types with their native twins, which borrow from them."""

    native: _native.Types
    roots: tuple[Type, ...]
    pools: Type | None


def compile_roots(*roots: tuple[Any, Options | None]) -> Compiled:
    """Each is a struct's class and None, or the annotation and options of what a box holds."""
    resolver = Resolver()
    resolved = tuple(
        resolver.box(annotation, options)
        if options
        else resolver.resolve(annotation, Options(), "the value")
        for annotation, options in roots
    )
    resolver.finish(*resolved)
    pools = resolver.pools(*resolved)
    layouts = layouts_of((*resolved, pools) if pools else resolved)
    return Compiled(_native.Types(resolved, pools, layouts), resolved, pools)


def compile_struct(cls: object) -> Compiled:
    declaration = declaration_of(cls)
    if not declaration:
        raise TypeError(f"{cls!r} is no class with @devsym.struct")
    if not declaration.compiled:
        declaration.compiled = compile_roots((cls, None))
    return declaration.compiled


def dtype(cls: type) -> np.dtype[Any]:
    """The structured dtype of a struct with no pointers. An array of it can stand for a list."""
    (own,) = compile_struct(cls).roots
    if own.dtype is None:
        raise TypeError(f"{own.name} holds a pointer, so it has no dtype")
    return own.dtype
