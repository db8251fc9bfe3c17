"""Closing, collection, threads, streams, snapshots, and the ways in which a process ends."""

import copy as copying
import gc
import itertools
import subprocess
import sys
import textwrap
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import devsym
import numpy as np
import pytest
from support import (
    SCALE_ROWS,
    Csr,
    Node,
    Table,
    Tensor,
    csr,
    fails,
    floats,
    lists,
    swap,
)


def test_every_use_after_close_is_refused(backend, tmp_path, live_symbols):
    copy = backend.upload(csr())
    assert live_symbols() == 1
    copy.close()
    copy.close()
    assert live_symbols() == 0
    for call in copy.upload, copy.download, copy.wait, copy.download_copy:
        with fails("STATE", "is closed"):
            call()
    for call in copy.save, copy.restore:
        with fails("STATE", "is closed"):
            call(tmp_path / "file")
    for name in "pointer", "value":
        with fails("STATE", "is closed"):
            getattr(copy, name)


@pytest.mark.parametrize("argument", ["pointer", "value"])
def test_an_argument_keeps_its_symbol_alive(backend, live_symbols, argument):
    row = floats(1)
    is_alive = weakref.ref(row)
    kept = getattr(backend.upload(Table(1, [row])), argument)
    del row
    assert live_symbols() == 1
    assert is_alive() is not None
    del kept
    assert live_symbols() == 0
    assert is_alive() is None


def test_a_struct_that_holds_its_own_symbol_is_collected(backend, live_symbols):
    table = Table(1, [floats(1), backend.tensor(floats(2))])
    table.symbol = backend.upload(table)
    table.pointer, table.rows_on_device = table.symbol.pointer, table.symbol.device.rows
    is_alive = weakref.ref(table)
    del table
    assert live_symbols() == 0
    assert is_alive() is None


def test_a_class_is_collected(host):
    cls = devsym.struct(type("Passing", (), {"__annotations__": {"x": int}}))
    host.upload(cls(1)).close()
    is_alive = weakref.ref(cls)
    del cls
    gc.collect()
    assert is_alive() is None


def test_an_interrupt_leaves_a_symbol_usable(backend):
    """It comes at each line of Python in turn, and its traceback is kept as a REPL keeps it."""
    table, kept = Table(1, [floats(1), Tensor(floats(2))]), []
    copy = backend.upload(table)

    def interrupt(frame, event, _):
        if (
            event == "line"
            and "devsym" in frame.f_code.co_filename
            and next(lines) == number
        ):
            raise KeyboardInterrupt
        return interrupt

    for number in itertools.count():
        lines = itertools.count()
        try:
            sys.settrace(interrupt)
            copy.upload(stream=0)
            copy.download(only="rows")
            copy.download()
            break
        except KeyboardInterrupt as error:
            kept.append(error)
        finally:
            sys.settrace(None)
        copy.upload()
    assert len(kept) > 10
    copy.close()


def test_a_copy_outlives_its_symbol(backend):
    with backend.upload(Table(1, [floats(1, 2)])) as copy:
        row = copy.download_copy().rows[0]
    del copy
    assert row.tolist() == [1, 2]


def test_no_reference_is_leaked(host):
    row, node = floats(1), Node(1)
    table = Table(1, [row, floats(2)])
    before = [
        sys.getrefcount(value) for value in (row, node, table, table.rows, row.dtype)
    ]
    for _ in range(3):
        with host.upload(table) as copy, host.upload(Node(0, node)):
            host.run(copy, swap("p->rows[0]", "p->rows[1]"))
            copy.download()
            copy.download_copy()
            copy.upload()
        with pytest.raises(TypeError):
            host.upload(Table(1, [row, node]))
    del copy, _
    assert [
        sys.getrefcount(value) for value in (row, node, table, table.rows, row.dtype)
    ] == before


def test_a_symbol_cannot_be_copied(host):
    with pytest.raises(TypeError, match="cannot be copied"):
        copying.copy(host.upload(csr()))


def test_python_code_within_an_upload_cannot_close_the_symbol(host):
    class Meddler(Tensor):
        def __dlpack_device__(self):
            table.rows.clear()
            copy.close()

    table = Table(1, [])
    with host.upload(table) as copy:
        table.rows += [Meddler(floats(1)), floats(2)]
        with pytest.raises(ValueError, match="in the middle of a call"):
            copy.upload()
        copy.upload()


def test_threads_share_symbols(backend):
    shared = backend.upload(Table(1, [floats(i) for i in range(50)]))

    def work(number):
        own = Table(1, [floats(number)])
        for _ in range(30):
            with backend.upload(own, name="same") as copy:
                own.rows[0][0] = -1
                shared.upload()
                shared.download()
                copy.download()
        return own.rows[0][0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [0, 1, 2, 3]


def test_other_threads_run_during_a_transfer(host):
    copy = host.upload(Table(1, [np.ones(1 << 23, np.float32)]))
    state, seen, started = ["idle"], set(), threading.Event()

    def watch():
        started.set()
        while state[0] != "done":
            seen.add(state[0])
            threading.Event().wait(0.0005)

    # Then the watcher gets the GIL only if a transfer gives it up.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    watcher = threading.Thread(target=watch)
    try:
        watcher.start()
        started.wait()
        for name in "upload", "download":
            state[0] = name
            for _ in range(200):
                if name not in seen:
                    getattr(copy, name)()
    finally:
        state[0] = "done"
        sys.setswitchinterval(interval)
        watcher.join()
    assert {"upload", "download"} <= seen


# ---- Streams ----


def test_a_download_in_a_stream_arrives_in_wait(backend):
    tables = [Table(2, [floats(1)]), Table(3, [floats(1)])]
    first, second = (backend.upload(table, stream=0) for table in tables)
    for copy in first, second:
        backend.run(copy, SCALE_ROWS + "p->scale = 0;")
        copy.download(stream=0)
    assert tables[0].rows[0][0] == 1
    with fails("STATE", r"call wait\(\)"):
        first.upload()
    first.wait()
    assert [(table.scale, table.rows[0][0]) for table in tables] == [(0, 2), (0, 3)]
    second.wait()
    second.upload()


def test_closing_delivers_a_pending_download(backend, live_symbols):
    table = Table(2, [floats(1)])
    with backend.upload(table) as copy:
        backend.run(copy, SCALE_ROWS)
        copy.download(stream=0)
    assert (table.rows[0][0], live_symbols()) == (2, 0)


def test_a_symbol_that_is_dropped_with_a_download_pending_is_freed(
    backend, live_symbols
):
    tables = [Table(2, [floats(1)]) for _ in range(3)]
    kept = backend.upload(tables[0])
    kept.download(stream=0)
    for table in tables[1:]:
        copy = backend.upload(table)
        backend.run(copy, SCALE_ROWS)
        copy.download(stream=0)
    del copy
    backend.upload(np.int32(0)).close()
    assert live_symbols() == 3  # since `kept` may still wait for that stream
    del kept
    backend.upload(np.int32(0)).close()
    assert ([table.rows[0][0] for table in tables], live_symbols()) == ([1, 1, 1], 0)


def test_dropped_downloads_do_not_pile_up_in_a_stream(backend):
    tables = [Table(2, [floats(1)]) for _ in range(50)]
    references = [weakref.ref(table) for table in tables]
    while tables:
        backend.upload(tables.pop(), stream=0).download(stream=0)
    assert sum(own() is not None for own in references) <= 16
    backend.upload(np.int32(0)).close()


def test_wait_reports_a_wild_kernel_to_its_own_symbol_too(backend):
    good, bad = backend.upload(csr()), backend.upload(csr())
    backend.run(bad, "p->n = 100;")
    for copy in good, bad:
        copy.download(stream=0)
    for copy in good, bad:
        with fails("DEVICE_DATA", "offsets"):
            copy.wait()
        copy.wait()
        copy.upload()


def test_wait_reports_a_host_that_changed_shape(backend):
    table = Table(1, [floats(1)])
    with backend.upload(table) as copy:
        copy.download(stream=0)
        table.rows.clear()
        with fails("SHAPE", "rows changed"):
            copy.wait()


def test_wait_writes_no_memory_that_an_array_gave_up(backend):
    table = Table(1, [np.ones(1 << 20, np.float32)])
    with backend.upload(table) as copy:
        copy.download(stream=0)
        table.rows[0].resize(1, refcheck=False)
        with fails("SHAPE", r"rows\[0\] changed"):
            copy.wait()
        copy.upload()


# ---- Snapshots ----


def test_a_snapshot_comes_back_in_place_or_as_a_copy(backend, tmp_path):
    path = tmp_path / "état.snapshot"
    with backend.upload(Table(2, [floats(1, 2), floats(3)]), name="table") as copy:
        backend.run(copy, SCALE_ROWS)
        copy.save(path)
    fitting, blank = Table(0, [floats(0, 0), floats(0)]), Table(0, [])
    with (
        backend.upload(fitting, name="table") as a,
        backend.upload(blank, name="table") as b,
    ):
        a.restore(path)
        a.download()
        assert (fitting.scale, lists(fitting.rows)) == (2, [[2, 4], [6]])
        b.restore(str(path))
        with fails("SHAPE"):
            b.download()
        assert lists(b.download_copy().rows) == [[2, 4], [6]]
        with fails("IO"):
            a.restore(tmp_path / "missing")
    with (
        backend.upload(csr(), name="table") as other,
        fails("TYPE", "Table in the snapshot"),
    ):
        other.restore(path)


def test_a_snapshot_leaves_device_tensors_where_they_are(backend, tmp_path):
    tensor = backend.tensor(floats(1))
    table = Table(2, [tensor, floats(3)])
    matrix = Csr(2, backend.tensor(csr().offsets), backend.tensor(csr().values))
    with backend.upload(table) as copy, backend.upload(matrix) as other:
        copy.save(tmp_path / "table")
        other.save(tmp_path / "matrix")
        backend.run(copy, SCALE_ROWS)
        copy.restore(tmp_path / "table")
        other.restore(tmp_path / "matrix")
        backend.run(copy, SCALE_ROWS)
        backend.run(other, "p->values[0] = 9;")
        copy.download()
        other.download()
    assert table.rows[0] is tensor
    assert (backend.read(tensor), table.rows[1].tolist()) == ([4], [6])
    assert backend.read(matrix.values) == [9, 2, 3]


# ---- Whole processes ----

ENDINGS = {
    "live objects": """
        cycle = Table(1, [floats(1)])
        cycle.copy = devsym.to_device(cycle, backend=backend)
        copy.download(stream=0)
        pointer, fresh = copy.pointer, cycle.copy.download_copy()
    """,
    "an exit handler": "atexit.register(copy.download)",
    "daemon threads": """
        def work():
            while True:
                started.set()
                devsym.to_device(Table(1, [np.ones(1 << 18, np.float32)]), backend=backend).download()
        started = threading.Event()
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        started.wait()
        copy.download()
    """,
    "a fork": """
        if os.fork() == 0:
            try:
                copy.upload()
            except devsym.Error:
                copy.close()
                del copy
                fresh = devsym.to_device(np.int32(5), backend="host").download_copy()
                sys.exit(0 if fresh == 5 else 1)
            sys.exit(2)
        assert os.wait()[1] == 0
        copy.download()
    """,
}

PRELUDE = """
import atexit, os, sys, threading
import numpy as np, devsym
@devsym.struct
class Table:
    scale: np.float32
    rows: devsym.Array[devsym.Array[np.float32]]
floats = lambda *values: np.array(values, np.float32)
backend = sys.argv[1]
copy = devsym.to_device(Table(1, [floats(1)]), backend=backend)
"""


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_process_ends_quietly_with(backend, ending):
    program = PRELUDE + textwrap.dedent(ENDINGS[ending])
    command = [
        sys.executable,
        "-Wignore::DeprecationWarning",
        "-c",
        program,
        backend.name,
    ]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=120, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_without_a_gpu_it_imports_and_says_so():
    program = """if True:
        import os, sys
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        import devsym, numpy
        try:
            devsym.to_device(numpy.int32(1))
        except devsym.Error as error:
            print(error.status, "cupy" in sys.modules or "torch" in sys.modules)
    """
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output == "DEVSYM_ERROR_NO_DEVICE False\n"


def test_the_version_is_that_of_the_header():
    header = Path(__file__).parents[2] / "include/devsym/devsym.h"
    lines = [
        line
        for line in header.read_text().splitlines()
        if "#define DEVSYM_VERSION_" in line
    ]
    assert devsym.__version__ == ".".join(line.split()[-1] for line in lines)
