"""Test accuracy in float32 and in bfloat16, on MNIST and on a table.

    python -m bench.precision TABLE [--target COLUMN] [--seeds 5]

Every fifth row of the table is held out.
"""

import argparse
import statistics

import numpy as np

import lamella as lm
from bench import markdown


def accuracy(layers, train, test, epochs, **settings):
    """After training and answering with these settings."""
    net = lm.Network([*layers, lm.Output()], updater=lm.Adam(lm.CosineSchedule(2e-3)), **settings)
    net.fit(train, epochs=epochs, batch_size=128)
    return net.evaluate(test).accuracy


def main():
    parser = argparse.ArgumentParser("python -m bench.precision", description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--target")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    table = lm.read_table(options.table, options.target)
    held_out = np.arange(len(table)) % 5 == 4
    # Standardised pixels have no zeros to skip, so the first layer is in bfloat16 too.
    cases = {
        "MNIST, 784-256-256-10, 3 epochs": (*lm.datasets.mnist(), 3),
        "The table, 256-256, 20 epochs": (table[~held_out], table[held_out], 20),
    }
    rows, layers = [], [lm.Dense(256), lm.Dense(256)]
    for title, case in cases.items():
        rows.append([title])
        for precision in ("float32", "bfloat16"):
            settings = {"precision": precision, "preprocess": lm.Standardize()}
            found = [accuracy(layers, *case, seed=seed, **settings) for seed in range(options.seeds)]
            rows[-1].append(f"{statistics.mean(found):.4f} ({min(found):.4f} to {max(found):.4f})")
    print(markdown.table(["Mean accuracy, and the range", "float32", "bfloat16"], rows))


if __name__ == "__main__":
    main()
