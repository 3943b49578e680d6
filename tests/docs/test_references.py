"""The calls, imports and keys that the manual shows are the real ones."""

import ast
import inspect
import json
import re
import tomllib

import msgspec
import pytest
from manual import PAGES, ROOT, quoted, rows

import lamella as lm
from lamella.defaults import Plan
from lamella.nn.settings import to_plain
from lamella.nn.spec import Fit, NetworkSpec


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_keywords_of_calls_in_the_prose_exist(page):
    for text in quoted(page):
        if (found := re.fullmatch(r"(?:lm\.)?([A-Z]\w+)\(.*\)", text)) and found[1] in lm.__all__:
            try:
                keywords = {keyword.arg for keyword in ast.parse(text, mode="eval").body.keywords}
            except (SyntaxError, AttributeError):
                continue
            thing = getattr(lm, found[1])
            assert keywords <= {*getattr(thing, "__struct_fields__", inspect.signature(thing).parameters)}, (
                text
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_defaults_that_a_table_gives_are_the_real_ones(page):
    wrong = []
    for text in (text for _, (first, *_) in rows(page) for text in first):
        if (name := text.partition("(")[0]) in lm.__all__ and name[0].isupper() and "(" in text:
            real = inspect.signature(getattr(lm, name)).parameters
            for key, value in re.findall(r'(\w+)=("[^"]*"|-?\d[\d.e-]*|True|False|None)[,)]', text):
                wrong += [text] * (real[key].default != ast.literal_eval(value))
    assert wrong == []


def test_the_manual_and_the_examples_import_no_deep_path():
    deep = re.compile(r"(?:from|import) lamella\.\w+\.[\w.]+")
    files = [*PAGES, *sorted(ROOT.glob("examples/*.py"))]
    assert [(file.name, found) for file in files for found in deep.findall(file.read_text("utf-8"))] == []


def defaults(kind):
    """The keys of a class that have defaults, with those as plain data."""
    own = {
        field.name: to_plain(field.default) for field in msgspec.structs.fields(kind) if not field.required
    }
    return json.loads(json.dumps(own))


def written(title):
    """The keys in the first column of a table of docs/spec-file.md, with the defaults that they are given as TOML."""
    texts = (
        text
        for heading, (first, *_) in rows(ROOT / "docs" / "spec-file.md")
        if heading == title
        for text in first
    )
    parts = (text.partition(" = ") for text in texts)
    return {key: tomllib.loads(f"x = {value}")["x"] if value else None for key, _, value in parts}


def test_the_page_on_specs_gives_the_keys_of_any_layer():
    assert written("Layers and their settings") == defaults(lm.Layer)


def test_the_page_on_specs_gives_the_keys_of_a_network():
    plan, fit = Plan.of({"layers": ["output"]}), {f"fit.{key}": x for key, x in defaults(Fit).items()}
    beyond = {"fit.validation": plan.validation, "fit.patience": plan.patience, "ensemble": plan.members}
    beyond |= {"fit.calibrate": plan.calibrate, "backbone": plan.backbone, "fine_tune": plan.fine_tune}
    beyond["fit.staggered"] = plan.staggered
    network = defaults(NetworkSpec) | {"layers": None, "updater": plan.network.updater.type_name()}
    del network["fit"]
    assert written("Keys") == network | fit | beyond
    assert len(beyond) == len(inspect.signature(Plan).parameters) - 1
