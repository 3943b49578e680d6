"""A network that answers requests."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella.data.cells import name_key
from lamella.data.dataset import Dataset
from lamella.data.notices import Notices
from lamella.data.options import Reading
from lamella.data.sources.origin import Origin
from lamella.errors import DataError, SpecError, gathered_warnings
from lamella.labels import listed
from lamella.model.answers import decoded
from lamella.model.collecting import collect
from lamella.model.forward import shortcut
from lamella.model.intervals import Intervals
from lamella.model.reading import encode_for
from lamella.model.watch import FEWEST_FOR_A_NOTICE, Watch
from lamella.network import Network
from lamella.workflows.anomalies import find_anomalies, is_autoencoder
from lamella.workflows.columns import as_array
from lamella.workflows.explaining.explainer import Explainer
from lamella.workflows.intervals import bounded
from lamella.workflows.reading import read_apart
from lamella.workflows.serving.question import Question, Row, Rows, check_count

Reply = dict[str, Any]

_FEW_ROWS = FEWEST_FOR_A_NOTICE - 1
_MOST_EXPLAINED = 1000
_ROWS = msgspec.json.Decoder(Rows)


class Served:
    """Whatever does not depend on a request is worked out once, here. Several threads may ask at once.

    facts: what the model takes and gives, as valid JSON. output_axes: those of one example's output.
    port: what the first output means.
    """

    def __init__(self, network: Network) -> None:
        self.network, self._autoencodes = network, is_autoencoder(network)
        if not network.blueprint.inputs:
            raise SpecError("The network has seen no data yet. Train it first.")
        self.facts, self._classes = _described(network), network.classes
        self._columns = [column["name"] for column in self.facts.get("columns", ())]
        model = network._model
        _ = model.engine  # Opening it checks the parameters, and spares the first request the wait.
        key, *self._other_outputs = network.blueprint.wiring.outputs
        self.port = network.blueprint.meaning(key, model.graph.values[key].width)
        self.output_axes = len(model.graph.values[key].shape)
        quick = self.facts["takes"] == "row" and self.output_axes == 1 and not self._autoencodes
        several = "targets" in self.facts and not (self._classes or self._other_outputs)
        self._named = {"targets": self.facts["targets"]} if several else {}
        self._shortcut = shortcut(model) if quick else None

    def quick_answer(self, body: bytes) -> Reply | None:
        """The answer for a few plain rows in JSON, in less time than a thread takes to wake. None for all else."""
        if self._shortcut is None:
            return None
        try:
            rows = _ROWS.decode(body).rows
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None
        if not 0 < len(rows) <= _FEW_ROWS or (output := self._shortcut(rows)) is None:
            return None
        return self._of_output(output) | {"notices": []}

    def answer(self, question: Question, max_rows: int) -> Reply:
        """The predictions, with the notices, for anything that the model can take."""
        reply, notices, count = Reply(), Notices(), 0
        explainer = self._explainer_for(question)
        plain = not question.explain and question.interval is None
        watch, quick = Watch(self.network._model), self._shortcut if plain else None
        if question.rows and quick and (output := quick(question.rows)) is not None:
            return self._of_output(output) | {"notices": []}
        with gathered_warnings() as warned:
            for x, names in self._batches(question, notices):
                count += max(map(len, x.values()), default=0) if isinstance(x, dict) else len(x)
                check_count(count, max_rows)
                if question.interval is not None:
                    part = self._with_intervals(x, question.interval)
                else:
                    part = self._anomalies(x) if self._autoencodes else self._predictions(x)
                if explainer:
                    part["explanations"] = self._explanations(explainer, x, count)
                if isinstance(x, Dataset):
                    watch.glance(x)
                _extend(reply, part | {"examples": names} if names else part)
        said = [*notices.worded(), *warned, *watch.notices()]
        return reply | self._named | {"notices": list(dict.fromkeys(map(str, said)))}

    @cached_property
    def explainer(self) -> Explainer:
        """It is an error if the model cannot be explained."""
        return Explainer(self.network)

    @cached_property
    def interval(self) -> float | None:
        """The usual level of the model's intervals, or the highest that it has below that. None if it has none."""
        intervals = Intervals.of(self.network._model)
        return min(intervals.level, intervals.highest) if intervals else None

    def example(self, question: Question, position: int) -> Dataset:
        """One of a question's examples, as it was read."""
        for x, _ in self._batches(question, Notices()):
            if position < len(data := self._as_data(x)):
                return data[position]
            position -= len(data)
        raise DataError("The request has no such example.")

    def _as_data(self, x: Any) -> Dataset:
        return x if isinstance(x, Dataset) else collect(self.network.blueprint, x).first

    def _explainer_for(self, question: Question) -> Explainer | None:
        if question.output is None:
            return self.explainer if question.explain else None
        if not question.explain:
            raise DataError("output chooses the answer to explain. Add explain=true, or leave it out.")
        return Explainer(self.network, question.output)

    def _explanations(self, explainer: Explainer, x: Any, count: int) -> list[Reply]:
        if count > _MOST_EXPLAINED:
            raise DataError(f"A request may ask to explain at most {_MOST_EXPLAINED:,} examples.")
        named = {} if explainer.target is None else {"target": explainer.target}
        return [explanation.to_mapping() | named for explanation in explainer.each(self._as_data(x))]

    def _batches(self, question: Question, notices: Notices) -> Iterator[tuple[Any, dict[str, list[Any]]]]:
        """A packed file may hold far more than its size suggests, so it is read no further than need be."""
        blueprint, origin = self.network.blueprint, question.files
        if question.x is not None:
            if blueprint.tokeniser:
                raise DataError('The model takes text. Send {"rows": [{"column": "text"}]}.')
            if isinstance(question.x, list) and len(names := list(blueprint.wiring.inputs)) > 1:
                raise DataError(f"The model has several inputs, so x must be an object with {listed(names)}.")
            yield question.x, {}
            return
        if origin is None:
            if not self._columns:
                raise DataError("This model does not take single rows. Send x, or a file as the body.")
            origin = Origin("the request", "frame", value=self._checked(question.rows or []))
        elif self.facts["takes"] == "array":
            raise DataError('This model takes arrays. Send {"x": [...]} with the type application/json.')
        reading = Reading(targets=False, latest=question.latest or None, long=question.long or None)
        origins, _ = read_apart(origin.parts or [origin], blueprint.inputs[0].schema, reading)
        for own in origins:
            for data, named in encode_for(blueprint, blueprint.inputs[0], own, reading, found := Notices()):
                yield data, {name: _plain(as_array(values)) for name, values in named.items()}
            notices.extend(f"{own.name}: {said}" if origins[1:] else said for said in found.worded())

    def _checked(self, rows: list[Row | str]) -> list[Row]:
        """A key that is left out is more likely a slip in the caller's program than a gap."""
        schema, wanted, found = self.network.blueprint.inputs[0].schema, set(self._columns), list[Row]()
        for number, row in enumerate(rows):
            if isinstance(row, str):
                if not (schema and schema.lone_text):
                    raise DataError(f"Row {number} is a string. Give an object with {listed(self._columns)}.")
                row = {schema.lone_text: row}
            if not wanted <= row.keys():
                keys = set(map(name_key, row))
                absent = [name for name in self._columns if name not in row and name_key(name) not in keys]
                # null for an object says that nothing in it is known.
                unknown = tuple(f"{key}." for key, value in row.items() if value is None) if absent else ()
                if lacking := [name for name in absent if not name.startswith(unknown)]:
                    raise DataError(
                        f"Row {number} lacks {listed(lacking)}. Give null where a value is unknown."
                    )
                row = row | dict.fromkeys(absent)
            found.append(row)
        return found

    def _predictions(self, x: Any) -> Reply:
        if not self._classes or self._other_outputs:
            return {"predictions": _plain(self.network.predict(x))}
        reply = self._of_output(output := self.network.output(x))
        return reply if output.ndim == 2 else reply | {"predictions": _plain(self.network.predict(x))}

    def _with_intervals(self, x: Any, level: float) -> Reply:
        ends = bounded(self.network, x, level).values()
        lists = ((own[:, 0] if self.port.flat else own).tolist() for own in ends)
        return dict(zip(("predictions", "lower", "upper"), lists, strict=True))

    def _of_output(self, output: NDArray[np.float32]) -> Reply:
        predictions = decoded(self.port, output).tolist()
        if not self._classes:
            return {"predictions": predictions, **self._named}
        if output.shape[-1] < len(self._classes):
            output = np.concatenate([1 - output, output], -1)
        return {"predictions": predictions, "classes": self._classes, "probabilities": output.tolist()}

    def _anomalies(self, x: Any) -> Reply:
        found = find_anomalies(self.network, self._as_data(x))
        flags = {} if found.threshold is None else {"anomalies": found.flagged.tolist()}
        return {"predictions": found.error.tolist(), "worst_columns": found.worst_column.tolist(), **flags}


def _described(network: Network) -> dict[str, Any]:
    ports = network.blueprint.inputs
    schema, columns = (
        (ports[0].schema, ports[0].columns)
        if len(ports) == 1 or network.blueprint.tokeniser
        else (None, None)
    )
    facts: dict[str, Any] = {"takes": "array", "shapes": {port.name: port.shape for port in ports}}
    if schema:
        facts |= schema.request()
    elif columns:
        facts |= {
            "takes": "row",
            "columns": [{"name": c, "kind": "number", "categories": []} for c in columns],
        }
    target = "reconstruction error" if is_autoencoder(network) else schema and schema.target
    if len(targets := network.blueprint.target_names) > 1:
        facts["targets"] = targets
    return facts | {"target": target, "classes": network.classes}


def _extend(whole: Reply, part: Reply) -> None:
    """Lists have an item for each example. The classes are a tuple."""
    for name, value in part.items():
        if isinstance(value, dict):
            _extend(whole.setdefault(name, {}), value)
        elif isinstance(value, list):
            whole.setdefault(name, []).extend(value)
        else:
            whole[name] = value


def _plain(values: Any) -> Any:
    if isinstance(values, dict):
        return {name: _plain(part) for name, part in values.items()}
    if isinstance(values, list):
        return [_plain(part) for part in values]
    return (values.astype(str) if values.dtype.kind == "M" else values).tolist()
