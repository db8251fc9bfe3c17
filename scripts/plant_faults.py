#!/usr/bin/env python3
"""Checks the tests: plants one bug at a time in a copy of the tree, and requires them to fail."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ".deps bench include kernels mk mpi samples scripts src tests"
# Part of the suite is enough to turn it red, and builds faster.
SUITES = "combinations kernel_edits registry shapes streams"


class Bug(NamedTuple):
    title: str
    path: str
    correct: str
    wrong: str


BUGS = [
    Bug(
        "a dropped relocation in an upload",
        "src/transfer/packing.c",
        "devsym__device_value_of(&self->all, i)",
        "i == 2 ? link->value : devsym__device_value_of(&self->all, i)",
    ),
    Bug(
        "a dropped relocation in a trim",
        "src/transfer/compact.c",
        "if (now != old) {",
        "if (now != old && i > 0) {",
    ),
    Bug(
        "a dropped reference to a shared payload",
        "src/store/binding.c",
        "[i]->references++;",
        "[i]->references = 1;",
    ),
    Bug(
        "a reference that is never dropped",
        "src/store/binding.c",
        "devsym__drop_payload(store, binding->reached[i]);",
        "if (i != 1) devsym__drop_payload(store, binding->reached[i]);",
    ),
    Bug(
        "a missing wait for a symbol's earlier stream",
        "src/transfer/pending.c",
        "DEVSYM__TRY(engine->device.backend->order_after_event(stream, earlier->done));",
        "(void)stream;",
    ),
    Bug(
        "a missing wait for the stream before a release frees memory",
        "src/transfer/pending.c",
        "if (engine->device.backend->has_happened(pending->done)) {",
        "if (true) {",
    ),
]


def failed_tests(tree: Path) -> int:
    """Builds and runs the suite for the host back end. A build that fails is no red suite."""
    make = ["make", "-s", "NVCC=", "SANITIZE=", "WERROR=", "BUILD=build", "CFLAGS=-O0"]
    subprocess.run(
        [*make, f"SUITES={SUITES}", "build/host/suite"],
        cwd=tree,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    # A bug may hang a test; it then fails after 30 s.
    environment = {**os.environ, "CK_TIMEOUT_MULTIPLIER": "0.05"}
    result = subprocess.run(
        ["build/host/suite"],
        cwd=tree,
        env=environment,
        capture_output=True,
        check=False,
    )
    totals = re.search(rb"^host: \d+ passed, (\d+) failed", result.stdout, re.MULTILINE)
    if not totals:
        sys.exit("the suite did not finish")
    return int(totals.group(1))


def is_caught(tree: Path, bug: Bug) -> bool:
    file = tree / bug.path
    original = file.read_text()
    if original.count(bug.correct) != 1:
        sys.exit(
            f"{bug.path} no longer has `{bug.correct}` exactly once; update {__file__}"
        )
    file.write_text(original.replace(bug.correct, bug.wrong))
    failures = failed_tests(tree)
    file.write_text(original)
    print(
        f"{bug.title}: {failures} tests fail"
        if failures
        else f"FAILED: none sees {bug.title}"
    )
    return failures > 0


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder)
        shutil.copy(ROOT / "Makefile", tree)
        for name in FOLDERS.split():
            if (ROOT / name).exists():
                shutil.copytree(ROOT / name, tree / name, symlinks=True)
        if failed_tests(tree) > 0:
            sys.exit("the suite fails before any bug is planted")
        caught = sum(is_caught(tree, bug) for bug in BUGS)
    print(f"planted_faults: {caught} passed, {len(BUGS) - caught} failed, 0 skipped")
    return 0 if caught == len(BUGS) else 1


if __name__ == "__main__":
    sys.exit(main())
