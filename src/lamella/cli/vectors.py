"""`lamella vectors`."""

import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from lamella import workflows
from lamella.cli.console import say
from lamella.cli.flags.values import Count, Flag, Whole, Word, Words, group, items
from lamella.errors import SpecError, public_name
from lamella.labels import counted, printable
from lamella.workflows.outputs import check_output

if TYPE_CHECKING:
    from lamella.vectors import WordVectors
    from lamella.vectors.progress import Progress

_SECONDS_BETWEEN_LINES = 15


@group("Learning", 1)
@dataclass(frozen=True, kw_only=True)
class LearningFlags:
    """How vectors are learned.

    Args:
        size: How many numbers a vector has. By default 100.
        window: How many words on each side are a word's context. By default 5.
        negative: How many random words each word is told apart from. By default 5.
        min_count: Leave out words that occur less often. By default 5.
        epochs: Passes over the corpus. By default 5, or for documents 10 to 100, by their length in all.
        cbow: Use CBOW, which is quicker, in place of skip-gram.
        lr: The first learning rate. By default 0.04, or 0.07 for CBOW.
        sample: Often skip words whose share of the corpus is well above this. By default 0.001.
        split: Take words in lower case, which is the default, or what stands between spaces as it is.
        column: A table's column of text. By default its only column of free text.
        encoding: The files' encoding, if it is not UTF-8, UTF-16 or Windows-1252.
        sheet: A workbook's sheet: a name, or a position from 0.
        header: Whether a table's first row holds the columns' names.
        delimiter: What separates a table's columns: one character, tab or space.
        documents: Learn a vector for each document too (Doc2Vec).
        labels: The table's column that names the documents.
        seed: It makes the vectors reproducible, on any number of threads. By default 0.
        threads: By default every core that is available.
    """

    size: Count | None = None
    window: Count | None = None
    negative: Count | None = None
    min_count: Whole | None = None
    epochs: Count | None = None
    cbow: Flag = False
    lr: float | None = None
    sample: float | None = None
    split: Literal["words", "spaces"] | None = None
    column: Word | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    delimiter: str | None = None
    documents: Flag = False
    labels: Word | None = None
    seed: Whole | None = None
    threads: Count | None = None


def vectors(
    *corpus: str,
    out: Path | None = None,
    load: str | None = None,
    limit: Count | None = None,
    nearest: Words = (),
    analogy: Words = (),
    top: Count = 10,
    plot: Path | None = None,
    flags: LearningFlags = LearningFlags(),
) -> None:
    """Learn word vectors from text, or look into a file of them.

    Args:
        corpus: Text files with a sentence or document on each line, folders of them, or a table.
        out: Save as word2vec's text (.vec, .txt) or binary (.bin), or as DL4J's .zip.
        load: Read this file of vectors, in place of a corpus.
        limit: Load only this many words, from the first on.
        nearest: List the words nearest to these, as cat,dog.
        analogy: List the answers to three words: man,king,woman asks what is to woman as king is to man.
        top: How many words to list for each.
        plot: Draw the words that are listed, or else the 50 first, as .png, .svg or .html.
    """
    asked, terms = items(nearest), items(analogy)
    if corpus and out is None:
        raise SpecError("Name a file for the vectors with --out FILE. To open such a file, use --load FILE.")
    if len(terms) not in (0, 3):
        raise SpecError(f"--analogy takes three words, such as man,king,woman, and got {len(terms)}.")
    if plot:
        check_output(plot, [*corpus, load])
    progress = sys.stderr.isatty() or _Lines()
    found = workflows.vectors(*corpus, out=out, load=load, limit=limit, progress=progress, **asdict(flags))
    documents: WordVectors | None = getattr(found, "documents", None)
    held = counted(len(found), "word") + (f" and {counted(len(documents), 'document')}" if documents else "")
    summary = f"{'Saved' if out else 'Loaded'} {public_name(str(out or load))}: {held}, of size {found.size}."
    print(printable(summary), file=sys.stderr if asked or terms else sys.stdout, flush=True)

    def among(*words: str) -> "WordVectors":
        return documents if documents and all(word in documents for word in words) else found

    answers = {word: among(word).nearest(word, top) for word in asked}
    if terms:
        answers["{1} - {0} + {2}".format(*terms)] = among(*terms).analogy(terms[0], terms[1], terms[2], top)
    if answers:
        from lamella.data.tables.write import write_csv

        rows = [(query, word, f"{cosine:.4f}") for query in answers for word, cosine in answers[query]]
        write_csv(sys.stdout, ["query", "word", "cosine"], (map(printable, row) for row in rows))
    if plot:
        listed = [*asked, *terms, *(word for pairs in answers.values() for word, _ in pairs)]
        (among(*listed).chart(listed) if listed else found.chart()).save(plot)
        say(f"Drew {plot}.")


class _Lines:
    """A line now and then, for a log."""

    def __init__(self) -> None:
        self._said_at = time.monotonic()

    def __call__(self, progress: "Progress") -> None:
        if time.monotonic() - self._said_at >= _SECONDS_BETWEEN_LINES:
            self._said_at = time.monotonic()
            say(progress)
