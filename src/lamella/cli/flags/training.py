"""How to train, and what to score on."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from lamella.cli.flags.data import DataFlags, FileFlags
from lamella.cli.flags.running import EngineFlags
from lamella.cli.flags.values import Count, Flag, Whole, Word, Words, group, pairs


@group("The network and its training", 2)
@dataclass(frozen=True, kw_only=True)
class TrainingFlags:
    """How to train.

    Args:
        spec: A network in TOML, JSON or YAML, or a DL4J configuration. By default one is chosen for the data.
        model: A ready network: mlp, lenet, vgg, resnet, lstm, autoencoder, text_cnn or transformer.
        backbone: A pretrained network to start from: mobilenet, mobilenet-small, efficientnet, resnet18,
            resnet50, minilm, minilm-multilingual, a name on the Hugging Face Hub, a folder or a model file;
            or none, to train from scratch. By default photographs get mobilenet.
        fine_tune: After the head, train the backbone's last blocks too.
        vectors: A file of word vectors for a network for text to start from. That network is by default
            text_cnn.
        epochs: How many times to go through the data, in place of the spec's number.
        batch_size: The examples in each step, in place of the spec's number.
        lr: The learning rate, or the peak of its schedule, in place of the spec's.
        seed: It decides the split, the first weights and the shuffling, which makes a run reproducible. By
            default 0, or the spec's.
        time_budget: End each training, a fold's too, after this many seconds, with what it has by then.
        loss: In place of the spec's: mae or huber=1 for targets with outliers, quantile=0.9 for a bound,
            poisson for counts, tweedie=1.5 for amounts that are often 0, focal=2 for classes that are mostly
            easy.
        class_weights: For imbalanced classes: balanced, or a weight for each, as yes=5,no=1. They weigh the
            decisions, and leave the probabilities true.
        positive: Of two classes, the positive one. By default the second, unless it says no, as nein does.
        threshold: The probability from which the positive class is predicted; or recall=0.8, precision=0.9,
            cost=5, f1, balanced_accuracy or accuracy, to choose it on validation rows. By default the
            likelier class is predicted.
        false_alarms: The share of ordinary rows that an autoencoder may flag as anomalies. By default 0.01.
    """

    spec: Path | None = None
    model: str | None = None
    backbone: str | None = None
    fine_tune: Flag = False
    vectors: Path | None = None
    epochs: Whole | None = None
    batch_size: Count | None = None
    lr: float | None = None
    seed: int | None = None
    time_budget: float | None = None
    loss: str | None = None
    class_weights: Words = ()
    positive: Word | None = None
    threshold: str | None = None
    false_alarms: float | None = None

    def settings(self) -> dict[str, Any]:
        """As the workflows take them."""
        threshold = self.threshold and _number_or_word(self.threshold)
        return asdict(self) | {"class_weights": class_weights(self.class_weights), "threshold": threshold}


@group("Scoring", 3)
@dataclass(frozen=True, kw_only=True)
class ScoringFlags:
    """What to score on.

    Args:
        test: A test set, which is read as the training data is. By default a part of DATA is held out.
        test_labels: Its labels, as for --labels.
        holdout: The share of the rows to hold out for the test. By default 0.2. With 0 all rows train, and
            the scores are of those.
    """

    test: str | None = None
    test_labels: Path | None = None
    holdout: float | None = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LearnFlags:
    """The groups of every command that learns from data."""

    columns: DataFlags = DataFlags()
    scoring: ScoringFlags = ScoringFlags()
    file: FileFlags = FileFlags()
    engine: EngineFlags = EngineFlags()

    def settings(self, together: bool = False) -> dict[str, Any]:
        """As the workflows take them."""
        reading = self.columns.settings() | self.file.settings()
        return reading | asdict(self.scoring) | self.engine.settings(together)


def class_weights(words: tuple[str, ...]) -> object:
    """What `--class-weights` says: "balanced", a weight for each class, or None."""
    if words == ("balanced",):
        return "balanced"
    named = pairs(words, "--class-weights", "yes=5, or the word balanced")
    return {label: _number_or_word(weight) for label, weight in named.items()} or None


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
