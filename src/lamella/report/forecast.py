"""The chart of a series' history, its forecast and the interval around that."""

import numpy as np

from lamella import charts
from lamella.charts import Chart, Line
from lamella.evaluation.forecasts import ForecastEvaluation
from lamella.model.intervals import past_of
from lamella.report.answers import Answers
from lamella.workflows.intervals import bounded

_FEWEST_STEPS, _MOST_HISTORY = 14, 400


def forecast_chart(answers: Answers) -> Chart | None:
    """The latest forecast of the series with the median MASE. Of a short horizon, several in a row."""
    result, data = answers.result, answers.data
    if not isinstance(result, ForecastEvaluation) or answers.truth is None:
        return None
    rows, title = np.arange(len(data)), "History and forecast"
    if data.series is not None and len(result.series) > 1:
        present = set(data.series.tolist())
        ranked = sorted(
            (own["mase"] or 0, own["series"]) for own in result.per_series if own["series"] in present
        )
        name = ranked[len(ranked) // 2][1]
        rows, title = rows[data.series == name], f"{title}: {name}, of middling error"
    horizon = answers.truth.shape[1]
    rows = rows[::-horizon][: -(-_FEWEST_STEPS // horizon)][::-1]
    past, truth = past_of(answers.source, data.x[rows]), answers.truth[rows]
    # Where windows were skipped, one forecast does not begin where the last ended.
    breaks = np.flatnonzero(~np.isclose(past[1:, -1], truth[:-1, -1], rtol=1e-5))
    first = breaks[-1] + 1 if len(breaks) else 0
    rows, history, truth = rows[first:], past[first, -_MOST_HISTORY:], truth[first:].ravel()
    steps = np.arange(1, len(truth) + 1)
    lines = [
        Line("Actual", np.arange(1 - len(history), len(truth) + 1), np.append(history, truth)),
        Line("Forecast", steps, answers.decoded(answers.output[rows]).ravel()),
    ]
    if result.interval:
        ends = bounded(answers.network, data[rows], level := result.interval["level"])
        lines += [Line(f"{100 * level:g}% interval", steps, ends[end].ravel()) for end in ("lower", "upper")]
    remark = f"Step 1 is {data.times[rows[0], 0]}." if data.times is not None and data.times.ndim > 1 else ""
    if len(rows) > 1:
        remark += f" A new forecast starts every {f'{horizon} steps' if horizon > 1 else 'step'}."
    target = str(answers.source.schema and answers.source.schema.target)
    remark = remark.replace("T00:00:00.000000", "").replace("T00:00:00", "").strip()
    return charts.lines(lines, title=title, subtitle=remark, x="Step", y=target, dots=len(truth) == 1)
