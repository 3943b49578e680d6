"""What a run was given, as flat names and values that can be listed and compared."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from lamella.data.encoders.base import Encoder
from lamella.data.notices import quoted
from lamella.errors import public_name
from lamella.fitting.plan import Plan, Spec
from lamella.report.events import Job
from lamella.training.run import Run
from lamella.workflows.setup import Setup

_FIRST = ("lr", "batch_size", "epochs")
_NAMES_SHOWN = 30


def job_of_fit(run: Run) -> Job:
    """All that a listener can tell by itself."""
    blueprint = run.network.blueprint
    fit = {"epochs": run.last_epoch - run.epoch, "batch_size": run.batch_size}
    schema = blueprint.inputs[0].schema if blueprint.inputs else None
    return Job(settings_of(Plan(blueprint.spec).spec() | {"fit": fit}), _columns(schema))


def job_of_setup(setup: Setup, flags: Mapping[str, object]) -> Job:
    """The spec that is trained, the other `flags` that were given, and what was understood of the data."""
    found = setup.description
    parts = (f"{count:,} {name}" for name, count in found["split"].items() if count)
    data = {
        "data": public_name(setup.name),
        "last changed": _last_changed(setup),
        "examples": f"{found['rows']:,}, each a {found['example']}",
        "split": f"{', '.join(parts)} ({public_name(setup.tested_on)})",
        "task": setup.task,
        "classes": found["classes"] and quoted(found["classes"], _NAMES_SHOWN),
    }
    given = {
        name: own for name, own in flags.items() if own is not False or name in ("group", "time", "header")
    }
    settings = settings_of(setup.spec)
    settings |= {name: text for name, own in given.items() if name not in settings and (text := _text(own))}
    return Job(settings, {name: own for name, own in data.items() if own} | _columns(setup.train.schema))


def settings_of(spec: Spec) -> dict[str, str]:
    """A spec's settings, with names such as layers.0.units. Those that people change most come first."""
    rest = {name: own for name, own in spec.items() if name not in ("fit", "layers")}
    found = dict(_flat("", {**spec.get("fit", {}), **rest}))
    if "updater.lr.lr" in found:
        found["lr"], found["lr schedule"] = found.pop("updater.lr.lr"), found.pop("updater.lr")
    elif "updater.lr" in found:
        found["lr"] = found.pop("updater.lr")
    kinds = [layer["type"] for layer in spec["layers"]]
    found["layers"] = ", ".join(kinds) if len(kinds) <= _NAMES_SHOWN else f"{len(kinds):,} layers"
    for at, layer in enumerate(spec["layers"]):
        found |= _flat(f"layers.{at}.", {name: own for name, own in layer.items() if name != "type"})
    return {name: found[name] for name in _FIRST if name in found} | found


def _flat(prefix: str, table: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _flat(f"{prefix}{name}.", value)
        elif text := _text(value):
            yield prefix.rstrip(".") if name == "type" and prefix else prefix + name, text


def _text(value: object) -> str:
    """As it would be typed, and empty if it is not set."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={_text(own)}" for name, own in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else public_name(str(value))


def _columns(schema: Encoder | None) -> dict[str, str]:
    lines = {"Target": ", ".join(schema.targets), **schema.lines(_NAMES_SHOWN)} if schema else {}
    return {
        name.lower(): "; ".join(map(str.strip, text.splitlines())) for name, text in lines.items() if text
    }


def _last_changed(setup: Setup) -> str:
    """It tells two runs on a file that was edited in between."""
    with suppress(OSError, ValueError):
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(Path(setup.name).stat().st_mtime))
    return ""
