"""Scoring a model, and saying where a score may be too optimistic."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lamella.data.audit import Leaks, duplicates_across, leaks_in, training_share
from lamella.data.dataset import Dataset, changed
from lamella.data.encoders.base import Feature
from lamella.data.sources.origin import Data, locate
from lamella.data.unnamed import NAME_THE_OUTPUTS, naming_advice
from lamella.errors import DataError
from lamella.evaluation import Evaluation, RegressionEvaluation, Summary
from lamella.evaluation.counts import ClassCounts
from lamella.evaluation.forecasts import ForecastEvaluation
from lamella.labels import listed
from lamella.model.watch import Watch
from lamella.network import Network
from lamella.nn.encoding import Encoding
from lamella.workflows.anomalies import is_autoencoder
from lamella.workflows.decisions import with_threshold
from lamella.workflows.intervals import with_interval
from lamella.workflows.notes import Origin, recall
from lamella.workflows.reading import open_for, require_targets

_WORTH_A_NOTE = 0.05


@dataclass(frozen=True, repr=False, kw_only=True)
class Scored:
    """A network with its scores. It prints as its evaluation.

    Attributes:
        network: The network.
        test: The examples that it was scored on.
        evaluation: The scores. Its `notes` include whatever may make them too optimistic.
        giveaways: The columns that leak the target: they predict it almost perfectly, each alone or as a
            weighted sum of a few.
        training_share: An estimate of the share of `test` that was trained on; None if the model cannot tell.
        notices: Warnings on what the readers left out, filled in or assumed.
    """

    network: Network
    test: Dataset
    evaluation: Summary
    giveaways: tuple[str, ...]
    training_share: float | None
    notices: tuple[str, ...]

    @property
    def metrics(self) -> dict[str, Any]:
        """The evaluation's figures and their baseline."""
        return self.evaluation.metrics

    def to_mapping(self) -> dict[str, Any]:
        """As plain data, which is valid JSON."""
        plain: dict[str, Any] = {"metrics": self.metrics}
        if isinstance(self.evaluation, ClassCounts):
            plain["per_class"] = self.evaluation.per_class
        if isinstance(self.evaluation, Evaluation) and len(self.evaluation.classes) <= 100:
            plain["classes"] = list(self.evaluation.classes)
            plain["confusion"] = self.evaluation.confusion.tolist()
        if isinstance(self.evaluation, RegressionEvaluation) and len(self.network.blueprint.target_names) > 1:
            plain["per_column"] = self.evaluation.per_column
        if isinstance(self.evaluation, ForecastEvaluation):
            plain |= {"per_step": self.evaluation.per_step, "per_series": self.evaluation.per_series}
        audit = {"giveaways": list(self.giveaways), "training_share": self.training_share}
        return plain | audit | {"notes": list(self.evaluation.notes), "notices": list(map(str, self.notices))}

    def __repr__(self) -> str:
        return repr(self.evaluation)

    def _repr_html_(self) -> str:
        return self.evaluation._repr_html_()


def evaluate(
    network: Network,
    source: Data,
    *,
    threshold: float | None = None,
    interval: float | None = None,
    **settings: object,
) -> Scored:
    """Score a network, as `lamella evaluate` does. It warns of leaks, and of rows that were trained on.

    Args:
        network: A trained network.
        source: Any source of `workflows.open_data` that has the answers. Of one that has a test set, that set
            is scored.
        threshold: Of two classes, the probability from which the positive one is predicted, in place of the
            model's.
        interval: The level of the prediction intervals whose coverage is reported. By default 0.9, if the
            model has any.
        settings: The options of `read_table` on how a table is written; and `labels`, `stream` and `threads`,
            as for `workflows.train`.

    >>> import lamella as lm
    >>> net = lm.Network([lm.Dense(16), lm.Output()], updater=lm.Adam(0.02))
    >>> history = net.fit(lm.datasets.iris(), epochs=50)
    >>> lm.workflows.evaluate(net, "iris").metrics["accuracy"] > 0.9
    True
    """
    autoencodes, found = is_autoencoder(network), locate(source)
    network = with_interval(with_threshold(network, threshold), interval)
    data = open_for(network, found, targets=not autoencodes, **settings)
    if not autoencodes:
        require_targets(data, found.name)
    origin = recall(network, Origin)
    share = None if origin is None else training_share(origin.fingerprint, data)
    leaks = Leaks() if autoencodes else leaks_in(data)
    return Scored(
        network=network,
        test=data,
        evaluation=score(network, data).with_notes(*_trained_on_note(share or 0), *leak_note(leaks)),
        giveaways=leaks.columns,
        training_share=share,
        notices=(*data.notices, *Watch(network._model).glance(data).notices()),
    )


def evaluate_pieces(network: Network, source: Data, **settings: object) -> Scored:
    """As `workflows.evaluate`, for data larger than memory: only the answers are held there.

    Args:
        network, source, settings: As for `workflows.evaluate`.
    """
    return evaluate(network, source, **{"stream": True, **settings})  # type: ignore[arg-type]


def score(network: Network, data: Dataset) -> Summary:
    """The network's own evaluation. For a network of numbers, folders such as 1.5/ and 2/ name numbers."""
    worded = "y" in data.held and data.held["y"].dtype.kind == "U"
    if worded and not (network.classes or is_autoencoder(network)):
        try:
            data = changed(data, y=np.asarray(data.y).astype(float), classes=None)
        except ValueError as error:
            advice = "" if network.blueprint.outputs else f" {NAME_THE_OUTPUTS}"
            raise DataError(
                f"The model predicts numbers, and the labels are {listed(data.classes or ())}.{advice}"
            ) from error
    elif worded and network.classes and (naming := naming_advice(network.classes, data.classes or ())):
        raise DataError(f"The labels are {listed(data.classes or ())}. {naming}")
    evaluation: Summary = network.evaluate(data)
    port = network.blueprint.inputs[0]
    if is_autoencoder(network) and port.features and port.encoding:
        names = _encoded_names(port.features, port.encoding)
        if isinstance(evaluation, RegressionEvaluation) and len(names) == len(evaluation.columns):
            return replace(evaluation, columns=names)
    return evaluation


def _encoded_names(features: tuple[Feature, ...], encoding: Encoding) -> tuple[str, ...]:
    """What to call each of the values that an autoencoder has to reproduce."""
    numbers = [features[column].name for column in encoding.numbers or ()]
    return (
        *numbers,
        *(f"{numbers[number]} from {start:.4g} to {end:.4g}" for number, start, end in encoding.bins),
        *(f"{features[column].name} is missing" for column in encoding.flagged),
        *(
            f"{features[at].name} = {(features[at].categories or ())[code]}"
            for at, code in encoding.categories
        ),
    )


def leak_note(leaks: Leaks) -> list[str]:
    """A sentence on each way in which columns leak the target."""
    notes, (alone, together) = [], leaks
    if alone:
        subject = f"The column {listed(alone)}" if len(alone) == 1 else f"Each of {listed(alone)}"
        notes.append(
            f"{subject} leaks the target: alone it predicts it almost perfectly. If it is not known at the "
            "time of a prediction, train again and leave it out with --drop; if it says whom a row is about, "
            "use --group."
        )
    if together:
        notes.append(
            f"Together, {listed(together)} leak the target: it is a weighted sum of them. If they are not "
            "known at the time of a prediction, train again and leave them out with --drop."
        )
    return notes


def duplicates_note(train: Dataset, test: Dataset) -> tuple[int, list[str]]:
    """How many test examples repeat the inputs of a training example, and a sentence if any do."""
    count = duplicates_across(train, test)
    sentence = (
        f"Duplicated across the split: {count:,} of the {len(test):,} test examples ({count / len(test):.1%}) "
        f"{'has' if count == 1 else 'have'} the same inputs as a training example."
    )
    if count >= 0.01 * len(test):
        sentence += " That leak can inflate the scores."
    return count, [sentence] if count else []


def _trained_on_note(share: float) -> list[str]:
    if share < _WORTH_A_NOTE:
        return []
    amount = "all" if share > 0.995 else f"about {share:.0%}"
    what = "This is the model's training data" if share >= 0.5 else "This overlaps the model's training data"
    return [f"{what}: it was trained on {amount} of these examples, so expect lower scores on new ones."]
