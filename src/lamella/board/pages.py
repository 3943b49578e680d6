"""The board's pages of runs and models."""

import contextlib
import functools
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from lamella.board import searches
from lamella.board.folder import Folder, NotFoundError
from lamella.labels import counted
from lamella.report import curves, sections
from lamella.report.events import EVENTS, MODEL, PAGE
from lamella.report.page import Card, Figure, Page, Section, render
from lamella.report.probes import describe_layers
from lamella.report.recording import Recording
from lamella.report.wording import capitalised, duration
from lamella.workflows.serving.served import Served
from lamella.workflows.serving.watched import version

_LISTED, _OVERLAID, _OVERLAID_AT_FIRST = 100, 10, 4


class RunRow(NamedTuple):
    """One line of the list of runs."""

    name: str
    status: str
    shown: bool
    cells: list[str]


def overview(folder: Folder, chosen: Sequence[str] | None) -> str:
    """The runs, the latest first, with the `chosen` ones overlaid; then the searches and the models."""
    contents, found = folder.contents(), {}
    for name in dict.fromkeys([*contents.runs[:_LISTED], *(chosen or ())[: _OVERLAID + 1]]):
        with contextlib.suppress(OSError):  # It may have been removed since.
            found[name] = _recording(folder, name)
    latest = sorted(found, key=lambda name: -(start.time if (start := found[name].start) else 0))[:_LISTED]
    shown = [name for name in (latest[:_OVERLAID_AT_FIRST] if chosen is None else chosen) if name in found]
    charts = curves.overlaid({name: found[name] for name in shown[:_OVERLAID]}) if shown else []
    studies = [name for name in contents.searches if searches.is_study(folder.file(name))]
    running = sum(run.status == "running" for run in found.values())
    cards = [Card.of(chart, "third" if len(charts) == 3 else "half") for chart in charts]
    page = Page(
        title=folder.root.name,
        headline=_inventory(len(contents.runs), running, len(studies), len(contents.models)),
        sections=[Section("Compare", "", cards)] if cards else [],
    )
    rows = [
        RunRow(name, found[name].status, name in shown, _cells(found[name], _published(folder, name)))
        for name in latest
    ]
    return _render("overview.html", page=page, runs=rows, searches=studies, models=contents.models)


def _inventory(runs: int, running: int, studies: int, models: int) -> str:
    parts = [counted(runs, "run") + f" ({running} training now)" * bool(running)] * bool(runs)
    parts += [f"{studies} search{'es' * (studies > 1)}"] * bool(studies)
    parts += [counted(models, "model")] * bool(models)
    if not parts:
        return "Nothing here yet."
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]])) + "."


def _cells(run: Recording, page: Page | None) -> list[str]:
    """Test, validation, score, steps, time and start."""
    score, *validation = sections.latest_figures(run) or [Figure("", "")]
    results = [
        f"{capitalised(figure.label.removeprefix('Validation '))} {figure.value}" if figure else ""
        for figure in (
            page.figures[0] if page and page.figures else None,
            validation[-1] if validation else None,
        )
    ]
    began = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.start.time)) if run.start else ""
    return [*results, score.value, f"{run.step:,}", duration(run.seconds), began]


def run(folder: Folder, name: str) -> str:
    """A run's report if it has published one, and otherwise what its record shows so far."""
    page = _published(folder, name)
    page = page or sections.run_page(folder.root.name if name == "." else name, _recording(folder, name))
    model_name = Path(name, MODEL).as_posix()
    trial = _trial(folder, model_name) if folder.file(model_name) and page.status != "running" else None
    return _render("run.html", page=page, trial=trial)


def model(folder: Folder, name: str) -> str:
    """A model file by itself: its layers, and the panel to try it."""
    layers = describe_layers(open_model(folder, name).network)
    page = Page(title="Model", headline=name, sections=[sections.network(layers)])
    return _render("run.html", page=page, trial=_trial(folder, name))


def search(folder: Folder, name: str) -> str:
    """A search's trials."""
    if not searches.is_study(path := folder.require("search", name)):
        raise NotFoundError(f"{name} holds no search.")
    return _render("run.html", page=searches.page(name, path), trial=None)


def problem(message: str) -> str:
    """A page that only says what went wrong."""
    return _render("run.html", page=Page(title="Cannot show this", headline=message), trial=None)


def open_model(folder: Folder, name: str) -> Served:
    """The model at this path from the folder."""
    if not name.endswith(".lamella"):
        raise NotFoundError(f"Name a .lamella file in the board's folder, not {name!r}.")
    return folder.models.get(folder.require("model", name))


def _trial(folder: Folder, name: str) -> dict[str, Any]:
    return {"model": name, **open_model(folder, name).facts}


def _recording(folder: Folder, name: str) -> Recording:
    return _read_run(folder.root / name, version(folder.require("run", name, EVENTS)))


def _published(folder: Folder, name: str) -> Page | None:
    with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError, OSError):
        return _read_page(path, version(path)) if (path := folder.file(name, PAGE)) else None
    return None


@functools.lru_cache(maxsize=2 * _LISTED)
def _read_run(folder: Path, version: object) -> Recording:
    return Recording.read(folder)


@functools.lru_cache(maxsize=2 * _LISTED)
def _read_page(path: Path, version: object) -> Page:
    return msgspec.json.decode(path.read_bytes(), type=Page)


_render = functools.partial(render, package="lamella.board")
