"""One member of an ensemble: an ordinary session, in a thread of its own, that goes on a turn at a time."""

import threading
import time
from queue import SimpleQueue

from msgspec.structs import replace

from lamella.fitting.session import Session, Show
from lamella.model.preparing import Request
from lamella.model.state import Model
from lamella.nn.record import SavedModel
from lamella.training.listeners import Listener
from lamella.training.run import Run

_SECONDS_A_TURN = 0.04


class Member(Listener):
    """Works only between `go` and `wait`, and while it holds one of `cores`.

    The first turn ends before the first step, so that `run` is there to be read.
    """

    run: Run

    def __init__(self, model: Model, request: Request, show: Show, cores: threading.Semaphore) -> None:
        self.model, self.finished = model, False
        self._cores, self._turn_ends = cores, 0.0
        self._last: SavedModel | None = None
        self._failure: BaseException | None = None
        self._orders: SimpleQueue[str | None] = SimpleQueue()
        self._reports: SimpleQueue[None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, args=(request, show), daemon=True)
        self._thread.start()

    def go(self, stop: str | None = None) -> None:
        """Start a turn; or, given a reason, end the training."""
        self._orders.put(stop)

    def wait(self) -> BaseException | None:
        """Wait for the turn to end. Gives the error that ended it, if one did."""
        self._reports.get()
        if self.finished:
            self._thread.join()  # Until it ends, it holds the data.
        failure, self._failure = self._failure, None
        return failure

    def snapshot(self) -> SavedModel | None:
        """Between turns: all that is needed to go on from here."""
        return self._last or self.run.snapshot()

    def on_pause(self, run: Run) -> None:
        self.run = run
        if time.monotonic() >= self._turn_ends:
            self._cores.release()
            self._reports.put(None)
            if reason := self._await_turn():
                run.stop(reason)
            self._turn_ends = time.monotonic() + _SECONDS_A_TURN
        if run.over:
            self._last = run.snapshot()  # Resuming from here takes no step, and ends as this run is about to.

    def _await_turn(self) -> str | None:
        order = self._orders.get()
        self._cores.acquire()
        return order

    def _work(self, request: Request, show: Show) -> None:
        try:
            if not self._await_turn():
                session = Session(self.model, replace(request, listeners=[*request.listeners, self]))
                self.model = session.model
                session.train(show(self.model))
        except BaseException as error:  # Raised again by whoever waits.
            self._failure = error
        self.finished = True
        self._cores.release()
        self._reports.put(None)
