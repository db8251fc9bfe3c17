"""Builds and runs the examples of the given pages, and checks the pages' links.

- A ```c, ```cpp or ```cuda example with a main is a program. A first line such as `// rows.cu`
  saves it under that name, and the page's shell lines that compile that file are run too.
- The other examples of a page are joined, and followed by examples/PAGE.c (or, for C++ and CUDA,
  PAGE.cc), which has the main. Every function in them must run.
- All of it runs on the host back end, where examples/cuda_on_host.h stands in for CUDA. nvcc
  compiles whatever has kernels or globals, and programs run on the GPU if there is one.
- A ```cmake example is configured against this checkout. packaging.sh builds such projects.
- What follows `prints: ` in a comment must be a line of the output.

tests/python/test_docs.py runs the ```python examples.

Usage: make check-docs [PAGES="README.md ..."]
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path.cwd()
DRIVERS = ROOT / "tests/checks/examples"
NVCC = os.environ["NVCC"]
BUILD = Path(os.environ["BUILD"]).resolve()
HAS_GPU = subprocess.call(BUILD / "gpu_probe", stdout=subprocess.DEVNULL) == 0
LIBRARIES = [f"{BUILD}/lib/libdevsym.a", "-lpthread", "-ldl", "-lm"]
MPI_LIBRARIES = [f"{BUILD}/lib/libdevsym_mpi.a", *os.environ["MPI_LIBS"].split()]
INCLUDES = [f"-I{ROOT}/include", f"-I{DRIVERS}", *os.environ["MPI_INCLUDES"].split()]
HOST_FLAGS = ["-DDEVSYM_HOST", "-Wall", "-Wextra", "-Werror", "--coverage"]
HOST_C = ["gcc", "-x", "c", "-std=gnu11"]
HOST_CXX = ["g++", "-x", "c++", "-std=c++17", "-include", "cuda_on_host.h"]
PRELUDE = "".join(
    f"#include <{name}.h>\n" for name in ("devsym/devsym", "stdbool", "stdio", "stdlib")
)
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LAUNCH = re.compile(r"(\w+)<<<(.*?)>>>(\(.*?\));")


class Failed(Exception):
    pass


class Missing(Exception):
    """An optional tool is not installed."""


@dataclass
class Example:
    page: Path
    line: int
    language: str
    code: str

    def numbered(self):
        """So that the compiler's messages, and gcov's counts, point into the page."""
        return f'#line {self.line} "{self.page}"\n{self.code}'


def examples_of(page):
    text = page.read_text()
    return [
        Example(page, text.count("\n", 0, match.start(2)) + 1, match[1], match[2])
        for match in FENCED.finditer(text)
    ]


def run(*command):
    result = subprocess.run(
        command, capture_output=True, text=True, check=False, timeout=600
    )
    if result.returncode != 0:
        raise Failed(
            f"{command[0]} exited with {result.returncode}\n{result.stdout}{result.stderr}"
        )
    return result.stdout


def run_example(source, *command):
    lines = run(*command).splitlines()
    for expected in re.findall(r"// prints: (.*)", source):
        if expected not in lines:
            raise Failed(f"it printed {lines}, not {expected!r}")


def run_on_host(source, is_c):
    launcher, libraries = [], LIBRARIES
    if "mpi.h>" in source:
        if not os.environ["MPICC"]:
            raise Missing("mpicc")
        launcher = [ROOT / "scripts/local-ranks.sh", "2"]
        libraries = MPI_LIBRARIES + LIBRARIES
    Path("example.gcda").unlink(missing_ok=True)
    Path("example.c").write_text(LAUNCH.sub(r"launch([&] { \1\3; }, \2);", source))
    compiler = HOST_C if is_c else HOST_CXX
    run(*compiler, *HOST_FLAGS, *INCLUDES, "-c", "example.c")
    run("g++", "--coverage", "example.o", *libraries, "-o", "example")
    run_example(source, *launcher, "env", "DEVSYM_CHECK=1", "./example")


def compile_for_gpu(source, *arguments):
    """Returns whether the source has anything for nvcc."""
    if not re.search(r"devsym/kernel\.h|__global__", source):
        return False
    if not NVCC:
        raise Missing("nvcc")
    Path("example.cu").write_text(source)
    run(NVCC, "-std=c++17", "-arch=sm_75", *INCLUDES, "example.cu", *arguments)
    return True


def check_program(example, shell_lines):
    source = example.numbered()
    run_on_host(source, example.language == "c")
    if compile_for_gpu(source, *LIBRARIES, "-o", "example") and HAS_GPU:
        run_example(source, "./example")
    if name := re.match(r"// (\w+\.cu)\n", example.code):
        Path(name[1]).write_text(example.code)
        for words in shell_lines:
            if name[1] in words:
                run(*(NVCC if word == "nvcc" else word for word in words))


def require_that_all_ran(fragments):
    """The macros' own functions have two underscores in their names, and need not run."""
    report = json.loads(run("gcov", "--stdout", "--json-format", "example.o"))
    files = [file for file in report["files"] if file["file"].endswith(".md")]
    for function in (function for file in files for function in file["functions"]):
        name = function["demangled_name"]
        is_the_examples = "__" not in name or "__devsym_describe" in name
        if is_the_examples and not function["execution_count"]:
            raise Failed(f"{name}, in line {function['start_line']}, never ran")
    ran = {
        line["line_number"] for file in files for line in file["lines"] if line["count"]
    }
    for example in fragments:
        if ran.isdisjoint(range(example.line, example.line + example.code.count("\n"))):
            raise Failed(f"nothing of the example in line {example.line} ran")


def check_fragments(fragments, suffix):
    driver = DRIVERS / (fragments[0].page.stem + suffix)
    if not driver.exists():
        raise Failed(f"it has no main, and there is no {driver.relative_to(ROOT)}")
    source = PRELUDE + "".join(example.numbered() for example in fragments)
    run_on_host(f'{source}#line 1 "{driver}"\n{driver.read_text()}', suffix == ".c")
    require_that_all_ran(fragments)
    compile_for_gpu(source, "-c")


def check_cmake(example):
    if not NVCC:
        raise Missing("nvcc")
    Path("CMakeLists.txt").write_text(example.code)
    Path("main.cu").touch()
    settings = {
        "CMAKE_CUDA_COMPILER": NVCC,
        "DEVSYM_URL": ROOT,
        "FETCHCONTENT_SOURCE_DIR_DEVSYM": ROOT,
    }
    run("cmake", "-B", "out", *(f"-D{key}={value}" for key, value in settings.items()))


def check_links(page):
    prose = FENCED.sub("", page.read_text())
    for link, path, anchor in re.findall(r"\]\((([^)#:]*)#?([^):]*))\)", prose):
        target = page.parent / path if path else page
        if not target.exists():
            raise Failed(f"{link} does not exist")
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            if anchor not in (
                re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles
            ):
                raise Failed(f"{link} is no heading")


def checks_of(page):
    """Yields a line, a function and its arguments."""
    examples = examples_of(page)

    def written_in(*languages):
        return [example for example in examples if example.language in languages]

    shell_lines = [
        shlex.split(line, comments=True)
        for example in written_in("sh")
        for line in example.code.splitlines()
    ]
    yield 1, check_links, page
    for suffix, group in (".c", written_in("c")), (".cc", written_in("cpp", "cuda")):
        fragments = [example for example in group if "int main(" not in example.code]
        if fragments:
            yield fragments[0].line, check_fragments, fragments, suffix
        for example in group:
            if example not in fragments:
                yield example.line, check_program, example, shell_lines
    for example in written_in("cmake"):
        yield example.line, check_cmake, example


def main():
    results = Counter()
    with tempfile.TemporaryDirectory() as folder:
        # The shell lines are written for the root of a checkout.
        os.chdir(folder)
        Path("include").symlink_to(ROOT / "include")
        Path("build").symlink_to(BUILD)
        for page in sys.argv[1:]:
            for line, check, *arguments in checks_of(ROOT / page):
                try:
                    check(*arguments)
                    results["passed"] += 1
                except Missing as tool:
                    print(f"SKIPPED: {page}:{line}, because {tool} was not found")
                    results["skipped"] += 1
                except Failed as failure:
                    print(f"FAILED: {page}:{line}: {failure}")
                    results["failed"] += 1
    if not HAS_GPU:
        print("SKIPPED: running the examples on a GPU, because none is usable")
        results["skipped"] += 1
    print(
        "docs:", ", ".join(f"{results[r]} {r}" for r in ("passed", "failed", "skipped"))
    )
    return results["failed"] > 0 or not results["passed"]


if __name__ == "__main__":
    sys.exit(main())
