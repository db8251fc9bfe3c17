"""Prints devsym's binary interface, one fact a line, from the public headers and the libraries.

A compatible change only adds lines. Clang's syntax tree gives the names, and a generated program
gives the numbers. Opaque types have no fields in the headers, so they are free to change.

Usage: describe_abi.py FOLDER_OF_THE_BUILT_LIBRARIES [COMPILER_FLAG...]
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Node = dict[str, Any]
LIBRARIES = ("libdevsym", "libdevsym_mpi")
HEADERS = sorted(Path("include/devsym").glob("*.h"))
# These may grow although they state no size. Only the library makes a tracer, and an extent's
# `options` says which of its later fields exist.
GROWING = ("devsym__tracer", "devsym__extent")
# Constants that describe the compiler or the back end.
CIRCUMSTANTIAL = ("DEVSYM__HAS_", "DEVSYM__FINDER")
NUMERIC_MACRO = re.compile(
    r"^#define (DEVSYM_(?!VERSION)\w+) +[(\d][\dxXuUlL<() ]*(?:/\*|$)", re.MULTILINE
)


def output_of(*command: str | Path) -> str:
    result = subprocess.run(command, check=False, text=True, stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit(f"describe_abi.py: {command[0]} failed")
    return result.stdout


def is_ours(node: Node) -> bool:
    return str(node.get("name", "")).lower().startswith("devsym_")


def children(node: Node, kind: str) -> list[Node]:
    return [child for child in node.get("inner", []) if child.get("kind") == kind]


def fact(text: str, *numbers: str) -> str:
    """A C statement that prints `text`, with the numbers for its %lld."""
    arguments = "".join(f", (long long)({number})" for number in numbers)
    return f'printf("{text}\\n"{arguments});'


def records(tree: Node) -> Iterator[tuple[str, str, Node]]:
    """Each struct's name, its spelling in C, and its definition."""
    untagged = {}
    for node in tree["inner"]:
        if node["kind"] == "RecordDecl" and node.get("completeDefinition"):
            if is_ours(node):
                yield node["name"], f"{node['tagUsed']} {node['name']}", node
            elif "name" not in node:
                untagged[node["id"]] = node
        elif node["kind"] == "TypedefDecl" and is_ours(node):
            owned = node["inner"][0].get("ownedTagDecl", {}).get("id")
            if owned in untagged:
                yield node["name"], node["name"], untagged[owned]


def layout_facts(
    name: str, spelling: str, record: Node, inner_aliases: dict[str, str]
) -> Iterator[str]:
    fields = [field for field in children(record, "FieldDecl") if "name" in field]
    # A struct that states its own size may grow at the end.
    if name not in GROWING and (not fields or fields[0]["name"] != "struct_bytes"):
        yield fact(f"struct {name} has %lld bytes", f"sizeof({spelling})")
    yield fact(f"struct {name} is aligned to %lld", f"_Alignof({spelling})")
    for field in fields:
        field_type = re.sub(r" at [^)]*", "", field["type"]["qualType"])
        field_type = re.sub(r"\w+", lambda m: inner_aliases.get(m[0], m[0]), field_type)
        yield fact(
            f"field {name}.{field['name']} at %lld: {field_type}",
            f"offsetof({spelling}, {field['name']})",
        )


def facts(tree: Node) -> Iterator[str]:
    aliases = {
        alias["name"]: alias["type"]["qualType"]
        for alias in filter(is_ours, children(tree, "TypedefDecl"))
        if "ownedTagDecl" not in alias["inner"][0]
    }
    # The names that macros make up for a type are no part of the interface.
    inner_aliases = {name: aliases[name] for name in aliases if "__devsym_" in name}
    for name, spelling, record in records(tree):
        yield from layout_facts(name, spelling, record, inner_aliases)
    for name in aliases.keys() - inner_aliases:
        yield fact(f"typedef {name}: {aliases[name]}")
    constants = [
        constant["name"]
        for enumeration in children(tree, "EnumDecl")
        for constant in filter(is_ours, children(enumeration, "EnumConstantDecl"))
    ]
    for header in HEADERS:
        constants += NUMERIC_MACRO.findall(header.read_text())
    for constant in constants:
        if not constant.startswith(CIRCUMSTANTIAL):
            yield fact(f"constant {constant} = %lld", constant)


def defined_symbols(folder: Path, suffix: str, *flags: str) -> dict[str, str]:
    """Maps each global name to its spelling with a symbol version."""
    files = [folder / (library + suffix) for library in LIBRARIES]
    listing = output_of("nm", "-g", "--defined-only", *flags, *files)
    rows = [row for row in map(str.split, listing.splitlines()) if len(row) == 3]
    return {name.split("@")[0]: name for _, kind, name in rows if kind != "A"}


def function_lines(tree: Node, libraries: Path) -> list[str]:
    declared = {
        function["name"]: function["type"]["qualType"]
        for function in filter(is_ours, children(tree, "FunctionDecl"))
        if children(function, "VisibilityAttr")
    }
    exported = defined_symbols(libraries, ".so", "--dynamic")
    faults = [
        f"{name} is declared but not exported" for name in declared.keys() - exported
    ]
    faults += [
        f"{name} is exported but not declared" for name in exported.keys() - declared
    ]
    # NVTX's symbols are weak, and meant to merge with those of the user's own copy.
    faults += [
        f"{name}, in the archive, could clash with a user's name"
        for name in defined_symbols(libraries, ".a")
        if not name.startswith(("devsym_", "nvtx", "InitializeInjectionNvtx2"))
    ]
    if faults:
        sys.exit("\n".join(sorted(faults)))
    return [
        f"function {exported[name]}: {signature}"
        for name, signature in declared.items()
    ]


def main(libraries: Path, flags: list[str]) -> None:
    includes = "".join(f"#include <devsym/{header.name}>\n" for header in HEADERS)
    clang = ["clang", "-std=c11", "-DDEVSYM_HOST", "-Iinclude", *flags]
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "probe.c"), Path(folder, "probe")
        source.write_text(includes)
        dump = output_of(*clang, "-fsyntax-only", "-Xclang", "-ast-dump=json", source)
        tree = json.loads(dump)
        body = "\n".join(["#include <stdio.h>", "int main(void) {", *facts(tree), "}"])
        source.write_text(includes + body)
        output_of(*clang, source, "-o", program)
        lines = output_of(program).splitlines() + function_lines(tree, libraries)
    print("\n".join(sorted(set(lines))))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
