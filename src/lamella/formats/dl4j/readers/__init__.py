"""One function for each of DL4J's layers, vertices and preprocessors, which adds its Lamella counterpart."""

from lamella.errors import ModelFileError
from lamella.formats.dl4j.builder import Builder, Flow
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.readers import (
    attention,
    dense,
    images,
    local,
    preprocessors,
    sequences,
    stacks,
    vertices,
    volumes,
)
from lamella.formats.dl4j.readers.registry import MERGES, READERS, read, refusal

__all__ = [
    "attention",
    "dense",
    "images",
    "local",
    "preprocessors",
    "read_step",
    "refusal",
    "sequences",
    "stacks",
    "vertices",
    "volumes",
]


def read_step(net: Builder, conf: Conf, flows: list[Flow]) -> Flow:
    """Add a preprocessor, layer or vertex that reads `flows`."""
    if conf.kind in MERGES:
        return MERGES[conf.kind](net, conf, flows)
    if len(flows) != 1 and conf.kind in READERS:
        raise ModelFileError(f"it reads one layer, not {len(flows)}.")
    return read(net, conf, flows[0])
