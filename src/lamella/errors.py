"""Every error a user can cause, and the helpers that word them."""

import importlib
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType, ModuleType


class LamellaError(Exception):
    """A mistake that the caller can put right; the message says how."""


class SpecError(LamellaError, ValueError):
    """A layer, a setting or a spec file is wrong."""


class ShapeError(LamellaError, ValueError):
    """Shapes do not fit together."""


class DataError(LamellaError, ValueError):
    """The data cannot be used as it is."""


class ModelFileError(LamellaError, ValueError):
    """A model file is damaged, too new, or cannot hold this network."""


class FileError(LamellaError, OSError):
    """A file or folder cannot be read or written."""


class DivergenceError(LamellaError, ArithmeticError):
    """Training reached a score or a weight that is not finite."""


class MissingExtraError(LamellaError, ImportError):
    """An optional dependency is not installed."""


class LamellaWarning(UserWarning):
    """Something that works, but is probably not what was meant."""


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """A sentence that rejects `name`, with the nearest known name or else the first of them."""
    import difflib

    names = list(known)
    folded = {candidate.casefold(): candidate for candidate in names}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    if nearest:
        return f"Unknown {kind} {name!r}. Did you mean {folded[nearest[0]]!r}?"
    return f"Unknown {kind} {name!r}. Choose from: {', '.join(names[:30])}{', …' * (len(names) > 30)}."


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside this package."""
    package = str(Path(__file__).parent)
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, LamellaWarning, stacklevel=level)


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'{purpose} needs the {extra} extra. In Lamella\'s source folder, run: pip install ".[{extra}]"'
        ) from error
