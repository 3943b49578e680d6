"""The coverage and width of 90% intervals, against LightGBM's conformalised quantiles.

Usage: python -m bench.intervals FOLDER, with the tables of TABLES in it. Generated tables need no folder.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import lightgbm
import numpy as np

import lamella as lm

LEVEL = 0.9
TABLES = {"concrete.csv": "strength", "bike-hour.csv": "cnt"}


def generated(rows: int, skewed: bool) -> dict[str, np.ndarray]:
    """The noise depends on a column that has no part in the mean."""
    generator = np.random.default_rng(rows)
    x = generator.uniform(-2, 2, (rows, 6))
    noise = generator.exponential(size=rows) - 1 if skewed else generator.normal(size=rows)
    y = 2 * np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + (0.2 + np.abs(x[:, 3])) * noise
    return {f"x{at}": column for at, column in enumerate(x.T)} | {"y": y}


def cases(folder: Path | None) -> Iterator[tuple[str, lm.Dataset, lm.Dataset]]:
    """Each with its rows to train and to test on."""
    for rows, skewed in ((1000, False), (3000, True), (10_000, False)):
        data = lm.read_table(generated(rows + 10_000, skewed), target="y")
        yield f"{'skewed' if skewed else 'normal'} noise", data[:rows], data[rows:]
    for name, target in TABLES.items() if folder else ():
        drop = ["instant", "dteday", "casual", "registered"] if target == "cnt" else []
        data = lm.read_table(folder / name, target=target, drop=drop, time=False, task="regress")
        yield name, *data.split(0.3)


def conformalised_quantiles(train: lm.Dataset, test: lm.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Romano, Patterson and Candès's method, with a quarter of the rows to calibrate on."""
    fitted, aside = train.split(0.25)
    low, high = (
        lightgbm.LGBMRegressor(objective="quantile", alpha=alpha, verbose=-1, n_jobs=1).fit(
            fitted.x, fitted.y
        )
        for alpha in ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
    )
    misses = np.maximum(low.predict(aside.x) - aside.y, aside.y - high.predict(aside.x))
    margin = np.quantile(misses, min(LEVEL * (1 + 1 / len(aside)), 1), method="higher")
    return low.predict(test.x) - margin, high.predict(test.x) + margin


def main() -> None:
    """Print a table in Markdown."""
    print("| Table | Rows | Coverage | Mean width | LightGBM's coverage | Its width |\n|" + " --- |" * 6)
    for name, train, test in cases(Path(sys.argv[1]) if sys.argv[1:] else None):
        own = lm.defaults.train(train, threads=1).evaluate(test).interval
        lower, upper = conformalised_quantiles(train, test)
        covered = np.mean((lower <= test.y) & (test.y <= upper))
        figures = f"{own['coverage']:.1%} | {own['width']:.3g} | {covered:.1%} | {np.mean(upper - lower):.3g}"
        print(f"| {name} | {len(train):,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
