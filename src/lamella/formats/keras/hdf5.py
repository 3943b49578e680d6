"""An HDF5 file as plain groups and arrays. Nothing outside the file is read.

The HDF5 library can crash on a damaged file, or loop for ever, so it runs in a child process.
"""

import io
import math
from dataclasses import dataclass
from typing import Any

import h5py  # type: ignore[import-untyped]
import msgspec
import numpy as np

from lamella import system
from lamella.errors import ModelFileError
from lamella.files import unpacks_too_far
from lamella.formats.importing.builder import Array
from lamella.graph.value import MAX_VALUES

_MOST_MEMBERS = 100_000
_MOST_LEVELS = 64
# Of the processor's time, and so whatever else the machine does. A sound member takes a thousandth of this.
_SECONDS_A_MEMBER = 2
_BYTES_A_SECOND = 10 << 20
# An updater's state, which is not carried over.
_SKIPPED = ("optimizer", "optimizer_weights")
# HDF5 would look for a library that knows any other.
_FILTERS = (h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32, h5py.h5z.FILTER_LZF)


class Group(msgspec.Struct):
    """`texts` has each attribute as a list of strings."""

    texts: dict[str, list[str]] = msgspec.field(default_factory=dict)
    groups: dict[str, "Group"] = msgspec.field(default_factory=dict)
    packed: dict[str, tuple[tuple[int, ...], bytes]] = msgspec.field(default_factory=dict)

    def array(self, name: str) -> Array:
        """One of its arrays, as float32."""
        shape, data = self.packed[name]
        return np.frombuffer(data, np.float32).reshape(shape)

    def text(self, name: str) -> str:
        """An attribute that is one string; empty if there is none."""
        return "".join(self.texts.get(name, ()))

    def names(self, name: str) -> list[str]:
        """An attribute that is a list, which Keras cuts into numbered parts if it is long."""
        parts = (self.texts.get(f"{name}{at}", []) for at in range(len(self.texts)))
        return [*self.texts.get(name, []), *(text for part in parts for text in part)]

    def at(self, path: str) -> "Group":
        """A group within; an empty one if there is none."""
        group = self
        for name in filter(None, path.split("/")):
            group = group.groups.get(name, Group())
        return group


def read(data: bytes) -> Group:
    """The whole file."""
    try:
        answer: Group | str = msgspec.msgpack.decode(system.in_child(_answer, data), type=Group | str)
    except msgspec.DecodeError:
        answer = "Its HDF5 is damaged: the library that reads it crashed, or did not finish."
    if isinstance(answer, str):
        raise ModelFileError(answer)
    return answer


def _answer(data: bytes) -> bytes:
    """In the child: the file's root, or what is wrong with it."""
    system.allow(_SECONDS_A_MEMBER)
    answer: Group | str
    try:
        with np.errstate(over="ignore"):
            answer = _Reader(len(data)).group(h5py.File(io.BytesIO(data), "r"), 0)
    except ModelFileError as error:
        answer = str(error)
    except Exception as error:
        answer = f"Its HDF5 is cut short or damaged: {error}."
    system.allow(0)
    return msgspec.msgpack.encode(answer)


@dataclass
class _Reader:
    size: int
    members: int = 0
    values: int = 0

    def group(self, stored: Any, level: int) -> Group:
        group = Group({name: _texts(value) for name, value in stored.attrs.items()})
        for name in stored:
            self.members += 1
            system.allow(_SECONDS_A_MEMBER)
            if self.members > _MOST_MEMBERS or level > _MOST_LEVELS:
                raise ModelFileError("Its HDF5 has too many members, or groups that hold themselves.")
            if not level and name in _SKIPPED:
                continue
            if not isinstance(stored.get(name, getlink=True), h5py.HardLink):
                raise ModelFileError(
                    f"Its member {name} is a link, which could lead outside the file and is not followed."
                )
            # On Windows, some releases joined the parts of a path with backslashes.
            *path, last = name.split("\\")
            holder, member = group, stored[name]
            for part in path:
                holder = holder.groups.setdefault(part, Group())
            if isinstance(member, h5py.Dataset):
                holder.packed[last] = self.array(member)
            else:
                found, own = self.group(member, level + 1), holder.groups.setdefault(last, Group())
                own.texts, own.packed, own.groups = found.texts, found.packed, own.groups | found.groups
        return group

    def array(self, stored: Any) -> tuple[tuple[int, ...], bytes]:
        layout = stored.id.get_create_plist()
        if stored.external or stored.is_virtual:
            raise ModelFileError(f"Its array {stored.name} has its data outside the file, which is not read.")
        if any(layout.get_filter(at)[0] not in _FILTERS for at in range(layout.get_nfilters())):
            raise ModelFileError(f"Its array {stored.name} is packed by another method than gzip or lzf.")
        self.values += max(math.prod(stored.shape), math.prod(stored.chunks or ()))
        if self.values > MAX_VALUES or unpacks_too_far(self.size, 4 * self.values):
            raise ModelFileError(
                f"Its array {stored.name} has shape {stored.shape}, which is too large for memory or for this file."
            )
        if stored.dtype.kind not in "fiub":
            raise ModelFileError(f"Its array {stored.name} does not hold ordinary numbers.")
        system.allow(_SECONDS_A_MEMBER + stored.nbytes / _BYTES_A_SECOND)
        return stored.shape, np.asarray(stored[()], np.float32).tobytes()


def _texts(value: Any) -> list[str]:
    items = value.ravel().tolist() if isinstance(value, np.ndarray) else [value]
    encoded = (item if isinstance(item, bytes) else str(item).encode(errors="replace") for item in items)
    return [item.decode(errors="replace") for item in encoded]
