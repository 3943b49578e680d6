"""A page as plain data, which a report writes as one file and the board serves."""

import base64
import functools
import hashlib
from importlib import resources
from typing import Any, Literal

import jinja2
import msgspec

from lamella.charts import Chart
from lamella.charts.library import vega_library
from lamella.charts.theme import CONFIG

Width = Literal["third", "half", "full"]

STATUSES = {"running": "training", "stopped": "stopped early", "silent": "no sign of life"}


class Finding(msgspec.Struct, frozen=True):
    """Something that deserves attention.

    Attributes:
        kind: A fixed name, such as "overfitting".
        title, seen, advice: Sentences: what it is, the evidence, and what to try.
        command: A command line that the advice refers to, if it does.
    """

    kind: str
    title: str
    seen: str
    advice: str
    command: str = ""

    def __str__(self) -> str:
        return f"{self.title}. {self.seen} {self.advice}"


class Figure(msgspec.Struct, frozen=True):
    """A number to see at a glance, with what to compare it with."""

    label: str
    value: str
    remark: str = ""


class Box(msgspec.Struct, frozen=True):
    """A layer in the network's diagram, or `count` that are alike. `share` is of all the parameters."""

    name: str
    kind: str
    shape: str
    remarks: list[str]
    share: float
    count: int


class Card(msgspec.Struct, frozen=True, omit_defaults=True):
    """A titled box that holds one of: Vega-Lite; a table, header first; layers by depth; named values; code.

    prose: the table's columns that hold running text.
    stacks: on a phone, each row of the table is a block, in place of running off to the right.
    """

    title: str
    remark: str = ""
    width: Width = "half"
    chart: dict[str, Any] | None = None
    table: list[list[str]] | None = None
    layers: list[list[Box]] | None = None
    prose: tuple[int, ...] = ()
    stacks: bool = False
    pairs: dict[str, str] | None = None
    code: str = ""

    @classmethod
    def of(cls, chart: Chart, width: Width = "half") -> "Card":
        """A card for a chart. The page sets the title and the theme itself."""
        spec = {name: part for name, part in chart.spec.items() if name not in ("title", "config", "$schema")}
        return cls(chart.title, chart.subtitle, width, spec)


class Section(msgspec.Struct, frozen=True):
    """Cards under a heading. `remark` says how to read them."""

    title: str
    remark: str
    cards: list[Card]


class Page(msgspec.Struct, frozen=True, kw_only=True):
    """All that a page shows. `findings` is None where nothing was checked."""

    title: str
    headline: str
    status: str = ""
    figures: list[Figure] = []
    findings: list[Finding] | None = None
    notes: list[str] = []
    sections: list[Section] = []

    def to_html(self) -> str:
        """One self-contained file, whose policy forbids any request and any script but its own."""
        scripts = [vega_library(), _static("charts.js")]
        hashes = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
        return render("report.html", page=self, scripts=scripts, hashes=hashes, style=_static("page.css"))


def render(template: str, package: str = "lamella.report", **values: Any) -> str:
    """Fill in a template of `package`, which may build on the report's. All text is escaped."""
    return _environment(package).get_template(template).render(values)


@functools.cache
def _environment(package: str) -> jinja2.Environment:
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, "lamella.report")])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {"chart_theme": CONFIG, "statuses": STATUSES}
    return environment


def _static(name: str) -> str:
    return (resources.files("lamella.report") / "static" / name).read_text("utf-8")
