"""What Doc2Vec learns."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from lamella.data.store import Array
from lamella.errors import DataError, SpecError, warn
from lamella.files import StrPath
from lamella.labels import counted
from lamella.nn.settings import Count, checked
from lamella.vectors import training
from lamella.vectors.formats import dl4j
from lamella.vectors.formats.rows import Rows
from lamella.vectors.settings import Settings
from lamella.vectors.word_vectors import Floats, WordVectors, checked_suffix


class DocumentVectors(WordVectors):
    """The `WordVectors` of a corpus's words, with its documents' beside them. `Doc2Vec` and `read_vectors` give it.

    Attributes:
        documents: A `WordVectors` too, whose words are the documents' labels.
        words, vectors, counts: Those of the words.
        outputs, settings: Internal: the output weights and the settings of training, which `infer` needs.
    """

    def __init__(
        self,
        words: Iterable[str],
        vectors: Array,
        counts: Array | None,
        documents: WordVectors,
        outputs: Array | None,
        settings: Settings,
    ) -> None:
        super().__init__(words, vectors, counts)
        self.documents, self.split = documents, settings.split
        self._outputs, self._settings = outputs, settings

    def infer(
        self, texts: str | Iterable[Any], *, epochs: int | None = None, threads: int | None = None
    ) -> Floats:
        """The vector (size,) of a new text, or those (texts, size) of several. One without a known word gets zeros.

        Args:
            texts: A string; or several, each a string or a list of words. None affects another's vector.
            epochs: Passes over each text. By default as in training.
            threads: How many threads to use. By default every core that is available.
        """
        epochs = checked(epochs, Count | None, "epochs") or self._settings.epochs
        threads, (weights, noise) = checked(threads, Count | None, "threads"), self._frozen
        if isinstance(texts, list | tuple) and 2 * sum(text in self for text in texts) > max(len(texts), 2):
            warn(
                f"infer takes each of these {len(texts):,} words for a text of its own. For one text that is a "
                "list of words, use infer([words])[0]."
            )
        batches = self._coded([texts] if isinstance(texts, str) else texts)
        parts = [training.infer(weights, codes, rows, noise, epochs, threads) for codes, rows in batches]
        vectors: Floats = np.concatenate([np.empty((0, self.size), np.float32), *parts])
        return vectors[0] if isinstance(texts, str) else vectors

    def save(self, path: StrPath) -> None:
        """Save the words and the documents.

        Args:
            path: A .zip, as DL4J's ParagraphVectors writes. No other format has room for both.
        """
        check_zip(path)
        super().save(path)

    def __repr__(self) -> str:
        held = f"{counted(len(self.documents), 'document')}, {counted(len(self), 'word')}"
        return f"DocumentVectors({held}, size {self.size})"

    def _archive(self) -> dl4j.Archive:
        settings = None if self._outputs is None else msgspec.structs.asdict(self._settings)
        documents = Rows(self.documents.words, self.documents.vectors)
        return dl4j.Archive(
            Rows(self.words, self.vectors), self.counts, documents, self._outputs, settings, self.split
        )

    @cached_property
    def _frozen(self) -> tuple[training.Weights, Array]:
        if self._outputs is None or self.counts is None:
            raise DataError(
                "These vectors were trained by DL4J, and only those of Lamella's Doc2Vec can take new documents. "
                "Train again with Doc2Vec."
            )
        weights = training.Weights(self._settings, self.counts)
        weights.vectors[:], weights.outputs[:] = self.vectors, self._outputs
        return weights, weights.noise(0.5)


def check_zip(path: StrPath) -> None:
    """Refuse a format that would lose the documents."""
    if checked_suffix(path) != ".zip":
        raise SpecError(
            f"Cannot save words and documents as {path}: end the name in .zip. For one of them alone, use "
            "v.documents.save(path) or lm.WordVectors(v.words, v.vectors).save(path)."
        )
