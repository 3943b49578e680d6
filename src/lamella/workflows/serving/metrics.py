"""What the server has done, for Prometheus."""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from lamella.workflows.serving.watched import Watched

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    """Only the event loop's thread counts, so plain numbers will do, without the locks of the library's own."""

    def __init__(self, models: Mapping[str, Watched]) -> None:
        self._models = models
        self._requests, self._examples = Counter[tuple[str, int]](), Counter[str]()
        self._seconds = defaultdict[str, float](float)
        self._buckets = {name: [0] * (len(_SECONDS) + 1) for name in models}
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def count(self, model: str, status: int, examples: int, seconds: float) -> None:
        """One request for predictions. `model` is "" if it was refused before one was chosen."""
        self._requests[model, status] += 1
        if status == 200:
            self._examples[model] += examples
            self._seconds[model] += seconds
            self._buckets[model][bisect.bisect_left(_SECONDS, seconds)] += 1

    def text(self) -> bytes:
        """In Prometheus's text format."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """As the registry asks."""
        requests = CounterMetricFamily("lamella_requests", "Requests to predict.", labels=["model", "status"])
        for (name, status), count in self._requests.items():
            requests.add_metric([name, str(status)], count)
        by = ["model"]
        seconds = HistogramMetricFamily("lamella_request_seconds", "The time to answer.", labels=by)
        examples = CounterMetricFamily("lamella_examples", "Examples that were answered.", labels=by)
        loads = CounterMetricFamily(
            "lamella_model_loads", "Versions of the file that were loaded.", labels=by
        )
        stale = GaugeMetricFamily("lamella_model_stale", "1 while the file cannot be loaded.", labels=by)
        for name, watched in self._models.items():
            reached = zip(
                [*map(str, _SECONDS), "+Inf"], itertools.accumulate(self._buckets[name]), strict=True
            )
            seconds.add_metric([name], list(reached), self._seconds[name])
            examples.add_metric([name], self._examples[name])
            loads.add_metric([name], watched.loads)
            stale.add_metric([name], watched.problem is not None)
        yield from (requests, seconds, examples, loads, stale)
