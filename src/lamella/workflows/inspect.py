"""What a model is, and what it expects."""

from dataclasses import dataclass
from typing import Any

from lamella.data.facts import facts, facts_text, headed
from lamella.network import Network
from lamella.workflows.notes import AnomalyThreshold, Origin, recall
from lamella.workflows.reading import check_network

_MOST_NAMED = 10_000
_TASKS = {"classes": "classify", "labels": "several labels", "values": "regress", "input": "autoencode"}


@dataclass(frozen=True, repr=False)
class Inspection:
    """A network's layers, shapes, parameter counts, expected columns and classes. It prints as text.

    Attributes:
        network: The network that is described.
    """

    network: Network

    def to_mapping(self) -> dict[str, Any]:
        """As plain data, which is valid JSON. `metrics` are the held-out ones from training, if it knows them."""
        network, summary, origin = self.network, self.network.summary(), self._origin()
        output = next(iter(network.blueprint.outputs), None)
        anomalies = recall(network, AnomalyThreshold)
        inputs = {port.name: self._facts(at) for at, port in enumerate(network.blueprint.inputs)}
        return {
            **(self._facts(0) if len(inputs) == 1 else {"inputs": inputs}),
            "positive": output and output.positive,
            "threshold": output and output.threshold,
            "class_weights": output and output.class_weights and list(output.class_weights),
            "anomaly_threshold": anomalies.error if anomalies and anomalies.step == network.step else None,
            "layers": [row._asdict() for row in summary.layers],
            "parameters": summary.parameters,
            "steps": network.step,
            "training_examples": origin and origin.examples,
            "metrics": origin and origin.metrics,
            "spec": network.spec,
        }

    def __repr__(self) -> str:
        plain, origin = self.to_mapping(), self._origin()
        parts = []
        for at, port in enumerate(self.network.blueprint.inputs):
            found = self._facts(at)
            parts += [
                headed({"Takes": f"a {found['example']}"}),
                facts_text(port.schema, found["task"], found["classes"], _MOST_NAMED),
            ]
        cut, limit = plain["threshold"], plain["anomaly_threshold"]
        pairs = zip(self.network.classes or (), plain["class_weights"] or (), strict=False)
        weights = [f"{label!r}={weight:.4g}" for label, weight in pairs]
        lines = {
            "Positive": None
            if plain["positive"] is None
            else repr(plain["positive"]) + ("" if cut is None else f", from a probability of {cut:.4g}"),
            "Decides": weights and f"by the class weights {', '.join(weights)}",
            "Anomalies": None if limit is None else f"a reconstruction error above {limit:.4g}",
            "Trained": origin and f"on {origin.examples:,} examples",
            "Score": origin and origin.score + _other_threshold(origin.metrics.get("threshold"), cut),
        }
        text = "\n".join(filter(None, [*parts, headed(lines)]))
        return f"{text}\n\n{self.network.summary()}"

    def _facts(self, position: int) -> dict[str, Any]:
        blueprint = self.network.blueprint
        port, task = (
            blueprint.inputs[position],
            _TASKS[blueprint.outputs[0].task] if blueprint.outputs else "",
        )
        return facts(port.schema, port.shape, task, self.network.classes)

    def _origin(self) -> Origin | None:
        """Its scores are another model's once the network has trained on."""
        origin = recall(self.network, Origin)
        return origin if origin and origin.step == self.network.step else None


def _other_threshold(scored: float | None, now: float | None) -> str:
    """The threshold may have been set anew since the model was scored."""
    if scored == now:
        return ""
    return " That is without a threshold." if scored is None else f" That is at a threshold of {scored:.4g}."


def inspect(network: Network) -> Inspection:
    """Describe a network and the data that it expects, as `lamella inspect` does.

    Args:
        network: One that knows its input's shape.
    """
    check_network(network)
    return Inspection(network)
