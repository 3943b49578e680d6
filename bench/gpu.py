"""On a GPU: run the tests of engine agreement, then time the JAX engine beside PyTorch, eager and in CUDA graphs."""

import argparse
import statistics
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import torch

import lamella as lm
from bench.runners import native, pytorch
from bench.workloads import WORKLOADS
from lamella.engines.jax import runtime

AGREEMENT = [
    "tests/engines/test_agreement.py",
    "tests/training/test_recorded_runs.py",
    "tests/scaling/test_device.py",
]


class Lamella(native.Runner):
    def __init__(self, job):
        super().__init__(job)
        self.net = lm.Network.from_spec(job.spec, engine="jax")


class Eager(pytorch.Runner):
    """The data and the order of its rows are on the device."""

    def __init__(self, job, device):
        if job.rates is not None:
            raise ValueError("These runners take a constant learning rate, which a CUDA graph needs.")
        # Only here: a default device would send every later call of PyTorch's through Python once more.
        with torch.device(device):
            super().__init__(job)

    def step(self, rows):
        self.loss(self.x.index_select(0, rows), self.y.index_select(0, rows)).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def train(self, order):
        for rows in torch.from_numpy(order).to(self.x.device):
            self.step(rows)
        self.y[0].item()  # Waits for the device.

    def forward(self, x):
        return self.answer(x.to(self.x.device)).cpu().numpy()


class Graphed(Eager):
    """One whole step, captured once and replayed."""

    def __init__(self, job, device):
        super().__init__(job, device)
        for group in self.optimizer.param_groups:
            group["capturable"] = True
        self.rows, self.graph, side = (
            torch.arange(job.batch, device=device),
            torch.cuda.CUDAGraph(),
            torch.cuda.Stream(),
        )
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                super().step(self.rows)
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(self.graph):
            super().step(self.rows)
        with torch.no_grad():  # Undo the warm-up, in the memory that the graph has captured.
            for name, array in job.params.items():
                self.tensors[name].copy_(self._tensor(name, array))
            for state in self.optimizer.state.values():
                for tensor in state.values():
                    tensor.zero_()

    def step(self, rows):
        self.rows.copy_(rows)
        self.graph.replay()


def measure(runner, job, rounds):
    """The median microseconds for a step, and some outputs after the first epoch."""
    order = job.order(0)
    runner.train(order[: len(order) // job.epochs])
    outputs, seconds = runner.output(job.x[:64]), []
    for _ in range(rounds + 1):
        began = time.perf_counter()
        runner.train(order)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds[1:]) / job.count * 1e6, outputs


def main():
    parser = argparse.ArgumentParser("python -m bench.gpu", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=["mlp", "lenet", "table"], default=["mlp", "lenet", "table"]
    )
    parser.add_argument("--rounds", type=int, default=5, help="timed rounds (5)")
    parser.add_argument("--epochs", type=int, default=10, help="in a round (10)")
    parser.add_argument(
        "--cpu", action="store_true", help="try the script itself, without tests or CUDA graphs"
    )
    options = parser.parse_args()
    runtime.configure()
    (device,) = runtime.chosen_devices(1)
    if not options.cpu:
        if device.platform != "gpu" or not torch.cuda.is_available():
            sys.exit("JAX and PyTorch must both see a GPU. Install the cuda extra, and PyTorch for CUDA.")
        if subprocess.run([sys.executable, "-m", "pytest", *AGREEMENT], check=False).returncode:
            sys.exit("The engines disagree on this GPU, so nothing was timed.")
        torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    peers = {"PyTorch eager": Eager} | ({} if options.cpu else {"PyTorch, CUDA graphs": Graphed})
    print(
        f"{device.device_kind}, float32. Microseconds for a step, and in brackets the multiple of Lamella's.\n"
    )
    print(f"| Workload | Lamella | {' | '.join(peers)} | Largest difference in outputs after an epoch |")
    print("| --- " * (3 + len(peers)) + "|")
    for name in options.only:
        job = replace(WORKLOADS[name].job(), epochs=options.epochs)
        own, expected = measure(Lamella(job), job, options.rounds)
        others = [
            measure(peer(job, "cpu" if options.cpu else "cuda"), job, options.rounds)
            for peer in peers.values()
        ]
        cells = " | ".join(f"{step:,.0f} ({step / own:.2f})" for step, _ in others)
        difference = max(np.abs(outputs - expected).max() for _, outputs in others)
        print(f"| {WORKLOADS[name].title} | {own:,.0f} | {cells} | {difference:.1e} |", flush=True)


if __name__ == "__main__":
    main()
