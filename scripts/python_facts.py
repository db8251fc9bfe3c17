"""Prints what mk/python.mk needs: the extension's suffix, nanobind's folder, and include folders.

It fails if this Python cannot build the package.
"""

import importlib.util
import os
import sys
import sysconfig


def folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    if not spec or not spec.origin:
        sys.exit(f"{package} is not installed")
    return os.path.dirname(spec.origin)


def main() -> None:
    numpy, nanobind = folder_of("numpy"), folder_of("nanobind")
    python = sysconfig.get_path("include")
    if sys.hexversion < 0x030A0000 or not os.path.exists(f"{python}/Python.h"):
        sys.exit("Python 3.10 or later is needed, with its headers")
    includes = [python, f"{nanobind}/include", f"{nanobind}/ext/robin_map/include"]
    includes += [f"{numpy}/_core/include", f"{numpy}/core/include"]  # NumPy 2 and 1
    print(sysconfig.get_config_var("EXT_SUFFIX"), nanobind, *includes)


if __name__ == "__main__":
    main()
