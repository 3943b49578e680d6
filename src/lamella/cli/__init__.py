"""The command line. Results go to standard output; progress, notices and errors go to standard error."""

import io
import os
import re
import sys
import warnings

from cyclopts import App, CycloptsError, Parameter

from lamella import __version__, startup, system
from lamella.cli.console import notify, say
from lamella.cli.invocation import ARGUMENTS
from lamella.errors import LamellaError, LamellaWarning, misspelled

# Each is the function of that name in the module of that name, which is imported only when it is run.
COMMANDS = {
    "demo": "Train on the built-in digits, and read a few.",
    "samples": "Write the sample files that the manual uses.",
    "train": "Train a model on a table or on pictures, score it and save it.",
    "evaluate": "Score a model on data that has the answers.",
    "predict": "Write a model's answers as CSV.",
    "explain": "Say why each example got its answer.",
    "drift": "Compare new data with a model's training data.",
    "serve": "Answer HTTP requests with a model's predictions.",
    "encode": "Write one layer's values as CSV, and draw them.",
    "inspect": "Show a model's layers, and the data that it expects.",
    "convert": "Write a model in another format: Lamella, ONNX or DL4J.",
    "vectors": "Learn word vectors from text, or look into a file of them.",
    "tune": "Search for a better network and settings.",
    "board": "Watch runs, compare them and try models, in a browser.",
    "runs": "List the recorded runs with their size, or remove some.",
}

app = App(
    "lamella",
    "Train small and medium neural networks on the CPU you already have.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
)
for place, (name, summary) in enumerate(COMMANDS.items()):
    app.command(f"lamella.cli.{name}:{name}", name=name, help=summary, sort_key=place)


def main(arguments: list[str] | None = None) -> int:
    """Run a command and give its exit status: 2 for a user's mistake, 130 after Ctrl-C, 141 for a closed pipe."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
    ARGUMENTS.set(tuple(sys.argv[1:] if arguments is None else arguments))
    try:
        startup.done()
        with warnings.catch_warnings(action="default", category=LamellaWarning):
            warnings.showwarning = lambda message, *details, **more: notify([str(message)])
            app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
        sys.stdout.flush()
    except CycloptsError as error:
        say(f"lamella: {_without_guesses(error)}")
        return 2
    except LamellaError as error:
        say(f"lamella: {error}")
        return 2
    except OSError as error:
        if system.is_closed_pipe(error):
            _discard_output()
            return 141
        say(f"lamella: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
        if error.filename is None:
            _discard_output()
        return 2
    except MemoryError:
        say("lamella: There is not enough memory. Use fewer rows, a smaller network or a smaller batch.")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _without_guesses(error: CycloptsError) -> str:
    """Cyclopts suggests any name that looks a little alike, such as --threads for --threshold."""
    token = getattr(error, "token", None)
    typed = [token.keyword or "", token.value] if token else (error.unused_tokens or [])[:1]

    def checked(guess: re.Match[str]) -> str:
        return guess[0] if any(misspelled(word.partition("=")[0], [guess[1]]) for word in typed) else ""

    return re.sub(r' Did you mean "?([\w-]+)"?\?', checked, str(error))


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
