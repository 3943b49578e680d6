"""A network's answers, shared out among the parts of each example."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lamella.data.chunks import loaded
from lamella.data.dataset import Dataset, changed
from lamella.data.store import spans
from lamella.errors import DataError, SpecError, gathered_warnings, unknown
from lamella.evaluation.thresholds import positive_position
from lamella.labels import Label
from lamella.model.collecting import collect
from lamella.model.measures import feature_measures, is_picture
from lamella.model.portrait import TYPICAL, Portrait
from lamella.network import Network
from lamella.workflows.anomalies import is_autoencoder
from lamella.workflows.explaining.explanation import Explanation
from lamella.workflows.explaining.parts import Parts
from lamella.workflows.explaining.shapley import Mask, Places, Reals, shapley
from lamella.workflows.notes import portrait_of
from lamella.workflows.reading import only_input

if TYPE_CHECKING:
    from lamella.workflows.explaining.words import Words

# About how many changed copies of an example the network is run on, unless it has very many parts.
_RUNS, _RUNS_OF_A_LARGE_ONE, _LARGE = 2048, 400, 4096
_FEW_RUNS, _FEW_TYPICAL = 128, 8
_VALUES_AT_ONCE = 1 << 22


class Explainer:
    """Several threads may use one at once. The arguments are those of `explain`.

    rough: do about a tenth of the work, which tells the largest shares and little more.
    """

    def __init__(
        self,
        network: Network,
        output: Label | None = None,
        effort: int = 1,
        background: Dataset | None = None,
        rough: bool = False,
    ) -> None:
        self._network, self._port, self._effort = network, only_input(network), effort
        self._is_clip = bool(self._port.schema and self._port.schema.form == "clips")
        self._rough = rough
        if is_autoencoder(network):
            raise SpecError(
                "An autoencoder has no answer to explain. predict gives each example's worst_column."
            )
        if not (isinstance(effort, int) and 1 <= effort <= 1000):
            raise SpecError(f"--effort (effort=) is a whole number from 1 to 1000, not {effort!r}.")
        key = network.blueprint.wiring.outputs[0]
        if len(shape := network._model.graph.values[key].shape) > 1:
            raise SpecError(
                "The network answers for each step or pixel, and only one answer can be explained."
            )
        self._meaning = network.blueprint.meaning(key, shape[0])
        self._place = self._chosen(output, len(self._meaning.classes or ()) or shape[0])
        self._features = feature_measures(self._port)
        self._columns = list(dict.fromkeys(own.column for own in self._features))
        places = {name: at for at, name in enumerate(self._columns)}
        self._owners = np.array([places[own.column] for own in self._features], np.intp)
        portrait = (
            portrait_of(network) if background is None else Portrait.of(self._port, self._own(background))
        )
        # A sequence or a text has many more parts than a row, and so has a wide table.
        count = (
            16
            if self._port.sequence or network.blueprint.tokeniser
            else min(max(8192 // max(len(places), 1), 8), TYPICAL)
        )
        self._typical = (
            portrait.typical(min(_FEW_TYPICAL, count // 4) if rough else count)
            if portrait and self._features
            else None
        )

    @property
    def label(self) -> Label | None:
        """The class whose probability is explained, if that is the same for all examples."""
        classes = self._meaning.classes
        return None if classes is None or self._place is None else classes[self._place]

    @property
    def target(self) -> str | None:
        """Which of several numbers is explained, if they have names."""
        targets = () if self._meaning.classes else self._network.blueprint.target_names
        return targets[self._place or 0] if targets else None

    def each(self, data: Dataset, place: int | None = None) -> Iterator[Explanation]:
        """For examples that have been read for the network. `place`: the position of another answer to explain."""
        for some in spans(len(data), 64):
            batch = self._own(loaded(data, some) if data.lengths is None else _unpadded(data, some))
            for row, answers in enumerate(self._answers(batch)):
                yield self._one(batch, row, answers, self._place if place is None else place)

    def _one(self, data: Dataset, row: int, answers: Reals, chosen: int | None) -> Explanation:
        place = int((answers * (self._meaning.class_weights or 1)).argmax()) if chosen is None else chosen
        parts, words = self._parts(data, row), self._words(data, row)
        differs, size = parts.differs(), parts.x.size + (words.size if words else 0)
        first_word = differs.shape[1]
        differs = np.pad(differs, [(0, 0), (0, words.count if words else 0)], constant_values=True)

        def changed_copies(backgrounds: Places, present: Mask) -> object:
            x = changed(Dataset(parts.mixed(backgrounds, present), schema=data.schema), vetted=True)
            if words is None:
                return x
            text, ports = words.mixed(present[:, first_word:]), self._network.blueprint.inputs
            return {ports[0].name: x, ports[-1].name: text}

        def worth(backgrounds: Places, present: Mask) -> Reals:
            portions = spans(len(present), max(_VALUES_AT_ONCE // max(size, 1), 1))
            found = [self._answers(changed_copies(backgrounds[some], present[some])) for some in portions]
            return np.concatenate(found)[:, place]

        runs = _RUNS if size <= _LARGE and words is None else _RUNS_OF_A_LARGE_ONE
        if self._rough or self._is_clip:
            runs = _FEW_RUNS
        pairs = max(round(runs / max(2 * differs.size, 1)), 1) * self._effort
        with gathered_warnings():  # The changed copies may be unusual, and are nobody's data.
            base, shares = shapley(worth, answers[place], differs, pairs, bool(self._meaning.classes))
        named = self._named(parts, shares[:first_word].reshape(parts.grid))
        if words:
            named["words"] = words.with_shares(self._rounded(shares[first_word:]))
            for name, pieces in named["words"].items():
                named["shares"][name] = float(self._rounded(sum(share for _, share in pieces)))
        return Explanation(
            prediction=float(self._rounded(answers[place])),
            base=float(self._rounded(base)),
            label=self._meaning.classes[place] if self._meaning.classes else None,
            **named,
        )

    def _words(self, data: Dataset, row: int) -> "Words | None":
        if not ((schema := self._port.schema) and schema.tokeniser):
            return None
        from lamella.workflows.explaining.words import Words  # It brings in Arrow.

        if (texts := data[row].texts) is None:
            raise DataError("A text is explained from its words, so give it as it was written.")
        return Words(schema, texts.load()[0].tolist(), self._rough)

    def _parts(self, data: Dataset, row: int) -> Parts:
        if (schema := self._port.schema) and schema.tokeniser and not self._features:
            return Parts.of_row(np.zeros(0), self._owners, np.zeros((1, 0), np.float32))
        x = data.x[row]
        if self._is_clip:
            return Parts.of_clip(x if data.lengths is None else x[: data.lengths[row]])
        if picture := (data.schema and data.schema.picture) or (is_picture(self._port) and self._port.shape):
            return Parts.of_picture(x.reshape([size or -1 for size in picture]))
        if not self._features:
            raise SpecError(
                "Only tables, sequences, texts, pictures and clips can be explained, and this input is none."
            )
        if self._typical is None:
            raise SpecError(
                "The model keeps no summary of its training data: it is imported, or of an earlier release, or of "
                "sparse input. Train it again, or give some typical data as --background (background=)."
            )
        if not self._port.sequence:
            return Parts.of_row(x, self._owners, self._typical)
        steps = x if data.lengths is None else x[: data.lengths[row]]
        return Parts.of_sequence(
            steps, self._owners, self._typical, bool(schema and schema.steps_are_columns)
        )

    def _named(self, parts: Parts, grid: Reals) -> dict[str, Any]:
        """The fields of an Explanation that depend on the kind of its parts."""
        schema, more = self._port.schema, dict[str, Any]()
        names, shares = self._columns, grid
        if len(parts.edges) == 2:
            names = [f"y {down}, x {across}" for down in parts.ranges(0) for across in parts.ranges(1)]
            more = {
                "grid": self._rounded(grid),
                "pixels": parts.x[len(parts.x) // 2] if self._is_clip else parts.x,
            }
        elif schema and len(schema.steps_are_columns) == len(grid):
            names = schema.steps_are_columns
        elif parts.edges:
            shares, more = grid.sum(axis=0), {"grid": self._rounded(grid), "steps": tuple(parts.ranges(0))}
        else:
            values = {}
            for at, value in reversed(list(enumerate(parts.x.tolist()))):  # A date's first feature tells it.
                values[self._features[at].column] = (
                    schema.show(at, value) if schema else f"{value:.6g}"
                ) or "(missing)"
            more = {"values": values}
        return {"shares": dict(zip(names, self._rounded(shares).ravel().tolist(), strict=True)), **more}

    def _answers(self, data: object) -> Reals:
        """(rows, answers) in the target's units, or each class's probability."""
        output = self._network.output(data).astype(np.float64)
        if self._meaning.classes is None:
            return self._meaning.in_own_units(output)
        return np.hstack([1 - output, output]) if output.shape[1] < len(self._meaning.classes) else output

    def _rounded(self, values: NDArray[Any] | float) -> Reals:
        """Without the digits that the network cannot know, and without -0."""
        scaling = self._meaning.scaling
        spread = max(scaling.scale) if scaling and all(scaling.scale) else 1
        return np.asarray(np.round(values, 10 + math.ceil(math.log10(spread))) + 0.0)

    def _own(self, data: Dataset) -> Dataset:
        """In the network's terms, which bare arrays and frames need not be."""
        if data.schema is None:
            data = changed(collect(self._network.blueprint, data).first, schema=self._port.schema)
        return data

    def _chosen(self, output: Label | None, count: int) -> int | None:
        """The position of the answer to explain. None is each example's predicted class, or likeliest label."""
        meaning = self._meaning
        if output is not None:
            numbers = list(map(str, range(1, count + 1)))
            names = list(map(str, meaning.classes or self._network.blueprint.target_names or numbers))
            for known in (names, [] if meaning.classes else numbers):
                if str(output) in known:
                    return known.index(str(output))
            raise SpecError(unknown("output", str(output), names))
        if meaning.classes is None:
            return 0
        return (
            positive_position(meaning.classes, meaning.positive)
            if count == 2 and meaning.task == "classes"
            else None
        )


def _unpadded(data: Dataset, rows: slice) -> Dataset:
    return loaded(data, rows, int(np.asarray(data.lengths)[rows].max()))
