"""The shape of each input, which DL4J does not save: read off the first layers, or worked out backwards."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from lamella.errors import ModelFileError, SpecError, unknown
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.readers.images import borders, window
from lamella.formats.dl4j.readers.preprocessors import stated_image
from lamella.formats.dl4j.readers.volumes import stated_volume
from lamella.formats.dl4j.topology import Topology, Vertex, innermost
from lamella.nn.settings import ExampleShape, checked

OpenShape = tuple[int | None, ...]

_WINDOWS = ("ConvolutionLayer", "SeparableConvolution2D", "DepthwiseConvolution2D", "SubsamplingLayer")
_FLATTENS = ("CnnToFeedForwardPreProcessor", "TensorFlowCnnToFeedForwardPreProcessor", "CnnToRnnPreProcessor")
_WINDOWS_3D = ("Convolution3D", "Subsampling3DLayer")
_DENSE = (
    "DenseLayer",
    "OutputLayer",
    "CenterLossOutputLayer",
    "AutoEncoder",
    "RBM",
    "VariationalAutoencoder",
    "OCNNOutputLayer",
)
_EMBEDDINGS = ("EmbeddingLayer", "EmbeddingSequenceLayer")

# What a class takes, where that is one thing: 1 a row of features, 2 a sequence, 3 an image, 4 a volume.
_RANKS = {
    **dict.fromkeys((*_DENSE, "EmbeddingLayer", "ElementWiseMultiplicationLayer", "RepeatVector"), 1),
    **dict.fromkeys(
        (
            "LSTM", "GravesLSTM", "GravesBidirectionalLSTM", "SimpleRnn", "RnnOutputLayer", "RnnLossLayer",
            "Convolution1DLayer", "Subsampling1DLayer", "ZeroPadding1DLayer", "Cropping1D", "Upsampling1D",
            "EmbeddingSequenceLayer", "RnnToFeedForwardPreProcessor", "FeedForwardToRnnPreProcessor",
            "LastTimeStepVertex", "ReverseTimeSeriesVertex", "TimeDistributed", "LocallyConnected1D",
            "SelfAttentionLayer", "LearnedSelfAttentionLayer", "RecurrentAttentionLayer", "AttentionVertex",
        ),
        2,
    ),
    **dict.fromkeys(
        (
            *_WINDOWS, *_FLATTENS, "Deconvolution2D", "ZeroPaddingLayer", "Cropping2D", "Upsampling2D",
            "LocalResponseNormalization", "SpaceToDepthLayer", "FeedForwardToCnnPreProcessor", "LocallyConnected2D",
        ),
        3,
    ),
    **dict.fromkeys(
        (
            *_WINDOWS_3D, "ZeroPadding3DLayer", "Cropping3D", "Upsampling3D", "RnnToCnnPreProcessor",
            "Cnn3DToFeedForwardPreProcessor", "FeedForwardToCnn3DPreProcessor",
        ),
        4,
    ),
}  # fmt: skip

# Past these the number of features or channels is no longer the input's, and past the second nor is the size.
_KERAS = ("ReshapePreprocessor", "PermutePreprocessor")
_RESHAPES = ("GlobalPoolingLayer", "ReshapeVertex", "L2Vertex", "DuplicateToTimeSeriesVertex", *_KERAS)
_CHANGES_WIDTH = (
    "MergeVertex", "SubsetVertex", "SpaceToDepthLayer", "AttentionVertex", "Cnn3DToFeedForwardPreProcessor",
    "RnnToCnnPreProcessor", *_FLATTENS, *_RESHAPES[1:],
)  # fmt: skip
# The layers that state their number of steps, with its key; and those that change it.
_STEPS = {"LocallyConnected1D": "inputSize", "RecurrentAttentionLayer": "timeSteps"}
_CHANGES_STEPS = (
    "Convolution1DLayer", "Subsampling1DLayer", "ZeroPadding1DLayer", "Cropping1D", "Upsampling1D",
    "LocallyConnected1D", "LearnedSelfAttentionLayer", "AttentionVertex", "RepeatVector",
)  # fmt: skip


@dataclass(frozen=True)
class Inlet:
    """An input in Lamella's layout. A sequence's first size is its steps, or None if the user has not said."""

    shape: OpenShape
    sequence: bool = False
    notice: str | None = None


def inlets(topology: Topology, given: Any, side: int | None = None) -> dict[str, Inlet]:
    """Each input's shape. `given` is the user's: one shape, or a dict by input name.

    An image whose size nothing shows is refused, unless there is a `side` to stand in for it.
    """
    if not isinstance(given, Mapping):
        if given is not None and len(topology.inputs) > 1:
            raise SpecError(f"input_shape must be a dict, with keys among {list(topology.inputs)}.")
        given = {topology.inputs[0]: given}
    for name in given.keys() - set(topology.inputs):
        raise SpecError(unknown("input", name, topology.inputs))
    return {
        name: _inlet(topology, name, checked(given.get(name), ExampleShape, "input_shape"), side)
        for name in topology.inputs
    }


def _inlet(topology: Topology, name: str, given: OpenShape | None, side: int | None) -> Inlet:
    paths = list(_paths(topology, name))
    rank = next((_RANKS[path[-1].kind] for path in paths if _first_to_have_a_rank(path)), None)
    codes = any(len(path) <= 2 and path[-1].kind in _EMBEDDINGS for path in paths)
    width = 1 if codes else next((path[-1].get("nIn", int) for path in paths if _states_width(path)), None)
    image = next((_expected(path[-1]) for path in paths if _states_image(path)), None)
    steps = next(filter(None, map(_stated_steps, paths)), None)
    if rank == 4 or len(given or ()) == 4:
        return _volume(paths, given, width, image)
    if given:
        return _stated(given, rank, width, image, codes)
    if image:
        return Inlet(image)
    if paths and paths[0][0].kind == "ReshapePreprocessor" and len(row := _reshaped_from(paths[0][0])) == 1:
        return Inlet(row)
    if codes and rank == 2:
        return Inlet((steps,), sequence=True)
    if width and rank != 3 and (rank or not any(path[-1].kind in _RESHAPES for path in paths)):
        return Inlet((steps, width), sequence=True) if rank == 2 else Inlet((width,))
    if width and (found := next(filter(None, (_worked_back(path, width) for path in paths)), None)):
        return found
    if width and side and rank == 3:
        return Inlet((side, side, width))
    form = {1: "(features,)", 2: "(time, features)", 3: f"(height, width, {width or 'channels'})"}.get(
        rank or 0, "one example's"
    )
    which = f"its input {name!r}" if len(topology.inputs) > 1 else "its input"
    raise ModelFileError(f"It does not say the shape of {which}. Give input_shape (--input-shape): {form}.")


def _volume(
    paths: list[list[Conf]], given: OpenShape | None, width: int | None, stated: OpenShape | None
) -> Inlet:
    """A volume, or a clip of frames. Lamella has either as a sequence."""
    if given:
        if len(given) != 4 or None in given[1:] or (stated and given[1:] != stated[1:]):
            expected = (
                f"(time, {', '.join(map(str, stated[1:]))})" if stated else "(depth, height, width, channels)"
            )
            raise SpecError(f"input_shape is {given}, but the model takes {expected}, channels last.")
        return Inlet(given, True)
    if stated:
        return Inlet(stated, True)
    if width and (found := next(filter(None, (_worked_back(path, width, 3) for path in paths)), None)):
        return replace(found, sequence=True)
    raise ModelFileError(
        "It does not say the shape of its volumes. Give input_shape (--input-shape): "
        f"(depth, height, width, {width or 'channels'})."
    )


def _expected(step: Conf) -> OpenShape | None:
    """The image, volume or clip that a step says it is given."""
    if step.kind == "LocallyConnected2D":
        return (*step.sizes("inputSize", 2), step.get("nIn", int))
    if step.kind == "RnnToCnnPreProcessor":
        return (frame := stated_image(step)) and (None, *frame)
    return stated_volume(step) or stated_image(step)


def _stated_steps(path: list[Conf]) -> int | None:
    if path[-1].kind not in _STEPS or any(step.kind in _CHANGES_STEPS for step in path[:-1]):
        return None
    return max(int(path[-1].get(_STEPS[path[-1].kind], int, 0)), 0) or None


def _reshaped_from(step: Conf) -> OpenShape:
    shape: OpenShape = step.get("inputShape", tuple[int, ...])
    return shape[step.get("hasMiniBatchDimension", bool, False) :]


def _stated(
    given: OpenShape, rank: int | None, width: int | None, image: OpenShape | None, codes: bool
) -> Inlet:
    if len(given) > 3 or None in given[1:] or (given[0] is None and rank not in (2, None)):
        raise SpecError(
            f"input_shape {given} is none of (features,), (time, features) and (height, width, channels)."
        )
    if rank == 2 or (rank is None and len(given) == 2):
        return Inlet(
            given if len(given) > 1 or codes else (given[0], 1) if width == 1 else (None, *given), True
        )
    if image and len(given) == 1 and given[0] == math.prod(size or 0 for size in image):
        return Inlet(image)
    shape = (*given, (rank == 3 and width) or 1) if len(given) == 2 else given
    if image not in (None, shape) or (rank == 3 and width not in (None, shape[-1])):
        expected = image or f"(height, width, {width})"
        raise SpecError(
            f"input_shape is {given}, but the model takes images of shape {expected}, channels last."
        )
    return Inlet(shape)


def _paths(topology: Topology, name: str) -> Iterator[list[Conf]]:
    """For each step that depends on an input, in order, one run of steps from the input to it."""
    reached: dict[str, list[Conf]] = {name: []}
    for vertex in topology.vertices:
        path = next((reached[source] for source in _carrying(vertex) if source in reached), None)
        if path is None:
            continue
        for step in vertex.steps:
            with vertex.blamed():
                path = [*path, *[step] * (step.kind == "TimeDistributed"), innermost(step)]
            yield from [path[:-1], path] if step.kind == "TimeDistributed" else [path]
        if not any(step.kind in (*_DENSE, *_RESHAPES) for step in path[-3:]):
            reached[vertex.name] = path


def _carrying(vertex: Vertex) -> tuple[str, ...]:
    return vertex.sources[:1] if vertex.steps[-1].kind == "DuplicateToTimeSeriesVertex" else vertex.sources


def _is_sized(step: Conf) -> bool:
    weighted = step.kind in _RANKS and not step.kind.endswith("LossLayer")
    return (weighted or step.kind == "BatchNormalization") and step.get("nIn", int, 0) > 0


def _first_to_have_a_rank(path: list[Conf]) -> bool:
    return path[-1].kind in _RANKS and not any(step.kind in (*_RANKS, *_KERAS) for step in path[:-1])


def _states_width(path: list[Conf]) -> bool:
    return _is_sized(path[-1]) and not any(
        _is_sized(step) or step.kind in _CHANGES_WIDTH for step in path[:-1]
    )


def _states_image(path: list[Conf]) -> bool:
    unchanged = not any(step.kind in _CHANGES_WIDTH for step in path[:-1])
    return unchanged and _first_to_have_a_rank(path) and _expected(path[-1]) is not None


def _worked_back(path: list[Conf], channels: int, axes: int = 2) -> Inlet | None:
    """The image or volume that gives the size which the path's last step expects. Strides can leave several."""
    *earlier, last = path
    if any(step.kind in _KERAS for step in earlier):
        return None
    states = (*_FLATTENS, "LocallyConnected2D") if axes == 2 else ("Cnn3DToFeedForwardPreProcessor",)
    if last.kind in states and (stated := _expected(last)):
        sides, square = [size or 0 for size in stated[:axes]], False
    elif (
        axes == 2
        and last.kind in _DENSE
        and not any(step.kind in (*_FLATTENS, *_CHANGES_WIDTH) for step in earlier)
    ):
        depth = next((step.get("nOut", int) for step in reversed(earlier) if _is_sized(step)), channels)
        sides, square = [math.isqrt(max(last.get("nIn", int), 0) // max(depth, 1))] * 2, True
    else:
        return None
    ranges = []
    for axis, side in enumerate(sides):
        least, exact, most = side, side, side
        for step in reversed(earlier):
            least, exact, most = (
                _before(step, axis, least)[0],
                _before(step, axis, exact)[1],
                _before(step, axis, most)[2],
            )
        ranges.append((least, exact, most))
    shape = (*(exact for _, exact, _ in ranges), channels)
    if min(shape) < 1:
        return None
    if not square and all(least == most for least, _, most in ranges):
        return Inlet(shape)
    notice = (
        f"It does not say its {'images' if axes == 2 else 'volumes'}' size, which is taken to be "
        f"{' by '.join(map(str, shape[:-1]))}. "
        "For another, give input_shape."
    )
    return Inlet(shape, notice=notice)


def _before(step: Conf, axis: int, side: int) -> tuple[int, int, int]:
    """The sides that a step turns into `side`: the least, the one that leaves no remainder, and the most."""
    if step.kind in (*_WINDOWS, *_WINDOWS_3D, "Deconvolution2D"):
        geometry = window(step, 3 if step.kind in _WINDOWS_3D else 2)
        stride, padding = geometry["stride"][axis], geometry["padding"]
        reach = (geometry["kernel"][axis] - 1) * geometry["dilation"][axis] + 1
        reach -= 0 if isinstance(padding, str) else 2 * padding[axis]
        if step.kind == "Deconvolution2D":
            side = side // stride if padding == "same" else (side - reach) // stride + 1
        elif padding == "same":
            return (side - 1) * stride + 1, side * stride, side * stride
        else:
            side = (side - 1) * stride + reach
            return side, side, side + (stride - 1) * (step.get("convolutionMode", str, "") != "Strict")
    elif step.kind in ("ZeroPaddingLayer", "Cropping2D", "ZeroPadding3DLayer", "Cropping3D"):
        side += sum(borders(step)[2 * axis : 2 * axis + 2]) * (1 if "Cropping" in step.kind else -1)
    elif step.kind in ("Upsampling2D", "Upsampling3D"):
        side //= step.sizes("size", axis + 1)[axis]
    elif step.kind == "SpaceToDepthLayer":
        side *= step.sizes("blockSize", 1)[0]
    elif step.kind == "PoolHelperVertex":
        side += 1
    return side, side, side
