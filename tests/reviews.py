"""Made-up reviews, in which one word tells the label."""

import csv

import numpy as np

FILLER = ["the", "dress", "fabric", "colour", "arrived", "yesterday", "with", "my", "order"]
FILLER += ["and", "it", "was", "size", "shop", "week", "box", "for", "sister"]
TELLING = {"bad": ["awful", "broken", "refund"], "good": ["lovely", "perfect", "superb"]}


def reviews(count=200, seed=0):
    """Columns `text` and `label`."""
    random = np.random.default_rng(seed)
    labels = random.choice(list(TELLING), count).tolist()
    texts = []
    for label in labels:
        words = [*random.choice(FILLER, random.integers(5, 12)), random.choice(TELLING[label])]
        texts.append(" ".join(random.permutation(words)).capitalize() + random.choice([".", "!", ", really"]))
    return {"text": texts, "label": labels}


def with_price(count=400, seed=0):
    """The label is yes only for a good review at a low price."""
    columns, random = reviews(count, seed), np.random.default_rng(seed + 1)
    price = (random.choice([10, 10, 60], count) + random.random(count) * 20).round(2)
    labels = np.where((np.array(columns["label"]) == "good") & (price < 50), "yes", "no")
    shops = random.choice(["north", "south"], count)
    return {
        "price": price.tolist(),
        "text": columns["text"],
        "shop": shops.tolist(),
        "label": labels.tolist(),
    }


def write(path, columns, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def write_folder(folder, columns, encoding="utf-8"):
    for number, (text, label) in enumerate(zip(columns["text"], columns["label"], strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        (folder / label / f"{number}.txt").write_text(text, encoding, newline="")
    return folder
