"""Opening any data: by itself, or in the form that a model was trained on."""

from collections.abc import Sequence

from lamella.data.dataset import Dataset
from lamella.data.encoders import Schema
from lamella.data.encoders.base import Encoded
from lamella.data.options import OF_FILES, Reading
from lamella.data.reading import is_sharded, kind_of, learn, located
from lamella.data.sources.origin import Data, Origin, locate
from lamella.errors import DataError, SpecError
from lamella.model.reading import read_for
from lamella.network import Network
from lamella.nn.record import InputPort

OF_NEW_DATA = (*OF_FILES, "labels", "stream", "threads")
"""The settings on how data is read for a model."""

OF_TRAINING_DATA = (
    *(*OF_NEW_DATA, "target", "task", "drop", "kinds", "group", "time", "tags", "weights", "buffer"),
    *("id", "sequences", "window", "horizon", "known", "size", "channels", "start", "frames", "step"),
)
"""Those of `read_table`, `read_sequences`, `read_series`, `read_images`, `read_videos` and the streams."""

LARGE_BYTES = 1 << 25


def open_data(source: Data, **reading: object) -> tuple[Dataset, Dataset | None]:
    """Read any kind of data, as `lamella train` does. It gives a `Dataset`, and its own test set or None.

    Args:
        source: A table, as `read_table` takes it; a folder or an archive of pictures, clips or texts, or of
            one table for each sequence; IDX, .npy or .npz files; "iris", "digits", "mnist" or
            "fashion_mnist"; or a `Dataset`.
        reading: The settings of `workflows.train` on columns, examples and how a table is written. A `window`
            or `horizon` makes a table a series to forecast, and `id` or `sequences` makes it sequences. One
            that does not apply to the source is refused.
    """
    origin, chosen = locate(source), Reading.of(reading, OF_TRAINING_DATA)
    return learn(origin, chosen.streamed(is_sharded(origin)))


def open_for(network: Network, source: Data, *, targets: bool | None = None, **settings: object) -> Dataset:
    """Read new data as a network's training data was read, and give its `Dataset`.

    Args:
        network: A trained network.
        source: Any source of `workflows.open_data`. Of one that has a test set, that set is read.
        targets: True needs them and skips rows without one, False ignores them, and None gives them if all
            are there.
        settings: The options of `read_table` on how a table is written; and `labels`, `stream` and `threads`,
            as for `workflows.train`.
    """
    return read(network, source, Reading.of(settings, OF_NEW_DATA, targets=targets)).data


def read(network: Network, source: Data, reading: Reading) -> Encoded:
    """As `open_for`, with the columns that say which example is which. Large data is held in a temporary file."""
    port = only_input(network)
    origin = locate(source) if reading.targets else located(source, port.schema)
    reading = reading.streamed(is_sharded(origin) or origin.size > LARGE_BYTES)
    return read_for(network.blueprint, port, origin, reading)


def read_apart(
    origins: Sequence[Origin], schema: Schema | None, reading: Reading
) -> tuple[Sequence[Origin], int]:
    """Each table by itself, unless so many series go on from one to another. Files of one example each go together."""
    if len(origins) < 2 or not all(origin.files for origin in origins):
        return origins, 0
    if all((kind := kind_of(origin)) and kind.file_each for origin in origins):
        return [locate(origins)], 0
    count = schema.continued(origins, reading) if schema else 0
    return [locate(origins)] if count else origins, count


def check_network(network: object) -> None:
    """Refuse a model's path, or the result of a training, in place of the network."""
    if not isinstance(network, Network):
        raise SpecError(
            f"The first argument is a network, not a {type(network).__name__}. "
            "Give lamella.load(path), or a training result's .network."
        )


def only_input(network: Network) -> InputPort:
    """The input that files are read for."""
    check_network(network)
    if not network.blueprint.inputs:
        raise SpecError("The network has seen no data yet. Train it first.")
    first, *further = network.blueprint.inputs
    if (further and not network.blueprint.tokeniser) or len(network.blueprint.wiring.outputs) > 1:
        raise SpecError("The network has several inputs or outputs, so use its own methods, from Python.")
    return first


def require_targets(data: Dataset, name: str, advice: str = "", flag: str = "--labels") -> None:
    """Refuse data that has no answers to learn from or to compare with."""
    if "y" not in data.held:
        remedy = "Give them with --labels FILE"
        if data.schema and data.schema.picture:
            remedy = (
                "Give a folder that has a subfolder of pictures for each class, or a table of their names and "
                "labels as --labels FILE, or give arrays their --labels FILE"
            )
        elif data.schema and data.schema.form == "clips":
            remedy = (
                "Put the clips in a subfolder for each class, or each frame's label in a .txt file beside them, or "
                "give a table of their names and labels as --labels FILE"
            )
        elif data.schema and data.schema.form == "sequences":
            remedy = "Name their column with --target, or give them with --labels FILE"
        raise DataError(
            f"There are no labels or targets in {name}. {remedy.replace('--labels', flag)}.{advice}"
        )
