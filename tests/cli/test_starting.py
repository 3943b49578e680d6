"""What the command says before any work has begun."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from lamella.errors import unknown

# As the interpreter starts, this arranges for Ctrl-C to come while NumPy is imported.
CTRL_C = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, what: event == "import" and what[0] == "numpy" and signal.raise_signal(2))
"""


def interrupted(folder, *command):
    (folder / "sitecustomize.py").write_text(CTRL_C)
    return subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    "command", [[Path(sys.executable).with_name("lamella")], [sys.executable, "-m", "lamella"]]
)
def test_ctrl_c_while_the_command_starts_ends_it_quietly(tmp_path, command):
    done = interrupted(tmp_path, *command, "train", "iris", "--print-spec")
    assert (done.returncode, done.stderr) == (130, "")


def test_a_program_that_imports_lamella_keeps_its_ctrl_c(tmp_path):
    program = "try:\n import lamella\nexcept KeyboardInterrupt:\n print('caught')"
    assert interrupted(tmp_path, sys.executable, "-c", program, "lamella").stdout == "caught\n"


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("predict m x --thraeds=2", "--threads"),
        ("trian iris", '"train"'),
        ("train iris --task clasify", '"classify"'),
        ("predict m x --thresher 0.5", None),
        ("predict m x --test y", None),
        ("train iris --engine jaxlib", None),
    ],
)
def test_the_command_suggests_only_what_was_misspelled(lamella, line, meant):
    said = lamella(line, status=2).err
    assert f"Did you mean {meant}?" in said if meant else "Did you mean" not in said


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *[("Body Mass", "body_mass"), ("hieght", "height"), ("tempratrue", "temperature")],
        *[("threshold", None), ("min_temp", None), ("x2", None), ("heat", None)],
    ],
)
def test_so_does_python(typed, meant):
    said = unknown("name", typed, ["body_mass", "height", "temperature", "threads", "max_temp", "x1"])
    assert said.endswith(f"Did you mean {meant!r}?") if meant else "Choose from: body_mass" in said
