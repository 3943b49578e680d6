"""What a new user does first, on an installed Lamella with no extras.

Arguments choose among: table text photos demo. The photos need a download from the Hugging Face Hub.
"""

import csv
import io
import json
import random
import re
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import chdir, redirect_stdout
from importlib import resources
from pathlib import Path

from lamella import cli, formats
from lamella.engines.native.machine import instruction_set


def run(*words):
    """In this process, so that an emulator that runs it runs the command too."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as printed:
        assert cli.main(list(words)) == 0, words
    return printed.buffer.getvalue().decode()


def train(least, *words):
    accuracy = json.loads(run("train", *words, "--json"))["metrics"]["accuracy"]
    assert accuracy > least, accuracy


def predictions(model, data):
    return [row["prediction"] for row in csv.DictReader(io.StringIO(run("predict", model, data)))]


def check_table():
    """A parcel is heavy if its volume is over 0.25, or always if it is of iron."""
    draw = random.Random(0)
    rows = [(draw.random(), draw.random(), draw.choice(["paper", "wood", "iron"])) for _ in range(600)]
    lines = [
        f"{a:.3f},{b:.3f},{kind},{'heavy' if a * b > 0.25 or kind == 'iron' else 'light'}"
        for a, b, kind in rows
    ]
    Path("parcels.csv").write_text("\n".join(["base,height,material,weight", *lines]))
    Path("new.csv").write_text("base,height,material\n0.1,0.2,wood\n0.9,0.8,paper\n0.1,0.2,iron\n")
    train(0.9, "parcels.csv", "--target", "weight")
    assert predictions("parcels.lamella", "new.csv") == ["light", "heavy", "heavy"]
    assert "heavy" in Path("parcels.report.html").read_text("utf-8")


def check_text():
    train(0.8, "reviews.csv", "--target", "label")
    assert predictions("reviews.lamella", "new-reviews.csv") == ["good", "bad", "bad"]


def check_photos():
    train(0.9, "fruit")
    assert "backbone" in formats.read("fruit.lamella").notes, "no pretrained network was downloaded"
    assert predictions("fruit.lamella", "snack.jpg") == ["orange"]


def check_demo():
    command = Path(sysconfig.get_path("scripts"), "lamella")
    printed = subprocess.run([command, "demo"], capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"Accuracy +(0\.\d+)", printed)[1]) > 0.95, printed


CHECKS = {"table": check_table, "text": check_text, "photos": check_photos, "demo": check_demo}

package = resources.files("lamella")
assert "site-packages" in str(package), f"{package} is not an installed copy"
assert (package / "py.typed").is_file() and (package / "engines/native/_core.pyi").is_file()
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    chosen = sys.argv[1:] or list(CHECKS)
    if {"text", "photos"}.intersection(chosen):
        run("samples")
    for name in chosen:
        CHECKS[name]()
print(f"Lamella works as installed, on Python {sys.version.split()[0]} with {instruction_set().name} kernels")
