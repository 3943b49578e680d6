"""Each contender lives in a process of its own, which is suspended between its turns.

So no library's spinning threads can take time from another's. `python -m bench.processes` is the far end.
"""

import contextlib
import importlib
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / "build" / "bench"

_FOR_PEERS = {
    "TORCHINDUCTOR_CACHE_DIR": str(CACHE / "inductor"),
    "KERAS_BACKEND": "jax",
    "KERAS_HOME": str(CACHE / "keras"),
    "JAX_PLATFORMS": "cpu",
    # Keep freed memory, or glibc returns each large temporary to the system and faults it in again.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
}


def environment(**extra):
    """This process's environment, without the settings that would give one library fewer threads."""
    return {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")} | extra


class Process:
    """A contender on the given cores. `call` runs a method of its Runner and gives (result, seconds)."""

    def __init__(self, contender, cores, settings=None):
        self.contender = contender
        cores = cores[:1] if contender.one_core else cores
        self._child = subprocess.Popen(
            [sys.executable, "-m", "bench.processes", contender.runner, *map(str, cores)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=ROOT,
            env=environment(**({} if contender.runner == "native" else _FOR_PEERS), **(settings or {})),
            process_group=0,
        )
        self.receive()

    def call(self, method, *arguments):
        self.send(method, *arguments)
        return self.receive()

    def build(self, job):
        """Make the Runner of a job; the seconds that took."""
        return self.call("build", job, self.contender.options)[1]

    def send(self, method, *arguments):
        os.killpg(self._child.pid, signal.SIGCONT)
        pickle.dump((method, arguments), self._child.stdin)
        self._child.stdin.flush()

    def receive(self):
        try:
            answer = pickle.load(self._child.stdout)
        except EOFError:
            raise RuntimeError(f"{self.contender.title} failed; its own message is above.") from None
        os.killpg(self._child.pid, signal.SIGSTOP)
        return answer

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()


def _serve(module, cores):
    if cores:
        os.sched_setaffinity(0, cores)  # Before the import, since each library sizes its pool by this.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    make, runner, answer = importlib.import_module(f"bench.runners.{module}").Runner, None, None
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        try:
            method, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        began = time.perf_counter()
        if method == "build":
            runner, result = make(arguments[0], **arguments[1]), None
        else:
            result = getattr(runner, method)(*arguments)
        answer = result, time.perf_counter() - began


if __name__ == "__main__":
    _serve(sys.argv[1], [int(core) for core in sys.argv[2:]])
