"""The seasons of a series: after how many rows it repeats itself."""

import numpy as np

from lamella.data.dates import DAY
from lamella.data.encoders.steps import Pace
from lamella.data.store import Array

LONGEST = 360
"""In rows. A year of days is left to the calendar, since a window would cost as much data."""

_MOST_ROWS, _MOST_SERIES = 20_000, 200


def calendar_seasons(pace: Pace | None) -> list[int]:
    """How many rows a day, a week and a year have, where that is more than one and not too many."""
    if pace is None:
        return []
    if pace.months:
        rows = [12 / pace.months]
    else:
        week = round(7 * DAY / pace.seconds)
        open_ = np.ones(week if pace.closed else 0, bool)
        for start, stop in pace.closed:
            open_[start:stop] = False
        days = len(np.unique(np.flatnonzero(open_) * pace.seconds // DAY)) or 7
        in_week = int(open_.sum()) or 7 * DAY / pace.seconds
        rows = [in_week / days, in_week, round(365.25 / 7 * in_week)]
    return sorted({int(count) for count in rows if count % 1 == 0 and 1 < count <= LONGEST})


def find_seasons(values: Array, lengths: Array, pace: Pace | None) -> tuple[int, ...]:
    """Those that the values show, the shortest first: the calendar's, or failing those any other one.

    values: (rows,) one series after another, with NaN for gaps. lengths: (series,).
    """
    longest = min(int(np.median(lengths)) * 2 // 5, LONGEST)
    if longest < 2:
        return ()
    likeness, rows = _autocorrelation(values, lengths, 2 * longest + 1)
    found: list[int] = []
    for season in calendar_seasons(pace):
        if season <= longest and _stands_out(likeness, season, found[-1] if found else 1, 2 / rows**0.5):
            found.append(season)
    if found:
        return tuple(found)
    lags = np.arange(2, longest + 1)
    peaks = lags[(likeness[lags] > likeness[lags - 1]) & (likeness[lags] >= likeness[lags + 1])]
    highest = [lag for lag in peaks if likeness[lag] >= likeness[lag - lag // 4 : lag + lag // 4 + 1].max()]
    peaks = np.array([lag for lag in highest if _stands_out(likeness, lag, 1, 5 / rows**0.5)], int)
    # Multiples of a season are as like as itself, and may by chance be a little more so.
    best = likeness[peaks].max(initial=0.2)
    return tuple(peaks[likeness[peaks] >= 0.9 * best][:1].tolist()) if best > 0.2 else ()


def default_window(seasons: tuple[int, ...], horizon: int, lengths: Array, known: bool) -> int:
    """Many short seasons or a few long ones, and twice the horizon, as far as series of these `lengths` allow."""
    season, length = max(seasons, default=1), int(np.quantile(lengths, 0.4))
    # Many rows make long windows dear, and let the network learn the usual shape of a season.
    few = lengths.sum() < 3000
    count = 16 if season <= 7 else 8 if season <= 12 else 4 if season <= 60 or (seasons[1:] and few) else 2
    wanted = min(max(count * season if seasons else 112, 2 * horizon), 2 * LONGEST)
    room = max((length - horizon) * 11 // 20, min(season, length - horizon - 2), 2)
    return max(min(wanted + (horizon if known else 0), room), horizon if known else 1)


def _autocorrelation(values: Array, lengths: Array, lags: int) -> tuple[Array, int]:
    """(lags,) the mean over the series, each without its trend; and the number of rows that it comes from."""
    products, pairs = np.zeros((2, lags))
    for series in np.split(values, np.cumsum(lengths)[:-1])[:: -(-len(lengths) // _MOST_SERIES)]:
        known = np.isfinite(series := series[-_MOST_ROWS:])
        if (at := np.flatnonzero(known)).size < 4 or not np.ptp(series[at]):
            continue
        trend = np.polynomial.Polynomial.fit(at, series[at], 1)(np.arange(len(series)))
        rest = np.where(known, series - trend, 0)
        if (deviation := rest[at].std()) > 1e-9 * np.ptp(series[at]):
            products += _lagged_sums(np.clip(rest / deviation, -4, 4), lags)
            pairs += _lagged_sums(known, lags)
    means = products / np.maximum(pairs, 1)
    return means / (means[0] or 1), max(round(pairs[0]), 1)


def _lagged_sums(x: Array, lags: int) -> Array:
    size = 1 << (len(x) + lags).bit_length()
    return np.fft.irfft(np.abs(np.fft.rfft(x, size)) ** 2, size)[:lags]


def _stands_out(likeness: Array, season: int, shorter: int, chance: float) -> bool:
    """As a sharp peak among the multiples of a `shorter` season, or as a wave that falls and comes back."""
    beside = (likeness[season - shorter] + likeness[season + shorter]) / 2
    sharp = (likeness[season] - beside) / max(1 - likeness[shorter], 1e-9) > max(chance, 0.03)
    rise = likeness[season] - likeness[season // 4 + 1 : 3 * season // 4 + 1].min(initial=1)
    return bool(sharp or (shorter == 1 and likeness[season] > 0.2 and rise > max(0.5, 2 * chance)))
