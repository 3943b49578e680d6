"""`lamella serve` beside FastAPI with LightGBM, on one table: requests a second, and the 99th percentile.

Each server has one core and the clients another. Usage: python -m bench.serving TABLE TARGET
"""

import argparse
import contextlib
import json
import os
import pickle
import re
import select
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import lamella as lm
from bench import markdown

# The peer at its best: uvloop and httptools, no log, no thread pool, no data frame, and a response that is made
# directly. The request is checked by pydantic, which is what FastAPI is chosen for.
PEER = """
import json, pickle, socket, sys
import numpy as np, uvicorn
from fastapi import FastAPI, Response
from pydantic import BaseModel

booster, codes, classes = pickle.load(open(sys.argv[1], "rb"))
app = FastAPI()

class Question(BaseModel):
    rows: list[dict[str, float | str | None]]

@app.post("/predict")
async def predict(question: Question):
    x = [[known.get(row[name]) if known else row[name] for name, known in codes] for row in question.rows]
    yes = booster.predict(np.array(x, float), num_threads=1).tolist()
    reply = {"predictions": [classes[p > 0.5] for p in yes], "probabilities": [[1 - p, p] for p in yes]}
    return Response(json.dumps(reply), media_type="application/json")

listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
config = uvicorn.Config(app, loop="uvloop", http="httptools", log_level="error", access_log=False, proxy_headers=False)
uvicorn.Server(config).run([listener])
"""


def trained(table, target, folder):
    """Both models at their defaults, and the table's rows as they are sent."""
    schema = lm.workflows.train(table, target=target, out=folder / "model.lamella").train.schema
    frame = pd.read_csv(table, na_values=[" "])
    x = frame[[column.name for column in schema.inputs]]
    words = [name for name in x if not pd.api.types.is_numeric_dtype(x[name])]
    codes = {name: {word: at for at, word in enumerate(x[name].dropna().unique())} for name in words}
    coded = x.assign(**{name: x[name].map(codes[name]) for name in words}).to_numpy(float)
    classes, y = np.unique(frame[target], return_inverse=True)
    data = lightgbm.Dataset(coded, y, categorical_feature=[x.columns.get_loc(name) for name in words])
    booster = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, data)
    known = [(name, codes.get(name)) for name in x]
    (folder / "peer.pickle").write_bytes(pickle.dumps((booster, known, classes.tolist())))
    (folder / "rows.json").write_text(x.to_json(orient="records"))


@contextlib.contextmanager
def started(command, core):
    with subprocess.Popen(
        ["taskset", "-c", str(core), *command], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield int(re.search(r":(\d+)/", server.stdout.readline())[1])
        finally:
            server.terminate()


def request(rows):
    body = json.dumps({"rows": rows}).encode()
    head = "POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n"
    return head.format(len(body)).encode() + body


def load(port, requests, clients, seconds):
    """Each client sends its next request when it has its answer. Gives each request's seconds."""
    poll, states, times = select.epoll(), {}, []
    with contextlib.ExitStack() as stack:
        for number in range(clients):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            poll.register(connection, select.EPOLLIN)
            states[connection.fileno()] = connection, time.perf_counter(), b""
            connection.sendall(requests[number % len(requests)])
        end, waiting = time.perf_counter() + seconds, clients
        while waiting:
            ready = poll.poll(10)
            assert ready, "no answer"
            for descriptor, _ in ready:
                connection, began, reply = states[descriptor]
                reply += connection.recv(1 << 20)
                if reply.endswith(b"}"):
                    assert reply.startswith(b"HTTP/1.1 200"), reply
                    times.append((now := time.perf_counter()) - began)
                    began, reply = now, b""
                    if now < end:
                        connection.sendall(requests[len(times) % len(requests)])
                    else:
                        waiting -= 1
                states[descriptor] = connection, began, reply
    return times


def race(ports, requests, clients, seconds, rounds):
    found = [[] for _ in ports]
    for port in ports:
        load(port, requests, clients, 0.2)
    for _ in range(rounds):
        for own, port in zip(found, ports, strict=True):
            began, times = time.perf_counter(), load(port, requests, clients, seconds)
            own.append((len(times) / (time.perf_counter() - began), np.quantile(times, 0.99)))
    return [[statistics.median(each) for each in zip(*own, strict=True)] for own in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("target", help="a column of two classes")
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    server_core, client_core = sorted(os.sched_getaffinity(0))[-2:]
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        trained(options.table, options.target, folder := Path(name))
        rows, lines = json.loads((folder / "rows.json").read_text()), []
        commands = [
            [sys.executable, "-m", "lamella", "serve", folder / "model.lamella", "--port", "0"],
            [sys.executable, "-c", PEER, folder / "peer.pickle"],
        ]
        ports = [stack.enter_context(started(command, server_core)) for command in commands]
        os.sched_setaffinity(0, {client_core})
        for size, clients in [(1, 1), (1, 32), (20, 1), (500, 1)]:
            requests = [request(rows[at : at + size]) for at in range(0, len(rows) - size + 1, size)]
            ours, theirs = race(ports, requests, clients, options.seconds, options.rounds)
            rates = [f"{ours[0]:,.0f}", f"{theirs[0]:,.0f}", markdown.ratio(ours[0] / theirs[0])]
            lines.append([size, clients, *rates, markdown.duration(ours[1]), markdown.duration(theirs[1])])
    header = ["Rows", "Clients", "Requests a second", "Peer's", "Ratio", "99th percentile", "Peer's"]
    print(markdown.table(header, lines))


if __name__ == "__main__":
    main()
