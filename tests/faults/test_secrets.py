"""A URL's password and token reach its server, and nothing else."""

import base64
import http.server
import threading
import traceback
import zipfile
from pathlib import Path

import pytest

import lamella as lm
from lamella.cli import main
from lamella.errors import public_name

TABLE = "a,b,label\n" + "".join(f"{row % 7},{row % 5},{'yes' if row % 2 else 'no'}\n" for row in range(40))
PAGES = {"/t.csv": TABLE, "/export": TABLE, "/ragged.csv": TABLE + "1,2,3,4,5\n"}
LOGIN, QUERY = "me:hunter*2", "?sig=s3cr3t*a.b/c&until=9"


@pytest.fixture
def signed(tmp_path, monkeypatch):
    """Gives a page's URL on a server on loopback, which answers only to the password and the signature."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            known = self.headers["Authorization"] == f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
            self.page = PAGES.get(self.path.partition(QUERY)[0], "") if known and QUERY in self.path else ""
            self.send_response(200 if self.page else 403)
            self.send_header("Content-Length", len(self.page))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.page.encode())

        def log_message(self, *arguments):
            pass

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield lambda page: f"http://{LOGIN}@127.0.0.1:{server.server_port}/{page}{QUERY}"
        server.shutdown()


def is_clean(text):
    return "hunter" not in text and "s3cr3t" not in text


def test_nothing_that_a_command_says_or_writes_holds_them(signed, capsys):
    url, quick = signed("export"), ["--model", "mlp", "--epochs", "1", "--threads", "1", "--json"]
    assert main(["train", url, "--test", signed("t.csv"), *quick]) == 0
    assert main(["evaluate", "export.lamella", url, "--report", "again.html", "--json"]) == 0
    assert main(["predict", "export.lamella", url, signed("t.csv"), "--out", "answers.csv"]) == 0
    for line in (
        ["train", signed("absent.csv")],
        ["train", signed("ragged.csv")],
        ["train", f"simplecache::{url}"],
        ["train", "iris", "--spec", url],
        ["inspect", url],
        ["inspect", "export.lamella", url],
    ):
        assert main(line) == 2
    said = "".join(capsys.readouterr())
    assert "/ragged.csv, line 42" in said and is_clean(said)
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert {"export.report.html", "run.jsonl", "again.html"} <= {path.name for path in files}
    for path in files:
        assert is_clean(f"{path} {path.read_text('latin-1')}")
    with zipfile.ZipFile("export.lamella") as model:
        assert all(is_clean(model.read(name).decode("latin-1")) for name in model.namelist())


def test_nor_does_a_traceback(signed):
    with pytest.raises(lm.FileError, match="absent.csv") as caught:
        lm.read_table(signed("absent.csv"))
    assert is_clean("".join(traceback.format_exception(caught.value)))


def test_files_that_differ_only_in_their_query_stay_apart(signed):
    from lamella.data.sources.origin import locate

    names = {file.name for file in locate([f"{signed('export')}&id={number}" for number in (1, 2)]).files}
    assert len(names) == 2 and is_clean(str(names))


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://token@host/a.csv#key", "https://host/a.csv"),
        ("https://me@mail.org:p@ss@host:8/a.csv?t=x@y", "https://host:8/a.csv"),
        ("https://me:p/a?s#s@host/a.csv", "https://host/a.csv"),
        ("http://[::1]:80/pkg@2/a.csv?token", "http://[::1]:80/pkg@2/a.csv"),
        ("https://host:8/pkg@2/a.csv", "https://host:8/pkg@2/a.csv"),
        ("s3://key:a/b+c@bucket/part-?.csv", "s3://key:***@bucket/part-?.csv"),
        ("az://box/a.csv?sv=1&sig=*", "az://box/a.csv"),
        ("zip://a.csv::ftp://me:pass@host/a.zip", "zip://a.csv::ftp://me:***@host/a.zip"),
        ("data/what?a=b@c.csv", "data/what?a=b@c.csv"),
    ],
)
def test_a_urls_public_name(url, shown):
    assert public_name(url) == shown
