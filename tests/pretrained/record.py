"""Records what timm and transformers answer. Run it with the benchmark's peers installed:

PYTHONPATH=tests .venv-bench/bin/python tests/pretrained/record.py
"""

import json

import numpy as np
import timm
import torch
from PIL import Image
from pretrained_models import MEAN, ODD_SIZE, RECORDED, STD, scenes, timm_weights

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


if __name__ == "__main__":
    RECORDED.mkdir(exist_ok=True)
    with torch.no_grad():
        pictures()
