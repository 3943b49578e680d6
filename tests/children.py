"""Running a function in a forked child, where it may be limited, hang or be killed."""

import multiprocessing
import os
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

import pytest


def _forking():
    if not hasattr(os, "fork"):
        pytest.skip("this system cannot fork")
    return multiprocessing.get_context("fork")


def started(function, *arguments):
    child = _forking().Process(target=function, args=arguments, daemon=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*fork\(\)")  # Python and JAX warn of one beside other threads.
        child.start()
    return child


def in_child(function, *arguments, seconds=60):
    """What the function returns, or raises, there."""
    receiver, sender = _forking().Pipe(duplex=False)

    def report():
        try:
            sender.send((function(*arguments), None))
        except BaseException as error:
            error = error if isinstance(error, Exception) else AssertionError(str(error))  # pytest.fail
            error.add_note(traceback.format_exc())
            sender.send((None, error))

    child = started(report)
    sender.close()
    try:
        assert receiver.poll(seconds), "the child hangs"
        result, error = receiver.recv()
    finally:
        child.kill()
        child.join()
    if error:
        raise error
    return result


def cap_memory(room):
    """Let this process take only so many more bytes, where the system can say how many it has."""
    if (pages := Path("/proc/self/statm")).exists():
        import resource

        cap = int(pages.read_text().split()[0]) * resource.getpagesize() + room
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))


def fitted(net, x, y, settings):
    """A job for workers, which can import it from here but not from a test."""
    net.fit(x, y, **settings)
    return net


def run_python(*arguments, before=(), seconds=120):
    """The output of a new interpreter, for what must not inherit this one's libraries and threads."""
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    done = subprocess.run(
        [*before, sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        timeout=seconds,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
