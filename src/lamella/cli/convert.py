"""`lamella convert`."""

from pathlib import Path

from lamella.cli.console import notify, say
from lamella.cli.flags.models import ModelFlags
from lamella.errors import SpecError
from lamella.fitting.plan import Plan
from lamella.formats import specs
from lamella.formats.kinds import kind_of
from lamella.workflows.outputs import check_output

_FORMATS = {".lamella": "Lamella", ".onnx": "ONNX", ".zip": "DL4J"}


def convert(model: Path, out: Path, /, *, flags: ModelFlags = ModelFlags()) -> None:
    """Save a model in another format, with whatever the flags say about it.

    Args:
        model: A Lamella, ONNX, Keras or DL4J model. To write a spec, also a spec or DL4J's JSON or YAML.
        out: The file to write. Its suffix picks the format: .lamella, .onnx, .zip for DL4J, or for a spec
            without weights .toml, .json or .yaml.
    """
    suffix = out.suffix.lower()
    if suffix not in (*_FORMATS, *specs.SUFFIXES):
        raise SpecError(
            f"The suffix of {out} names no format. Use .lamella, .onnx, .zip for DL4J, or for a spec .toml, "
            ".json or .yaml."
        )
    check_output(out, [model, *flags.files])
    if suffix in specs.SUFFIXES:
        specs.write_spec(_plan(model, flags).spec(), out)
        say(f"Saved as {out}, a spec without weights.")
        return
    network = flags.open(model)
    network.save(out)
    say(f"Saved as {out}, for {_FORMATS[suffix]}.")
    if suffix != ".zip":
        unstated = {port.unstated for port in network.blueprint.inputs if port.unstated}
        notify(f"It takes arrays as they are. {cause}" for cause in sorted(unstated))


def _plan(source: Path, flags: ModelFlags) -> Plan:
    if source.suffix.lower() not in specs.SUFFIXES or flags.params or kind_of(source) == "keras":
        return Plan.of(flags.open(source).spec)
    if flags != ModelFlags(input_shape=flags.input_shape):
        raise SpecError(f"{source} has no weights, so it takes no flag but the one for its input's shape.")
    return Plan.of(specs.read_spec(source, flags.shape))
