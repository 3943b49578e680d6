"""The manual's pages, read as Markdown."""

import itertools
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@dataclass
class Sample:
    """A block of code. One that follows `<!-- not run: why -->` is only parsed.

    One that follows `<!-- downloads -->` may fetch pretrained weights.
    """

    language: str
    text: str
    line: int
    runs: bool
    downloads: bool

    def commands(self):
        """What follows `lamella` in each command, up to a pipe or a redirection, and the lines shown under it."""
        text = self.text.replace("\\\n", " ")
        if self.language == "console":
            entries = [entry.splitlines() for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
        else:
            entries = [[line] for line in text.splitlines()]
        for typed, *shown in entries:
            if found := re.fullmatch(r"(?:srun |\w+=\S+ )*lamella (.*)", typed):
                yield re.split(r" [|>&]", found[1])[0], list(filter(None, shown))


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def samples(page):
    tokens = _tokens(page)
    return [
        Sample(
            token.info,
            token.content,
            token.map[0] + 1,
            not before.content.startswith("<!-- not run: "),
            before.content.startswith("<!-- downloads -->"),
        )
        for before, token in zip([tokens[0], *tokens], tokens, strict=False)
        if token.type in ("fence", "code_block")
    ]


def links(page):
    """Where the page's links and pictures point."""
    parts = [part for token in _tokens(page) for part in token.children or ()]
    return [
        part.attrs.get("href") or part.attrs["src"] for part in parts if part.type in ("link_open", "image")
    ]


def anchors(page):
    """The names that GitHub gives to the page's headings."""
    tokens = _tokens(page)
    headings = [tokens[place + 1] for place, token in enumerate(tokens) if token.type == "heading_open"]
    titles = ["".join(part.content for part in heading.children) for heading in headings]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def quoted(page):
    """Whatever the page's prose and tables set as code."""
    parts = [part for token in _tokens(page) for part in token.children or ()]
    return [part.content for part in parts if part.type == "code_inline"]


def rows(page):
    """Each row of a table's body: the heading above it, and for each cell what it sets as code."""
    found, heading, tokens = [], "", _tokens(page)
    for before, token in itertools.pairwise(tokens):
        if before.type == "heading_open":
            heading = "".join(part.content for part in token.children)
        elif (before.type, token.type) == ("tr_open", "td_open"):
            found.append((heading, []))
        elif before.type == "td_open":
            found[-1][1].append([part.content for part in token.children if part.type == "code_inline"])
    return found
