"""What a user can say about how data is to be read."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from lamella.errors import DataError, unknown

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from lamella.data.encoders.base import Encoder
    from lamella.data.processes import Team
    from lamella.data.sources.origin import Origin
    from lamella.files import StrPath

Task = Literal["classify", "regress", "autoencode"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal[".", ","]
ColumnKey = str | int
"""A column's name, or its position from 0."""

OF_FILES = ("sheet", "header", "delimiter", "encoding", "decimal", "date_order", "missing")
"""The settings on how a table is written."""

_CHOICES: dict[str, tuple[object, ...]] = {
    "decimal": get_args(DecimalMark),
    "date_order": get_args(DateOrder),
    "header": (True, False),
}
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_ALWAYS_APPLY = (
    *("stream", "buffer", "threads", "team", "targets", "example"),
    *("prefers_numbers", "prefers_sequences", "prefers_ids", "like", "splits", "training"),
)


def given(settings: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The settings that say something. A misspelled one is refused."""
    for name in settings:
        if name not in known:
            raise DataError(unknown("setting", name, known))
    return {name: value for name, value in settings.items() if not _is_unset(value)}


def _is_unset(value: object) -> bool:
    return value is None or (isinstance(value, list | tuple | dict) and not value)


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The settings of all readers. What is left at None is found from the data.

    The readers' docstrings explain them, but for these:
    more_targets: those after the first, if `target` was given as a list.
    keep: columns to copy beside a model's answers.
    long: a forecast's times are given for every step.
    example: the position of the only example whose values get notices, when a model answers.
    stream, buffer: hold the rows in a temporary file, and train on so many of them at a time.
    team: the processes that share the reading.
    prefers_numbers: a target of whole numbers is a quantity, since the network ends in one number.
    prefers_sequences: a table holds sequences unless it is said not to, since the network reads those.
    prefers_ids: the id of series is an input too, since the network is made for that.
    like: the form that a pretrained network takes, which is then not chosen from the data.
    splits: the caller learns a vocabulary once the rows are split, so none is learned from them all.
    training: a model reads the training set of a folder that is split, not the test set.
    """

    sheet: str | int | None = None
    header: bool | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    missing: tuple[str, ...] = ()

    target: ColumnKey | None = None
    more_targets: tuple[ColumnKey, ...] = ()
    tags: str | None = None
    weights: ColumnKey | None = None
    task: Task | None = None
    drop: tuple[ColumnKey, ...] = ()
    kinds: Mapping[ColumnKey, str] = field(default_factory=dict)
    group: ColumnKey | None = None
    time: ColumnKey | None = None
    id: ColumnKey | None = None
    sequences: bool | None = None
    window: int | None = None
    horizon: int | None = None
    known: tuple[ColumnKey, ...] = ()
    labels: "ArrayLike | StrPath | None" = None
    size: int | tuple[int, int] | None = None
    channels: int | None = None
    start: int | None = None
    frames: int | None = None
    step: int | None = None

    targets: bool | None = None
    keep: tuple[ColumnKey, ...] = ()
    latest: bool | None = None
    long: bool | None = None
    example: int | None = None

    stream: bool | None = None
    buffer: int | None = None
    threads: int | None = None
    team: "Team | None" = None
    prefers_numbers: bool = False
    prefers_sequences: bool = False
    prefers_ids: bool = False
    like: "Encoder | None" = None
    splits: bool = False
    training: bool = False

    @classmethod
    def of(cls, settings: Mapping[str, Any], known: Collection[str] = OF_FILES, /, **more: Any) -> Self:
        """From the user's `settings`, which must be among those `known`, and from `more` of any."""
        chosen = given(settings, known) | given(more, more)
        for name, choices in _CHOICES.items():
            if chosen.get(name, choices[0]) not in choices:
                raise DataError(f"{name} must be {' or '.join(map(repr, choices))}, not {chosen[name]!r}.")
        if chosen.get("task") not in (None, *get_args(Task)):
            raise DataError(unknown("task", chosen["task"], get_args(Task)))
        if not isinstance(kinds := chosen.get("kinds", {}), Mapping):
            raise DataError(f'kinds maps columns to kinds, as in {{"zip": "category"}}; it is not {kinds!r}.')
        if not isinstance(buffer := chosen.get("buffer", 1), int) or buffer < 1:
            raise DataError(f"--buffer (buffer=) is a number of rows, from 1 up, not {buffer!r}.")
        if delimiter := chosen.get("delimiter"):
            chosen["delimiter"] = delimiter = _DELIMITER_NAMES.get(delimiter, delimiter)
            if len(delimiter) != 1 or delimiter in '"\r\n':
                raise DataError(f"delimiter must be one character, 'tab' or 'space', not {delimiter!r}.")
        if isinstance(chosen.get("target"), list | tuple):
            chosen["target"], chosen["more_targets"] = chosen["target"][0], tuple(chosen["target"][1:])
        if not isinstance(tags := chosen.get("tags", ","), str) or not tags:
            raise DataError(
                f'tags is the separator between the labels in a cell, such as ";", and not {tags!r}.'
            )
        chosen |= {name: _several(chosen.get(name, ())) for name in ("drop", "keep", "known")}
        chosen["missing"] = tuple(map(str, _several(chosen.get("missing", ()))))
        return cls(**chosen)

    def only(self, allowed: Collection[str], source: str, what: str) -> None:
        """Refuse a setting that would have no effect, since whoever gave it expects one."""
        for name in (own.name for own in fields(self)):
            value = getattr(self, name)
            if not (_is_unset(value) or name in allowed or name in _ALWAYS_APPLY):
                if name == "more_targets":
                    raise DataError(f"{source} is read as {what}, which takes one target.")
                flag = "kind" if name == "kinds" else name.replace("_", "-")
                raise DataError(
                    f"--{'no-' if value is False else ''}{flag} ({name}=) does not apply: {source} is read as "
                    f"{what}. Leave it out."
                )

    def streamed(self, by_default: bool) -> Self:
        """With `stream` settled, where the user left it open."""
        return (
            self if self.stream is not None else replace(self, stream=by_default or self.buffer is not None)
        )

    def check_same(self, *more: object) -> None:
        """Refuse to share the reading with processes that were given other settings."""
        if self.team:
            self.team.check_same("settings", [replace(self, team=None, threads=None), *more])

    def for_test(self, origin: "Origin") -> "Reading":
        """The settings for a test set: of those on how the training data is written, all that can apply to it."""
        names = ["stream", "buffer", "threads", "team", *(OF_FILES if origin.files else ())]
        shared = {name: getattr(self, name) for name in names}
        if not any(file.suffix.startswith((".xls", ".ods")) for file in origin.files):
            shared.pop("sheet", None)
        return Reading(**shared, targets=self.task != "autoencode" or None)

    @property
    def columns(self) -> list[ColumnKey]:
        """The columns that the settings name, which help to recognise a header."""
        keys = (self.target, *self.more_targets, self.weights, self.group, self.time, self.id, *self.keep)
        keys += tuple(self.target.split(",")) if isinstance(self.target, str) and "," in self.target else ()
        return [key for key in keys if key is not None and key is not False]


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
