"""Checks on what the manual's commands print. Figures may differ from those shown."""

import csv
import json
import re
from pathlib import Path

import pytest

import lamella as lm

_FIGURE = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
_HEADLINE = re.compile(
    rf"^(Accuracy|R²) {_FIGURE} on [\d,]+ examples?\b.* against [\d,.]+ for ", re.MULTILINE
)


def as_printed(shown, printed):
    """The lines that a console sample shows, with the figures that were printed. They must come in that order.

    A … stands for any text.
    """
    left, classes, lines = iter(printed.splitlines()), [], []
    for line in shown:
        first, comma, rest = line.partition(",")
        if first == "prediction":
            classes = re.findall(r"p\((.*?)\)", line)
            pattern = ").*?(".join(map(re.escape, line.split("…")))
        elif comma and first in classes:
            pattern = "[^,]+," + _with_any_figures(rest)
        else:
            pattern = _with_any_figures(line)
        found = next(filter(None, (re.fullmatch(f"({pattern})", real) for real in left)), None)
        assert found, f"{line!r} is not in:\n{printed}"
        lines.append("…".join(found.groups()))
    return lines


def _with_any_figures(line):
    """A pattern in which a count stays a count, a score keeps its four decimals, and … parts the groups."""
    pattern = ""
    for part in re.split(f"({_FIGURE}|…| +)", line):
        if part == "…":
            pattern += ").*?("
        elif part.isspace():
            pattern += " +"
        elif part.isdecimal():
            pattern += r"\d+"
        elif re.fullmatch(r"\d\.\d{4}", part):
            pattern += r"\d\.\d{4}"
        elif re.fullmatch(_FIGURE, part):
            pattern += _FIGURE
        else:
            pattern += re.escape(part)
    return pattern


def check_well_formed(words, out, err):
    """The command gave what it is for. One that has no rule here must at least print something."""
    command = words[0]
    if command in ("predict", "encode") and "--out" in words:
        assert Path(words[words.index("--out") + 1]).stat().st_size
    elif "--json" in words:
        assert json.loads(out, parse_constant=pytest.fail)
    elif command in ("predict", "encode"):
        _check_csv(out, words[1], Path(words[2]))
    elif command == "convert":
        assert words[2] in err and Path(words[2]).stat().st_size
    elif command in ("train", "evaluate", "tune") and not {"--print-spec", "--find-lr"} & {*words}:
        assert _HEADLINE.search(out) and "Baseline" in out, out
        if command != "evaluate":
            assert lm.load(re.search(r"\bas (\S+\.lamella)", err)[1]).step
    else:
        assert out.strip()


def _joins_rows(model):
    example = lm.workflows.inspect(lm.load(model)).to_mapping()["example"]
    return example.startswith(("sequence", "window"))


def _check_csv(out, model, source):
    header, *rows = csv.reader(out.splitlines())
    assert rows and all(len(row) == len(header) and all(row) and "nan" not in row for row in rows), out
    if source.suffix == ".csv" and not _joins_rows(model):
        assert len(rows) == len(source.read_text().splitlines()) - 1
    for row in rows:
        cells = dict(zip(header, row, strict=True))
        shares = {name[2:-1]: float(cell) for name, cell in cells.items() if name.startswith("p(")}
        if shares:
            assert sum(shares.values()) == pytest.approx(1, abs=1e-5)
            assert cells["prediction"] in shares
            if len(shares) > 2:  # Two classes may have a threshold.
                assert shares[cells["prediction"]] == max(shares.values())
