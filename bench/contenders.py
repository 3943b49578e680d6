"""Who takes part, each library in every form that can be its fastest."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bench.job import CONVOLUTIONS, RECURRENT, Job

# Above this much arithmetic in a step, a second thread always pays.
_SMALL_FLOPS = 1e8


@dataclass(frozen=True)
class Contender:
    """`runner` names a module of bench.runners, whose Runner takes `options`."""

    title: str
    runner: str
    enters: Callable[[Job], bool] = lambda job: True
    options: dict = field(default_factory=dict)
    one_core: bool = False
    exact: bool = True
    same_rule: Callable[[Job], bool] = lambda job: True


def _small(job):
    return job.flops < _SMALL_FLOPS


def _scans(job):
    """Inside `scan`, XLA's convolutions on a CPU take over ten times as long as in a jitted step."""
    return job.trains and not CONVOLUTIONS & job.kinds


def _plain_classifier(job):
    return job.loss == "cross_entropy" and job.kinds in ({"dense", "relu"}, {"dense", "tanh"})


_IN_FLOAT32 = {
    "lamella": Contender("Lamella", "native"),
    "torch": Contender("PyTorch", "pytorch"),
    "torch-one": Contender("PyTorch, one thread", "pytorch", _small, one_core=True),
    "torch-channels-last": Contender(
        "PyTorch, channels last", "pytorch", lambda job: CONVOLUTIONS & job.kinds, {"channels_last": True}
    ),
    "torch-sparse": Contender(
        "PyTorch, sparse gradients",
        "pytorch",
        lambda job: job.trains and "embed" in job.kinds,
        {"channels_last": True, "sparse": True},
        # SparseAdam drops the steps in which a row had no gradient, and Lamella makes up for them.
        same_rule=lambda job: job.updater.type_name() == "sgd",
    ),
    "torch-compile": Contender(  # The compiler leaves nn.LSTM to the eager kernel.
        "PyTorch, compiled",
        "pytorch",
        lambda job: not RECURRENT & job.kinds,
        {"channels_last": True, "compiled": True},
    ),
    "jax": Contender("JAX, jit", "xla"),
    "jax-scan": Contender("JAX, scan", "xla", _scans, {"scan": True}),
    "jax-scan-one": Contender(
        "JAX, scan, one thread", "xla", lambda job: _scans(job) and _small(job), {"scan": True}, one_core=True
    ),
    "keras": Contender("Keras", "keras_jax"),
    "sklearn": Contender("scikit-learn", "scikit", _plain_classifier),
    "onnxruntime": Contender("ONNX Runtime", "ort", lambda job: not job.trains),
    "onnxruntime-one": Contender(
        "ONNX Runtime, one thread", "ort", lambda job: not job.trains and _small(job), one_core=True
    ),
}
PEERS = list(_IN_FLOAT32)[1:]
CONTENDERS = _IN_FLOAT32 | {
    "lamella-bfloat16": Contender(
        "Lamella, bfloat16", "native", options={"precision": "bfloat16"}, exact=False
    ),
    "torch-autocast": Contender(
        "PyTorch, autocast", "pytorch", options={"channels_last": True, "autocast": True}, exact=False
    ),
}
