"""Normalises 10,000 NumPy rows of different lengths in place, with a CuPy kernel."""

import sys

import cupy
import devsym
import numpy as np


@devsym.struct
class Table:
    total: np.float32  # what each row should add up to
    rows: devsym.Array[devsym.Array[np.float32]]
    longest: int = 0


KERNEL = """
__device__ Table table;

extern "C" __global__ void normalise() {
    const long long i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= table.rows.count) {
        return;
    }
    const devsym_array<float> row = table.rows[i];
    float sum = 0;
    for (long long j = 0; j < row.count; j++) {
        sum += row[j];
    }
    for (long long j = 0; j < row.count; j++) {
        row[j] *= table.total / sum;
    }
    atomicMax(&table.longest, row.count);
}
"""


def main() -> int:
    random = np.random.default_rng(1)
    rows = [
        random.random(length, np.float32) for length in random.integers(1, 500, 10_000)
    ]
    table = Table(total=np.float32(100), rows=rows)

    module = cupy.RawModule(code=devsym.declare(Table) + KERNEL)
    with devsym.bind(module, "table", table) as symbol:
        module.get_function("normalise")((len(rows) // 128 + 1,), (128,), ())
        symbol.download()

    right = sum(bool(np.isclose(row.sum(), 100)) for row in rows)
    print(
        f"{right} of {len(rows)} rows add up to 100; the longest has {table.longest} elements"
    )
    return 0 if right == len(rows) and table.longest == max(map(len, rows)) else 1


if __name__ == "__main__":
    sys.exit(main())
