"""Each page's samples run in order, in one folder and one namespace, with the files of sample_files.py."""

import ast
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from manual import PAGES, samples
from printed import as_printed, check_well_formed
from sample_files import MAKERS, named_in

import lamella as lm
from lamella import cli
from lamella.formats.specs import read_spec
from lamella.tuning import space

# Commands that would wait, reach another machine or take long. The parser still has to accept them.
ONLY_PARSED = re.compile(
    r"://|^(board|demo|serve)\b|mnist\b|--(coordinator|cluster|devices|engine jax)|\.\.\.|DATA"
)
# Flags that are added to make a command quick, unless it has them or its output is shown.
SHORTENED = {"train": [["--epochs", "1"], ["--no-report"]], "tune": [["--trials", "1"]]}


@pytest.fixture(scope="session")
def supply(tmp_path_factory):
    """Copies the files that a sample names to the current folder, unless an earlier sample wrote them."""
    store = tmp_path_factory.mktemp("sample files")

    def supply(text):
        for name in named_in(text):
            if not Path(name).exists():
                if not (store / name).exists():
                    MAKERS[name](store / name)
                (shutil.copytree if (store / name).is_dir() else shutil.copy)(store / name, name)

    return supply


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    """An empty folder, and no way to download."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAMELLA_DATA", str(tmp_path / "data sets"))
    monkeypatch.setenv("LAMELLA_THREADS", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    look_up = socket.getaddrinfo

    def only_here(host, *more, **settings):
        if host != "127.0.0.1":
            pytest.fail(f"A sample looked up {host}")
        return look_up(host, *more, **settings)

    monkeypatch.setattr(socket, "getaddrinfo", only_here)


@pytest.fixture
def lamella(capsys, online):
    """Runs a command, and gives its exit status and both streams. Only a process of its own can download."""

    def run(words, downloads):
        if not downloads:
            capsys.readouterr()
            return cli.main(words), *capsys.readouterr()
        command = [sys.executable, "-m", "lamella", *words]
        done = subprocess.run(command, env=online, capture_output=True, encoding="utf-8", check=False)
        if "Cannot download" in done.stderr and not os.environ.get("CI"):
            pytest.skip("the Hugging Face Hub cannot be reached")
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page)], ids=lambda page: page.stem)
def test_the_samples_of_a_page(page, supply, lamella, capsys):
    namespace = {"__name__": page.stem}
    for sample in samples(page):
        if sample.language == "python":
            # The blank lines make errors give the page's line.
            code = compile("\n" * sample.line + sample.text, page, "exec")
            if sample.runs:
                supply(sample.text)
                capsys.readouterr()
                exec(code, namespace)
                printed = capsys.readouterr().out
                assert all(value in printed for value in promised(sample.text)), printed
        elif sample.language in ("toml", "json", "yaml") and sample.runs:
            build(read_spec(sample.text))
        elif sample.language in ("", "sh", "console"):
            for line, shown in sample.commands():
                words = shlex.split(line, comments=True)
                cli.app.parse_args(words, exit_on_error=False, print_error=False)
                if sample.runs and not ONLY_PARSED.search(line):
                    supply(f" {line} ")
                    status, out, err = lamella(words if shown else shortened(words), sample.downloads)
                    refused = any(text.startswith("lamella: ") for text in shown)
                    assert status == (2 if refused else 0), f"lamella {line}\n{err}"
                    if not refused:
                        check_well_formed(words, out, err)
                    as_printed(shown, out + err if words[0] in ("predict", "samples") else err + out)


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


def shortened(words):
    for flag, *value in SHORTENED.get(words[0], []):
        if flag in words and value:
            words[words.index(flag) + 1] = value[0]
        elif not {flag, "--runs", "--print-spec"} & {*words}:
            words += [flag, *value]
    return words
