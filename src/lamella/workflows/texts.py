"""Bringing texts to the form that the chosen network takes, and starting one from word vectors."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from lamella import zoo
from lamella.data.dataset import Dataset
from lamella.data.encoders.tokenisers import Tokens, Words
from lamella.errors import DataError
from lamella.fitting.plan import Spec
from lamella.nn.layers import Embedding, EmbeddingBag, Input

if TYPE_CHECKING:
    from lamella.vectors import WordVectors
    from lamella.workflows.options import Method

_VECTORS_KEPT = 30_000
_SPREAD = 0.4
_FEW_TEXTS, _FEW_FOR_A_CLASS = 2000, 50


def with_vectors(method: "Method") -> "Method":
    """The method with its word vectors open, if it has any."""
    if method.vectors is None:
        return method
    from lamella.vectors import WordVectors, read_vectors

    given = method.vectors
    return replace(method, vectors=given if isinstance(given, WordVectors) else read_vectors(given))


def for_network(data: Dataset, method: "Method") -> Dataset:
    """With the tokeniser for the network that was asked for; or without the text, if that has no input for it."""
    tokens = _tokeniser(method)
    if data.texts is None and method.model not in zoo.FOR_TEXT:
        if method.vectors is not None:
            raise DataError("--vectors (vectors=) is for text, and the data has none.")
        return data
    from lamella.data.text.inputs import with_tokeniser, without_text

    one_input = method.spec is not None and sum(isinstance(layer, Input) for layer in method.layers) < 2
    if one_input and data.schema and data.schema.features:
        if tokens is None:
            return without_text(data)
        raise DataError(
            "The spec has one input, for text, and the data has other columns too. Leave them out with --drop."
        )
    return data if tokens is None else with_tokeniser(data, tokens)


def _tokeniser(method: "Method") -> Tokens | None:
    if method.backbone:
        return cast(Tokens | None, method.backbone.tokeniser)
    if method.vectors is not None:
        given = list(_by_word(method.vectors, _VECTORS_KEPT))
        return Words("\n".join(given), given=len(given), most=len(given) + Words().most)
    first = next((layer for layer in method.layers if isinstance(layer, Embedding | EmbeddingBag)), None)
    if first is not None:
        return Words(most=first.vocabulary)
    return Words() if method.model == "lstm" else None


def _by_word(vectors: "WordVectors", most: int | None = None) -> dict[str, int]:
    """The positions of the vectors by their words in lower case. Of several spellings the first is the commonest."""
    found: dict[str, int] = {}
    for at, word in enumerate(vectors.words[:most]):
        if len(word.split()) == 1:
            found.setdefault(word.strip().lower(), at)
    return found


def starting_params(
    vectors: "WordVectors | None", train: Dataset, seed: int
) -> dict[str, NDArray[np.float32]]:
    """The Embedding's table, at the scale that trains best. Words without a vector start small and at random."""
    if vectors is None or not (train.schema and isinstance(tokens := train.schema.tokeniser, Words)):
        return {}
    known = _by_word(vectors)
    places = np.array([-1, *(known.get(word, -1) for word in tokens.numbers)])
    table = np.random.default_rng(seed).normal(0, _SPREAD / 8, (len(places), vectors.size)).astype(np.float32)
    found = vectors.vectors[places[places >= 0]]
    table[places >= 0] = found * (_SPREAD / max(float(np.sqrt(np.square(found).mean())), 1e-12))
    return {f"{zoo.TOKENS}.weight": table}


def suggestion(train: Dataset, spec: Spec) -> list[str]:
    """For a few texts, the pretrained network that is likely to do better."""
    few = len(train) <= max(_FEW_TEXTS, _FEW_FOR_A_CLASS * len(train.classes or ()))
    if train.texts is None or "backbone" in spec or not few:
        return []
    return [
        f"With only {len(train):,} texts to learn from, a pretrained sentence encoder is often more accurate. Try "
        "--backbone minilm for English, or --backbone minilm-multilingual."
    ]


def notices_on(train: Dataset, spec: Spec) -> list[str]:
    """What the user should know of how the text is used."""
    schema, layers = train.schema, spec["layers"]
    if not schema or not any(layer.get("name") == "of_text" and layer.get("frozen") for layer in layers):
        return []
    names = ", ".join(map(repr, schema.prose_names))
    return [
        f"The words of {names} show no sign of going with the target, so the network gives them no weight."
    ]
