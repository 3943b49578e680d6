import os
import shutil

import pytest
from runs import HOSTILE, hostile_table, recorded

import lamella as lm
from lamella.board import Board
from lamella.report import Report

FLAGS = ["gpu", "quic", "background-networking", "component-update", "sync"]


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Two runs, of which one has a report; a search; models of digits, rows and arrays; and a model outside."""
    import optuna

    folder = tmp_path_factory.mktemp("board") / "served"
    folder.mkdir()
    recorded(folder / "runs" / "plain", validation=0.2).save(folder / "arrays.lamella")
    lm.load(folder / "arrays.lamella").save(folder.parent / "outside.lamella")

    data, run = hostile_table(folder / "table.csv"), folder / "runs" / "<b>&name=x"
    net = recorded(run, data=data, validation=0.2)
    net.save(folder / "rows.lamella")
    report = Report(net, data, run=run, title=HOSTILE[0])
    report.publish()
    report.save(folder / "report.html")

    net = lm.Network([lm.Dense(64), lm.Output()], updater=lm.Adam(0.003), threads=1)
    net.fit(lm.datasets.digits()[0], epochs=4)
    net.save(folder / "digits.lamella")

    study = optuna.create_study(storage=f"sqlite:///{folder}/search.db", direction="maximize")
    rates = {"rate": optuna.distributions.FloatDistribution(1e-4, 1, log=True)}
    for rate, value in [(0.001, 0.5), (0.01, 0.875), (0.1, 0.75)]:
        study.add_trial(optuna.trial.create_trial(params={"rate": rate}, distributions=rates, value=value))
    study.add_trial(optuna.trial.create_trial(state=optuna.trial.TrialState.FAIL))
    return folder


@pytest.fixture(scope="module")
def board(folder):
    with Board(folder, port=0) as board:
        yield board


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path, args=[f"--disable-{flag}" for flag in FLAGS]
        )
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a page. Its test fails on a console error, unless `refusals` are expected, or on an outside request."""
    page, faults, harmless = browser.new_page(viewport={"width": 1200, "height": 800}), [], []
    page.set_default_timeout(60_000)
    page.on("console", lambda said: said.text.startswith(tuple(harmless)) or faults.append(said.text))
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())

    def visit(url, refusals=False, width=1200):
        page.set_viewport_size({"width": width, "height": 800 if width > 600 else 600})
        harmless.extend(["Failed to load resource"] if refusals else [])
        own = (url if url.startswith("file:") else url[: url.index("/", 8)], "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(url)
        return page

    yield visit
    page.close()
    assert faults == []
