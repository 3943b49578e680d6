"""What a file's metadata says of a text model's tokens, so that another program can make them."""

from typing import Any

from lamella.data.encoders.tokenisers import Grams, Words
from lamella.nn.record import Blueprint


def described(blueprint: Blueprint) -> dict[str, Any]:
    """`vocabulary` has the tokens by their numbers. docs/onnx.md gives the rest."""
    schema, tokens = blueprint.inputs[0].schema, blueprint.tokeniser
    if schema is None or tokens is None:
        return {}
    if isinstance(tokens, Words):
        return {
            "text_columns": schema.prose_names,
            "vocabulary": ["", *tokens.numbers],
            "steps": tokens.steps,
        }
    if not isinstance(tokens, Grams):
        names = [tokens.tokenizer.id_to_token(number) for number in range(tokens.size)]
        found = {"vocabulary": names, "steps": tokens.steps, "tokenizer": tokens.json}
        return {"text_columns": schema.prose_names, **found}
    vocabulary: list[str] = []
    blocks = []
    for name, column in zip(schema.prose_names, tokens.columns, strict=True):
        for kind, terms in (("words", column.words), ("pairs", column.pairs), ("pieces", column.pieces)):
            blocks.append({"column": name, "kind": kind, "start": len(vocabulary), "size": terms.size})
            vocabulary += terms.listed()
    rarity = [round(value, 5) for index in tokens.indices for value in index.rarity.tolist()]
    return {"text_columns": schema.prose_names, "vocabulary": vocabulary, "blocks": blocks, "idf": rarity}
