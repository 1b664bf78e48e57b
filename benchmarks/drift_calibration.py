"""How often drift is reported, by simulation: `python -m benchmarks.drift_calibration [TRIALS]`.

Two samples of one population should be called drifted in at most 1% of trials, and each real change in nearly all.
"""

import sys
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from fstore.api.statistics import Collector, Sample, drift, profile

Draw = Callable[[np.random.Generator, int], np.ndarray]
SIZES = [(30, 30), (100, 100), (300, 1000), (1000, 1000), (20_000, 20), (20_000, 200), (200, 20_000), (5000, 5000)]
"""Rows in the reference, and in the current sample."""


def categories(count: int, power: float = 0, first: int = 0) -> Draw:
    weights = np.arange(1, count + 1) ** -float(power)
    return lambda random, rows: (first + random.choice(count, rows, p=weights / weights.sum())).astype(str)


def mostly(usual: float, share: float, unit: float = 1) -> Draw:
    return lambda random, rows: np.where(random.random(rows) < share, usual, unit * random.lognormal(3, 1, rows))


def normal(mean: float = 0, std: float = 1) -> Draw:
    return lambda random, rows: random.normal(mean, std, rows)


SHAPES: dict[str, Draw] = {
    "normal": normal(),
    "heavy tails": lambda random, rows: random.standard_cauchy(rows),
    "counts": lambda random, rows: random.poisson(2, rows) * 1.0,
    "rare flag": lambda random, rows: (random.random(rows) < 0.02) * 1.0,
    "80% zero": mostly(0, 0.8),
    "99% zero": mostly(0, 0.99),
    "1% missing": mostly(np.nan, 0.01),
    "95% missing": mostly(np.nan, 0.95),
    **{f"{count:,} categories": categories(count) for count in (3, 40, 100, 400, 2000)},
    **{f"{count:,} skewed categories": categories(count, 1.2) for count in (30, 1000)},
    "one category in the main": categories(20, 3),
    "identifiers": lambda random, rows: random.integers(0, 2**60, rows).astype(str),
}
CHANGES: dict[str, tuple[Draw, Draw]] = {
    "mean up by 0.6 standard deviations": (normal(), normal(0.6)),
    "spread doubled": (normal(), normal(0, 2)),
    "92% zero, in a new unit": (mostly(0, 0.92), mostly(0, 0.92, 100)),
    "99% zero, in a new unit": (mostly(0, 0.99), mostly(0, 0.99, 100)),
    "98% missing, in a new unit": (mostly(np.nan, 0.98), mostly(np.nan, 0.98, 0.1)),
    "2,000 categories become 1": (categories(2000), categories(1, first=700)),
    "2,000 categories become 50": (categories(2000), categories(50)),
    "400 categories are half replaced": (categories(400), categories(400, first=200)),
    "3 categories gain a fourth": (categories(3), categories(4)),
}


def sampled(values: np.ndarray) -> Sample:
    collector = Collector([("x", "VARCHAR" if values.dtype.kind == "U" else "DOUBLE")], None)
    collector.add(pa.record_batch([pa.array(values)], ["x"]))
    return collector.samples()[0]


def alarms(before: Draw, after: Draw, sizes: tuple[int, int], trials: int) -> int:
    random, count = np.random.default_rng(sizes), 0
    for trial in range(trials):
        if sizes[0] < 5000 or trial % 10 == 0:  # a large reference is slow to draw, and varies little
            reference = profile(sampled(before(random, sizes[0])), 100)
        current = reference.aligned(sampled(after(random, sizes[1])))
        found = drift(reference, profile(current, 100), current)
        count += bool(found and found.is_drifted())
    return count


def main(trials: int) -> int:
    print(f"| False alarms in {trials:,} | {' | '.join(f'{a:,} and {b:,}' for a, b in SIZES)} |")
    print("|---" * (len(SIZES) + 1) + "|")
    counts = []
    for name, draw in SHAPES.items():
        counts += (row := [alarms(draw, draw, sizes, trials) for sizes in SIZES])
        print(f"| {name} | {' | '.join(map(str, row))} |", flush=True)
    print(f"\nIn all {np.mean(counts) / trials:.2%}, and at worst {max(counts) / trials:.1%}.\n")
    print("| Change, with 20,000 and 5,000 rows | Found in 100 |\n|---|---|")
    found = {name: alarms(*pair, (20_000, 5000), 100) for name, pair in CHANGES.items()}
    print("\n".join(f"| {name} | {count} |" for name, count in found.items()))
    return int(max(counts) > trials / 100 or min(found.values()) < 95)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1000))
