"""Opening a file of vectors by what it holds."""

import numpy as np

from lamella.data.notices import Notices, few, quoted
from lamella.data.sources.files import File
from lamella.data.sources.origin import locate
from lamella.errors import DataError, SpecError, warn
from lamella.files import StrPath
from lamella.labels import counted
from lamella.nn.settings import Count, checked, checked_path
from lamella.vectors.document_vectors import DocumentVectors
from lamella.vectors.formats import binary, dl4j, text
from lamella.vectors.formats.rows import Header, Rows
from lamella.vectors.settings import Settings
from lamella.vectors.word_vectors import RepeatedWordsError, WordVectors

# How the files start that are often taken for vectors.
_MODELS = {
    b"\xba\x16\x4f\x2f": "a whole fastText model. Give the .vec file that was written beside it",
    b"\x80": "a pickle, as gensim's `save` writes, and opening one runs code. In gensim, use save_word2vec_format",
}


def read_vectors(path: StrPath, *, limit: int | None = None, threads: int | None = None) -> WordVectors:
    """Read the vectors of word2vec (text or binary), GloVe, fastText (.vec) or DL4J (text or zip), whatever the name.

    Args:
        path: The file, which may be gzipped or alone in a zip. A zip of documents gives `DocumentVectors`.
        limit: Read only this many words from the start, which as a rule are the most frequent.
        threads: How many threads to use. By default every core that is available.
    """
    origin, notices = locate(checked_path(path)), Notices()
    limit, threads = checked(limit, Count | None, "limit"), checked(threads, Count | None, "threads")
    files = [file for file in origin.files if file.visible]
    if dl4j.VECTORS in (members := {"/".join(file.below): file for file in files}):
        archive = dl4j.read_zip(members, limit, threads, notices)
    elif len(files) == 1:
        archive = _read_file(files[0], limit, threads, notices)
    else:
        held = f" It holds {few(members, 5)}: unpack it if need be, and name one file." if files else ""
        raise DataError(f"{origin.name} is not a file of word vectors.{held}")
    if not archive.rows.words:
        raise DataError(f"{origin.name} holds no vectors of words.")
    if notices.worded():
        warn(
            f"{origin.name} is not UTF-8, and was read as Windows-1252. If words look wrong, save it as UTF-8."
        )
    try:
        settings = Settings.of("its model", archive.settings or {})
    except SpecError as error:
        raise DataError(f"{origin.name} is damaged: {error}") from None
    vectors: WordVectors
    if archive.documents:
        vectors = _with_documents(archive, archive.documents, settings, origin.name)
    else:
        try:
            vectors = WordVectors(*archive.rows, archive.counts)
        except RepeatedWordsError:
            vectors = _without_repeats(archive, origin.name)
    vectors.split = archive.split or settings.split
    return vectors


def _with_documents(archive: dl4j.Archive, documents: Rows, settings: Settings, name: str) -> DocumentVectors:
    if archive.outputs is not None and (archive.counts is None or settings.size != archive.outputs.shape[1]):
        raise DataError(f"{name} is damaged: its settings or counts do not go with its vectors.")
    try:
        return DocumentVectors(
            *archive.rows, archive.counts, WordVectors(*documents), archive.outputs, settings
        )
    except RepeatedWordsError as error:
        raise DataError(f"{name} is damaged. {error}") from None


def _read_file(file: File, limit: int | None, threads: int | None, notices: Notices) -> dl4j.Archive:
    start = file.start()
    for mark, what in _MODELS.items():
        if start.startswith(mark):
            raise DataError(f"{file.name} is {what}.")
    split = header.split if (header := Header.of(start)) else None
    if binary.is_binary(start):
        return dl4j.Archive(binary.read_binary(file, limit), split=split)
    return dl4j.Archive(text.read_text(file, limit, threads, notices), split=split)


def _without_repeats(archive: dl4j.Archive, name: str) -> WordVectors:
    """Published files repeat a few words. The first is the more frequent, and the one that gensim keeps."""
    words, vectors = archive.rows
    firsts = dict(zip(reversed(words), reversed(range(len(words))), strict=True))
    rows = np.sort(np.fromiter(firsts.values(), np.intp))
    repeats = [words[row] for row in np.setdiff1d(np.arange(len(words)), rows).tolist()]
    warn(f"{name} repeats {counted(len(repeats), 'word')} ({quoted(repeats)}). Each keeps its first vector.")
    counts = None if archive.counts is None else archive.counts[rows]
    return WordVectors(dict.fromkeys(words), vectors[rows], counts)
