"""What "Try it" shows of a served model's reply: the answer, its interval or threshold, the notices, and why."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from lamella.board.pages import render
from lamella.board.reasons import Reasons
from lamella.charts.forecasts import Band, spelled_times
from lamella.data.dataset import Dataset
from lamella.errors import DataError, SpecError
from lamella.evaluation.thresholds import positive_position
from lamella.labels import counted
from lamella.report import forecast
from lamella.report.page import Card
from lamella.report.wording import amount, percent
from lamella.workflows.notes import AnomalyThreshold, recall
from lamella.workflows.serving.question import Question
from lamella.workflows.serving.served import Reply, Served

_CLASSES, _VALUES, _ROWS, _CHOICES, _TARGETS_IN_A_LINE = 10, 20, 100, 1000, 3


class Verdict(NamedTuple):
    """An answer in three lines: what it is of, what it is, and how sure or how wide."""

    label: str
    value: str
    detail: str = ""


def shown(served: Served, question: Question, query: Mapping[str, str], max_rows: int) -> bytes:
    """The HTML of the answer. The `query` may choose an `example` among several, and the `output` to explain."""
    schema = served.network.blueprint.inputs[0].schema
    is_series = bool(schema and schema.form == "series")
    asked = replace(
        question, explain=False, output=None, latest=is_series, long=is_series, interval=served.interval
    )
    try:
        reply = served.answer(asked, max_rows)
    except DataError as error:
        if question.rows and (cell := error.cell):  # A form has fields, and neither rows nor flags.
            found = f"The field {cell.column!r} holds {cell.value}, {cell.fault}."
            raise DataError(f"{found} {cell.remedy.by_hand}") from error
        raise
    if "drawn" in query:  # That a drawing is redrawn is no news.
        reply["notices"] = []
    answer = Answer(
        served, asked, reply, _position(query.get("example")) or 0, _position(query.get("output"))
    )
    return render("answer.html", answer=answer, why=answer.why() if question.explain else None).encode(
        errors="replace"
    )


def _position(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 9 else None


@dataclass
class Answer:
    """One `example` of a reply is shown in full. `output` is the position of the answer that the user chose."""

    served: Served
    question: Question
    reply: Reply
    example: int
    output: int | None

    def __post_init__(self) -> None:
        self.example = min(self.example, self.count - 1)
        if self.output is not None and self.output >= len(self.outputs):
            self.output = None

    @cached_property
    def kind(self) -> str:
        """classes, labels, input (for an autoencoder), forecast, values, steps, or outputs (if it has several)."""
        task = self.served.port.task
        if isinstance(self.reply["predictions"], dict):
            return "outputs"
        if task != "input" and self.served.output_axes > 1:
            return "steps"
        return "forecast" if self.question.long and self.question.x is None else task

    @property
    def count(self) -> int:
        """How many examples the reply is for."""
        predictions = self.reply["predictions"]
        return len(next(iter(predictions.values())) if self.kind == "outputs" else predictions)

    @cached_property
    def examples(self) -> list[str]:
        """What the examples are called: by their ids or files, or else by their order."""
        named = [own for own in self.reply.get("examples", {}).values() if not isinstance(own[0], list)]
        return [
            ", ".join(str(own[at]) for own in named) or f"Example {at + 1}"
            for at in range(min(self.count, _CHOICES))
        ]

    @cached_property
    def outputs(self) -> list[str]:
        """The classes, labels, targets or steps of the forecast, of which one is explained."""
        port, schema = self.served.port, self.served.network.blueprint.inputs[0].schema
        if self.kind in ("classes", "labels"):
            return list(map(str, port.classes or ()))
        if self.kind == "forecast":
            return self._steps(self.example)
        if self.kind != "values":
            return []
        width, names = (
            len(self._numbers("predictions", 0)),
            port.columns or (schema.targets if schema else ()),
        )
        return list(names) if len(names) == width else [f"Output {at + 1}" for at in range(width)]

    def verdict(self, at: int) -> Verdict:
        """That for one example."""
        label, predictions = self.served.facts["target"] or "Answer", self.reply["predictions"]
        if self.kind == "outputs":
            return Verdict(
                label, "; ".join(f"{name}: {_listed(own[at])}" for name, own in predictions.items())
            )
        if self.kind == "classes":
            chance = self.reply["probabilities"][at][self.reply["classes"].index(predictions[at])]
            return Verdict(label, str(predictions[at]), f"with a probability of {percent(chance)}")
        if self.kind == "labels":
            schema = self.served.network.blueprint.inputs[0].schema
            label = ", ".join(schema.targets) if schema and schema.targets else label
            return Verdict(
                label, ", ".join(itertools.compress(self.outputs, predictions[at])) or "None of them"
            )
        if self.kind == "input":
            return self._anomaly(at)
        if self.kind == "steps":
            runs = [own for own, _ in itertools.groupby(predictions[at])]
            return Verdict(
                label, _listed(runs if self.served.facts["classes"] else predictions[at]), "step by step"
            )
        if self.kind == "forecast" or len(self.outputs) == 1:
            step = self.output or 0
            label = f"{label}, {self._steps(at)[step]}" if self.kind == "forecast" else label
            span = self._span(at, step)
            return Verdict(label, self._amount("predictions", at, step), span and f"{self._level}: {span}")
        values = [self._amount("predictions", at, place) for place in range(min(len(self.outputs), _VALUES))]
        if len(values) > _TARGETS_IN_A_LINE:
            return Verdict(
                "Answer", ", ".join([*values[:_TARGETS_IN_A_LINE], "…"]), counted(len(self.outputs), "value")
            )
        return Verdict(" · ".join(self.outputs), " · ".join(values))

    def _anomaly(self, at: int) -> Verdict:
        error, worst = amount(self.reply["predictions"][at]), self.reply["worst_columns"][at]
        if "anomalies" not in self.reply:
            return Verdict("reconstruction error", error, f"most of it in {worst}")
        if self.reply["anomalies"][at]:
            return Verdict("Answer", "An anomaly", f"with an error of {error}; {worst} is most out of place")
        return Verdict("Answer", "Ordinary", f"with an error of {error}")

    @property
    def rule(self) -> str:
        """What decided the answer, where that was not just the largest probability."""
        port = self.served.port
        cut = 0.5 if port.threshold is None else port.threshold
        if self.kind == "input":
            if "anomalies" not in self.reply or not (
                threshold := recall(self.served.network, AnomalyThreshold)
            ):
                return "The model has no threshold, so it flags nothing."
            return f"The threshold is {amount(threshold.error)}: a reconstruction error above that is an anomaly."
        if self.kind == "labels":
            return f"The threshold is {percent(cut)}: each label is given from that probability."
        if self.kind == "classes" and port.classes and len(port.classes) == 2:
            place = positive_position(port.classes, port.positive)
            chance = percent(self.reply["probabilities"][self.example][place])
            return f"The threshold for “{port.classes[place]}” is {percent(cut)}, and its probability is {chance}."
        if self.kind == "classes" and port.class_weights:
            return "The classes have weights, so the answer need not be the likeliest."
        if (
            self.kind in ("values", "forecast")
            and self.question.interval is None
            and self.served.network.step
        ):
            return "There is no interval, since the model keeps no record of its errors."
        return ""

    @property
    def chances(self) -> list[tuple[str, float, str]]:
        """The likeliest classes or labels, each with its probability as a number and in words."""
        if self.kind not in ("classes", "labels"):
            return []
        pairs = sorted(
            zip(self.outputs, self.reply["probabilities"][self.example], strict=True), key=lambda p: -p[1]
        )
        return [(name, chance, percent(chance)) for name, chance in pairs[:_CLASSES]]

    @property
    def cards(self) -> list[Card]:
        """Charts and tables."""
        cards = [self._forecast()] if self.kind == "forecast" else []
        if self.kind in ("forecast", "values") and len(self.outputs) > 1:
            cards.append(self._each_value())
        if self.kind == "steps" and self.served.facts["classes"]:
            cards.append(self._stretches())
        if self.count > 1:
            cards.append(self._each_example())
        return cards

    @property
    def explains(self) -> bool:
        """Whether there is one answer to explain."""
        return bool(self.outputs)

    def why(self) -> Reasons | str:
        """The explanation, or why there is none."""
        place, predicted = self.output, self.reply["predictions"]
        if place is None and self.kind == "classes":
            place = self.reply["classes"].index(predicted[self.example])
        try:
            (explanation,) = self.served.explainer.each(self._data, place)
        except (SpecError, DataError) as error:
            return str(error)
        named = (
            self.outputs[place or 0] if len(self.outputs) > 1 else self.served.facts["target"] or "the answer"
        )
        named = f"the forecast for {self.outputs[place or 0]}" if self.kind == "forecast" else named
        return Reasons(explanation, named, self._spread(place or 0))

    @cached_property
    def _data(self) -> Dataset:
        return self.served.example(self.question, self.example)

    @property
    def _level(self) -> str:
        return f"{100 * (self.question.interval or 0):g}% interval"

    def _numbers(self, name: str, at: int) -> list[float]:
        own = self.reply[name][at]
        return own if isinstance(own, list) else [own]

    def _spread(self, place: int) -> float:
        scales = self.served.port.scaling.inverse().scale if self.served.port.scaling else (np.inf,)
        return float(scales[place % len(scales)])

    def _amount(self, name: str, at: int, place: int) -> str:
        return amount(self._numbers(name, at)[place], self._spread(place))

    def _span(self, at: int, place: int) -> str:
        return " to ".join(self._amount(end, at, place) for end in ("lower", "upper") if end in self.reply)

    def _times(self, at: int) -> Any:
        """Those of a forecast's steps, which are the last of what names an example."""
        times = list(self.reply["examples"].values())[-1][at]
        return np.array(times, "M8[us]" if isinstance(times[0], str) else None)

    def _steps(self, at: int) -> list[str]:
        times, column = self._times(at), list(self.reply["examples"])[-1]
        return [text if times.dtype.kind == "M" else f"{column} {text}" for text in spelled_times(times)]

    def _forecast(self) -> Card:
        port, at, band = self.served.network.blueprint.inputs[0], self.example, None
        if "lower" in self.reply:
            band = Band(self._level, *(np.array(self._numbers(end, at)) for end in ("lower", "upper")))
        title = (
            f"History and forecast: {self.examples[at]}"
            if len(self.reply["examples"]) > 1
            else "History and forecast"
        )
        past, predicted = forecast.history(port, self._data.x[0]), np.array(self._numbers("predictions", at))
        return Card.of(forecast.drawn(port, self._times(at), past, predicted, band, title), "full")

    def _each_value(self) -> Card:
        width, at = 3 if "lower" in self.reply else 2, self.example
        rows = [
            [name, self._amount("predictions", at, place), self._span(at, place)][:width]
            for place, name in enumerate(self.outputs[:_ROWS])
        ]
        title, header = ("The forecast", "Forecast") if self.kind == "forecast" else ("Each target", "Answer")
        return _table(title, [["", header, self._level][:width], *rows], len(self.outputs))

    def _each_example(self) -> Card:
        verdicts = [self.verdict(at) for at in range(min(self.count, _ROWS))]
        rows = [
            [name, own.value, own.detail.removeprefix(f"{self._level}: ")]
            for name, own in zip(self.examples, verdicts, strict=False)
        ]
        if self.kind == "forecast":  # Series may end at different times.
            rows = [
                [f"{name}, {self._steps(at)[self.output or 0]}", *rest]
                for at, (name, *rest) in enumerate(rows)
            ]
        header = ["", "Answer", self._level if "lower" in self.reply and verdicts[0].detail else ""]
        return _table("All the answers", [header, *rows], self.count)

    def _stretches(self) -> Card:
        """The steps or frames in a row that have one answer."""
        labels, named = self.reply["predictions"][self.example], self.reply.get("examples", {})
        places = (
            [f"{time:.2f} s" for time in named["time"][self.example]]
            if "frame" in named
            else range(len(labels))
        )
        runs = [list(some) for _, some in itertools.groupby(range(len(labels)), labels.__getitem__)]
        rows = [
            [f"{places[some[0]]} to {places[some[-1]]}", _listed(labels[some[0]])] for some in runs[:_ROWS]
        ]
        return _table(
            "Step by step", [["Time" if "frame" in named else "Steps (from 0)", "Answer"], *rows], len(runs)
        )


def _table(title: str, table: list[list[str]], count: int) -> Card:
    remark = f"These are the first {_ROWS} of {count:,}. lamella predict gives all." if count > _ROWS else ""
    return Card(title, remark, "full", table=table)


def _listed(values: object) -> str:
    """Labels or numbers, in lists of any depth, up to a line's worth."""
    flat = np.array(values, object).ravel()
    words = [amount(own) if isinstance(own, float) else str(own) for own in flat[:_VALUES]]
    return ", ".join([*words, "…"] if len(flat) > _VALUES else words)
