"""The two references list all that there is, as it is, and every public name has a docstring."""

import ast
import inspect
import json
import pkgutil
import re
import tomllib
from functools import cached_property, reduce

import msgspec
import pytest
from manual import PAGES, ROOT, quoted, rows

import lamella as lm
from lamella.defaults import Plan
from lamella.nn.initializers import Initializer
from lamella.nn.preprocessing import Preprocess
from lamella.nn.schedules import Schedule
from lamella.nn.settings import Settings, to_plain
from lamella.nn.spec import Fit, NetworkSpec
from lamella.nn.updaters import Clip, Updater

PYTHON, SPEC_FILE = ROOT / "docs" / "python.md", ROOT / "docs" / "spec-file.md"
MODULES = [
    *("lm", "lm.charts", "lm.compose", "lm.datasets", "lm.defaults", "lm.ops", "lm.workflows", "lm.zoo"),
    *("lamella.board", "lamella.evaluation", "lamella.report", "lamella.sklearn", "lamella.tuning"),
]
FAMILIES = {
    "Layers": lm.Layer,
    "Updaters": Updater,
    "Schedules": Schedule,
    "Initialisers": Initializer,
    "Clipping": Clip,
    "Preprocessing": Preprocess,
}


def resolve(name):
    first, *rest = name.split(".")
    return reduce(getattr, rest, lm) if first == "lm" else pkgutil.resolve_name(name)


def public(place):
    """By name, what a module exports or defines, or the methods and properties that Lamella gives a class."""
    if inspect.isclass(place):
        ours = [vars(base) for base in reversed(place.__mro__) if base.__module__.startswith("lamella")]
        kinds = (property, cached_property, classmethod, staticmethod, type(public))
        return {name: x for own in ours for name, x in own.items() if name[0] != "_" and isinstance(x, kinds)}
    defined = [name for name, x in vars(place).items() if getattr(x, "__module__", None) == place.__name__]
    names = getattr(place, "__all__", [name for name in defined if name[0] != "_"])
    return {name: x for name in names if not inspect.ismodule(x := getattr(place, name))}


def signature(thing):
    """As the page writes it. `**unexpected` is only there to explain a wrong name."""
    shown = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(thing).parameters.values()
        if parameter.name not in ("self", "unexpected")
    ]
    return re.sub(r"(\d)\.0\b(?!\.)", r"\1", str(inspect.Signature(shown)).replace("'", '"'))


def entries():
    """The page's names: where each lives, the name, and its signature if one is given."""
    for heading, (first, *_) in rows(PYTHON):
        for text in first:
            name, *written = text.partition("(")
            yield heading.rpartition(": ")[2], name, "".join(written)


@pytest.mark.parametrize("place", [*MODULES, "lm.Network", "lm.Dataset"])
def test_the_python_reference_lists_every_public_name(place):
    named = [(where, name.partition(".")[0]) for where, name, _ in entries()]
    listed = [(name, getattr(resolve(where), name)) for where, name in named]
    missing = [name for name in public(resolve(place)) if (name, getattr(resolve(place), name)) not in listed]
    assert missing == []


def test_the_python_reference_gives_the_real_signatures():
    found = [(name, written, resolve(f"{where}.{name}")) for where, name, written in entries()]
    real = [
        name + signature(thing) for name, written, thing in found if written and written != signature(thing)
    ]
    assert not real, "\n".join(["The page should say:", *real])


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


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_has_a_docstring(module):
    """A class needs one of its own, which a dataclass's signature is not. A method may inherit its base's."""
    bare = []
    for name, thing in public(resolve(module)).items():
        if not thing.__doc__ or thing.__doc__.startswith(f"{name}("):
            bare.append(name)
        for member in public(thing) if inspect.isclass(thing) else ():
            if not any(vars(base).get(member) and getattr(base, member).__doc__ for base in thing.__mro__):
                bare.append(f"{name}.{member}")
    assert not bare, ", ".join(bare)


def test_every_layer_s_docstring_gives_its_shapes():
    shapes = re.compile(r"shape|\((\.\.\.|features|height|time|units),")
    assert [kind.__name__ for kind in built_in(lm.Layer) if not shapes.search(kind.__doc__)] == []


def keys(cell):
    """The keys in a cell, with the defaults that they are given as TOML."""
    parts = (text.partition(" = ") for text in cell)
    return {key: tomllib.loads(f"x = {value}")["x"] if value else None for key, _, value in parts}


def fields(kind, without=()):
    """The keys that a class needs, and the others with their defaults as plain data."""
    own = [field for field in msgspec.structs.fields(kind) if field.name not in without]
    defaults = {field.name: to_plain(field.default) for field in own if not field.required}
    return [field.name for field in own if field.required], json.loads(json.dumps(defaults))


@pytest.mark.parametrize(("title", "family"), FAMILIES.items())
def test_the_spec_reference_gives_every_type_with_its_keys(title, family):
    common = lm.Layer.__struct_fields__ if family is lm.Layer else ()
    types = [cells for heading, cells in rows(SPEC_FILE) if heading == title and len(cells) == 3]
    written = {name: (needs, keys(others)) for names, needs, others in types for name in names}
    assert written == {kind.type_name(): fields(kind, common) for kind in built_in(family)}


def built_in(family):
    found = {kind for child in family.__subclasses__() for kind in (child, *built_in(child))}
    return {
        kind for kind in found if kind.__module__.startswith("lamella.") and not vars(kind).get("abstract")
    }


def test_the_spec_reference_gives_the_keys_of_a_network_and_of_any_layer():
    def written(title):
        found = [cells[0] for heading, cells in rows(SPEC_FILE) if heading == title and len(cells) == 2]
        return keys(text for cell in found for text in cell)

    assert written("Layers") == fields(lm.Layer)[1]
    plan, fit = Plan.of({"layers": ["output"]}), {f"fit.{key}": x for key, x in fields(Fit)[1].items()}
    beyond = {"fit.validation": plan.validation, "fit.patience": plan.patience, "ensemble": plan.members}
    beyond |= {"fit.calibrate": plan.calibrate, "backbone": plan.backbone, "fine_tune": plan.fine_tune}
    network = fields(NetworkSpec, ["fit"])[1] | {"layers": None, "updater": plan.network.updater.type_name()}
    assert written("Keys") == network | fit | beyond
    assert len(beyond) == len(inspect.signature(Plan).parameters) - 1


def test_every_kind_of_setting_has_its_section():
    exported = [x for x in public(lm).values() if inspect.isclass(x) and issubclass(x, Settings)]
    assert [x for x in exported if x is not lm.Jax and not issubclass(x, tuple(FAMILIES.values()))] == []
