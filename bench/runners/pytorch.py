"""PyTorch: fused optimisers, no data loader, and no modules between the loop and the kernels."""

import functools

import numpy as np
import torch
from torch.nn import functional

from bench.runners import Base, candidate_third, channels_first_weight

torch.set_flush_denormal(True)


class Runner(Base):
    def __init__(self, job, channels_last=False, compiled=False, sparse=False, autocast=False):
        self.channels_last, self.sparse, self.autocast = channels_last, sparse, autocast
        super().__init__(job)
        self.y = torch.tensor(job.y) if job.trains else None
        self.tensors = {name: self._tensor(name, array) for name, array in job.params.items()}
        self.restart(job.params, None)
        learning, answering = self._network(True), self._network(False)
        cross_entropy = functools.partial(functional.cross_entropy, label_smoothing=job.smoothing)
        loss = functional.mse_loss if job.loss == "mse" else cross_entropy
        self.loss = lambda x, y: loss(learning(x), y)
        self.answer = answering if job.loss == "mse" else lambda x: answering(x).softmax(-1)
        if autocast:
            in_bfloat16 = torch.autocast("cpu", torch.bfloat16)
            self.loss, answer = in_bfloat16(self.loss), in_bfloat16(self.answer)
            self.answer = lambda x: answer(x).float()
        if compiled:
            torch.compiler.reset()
            if job.trains:
                self.loss = torch.compile(self.loss, dynamic=False, fullgraph=True)
            else:
                self.answer = torch.compile(
                    self.answer, dynamic=False, fullgraph=True, options={"freezing": True}
                )

    def convert(self, x):
        return self._laid_out(x.transpose(0, 3, 1, 2) if x.ndim == 4 else x)

    def restart(self, params, seed):
        with torch.no_grad():
            for name, array in params.items():
                self.tensors[name].copy_(self._tensor(name, array))
        if not self.job.trains:
            return
        trained = {name: tensor for name, tensor in self.tensors.items() if tensor.requires_grad}
        tables = [
            trained.pop(f"{step.name}.weight")
            for step in self.job.steps
            if self.sparse and step.kind == "embed"
        ]
        weights = [name for name in trained if name.endswith((".weight", ".recurrent"))]
        groups = [
            {"params": [trained[name] for name in weights], "weight_decay": self.job.spec["l2"]},
            {"params": [trained[name] for name in trained if name not in weights]},
        ]
        self.optimizers = [_optimizer(self.job, groups if self.job.spec["l2"] else list(trained.values()))]
        if tables:
            self.optimizers.append(_sparse_optimizer(self.job.updater, tables))

    def train(self, order):
        x, y, optimizers, rates = self.x, self.y, self.optimizers, self.job.rates
        whole = self.job.batch == len(x)
        # Gathering the pixels in the order in which they lie keeps a batch channels last.
        pixels = x.permute(0, 2, 3, 1) if self.channels_last and x.ndim == 4 else None
        for step, rows in enumerate(torch.from_numpy(order)):
            if rates is not None:
                for group in optimizers[0].param_groups:
                    group["lr"] = float(rates[step])
            if whole:
                loss = self.loss(x, y)
            elif pixels is None:
                loss = self.loss(x.index_select(0, rows), y.index_select(0, rows))
            else:
                loss = self.loss(pixels.index_select(0, rows).permute(0, 3, 1, 2), y.index_select(0, rows))
            loss.backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()

    def forward(self, x):
        return self.answer(x).numpy()

    def output(self, x):
        with torch.no_grad():
            return super().output(x)

    def infer(self):
        # Within one autocast, weights are converted once. Inference mode would not keep them.
        with (
            torch.no_grad() if self.autocast else torch.inference_mode(),
            torch.autocast("cpu", enabled=self.autocast),
        ):
            super().infer()

    def _laid_out(self, array):
        last = self.channels_last and array.ndim == 4
        layout = torch.channels_last if last else torch.contiguous_format
        tensor = torch.from_numpy(np.array(array))
        return torch.empty_like(tensor, memory_format=layout).copy_(tensor)

    def _tensor(self, name, array):
        key, _, part = name.partition(".")
        step = next(step for step in self.job.steps if step.name == key)
        if step.kind in ("lstm", "bilstm"):
            array = candidate_third(array)
        elif step.kind == "embed":
            array = array.T
        elif step.kind == "depthwise" and part == "weight":
            array = array.swapaxes(2, 3)
        elif step.kind == "dense" and part == "weight" and not self.channels_last:
            array = channels_first_weight(step, self.job.steps, array)
        tensor = self._laid_out(array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T)
        trained = (self.job.trains or self.autocast) and part not in ("mean", "variance")
        return torch.nn.Parameter(tensor, requires_grad=trained)

    def _network(self, training):
        calls = [(self._function(step, training), step.sources, step.name) for step in self.job.steps]

        def network(x):
            values = {"input": x}
            for function, sources, name in calls:
                x = values[name] = function(*[values[source] for source in sources])
            return x

        return network

    def _function(self, step, training):
        own = step.own(self.tensors)
        layer, weight, bias = step.layer, own.get("weight"), own.get("bias")
        match step.kind:
            case "dense":
                return lambda x: functional.linear(x, weight, bias)
            case "embed":
                return lambda x: functional.embedding(x, weight, sparse=self.sparse)
            case "conv1d":
                return lambda x: functional.conv2d(x.mT.unsqueeze(3), weight, bias).squeeze(3).mT
            case "conv" | "depthwise":
                (top, bottom), (left, right) = step.margins
                groups = step.reads[-1] if step.kind == "depthwise" else 1
                if (top, left) == (bottom, right):
                    return functools.partial(
                        functional.conv2d,
                        weight=weight,
                        bias=bias,
                        stride=layer.stride,
                        padding=(top, left),
                        groups=groups,
                    )
                stride = layer.stride
                return lambda x: functional.conv2d(
                    functional.pad(x, (left, right, top, bottom)), weight, bias, stride, groups=groups
                )
            case "pool":
                return functools.partial(functional.max_pool2d, kernel_size=layer.size)
            case "norm":
                settings = (
                    own["mean"],
                    own["variance"],
                    own["gamma"],
                    own["beta"],
                    training,
                    1 - layer.decay,
                    layer.eps,
                )
                return lambda x: functional.batch_norm(x, *settings)
            case "layer_norm":
                return lambda x: functional.layer_norm(
                    x, step.shape[-1:], own["gamma"], own["beta"], layer.eps
                )
            case "dropout":
                return functools.partial(functional.dropout, p=layer.rate, training=training)
            case "lstm" | "bilstm" | "gru":
                return _recurrent(step, own, training)
            case "mean":
                return functools.partial(torch.mean, dim=(2, 3) if len(step.reads) == 3 else 1)
            case "max":
                return (lambda x: x.max(1).values) if training else lambda x: x.amax(1)
            case "flatten":
                return (
                    (lambda x: x.permute(0, 2, 3, 1).flatten(1))
                    if self.channels_last
                    else lambda x: x.flatten(1)
                )
        return {"add": torch.add, "relu": torch.relu_, "tanh": torch.tanh_, "gelu": functional.gelu}[
            step.kind
        ]


def _recurrent(step, own, training):
    """The calls that nn.LSTM and nn.GRU make. The first runs oneDNN's fused kernel."""
    ways = ["forward.", "backward."] if step.kind == "bilstm" else [""]
    zeros = torch.zeros_like(own[f"{ways[0]}bias"])
    weights = [
        x for way in ways for x in (own[f"{way}weight"], own[f"{way}recurrent"], own[f"{way}bias"], zeros)
    ]
    settings, units = (True, 1, 0.0, training, len(ways) > 1, True), weights[1].shape[1]

    def run(x):
        start = x.new_zeros(len(ways), len(x), units)
        if step.kind == "gru":
            second_bias = functional.pad(own["candidate_bias"], (2 * units, 0))
            every, last = torch.gru(x, start, [*weights[:3], second_bias], *settings)
        else:
            every, last, _ = torch.lstm(x, (start, start), weights, *settings)
        return every if len(step.shape) > 1 else last.transpose(0, 1).flatten(1)

    return run


def _sparse_optimizer(updater, tables):
    if updater.type_name() == "adam":
        return torch.optim.SparseAdam(tables, updater.lr, (updater.beta1, updater.beta2), updater.eps)
    return torch.optim.SGD(tables, updater.lr)


def _optimizer(job, groups):
    updater = job.updater
    lr = updater.lr if job.rates is None else float(job.rates[0])
    if updater.type_name() == "adam":
        return torch.optim.Adam(groups, lr, (updater.beta1, updater.beta2), updater.eps, fused=True)
    momentum = {"sgd": 0.0, "nesterovs": updater.decays[0]}[updater.type_name()]
    return torch.optim.SGD(groups, lr, momentum, nesterov=momentum > 0, fused=True)
