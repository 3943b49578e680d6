"""What tells one search from another, beyond its space and its rows."""

import contextlib
import dis
import functools
import inspect
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from lamella.engines.protocol import checksum_of
from lamella.pretrained.names import hub_name
from lamella.workflows.options import Method

_DEEPEST = 6


def starting_weights(method: Method) -> list[int]:
    """Checksums of the weights that trials start from, since a file may be trained anew under its old name."""
    found = [method.start_from.network.params.values()] if method.start_from else []
    if method.backbone and not hub_name(method.backbone.name):
        found.append(method.backbone.params.values())
    if method.vectors is not None:
        found.append([method.vectors.vectors])
    return [checksum_of(map(np.atleast_1d, arrays)) for arrays in found]


def behaviour(value: Any, depth: int = 0) -> Any:
    """A function's code and the values that it reads, as plain data. Its name would not do: all lambdas share one."""
    if isinstance(value, str | bytes | int | float | np.generic | None):
        return repr(value)
    if isinstance(value, np.ndarray):
        return repr(value.tolist())
    parts = [behaviour(part, depth + 1) for part in _parts(value)] if depth < _DEEPEST else []
    return [str(getattr(value, "__name__", type(value).__name__)), *parts]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_names, *value.co_consts]
    if isinstance(value, types.FunctionType):
        code, enclosed = value.__code__, []
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # It may be bound later.
                enclosed.append(cell.cell_contents)
        outer = [value.__globals__[name] for name in _globals_of(code) if name in value.__globals__]
        return [code, value.__defaults__, value.__kwdefaults__, *enclosed, *outer]
    if isinstance(value, types.MethodType):
        return [value.__func__, *getattr(value.__self__, "__dict__", {}).values()]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Mapping):
        return [part for pair in value.items() for part in pair]
    if isinstance(value, list | tuple):
        return list(value)
    return [value.__call__] if callable(value) and inspect.ismethod(value.__call__) else []


def _globals_of(code: types.CodeType) -> list[str]:
    inner = (own for own in code.co_consts if isinstance(own, types.CodeType))
    read = (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    return [*read, *(name for own in inner for name in _globals_of(own))]
