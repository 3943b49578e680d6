"""The record and the report that a command leaves beside a model. Their failure never fails the command."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from lamella.errors import LamellaError, warn
from lamella.files import expanded
from lamella.formats import native
from lamella.labels import counted
from lamella.network import Network
from lamella.report.events import EVENTS, MODEL, PAGE, Job
from lamella.report.recorder import Recorder, keep_model, move_run
from lamella.report.recording import Recording
from lamella.report.report import Report
from lamella.report.runs import size_of
from lamella.report.watcher import outcome_of
from lamella.system import quoted
from lamella.training.file_names import name_of, report_of
from lamella.training.run import Run

_WORTH_A_WORD = 100_000_000  # bytes of earlier runs


class Companions(Recorder):
    """For the model file iris.lamella: the run in runs/iris, and then iris.report.html.

    In a `with` block, the run counts as going on until the block ends, and not only while the network is fitted.
    job: what the command knows of the run, beyond what the listener sees.
    """

    _recorded = _in_block = _saved = False

    def __init__(self, model: Path, runs: Path | None = None, job: Job | None = None) -> None:
        super().__init__(_folder_of(model, runs), model=False)
        self._model_file, self._job = model, job or Job()

    def __enter__(self) -> Self:
        self._in_block = True
        return self

    def __exit__(self, _: object, error: BaseException | None, trace: object) -> None:
        if error and self._recorded and not self._saved:
            with suppress(OSError):
                self._note_failure(error)
        self._let_go()

    def _note_failure(self, error: BaseException) -> None:
        """The fit may have ended well, and the run still have failed: in scoring, training again or saving."""
        if (end := Recording.read(self.folder).end) and end.outcome in ("finished", "stopped"):
            failed = replace(end, outcome=outcome_of(error), reason=str(error) or None, checksum=None)
            with (self.folder / EVENTS).open("ab") as record:
                record.write(msgspec.json.encode(failed) + b"\n")

    def _let_go(self) -> None:
        if self._recorded:
            self._lock.close()

    def job(self, run: Run) -> Job:
        return self._job if self._job.settings else replace(self._job, settings=super().job(run).settings)

    def on_start(self, run: Run) -> None:
        self._let_go()  # A further fit takes the lock anew.
        try:
            super().on_start(run)
            self._recorded = True
        except Exception as error:
            warn(f"{error} Training goes on without a record.")

    def close(self, run: Run) -> None:
        if self._in_block:
            self._file.close()
        else:
            super().close(run)

    def leave_report(self, network: Network, test: Any, saved: Network | None = None, **more: Any) -> str:
        """Write the report once the model is saved, and give what to tell the user. `more` is as for Report.

        saved: the network in the model's file, if that was trained again after `network` was scored.
        """
        path, run = (
            report_of(self._model_file),
            self if self._recorded and (self.folder / EVENTS).exists() else None,
        )
        self._saved = True
        # Not the model's name, which the next run may take.
        title = f"{Path(self._job.data.get('data', '')).name or 'Model'}, trained {time.strftime('%Y-%m-%d %H:%M')}"
        try:
            report = Report(network, test, run=run, title=title, **more)
            report.save(path)
            if run:
                keep_model(saved or network, self.folder, expanded(self._model_file))
                report.publish(model=False)
            return tell(report, path) + self._about_earlier_runs()
        except Exception as error:
            return f"The model is saved, but its report could not be finished: {error}"

    def _about_earlier_runs(self) -> str:
        """Each may hold the only copy of a model that has been replaced, so none is ever deleted for the user."""
        folders = self.earlier().values()
        size = sum(map(size_of, folders))
        if size < _WORTH_A_WORD:
            return ""
        held = f"{size / 1e6:,.0f} MB in {counted(len(folders), 'earlier run')}"
        return f" There are {held}. To see and remove runs: lamella runs {quoted(str(self.folder.parent))}"


def retire_record(model: Path, kept: Path | None, runs: Path | None) -> None:
    """Once `model` has been replaced, move the earlier one's record: to the name that it is `kept` under, or aside."""
    record = Recorder(_folder_of(model, runs))
    with suppress(OSError, LamellaError):
        # Runs that were stopped may have come since, and this one has moved the last of them aside.
        folders = [record.folder, *(folder for _, folder in sorted(record.earlier().items(), reverse=True))]
        last = next((folder for folder in folders if (folder / PAGE).exists()), None)
        if kept and last and _origin(last / MODEL) == _origin(kept):
            (own := Recorder(_folder_of(kept, runs))).move_aside()
            move_run(last, own.folder)
            last.rmdir()
        elif last == record.folder:
            record.move_aside()


def _origin(model: Path) -> object:
    """The scores tell a run. Its weights do not: the network that is saved may have been trained again."""
    note = native.read(model).notes.get("origin")
    return note and note.data.get("metrics")


def _folder_of(model: Path, runs: Path | None) -> Path:
    return (runs or model.parent / "runs") / (name_of(model).strip(". ") or "model")


def tell(report: Report, path: Path) -> str:
    """Where a report is, and the titles of its findings."""
    titles = "".join(f" {finding.title}." for finding in report.findings)
    return f"The report is in {path}." + f" It found:{titles}" * bool(titles)
