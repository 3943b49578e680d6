"""Dividing examples into those to train on, to choose a threshold on and to score on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.tables.schema import TableSchema
from lamella.data.tables.table import Options, setting
from lamella.errors import DataError, FileError
from lamella.labels import counted
from lamella.workflows.choices import Method
from lamella.workflows.holding import learned_from
from lamella.workflows.matching import match_schema
from lamella.workflows.scoring import require_targets
from lamella.workflows.sources import FileSettings, Source, among, locate, name_of

HOLDOUT = 0.2

_MOST_FOR_VALIDATION = 5000
LATEST_UNLEARNED = (
    "The model does not learn from the latest rows, which say most about the next. Once the score is known, "
    "train the one to use with --holdout 0 (holdout=0)."
)
TRAINED_AGAIN = (
    "The latest rows say most about the next, so once it is scored the network is trained again on all rows, "
    "and that one is saved. To save the scored one, give --holdout 0.2 (holdout=0.2)."
)


class Division(NamedTuple):
    """`test` is `train` itself if nothing is held out. `tested_on` says in words where it comes from.

    whole: the division for the network that is kept, if that is not the one that is scored.
    """

    train: Dataset
    validation: Dataset | None
    test: Dataset
    tested_on: str
    notices: list[str]
    whole: "Division | None" = None


def divide(
    source: Source,
    examples: Dataset,
    own_test: Dataset | None,
    task: str,
    method: Method,
    chosen: Mapping[str, Any],
) -> Division:
    """Test on the set that was `chosen`, else on the source's own, else on a part that is held out."""
    outside, holdout = chosen.get("test"), chosen.get("holdout", HOLDOUT)
    _check(chosen, has_test=outside is not None or own_test is not None)
    if outside is None and own_test is None and holdout:
        how, examples = _how_split(examples)
        train, test = _split(examples, holdout, method.seed, source)
        train, validation = set_aside(train, method, source) if chooses(method) else (train, None)
        train, validation, test = learned_from(train, validation, test)
        validation = test if task == "autoencode" else validation
        if _wants_the_latest(examples, task) and not {"holdout", "time"} & chosen.keys():
            whole = divide(source, examples, None, task, method, {**chosen, "holdout": 0})
            return Division(train, validation, test, how, [TRAINED_AGAIN], whole)
        hints = [LATEST_UNLEARNED] if train.times is not None else _time_hint(train) * ("time" not in chosen)
        return Division(train, validation, test, how, hints)
    # A test set that the user brings may be full of anomalies, so it cannot say what is ordinary.
    validates = chooses(method) or (task == "autoencode" and holdout)
    train, validation = set_aside(examples, method, source) if validates else (examples, None)
    train, validation, test = learned_from(train, validation, own_test)
    if outside is not None:
        test = _read_test(outside, train, task, chosen)
    if test is None:
        return Division(train, validation, train, "the training data", [])
    notices = [f"Test set: {notice}" for notice in test.notices if notice not in examples.notices]
    tested_on = "its own test set" if outside is None else name_of(outside)
    return Division(train, validation, test, tested_on, notices + _shared_ids(source, outside, train, chosen))


def _wants_the_latest(data: Dataset, task: str) -> bool:
    """A forecast has the latest rows as its input, and an autoencoder's threshold needs rows it has not seen."""
    is_table = isinstance(data.schema, TableSchema) and data.schema.steps is None
    return is_table and data.times is not None and task != "autoencode"


def chooses(method: Method) -> bool:
    """Whether a threshold between two classes is to be chosen on validation rows."""
    return isinstance(method.threshold, str)


def set_aside(train: Dataset, method: Method, source: Source) -> tuple[Dataset, Dataset]:
    """The rows to train on, and those to choose a threshold on."""
    kept, aside = _split(train, min(HOLDOUT, _MOST_FOR_VALIDATION / len(train)), method.seed, source)
    if chooses(method) and len(train.classes or ()) == 2 and len(np.unique(np.asarray(aside.y))) < 2:
        raise DataError(
            "The validation rows hold one class, and choosing a threshold needs both. "
            "Give --threshold (threshold=) as a number, or more examples of the rare class."
        )
    return kept, aside


def refuse_needless_holdout(chosen: Mapping[str, Any], has_test: bool) -> None:
    """A share that was asked for beside a test set would go unused."""
    if "holdout" in chosen and has_test:
        raise DataError("There is a test set, so no rows need holding out. Leave out --holdout (holdout=).")


def _check(chosen: Mapping[str, Any], has_test: bool) -> None:
    if not 0 <= (holdout := chosen.get("holdout", HOLDOUT)) < 1:
        raise DataError(f"--holdout (holdout=) is a share from 0 to below 1, such as 0.2, not {holdout}.")
    refuse_needless_holdout(chosen, has_test)
    if "test_labels" in chosen and "test" not in chosen:
        raise DataError("--test-labels (test_labels=) are the labels of --test (test=), so give that too.")


def _split(data: Dataset, share: float, seed: int, source: Source) -> tuple[Dataset, Dataset]:
    if len(data) < 2:
        raise DataError(f"There is {counted(len(data), 'example')} in {name_of(source)}, which is too few.")
    return data.split(share, seed)


def _how_split(data: Dataset) -> tuple[str, Dataset]:
    """In words; and the data with its copies as groups, so that validation keeps them together too."""
    if data.times is not None:
        return "the latest", data
    groups = data.kept_together()
    if groups is None or not (repeats := len(data) - len(np.unique(groups))):
        return "drawn at random", data
    if groups is data.groups:
        return "whole groups, drawn at random", data
    how = f"drawn at random; {repeats:,} copies stay with their originals"
    return how, data.replace(groups=groups) if data.groups is None else data


def _time_hint(train: Dataset) -> list[str]:
    """Where rows have dates, a random split lets the model see the future of those it is tested on."""
    schema = train.schema
    if not isinstance(schema, TableSchema) or schema.time or schema.steps or schema.task == "autoencode":
        return []
    gaps = {f.name for f, gap in zip(schema.features, np.isnan(train.x).any(axis=0), strict=True) if gap}
    return [
        f"The split takes no account of {column.name!r}. To test on later rows than were trained on, use "
        f"{setting('time', column.name)}."
        for column in schema.inputs
        if column.kind == "date" and column.features[0].name not in gaps
    ][:1]


def _read_test(source: Source, train: Dataset, task: str, chosen: Mapping[str, Any]) -> Dataset:
    settings = cast(FileSettings, _options(source, chosen) | {"labels": chosen.get("test_labels")})
    test = match_schema(train.schema, train.classes, source, task != "autoencode" or None, settings).data
    if task != "autoencode":
        require_targets(test, source)
    if test.lengths is None and test.x.shape[1:] != train.x.shape[1:]:
        raise DataError(
            f"The examples in {name_of(source)} have the shape {test.x.shape[1:]}, and those to train on "
            f"{train.x.shape[1:]}. They must be alike."
        )
    return test.replace(groups=None)


def _shared_ids(source: Source, test: Source, train: Dataset, chosen: Mapping[str, Any]) -> list[str]:
    """A notice if the user's own split has a group on both sides."""
    schema = train.schema
    if test is None or not isinstance(schema, TableSchema) or schema.group is None:
        return []
    from lamella.data.tables.read import read_text

    ids = []
    for part in (source, test):
        try:
            (cells,) = read_text(part, [schema.group], schema=schema, **_options(part, chosen)).values()
        except (DataError, FileError):  # It need not be one table, nor have the column.
            return []
        ids.append({cell.strip() for cell in cells} - {""})
    shared = len(ids[0] & ids[1])
    notice = f"{schema.group!r} has {counted(shared, 'value')} in both the training and the test set"
    return [f"{notice}, which can flatter the scores. Without --test, groups stay on one side."] * bool(
        shared
    )


def _options(source: Source, chosen: Mapping[str, Any]) -> Any:
    """Those of the settings on how a table is written that can apply to this source."""
    kind, found = locate(source)
    options = among(chosen, Options) if kind in ("table", "table folder") else {}
    if not (isinstance(found, Path) and found.suffix.lower() in (".xlsx", ".xls", ".xlsm", ".xlsb", ".ods")):
        options.pop("sheet", None)
    return options
