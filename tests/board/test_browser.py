"""The report and the board in headless Chromium. Every test also fails on a console error or an outside request."""

import csv
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

from PIL import Image
from runs import HOSTILE, until

import lamella as lm
from lamella.board import Board

SCORE_POINTS = """
document.querySelector('[data-part="Score"] .mark-line path')?.getAttribute("d").split("L").length
"""

# Trains one epoch for each line on its standard input.
TRAINING = """
import sys, time
from runs import recorded

class Wait:
    def on_epoch(self, run):
        time.sleep(0.3)  # Long enough for the recorder to write at its next turn.
    def on_pause(self, run):
        if run.step and not run.progress.batch:
            sys.stdin.readline()

recorded(sys.argv[1], listeners=[Wait()], epochs=3)
"""


def test_the_report_opens_offline_and_fits_a_phone_in_the_dark(visit, folder):
    page = visit((folder / "report.html").as_uri())
    page.locator(".chart:not([data-drawn])").last.wait_for(state="detached")
    assert page.locator(".chart svg").count() == page.locator(".chart").count() > 10
    assert HOSTILE[0] in page.locator(".subject").inner_text()
    assert set(HOSTILE[1:]) <= set(page.locator('[data-part="Confusion matrix"] text').all_text_contents())
    assert page.locator("img").count() == 0
    lines = (folder / "table.csv").read_text("utf-8").splitlines()
    mistakes = page.locator('[data-part="The most confident mistakes"] tbody tr').all()
    for line, *cells in (row.locator("th, td").all_inner_texts() for row in mistakes[:3]):
        assert next(csv.reader([lines[int(line.removeprefix("line ")) - 1]]))[1::2] == [cells[5], cells[0]]
    assert mistakes and "layers.0.units" in page.locator("#settings").inner_text()
    page.locator('[data-part="Which columns matter"] .mark-rect path').first.hover()
    assert page.locator("#vg-tooltip-element td").all_inner_texts()[1] in (HOSTILE[0], "depth")

    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    chart = page.locator('[data-part="Confusion matrix"] .chart')
    chart.scroll_into_view_if_needed()
    until(page, lambda: int(chart.locator("svg").get_attribute("width")) < 360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    title = chart.locator(".role-axis-title text").first
    assert title.evaluate("text => getComputedStyle(text).fill") == "rgb(230, 234, 241)"


def test_curves_grow_while_another_process_trains(visit, tmp_path):
    command = [sys.executable, "-c", TRAINING, str(tmp_path / "live")]
    tests = Path(__file__).parents[1]
    with Board(tmp_path, port=0) as board:
        page = visit(board.url)
        assert page.locator("h1").inner_text() == "Nothing here yet."
        with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=tests, bufsize=0) as training:
            page.get_by_role("link", name="live").click()
            until(page, lambda: page.evaluate(SCORE_POINTS) == 13)
            training.stdin.write(b"\n")
            until(page, lambda: page.evaluate(SCORE_POINTS) == 26)
            assert page.locator("h1").inner_text() == "Training, at step 26 of 39."
        page.locator("#try textarea").fill("[3, 0, 0, 0]")
        page.get_by_role("button", name="Predict").click()
        assert until(page, page.locator("#try output").inner_text) == "1"
        page.goto("about:blank")


def test_ticked_runs_are_overlaid(visit, board):
    page = visit(board.url)
    curves = page.locator('[data-part="Training score"] .mark-line path')
    until(page, lambda: curves.count() == 2)
    page.get_by_label("Compare runs/<b>&name=x").uncheck()
    until(page, lambda: curves.count() == 1)
    page.get_by_role("link", name="search.db").click()
    assert page.locator("tbody th").all_inner_texts() == ["3", "1", "2", "0"]
    page.locator('[data-part="rate"] svg').wait_for()


def test_a_drawn_digit_and_a_chosen_picture_are_recognised(visit, board, tmp_path):
    page = visit(board.url + "model?name=digits.lamella#try", width=375)
    box, answer = page.locator("canvas").bounding_box(), page.locator("#try output")
    strokes = {
        "7": [(70, 70), (200, 70), (120, 230)],
        "0": [(140, 50), (95, 85), (80, 160), (115, 225), (175, 200), (198, 120), (178, 62), (140, 50)],
    }
    for digit, points in strokes.items():
        page.get_by_role("button", name="Clear").dispatch_event("click")
        for index, (x, y) in enumerate(points):
            page.mouse.move(box["x"] + x, box["y"] + y)
            if not index:
                page.mouse.down()
        page.mouse.up()
        assert until(page, answer.inner_text) == digit
    for shown in (answer.bounding_box(), page.locator("canvas").bounding_box()):
        assert 0 < shown["y"] < 600 - shown["height"]
    assert page.locator(".chances li").count() == 10
    test = lm.datasets.digits()[1]
    Image.fromarray(255 - test.x[test.y == 1][0, ..., 0]).resize((200, 200)).save(tmp_path / "one.jpg")
    page.locator("input[type=file]").set_input_files(tmp_path / "one.jpg")
    until(page, lambda: answer.inner_text() == "1")


def test_a_row_is_filled_in_and_names_stay_text(visit, board):
    page = visit(board.url + "run?name=" + quote("runs/<b>&name=x"))
    assert page.locator("h1").inner_text().startswith("Right on")
    page.get_by_label(HOSTILE[0], exact=True).fill("-0.5")
    page.get_by_label("depth", exact=True).fill("-0.5")
    page.locator("#try form select").select_option(HOSTILE[2])
    page.wait_for_event("response")  # What was typed has to outlast a refresh.
    page.get_by_role("button", name="Predict").click()
    page.locator(".answer:not([aria-busy]) .chances").wait_for()
    assert page.locator("#try output").inner_text() == HOSTILE[0]
    assert set(page.locator(".chances li span:first-child").all_inner_texts()) == set(HOSTILE)


def test_a_text_is_typed_in(visit, tmp_path):
    rows = [
        {"review": f"the {thing} was {word} on day {day}", "label": label}
        for day in range(20)
        for thing in ("film", "play")
        for word, label in (("superb", "good"), ("dull", "bad"))
    ]
    lm.workflows.train(rows, kinds={"review": "text"}, threads=1, out=tmp_path / "reviews.lamella")
    with Board(tmp_path, port=0) as board:
        page = visit(board.url + "model?name=reviews.lamella")
        page.get_by_label("review").fill("What a\nsuperb film")
        page.get_by_role("button", name="Predict").click()
        assert until(page, page.locator("#try output").inner_text) == "good"
        page.goto("about:blank")
