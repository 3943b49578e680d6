"""A label for each frame, from the text file beside a clip."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from lamella.data.cells import GAPS, decimal_shown, fold, is_number, parse_number, tidy
from lamella.data.notices import Notices, quoted
from lamella.data.sources.files import File
from lamella.data.sources.folder import Listing
from lamella.data.sources.origin import Origin
from lamella.data.sources.text import text_chunks
from lamella.data.store import Array
from lamella.data.targets import MAX_CLASSES, infer_task
from lamella.data.video.formats import is_clip
from lamella.errors import DataError
from lamella.labels import Label, counted

MAX_BYTES = 1 << 26

_NUMBERED = re.compile(r'("?)(?P<place>\d{1,9}(?:\.\d+)?)\1 ?[,;: ] ?(?P<label>.+)')


def apart(origin: Origin) -> tuple[Origin, dict[str, File]]:
    """The origin without the text files that belong to its clips; and those, by the clip's name."""
    texts = {file.name[:-4]: file for file in origin.files if file.suffix == ".txt"}
    found = {}
    for clip in filter(is_clip, origin.files):
        for stem in (os.path.splitext(clip.name)[0], clip.name):  # noqa: PTH122 (it may be a URL)
            if stem in texts:
                found[clip.name] = texts[stem]
            elif origin.form != "folder" and clip.opener is None and os.path.isfile(f"{stem}.txt"):  # noqa: PTH113
                found[clip.name] = File.at(f"{stem}.txt")
    return _without(origin, set(found.values())), found


def _without(origin: Origin, files: set[File]) -> Origin:
    parts = tuple(_without(part, files) for part in origin.parts)
    return replace(origin, files=tuple(file for file in origin.files if file not in files), parts=parts)


def lines_of(file: File, encoding: str | None, notices: Notices) -> list[str]:
    """Its lines, without the frames' numbers or times if they come first."""
    if (file.size or 0) > MAX_BYTES:
        raise DataError(f"{file.name} is past the limit of {MAX_BYTES >> 20} MB for a clip's labels.")
    try:
        chunks = text_chunks(file, encoding, 1 << 20, notices, f"{file.name} is not text. Save it as UTF-8.")
        text = b"".join(chunk for chunk, _ in chunks).decode()
    except UnicodeError as error:
        raise DataError(f"{file.name} is not UTF-8 throughout. Save it as UTF-8.") from error
    raw = text.rstrip().splitlines()
    spelled = {line: tidy(line) for line in set(raw)}
    lines = _unnumbered([spelled[line] for line in raw])
    return [line[1:-1] if len(line) > 1 and line[0] == line[-1] == '"' else line for line in lines]


def _unnumbered(lines: list[str]) -> list[str]:
    """Numbers of frames follow each other once sorted, and times rise. Others may be part of the labels."""
    found = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if not 1 < len(found) == len(lines):
        return lines
    places, labels = np.array([float(own["place"]) for own in found]), [own["label"] for own in found]
    if (np.diff(np.sort(places)) == 1).all():
        return [labels[at] for at in np.argsort(places)]
    # 12,5 is one number, and so is 1,234.5.
    plain = (places % 1).any() or not all(map(is_number, lines))
    return labels if plain and (np.diff(places) > 0).all() else lines


def of_frames(file: File, clip: File, frames: int, encoding: str | None, notices: Notices) -> list[str]:
    """A label for each of a clip's frames."""
    lines = lines_of(file, encoding, notices)
    if len(lines) != frames:
        raise DataError(
            f"{file.name} has {counted(len(lines), 'line')}, and {clip.name} has {counted(frames, 'frame')}. "
            "Give one label on each line, for every frame, and no heading."
        )
    if "" in lines:
        raise DataError(
            f"{file.name}, line {lines.index('') + 1} is empty. Give that frame a label, such as none."
        )
    return lines


def stacked(
    rows: Sequence[Sequence[str]], files: Sequence[File], known: Sequence[Label], task: str | None
) -> tuple[Array, tuple[str, ...] | None]:
    """(clips, frames) targets, each row padded with its last; and the classes, unless they are quantities."""
    counts, steps = Counter(chain.from_iterable(rows)), max(map(len, rows))
    numbers = _numbers(counts)
    if (
        task is None
        and numbers
        and not known
        and all(fold(own) in GAPS for own in counts.keys() - numbers.keys())
    ):
        task = infer_task(np.repeat([*numbers.values()], [counts[own] for own in numbers]))
    classes: tuple[str, ...] | None = None
    if task == "regress":
        for file, row in zip(files, rows, strict=True):
            if wrong := [label for label in row if label not in numbers]:
                raise DataError(
                    f"{file.name} has {quoted(wrong[:1])}, which is no number. Give every frame one."
                )
        values: dict[str, float] | dict[str, str] = numbers
    else:
        values = spelled = _spellings(counts, known)
        classes = Listing((), tuple(set(spelled.values()))).classes
        if len(classes or ()) > MAX_CLASSES:
            raise DataError(f"The frames have more than {MAX_CLASSES:,} classes, which is the limit.")
    table, code = np.array([*values.values()]), {label: at for at, label in enumerate(values)}
    codes = [np.pad([code[label] for label in row], (0, steps - len(row)), "edge") for row in rows]
    return table[np.array(codes)], classes


def _numbers(labels: Collection[str]) -> dict[str, float]:
    mark = decimal_shown(labels) or "."
    found = {label: parse_number(label, mark) for label in labels}
    return {label: number for label, number in found.items() if number is not None}


def _spellings(counts: Counter[str], known: Sequence[Label]) -> dict[str, str]:
    """Labels that differ only in letter case are one class, spelled as the model or most frames have it."""
    usual = {fold(label): label for label, _ in reversed(counts.most_common())}
    usual |= {fold(str(label)): str(label) for label in known}
    return {label: usual[fold(label)] for label in counts}
