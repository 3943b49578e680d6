import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from runs import HOSTILE, blobs, hostile_table, recorded, small
from sklearn.metrics import confusion_matrix, roc_auc_score

import lamella as lm
from lamella.report import Recorder, Report

TEST = blobs(seed=1)
RANDOM = np.random.default_rng(0)


def rows(chart):
    return chart.spec["data"]["values"]


def pixels(row):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(row["url"].partition(",")[2]))))


def text_of(report, folder):
    report.save(folder / "report.html")
    return re.sub(r"<script.*?</script>", "", (folder / "report.html").read_text("utf-8"), flags=re.DOTALL)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return Report(recorded(folder, validation=0.2), TEST, run=folder)


def test_the_headline_sets_the_result_beside_the_baseline(report):
    share = f"{(report.network.predict(TEST.x) == TEST.y).mean():.1%}".replace(".0%", "%")
    assert repr(report) == f"Right on {share} of 400 examples, against 33.5% for always answering 0."


def test_confusion_and_roc_agree_with_scikit_learn(report):
    counts = np.zeros((3, 3), int)
    for cell in rows(report.chart("confusion")):
        counts[int(cell["Actual"]), int(cell["Predicted"])] = cell["Examples"]
    np.testing.assert_array_equal(counts, confusion_matrix(TEST.y, report.network.predict(TEST.x)))
    for label, curve in enumerate(rows(report.chart("roc"))):
        area = roc_auc_score(TEST.y == label, report.network.output(TEST.x)[:, label])
        assert curve["name"] == f"{label} ({area:.4f})"
        assert np.trapezoid(curve["y"], curve["x"]) == pytest.approx(area, abs=2e-3)


def test_importance_is_the_rise_in_error_that_arithmetic_gives():
    x = RANDOM.normal(size=(2000, 3)).astype(np.float32)
    net = lm.Network([lm.Output(1, loss="mse")], input_shape=3)
    net.set_params({"0.weight": [[1], [0], [3]]})
    report = Report(net, x, x[:, 0] + 3 * x[:, 2])
    rises = {bar["name"]: bar["value"] for bar in rows(report.chart("importance"))}
    # Shuffling a standard normal column of weight w leaves an error of variance 2 w².
    assert rises == pytest.approx(
        {"column 2": 18**0.5, "column 0": 2**0.5, "column 1": 0}, rel=0.05, abs=1e-5
    )
    assert list(rises) == ["column 2", "column 0", "column 1"]


def test_a_table_is_shown_in_its_own_units_and_words(tmp_path):
    import pandas as pd

    size = RANDOM.uniform(1, 9, 200).round(2)
    frame = pd.DataFrame({"size": size, "town": ["Ayr", "Bath"] * 100, "price": 1000 * size})
    frame["sold"] = pd.date_range("2021-03-01", periods=200)
    net = lm.Network([lm.Output(loss="mse")], updater=lm.Adam(0.03))
    net.fit(lm.read_table(frame, "price"), epochs=30)
    frame.loc[7, "price"] = 50_000
    report = Report(net, frame)
    point = max(rows(report.chart("predicted")), key=lambda row: row["Actual"])
    assert (point["Actual"], point["Predicted"]) == (50_000, pytest.approx(1000 * size[7], rel=0.02))
    first = re.search(
        r"largest errors</h3>.*?<tbody>\s*<tr>(.*?)</tr>", text_of(report, tmp_path), re.DOTALL
    )[1]
    cells = re.findall(r">([^<]+)<", first)
    assert cells[:2] + cells[5:] == ["row 7 (from 0)", "50,000", str(size[7]), "Bath", "2021-03-08"]
    assert cells[4].startswith("size (")


def test_a_frame_s_columns_keep_their_names():
    import pandas as pd

    frame = pd.DataFrame(TEST.x, columns=["east", "north", "age", "size"])
    (net := small()).fit(frame, TEST.y, epochs=5)
    bars = rows(Report(net, frame.iloc[:, ::-1], TEST.y).chart("importance"))
    assert {bar["name"] for bar in bars[:2]} == {"east", "north"}


def test_pictures_show_the_surest_mistakes_and_the_filters():
    train, test = lm.datasets.digits()
    net = lm.Network([lm.Conv2D(3, 5, stride=4), lm.Output()], threads=1)
    net.fit(train[:1000])
    report, scores = Report(net, test), net.output(test)
    row = np.where(scores.argmax(axis=1) != test.y, scores.max(axis=1), 0).argmax()
    first = rows(report.chart("mistakes"))[0]
    np.testing.assert_array_equal(pixels(first), test.x[row, ..., 0])
    assert first["caption"][0] == f"{scores[row].argmax()}, not {test.y[row]}"
    assert pixels(rows(report.chart("filters"))[2]).argmax() == net.params["0.weight"][..., 2].argmax()
    assert Image.open(io.BytesIO(report.chart("mistakes").to_png())).convert("L").histogram()[0] > 50_000


def test_an_autoencoder_shows_its_codes_and_reconstructions():
    test = lm.datasets.digits()[1]
    net = lm.Network([lm.Dense(8), lm.Dense(2, "identity"), lm.Output(loss="mse")], threads=1)
    net.fit(test, test)
    report = Report(net, test)
    point = rows(report.chart("encoding"))[0]
    assert [point["x"], point["y"]] == net.activations(test, 1)[point["row"]].tolist()
    assert point["label"] == str(test.y[point["row"]])
    pair = np.concatenate([test.x[0], net.predict(test.x[:1])[0].clip(0, 255)])[..., 0]
    np.testing.assert_allclose(pixels(rows(report.chart("reconstructions"))[0]), pair, atol=0.51)


X, SEQUENCES = TEST.x[:60], [RANDOM.normal(size=(3 + row % 4, 2)) for row in range(60)]
TWO = [lm.Input(name="a"), lm.Input(name="b"), lm.Concat(inputs=("a", "b"), name="both")]
HEADS = [lm.Output(name="kind", inputs="both"), lm.Output(loss="mse", name="size", inputs="both")]


@pytest.mark.parametrize(
    ("layers", "x", "y", "charts"),
    [
        ([lm.LSTM(4), lm.Output()], SEQUENCES, TEST.y[:60], {"confusion", "0.updates"}),
        ([lm.GRU(4, sequences=True), lm.Output()], SEQUENCES, [s[:, 0] > 0 for s in SEQUENCES], {"roc"}),
        (
            [lm.GRU(4, sequences=True), lm.Output(loss="mse")],
            SEQUENCES,
            [s[:, 0] for s in SEQUENCES],
            {"score"},
        ),
        ([lm.Output(loss="binary_cross_entropy")], X, X[:, 0] > 1, {"roc", "importance"}),
        ([lm.Output(loss="binary_cross_entropy")], X, X[:, :3] > 1, {"score"}),
        ([lm.Dense(2), lm.Output(loss="mse")], X, X, {"encoding", "reconstructions"}),
        ([lm.Dense(5), lm.BatchNorm(), lm.Output(loss="mse")], X, X[:, :2] * 2, {"predicted"}),
        (
            [lm.Embedding(3, 2), lm.GRU(2), lm.Output()],
            np.arange(300).reshape(60, 5) % 3,
            TEST.y[:60],
            {"roc"},
        ),
        ([lm.Output()], X, np.arange(60) % 50, {"confusion", "roc"}),
        ([lm.Output()], X[:2], TEST.y[:2], {"confusion"}),
        ([*TWO, *HEADS], {"a": X, "b": X + 1}, {"kind": TEST.y[:60], "size": X[:, 0]}, {"confusion"}),
    ],
)
def test_every_kind_of_network_gets_a_report(tmp_path, layers, x, y, charts):
    net = lm.Network(layers, threads=1)
    net.fit(x, y, epochs=2, listeners=[recorder := Recorder(tmp_path)])
    report = Report(net, x, y, run=recorder, train=(x, y))
    assert charts <= report.charts.keys()
    assert "Training time" in text_of(report, tmp_path)


def test_a_chart_saves_with_names_as_text(tmp_path):
    data = hostile_table(tmp_path / "table.csv")
    report = Report(recorded(tmp_path, data=data, validation=0.2), data, run=tmp_path, title=HOSTILE[0])
    for name in ("score", "confusion", "importance", "0.weights"):
        report.chart(name).save(tmp_path / f"{name}.svg")
    assert set(HOSTILE[1:]) <= set(ElementTree.parse(tmp_path / "confusion.svg").getroot().itertext())
    assert "<img" not in text_of(report, tmp_path)
    assert report._repr_html_().count("<") == 2


def test_mistakes_are_explained(report, tmp_path):
    with pytest.raises(lm.SpecError, match="Did you mean 'confusion'"):
        report.chart("confusions")
    with pytest.raises(lm.SpecError, match=".html"):
        report.save(tmp_path / "model.lamella")
    for other in (small(units=3), small(seed=1)):
        recorded(tmp_path, other, validation=0.2)
        with pytest.raises(lm.SpecError, match="another network"):
            Report(report.network, TEST, run=tmp_path)
    with pytest.raises(lm.DataError, match="no targets"):
        Report(report.network, TEST.x)
    with pytest.raises(lm.SpecError, match="not History"):
        Report(report.network, TEST, run=small().fit(TEST))
    with pytest.raises(lm.DataError, match="not of this test data"):
        Report(report.network, TEST, evaluation=report.network.evaluate(TEST[:50]))
