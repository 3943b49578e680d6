"""Small files that draw a message with a remedy, and the commands that read them."""

from pathlib import Path

import numpy as np
import pandas as pd
from onnx_graphs import Graph
from PIL import Image

ROWS = 60
ROW = np.arange(ROWS)
RANDOM = np.random.default_rng(0)
A, B, C = RANDOM.normal(size=(3, ROWS)).round(2)
LABEL = np.where(A + B > 0, "up", "down")
DAYS = pd.date_range("2021-01-01", periods=ROWS)
MIXED = RANDOM.permutation(ROWS)
DOGS = np.repeat(np.arange(40), 5)
SWITCHES = ("--header", "--no-header", "--no-group", "--no-time", "--latest", "--resume")
QUICK = "--epochs 1 --out m.lamella --json --model"
USUAL = QUICK.removesuffix(" --model")
TABLE, STEPS = f"train t.csv {QUICK} mlp", f"train t.csv {QUICK} lstm"
SERIES = f"{STEPS} --window 3"


def table(**columns):
    return pd.DataFrame({"a": A, "b": B, "label": LABEL} | columns)


def runs(**columns):
    """Twenty sequences of three steps."""
    return table(**{"run": ROW // 3, "label": LABEL[ROW // 3]} | columns)


def ending(cells, *last):
    return [*cells[: ROWS - len(last)], *last]


def pictures(*names):
    return {name: Image.new("L", (8 + at % 2, 8), 20 * at) for at, name in enumerate(names)}


def save(files):
    for name, content in (files if isinstance(files, dict) else {"t.csv": files}).items():
        (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pd.DataFrame):
            content.to_parquet(path) if path.suffix == ".parquet" else content.to_csv(path, index=False)
        elif isinstance(content, dict):
            with pd.ExcelWriter(path) as book:
                for sheet, frame in content.items():
                    frame.to_excel(book, sheet_name=sheet, index=False)
        elif isinstance(content, np.ndarray):
            np.save(path, content)
        elif isinstance(content, Image.Image):
            content.save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


THOUSANDS = [f"{1 + row % 9}.{100 + row}" for row in ROW]
COMMAS = [cell.replace(".", ",") for cell in THOUSANDS]
WHOLE = [int(cell.replace(".", "")) for cell in THOUSANDS]
DATED = table(c=["02/01/24", "03/01/24"] * 30)
SUBJECTS = pd.DataFrame(
    {"c": DOGS * 7 + 100, "a": RANDOM.normal(size=200), "target": RANDOM.normal(size=40)[DOGS]}
)
LOG, SHUFFLED = table(c=DAYS), table(c=DAYS[MIXED])
SALES = pd.DataFrame({"day": DAYS, "target": A})
SHOPS = pd.DataFrame({"day": DAYS[ROW // 2], "shop": ["north", "south"] * 30, "target": A})
MONTHS = pd.DataFrame({"year": 2001 + ROW // 12, "month": 1 + ROW % 12, "target": A})
RARE = pd.DataFrame({"a": np.sin(np.arange(400)), "label": np.where(np.arange(400) % 10, "no", "yes")})
TWO_COLUMNS = "price\n" + "".join(f"{row},{row % 2 + 1}\n" for row in ROW)
DOUBTFUL = "x,3.5,2.5\n" + table()[["a", "b"]].assign(c=C).to_csv(header=False, index=False)
CITIES = table(c=["Москва", "Казань"] * 30).to_csv(index=False)
LINES = "\n".join(LABEL)
ARRAYS = {"x.npy": np.c_[A, B], "y.npy": LABEL}
BY_ROW = {"t.csv": pd.DataFrame({"a": A, "b": B, "c": C}), "y.txt": LINES}
SPLIT = {"t.csv": table(), "u.csv": table()[:10]}
FOLDERS = pictures(*(f"p/{label}/{n}.png" for label in "ab" for n in range(5)))
PARTS = {f"d/year={year}/part-0.csv": table().to_csv(header=False, index=False) for year in (2020, 2021)}
PROSE = [f"this is the {word} story of row {row}" for row, word in enumerate(LABEL)]
FOR_TEXT = 'layers = [{type = "embedding", vocabulary = 50, units = 4}, "global_avg_pool", "output"]'
# UTF-8 for longer than its encoding is judged by.
MIXED_UP = {f"d/{'ab'[n % 2]}/{n}.txt": "a café ".encode() * 10_000 + b"caf\xe9" for n in range(6)}
(SQUARE := Graph("n", 2)).MatMul("x", np.eye(2))

PHOTOS = pictures(*(f"p/{n}.png" for n in range(12)))
LISTED = pd.DataFrame({"image": ROW[:12], "label": ["a", "b"] * 6})
STORIES = {f"p/{n}.txt": PROSE[n] for n in range(12)}
BY_TABLE = TABLE.replace("t.csv", "p --labels t.csv")
