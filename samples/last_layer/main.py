"""Runs a CNN up to its last layer, and lets a kernel of our own finish it, with no copy.

Usage: main.py path/to/liblast_layer.so

A library built for CUDA gets PyTorch's and CuPy's arrays. One built for the host back end gets
NumPy's.
"""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from layer import LastLayer

PICTURES, CHANNELS, SIZE, CLASSES = 8, 32, 28, 10
TOLERANCE = 1e-5


@dataclass
class Case:
    title: str
    activations: Any
    weights: Any
    bias: Any
    expected: Any  # from the framework's own last layer
    from_dlpack: Callable[[Any], Any]
    address: Callable[[Any], int]


def torch_cases() -> Iterator[Case]:
    import torch
    from torch import nn

    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    body = nn.Sequential(
        nn.Conv2d(3, 16, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, CHANNELS, 3),
        nn.ReLU(),
    ).cuda()
    linear = nn.Linear(CHANNELS, CLASSES).cuda()
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), linear)
    parameters = linear.weight.detach(), linear.bias.detach()

    def case(title: str, x: Any) -> Case:
        return Case(
            title, x, *parameters, head(x), torch.from_dlpack, torch.Tensor.data_ptr
        )

    activations = body(torch.rand(PICTURES, 3, SIZE, SIZE, device="cuda"))
    yield case("PyTorch", activations)
    yield case("PyTorch, a view", activations[1::2, :, 2:, ::3].transpose(2, 3))
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.current_stream().wait_stream(torch.cuda.default_stream())
        yield case(
            "PyTorch, a stream",
            body(torch.rand(PICTURES, 3, SIZE, SIZE, device="cuda")),
        )
        torch.cuda.synchronize()


def array_cases(title: str, xp: Any, address: Callable[[Any], int]) -> Iterator[Case]:
    """A network of one convolution, in NumPy or in CuPy."""
    xp.random.seed(1)

    def random(*shape: int) -> Any:
        return xp.random.uniform(-1, 1, shape).astype(xp.float32)

    pictures, filters = random(PICTURES, 3, SIZE, SIZE), random(3, 3, CHANNELS, 3)
    weights, bias = random(CLASSES, CHANNELS), random(CLASSES)
    size = SIZE - 2
    sums = sum(
        xp.einsum(
            "ki,nihw->nkhw", filters[y, x], pictures[:, :, y : y + size, x : x + size]
        )
        for y in range(3)
        for x in range(3)
    )
    activations = xp.ascontiguousarray(xp.maximum(sums, 0))
    view = activations[1::2, :, ::-1, 2::3]
    for name, x in (title, activations), (f"{title}, a view", view):
        expected = x.mean(axis=(2, 3), dtype=xp.float64) @ weights.T + bias
        yield Case(name, x, weights, bias, expected, xp.from_dlpack, address)


def numpy_cases() -> Iterator[Case]:
    import numpy

    return array_cases("NumPy", numpy, lambda array: array.ctypes.data)


def cupy_cases() -> Iterator[Case]:
    import cupy

    return array_cases("CuPy", cupy, lambda array: array.data.ptr)


def error_of(scores: Any, expected: Any) -> float:
    return float(abs(scores - expected).max() / abs(expected).max())


def run_case(layer: LastLayer, case: Case) -> tuple[Any, bool]:
    """Returns the scores, and whether both arrays crossed over with no copy."""
    layer.run(case.activations, case.weights, case.bias)
    scores = case.from_dlpack(layer)
    print(f"{case.title}: {' x '.join(map(str, case.activations.shape))} activations")
    is_shared = True
    for name, array in ("activations", case.activations), ("scores", scores):
        theirs, ours = case.address(array), layer.address(name)
        verdict = "no copy" if theirs == ours else "COPIED"
        print(
            f"  {name:11} at {theirs:#x} in the framework, {ours:#x} in the global: {verdict}"
        )
        is_shared &= theirs == ours
    print(
        f"  relative error against its own layer: {error_of(scores, case.expected):.1e}"
    )
    return scores, is_shared


def main() -> int:
    if len(sys.argv) != 2:
        print(__doc__, file=sys.stderr)
        return 2
    layer = LastLayer(sys.argv[1])
    on_gpu = {"torch": torch_cases, "cupy": cupy_cases}
    results = []
    for module, cases in (
        on_gpu if layer.is_on_gpu else {"numpy": numpy_cases}
    ).items():
        if importlib.util.find_spec(module) is None:
            print(f"SKIPPED: {module} is not installed")
            continue
        results += [(case, *run_case(layer, case)) for case in cases()]
    layer.close()
    if not results:
        return 0

    # Each tensor still holds its own scores, although the registry is gone.
    right = sum(
        is_shared and error_of(scores, case.expected) <= TOLERANCE
        for case, scores, is_shared in results
    )
    print(f"After closing the registry, {right} of {len(results)} results are right")
    return 0 if right == len(results) else 1


if __name__ == "__main__":
    sys.exit(main())
