"""Modules, kernel arguments, streams and tensors of the real frameworks. Most need a GPU."""

import gc

import devsym
import numpy as np
import pytest
from support import SCALE_ROWS, Table, fails, floats, lists

SOURCE = f"""{devsym.declare(Table)}
__device__ Table table;
__constant__ float filter[3];
__device__ float *samples;
namespace stats {{ __device__ int calls; }}
__device__ void scale(Table *p) {{ {SCALE_ROWS} }}
extern "C" __global__ void scale_global() {{ scale(&table); }}
extern "C" __global__ void by_pointer(Table *p) {{ scale(p); }}
extern "C" __global__ void by_value(int before, Table value) {{ scale(&value); }}
extern "C" __global__ void convolve() {{ samples[1] *= filter[2]; stats::calls++; }}
extern "C" __global__ void slow_fill(float *out) {{
    for (long long start = clock64(); clock64() - start < 100000000;) {{}}
    *out = 5;
}}
"""


@pytest.fixture
def module(cupy):
    return cupy.RawModule(code=SOURCE)


@pytest.fixture
def torch(cupy):
    return pytest.importorskip("torch")


def launch(module, name, *arguments):
    module.get_function(name)((1,), (1,), arguments)


def global_bytes(cupy, module):
    return cupy.ndarray(24, np.uint8, module.get_global("table")).get().tobytes()


def test_a_global_of_a_raw_module(cupy, module):
    table = Table(2, [floats(1, 2), cupy.asarray(floats(3))])
    with devsym.bind(module, "table", table) as symbol:
        launch(module, "scale_global")
        symbol.download()
    assert lists(table.rows) == [[2, 4], [6]]
    assert global_bytes(cupy, module) == bytes(24)


def test_plain_constants_pointers_and_scalars(module):
    samples = floats(1, 2)
    with (
        devsym.bind(module, "filter", floats(0, 0, 3)),
        devsym.bind(
            module, "samples", samples, type=devsym.Pointer[np.float32]
        ) as pointer,
        devsym.bind(module, "stats::calls", np.int32(4)) as calls,
    ):
        launch(module, "convolve")
        pointer.download()
        calls.download()
    assert (samples.tolist(), calls.host) == ([1, 6], 5)


def test_a_global_stays_until_it_is_bound_again(cupy, module):
    row = cupy.ones(1, np.float32)
    devsym.bind(module, "table", Table(2, [row]))
    gc.collect()
    with pytest.raises(TypeError, match=r"rows\[0\] holds float64"):
        devsym.bind(module, "table", Table(9, [np.ones(1)]))
    with fails("TYPE", "24 bytes"):
        devsym.bind(module, "table", np.int32(1))
    launch(module, "scale_global")
    with devsym.bind(module, "table", Table(3, [row])):
        launch(module, "scale_global")
    assert row.tolist() == [6]


def test_a_wrong_name_or_size(module):
    with fails("NOT_FOUND", "no variable tabel"):
        devsym.bind(module, "tabel", Table(1, []))
    with fails("TYPE", "12 bytes"):
        devsym.bind(module, "filter", np.zeros(3))


def test_two_modules_with_the_same_names(cupy, module):
    kernel = cupy.RawKernel(SOURCE + "// another", "scale_global")
    tables = Table(2, [floats(1)]), Table(3, [floats(1)])
    with (
        devsym.bind(module.module.ptr, "table", tables[0]) as first,
        devsym.bind(kernel, "table", tables[1]) as second,
    ):
        launch(module, "scale_global")
        kernel((1,), (1,), ())
        first.download()
        second.download()
    assert [table.rows[0][0] for table in tables] == [2, 3]


def test_arguments_by_pointer_and_by_value(cupy, module):
    table = Table(2, [floats(1)])
    with devsym.to_device(table) as copy:
        launch(module, "by_pointer", copy.pointer)
        table.scale = 5
        launch(module, "by_value", np.int32(0), copy.value)
        copy.download()
    assert table.rows[0][0] == 10
    row = cupy.ones(1, np.float32)
    launch(module, "by_pointer", devsym.to_device(Table(7, [row])).pointer)
    assert row.tolist() == [7]


def test_cuda_core_and_its_handles(cupy):
    core = pytest.importorskip("cuda.core")
    if not hasattr(core, "Device"):
        core = pytest.importorskip("cuda.core.experimental")
    device = core.Device()
    device.set_current()
    stream, config = device.create_stream(), core.LaunchConfig(grid=1, block=1)
    options = core.ProgramOptions(arch="sm_{}{}".format(*device.compute_capability))
    code = core.Program(SOURCE, "c++", options).compile("cubin")
    table = Table(2, [floats(1)])
    for target, own_stream in (code, stream), (code.handle, stream.handle):
        with devsym.bind(target, "table", table, stream=own_stream) as symbol:
            core.launch(stream, config, code.get_kernel("scale_global"))
            core.launch(stream, config, code.get_kernel("by_pointer"), symbol.pointer)
            symbol.download(own_stream)
            symbol.wait()
    assert table.rows[0][0] == 16


@pytest.mark.parametrize("is_async", [False, True])
def test_a_tensor_is_ordered_behind_its_producers_stream(cupy, module, is_async):
    producer, consumer = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    row = cupy.zeros(1, np.float32)
    with devsym.bind(module, "table", Table(2, [])) as symbol:
        launch(module, "scale_global")  # which loads the kernel, and may wait
        cupy.cuda.Device().synchronize()
        symbol.host.rows = [row]
        with producer:
            launch(module, "slow_fill", row)
            symbol.upload(consumer if is_async else None)
        with consumer:
            launch(module, "scale_global")
    assert row.tolist() == [10]


def test_a_stream_is_not_waited_for_until_wait(cupy, module):
    stream, table = cupy.cuda.Stream(non_blocking=True), Table(2, [floats(1)])
    busy = cupy.zeros(1, np.float32)
    with devsym.bind(module, "table", table) as symbol, stream:
        for is_warm in False, True:
            launch(module, "slow_fill", busy)
            symbol.upload(stream)
            launch(module, "scale_global")
            symbol.download(stream)
            assert not (is_warm and stream.done)
            symbol.wait()
    assert table.rows[0][0] == 4


def test_pytorch_tensors_on_both_sides(torch, module):
    rows = [torch.ones(2, device="cuda"), torch.ones(1), torch.ones(3).pin_memory()]
    stream = torch.cuda.Stream()
    with devsym.bind(module, "table", Table(2, rows), stream=stream) as symbol:
        symbol.wait()
        launch(module, "scale_global")
        symbol.download()
        assert lists(rows) == [[2, 2], [2], [2, 2, 2]]
        rows[1].share_memory_()
        with fails("SHAPE", r"rows\[1\] changed"):
            symbol.download()
    with pytest.raises(ValueError, match=r"rows\[0\] cannot be exported.*detach"):
        devsym.to_device(Table(1, [torch.ones(1, device="cuda", requires_grad=True)]))
    with pytest.raises(ValueError, match=r"rows\[0\] is not C-contiguous"):
        devsym.to_device(Table(1, [torch.ones(2, 2, device="cuda").T]))


def test_pytorch_half_bfloat16_bool_and_complex(torch, cupy):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16

    @devsym.struct
    class Exotic:
        half: devsym.Array[np.float16]
        brain: devsym.Array[bfloat16]
        flags: devsym.Array[bool]
        waves: devsym.Array[np.complex64]
        factor: bfloat16

    kinds = torch.float16, torch.bfloat16, torch.bool, torch.complex64
    tensors = [torch.ones(2, dtype=kind, device="cuda") for kind in kinds]
    source = """extern "C" __global__ void run(Exotic e) {
        e.half[1] = __float2half(3); e.brain[1] = e.factor; e.flags[1] = false; e.waves[1].y = 2;
    }"""
    kernel = cupy.RawKernel(devsym.declare(Exotic) + source, "run")
    kernel((1,), (1,), (devsym.to_device(Exotic(*tensors, 2.5)).value,))
    assert lists(tensors) == [[1, 3], [1, 2.5], [True, False], [1, 1 + 2j]]


def test_a_jax_array_is_read_in_place(cupy, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    table = Table(0, [jax.device_put(floats(1, 7))])
    source = 'extern "C" __global__ void run(Table *p) { p->scale = p->rows[0][1]; }'
    with devsym.to_device(table) as copy:
        cupy.RawKernel(devsym.declare(Table) + source, "run")(
            (1,), (1,), (copy.pointer,)
        )
        copy.download()
    assert table.scale == 7
