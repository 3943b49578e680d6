"""`lamella tune`."""

from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec

from lamella import tuning
from lamella.cli.console import notify, say, show
from lamella.cli.flags.training import LearnFlags, class_weights
from lamella.cli.flags.values import Count, Flag, Whole, Words, group
from lamella.cli.invocation import command_line
from lamella.cli.progress import introduce, progress
from lamella.cli.saving import destination
from lamella.files import replacing
from lamella.formats import check_destination
from lamella.training.file_names import keeping_earlier
from lamella.workflows.outputs import check_output, default_output


@group("The search", 2)
@dataclass(frozen=True, kw_only=True)
class SearchFlags:
    """What to search, and for how long.

    Args:
        spec: A network in TOML, JSON or YAML, with ranges and choices. By default the search is around the
            usual network.
        model: Search around a ready network: mlp, lenet, vgg, resnet, lstm or autoencoder.
        backbone: As for train. The search is then for the head and its training.
        fine_tune: As for train.
        trials: How many trials the study is to have, with those of earlier runs and other machines. By
            default 30.
        time_budget: End the search after this many seconds.
        jobs: How many trials run at a time.
        metric: What trials are scored by. By default log_loss for classes, rmse for numbers, and
            loss for a quantile's or your own.
        validation: The share of the training rows that trials are scored on.
        no_prune: Let weak trials run to their end.
        study: A SQLite file, or the URL of a database that several machines share. By default a file beside
            the model.
        class_weights: balanced, or CLASS=WEIGHT,...
        seed: It decides the splits, the trials and the first weights.
    """

    spec: Path | None = None
    model: str | None = None
    backbone: str | None = None
    fine_tune: Flag = False
    trials: Count | None = None
    time_budget: float | None = None
    jobs: Count = 1
    metric: str | None = None
    validation: float = 0.2
    no_prune: Flag = False
    study: str | None = None
    class_weights: Words = ()
    seed: Whole | None = None


def tune(
    data: str,
    /,
    *more: str,
    out: Path | None = None,
    stream: Flag = False,
    buffer: Count | None = None,
    json: Flag = False,
    search: SearchFlags = SearchFlags(),
    flags: LearnFlags = LearnFlags(),
) -> None:
    """Search for the best network, and save it with its spec. Run it again to go on with a stopped search.

    Args:
        data: As for train.
        more: Further files of the same table.
        out: Where to save the best model. Its spec goes beside it, under the same name with .toml added.
        stream: As for train.
        buffer: As for train.
        json: Print the results, with every trial, as JSON.
    """
    path = out or default_output(data)
    spec_file, study = Path(f"{path}.toml"), search.study or f"{path}.study.db"
    check_output(path, [data, *more])
    check_destination(path)
    check_output(spec_file, [data, *more, search.spec])
    settings = asdict(search) | flags.settings()
    settings.update(stream=stream or None, buffer=buffer)
    settings["class_weights"] = class_weights(search.class_weights)
    settings |= {
        "study": study,
        "prune": not settings.pop("no_prune"),
        "seconds": settings.pop("time_budget"),
    }
    # Processes may share a search, and each ends by saving its best model.
    place = destination(out, path, waits=True)
    try:
        result = tuning.tune(
            [data, *more],
            out=place,
            on_start=introduce,
            on_trial=say,
            listeners=progress(),
            command=command_line(),
            **settings,
        )
    except KeyboardInterrupt:
        say("Stopped. The finished trials are kept: run the same command to go on.")
        raise
    with keeping_earlier(spec_file) as kept, replacing(spec_file) as written:
        written.write(msgspec.toml.encode(result.spec))
    if kept and kept.exists():
        notify([f"The earlier {spec_file} is kept as {kept}."])
    say(f"Saved the best model as {path}, and its spec as {spec_file}.\n")
    show(result, json)
