"""DL4J's saved normalisers, as Lamella's scalings."""

import struct
from collections.abc import Sequence

import numpy as np

from lamella.errors import ModelFileError
from lamella.formats.dl4j.arrays import Stream, array_bytes, text_bytes
from lamella.formats.importing.describing import Normalizer
from lamella.nn.encoding import Scaling

# DL4J divides by nothing smaller.
_LEAST_SPREAD = 1e-5
_VGG_MEANS = (103.939, 116.779, 123.68)


def read_normalizer(data: bytes, name: str) -> Normalizer:
    """From what NormalizerSerializer writes."""
    stream = Stream(data, name)
    if not data.startswith(text_bytes("NORMALIZER")):
        raise ModelFileError(
            f"{name} is not a normaliser as DL4J 0.8 and later save one. State the scale instead."
        )
    _, _, kind = stream.text(), stream.number("i"), stream.text()
    if kind == "IMAGE_VGG16":
        return Normalizer([Scaling.of(_VGG_MEANS, 1, 0)])
    if kind == "IMAGE_MIN_MAX":
        low, high, largest = (stream.number("d") for _ in range(3))
        return Normalizer([_scaling(name, [0.0], [largest], low, high)])
    if kind.removeprefix("MULTI_") not in ("STANDARDIZE", "MIN_MAX"):
        called = stream.text() if kind == "CUSTOM" else kind
        raise ModelFileError(
            f"Lamella has no counterpart of the normaliser {called[:200]}. "
            "Give scale=1 and normalise the input yourself."
        )
    labelled = stream.number("?")
    inputs, outputs = (stream.number("i"), stream.number("i")) if kind.startswith("MULTI") else (1, 1)
    low, high = (stream.number("d"), stream.number("d")) if kind.endswith("MIN_MAX") else (0.0, 1.0)
    scalings = []
    for _ in range(max(inputs, 0) + max(outputs, 0) * labelled):
        with np.errstate(all="ignore"):
            start, second = (stream.array().ravel().astype(np.float64) for _ in range(2))
            if start.shape != second.shape or not start.size:
                raise ModelFileError(f"{name} is damaged: its statistics differ in length.")
            scalings.append(
                _scaling(name, start, second - start if kind.endswith("MIN_MAX") else second, low, high)
            )
    return Normalizer(scalings[:inputs], scalings[inputs:])


def _scaling(
    name: str,
    start: Sequence[float] | np.ndarray,
    spread: Sequence[float] | np.ndarray,
    low: float,
    high: float,
) -> Scaling:
    if not all(np.all(np.abs(part) < 3.41e38) for part in (start, spread, low, high)):
        raise ModelFileError(f"{name} holds numbers that are not finite.")
    return Scaling.of(start, (high - low) / np.maximum(spread, _LEAST_SPREAD), low)


def normalizer_bytes(normalizer: Normalizer, pixels: bool, several: bool) -> bytes:
    """As NormalizerSerializer writes it. `pixels`: the one input is an image; `several`: for a MultiDataSet."""
    header = text_bytes("NORMALIZER") + struct.pack(">i", 1)
    first, labelled = normalizer.inputs[0], bool(normalizer.outputs)
    uniform = len({*zip(first.shift, first.scale, first.offset, strict=True)}) == 1
    if pixels and uniform and first.scale[0] > 0 and not (several or labelled):
        low = first.offset[0] - first.shift[0] * first.scale[0]
        return (
            header + text_bytes("IMAGE_MIN_MAX") + struct.pack(">ddd", low, low + 255 * first.scale[0], 255)
        )
    counts = struct.pack(">ii", len(normalizer.inputs), len(normalizer.outputs) or -1) * several
    arrays = [
        array
        for scaling in (*normalizer.inputs, *normalizer.outputs)
        for array in _mean_and_deviation(scaling)
    ]
    kind = text_bytes("MULTI_" * several + "STANDARDIZE")
    return (
        header
        + kind
        + struct.pack(">?", labelled)
        + counts
        + b"".join(array_bytes(array[None]) for array in arrays)
    )


def _mean_and_deviation(scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
    shift, scale, offset = np.array([scaling.shift, scaling.scale, scaling.offset])
    if (scale < 0).any() or (scale * _LEAST_SPREAD > 1 + 1e-6).any():
        raise ModelFileError(
            f"DL4J's normalisers multiply by at most {1 / _LEAST_SPREAD:,.0f}, and never by less than 0."
        )
    # A column that Lamella scales to 0 gets a deviation so large that it comes to the same.
    deviation = 1 / np.maximum(scale, 1e-30)
    return shift - offset * deviation, deviation
