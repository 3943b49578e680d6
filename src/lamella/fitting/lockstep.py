"""One `fit` in several processes, each of which must start from the same place and stop at the same step."""

import zlib

import numpy as np

from lamella.data.processes import Team
from lamella.engines.protocol import Feeds
from lamella.model.resuming import checksum
from lamella.model.state import Model
from lamella.nn.spec import Fit
from lamella.training.control import Checkpoint
from lamella.training.listeners import Listener
from lamella.training.run import Run


def check_same_fit(team: Team, model: Model, options: Fit, feeds: Feeds, held_out: Feeds | None) -> None:
    """Refuse processes that differ. The engine goes on to compare every row as it is trained on."""
    team.check_same_data([checksum(feeds), checksum(held_out)])
    team.check_same("settings", [model.blueprint.spec, options, model.placement.engine])
    team.check_same("preprocessing or classes", [model.blueprint.inputs, model.blueprint.outputs])
    saved = model.saved()
    arrays = sorted((saved.params | saved.moments).items())
    sums = [zlib.crc32(np.ascontiguousarray(array).data) for _, array in arrays]
    team.check_same("weights", [sums, saved.progress], "Start all from the same file or the same seed.")


def in_step(team: Team, listeners: list[object]) -> list[object]:
    """The listeners, such that a stop in one process stops all, and only rank 0 writes checkpoints."""
    saving = [listener for listener in listeners if isinstance(listener, Checkpoint)]
    others = [listener for listener in listeners if not isinstance(listener, Checkpoint)]
    others.append(_StopTogether(team))
    return [*others, *saving] if team.rank == 0 else others


class _StopTogether(Listener):
    def __init__(self, team: Team) -> None:
        self._team = team

    def on_pause(self, run: Run) -> None:
        for reason in filter(None, self._team.each("pause", lambda: run.history.stopped, str | None)):
            run.stop(reason)
