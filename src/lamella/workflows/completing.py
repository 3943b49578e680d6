"""What a model that is trained on leaves open, and its new data settles: its task, and its columns' names."""

from dataclasses import replace

from msgspec.structs import replace as with_fields

from lamella.data.options import ColumnKey, Reading
from lamella.data.reading import for_task
from lamella.data.sources.origin import Origin
from lamella.errors import ShapeError, SpecError, gathered_warnings
from lamella.model.reading import named_schema, read_for
from lamella.network import Network
from lamella.nn.record import Blueprint, InputPort, OutputPort
from lamella.workflows.reading import require_targets

TASKS = {"classes": "classify", "labels": "classify", "values": "regress", "input": "autoencode"}


def check_trained(network: Network, name: str) -> None:
    """Refuse a network without a trained head, such as an encoder of text."""
    model = network._model
    is_whole = model.blueprint.wiring.heads and model.sketched is model and model.blueprint.inputs[0].encoding
    if not (is_whole and model.graph.ledger.declarations.keys() <= model.settled):
        raise _unsaid(name)


def takes_names(port: InputPort) -> bool:
    """Whether an input is a row of features that no table has named."""
    is_named = port.schema is not None and getattr(port.schema, "header", True)
    return len(port.shape) == 1 and not (port.sequence or is_named)


def completed(
    network: Network, name: str, origin: Origin, reading: Reading, task: str | None, target: ColumnKey | None
) -> tuple[Network, list[str]]:
    """The network, or a copy with what this data settles; and notices. `task` and `target` are the user's."""
    blueprint, said = network.blueprint, list[str]()
    if not blueprint.outputs:
        blueprint, said = _with_task(network, name, origin, reading, task, target)
    if takes_names(blueprint.inputs[0]):
        blueprint, of_columns = _with_names(blueprint, origin, reading, target)
        said += of_columns
    return _with_blueprint(network, blueprint), said


def _with_names(
    blueprint: Blueprint, origin: Origin, reading: Reading, target: ColumnKey | None
) -> tuple[Blueprint, tuple[str, ...]]:
    port, *others = blueprint.inputs
    schema, said = named_schema(blueprint, port, origin, reading, target)
    is_table = schema is not None and schema.form == "table" and origin.form != "dataset"
    if target is not None and not is_table:
        raise SpecError(f"{origin.name} has no columns to choose a target among. Leave out the target.")
    if not is_table or (target is None and not getattr(schema, "header", False)):
        return blueprint, ()
    return replace(blueprint, inputs=(with_fields(port, schema=schema), *others)), said


def _with_task(
    network: Network, name: str, origin: Origin, reading: Reading, task: str | None, target: ColumnKey | None
) -> tuple[Blueprint, list[str]]:
    """As a first `fit` settles it. Nothing else is taken from that fit, which has seen the test rows."""
    blueprint = named = network.blueprint
    values = network._model.graph.values
    sizes = {values[key].size for key in (blueprint.inputs[0].name, *blueprint.wiring.heads)}
    if task == "autoencode" and len(sizes) > 1:
        raise _unsaid(name, " It is no autoencoder.")
    if task is None and len(sizes) == 1 and 1 not in sizes:
        raise SpecError(
            f"{name} gives as many values as it takes, so it may be an autoencoder. Say what it does with "
            "--task autoencode, classify or regress."
        )
    if task == "autoencode":
        outputs = tuple(OutputPort(name=key, task="input") for key in blueprint.wiring.heads)
        return replace(blueprint, outputs=outputs), []
    if takes_names(blueprint.inputs[0]):
        named = _with_names(blueprint, origin, reading, target)[0]
    data = read_for(named, named.inputs[0], origin, reading).data
    require_targets(data, origin.name)
    trial = Network.from_saved(replace(network.saved(), blueprint=named), threads=reading.threads)
    try:
        with gathered_warnings() as said:
            trial.fit(for_task(data, task, origin) if task else data, epochs=0)
    except ShapeError as error:
        raise _unsaid(name, f" The targets in {origin.name} do not fit its outputs.") from error
    outputs = trial.blueprint.outputs
    if task not in (None, found := TASKS[outputs[0].task]):
        raise SpecError(f"On the targets in {origin.name}, {name} can only {found}, and not {task}.")
    spec = blueprint.spec.replace(layers=trial.blueprint.spec.layers)
    return replace(blueprint, spec=spec, outputs=outputs), said


def _with_blueprint(network: Network, blueprint: Blueprint) -> Network:
    return network if blueprint is network.blueprint else network._of(network._model.derive(blueprint))


def _unsaid(name: str, cause: str = "") -> SpecError:
    return SpecError(f"{name} does not say what it predicts.{cause} To build on its layers, use --backbone.")
