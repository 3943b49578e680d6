"""How far the learning of vectors has come, and a bar that shows it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from lamella.errors import SpecError


class Progress(NamedTuple):
    """So many `words` have been read, or else trained on, of the `total` of all epochs."""

    stage: Literal["reading", "training"]
    words: int
    total: int | None = None

    def __str__(self) -> str:
        if self.total is None:
            return f"{self.stage} {self.words:,} words"
        return f"{self.stage} {self.words / self.total:.0%} of {self.total:,} words"


Report = Callable[[Progress], None]


@contextmanager
def reporting(progress: bool | Report) -> Iterator[Report]:
    """The user's function; or for True, one that draws a bar on standard error if that is a terminal."""
    if not (callable(progress) or isinstance(progress, bool)):
        raise SpecError(f"progress is True, False or a function, not {progress!r}.")
    if callable(progress) or not (progress and sys.stderr.isatty()):
        yield progress if callable(progress) else lambda _: None
        return
    from rich import console
    from rich import progress as bars

    columns = "{task.description}", bars.BarColumn(), bars.TimeRemainingColumn(elapsed_when_finished=True)
    with bars.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("reading", total=None)
        yield lambda now: bar.update(
            task, description=str(now), total=now.total, completed=now.words * bool(now.total)
        )
