"""Each page's samples run in order, in one folder and one namespace, with the files of sample_files.py."""

import ast
import re
import shlex
import shutil
import socket
from pathlib import Path

import pytest
from manual import PAGES, samples
from printed import check_shown, check_well_formed
from sample_files import MAKERS

import lamella as lm
from lamella import cli
from lamella.formats.specs import read_spec
from lamella.tuning import space

# Commands that would wait, reach another machine or take long. The parser still has to accept them.
ONLY_PARSED = re.compile(
    r"://|^(board|demo|serve)\b|mnist\b|--(coordinator|cluster|devices|engine jax)|\.\.\.|DATA"
)
# Flags that are added to make a command quick, unless it has them.
SHORTENED = {"train": [["--epochs", "1"], ["--no-report"]], "tune": [["--trials", "1"]]}


@pytest.fixture(scope="session")
def supply(tmp_path_factory):
    """Copies the files that a sample names to the current folder, unless an earlier sample wrote them."""
    store = tmp_path_factory.mktemp("sample files")

    def supply(text):
        for name, make in MAKERS.items():
            named = re.search(
                rf"""[\s"'=]{re.escape(name)}(?![.-]){"" if "/" in name else "[^A-Za-z_]"}""", text
            )
            if named and not Path(name).exists():
                if not (store / name).exists():
                    make(store / name)
                (shutil.copytree if (store / name).is_dir() else shutil.copy)(store / name, name)

    return supply


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    """An empty folder, and no way to download."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAMELLA_DATA", str(tmp_path / "data sets"))
    monkeypatch.setenv("LAMELLA_THREADS", "1")
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"A sample looked up {host}")
    )


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page)], ids=lambda page: page.stem)
def test_the_samples_of_a_page(page, supply, capsys):
    namespace = {"__name__": page.stem}
    for sample in samples(page):
        if sample.language == "python":
            code = compile(
                "\n" * sample.line + sample.text, page, "exec"
            )  # so that errors give the page's line
            if sample.runs:
                supply(sample.text)
                exec(code, namespace)
                printed = capsys.readouterr().out
                assert all(value in printed for value in promised(sample.text)), printed
        elif sample.language in ("toml", "json", "yaml") and sample.runs:
            build(read_spec(sample.text))
        elif sample.language in ("", "sh", "console"):
            for line, shown in commands(sample):
                words = shlex.split(line, comments=True)
                cli.app.parse_args(words, exit_on_error=False, print_error=False)
                if sample.runs and not ONLY_PARSED.search(line):
                    supply(f" {line} ")
                    capsys.readouterr()
                    status = cli.main(shortened(words))
                    out, err = capsys.readouterr()
                    assert status == 0, f"lamella {line}\n{err}"
                    check_well_formed(words, out, err)
                    check_shown(shown, err + out)


def promised(text):
    """The literals that stand as comments after `print(...)`."""
    for comment in re.findall(r"^ *print\(.*\)  # (.*)$", text, re.MULTILINE):
        try:
            ast.literal_eval(comment)
        except (SyntaxError, ValueError):
            continue
        yield comment


def build(spec):
    space.check(spec)
    lm.Network.from_spec(space.corner(spec, 0)[0])


def commands(sample):
    """What follows `lamella` in each command, up to a pipe or a redirection, and the lines shown under it."""
    text = sample.text.replace("\\\n", " ")
    if sample.language == "console":
        entries = [entry.splitlines() for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
    else:
        entries = [[line] for line in text.splitlines()]
    for typed, *shown in entries:
        if found := re.fullmatch(r"(?:srun |\w+=\S+ )*lamella (.*)", typed):
            yield re.split(r" [|>&]", found[1])[0], list(filter(None, shown))


def shortened(words):
    for flag, *value in SHORTENED.get(words[0], []):
        if flag in words and value:
            words[words.index(flag) + 1] = value[0]
        elif not {flag, "--runs", "--print-spec"} & {*words}:
            words += [flag, *value]
    return words
