"""PyTorch with its data on a device: eager, and with the whole step in a CUDA graph."""

import functools

import numpy as np
import torch

from bench.job import RECURRENT
from bench.runners import pytorch


class Eager(pytorch.Runner):
    """Recurrent layers are `torch.nn`'s, whose weights lie as cuDNN wants them."""

    def __init__(self, job, device):
        if job.rates is not None:
            raise ValueError("These runners take a constant learning rate, which a CUDA graph needs.")
        self.device, self._modules = device, {}
        super().__init__(job)
        self.y, (self.optimizer,) = self.y.to(device), self.optimizers

    def step(self, rows):
        self.loss(self.x.index_select(0, rows), self.y.index_select(0, rows)).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def train(self, order):
        for rows in torch.from_numpy(order).to(self.device):
            self.step(rows)
        self.y[0].item()  # Waits for the device.

    def forward(self, x):
        return self.answer(x).cpu().numpy()

    def follow(self, saved):
        """Take a Lamella model's weights and its state of Adam or of momentum, for one step."""
        updater, steps = self.job.updater, saved.progress.step
        with torch.no_grad():
            for name, array in saved.params.items():
                self.tensors[name].copy_(self._tensor(name, array))
                state = self.optimizer.state[self.tensors[name]]
                moments = [self._tensor(name, saved.moments[f"{name}:{kind}"]) for kind in updater.moments]
                if updater.type_name() == "adam":
                    state["step"].fill_(steps)
                    state["exp_avg"].copy_(moments[0])
                    state["exp_avg_sq"].copy_(moments[1])
                else:
                    state["momentum_buffer"].copy_(moments[0] / -updater.lr)
        if updater.type_name() == "adam":
            # PyTorch adds its epsilon after correcting the bias, and Lamella, like DL4J, before.
            for group in self.optimizer.param_groups:
                group["eps"] = updater.eps / float(np.sqrt(1 - updater.beta2 ** (steps + 1)))

    def _laid_out(self, array):
        return super()._laid_out(array).to(self.device)

    def _function(self, step, training):
        if step.kind not in RECURRENT:
            return super()._function(step, training)
        if step.name not in self._modules:
            self._modules[step.name] = self._module(step)
        return functools.partial(_recurrent, self._modules[step.name], len(step.shape) > 1)

    def _module(self, step):
        own, both = step.own(self.tensors), step.kind == "bilstm"
        ways = {"forward.": "_l0", "backward.": "_l0_reverse"} if both else {"": "_l0"}
        kind = torch.nn.GRU if step.kind == "gru" else torch.nn.LSTM
        units = step.shape[-1] // len(ways)
        module = kind(step.reads[-1], units, batch_first=True, bidirectional=both, device=self.device)
        for way, suffix in ways.items():
            for ours, theirs in {"weight": "weight_ih", "recurrent": "weight_hh", "bias": "bias_ih"}.items():
                setattr(module, theirs + suffix, own[way + ours])
            getattr(module, f"bias_hh{suffix}").requires_grad_(False).zero_()
        module.flatten_parameters()
        return module


def _recurrent(module, sequences, x):
    every, last = module(x)
    last = last[0] if isinstance(last, tuple) else last
    return every if sequences else last.transpose(0, 1).flatten(1)


class Graphed(Eager):
    """One whole step, captured once and replayed. A CPU has no graphs, and runs the step itself."""

    def __init__(self, job, device):
        super().__init__(job, device)
        self.rows = torch.arange(job.batch, device=device)
        self.replay = functools.partial(super().step, self.rows)
        if device == "cpu":
            self.replay()
        else:
            for group in self.optimizer.param_groups:
                group["capturable"] = True
            self.replay = _captured(self.replay)
        with torch.no_grad():  # Undo the warm-up, in the memory that the graph has captured.
            for name, array in job.params.items():
                self.tensors[name].copy_(self._tensor(name, array))
            for state in self.optimizer.state.values():
                for tensor in state.values():
                    tensor.zero_()

    def step(self, rows):
        self.rows.copy_(rows)
        self.replay()


def _captured(step):
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        step()
    return graph.replay
