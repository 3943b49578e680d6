"""`lamella runs`."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from lamella.cli.console import as_json, notify
from lamella.cli.flags.values import Flag, Whole
from lamella.errors import FileError, SpecError, unknown
from lamella.labels import counted, printable
from lamella.report import runs as kept
from lamella.report.events import EVENTS, MODEL
from lamella.report.page import STATUSES
from lamella.report.recording import Recording
from lamella.report.wording import size


def runs(
    folder: Path = Path("runs"),
    /,
    *,
    remove: Annotated[tuple[Path, ...], Parameter(consume_multiple=True, show_default=False)] = (),
    keep: Whole | None = None,
    dry_run: Flag = False,
    json: Flag = False,
) -> None:
    """List the recorded runs with their size, or remove some. Your model files and reports are never removed.

    Args:
        folder: Where the runs are.
        remove: The runs to remove, as the list names them. Each one's copy of its model goes with it.
        keep: Remove all but the latest so many runs. Those that are still going on stay too.
        dry_run: Only say what would be removed.
        json: Print the list as JSON.
    """
    if not folder.is_dir():
        raise FileError(f"There is no folder {folder}. Give the one that holds your runs.")
    if remove and keep is not None:
        raise SpecError("Give either --remove or --keep.")
    found = _found(folder)
    if not remove and keep is None:
        _list(found, folder, json)
        return
    for line in _removed(_named(found, remove, folder) if remove else _ended(found[keep:]), folder, dry_run):
        print(printable(line), file=sys.stderr if json else None)
    if json:
        _list(_found(folder), folder, json)


def _found(folder: Path) -> list[Recording]:
    """The latest first."""
    read = (Recording.read(folder / place) for place, files in kept.files_below(folder) if EVENTS in files)
    return sorted((run for run in read if run.start), key=lambda run: -run.began)


def _named(found: list[Recording], names: tuple[Path, ...], folder: Path) -> list[Recording]:
    """All are checked before any is removed."""
    known, chosen = {run.folder.resolve(): run for run in found}, {}
    for name in names:
        if not (run := known.get(name.resolve()) or known.get((folder / name).resolve())):
            raise FileError(unknown(f"run in {folder}", str(name), [str(run.folder) for run in found]))
        kept.check_removable(run)
        chosen[run.folder] = run
    return list(chosen.values())


def _ended(found: list[Recording]) -> list[Recording]:
    ended = []
    for run in found:
        try:
            kept.check_removable(run)
            ended.append(run)
        except FileError as error:
            notify([str(error)])
    return ended


def _removed(chosen: list[Recording], folder: Path, dry_run: bool) -> Iterator[str]:
    """Removes one after another, and gives what to say."""
    freed = sum(kept.size_of(run.folder) for run in chosen)
    for run in chosen:
        yield (
            f"Would remove {run.folder}."
            if dry_run
            else f"Removed {run.folder}. {kept.remove(run.folder, folder)}".strip()
        )
    if not chosen:
        yield "There is nothing to remove."
    elif dry_run:
        yield f"That would free {size(freed)}."
    else:
        yield f"That freed {size(freed - sum(kept.size_of(run.folder) for run in chosen))}."


def _list(found: list[Recording], folder: Path, json: bool) -> None:
    beside = (path for place in (folder.parent, folder) for path in sorted(place.glob("*.lamella")))
    stamps = kept.stamps_of(path for path in beside if path.is_file() and path.name != MODEL)
    files = [kept.file_of(run, stamps) for run in found]
    sizes = [kept.size_of(run.folder) for run in found]
    if json:
        listed = [
            {"run": str(run.folder), "status": run.status, "started": run.began, "bytes": own}
            | {"model": file and str(file)}
            for run, own, file in zip(found, sizes, files, strict=True)
        ]
        print(as_json({"runs": listed, "bytes": sum(sizes)}))
        return
    rows = [["run", "status", "started", "size", "model"]] if found else []
    for run, own, file in zip(found, sizes, files, strict=True):
        began = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.began))
        status = STATUSES.get(run.status, run.status)
        rows.append([printable(run.folder), status, began, size(own), printable(file or "")])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print(f"{size(sum(sizes))} in {counted(len(found), 'run')}.")
