"""The board's pages of a run, a model and a search."""

import os
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from lamella.board import searches
from lamella.board.folder import Folder, NotFoundError
from lamella.errors import LamellaError
from lamella.report import page as report_page
from lamella.report import runs, sections
from lamella.report.events import MODEL, PAGE
from lamella.report.page import Finding, Page
from lamella.report.probes import describe_layers
from lamella.report.recording import Recording
from lamella.report.wording import size
from lamella.workflows.serving.watched import version

_UNFINISHED = {
    "dead": ("This run is dead", "Its process was killed or crashed before it had finished."),
    "silent": ("This run is probably dead", "It has not finished, and its record has stopped growing."),
    "interrupted": ("This run was interrupted", "It was stopped with Ctrl-C."),
    "failed": ("This run failed", "An error ended it."),
}


class Removal(NamedTuple):
    """What to know before a run is removed. `file` is the one in the board's folder that holds its model."""

    name: str
    size: str
    file: str | None
    has_copy: bool


class Panel(NamedTuple):
    """What "Try it" is made from: the `facts` of a model, or the `problem` with its file."""

    model: str
    version: str = ""
    facts: dict[str, object] | None = None
    problem: str = ""


def render(template: str, **values: object) -> str:
    """Fill in one of the board's templates."""
    return report_page.render(template, "lamella.board", **values)


def run(folder: Folder, name: str) -> str:
    """A run's report if it has published one, and otherwise what its record shows so far."""
    recording, title = folder.recording(name), folder.root.name if name == "." else name
    if page := folder.published(name):
        page = replace(page, title=title)
    else:
        page = sections.run_page(title, recording)
        if page.status in _UNFINISHED:
            page = replace(page, findings=[_unfinished(recording, page.status), *(page.findings or [])])
        if folder.file(name, PAGE):
            page = replace(page, notes=[f"The run's results cannot be shown, since its {PAGE} is damaged."])
    copy = Path(name, MODEL).as_posix()
    panel = _panel(folder, copy) if folder.file(copy) and page.status != "running" else None
    files = {"copy": copy, "reported": bool(folder.published(name)), "removes": folder.removes}
    return render("run.html", page=page, panel=panel, run=removal(folder, name, recording), **files)


def removal(folder: Folder, name: str, recording: Recording) -> Removal:
    """Of the run with this name."""
    file = runs.file_of(recording, folder.contents().stamps)
    return Removal(
        name,
        size(runs.size_of(recording.folder)),
        file.relative_to(folder.root).as_posix() if file else None,
        bool(folder.file(name, MODEL)),
    )


def _unfinished(run: Recording, status: str) -> Finding:
    (title, seen), job = _UNFINISHED[status], run.job
    if status == "failed" and run.end and run.end.reason:
        seen = f"An error ended it: {run.end.reason}"
    if not job.command:
        advice = "If it had a Checkpoint listener, load that file and call fit with resume=True."
    elif run.folder.name.startswith("earlier-"):
        advice = f"A later run has taken its place. To train it again, run this in {job.directory}:"
    elif job.checkpoint and os.path.isfile(job.checkpoint):  # noqa: PTH113 (Path.is_file raises for a bad name)
        return Finding(
            status, title, seen, f"To resume from its checkpoint, run this in {job.directory}:", job.resume
        )
    else:
        advice = f"It has left no checkpoint to resume from. To start again, run this in {job.directory}:"
    return Finding(status, title, seen, advice, job.command.replace(" --resume", ""))


def report(folder: Folder, name: str) -> str:
    """A run's results as one file, which opens offline."""
    if (page := folder.published(name)) is None:
        raise NotFoundError(f"The run {name!r} has no report.")
    return page.to_html()


def model(folder: Folder, name: str) -> str:
    """A model file by itself: its layers, and the panel to try it."""
    layers = describe_layers(folder.model(name).network)
    page = Page(title="Model", headline=name, sections=[sections.network(layers)])
    return render("run.html", page=page, panel=_panel(folder, name), run=None)


def search(folder: Folder, name: str) -> str:
    """A search's trials."""
    return render("run.html", page=searches.page(name, folder.require("search", name)), panel=None, run=None)


def problem(message: str) -> str:
    """A page that only says what went wrong."""
    return render("problem.html", page=Page(title="Cannot show this", headline=message))


def _panel(folder: Folder, name: str) -> Panel:
    try:
        return Panel(name, str(version(folder.require("model", name))), folder.model(name).facts)
    except (LamellaError, OSError) as error:
        return Panel(name, problem=str(error))
