"""Whether new data differs from a model's training data."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.notices import Notice, Notices
from lamella.data.options import OF_FILES, Reading
from lamella.data.reading import located
from lamella.data.sources.origin import Data
from lamella.errors import DataError, SpecError
from lamella.labels import counted, listed, printable
from lamella.model.histograms import GAP, NEW, POINTS, Difference, Histograms
from lamella.model.measures import Floats, Measure, measures_of, some_of
from lamella.model.reading import encode_for
from lamella.model.watch import FALSE_ALARMS, FEWEST_FOR_A_NOTICE, Watch, WideTally, is_strong
from lamella.network import Network
from lamella.nn.record import InputPort
from lamella.workflows.anomalies import find_anomalies, is_autoencoder
from lamella.workflows.notes import Answers, portrait_of, recall, remember
from lamella.workflows.reading import only_input

if TYPE_CHECKING:
    from lamella.charts import Chart

_CHARTED, _DETAILED, _MOST_TARGETS = 20, 4, 32
_PREDICTIONS = "(predictions)"


@dataclass(frozen=True)
class Change:
    """How one column differs.

    distance: from 0 to 1, the change in the share of the examples that `detail` names.
    p_value: how often chance would give so large a change in this column.
    drifted: it is beyond chance, given how many columns there are, and large enough to matter.
    strong: it is as large as a share's going from 40% to 60%, or from 0 to 4%.
    bins: for each range of values or category, its name and its share in training and now.
    """

    column: str
    distance: float
    p_value: float
    drifted: bool
    strong: bool
    detail: str
    bins: tuple[tuple[str, float, float], ...] = field(repr=False)


@dataclass(frozen=True, repr=False)
class Drift:
    """How new data differs from the training data. It prints as a table.

    Attributes:
        examples: How many new examples there are.
        columns: A record for each column that was compared, those that drifted first. It has the `column`'s
            name; its `distance`, the change from 0 to 1 in the share of the examples that `detail` names; a
            `p_value`; whether it `drifted`, beyond chance and enough to matter; whether that is `strong`; and
            the `bins`, with their shares in training and now.
        predictions: The same for the model's answers, if it knows what they used to be.
        notices: Warnings from the readers, and on what was not compared.
    """

    examples: int
    columns: tuple[Change, ...]
    predictions: Change | None
    notices: tuple[str, ...]

    @property
    def drifted(self) -> list[str]:
        """The names of the columns that have drifted."""
        return [change.column for change in self.columns if change.drifted]

    def headline(self) -> str:
        """The result in a sentence or two."""
        found = f"No drift in {counted(len(self.columns), 'column')}"
        if self.drifted:
            found = f"Drift in {len(self.drifted):,} of {counted(len(self.columns), 'column')}"
        found += f", over {counted(self.examples, 'example')}{f': {listed(self.drifted)}' if self.drifted else ''}."
        if self.predictions is None:
            return found
        return f"{found} The predictions {'have' if self.predictions.drifted else 'have not'} drifted."

    def to_mapping(self) -> dict[str, Any]:
        """As plain data, which is valid JSON."""

        def plain(change: Change) -> dict[str, Any]:
            return {name: value for name, value in asdict(change).items() if name != "bins"}

        return {
            "examples": self.examples,
            "drifted": self.drifted,
            "columns": list(map(plain, self.columns)),
            "predictions": self.predictions and plain(self.predictions),
            "notices": list(map(str, self.notices)),
        }

    def chart(self) -> "Chart":
        """Each column's distance, and below it the largest drifts bin by bin."""
        from lamella.charts.comparisons import changes

        shown = self._shown()
        detailed = [change for change in shown if change.drifted][:_DETAILED]
        return changes(
            [(change.column, change.distance, change.drifted) for change in shown],
            {change.column: change.bins for change in detailed},
            title="Drift from the training data",
            subtitle=f"{len(self.drifted):,} of {counted(len(self.columns), 'column')} drifted.",
        )

    def __repr__(self) -> str:
        rows = [("Column", "Distance", "Drift", "Largest change")]
        for change in self._shown(max(len(self.drifted), _CHARTED)):
            verdict = "strong" if change.strong else "yes" if change.drifted else "no"
            rows.append(
                (printable(change.column), f"{change.distance:.3f}", verdict, printable(change.detail))
            )
        width = max(len(row[0]) for row in rows)
        lines = [
            f"  {name:{width}}  {distance:>8}  {verdict:6}  {detail}"
            for name, distance, verdict, detail in rows
        ]
        return "\n".join([textwrap.fill(printable(self.headline()), 100), "", *lines])

    def _shown(self, most: int = _CHARTED) -> list[Change]:
        return [*self.columns[:most], *filter(None, [self.predictions])]


def drift(network: Network, source: Data, **settings: object) -> Drift:
    """Detect data drift, as `lamella drift` does: compare new data with the summary of its training data that
    a model keeps.

    Args:
        network: A trained network.
        source: Any source of `workflows.open_data`. It needs no answers.
        settings: The options of `read_table` on how a table is written; and `stream` and `threads`, as for
            `workflows.train`.

    >>> import numpy as np
    >>> import lamella as lm
    >>> lengths = np.random.default_rng(0).normal(10, 1, 200)
    >>> net = lm.Network([lm.Output()])
    >>> history = net.fit(lm.read_table({"length": lengths, "label": ["a", "b"] * 100}))
    >>> lm.workflows.drift(net, {"length": lengths + 2}).drifted
    ['length']
    """
    port, notices, examples = only_input(network), Notices(), 0
    portrait, reading = portrait_of(network), Reading.of(settings, (*OF_FILES, "stream", "threads"))
    if portrait is None:
        raise SpecError(
            "The model keeps no summary of its training data: it is imported, or of an earlier release, or was "
            "trained on bare arrays of pixels or codes. Train it again, on files or a table, to compare data with it."
        )
    watch, memo = Watch(network._model, 8192), recall(network, Answers)
    answers = WideTally(memo.histograms()) if memo and memo.step == network.step else None
    origin = located(source, port.schema)
    for data, _ in encode_for(network.blueprint, port, origin, reading, notices, answered=False):
        if len(data):
            network.output(data[:1])  # It refuses examples of another shape.
            some, examples = watch.add(data), examples + len(data)
            if answers and memo and some:
                answers.add(_answers(network, some, memo.held_out)[1][:, : 1 + len(memo.further)], len(data))
    if not examples:
        raise DataError("The data has no rows.")
    columns, said = _changes(port, watch), list(notices.worded())
    if passed := list(dict.fromkeys(own.column for own in measures_of(port, ()) if not own.compared)):
        said.append(
            Notice(f"Not compared, since new dates and ids of groups are to be expected: {listed(passed)}.")
        )
    if examples < FEWEST_FOR_A_NOTICE:
        said.append(Notice(f"With {counted(examples, 'example')}, only a very large drift can show."))
    if not (answers and memo):
        said.append(
            Notice("The predictions were not compared: only lamella train notes what they used to be.")
        )
        return Drift(examples, tuple(columns), None, tuple(said))
    measures, old = _answers(network, data[:1], memo.held_out)[0], answers.histograms
    tests, changes = (len(columns) + 1) * len(old.points), []
    for at, difference in enumerate(answers.differences(portrait.alike, FALSE_ALARMS / tests)):
        names = [_answer_shown(network, measures[at], point) for point in old.points[at].tolist()]
        changes.append(_change(measures[at], difference, tests, names, old.shares[at], answers.shares[at]))
    return Drift(examples, tuple(columns), min(changes, key=_order), tuple(said))


def remember_answers(network: Network, data: Dataset, held_out: bool) -> None:
    """Keep how the answers for these examples are spread. Those for training rows are too sure to count."""
    if (portrait := portrait_of(network)) is not None and (held_out or not is_autoencoder(network)):
        measures, values = _answers(network, some_of(data, 1 << 17, 128, 4096), held_out)
        count = min(len(values), len(data) / portrait.alike)
        remember(
            network,
            Answers.of(
                Histograms.of(values, [own.categorical for own in measures], count), held_out, network.step
            ),
        )


def _answers(network: Network, data: Dataset, held_out: bool) -> tuple[list[Measure], Floats]:
    """What stands for each answer, and its (rows, measures) values. Only several targets or labels have several."""
    from lamella.model.answers import class_codes, decoded

    if is_autoencoder(network):
        error = np.minimum(find_anomalies(network, data).error, np.finfo(np.float32).max)
        return [Measure(_PREDICTIONS, "the reconstruction error")], error.astype(np.float32)[:, None]
    output = network.output(data)
    output = output.reshape(len(output), -1, output.shape[-1])[:, 0]
    port = network.blueprint.meaning(network.blueprint.wiring.outputs[0], output.shape[-1])
    if port.classes is None:
        names = network.blueprint.target_names[:_MOST_TARGETS]
        measures = [Measure(_PREDICTIONS, repr(name)) for name in names] or [Measure(_PREDICTIONS)]
        return measures, port.in_own_units(output)[:, : len(measures)].astype(np.float32)
    if len(port.classes) == 2 and held_out:
        measures, values = [Measure(_PREDICTIONS, f"p({port.classes[-1]})")], output[:, -1:]
    else:  # A threshold may be changed later, which is no change in the data.
        values = output.argmax(axis=1) if output.shape[1] > 1 else class_codes(port, output)
        decides = port.task == "labels" or port.threshold is not None or port.class_weights is not None
        aspect = "the likeliest class" if decides and output.shape[1] > 1 else ""
        measures = [Measure(_PREDICTIONS, aspect, categorical=True)]
    if port.task == "labels":
        labels = port.classes[:_MOST_TARGETS]
        measures += [Measure(_PREDICTIONS, repr(label), at, True) for at, label in enumerate(labels)]
        values = np.column_stack([values, decoded(port, output)[:, : len(labels)]])
    return measures, values.reshape(len(output), -1).astype(np.float32)


def _changes(port: InputPort, watch: Watch) -> list[Change]:
    """One for each column: that of its measure which differs most."""
    assert watch.tally is not None
    (differences, tests), found = watch.differences(), dict[str, Change]()
    shares, old = watch.tally.shares, watch.tally.histograms
    for at, measure, difference in differences:
        names = [_shown(port, measure, point) for point in old.points[at].tolist()]
        change = _change(measure, difference, tests, names, old.shares[at], shares[at])
        found[measure.column] = min(change, found.get(measure.column, change), key=_order)
    return sorted(found.values(), key=_order)


def _order(change: Change) -> tuple[bool, float]:
    return not change.drifted, -change.distance


def _change(
    measure: Measure, difference: Difference, tests: int, names: list[str], old: Floats, new: Any
) -> Change:
    event, before, now, effect, p_value = difference
    if event >= POINTS or not names[event]:
        event = NEW if event == NEW else GAP
        what = "missing" if event == GAP else "new categories"
    elif measure.categorical:
        what = repr(names[event])
    elif now >= before:
        what = f"below {names[1]}" if event == 0 else f"at most {names[event]}"
    else:
        what, before, now = f"above {names[event]}", 1 - before, 1 - now
    said = f"{measure.aspect} is {what} in {now:.0%}" if measure.aspect else f"{now:.0%} are {what}"
    drifted = effect > 0 and p_value * tests < FALSE_ALARMS
    bins = tuple(_bins(measure.categorical, names, old.tolist(), new.tolist()))
    is_bound = measure.categorical and event == POINTS - 1 and now > before > 0  # See WideTally.
    earlier = f"at most {math.ceil(100 * before)}%" if is_bound else f"{before:.0%}"
    detail = f"{said}, against {earlier} before"
    return Change(
        measure.column, abs(now - before), p_value, drifted, is_strong(difference, tests), detail, bins
    )


def _bins(
    categorical: bool, names: list[str], old: list[float], new: list[float]
) -> Iterator[tuple[str, float, float]]:
    """Shares of all the examples, in about ten bins."""
    kept, last = (1 - old[GAP], 1 - new[GAP]), (0.0, 0.0)
    used = [at for at, name in enumerate(names) if name]
    risen = [POINTS - 1] if categorical and new[POINTS - 1] > max(old[POINTS - 1], 0.05) else []
    for at in dict.fromkeys([*used[:10], *risen]) if categorical else used[1:]:
        reached = (old[at] + last[0], new[at] + last[1]) if categorical else (old[at], new[at])
        if categorical or reached[0] - last[0] >= 0.09 or at == used[-1]:
            name = names[at] if categorical else f"≤ {names[at]}"
            yield name, (reached[0] - last[0]) * kept[0], (reached[1] - last[1]) * kept[1]
            last = reached
    if min(last) < 0.999:
        yield "(others)" if categorical else "(more)", (1 - last[0]) * kept[0], (1 - last[1]) * kept[1]
    if old[GAP] or new[GAP]:
        yield "(missing)", old[GAP], new[GAP]


def _shown(port: InputPort, measure: Measure, point: float) -> str:
    """A point as the user would write it; nothing where there is none."""
    if math.isnan(point):
        return ""
    if measure.feature is None or not port.schema or port.schema.steps_are_columns:
        return f"{point:.4g}"
    if measure.aspect == "the mean":
        return f"{point + (port.features[measure.feature].offset or 0):.6g}"
    return port.schema.show(measure.feature, point)


def _answer_shown(network: Network, measure: Measure, point: float) -> str:
    """A measure that has a place among the outputs says whether that label is given."""
    classes = (network.classes or ()) if measure.feature is None else ("no", "yes")
    if measure.categorical and 0 <= point < len(classes):
        return str(classes[int(point)])
    return "" if math.isnan(point) else f"{point:.6g}" if abs(point) >= 1000 else f"{point:.3g}"
