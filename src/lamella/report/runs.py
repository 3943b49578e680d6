"""The runs that a folder holds: finding them, their size, their models' files, and removing them."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from lamella import system
from lamella.errors import FileError
from lamella.report.events import EVENTS, FILES, LOCK, MODEL, PAGE, SAVED, Saved, Stamp
from lamella.report.recording import Recording

_DEPTH = 4
_SKIPPED = ("node_modules", "site-packages", "__pycache__")
# Another machine's run may be in a long step, and this one cannot always see its lock.
_SECONDS_UNTIL_GIVEN_UP = 3600


def files_below(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """A folder and four levels below it, without hidden ones or links: each one's path from `root`, and its files."""
    for place, folders, files in os.walk(root):
        relative = Path(place).relative_to(root)
        deeper = len(relative.parts) < _DEPTH
        folders[:] = [name for name in folders if deeper and name[0] != "." and name not in _SKIPPED]
        yield relative, files


def size_of(folder: Path) -> int:
    """The bytes of a run's own files, without the earlier runs below it."""
    size = 0
    for name in FILES:
        with suppress(OSError):
            size += (folder / name).lstat().st_size
    return size


def stamps_of(models: Iterable[Path]) -> dict[Stamp, list[Path]]:
    """These files by what tells them apart."""
    found: dict[Stamp, list[Path]] = {}
    for path in models:
        with suppress(OSError):
            found.setdefault(Stamp.of(path), []).append(path)
    return found


def file_of(run: Recording, stamps: Mapping[Stamp, list[Path]]) -> Path | None:
    """The file that holds the run's model now, whatever it was called when it was saved."""
    files = stamps.get(saved.file, []) if (saved := _saved(run.folder)) and saved.file else []
    return min(files, key=lambda path: path.stem != run.folder.name, default=None)


def check_removable(run: Recording) -> None:
    """Refuse a run that may still be going on, and a file of the same name that Lamella did not write."""
    if run.start is None:
        raise FileError(f"{run.folder / EVENTS} is not the record of a run, so it stays.")
    unheard = run.status == "silent" and time.time() - run.touched < _SECONDS_UNTIL_GIVEN_UP
    if run.is_held or run.status == "running":
        raise FileError(f"The run in {run.folder} is still going on. Stop it first.")
    if unheard:
        raise FileError(
            f"The run in {run.folder} may still be going on, on another machine. It can be removed after an hour "
            "without a sign of life."
        )


def remove(folder: Path, root: Path) -> str:
    """Remove a run's record, results and copy of the model, and nothing else. Returns what stays, in a sentence.

    The folder goes too if that leaves it empty, unless it is `root`, which it must lie within.
    """
    if not folder.resolve().is_relative_to(root := root.resolve()):
        raise FileError(f"{folder} lies outside {root}, so it stays.")
    check_removable(Recording.read(folder))
    foreign = (folder / MODEL).exists() and not _has_own_copy(folder)
    with system.locked(folder / LOCK) as free:
        if not free:
            raise FileError(f"The run in {folder} is in use. Try again.")
        try:
            for name in FILES:
                if not (foreign and name == MODEL):
                    (folder / name).unlink(missing_ok=True)
        except OSError as error:
            raise FileError(f"Cannot remove {error.filename}: {error.strerror or error}.") from error
    own = folder.resolve()
    for empty in (own, own.parent) if own.name.startswith("earlier-") else (own,):
        if empty != root and empty.is_relative_to(root):
            with suppress(OSError):
                empty.rmdir()
    return f"{folder / MODEL} stays, since it may not be the run's own copy." if foreign else ""


def _has_own_copy(folder: Path) -> bool:
    """A user may have given a model or a checkpoint that name. Records of release 0.1 note no copy."""
    if saved := _saved(folder):
        return Stamp.of(folder / MODEL) == saved.copy
    return (folder / PAGE).exists()


def _saved(folder: Path) -> Saved | None:
    with suppress(OSError, msgspec.DecodeError):
        return (
            msgspec.json.decode((folder / SAVED).read_bytes(), type=Saved)
            if (folder / SAVED).is_file()
            else None
        )
    return None
