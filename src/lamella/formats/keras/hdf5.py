"""An HDF5 file as plain groups and arrays. Nothing outside the file is read."""

import io
import math
from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np

from lamella.errors import ModelFileError
from lamella.files import unpacks_too_far
from lamella.formats.importing.builder import Array
from lamella.graph.value import MAX_VALUES

_MOST_MEMBERS = 100_000
_MOST_LEVELS = 64
# An updater's state, which is not carried over.
_SKIPPED = ("optimizer", "optimizer_weights")
# HDF5 would look for a library that knows any other.
_FILTERS = (h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32, h5py.h5z.FILTER_LZF)


@dataclass
class Group:
    """`texts` has each attribute as a list of strings."""

    texts: dict[str, list[str]] = field(default_factory=dict)
    groups: dict[str, "Group"] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)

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
        with h5py.File(io.BytesIO(data), "r") as file:
            return _Reader(len(data)).group(file, 0)
    except ModelFileError:
        raise
    # HDF5's errors arrive as any of these.
    except (OSError, RuntimeError, ValueError, LookupError, TypeError, OverflowError, MemoryError) as error:
        raise ModelFileError(f"Its HDF5 is cut short or damaged: {error}.") from error


@dataclass
class _Reader:
    size: int
    members: int = 0
    values: int = 0

    def group(self, stored: Any, level: int) -> Group:
        group = Group({name: _texts(value) for name, value in stored.attrs.items()})
        for name in stored:
            self.members += 1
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
                holder.arrays[last] = self.array(member)
            else:
                found, own = self.group(member, level + 1), holder.groups.setdefault(last, Group())
                own.texts, own.arrays, own.groups = found.texts, found.arrays, own.groups | found.groups
        return group

    def array(self, stored: Any) -> Array:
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
        return np.asarray(stored[()])


def _texts(value: Any) -> list[str]:
    items = value.ravel().tolist() if isinstance(value, np.ndarray) else [value]
    return [item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in items]
