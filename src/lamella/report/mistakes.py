"""The examples that a network gets most wrong, as pictures or as rows."""

import math
from typing import NamedTuple

import numpy as np

from lamella.charts import Chart, pictures
from lamella.evaluation import Evaluation, RegressionEvaluation
from lamella.report.answers import Answers
from lamella.report.page import Card
from lamella.report.wording import number, percent

_PICTURES, _ROWS, _COLUMNS, _CHARACTERS = 24, 10, 12, 300


class Mistake(NamedTuple):
    """A row of the test data, from 0. `size` is the wrong class's probability, or the error."""

    row: int
    actual: str
    predicted: str
    size: str


def worst(answers: Answers, limit: int) -> list[Mistake]:
    """The wrong classes that were given with most confidence, or the largest errors."""
    result, truth = answers.result, answers.truth
    if truth is None or not isinstance(result, Evaluation | RegressionEvaluation):
        return []
    if isinstance(result, Evaluation):
        return _most_confident(answers, result, limit)
    values = answers.decoded(answers.output)
    errors = values - truth
    columns = np.abs(errors).argmax(axis=1)
    return [
        Mistake(int(row), *(number(each[row, columns[row]]) for each in (truth, values, errors)))
        for row in np.argsort(-np.abs(errors).max(axis=1), kind="stable")[:limit]
    ]


def _most_confident(answers: Answers, result: Evaluation, limit: int) -> list[Mistake]:
    given, right = result.predicted[answers.rows], result.actual[answers.rows]
    wrong = np.flatnonzero(given != right)
    sure = np.empty(len(wrong))
    for start in range(0, len(wrong), answers.rows_at_once):
        rows = wrong[start : start + answers.rows_at_once]
        values = answers.decoded(answers.output_for(answers.examples[rows].inputs))
        sure[start : start + len(rows)] = values[np.arange(len(rows)), given[rows]]
    found = []
    for place in np.argsort(-sure, kind="stable")[:limit]:
        row = int(wrong[place])
        actual, predicted = result.classes[right[row]], result.classes[given[row]]
        found.append(Mistake(row, str(actual), str(predicted), percent(float(sure[place]))))
    return found


def mistakes_chart(answers: Answers) -> Chart | None:
    """The mistakes as pictures, if the examples are pictures."""
    if not answers.picture_shape or not (found := worst(answers, _PICTURES)):
        return None
    sure = isinstance(answers.result, Evaluation)
    return pictures(
        list(answers.as_pixels(answers.data.x[[mistake.row for mistake in found]])),
        [
            (f"{each.predicted}, not {each.actual}", f"{each.size} {'sure' if sure else 'off'}")
            for each in found
        ],
        title=_title(answers),
        subtitle="Check their labels first: some may be wrong in the data.",
    )


def mistakes_card(answers: Answers) -> Card | None:
    """The mistakes as rows of a table, if the examples are not pictures."""
    if answers.picture_shape or not (found := worst(answers, _ROWS)):
        return None
    shown = dict(list(answers.columns.items())[:_COLUMNS]) if answers.data.x.ndim == 2 else {}
    size = "Confidence" if isinstance(answers.result, Evaluation) else "Error"
    schema, texts = answers.source.schema, answers.data.texts
    prose = dict(zip(schema.prose_names, texts.columns, strict=True)) if schema and texts is not None else {}
    rows = [
        [
            *map(str, mistake._replace(row=answers.rows[mistake.row])),
            *(_shortened(column.texts(texts.rows[[mistake.row]])[0]) for column in prose.values() if texts),
            *(_cell(answers, mistake.row, at[0]) for at in shown.values()),
        ]
        for mistake in found
    ]
    remark = "Examples are counted from 0 in the test data. Check their targets first: some may be wrong."
    return Card(
        _title(answers),
        remark,
        "full",
        table=[["Example", "Actual", "Predicted", size, *prose, *shown], *rows],
        prose=tuple(range(4, 4 + len(prose))),
    )


def _shortened(text: str) -> str:
    return " ".join(text[:_CHARACTERS].split()) + ("…" if len(text) > _CHARACTERS else "")


def _title(answers: Answers) -> str:
    return "The most confident mistakes" if isinstance(answers.result, Evaluation) else "The largest errors"


def _cell(answers: Answers, row: int, feature: int) -> str:
    """A value of x as the table had it, as nearly as can be told."""
    schema, value = answers.source.schema, float(answers.data.x[row, feature])
    if schema and len(schema.features) == answers.data.x.shape[1]:
        return schema.show(feature, value)
    return "" if math.isnan(value) else np.format_float_positional(np.float32(value), trim="-")
