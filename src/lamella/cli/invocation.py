"""The command line that is being run, for the records of runs and searches."""

from contextvars import ContextVar

from lamella import system
from lamella.errors import public_name

ARGUMENTS: ContextVar[tuple[str, ...]] = ContextVar("arguments", default=())


def command_line(*more: str) -> str:
    """As it can be typed again, but without the passwords and tokens of URLs."""
    return " ".join(system.quoted(public_name(word)) for word in ("lamella", *ARGUMENTS.get(), *more))
