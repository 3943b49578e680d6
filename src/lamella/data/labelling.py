"""Where the labels of files come from: class folders, or a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from lamella.data.encoders.base import Encoder
from lamella.data.options import OF_FILES, Reading
from lamella.data.sources.folder import Listing, Wanted, labelled, unlabelled
from lamella.data.sources.origin import Origin
from lamella.labels import Label

_E = TypeVar("_E", bound=Encoder)


def of_labels(reading: Reading) -> tuple[str, ...]:
    """The settings that apply because a table has the labels."""
    return (
        () if reading.labels is None or reading.targets is False else ("labels", "target", "group", *OF_FILES)
    )


def to_learn(origin: Origin, wanted: Wanted, reading: Reading) -> tuple[Listing, Listing | None]:
    """The files to train on, and those of a test folder if there is one."""
    return _listed(origin, wanted, reading, None, ())


def for_model(
    origin: Origin, wanted: Wanted, reading: Reading, schema: Encoder, classes: Sequence[Label]
) -> Listing:
    """With targets, a folder that is split gives its test set."""
    if reading.targets is False:
        return unlabelled(origin, wanted)
    listing, test = _listed(origin, wanted, reading, schema, classes)
    if test and not reading.training:
        of_table = listing.notices if listing.answers else ()
        listing = replace(test, notices=(*of_table, f"Took the test set of {origin.name}."))
    return listing.spelled_as(classes)


def has_test_set(origin: Origin, reading: Reading, schema: Encoder, classes: Sequence[Label]) -> bool:
    """Whether the table of labels covers a test folder as well as the training folder."""
    from lamella.data.sources.sets import file_examples

    wanted = file_examples(origin)
    return bool(wanted and _listed(origin, wanted, reading, schema, classes)[1])


def relabelled(schema: _E, reading: Reading) -> _E:
    """With the columns of the table of labels that the settings name."""
    from lamella.data.tables.of_files import columns_given

    return schema.with_columns(*columns_given(reading, schema))


def _listed(
    origin: Origin, wanted: Wanted, reading: Reading, schema: Encoder | None, classes: Sequence[Label]
) -> tuple[Listing, Listing | None]:
    if reading.labels is None:
        return labelled(origin, wanted)
    from lamella.data.tables.of_files import from_table  # Class folders need no Arrow.

    return from_table(origin, wanted, reading, schema, classes)
