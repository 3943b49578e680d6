"""Folders like those on the Hugging Face Hub, with weights drawn from a seed, and pictures to give them.

tests/pretrained/record.py gave the same weights and inputs to timm and transformers.
"""

import json
import math
import zlib
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

RECORDED = Path(__file__).with_name("pretrained") / "recorded"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
ODD_SIZE = (70, 61)


def recorded(name):
    return np.load(RECORDED / f"{name}.npz")


def seeded(shapes, gain):
    """Weights that keep the values near 1 through any depth."""
    weights = {}
    for name, shape in shapes.items():
        spread = np.random.default_rng(zlib.crc32(name.encode())).random(shape, np.float32) * 2 - 1
        if len(shape) > 1:
            weights[name] = spread * np.float32(math.sqrt(gain / math.prod(shape[1:])))
        else:
            weights[name] = 1 + spread / 4 if name.endswith(("weight", "running_var")) else spread / 10
    return weights


def timm_weights(architecture, shapes):
    return seeded(shapes, {"res": 3, "mob": 5.7, "eff": 7.2}[architecture[:3]])


def timm_folder(folder, architecture, size=(48, 48), **changes):
    folder.mkdir(parents=True, exist_ok=True)
    form = {"input_size": [3, *size], "mean": MEAN, "std": STD, "crop_pct": 0.875, "interpolation": "bicubic"}
    (folder / "config.json").write_text(
        json.dumps({"architecture": architecture, "pretrained_cfg": form} | changes)
    )
    save_file(
        timm_weights(architecture, json.loads(str(recorded(architecture)["shapes"]))),
        folder / "model.safetensors",
    )
    return folder


def scenes(count, size, seed=0, tint=(0, 0, 0)):
    """(count, height, width, 3) smooth pictures of many tones, as photographs are."""
    generator = np.random.default_rng(seed)
    down, across = np.meshgrid(*(np.linspace(0, 1, side) for side in size), indexing="ij")
    a, b, c = generator.random((3, count, 1, 1, 3)) * 9
    waves = np.sin(a * down[..., None] + b * across[..., None] + c)
    grain = generator.random(waves.shape) * 12
    return np.clip(120 + 70 * waves + grain + tint, 0, 255).astype(np.uint8)


def photo_folder(folder, each=24, size=(60, 72)):
    for seed, (label, tint) in enumerate({"dusk": (50, 0, -50), "sea": (-50, 0, 50)}.items()):
        (folder / label).mkdir(parents=True)
        for number, pixels in enumerate(scenes(each, size, seed, tint)):
            Image.fromarray(pixels).save(folder / label / f"{number}.jpg", quality=92)
    return folder


WORDS = [
    "the",
    "a",
    "film",
    "plot",
    "was",
    "is",
    "very",
    "not",
    "good",
    "great",
    "bad",
    "dull",
    "##s",
    "##ly",
    ",",
    ".",
]
TOKENS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", *WORDS]
TEXTS = ["The film was GOOD.", "", "plots, plots, badly dull plots zebra", "not very good , " * 9]
REAL_TEXTS = [
    "A cat sat on the mat.",
    "Où est la gare ? 火车站在哪里 🚉",
    "",
    "How do I top up my card? " * 60,
]
_SIZES = {"vocab_size": len(TOKENS), "max_position_embeddings": 20, "pad_token_id": 1}
_BERT = {"hidden_size": 24, "num_hidden_layers": 3, "num_attention_heads": 3, "intermediate_size": 40}
ENCODERS = {
    "bert": _SIZES | _BERT,
    "distilbert": _SIZES | {"dim": 24, "n_layers": 2, "n_heads": 2, "hidden_dim": 40, "activation": "relu"},
    "roberta": _SIZES | _BERT | {"layer_norm_eps": 0.01, "hidden_act": "gelu_new", "type_vocab_size": 1},
}


def tokenizer_json():
    special = {
        name: {"id": name, "ids": [TOKENS.index(name)], "tokens": [name]} for name in ("[CLS]", "[SEP]")
    }
    start, end = ({"SpecialToken": {"id": name, "type_id": 0}} for name in special)
    single = [start, {"Sequence": {"id": "A", "type_id": 0}}, end]
    pair = [*single, {"Sequence": {"id": "B", "type_id": 1}}]
    pieces = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": pair,
            "special_tokens": special,
        },
        "model": {"type": "WordPiece", **pieces, "vocab": {token: at for at, token in enumerate(TOKENS)}},
    }


def encoder_folder(folder, kind="bert", files=()):
    """`files` are further JSON files by name, or others in place of the usual."""
    folder.mkdir(parents=True, exist_ok=True)
    usual = {"config.json": ENCODERS[kind] | {"model_type": kind}, "tokenizer.json": tokenizer_json()}
    for name, contents in (usual | dict(files)).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(contents))
    save_file(seeded(json.loads(str(recorded(kind)["shapes"])), 3), folder / "model.safetensors")
    return folder
