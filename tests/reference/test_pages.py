"""The reference has an entry for all that is public, and says what the docstrings and the help say."""

import re
from collections import Counter
from dataclasses import fields

import markdown
import pytest

import lamella as lm
from lamella.cli import COMMANDS
from lamella.formats import LoadOptions
from lamella.graph.functions import ACTIVATIONS
from lamella.nn.layers.heads import LossName
from lamella.nn.settings import Settings
from lamella.workflows.options import Method, Scoring
from lamella.workflows.reading import OF_FILES, OF_TRAINING_DATA
from tools.docstrings import described, docstring, parameters, public
from tools.reference import DIRECTIVE, PAGES, expand, groups

TEXTS = {page.name: page.read_text("utf-8") for page in PAGES}
ENTRIES = Counter(name for text in TEXTS.values() for name in DIRECTIVE.findall(text))


def html(text):
    return markdown.markdown(
        text, extensions=["tools.reference", "attr_list", "tables", "fenced_code", "toc"]
    )


def test_every_public_name_and_command_has_one_entry():
    wanted = [*public(), *(f"lamella {command}" for command in COMMANDS)]
    assert [name for name in wanted if ENTRIES[name] != 1] == []


def test_every_type_of_a_spec_is_public():
    def built_in(family):
        below = {kind for child in family.__subclasses__() for kind in (child, *built_in(child))}
        return {kind for kind in below if kind.__module__.startswith("lamella.nn.")}

    kinds = {
        kind
        for kind in built_in(Settings)
        if kind.__module__ != "lamella.nn.spec" and not vars(kind).get("abstract")
    }
    assert len(kinds) > 100 and kinds - {*public().values()} == set()


def test_the_links_between_the_pages_resolve():
    pages = {name: html(text) for name, text in TEXTS.items()}
    targets = {
        f"{name}#{anchor}"
        for name, page in pages.items()
        for anchor in ["", *re.findall(' id="(.*?)"', page)]
    }
    links = [
        (file or name, anchor)
        for name, page in pages.items()
        for file, anchor in re.findall(r'href="([\w.]*)#?([\w.-]*)"', page)
    ]
    assert len(links) > 100 and [link for link in links if "#".join(link) not in targets] == []


def test_the_layers_page_has_every_activation_and_loss():
    assert [
        name for name in (*ACTIVATIONS, *LossName.__args__) if f"`{name}`" not in TEXTS["layers.md"]
    ] == []


def test_a_layer_s_entry_has_its_signature_its_arguments_its_example_and_its_type():
    entry = expand("::: lm.Dense")
    assert entry.startswith(
        '### `lm.Dense` { #lm.Dense }\n\n```python\nlm.Dense(units, activation="relu", bias=0.0)\n'
    )
    assert re.search(r"\| `units`.* \| The number of outputs\. \|", entry)
    assert "```pycon\n>>> import lamella as lm\n" in entry and 'type = "dense"' in entry


def test_a_class_s_entry_has_its_methods_and_links_to_a_base_for_the_rest():
    entry = expand("::: lm.DocumentVectors")
    assert "{ #lm.DocumentVectors.infer }" in entry and "nearest" not in entry
    assert "the methods of [`lm.WordVectors`](vectors.md#lm.WordVectors)" in entry


def test_signs_in_a_docstring_are_not_markup():
    assert "(time, heads * size)" in html("::: lm.ops.attention") and "<em>" not in html(TEXTS["layers.md"])


def test_a_command_s_entry_has_its_usage_its_flags_and_their_defaults():
    entry = expand("::: lamella serve")
    assert "lamella serve MODEL [MORE...] [FLAGS]" in entry and "[Where it runs](#where-it-runs)" in entry
    assert re.search(r"\| `--port`.* Default: `8418`\. \|", entry) and "--threads" not in entry
    assert "| `--threads`" in expand("::: shared flags")


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_explains_every_flag(command):
    assert [
        flag.name for flags in groups(command).values() for flag in flags if not flag.parameter.help
    ] == []


def test_a_flag_has_the_help_of_its_keyword_unless_it_has_its_own():
    helps = {flag.name: flag.parameter.help for flag in groups("predict")[""]}
    assert f"long: {helps['--long']}\n" in lm.workflows.predict.__doc__
    assert helps["--keep"].endswith("as id,name.")


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        (
            lm.workflows.train,
            [*OF_TRAINING_DATA, *(field.name for kind in (Method, Scoring) for field in fields(kind))],
        ),
        (lm.read_table, OF_FILES),
        (lm.load, LoadOptions.__annotations__),
    ],
    ids=["train", "read_table", "load"],
)
def test_the_keywords_beyond_a_signature_are_listed(function, keywords):
    named = [parameter.name for parameter in parameters(function)]
    assert sorted(described(docstring(function), "Args")) == sorted({*named, *keywords})
