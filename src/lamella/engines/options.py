"""How an engine is to run. Importing this does not import JAX."""

from typing import Literal

import msgspec

from lamella.nn.settings import Count, checked

Precision = Literal["float32", "tf32", "bfloat16"]


class Native(msgspec.Struct, frozen=True):
    """The native engine with products in another precision. Users say `precision=`."""

    precision: Literal["bfloat16"]


class Jax(msgspec.Struct, frozen=True):
    """The JAX engine's options, given as `engine=`; "jax" is short for `Jax()`.

    Args:
        devices: How many devices share each batch, or "all". After `join_processes`, "all" spans the processes.
        precision: That of matrix products and convolutions: "float32", "tf32" or "bfloat16". Weights, sums and
            updates are float32 in each case.
    """

    devices: int | Literal["all"] = 1
    precision: Precision = "float32"

    def __post_init__(self) -> None:
        if self.devices != "all":
            checked(self.devices, Count, 'The number of devices, unless it is "all",')
        checked(self.precision, Precision, "precision")
