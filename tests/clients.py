"""Asking a server that a test has started."""

import contextlib
import http.client
import json
import re
import subprocess
import sys
from urllib.parse import urlsplit


def connect(url):
    return contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60))


def send(connection, path, body=None, headers=()):
    """The status and the reply. A dict goes as JSON, with the type that `curl -d` gives it."""
    if isinstance(body, dict):
        body, headers = (
            json.dumps(body),
            {"Content-Type": "application/x-www-form-urlencoded", **dict(headers)},
        )
    connection.request("GET" if body is None else "POST", path, body, dict(headers))
    response = connection.getresponse()
    text = response.read().decode()
    return response.status, json.loads(text) if "json" in response.getheader("content-type") else text


def ask(server, path, body=None, headers=()):
    with connect(server.url) as connection:
        return send(connection, path, body, headers)


def form(*files, **fields):
    """The body and headers that `curl -F` sends for (name, bytes) pairs."""
    parts = [(f'name="file"; filename="{name}"', content) for name, content in files]
    parts += [(f'name="{name}"', value.encode()) for name, value in fields.items()]
    body = b"".join(
        f"--edge\r\nContent-Disposition: form-data; {said}\r\n\r\n".encode() + content + b"\r\n"
        for said, content in parts
    )
    return body + b"--edge--\r\n", {"Content-Type": "multipart/form-data; boundary=edge"}


@contextlib.contextmanager
def serving(*arguments):
    """`lamella serve` in a process of its own, which is given a `url`."""
    command = [sys.executable, "-m", "lamella", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url = re.search(r"http://\S+", process.stdout.readline())[0]
            yield process
        finally:
            process.kill()
