"""One layer's settings, in the words of Keras 2 and 3, with a record of which have been looked at."""

from typing import Any

import msgspec

from lamella.errors import ModelFileError
from lamella.formats.importing.builder import Array
from lamella.formats.keras.container import Version

MODELS = ("Sequential", "Functional", "Model")

_REQUIRED: Any = object()
# These have no bearing on what a trained layer answers.
_IDLE = frozenset(
    [
        "name",
        "trainable",
        "dtype",
        "input_dtype",
        "batch_input_shape",
        "batch_shape",
        "input_shape",
        "input_dim",
        "input_length",
        "seed",
        "init",
        "inner_init",
        "forget_bias_init",
        "unit_forget_bias",
        "implementation",
        "consume_less",
        "unroll",
        "noise_shape",
        "autocast",
        "beta_init",
        "gamma_init",
        "synchronized",
        "fused",
    ]
)
_IDLE_ENDINGS = ("_initializer", "_regularizer", "_constraint")
_OLD_KINDS = {
    "Convolution1D": "Conv1D", "Convolution2D": "Conv2D", "AtrousConvolution1D": "Conv1D",
    "AtrousConvolution2D": "Conv2D", "SeparableConvolution2D": "SeparableConv2D", "TimeDistributedDense": "Dense",
    "BatchNormalizationV1": "BatchNormalization",
}  # fmt: skip
_OLD_KEYS = {
    "output_dim": "units", "nb_filter": "filters", "border_mode": "padding", "subsample": "strides",
    "subsample_length": "strides", "stride": "strides", "filter_length": "kernel_size", "pool_length": "pool_size",
    "bias": "use_bias", "p": "rate", "inner_activation": "recurrent_activation", "atrous_rate": "dilation_rate",
    "dropout_W": "dropout", "dropout_U": "recurrent_dropout", "length": "size", "sigma": "stddev",
}  # fmt: skip
_OLD_FORMATS = {"tf": "channels_last", "th": "channels_first"}


class Conf:
    """`weights` are placed later, in the order of Keras's `layer.weights`.

    is_operation: it is a function of Keras 3's `ops`, and no layer.
    is_custom: its file says that it is not Keras's own class of that name.
    """

    def __init__(self, plain: Any, version: Version) -> None:
        if not (
            isinstance(plain, dict) and isinstance(plain.get("config"), dict | list) and "class_name" in plain
        ):
            raise ModelFileError("A layer lacks its class_name or its config.")
        self.plain, self.version, self.kind = plain, version, str(plain["class_name"])
        self.fields = (
            dict(plain["config"]) if isinstance(plain["config"], dict) else {"layers": plain["config"]}
        )
        self.name = str(plain.get("name") or self.fields.get("name") or self.kind.lower())
        module = str(plain.get("module", "keras"))
        self.is_operation = ".ops." in module
        self.is_custom = not module.startswith(("keras", "tf_keras")) or module.startswith(
            ("keras_", "keras.src.legacy")
        )
        self.kind = _OLD_KINDS.get(self.kind, self.kind)
        if version < (2,):
            self.fields = _modernised(self.fields)
        self.frozen = self.fields.get("trainable") is False
        self.weights: list[Array] = []
        self.on_theano = False
        self._read: set[str] = set()

    @property
    def title(self) -> str:
        """How messages name it."""
        return f"Layer {self.name} ({self.kind})"

    def get(self, key: str, kind: Any, default: Any = _REQUIRED) -> Any:
        """A setting of this type. One that is None counts as left out."""
        self._read.add(key)
        if (value := self.fields.get(key)) is None:
            if default is _REQUIRED:
                raise ModelFileError(
                    f"it lacks the setting {key}. If it is a custom layer, Lamella cannot run it."
                )
            return default
        try:
            return msgspec.convert(plain_value(value), kind, strict=False)
        except msgspec.ValidationError:
            raise ModelFileError(f"Lamella cannot run it with {key}={value!r:.80}.") from None

    def only(self, key: str, *allowed: Any) -> Any:
        """A setting that must be one of these, the first being its default."""
        if (value := self.get(key, Any, allowed[0])) not in allowed:
            raise ModelFileError(f"Lamella cannot run it with {key}={value!r:.80}.")
        return value

    def ignore(self, *keys: str) -> None:
        """Pass over settings that matter only in training, or that the weights' shapes repeat."""
        self._read.update(keys)

    def sizes(self, key: str, count: int, default: Any = _REQUIRED) -> tuple[int, ...]:
        """One number for each of so many axes."""
        value = self.get(key, int | tuple[int, ...], default)
        return (value,) * count if isinstance(value, int) else tuple(value)

    def take(self, *present: bool) -> list[Any]:
        """All its weights, with None for each that the settings leave out."""
        if len(self.weights) != sum(present):
            raise ModelFileError(
                f"it needs {sum(present)} arrays of weights, and the file has {len(self.weights)} for it."
            )
        self._read.add("its weights")
        stored = iter(self.weights)
        return [next(stored) if there else None for there in present]

    def check_read(self) -> None:
        """Refuse a setting that its reader does not know, and weights that it has no use for."""
        if "its weights" not in self._read:
            self.take()
        for key, value in self.fields.items():
            if not (value is None or key in self._read or key in _IDLE or key.endswith(_IDLE_ENDINGS)):
                raise ModelFileError(f"Lamella does not know its setting {key}={value!r:.80}.")


def plain_value(value: Any) -> Any:
    """Without the wrappers in which Keras stores tuples and arrays."""
    if isinstance(value, dict) and value.get("type") == "ndarray":
        value = value["value"]
    if isinstance(value, dict) and value.get("class_name") in ("__tuple__", "__numpy__", "__tensor__"):
        value = value["items"] if "items" in value else value["config"]["value"]
    return list(map(plain_value, value)) if isinstance(value, list) else value


def _modernised(fields: dict[str, Any]) -> dict[str, Any]:
    new = {_OLD_KEYS.get(key, key): value for key, value in fields.items()}
    if "nb_row" in new:
        new["kernel_size"] = [new.pop("nb_row"), new.pop("nb_col", None)]
    if "dim_ordering" in new:
        new["data_format"] = _OLD_FORMATS.get(str(order := new.pop("dim_ordering")), order)
    return new
