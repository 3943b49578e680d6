"""Examples and their targets, with what is known about where they came from."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from lamella.data.sparse import Sparse, is_matrix
from lamella.data.store import Array, Coded, Picked, Ragged, Rows, Scratch, Stored, row_numbers
from lamella.errors import DataError
from lamella.labels import Label, column_names, target_names

if TYPE_CHECKING:
    from lamella.data.encoders import Schema
    from lamella.data.text.texts import Texts

_PER_ROW = ("x", "y", "lengths", "weights", "groups", "times", "series", "places")
_FACTS = ("classes", "schema", "notices", "feature_names")
_FURTHER = "x:"  # Before the name of each input but the first, among those that are held.


class Dataset:
    """Examples and their targets. Index it with a slice, a mask or row numbers to get another.

    Args:
        x: The examples: (rows, features), (rows, height, width, channels) or (rows, time, features), as an
            array, a sparse matrix or a data frame. For a network of several inputs, a dict of those by name;
            `inputs` then has them all, and `x` is the first.
        y: Labels as you spell them, real targets, or None.
        classes: Every label, in order, when `y` holds labels.
        schema: How files became `x`. A model keeps it, to read new files the same way.
        lengths: The steps in each sequence, (rows,), when they differ.
        weights: Sample weights (rows,): how much each example counts in training and in scores.
        groups: A group for each row, such as its patient or customer. A group stays on one side of every
            split.
        times: A time for each row. Splits hold out the latest. With (rows, 2), the first and last time of
            each target.
        notices: Warnings on what the reader left out, filled in or assumed, as sentences.
        feature_names: The names of the columns of `x`, if it came as a data frame. Later frames are matched
            by them.
        texts: Of a data set of text, what was written. `texts.load()` gives (rows, columns) strings.
        series: Which series each window of a forecast is from, (rows,). It has no part in splits.
        places: Where a reader found each example, (rows,): its file, or the likes of "sales.csv, line 7".

    These are its attributes too, and cannot be assigned. A stream's rows lie in a temporary file, and a
    reader's sequences are held unpadded. Asking for `x` makes one array of them in memory, which training,
    splitting and scoring never do.

    >>> import lamella as lm
    >>> data = lm.Dataset([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], ["a", "b", "a"])
    >>> len(data), data[1:].y.tolist()
    (3, ['b', 'a'])
    """

    classes: tuple[Label, ...] | None = None
    schema: "Schema | None" = None
    notices: tuple[str, ...] = ()
    feature_names: tuple[str, ...] | None = None
    input_names: tuple[str, ...] = ()
    target_names: tuple[Label, ...] | None = None
    """What the columns of `y` stand for, if it came as a data frame and without `classes`."""

    held: dict[str, Array | Stored]
    """The arrays that there are, by name, as they are held."""
    buffer: int | None = None
    """Of a stream, how many rows are in memory at a time."""
    vetted: bool = False
    """Whether a network need not check the rows for values far from its training data's."""

    def __init__(
        self,
        x: ArrayLike | Stored | Mapping[str, ArrayLike | Stored],
        y: ArrayLike | Stored | None = None,
        classes: Sequence[Label] | None = None,
        schema: "Schema | None" = None,
        lengths: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        times: ArrayLike | None = None,
        notices: Sequence[str] = (),
        feature_names: tuple[str, ...] | None = None,
        texts: "Texts | None" = None,
        series: ArrayLike | Stored | None = None,
        places: ArrayLike | Stored | None = None,
    ) -> None:
        named = dict(x) if isinstance(x, Mapping) and not is_matrix(x) and x else {"": x}
        x, *further = named.values()
        arrays = [
            *zip(_PER_ROW, (x, y, lengths, weights, groups, times, series, places), strict=True),
            ("texts", texts),
        ]
        arrays += [(_FURTHER + name, own) for name, own in zip(list(named)[1:], further, strict=True)]
        if classes is not None:
            classes = tuple(label.item() if isinstance(label, np.generic) else label for label in classes)
        vars(self).update(
            held={name: _per_row(name, own) for name, own in arrays if own is not None or name == "x"},
            classes=classes,
            schema=schema,
            notices=tuple(notices),
            feature_names=column_names(x) or feature_names,
            input_names=tuple(named) if further else (),
            target_names=target_names(y) if classes is None else None,
        )
        _check(self)

    if TYPE_CHECKING:
        x: Array
        y: Array | None
        lengths: Array | None
        weights: Array | None
        groups: Array | None
        times: Array | None
        series: Array | None
        places: Array | None
    else:

        def __getattr__(self, name: str) -> Array | None:
            if name not in _PER_ROW:
                raise AttributeError(f"A Dataset has no {name}. Its arrays are {', '.join(_PER_ROW)}.")
            # The array takes the place of what it was made from, since the caller may change it.
            if isinstance(array := self.held.get(name), Stored):
                array = self.held[name] = array.load()
            return array

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A Dataset cannot be changed. Use replace({name}=...) for a changed copy.")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `x`, without loading a stream's rows or padding sequences."""
        return self.held["x"].shape

    @property
    def texts(self) -> "Texts | None":
        """What was written, if the data was read from text."""
        return cast("Texts | None", self.held.get("texts"))

    @property
    def inputs(self) -> dict[str, "Dataset"]:
        """For several inputs, a `Dataset` of each by name, with the targets. Only the first has the schema."""
        first, found = first_input(self), {}
        for name in self.input_names[1:]:
            x = self.held[_FURTHER + name]
            lengths = x.lengths if isinstance(x, Ragged) else None
            found[name] = changed(first, x=x, lengths=lengths, texts=None, schema=None, feature_names=None)
        return dict.fromkeys(self.input_names[:1], first) | found

    def __len__(self) -> int:
        return len(self.held["x"])

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "A Dataset cannot be unpacked or looped over. Its arrays are .x and .y, and .split() gives two parts."
        )

    def __getitem__(self, rows: Any) -> "Dataset":
        if isinstance(rows, str | tuple) or (not isinstance(rows, slice) and np.ndim(rows) > 1):
            raise DataError(f"Index a Dataset by rows alone, not by {rows!r}. Its arrays are x and y.")
        if not isinstance(rows, slice):
            rows = np.atleast_1d(rows) if np.size(rows) else np.zeros(0, np.intp)
        return taken(self, rows, scratch_for(self))

    def __repr__(self) -> str:
        parts, y = [f"{len(self):,} rows", f"x {self.shape[1:]} {self.held['x'].dtype}"], self.held.get("y")
        if self.classes is not None:
            shown = [*map(str, self.classes[:5]), "…"] if len(self.classes) > 5 else map(str, self.classes)
            parts.append(f"{len(self.classes)} classes [{', '.join(shown)}]")
        elif y is not None:
            parts.append(f"y {y.shape[1:]} {y.dtype}" if y.shape[1:] else f"y {y.dtype}")
        parts += [f"{name} {self.held[_FURTHER + name].shape[1:]}" for name in self.input_names[1:]]
        parts += [name for name in _PER_ROW[2:-1] if name in self.held]
        if self.buffer:
            parts.append("streamed")
        if self.notices:
            parts.append(f"notices: {len(self.notices)}")
        return f"Dataset({', '.join(parts)})"

    def replace(self, **changes: Any) -> "Dataset":
        """A copy with some fields changed, as in `data.replace(weights=w)`. The other arrays are shared.

        Args:
            changes: The new values, under the names of the arguments of `Dataset`.
        """
        fields: dict[str, Any] = {**{name: getattr(self, name) for name in _FACTS}, **self.held, **changes}
        if "x" in changes:  # Its rows may be others.
            fields["places"] = changes.get("places")
        further = {name: fields.pop(_FURTHER + name) for name in self.input_names[1:]}
        if further and not isinstance(fields["x"], Mapping):
            fields["x"] = {self.input_names[0]: fields["x"], **further}
        new = changed(Dataset(**fields), buffer=self.buffer, vetted=self.vetted)
        if "y" not in changes:
            new = changed(new, target_names=self.target_names)
        if new.shape[1:][-1:] == self.shape[1:][-1:]:
            return new
        if new.schema is self.schema and new.schema and new.schema.features:
            raise DataError(
                "The new x has other columns than the schema describes. Leave columns out with drop= when "
                "reading, or also give schema=None."
            )
        return changed(new, feature_names=column_names(changes["x"]) or changes.get("feature_names"))

    def split(self, test: float = 0.2, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """A train-test split without leaks: the training part and the held-out part, each in this data set's order.

        Args:
            test: The share of the rows to hold out, or their number.
            seed: It decides which.

        It is stratified, so classes keep their proportions. Groups stay whole, as do the duplicates of an
        example. With `times` the latest rows are held out; with `groups` too, the groups that end latest. The
        vocabulary of texts is learned again, from the training part.

        >>> import lamella as lm
        >>> train, test = lm.datasets.iris().split(test=0.2)
        >>> len(train), len(test)
        (120, 30)
        """
        from lamella.data.splits import Splitter

        return _relearned(Splitter.of(self).split(test, seed))

    def folds(self, k: int = 5, seed: int = 0) -> Iterator[tuple["Dataset", "Dataset"]]:
        """Pairs of a training and a held-out part for k-fold cross-validation, under the rules of `Dataset.split`.

        Args:
            k: The number of pairs.
            seed: It decides which rows go together.

        Every row is held out once. With `times` the rows are cut into k + 1 periods instead, and each period
        but the first is held out from training on those before it.
        """
        from lamella.data.splits import Splitter

        return map(_relearned, Splitter.of(self).folds(k, seed))

    def kept_together(self) -> Array | None:
        """For each row, the group that a split keeps whole: its `groups`, or failing those and times, its
        duplicates.
        """
        from lamella.data.copies import copy_groups
        from lamella.data.keys import repeats

        if "times" in self.held or (self.groups is not None and repeats(self.groups)):
            return self.groups
        copies = copy_groups(self)
        return self.groups if copies is None else copies

    def _with(self, changes: dict[str, object]) -> Self:
        new = object.__new__(type(self))
        vars(new).update(vars(self), **changes)
        return new


def changed(data: Dataset, **changes: object) -> Dataset:
    """As `replace`, without its checks: for changes that are known to fit."""
    arrays = {
        name: changes.pop(name) for name in list(changes) if name in (*_PER_ROW, "texts") or ":" in name
    }
    held = {name: array for name, array in (data.held | arrays).items() if array is not None}
    return data._with({**changes, "held": held})


def with_inputs(data: Dataset, inputs: Mapping[str, Array | Stored]) -> Dataset:
    """With these inputs, of which there are several."""
    first, *further = inputs
    arrays = {_FURTHER + name: inputs[name] for name in further}
    return changed(first_input(data), x=inputs[first], input_names=tuple(inputs), **arrays)


def first_input(data: Dataset) -> Dataset:
    """Without any further inputs."""
    further = dict.fromkeys(_FURTHER + name for name in data.input_names[1:])
    return changed(data, input_names=(), **further) if further else data


def _relearned(parts: tuple[Dataset, Dataset]) -> tuple[Dataset, Dataset]:
    train, test = parts
    if train.texts is None or not (train.schema and train.schema.tokeniser and train.schema.tokeniser.size):
        return parts
    schema = train.schema.with_vocabulary(train)
    return schema.applied(train), schema.applied(test)


def noted(data: Dataset, *notices: str) -> Dataset:
    """With further notices."""
    return changed(data, notices=(*data.notices, *notices))


def scratch_for(data: Dataset) -> Scratch:
    """Room for arrays that grow with the data's rows."""
    return Scratch(data.buffer is not None)


def taken(data: Dataset, rows: Rows, scratch: Scratch) -> Dataset:
    """Some of the rows. Those of a stream's `x` stay where they are."""
    held = dict(data.held)
    if scratch.mapped and not isinstance(rows, slice) and isinstance(x := held["x"], np.ndarray):
        held["x"] = Picked(x, row_numbers(len(x)))
    some = {
        name: own.take(rows, scratch) if isinstance(own, Stored) else scratch.take(own, rows)
        for name, own in held.items()
    }
    return changed(data, **some)


def last_of_each_series(windows: Dataset) -> Dataset:
    """Of windows that come series after series."""
    names = windows.series if windows.groups is None else windows.groups
    ends = [] if names is None else np.flatnonzero(names[1:] != names[:-1]).tolist()
    return windows[np.array([*ends, len(windows) - 1])]


def labels_of(data: Dataset) -> Coded | None:
    """The targets as codes, if they are one label for each example."""
    y = data.held.get("y")
    if isinstance(y, Coded):
        return y
    if (
        data.y is None
        or data.y.size != len(data)
        or (data.classes is None and data.y.dtype.kind not in "bUSO")
    ):
        return None
    labels, codes = np.unique(data.y.ravel(), return_inverse=True)
    return Coded(codes, labels)


def _per_row(name: str, values: Any) -> Array | Stored:
    if isinstance(values, Stored):
        return values
    if is_matrix(values):
        return Sparse.of_matrix(values, name) if name == "x" else np.asarray(values.toarray())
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


def _check(data: Dataset) -> None:
    x = data.held["x"]
    for name, array in data.held.items():
        if len(array) != len(x):
            raise DataError(f"x has {len(x)} rows and {name} has {len(array)}. They must be as many.")
        if name in ("lengths", "weights", "groups", "series", "places") and array.shape[1:]:
            raise DataError(f"{name} must have the shape ({len(x)},), not {array.shape}.")
    if x.dtype.kind not in "biuf":
        raise DataError(f"x must hold numbers, not {x.dtype}. Read text and dates with read_table.")
    if data.classes is not None:
        _check_labels(data, data.classes)
    lengths, weights, times = data.lengths, data.weights, data.times
    if isinstance(x, Ragged) and (lengths is None or (lengths != x.lengths).any()):
        data.held["x"] = x.load()
    if lengths is not None:
        if len(x.shape) < 2 or lengths.dtype.kind not in "iu":
            raise DataError("lengths must be whole numbers, and x must be (rows, time, features).")
        _require((lengths >= 1) & (lengths <= x.shape[1]), "lengths", f"from 1 to {x.shape[1]}")
    if weights is not None:
        if weights.dtype.kind not in "biuf":
            raise DataError(f"weights must be numbers, not {weights.dtype}.")
        _require(np.isfinite(weights) & (weights >= 0), "weights", "finite and not negative")
    if times is not None:
        if times.shape[1:] not in ((), (2,)) or times.dtype.kind in "US":
            raise DataError("times must be numbers or datetime64, of shape (rows,) or (rows, 2).")
        _require(times == times, "times", "present in every row")


def _check_labels(data: Dataset, classes: tuple[Label, ...]) -> None:
    known = set(classes)
    if len(known) != len(classes):
        raise DataError(f"classes must name each label once, but they are {classes}.")
    if "y" in data.held and not data.held["y"].shape[1:] and (y := labels_of(data)):
        for label in y.labels[y.counts() > 0].tolist():
            if label not in known:
                raise DataError(f"y holds the label {label!r}, which is not among the classes {classes}.")


def _require(valid: Array, name: str, rule: str) -> None:
    if not valid.all():
        raise DataError(f"{name} must be {rule}, but row {np.argwhere(~valid)[0, 0]} breaks that rule.")
