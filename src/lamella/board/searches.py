"""The page of a search, read from its Optuna database without changing it."""

import contextlib
import math
import sqlite3
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lamella.charts import Line, lines
from lamella.errors import DataError, require
from lamella.labels import counted
from lamella.report.page import Card, Figure, Page, Section
from lamella.report.recording import SILENT_SECONDS
from lamella.report.wording import capitalised, duration, number

_ROWS, _SETTINGS = 200, 9
_METRICS = {"f1": "F1", "roc_auc": "ROC area", "r2": "R²", "rmse": "RMSE", "mse": "MSE", "mae": "MAE"}


class Trial(NamedTuple):
    """One trial. `logarithmic` names the settings that were drawn by factors."""

    number: int
    state: str
    value: float
    seconds: float | None
    params: dict[str, Any]
    logarithmic: set[str]

    @classmethod
    def of(cls, trial: Any) -> "Trial":
        """From Optuna's. `lamella tune` notes how a trial ended, which Optuna's states do not tell apart."""
        plain = ("cut short" if trial.state.name == "FAIL" else trial.state.name.lower(), trial.value)
        state, value, *_ = trial.user_attrs.get("outcome", plain)
        logarithmic = {name for name, drawn in trial.distributions.items() if getattr(drawn, "log", False)}
        seconds = trial.duration and trial.duration.total_seconds()
        return cls(
            trial.number, state, math.nan if value is None else value, seconds, trial.params, logarithmic
        )


def is_study(path: Path | None) -> bool:
    """Whether a file is a database with a study in it."""
    return path is not None and _latest_study(path) is not None


def _latest_study(path: Path) -> str | None:
    """The name of the one that had the latest trial."""
    query = "SELECT study_name FROM studies LEFT JOIN trials USING (study_id) ORDER BY trial_id DESC LIMIT 1"
    try:
        with contextlib.closing(_connect(path)) as database:
            return next((name for (name,) in database.execute(query)), None)
    except sqlite3.Error:
        return None


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=2, check_same_thread=False)


def page(name: str, path: Path) -> Page:
    """The trials of the latest study in a database."""
    trials, maximises, metric = _read(name, path)
    states = Counter(trial.state for trial in trials)
    done = [trial for trial in trials if trial.state == "complete" and math.isfinite(trial.value)]
    done.sort(key=lambda trial: trial.value, reverse=maximises)
    headline = f"{counted(len(trials), 'trial')}, and none complete yet."
    if done:
        best = f"number {done[0].number}, whose {metric} is {number(done[0].value)}"
        headline = f"The best of {counted(len(trials), 'trial')} is {best}."
    ranked = {trial.number for trial in done}
    others = [trial for trial in reversed(trials) if trial.number not in ranked]
    cards = [*_progress(done, maximises, metric), _table(done + others, metric)]
    parts = [
        Section("Trials", "", cards),
        Section("Settings", "Each dot is a complete trial.", _effects(done, metric)),
    ]
    return Page(
        title=name,
        headline=headline,
        status="running" if states["running"] and time.time() - path.stat().st_mtime < SILENT_SECONDS else "",
        figures=[Figure(state.capitalize(), f"{count:,}") for state, count in states.most_common()],
        sections=[section for section in parts if section.cards],
    )


def _read(name: str, path: Path) -> tuple[list[Trial], bool, str]:
    optuna = require("optuna", "tune", "Showing a search")
    storage = optuna.storages.RDBStorage(
        "sqlite://",
        engine_kwargs={"creator": lambda: _connect(path)},
        skip_compatibility_check=True,
        skip_table_creation=True,
    )
    try:
        study = optuna.load_study(study_name=_latest_study(path), storage=storage)
        if len(study.directions) > 1:
            raise DataError(f"The search in {name} has several objectives, and the board shows only one.")
        key = str(study.user_attrs.get("metric", ""))
        metric = f"validation {_METRICS.get(key, key.replace('_', ' '))}" if key else "score"
        trials = list(map(Trial.of, study.get_trials(deepcopy=False)))
        return trials, study.direction.name == "MAXIMIZE", metric
    finally:
        storage.remove_session()
        storage.engine.dispose()


def _progress(done: list[Trial], maximises: bool, metric: str) -> list[Card]:
    if not done:
        return []
    numbers, values = np.array(sorted((trial.number, trial.value) for trial in done)).T
    best = (np.maximum if maximises else np.minimum).accumulate(values)
    stairs = np.repeat(numbers, 2)[1:], np.repeat(best, 2)[:-1]
    series = [Line("Trial", numbers, values, joined=False), Line("Best so far", *stairs)]
    remark = f"The {metric} of each complete trial. {'Higher' if maximises else 'Lower'} is better."
    chart = lines(
        series, title="Progress", subtitle=remark, x="Trial", y=capitalised(metric), log=None, dots=False
    )
    return [Card.of(chart, "full")]


def _table(trials: list[Trial], metric: str) -> Card:
    names = list(dict.fromkeys(name for trial in trials for name in trial.params))
    rows = [
        [
            str(trial.number),
            trial.state,
            "" if math.isnan(trial.value) else number(trial.value),
            duration(trial.seconds) if trial.seconds else "",
            *(_spelled(trial.params.get(name, "")) for name in names),
        ]
        for trial in trials[:_ROWS]
    ]
    remark = "The best first." + f" {_ROWS} of {len(trials):,} are shown." * (len(trials) > _ROWS)
    header = [
        "Trial",
        "State",
        capitalised(metric),
        "Time",
        *(name.removeprefix("layers.") for name in names),
    ]
    return Card("All trials", remark, "full", table=[header, *rows])


def _spelled(value: object) -> str:
    return number(value) if isinstance(value, float) else str(value)


def _effects(done: list[Trial], metric: str) -> list[Card]:
    """The result against each setting that is a number."""
    cards = []
    for name in dict.fromkeys(name for trial in done for name in trial.params):
        used = [trial for trial in done if name in trial.params]
        if all(type(trial.params[name]) in (int, float) for trial in used):
            dots = Line(name, [trial.params[name] for trial in used], [trial.value for trial in used], False)
            by_factors = name in used[0].logarithmic
            chart = lines([dots], title=name, x=name, y=capitalised(metric), log=None, log_x=by_factors)
            cards.append(Card.of(chart, "third"))
    return cards[:_SETTINGS]
