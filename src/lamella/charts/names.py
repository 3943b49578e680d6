"""Long names on axes and in legends, cut so that no two look the same."""

import json
import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from lamella.charts.chart import Spec

_CONTEXT = 4


def labelled(names: Sequence[str], most: int) -> Spec:
    """The settings of an axis or a legend that shows these names in about `most` letters. Tooltips keep them whole."""
    wide = any(unicodedata.east_asian_width(letter) in "WF" for name in names for letter in name)
    short = shortened(names, max(most * 3 // 5, 13) if wide else most)
    if short == list(names):
        return {"labelLimit": 0}
    label = f"slice({_literal(short)}[indexof({_literal(names)}, ' ' + datum.value)], 1)"
    return {"labelLimit": 0, "labelExpr": label}


def _literal(names: Sequence[str]) -> str:
    """Each after a space, since Vega takes the likes of "if" for code; and Vega-Lite rewrites "datum.label"."""
    return json.dumps([f" {name}" for name in names]).replace(".", r"\u002e")


def shortened(names: Sequence[str], most: int) -> list[str]:
    """Each without its middle; or, where that would make two alike, with the place where they first differ."""
    found = {name: _cut(name, most) for name in names}
    for alike in _alike(found):
        start = len(os.path.commonprefix(alike)) - _CONTEXT  # noqa: RUF071 (these are no paths)
        found |= {
            name: f"{name[:_CONTEXT]}…{_cut(name[start:], most - _CONTEXT - 1, False)}" for name in alike
        }
    for alike in _alike(found):
        found |= {name: f"{found[name]} ({number})" for number, name in enumerate(alike, 1)}
    return [found[name] for name in names]


def _cut(name: str, most: int, keeps_end: bool = True) -> str:
    if len(name) <= most:
        return name
    tail = most // 2 if keeps_end else (most - _CONTEXT) // 3
    return f"{name[: most - tail - 1]}…{name[-tail:]}"


def _alike(short: dict[str, str]) -> list[list[str]]:
    groups = defaultdict[str, list[str]](list)
    for name, own in short.items():
        groups[own].append(name)
    return [group for group in groups.values() if len(group) > 1]
