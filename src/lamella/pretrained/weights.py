"""A model's safetensors, and the layers that take them up."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, deserialize

from lamella.errors import ModelFileError
from lamella.nn.layers import BatchNorm, Conv2D, Dense, DepthwiseConv2D, Layer
from lamella.nn.record import Arrays
from lamella.pretrained.repository import Repository

WEIGHTS = "model.safetensors"

_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def read_weights(repository: Repository) -> Arrays:
    """The arrays of real numbers, by PyTorch's names. Those of whole numbers are counters and positions."""
    if repository.find(WEIGHTS) is None:
        raise ModelFileError(
            f"It has no {WEIGHTS}. Weights in .bin or .pth files are never read, since such a file can run "
            "code: save them as safetensors."
        )
    try:
        tensors = deserialize(repository.read(WEIGHTS))  # type: ignore[no-untyped-call]
    except SafetensorError as error:
        raise ModelFileError(f"Its {WEIGHTS} is damaged or cut short ({error}). Fetch it again.") from error
    return {name: _as_floats(tensor) for name, tensor in tensors if tensor["dtype"] in _FLOATS}


def _as_floats(tensor: dict[str, Any]) -> NDArray[np.float32]:
    array = np.frombuffer(tensor["data"], _FLOATS[tensor["dtype"]]).reshape(tensor["shape"])
    if tensor["dtype"] == "BF16":  # The upper half of a float32.
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float32, copy=False)


class Stack:
    """Layers and their parameters, gathered from PyTorch's weights. Sizes come from the weights' shapes.

    A layer is named for its module, with underscores for dots. A method that adds one returns its name.
    """

    def __init__(self, weights: Arrays) -> None:
        self.unused = dict(weights)
        self.layers: list[Layer] = []
        self.params: Arrays = {}

    @property
    def last(self) -> str:
        """The name of the latest layer."""
        return str(self.layers[-1].name)

    def has(self, module: str) -> bool:
        """Whether a module, or one inside it, has weights that no layer has taken."""
        return any(name.startswith(f"{module}.") for name in self.unused)

    def numbered(self, module: str) -> Iterable[tuple[int, str]]:
        """The modules in a list of them, with their positions."""
        position = 0
        while self.has(f"{module}.{position}"):
            yield position, f"{module}.{position}"
            position += 1

    def take(self, name: str, *axes: int) -> NDArray[np.float32]:
        """An array that has one of these numbers of axes."""
        if name not in self.unused:
            raise ModelFileError(f"Its weights lack {name}.")
        if (array := self.unused.pop(name)).ndim not in axes or not array.size:
            raise ModelFileError(f"Its weight {name} has the unexpected shape {array.shape}.")
        return array

    def add(self, module: str, layer: Layer, params: Arrays | None = None) -> str:
        """Any layer, with its parameters in Lamella's layouts."""
        name = module.replace(".", "_")
        self.layers.append(layer.replace(name=name))
        self.params |= {f"{name}.{own}": array for own, array in (params or {}).items()}
        return name

    def linear(self, module: str) -> Arrays:
        """The weight (in, out) and the bias of a Linear, or of a 1×1 convolution on one pixel."""
        weight = self.take(f"{module}.weight", 2, 4)
        return {"weight": weight.reshape(len(weight), -1).T, "bias": self.take(f"{module}.bias", 1)}

    def dense(self, module: str, activation: str) -> str:
        """A `linear` module as a layer."""
        params = self.linear(module)
        return self.add(module, Dense(len(params["bias"]), activation), params)

    def convolution(self, module: str, stride: int = 1, source: str | None = None) -> str:
        """Without a bias, and padded by half its kernel on every side."""
        weight = self.take(f"{module}.weight", 4)
        filters, _, size, _ = weight.shape
        layer = Conv2D(filters, size, stride, size // 2, activation="identity", bias=False, inputs=source)
        return self.add(module, layer, {"weight": weight.transpose(2, 3, 1, 0)})

    def depthwise(self, module: str, stride: int) -> str:
        """As `convolution`, on each channel by itself."""
        weight = self.take(f"{module}.weight", 4)
        size = weight.shape[2]
        layer = DepthwiseConv2D(size, stride, size // 2, activation="identity", bias=False)
        return self.add(module, layer, {"weight": weight.transpose(2, 3, 0, 1)})

    def batch_norm(self, module: str, activation: str = "identity") -> str:
        """With its running statistics."""
        names = {"gamma": "weight", "beta": "bias", "mean": "running_mean", "variance": "running_var"}
        params = {ours: self.take(f"{module}.{theirs}", 1) for ours, theirs in names.items()}
        return self.add(module, BatchNorm(activation=activation), params)

    def check_all_used(self) -> None:
        """A weight without a place means another architecture, whose answers these layers would not give."""
        for name in sorted(self.unused)[:1]:
            raise ModelFileError(f"Its weight {name} has no place in the architecture that it names.")
