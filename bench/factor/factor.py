"""The rival of the factor sample: PyTorch's topk, gather and linalg.solve.

Reads the L and D that bench/factor/factor.c left, and adds its own figures to the results.
Usage: factor.py N K RESULTS DATA
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

BACKENDS = ("default", "magma", "cusolver")
PROBE_ROWS = 256
REPEATS = 3
CHECKED_ROWS = 64
MAX_BACKWARD_ERROR = 2e-6
# The sample's whole budget. PyTorch's indices and its copy for the LU come on top.
SYSTEM_BYTES = 8 << 30


class Factor(NamedTuple):
    """Rows of C, padded to one length with zero values, and of D."""

    columns: Tensor
    values: Tensor
    diagonal: Tensor


def gather(matrix: Tensor, columns: Tensor) -> Tensor:
    """L[N,N] for each row N of columns. One flat index is faster than two broadcast ones."""
    narrow = columns.int() if matrix.numel() < 2**31 else columns
    flat = narrow[:, :, None] * len(matrix) + narrow[:, None, :]
    return matrix.view(-1).index_select(0, flat.view(-1)).view(flat.shape)


def factor_rows(matrix: Tensor, k: int, rows: range) -> Factor:
    """One batch. A row with too few columns gets equations x = 0 for the rest."""
    width = min(k, rows[-1])
    block = matrix[rows.start : rows.stop, : rows[-1]]
    candidates = torch.arange(rows[-1], device=matrix.device)
    row_numbers = torch.arange(rows.start, rows.stop, device=matrix.device)[:, None]
    masked = block.masked_fill(candidates >= row_numbers, -torch.inf)
    # topk breaks ties as it likes, which is free. Sorted columns make the gather faster.
    columns = masked.topk(width, sorted=False).indices.sort().values
    right = block.gather(1, columns)
    systems = gather(matrix, columns)
    if rows.start < width:
        padding = columns >= row_numbers
        right.masked_fill_(padding, 0)
        systems.masked_fill_(padding[:, :, None], 0).masked_fill_(
            padding[:, None, :], 0
        )
        systems.diagonal(dim1=1, dim2=2).masked_fill_(padding, 1)
    # The systems are symmetric, and their transposes are in the order that the solvers want.
    values = torch.linalg.solve_ex(systems.mT, right[:, :, None]).result[:, :, 0]
    diagonal = matrix.diagonal()[rows.start : rows.stop] - (right * values).sum(1)
    return Factor(columns, values, diagonal)


def batches(n: int, k: int) -> Iterator[range]:
    """Every row but the first, which has no system. Rows that need padding are kept apart."""
    size = max(1, SYSTEM_BYTES // (4 * k * k))
    for begin, end in ((1, k), (k, n)):
        for start in range(begin, end, size):
            yield range(start, min(start + size, end))


def factor(matrix: Tensor, k: int) -> list[Factor]:
    return [factor_rows(matrix, k, rows) for rows in batches(len(matrix), k)]


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """The first run warms up and is not counted."""
    samples = []
    for _ in range(1 + repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[1:])


def choose_backend(matrix: Tensor, k: int) -> str:
    """Selects the back end that is fastest on the last few rows."""
    rows = range(max(1, len(matrix) - PROBE_ROWS), len(matrix))
    seconds = {}
    for backend in BACKENDS:
        if backend != "magma" or torch.cuda.has_magma:
            torch.backends.cuda.preferred_linalg_library(backend)
            seconds[backend] = median_seconds(partial(factor_rows, matrix, k, rows), 1)
            print(f"PyTorch, {backend}: {seconds[backend]:.3f} s for {len(rows)} rows")
    best = min(seconds, key=seconds.__getitem__)
    torch.backends.cuda.preferred_linalg_library(best)
    return best


def check(matrix: Tensor, parts: list[Factor], sample_diagonal: Tensor) -> None:
    """Exits unless the rival solved its systems, and they were the sample's."""
    last = parts[-1]
    columns, values = last.columns[-CHECKED_ROWS:], last.values[-CHECKED_ROWS:].double()
    systems = matrix[columns[:, :, None], columns[:, None, :]].double()
    right = matrix[-len(columns) :].gather(1, columns).double()
    residual = right - (systems @ values[:, :, None])[:, :, 0]
    scale = systems.abs().sum(2).amax(1) * values.abs().amax(1) + right.abs().amax(1)
    if not (residual.abs().amax(1) <= MAX_BACKWARD_ERROR * scale).all():
        sys.exit("factor: PyTorch's backward error is too large")
    # A few systems are so ill-conditioned that two right answers differ.
    diagonal = torch.cat([part.diagonal for part in parts])
    agreeing = (
        torch.isclose(diagonal, sample_diagonal[1:], rtol=0.01).double().mean().item()
    )
    if agreeing < 0.95:
        sys.exit(
            f"factor: PyTorch's D agrees with the sample's in only {agreeing:.1%} of rows"
        )


def main() -> None:
    n, results = int(sys.argv[1]), Path(sys.argv[3])
    k = min(int(sys.argv[2]), n - 1)
    data = torch.from_file(sys.argv[4], size=n * n + n, dtype=torch.float32).cuda()
    matrix, sample_diagonal = data[: n * n].view(n, n), data[n * n :]

    backend = choose_backend(matrix, k)
    seconds = median_seconds(partial(factor, matrix, k), REPEATS)
    check(matrix, factor(matrix, k), sample_diagonal)
    print(f"PyTorch {torch.__version__}, {backend}: {seconds:.3f} s")

    figures = dict(line.split() for line in results.read_text().splitlines())
    with results.open("a") as file:
        print(f"factor.torch_s {seconds:.6g}", file=file)
        print(
            f"factor.over_torch {seconds / float(figures['factor.devsym_s']):.6g}",
            file=file,
        )


if __name__ == "__main__":
    main()
