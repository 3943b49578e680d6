"""Data too large for memory: read as any other, into a temporary file."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from lamella.data.dataset import Dataset
from lamella.data.options import OF_FILES, ColumnKey, Reading, Task
from lamella.data.processes import Team
from lamella.data.sources.origin import Data, locate
from lamella.errors import DataError
from lamella.files import StrPath


class Stream(Dataset):
    """A Dataset of the rows to train on, with those that are `held_out`, if any are."""

    held_out: Dataset | None


def stream_table(
    source: Data,
    target: ColumnKey | None = None,
    *,
    task: Task | None = None,
    drop: ColumnKey | Iterable[ColumnKey] = (),
    kinds: Mapping[Any, str] | None = None,
    group: ColumnKey | None = None,
    time: ColumnKey | None = None,
    tags: str | None = None,
    weights: ColumnKey | None = None,
    holdout: float = 0.0,
    seed: int = 0,
    buffer: int | None = None,
    team: Team | None = None,
    **options: object,
) -> Stream:
    """Read a table that does not fit in memory, as a `Dataset` whose rows lie in a temporary file.

    Args:
        source, target, task, drop, kinds, group, time, tags, weights, options: As for `read_table`.
        holdout: The share of the rows to keep apart, as `Dataset.split` chooses them. They are the result's
            `held_out`.
        seed: That of the split.
        buffer: How many rows are shuffled together. By default 30 MB of them, and at most 131,072.
        team: What `join_processes` gave. All its processes must make this call, and each reads only its
            share.
    """
    from lamella.data.tables.read import learn_rows

    named = {"target": target, "task": task, "drop": drop, "kinds": kinds, "group": group, "time": time}
    named |= {"tags": tags, "weights": weights}
    with (team or Team()).jointly("list of files"):
        check_holdout(holdout)
        reading, origin = (
            Reading.of(options, OF_FILES, stream=True, buffer=buffer, team=team, **named),
            locate(source),
        )
    reading.check_same(holdout, seed)
    return _divided(learn_rows(origin, reading), holdout, seed)


def stream_images(
    source: StrPath,
    *,
    size: int | tuple[int, int] | None = None,
    channels: int | None = None,
    holdout: float = 0.0,
    seed: int = 0,
    buffer: int | None = None,
    team: Team | None = None,
) -> Stream:
    """Read pictures that do not fit in memory, as a `Dataset` whose rows lie in a temporary file.

    Args:
        source, size, channels: As for `read_images`.
        holdout, seed, buffer, team: As for `stream_table`.
    """
    from lamella.data.images.read import Listing, find_images, pictures_of

    with (team or Team()).jointly("list of files"):
        check_holdout(holdout)
        reading = Reading.of({}, size=size, channels=channels, stream=True, buffer=buffer, team=team)
        listing = source if isinstance(source, Listing) else find_images(source)
    reading.check_same(holdout, seed)
    return _divided(pictures_of(listing, reading, None), holdout, seed)


def check_holdout(share: object) -> None:
    """Refuse what is no share, before any file is read."""
    if not isinstance(share, Real) or not 0 <= float(share) < 1:
        raise DataError(f"--holdout (holdout=) is a share from 0 to below 1, such as 0.2, not {share!r}.")


def _divided(data: Dataset, holdout: float, seed: int) -> Stream:
    train, held_out = data.split(holdout, seed) if holdout else (data, None)
    stream = object.__new__(Stream)
    vars(stream).update(vars(train), held_out=held_out)
    return stream
