"""What a search found."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from lamella.fitting.plan import Spec
from lamella.network import Network
from lamella.workflows.train import TrainingResult

State = Literal["complete", "pruned", "diverged", "invalid"]

_TRIALS_SHOWN = 10


@dataclass(frozen=True)
class Trial:
    """One try of a search.

    Attributes:
        number: Its number in the study.
        state: "complete", "pruned", "diverged" or "invalid".
        score: Its last score on the validation rows, or None.
        seconds: How long it took.
        params: The values that it tried, by their place in the spec.
        metric: What the score is.
        note: Why it has no score, if it has none.
    """

    number: int
    state: State
    score: float | None
    seconds: float
    params: dict[str, Any]
    metric: str
    note: str = ""

    def __str__(self) -> str:
        score = "" if self.score is None else f", with a validation {self.metric} of {self.score:.4g}"
        return f"Trial {self.number}: {self.state} after {self.seconds:.1f} s{score}. {self.note}".rstrip()


@dataclass(frozen=True, repr=False)
class TuningResult:
    """What a search found. It prints as the best trials, and then the test scores.

    Attributes:
        trials: Each `tuning.Trial`, the complete ones first and from best to worst.
        metric: What they were scored by, on validation rows.
        final: The `workflows.TrainingResult` of the best spec. Its scores are of the test rows.
    """

    trials: tuple[Trial, ...]
    metric: str
    final: TrainingResult

    @property
    def network(self) -> Network:
        """The best spec, trained on the training and the validation rows."""
        return self.final.network

    @property
    def spec(self) -> Spec:
        """The best spec, with no ranges left in it."""
        return self.final.setup.spec

    def to_mapping(self) -> dict[str, Any]:
        """As plain data for JSON. "metrics" are of the test rows."""
        return self.final.to_mapping() | {"metric": self.metric, "trials": list(map(asdict, self.trials))}

    def table(self, limit: int | None = None) -> str:
        """The trials as a table of text.

        Args:
            limit: Give only this many of the best.
        """
        shown = self.trials[:limit]
        names = list(dict.fromkeys(name for trial in shown for name in trial.params))
        rows = [
            [
                "trial",
                "state",
                f"validation {self.metric}",
                "seconds",
                *(n.removeprefix("layers.") for n in names),
            ]
        ]
        for trial in shown:
            values = [trial.number, trial.state, trial.score, round(trial.seconds, 1)]
            rows.append([_cell(value) for value in (*values, *map(trial.params.get, names))])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        more = len(self.trials) - len(shown)
        return "\n".join(lines + [f"… and {more:,} more"] * bool(more))

    def __repr__(self) -> str:
        return f"{self.table(_TRIALS_SHOWN)}\n\nThe best, trained again and tested:\n{self.final}"


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
