"""The page of a search, read from its Optuna database without changing it."""

import contextlib
import math
import shutil
import socket
import sqlite3
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from lamella import system
from lamella.board.folder import NotFoundError
from lamella.charts import Line, lines
from lamella.charts.names import shortened
from lamella.errors import DataError, require
from lamella.labels import counted
from lamella.report.page import Card, Figure, Finding, Page, Section
from lamella.report.recording import SILENT_SECONDS
from lamella.report.wording import capitalised, duration, number

_ROWS, _SETTINGS = 200, 9
_METRICS = {"f1": "F1", "roc_auc": "ROC area", "r2": "R²", "rmse": "RMSE", "mse": "MSE", "mae": "MAE"}
_UNFINISHED = {
    "dead": ("This search is dead", "Its process was killed or crashed."),
    "silent": ("This search may be dead", "It has not finished, and has written nothing for a while."),
    "interrupted": ("This search was stopped", "Ctrl-C or an error ended it early."),
}
_PRUNED = "Stopped early for being behind the others. The best first, by the score at which each was stopped."
_LATEST = "SELECT study_name, study_id FROM studies LEFT JOIN trials USING (study_id) ORDER BY trial_id DESC LIMIT 1"
_SEARCH = "SELECT value_json FROM study_user_attributes WHERE study_id = ? AND key = 'search'"
_WORKERS = """
    SELECT number, value_json FROM trials LEFT JOIN trial_user_attributes AS noted
    ON noted.trial_id = trials.trial_id AND key = 'worker' WHERE study_id = ? AND state = 'RUNNING'
"""
_Worker = tuple[str, int] | None


class _Search(msgspec.Struct):
    """What the latest `tune` noted of itself in the study."""

    status: str = ""
    worker: _Worker = None
    command: str = ""
    directory: str = ""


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


class Life(NamedTuple):
    """How the study that had the latest trial stands.

    status: running, dead, silent or interrupted; empty if it has ended.
    running: the status of each trial that the database has as running, by its number.
    """

    study: str
    status: str
    running: dict[int, str]
    search: _Search


def life_of(path: Path | None) -> Life | None:
    """None unless the file is a database with a study in it. It needs no Optuna, and is quick."""
    if path is None:
        return None
    try:
        with contextlib.closing(_connect(path)) as database:
            if not (latest := database.execute(_LATEST).fetchone()):
                return None
            workers, noted = (
                database.execute(_WORKERS, latest[1:]).fetchall(),
                database.execute(_SEARCH, latest[1:]).fetchone(),
            )
        quiet = time.time() - path.stat().st_mtime > SILENT_SECONDS
        search = msgspec.json.decode(noted[0], type=_Search) if noted else _Search()
        running = {
            at: _status(msgspec.json.decode(own or "null", type=_Worker), quiet) for at, own in workers
        }
    except (sqlite3.Error, OSError, msgspec.DecodeError):
        return None
    own = _status(search.worker, quiet) if search.status == "running" else search.status
    status = next((name for name in ("running", *_UNFINISHED) if name in (own, *running.values())), "")
    return Life(latest[0], status, running, search)


def _status(worker: _Worker, quiet: bool) -> str:
    if worker and worker[0] == socket.gethostname() and not system.is_alive(worker[1]):
        return "dead"
    return "silent" if quiet else "running"


def _connect(path: Path) -> sqlite3.Connection:
    """A kill within a write leaves a journal to be played back, which is done on a copy."""
    database = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=2, check_same_thread=False)
    try:
        database.execute("PRAGMA schema_version").fetchall()
        return database
    except sqlite3.Error as error:
        database.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_READONLY_ROLLBACK:
            raise
    with tempfile.TemporaryDirectory() as scratch:
        for suffix in ("-journal", ""):
            shutil.copyfile(f"{path}{suffix}", Path(scratch, f"study{suffix}"))
        with contextlib.closing(sqlite3.connect(Path(scratch, "study"))) as copy:
            copy.backup(database := sqlite3.connect(":memory:", check_same_thread=False))
    return database


def page(name: str, path: Path) -> Page:
    """The trials of the latest study in a database."""
    if not (life := life_of(path)):
        raise NotFoundError(f"{name} holds no search.")
    read, maximises, metric = _read(name, path, life.study)
    states = {at: "no sign of life" if status == "silent" else status for at, status in life.running.items()}
    trials = [
        own._replace(state=states.get(own.number, own.state)) if own.state == "running" else own
        for own in read
    ]
    ranked = sorted(
        trials, key=lambda own: (math.isnan(own.value), (-1 if maximises else 1) * np.nan_to_num(own.value))
    )
    done = [trial for trial in ranked if trial.state == "complete" and math.isfinite(trial.value)]
    headline = f"{counted(len(trials), 'trial')}, and none complete yet."
    if done:
        best = f"number {done[0].number}, whose {metric} is {number(done[0].value)}"
        headline = f"The best of {counted(len(trials), 'trial')} is {best}."
    pruned = [trial for trial in ranked if trial.state == "pruned"]
    listed = {trial.number for trial in (*done, *pruned)}
    tables = [
        (
            "Unfinished trials",
            "The latest first.",
            [own for own in reversed(trials) if own.number not in listed],
        ),
        ("Complete trials", "The best first.", done),
        ("Pruned trials", _PRUNED, pruned),
    ]
    cards = [_table(title, remark, some, metric) for title, remark, some in tables if some]
    command = [Card("Command", "", "full", code=life.search.command)] if life.search.command else []
    parts = [
        Section("Trials", "", [*_progress(done, maximises, metric), *cards]),
        Section("Settings", "Each dot is a complete trial.", [*_effects(done, metric), *command]),
    ]
    counts = Counter(trial.state for trial in trials).most_common()
    return Page(
        title=name,
        headline=headline,
        status=life.status,
        figures=[Figure(state.capitalize(), f"{count:,}") for state, count in counts],
        findings=[_unfinished(life)] if life.status in _UNFINISHED else None,
        sections=[section for section in parts if section.cards],
    )


def _unfinished(life: Life) -> Finding:
    how = f"run this in {life.search.directory}:" if life.search.command else "start the same search again."
    advice = f"Its finished trials are kept. To resume, {how}"
    return Finding(life.status, *_UNFINISHED[life.status], advice, life.search.command)


def _read(name: str, path: Path, study_name: str) -> tuple[list[Trial], bool, str]:
    optuna = require("optuna", "tune", "Showing a search")
    storage = optuna.storages.RDBStorage(
        "sqlite://",
        engine_kwargs={"creator": lambda: _connect(path)},
        skip_compatibility_check=True,
        skip_table_creation=True,
    )
    try:
        study = optuna.load_study(study_name=study_name, storage=storage)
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


def _table(title: str, remark: str, trials: list[Trial], metric: str) -> Card:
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
    if len(trials) > _ROWS:
        remark += f" {_ROWS} of {len(trials):,} are shown."
    header = [
        "Trial",
        "State",
        capitalised(metric),
        "Time",
        *(name.removeprefix("layers.") for name in names),
    ]
    return Card(title, remark, "full", table=[header, *rows])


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
            chart = lines(
                [dots],
                title=name,
                x=shortened([name], 30)[0],
                y=capitalised(metric),
                log=None,
                log_x=by_factors,
            )
            cards.append(Card.of(chart, "third"))
    return cards[:_SETTINGS]
