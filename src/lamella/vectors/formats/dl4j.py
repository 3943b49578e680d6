"""The zip of DL4J's Word2Vec and ParagraphVectors, whose members have the same rows in the same order."""

import zipfile
from collections.abc import Mapping, Sequence
from functools import partial
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np

from lamella.data.notices import Notices, quoted
from lamella.data.sources.files import File
from lamella.data.store import Array
from lamella.errors import DataError
from lamella.vectors.formats.rows import Rows
from lamella.vectors.formats.text import from_base64, read_text, to_base64, write_lines
from lamella.vectors.settings import Matching

VECTORS = "syn0.txt"
_OUTPUTS, _COUNTS, _LABELS = "syn1Neg.txt", "frequencies.txt", "labels.txt"
# What Lamella knows and DL4J has no place for. DL4J passes it over.
_DESCRIPTION = "lamella.json"
_ALGORITHMS = "org.deeplearning4j.models.embeddings.learning.impl"


class Archive(NamedTuple):
    """What a zip holds.

    counts: (words,) how often each word occurred.
    documents: of ParagraphVectors, the labels and their vectors.
    outputs, settings: the (words, size) weights and the settings that give a new document its vector.
    split: how new strings are split, if not as the settings say.
    """

    rows: Rows
    counts: Array | None = None
    documents: Rows | None = None
    outputs: Array | None = None
    settings: dict[str, Any] | None = None
    split: Matching | None = None


class _Description(msgspec.Struct):
    """settings: those of training. labels: by its name in the zip, each label that is also a word. split: as above."""

    settings: dict[str, Any] | None = None
    labels: dict[str, str] = {}
    split: Matching | None = None


def read_zip(
    members: Mapping[str, File], limit: int | None, threads: int | None, notices: Notices
) -> Archive:
    """Read the members, by their names. `limit` does not apply where there are documents."""
    labelled = _LABELS in members
    rows = read_text(members[VECTORS], None if labelled else limit, threads, notices)
    counts = None
    if _COUNTS in members and not members[_COUNTS].is_blank():
        counts = _beside(rows, members[_COUNTS], None, threads, notices)[:, 0].clip(0, 2**62).astype(np.int64)
    description = _described(members[_DESCRIPTION]) if _DESCRIPTION in members else _Description()
    if not labelled:
        return Archive(rows, counts, settings=description.settings, split=description.split)
    is_label = _labelled(rows.words, members[_LABELS])
    words, documents = (
        Rows([rows.words[row] for row in np.flatnonzero(chosen).tolist()], rows.vectors[chosen])
        for chosen in (~is_label, is_label)
    )
    documents = documents._replace(words=[description.labels.get(name, name) for name in documents.words])
    outputs = None
    if description.settings and _OUTPUTS in members:
        outputs = _beside(rows, members[_OUTPUTS], rows.vectors.shape[1], threads, notices)[~is_label]
    counts = None if counts is None else counts[~is_label]
    return Archive(words, counts, documents, outputs, description.settings, description.split)


def _beside(rows: Rows, file: File, size: int | None, threads: int | None, notices: Notices) -> Array:
    """The numbers of a member that has a line for each row: `size` of them, or else the word and any number."""
    found = read_text(file, len(rows.words), threads, notices, named=size is None)
    if found.words != rows.words if size is None else found.vectors.shape != rows.vectors.shape:
        raise DataError(f"{file.name} does not have the rows of {VECTORS}. Write the zip again.")
    return found.vectors


def _described(file: File) -> _Description:
    with file.opened() as stream:
        try:
            return msgspec.json.decode(stream.read(), type=_Description)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{file.name} is damaged ({error}). Write the zip again.") from None


def _labelled(words: Sequence[str], file: File) -> Array:
    """(rows,) whether each is a document's."""
    with file.opened() as stream:
        lines = stream.read().decode(errors="replace").splitlines()
    place = f"{file.name}, line {{}}".format
    labels = {
        from_base64(line.strip(), partial(place, at)) for at, line in enumerate(lines, 1) if line.strip()
    }
    if absent := sorted(labels.difference(words)):
        raise DataError(
            f"{file.name} has labels that {VECTORS} lacks: {quoted(absent)}. Write the zip again."
        )
    return np.fromiter(map(labels.__contains__, words), bool, len(words))


def write_zip(stream: IO[bytes], archive: Archive) -> None:
    """Write what `WordVectorSerializer.readWord2VecModel` opens or, with documents, `readParagraphVectors`."""
    (words, vectors), documents = archive.rows, archive.documents
    labels = _free_names(documents.words, words) if documents else []
    names = list(map(to_base64, [*words, *labels]))
    counts = np.ones((len(names), 2), np.int64)
    if archive.counts is not None:
        counts[: len(words), 0] = archive.counts
    renamed = zip(labels, documents.words if documents else (), strict=True)
    description = _Description(
        archive.settings, {name: label for name, label in renamed if name != label}, archive.split
    )
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        member = partial(
            packed.open, mode="w", force_zip64=True
        )  # Dated 1980, so equal vectors give equal files.
        with member(VECTORS) as out:
            out.write(b"%d %d %d\n" % (len(names), vectors.shape[1], len(labels)))
            write_lines(out, vectors, names[: len(words)])
            if documents:
                write_lines(out, documents.vectors, names[len(words) :])
        with member(_OUTPUTS) as out:
            if archive.outputs is not None:
                write_lines(out, archive.outputs)
                write_lines(out, np.broadcast_to(np.float32(0), (len(labels), vectors.shape[1])))
        with member(_COUNTS) as out:
            write_lines(out, counts, names)
        # Negative sampling has no Huffman tree, but DL4J's reader wants its members.
        small = dict.fromkeys(["syn1.txt", "codes.txt", "huffman.txt"], b"")
        small["config.json"] = msgspec.json.encode(_configuration(archive))
        small[_DESCRIPTION] = msgspec.json.encode(description)
        if documents:
            small[_LABELS] = "\n".join(names[len(words) :]).encode()
        for name, content in small.items():
            with member(name) as out:
                out.write(content)


def _free_names(labels: Sequence[str], words: Sequence[str]) -> list[str]:
    """DL4J keeps labels and words in one vocabulary, so a label that is also a word needs another name."""
    clashing, taken, names = set(words), {*words, *labels}, []
    for label in labels:
        name = label
        while label in clashing and name in taken:
            name = f"DOC_{name}"
        taken.add(name)
        names.append(name)
    return names


def _configuration(archive: Archive) -> dict[str, Any]:
    settings = archive.settings or {}
    configuration = {
        "layersSize": archive.rows.vectors.shape[1],
        "vocabSize": len(archive.rows.words),
        "useHierarchicSoftmax": False,
        "negative": settings.get("negative", 0) if archive.outputs is not None else 0,
    }
    names = {"window": "window", "min_count": "minWordFrequency", "epochs": "epochs", "lr": "learningRate"}
    configuration |= {theirs: settings[ours] for ours, theirs in names.items() if ours in settings}
    if archive.documents and settings:
        cbow = settings["cbow"]
        configuration["elementsLearningAlgorithm"] = (
            f"{_ALGORITHMS}.elements.{'CBOW' if cbow else 'SkipGram'}"
        )
        configuration["sequenceLearningAlgorithm"] = f"{_ALGORITHMS}.sequence.{'DM' if cbow else 'DBOW'}"
    return configuration
