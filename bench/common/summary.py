"""Joins the benchmarks' results with their targets, and prints the closing table.

Usage: summary.py FOLDER MEDIANS_FILE BENCHMARK...

FOLDER has each benchmark's NAME.txt and NAME.log. bench/README.md describes those and targets.txt.
The exit status is 1 if a measurement failed. A missed target is only printed.
"""

import math
import re
import statistics
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# Each name's values, one for each round.
Results = dict[str, list[float]]

BENCH_FOLDER = Path(__file__).resolve().parent.parent
BOUND = re.compile(r"(>=|<=|shown in) *([\d.e+-]*) *(.*)")
CHOICE = re.compile(r"\{(.*?)\}")
RATIO = re.compile(r"(.*)<(.+)/(.+)>(.*)")
# The chance that the true median lies beyond one end of its interval, where rounds allow.
TAIL_PROBABILITY = 0.05
MAX_NOTES = 10
# From best to worst. With a question mark, the rounds fall on both sides of the bound.
VERDICTS = ("", "met", "met?", "MISSED?", "MISSED", "not measured", "FAILED")


@dataclass(frozen=True)
class Target:
    title: str
    pattern: str
    relation: str
    bound: float | None
    unit: str

    def shortfall(self, value: float) -> float:
        """Positive if the value misses the bound."""
        excess = value - (self.bound or 0)
        return -excess if self.relation == ">=" else excess


@dataclass(frozen=True)
class Figure:
    """One name or ratio of a target, judged."""

    name: str
    verdict: str
    value: float | None = None
    interval: tuple[float, float] | None = None


def read_results(path: Path) -> Results:
    results: Results = defaultdict(list)
    for line in path.read_text().splitlines():
        name, value = line.split()
        results[name].append(float(value))
    return dict(results)


def read_targets(benchmark: str, results: Results) -> Iterator[Target]:
    """The rows of the benchmark's targets.txt, less those of sections that were not run."""
    path = BENCH_FOLDER / benchmark / "targets.txt"
    is_shown = True
    for line in path.read_text().splitlines():
        if line.startswith("["):
            is_shown = f"{benchmark}.{line.strip('[]')}" in results
        elif line and not line.startswith("#") and is_shown:
            title, pattern, bound = (part.strip() for part in line.split("|"))
            match = BOUND.fullmatch(bound)
            if not match:
                raise ValueError(f'{path}: cannot read the bound "{bound}"')
            number = float(match[2]) if match[2] else None
            yield Target(title, f"{benchmark}.{pattern}", match[1], number, match[3])


def operands(name: str) -> list[str]:
    """The numerator and denominator of a ratio, or else the name alone."""
    match = RATIO.fullmatch(name)
    return [match[1] + match[i] + match[4] for i in (2, 3)] if match else [name]


def expand(pattern: str, results: Results) -> list[str]:
    """Spells out each {a,b}, and a * for whatever has all its results."""
    if choice := CHOICE.search(pattern):
        variants = (pattern.replace(choice[0], word) for word in choice[1].split(","))
        return [name for variant in variants for name in expand(variant, results)]
    if "*" not in pattern:
        return [pattern]
    wanted = re.compile(re.escape(operands(pattern)[0]).replace(r"\*", "([^.]+)"))
    names = (pattern.replace("*", m[1]) for m in map(wanted.fullmatch, results) if m)
    return [name for name in names if all(o in results for o in operands(name))]


def median_interval(values: list[float]) -> tuple[float, float]:
    """The sign test's confidence interval for the median, or the range of a few values."""
    ordered, count = sorted(values), len(values)
    trimmed = 0
    while (
        sum(math.comb(count, k) for k in range(trimmed + 2)) / 2**count
        <= TAIL_PROBABILITY
    ):
        trimmed += 1
    return ordered[trimmed], ordered[-1 - trimmed]


def rounds_of(series: list[list[float]]) -> list[float]:
    """A ratio is taken round by round if both sides ran in all, which cancels drift."""
    if len(series) == 1:
        return series[0]
    above, below = series
    if len(above) != len(below):
        below = [statistics.median(below)] * len(above)
    return [a / b if b else math.inf for a, b in zip(above, below, strict=True)]


def judge(target: Target, name: str, results: Results) -> Figure:
    names = operands(name)
    failed = tuple(n.removesuffix("failed") for n in results if n.endswith(".failed"))
    if any(n.startswith(failed) for n in names):
        return Figure(name, "FAILED")
    if not all(n in results for n in names):
        return Figure(name, "not measured")
    scale = 100 if target.unit == "%" else 1
    values = [scale * value for value in rounds_of([results[n] for n in names])]
    value = statistics.median(values)
    interval = median_interval(values) if len(values) > 1 else None
    verdict = ""
    if target.bound is not None:
        verdict = "met" if target.shortfall(value) <= 0 else "MISSED"
        if interval and len({target.shortfall(end) <= 0 for end in interval}) == 2:
            verdict += "?"
    return Figure(name, verdict, value, interval)


def number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_row(target: Target, figure: Figure, remark: str) -> str:
    unit = target.unit if target.unit in ("", "x", "%") else f" {target.unit}"
    value = "-" if figure.value is None else number(figure.value) + unit
    interval = "..".join(map(number, figure.interval or ()))
    bound = "" if target.bound is None else f"{target.relation} {target.bound:g}{unit}"
    columns = f"{value:>9} {interval:>13} {bound:>9}  {figure.verdict:7} {remark}"
    return f"{target.title:56} {columns}".rstrip()


def summarise(target: Target, figures: list[Figure]) -> tuple[Figure, str]:
    """The worst of a target's figures, and a remark that says which that is."""
    if not figures:
        return Figure(target.pattern, "not measured"), ""
    worst = max(
        figures,
        key=lambda f: (VERDICTS.index(f.verdict), target.shortfall(f.value or 0)),
    )
    if len(figures) == 1 or all(f.value is None for f in figures):
        return worst, ""
    parts = zip(worst.name.split("."), target.pattern.split("."), strict=True)
    which = " ".join(own for own, general in parts if own != general)
    counts = Counter(f.verdict.lower() for f in figures)
    missed = ", ".join(f"{counts[v]} {v}" for v in ("missed", "missed?") if counts[v])
    return worst, which + (f" (of {len(figures)}: {missed})" if missed else "")


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    folder, medians_path, benchmarks = (
        Path(sys.argv[1]),
        Path(sys.argv[2]),
        sys.argv[3:],
    )
    results: Results = {}
    log: list[str] = []
    for benchmark in benchmarks:
        own = read_results(folder / f"{benchmark}.txt")
        log += (folder / f"{benchmark}.log").read_text(errors="replace").splitlines()
        # A benchmark that fails without saying where casts doubt on all its figures.
        if f"FAILED: {benchmark}" in log and not any(
            n.endswith(".failed") for n in own
        ):
            own[f"{benchmark}.failed"] = [1]
        results |= own
    medians_path.write_text(
        "".join(f"{name} {statistics.median(v):.6g}\n" for name, v in results.items())
    )

    print(f"\n{'Target':56} {'Measured':>9} {'Interval':>13} {'Bound':>9}")
    verdicts: Counter[str] = Counter()
    with (folder / "figures.txt").open("w") as every_figure:
        for target in (t for b in benchmarks for t in read_targets(b, results)):
            names = expand(target.pattern, results)
            figures = [judge(target, name, results) for name in names]
            for figure in figures:
                print(format_row(target, figure, figure.name), file=every_figure)
            worst, remark = summarise(target, figures)
            print(format_row(target, worst, remark))
            verdicts[worst.verdict] += 1
    counts = ", ".join(f"{verdicts[v]} {v}" for v in VERDICTS[1:] if verdicts[v])
    if counts:
        print(f"{counts}. With a ?, the bound lies within the interval.")

    notes = sorted({line for line in log if line.startswith(("FAILED", "SKIPPED"))})
    for note in notes[:MAX_NOTES]:
        print(note)
    if len(notes) > MAX_NOTES:
        print(f"and {len(notes) - MAX_NOTES} more in the logs")
    print(
        f"Medians are in {medians_path}, and each row's figures in {every_figure.name}."
    )
    sys.exit(int(any(note.startswith("FAILED") for note in notes)))


if __name__ == "__main__":
    main()
