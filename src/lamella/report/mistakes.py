"""The examples that a network gets most wrong, or finds most unusual, as pictures or as rows."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamella.charts import Chart, pictures
from lamella.charts.forecasts import spelled_times
from lamella.errors import DataError, SpecError, public_name
from lamella.evaluation import Evaluation, RegressionEvaluation
from lamella.evaluation.forecasts import ForecastEvaluation
from lamella.evaluation.multilabel import MultiLabelEvaluation
from lamella.model.answers import decoded
from lamella.model.trunk import BACKBONE
from lamella.report.answers import Answers
from lamella.report.page import Card
from lamella.report.wording import amount, number, percent, signed
from lamella.workflows.anomalies import find_anomalies
from lamella.workflows.explaining.explainer import Explainer
from lamella.workflows.intervals import bounded

_PICTURES, _ROWS, _COLUMNS, _CHARACTERS, _PHRASE = 24, 10, 12, 300, 80
_REASONS, _MOST_COLUMNS_EXPLAINED = 3, 100


class Mistake(NamedTuple):
    """An example, by its position among the test data's.

    output: the position of the class, label, target or step that is wrong.
    cells: by heading, for a table. caption: for a picture.
    """

    row: int
    output: int
    cells: dict[str, str]
    caption: tuple[str, ...]


def worst(answers: Answers, limit: int) -> list[Mistake]:
    """The wrong answers that were given with most confidence, the largest errors, or the worst reconstructions."""
    result, truth = answers.result, answers.truth
    if answers.autoencodes:
        return _most_unusual(answers, limit)
    if truth is not None and isinstance(result, Evaluation):
        return _most_confident(answers, result, limit)
    if truth is not None and isinstance(result, MultiLabelEvaluation):
        return _wrong_labels(answers, truth, result, limit)
    if truth is not None and isinstance(result, RegressionEvaluation):
        return _largest_errors(answers, truth, result, limit)
    return []


def _most_confident(answers: Answers, result: Evaluation, limit: int) -> list[Mistake]:
    given, right = result.predicted[answers.rows], result.actual[answers.rows]
    wrong = np.flatnonzero((given != right) & answers.counting)
    sure = np.empty(len(wrong))
    for start in range(0, len(wrong), answers.rows_at_once):
        rows = wrong[start : start + answers.rows_at_once]
        values = answers.decoded(answers.output_for(answers.examples[rows].inputs))
        sure[start : start + len(rows)] = values[np.arange(len(rows)), given[rows]]
    found = []
    for place in _largest(sure, limit):
        row = int(wrong[place])
        actual, predicted = result.classes[right[row]], result.classes[given[row]]
        found.append(_confident(row, int(given[row]), str(actual), str(predicted), float(sure[place])))
    return found


def _wrong_labels(
    answers: Answers, truth: NDArray[Any], result: MultiLabelEvaluation, limit: int
) -> list[Mistake]:
    given = decoded(answers.port, answers.output) if answers.port else answers.output >= 0.5
    sure = np.where((given != truth) & answers.counting[:, None], np.abs(answers.output - truth), 0)

    def named(labels: NDArray[Any]) -> str:
        return "; ".join(str(result.classes[at]) for at in np.flatnonzero(labels)) or "(none)"

    return [
        _confident(row, int(sure[row].argmax()), named(truth[row]), named(given[row]), float(sure[row].max()))
        for row in _largest(sure.max(axis=1), limit)
        if sure[row].any()
    ]


def _confident(row: int, output: int, actual: str, predicted: str, sure: float) -> Mistake:
    cells = {"Actual": actual, "Predicted": predicted, "Confidence": percent(sure)}
    return Mistake(row, output, cells, (f"{predicted}, not {actual}", f"{percent(sure)} sure"))


def _largest_errors(
    answers: Answers, truth: NDArray[Any], result: RegressionEvaluation, limit: int
) -> list[Mistake]:
    values, spreads = answers.decoded(answers.output), truth.std(axis=0)
    sizes = np.where(answers.counting[:, None], np.abs(values - truth) / answers.units, -1)
    rows, found = _largest(sizes.max(axis=1), limit * sizes.shape[1]), []
    if isinstance(result, ForecastEvaluation):  # One odd day would fill the list, from each window before it.
        steps = sizes.argmax(axis=1)
        once = set({(row + steps[row], truth[row, steps[row]]): row for row in reversed(rows)}.values())
        rows = [row for row in rows if row in once]
    if not (rows := [row for row in rows if answers.counting[row]][:limit]):
        return []
    level = result.interval["level"] if result.interval else None
    ends = bounded(answers.network, answers.examples[np.array(rows)].inputs, level) if level else None
    for at, row in enumerate(rows):
        column = int(sizes[row].argmax())
        actual, predicted = (amount(own[row, column], spreads[column]) for own in (truth, values))
        error = number(values[row, column] - truth[row, column])
        cells = {"Target": result.columns[column]} if len(result.columns) > 1 else {}
        cells |= {"Actual": actual, "Predicted": predicted, "Error": error}
        if level and ends:
            low, high = (amount(ends[end][at, column], spreads[column]) for end in ("lower", "upper"))
            cells[f"{100 * level:g}% interval"] = f"{low} to {high}"
        found.append(Mistake(row, column, cells, (f"{predicted}, not {actual}", f"{error} off")))
    return found


def _most_unusual(answers: Answers, limit: int) -> list[Mistake]:
    found, unusual = find_anomalies(answers.network, answers.data), []
    for row in _largest(found.error, limit):
        cells = {"Error": number(found.error[row])}
        if found.threshold is not None:
            cells["Anomaly"] = "yes" if found.flagged[row] else "no"
        caption = (f"error {cells['Error']}", *(["an anomaly"] if cells.get("Anomaly") == "yes" else []))
        unusual.append(Mistake(row, 0, cells | {"Worst column": str(found.worst_column[row])}, caption))
    return unusual


def _largest(values: NDArray[Any], limit: int) -> list[int]:
    return [int(at) for at in np.argsort(-values, kind="stable")[:limit]]


def mistakes_chart(answers: Answers) -> Chart | None:
    """The mistakes as pictures, if the examples are pictures or clips."""
    if not answers.has_pictures or not (found := worst(answers, _PICTURES)):
        return None
    rows = [mistake.row for mistake in found]
    files = (
        [()] * len(rows)
        if "places" not in answers.data.held
        else [(own,) for own in _places(answers, rows)[1]]
    )
    return pictures(
        answers.pictures(rows),
        [(*mistake.caption, *file) for mistake, file in zip(found, files, strict=True)],
        title=_title(answers),
        subtitle="" if answers.autoencodes else "Check their labels first: some may be wrong in the data.",
    )


def mistakes_card(answers: Answers) -> Card | None:
    """The mistakes as rows of a table, if the examples are not pictures."""
    if answers.has_pictures or not (found := worst(answers, _ROWS)):
        return None
    data, schema, rows = answers.data, answers.source.schema, [mistake.row for mistake in found]
    heading, places = _places(answers, rows)
    columns = [(heading, places), *((name, [own.cells[name] for own in found]) for name in found[0].cells)]
    prose = [("Why", reasons)] if (reasons := _reasons(answers, found)) else []
    if schema and (texts := data.texts) is not None:
        for name, column in zip(schema.prose_names, texts.columns, strict=True):
            prose.append((name, list(map(_shortened, column.texts(texts.rows[rows])))))
    shown = list(answers.columns.items())[:_COLUMNS] if len(data.shape) == 2 else []
    inputs = [(name, [_cell(answers, row, at[0]) for row in rows]) for name, at in shown]
    remark = (
        "Those that it rebuilds worst."
        if answers.autoencodes
        else "Check their targets first: some may be wrong."
    )
    if reasons:
        remark += " “Why” gives roughly what moved the answer most, and by how much."
    table = [
        list(row) for row in zip(*([name, *cells] for name, cells in columns + prose + inputs), strict=True)
    ]
    running = tuple(range(len(columns), len(columns) + len(prose)))
    return Card(_title(answers), remark, "full", table=table, prose=running, stacks=True)


def _places(answers: Answers, rows: list[int]) -> tuple[str, list[str]]:
    """A heading, and what finds each example in the user's data: its line, file, id or time."""
    some = answers.data[np.array(rows)]
    if some.places is not None:
        places = [public_name(str(place)).encode(errors="replace").decode() for place in some.places]
        if len(sources := {place.rpartition(", ")[0] for place in places}) == 1 and not answers.has_files:
            return os.path.basename(sources.pop()), [place.rpartition(", ")[2] for place in places]  # noqa: PTH119
        return "File", ["/".join(place.replace(os.sep, "/").split("/")[-2:]) for place in places]
    if isinstance(answers.result, ForecastEvaluation) and some.times is not None:
        starts = spelled_times(some.times.reshape(len(rows), -1)[:, 0])
        names = [""] * len(rows) if some.series is None else [f"{name}, " for name in some.series.tolist()]
        return "Forecast from", [name + start for name, start in zip(names, starts, strict=True)]
    if answers.source.schema and answers.source.schema.form == "sequences" and some.groups is not None:
        return "Sequence", list(map(str, some.groups.tolist()))
    return "Test example (from 0)", list(map(str, answers.rows[rows]))


def _reasons(answers: Answers, found: Sequence[Mistake]) -> list[str]:
    """Of rows and texts. Sequences, wide tables and backbones would take longer than the rest of the report."""
    network, data = answers.network, answers.data
    if not (answers.columns or data.texts is not None) or len(answers.columns) > _MOST_COLUMNS_EXPLAINED:
        return []
    if network.note(BACKBONE) is not None or (answers.source.sequence and data.texts is None):
        return []
    with suppress(SpecError, DataError):  # Not every network can be explained.
        explainer, reasons = Explainer(network, rough=True), []
        for mistake in found:
            (why,) = explainer.each(answers.example(mistake.row), mistake.output)
            parts = [
                f"{_shortened(name, _PHRASE)} ({signed(share, why.label is not None)})"
                for name, share in why.strongest(_REASONS)
            ]
            several = isinstance(answers.result, MultiLabelEvaluation)
            reasons.append((f"For {why.label}: " if several else "") + ", ".join(parts))
        return reasons
    return []


def _shortened(text: str, most: int = _CHARACTERS) -> str:
    return " ".join(text[:most].split()) + ("…" if len(text) > most else "")


def _title(answers: Answers) -> str:
    if answers.autoencodes:
        return "The most unusual examples"
    return (
        "The largest errors"
        if isinstance(answers.result, RegressionEvaluation)
        else "The most confident mistakes"
    )


def _cell(answers: Answers, row: int, feature: int) -> str:
    """A value of x as the table had it, as nearly as can be told."""
    schema, value = answers.source.schema, float(answers.data.x[row, feature])
    if schema and len(schema.features) == answers.data.x.shape[1]:
        return schema.show(feature, value)
    return "" if math.isnan(value) else np.format_float_positional(np.float32(value), trim="-")
