"""Bring the figures in the manual's console samples up to date, and take the tutorial's pictures again.

Run `python tests/refresh_manual.py docs/tutorial.md ...`, and read the diff. The pictures need chromium.
"""

import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from manual import ROOT, samples
from playwright.sync_api import sync_playwright
from printed import as_printed
from sample_files import MAKERS, named_in

import lamella as lm

PICTURES = ROOT / "docs" / "images"
CUSTOMER = {"months": "3", "monthly_fee": "79", "support_calls": "4", "age": "29"}


def refresh(page):
    lines = page.read_text("utf-8").split("\n")
    for sample in samples(page):
        at = sample.line
        for command, shown in sample.commands() if sample.runs and sample.language == "console" else ():
            for old, new in zip(shown, as_printed(shown, run(command)), strict=True):
                at = lines.index(old, at) + 1
                lines[at - 1] = new
    page.write_text("\n".join(lines), "utf-8")


def run(command):
    for name in named_in(f" {command} "):
        if not Path(name).exists():
            MAKERS[name](Path(name))
    words = [sys.executable, "-u", "-m", "lamella", *shlex.split(command)]
    return subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8").stdout


def take_pictures():
    """Of what the tutorial has left in the current folder."""
    shutil.copy("why.png", PICTURES / "tutorial-why.png")
    with sync_playwright() as playwright, lm.Board(".", port=0) as board:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1100, "height": 820})
        tab.goto(Path("customers.report.html").resolve().as_uri(), wait_until="networkidle")
        tab.screenshot(path=PICTURES / "tutorial-report.png")

        tab.goto(board.url)
        tab.get_by_role("link", name="runs/customers").first.click()
        form = tab.locator("#try")
        form.get_by_label("contract").select_option("monthly")
        form.get_by_label("region").select_option("north")
        for name, value in CUSTOMER.items():
            form.get_by_label(name).fill(value)
        form.get_by_role("button", name="Predict").click()
        tab.wait_for_timeout(3000)
        form.screenshot(path=PICTURES / "tutorial-board.png")


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]]:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            refresh(page)
            if page.name == "tutorial.md":
                take_pictures()
