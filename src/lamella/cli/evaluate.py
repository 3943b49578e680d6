"""`lamella evaluate`."""

from pathlib import Path

from lamella import workflows
from lamella.cli.console import notify, say, show
from lamella.cli.flags.models import UseFlags
from lamella.cli.flags.values import Flag, explained_by
from lamella.errors import public_name


@explained_by(workflows.evaluate)
def evaluate(
    model: Path,
    data: str,
    /,
    *more: str,
    labels: Path | None = None,
    threshold: float | None = None,
    interval: float | None = None,
    report: Path | None = None,
    stream: Flag = False,
    json: Flag = False,
    flags: UseFlags = UseFlags(),
) -> None:
    """Score a model on data that has the answers.

    Args:
        model: A model file.
        data: As for train. Of data that has a test set, that set is scored.
        more: Further files of the same table.
        labels: A file with the labels, as for train.
        report: Also write a report, as this HTML file.
        stream: Keep the rows in a temporary file, as is always done for shards, URLs and more than 32 MB.
        json: Print the results as JSON.
    """
    if report:
        from lamella.report.companions import tell
        from lamella.report.report import Report, check_name

        check_name(report)
    network = flags.open(model, reads=[data, *more, labels], page=report)
    result = workflows.evaluate(
        network,
        [data, *more],
        threshold=threshold,
        interval=interval,
        labels=labels,
        stream=stream or None,
        **flags.settings(),
    )
    notify(result.notices)
    show(result, json)
    if report:
        made = Report(
            result.network,
            result.test,
            evaluation=result.evaluation,
            title=f"{model.name} on {Path(public_name(data)).name}",
        )
        made.save(report)
        say(tell(made, report))
