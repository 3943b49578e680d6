"""Where the labels of files come from: class folders, or a table."""

from collections.abc import Sequence
from dataclasses import replace

from lamella.data.encoders.base import Encoder
from lamella.data.options import OF_FILES, Reading
from lamella.data.sources.folder import Listing, Wanted, labelled, unlabelled
from lamella.data.sources.origin import Origin
from lamella.labels import Label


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
    if test:
        of_table = listing.notices if listing.answers else ()
        listing = replace(test, notices=(*of_table, f"Took the test set of {origin.name}."))
    return listing.spelled_as(classes)


def _listed(
    origin: Origin, wanted: Wanted, reading: Reading, schema: Encoder | None, classes: Sequence[Label]
) -> tuple[Listing, Listing | None]:
    if reading.labels is None:
        return labelled(origin, wanted)
    from lamella.data.tables.of_files import from_table  # Class folders need no Arrow.

    return from_table(origin, wanted, reading, schema, classes)
