"""Estimators for scikit-learn's pipelines, cross-validation and searches."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from lamella import defaults
from lamella.data.cells import cell_text
from lamella.data.dataset import Dataset
from lamella.data.encoders.table import Column, TableEncoder
from lamella.data.matrices import as_rows, holds_text, is_frame, is_numeric, narrowed, without_gaps
from lamella.data.offsets import offset_for
from lamella.data.options import Reading, Task
from lamella.data.sources.origin import locate
from lamella.data.sparse import is_matrix
from lamella.data.store import spans
from lamella.data.tables.ids import named_as_id
from lamella.data.tables.read import learn_rows
from lamella.data.text.inputs import without_text
from lamella.defaults.losses import with_loss
from lamella.errors import DataError, SpecError, require, warn
from lamella.model.rates import with_rates
from lamella.model.rows import FEW_ROWS
from lamella.nn.layers import Dense, Dropout, EmbedCategories, Head, Layer
from lamella.nn.schedules import Schedule
from lamella.nn.updaters import Rate
from lamella.resources import thread_count

require("sklearn", "sklearn", "lamella.sklearn")

from sklearn import base  # type: ignore[import-untyped]  # noqa: E402
from sklearn.utils import (  # type: ignore[import-untyped]  # noqa: E402
    check_random_state,
    class_weight,
    multiclass,
    validation,
)

__all__ = ["Classifier", "Regressor"]

# An estimator makes no split of its own, and is documented to take gaps.
_ROUTINE = ("gaps", "time", "groups", "offset")
_ARRAYS: dict[str, object] = {
    "dtype": (np.float64, np.float32),
    "ensure_all_finite": "allow-nan",
    "accept_sparse": "csr",
}
_VALUES_AT_ONCE = 1 << 24


class _Estimator(base.BaseEstimator):  # type: ignore[misc]
    _sparse = False  # whether it was fitted on a sparse matrix
    _several = False  # whether a row may have several labels

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int | None = None,
        *,
        layers: Sequence[Layer] | None = None,
        activation: str | None = None,
        dropout: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        ensemble: int | None = None,
        random_state: Any = 0,
        threads: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.layers = layers
        self.activation = activation
        self.dropout = dropout
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.ensemble = ensemble
        self.random_state = random_state
        self.threads = threads
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def _forget(self) -> None:
        """If a new fit is refused, its classes and columns must not be left with the earlier network."""
        if self.__sklearn_is_fitted__():
            del self.network_

    def _threads(self) -> int | None:
        """As in joblib, -1 is every core, and -2 all but one."""
        asked = self.n_jobs if self.threads is None else self.threads
        return max(thread_count(None) + 1 + asked, 1) if isinstance(asked, Integral) and asked < 0 else asked

    def _examples(self, X: Any, y: Any, task: Task, **checks: bool) -> tuple[Dataset, NDArray[Any]]:
        """The inputs as a table, and the checked targets."""
        X = as_rows(X)
        if not (is_frame(X) or holds_text(X)):
            x, y = validation.validate_data(self, X, y, **_ARRAYS, **checks)
            self._sparse = is_matrix(x)
            if self._sparse:
                self._offsets: NDArray[Any] | None = None
                return Dataset(without_gaps(x)), _dense(y)
            offsets = [offset_for(column.astype(np.float64)) or 0.0 for column in x.T]
            columns = (Column(f"x{place}", "number", offset=offset) for place, offset in enumerate(offsets))
            self._offsets = np.array(offsets)
            schema = TableEncoder(columns=tuple(columns), header=False)
            return Dataset(narrowed(x, self._offsets), schema=schema), y
        validation.validate_data(self, X, y, skip_check_array=True)
        target = str(getattr(y, "name", None) or "target")
        _, y = validation.check_X_y(np.zeros((len(X), 1)), y, **checks)
        names = getattr(X, "column_names", None) or getattr(X, "columns", None)
        self._names = (
            [f"x{at}" for at in range(self.n_features_in_)] if names is None else list(map(str, names))
        )
        self._offsets, self._sparse = None, False
        while target in self._names:
            target += "_"
        # With its targets, a frame gives the columns, groups and notices that `read_table` gives.
        table, reading = self._table(X), Reading(targets=False, threads=self._threads())
        # Whoever passes numbers alone has prepared each as a feature, even one that counts up.
        if is_frame(X) and all(map(is_numeric, X.dtypes if hasattr(X, "dtypes") else X.schema.types)):
            features = (at for at, name in enumerate(table) if not named_as_id(name))
            reading = replace(reading, kinds=dict.fromkeys(features, "number"))
        if y.ndim == 1:
            # Classes go as codes, since scikit-learn keeps apart labels that a file's reader would merge.
            table[target] = np.unique(y, return_inverse=True)[1] if task == "classify" else y
            reading = replace(reading, target=target, task=task)
        data = learn_rows(locate(table), reading)
        for notice in data.notices:
            if getattr(notice, "code", "") not in _ROUTINE:
                warn(notice)
        return data, y

    def _table(self, X: Any) -> dict[str, Any]:
        """A frame's columns without its index, which is never an input."""
        if len(set(self._names)) < len(self._names):
            raise DataError("X has two columns of one name. Give each its own.")
        if not is_frame(X):
            columns = np.asarray(X, object).T.tolist()
        elif hasattr(X, "iloc"):
            columns = [column for _, column in X.items()]
        else:
            columns = X.columns if hasattr(X, "column_names") else X.get_columns()
        return dict(zip(self._names, columns, strict=True))

    def _answers(self, X: Any, method: str) -> NDArray[np.float64]:
        """What a method of the network gives. One that was fitted on dense rows takes sparse ones in pieces."""
        validation.check_is_fitted(self)
        answer = getattr(self.network_, method)
        if self._sparse or not is_matrix(X):
            return np.asarray(answer(self._inputs(X)), np.float64)
        X = validation.check_array(X, **_ARRAYS)
        pieces = (X[some].toarray() for some in spans(X.shape[0], max(_VALUES_AT_ONCE // X.shape[1], 1)))
        return np.concatenate([answer(self._inputs(piece)) for piece in pieces], dtype=np.float64)

    def _inputs(self, X: Any) -> Any:
        if self._sparse:
            return without_gaps(validation.validate_data(self, X, reset=False, **_ARRAYS))
        if self._offsets is not None:
            return narrowed(validation.validate_data(self, X, reset=False, **_ARRAYS), self._offsets)
        if is_frame(X := as_rows(X)) or holds_text(X):
            X = validation.validate_data(self, X, reset=False, skip_check_array=True)
            is_short = hasattr(X, "iloc") and len(X) < FEW_ROWS  # The network has a shortcut for those.
            return X.set_axis(self._names, axis=1).reset_index(drop=True) if is_short else self._table(X)
        x = validation.validate_data(
            self, X, reset=False, **_ARRAYS | {"dtype": None, "ensure_all_finite": False}
        )
        if len(x) < FEW_ROWS and x.dtype.kind == "f":
            return [dict(zip(self._names, row, strict=True)) for row in x.tolist()]
        return dict(zip(self._names, x.T, strict=True))

    def _train(self, data: Dataset, task: str, weights: NDArray[Any] | None, once: bool = False) -> Self:
        if weights is not None:
            if not weights.any():
                raise DataError("Every sample weight is zero, so there is nothing to learn from.")
            data = data.replace(weights=_proportions(weights))[weights > 0]
        if data.input_names and self._has_own_layers():
            data = without_text(data)
            warn(f"{data.notices[-1]} To use it, leave the layers at their defaults.")
        self.spec_ = self._spec(data, task)
        if once:  # One network, one pass, and a rate that does not run out.
            plan = defaults.Plan.of(self.spec_)
            if (
                task == "regress" and self.layers is None
            ):  # Later rows may be negative, though these are amounts.
                plan = with_loss(plan, "mse")
            network = with_rates(plan.network, _steady).replace(fit=plan.network.fit.replace(epochs=1))
            self.spec_ = defaults.Plan(network).spec()
        trained = defaults.train_spec(self.spec_, data, threads=self._threads())
        self.network_, self.histories_ = trained.network, trained.histories
        return self

    def _train_on(self, X: Any, y: Any, sample_weight: Any, factors: Any = None) -> Self:
        """One more pass of the fitted network."""
        x, y = self._inputs(X), validation.check_array(y, ensure_2d=False, dtype=None)
        if sample_weight is not None:
            factors = np.multiply(sample_weight, np.ones(len(y)) if factors is None else factors)
        if factors is not None and (factors > 0).any():
            factors = _proportions(factors)
        if isinstance(rate := self.network_.blueprint.spec.updater.lr, Schedule):
            self.network_.set_learning_rate(_steady(rate))
        self.histories_ = (self.network_.fit(x, y, epochs=1, weights=factors),)
        return self

    def _spec(self, data: Dataset, task: str) -> dict[str, Any]:
        seed = self.random_state
        seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(1 << 31))
        if data.texts is not None and self._has_own_layers():
            spec = defaults.named("mlp", data, task=task, seed=seed, several_labels=self._several)
        else:
            spec = defaults.recipe(data, task=task, seed=seed, several_labels=self._several)
        if self._has_own_layers():
            spec["layers"] = self._layers(defaults.Plan.of(spec).network.layers)
        if self.ensemble is not None:
            spec["ensemble"] = self.ensemble
        changed = defaults.override(
            spec, epochs=self.epochs, batch_size=self.batch_size, lr=self.learning_rate
        )
        return defaults.Plan.of(changed).spec()

    def _has_own_layers(self) -> bool:
        settings = (self.layers, self.hidden_layer_sizes, self.activation, self.dropout)
        return any(setting is not None for setting in settings)

    def _layers(self, usual: Sequence[Layer]) -> list[Layer]:
        if self.layers is not None:
            if (self.hidden_layer_sizes, self.activation, self.dropout) != (None, None, None):
                raise SpecError(
                    "layers says it all, so leave out hidden_layer_sizes, activation and dropout."
                )
            given = [layer if isinstance(layer, Layer) else Layer.from_plain(layer) for layer in self.layers]
            head = given.pop() if given and isinstance(given[-1], Head) else usual[-1]
            unsaid = (
                isinstance(head, Head) and head.scale_target is None and head.final_activation == "identity"
            )
            return [*given, head.replace(scale_target=True) if unsaid else head]
        if self.hidden_layer_sizes is None:
            return [self._adjusted(layer) for layer in usual]
        dense = [self._adjusted(layer) for layer in usual if isinstance(layer, Dense)]
        dropout = next(self._adjusted(layer) for layer in usual if isinstance(layer, Dropout))
        layers: list[Layer] = []
        for units in np.atleast_1d(self.hidden_layer_sizes).tolist():
            layers += [dense[-1 if layers else 0].replace(units=units), dropout]
        return [*(layer for layer in usual if isinstance(layer, EmbedCategories)), *layers, usual[-1]]

    def _adjusted(self, layer: Layer) -> Layer:
        """One of the recipe's layers, with the estimator's activation or dropout."""
        if isinstance(layer, Dense) and self.activation:
            return layer.replace(activation=self.activation)
        if isinstance(layer, Dropout) and self.dropout is not None:
            return layer.replace(rate=self.dropout)
        return layer


class Classifier(base.ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Lamella's default network for tables, as a scikit-learn classifier. Each setting left at None is chosen
    for the data.

    Args:
        hidden_layer_sizes: The width of each dense layer.
        layers: Any list of layers, in place of `hidden_layer_sizes`, `activation` and `dropout`. An output
            layer is added unless the list ends in one.
        activation: That of the dense layers, such as "relu", "tanh" or "sigmoid".
        dropout: The share to drop after each dense layer.
        epochs: How many times to go through the data.
        batch_size: The examples in each step.
        learning_rate: The peak of the learning rate's schedule.
        ensemble: How many networks are averaged. With 1, training is quickest.
        class_weight: "balanced", or a dict by class.
        random_state: The seed. It is 0 by default, so results are reproducible.
        threads, n_jobs: Two names for how many cores to use. By default, and with -1, all.

    Attributes:
        classes_: The labels, after `fit`.
        network_: The trained `Network`.
        spec_: The spec that was trained.
        histories_: Each member's `History`.

    >>> import lamella as lm
    >>> iris = lm.datasets.iris()
    >>> model = lm.Classifier(ensemble=1).fit(iris.x, iris.y)
    >>> model.predict([[5.1, 3.5, 1.4, 0.2]]).tolist()
    ['setosa']
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int | None = None,
        *,
        layers: Sequence[Layer] | None = None,
        activation: str | None = None,
        dropout: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        ensemble: int | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: Any = 0,
        threads: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            hidden_layer_sizes,
            layers=layers,
            activation=activation,
            dropout=dropout,
            epochs=epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            ensemble=ensemble,
            random_state=random_state,
            threads=threads,
            n_jobs=n_jobs,
        )
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from the start, and give the estimator.

        Args:
            X: An array, a sparse matrix or a data frame, (rows, columns). It may have missing values, and a
                frame also categories, dates and text. It needs no scaler, imputer or encoder.
            y: Labels (rows,); or 0 and 1, (rows, labels), where a row may have several labels.
            sample_weight: How much each row counts. Only the proportions matter.
        """
        return self._fit(X, y, sample_weight, None)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass over some rows, continuing from any earlier fit.

        Args:
            X, y, sample_weight: As for `Classifier.fit`. The first call fixes the scaling and the categories,
                so give it a few hundred typical rows.
            classes: All the labels that will occur. The first call needs them.
        """
        if self.class_weight == "balanced":
            raise SpecError('partial_fit sees too few rows for class_weight="balanced". Give a dict.')
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise SpecError("The first call of partial_fit needs classes, which lists them all.")
            return self._fit(X, y, sample_weight, np.unique(classes))
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise SpecError(f"classes must be those of the first call, {self.classes_.tolist()}.")
        if self._several:
            self._refuse_class_weight()
            return self._train_on(X, _dense(y), sample_weight)
        y = validation.column_or_1d(y, warn=True)
        if not self.class_weight:
            return self._train_on(X, y, sample_weight)
        by_class = np.array([self.class_weight.get(own, 1.0) for own in y.tolist()])  # type: ignore[union-attr]
        return self._train_on(X, y, sample_weight, by_class)

    def _fit(self, X: Any, y: Any, sample_weight: Any, classes: NDArray[Any] | None) -> Self:
        self._forget()
        self._several = y is not None and multiclass.is_multilabel(y)
        if self._several:
            return self._fit_labels(X, _dense(y), sample_weight, classes is not None)
        data, y = self._examples(X, y, "classify")
        multiclass.check_classification_targets(y)
        self.classes_ = np.unique(y) if classes is None else classes
        if not np.isin(y, self.classes_).all():
            raise DataError(f"y has labels that are not among the classes, {self.classes_.tolist()}.")
        codes = np.searchsorted(self.classes_, y)
        if len(self.classes_) < 2:
            raise DataError(
                f"y has just one class, {self.classes_.tolist()[0]!r}. Give examples of two or more."
            )
        weights = _weights(data, sample_weight)
        if self.class_weight is not None:
            by_class = class_weight.compute_class_weight(self.class_weight, classes=self.classes_, y=y)
            weights = _weights(data, by_class[codes] * (1 if weights is None else weights))
        labels = np.array(self.classes_.tolist())
        data = data.replace(y=labels[codes], classes=tuple(labels))
        if data.schema and data.schema.target:  # So that the saved network can score a file.
            spelled = tuple(label if type(label) is int else cell_text(label) for label in labels.tolist())
            data = data.replace(schema=msgspec.structs.replace(data.schema, classes=spelled))
        return self._train(data, "classify", weights, classes is not None)

    def _fit_labels(self, X: Any, y: Any, sample_weight: Any, once: bool) -> Self:
        data, y = self._examples(X, y, "classify", multi_output=True)
        if not np.isin(y, (0, 1)).all():
            raise DataError("y has several columns, so each is a label and must hold only 0 and 1.")
        self._refuse_class_weight()
        self.classes_, self._label_type = np.arange(y.shape[1]), y.dtype
        data = data.replace(y=y.astype(np.float32))
        return self._train(data, "classify", _weights(data, sample_weight), once)

    def _refuse_class_weight(self) -> None:
        if self.class_weight is not None:
            raise SpecError("class_weight needs one class a row. With several labels, give sample_weight.")

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probabilities, (rows, classes), in the order of `classes_`. With several labels, a row need not sum to 1.

        Args:
            X: As for `Classifier.fit`.
        """
        found = self._answers(X, "output")
        if self._several:
            return found
        found = np.hstack([1 - found, found]) if found.shape[1] == 1 else found
        return np.asarray(found / found.sum(axis=1, keepdims=True))

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """The logarithms of the probabilities.

        Args:
            X: As for `Classifier.fit`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row; or for several labels, 0 and 1 of shape (rows, labels).

        Args:
            X: As for `Classifier.fit`.
        """
        found = self.predict_proba(X)
        if self._several:
            return (found >= 0.5).astype(self._label_type)
        return np.asarray(self.classes_[found.argmax(axis=1)])


class Regressor(base.RegressorMixin, _Estimator):  # type: ignore[misc]
    """Lamella's default network for tables, as a scikit-learn regressor. Targets are scaled inside, and
    answered in their own units.

    Args:
        hidden_layer_sizes, layers, activation, dropout, epochs, batch_size, learning_rate, ensemble,
            random_state, threads, n_jobs: As for `Classifier`.

    After `fit` it has `network_`, `spec_` and `histories_`, as `Classifier` does.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from the start, and give the estimator.

        Args:
            X: As for `Classifier.fit`.
            y: The targets, (rows,) or (rows, targets).
            sample_weight: How much each row counts. Only the proportions matter.
        """
        return self._fit(X, y, sample_weight, once=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One pass over some rows, continuing from any earlier fit.

        Args:
            X, y, sample_weight: As for `Regressor.fit`. The first call fixes the scaling and the categories.
        """
        if self.__sklearn_is_fitted__():
            return self._train_on(X, y, sample_weight)
        return self._fit(X, y, sample_weight, once=True)

    def _fit(self, X: Any, y: Any, sample_weight: Any, once: bool) -> Self:
        self._forget()
        data, y = self._examples(X, y, "regress", multi_output=True, y_numeric=True)
        return self._train(data.replace(y=y), "regress", _weights(data, sample_weight), once)

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The answers, (rows,) or (rows, targets), as `y` was.

        Args:
            X: As for `Classifier.fit`.
        """
        return self._answers(X, "predict")


def _dense(y: Any) -> Any:
    return y.toarray() if is_matrix(y) else y


def _proportions(weights: NDArray[Any]) -> NDArray[Any]:
    """Only the weights' proportions count, or they would change the penalties' strength."""
    return np.asarray(weights / weights[weights > 0].mean())


def _steady(rate: Rate) -> Rate:
    """A constant rate in the place of a schedule's, low enough to go on at for ever."""
    return float(getattr(rate, "lr", 0.005)) / 5 if isinstance(rate, Schedule) else rate


def _weights(data: Dataset, given: Any) -> NDArray[Any] | None:
    if given is None:
        return None
    weights = np.asarray(given, np.float64)
    return Dataset(data.x, weights=weights if weights.ndim else np.full(len(data), weights)).weights
