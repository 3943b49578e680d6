"""A part of a table as a local file, which the readers of tables need."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lamella.data.binary import opened
from lamella.data.streams.cutting import Part
from lamella.data.streams.places import fetch
from lamella.data.tables.table import Block, Table
from lamella.errors import FileError


class LocalPart:
    """`path` is the shard itself if that will do, or else a temporary copy that lasts as long as the `stack`."""

    def __init__(self, part: Part, stack: contextlib.ExitStack) -> None:
        self.part, self.path, self._led = part, part.shard.path, False
        if part.shard.remote or part.text:
            self.path = str(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lamella-")), "part"))
        if part.shard.remote:
            fetch([part.shard], [Path(self.path)])
        elif part.text:
            self._write(part.text)

    def lead(self, wanted: bool) -> None:
        """Put the shard's first line, which may be a header, before lines from its middle; or take it away."""
        if self.part.text and self.part.lines and wanted != self._led:
            self._led = wanted
            self._write(self.part.text)

    def reworded(self, text: str) -> str:
        """A message about the copy, as one about the shard."""

        def line(found: re.Match[str]) -> str:
            number = found[1] and f", line {int(found[1]) + self.part.lines - self._led}"
            return self.part.shard.name + (number or "")

        if self.path == self.part.shard.name:
            return text
        return re.sub(re.escape(self.path) + r"(?:, line (\d+))?", line, text)

    def under_its_name(self, table: Table) -> Table:
        """The table of the copy, naming the shard and its lines."""

        def placed(block: Block) -> Block:
            return block._replace(place=lambda row: self.reworded(block.place(row)))

        def blocks() -> Iterator[Block]:
            return map(placed, table.blocks())

        return replace(table, name=self.reworded(table.name), blocks=blocks)

    def _write(self, span: tuple[int, int]) -> None:
        with opened(self.part.shard.path) as file:
            lead = file.readline() if self._led else b""
            file.seek(span[0])
            text = file.read(span[1] - span[0])
        try:
            Path(self.path).write_bytes(lead + text)
        except OSError as error:
            raise FileError(
                f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR."
            ) from error
