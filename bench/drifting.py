"""How often `drift` catches three changes in the Telco churn table, and how often it raises a false alarm.

Each round trains on a new half of the rows and draws from the other. Usage: python -m bench.drifting telco.csv
"""

import argparse
import time
from collections import Counter

import numpy as np
import pandas as pd

import lamella as lm
from bench import markdown
from lamella.model.portrait import Portrait

SIZES = (30, 100, 300, 3000)
CHANGES = {
    "A quarter of the tenure": ("tenure", lambda values: values // 4),
    "Monthly charges up by 25%": ("MonthlyCharges", lambda values: values * 1.25),
    "Half of the longer contracts become monthly": (
        "Contract",
        lambda values: values.where(np.arange(len(values)) % 2 > 0, "Month-to-month"),
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--samples", type=int, default=10, help="of each size in each round")
    options = parser.parse_args()
    frame, found = pd.read_csv(options.table, na_values=[" "]), Counter()
    for seed in range(options.rounds):
        old = frame.sample(frac=0.5, random_state=seed)
        trained, rest = lm.workflows.train(old, target="Churn", threads=1), frame.drop(old.index)
        for size in SIZES:
            for number in range(options.samples):
                new = rest.sample(size, random_state=number)
                same = lm.workflows.drift(trained.network, new)
                found["No change", size] += bool(same.drifted) or same.predictions.drifted
                for name, (column, change) in CHANGES.items():
                    changed = new.assign(**{column: change(new[column])})
                    found[name, size] += column in lm.workflows.drift(trained.network, changed).drifted
    total = options.rounds * options.samples
    lines = [
        [name, *(f"{found[name, size] / total:.1%}" for size in SIZES)] for name in [*CHANGES, "No change"]
    ]
    print(markdown.table(["Alarms", *(f"{size:,} rows" for size in SIZES)], lines))
    began = time.process_time()
    Portrait.of(trained.network.blueprint.inputs[0], trained.train)
    print(f"The summary takes {markdown.duration(time.process_time() - began)} to make.")


if __name__ == "__main__":
    main()
