"""Why examples got their answers, and which columns matter most."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from lamella.data.dataset import Dataset
from lamella.data.notices import Notices, setting
from lamella.data.options import OF_FILES, ColumnKey, Reading
from lamella.data.reading import located
from lamella.data.sources.origin import Data, locate
from lamella.data.store import spans
from lamella.errors import DataError
from lamella.labels import Label, counted
from lamella.model.answers import label_array
from lamella.model.measures import some_of
from lamella.model.reading import encode_for
from lamella.network import Network
from lamella.workflows.columns import Columns, beside, joined
from lamella.workflows.explaining.explainer import Explainer
from lamella.workflows.explaining.explanation import Explanation
from lamella.workflows.reading import only_input, read

if TYPE_CHECKING:
    from lamella.charts import Chart
    from lamella.data.tables.write import Values

_SETTINGS = (*OF_FILES, "latest", "stream", "threads")
_AT_ONCE, _SUMMARISED, _CHARTED = 128, 500, 20
_WORDS_LISTED = 8


@dataclass(frozen=True, repr=False, kw_only=True)
class Explanations(Columns):
    """A table with a row for each example: "prediction", "base", each input column's share, and then what
    names the example.

    Attributes:
        examples: Each row as a `workflows.Explanation`, which also has the shares of words, patches and
            steps.

    Where it differs between the rows, "class" is the class whose probability is explained. For text, "words"
    lists those with the largest shares.
    """

    examples: tuple[Explanation, ...]

    def chart(self) -> "Chart":
        """That of the first example."""
        return self.examples[0].chart()


@dataclass(frozen=True, repr=False, kw_only=True)
class Importance(Columns):
    """Feature importance: a table of each "column" and its "importance", the largest first.

    Attributes:
        notices: Warnings from the readers, and on how many examples were taken.

    A column's importance is the mean size of its share, in the prediction's units.
    """

    def chart(self) -> "Chart":
        """A bar for each of the first 20."""
        from lamella.charts import bars

        return bars(
            self["column"][:_CHARTED].tolist(),
            self["importance"][:_CHARTED],
            title="Which columns matter",
            subtitle="How far each moves an answer from the base, on average.",
            x="Mean size of its share",
        )


def explain(
    network: Network, *sources: Data, summary: bool = False, **settings: object
) -> Explanations | Importance:
    """Explain predictions by Shapley (SHAP) values, as `lamella explain` does: each column's, word's or patch's share.

    Args:
        network: A trained network.
        sources: Any sources of `workflows.open_data`.
        summary: Give each column's importance instead, from up to 500 of the examples.
        settings: Those below; and `keep`, `latest` and the further settings of `workflows.predict` on
            reading.
        row: Explain only this example, counting from 1. Warnings on the values of others are left out,
            unless examples span several rows, as sequences and series do.
        output: The class to explain, or the name or number of one of several answers. By default the positive or
            predicted class, or the first answer.
        effort: Work this many times as long, for shares that are nearer the exact ones.
        background: Typical data. By default the summary of its training data that the model keeps.
    """
    pieces = list(explain_pieces(network, *sources, sampled=summary, **settings))  # type: ignore[arg-type]
    examples, last = tuple(example for piece in pieces for example in piece.examples), pieces[-1]
    if not summary:
        columns = {name: joined([piece.held[name] for piece in pieces]) for name in last.held}
        return replace(last, held=columns, examples=examples)
    names = np.array(list(examples[0].shares))
    sizes = np.abs([list(example.shares.values()) for example in examples]).mean(axis=0).astype(np.float32)
    order = np.argsort(-sizes, kind="stable")
    return Importance(held={"column": names[order], "importance": sizes[order]}, notices=last.notices)


def explain_pieces(
    network: Network,
    *sources: Data,
    sampled: bool = False,
    row: int | None = None,
    output: Label | None = None,
    effort: int = 1,
    background: Data = None,
    keep: str | Iterable[ColumnKey] = (),
    **settings: object,
) -> Iterator[Explanations]:
    """As `explain`, a few examples at a time. The last piece has the notices of all."""
    reading, notices = Reading.of(settings, _SETTINGS, keep=keep, targets=False), Notices()
    reading = replace(reading, latest=reading.latest or None)
    only_input(network)
    if not sources:
        raise DataError("There is nothing to explain. Give a table, a picture or a folder after the model.")
    typical = (
        None if background is None else read(network, background, replace(reading, keep=(), latest=None)).data
    )
    explainer, last = Explainer(network, output, effort, typical), None
    source = sources[0] if len(sources) == 1 else locate(list(sources))
    batches = (
        _sample(network, source, reading, notices)
        if sampled and row is None
        else _batches(network, source, reading, notices, row)
    )
    for data, names in batches:
        for some in spans(len(data), _AT_ONCE):
            if last:
                yield last
            examples = tuple(explainer.each(data[some]))
            named = _columns(examples, explainer.label is None)
            last = Explanations(
                held=beside(named, {name: v[some] for name, v in names.items()}), examples=examples
            )
    if last is None:
        raise DataError("The data has no rows.")
    if explainer.label is not None:
        notices.say("explained", f"The prediction is the probability of {explainer.label!r}.")
    if explainer.target is not None and output is None:
        advice = f"For another, use {setting('output', 'NAME')}."
        notices.say("explained", f"The prediction is that of {explainer.target!r}. {advice}")
    yield replace(last, notices=notices.worded())


_Batches = Iterator[tuple[Dataset, "dict[str, Values]"]]


def _batches(network: Network, source: Data, reading: Reading, notices: Notices, row: int | None) -> _Batches:
    passed, reading = 0, replace(reading, example=None if row is None else row - 1)
    for data, names in encode_for(
        network.blueprint,
        only_input(network),
        located(source, network.blueprint.inputs[0].schema),
        reading,
        notices,
    ):
        if row is None:
            yield data, {**names}
        elif passed < row <= passed + len(data):
            own = slice(row - 1 - passed, row - passed)
            yield data[own], {name: values[own] for name, values in names.items()}
        passed += len(data)
    if row is not None and not 0 < row <= passed:
        raise DataError(
            f"--row (row=) counts from 1, and the data has {counted(passed, 'example')}. It is {row}."
        )


def _sample(network: Network, source: Data, reading: Reading, notices: Notices) -> _Batches:
    data = read(network, source, reading).data
    notices.extend(data.notices)
    if len(some := some_of(data, 1 << 22, _SUMMARISED // 10, _SUMMARISED)) < len(data):
        notices.say(
            "sampled", f"The importance is of {len(some):,} of the {len(data):,} examples, evenly spread."
        )
    yield some, {}


def _columns(examples: tuple[Explanation, ...], classes_differ: bool) -> "dict[str, Values]":
    first = examples[0]
    table = np.array([[own.prediction, own.base, *own.shares.values()] for own in examples]).T.copy()
    columns = beside(
        {"prediction": table[0], "base": table[1]}, dict(zip(first.shares, table[2:], strict=True))
    )
    more: dict[str, Values] = {}
    if classes_differ and first.label is not None:
        more["class"] = label_array(tuple(own.label for own in examples if own.label is not None))
    if first.words:
        more["words"] = np.array(list(map(_strongest, examples)), object)
    return beside(columns, more)


def _strongest(example: Explanation) -> str:
    return ", ".join(f"{word} ({share:+.3g})" for word, share in example.strongest(_WORDS_LISTED, True))
