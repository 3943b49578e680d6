"""The chart of a series' history, its forecast and the interval around that."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.charts import Chart
from lamella.charts.forecasts import Band, forecast, spelled_times
from lamella.evaluation.forecasts import ForecastEvaluation
from lamella.model.intervals import past_of
from lamella.nn.record import InputPort
from lamella.report.answers import Answers
from lamella.workflows.intervals import bounded

_FEWEST_STEPS, _LEAST_HISTORY, _HISTORY_A_STEP = 14, 60, 6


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
    horizon, starts = (
        answers.truth.shape[1],
        None if data.times is None else data.times.reshape(len(data), -1)[:, 0],
    )
    rows = rows[::-horizon][: -(-_FEWEST_STEPS // horizon)][::-1]
    past, truth = past_of(answers.source, data.x[rows]), answers.truth[rows]
    # Where windows were skipped, one forecast does not begin where the last ended.
    breaks = np.flatnonzero(~np.isclose(past[1:, -1], truth[:-1, -1], rtol=1e-5))
    first = breaks[-1] + 1 if len(breaks) else 0
    rows, band = rows[first:], None
    if result.interval:
        ends = bounded(answers.network, data[rows], level := result.interval["level"])
        band = Band(f"{100 * level:g}% interval", ends["lower"].ravel(), ends["upper"].ravel())
    again = (
        f"A new forecast starts every {f'{horizon} steps' if horizon > 1 else 'step'}."
        if len(rows) > 1
        else ""
    )
    predicted = answers.decoded(answers.output[rows]).ravel()
    times = None if starts is None else starts[rows]
    return drawn(
        answers.source,
        times,
        history(answers.source, data.x[rows[0]]),
        predicted,
        band,
        title,
        again,
        truth[first:].ravel(),
    )


def history(port: InputPort, window: NDArray[Any]) -> NDArray[Any]:
    """The target's values in a window, less any start that only repeats a season, as that of a short series does."""
    padding = 0
    for season in (1, *(port.schema.windows.seasons if port.schema and port.schema.windows else ())):
        same = np.isclose(window[:-season], window[season:], 0, 0, equal_nan=True).all(axis=1)
        padding = max(padding, int(np.append(same, False).argmin()))
    return np.asarray(past_of(port, window[None])[0, padding:])


def drawn(
    port: InputPort,
    times: NDArray[Any] | None,
    past: NDArray[Any],
    predicted: NDArray[Any],
    band: Band | None,
    title: str,
    remark: str = "",
    truth: NDArray[Any] | tuple[()] = (),
) -> Chart:
    """Over dates if the series keeps a calendar, and otherwise over steps. `times` open with that of the first step."""
    past = past[-max(_LEAST_HISTORY, _HISTORY_A_STEP * len(predicted)) :]
    steps = np.arange(-len(past), len(predicted))
    if (places := dates(port, times, steps)) is None:
        places = steps + 1
        if times is not None and port.schema and port.schema.windows:
            remark = f"Step 1 is {spelled_times(times[:1])[0]}. {remark}".strip()
    target = str(port.schema and port.schema.target)
    return forecast(places, np.append(past, truth), predicted, band, title=title, subtitle=remark, y=target)


def dates(port: InputPort, times: NDArray[Any] | None, steps: NDArray[Any]) -> NDArray[Any] | None:
    """Those that lie so many `steps` from the first of the `times`, if the series has a row for each."""
    pace = port.schema.windows.pace if port.schema and port.schema.windows else None
    if times is None or times.dtype.kind != "M" or not (pace and pace.fills):
        return None
    from lamella.data.tables.pace import Calendar  # It brings in Arrow.

    times = times.astype("M8[us]")
    return Calendar(pace).after(times[:1].repeat(len(steps)), steps, times)
