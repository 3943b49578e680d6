"""A Markdown extension that writes the reference from the docstrings and the commands' help.

A line `::: lm.Dense` of a page becomes that name's entry, `::: lamella train` that command's flags, `::: lamella`
the list of commands, and `::: shared flags` the groups of flags that several commands have.
"""

import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from cyclopts import Argument
from markdown import Extension, Markdown
from markdown.extensions.toc import slugify
from markdown.preprocessors import Preprocessor

from lamella.cli import COMMANDS, app
from lamella.nn.settings import Settings
from tools.docstrings import ENTRY, SECTION, described, docstring, members, parameters, public, resolve

PAGES = sorted((Path(__file__).parents[1] / "docs" / "reference").glob("*.md"))
DIRECTIVE = re.compile(r"^::: (.+)$", re.MULTILINE)

_UNTITLED = ("Arguments", "Parameters")
_WIDTH = 80


def expand(page: str) -> str:
    """A page's Markdown with its entries written out."""
    return DIRECTIVE.sub(lambda found: _entry(found[1]), page)


def _entry(name: str) -> str:
    if name == "lamella":
        return _table("Command", [(f"[`{own}`](#{own})", summary) for own, summary in COMMANDS.items()])
    if name == "shared flags":
        return "\n".join(f"### {title}\n\n{_flags(flags)}" for title, flags in _shared().items())
    if name.startswith("lamella "):
        return _command(name.removeprefix("lamella "))
    return _python(name)


# Python


def _python(name: str) -> str:
    thing, (parent, _, last) = resolve(name), name.rpartition(".")
    if inspect.isclass(owner := resolve(parent)):
        text, heading = docstring(getattr(members(owner)[last], last)), f"#### `{owner.__name__}.{last}`"
    else:
        text, heading = docstring(thing), f"### `{name}`"
    parts = [f"{heading} {{ #{name} }}"]
    if callable(thing) and not inspect.isclass(thing):
        parts.append(_signature(name if name in public() else last, thing))
    elif described(text, "Args") or _is_setting(thing):  # A result or an error is not built by its user.
        parts.append(_signature(name, thing))
    parts.append(_markdown(text, name))
    if _is_setting(thing) and not vars(thing).get("abstract"):
        parts.append(f'In a spec: `type = "{thing.type_name()}"`.')
    elif inspect.isclass(thing) and (
        bases := [f"`{base}`" for base in _bases(thing) if members(resolve(base))]
    ):
        parts.append(_prose(f"It also has the methods of {' and '.join(bases)}."))
    return "\n\n".join([*parts, *(_python(f"{name}.{member}") for member in _own(name))]) + "\n"


def _is_setting(thing: Any) -> bool:
    return inspect.isclass(thing) and issubclass(thing, Settings)


def _bases(kind: type) -> list[str]:
    return [name for name, base in public().items() if base in kind.__mro__[1:]]


def _own(name: str) -> list[str]:
    """The methods and properties under a class's entry: not a public base's, nor what the engines ask of a setting."""
    if not inspect.isclass(kind := resolve(name)) or _is_setting(kind):
        return []
    inherited = {pair for base in _bases(kind) for pair in members(resolve(base)).items()}
    return [member for member, base in members(kind).items() if (member, base) not in inherited]


def _signature(name: str, thing: Any) -> str:
    plain = [own.replace(annotation=own.empty) for own in parameters(thing)]
    call = name + str(inspect.Signature(plain)).replace("'", '"')
    lines = textwrap.fill(call, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)
    return f"```python\n{lines}\n```"


def _markdown(text: str, name: str) -> str:
    """A docstring, whose paragraphs are prose, lists, sections, indented code or examples."""
    blocks = []
    for block in SECTION.sub(r"\n\n\g<0>\n\n", text).split("\n\n"):
        block = block.strip("\n")
        if section := SECTION.match(block):
            blocks.append(_section(section[1], section[2], name))
        elif block.lstrip().startswith(">>>"):
            blocks.append(f"```pycon\n{textwrap.dedent(block)}\n```")
        elif block.startswith("    "):
            blocks.append(f"```\n{textwrap.dedent(block)}\n```")
        elif block:
            blocks.append("\n".join(_prose(item, name) for item in re.split(r"\n(?=- )", block)))
    return "\n\n".join(blocks)


def _section(title: str, body: str, name: str) -> str:
    if title == "Returns":
        return f"**Returns:** {_prose(body, name)}"
    rows = [(_names(re.split(r",\s+", own)), _prose(text, name)) for own, text in ENTRY.findall(body)]
    return _table({"Args": "Argument", "Attributes": "Attribute"}.get(title, title), rows)


def _prose(text: str, name: str = "") -> str:
    """One line, in which only code spans are markup, and those that name another entry link to it."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"[*\[\]|\\]", r"\\\g<0>", part).replace("<", "&lt;") for part in parts[::2]]
    parts[1::2] = [_linked(part, name) for part in parts[1::2]]
    return "".join(parts)


def _linked(code: str, within: str) -> str:
    name = code if code.startswith("lm.") else f"lm.{code}"
    return f"[`{code}`]({_homes()[name]}#{name})" if name in _homes() and name != within else f"`{code}`"


@cache
def _homes() -> dict[str, str]:
    """The page that has each name's entry."""
    homes = {name: page.name for page in PAGES for name in DIRECTIVE.findall(page.read_text("utf-8"))}
    return homes | {
        f"{name}.{member}": homes[name] for name in homes.keys() & public() for member in _own(name)
    }


def _names(names: Iterable[str]) -> str:
    """The first cell of a row, which the theme would break within a name."""
    return ", ".join(f'`{name}`{{ style="white-space: nowrap" }}' for name in names)


def _table(title: str, rows: list[tuple[str, str]]) -> str:
    return "".join(
        f"| {first} | {second} |\n" for first, second in [(title, "Meaning"), ("---", "---"), *rows]
    )


# Commands


@cache
def groups(command: str) -> dict[str, list[Argument]]:
    """A command's arguments and flags, under the titles that its help gives them."""
    found: dict[str, list[Argument]] = {}
    every = app[command].assemble_argument_collection(
        default_parameter=app.default_parameter, parse_docstring=True
    )
    for argument in (argument for argument in every if argument.show):
        title = argument.parameter.group[0].name
        found.setdefault("" if title in _UNTITLED else title, []).append(argument)
    return found


@cache
def _shared() -> dict[str, list[Argument]]:
    counts = Counter(title for command in COMMANDS for title in groups(command) if title)
    return {
        title: flags for command in COMMANDS for title, flags in groups(command).items() if counts[title] > 1
    }


def _command(command: str) -> str:
    usage = [_usage(own) for own in groups(command)[""] if not own.name.startswith("-")]
    parts = [
        f"## {command}",
        f"```\n{' '.join(['lamella', command, *usage])} [FLAGS]\n```",
        COMMANDS[command],
    ]
    for title, flags in groups(command).items():
        if title not in _shared():
            parts += [f"**{title}**", _flags(flags)] if title else [_flags(flags)]
    if shared := [f"[{title}](#{slugify(title, '-')})" for title in groups(command) if title in _shared()]:
        parts.append(f"It also takes these flags: {'; '.join(shared)}.")
    return "\n\n".join(parts) + "\n"


def _usage(argument: Argument) -> str:
    if argument.is_var_positional():
        return f"[{argument.name}...]"
    return argument.name if argument.required else f"[{argument.name}]"


def _flags(arguments: list[Argument]) -> str:
    rows = []
    for argument in arguments:
        meaning, default = [argument.parameter.help], argument.field_info.default
        if choices := argument.get_choices():
            meaning.append(f"Choices: {', '.join(f'`{choice}`' for choice in choices)}.")
        if type(default) in (str, int, float):
            meaning.append(f"Default: `{default}`.")
        rows.append((_names(argument.names), _prose(" ".join(meaning))))
    return _table("Flag", rows)


class _Expander(Preprocessor):
    def run(self, lines: list[str]) -> list[str]:
        return expand("\n".join(lines)).split("\n")


class _Reference(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        md.preprocessors.register(_Expander(md), "reference", 40)  # Before code blocks are set aside.


def makeExtension() -> Extension:
    """What Python-Markdown calls for `tools.reference`."""
    return _Reference()
