"""Texts that are no table: a file for each, a file with one on each line, or a list of strings."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

import numpy as np

from lamella.data import arrow
from lamella.data.cells import name_key
from lamella.data.chunks import as_read
from lamella.data.dataset import Dataset, changed, noted
from lamella.data.encoders.base import Encoded
from lamella.data.encoders.table import Column
from lamella.data.encoders.text import TextEncoder
from lamella.data.labelling import for_model, of_labels, to_learn
from lamella.data.notices import Notices, quoted, setting
from lamella.data.options import Reading
from lamella.data.source import EDITION
from lamella.data.sources.files import File
from lamella.data.sources.folder import Listing, Wanted, unlabelled
from lamella.data.sources.origin import Origin
from lamella.data.sources.text import text_chunks
from lamella.data.store import Array, Scratch, spans
from lamella.data.text.inputs import learned, tokenised
from lamella.data.text.texts import Texts, kept
from lamella.errors import DataError
from lamella.labels import Label
from lamella.resources import workers_for

MAX_BYTES = 1 << 24

_FILES_JUDGED = 15
_FILES_AT_ONCE = 4096
_BYTES_AT_ONCE = 1 << 25


def _is_text(file: File) -> bool:
    """Mail and news are stored in files that have only a number for a name."""
    if file.suffix:
        return file.suffix in (".txt", ".text", ".md")
    return PurePath(file.name).name.isdecimal() and b"\0" not in file.start()


TEXTS = Wanted("texts", _is_text, ".txt")


def are_documents(files: Sequence[File]) -> bool:
    """Whether most files are named as text, and hold no tables, as those of sequences or of shards do."""
    shown = [file for file in files if file.visible]
    named = list(filter(TEXTS.includes, shown))
    if 2 * len(named) <= len(shown):
        return False
    starts = [file.start().replace(b"\0", b"") for file in named[:: len(named) // _FILES_JUDGED + 1]]
    return 2 * sum(map(_is_table, starts)) < sum(map(bool, starts))


def _is_table(start: bytes) -> bool:
    """Mostly numbers; or lines that have as many cells each, where prose would have a space after its commas."""
    fields, lines = re.findall(rb"[^\s,;|]+", start), start.splitlines()[:-1]
    if 2 * sum(bool(re.fullmatch(rb"[-+.:/\deE]+", field)) for field in fields) > len(fields):
        return True
    counts = {len(re.findall(rb"\t|[,;|](?! )", line)) for line in lines}
    return len(lines) > 1 and len(counts) == 1 and counts != {0}


def learn(origin: Origin, reading: Reading) -> tuple[Dataset, Dataset | None]:
    """See `Encoder.learn`."""
    reading.only(("encoding", "task", *of_labels(reading)), origin.name, "a file for each text")
    train, test = to_learn(origin, TEXTS, reading)
    y, classes, _, target, group = train.answered()
    if y is None or reading.task == "autoencode":
        raise DataError(
            f"To learn from the texts in {origin.name}, put them in a subfolder for each class, or list them "
            "in a table and give that as --labels FILE. For word vectors, use lamella vectors."
        )
    numbers, target = reading.task == "regress" or classes is None, target or "label"
    schema = TextEncoder(
        columns=(
            Column("file text" if "text" in (target, group) else "text", "text"),
            Column(target, "number" if numbers else "category"),
            *([Column(group, "id", "it names the groups")] if group else []),
        ),
        task="regress" if numbers else "classify",
        target=target,
        classes=None if numbers else classes,  # type: ignore[arg-type]
        group=group,
        edition=EDITION,
        files=True,
    )
    data = changed(learned(_of_files(schema, train, reading).data, reading), vetted=True)
    assert isinstance(data.schema, TextEncoder)
    return data, _of_files(data.schema, test.spelled_as(classes or ()), reading).data if test else None


def read_as(
    schema: TextEncoder, origin: Origin, reading: Reading, classes: Sequence[Label]
) -> Encoded | None:
    """As `Encoder.read`, unless the data is a table."""
    if origin.form == "texts":
        assert isinstance(origin.value, list)
        reading.only(("keep",), origin.name, "a list of texts")
        return _of_texts(schema, [arrow.strings(origin.value, "")], reading, {})
    if not _are_documents_for(schema, origin, reading):
        return None
    if origin.form == "file" and not schema.files:
        text = _decoded(origin.files[0], reading, notices := Notices())
        lines = text.rstrip("\r\n").split("\n" if "\n" in text else "\r")
        data, names = _of_texts(
            schema, [arrow.strings([line.rstrip("\r") for line in lines], "")], reading, {}
        )
        return Encoded(noted(data, *notices.worded(), f"Took each line of {origin.name} for a text."), names)
    return _of_files(schema, for_model(origin, TEXTS, reading, schema, classes), reading)


def encode(
    schema: TextEncoder, origin: Origin, reading: Reading, notices: Notices
) -> Iterator[Encoded] | None:
    """As `Encoder.encode`, unless the data is a table."""

    def pieces() -> Iterator[Encoded]:
        if origin.form in ("texts", "file"):
            parts = iter([read_as(schema, origin, reading, ())])
        else:
            notices.extend((found := unlabelled(origin, TEXTS)).notices)
            some = (Listing(found.files[some]) for some in spans(len(found.files), _FILES_AT_ONCE))
            parts = (_of_files(schema, listing, reading) for listing in some)
        for part in filter(None, parts):
            notices.extend(part.data.notices)
            yield Encoded(changed(part.data, notices=()), part.names)

    return pieces() if origin.form == "texts" or _are_documents_for(schema, origin, reading) else None


def _are_documents_for(schema: TextEncoder, origin: Origin, reading: Reading) -> bool:
    if origin.form == "file":
        start = origin.files[0].start().replace(b"\0", b"").decode(errors="ignore")
        heading = {
            name_key(cell.strip('"')) for cell in re.split(r"[\t,;|]", start.partition("\n")[0].strip())
        }
        named = not heading.isdisjoint(map(name_key, schema.prose_names))
        tabular = named or reading.targets or reading.delimiter or not (schema.header or "\t" not in start)
        return bool(schema.lone_text) and TEXTS.includes(origin.files[0]) and not tabular
    if not are_documents(origin.files):
        return False
    if not schema.lone_text:
        needed = quoted([column.name for column in (*schema.prose, *schema.inputs)])
        raise DataError(
            f"The model takes a table with the columns {needed}, and {origin.name} holds only texts."
        )
    return True


def _of_files(schema: TextEncoder, listing: Listing, reading: Reading) -> Encoded:
    reading.only(("encoding", "task", "keep", *of_labels(reading)), "the data", "a file for each text")
    notices, scratch, batches, texts, size = Notices(), Scratch(bool(reading.stream)), [], [], 0
    for file in listing.files:
        texts.append(_decoded(file, reading, notices))
        if (size := size + len(texts[-1])) > _BYTES_AT_ONCE or file is listing.files[-1]:
            batches.append(kept(arrow.strings(texts, ""), scratch))
            texts, size = [], 0
    data, names = _of_texts(
        schema, batches, reading, {"file": np.array([file.name for file in listing.files])}
    )
    y, classes, groups, *_ = listing.answered()
    data = changed(data, y=y, classes=classes, groups=groups, places=names["file"])
    return Encoded(noted(data, *listing.notices, *notices.worded()), names)


def _of_texts(
    schema: TextEncoder, batches: list[arrow.Cells], reading: Reading, names: "dict[str, Array | arrow.Cells]"
) -> Encoded:
    for name in map(str, reading.keep):
        if name == schema.lone_text:
            names = names | {name: arrow.joined(batches)}
        elif name not in names:
            raise DataError(
                f"There is no column {name!r} to keep, only the text itself, {schema.lone_text!r}."
            )
    texts = Texts.of([batches], Scratch(bool(reading.stream)), workers_for(reading.threads))
    data = as_read(Dataset(np.zeros((len(texts), 0), np.float32), texts=texts), reading)
    return Encoded(tokenised(data, schema), names)


def _decoded(file: File, reading: Reading, notices: Notices) -> str:
    if (file.size or 0) > MAX_BYTES:
        raise DataError(
            f"{file.name} is larger than {MAX_BYTES >> 20} MB, the limit for one text. Cut it up."
        )
    size = min(file.size or MAX_BYTES, MAX_BYTES) + 1
    otherwise = (
        f"{file.name} is not {reading.encoding or 'UTF-8, UTF-16 or Windows-1252'} text. If it is text in another "
        f"encoding, name that with {setting('encoding', 'NAME')}."
    )
    try:
        chunks = text_chunks(file, reading.encoding, size, notices, otherwise)
        return b"".join(chunk for chunk, _ in chunks).decode()
    except UnicodeError as error:
        raise DataError(f"{file.name} is not UTF-8 throughout. Name its encoding with --encoding.") from error
