"""Reading a table for the first time, and learning its schema."""

from itertools import islice
from typing import Literal

import numpy as np
from msgspec.structs import replace

from lamella.data import arrow
from lamella.data.cells import TRUTH, are_truths, fold, is_number, truths_among
from lamella.data.dates import as_datetimes
from lamella.data.encoders.table import MAX_CATEGORIES, MAX_ONE_HOT, Column, TableEncoder
from lamella.data.encoders.text import TextEncoder
from lamella.data.notices import Notices, kind_setting, quoted, setting
from lamella.data.source import EDITION
from lamella.data.store import Array
from lamella.data.tables import category, detect, groups, ids
from lamella.data.tables.category import Spellings
from lamella.data.tables.date import Dates, read_times
from lamella.data.tables.groups import Ids
from lamella.data.tables.number import Numbers
from lamella.data.tables.reader import Reader, Written
from lamella.data.tables.roles import Roles
from lamella.data.tables.scan import Scan
from lamella.data.tables.several import Several, Tags, read_weights
from lamella.data.tables.subjects import Evidence
from lamella.data.tables.table import Table
from lamella.data.tables.target import SPELLINGS, Target, Targets
from lamella.data.text.prose import wordiness
from lamella.errors import DataError
from lamella.labels import counted

_CROWDED = "it has more than {:,} distinct values, the limit for categories"
_DISTINCT = "it is free text or names, which hardly ever repeat"
_NO_TEXT = "it is text, which sequences and autoencoders cannot take"
_CLASS_BY_CLASS = "the classes were recorded one after another, so it would put every later row in the last"
_GROUPS_ARE_CLASSES = (
    "Most classes have a single {!r}, so splits cannot keep its rows together, and the scores say nothing of "
    "new ones."
)


def learn_table(table: Table, roles: Roles, examples: Literal["rows", "sequences", "windows"]) -> Scan:
    """Judge each column from the sample, read the table in one pass, and settle the schema.

    Where the examples are rows, a split needs more: so subjects are looked for, and the dates that they are sorted by.
    """
    learning = _Learning(table, roles, examples)
    if examples == "rows":
        learning.weigh_evidence()
    learning.read()
    if examples == "rows":
        learning.find_time()
        learning.spare_the_classes()
    return learning.scan()


def require_inputs(scan: Scan, advice: str = "") -> None:
    """Refuse a table that leaves nothing to learn from."""
    if not (scan.schema.inputs or scan.schema.prose):
        reasons = [f" {c.name!r} is left out because {c.reason}." for c in scan.schema.columns if c.reason]
        hint = (
            f" If it has several columns, say what separates them with {setting('delimiter', 'CHARACTER')}."
        )
        raise DataError(
            f"{scan.table.name} has no column to learn from.{''.join(reasons[:5])}"
            + (hint if len(scan.schema.columns) == 1 else advice)
        )


class _Learning:
    """What is known of a table so far. Columns go by their positions."""

    def __init__(self, table: Table, roles: Roles, examples: str) -> None:
        self.table, self.roles, self.task = table, roles, roles.task
        self.answers = () if roles.target is None else (roles.target, *roles.more_targets)
        self.inputs = [index for index in range(len(table.names)) if index not in self.answers]
        self.free = [index for index in self.inputs if index not in roles.fixed]
        self.columns = detect.judge(table, self.free, runs=examples == "sequences") | roles.fixed
        self.takes_text = examples == "rows" and roles.task != "autoencode"
        self.has_flags = examples != "sequences"  # There, blanks may end a row's steps.
        self._find_prose()
        self.keys = [i for i in self.inputs if self.columns[i].kind == "id" and roles.group in (None, i)]
        self.most = MAX_CATEGORIES if self.takes_text else MAX_ONE_HOT
        self.subject: int | None = None
        self.settling: set[int] = set()  # The columns that decide the split even if they are left out.
        self.like_ids: dict[
            int, Column
        ] = {}  # Those that are read as categories, and may yet prove to be ids.
        self.targets: Targets | None = None
        self.times: Array | None = None
        self.clock: Numbers | Dates | None = None

    def _find_prose(self) -> None:
        """Sentences are an input. So are phrases beside them, and any words that are all there is to learn from."""
        table, columns = self.table, self.columns
        told = [index for index in self.inputs if columns[index].kind == "text"]
        if not self.takes_text:
            for index in told:
                columns[index] = Column(columns[index].name, "text", _NO_TEXT)
            return
        worded = [
            i for i in self.free if columns[i].kind == "category" or columns[i].reason == ids.DISTINCT_CODES
        ]
        tallies = detect.survey(table, [index for index in worded if index not in table.heading.categorical])
        found = {index: wordiness(tally) for index, tally in tallies.items()}
        distinct = [i for i, tally in tallies.items() if detect.hardly_repeat(len(tally), tally.total())]
        distinct = [index for index in distinct if not columns[index].reason]
        prose = [i for i in found if found[i]] if told or "prose" in found.values() else []
        if not (told or prose) and all(columns[i].reason for i in self.inputs if i not in distinct):
            prose = distinct
        for index in prose:
            columns[index] = Column(columns[index].name, "text")
        self.free = [index for index in self.free if index not in prose]

    def weigh_evidence(self) -> None:
        """Correct the columns' kinds by what the rows show, and find further columns to split by."""
        table, roles, columns = self.table, self.roles, self.columns
        # The rows of an id that was dropped are no less alike for that. What is wrong with it does not matter.
        notices, table.notices = table.notices, Notices()
        dropped = detect.judge(
            table, [i for i, c in roles.fixed.items() if c.kind == "dropped" and i != roles.weights]
        )
        table.notices = notices
        self.keys += [i for i, column in dropped.items() if column.kind == "id" and roles.group is None]
        people = [index for index in self.free if ids.named_as_id(table.names[index])]
        tallies = detect.survey(table, [*self.keys, *people])
        people = [i for i in people if columns[i].kind != "id" and ids.is_person(table.names[i], tallies[i])]
        if roles.target is not None and roles.task != "autoencode":
            doubtful = [i for i in self.keys if i in self.free and ids.may_recur(columns[i], tallies[i])]
            grouped = any(tallies[i].total() > 1.1 * len(tallies[i]) for i in self.keys if i not in doubtful)
            self._find_subjects(
                Evidence(table, self._compared(doubtful, dropped), roles.target), doubtful, grouped
            )
        for index in people:
            self._as_category(index)
            self.settling.add(index)
            self.subject = index
        if self.subject is not None and self.subject not in self.keys and roles.group is None:
            self.keys.append(self.subject)

    def _compared(self, doubtful: list[int], dropped: dict[int, Column]) -> dict[int, Column]:
        every = {index: self.columns[index] for index in self.free} | dropped
        return {index: column for index, column in every.items() if column.kind != "id" or index in doubtful}

    def _find_subjects(self, evidence: Evidence, doubtful: list[int], grouped: bool) -> None:
        """grouped: an id repeats, so that what else its rows share says nothing."""
        columns = self.columns
        if 0 in self.keys and columns[0].reason == ids.LONG_NUMBERS and evidence.follows(0):
            columns[0] = Column(columns[0].name, "number")
            self.keys.remove(0)
        subjects = {} if grouped else evidence.subjects()
        self.settling = {index for index, one in subjects.items() if one.likeness > 0.9}
        subjects = {i: one for i, one in subjects.items() if i in self.free or i in self.settling}
        self.subject = next(iter(subjects), None)
        for index, one in subjects.items():
            own = index == self.subject or not subjects[self.subject or 0].settles(one)
            if own and index in self.free and not one.measures:
                self._as_category(index)
        for index in (index for index in doubtful if columns[index].reason == ids.DISTINCT_CODES):
            self._as_category(index)
            self.subject = index if self.subject is None and not grouped else self.subject

    def _as_category(self, index: int) -> None:
        self.like_ids.setdefault(index, self.columns[index])
        self.columns[index] = Column(self.table.names[index], "category")

    def read(self) -> None:
        """The one pass, and what each column then proves to be."""
        table, roles = self.table, self.roles
        told = [index for index, column in roles.fixed.items() if column.kind == "number"]
        detect.find_units(table, [*told, *self.answers] if roles.task == "regress" else told)
        self.readers = {index: reader for index in self.inputs if (reader := self._reader(index))}
        for index, reader in self.readers.items():
            reader.any_kind = index != roles.time
        keyed = {} if roles.by_rows else {index: Ids(table, index) for index in self.keys}
        self.target = self._target()
        weights = None if roles.weights is None else Numbers(table, roles.weights, exact=True)
        self.clock = None if roles.time is None else self._clock(roles.time)
        others = [
            *keyed.values(),
            *(self.target.readers if self.target else ()),
            *filter(None, [self.clock, weights]),
        ]
        self.sizes = table.read([*self.readers.values(), *others])
        self.times = read_times(self.clock) if self.clock else None
        self.weights = read_weights(weights) if weights else None
        for index, reader in self.readers.items():
            column = self._finished(reader, self.columns[index], index in roles.fixed)
            was_id = index in self.like_ids and self.like_ids[index].kind == "id"
            if column.reason and (was_id or index in self.settling):
                column = Column(
                    column.name, "id", self.like_ids[index].reason if was_id else ids.DISTINCT_CODES
                )
            elif index in self.like_ids and (column.reason or index != self.subject):
                keyed.pop(index, None)
            self.columns[index] = column
        self.codes = {index: reader.codes() for index, reader in keyed.items()}
        self.filled_down = [index for index, reader in keyed.items() if reader.is_filled_down]
        self.group = roles.group if roles.group is not None else groups.group_among(table, self.codes)
        if self.target:
            finished, self.targets = self.target.finish()
            self.columns |= dict(zip(self.answers, finished, strict=True))
            self.task = self.task or ("regress" if self.targets.classes is None else "classify")

    def _target(self) -> Target | Several | Tags | None:
        table, task = self.table, self.roles.task
        if len(self.answers) > 1:
            return Several(table, self.answers, task)
        if self.answers and table.reading.tags:
            return Tags(table, self.answers[0], table.reading.tags)
        return Target(table, self.answers[0], task) if self.answers else None

    def find_time(self) -> None:
        """Failing groups, the dates that the rows are sorted by."""
        roles, codes = self.roles, None if self.group is None else self.codes[self.group]
        if roles.time is not None or roles.undated or roles.group is not None or roles.task == "autoencode":
            return
        # The latest rows bring known and new values of an input as later ones will.
        is_loose = codes is None or codes.max() > 0.99 * len(codes) or self.group in self.filled_down
        if is_loose or not self.columns[self.group or 0].reason:
            self.clock = next((r for r in self.readers.values() if isinstance(r, Dates) and r.is_log()), None)
            self.times = as_datetimes(self.clock.instants(), self.table.scratch) if self.clock else None

    def spare_the_classes(self) -> None:
        """Give up a group or a time that nobody named, if the classes could then not be both learned and tested."""
        if (
            self.task != "classify"
            or self.targets is None
            or self.targets.y.ndim > 1
            or not self.targets.present.any()
        ):
            return
        table, known = self.table, slice(None) if self.targets.present.all() else self.targets.present
        labels = self.targets.y[known]
        found_group = self.group is not None and self.group != self.roles.group
        if found_group and groups.groups_are_classes(self.codes[self.group or 0][known], labels):
            table.notices.say("groups", _GROUPS_ARE_CLASSES.format(table.names[self.group or 0]))
            if self.group in self.like_ids and self.like_ids[self.group].kind == "id":
                self.columns[self.group] = self.like_ids[self.group]
            self.group = None
        if self.roles.time is None and self.clock and self.times is not None:
            labels = labels[np.argsort(self.times[known], kind="stable")]
            if groups.latest_are_unlike(labels):
                if groups.class_by_class(labels) and self.clock.index not in self.roles.fixed:
                    self.columns[self.clock.index] = Column(self.clock.name, "dropped", _CLASS_BY_CLASS)
                self.clock = self.times = None

    def scan(self) -> Scan:
        """The result."""
        table, roles, clock = self.table, self.roles, self.clock
        if isinstance(clock, Dates):
            time: Column | None = clock.spelling()
        else:
            time = clock.column() if clock else None
        has_prose = any(isinstance(reader, Written) for reader in self.readers.values())
        schema = (TextEncoder if has_prose else TableEncoder)(
            columns=tuple(self.columns[index] for index in range(len(table.names))),
            header=table.heading.header,
            delimiter=table.heading.delimiter,
            missing=table.reading.missing,
            task=self.task,
            target=None if roles.target is None else table.names[roles.target],
            classes=self.targets.classes if self.targets else None,
            group=None if self.group is None else table.names[self.group],
            time=time,
            edition=EDITION,
            more_targets=tuple(table.names[index] for index in roles.more_targets),
            tags=table.reading.tags,
            weights=None if roles.weights is None else table.names[roles.weights],
        )
        if left_out := [index for index in self.free if self.columns[index].reason]:
            _notice_left_out(table, [self.columns[i] for i in left_out], self._usable_as(left_out[0]))
        readers = [
            *self.readers.values(),
            *(own for own in (self.target.readers if self.target else ()) if isinstance(own, Numbers)),
        ]
        codes = None if self.group is None else self.codes[self.group]
        return Scan(
            table,
            schema,
            {r.name: r for r in readers},
            self.sizes,
            self.targets,
            codes,
            self.times,
            clock,
            self.weights,
        )

    def _usable_as(self, index: int) -> str | None:
        """The kind that would make an input of a column that was left out, if there is one."""
        column = self.columns[index]
        if column.reason == _CLASS_BY_CLASS:
            return "date"
        if column.kind == "text" and self.takes_text:
            return "text"
        if column.kind not in ("id", "text") or column.reason in (_DISTINCT, _CROWDED.format(self.most)):
            return None
        tally = detect.survey(self.table, [index])[index]
        if 2 * len(tally) > tally.total() and all(map(is_number, islice(tally, 1000))):
            return "number"
        values = self.codes[index].max() + 1 if index in self.codes else sum(self.sizes)
        return "category" if column.kind == "text" or values <= self.most else None

    def _reader(self, index: int) -> Reader | None:
        column = self.columns[index]
        if column.kind in ("category", "boolean"):
            refusal = _refusal(column, self.most) if index in self.roles.fixed else ""
            # Words that hardly repeat in the sample, as names do not, are not worth counting for long.
            sample = arrow.codes(self.table.sample.columns[index])
            most = self.most if refusal or ids.repeat_enough(len(sample), sample.max() + 1) else MAX_ONE_HOT
            return Spellings(self.table, index, SPELLINGS * most, refusal)
        if column.kind == "text" and not column.reason:
            return Written(self.table, index)
        kinds: dict[str, type[Reader]] = {"number": Numbers, "date": Dates}
        return kinds[column.kind](self.table, index) if column.kind in kinds else None

    def _clock(self, index: int) -> Numbers | Dates:
        if isinstance(own := self.readers.get(index), Dates):
            return own
        tally = detect.survey(self.table, [index])[index]
        kind = detect.value_kind(self.table, index, tally)
        # Words get the reader of dates, which then names the first cell at fault.
        dated = kind == "date" or (kind == "category" and not all(map(is_number, tally)))
        return Dates(self.table, index) if dated else Numbers(self.table, index, exact=True)

    def _finished(self, reader: Reader, column: Column, fixed: bool) -> Column:
        if isinstance(reader, Dates):
            # With a trend, an autoencoder would find every later row odd.
            return reader.recurring(reader.column()) if self.task == "autoencode" else reader.column()
        if isinstance(reader, Spellings):
            return _of_words(reader, column, fixed, self.most)
        if not isinstance(reader, Numbers):
            return column
        name, say = column.name, self.table.notices.say
        if reader.index in self.table.measured:
            say("unit", f"Read {name!r} as numbers with the unit {reader.unit!r}.", name)
        if reader.index in self.table.shortened:
            say("unit", f"In {name!r}, read K as thousands, M as millions, B as billions and so on.", name)
        if reader.offset:
            cause = "because float32 would blur its values"
            say("offset", f"{name!r} is held as its difference from {reader.offset:.15g}, {cause}.", name)
        if self.has_flags and reader.is_flag():
            say("flag", f"{name!r} holds one number or nothing, so a blank is read as 0.", name)
            return replace(reader.column(), blank_is_zero=True)
        return reader.column()


def _refusal(column: Column, most: int) -> str:
    return f"{column.name!r} cannot be a {column.kind}: {_CROWDED.format(most)}. Merge the rare values, or drop it."


def _of_words(reader: Spellings, column: Column, fixed: bool, most: int) -> Column:
    table, name = reader.table, column.name
    if reader.overflowed:
        return Column(name, "text", _CROWDED.format(most) if len(reader.spellings) > most else _DISTINCT)
    names, codes = category.learn(reader)
    if len(names) > most:
        if fixed:
            raise DataError(_refusal(column, most))
        return Column(name, "text", _CROWDED.format(most))
    truths = [TRUTH.get(fold(word)) for word in names]
    if column.kind == "boolean" and None in truths:
        place = table.locate(reader.index, lambda text: fold(text) not in TRUTH.keys() | table.gaps.words)
        raise DataError(f"{place}, which is neither true nor false. Use {kind_setting(name, 'category')}.")
    if column.kind == "boolean" or (not fixed and are_truths(map(fold, names))):
        spelled = dict(zip(truths, names, strict=True))
        reader.values = np.array([*truths, np.nan, np.nan], np.float32)[codes]  # GAP counts from the end.
        return Column(name, "boolean", categories=(spelled.get(0, "false"), spelled.get(1, "true")))
    if not fixed and (reason := detect.text_reason(name, names, int(reader.counts[codes >= 0].sum()))):
        return Column(name, "text", reason)
    if not names:
        return Column(name, "empty", "it is empty")
    reader.values = category.as_feature(codes)
    return Column(
        name, "category", categories=names, typed="truths" if truths_among(map(fold, names)) else None
    )


def _notice_left_out(table: Table, columns: list[Column], kind: str | None) -> None:
    for column in columns[:10]:
        notice = f"Left out {column.name!r}: {column.reason}."
        if kind and column is columns[0]:
            notice += f" To use it, give {kind_setting(column.name, kind)}."
            table.notices.say("how to keep", notice, column.name)
        else:
            table.notices.say("left out", notice, column.name)
    if rest := [column.name for column in columns[10:]]:
        table.notices.say("more left out", f"Left out {counted(len(rest), 'more column')}: {quoted(rest)}.")
