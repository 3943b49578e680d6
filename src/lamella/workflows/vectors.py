"""From a corpus to a file of vectors."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from lamella.data.options import ColumnKey
from lamella.errors import FileError, LamellaError, SpecError
from lamella.files import StrPath, expanded
from lamella.workflows.outputs import check_output

if TYPE_CHECKING:
    from lamella.vectors import WordVectors
    from lamella.vectors.progress import Report


def vectors(
    *corpus: object,
    out: StrPath | None = None,
    load: StrPath | None = None,
    limit: int | None = None,
    documents: bool = False,
    labels: ColumnKey | Iterable[Any] | None = None,
    column: ColumnKey | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    progress: "bool | Report" = False,
    threads: int | None = None,
    **settings: Any,
) -> "WordVectors":
    """Learn word vectors from a corpus, or load them, and save them, as `lamella vectors` does.

    Args:
        corpus, column, encoding, sheet, header, delimiter, progress: As for `Word2Vec.fit`. Several corpora
            must be paths.
        out: A .vec, .txt, .bin or .zip file. It is checked before any work, and replaces only vectors.
        load, limit: The `path` and `limit` of `read_vectors`, in place of a corpus.
        documents, labels: Learn by `Doc2Vec`, with those labels.
        threads, settings: As for `Word2Vec`.
    """
    from lamella.data.sources.origin import locate
    from lamella.vectors import Doc2Vec, Word2Vec, read_vectors

    if bool(corpus) == (load is not None):
        raise SpecError("Give either a corpus to learn from, or a file of vectors as --load FILE (load=).")
    given = {name: value for name, value in settings.items() if value is not None and value is not False}
    if out is not None:
        _check_destination(out, [*corpus, load], documents)
    reading: dict[str, Any] = {"column": column, "encoding": encoding}
    reading |= {"sheet": sheet, "header": header, "delimiter": delimiter}
    found: WordVectors
    if load is not None:
        _refuse(
            given | {"documents": documents or None, "labels": labels} | reading, "to vectors that are loaded"
        )
        found = read_vectors(load, limit=limit, threads=threads)
    else:
        _refuse({"limit": limit}, "without --load")
        source = corpus[0] if len(corpus) == 1 else locate(list(corpus))
        options: dict[str, Any] = reading | {"progress": progress}
        if documents:
            found = Doc2Vec(**given, threads=threads).fit(source, labels, **options)
        else:
            _refuse({"labels": labels}, "without --documents")
            found = Word2Vec(**given, threads=threads).fit(source, **options)
    if out is not None:
        found.save(out)
    return found


def _refuse(settings: dict[str, Any], where: str) -> None:
    for name in (name for name, value in settings.items() if value is not None):
        raise SpecError(f"--{name.replace('_', '-')} ({name}=) does not apply {where}. Leave it out.")


def _check_destination(out: StrPath, inputs: list[object], documents: bool) -> None:
    """A corpus ends in .txt or .zip as vectors may, so a slip of the hand could replace one."""
    from lamella.vectors import read_vectors
    from lamella.vectors.document_vectors import check_zip
    from lamella.vectors.word_vectors import checked_suffix

    (check_zip if documents else checked_suffix)(out)
    check_output(out, inputs)
    if expanded(out).is_file() and expanded(out).stat().st_size:
        try:
            read_vectors(out, limit=2)
        except LamellaError:
            raise FileError(
                f"Cannot write {out}: the file that is there holds no vectors. Choose another name."
            ) from None
