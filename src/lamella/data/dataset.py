"""Examples held as arrays, with what is known about where they came from."""

import copy
from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec
import numpy as np
from msgspec.structs import asdict, force_setattr
from numpy.typing import NDArray

from lamella.data.schema import Schema
from lamella.data.tables.schema import TableSchema
from lamella.errors import DataError
from lamella.labels import Label, column_names

_PER_ROW = ("x", "y", "lengths", "weights", "groups", "times")


class Dataset(msgspec.Struct, frozen=True, eq=False, weakref=True):
    """Examples and their targets. Index it with a slice, a mask or row numbers to get another.

    x: (rows, features) float32, (rows, height, width, channels) uint8 or (rows, time, features) float32.
    y: labels as the user spells them, real targets, or None.
    classes: every label, in order, when `y` holds labels.
    schema: how files became `x`; a model keeps it to read new files the same way.
    lengths: (rows,) steps in each sequence, when they differ.
    weights: (rows,) how much each example counts in training.
    groups: (rows,) examples with one group stay on one side of every split.
    times: (rows,) splits hold out the latest examples. (rows, 2) gives the first and last time of a target.
    notices: what the reader left out, filled in or assumed, as sentences.
    feature_names: those of the columns of `x`, if it came as a data frame. Later frames are matched by them.
    """

    x: NDArray[Any]
    y: NDArray[Any] | None = None
    classes: tuple[Label, ...] | None = None
    schema: Schema | None = None
    lengths: NDArray[Any] | None = None
    weights: NDArray[Any] | None = None
    groups: NDArray[Any] | None = None
    times: NDArray[Any] | None = None
    notices: tuple[str, ...] = ()
    feature_names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "feature_names", column_names(self.x) or self.feature_names)
        for name in _PER_ROW:
            if name == "x" or getattr(self, name) is not None:
                force_setattr(self, name, _per_row(name, getattr(self, name)))
                if (count := len(getattr(self, name))) != len(self):
                    raise DataError(f"x has {len(self)} rows and {name} has {count}. They must be as many.")
        if self.x.dtype.kind not in "biuf":
            raise DataError(f"x must hold numbers, not {self.x.dtype}. Read text and dates with read_table.")
        if self.classes is not None:
            classes = tuple(c.item() if isinstance(c, np.generic) else c for c in self.classes)
            force_setattr(self, "classes", classes)
            _check_labels(self.y, classes)
        _check_columns(self)

    def __len__(self) -> int:
        return len(self.x)

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "A Dataset cannot be unpacked or looped over. Its arrays are .x and .y, and .split() gives two parts."
        )

    def __getitem__(self, rows: Any) -> "Dataset":
        if isinstance(rows, str | tuple) or (not isinstance(rows, slice) and np.ndim(rows) > 1):
            raise DataError(f"Index a Dataset by rows alone, not by {rows!r}. Its arrays are x and y.")
        if isinstance(rows, int | np.integer):
            rows = [rows]
        part = copy.copy(self)  # Rows of valid data are valid, so the checks need not run again.
        for name in _PER_ROW:
            if (array := getattr(self, name)) is not None:
                force_setattr(part, name, array[rows])
        return part

    def __repr__(self) -> str:
        parts = [f"{len(self):,} rows", f"x {self.x.shape[1:]} {self.x.dtype}"]
        if self.classes is not None:
            shown = ", ".join(map(str, self.classes[:5])) + ", …" * (len(self.classes) > 5)
            parts.append(f"{len(self.classes)} classes [{shown}]")
        elif self.y is not None:
            parts.append(f"y {self.y.shape[1:]} {self.y.dtype}" if self.y.ndim > 1 else f"y {self.y.dtype}")
        parts += [name for name in _PER_ROW[2:] if getattr(self, name) is not None]
        if self.notices:
            parts.append(f"notices: {len(self.notices)}")
        return f"Dataset({', '.join(parts)})"

    def replace(self, **changes: Any) -> "Dataset":
        """A copy with some fields changed, as in `data.replace(weights=w)`. The other arrays are shared."""
        changed = Dataset(**asdict(self) | changes)
        if changed.x.shape[1:][-1:] == self.x.shape[1:][-1:]:
            return changed
        if isinstance(changed.schema, TableSchema) and changed.schema is self.schema:
            raise DataError(
                "The new x has other columns than the schema describes. Leave columns out with drop= when "
                "reading, or also give schema=None."
            )
        force_setattr(changed, "feature_names", column_names(changes["x"]) or changes.get("feature_names"))
        return changed

    def split(self, test: float = 0.2, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """The training part and the held-out part, each in this data set's order.

        `test` is a share, or a number of rows. Classes keep their proportions and groups stay whole, as
        do the copies of an example. With `times` the latest rows are held out; with `groups` too,
        the groups that end latest.
        """
        from lamella.data.splits import split_rows

        train, held = split_rows(len(self), test, seed, self._labels(), self.kept_together(), self.times)
        return self._take(train), self._take(held)

    def folds(self, k: int = 5, seed: int = 0) -> Iterator[tuple["Dataset", "Dataset"]]:
        """`k` pairs of a training and a held-out part, under the rules of `split`.

        Every row is held out once. With `times` the rows are cut into k + 1 periods instead, and each
        period but the first is held out from training on those before it.
        """
        from lamella.data.splits import fold_rows

        pairs = fold_rows(len(self), k, seed, self._labels(), self.kept_together(), self.times)
        return ((self._take(train), self._take(held)) for train, held in pairs)

    def kept_together(self) -> NDArray[Any] | None:
        """(rows,) what a split keeps whole: the groups, or failing those and times, each example's copies."""
        from lamella.data.copies import copy_groups

        grouped = self.groups is not None and len(np.unique(self.groups)) < len(self)
        copies = None if grouped or self.times is not None else copy_groups(self.x, self.y, self.lengths)
        return self.groups if copies is None else copies

    def _take(self, rows: NDArray[np.intp]) -> "Dataset":
        """Ascending rows: a view where they are adjacent, so that overlapping windows are not copied."""
        return self[rows[0] : rows[-1] + 1] if rows[-1] - rows[0] + 1 == len(rows) else self[rows]

    def _labels(self) -> NDArray[Any] | None:
        """(rows,) what a split keeps in proportion, if anything."""
        if self.y is None:
            return None
        if self.y.size != len(self):
            return self.y.argmax(axis=1) if self.classes is not None and self.y.ndim == 2 else None
        labels = self.y.reshape(-1)
        named = self.classes is not None or labels.dtype.kind in "USO"
        return labels if named or len(np.unique(labels)) <= min(20, len(self) // 2) else None


def _per_row(name: str, values: Any) -> NDArray[Any]:
    try:
        array = np.asarray(values)
        if array.dtype == object:  # As data frames give: let NumPy find the type that the values share.
            array = np.array(array.tolist())
    except ValueError as error:
        raise DataError(f"The rows of {name} differ in shape. Pad them, and give lengths.") from error
    if array.ndim == 0:
        raise DataError(f"{name} must be an array with one entry for each row, not {values!r}.")
    if array.dtype == object and (absent := np.argwhere(np.frompyfunc(_is_absent, 1, 1)(array))).size:
        raise DataError(f"{name} has no value in row {absent[0, 0]}. Fill it in or remove the row.")
    return array


def _is_absent(value: object) -> bool:
    return value is None or type(value).__name__ == "NAType"  # pandas' NA


def _check_labels(y: NDArray[Any] | None, classes: tuple[Label, ...]) -> None:
    known = set(classes)
    if len(known) != len(classes):
        raise DataError(f"classes must name each label once, but they are {classes}.")
    if y is not None and y.ndim == 1:
        for label in np.unique(y).tolist():
            if label not in known:
                raise DataError(f"y holds the label {label!r}, which is not among the classes {classes}.")


def _check_columns(data: Dataset) -> None:
    for name in ("lengths", "weights", "groups"):
        if (array := getattr(data, name)) is not None and array.ndim != 1:
            raise DataError(f"{name} must have the shape ({len(data)},), not {array.shape}.")
    lengths, weights, times = data.lengths, data.weights, data.times
    if lengths is not None:
        if data.x.ndim < 2 or lengths.dtype.kind not in "iu":
            raise DataError("lengths must be whole numbers, and x must be (rows, time, features).")
        _require((lengths >= 1) & (lengths <= data.x.shape[1]), "lengths", f"from 1 to {data.x.shape[1]}")
    if weights is not None:
        if weights.dtype.kind not in "biuf":
            raise DataError(f"weights must be numbers, not {weights.dtype}.")
        _require(np.isfinite(weights) & (weights >= 0), "weights", "finite and not negative")
    if times is not None:
        if times.shape[1:] not in ((), (2,)) or times.dtype.kind in "US":
            raise DataError("times must be numbers or datetime64, of shape (rows,) or (rows, 2).")
        _require(times == times, "times", "present in every row")


def _require(valid: NDArray[Any], name: str, rule: str) -> None:
    if not valid.all():
        raise DataError(f"{name} must be {rule}, but row {np.argwhere(~valid)[0, 0]} breaks that rule.")
