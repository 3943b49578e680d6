"""The command's start: Ctrl-C, and garbage collection. This runs before any of the command's own code can."""

import gc
import os
import signal
import sys


def _leave(number: int, frame: object) -> None:
    """Nothing is written yet. An exception could come out of a library's import as another, with a traceback."""
    os._exit(130)


def done() -> None:
    """From now on, Ctrl-C raises KeyboardInterrupt as usual."""
    if signal.getsignal(signal.SIGINT) is _leave:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        gc.freeze()
        gc.enable()


def _is_the_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # So it reads while Python looks for the module.
        return sys.orig_argv[-len(sys.argv) :][:1] in (["lamella"], ["-mlamella"])
    return os.path.basename(program) in ("lamella", "lamella.exe")  # noqa: PTH119 (pathlib is slow to import)


if _is_the_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, _leave)
    gc.disable()  # What imports make is never garbage, and going through it takes a tenth of the start.
