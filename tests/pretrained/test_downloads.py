"""The Hub's own client against a server on this machine."""

import hashlib
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from pretrained_models import encoder_folder


@pytest.fixture
def hub(online):
    """Gives `encode()`, which runs the command on team/bert; the statuses of missing files; and the server."""
    folder, missing = encoder_folder(Path("served")).resolve(), {"status": 404, "code": "EntryNotFound"}
    Path("texts.txt").write_text("a good film\n")

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = folder / self.path.removeprefix("/team/bert/resolve/main/")
            contents = path.read_bytes() if path.is_relative_to(folder) and path.is_file() else b""
            self.send_response(200 if contents else missing["status"])
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(contents).hexdigest())
            self.send_header("Content-Length", str(len(contents)))
            self.send_header("X-Error-Code", "" if contents else missing["code"])
            self.end_headers()
            return contents

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    settings = {name: value for name, value in online.items() if not name.startswith("HF_")}
    settings |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(Path("home").resolve()),
    }

    def encode():
        command = [sys.executable, "-m", "lamella", "encode", "team/bert", "texts.txt"]
        return subprocess.run(
            command, env=settings | {"NO_PROXY": "127.0.0.1"}, capture_output=True, text=True, timeout=60
        )

    yield encode, missing, server
    server.shutdown()
    server.server_close()


def test_a_model_is_downloaded_once_and_then_needs_no_server(hub):
    encode, _, server = hub
    first = encode()
    assert first.stdout.startswith("unit 0,"), first.stderr
    server.shutdown()
    server.server_close()
    assert encode().stdout == first.stdout


def test_a_mirrors_plain_404_is_a_missing_file_and_a_refusal_is_not(hub):
    encode, missing, _ = hub
    missing.update(status=403, code="")
    assert "Cannot download team/bert" in encode().stderr
    missing.update(status=404)
    assert encode().stdout.startswith("unit 0,")


def test_a_server_that_is_down_is_not_tried_again_and_again(hub):
    encode, _, server = hub
    server.shutdown()
    server.server_close()
    said = encode().stderr
    assert "Cannot download team/bert" in said
    assert "Retrying" not in said
