import contextlib
import http.client
import io
import json
import shutil
import sqlite3
import urllib.request
from http.cookiejar import CookieJar
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
from PIL import Image
from runs import HOSTILE, blobs

import lamella as lm
from lamella.board import Board, app
from lamella.board.folder import Folder
from lamella.cli import main
from lamella.tuning import tune
from lamella.workflows.serving import listening

JSON = {"Content-Type": "application/json"}
ROW = {HOSTILE[0]: 3.125, "depth": None, "sort": "constructor"}


def ask(board, path, body=None, headers=(), method=None):
    connection = http.client.HTTPConnection(urlsplit(board.url).netloc)
    connection.request(method or ("GET" if body is None else "POST"), path, body, dict(headers))
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    return response.status, json.loads(text) if response.getheader(
        "content-type"
    ) == "application/json" else text


def predict(board, model, question):
    body, headers = (question, {}) if isinstance(question, bytes) else (json.dumps(question), JSON)
    return ask(board, f"/api/predict?model={model}.lamella", body, headers)


def test_the_folder_is_listed(board):
    assert ask(board, "/api/models")[1] == {"models": ["arrays.lamella", "digits.lamella", "rows.lamella"]}
    assert "2 runs, 1 search and 3 models." in ask(board, "/")[1]
    described = ask(board, "/api/model?model=rows.lamella")[1]
    assert [column["name"] for column in described["columns"]] == list(ROW)


def test_arrays_get_the_answers_of_the_model(board, folder):
    net, x = lm.load(folder / "arrays.lamella"), blobs(5).x
    assert predict(board, "arrays", {"x": x.tolist()})[1] == {
        "predictions": net.predict(x).tolist(),
        "classes": [0, 1, 2],
        "probabilities": net.output(x).tolist(),
        "notices": [],
    }
    assert "same scale" in predict(board, "arrays", {"x": (x * 1e4).tolist()})[1]["notices"][0]


def test_rows_and_files_get_the_answers_of_the_model(board, folder):
    net = lm.load(folder / "rows.lamella")
    x = np.array([[3.125, np.nan, net.blueprint.inputs[0].schema.inputs[2].categories.index("constructor")]])
    shouted = {"id": 7, **{name.upper(): cell for name, cell in ROW.items()}}
    assert predict(board, "rows", {"rows": [ROW, shouted]})[1]["probabilities"] == net.output(x).tolist() * 2
    reply = predict(board, "rows", (folder / "table.csv").read_bytes())[1]
    assert reply["predictions"] == net.predict(folder / "table.csv").tolist()


def test_a_picture_is_read_whatever_its_format(board, folder):
    x, file = lm.datasets.digits()[1].x[:1], io.BytesIO()
    Image.fromarray(x[0, ..., 0]).save(file, "BMP")
    expected = lm.load(folder / "digits.lamella").output(x)
    assert predict(board, "digits", file.getvalue())[1]["probabilities"] == expected.tolist()


@pytest.mark.parametrize(
    ("model", "question", "message"),
    [
        ("rows", {"rows": [{"depth": 1}]}, "Row 0 lacks"),
        ("rows", {"rows": [ROW | {"depth": "deep"}]}, "'deep'"),
        ("rows", {"rows": [ROW | {"depth": [1]}]}, "'depth' holds lists"),
        ("rows", {"rows": []}, "from 1 to 10,000"),
        ("rows", {"row": [ROW]}, "unknown field"),
        ("rows", {}, "Send {"),
        ("rows", b"", "the upload"),
        ("arrays", {"x": [[1, 2]]}, "expects examples of shape (4,)"),
        ("arrays", {"x": [["a", "b", "c", "d"]]}, "got `str`"),
        ("arrays", {"x": [[1, 2, None, 4]]}, "row 0"),
        ("arrays", {"x": [[0] * 4] * 10_001}, "at most 10,000"),
        ("arrays", {"rows": [ROW]}, "does not take single rows"),
        ("arrays", b"1,2,3,4", "application/json"),
        ("digits", b"no picture", "the upload is not a picture"),
    ],
)
def test_a_bad_question_is_explained(board, model, question, message):
    status, reply = predict(board, model, question)
    assert status == 400
    assert message in reply["error"]


def test_an_autoencoder_and_several_inputs(folder, tmp_path):
    x = blobs(40).x
    coder = lm.Network([lm.Dense(2), lm.Output(loss="mse")])
    coder.fit(x, x)
    coder.save(tmp_path / "coder.lamella")
    pair = lm.Network(
        [lm.Input(name="a"), lm.Input(name="b"), lm.Add(inputs=("a", "b")), lm.Output(loss="mse")]
    )
    pair.fit([x, x], x[:, 0])
    pair.save(tmp_path / "pair.lamella")
    with Board(tmp_path, port=0) as board:
        errors = predict(board, "coder", {"x": x.tolist()})[1]["predictions"]
        np.testing.assert_allclose(errors, ((coder.output(x) - x) ** 2).mean(axis=1), rtol=1e-5)
        reply = predict(board, "pair", {"x": {"a": x.tolist(), "b": x.tolist()}})[1]
        assert reply == {"predictions": pair.predict([x, x]).tolist(), "notices": []}
        assert "must be an object" in predict(board, "pair", {"x": [x.tolist()] * 2})[1]["error"]
        assert "got `str`" in predict(board, "pair", {"x": [str(folder / "table.csv")] * 2})[1]["error"]


def test_a_large_upload_is_refused(board, folder, monkeypatch):
    path = "/api/predict?model=digits.lamella"
    assert ask(board, path, b"", {"Content-Length": str(1 << 30)})[0] == 413
    monkeypatch.setattr(app, "MAX_UPLOAD", 100)
    with Board(folder, port=0) as strict:
        chunked = b"65\r\n" + b"x" * 101 + b"\r\n0\r\n\r\n"
        assert ask(strict, path, chunked, {"Transfer-Encoding": "chunked"})[0] == 413


def test_a_board_that_others_could_reach_makes_up_a_token(folder, monkeypatch):
    monkeypatch.setattr(listening, "is_loopback", lambda host: False)
    with Board(folder, port=0) as board:
        assert board.link == f"{board.url}?token={board.token}" and len(board.token) == 32
        for path in ("/", "/api/models", "/static/try.js", "/run?name=runs/plain", "/?token=wrong"):
            assert ask(board, path)[0] == 401
        assert ask(board, "/api/models", headers={"Authorization": f"Bearer {board.token}"})[0] == 200
        browser = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(jar := CookieJar())
        )
        with browser.open(f"{board.url}model?token={board.token}&name=rows.lamella") as page:
            assert page.url == f"{board.url}model?name=rows.lamella"
        cookie = {"Cookie": "; ".join(f"{each.name}={each.value}" for each in jar)}
        assert ask(board, "/api/models", headers=cookie)[0] == 200
        assert ask(board, "/api/models", headers=cookie | {"Origin": "http://localhost:1"})[0] == 403


def test_many_models_stay_open(folder, tmp_path):
    for number in range(6):
        shutil.copy(folder / "arrays.lamella", tmp_path / f"{number}.lamella")
    models = Folder(tmp_path).models
    first, second = ([models.get(path) for path in sorted(tmp_path.iterdir())] for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "LOCALHOST:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "192.0.2.1"}, 403),
        ({"Host": "[oops"}, 403),
        ({"Origin": "http://site.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_sites_are_refused(board, headers, status):
    assert ask(board, "/api/models", headers=headers)[0] == status


def test_nothing_outside_the_folder_is_served(folder, tmp_path):
    (tmp_path / "link.lamella").symlink_to(folder / "arrays.lamella")
    (tmp_path / "linked").symlink_to(folder / "runs" / "plain")
    (tmp_path / "notes.txt").write_text("private")
    (tmp_path / "broken.lamella").write_text("private")
    outside = folder.parent / "outside.lamella"
    names = [
        str(outside),
        f"../{outside.relative_to(tmp_path.parent)}",
        "link.lamella",
        "linked",
        "notes.txt",
        "\0",
    ]
    with Board(tmp_path, port=0, allow_hosts=["board.example"]) as board:
        assert board.url.startswith("http://127.0.0.1:")
        assert ask(board, "/api/models", headers={"Host": "board.example"})[1] == {
            "models": ["broken.lamella"]
        }
        for route in ("/model?name=", "/run?name=", "/search?name=", "/api/model?model=", "/static/", "/"):
            assert [ask(board, route + quote(name))[0] for name in names] == [404] * len(names)
        assert ask(board, "/model?name=broken.lamella")[0] == 400


def test_a_search_is_ranked_and_left_as_it_was(board, folder):
    before = (folder / "search.db").read_bytes()
    assert (
        "The best of 4 trials is number 1, whose score is 0.875." in ask(board, "/search?name=search.db")[1]
    )
    assert (folder / "search.db").read_bytes() == before


def test_the_trials_of_a_real_search_are_shown(tmp_path):
    layers = [{"type": "dense", "units": 4}, {"type": "output"}]
    spec = {"layers": layers, "updater": {"type": "sgd", "lr": {"range": [0.01, 0.1]}}}
    best = tune(blobs(), spec, trials=2, study=tmp_path / "study.db", threads=1).trials[0]
    with Board(tmp_path, port=0) as board:
        page = ask(board, "/search?name=study.db")[1]
    assert f"The best of 2 trials is number {best.number}, whose validation log loss is" in page


def test_a_busy_port_and_a_missing_folder_are_explained(board, folder, capsys):
    port = urlsplit(board.url).port
    assert main(["board", str(folder), "--port", str(port)]) == 2
    assert f"Port {port} is busy" in capsys.readouterr().err
    assert main(["board", str(folder / "absent")]) == 2
    assert "is not a folder" in capsys.readouterr().err


def test_a_search_that_was_killed_within_a_write_is_still_shown(folder, tmp_path):
    with contextlib.closing(
        sqlite3.connect(shutil.copy(folder / "search.db", tmp_path / "open.bin"))
    ) as database:
        database.executescript(
            "PRAGMA cache_size = 1; BEGIN; DELETE FROM trial_values; CREATE TABLE t AS SELECT zeroblob(999999);"
        )
        for suffix in ("", "-journal"):
            shutil.copy(tmp_path / f"open.bin{suffix}", tmp_path / f"killed.db{suffix}")
    before = (tmp_path / "killed.db").read_bytes()
    with Board(tmp_path, port=0) as board:
        assert "whose score is 0.875" in ask(board, "/search?name=killed.db")[1]
    assert (tmp_path / "killed.db").read_bytes() == before


def test_a_run_is_removed_only_from_the_board_s_own_page_and_folder(folder, tmp_path):
    for name in ("served/run", "outside"):
        shutil.copytree(folder / "runs" / "plain", tmp_path / name)
    (tmp_path / "served" / "link").symlink_to(tmp_path / "outside", target_is_directory=True)

    def remove(board, name, **headers):
        return ask(board, f"/api/run?name={quote(name)}", headers=headers, method="DELETE")[0]

    with Board(tmp_path / "served", port=0, allow_hosts=["board.example"]) as shared:
        assert remove(shared, "run") == 403 and "data-removes" not in ask(shared, "/")[1]
    with Board(tmp_path / "served", port=0) as board:
        assert {
            remove(board, name) for name in ("../outside", str(tmp_path / "outside"), "link", "", "\0")
        } == {404}
        assert (
            remove(board, "run", Origin="http://site.example")
            == remove(board, "run", Host="site.example")
            == 403
        )
        assert len(list(tmp_path.glob("outside/*"))) == len(list(tmp_path.glob("served/run/*"))) == 3
        assert remove(board, "run") == 200 and not (tmp_path / "served" / "run").exists()


STEPS = [np.eye(2)[[0, 0, 1]], np.eye(2)[[1, 0]]] * 8
HEADS = [
    lm.Input(name="a"),
    lm.Output(name="kind", inputs="a"),
    lm.Output(loss="mse", name="size", inputs="a"),
]


@pytest.mark.parametrize(
    ("layers", "x", "y", "shown"),
    [
        (
            [lm.GRU(8, sequences=True), lm.Output()],
            STEPS,
            [own.argmax(1) for own in STEPS],
            ">0 to 1</th><td>0<",
        ),
        (
            [lm.GRU(8, sequences=True), lm.Output(loss="mse")],
            STEPS,
            [own[:, 0] for own in STEPS],
            "step by step",
        ),
        ([lm.GRU(8), lm.Output()], STEPS, ["a", "b"] * 8, "<output>a</output>"),
        ([lm.Output(loss="mse")], blobs(16).x, np.ones((16, 30)) * blobs(16).x[:, :1], "30 values"),
        ([lm.Dense(2), lm.Output(loss="mse")], blobs(16).x, blobs(16).x, "has no threshold"),
        (HEADS, blobs(16).x, {"kind": blobs(16).y, "size": blobs(16).x[:, 0]}, "<output>kind: 0; size: "),
    ],
)
def test_any_network_of_arrays_gets_an_answer_in_words(tmp_path, layers, x, y, shown):
    (net := lm.Network(layers, updater=lm.Adam(0.1), threads=1)).fit(x, y, epochs=30)
    net.save(tmp_path / "m.lamella")
    with Board(tmp_path, port=0) as board:
        question = json.dumps({"x": [x[0].tolist()]})
        status, answer = ask(
            board, "/answer?model=m.lamella&explain=true&example=9&output=99", question, JSON
        )
    assert status == 200 and shown in answer


def test_a_parameter_that_would_change_nothing_is_refused(board):
    status, reply = ask(
        board, "/api/predict?model=rows.lamella&intervall=0.9", json.dumps({"rows": [ROW]}), JSON
    )
    assert status == 400 and "Did you mean 'interval'" in reply["error"]


@pytest.mark.parametrize(("holdout", "count"), [("0", 1), ("0.2", 0)])
def test_a_score_on_the_training_rows_is_not_listed_as_a_test(tmp_path, holdout, count):
    flags = ["--epochs", "1", "--threads", "1", "--holdout", holdout, "--out", str(tmp_path / "iris.lamella")]
    assert main(["train", "iris", *flags]) == 0
    with Board(tmp_path, port=0) as board:
        assert ask(board, "/?show=")[1].count("% on training inputs") == count
