"""One member of an ensemble: an ordinary `fit`, in a thread of its own, that goes on a turn at a time."""

import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue

from lamella.formats import native
from lamella.network import Network
from lamella.nn.record import SavedModel
from lamella.training.listeners import Listener
from lamella.training.run import Run

_SECONDS_A_TURN = 0.04


class Member(Listener):
    """`fit(network, listener)` trains it. It works only between `go` and `wait`, and while it holds one of `cores`.

    The first turn ends before the first step, so that `run` is there to be read.
    resumable: whether `saved` may be asked for once it has finished.
    """

    run: Run

    def __init__(
        self,
        network: Network,
        fit: Callable[[Network, Listener], object],
        cores: threading.Semaphore,
        resumable: bool,
    ) -> None:
        self.network, self.finished = network, False
        self._fit, self._cores, self._turn_ends = fit, cores, 0.0
        self._resumable = resumable
        self._last: SavedModel | None = None
        self._orders: SimpleQueue[str | None] = SimpleQueue()
        self._reports: SimpleQueue[BaseException | None] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def go(self, stop: str | None = None) -> None:
        """Start a turn; or, given a reason, end the training."""
        self._orders.put(stop)

    def wait(self) -> BaseException | None:
        """Wait for the turn to end. Gives the error that ended it, if one did."""
        return self._reports.get()

    def saved(self) -> SavedModel:
        """Between turns: all that is needed to go on from here."""
        if self._last:
            return self._last
        with tempfile.TemporaryDirectory() as folder:
            self.run.save_checkpoint(path := Path(folder, "member"))
            return native.read(path)

    def on_pause(self, run: Run) -> None:
        self.run = run
        if time.monotonic() >= self._turn_ends:
            self._cores.release()
            self._reports.put(None)
            if reason := self._await_turn():
                run.stop(reason)
            self._turn_ends = time.monotonic() + _SECONDS_A_TURN
        if self._resumable and run.over:
            self._last = self.saved()  # Resuming from here takes no step, and ends as this run is about to.

    def _await_turn(self) -> str | None:
        order = self._orders.get()
        self._cores.acquire()
        return order

    def _work(self) -> None:
        failure = None
        try:
            if not self._await_turn():
                self._fit(self.network, self)
        except BaseException as error:  # Raised again by whoever waits.
            failure = error
        self.finished = True
        self._cores.release()
        self._reports.put(failure)
