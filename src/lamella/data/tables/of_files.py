"""A table that lists files and their labels, as public data sets have beside a folder of pictures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lamella.data import arrow
from lamella.data.cells import fold, words
from lamella.data.encoders.base import Encoder
from lamella.data.notices import few, quoted, setting
from lamella.data.options import Reading
from lamella.data.sources.folder import Answers, Listing, Wanted, parted, role_of, unlabelled
from lamella.data.sources.names import Index, names_files
from lamella.data.sources.origin import Origin, locate
from lamella.data.store import Array, Coded
from lamella.data.tables import ids
from lamella.data.tables.category import Spellings
from lamella.data.tables.groups import Ids, groups_are_classes
from lamella.data.tables.reader import Verbatim
from lamella.data.tables.table import Table, open_table
from lamella.data.tables.target import Target, Targets, match_labels, named_target
from lamella.errors import DataError
from lamella.labels import Label, counted

Matches = dict[int, list[int]]

_RIVAL, _RIVAL_WITH_SUFFIX = 0.8, 0.5


def from_table(
    origin: Origin, wanted: Wanted, reading: Reading, schema: Encoder | None, classes: Sequence[Label]
) -> tuple[Listing, Listing | None]:
    """As `labelled`, with the labels in the table `reading.labels`. With a `schema`, they are in its model's terms."""
    table = _opened(reading)
    listing = unlabelled(origin, wanted)
    target = _column(table, reading.target, schema.target if schema else None)
    group = _column(table, reading.group, schema.splitting.get("group") if schema else None)
    names, cells, matches = _names(table, listing, wanted, origin.name, (target, group))
    if target is None:
        target = _default_target(table, (names, group), schema)
    found = _learned(table, target, reading) if schema is None else _as_trained(table, target, classes)
    row_of = _row_of_each(table, listing, matches, found)
    if lost := [cell for row, cell in enumerate(cells) if row not in matches and found.present[row]]:
        said = f"{counted(len(lost), 'row')} of {table.name} ({quoted(lost, 3)})"
        if len(lost) > len(matches):
            raise DataError(
                f"{origin.name} has no file for {said}, which is most of them. Check that the two belong together, "
                "or take those rows out."
            )
        table.notices.say("no file", f"Skipped {said}, for which {origin.name} has no file.")
    if not row_of:
        raise DataError(f"{table.name}: {table.names[target]!r} is empty for all of the {wanted.noun}.")
    if bare := [file.name for at, file in enumerate(listing.files) if at not in row_of]:
        said = (
            f"Left out {len(bare):,} of the {wanted.noun} for having no label in {table.name}: {few(bare)}."
        )
        table.notices.say("no target", said)
    if schema is None and reading.group is None:
        _note_groups(table, (names, target), found, np.array(list(row_of.values())))
    groups = None if group is None else _groups(table, group, listing, row_of)
    columns = table.names[target], None if group is None else table.names[group]

    def of(part: Origin, known: Sequence[Label], notices: tuple[str, ...]) -> Listing:
        own = {file.name for file in part.files}
        kept = [at for at in sorted(row_of) if listing.files[at].name in own]
        rows = np.array([row_of[at] for at in kept])
        own_groups = None if groups is None else np.array([groups[at] for at in kept])
        answers = Answers(*_at(found, rows, known), own_groups, *columns)
        return Listing(tuple(listing.files[at] for at in kept), None, notices, answers=answers)

    whole = replace(origin, files=tuple(listing.files[at] for at in row_of))
    splits = parted(whole, wanted, classes=False, needs_test=True) if origin.form == "folder" else None
    train, test = splits or (whole, None)
    if test is None and schema is None:
        _note_sets(table, (names, target, group))
    first = of(train, classes, (*train.notices, *listing.notices, *table.notices.worded()))
    return first, of(test, classes or first.answered().classes or (), ()) if test else None


def columns_given(reading: Reading, schema: Encoder) -> tuple[str | None, str | None]:
    """The names of the columns of labels and of groups: those that the settings give, or else the model's."""
    table = _opened(reading)
    target, group = (_column(table, key, None) for key in (reading.target, reading.group))
    return (
        schema.target if target is None else table.names[target],
        schema.splitting.get("group") if group is None else table.names[group],
    )


def _opened(reading: Reading) -> Table:
    source = locate(reading.labels)
    if not (source.form == "file" or (source.form == "frame" and not isinstance(source.value, list | tuple))):
        raise DataError("The labels of files must be one table, of their names and labels.")
    source = source if source.files else replace(source, name="the labels")
    return open_table(source, replace(reading, stream=None, team=None))


def _column(table: Table, given: str | int | None, saved: str | None) -> int | None:
    if given is not None and given is not False:
        return table.index(given)
    return table.heading.find(saved) if saved else None


def _names(
    table: Table, listing: Listing, wanted: Wanted, place: str, taken: Sequence[int | None]
) -> tuple[int, list[str], Matches]:
    """The column that names the most files, its cells, and each row's file."""
    readers = [Verbatim(table, at) for at in range(len(table.names)) if at not in taken]
    table.read(readers)
    index, cells = Index(listing.files, wanted.suffixes), {r.index: arrow.texts(r.take()) for r in readers}
    # Each distinct value is tried once, since most columns hold few.
    distinct = {at: list(dict.fromkeys(own)) for at, own in cells.items()}
    counts = {at: len(index.matches(own)) for at, own in distinct.items()}
    if not (most := max(counts.values(), default=0)):
        raise DataError(
            f"No column of {table.name} names the {wanted.noun} in {place}, such as {listing.files[0].name}. "
            f"Its columns are {quoted(table.names, 40)}."
        )
    # Where files are numbered, a column that counts the rows matches them too.
    written = [at for at, own in cells.items() if index.has_suffix(next(filter(None, own), ""))]
    least = dict.fromkeys(cells, most * _RIVAL)
    least |= {
        at: min(most, len(distinct[at])) * _RIVAL_WITH_SUFFIX for at in written if len(distinct[at]) > 1
    }
    rivals = {at: index.matches(cells[at]) for at in cells if counts[at] >= least[at]}
    first, *others = (
        [at for at in rivals if names_files(table.names[at])]
        or [at for at in rivals if at in written or words(table.names[at]) == "id"]
        or [at for at in rivals if not _is_index(table, at)]
        or rivals
    )
    if first not in written:  # Its heading counts for no more than another's whole names of files.
        others += [at for at in written if at in rivals and at not in others]
    if _is_index(table, first):  # Downloads may well be named for their rows, but hardly files with names.
        others += [at for at in written if at not in rivals and "://" not in cells[at][0]]
    if any(rivals.get(at) != rivals[first] for at in others):
        raise DataError(
            f"{table.name}: each of {quoted([table.names[at] for at in (first, *others)])} may name the "
            f"{wanted.noun}. Call the right one 'file', and take the others out."
        )
    for row, some in rivals[first].items():
        if len(some) > 1:
            raise DataError(
                f"{table.cell(*next(table.found_at([row])), first)}, which fits "
                f"{few(listing.files[at].name for at in some)}. Write the names with their folders and suffixes, "
                "or give only the folder that is meant."
            )
    row, (at,) = next(iter(rivals[first].items()))
    passed_over = [own for own in rivals if rivals[own] != rivals[first] and not _counts_rows(cells[own])]
    passed_over += [own for own in written if own not in rivals]
    if passed_over and cells[first][row].strip().isdecimal():
        table.notices.say(
            "column of names",
            f"Took the numbers in {table.names[first]!r} for the names of the {wanted.noun}. If "
            f"{table.names[passed_over[0]]!r} names them, the labels are wrong: take the other column out.",
        )
    if index.is_elsewhere(cells[first][row], at):
        table.notices.say(
            "other folder",
            f"{table.name} has the {wanted.noun} in another folder, so took {cells[first][row]!r} for "
            f"{listing.files[at].name}, and so on. Check that the two belong together.",
        )
    return first, cells[first], rivals[first]


def _is_index(table: Table, at: int) -> bool:
    """Whether it is the column that pandas adds."""
    name = words(table.names[at])
    return at == 0 and table.heading.header and name in ("column 0", "unnamed 0")


def _counts_rows(cells: Sequence[str]) -> bool:
    return any(all(cell == str(n) for n, cell in enumerate(cells, start)) for start in (0, 1))


def _default_target(table: Table, taken: Sequence[int | None], schema: Encoder | None) -> int:
    others = [at for at in range(len(table.names)) if at not in taken and not _is_index(table, at)]
    at = others[0] if len(others) == 1 else named_target(table)
    if at is None or at in taken:
        remedy = f"Name it with {setting('target', 'NAME')}"
        remedy = f"Call it {schema.target or 'label'!r}" if schema else remedy
        raise DataError(
            f"{table.name} does not show which column has the labels. {remedy}. Its columns are "
            f"{quoted(table.names, 40)}."
        )
    if schema and schema.target not in (None, table.names[at]):
        said = f"{table.name} has no column {schema.target!r}, so took the labels from {table.names[at]!r}."
        table.notices.say("other target", said)
    return at


def _learned(table: Table, index: int, reading: Reading) -> Targets:
    table.read((target := Target(table, index, reading.task)).readers)
    found = target.finish()[1]
    if reading.task is None and found.classes is None and not (found.y[found.present] % 1).any():
        table.notices.say(
            "numbered classes",
            f"The target {table.names[index]!r} holds whole numbers, taken as a quantity. If they stand for "
            f"classes, use {setting('task', 'classify')}.",
        )
    return found


def _as_trained(table: Table, index: int, classes: Sequence[Label]) -> Targets:
    if not classes:
        return _learned(table, index, Reading(task="regress"))
    table.read([reader := Spellings(table, index)])
    spelled = list(reader.spellings), reader.counts, [c if type(c) is int else str(c) for c in classes]
    every, codes = match_labels(table.name, reader.name, *spelled, table.gaps, table.notices)
    return Targets.of_labels(every, codes, reader.whole(), table.scratch)


def _row_of_each(table: Table, listing: Listing, matches: Matches, found: Targets) -> dict[int, int]:
    """For each file that has a label, a row that gives it."""
    row_of = dict[int, int]()
    for row, (at,) in matches.items():
        if found.present[row] and found.y[first := row_of.setdefault(at, row)] != found.y[row]:
            values = found.y[[first, row]].tolist()
            one, other = (found.classes[value] if found.classes else value for value in values)
            here, there = (batch.place(own) for batch, own in table.found_at([first, row]))
            raise DataError(
                f"{listing.files[at].name} has two labels: {one!r} ({here}) and {other!r} ({there}). Keep one."
            )
    return row_of


def _at(
    found: Targets, rows: Array, known: Sequence[Label]
) -> tuple[Array | Coded, tuple[Label, ...] | None]:
    """The targets of some rows, and the classes: those `known`, then any others that the rows have."""
    if found.classes is None:
        return found.y[rows], None
    used, codes = np.unique(found.y[rows], return_inverse=True)
    present = [found.classes[code] for code in used]
    return Coded(codes.astype(np.int32), np.array(present)), tuple(dict.fromkeys([*known, *present]))


def _groups(table: Table, index: int, listing: Listing, row_of: dict[int, int]) -> dict[int, str]:
    """Each file's, by name, so that those of two tables compare. A file without one is a group of its own."""
    table.read([hashes := Ids(table, index), text := Verbatim(table, index)])
    present, cells = hashes.whole() != 0, arrow.texts(text.take())
    return {at: fold(cells[row]) if present[row] else listing.files[at].name for at, row in row_of.items()}


def _note_sets(table: Table, taken: Sequence[int | None]) -> None:
    """Whoever has a column of train and test expects its test rows to be kept out of training."""
    for at, cells in enumerate(table.sample.columns):
        values = {cell.strip() for cell in arrow.texts(cells)}
        if at not in taken and values and all(map(role_of, values)):
            table.notices.say(
                "sets",
                f"{table.names[at]!r} seems to say which set each file is in, and is not used. To keep to it, "
                "save the rows of each set as a table of their own.",
            )


def _note_groups(table: Table, taken: Sequence[int], found: Targets, rows: Array) -> None:
    """Of ids that repeat, a person's matters most. One that goes with the class, as class_id does, is no group."""
    named = [at for at, name in enumerate(table.names) if at not in taken and ids.named_as_id(name)]
    for at in sorted(named, key=lambda at: not ids.names_people(table.names[at])):
        table.read([reader := Ids(table, at)])
        codes, name = reader.codes()[rows], table.names[at]
        as_classes = found.classes is not None and groups_are_classes(codes, found.y[rows])
        if ids.MIN_IDS <= len(np.unique(codes)) < len(rows) and not as_classes:
            table.notices.say(
                "groups",
                f"The id {name!r} repeats, so one can be on both sides of a split, a leak that can inflate the "
                f"scores. To keep its files together, add {setting('group', name)}.",
                name,
            )
            return
