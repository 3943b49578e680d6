import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from clients import ask, connect, form, send, serving
from prometheus_client.parser import text_string_to_metric_families

ROW = {"water": 9, "light": 8.5, "soil": "loam", "owner": "Owner 3"}


def resident(server):
    families = text_string_to_metric_families(ask(server, "/metrics")[1])
    return next(each.samples[0].value for each in families if each.name == "process_resident_memory_bytes")


@pytest.mark.slow
def test_memory_stays_flat_under_load_while_the_model_is_replaced(plants, tmp_path):
    path, table = tmp_path / "model.lamella", (plants / "plants.csv").read_bytes()
    versions = [(plants / f"{name}.lamella").read_bytes() for name in ("thrives", "wilts")]
    path.write_bytes(versions[0])

    def client(number):
        with connect(server.url) as connection:
            for turn in range(1000):
                assert send(connection, "/predict", {"rows": [ROW] * (1 + turn % 5)})[0] == 200
                if turn % 50 == 0:
                    odd = {"rows": [ROW | {"soil": f"soil {number} {turn}"}]}
                    assert send(connection, "/predict", odd)[1]["notices"]
                    assert send(connection, "/predict?explain", {"rows": [ROW]})[0] == 200
                    assert len(ask(server, "/predict", *form(("p.csv", table)))[1]["predictions"]) == 400
                    assert ask(server, f"/models/{number}-{turn}/predict", odd)[0] == 404
                    assert ask(server, "/predict", b"{")[0] == 400

    with serving(path) as server, ThreadPoolExecutor(8) as pool:
        sizes = []
        for lap in range(10):
            clients = [pool.submit(client, 8 * lap + number) for number in range(8)]
            path.write_bytes(versions[0][:500])
            time.sleep(0.3)
            path.write_bytes(versions[lap % 2])
            for each in clients:
                each.result()
            sizes.append(resident(server))
        assert ask(server, "/health")[1]["models"]["model"]["loads"] > 5
    # Over 48,000 requests, so a leak of 200 bytes in each would show.
    assert min(sizes[-2:]) - max(sizes[2:4]) < 8e6, sizes
