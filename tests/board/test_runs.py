"""Comparing, following and removing runs, in Chromium."""

import contextlib
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from runs import HOSTILE, recorded, until

import lamella as lm
from lamella.board import Board
from lamella.cli import main
from lamella.report import Recording

TRAIN = ["train", "iris", "--model", "mlp", "--epochs", "4"]
CLIPPED = """() => [...document.querySelectorAll(".chart text")].filter((text) => {
  const [own, frame] = [text, text.closest(".chart")].map((each) => each.getBoundingClientRect());
  const outside = own.left < frame.left - 1 || own.right > frame.right + 1 || own.top < frame.top - 1;
  return getComputedStyle(text).opacity !== "0" && own.width && (outside || text.textContent.endsWith("…"));
}).map((text) => text.textContent)"""

# The command, slowed down so that it costs nothing to watch. A search stays in its third trial.
SLOWED = """
import sys, time
import lamella.cli.train
from lamella.cli import main

class Slow:
    def on_step(self, run):
        time.sleep(0.1)

lamella.cli.train.progress = lambda: [Slow()]
if sys.argv[1] == "tune":
    from lamella.tuning import trials
    trials._Watch.on_pause = lambda watch, run: watch._trial.number < 2 or print(flush=True) or time.sleep(600)
main(sys.argv[1:])
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A board of the current folder, which is empty."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAMELLA_THREADS", "1")
    with Board(port=0) as board:
        yield board.url


@contextlib.contextmanager
def killed_afterwards(*words):
    with subprocess.Popen([sys.executable, "-c", SLOWED, *words], stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def table(card):
    rows = [row.locator("th, td").all_text_contents() for row in card.locator("tr").all()]
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def drawn(page):
    page.locator(".chart:not([data-drawn])").last.wait_for(state="detached")


@pytest.mark.parametrize("flags", [[], ["--out", "iris.lamella"]])
def test_two_runs_are_compared_and_the_earlier_has_its_own_model_and_report(here, visit, flags):
    assert main([*TRAIN, *flags]) == 0
    first = lm.load("iris.lamella")
    assert main([*TRAIN, *flags, "--lr", "0.03", "--batch-size", "7"]) == 0
    earlier = "runs/iris/earlier-1" if flags else "runs/iris.1"
    page = visit(here)
    later, before = table(page.locator("#compare article").first)
    assert list(later) == ["Run", "Test", "Validation", "lr", "batch_size"] and later["Test"].startswith(
        "Accuracy"
    )
    assert (later["Run"], later["lr"], later["batch_size"]) == ("runs/iris", "0.03", "7")
    assert before["Run"] == earlier and before["lr"] != "0.03" and before["batch_size"] != "7"

    page.get_by_role("link", name=earlier).click()
    assert page.locator("#settings code").inner_text() == " ".join(["lamella", *TRAIN, *flags])
    given = dict(
        zip(*(page.locator(f"#settings {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True)
    )
    assert (given["epochs"], given["data"], given["target"]) == ("4", "iris", "species")
    assert "iris.lamella" not in page.locator(".summary").inner_text() + page.locator(".files").inner_text()
    assert lm.load(page.locator(".files :is(code, span a)").inner_text()).step == first.step
    with page.expect_download() as download:
        page.get_by_role("link", name="Download its report").click()
    assert f"4 epochs, {first.step} steps" in download.value.path().read_text("utf-8")


def test_a_damaged_copy_spoils_only_the_panel_and_a_deleted_run_is_gone(here, visit):
    main(TRAIN)
    page = visit(here + "run?name=runs/iris", refusals=True)
    page.locator("#try form").wait_for()
    copy = Path("runs/iris/run.lamella")
    copy.write_bytes(copy.read_bytes()[:500])
    assert "The same model is in iris.lamella" in page.locator("#try .finding").inner_text()
    assert page.reload().ok and page.locator("h1").inner_text().startswith("Right on")
    shutil.rmtree("runs/iris")
    until(page, lambda: "is gone" in page.locator("h1").inner_text())
    assert not page.locator(".status, .healthy, #try").count() and page.locator(".offline").is_hidden()


def test_nothing_is_lost_during_training_and_a_killed_run_is_dead_until_resumed(here, visit):
    recorded("runs/old", epochs=1)
    Path("s.toml").write_text('layers = [{ type = "output" }]\nfit = { epochs = 1000, batch_size = 120 }')
    with killed_afterwards("train", "iris", "--spec", "s.toml", "--out", "my iris.lamella"):
        page = visit(here, refusals=True)
        box, clock = page.get_by_label("Compare runs/old"), page.locator('[data-label="Time"]').first
        box.focus()
        page.locator(".status.running").wait_for()
        for ticked in (False, True):
            box.hover()
            page.mouse.down()
            page.wait_for_event("response")
            page.mouse.up()
            before = clock.inner_text()
            until(page, lambda before=before: clock.inner_text() != before)
            assert box.is_checked() == ticked
            page.keyboard.press("Tab")
            before = clock.inner_text()
            until(page, lambda before=before: clock.inner_text() != before)
            assert page.evaluate("document.activeElement.textContent") == "runs/old"

        assert page.locator("[data-removes]").count() == 1
        refusal = page.request.delete(here + "api/run?name=runs/my iris")
        assert "is still going on" in refusal.json()["error"]
        page.get_by_role("link", name="runs/my iris").click()
        page.locator(".healthy").wait_for()
    page.locator(".status.dead").wait_for(timeout=10_000)
    assert not page.locator(".healthy").count()
    _, *words = (
        word.strip("\"'") for word in shlex.split(page.locator(".finding code").inner_text(), posix=False)
    )
    assert words[-1] == "--resume" and main(words) == 0
    page.locator(".status.finished").wait_for()
    assert lm.load("my iris.lamella").step == Recording.read("runs/my iris").step == 1000


def test_a_killed_search_is_dead_until_resumed(here, visit):
    Path("s.toml").write_text(
        'layers = [{ type = "output" }]\nupdater = { type = "sgd", lr = { range = [0.01, 1] } }'
    )
    line = ["tune", "iris", "--spec", "s.toml", "--trials", "3", "--study", "s.db"]
    with killed_afterwards(*line) as process:
        process.stdout.readline()
        page = visit(here + "search?name=s.db")
        assert page.locator(".status").inner_text() == "training"
    page.locator(".status.dead").wait_for(timeout=10_000)
    assert [
        (row["Trial"], row["State"]) for row in table(page.locator('[data-part="Unfinished trials"]'))
    ] == [("2", "dead")]
    assert page.locator(".finding code").inner_text() == " ".join(["lamella", *line])
    assert main(line) == 0
    until(page, lambda: not page.locator(".status, .finding").count())


def test_a_search_ranks_its_pruned_trials_apart_and_clips_no_label(here, visit):
    import optuna

    study = optuna.create_study(storage="sqlite:///s.db")
    long = "layers.encoder_block_with_a_long_name.feed_forward.hidden_units"
    kinds = {
        long: optuna.distributions.IntDistribution(1, 999),
        "lr": optuna.distributions.FloatDistribution(1e-6, 1, log=True),
    }
    for at, value in enumerate([0.3, 0.9, 0.1, 0.2, 0.5, 0.7]):
        state = optuna.trial.TrialState.PRUNED if at % 2 else optuna.trial.TrialState.COMPLETE
        params = {long: 128 + 32 * at, "lr": 1.1e-5 * (at + 1)}
        study.add_trial(
            optuna.trial.create_trial(params=params, distributions=kinds, value=value, state=state)
        )
    page = visit(here + "search?name=s.db", width=375)
    assert [row["Score"] for row in table(page.locator('[data-part="Complete trials"]'))] == [
        "0.1",
        "0.3",
        "0.5",
    ]
    assert [row["Score"] for row in table(page.locator('[data-part="Pruned trials"]'))] == [
        "0.2",
        "0.7",
        "0.9",
    ]
    drawn(page)
    assert page.evaluate(CLIPPED) == []


def test_many_runs_with_long_names_are_drawn_or_counted_on_a_phone(here, visit):
    recorded("first", epochs=1, validation=0.2)
    names = [f"runs/churn model with the wider layers {at} and the slower learning rate" for at in range(21)]
    for name in names:
        shutil.copytree("first", name)
    page = visit(here + "?" + "&".join(f"show={name}" for name in names[:14]), width=375)
    for cell in page.locator(".runs tbody tr").first.locator("th, td:not(:empty)").all():
        assert cell.bounding_box()["x"] + cell.bounding_box()["width"] <= 375
    card = page.locator('[data-part="Training score"]')
    card.scroll_into_view_if_needed()
    until(page, lambda: card.locator(".mark-line path").count() == 14)
    assert len(set(card.locator(".role-legend-label text").all_text_contents())) == 14
    assert page.evaluate(CLIPPED) == [] and page.evaluate("document.documentElement.scrollWidth") == 375
    page.goto(here + "?" + "&".join(f"show={name}" for name in names))
    assert "20 of the 21" in page.locator("#compare header").inner_text()


def test_runs_are_removed_once_confirmed(here, visit):
    main(TRAIN)
    odd = "runs/" + ("&amp; 'x' {{ 7 }}" if sys.platform == "win32" else HOSTILE[0].replace("/", ""))
    recorded(odd, epochs=1)
    page = visit(here)
    kilobytes = sum(path.stat().st_size for path in Path("runs").rglob("run.*")) / 1000
    assert f"Together they take {kilobytes:.0f} kB." in page.locator('[data-part="runs"] header').inner_text()
    page.get_by_label("Remove runs/iris").click()
    page.keyboard.press("Enter")  # The default is to keep it.
    page.wait_for_event("response")
    assert len(list(Path("runs").iterdir())) == 2
    for name, about in ((odd, "only copy"), ("runs/iris", "Its model stays in iris.lamella.")):
        page.get_by_label(f"Remove {name}").click()
        assert page.locator("dialog h2").inner_text() == f"Remove {name}?"
        assert about in page.locator("dialog .about").inner_text()
        page.get_by_role("button", name="Remove", exact=True).click()
    until(page, lambda: page.locator("h1").inner_text() == "1 model.")
    assert sorted(path.name for path in Path().rglob("*")) == ["iris.lamella", "iris.report.html", "runs"]


def test_another_site_s_page_cannot_remove_a_run(here, browser, tmp_path_factory):
    recorded("kept", epochs=1)
    address = here + "api/run?name=kept"
    (file := tmp_path_factory.mktemp("site") / "page.html").write_text(
        f'<form method="post" action="{address}"></form>'
    )
    with browser.new_page() as page:
        page.goto(file.as_uri())
        for how in ({"method": "DELETE"}, {"method": "POST", "mode": "no-cors"}, {"mode": "no-cors"}):
            page.evaluate("([address, how]) => fetch(address, how).then(() => 0, () => 0)", [address, how])
        with page.expect_navigation() as navigation:
            page.evaluate("document.forms[0].submit()")
        assert navigation.value.status == 403
    assert Path("kept/run.jsonl").exists()
