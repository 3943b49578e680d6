"""The release's number, on the lowest floor so that the files it writes can state it."""

__version__ = "0.1.0"
