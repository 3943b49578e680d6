"""The texts of a corpus, a few hundred kilobytes at a time: from files, a table's column or any iterable."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lamella.data import arrow
from lamella.data.cells import name_key
from lamella.data.notices import Notices, few, quoted, setting
from lamella.data.options import ColumnKey, Reading
from lamella.data.source import Expected, Use
from lamella.data.sources.files import File
from lamella.data.sources.origin import Origin, locate
from lamella.data.sources.text import text_chunks
from lamella.data.store import Array
from lamella.data.text import words
from lamella.errors import DataError
from lamella.files import expanded
from lamella.labels import counted
from lamella.vectors.settings import Split

if TYPE_CHECKING:
    from lamella.data.tables.table import Table

# In characters. Splitting is quickest on what fits the cache.
_BATCH = 1 << 18
_TABLE = re.compile(r"\.(csv|tsv|parquet|parq|pq|xls[xmb]?|ods|jsonl|ndjson|json)(\.gz)?$", re.IGNORECASE)
_FILE_NAME = re.compile(r"[^\s:]+\.(txt|text|md|gz|zip|csv|tsv|parquet|jsonl?)", re.IGNORECASE)
_NOTES = re.compile(r"(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)
_WIDE_TEXT = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_WORDS_OF_PROSE = 3


@dataclass
class Texts:
    """Strings, or else lists of words. If it is `unfinished`, the last goes on in the next batch.

    labels: those of the texts that end here, where the source has any.
    size: about how many characters there are.
    """

    items: list[Any] = field(default_factory=list)
    labels: list[Any] = field(default_factory=list)
    size: int = 0
    unfinished: bool = False

    @property
    def has_lists(self) -> bool:
        """Whether the texts are lists of words."""
        return bool(self.items) and not isinstance(self.items[0], str)

    def words(self, split: Split) -> tuple[pa.Array, Array]:
        """The words of all, and how many each has."""
        if self.has_lists:
            try:
                given = arrow.strings(list(chain.from_iterable(self.items)), empty="")
            except TypeError as error:
                raise DataError(f"Each word of a text must be a string: {error}.") from None
            return given, np.fromiter(map(len, self.items), np.intp, len(self.items))
        cells = arrow.strings(self.items, empty="")
        if split == "words":
            return words.split(cells, punctuation=False)
        lists = pc.ascii_split_whitespace(cells)
        filled = np.diff(arrow.view(lists.values, np.int32, len(lists.values) + 1)) > 0
        before = np.concatenate([[0], np.cumsum(filled)])[arrow.view(lists, np.int32, len(lists) + 1)]
        return lists.values.filter(arrow.from_numpy(filled)), np.diff(before)


@dataclass(frozen=True)
class Choices:
    """How to read a corpus: as `Doc2Vec.fit` has it. With `documents`, each of several files is one text."""

    column: ColumnKey | None = None
    label_column: ColumnKey | None = None
    encoding: str | None = None
    documents: bool = False
    sheet: str | int | None = None
    header: bool | None = None
    delimiter: str | None = None

    @property
    def of_tables(self) -> dict[str, object]:
        """Those that are given of the settings on how a table is written."""
        settings = {"sheet": self.sheet, "header": self.header, "delimiter": self.delimiter}
        return {name: value for name, value in settings.items() if value is not None}


def read_texts(corpus: object, choices: Choices, notices: Notices) -> Iterator[Texts]:
    """Every text, in order."""
    if isinstance(corpus, Iterator):  # Path.glob gives one too.
        start = list(islice(corpus, 1))
        corpus = [*start, *corpus] if start and isinstance(start[0], os.PathLike) else chain(start, corpus)
    first = corpus[0] if isinstance(corpus, list | tuple) and corpus else corpus
    if not (isinstance(first, Mapping) or hasattr(corpus, "columns") or _names_files(corpus)):
        _refuse_table_settings(choices, "a list of texts")
        return given_texts(corpus)
    origin = locate(corpus)
    if origin.form == "frame" or choices.column is not None or choices.of_tables:
        return _batched(_of_table(origin, choices, notices))
    files = [file for part in origin.parts or (origin,) for file in _corpus_files(part)]
    if (tables := [file for file in files if _TABLE.search(file.name)]) and len(tables) == len(files):
        return _batched(_of_table(origin, choices, notices))
    _refuse_table_settings(choices, origin.name)
    for table in (table for table in tables if not table.below):
        raise DataError(
            f"{table.name} is a table, and cannot be read together with plain text. Give one kind."
        )
    return _batched(_of_files(origin, files, choices, notices))


def given_texts(texts: object) -> Iterator[Texts]:
    """An iterable of strings, or of lists of words. None and NaN are empty texts."""
    if isinstance(texts, pa.Array | pa.ChunkedArray):
        texts = (cell.as_py() for cell in texts)
    if (
        isinstance(texts, str | bytes | Mapping)
        or not isinstance(texts, Iterable)
        or hasattr(texts, "columns")
    ):
        raise DataError(f"Expected a list of texts, or another iterable of them, but got {texts!r:.60}.")
    return _batched(part for number, text in enumerate(texts) for part in _given(text, number))


def _given(text: Any, number: int) -> Iterable[Texts]:
    if isinstance(text, str):
        if len(text) <= _BATCH:
            return [Texts([text], size=len(text) + 1)]
        starts = range(0, len(text), _BATCH)
        return _cut(((text[at : at + _BATCH], at == starts[-1]) for at in starts), by_line=False)
    if hasattr(text, "words") and hasattr(text, "tags"):  # gensim's TaggedDocument
        return _labelled(text.words, number, [text.tags])
    if isinstance(text := plain(text), list | tuple):
        return [Texts([text], size=6 * len(text) + 1)]
    if text is None:
        return [Texts([""], size=1)]
    raise DataError(f"Text {number} (from 0) is {text!r:.60}. A text is a string, or a list of words.")


def _labelled(text: Any, number: int, labels: list[Any]) -> list[Texts]:
    parts = list(_given(text, number))
    parts[-1].labels = labels
    return parts


def plain(cell: Any) -> Any:
    """A cell of NumPy, pandas, Polars or Arrow with lists as lists, and None for whatever is missing."""
    if isinstance(cell, str | list | tuple):
        return cell
    if isinstance(cell, pa.Scalar):
        return plain(cell.as_py())
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    if hasattr(cell, "to_list"):
        return cell.to_list()
    return None if str(cell) in ("nan", "<NA>", "NaT") else cell


def _names_files(corpus: object) -> bool:
    """One string is a path. A list of strings is one of paths if each names a file, or looks as if it should."""

    def is_path(item: object) -> bool:
        if not isinstance(item, str):
            return isinstance(item, os.PathLike | Origin)
        return bool(item) and (os.path.exists(expanded(item)) or bool(_FILE_NAME.fullmatch(item)))  # noqa: PTH110

    if isinstance(corpus, list | tuple):
        return bool(corpus) and all(map(is_path, corpus))
    return isinstance(corpus, str | os.PathLike | Origin)


def _batched(parts: Iterable[Texts]) -> Iterator[Texts]:
    """Join small parts, of which each has strings alone or lists alone."""
    batch = Texts()
    for part in parts:
        if batch.items and part.items and batch.has_lists != part.has_lists:
            yield batch
            batch = Texts()
        batch.items += part.items
        batch.labels += part.labels
        batch.size, batch.unfinished = batch.size + part.size, part.unfinished
        if batch.size >= _BATCH or batch.unfinished:
            yield batch
            batch = Texts()
    if batch.items:
        yield batch


def _cut(chunks: Iterable[tuple[str, bool]], by_line: bool) -> Iterator[Texts]:
    """One text, or one for each line, from chunks that may end within a word. Each comes with whether it is last."""
    rest = ""
    for chunk, last in chunks:
        text, rest = rest + chunk, ""
        if not last and (end := max(text.rfind(" "), text.rfind("\n")) + 1) > max(len(text) - _BATCH, 0):
            text, rest = text[:end], text[end:]
        if by_line and "\n" not in text:
            text = text[:-1].replace("\r", "\n") + text[-1:]
        lines = (text.removesuffix("\n") if last else text).split("\n") if by_line else [text]
        yield Texts(lines, size=len(text) + 1, unfinished=not last)


def _corpus_files(origin: Origin) -> Sequence[File]:
    if origin.form not in ("file", "folder", "glob"):
        raise DataError(f"{origin.name} holds arrays, not text.")
    if origin.form == "file":
        return origin.files
    listed = (file for file in origin.files if file.visible)
    return [file for file in listed if not _NOTES.fullmatch(file.below[-1])]


def _of_files(origin: Origin, files: Sequence[File], choices: Choices, notices: Notices) -> Iterator[Texts]:
    whole, skipped = choices.documents and origin.form != "file", []
    for file in files:
        if file.below and (_TABLE.search(file.name) or _is_binary(file, choices.encoding)):
            skipped.append(file.name)
            continue
        if not file.below and _is_binary(file, choices.encoding):
            raise DataError(_not_text(file))
        for part in _cut(_decoded(file, choices.encoding, notices), by_line=not whole):
            if whole and not part.unfinished:
                part.labels = [file.name if origin.parts else "/".join(file.below)]
            yield part
    if len(skipped) == len(files):
        raise DataError(f"{origin.name} holds no text files.")
    if skipped:
        notices.say(
            "skipped", f"Skipped {counted(len(skipped), 'file')} of other than plain text: {few(skipped)}."
        )


def _is_binary(file: File, encoding: str | None) -> bool:
    start = file.start()
    if start.startswith(_WIDE_TEXT) or re.match(r"(?i)utf.?(16|32)", encoding or ""):
        return False
    return b"\0" in start or start.startswith((b"%PDF-", b"BZh9", b"{\\rtf"))


def _decoded(file: File, encoding: str | None, notices: Notices) -> Iterator[tuple[str, bool]]:
    own, decoder = Notices(), codecs.getincrementaldecoder("utf-8")()
    try:
        for chunk, last in text_chunks(file, encoding, _BATCH, own, _not_text(file)):
            yield decoder.decode(chunk, last), last
    except UnicodeError:
        raise DataError(_not_text(file)) from None
    notices.merge(own, file.name)


def _not_text(file: File) -> str:
    return (
        f"{file.name} is not plain text in UTF-8, UTF-16 or Windows-1252. If it is text in another encoding, name "
        f"that with {setting('encoding', 'NAME')}."
    )


def _refuse_table_settings(choices: Choices, name: str) -> None:
    for flag, column in (("column", choices.column), ("labels", choices.label_column)):
        if column is not None:
            raise DataError(f"--{flag} ({flag}=) names a column, and {name} is not a table. Leave it out.")
    for flag in choices.of_tables:
        raise DataError(f"--{flag} ({flag}=) is for tables, and {name} is none. Leave it out.")


def _of_table(origin: Origin, choices: Choices, notices: Notices) -> Iterator[Texts]:
    from lamella.data.tables.table import open_table

    named = {"id": choices.column, "group": choices.label_column}  # Their names help to recognise a header.
    reading = Reading.of({"encoding": choices.encoding, **choices.of_tables}, **named)

    def opened(needed: frozenset[str]) -> "Table":
        return open_table(origin, reading, use=Use(needed=needed, learning=False))

    table = opened(Expected.named(reading.columns).names)
    if choices.column is not None:
        column = table.index(choices.column)
    else:
        prose = [at for at, cells in enumerate(table.sample.columns) if _is_prose(cells)]
        if len(prose) != 1 and len(table.names) > 1:
            names = [table.names[at] for at in prose] or table.names
            raise DataError(
                f"Which column of {table.name} holds the text: {quoted(names, 10)}? "
                f"Name it, as in {setting('column', names[0])}."
            )
        column = prose[0] if prose else 0
    label = None if choices.label_column is None else table.index(choices.label_column)
    used = [column] if label is None else [column, label]
    # A column that cannot be read seems empty, until it is asked for by its name.
    if any(table.sample.columns[at].null_count == table.sample.rows for at in used):
        table = opened(frozenset(name_key(table.names[at]) for at in used))
    for batch in table.batches():
        labels = [] if label is None else arrow.texts(batch.columns[label])
        if "" in labels:
            raise DataError(f"{batch.place(labels.index(''))} has no label. Give it one, or remove the row.")
        for row, text in enumerate(arrow.texts(batch.columns[column])):
            yield from _labelled(text, row, labels[row : row + 1])
    notices.merge(table.notices)


def _is_prose(cells: arrow.Cells) -> bool:
    texts = list(filter(None, arrow.texts(cells.slice(0, 200)))) if arrow.is_text(cells) else []
    letters = [re.sub(r"\d+", " ", text) for text in texts]
    return bool(texts) and Texts(letters).words("words")[1].mean() >= _WORDS_OF_PROSE
