"""Learning vectors of words and of documents."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

from lamella.data.cells import cell_text
from lamella.data.notices import Notices
from lamella.data.options import ColumnKey
from lamella.data.store import Array
from lamella.errors import DataError, SpecError, warn
from lamella.labels import counted
from lamella.nn.settings import Count, checked
from lamella.vectors import training
from lamella.vectors.corpus import Corpus
from lamella.vectors.document_vectors import DocumentVectors
from lamella.vectors.known import matching_for
from lamella.vectors.progress import Report, reporting
from lamella.vectors.settings import Settings, Split
from lamella.vectors.texts import Choices, plain, read_texts
from lamella.vectors.word_vectors import WordVectors

# What gensim and DL4J call the settings.
_ALSO_CALLED = {
    "vector_size": "size=", "layer_size": "size=", "workers": "threads=", "alpha": "lr=", "sg": "cbow=",
    "dm": "cbow=", "iter": "epochs=", "window_size": "window=", "min_word_frequency": "min_count=",
    "sentences": "fit(corpus)", "documents": "fit(corpus)", "corpus_file": "fit(corpus)",
}  # fmt: skip
# Until about so many words have been passed over, all documents' vectors point the same way.
_DOCUMENT_EPOCHS, _MOST_DOCUMENT_EPOCHS, _WORDS_TO_PASS = 10, 100, 750_000


class _Learner:
    """The settings, and the steps, that both kinds share."""

    _epochs = Settings().epochs

    def __init__(
        self,
        size: int = 100,
        *,
        window: int = 5,
        negative: int = 5,
        min_count: int = 5,
        epochs: int | None = None,
        cbow: bool = False,
        lr: float | None = None,
        sample: float = 0.001,
        split: Split = "words",
        seed: int = 0,
        threads: int | None = None,
        **unexpected: object,
    ) -> None:
        name = type(self).__name__
        if not isinstance(size, int | float | np.number):
            raise SpecError(
                f"{name} takes the settings, and its fit the corpus: {name}(size=100).fit(corpus)."
            )
        for other in sorted(unexpected.keys() & _ALSO_CALLED):
            raise SpecError(f"{name} has no setting {other!r}. Use {_ALSO_CALLED[other]}.")
        given = {"size": size, "window": window, "negative": negative, "min_count": min_count, "cbow": cbow}
        others = {"lr": lr, "sample": sample, "split": split, "seed": seed}
        self._epochs_given = epochs is not None
        epochs = self._epochs if epochs is None else epochs
        self.settings = Settings.of(name, {**given, **others, "epochs": epochs, **unexpected})
        self.threads: int | None = checked(threads, Count | None, f"{name}'s threads")

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in msgspec.structs.asdict(self.settings).items())
        return f"{type(self).__name__}({', '.join(given)})"

    def _read(self, source: object, choices: Choices, report: Report) -> tuple[Corpus, Array]:
        """The corpus, and the codes of the words that get vectors."""
        notices = Notices()
        corpus = Corpus.of(read_texts(source, choices, notices), self.settings.split, self.threads, report)
        for notice in notices.worded():
            warn(notice)
        if corpus.has_sentences_for_words:
            warn(
                "Many of the corpus's words are whole sentences, because each item of a list is taken for one word. "
                "Give each text as one string, or as a list of its words, and any labels as labels=."
            )
        return corpus, corpus.frequent(self.settings.min_count)


class Word2Vec(_Learner):
    """Learns word vectors (word embeddings) from the words around each word, by negative sampling.

    Args:
        size: How many numbers a vector has.
        window: How many words on each side are a word's context, at most.
        negative: How many random words each word is told apart from.
        min_count: Words that occur less often are left out.
        epochs: Passes over the corpus. By default 5.
        cbow: Use CBOW, which predicts a word from the mean of its context and is quicker, in place of
            skip-gram.
        lr: The first learning rate, which falls to 0. By default 0.04, or 0.07 for CBOW.
        sample: Words whose share of the corpus is well above this are often skipped. 0 skips none.
        split: "words" takes the words in lower case, without punctuation, and each character of a script
            without spaces. "spaces" takes what stands between spaces as it is.
        seed: It makes the vectors reproducible, on any number of threads.
        threads: How many threads to use, in training up to 16. By default every core that is available.

    >>> import lamella as lm
    >>> vectors = lm.Word2Vec(size=8, min_count=1).fit(["The cat sat.", "The dog sat."])
    >>> vectors.words, vectors["cat"].shape
    (['the', 'sat', 'cat', 'dog'], (8,))
    """

    def fit(
        self,
        corpus: object,
        *,
        column: ColumnKey | None = None,
        encoding: str | None = None,
        sheet: str | int | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        progress: bool | Report = True,
    ) -> WordVectors:
        """Read a corpus, once, and give its `WordVectors`. No context reaches from one text into the next.

        Args:
            corpus: Text files with a text on each line, plain or gzipped: a path, a folder, a glob, an
                archive or a list of those. Or a table, as a file or a frame. Or any iterable of strings or of
                lists of words.
            column: A table's column of text. By default its only column of free text.
            encoding: The files' encoding, if it is not UTF-8, UTF-16 or Windows-1252.
            sheet, header, delimiter: How a table is written, as for `read_table`.
            progress: Whether to draw a bar on a terminal; or a function, which is given the `stage`, and the
                `words` that are done of the `total`, several times a second.
        """
        with reporting(progress) as report:
            choices = Choices(column, None, encoding, False, sheet, header, delimiter)
            read, codes = self._read(corpus, choices, report)
            if not read.has_neighbours:
                raise DataError(
                    "No text of the corpus has two words, so no word has a context. Give whole sentences: one on "
                    "each line, or as a list of lists of words."
                )
            weights = training.train(read, codes, None, self.settings, self.threads, report)
        vectors = WordVectors(read.spelled(codes), weights.vectors.copy(), weights.counts)
        vectors.split = matching_for(vectors.words, self.settings.split)
        return vectors


class Doc2Vec(_Learner):
    """Learns a vector for each document together with those of the words: DL4J's ParagraphVectors.

    Args:
        size, window, negative, min_count, lr, sample, split, seed, threads: As for `Word2Vec`.
        epochs: Passes over the corpus. By default 10, or up to 100 for a small corpus.
        cbow: Use the method called DM, in place of DBOW. In both, a document's vector joins the context of
            each of its words.

    >>> import lamella as lm
    >>> vectors = lm.Doc2Vec(size=8, min_count=1).fit(["The cat sat.", "The dog ran."], ["cat", "dog"])
    >>> vectors.documents.words, vectors.infer("The cat ran.").shape
    (['cat', 'dog'], (8,))
    """

    _epochs = _DOCUMENT_EPOCHS

    def fit(
        self,
        corpus: object,
        labels: ColumnKey | Iterable[Any] | None = None,
        *,
        column: ColumnKey | None = None,
        encoding: str | None = None,
        sheet: str | int | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        progress: bool | Report = True,
    ) -> DocumentVectors:
        """Read a corpus, once, and give its `DocumentVectors`.

        Args:
            corpus: As for `Word2Vec.fit`. A document is a row, an item, a line of the only file, or each of
                several files. gensim's `TaggedDocument` brings its label.
            labels: One for each document, alone or in a list of one, or the table's column that has them. They
                are kept as strings, and documents with one label share a vector. By default a file's path below
                the folder, or else DOC_0, DOC_1 and so on.
            column, encoding, sheet, header, delimiter, progress: As for `Word2Vec.fit`.
        """
        if isinstance(labels, str | int):
            label_column, given = labels, None
        elif labels is None or (np.iterable(labels) and not isinstance(labels, Mapping | set | frozenset)):
            label_column, given = None, None if labels is None else _label_texts(labels)
        else:
            raise DataError(
                f"labels is a column, or a list with a label for each document, not {labels!r:.60}."
            )
        with reporting(progress) as report:
            choices = Choices(column, label_column, encoding, True, sheet, header, delimiter)
            read, codes = self._read(corpus, choices, report)
            if given is None:
                given = _label_texts(read.labels) or list(map("DOC_{}".format, range(read.texts)))
            if len(given) != read.texts:
                raise DataError(
                    f"There are {counted(len(given), 'label')} for {counted(read.texts, 'document')}."
                )
            names, numbers = _numbered(given)
            settings = self.settings
            if not self._epochs_given:
                epochs = min(max(_WORDS_TO_PASS // read.size, _DOCUMENT_EPOCHS), _MOST_DOCUMENT_EPOCHS)
                settings = msgspec.structs.replace(settings, epochs=epochs)
            weights = training.train(read, codes, numbers, settings, self.threads, report)
        documents = WordVectors(names, weights.documents.copy())
        learned = weights.vectors.copy(), weights.counts, documents, weights.outputs.copy()
        vectors = DocumentVectors(read.spelled(codes), *learned, settings)
        vectors.split = matching_for(vectors.words, self.settings.split)
        return vectors


def _label_texts(labels: Iterable[Any]) -> list[str]:
    texts = [label if type(label) is str else _label_text(label, at) for at, label in enumerate(labels)]
    if "" in texts:
        raise DataError(f"Document {texts.index('')} (from 0) has no label. Give it one, or leave it out.")
    return texts


def _label_text(label: Any, number: int) -> str:
    label = plain(label)
    # gensim's tags come in a list. A longer tuple is one key, as of a MultiIndex.
    if isinstance(label, list | set) or (isinstance(label, tuple) and len(label) < 2):
        if len(label) > 1:
            raise DataError(
                f"Document {number} (from 0) has {len(label)} labels, {label!r:.60}, and can have one. To learn a "
                "vector for each, give the document once for each label."
            )
        return _label_text(next(iter(label), None), number)
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(cell_text(label))


def _numbered(labels: list[str]) -> tuple[list[str], Array]:
    """The different labels as they first occur, and each one's place among those."""
    places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
    # A file's name need not be UTF-8, and then could not be saved.
    names = [label.encode(errors="backslashreplace").decode() for label in places]
    return names, np.fromiter(map(places.__getitem__, labels), np.int32, len(labels))
