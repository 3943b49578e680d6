"""Made-up tables. Each function writes one CSV file from a fixed seed."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

Columns = dict[str, Iterable[object]]

_THINGS = ("kettle", "lamp", "jacket", "backpack", "radio", "blanket", "chair", "umbrella")
_NEUTRAL = (
    "I ordered the {} last week",
    "We bought this {} as a gift",
    "This is my second {}",
    "The {} came on Monday",
    "I have used the {} for a month",
)
_OPINIONS = {
    "good": (
        "it works perfectly",
        "the quality is excellent",
        "I would buy it again",
        "it looks lovely",
        "delivery was quick",
        "it is well worth the price",
        "I have had no problems",
        "everyone here loves it",
    ),
    "bad": (
        "it broke after two days",
        "the quality is poor",
        "I would not buy it again",
        "it looks cheap",
        "delivery was slow",
        "it is a waste of money",
        "I want a refund",
        "a part was missing",
    ),
}


def customers(path: Path) -> None:
    _write(path, _customers(range(1, 2001)))


def new_customers(path: Path) -> None:
    _write(
        path,
        {
            "customer_id": ["C2001", "C2002", "C2003", "C2004", "C2005"],
            "contract": ["monthly", "yearly", "monthly", "yearly", "monthly"],
            "region": ["north", "south", "east", "north", "west"],
            "months": [3, 48, 40, 6, 10],
            "monthly_fee": ["$79.00", "$35.50", "$42.00", "$60.00", "$88.50"],
            "support_calls": [4, 0, 1, 2, 3],
            "age": [29, 61, "", 45, 38],
        },
    )


def next_year(path: Path) -> None:
    _write(path, _customers(range(3001, 3801), rise=1.4))


def _customers(numbers: range, rise: float = 1.0) -> Columns:
    """New customers who pay much, call often and are not tied leave most. Region and age have no effect."""
    random, count = np.random.default_rng([numbers.start, 1]), len(numbers)
    monthly = random.random(count) < 0.6
    months = random.integers(1, 61, count)
    fee = random.uniform(20, 100, count) * rise
    calls = random.poisson(1.5, count)
    age = random.integers(18, 80, count).astype(str)
    urge = 3.5 * monthly - months / 10 + fee / 14 + 1.1 * calls - 6.5
    return {
        "customer_id": [f"C{number:04}" for number in numbers],
        "contract": np.where(monthly, "monthly", "yearly"),
        "region": random.choice(["north", "south", "east", "west"], count),
        "months": months,
        "monthly_fee": [f"${amount:.2f}" for amount in fee],
        "support_calls": calls,
        "age": np.where(random.random(count) < 0.05, "", age),
        "churned": np.where(urge + random.logistic(size=count) > 0, "yes", "no"),
    }


def houses(path: Path) -> None:
    random, count = np.random.default_rng(0), 1000
    district = random.integers(3, size=count)
    area = random.lognormal(4.6, 0.35, count).round()
    built = random.integers(1930, 2025, count)
    price = area * np.take([4200, 3300, 2500], district) * (1 + (built - 1980) / 300)
    _write(
        path,
        {
            "district": np.take(["centre", "riverside", "hills"], district),
            "area": area.astype(int),
            "built": built,
            "garden": random.choice(["yes", "no"], count),
            "price": (price * random.lognormal(0, 0.1, count)).round(-3).astype(int),
        },
    )


def reviews(path: Path) -> None:
    """Each has one to three opinions. The first agrees with its label, and a later one may not."""
    random = np.random.default_rng(0)
    labels, texts = random.choice(list(_OPINIONS), 1000), []
    for label in labels:
        other = "bad" if label == "good" else "good"
        sides = [label, *random.choice([label, other], random.integers(3), p=[0.85, 0.15])]
        opinions = dict.fromkeys(str(random.choice(_OPINIONS[side])) for side in sides)
        opening = random.choice(_NEUTRAL).format(random.choice(_THINGS))
        texts.append(
            " ".join(
                f"{part[0].upper()}{part[1:]}." for part in [opening, *random.permutation(list(opinions))]
            )
        )
    _write(path, {"text": texts, "label": labels})


def new_reviews(path: Path) -> None:
    texts = ["Lovely lamp and excellent quality!", "Mine broke. Where is my refund?", "A waste of my time."]
    _write(path, {"text": texts})


def sales(path: Path) -> None:
    """The last 14 days of each shop lie ahead: they have a promotion or not, and no sales yet."""
    random = np.random.default_rng(0)
    days = np.arange("2024-01-01", "2026-01-15", dtype="datetime64[D]")
    day = np.arange(len(days))
    promotion = random.random((2, len(days))) < 0.12
    usual = np.take([0.8, 0.8, 0.9, 1.0, 1.2, 1.5, 0.7], day % 7) * (1 + 0.15 * np.sin(day / 58.1))
    sold = random.poisson(np.array([[200], [120]]) * usual * (1 + 0.4 * promotion)).astype(str)
    sold[:, -14:] = ""
    _write(
        path,
        {
            "date": np.tile(days, 2),
            "shop": np.repeat(["east", "west"], len(days)),
            "promotion": np.where(promotion, "yes", "no").ravel(),
            "sold": sold.ravel(),
        },
    )


def trips(path: Path) -> None:
    """A bus is as fast as a bicycle on average, but it stops and starts."""
    random, rows = np.random.default_rng(0), []
    for trip in range(1, 151):
        mode, (mean, swing) = [("walk", (5, 0.1)), ("bicycle", (18, 0.15)), ("bus", (18, 0.9))][trip % 3]
        seconds = np.arange(random.integers(20, 41))
        wave = np.sin(seconds / 3 + random.uniform(0, 7)) + random.normal(0, 0.2, len(seconds))
        speeds = (mean * random.uniform(0.8, 1.2) * (1 + swing * wave)).clip(0).round(1)
        rows += [(f"T{trip:03}", second, speed, mode) for second, speed in enumerate(speeds)]
    _write(path, dict(zip(["trip", "second", "speed", "mode"], zip(*rows, strict=True), strict=True)))


def readings(path: Path) -> None:
    random, count = np.random.default_rng(0), 1000
    load, noise = random.uniform(-1, 1, count), random.normal(0, 0.05, (3, count))
    _write(
        path,
        {
            "id": range(1, count + 1),
            "pressure": (5 + 2 * (load + noise[0])).round(2),
            "heat": (60 + 15 * (load + noise[1])).round(1),
            "flow": (90 + 30 * (load + noise[2])).round(1),
        },
    )


def today(path: Path) -> None:
    """Each value of the third row is ordinary alone, but that pump is too hot for its load."""
    _write(
        path,
        {
            "id": range(1001, 1006),
            "pressure": [5.02, 6.2, 3.8, 4.38, 5.81],
            "heat": [60.3, 68.8, 71.5, 55.6, 66.1],
            "flow": [90.1, 108.4, 72.3, 80.9, 101.7],
        },
    )


def _write(path: Path, columns: Columns) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
