"""`lamella train`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter, validators

from lamella import system, workflows
from lamella.cli.console import as_json, notify, say, show
from lamella.cli.flags.running import ProcessFlags
from lamella.cli.flags.training import LearnFlags, TrainingFlags
from lamella.cli.flags.values import Count, Flag
from lamella.cli.invocation import command_line
from lamella.cli.progress import FeatureLines, introduce, progress
from lamella.cli.saving import destination
from lamella.errors import SpecError
from lamella.formats import check_destination
from lamella.model.memo import remembering
from lamella.report.companions import Companions
from lamella.report.events import Job
from lamella.report.jobs import job_of_setup
from lamella.training.file_names import checkpoint_of
from lamella.training.listeners import Listener
from lamella.workflows.destination import Destination
from lamella.workflows.outputs import check_output, default_output


def train(
    data: str,
    /,
    *more: str,
    out: Path | None = None,
    start_from: Annotated[Path | None, Parameter(name="--from")] = None,
    runs: Path | None = None,
    no_report: Flag = False,
    resume: Flag = False,
    folds: Annotated[int, Parameter(validator=validators.Number(gte=2))] | None = None,
    stream: Flag = False,
    buffer: Count | None = None,
    print_spec: Flag = False,
    find_lr: Path | None = None,
    json: Flag = False,
    flags: LearnFlags = LearnFlags(),
    network: TrainingFlags = TrainingFlags(),
    together: ProcessFlags = ProcessFlags(),
) -> None:
    """Train a model on a table or on pictures, score it and save it.

    Args:
        data: A table; a folder, zip or tar with a subfolder for each class; IDX, .npy or .npz files; or iris,
            digits, mnist or fashion_mnist.
        more: Further files of the same table.
        out: Where to save the model. By default it is named after DATA, in the current folder, and an earlier
            model of that name is kept under a number.
        start_from: A model to continue training from, with its columns, and any new categories and classes.
            It is left as it is.
        runs: Where to record the run, for the board. By default in the folder runs, beside the model.
        no_report: Leave only the model: no record of the run, and no report.
        resume: Continue a run that was stopped. Give the same data and flags again.
        folds: Also cross-validate, with this many folds.
        stream: Keep the rows in a temporary file, since they do not fit in memory. A glob, a URL or Spark's
            parts always are.
        buffer: How many rows of a stream are shuffled together. By default 30 MB of them, and at most
            131,072.
        print_spec: Print the network as a spec to edit, and do not train.
        find_lr: Find a learning rate, draw the search as .png, .svg or .html, and do not train.
        json: Print the results as JSON.
    """
    if together and (print_spec or find_lr):
        raise SpecError("--print-spec is for one process, and so is --find-lr.")
    if find_lr:
        check_output(find_lr, [data, *more])
    settings = flags.settings(bool(together)) | network.settings()
    settings |= {"stream": stream or None, "buffer": buffer, "folds": folds, "start_from": start_from}
    usual = out or default_output(data, start_from)
    place = destination(out, usual, runs)
    with together.joined() as rank, ExitStack() as stack:
        if not (print_spec or find_lr or rank):
            check_output(place.path, [data, *more, network.spec])
            check_destination(place.path)
            stack.enter_context(place.claimed(resume))
        setup = workflows.prepare([data, *more], **settings)
        if rank:
            workflows.train(setup, out=place, resume=resume)
            return
        introduce(setup)
        if print_spec:
            print(as_json(setup.spec) if json else msgspec.toml.encode(setup.spec).decode().rstrip())
            return
        if find_lr:
            (search := workflows.find_learning_rate(setup)).chart().save(find_lr)
            say(f"Drew {find_lr}.")
            show(search, json)
            return
        if place.path != usual:
            notify([f"Another run is training {usual}, so this one is {place.path}."])
        stack.enter_context(remembering(FeatureLines(setup)))
        companions = None
        if not no_report:
            job = _job(job_of_setup(setup, settings), place, resume, place.path != usual)
            companions = stack.enter_context(Companions(place.path, runs, job))
        result = _run(setup, place, resume, [*filter(None, [companions]), *progress()], place.path != usual)
        if companions:
            more_facts = {"train": result.train, "evaluation": result.evaluation, "lead": result.lead}
            say(companions.leave_report(result.scored, result.test, result.network, **more_facts))
    say("")
    show(result, json)


def _job(job: Job, out: Destination, resumed: bool, renamed: bool) -> Job:
    more = [*([] if resumed else ["--resume"]), *(["--out", str(out.path)] if renamed else [])]
    return msgspec.structs.replace(
        job,
        command=command_line(),
        directory=str(Path.cwd()),
        resume=command_line(*more),
        checkpoint=str(checkpoint_of(out).absolute()),
    )


def _run(
    setup: workflows.Setup, out: Destination, resume: bool, listeners: list[Listener], renamed: bool
) -> workflows.TrainingResult:
    checkpoint = checkpoint_of(out)
    if resume and checkpoint.exists():
        say(f"Resuming from {checkpoint}.")
    elif resume:
        notify([f"There is no {checkpoint} to resume from, so training starts from the beginning."])
    try:
        result = workflows.train(setup, out=out, resume=resume, listeners=listeners)
    except KeyboardInterrupt:
        if checkpoint.exists():
            flags = f"--resume --out {system.quoted(str(out.path))}" if renamed else "--resume"
            say(f"Stopped. To go on from here, run the same command with {flags}.")
        raise
    ended = f" It ended early: {result.history.stopped}." if result.history.stopped else ""
    say(f"Trained for {result.seconds:.1f} seconds, and saved as {out.path}.{ended}")
    return result
