"""`lamella evaluate`."""

from pathlib import Path

from lamella.cli.console import notify, say, show
from lamella.cli.flags.models import UseFlags
from lamella.cli.flags.values import Flag
from lamella.workflows import piecewise, scoring


def evaluate(
    model: Path,
    data: str,
    /,
    *,
    labels: Path | None = None,
    report: Path | None = None,
    stream: Flag = False,
    json: Flag = False,
    flags: UseFlags = UseFlags(),
) -> None:
    """Score a model on data that has the answers.

    Parameters
    ----------
    model
        A model file.
    data
        As for train. Of data that has a test set, that set is scored.
    labels
        A file with the labels of sequences, arrays or IDX pictures.
    report
        Also write a report, as this HTML file.
    stream
        Read a piece at a time, as is always done for shards, URLs and tables of more than 32 MB.
    json
        Print the results as JSON.
    """
    if report:
        from lamella.report.companions import tell
        from lamella.report.report import Report, check_name

        check_name(report)
    network = flags.open(model, reads=[data, labels], page=report)
    if not labels and (stream or piecewise.is_large(network, [data])):
        result = piecewise.evaluate_pieces(network, data, **flags.file.settings())
    else:
        result = scoring.evaluate(network, data, labels=labels, **flags.file.settings())
    notify(result.notices)
    show(result, json)
    if report:
        whole = len(result.test) == result.evaluation.examples  # Of a stream, only a sample is at hand.
        title = f"{model.name} on {Path(data).name}" + f", a sample of {len(result.test):,}" * (not whole)
        made = Report(network, result.test, evaluation=result.evaluation if whole else None, title=title)
        made.save(report)
        say(tell(made, report))
