"""Networks that PyTorch exported to ONNX, opened and run by Lamella and by ONNX Runtime in interleaved rounds."""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime

import lamella as lm
from bench import markdown
from bench.files import raced

# By name: the title, an example's shape in PyTorch, and the rows of a batch.
NETWORKS = {
    "mlp": ("MLP, 784-256-256-10", (784,), 256),
    "lstm": ("LSTM of 128, 64 steps", (64, 32), 64),
    "resnet18": ("ResNet-18", (3, 224, 224), 4),
    "mobilenet": ("MobileNetV3-large", (3, 224, 224), 8),
    "encoder": ("`nn.TransformerEncoder`, 4 layers of 128, 64 steps", (64, 128), 32),
    "vit": ("ViT, 4 blocks of 192", (3, 224, 224), 4),
}


def export(name, path):
    import torch
    from torch import nn
    from torchvision import models

    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.out = nn.LSTM(32, 128, batch_first=True), nn.Linear(128, 10)

        def forward(self, x):
            return self.out(self.lstm(x)[0][:, -1])

    makers = {
        "mlp": lambda: nn.Sequential(
            nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
        ),
        "lstm": Recurrent,
        "resnet18": models.resnet18,
        "mobilenet": models.mobilenet_v3_large,
        "encoder": lambda: nn.TransformerEncoder(
            nn.TransformerEncoderLayer(128, 4, 512, batch_first=True), 4
        ),
        "vit": lambda: models.VisionTransformer(224, 16, 4, 3, 192, 768),
    }
    _, shape, rows = NETWORKS[name]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(makers[name]().eval(), (torch.zeros(rows, *shape),), path, dynamo=False)


def measured(name, path, options):
    title, shape, rows = NETWORKS[name]
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    x = np.random.default_rng(0).standard_normal((rows, *shape), np.float32)
    last = np.ascontiguousarray(np.moveaxis(x, 1, -1)) if x.ndim == 4 else x
    net, session = lm.load(path, threads=options.threads), onnxruntime.InferenceSession(path, settings)
    feeds = {session.get_inputs()[0].name: x}
    np.testing.assert_allclose(net.output(last), session.run(None, feeds)[0], 1e-3, 1e-4)
    own, peer = raced(options.rounds, 2, lambda: net.output(last), lambda: session.run(None, feeds))
    first = raced(
        1,
        1,
        lambda: lm.load(path, threads=options.threads).output(last),
        lambda: onnxruntime.InferenceSession(path, settings).run(None, feeds),
    )
    return [
        title,
        str(rows),
        *map(markdown.duration, (own, peer)),
        markdown.ratio(peer / own),
        *map(markdown.duration, first),
    ]


def main():
    parser = argparse.ArgumentParser("python -m bench.imports", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--folder", type=Path, help="keep the exports here, and use those that it has")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            if not (path := (options.folder or Path(scratch)) / f"{name}.onnx").exists():
                export(name, path)
            rows.append(measured(name, path, options))
    header = [
        "Network",
        "Rows",
        "Lamella",
        "ONNX Runtime",
        "Ratio",
        "Open and answer",
        "The same in ONNX Runtime",
    ]
    print(markdown.table(header, rows))


if __name__ == "__main__":
    main()
