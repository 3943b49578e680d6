"""The default forecaster against ridge and LightGBM on lags, AutoETS and last season's value.

Usage: python -m bench.forecasts FOLDER [--peers FILE.json] [--time]
The folder holds series/ and tables/bike-hour.csv.

All learn from the first four fifths of the time. MASE is of forecasts from up to 40 evenly spread times in the last
fifth, and the intervals are of those from all of its times. Lamella is told only the horizon and what is known ahead.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import lamella as lm
from bench.forecast_peers import LEVEL, PEERS, peers_of
from bench.series import Case, tuned_on, unseen

TIMED = ("Car sales", "Bikes by day, weather known", "Tourism, 76", "Chicago", "20 shops", "Bikes by hour")

# A whole job reads the file, scores on the last fifth, learns again from all of it, and forecasts.
OWN_JOB = """
import sys
import lamella as lm
path, horizon, *known = sys.argv[1:]
network = lm.workflows.train(path, target="y", id="series", horizon=int(horizon), known=known, threads=1).network
lm.workflows.predict(network, path, latest=True, interval=0.9)
"""
PEER_JOB = """
import sys
import numpy as np
import pandas as pd
from bench import forecast_peers
from bench.series import Case
path, horizon, season, methods, *known = sys.argv[1:]
table = pd.read_csv(path, parse_dates=["date"])
y, first = table.pivot(index="series", columns="date", values="y"), table[table.series == "s0"]
case = Case("", y.columns, y, int(season), int(horizon), **first[known])
for _ in "scored", "kept":
    for name in methods.split():
        getattr(forecast_peers, name)(case)
    case.cut = len(case.dates) - case.horizon
    case.origins = case.every_origin = np.array([case.cut])
"""
JOBS = {
    "Ridge": "ridge",
    "LightGBM": "lightgbm",
    "LightGBM with intervals": "lightgbm conformalised_quantiles",
    "AutoETS": "auto_ets",
}


def lamella(case: Case) -> tuple[float, float, float]:
    """The MASE, and the intervals' coverage and width."""
    settings = {
        "id": "series",
        "horizon": case.horizon,
        "known": list(case.known),
        "holdout": 0,
        "threads": 1,
    }
    network = lm.workflows.train(case.frame(case.cut), target="y", **settings).network
    found = lm.workflows.predict(network, case.frame(), interval=LEVEL, long=True)
    starts = found["date"][found["step"] == 1].astype("datetime64[ns]").repeat(case.horizon)
    rows = np.flatnonzero(np.isin(starts, case.dates[case.every_origin].to_numpy("datetime64[ns]")))
    rows = rows[np.argsort([int(name[1:]) for name in found["series"][rows]], kind="stable")]
    forecasts, lower, upper = (
        found[name][rows].reshape(len(case.y), -1, case.horizon) for name in ("prediction", "lower", "upper")
    )
    return case.mase(forecasts[:, case.origins - case.cut]), *case.covered(lower, upper)


def compare(cases: Iterable[Case], record: Path | None) -> None:
    """Print a table in Markdown. Its width is Lamella's as a share of LightGBM's."""
    titles = ["Series", "Horizon", "Lamella", *PEERS, "Best of three", "Coverage", "LightGBM's", "Width"]
    print(f"| {' | '.join(titles)} |\n|" + " --- |" * len(titles))
    rows = []

    def show(name: str, horizon: object, scores: np.ndarray, coverages: np.ndarray) -> None:
        cells = [
            *(f"{own:.3f}" for own in scores[:-1]),
            *(f"{own:.0%}" for own in coverages),
            f"{scores[-1]:.2f}",
        ]
        print(f"| {name} | {horizon} | {' | '.join(cells)} |", flush=True)

    for case in cases:
        peers, (own, coverage, width) = peers_of(case, record), lamella(case)
        scores = [peers[name] for name in PEERS]
        rows.append(([own, *scores, min(scores[:3]), width / peers["width"]], [coverage, peers["coverage"]]))
        show(case.name, case.horizon, *map(np.array, rows[-1]))
    scores, coverages = map(np.array, zip(*rows, strict=True))
    show("Mean", "", np.exp(np.log(scores).mean(axis=0)), coverages.mean(axis=0))


def time_jobs(cases: Iterable[Case]) -> None:
    """Print the processor's seconds for whole jobs, each in a new process with one thread."""
    print(f"| Series | Rows | Lamella | {' | '.join(JOBS)} |\n|" + " --- |" * (3 + len(JOBS)))
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            table = case.frame()
            table.to_csv(path := Path(folder, "all.csv"), index=False)
            table.y = table.y.where(table.date < case.dates[-case.horizon])
            table.to_csv(waiting := Path(folder, "waiting.csv"), index=False)
            seconds = [_seconds(OWN_JOB, waiting, case.horizon, *case.known)]
            seconds += [
                _seconds(PEER_JOB, path, case.horizon, case.season, x, *case.known) for x in JOBS.values()
            ]
        print(
            f"| {case.name} | {case.y.size:,} | {' | '.join(f'{own:.1f}' for own in seconds)} |", flush=True
        )


def _seconds(script: str, *arguments: object) -> float:
    before, one = os.times(), os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-W", "ignore", "-c", script, *map(str, arguments)], check=True, env=one)
    return sum(os.times()[2:4]) - sum(before[2:4])


def main() -> None:
    """Print the scores on both sets of series, or the times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", type=Path, help="keeps the peers' scores, so that they are measured once")
    parser.add_argument("--time", action="store_true", help="time whole jobs")
    arguments = parser.parse_args()
    if arguments.time:
        time_jobs(case for case in tuned_on(arguments.folder) if case.name.startswith(TIMED))
        return
    compare(tuned_on(arguments.folder), arguments.peers)
    print()
    compare(unseen(), arguments.peers)


if __name__ == "__main__":
    main()
