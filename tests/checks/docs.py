"""Compiles the ```c, ```cpp and ```cuda examples of the given pages, and runs the whole programs.

- An example with no #include gets <devsym/devsym.h> and the usual C headers. It may continue the
  examples before it, back to the last one that has an #include.
- One that starts with a comment such as /* model.h */ can be included by later ones.
- One in C that uses <devsym/kernel.h> must compile both for the host back end and with nvcc.
- One in C or C++ that has a main must link, and exit with 0 on the host back end.

Usage: make check-docs [PAGES="README.md ..."]
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

NVCC = os.environ["NVCC"]
BUILT = Path(os.environ["BUILD"], "lib").resolve()
LIBRARIES = [f"{BUILT}/libdevsym.a", "-lpthread", "-ldl", "-lm"]
MPI_LIBRARIES = [f"{BUILT}/libdevsym_mpi.a", *os.environ["MPI_LIBS"].split()]
INCLUDES = ["-I.", f"-I{Path.cwd()}/include", *os.environ["MPI_INCLUDES"].split()]
# Examples leave things unused that the reader's program would use.
WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-unused", "-Wno-unused-parameter"]
HOST_COMPILERS = {
    "c": [*shlex.split(os.environ["CC"]), "-x", "c", "-std=gnu11"],
    "cpp": [*shlex.split(os.environ["CXX"]), "-x", "c++", "-std=c++11"],
}
PRELUDE = "".join(
    f"#include <{name}.h>\n"
    for name in ("devsym/devsym", "stdbool", "stdio", "stdlib", "string")
)
FENCED = re.compile(r"^ *```([\w+]*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
LANGUAGES = {"c": "c", "cpp": "cpp", "c++": "cpp", "cuda": "cuda", "cu": "cuda"}


@dataclass
class Example:
    place: str
    language: str
    code: str
    numbered_code: str  # so that the compiler's messages point into the page


class Missing(Exception):
    """An optional tool is not installed."""


def examples_of(page: Path) -> Iterator[Example]:
    text = page.read_text()
    for match in FENCED.finditer(text):
        if match[1] in LANGUAGES:
            line = text.count("\n", 0, match.start(2)) + 1
            numbered = f'#line {line} "{page}"\n{match[2]}'
            yield Example(f"{page}:{line}", LANGUAGES[match[1]], match[2], numbered)


def commands_for(language: str, source: str, folder: Path) -> list[list[str]]:
    uses_mpi = "mpi.h>" in source
    if uses_mpi and not os.environ["MPICC"]:
        raise Missing("mpicc")
    arguments = [*INCLUDES, "example"]
    commands = []
    if language != "cuda":
        compiler = [*HOST_COMPILERS[language], "-DDEVSYM_HOST", *WARNINGS, *arguments]
        if re.search(r"\bint main\(", source):
            libraries = MPI_LIBRARIES + LIBRARIES if uses_mpi else LIBRARIES
            commands.append([*compiler, "-x", "none", *libraries, "-o", "program"])
            if not uses_mpi:
                commands.append([str(folder / "program")])
        else:
            commands.append([*compiler, "-fsyntax-only"])
    if language == "cuda" or "<devsym/kernel.h>" in source:
        if NVCC:
            commands.append(
                [NVCC, "-x", "cu", "-arch=sm_75", "-rdc=true", "-ptx", *arguments]
            )
        elif language == "cuda":
            raise Missing("nvcc")
    return commands


def complaint_about(language: str, source: str, folder: Path) -> str:
    """Empty if the source passes."""
    (folder / "example").write_text(source)
    for command in commands_for(language, source, folder):
        result = subprocess.run(
            command,
            cwd=folder,
            capture_output=True,
            text=True,
            check=False,
            timeout=300,
        )
        if result.returncode != 0:
            return f"{command[0]} exited with {result.returncode}\n{result.stdout}{result.stderr}"
    return ""


def check_page(page: Path, folder: Path) -> Iterator[str]:
    earlier = PRELUDE
    for example in examples_of(page):
        code = example.numbered_code
        if header := re.match(r"\s*(?:/\*|//) (\w+\.(?:h|cuh))\b", example.code):
            (folder / header[1]).write_text(code)
        sources = [code] if "#include" in code else [PRELUDE + code, earlier + code]
        try:
            for source in sources:
                complaint = complaint_about(example.language, source, folder)
                if not complaint:
                    break
        except Missing as tool:
            print(f"SKIPPED: {example.place}, because {tool} was not found")
            yield "skipped"
            continue
        earlier = code if "#include" in code else earlier + code
        if complaint:
            print(f"FAILED: {example.place}: {complaint}")
        yield "failed" if complaint else "passed"


def main() -> None:
    results = []
    for page in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            results += check_page(Path(page), Path(folder))
    print(
        "docs:",
        ", ".join(f"{results.count(r)} {r}" for r in ("passed", "failed", "skipped")),
    )
    sys.exit("failed" in results or not results)


if __name__ == "__main__":
    main()
