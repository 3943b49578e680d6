"""The default recipe for tables beside scikit-learn's MLP and gradient boosting, in accuracy and time.

    python bench/tables.py DATA [--seeds 5] [--json FILE]

DATA is the folder with tables/ and series/. Rows 4, 9, 14, ... of each table are held out.
"""

import argparse
import json
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn import compose, ensemble, impute, neural_network, pipeline, preprocessing
from sklearn.exceptions import ConvergenceWarning

import lamella as lm
from lamella import defaults

TABLES = {
    "adult-train.csv": {},
    "california_housing.csv": {"target": "median_house_value"},
    "winequality-red.csv": {"target": "quality", "task": "regress"},
    "breast-cancer-wisconsin.data": {},
    "auto-mpg.data": {"target": 0},
    "penguins.csv": {"target": "species"},
}


def lamella(train, seed):
    return defaults.train(train, seed=seed)


def mlp(train, seed):
    """scikit-learn's defaults, with the filling, scaling and one-hot coding that they need."""
    coded = np.array([feature.categories is not None for feature in train.schema.features])
    numbers = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    categories = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = compose.make_column_transformer((numbers, ~coded), (categories, coded))
    if train.classes:
        model = neural_network.MLPClassifier(random_state=seed)
    else:
        inner = neural_network.MLPRegressor(random_state=seed)
        model = compose.TransformedTargetRegressor(inner, transformer=preprocessing.StandardScaler())
    return pipeline.make_pipeline(columns, model).fit(train.x, train.y)


def boosting(train, seed):
    coded = [feature.categories is not None for feature in train.schema.features]
    kind = (
        ensemble.HistGradientBoostingClassifier if train.classes else ensemble.HistGradientBoostingRegressor
    )
    return kind(categorical_features=coded, random_state=seed).fit(train.x, train.y)


CONTENDERS = {"Lamella": lamella, "MLP": mlp, "HistGradientBoosting": boosting}


def score(predicted, test):
    if test.classes:
        return float(np.mean(predicted == test.y))
    return float(1 - np.mean((predicted - test.y) ** 2) / np.var(test.y))


def measure(fit, train, test, seeds):
    """The mean score, and the median seconds of training."""
    scores, seconds = [], []
    for seed in range(seeds):
        began = time.perf_counter()
        model = fit(train, seed)
        seconds.append(time.perf_counter() - began)
        scores.append(score(model.predict(test.x), test))
    return {"score": statistics.mean(scores), "seconds": statistics.median(seconds), "scores": scores}


def every_fifth(data):
    held = np.arange(len(data)) % 5 == 4
    return data[~held], data[held]


def comparisons(folder):
    """Each data set's name, parts and contenders."""
    for name, settings in TABLES.items():
        yield name, every_fifth(lm.read_table(folder / "tables" / name, **settings)), CONTENDERS
    name = "synthetic_control.txt"
    charts = lm.read_sequences(folder / "series" / name, labels=[row // 100 for row in range(600)])
    yield name, every_fifth(charts), {"Lamella": lamella}
    name = "daily-min-temperatures.csv"
    days = lm.read_series(folder / "series" / name, window=30)
    yield name, days.split(0.2), {"Lamella": lamella, "Yesterday": Yesterday}


class Yesterday:
    def __init__(self, train, seed):
        self.column = [feature.name for feature in train.schema.features].index(train.schema.target)

    def predict(self, x):
        return x[:, -1, self.column]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", default="", help="part of a data set's name")
    parser.add_argument("--alone", action="store_true", help="without the others")
    parser.add_argument("--json", type=Path, help="by default it is printed after the table")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    columns, results = [*CONTENDERS, "Yesterday"], {}
    print(f"| Data | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
    for name, (train, test), contenders in comparisons(options.data):
        if options.only in name:
            chosen = {"Lamella": lamella} if options.alone else contenders
            row = {who: measure(fit, train, test, options.seeds) for who, fit in chosen.items()}
            cells = ["{score:.3f} ({seconds:.1f} s)".format(**row[c]) if c in row else "" for c in columns]
            results[name] = {"metric": "accuracy" if train.classes else "r2", **row}
            print(f"| {name}, {results[name]['metric']} | {' | '.join(cells)} |", flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    else:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
