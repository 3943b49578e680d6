""" "Try it" for every kind of model, in Chromium. The answers are those of `workflows.predict` and `explain`."""

import re

import numpy as np
import pandas as pd
import pytest
from clips import sliding_folder
from pretrained_models import photo_folder, timm_folder
from reviews import reviews
from runs import HOSTILE, until

import lamella as lm
from lamella.board import Board

RANDOM = np.random.default_rng(0)
SIZE, AGE = RANDOM.uniform(50, 200, 400).round(), RANDOM.uniform(0, 40, 400).round()
HOUSES = {"size": SIZE, "age": AGE, "price": 2000 * SIZE - 900 * AGE + RANDOM.normal(0, 9000, 400)}
ROW = {"size": 130, "age": 12}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Board(folder := tmp_path_factory.mktemp("models"), port=0) as board:
        yield folder, board.url


@pytest.fixture
def tried(served, visit, request):
    """Trains a model, and gives it with its page."""

    def tried(data, **settings):
        name = f"{request.node.name}.lamella"
        network = lm.workflows.train(data, out=served[0] / name, threads=1, **settings).network
        return network, visit(f"{served[1]}model?name={name}", refusals=True)

    return tried


def fill(page, row):
    for name, value in row.items():
        page.locator(f'[data-column="{name}"]').fill(str(value))
    return answered(page)


def answered(page):
    page.locator(".answer:not([aria-busy]) .details").wait_for()
    until(page, lambda: "Working it out" not in page.locator(".answer").inner_text())
    return page.locator("#try output").inner_text()


def numbers(text):
    return [float(own.replace(",", "").replace("−", "-")) for own in re.findall(r"[-−]?\d[\d,]*\.?\d*", text)]


def test_a_number_has_its_digits_interval_and_reasons_and_follows_edits(tried):
    network, page = tried(HOUSES, target="price", epochs=10)
    found, why = (
        lm.workflows.predict(network, ROW, interval=0.9),
        lm.workflows.explain(network, ROW).examples[0],
    )
    assert fill(page, ROW) == f"{found['prediction'][0]:,.0f}"
    ends = [90, found["lower"][0], found["upper"][0]]
    assert numbers(page.locator(".detail").inner_text()) == pytest.approx(ends, abs=0.51)
    shown = {
        row.split(" = ")[0]: numbers(row)[-1]
        for row in page.locator(".shares li").evaluate_all(
            "rows => rows.map(row => [...row.children].map(cell => cell.textContent).join(' '))"
        )
    }
    assert shown == pytest.approx(why.shares, rel=1e-3) and not page.locator(".notices li").count()

    wild = ROW | {"size": 1_300_000}
    assert fill(page, wild) == f"{lm.workflows.predict(network, wild)['prediction'][0]:,.0f}"
    assert "'size' lies far from its training values" in page.locator(".notices").inner_text()
    page.locator('[data-column="age"]').fill("twelve")
    said = page.locator(".error").inner_text()
    assert said.startswith("The field 'age' holds 'twelve', which is not a number.") and "--" not in said
    assert page.locator("#try output").inner_text() == "" and not page.locator(".why").count()


def test_the_threshold_that_decided_is_given(tried):
    sold = np.where(SIZE + RANDOM.normal(0, 40, 400) > 130, "yes", "no")
    network, page = tried(
        {"size": SIZE, "age": AGE, "sold": sold}, target="sold", threshold=0.05, model="mlp", epochs=20
    )
    chance = lm.workflows.predict(network, row := {"size": 100, "age": 20})["p(yes)"][0]
    assert 0.05 < chance < 0.5 and fill(page, row) == "yes"
    assert numbers(page.locator(".rule").inner_text()) == pytest.approx([5, 100 * chance], abs=0.051)


def test_a_forecast_is_dated_and_drawn_for_each_series(tried, tmp_path):
    months = pd.date_range("2015-01-01", periods=96, freq="MS")
    wave = 10 + np.sin(np.arange(96) * np.pi / 6)
    shops = [
        pd.DataFrame({"month": months, "shop": name, "sold": size * (wave + RANDOM.normal(0, 0.2, 96))})
        for name, size in (("A", 10), (HOSTILE[0], 1000))
    ]
    pd.concat(shops).to_csv(file := tmp_path / "sales.csv", index=False)
    network, page = tried(file, target="sold", id="shop", horizon=3, epochs=3)
    found = lm.workflows.predict(network, file, latest=True, long=True, interval=0.9).to_pandas()
    page.locator("input[type=file]").set_input_files(file)
    answered(page)
    page.get_by_label("Answer for").select_option(label=HOSTILE[0])
    answered(page)
    rows = page.locator('[data-part="The forecast"] tbody tr')
    assert rows.locator("th").all_inner_texts() == ["2023-01-01", "2023-02-01", "2023-03-01"]
    wanted = found[found.shop == HOSTILE[0]][["prediction", "lower", "upper"]].to_numpy().ravel()
    assert numbers(" ".join(rows.locator("td").all_inner_texts())) == pytest.approx(wanted, rel=1e-4)
    chart = page.locator(".answer article", has_text="History and forecast")
    chart.locator(".mark-area path").wait_for()
    points = chart.locator("script").evaluate("script => JSON.parse(script.textContent).data.values")
    history = {own["when"]: own["y"] for own in points if own["name"] == "Actual"}
    assert (
        history["2022-01-01"] == pytest.approx(shops[1].sold[84], rel=1e-5) and max(history) == "2022-12-01"
    )
    page.locator(".why .mark-rect path").first.wait_for()

    shops[0].tail(14).to_csv(file, index=False)  # Fewer rows than the model reads.
    page.locator("input[type=file]").set_input_files(file)
    answered(page)
    points = chart.locator("script").evaluate("script => JSON.parse(script.textContent).data.values")
    assert [own["y"] for own in points if own["name"] == "Actual"] == pytest.approx(
        shops[0].sold[-14:].tolist()
    )


def test_several_targets_each_have_an_interval_and_an_explanation(tried):
    network, page = tried(HOUSES, target="price,age", epochs=5)
    found = lm.workflows.predict(network, {"size": 130}, interval=0.9)
    fill(page, {"size": 130})
    row = page.locator('[data-part="Each target"] tr', has_text="age").inner_text()
    assert numbers(row) == pytest.approx(
        [found[name][0] for name in ("age", "lower age", "upper age")], rel=1e-3
    )
    page.get_by_label("Explain").select_option(label="age")
    answered(page)
    assert numbers(page.locator(".lead").inner_text())[1] == pytest.approx(found["age"][0], rel=1e-3)


def test_tags(tried):
    tags = [
        ";".join(["house", *["large"] * int(size > 100), *["old"] * int(age > 20)][size < 60 :])
        for size, age in zip(SIZE.tolist(), AGE, strict=True)
    ]
    _, page = tried({"size": SIZE, "age": AGE, "tags": tags}, target="tags", tags=";", model="mlp", epochs=30)
    assert fill(page, {"size": 180, "age": 3}) == "house, large"
    assert "50%" in page.locator(".rule").inner_text() and page.locator(".shares li").count() == 2


def test_an_anomaly_has_its_threshold_and_its_column(tried):
    network, page = tried(HOUSES, task="autoencode", epochs=10)
    assert fill(page, ROW | {"age": 900, "price": 250_000}) == "An anomaly"
    assert "age is most out of place" in page.locator(".detail").inner_text()
    threshold = lm.workflows.find_anomalies(network, HOUSES).threshold
    assert numbers(page.locator(".rule").inner_text()) == pytest.approx([threshold], rel=1e-4)


def test_a_text_shows_its_telling_word_and_stays_text(tried):
    _, page = tried(reviews())
    assert fill(page, {"text": (text := f"The dress was superb {HOSTILE[0]}")}) == "good"
    assert page.locator(".words").inner_text() == text
    assert page.locator('.words .up[style="--strength: 1.0"]').inner_text().strip() == "superb"


def test_a_photo_on_a_backbone_has_a_heat_map(tried, tmp_path):
    backbone = timm_folder(tmp_path / "backbone", "mobilenetv3_small_100")
    network, page = tried(photo_folder(tmp_path / "photos", 6), backbone=backbone, epochs=5)
    page.locator("input[type=file]").set_input_files(photo := tmp_path / "photos" / "sea" / "0.jpg")
    assert answered(page) == network.predict(photo)[0]
    assert page.locator(".patches span").count() == 49


def test_a_clip_has_a_heat_map(tried, tmp_path):
    sliding_folder(tmp_path, 3)
    network, page = tried(tmp_path, backbone="none", epochs=1)
    page.locator("input[type=file]").set_input_files(clip := next(tmp_path.rglob("0.*")))
    assert answered(page) == lm.workflows.predict(network, clip)["prediction"][0]
    assert page.locator(".patches span").count() == 16
