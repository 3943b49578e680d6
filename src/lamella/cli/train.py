"""`lamella train`."""

from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter, validators

from lamella.cli.console import as_json, notify, say, show
from lamella.cli.flags.running import ProcessFlags
from lamella.cli.flags.training import LearnFlags, TrainingFlags
from lamella.cli.flags.values import Count, Flag
from lamella.cli.progress import introduce, progress
from lamella.errors import SpecError
from lamella.formats import check_destination
from lamella.report.companions import Companions
from lamella.training.listeners import Listener
from lamella.workflows import training
from lamella.workflows.folds import cross_validate
from lamella.workflows.outputs import check_output, checkpoint_of, default_output, keeping_earlier
from lamella.workflows.preparing import Setup, prepare
from lamella.workflows.streaming import streaming_shards


def train(
    data: str,
    /,
    *,
    out: Path | None = None,
    runs: Path | None = None,
    no_report: Flag = False,
    resume: Flag = False,
    folds: Annotated[int, Parameter(validator=validators.Number(gte=2))] | None = None,
    stream: Flag = False,
    buffer: Count | None = None,
    print_spec: Flag = False,
    json: Flag = False,
    flags: LearnFlags = LearnFlags(),
    network: TrainingFlags = TrainingFlags(),
    together: ProcessFlags = ProcessFlags(),
) -> None:
    """Train a model on a table or on pictures, score it and save it.

    Parameters
    ----------
    data
        A table; a folder with a subfolder for each class; IDX, .npy or .npz files; or iris, digits, mnist or
        fashion_mnist.
    out
        Where to save the model. By default it is named after DATA, in the current folder, and an earlier model
        of that name is kept under a number.
    runs
        Where to record the run, for the board. By default in the folder runs, beside the model.
    no_report
        Leave only the model: no record of the run, and no report.
    resume
        Go on with a run that was stopped. Give the same data and flags again.
    folds
        Also cross-validate, with so many folds.
    stream
        Leave the data in its files, since it does not fit in memory. A glob, a URL or Spark's parts always are.
    buffer
        How many rows of a stream are shuffled together. By default 30 MB of them.
    print_spec
        Print the network as a spec to edit, and do not train.
    json
        Print the results as JSON.
    """
    if together and (folds or print_spec or network.time_budget):
        raise SpecError("--folds, --print-spec and --time-budget are for one process.")
    settings = (
        flags.settings(bool(together)) | network.settings() | {"stream": stream or None, "buffer": buffer}
    )
    path = out or default_output(data)
    with together.joined() as rank:
        if not (print_spec or rank):
            check_output(path, [data, network.spec])
            check_destination(path)
        setup = prepare(data, **streaming_shards(data, settings))
        if rank is not None:
            from lamella.workflows.together import agreed, follow

            checkpoint = checkpoint_of(path) if resume else None
            setup = agreed(setup, checkpoint)
            if rank:
                follow(setup, checkpoint)
                return
        introduce(setup)
        if print_spec:
            print(as_json(setup.spec) if json else msgspec.toml.encode(setup.spec).decode().rstrip())
            return
        check_output(path, setup.sources)
        checked = cross_validate(setup, folds, listeners=progress()) if folds else None
        companions = None if no_report else Companions(path, runs)
        with keeping_earlier([] if out else [path], notify):
            result = _run(setup, path, resume, [*filter(None, [companions]), *progress()])
    if companions:
        say(
            companions.leave_report(
                result.scored, result.test, train=result.train, evaluation=result.evaluation
            )
        )
    say("")
    if json:
        print(as_json(result.to_mapping() | ({"cross_validation": checked.to_mapping()} if checked else {})))
        return
    show(result, json=False)
    if checked:
        print(f"\n{checked}")


def _run(setup: Setup, out: Path, resume: bool, listeners: list[Listener]) -> training.TrainingResult:
    checkpoint = checkpoint_of(out)
    if resume and checkpoint.exists():
        say(f"Resuming from {checkpoint}.")
    elif resume:
        notify([f"There is no {checkpoint} to resume from, so training starts from the beginning."])
    try:
        result = training.train(setup, out=out, resume=resume, listeners=listeners)
    except KeyboardInterrupt:
        if checkpoint.exists():
            say("Stopped. To go on from here, run the same command with --resume.")
        raise
    ended = f" It ended early: {result.history.stopped}." * bool(result.history.stopped)
    say(f"Trained for {result.seconds:.1f} seconds, and saved as {out}.{ended}")
    return result
