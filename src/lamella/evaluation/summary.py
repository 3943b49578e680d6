"""What every evaluation shares: notes, and one layout for the terminal and the notebook."""

import html
import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from lamella.evaluation.weights import Weights
from lamella.labels import printable

SHOWN_ROWS = 20
_CELL_WIDTH = 40


@dataclass(frozen=True)
class Table:
    """A titled grid of cells, the header first. With `shaded`, a page colours each count by its row share."""

    title: str
    rows: Sequence[Sequence[Any]]
    shaded: bool = False


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary(ABC):
    """The base of the evaluations. Print one, show it in a notebook, or take its `metrics` as JSON.

    Attributes:
        examples: How many were scored.
        weights: How much each counts in the figures, (examples,); None if all count alike.
        notes: What a reader should know beside the figures, as sentences.
    """

    examples: int
    weights: Weights = None
    notes: tuple[str, ...] = ()

    @property
    @abstractmethod
    def metrics(self) -> dict[str, Any]:
        """The figures and their baseline, as valid JSON; one that is undefined is None."""

    @abstractmethod
    def headline(self) -> str:
        """The result beside its baseline, in a sentence."""

    @abstractmethod
    def tables(self) -> list[Table]:
        """The figures as they are shown."""

    def with_notes(self, *notes: str) -> Self:
        """The same evaluation with more under it.

        Args:
            notes: The sentences to add.
        """
        return replace(self, notes=(*self.notes, *notes))

    def __repr__(self) -> str:
        notes = "\n".join(textwrap.fill(printable(note), 100) for note in self.notes)
        parts = [textwrap.fill(printable(self.headline()), 100), *map(_as_text, self.tables()), notes]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        tables = "".join(map(_as_html, self.tables()))
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        # The classes keep Jupyter from typesetting a label such as "$5 to $10" as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(self.headline())}</b></p>'
            f'<div style="display:flex;flex-wrap:wrap;gap:2em;align-items:start">{tables}</div>{notes}</div>'
        )


def finite(value: float) -> float | None:
    """`value` as JSON can hold it."""
    return float(value) if math.isfinite(value) else None


def figure(value: float) -> str:
    """Four decimals, or fewer and an exponent where the size calls for it."""
    if math.isnan(value):
        return "n/a"
    if value == 0 or 1e-3 <= abs(value) < 1e3:
        return f"{value:.4f}"
    return f"{value:,.1f}" if 1e3 <= abs(value) < 1e12 else f"{value:.3e}"


def _cell(value: object) -> str:
    text = figure(value) if isinstance(value, float) else printable(value)
    half = _CELL_WIDTH // 2
    return text if len(text) <= _CELL_WIDTH else f"{text[: half - 1]}…{text[-half:]}"


def _as_text(table: Table) -> str:
    rows = [[_cell(value) for value in row] for row in table.rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join(["", row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in rows)
    return "\n".join([table.title, *lines])


def _as_html(table: Table) -> str:
    header = "".join(f"<th>{html.escape(_cell(value))}</th>" for value in table.rows[0])
    body = "".join(_html_row(row, table.shaded) for row in table.rows[1:])
    caption = f'<caption style="caption-side:top;text-align:left">{html.escape(table.title)}</caption>'
    return f"<table>{caption}<thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"


def _html_row(row: Sequence[Any], shaded: bool) -> str:
    name, *values = row
    cells = [f'<th style="text-align:left">{html.escape(_cell(name))}</th>']
    for value in values:
        share = value / sum(values) if shaded and value else 0
        shade = f";background:rgba(59,130,246,{0.6 * share**0.5:.2f})" if share else ""
        cells.append(f'<td style="text-align:right{shade}">{html.escape(_cell(value))}</td>')
    return f"<tr>{''.join(cells)}</tr>"
