"""The report on a trained network."""

import html
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from lamella.charts import Chart
from lamella.data.audit import duplicates_across, training_share
from lamella.data.dataset import Dataset
from lamella.errors import DataError, SpecError, unknown
from lamella.evaluation import Summary
from lamella.files import StrPath, expanded, replacing
from lamella.model.collecting import collect
from lamella.model.examples import Examples
from lamella.network import Network
from lamella.report import curves, findings, probes, results, sections
from lamella.report.answers import Answers
from lamella.report.events import PAGE, Layers
from lamella.report.forecast import forecast_chart
from lamella.report.importance import importance_chart
from lamella.report.mistakes import mistakes_card, mistakes_chart
from lamella.report.page import Card, Finding, Page, Section
from lamella.report.recorder import Recorder, keep_model
from lamella.report.recording import Recording
from lamella.report.words import words_card
from lamella.workflows.notes import Origin, recall

_OF_ANSWERS: dict[str, Callable[[Answers], Chart | dict[str, Chart] | None]] = {
    "confusion": results.confusion,
    "roc": results.roc,
    "forecast": forecast_chart,
    "predicted": results.predicted,
    "encoding": results.encoding,
    "reconstructions": results.reconstructions,
    "importance": importance_chart,
    "mistakes": mistakes_chart,
    "filters": results.filters,
}
# Findings that take the place of an evaluation's note with these words.
_SAID = (("never_predicted", "never predicted"), ("giveaway", "leaks the target"))
_PROBED_ROWS, _TRAINING_ROWS, _FEWEST_TRAINING_ROWS = 256, 2000, 200


class Report:
    """How a network does on test data, how it got there, and what to try next. It shows in a notebook.

    Args:
        network: A trained network.
        x, y: The test data, as `evaluate` takes it.
        run: The Recorder that watched the training, or its folder, for the curves, the settings and the layers over
            time. A run that ended with other weights than the network has is refused.
        train: The training data, as a Dataset or (x, y), to compare with and to search for a leak.
        evaluation: The result on x and y, if you have it already. Its notes are shown.
        title: What the page is called.
        lead: Sentences to put before the headline.
    """

    def __init__(
        self,
        network: Network,
        x: Any,
        y: Any = None,
        *,
        run: Recorder | StrPath | None = None,
        train: Any = None,
        evaluation: Summary | dict[str, Summary] | None = None,
        title: str = "Report",
        lead: str | None = None,
    ) -> None:
        if not isinstance(network, Network):
            raise SpecError(f"A report needs a Network, not {type(network).__name__}. Open a file with load.")
        self.network, self.title, self._lead = network, title, lead
        self._folder = _folder_of(run)
        self._run = Recording.read(self._folder) if self._folder else None
        examples = self._examples(x, y)
        self._results = self._by_output(evaluation or self._evaluate(examples))
        self._answers = Answers(network, examples, next(iter(self._results.values())))
        if (
            evaluation
            and self._answers.result.examples != len(examples.whole or examples)
            and not self._answers.autoencodes
            and len(self._answers.output_shape) == 1
        ):
            raise DataError("The evaluation is not of this test data. Leave it out, and it is made anew.")
        pair = isinstance(train, tuple | list) and len(train) == 2
        self._train = None if train is None else self._examples(*train if pair else (train,))
        self._layers = probes.describe_layers(network)
        if self._run and self._run.start and not self._run.is_of(self._layers, probes.checksum(network)):
            raise SpecError(
                f"The run in {self._folder} trained another network than this one, or this one has changed "
                "since. Leave out run, or look among that folder's earlier runs."
            )

    @property
    def headline(self) -> str:
        """The result beside a trivial baseline, in a sentence."""
        result = sections.headline(self._answers.result, self._answers.autoencodes)
        return f"{self._lead} {result}" if self._lead else result

    @cached_property
    def findings(self) -> list[Finding]:
        """What deserves attention, the gravest first. A healthy run has none."""
        train, answers, on_training = self._train, self._answers, None
        if train is not None and not answers.autoencodes and (train.weights is None or train.weights.any()):
            rows = min(max(answers.rows_at_once, _FEWEST_TRAINING_ROWS), _TRAINING_ROWS)
            counting = train if train.weights is None else train[train.weights > 0]
            on_training = next(iter(self._by_output(self._evaluate(_spread(counting, rows))).values()))
        found = [
            *findings.in_overlap(self._training_share()),
            *self._leaks(train or answers.examples),
            *(findings.in_curves(self._run) if self._run else []),
            *findings.in_layers(self._final_look.layers),
            *findings.in_result(answers.result, on_training, answers.known, answers.autoencodes),
        ]
        if answers.gives_a_bound:  # It is meant to miss, so its errors say nothing beside the mean's.
            found = [finding for finding in found if finding.kind != "no_better"]
        return list({finding.kind: finding for finding in reversed(found)}.values())[::-1]

    @cached_property
    def charts(self) -> dict[str, Chart]:
        """Every chart that applies, by name.

        Of the run: score, validation, validation_loss, learning_rate and speed. Of the answers: confusion, roc,
        forecast, predicted, importance, mistakes (of pictures), encoding and reconstructions. Of the layers: filters,
        update_ratio, dead_units, and histograms such as 0.weights, 0.updates and 0.activations.
        """
        charts = curves.learning_charts(self._run) if self._run else {}
        charts |= self._answer_charts | curves.health_charts(self._looks)
        for key in self._looks[-1].layers:
            for quantity in curves.QUANTITIES:
                if chart := curves.histogram_chart(self._looks, key, quantity):
                    charts[f"{key}.{quantity}"] = chart
        return charts

    def chart(self, name: str) -> Chart:
        """One chart, to show in a notebook or to save as PNG or SVG.

        Args:
            name: One of those in `charts`.
        """
        if name not in self.charts:
            raise SpecError(unknown("chart", name, self.charts))
        return self.charts[name]

    def save(self, path: StrPath) -> None:
        """Write one HTML file that opens offline.

        Args:
            path: A name that ends in .html.
        """
        check_name(path)
        page = self._page.to_html()
        with replacing(path) as file:
            file.write(page.encode(errors="replace"))

    def publish(self, model: bool = True) -> None:
        """Put the results in the run's folder, so that the board shows them.

        Args:
            model: Whether to put a copy of the model there too, for the board to try.
        """
        if not self._folder:
            raise SpecError("This report has no run to publish in. Pass run= when you make it.")
        if model:
            keep_model(self.network, self._folder)
        with replacing(self._folder / PAGE) as file:
            file.write(msgspec.json.encode(self._page))

    def __repr__(self) -> str:
        return "\n".join([self.headline, *map(str, self.findings)])

    def _repr_html_(self) -> str:
        # Without the base, a link to a section would load the notebook itself into the frame.
        page = html.escape(self._page.to_html().replace("<head>", '<head><base href="about:srcdoc">', 1))
        return f'<iframe sandbox="allow-scripts" srcdoc="{page}" style="width:100%;height:80vh;border:0"></iframe>'

    @cached_property
    def _page(self) -> Page:
        result, filters = self._answers.result, self._answer_charts.get("filters")
        found = {finding.kind for finding in self.findings}
        parts = [
            self._results_section(),
            *([sections.learning(self._run)] if self._run else []),
            *([sections.settings(self._run.job)] if self._run else []),
            sections.network(self._layers),
            sections.inside(
                self._looks,
                bool(self._run and self._run.is_ensemble),
                Card.of(filters, "full") if filters else None,
            ),
        ]
        return Page(
            title=self.title,
            headline=self.headline,
            status=self._run.status if self._run else "",
            figures=[
                *sections.result_figures(result, self._answers.autoencodes),
                *sections.effort_figures(self._run, self._layers),
            ],
            findings=self.findings,
            notes=[
                note
                for note in result.notes
                if not any(kind in found and words in note for kind, words in _SAID)
            ],
            sections=[section for section in parts if section.cards],
        )

    def _results_section(self) -> Section:
        charts, several = self._answer_charts, len(self._results) > 1
        cards = [Card.of(chart) for name, chart in charts.items() if name not in ("mistakes", "filters")]
        if len(cards) == 3:
            cards[2] = msgspec.structs.replace(cards[2], width="full")
        mistakes = (
            Card.of(charts["mistakes"], "full") if "mistakes" in charts else mistakes_card(self._answers)
        )
        cards += filter(None, [words_card(self._answers), mistakes])
        for name, result in {} if self._answers.autoencodes else self._results.items():
            cards += sections.table_cards(result, name if several else "")
        remark = f"The charts are of the first output, {next(iter(self._results))}." * several
        return Section("Results", remark, cards)

    @cached_property
    def _answer_charts(self) -> dict[str, Chart]:
        charts: dict[str, Chart] = {}
        for name, draw in _OF_ANSWERS.items():
            if found := draw(self._answers):
                charts |= found if isinstance(found, dict) else {name: found}
        return charts

    @cached_property
    def _final_look(self) -> Layers:
        if (
            (run := self._run)
            and run.looks
            and run.status in ("finished", "stopped")
            and run.step == self.network.step
        ):
            return run.looks[-1]
        sample = _spread(self._train or self._answers.examples, _PROBED_ROWS).inputs
        states = probes.of_weights(probes.sampled_weights(self.network), {})
        return Layers(self.network.step, probes.with_activations(states, self.network, sample))

    @property
    def _looks(self) -> list[Layers]:
        return self._run.looks if self._run and self._run.looks else [self._final_look]

    def _training_share(self) -> float:
        """A model from `lamella train` recognises its training data by itself."""
        data = self._answers.data
        if origin := recall(self.network, Origin):
            return training_share(origin.fingerprint, data)
        return (
            duplicates_across(self._train.whole or self._train.first, data) / len(data)
            if self._train
            else 0.0
        )

    def _leaks(self, examples: Examples) -> list[Finding]:
        if self._answers.autoencodes or self._answers.picture_shape:
            return []
        data, y = examples.first, next(iter(examples.targets.values()))
        return findings.in_data(data if y is data.y else Dataset(data.x, y, schema=data.schema))

    def _examples(self, x: Any, y: Any = None) -> Examples:
        """An autoencoder's labels only colour its plot, so they are not taken as targets."""
        blueprint = self.network.blueprint
        if blueprint.outputs and blueprint.outputs[0].task == "input":
            return collect(blueprint, x, chunked=True)
        return collect(blueprint, x, y, targets=True, chunked=True)

    def _evaluate(self, examples: Examples) -> Any:
        if examples.whole is not None:
            return self.network.evaluate(examples.whole)
        return self.network.evaluate(examples.inputs, examples.targets or None)

    def _by_output(self, evaluation: Summary | dict[str, Summary]) -> dict[str, Summary]:
        return evaluation if isinstance(evaluation, dict) else {"": evaluation}


def check_name(path: StrPath) -> None:
    """Refuse a name that a browser would not open, and that may be another file's."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise SpecError(f"Cannot save a report as {path}. End the name in .html.")


def _folder_of(run: object) -> Path | None:
    if isinstance(run, Recorder):
        return run.folder
    if run is not None and not isinstance(run, str | os.PathLike):
        raise SpecError(
            f"run must be a Recorder or its folder, not {type(run).__name__}. "
            'To record one, pass listeners=[Recorder("runs/first")] to fit.'
        )
    return None if run is None else expanded(run)


def _spread(examples: Examples, rows: int) -> Examples:
    return examples[:: -(-len(examples) // rows)]
