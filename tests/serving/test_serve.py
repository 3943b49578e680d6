import gzip
import io
import json
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from clients import ask, connect, form, send, serving
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import lamella as lm
from lamella.cli import main
from lamella.workflows import Server
from lamella.workflows.serving import desk, listening
from lamella.workflows.serving.served import Served

ROW = {"water": 9, "light": 8.5, "soil": "loam", "owner": "Owner 3"}
ONE = {"rows": [ROW]}


@pytest.fixture(scope="module")
def server(plants):
    with Server(plants / "thrives.lamella", port=0, max_rows=1200, max_megabytes=1) as server:
        yield server


def until(condition):
    end = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


@pytest.mark.parametrize("count", [1, 3, 40, 1200])
def test_rows_get_the_answers_of_the_command_however_many(server, plants, count):
    frame = pd.concat([pd.read_csv(plants / "plants.csv")] * 3)[:count]
    expected = lm.workflows.predict(lm.load(plants / "thrives.lamella"), frame)
    assert ask(server, "/predict", {"rows": frame.to_dict("records")})[1] == {
        "predictions": expected["prediction"].tolist(),
        "classes": ["no", "yes"],
        "probabilities": np.stack([expected["p(no)"], expected["p(yes)"]], 1).tolist(),
        "notices": [],
    }


def test_files_are_taken_as_curl_sends_them(server, plants):
    table = (plants / "plants.csv").read_bytes()
    expected = lm.load(plants / "thrives.lamella").predict(plants / "plants.csv").tolist()
    lines = pd.read_csv(plants / "plants.csv").to_json(orient="records", lines=True).encode()
    for sent in [
        (table,),
        (lines,),
        form(("plants.csv", table)),
        form(("../p.csv.gz", gzip.compress(table))),
    ]:
        assert ask(server, "/predict", *sent)[1]["predictions"] == expected
    assert (
        ask(server, "/predict", *form(("a.csv", table), ("b.csv", table)))[1]["predictions"] == expected * 2
    )


def test_pictures_are_named_beside_their_answers():
    train, test = lm.datasets.digits()
    net, files = lm.Network([lm.Output()], threads=1), []
    net.fit(train[:500])
    for number, pixels in enumerate(test.x[:2]):
        Image.fromarray(pixels[..., 0]).save(file := io.BytesIO(), "PNG")
        files.append((f"{9 - number}.png", file.getvalue()))
    with Server(net, port=0) as server:
        reply = ask(server, "/predict", *form(*files))[1]
        assert (
            "image/*"
            in ask(server, "/openapi.json")[1]["paths"]["/predict"]["post"]["requestBody"]["content"]
        )
    assert reply["probabilities"] == net.output(test.x[:2]).tolist()
    assert reply["examples"] == {"file": ["9.png", "8.png"]}


def test_a_series_is_forecast_from_rows():
    days = pd.DataFrame(
        {"day": pd.date_range("2024-01-01", periods=60).astype(str), "sold": np.arange(60.0) % 7}
    )
    net = lm.workflows.train(days, target="sold", window=7, epochs=1, threads=1).network
    with Server(net, port=0) as server:
        reply = ask(server, "/predict?latest", {"rows": days.to_dict("records")})[1]
    assert reply["examples"] == {"day": ["2024-03-01"]}
    expected = lm.workflows.predict(net, days, latest=True)["prediction"]
    np.testing.assert_allclose(np.ravel(reply["predictions"]), expected, atol=1e-4)


def test_a_model_of_a_frame_takes_rows_by_name():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    (net := lm.Network([lm.Output(loss="mse")], threads=1)).fit(x, x["a"])
    with Server(net, port=0) as server:
        reply = ask(server, "/predict", {"rows": [{"b": 1, "a": 0.5}]})[1]
    assert reply["predictions"] == net.predict(np.array([[0.5, 1]])).tolist()


def test_each_request_has_its_own_notices(server):
    def notices(number):
        return ask(server, "/predict", {"rows": [ROW | {"soil": f"peat{number}"}]})[1]["notices"]

    with ThreadPoolExecutor(4) as pool:
        for number, (notice,) in enumerate(pool.map(notices, range(12))):
            assert f"'peat{number}'" in notice
    assert "Check its unit" in ask(server, "/predict", {"rows": [ROW | {"water": 9000}]})[1]["notices"][0]


@pytest.mark.parametrize(
    ("path", "sent", "status", "message"),
    [
        ("/predict", ({"rows": [ROW, {"water": 1}]},), 400, "Row 1 lacks"),
        ("/predict", ({"rows": [ROW, ROW | {"water": {}}]},), 400, "Row 1 lacks 'water'"),
        ("/predict", ({"rows": [ROW, 7]},), 400, "in row 1"),
        ("/predict", ({"rows": [ROW] * 1201},), 400, "from 1 to 1,200"),
        ("/predict", ({"rows": [ROW | {"water": float("nan")}]},), 400, "give null"),
        ("/predict", (b'{"rows": [{',), 400, "cannot be read"),
        ("/predict", (b'{"rows": [{"water": "\xff"}]}',), 400, "cannot be read"),
        ("/predict", (b"water,light,soil,owner\n" + b"1,2,clay,Owner 3\n" * 1201,), 400, "at most 1,200"),
        ("/predict", (b"", {"Content-Length": str(1 << 21)}), 413, "at most 1 MB"),
        ("/predict", form(rows="1"), 400, "file=@NAME"),
        ("/predict", (form(("a.csv", b"a,b"))[0][:-12], form()[1]), 400, "no whole file"),
        ("/predict", (b"x", {"Content-Type": "multipart/form-data"}), 400, "form cannot be read"),
        ("/predict?explian=1", (ONE,), 400, "Did you mean 'explain'"),
        ("/predict?explain=perhaps", (ONE,), 400, "true or false"),
        ("/predict", (), 405, "POST"),
        ("/models/thrive/predict", (ONE,), 404, "Did you mean 'thrives'"),
        ("/run", (), 404, "Not Found"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_explained(server, path, sent, status, message):
    found, reply = ask(server, path, *sent)
    assert found == status and message in reply["error"]


def test_several_models_are_told_apart_and_counted(plants):
    with Server(plants / "thrives.lamella", {"no": plants / "wilts.lamella"}, port=0) as server:
        assert ask(server, "/models/thrives/predict", {"rows": [ROW] * 3})[1]["predictions"] == ["yes"] * 3
        assert ask(server, "/predict?model=no", ONE)[1]["predictions"] == ["no"]
        assert "several models" in ask(server, "/predict", ONE)[1]["error"]
        assert "/models/no/predict" in ask(server, "/openapi.json")[1]["paths"]
        families = text_string_to_metric_families(ask(server, "/metrics")[1])
    found = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert (
        found["lamella_requests_total", "thrives", "200"] == found["lamella_requests_total", "", "400"] == 1
    )
    assert found["lamella_examples_total", "thrives"] == 3
    assert found["lamella_request_seconds_count", "no"] == 1
    with pytest.raises(lm.SpecError, match="NAME=FILE"):
        Server(plants / "wilts.lamella", plants / "wilts.lamella")


def test_the_description_has_the_inputs_and_no_one_s_name(server):
    described = ask(server, "/openapi.json")[1]
    question = described["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    row = question["properties"]["rows"]["items"]
    assert row["required"] == list(ROW) and row["properties"]["water"]["type"] == ["number", "null"]
    assert row["properties"]["soil"]["anyOf"][0]["enum"] == ["clay", "loam", "sand"]
    assert "Owner" not in json.dumps(described)


def test_a_token_is_needed_beyond_this_machine(plants, capsys, monkeypatch):
    monkeypatch.setattr(listening, "_listen", lambda *_: pytest.fail("It listened."))
    assert main(["serve", str(plants / "thrives.lamella"), "--host", "0.0.0.0"]) == 2
    assert "LAMELLA_TOKEN" in capsys.readouterr().err
    with pytest.raises(lm.SpecError, match="A token is"):
        Server(plants / "thrives.lamella", host="0.0.0.0", token="")


def test_a_token_guards_all_but_the_bare_health(plants, monkeypatch):
    monkeypatch.setenv("LAMELLA_TOKEN", "open-sesame")
    right = {"Authorization": "Bearer open-sesame", "Host": "models.example"}
    with Server(plants / "thrives.lamella", port=0) as server:
        for sent in [("/predict", ONE), ("/metrics", None), ("/openapi.json", None), ("/", None)]:
            assert ask(server, *sent)[0] == ask(server, *sent, {"Authorization": "Bearer open"})[0] == 401
            assert ask(server, *sent, right)[0] == 200
        assert ask(server, "/health") == (200, {"status": "ok"})
        assert ask(server, "/health", None, right)[1]["models"]["thrives"]["stale"] is False


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "models.example"}, 403),
        ({"Host": "models.example", "X-Forwarded-For": "192.0.2.1"}, 200),
        ({"Host": "models.example", "X-Forwarded-For": "192.0.2.1", "Origin": "http://models.example"}, 403),
        ({"Origin": "https://models.example"}, 403),
        ({"Origin": "https://models.example", "X-Forwarded-Host": "models.example"}, 200),
    ],
)
def test_a_proxy_passes_and_another_site_s_page_does_not(server, headers, status):
    assert ask(server, "/predict", ONE, headers)[0] == status


def test_replies_are_not_delayed(server):
    assert server._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_replaced_model_is_taken_up_and_a_damaged_one_is_not(plants, tmp_path):
    path, new = tmp_path / "model.lamella", (plants / "wilts.lamella").read_bytes()
    shutil.copy(plants / "thrives.lamella", path)
    flipped = bytearray(new)
    flipped[new.index(b"weights.safetensors") + 1000] ^= 1
    with Server(path, port=0) as server, connect(server.url) as connection:
        (watched,) = server._models.values()
        for damage in [new[: len(new) // 2], b"", flipped, None]:
            path.unlink() if damage is None else path.write_bytes(damage)
            watched.refresh()
            assert send(connection, "/predict", ONE)[1]["predictions"] == ["yes"]
            assert send(connection, "/health")[1]["models"]["model"]["stale"]
        path.write_bytes(new)
        until(lambda: send(connection, "/predict", ONE)[1]["predictions"] == ["no"])
        assert not send(connection, "/health")[1]["models"]["model"]["stale"]


def test_large_requests_hold_up_no_small_one(plants, monkeypatch):
    answer, begun, may_end = Served.answer, threading.Semaphore(0), threading.Event()

    def slowly(self, question, max_rows):
        if len(question.rows) > 1:
            begun.release()
            assert may_end.wait(30)
        return answer(self, question, max_rows)

    monkeypatch.setattr(Served, "answer", slowly)
    with Server(plants / "thrives.lamella", port=0) as server, ThreadPoolExecutor(6) as pool:
        large = [pool.submit(ask, server, "/predict", {"rows": [ROW] * 1500}) for _ in range(6)]
        assert begun.acquire(timeout=30) and begun.acquire(timeout=30)
        for row in (ROW, ROW | {"soil": "peat"}):
            assert ask(server, "/predict", {"rows": [row]})[0] == 200
        may_end.set()
        assert [each.result()[0] for each in large] == [200] * 6


def test_an_upload_that_stalls_is_given_up(server, monkeypatch):
    monkeypatch.setattr(desk, "_SECONDS_OF_SILENCE", 0.05)
    assert ask(server, "/predict", b"water,", {"Content-Length": "100000"})[0] == 408


def test_too_many_large_requests_are_told_to_wait(server, monkeypatch):
    monkeypatch.setattr(desk, "_LARGEST_BODIES_HELD", 0.1)
    assert ask(server, "/predict", b"", {"Content-Length": "200000"})[0] == 503
    assert ask(server, "/predict", ONE)[0] == 200


def test_sigterm_finishes_what_is_in_flight(plants):
    body = json.dumps(ONE).encode()
    head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
    with serving(plants / "thrives.lamella") as server:
        address = ("127.0.0.1", urlsplit(server.url).port)
        with socket.create_connection(address, 30) as begun, connect(server.url) as idle:
            assert send(idle, "/health")[0] == 200
            begun.sendall(head.encode())
            assert b"100 Continue" in begun.recv(100)
            server.send_signal(signal.SIGTERM)
            assert idle.sock.recv(1) == b""
            begun.sendall(body)
            assert b'"predictions":["yes"]' in begun.makefile("rb").read()
        assert server.wait(30) == 0
