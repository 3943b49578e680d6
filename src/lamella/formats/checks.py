"""Whether the parts of a saved-model record fit one another, whichever file it came from."""

import msgspec
import numpy as np

from lamella.errors import ModelFileError
from lamella.nn.lowering import Graph, lower
from lamella.nn.objective import last_use_name
from lamella.nn.record import OutputPort, SavedModel


def check_model(model: SavedModel) -> None:
    """Raise a LamellaError for a record that would fail later, or give answers that mean nothing."""
    blueprint, wiring = model.blueprint, model.blueprint.wiring
    if [port.name for port in blueprint.inputs] != list(wiring.inputs):
        raise ModelFileError("Its inputs are not those of its layers.")
    if blueprint.outputs and [port.name for port in blueprint.outputs] != list(wiring.heads):
        raise ModelFileError("Its outputs are not those of its layers.")
    graph = lower(blueprint)
    if any(graph.values[key].lengths and len(graph.values[key].shape) < 2 for key in wiring.heads):
        raise ModelFileError("An input is marked as a sequence, but its layers take a row of features.")
    for port in blueprint.outputs:
        if not _output_fits(port, graph.values[port.name].width):
            raise ModelFileError(f"The classes, scaling or threshold of output {port.name} do not fit it.")
    _check_arrays(model, graph)


def _output_fits(port: OutputPort, width: int) -> bool:
    classes = port.classes or ()
    counts = {"classes": max(width, 2), "labels": width}
    return (
        len(set(classes)) == len(classes) == counts.get(port.task, 0)
        and (port.scaling is None or {len(part) for part in msgspec.structs.astuple(port.scaling)} == {width})
        and (port.trend is None or (port.task == "values" and len(port.trend.slopes) == width))
        and port.positive in (None, *classes)
        and (port.class_weights is None or len(port.class_weights) == len(classes) == width)
        and 0 <= (port.threshold or 0) <= 1
    )


def _check_arrays(model: SavedModel, graph: Graph) -> None:
    graph.check_params(model.params)
    for name in graph.ledger.declarations.keys() - model.params.keys():
        raise ModelFileError(f"It lacks the parameter {name!r}.")
    for name, array in (model.params | model.moments).items():
        parameter = name.partition(":")[0]
        if name != last_use_name(parameter):
            graph.check_params({parameter: array})
        elif parameter not in model.params or array.shape != tuple(
            n + 1 for n in model.params[parameter].shape[:1]
        ):
            raise ModelFileError(f"{name!r} does not fit its table.")
        if (":" in name) != (name in model.moments) or not np.isfinite(array).all():
            raise ModelFileError(f"{name!r} is out of place, or holds numbers that are not finite.")
        if name.endswith(".variance") and graph.ledger.declarations[name].statistic and (array < 0).any():
            raise ModelFileError(f"{name!r} is negative.")
