"""The board's first page: the list of runs, the ticked ones compared, and the searches and models."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lamella.board import searches
from lamella.board.folder import Folder
from lamella.board.pages import Removal, removal, render
from lamella.charts.theme import PALETTE
from lamella.labels import counted
from lamella.report import curves, runs, sections
from lamella.report.page import Card, Figure, Page, Section
from lamella.report.recording import Recording
from lamella.report.wording import capitalised, duration, size

_LISTED, _TICKED_AT_FIRST = 100, 4
_HEADINGS = ("Test", "Validation", "Training loss", "Time", "Size", "Started")
# The others follow from these.
_OF_THE_DATA = ("data", "last changed", "examples", "split", "target")


class RunRow(NamedTuple):
    """One line of the list of runs. `cells` are by heading."""

    name: str
    status: str
    ticked: bool
    cells: dict[str, str]
    removal: Removal


def page(folder: Folder, chosen: Sequence[str] | None) -> str:
    """The runs, the latest first, with the `chosen` ones compared; then the searches and the models."""
    contents, found = folder.contents(), {}
    for name in dict.fromkeys([*contents.runs[:_LISTED], *(chosen or ())[:_LISTED]]):
        with contextlib.suppress(OSError):  # It may have been removed since.
            found[name] = folder.recording(name)
    latest = sorted(found, key=lambda name: -found[name].began)
    ticked = [name for name in latest if name in (latest[:_TICKED_AT_FIRST] if chosen is None else chosen)]
    rows = {
        name: RunRow(
            name, run.status, name in ticked, _cells(run, folder.published(name)), removal(folder, name, run)
        )
        for name, run in ((name, found[name]) for name in latest)
    }
    studies = {
        name: life.status for name in contents.searches if (life := searches.life_of(folder.file(name)))
    }
    running = sum(row.status == "running" for row in rows.values())
    shown = Page(
        title=folder.root.name,
        headline=_inventory(len(contents.runs), running, len(studies), len(contents.models)),
        sections=[_comparison({name: found[name] for name in ticked}, rows)] if ticked else [],
    )
    remark = f"Together they take {size(contents.size)}. Tick some to compare them."
    if len(contents.runs) > _LISTED:
        remark += f" These are the latest {_LISTED}; lamella runs lists all."
    listing = {
        "runs": list(rows.values()),
        "headings": _HEADINGS,
        "remark": remark,
        "removes": folder.removes,
    }
    return render("overview.html", page=shown, searches=studies, models=contents.models, **listing)


def _inventory(count: int, running: int, studies: int, models: int) -> str:
    parts = []
    if count:
        parts.append(counted(count, "run") + (f" ({running} training now)" if running else ""))
    if studies:
        parts.append(f"{studies} {'search' if studies == 1 else 'searches'}")
    if models:
        parts.append(counted(models, "model"))
    if not parts:
        return "Nothing here yet."
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]])) + "."


def _cells(run: Recording, published: Page | None) -> dict[str, str]:
    score, *validation = sections.latest_figures(run) or [Figure("", "")]
    results = [
        f"{capitalised(figure.label.removeprefix('Validation '))} {figure.value}" if figure else ""
        for figure in (
            published.figures[0] if published and published.figures else None,
            validation[-1] if validation else None,
        )
    ]
    if published and results[0] and any(own.kind == "trained_on" for own in published.findings or ()):
        results[0] += " on training inputs"
    began = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.began)) if run.start else ""
    cells = [
        *results,
        score.value,
        duration(run.seconds),
        size(runs.size_of(run.folder)),
        began,
    ]
    return dict(zip(_HEADINGS, cells, strict=True))


def _comparison(ticked: Mapping[str, Recording], rows: Mapping[str, RunRow]) -> Section:
    """As many are drawn as there are colours."""
    charts = curves.overlaid(dict(list(ticked.items())[: len(PALETTE)]))
    cards = [_differences(ticked, rows)] if len(ticked) > 1 else []
    cards += [Card.of(chart, "third" if len(charts) == 3 else "half") for chart in charts]
    remark = f"The charts have the latest {len(PALETTE)} of the {len(ticked)} runs that are ticked."
    return Section("Compare", remark if len(ticked) > len(PALETTE) else "", cards)


def _differences(ticked: Mapping[str, Recording], rows: Mapping[str, RunRow]) -> Card:
    given = {
        name: run.job.settings | {key: run.job.data[key] for key in _OF_THE_DATA if key in run.job.data}
        for name, run in ticked.items()
    }
    known = [own for own in given.values() if own]
    keys = dict.fromkeys(key for own in known for key in own)
    differing = [key for key in keys if len({own.get(key) for own in known}) > 1]
    remark = "" if differing else "No setting differs."
    if "data" in differing:
        differing = ["data", *(key for key in differing if key == "target" or key not in _OF_THE_DATA)]
    if "layers" in differing:
        differing = [key for key in differing if not key.startswith("layers.")]
        remark += " Each layer's own settings are on the run's page."
    if any(key not in own for own in known for key in differing):
        remark += " A dash means that it was not set."
    if unknown := len(given) - len(known):
        remark = (
            f"{remark if len(known) > 1 else ''} No settings are on record for {counted(unknown, 'run')}."
        )
    results = [key for key in _HEADINGS[:2] if any(rows[name].cells[key] for name in ticked)] or [
        "Training loss"
    ]
    table = [
        [
            name,
            *(rows[name].cells[key] for key in results),
            *(own.get(key, "–" if own else "") for key in differing),
        ]
        for name, own in given.items()
    ]
    header = ["Run", *results, *differing]
    return Card(
        "Results, and the settings that differ", remark.strip(), "full", table=[header, *table], stacks=True
    )
