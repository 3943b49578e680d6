"""Export small PyTorch networks with both of its exporters, and record what PyTorch answers.

Run it where torch, onnx and onnxscript are installed: python record_pytorch.py [NAME...]
Each NAME.EXPORTER.onnx holds its own record in the metadata: the inputs and outputs, laid out as Lamella has them.
"""

import base64
import io
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional as F


class Net(nn.Module):
    def __init__(self, forward, **parts):
        super().__init__()
        self.function = forward
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x, other=None):
        return self.function(self, x) if other is None else self.function(self, x, other)


def learned(*shape):
    return nn.Parameter(torch.randn(shape))


def encoder(**settings):
    layer = nn.TransformerEncoderLayer(8, 2, 12, **settings)
    return nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)


def mobile(m, x):
    x = F.hardswish(m.norm(m.stem(x)))
    y = F.relu6(m.depthwise(x))
    y = y * F.hardsigmoid(m.excite(F.adaptive_avg_pool2d(y, 1)))
    y = F.silu(m.grouped(x + y))
    y = y.view(y.size(0), 2, 2, 4, 4).transpose(1, 2).reshape(y.size(0), 4, 4, 4)
    return m.out(F.gelu(m.layer_norm(y.permute(0, 2, 3, 1))).mean((1, 2)))


def unet(m, x):
    y = F.leaky_relu(m.group_norm(m.down(F.pad(x, (1, 1, 1, 1), "reflect"))), 0.2)
    small = F.max_pool2d(y, 3, 2, ceil_mode=True)
    parts = [
        m.up(small),
        F.interpolate(small, scale_factor=2.0),
        F.interpolate(small, (8, 8), mode="bilinear"),
        F.interpolate(small, (8, 8), mode="bilinear", align_corners=True),
        F.avg_pool2d(m.instance_norm(y), 3, 1, 1),
        F.pixel_shuffle(small, 2),
    ]
    return m.out(m.prelu(torch.cat(parts, 1))).softmax(1)


def vit(m, x):
    x = m.patches(x).flatten(2).transpose(1, 2)
    x = torch.cat([m.token.expand(x.shape[0], -1, -1), x], 1) + m.places
    q, k, v = m.qkv(m.norm(x)).reshape(x.shape[0], 5, 3, 2, 4).permute(2, 0, 3, 1, 4).unbind(0)
    x = x + F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(x.shape[0], 5, 8)
    biased = ((q @ k.transpose(-2, -1)) * 0.5 + m.bias).softmax(-1) @ v
    return m.out((x + biased.transpose(1, 2).flatten(2))[:, 0])


def causal(m, x):
    steps = x.shape[1]
    x = m.words(x) + m.places(torch.arange(steps))
    q, k, v = (part.unflatten(-1, (2, 4)).transpose(1, 2) for part in m.qkv(x).split(8, -1))
    x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
    return m.out(F.gelu(x, approximate="tanh"))


def pooled(m, x):
    y = m.gru(x)[0]
    return m.out((m.score(y).softmax(1) * y).sum(1)).sigmoid().squeeze(-1)


def both_ways(m, x):
    _, (h, _) = m.lstm(m.words(x))
    return m.out(torch.cat([h[-2], h[-1]], 1))


def rows(*shape):
    return lambda count: torch.randn(count, *shape)


def codes(steps):
    return lambda count: torch.randint(0, 9, (count, steps))


PICTURE, SEQUENCE = rows(3, 8, 8), rows(6, 8)

# By name: the network, a maker of each input, and what the file leaves free.
NETWORKS = {
    "mlp": lambda: (
        nn.Sequential(
            nn.Linear(5, 7), nn.BatchNorm1d(7), nn.ReLU(), nn.Dropout(), nn.Linear(7, 6), nn.ELU(), nn.Linear(6, 3)
        ),
        [rows(5)], "rows",
    ),
    "lenet": lambda: (
        nn.Sequential(
            nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 3), nn.LogSoftmax(1)
        ),
        [PICTURE], "",
    ),
    "mobile": lambda: (
        Net(
            mobile, stem=nn.Conv2d(3, 4, 3, 2, 1, bias=False), norm=nn.BatchNorm2d(4),
            depthwise=nn.Conv2d(4, 4, 3, 1, 1, groups=4), excite=nn.Conv2d(4, 4, 1),
            grouped=nn.Conv2d(4, 4, 3, padding=1, groups=2), layer_norm=nn.LayerNorm(4), out=nn.Linear(4, 3),
        ),
        [PICTURE], "rows",
    ),
    "unet": lambda: (
        Net(
            unet, down=nn.Conv2d(3, 4, 3), group_norm=nn.GroupNorm(2, 4), up=nn.ConvTranspose2d(4, 2, 3, 2, 1, 1),
            instance_norm=nn.InstanceNorm2d(4, affine=True), prelu=nn.PReLU(19), out=nn.Conv2d(19, 2, 1),
        ),
        [PICTURE], "rows",
    ),
    "vit": lambda: (
        Net(
            vit, patches=nn.Conv2d(3, 8, 4, 4), token=learned(1, 1, 8), places=learned(1, 5, 8),
            norm=nn.LayerNorm(8), qkv=nn.Linear(8, 24), bias=learned(2, 5, 5), out=nn.Linear(8, 3),
        ),
        [PICTURE], "rows",
    ),
    "conv1d": lambda: (
        nn.Sequential(
            nn.Conv1d(3, 4, 3, padding=2, dilation=2), nn.BatchNorm1d(4), nn.Tanh(), nn.MaxPool1d(2),
            nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(4, 2), nn.Softmax(1),
        ),
        [rows(3, 10)], "rows",
    ),
    "lstm": lambda: (
        Net(lambda m, x: m.out(m.lstm(x)[0][:, -1]), lstm=nn.LSTM(8, 4, 2, batch_first=True), out=nn.Linear(4, 1)),
        [SEQUENCE], "",
    ),
    "lstm_both_ways": lambda: (
        Net(
            both_ways, words=nn.Embedding(9, 3), lstm=nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True),
            out=nn.Linear(8, 3),
        ),
        [codes(6)], "rows time",
    ),
    "gru_pooled": lambda: (
        Net(pooled, gru=nn.GRU(8, 4, batch_first=True), score=nn.Linear(4, 1), out=nn.Linear(4, 1)),
        [SEQUENCE], "rows time",
    ),
    "rnn_time_first": lambda: (
        Net(lambda m, x: m.out(m.rnn(x)[0]), rnn=nn.RNN(8, 4, nonlinearity="relu"), out=nn.Linear(4, 2)),
        [lambda count: torch.randn(6, count, 8)], "",
    ),
    "encoder": lambda: (
        Net(lambda m, x: m.out(m.encoder(x).mean(1)), encoder=encoder(batch_first=True), out=nn.Linear(8, 3)),
        [SEQUENCE], "",
    ),
    "encoder_time_first": lambda: (
        encoder(norm_first=True, activation="gelu"), [lambda count: torch.randn(6, count, 8)], "",
    ),
    "encoder_padded": lambda: (
        Net(
            lambda m, x: m.encoder(m.words(x), src_key_padding_mask=x == 0)[:, 0],
            words=nn.Embedding(9, 8), encoder=encoder(batch_first=True),
        ),
        [codes(6)], "rows",
    ),
    "causal": lambda: (
        Net(causal, words=nn.Embedding(9, 8), places=nn.Embedding(20, 8), qkv=nn.Linear(8, 24), out=nn.Linear(8, 9)),
        [codes(6)], "rows time",
    ),
    "two_inputs": lambda: (
        Net(
            lambda m, x, kind: (m.one(torch.cat([F.normalize(x), m.kinds(kind[:, 0])], 1)), m.two(x).tanh()),
            kinds=nn.Embedding(9, 2), one=nn.Linear(7, 2), two=nn.Linear(5, 3),
        ),
        [rows(5), codes(2)], "rows",
    ),
}  # fmt: skip


def stirred(net):
    """With no weight or statistic at its starting value, where a forgotten one would go unseen."""
    for name, array in net.state_dict().items():
        if array.is_floating_point():
            array += 0.3 * (torch.rand_like(array) if "running_var" in name else torch.randn_like(array))
    return net.eval()


def laid_out(name, array):
    array = array.detach().numpy()
    if name.endswith("time_first"):
        return array.swapaxes(0, 1)
    return np.moveaxis(array, 1, -1) if array.ndim == 4 or (name, array.ndim) == ("conv1d", 3) else array


def record(name, dynamo):
    torch.manual_seed(0)
    net, makers, free = NETWORKS[name]()
    net, path = stirred(net), Path(__file__).with_name(f"{name}.{'dynamo' if dynamo else 'script'}.onnx")
    names, axes = ["x", "kind"][: len(makers)], dict(enumerate(free.split()))
    settings = {"dynamic_axes": dict.fromkeys(names, axes)} if free else {}
    if dynamo and free:
        settings = {"dynamic_shapes": [axes] * len(names)}
    # A fixed batch of one example hides where the batch is, and one of two does not.
    example = tuple(make(2 if free or dynamo else 1) for make in makers)
    torch.onnx.export(net, example, path, input_names=names, dynamo=dynamo, external_data=False, **settings)
    inputs = [make(3) for make in makers]
    if "time" in free:
        inputs = [torch.cat([x, x.flip(0)[:, :3]], 1) for x in inputs]
    outputs = net(*inputs)
    arrays = {f"input{at}": x for at, x in enumerate(inputs)}
    arrays |= {f"output{at}": y for at, y in enumerate(outputs if isinstance(outputs, tuple) else [outputs])}
    np.savez_compressed(stored := io.BytesIO(), **{key: laid_out(name, x) for key, x in arrays.items()})
    model = onnx.load(path)
    graph = model.graph
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]  # Stack traces, with this machine's paths.
    onnx.helper.set_model_props(model, {"recorded": base64.b64encode(stored.getvalue()).decode()})
    onnx.save(model, path)


if __name__ == "__main__":
    for name in sys.argv[1:] or NETWORKS:
        for dynamo in (False, True):
            if (name, dynamo) != ("lstm_both_ways", True):  # torch.export cannot leave an LSTM's time free.
                record(name, dynamo)
