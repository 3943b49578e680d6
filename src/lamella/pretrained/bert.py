"""BERT and its close relatives as sentence encoders, from the files of transformers and sentence-transformers."""

import re
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from lamella.data.encoders.table import Column
from lamella.data.encoders.text import TextEncoder
from lamella.data.encoders.tokenisers import Subwords
from lamella.data.source import EDITION
from lamella.errors import ModelFileError
from lamella.model.trunk import BACKBONE
from lamella.nn import layers
from lamella.nn.encoding import Encoding
from lamella.nn.record import Arrays, Blueprint, InputPort, Notes, SavedModel
from lamella.nn.settings import Count, Positive, Whole
from lamella.nn.spec import NetworkSpec
from lamella.pretrained.repository import CONFIG, Repository
from lamella.pretrained.weights import Stack, read_weights

_ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "relu": "relu"}
_POOLING: dict[str, list[layers.Layer]] = {
    "mean": [layers.GlobalAvgPool()],
    "max": [layers.GlobalMaxPool()],
    "cls": [layers.ReverseSteps(), layers.LastStep()],
}
# A block's parts: Lamella's name, BERT's, and DistilBERT's.
_PARTS = (
    ("attention.query", "attention.self.query", "attention.q_lin"),
    ("attention.key", "attention.self.key", "attention.k_lin"),
    ("attention.value", "attention.self.value", "attention.v_lin"),
    ("attention.output", "attention.output.dense", "attention.out_lin"),
    ("attention_norm", "attention.output.LayerNorm", "sa_layer_norm"),
    ("expand", "intermediate.dense", "ffn.lin1"),
    ("contract", "output.dense", "ffn.lin2"),
    ("feed_forward_norm", "output.LayerNorm", "output_layer_norm"),
)
_ONLY_FOR_PRETRAINING = re.compile(r"(pooler|cls|lm_head|vocab_\w+)\.|embeddings\.position_ids")


class _Config(msgspec.Struct):
    """DistilBERT has its own names for two of these."""

    model_type: str
    num_attention_heads: Count = 12
    n_heads: Count | None = None
    hidden_act: str = "gelu"
    activation: str | None = None
    layer_norm_eps: Positive = 1e-12
    pad_token_id: Whole | None = None
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: bool = False


class _Module(msgspec.Struct):
    path: Annotated[str, msgspec.Meta(pattern=r"^[\w-]*\Z")]
    type: str


class _Sentences(msgspec.Struct):
    max_seq_length: Annotated[int, msgspec.Meta(ge=3)] | None = None
    do_lower_case: bool = False


def sentence_encoder(repository: Repository) -> SavedModel:
    """It takes texts, and gives one vector for each."""
    config = repository.settings(CONFIG, _Config)
    activation = config.activation or config.hidden_act
    if config.is_decoder or activation not in _ACTIVATIONS:
        raise ModelFileError(
            "It is a decoder." if config.is_decoder else f"Lamella lacks its activation, {activation}."
        )
    ending, stack = _ending(repository), Stack(_plainly_named(read_weights(repository)))
    vocabulary, positions = _bert(stack, config, _ACTIVATIONS[activation])
    stack.check_all_used()
    for layer in ending:
        stack.add(layer.type_name(), layer)
    tokens = _tokeniser(repository, positions)
    if tokens.size > vocabulary:
        raise ModelFileError(
            f"Its tokeniser has {tokens.size:,} tokens, and its weights only {vocabulary:,}."
        )
    columns = Column("text", "text"), Column("label", "category")
    schema = TextEncoder(columns=columns, target="label", task="classify", tokens=tokens, edition=EDITION)
    port = InputPort(name="input", shape=(None,), sequence=True, schema=schema, encoding=Encoding())
    notes = {BACKBONE: Notes({"features": stack.last})}
    return SavedModel(Blueprint(NetworkSpec(stack.layers), (port,)), stack.params, notes=notes)


def _bert(stack: Stack, config: _Config, activation: str) -> tuple[int, int]:
    """The layers as far as each token's last values. Gives the numbers of tokens and of positions."""
    words, positions = (
        stack.take(f"embeddings.{kind}_embeddings.weight", 2) for kind in ("word", "position")
    )
    if "roberta" in config.model_type:  # It counts positions from after the padding's number.
        positions = positions[(1 if config.pad_token_id is None else config.pad_token_id) + 1 :]
    if stack.has("embeddings.token_type_embeddings"):  # Every token is of the first sentence.
        first = stack.take("embeddings.token_type_embeddings.weight", 2)[0]
        positions = positions + first if first.shape == positions.shape[1:] else np.empty((0, 0), np.float32)
    stack.add("word_embeddings", layers.Embedding(*words.shape), {"weight": words})
    stack.add("position_embeddings", layers.PositionEmbedding(len(positions)), {"weight": positions})
    stack.add(
        "embeddings_norm", layers.LayerNorm(config.layer_norm_eps), _norm(stack, "embeddings.LayerNorm")
    )
    distilled = config.model_type == "distilbert"
    for _, block in stack.numbered("transformer.layer" if distilled else "encoder.layer"):
        params: Arrays = {}
        for ours, of_bert, of_distilbert in _PARTS:
            module = f"{block}.{of_distilbert if distilled else of_bert}"
            own = _norm(stack, module) if ours.endswith("norm") else stack.linear(module)
            params |= {f"{ours}.{name}": array for name, array in own.items()}
        heads, hidden = config.n_heads or config.num_attention_heads, len(params["expand.bias"])
        stack.add(
            block, layers.TransformerBlock(heads, hidden, False, activation, config.layer_norm_eps), params
        )
    return len(words), len(positions)


def _norm(stack: Stack, module: str) -> Arrays:
    return {"gamma": stack.take(f"{module}.weight", 1), "beta": stack.take(f"{module}.bias", 1)}


def _plainly_named(weights: Arrays) -> Arrays:
    """As a bare encoder of today names them."""
    found = {}
    for name, array in weights.items():
        name = re.sub(r"^(bert|distilbert|roberta)\.", "", name)
        if not _ONLY_FOR_PRETRAINING.match(name):
            found[
                name.replace("LayerNorm.gamma", "LayerNorm.weight").replace(
                    "LayerNorm.beta", "LayerNorm.bias"
                )
            ] = array
    return found


def _ending(repository: Repository) -> list[layers.Layer]:
    """How the tokens' values become one vector: as sentence-transformers has recorded it, or else by their mean."""
    modules = repository.settings("modules.json", list[_Module]) if repository.find("modules.json") else []
    kinds = [module.type.rpartition(".")[2] for module in modules]
    if not modules:
        return list(_POOLING["mean"])
    if kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise ModelFileError(
            f"Its modules are {', '.join(kinds)}. Lamella has Transformer, Pooling and Normalize."
        )
    settings = repository.settings(f"{modules[1].path or '.'}/{CONFIG}", dict[str, Any])
    flagged = (re.fullmatch(r"pooling_mode_(\w+?)(_tokens?)?", name) for name, on in settings.items() if on)
    mode = str(settings.get("pooling_mode") or " and ".join(found[1] for found in flagged if found))
    if mode not in _POOLING:
        raise ModelFileError(f"It pools by {mode or 'nothing'}. Lamella has {', '.join(_POOLING)}.")
    return [*_POOLING[mode], layers.UnitLength(1e-12)] if "Normalize" in kinds else list(_POOLING[mode])


def _tokeniser(repository: Repository, positions: int) -> Subwords:
    file = "sentence_bert_config.json"
    sentences = repository.settings(file, _Sentences) if repository.find(file) else _Sentences()
    parts = repository.settings("tokenizer.json", dict[str, msgspec.Raw])
    described: dict[str, object] = dict(parts)
    if sentences.do_lower_case:
        steps = [{"type": "Lowercase"}, msgspec.json.decode(parts.get("normalizer", b"null"))]
        described["normalizer"] = {"type": "Sequence", "normalizers": list(filter(None, steps))}
    text = msgspec.json.format(msgspec.json.encode(described), indent=-1).decode()
    return Subwords(text, min(sentences.max_seq_length or positions, positions))
