import functools
import http.server
import threading

import numpy as np
import pandas as pd
import pytest

from lamella.data import chunks
from lamella.data.sources import csv
from lamella.data.tables import table


@pytest.fixture(autouse=True)
def larger_than_a_chunk(monkeypatch):
    """Otherwise streams as small as these would be loaded whole."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 4000)


@pytest.fixture
def small_blocks(monkeypatch):
    """The text of `frame` is then read in several parts, and its columns are judged from the first few."""
    monkeypatch.setattr(csv, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(csv, "_BYTES_FOR_A_COLUMN", 1)
    monkeypatch.setattr(table, "SAMPLE_CELLS", 1)


@pytest.fixture
def frame():
    """A category and a class occur in one row alone, near the end."""
    random = np.random.default_rng(0)
    a, b = random.normal(5, 3, (2, 1000)).round(3)
    frame = pd.DataFrame({"a": a, "b": b, "town": random.choice(["Ayr", "Bath"], 1000)})
    frame["label"] = np.where(a > b, "up", "down")
    frame.loc[990, ["town", "label"]] = ["Crewe", "rare"]
    frame.loc[700, "b"] = np.nan
    return frame


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The URL of the test's folder, on loopback."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
