"""Refusing a name, with a pointer for those who know the same thing from Keras, scikit-learn or DL4J."""

import itertools
from collections.abc import Iterable

from lamella.errors import SpecError, unknown

# Lamella's name, and what other libraries call it where likeness of spelling would not find it.
_ALSO_CALLED = {
    "Activation": ("relu", "sigmoid", "softmax", "tanh"),
    "BatchNorm": ("batchnormalization",),
    "Dense": ("linear", "denselayer"),
    "MaxPool2D": ("maxpooling2d",),
    "Network": ("sequential", "model", "multilayernetwork", "computationgraph"),
    "accuracy": ("val_accuracy",),
    "bias": ("use_bias", "bias_initializer"),
    "constant": ("zero", "zeros", "ones"),
    "cross_entropy": ("categorical_crossentropy", "sparse_categorical_crossentropy", "log_loss", "mcxent"),
    "dense": ("linear",),
    "dilation": ("dilation_rate",),
    "epochs": ("max_iter",),
    "evaluate": ("score",),
    "he": ("he_normal", "kaiming", "relu"),
    "identity": ("linear", "none"),
    "init": ("kernel_initializer", "weight_init"),
    "kernel": ("kernel_size",),
    "l2": ("alpha", "kernel_regularizer"),
    "listeners": ("callbacks",),
    "loss": ("val_loss",),
    "lr": ("learning_rate",),
    "mae": ("mean_absolute_error",),
    "metric": ("monitor",),
    "mse": ("mean_squared_error", "squared_error"),
    "output": ("predict_proba",),
    "params": ("get_weights",),
    "read_table": ("read_csv", "read_excel", "read_parquet"),
    "seed": ("random_state",),
    "sequences": ("return_sequences",),
    "set_params": ("set_weights",),
    "sigmoid": ("logistic",),
    "size": ("pool_size", "kernel_size"),
    "swish": ("silu",),
    "threads": ("n_jobs",),
    "units": ("output_dim", "n_out", "out_features"),
    "updater": ("optimizer", "solver"),
    "validation": ("validation_split", "validation_data"),
    "vocabulary": ("input_dim",),
    "weights": ("sample_weight",),
    "workflows": ("train",),
    "xavier": ("glorot", "glorot_normal"),
    "xavier_uniform": ("glorot_uniform",),
}

# Names that Lamella knows in another place, or has no need of.
_ELSEWHERE = {
    ("add", "compile"): "Network takes the layers and the updater at once, and Output takes the loss.",
    ("batch_size", "epochs"): "Give it to fit; in a spec file, put it in the table called fit.",
    ("dropout",): "Add a Dropout layer.",
    ("ensemble", "patience", "validation"): (
        "Network.fit takes validation= and listeners=[EarlyStopping()]. "
        "In a spec, write ensemble at the top, and validation and patience in the table fit."
    ),
    ("input_dim", "input_shape"): "Give input_shape to Network, or leave it to the first data.",
    ("learning_rate", "lr"): "The rate belongs to the updater, as in Network(..., updater=Adam(0.001)).",
    ("loss",): "Give it to the Output layer.",
    ("momentum",): "Nesterovs is the updater with momentum.",
    ("restore_best_weights",): "The best weights are always restored.",
    ("verbose",): "To watch training, pass listeners=[ProgressBar()] to fit.",
}


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """A sentence that rejects `name`, and says what to write instead."""
    names, folded = list(known), str(name).lower()
    for ours in names:
        if folded in _ALSO_CALLED.get(ours, ()):
            return f"Unknown {kind} {name!r}. Did you mean {ours!r}?"
    for theirs, advice in _ELSEWHERE.items():
        if folded in theirs:
            return f"Unknown {kind} {name!r}. {advice}"
    return unknown(kind, name, names)


def refuse_unknown(kind: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Raise for the first of the `given` names that is not `known`."""
    names = list(known)
    for name in given:
        if not isinstance(name, str) or name not in names:
            raise SpecError(unknown_name(kind, name, names))


def unused(name: str, taken: Iterable[str]) -> str:
    """The name, with a number after it if it is taken."""
    used = set(taken)
    numbered = (f"{name}_{number}" for number in itertools.count(2))
    return next(own for own in itertools.chain([name], numbered) if own not in used)
