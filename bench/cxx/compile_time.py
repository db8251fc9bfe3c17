"""Measures what including devsym.hpp adds to a compile.

Usage: compile_time.py RESULTS_FILE NVCC CXX
"""

import shlex
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

ROUND_COUNT = 3
STANDARD_HEADERS = ("array", "memory", "optional", "stdexcept", "string", "vector")


def seconds_for(compiler: list[str], source: str) -> float:
    with TemporaryDirectory() as folder:
        path = Path(folder, "source")
        path.write_text(source)
        flags = ["-std=c++17", "-O2", "-Iinclude", "-c", "-o", f"{path}.o"]
        started = time.perf_counter()
        subprocess.run([*compiler, *flags, str(path)], check=True)
        return time.perf_counter() - started


def main() -> None:
    results_path, nvcc, cxx = sys.argv[1:]
    compilers = {"host": [*shlex.split(cxx), "-x", "c++", "-DDEVSYM_HOST"]}
    if nvcc:
        compilers["nvcc"] = [*shlex.split(nvcc), "-x", "cu", "-arch=sm_75"]
    standard = "".join(f"#include <{name}>\n" for name in STANDARD_HEADERS)
    with open(results_path, "a") as results:
        for name, compiler in compilers.items():
            for _ in range(ROUND_COUNT):
                empty = seconds_for(compiler, "")
                base = seconds_for(compiler, standard)
                whole = seconds_for(compiler, "#include <devsym/devsym.hpp>\n")
                print(
                    f"{name}: empty {empty:.2f} s, with the standard headers "
                    f"{base:.2f} s, with devsym.hpp {whole:.2f} s"
                )
                print(f"cxx.{name}.own_s {whole - base:.3f}", file=results)
                print(f"cxx.{name}.whole_s {whole - empty:.3f}", file=results)


if __name__ == "__main__":
    main()
