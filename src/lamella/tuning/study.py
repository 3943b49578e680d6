"""The record of a search in a database, which several threads, processes and machines may share."""

import contextlib
import os
import socket
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, cast

import optuna
import sqlalchemy
from optuna.trial import FrozenTrial, TrialState

from lamella import system
from lamella.errors import FileError, MissingExtraError
from lamella.files import StrPath, check_writable, expanded
from lamella.tuning.result import State, Trial

# A running trial that shows no sign of life for so long belonged to a machine that is gone.
_SECONDS_OF_SILENCE = 120
_ATTEMPTS = 4
_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)


@contextlib.contextmanager
def open_study(
    storage: StrPath, name: str, metric: str, lower_is_better: bool, seed: int, command: str = ""
) -> Iterator["Study"]:
    """The study of this name in a SQLite file or at a database URL, made if need be."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    shown = "the study's database"
    try:
        url = _url(storage)
        shown = str(url.set(query={})) if "://" in str(storage) else str(storage)  # without the password
        study, database = _connect(url, name, "minimize" if lower_is_better else "maximize")
        try:
            with _announced(study, command):
                yield Study(study, metric, seed)
        finally:
            database.remove_session()
            database.engine.dispose()
    except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        reason = str(getattr(error.__cause__ or error, "orig", None) or error.__cause__ or error)
        raise FileError(f"Cannot keep the study in {shown}: {reason.splitlines()[0]}.") from error
    finally:
        optuna.logging.set_verbosity(verbosity)


@contextlib.contextmanager
def _announced(study: optuna.Study, command: str) -> Iterator[None]:
    """Tell the board who searches, so that it sees a kill between two trials too, and how to go on."""
    search = {"worker": [socket.gethostname(), os.getpid()], "command": command, "directory": str(Path.cwd())}
    study.set_user_attr("search", search | {"status": "running"})
    status = "interrupted"
    try:
        yield
        status = ""
    finally:
        study.set_user_attr("search", search | {"status": status})


def _url(storage: StrPath) -> sqlalchemy.URL:
    if "://" in str(storage):
        try:
            return sqlalchemy.make_url(str(storage))
        except ValueError:
            raise FileError("The study's URL is not of the form postgresql://user@host:port/name.") from None
    check_writable(storage)
    return sqlalchemy.URL.create("sqlite", database=str(expanded(storage)))


def _connect(
    url: sqlalchemy.URL, name: str, direction: Literal["minimize", "maximize"]
) -> tuple[optuna.Study, optuna.storages.RDBStorage]:
    options = {"connect_args": {"timeout": 60}} if url.get_backend_name() == "sqlite" else {}
    attempt = 0
    while True:
        try:
            database = optuna.storages.RDBStorage(url.render_as_string(hide_password=False), options)
            study = optuna.create_study(
                storage=database, study_name=name, direction=direction, load_if_exists=True
            )
            return study, database
        except ImportError as error:
            raise MissingExtraError(
                f'There is no driver for {url.drivername}. For PostgreSQL, run: pip install "psycopg[binary]"'
            ) from error
        except (sqlalchemy.exc.DatabaseError, optuna.exceptions.StorageInternalError):
            attempt += 1  # Of two that start at once, one finds the tables half made.
            if attempt == _ATTEMPTS:
                raise
            time.sleep(0.1 * 2**attempt)


class Study:
    """Hands out trials within a budget that all its users share."""

    def __init__(self, study: optuna.Study, metric: str, seed: int) -> None:
        self._study, self._lock = study, threading.Lock()
        self._heard: dict[int, tuple[Any, float]] = {}
        self._metric, self._seed = metric, seed
        study.set_user_attr("metric", metric)  # for the board
        study.pruner = optuna.pruners.MedianPruner(n_startup_trials=5, n_warmup_steps=3)

    def begin(self, budget: int | None, planned: Sequence[dict[str, Any]]) -> optuna.Trial | None:
        """A new trial, or None while the finished and the running ones fill the budget.

        It takes the first of the `planned` values that no other trial has, and draws whatever they leave open.
        """
        with self._lock:
            if budget is not None and len(self._counted()) >= budget:
                return None
            trial = self._study.ask()
            trial.set_user_attr("worker", [socket.gethostname(), os.getpid()])
            earlier = [other for other in self._counted() if other.number < trial.number]
            if budget is not None and len(earlier) >= budget:  # Another process took the last place first.
                self.abandon(trial.number)
                return None
            # Those that a process has only just begun have not said yet, and take the next ones in order.
            taken = [other.user_attrs.get("planned") for other in earlier]
            left = [values for values in planned if values not in taken][taken.count(None) :]
            trial.set_user_attr("planned", left[0] if left else {})
            return trial

    def sample(self, trial: optuna.Trial, suggest: Any) -> Any:
        """`suggest(trial)`, drawn by a sampler seeded for this trial, so that no two workers draw alike."""
        with (
            self._lock,
            warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning),
        ):
            seed = (self._seed * 1_000_003 + trial.number) % (1 << 32)
            self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=6, seed=seed)
            if planned := trial.user_attrs["planned"]:
                self._study.sampler = optuna.samplers.PartialFixedSampler(planned, self._study.sampler)
            return suggest(trial)

    def end(self, trial: optuna.Trial, state: State, score: float | None = None, note: str = "") -> Trial:
        """Record the outcome. To the sampler all but a complete trial count as pruned, so it keeps away."""
        trial.set_user_attr("outcome", [state, score, note])
        complete = state == "complete"
        frozen = self._study.tell(trial, score if complete else None, _FINISHED[not complete])
        return self._described(frozen)

    def abandon(self, number: int) -> None:
        """Take a trial that was cut short out of the count."""
        with contextlib.suppress(optuna.exceptions.UpdateFinishedTrialError):
            self._study.tell(number, state=TrialState.FAIL, skip_if_finished=True)

    def trials(self) -> list[Trial]:
        """The finished trials: the complete ones first, and from best to worst."""
        sign = 1 if self._study.direction == optuna.study.StudyDirection.MINIMIZE else -1
        found = map(self._described, self._study.get_trials(deepcopy=False, states=_FINISHED))
        return sorted(found, key=lambda t: (t.state != "complete", t.score is None, sign * (t.score or 0)))

    def _described(self, trial: FrozenTrial) -> Trial:
        state, score, note = trial.user_attrs["outcome"]
        seconds = trial.duration.total_seconds() if trial.duration else 0.0
        return Trial(trial.number, cast(State, state), score, seconds, dict(trial.params), self._metric, note)

    def _counted(self) -> list[FrozenTrial]:
        counted = []
        for trial in self._study.get_trials(deepcopy=False, states=(*_FINISHED, TrialState.RUNNING)):
            if trial.state == TrialState.RUNNING and self._is_orphan(trial):
                self.abandon(trial.number)
            else:
                counted.append(trial)
        return counted

    def _is_orphan(self, trial: FrozenTrial) -> bool:
        host, process = trial.user_attrs.get("worker", (None, 0))
        if host == socket.gethostname() and not system.is_alive(process):
            return True
        # Only this machine's clock is read, since those of two machines differ.
        pulse, now = trial.user_attrs.get("pulse"), time.monotonic()
        if trial.number not in self._heard or self._heard[trial.number][0] != pulse:
            self._heard[trial.number] = (pulse, now)
        return now - self._heard[trial.number][1] > _SECONDS_OF_SILENCE
