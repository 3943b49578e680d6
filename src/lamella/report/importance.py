"""How much a network leans on each column, found by shuffling one at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.charts import Chart, bars
from lamella.evaluation import Evaluation, RegressionEvaluation
from lamella.evaluation.multilabel import MultiLabelEvaluation
from lamella.evaluation.weights import Weights, mean, weights_at
from lamella.report.answers import Answers

MOST_COLUMNS = 300

_SHOWN = 15
_ROWS, _FEWEST_ROWS = 2000, 200
# Of all passes together, counted as one for each parameter, row and time step.
_MULTIPLICATIONS = 3e9


def importance(answers: Answers) -> dict[str, float]:
    """By column, the largest first: how far the log loss, or the RMSE, rises when it is shuffled among the rows."""
    columns, data, truth = answers.columns, answers.data, answers.truth
    measurable = (
        isinstance(answers.result, Evaluation | MultiLabelEvaluation | RegressionEvaluation)
        and data.lengths is None
    )
    prose = " and ".join(answers.source.schema.prose_names) if answers.source.schema and columns else ""
    if truth is None or not measurable or not 2 <= len(columns) + bool(prose) <= MOST_COLUMNS:
        return {}
    cost = answers.network.summary().parameters * len(columns) * (data.x[0].size // data.x.shape[-1])
    count = int(np.clip(_MULTIPLICATIONS / max(cost, 1), _FEWEST_ROWS, _ROWS))
    random = np.random.default_rng(0)
    # Few rows are repeated, to shuffle them in more ways.
    rows = random.permutation(len(data))
    if (weights := weights_at(answers.result.weights, answers.rows)) is not None:
        rows = rows[weights[rows] > 0]
    if not len(rows):
        return {}
    rows = np.resize(rows, count)
    truth, weights = truth[rows], weights_at(weights, rows)
    inputs, others = answers.examples[rows].inputs, data.x[shuffled := random.permutation(rows)]
    intact, rises = _error(answers, answers.output_for(inputs), truth, weights), {}
    for name, positions in columns.items():
        x = inputs[answers.source.name].x.copy()
        x[..., positions] = others[..., positions]
        rises[name] = _error(answers, answers.output_for(answers.with_x(inputs, x)), truth, weights) - intact
    if prose:  # The texts are the last input.
        name, texts = list(answers.examples.inputs.items())[-1]
        rises[prose] = (
            _error(answers, answers.output_for(inputs | {name: texts[shuffled]}), truth, weights) - intact
        )
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


def _error(answers: Answers, output: NDArray[Any], truth: NDArray[Any], weights: Weights) -> float:
    values = answers.decoded(output)
    if isinstance(answers.result, RegressionEvaluation):
        return float(np.sqrt(mean(((values.astype(np.float64) - truth) / answers.units) ** 2, weights)))
    if isinstance(answers.result, MultiLabelEvaluation):
        return -mean(np.log(np.abs(1 - truth - values).clip(1e-7, None)), weights)
    known = np.flatnonzero(truth < values.shape[1])
    own = values[known, truth[known]].astype(np.float64)
    return -mean(np.log(own.clip(1e-7, None)), weights_at(weights, known)) if len(known) else 0.0


def importance_chart(answers: Answers) -> Chart | None:
    """The columns that matter most, if there are columns to shuffle."""
    if not (rises := importance(answers)):
        return None
    error = "RMSE" if isinstance(answers.result, RegressionEvaluation) else "log loss"
    if error == "RMSE" and len(answers.units) > 1:
        error = "RMSE, in standard deviations"
    some = f" These are the top {_SHOWN} of {len(rises)}." * (len(rises) > _SHOWN)
    return bars(
        list(rises)[:_SHOWN],
        list(rises.values())[:_SHOWN],
        title="Which columns matter",
        subtitle=f"How much worse it does with one shuffled. Columns that are alike share the credit.{some}",
        x=f"Rise in {error}",
    )
