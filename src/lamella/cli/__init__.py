"""The command line. Results go to standard output; progress, notices and errors go to standard error."""

import sys

from cyclopts import App, CycloptsError

from lamella import __version__
from lamella.cli.demo import demo
from lamella.errors import LamellaError

app = App(
    "lamella", "Train small and medium neural networks on the CPU you already have.", version=__version__
)
app.command(demo)


def main(arguments: list[str] | None = None) -> int:
    """Run a command and give its exit status: 2 for a user's mistake, 130 after Ctrl-C."""
    try:
        app(arguments, exit_on_error=False, result_action="return_value")
    except CycloptsError:
        return 2
    except LamellaError as error:
        print(f"lamella: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
