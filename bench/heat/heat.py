"""Time 100 steps of diffusion under torch.compile, and append the ratio to heat.cu's results.

Usage: heat.py RESULTS_FILE
"""

import math
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

# As in heat.cu and the sample's model.
SIZE = 16384
WEIGHT_X = WEIGHT_Y = 0.01 * 0.002 / 0.01**2
HALF_WAVES_X, HALF_WAVES_Y = 17, 16
STEPS = 100
RUNS = 5

Advance = Callable[[Tensor], Tensor]


def stencil(field: Tensor) -> Tensor:
    u = field[1:-1, 1:-1]
    along_x = field[1:-1, :-2] - 2 * u + field[1:-1, 2:]
    along_y = field[2:, 1:-1] - 2 * u + field[:-2, 1:-1]
    return u + WEIGHT_X * along_x + WEIGHT_Y * along_y


def between_two_fields(start: Tensor) -> Advance:
    """Each step writes the inside of a second field, and the two change places."""
    step = torch.compile(
        lambda field, inside: inside.copy_(stencil(field)), dynamic=False
    )
    spare = start.clone()

    def advance(field: Tensor) -> Tensor:
        other = spare
        for _ in range(STEPS):
            step(field, other[1:-1, 1:-1])
            field, other = other, field
        return field

    return advance


def into_new_fields(_start: Tensor) -> Advance:
    """Each step returns a new field, padded with the boundary's zeros."""
    step = torch.compile(
        lambda field: torch.nn.functional.pad(stencil(field), (1, 1, 1, 1)),
        dynamic=False,
    )

    def advance(field: Tensor) -> Tensor:
        for _ in range(STEPS):
            field = step(field)
        return field

    return advance


def sine(half_waves: int) -> tuple[Tensor, float]:
    """One direction of the mode, and its second difference as a multiple of itself."""
    radians = math.pi * half_waves / (SIZE + 1)
    values = torch.sin(
        radians * torch.arange(SIZE + 2, dtype=torch.float64, device="cuda")
    )
    values[-1] = 0
    return values.float(), -4 * math.sin(radians / 2) ** 2


def median_seconds(form: Callable[[Tensor], Advance]) -> float:
    along_x, rate_x = sine(HALF_WAVES_X)
    along_y, rate_y = sine(HALF_WAVES_Y)
    mode = torch.outer(along_y, along_x)
    advance = form(mode)
    field = advance(mode.clone())  # compiles
    seconds = []
    for _ in range(RUNS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        field = advance(field)
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)

    steps = STEPS * (RUNS + 1)
    decay = (1 + WEIGHT_X * rate_x + WEIGHT_Y * rate_y) ** steps
    error = float((field - decay * mode).abs().max())
    if not error <= 2 * steps * torch.finfo(torch.float32).eps:
        sys.exit(f"heat.py: an error of {error:g} from {form.__name__}")
    print(
        f"torch      {STEPS} steps in {1e3 * statistics.median(seconds):.2f} ms, {form.__name__}"
    )
    return statistics.median(seconds)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    path = Path(sys.argv[1])
    ours = {
        name: float(value)
        for name, value in map(str.split, path.read_text().splitlines())
    }
    torch_ms = 1e3 * min(map(median_seconds, (between_two_fields, into_new_fields)))
    ratio = torch_ms / ours["heat.steps_ms"]
    print(f"heat       {ratio:.2f} times as fast as torch.compile")
    with path.open("a") as results:
        print(f"heat.torch.steps_ms {torch_ms:.9g}", file=results)
        print(
            f"heat.torch.step_of_copy {STEPS * ours['heat.copy_ms'] / torch_ms:.9g}",
            file=results,
        )
        print(f"heat.over_torch {ratio:.9g}", file=results)


if __name__ == "__main__":
    main()
