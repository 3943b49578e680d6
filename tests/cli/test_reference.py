"""docs/commands.md against the parser."""

import re

import pytest
from manual import ROOT

from lamella.cli import COMMANDS, app

PAGE = (ROOT / "docs" / "commands.md").read_text("utf-8")
_, *PARTS = re.split(r"^#{2,3} (.*)$", PAGE, flags=re.MULTILINE)
SECTIONS = {
    title.lower().replace(" ", "-"): text for title, text in zip(PARTS[::2], PARTS[1::2], strict=True)
}


def documented(section):
    """The flags in the first column of its table, and of the sections that it links to after "Also:"."""
    cells = re.findall(r"^\| (`--.*?) \|", SECTIONS[section], re.MULTILINE)
    shared = re.findall(r"\(#(.*?)\)", SECTIONS[section].partition("Also:")[2].split("\n\n")[0])
    return re.findall(r"`(--[a-z-]+)", " ".join(cells)) + [
        flag for name in shared for flag in documented(name)
    ]


def test_the_page_lists_the_commands():
    assert sorted(re.findall(r"^\| \[`(\w+)", PAGE, re.MULTILINE)) == sorted(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_page_has_each_flag_once_and_the_help_explains_it(command):
    collection = app[command].assemble_argument_collection(
        default_parameter=app.default_parameter, parse_docstring=True
    )
    arguments = [argument for argument in collection if argument.show]
    names = [name for argument in arguments for name in argument.names]
    assert sorted(documented(command)) == sorted(name for name in names if name.startswith("--"))
    usage = re.search(rf"\[`{command}(.*?)`\]", PAGE)[1]
    assert re.findall("[A-Z]+", usage) == [name for name in names if not name.startswith("--")]
    assert all(argument.parameter.help for argument in arguments)
