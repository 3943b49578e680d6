"""What a kind of input is: how to find it, learn it from files, and read new files in the same way."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import msgspec

from lamella.data.dataset import Dataset, changed
from lamella.labels import Label

if TYPE_CHECKING:
    from lamella.data.arrow import Cells
    from lamella.data.encoders.steps import Windows
    from lamella.data.encoders.tokenisers import Tokens
    from lamella.data.notices import Notices
    from lamella.data.options import Reading, Task
    from lamella.data.sources.origin import Origin
    from lamella.data.store import Array, Recoding

Form = Literal["table", "images", "clips", "sequences", "series"]


class Feature(msgspec.Struct, frozen=True):
    """A place on the last axis of `Dataset.x`: a number, or a code into `categories`.

    A missing value is NaN, and a new category -1.
    column: the user's column that it comes from.
    offset: what was taken from the user's number. None if it is no such number.
    """

    name: str
    column: str
    categories: tuple[str, ...] | None = None
    offset: float | None = None


class Encoded(NamedTuple):
    """Examples, and (rows,) columns that say which is which, such as each picture's file."""

    data: Dataset
    names: "dict[str, Array | Cells]"


class Bare(NamedTuple):
    """What a network knows of its input and its target, if it never read a file. 0 in `shape` is a free size."""

    shape: tuple[int, ...]
    columns: tuple[str, ...] | None
    classes: tuple[Label, ...] | None
    autoencodes: bool


class Encoder(msgspec.Struct, frozen=True, dict=True):
    """How files become a network's input. Its fields are stored in the model, so their names never change.

    Everything above `data/` goes through these methods, and never asks which kind it has. `import lamella`
    loads every kind, so a method imports its readers when it is called.
    """

    noun: ClassVar[str]
    """What messages call data of this kind."""
    file_each: ClassVar[bool] = False
    """Whether each example is a file."""

    @classmethod
    def claims(cls, origin: "Origin") -> bool:
        """Whether these files, or this frame, are of this kind."""
        raise NotImplementedError

    @classmethod
    def learn(cls, origin: "Origin", reading: "Reading") -> "tuple[Dataset, Dataset | None]":
        """The examples, whose `schema` is what was learned, and the data's own test set if it has one."""
        raise NotImplementedError

    @classmethod
    def assumed(cls, port: "Bare") -> Self | None:
        """How to read this kind for a network that was trained on bare arrays, or imported, if its shape allows."""
        return None

    def read(self, origin: "Origin", reading: "Reading", classes: Sequence[Label]) -> Encoded:
        """New data as the training data was read, with targets if `reading.targets` wants them."""
        raise NotImplementedError

    def encode(self, origin: "Origin", reading: "Reading", notices: "Notices") -> Iterator[Encoded]:
        """As `read` without targets, a batch at a time."""
        whole = self.read(origin, reading, ())
        notices.extend(whole.data.notices)
        yield whole

    def row_reader(self) -> Callable[[Mapping[str, object]], list[float] | None] | None:
        """A quick way from one example, as a dict, to its features. It gives None unless every value is plain."""
        return None

    def overlap(self, train: "Origin", test: "Origin", reading: "Reading") -> list[str]:
        """Notices of what a test set that the user brought shares with the training data."""
        return []

    def conform(self, data: Dataset) -> Dataset:
        """A data set that was read on its own, in these terms."""
        raise NotImplementedError

    def narrowed(self, train: Dataset) -> "tuple[Self, Recoding]":
        """Without whatever `train` does not show, and the change of codes that goes with that."""
        return self, {}

    def widened(self, origin: "Origin", reading: "Reading", data: Dataset) -> Self:
        """With the categories that are new in `data`, which this has read from `origin`, after its own."""
        return self

    def retargeted(self, other: "Encoder") -> Self:
        """With the targets of another's data in place of its own, if it names any."""
        return self

    def with_columns(self, target: str | None, group: str | None) -> Self:
        """With the columns that it takes from a table of files and labels, if it has a file for each example."""
        return self

    def continued(self, origins: "Sequence[Origin]", reading: "Reading") -> int:
        """How many sequences or series go on from one of these files to another; 0 if they share a stretch of time."""
        return 0

    def with_classes(self, classes: tuple[Label, ...]) -> Self:
        """With these classes, if it keeps any."""
        return self

    def with_vocabulary(self, train: Dataset) -> Self:
        """With the terms of these texts and no others, if it reads text."""
        return self

    def applied(self, data: Dataset) -> Dataset:
        """A part of the data that this was `narrowed` from, once its codes are changed, with this as its schema."""
        return changed(data, schema=self)

    def describe(self) -> dict[str, object]:
        """Plain data: what an `example` is, what the model `takes` from a form, and whatever else was learned."""
        raise NotImplementedError

    def request(self) -> dict[str, Any]:
        """What a request for an answer must hold: of `describe`, what the model "takes" and its "columns"."""
        return {name: value for name, value in self.describe().items() if name in ("takes", "columns")}

    def lines(self, limit: int) -> dict[str, str | None]:
        """The same for people, by heading, with at most `limit` names on a line."""
        return {}

    def show(self, feature: int, value: float) -> str:
        """A value of one of `features` as the user's file had it, as nearly as can be told."""
        raise NotImplementedError

    @property
    def form(self) -> Form:
        """Which of the default recipes suits it."""
        raise NotImplementedError

    @property
    def features(self) -> tuple[Feature, ...]:
        """One for each place on the last axis of `x`, if those have names. Such input may have missing values."""
        return ()

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of all the columns to predict."""
        return () if self.target is None else (self.target,)

    @property
    def several_labels(self) -> bool:
        """Whether an example may have any number of the classes."""
        return False

    def spelled(self, labels: "Array") -> "dict[str, Array] | None":
        """(rows, classes) of 0 and 1 as the user's own columns would have them, if `several_labels`."""
        return None

    @property
    def windows(self) -> "Windows | None":
        """How a series is cut into examples, if the data is one."""
        return None

    @property
    def splitting(self) -> dict[str, str]:
        """The columns that only decide how examples are split, under the names of its fields and their options."""
        return {}

    @property
    def subject(self) -> str | None:
        """The input that also makes the groups, since new examples may or may not bring its values again."""
        return None

    @property
    def steps_are_columns(self) -> list[str]:
        """The user's columns, if they are the steps of a sequence and not its features."""
        return []

    @property
    def tokeniser(self) -> "Tokens | None":
        """How its texts become the last of its inputs, if it has any."""
        return None

    @property
    def prose_names(self) -> tuple[str, ...]:
        """The user's columns that the `tokeniser` reads."""
        return ()

    @property
    def lone_text(self) -> str | None:
        """The name of the column, if an example is one text and nothing else."""
        return self.prose_names[0] if len(self.prose_names) == 1 and not self.features else None

    @property
    def picture(self) -> tuple[int, int, int] | None:
        """(height, width, channels), if an example is a picture."""
        return None

    if TYPE_CHECKING:
        # A kind that stores one of these has it as a field.
        @property
        def task(self) -> Task | None: ...
        @property
        def target(self) -> str | None: ...
        @property
        def scale(self) -> float | None: ...

    else:

        def __getattr__(self, name: str) -> None:
            """The task and the target's name, if the files told them; the factor for values of a known range."""
            if name not in ("task", "target", "scale"):
                raise AttributeError(name)


class FileEncoder(Encoder, frozen=True, kw_only=True):
    """A kind with a file for each example. If a table gave the labels, it keeps the names of the columns it used."""

    file_each: ClassVar[bool] = True

    label_column: str | msgspec.UnsetType = msgspec.UNSET
    group: str | msgspec.UnsetType | None = msgspec.UNSET

    @property
    def target(self) -> str | None:
        return self.label_column or None

    @property
    def splitting(self) -> dict[str, str]:
        return {"group": self.group} if self.group else {}

    def with_columns(self, target: str | None, group: str | None) -> Self:
        return msgspec.structs.replace(
            self, label_column=target or msgspec.UNSET, group=group or msgspec.UNSET
        )
