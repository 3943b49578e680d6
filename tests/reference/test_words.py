"""Whatever users read has the words that they would search for."""

import ast
import re
from pathlib import Path

import pytest

import lamella as lm
from tools.reference import PAGES, expand

SOURCE = Path(lm.__file__).parent
# Words that the source may use within itself, and what to tell users instead.
INSTEAD = {
    r"gaps|gap(?!:)": "missing value",  # With a colon, it is CSS.
    r"giveaways?|gives? (\S+ ){0,2}away": "leak",
    r"same bits": "reproducible, identical",
    r"flatter(s|ed|ing)?": "inflate, too optimistic",
    r"subjects?": "group",
    r"settl(e|es|ed|ing)": "decide, set",
    r"ramps?": "piecewise-linear bin",
    r"floors?": "layer, lowest value",
    r"decimal marks?": "decimal separator",
    r"(no|centred) marks?": "drawing",
    r"unsaid": "not stated",
    r"what parts": "what separates",
}


def private_words(text):
    """Names in code, such as the JSON key `giveaways`, and quoted values stay as they are."""
    prose = " ".join(re.sub(r'(?s)```.*?```|`.*?`|"\w+"|#lm\.[\w.]+', "", text).split())
    return [
        f"{prose[max(found.start() - 30, 0) : found.end()]!r}: say {better}"
        for word, better in INSTEAD.items()
        for found in re.finditer(rf"(?i)\b({word})\b", prose)
    ]


def sentences(file):
    """Every string of several words in a Python file, other than its docstrings."""
    nodes = list(ast.walk(ast.parse(file.read_text("utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    strings = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    return [text for text in strings if isinstance(text, str) and " " in text]


def test_the_check_tells_prose_from_names():
    assert private_words("Gaps: 2 in x.") == ["'Gaps': say missing value"]
    assert len(private_words("It gives the target\naway, which flatters.")) == 2
    assert private_words('`giveaways`, "floor" and style="gap:2em"') == []


def test_messages_and_warnings():
    files = sorted(SOURCE.rglob("*.py"))
    assert [
        f"{file}: {found}" for file in files for found in private_words(" | ".join(sentences(file)))
    ] == []


def test_the_report_and_the_board():
    texts = [
        re.sub(r"(?s)<style.*?</style>|\{[{%#].*?[}%#]\}", "", own.read_text("utf-8"))
        for own in SOURCE.rglob("*.html")
    ]
    for script in SOURCE.rglob("*.js"):
        texts += [
            text for _, text in re.findall(r"""(["`])(.*?)\1""", script.read_text("utf-8")) if " " in text
        ]
    assert len(texts) > 10 and private_words(" | ".join(texts)) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_docstrings_and_the_help(page):
    assert private_words(expand(page.read_text("utf-8"))) == []
