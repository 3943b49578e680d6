"""Telling from a few of their files whether pictures are photographs, and what shape they have."""

import math
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from lamella.data.images.decode import decode, deep_peak, opaque, upright_size
from lamella.data.images.formats import PICTURES
from lamella.data.sources.files import File
from lamella.data.sources.folder import labelled
from lamella.data.sources.origin import Origin
from lamella.errors import DataError

_SMALLEST_SIDE = 48
_SAMPLE = 16
_SIDE = 48
_LEVELS = 32
_FEWEST_LEVELS = 6
_FEWEST_COLOURS = 24
_LEAST_LIKENESS = 0.5


class Sample(NamedTuple):
    """What is typical of some pictures. `aspect` is the longer side over the shorter."""

    photographs: bool = False
    aspect: float = 1.0


def sampled(origin: Origin, size: tuple[int, int] | None = None) -> Sample:
    """Photographs are not tiny, have many tones, unlike digits and drawings, and are smooth, unlike noise.

    `size` is the one that they are to be read at, if that is settled.
    """
    files, found = labelled(origin, PICTURES)[0].files, []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        for file in files[:: -(-len(files) // _SAMPLE)]:
            with suppress(DataError):  # Reading them all will name it.
                found.append((*sorted(upright_size(file)), *_tones(file)))
    if not found:
        return Sample()
    shorter, longer, levels, colours, likeness = np.median(found, axis=0).tolist()
    many_tones = levels >= _FEWEST_LEVELS or colours >= _FEWEST_COLOURS
    large = min([shorter, *(size or ())]) >= _SMALLEST_SIDE
    return Sample(large and many_tones and likeness >= _LEAST_LIKENESS, longer / shorter)


def _tones(file: File) -> tuple[int, int, float]:
    """Its greys; its colours, which tell a small thing on a plain ground; and its neighbours' correlation."""
    peak = deep_peak(file)
    image = opaque(decode(file, _SIDE, None if peak is None else max(math.ceil(peak), 1), True))
    small = ImageOps.autocontrast(image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST), preserve_tone=True)
    grey, rgb = np.asarray(small.convert("L")), np.asarray(small.convert("RGB")).reshape(-1, 3) // 16
    colours = rgb[np.ptp(rgb, axis=1) > 1] @ np.array([256, 16, 1])
    centred = grey - grey.mean()
    likeness = (centred[:, 1:] * centred[:, :-1]).mean() / max(centred.var(), 1e-9)
    return _making_up_most(grey.ravel() // (256 // _LEVELS)), _making_up_most(colours), float(likeness)


def _making_up_most(values: NDArray[Any]) -> int:
    """How many of the commonest values make up four fifths of all."""
    return int(np.searchsorted(np.cumsum(np.sort(np.bincount(values))[::-1]), 0.8 * len(values))) + 1
