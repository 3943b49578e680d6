"""The short names of pretrained networks, and what they stand for on the Hugging Face Hub."""

NAMES = {
    "mobilenet": "timm/mobilenetv3_large_100.ra_in1k",
    "mobilenet-small": "timm/mobilenetv3_small_100.lamb_in1k",
    "efficientnet": "timm/efficientnet_b0.ra_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "minilm-multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}

# As `_folded` gives them.
_ALSO_CALLED = {
    "mobilenet": ("mobilenetlarge", "mobilenetv3", "mobilenetv3large", "mobilenetv3large100"),
    "mobilenet-small": ("mobilenetv3small", "mobilenetv3small100"),
    "efficientnet": ("efficientnetb0",),
    "minilm": ("allminilml6v2",),
    "minilm-multilingual": ("multilingualminilm", "paraphrasemultilingualminilml12v2"),
}


def hub_name(short: str) -> str | None:
    """What a short name stands for, whatever its case, hyphens and underscores."""
    for name, meant in NAMES.items():
        if _folded(short) in (_folded(name), *_ALSO_CALLED.get(name, ())):
            return meant
    return None


def _folded(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
