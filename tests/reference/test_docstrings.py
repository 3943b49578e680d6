"""Every public name says what it does and what each argument means, and its examples are true."""

import doctest
import inspect
import re
import socket

import pytest

import lamella as lm
from tools.docstrings import MODULES, described, docstring, documented, parameters, public

MAIN = """
    Network Network.fit Network.predict Network.evaluate Network.from_spec Network.with_head load Dataset Dataset.split
    read_table read_images read_sequences read_series Dense Output Conv2D LSTM Embedding TransformerBlock Layer Adam
    OneCycle EarlyStopping Checkpoint Listener Evaluation RegressionEvaluation Word2Vec WordVectors Doc2Vec zoo.mlp
    workflows.train workflows.predict workflows.evaluate workflows.cross_validate workflows.drift
    defaults.train Classifier
"""

EVERYTHING = documented()
EXAMPLES = [name for name, thing in EVERYTHING.items() if ">>>" in docstring(thing)]


def faults(thing):
    if not re.match(r"(?!Args:|Attributes:|>>>)\S", text := docstring(thing)):
        yield "does not say what it does"
    taken = parameters(thing)
    names, arguments = [own.name for own in taken], described(text, "Args")
    attributes = described(text, "Attributes") if inspect.isclass(thing) else []
    if attributes and not arguments:  # A result may leave its fields to its base classes.
        attributes = [name for base in thing.__mro__ for name in described(docstring(base), "Attributes")]
    yield from (f"does not explain {name}" for name in names if name not in arguments + attributes)
    if not any(own.kind is own.VAR_KEYWORD for own in taken):
        yield from (f"explains {name}, which it does not take" for name in arguments if name not in names)
    if len(set(arguments)) < len(arguments):
        yield "explains an argument twice"


@pytest.mark.parametrize("module", MODULES)
def test_every_name_says_what_it_does_and_what_each_argument_means(module):
    def is_there(name):
        return max((own for own in MODULES if name.startswith(f"{own}.")), key=len) == module

    found = [f"{name} {fault}" for name in filter(is_there, EVERYTHING) for fault in faults(EVERYTHING[name])]
    assert not found, "\n".join(found)


def test_the_check_finds_a_missing_and_a_stale_argument():
    def scale(x, factor):
        """Multiply.

        Args:
            x: A number.
            by: Another.
        """

    assert list(faults(scale)) == ["does not explain factor", "explains by, which it does not take"]
    assert list(faults(lambda: None)) == ["does not say what it does"]


def test_every_layer_gives_its_shapes():
    shapes = re.compile(r"shape|\((\.\.\.|features|height|time|units),")
    layers = {name: x for name, x in public().items() if inspect.isclass(x) and issubclass(x, lm.Layer)}
    assert [name for name, layer in layers.items() if not shapes.search(layer.__doc__)] == []


def test_the_main_names_have_an_example():
    assert [name for name in MAIN.split() if f"lm.{name}" not in EXAMPLES] == []


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAMELLA_THREADS", "1")
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"It looked up {host}"))
    example = doctest.DocTestParser().get_doctest(
        docstring(EVERYTHING[name]), {"__name__": "example"}, name, None, 0
    )
    said = []
    doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example, out=said.append)
    assert not said, "".join(said)
