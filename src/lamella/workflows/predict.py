"""A model's answers for new files."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lamella.data.cells import name_key
from lamella.data.dataset import Dataset
from lamella.data.encoders import Schema
from lamella.data.notices import Notices, setting
from lamella.data.options import OF_FILES, ColumnKey, Reading
from lamella.data.reading import located
from lamella.data.sources.origin import Data
from lamella.data.store import Array, Coded, spans
from lamella.errors import DataError, LamellaError, SpecError
from lamella.labels import Label, listed
from lamella.model.answers import class_codes, decoded, label_array
from lamella.model.reading import encode_for
from lamella.model.trunk import BACKBONE
from lamella.model.watch import Watch
from lamella.network import Network
from lamella.nn.record import OutputPort
from lamella.workflows.anomalies import find_anomalies, is_autoencoder
from lamella.workflows.columns import Columns, as_array, beside, joined
from lamella.workflows.decisions import with_threshold
from lamella.workflows.intervals import bounded, with_interval
from lamella.workflows.reading import check_network, only_input, read_apart

if TYPE_CHECKING:
    from lamella.data.tables.write import Values

_SETTINGS = (*OF_FILES, "latest", "long", "stream", "threads")
_ANSWERS_AT_ONCE = 1 << 22
_MANY_CLASSES, _GUESSES = 1000, 5


class Predictions(Columns):
    """A table with one row for each example, in order: the answers, then kept columns, files, ids or times.

    Attributes:
        notices: Warnings on what the readers left out, filled in or assumed, and on values unlike those of
            training.

    `result[name]` is one column. The answers are:

    - For classes, "prediction" and "p(CLASS)" for each class.
    - For numbers, "prediction", in the target's units. Several targets go by their own names.
    - For a forecast, "prediction", "prediction +2" and so on.
    - For an autoencoder, "reconstruction_error", "anomaly" and "worst_column".
    - For a pretrained network's own 1,000 classes, the five likeliest: "prediction", "probability" and so on.

    A model that labels each frame of a clip gives a row for each, with its "file", "frame" and "time".
    """


def predict(
    network: Network,
    *sources: Data,
    keep: str | Iterable[ColumnKey] = (),
    latest: bool = False,
    long: bool = False,
    threshold: float | None = None,
    interval: float | None = None,
    name: str | None = None,
    **settings: object,
) -> Predictions:
    """Predict for new data, as `lamella predict` does, and give the `workflows.Predictions`.

    Args:
        network: A trained network.
        sources: Any sources of `workflows.open_data`. Each is read as the network's training data was.
        keep: Columns of a table to copy beside the answers, as they are spelled.
        latest: For a series, give only the forecast past its end, and not one from every window.
        long: For a series, give a row for each date that is forecast.
        threshold: Of two classes, the probability from which the positive one is predicted, in place of the
            model's.
        interval: For numbers, add a prediction interval: the columns lower and upper, which hold this share
            of the true values, such as 0.9.
        name: For a submission file: give only the kept columns, and then the prediction under this name. Of
            several targets, name some, or give a new name for each, with commas between.
        settings: The options of `read_table` on how a table is written; and `stream` and `threads`, as for
            `workflows.train`.

    >>> import lamella as lm
    >>> net = lm.Network([lm.Dense(16), lm.Output()], updater=lm.Adam(0.02))
    >>> history = net.fit(lm.datasets.iris(), epochs=50)
    >>> answers = lm.workflows.predict(net, "iris")
    >>> list(answers.columns)
    ['prediction', 'p(setosa)', 'p(versicolor)', 'p(virginica)']
    >>> answers.write_csv("answers.csv")
    """
    pieces = list(
        predict_pieces(
            network,
            *sources,
            keep=keep,
            latest=latest or None,
            long=long or None,
            threshold=threshold,
            interval=interval,
            name=name,
            **settings,
        )
    )
    columns = (joined(list(parts)) for parts in zip(*(piece.held.values() for piece in pieces), strict=True))
    return replace(pieces[-1], held=dict(zip(pieces[0].held, columns, strict=True)))


def predict_pieces(
    network: Network,
    *sources: Data,
    keep: str | Iterable[ColumnKey] = (),
    threshold: float | None = None,
    interval: float | None = None,
    name: str | None = None,
    **settings: object,
) -> Iterator[Predictions]:
    """As `workflows.predict`, in pieces of bounded size, for data larger than memory.

    Args:
        network, sources, keep, threshold, interval, name, settings: As for `workflows.predict`.

    The last piece has the notices of all.
    """
    reading, notices = Reading.of(settings, _SETTINGS, keep=keep), list[str]()
    reading = replace(reading, latest=reading.latest or None, long=reading.long or None)
    check_network(network)
    network = with_interval(network, interval)
    network, last, rows, flagged = with_threshold(network, threshold), None, 0, 0
    try:
        for piece in _pieces(network, sources, reading, notices, name, interval):
            if last and len(last.held) != len(piece.held):
                raise DataError(
                    "These sources are of different kinds, so their rows differ. Give one kind at a time."
                )
            if last:
                yield last
            last, rows = piece, rows + len(piece)
            if is_autoencoder(network) and "anomaly" in piece.held:
                flagged += int(piece["anomaly"].sum())
    except LamellaError:
        if last:
            yield last
        raise
    assert last is not None, "every source has rows"
    schema = network.blueprint.inputs[0].schema
    if schema and schema.form == "series" and not (reading.latest or any(map(_lacks_the_future, notices))):
        notices.append("The last row of a series is the forecast past its end. For that alone, use --latest.")
    if is_autoencoder(network) and "anomaly" in last.held:
        notices.append(f"Flagged {flagged:,} of {rows:,} as anomalies.")
    elif is_autoencoder(network) and name is None:
        notices.append("Nothing is flagged, since the model has no threshold from held-out data.")
    yield replace(last, notices=tuple(notices))


def _pieces(
    network: Network,
    sources: tuple[Data, ...],
    reading: Reading,
    notices: list[str],
    name: str | None,
    interval: float | None,
) -> Iterator[Predictions]:
    port = only_input(network)
    if not sources:
        raise DataError("There is nothing to predict. Give a table, a picture or a folder after the model.")
    origins, count = read_apart([located(source, port.schema) for source in sources], port.schema, reading)
    if count:
        notices.append(
            f"Took the files as one table, since {count:,} of its series or sequences go on from one to another."
        )
    size = max(_ANSWERS_AT_ONCE // len(network.classes or "1"), 1)
    watch, orders = Watch(network._model), dict[str, str]()
    for origin in origins:
        for data, names in encode_for(network.blueprint, port, origin, reading, found := Notices()):
            each_step = len(data.shape) == 5 and "frame" in names
            for some in spans(len(data) or 1, size):
                some_data = data if len(data) <= size else data[some]
                answers = _answers(network, some_data, each_step, interval)
                answers = _likeliest(answers, network.classes or ()) if _is_borrowed(network) else answers
                kept = {column: values[some] for column, values in names.items()}
                kept = _by_frame(kept, len(next(iter(answers.values())))) if each_step else kept
                answers, kept = _by_step(answers, kept) if reading.long else (answers, kept)
                yield Predictions(
                    held=beside(answers, kept) if name is None else _submitted(network, answers, kept, name)
                )
            watch.glance(data)
        _check_date_orders(orders, origin.name, found)
        named = len(origins) > 1 and "file" not in names
        notices += [f"{origin.name}: {notice}" if named else notice for notice in found.worded()]
    notices += watch.notices()


def _check_date_orders(files: dict[str, str], name: str, found: Notices) -> None:
    """A file that shows no order of day and month is read as in training, unless another gives cause for doubt."""
    files |= {entry.code: name for entry in found.entries.values()}
    shown, assumed = files.get("date order"), files.get("order assumed")
    if shown and assumed and shown != assumed:
        raise DataError(
            f"{shown} has its days and months in another order than in training, and no date in {assumed} shows "
            f"which comes first. Say which with {setting('date_order', 'dmy')} or {setting('date_order', 'mdy')}, "
            "or give each file by itself."
        )


def _lacks_the_future(notice: str) -> bool:
    return getattr(notice, "code", "") == "not foreseen"


def _by_step(
    answers: "dict[str, Values]", kept: "dict[str, Values]"
) -> "tuple[dict[str, Values], dict[str, Values]]":
    """Forecasts with a row for each step. The last of the kept columns has the times of all steps."""
    *ids, (time, times) = ((name, as_array(values)) for name, values in kept.items())
    rows, horizon = times.shape
    columns = list(map(as_array, answers.values()))
    long: dict[str, Values] = {
        name: np.column_stack(columns[at : at + horizon]).ravel()
        for at, name in list(enumerate(answers))[::horizon]
    }
    named = {name: values.repeat(horizon) for name, values in ids} | {time: times.ravel()}
    return long, beside(named, {"step": np.tile(np.arange(1, horizon + 1), rows)})


def _submitted(
    network: Network, answers: "dict[str, Values]", kept: "dict[str, Values]", name: str
) -> "dict[str, Values]":
    targets = network.blueprint.target_names
    if targets and targets[0] not in answers:  # Those of a frame are numbered.
        numbered = [f"{end}{target}" for end in ("", "lower ", "upper ") for target in targets]
        answers = dict(zip(numbered, answers.values(), strict=False))
    named = _targets_named(name, targets) if targets else {name: name}
    for own in (own for own in named if not own or own in kept):
        raise SpecError(f"The predictions need a name that no kept column has, and {own!r} is not one.")
    if targets:
        chosen = {
            f"{end}{own}": answers[f"{end}{target}"]
            for end in ("", "lower ", "upper ")
            for own, target in named.items()
            if f"{end}{target}" in answers
        }
        return beside(kept, chosen)
    further = {
        f"{name}{key.removeprefix('prediction')}": x
        for key, x in answers.items()
        if key.startswith("prediction ")
    }
    ends = {key: x for key, x in answers.items() if key.startswith(("lower", "upper"))}
    return beside(kept | {name: next(iter(answers.values()))} | further, ends)


def _targets_named(name: str, targets: Sequence[str]) -> dict[str, str]:
    """The target for each of some names: its own, or a new one if all are named in their order."""
    names = [name] if name in targets else [own.strip() for own in name.split(",")]
    alike = {name_key(target): target for target in targets}
    meant = {own: own if own in targets else alike.get(name_key(own), "") for own in names}
    if all(meant.values()):
        return meant
    renamed = dict(zip(names, targets, strict=False))
    if len(names) == len(renamed) == len(targets) and all(meant[own] in ("", renamed[own]) for own in names):
        return renamed
    raise SpecError(
        f"The model predicts {listed(targets)}. Give --name (name=) some of those, or a name for each in that "
        f"order, with commas between. It is {name!r}."
    )


def _by_frame(names: "Mapping[str, Values]", count: int) -> "dict[str, Values]":
    """From the names of one clip, of which some are lists with an item for each frame."""
    return {name: np.resize(as_array(values)[0], count) for name, values in names.items()}


def _answers(network: Network, data: Dataset, each_step: bool, interval: float | None) -> "dict[str, Values]":
    if interval is not None:
        ends = bounded(network, data, interval)
        return _numbers(network.blueprint.outputs[0], network.blueprint.inputs[0].schema, ends)
    if is_autoencoder(network):
        found = find_anomalies(network, data)
        flags = {} if found.threshold is None else {"anomaly": found.flagged}
        error = np.minimum(found.error, np.finfo(np.float32).max).astype(np.float32)
        return {"reconstruction_error": error, **flags, "worst_column": found.worst_column}
    output, blueprint = network.output(data), network.blueprint
    output = output[0] if each_step else output
    if output.ndim > 2:
        raise SpecError(
            "The network answers for each step or pixel, which is no table. Use its predict method."
        )
    port = blueprint.meaning(blueprint.wiring.outputs[0], output.shape[1])
    schema = blueprint.inputs[0].schema
    if port.classes is None:
        return _numbers(port, schema, {"prediction": decoded(port, output).reshape(len(output), -1)})
    if port.task == "labels" and schema and (spelled := schema.spelled(decoded(port, output))):
        return spelled | {f"p({label})": p for label, p in zip(port.classes, output.T, strict=True)}
    if port.task == "labels":
        chosen = (
            "; ".join(str(port.classes[at]) for at in np.flatnonzero(row)) for row in decoded(port, output)
        )
        answers: Values = np.array(list(chosen))
    else:
        answers = Coded(class_codes(port, output), label_array(port.classes))
        output = np.hstack([1 - output, output]) if output.shape[1] == 1 else output
    return {
        "prediction": answers,
        **{f"p({label})": p for label, p in zip(port.classes, output.T, strict=True)},
    }


def _numbers(port: OutputPort, schema: Schema | None, found: dict[str, Array]) -> "dict[str, Values]":
    """A column for each of those of the (rows, outputs) arrays."""
    ahead = "+" if schema and schema.form == "series" else ""
    count, targets = found["prediction"].shape[1], schema.targets if schema else ()
    columns: dict[str, Values] = {}
    for name, values in found.items():
        names = [name, *(f"{name} {ahead}{number}" for number in range(2, count + 1))]
        if len(targets) == count > 1:
            names = [target if name == "prediction" else f"{name} {target}" for target in targets]
        columns = beside(columns, dict(zip(names, _rounded(port, values).T, strict=True)))
    return columns


def _is_borrowed(network: Network) -> bool:
    """Whether the classes are a pretrained network's own, and too many to give a column each."""
    return (
        len(network.classes or ()) >= _MANY_CLASSES
        and not network.step
        and network.note(BACKBONE) is not None
    )


def _likeliest(answers: "dict[str, Values]", classes: Sequence[Label]) -> "dict[str, Values]":
    probabilities = np.column_stack([np.asarray(answers[f"p({label})"]) for label in classes])
    found: dict[str, Values] = {}
    for rank, codes in enumerate(np.argsort(-probabilities, kind="stable")[:, :_GUESSES].T, 1):
        number = f" {rank}" if rank > 1 else ""
        found[f"prediction{number}"] = Coded(codes, label_array(tuple(classes)))
        found[f"probability{number}"] = probabilities[np.arange(len(codes)), codes]
    return found


def _rounded(port: OutputPort, values: Array) -> Array:
    """Without the digits that the network cannot know: those past a millionth of the targets' spread."""
    if port.scaling is None or not all(port.scaling.scale):
        return values
    return values.round(6 + math.ceil(math.log10(max(port.scaling.scale))))
