"""Reading and predicting files, each beside its peer in interleaved rounds; then training on wide tables."""

import argparse
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from PIL import Image
from sklearn.preprocessing import OrdinalEncoder

import lamella as lm
from bench import markdown

NUMBERS = [f"x{number}" for number in range(13)]
CATEGORIES = [f"c{number}" for number in range(4)]

# What a careful user would write: only the needed columns, with their types, through pandas' fastest parser.
PEER_SCRIPT = """
import pickle, sys
import pandas as pd
model, numbers, categories = pickle.load(open(sys.argv[1], "rb"))
types = dict.fromkeys(numbers, "float32") | dict.fromkeys(categories, "category")
x = pd.read_csv(sys.argv[2], engine="pyarrow", usecols=[*types, "when"], dtype=types, parse_dates=["when"])
x["when"] = x["when"].dt.as_unit("s").astype("int64")
yes = model.predict(x[model.feature_name()])
answers = {"prediction": pd.Categorical.from_codes((yes > 0.5).astype(int), ["no", "yes"])}
pd.DataFrame(answers | {"p(no)": (1 - yes).astype("float32"), "p(yes)": yes.astype("float32")}).to_csv(
    sys.argv[3], index=False
)
"""


def mixed_table(rows, seed):
    """An id, 13 columns of numbers with some gaps, four of categories, a time and a label: 150 bytes a row."""
    random = np.random.default_rng(seed)
    columns = {"id": [f"C{number:08}" for number in random.permutation(rows)]}
    for at, name in enumerate(NUMBERS):
        values = random.normal(100 * at, 10 + at, rows).round(3) if at < 10 else random.integers(0, 500, rows)
        columns[name] = np.where(random.random(rows) < 0.05, np.nan, values) if at in (0, 3, 6, 9) else values
    for at, name in enumerate(CATEGORIES):
        columns[name] = random.choice([f"kind {number}" for number in range(5 + 10 * at)], rows)
    columns["when"] = np.datetime64("2020-01-01") + random.integers(0, 10**8, rows).astype("m8[s]")
    signal = (columns["x1"] - 100) * (columns["x2"] - 195) / 50 + 4 * (columns["c0"] == "kind 1")
    return pd.DataFrame(columns | {"label": np.where(signal + random.normal(0, 2, rows) > 0, "yes", "no")})


def bare_arrow(path):
    """The matrix and labels that Lamella makes, from a schema that is given, and with no checks."""
    coded = dict.fromkeys([*CATEGORIES, "label"], pa.dictionary(pa.int32(), pa.string()))
    types = dict.fromkeys(NUMBERS, pa.float32()) | coded | {"id": pa.string(), "when": pa.timestamp("s")}
    table = pyarrow.csv.read_csv(path, convert_options=pyarrow.csv.ConvertOptions(column_types=types))
    columns = {name: table[name] for name in NUMBERS}
    columns |= {name: table[name].combine_chunks().indices.cast(pa.float32()) for name in CATEGORIES}
    days = pc.divide(table["when"].cast(pa.int64()).cast(pa.float64()), 86_400)
    columns["days"] = days.cast(pa.float32())
    for period in (365.2425, 7, 1):
        turns = days.to_numpy() / period
        angle = ((turns - np.floor(turns)) * (2 * np.pi)).astype(np.float32)
        columns |= {f"sin {period}": np.sin(angle), f"cos {period}": np.cos(angle)}
    matrix = pa.table(columns).combine_chunks().to_batches()[0].to_tensor(null_to_nan=True)
    return matrix.to_numpy(), table["label"].combine_chunks().indices.to_numpy()


def pandas_and_encoders(path):
    frame = pd.read_csv(path, engine="pyarrow", parse_dates=["when"])
    codes = OrdinalEncoder(dtype=np.float32).fit_transform(frame[[*CATEGORIES, "label"]])
    days = frame["when"].dt.as_unit("s").astype("int64").to_numpy()[:, None] / 86_400
    return np.hstack([frame[NUMBERS].to_numpy(np.float32), codes[:, :-1], days], dtype=np.float32), codes[
        :, -1
    ]


def boosted(frame):
    x = frame[NUMBERS].join(frame[CATEGORIES].astype("category"))
    x["when"] = frame["when"].dt.as_unit("s").astype("int64")
    return lightgbm.LGBMClassifier(verbose=-1).fit(x, frame["label"]).booster_


def running(*arguments):
    return lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def raced(rounds, calls, *jobs):
    """Each job's median seconds for a call, after one round of warm-up."""
    seconds = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for own, job in zip(seconds, jobs, strict=True):
            began = time.perf_counter()
            for _ in range(calls):
                job()
            own.append((time.perf_counter() - began) / calls)
    return [statistics.median(own[1:]) for own in seconds]


def reading(folder, options):
    path = folder / "large.csv"
    jobs = (lambda: lm.read_table(path), lambda: bare_arrow(path), lambda: pandas_and_encoders(path))
    own, arrow, pandas = raced(options.rounds, 1, *jobs)
    title = f"Read {path.stat().st_size / 1e6:.0f} MB of CSV"
    yield title, own, "PyArrow, with the same conversions", arrow, 1 / 1.5
    yield title, own, "pandas with scikit-learn's encoder", pandas, 1


def predicting(folder, options):
    frame, large = mixed_table(options.training_rows, options.seed + 1), folder / "large.csv"
    lm.workflows.train(frame, out=folder / "model.lamella")
    (folder / "peer.pickle").write_bytes(pickle.dumps((boosted(frame), NUMBERS, CATEGORIES)))
    frame[:1000].to_csv(small := folder / "small.csv", index=False)
    for title, path in (("that CSV", large), ("1,000 rows", small)):
        own, peer = raced(
            options.rounds,
            1,
            running("-m", "lamella", "predict", folder / "model.lamella", path, "--out", folder / "own.csv"),
            running("-c", PEER_SCRIPT, folder / "peer.pickle", path, folder / "peer.csv"),
        )
        yield f"`lamella predict` on {title}, file to file", own, "pandas, LightGBM, `to_csv`", peer, 2


def clustered(path, rows, columns, count, seed):
    """Write a table of numbers whose classes each have a centre."""
    random, labels = np.random.default_rng(seed), np.arange(rows) % count
    x = random.normal(size=(count, columns))[labels] + random.normal(size=(rows, columns))
    pd.DataFrame(x.round(3)).add_prefix("x").assign(label=[f"k{n}" for n in labels]).to_csv(path, index=False)


def classes(folder, options):
    clustered(path := folder / "classes.csv", 20_000, 20, 1000, options.seed)
    network = lm.workflows.train(path, epochs=3, out=folder / "classes.lamella").network
    answers, out = lm.workflows.predict(network, path).to_arrow(), folder / "answers.csv"
    command = running("-m", "lamella", "predict", folder / "classes.lamella", path, "--out", out)
    own, peer = raced(
        options.rounds, 1, command, lambda: pyarrow.csv.write_csv(answers, folder / "arrow.csv")
    )
    yield "`lamella predict`, 1,000 classes, 20,000 rows", own, "PyArrow writing the answers", peer, 1 / 2


def one_row(folder, options):
    frame = mixed_table(options.training_rows, options.seed + 1)
    network, model = lm.workflows.train(frame).network, boosted(frame)
    row = frame.dropna().iloc[:1]
    as_dict = row.astype({"when": str}).to_dict("records")[0]
    as_frame = row[NUMBERS].join(row[CATEGORIES].astype("category")).assign(when=1_600_000_000)
    jobs = (lambda: network.predict(as_dict), lambda: network.predict(row), lambda: model.predict(as_frame))
    *own, peer = raced(options.rounds, 200, *jobs)
    for form, seconds in zip(("dict", "frame"), own, strict=True):
        yield f"`predict`, one row of 20 columns as a {form}", seconds, "LightGBM on a one-row frame", peer, 3


def folders(folder, options):
    """Many small files, which each peer reads in a plain loop and does not check."""
    random = np.random.default_rng(options.seed)
    for at in range(20_000):
        (own := folder / "pictures" / str(at % 10)).mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8))
        coarse.resize((32, 32), Image.Resampling.BICUBIC).save(own / f"{at}.png")
    for at in range(5000):
        (own := folder / "sequences" / f"kind {at % 4}").mkdir(parents=True, exist_ok=True)
        steps = random.normal(size=(random.integers(40, 80), 3)).round(4)
        pd.DataFrame(steps, columns=list("xyz")).to_csv(own / f"{at}.csv", index=False)

    def each(name, read):
        return lambda: [read(path) for path in sorted(folder.glob(f"{name}/*/*"))]

    pillow = each("pictures", lambda path: np.asarray(Image.open(path)))
    own, peer = raced(options.rounds, 1, lambda: lm.read_images(folder / "pictures"), pillow)
    yield "Read 20,000 PNG files of 32 × 32", own, "Pillow", peer, 1
    numpy = each("sequences", lambda path: np.loadtxt(path, np.float32, delimiter=",", skiprows=1))
    own, peer = raced(options.rounds, 1, lambda: lm.read_sequences(folder / "sequences"), numpy)
    yield "Read 5,000 CSV files of about 60 rows", own, "NumPy's `loadtxt`", peer, 1


def shapes(folder, options):
    """`lamella train` with its report, once for each shape, with the process's peak memory."""
    script = "import sys, lamella.cli; assert not lamella.cli.main(); print(open('/proc/self/status').read())"
    for rows, columns, count in ((300, 2000, 2), (300, 9000, 2), (300, 20_000, 2), (30_000, 20, 5000)):
        clustered(path := folder / "shaped.csv", rows, columns, count, options.seed)
        began = time.perf_counter()
        status = running("-c", script, "train", path, "--out", folder / "shaped.lamella")().stdout
        seconds, peak = time.perf_counter() - began, int(re.findall(rb"VmHWM:\s*(\d+)", status)[0]) / 1000
        yield [f"{rows:,}", f"{columns:,}", f"{count:,}", markdown.duration(seconds), f"{peak:,.0f} MB"]


JOBS = {"read": reading, "predict": predicting, "classes": classes, "row": one_row, "folders": folders}


def main():
    parser = argparse.ArgumentParser("python -m bench.files", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*JOBS, "shapes"], default=[*JOBS, "shapes"])
    parser.add_argument("--rows", type=int, default=830_000, help="of the large CSV (830,000, or 125 MB)")
    parser.add_argument(
        "--training-rows", type=int, default=50_000, help="for the models that predict (50,000)"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        if {"read", "predict"} & set(options.only):
            mixed_table(options.rows, options.seed).to_csv(Path(folder, "large.csv"), index=False)
        for name in filter(options.only.__contains__, JOBS):
            for title, own, peer, theirs, wanted in JOBS[name](Path(folder), options):
                goal = markdown.goal(f"{wanted:.2g}×", theirs / own >= wanted)
                times = markdown.duration(own), peer, markdown.duration(theirs)
                rows.append([title, *times, markdown.ratio(theirs / own), goal])
        print(markdown.table(["Job", "Lamella", "Peer", "Its time", "Ratio", "Goal"], rows))
        if "shapes" in options.only:
            header = ["Rows", "Columns", "Classes", "`lamella train`", "Peak memory"]
            print(markdown.table(header, shapes(Path(folder), options)))


if __name__ == "__main__":
    main()
