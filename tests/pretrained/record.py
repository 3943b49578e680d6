"""Records what timm and transformers answer. Run it with the benchmark's peers and transformers installed:

PYTHONPATH=tests .venv-bench/bin/python tests/pretrained/record.py
"""

import json

import numpy as np
import timm
import tokenizers
import torch
import transformers
from PIL import Image
from pretrained_models import (
    ENCODERS,
    MEAN,
    ODD_SIZE,
    REAL_TEXTS,
    RECORDED,
    STD,
    TEXTS,
    scenes,
    seeded,
    timm_weights,
    tokenizer_json,
)

from lamella.pretrained.names import NAMES

ARCHITECTURES = (
    *("resnet18", "resnet34", "resnet50", "mobilenetv3_large_075", "mobilenetv3_large_100"),
    *("mobilenetv3_small_050", "mobilenetv3_small_100", "efficientnet_b0", "efficientnet_b2"),
)


def answers(model, pixels):
    x = ((torch.tensor(pixels) / 255 - torch.tensor(MEAN)) / torch.tensor(STD)).permute(0, 3, 1, 2)
    features = model.eval().forward_head(model.forward_features(x), pre_logits=True)
    return {"features": features.numpy(), "probabilities": model(x).softmax(1).numpy()}


def pictures():
    for architecture in ARCHITECTURES:
        model = timm.create_model(architecture, num_classes=5)
        shapes = {name: list(x.shape) for name, x in model.state_dict().items() if x.is_floating_point()}
        model.load_state_dict(
            {name: torch.tensor(x) for name, x in timm_weights(architecture, shapes).items()}, strict=False
        )
        found = answers(model, scenes(2, ODD_SIZE))
        np.savez_compressed(RECORDED / architecture, shapes=json.dumps(shapes), **found)
    for name, source in NAMES.items():
        if source.startswith("timm/"):
            model = timm.create_model(f"hf-hub:{source}", pretrained=True)
            np.savez_compressed(RECORDED / f"real-{name}", **answers(model, scenes(1, (224, 224))))
    resize, crop = timm.data.create_transform(
        (3, 48, 48), interpolation="bicubic", crop_pct=0.875
    ).transforms[:2]
    sizes = [(90, 131), (131, 90), (40, 40)]
    cropped = [np.asarray(crop(resize(Image.fromarray(scenes(1, size)[0])))) for size in sizes]
    np.savez_compressed(RECORDED / "cropped", sizes=sizes, pixels=cropped)


def pooled(model, tokenizer, texts, steps):
    batch = tokenizer(texts, padding=True, truncation=True, max_length=steps, return_tensors="pt")
    values, present = (
        model.eval()(batch["input_ids"], batch["attention_mask"])[0],
        batch["attention_mask"][..., None],
    )
    largest = values.masked_fill(present == 0, -1e9).amax(1)
    return {"mean": (values * present).sum(1) / present.sum(1), "cls": values[:, 0], "max": largest}


def encoders():
    own = tokenizers.Tokenizer.from_str(json.dumps(tokenizer_json()))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=own, pad_token="[PAD]")
    for kind, settings in ENCODERS.items():
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **settings))
        shapes = {name: list(x.shape) for name, x in model.state_dict().items()}
        model.load_state_dict({name: torch.tensor(x) for name, x in seeded(shapes, 3).items()})
        found = pooled(model, tokenizer, TEXTS, 18 if kind == "roberta" else 20)
        np.savez_compressed(RECORDED / kind, shapes=json.dumps(shapes), **found)
    for name, steps, unit in (("minilm", 256, True), ("minilm-multilingual", 128, False)):
        model = transformers.AutoModel.from_pretrained(NAMES[name])
        mean = pooled(model, transformers.AutoTokenizer.from_pretrained(NAMES[name]), REAL_TEXTS, steps)[
            "mean"
        ]
        np.savez_compressed(
            RECORDED / f"real-{name}", features=torch.nn.functional.normalize(mean) if unit else mean
        )


if __name__ == "__main__":
    RECORDED.mkdir(exist_ok=True)
    with torch.no_grad():
        pictures()
        encoders()
