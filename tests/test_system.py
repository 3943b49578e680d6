"""What each system does in its own way. `make test-windows` runs these under Wine too."""

import ast
import itertools
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lamella as lm
from lamella import system
from lamella.data.sources.origin import locate
from lamella.files import replacing

HOLDER = """
import sys
from pathlib import Path
from lamella import system

with system.locked(Path(sys.argv[1])) as free:
    print(free, flush=True)
    input()
"""
MISHAPS = """
import itertools, os
from lamella import system

def reverse(data): return data[::-1]
def crash(data): os.abort()
def hang(data): system.allow(0.05), sum(itertools.repeat(0))
"""
NOT_EVERYWHERE = """fcntl msvcrt pwd resource termios os.fchmod os.fchown os.fork os.geteuid os.getuid os.kill os.name
os.posix_fallocate os.pread os.preadv os.pwrite os.sched_getaffinity os.sched_yield os.sysconf signal.SIGHUP
signal.SIGKILL signal.alarm signal.setitimer sys.platform"""


def test_only_one_module_uses_what_some_system_lacks():
    def names(node):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            return [f"{node.value.id}.{node.attr}"]
        return []

    listed, users = set(NOT_EVERYWHERE.split()), set()
    for path in Path(lm.__file__).parent.rglob("*.py"):
        source = path.read_text("utf-8")
        if any(name in source for name in listed) and listed.intersection(
            itertools.chain.from_iterable(map(names, ast.walk(ast.parse(source))))
        ):
            users.add(path.name)
    assert users == {"system.py"}


def test_the_machine_has_memory_and_cores():
    assert 1 << 28 < system.physical_memory() < 1 << 46 and not system.physical_memory() % 1024
    assert 1 <= system.usable_cores() <= os.cpu_count()


def test_a_lock_is_lost_with_the_process_that_is_killed(tmp_path):
    path = tmp_path / "lock"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, path], text=True, **pipes) as holder:
        assert holder.stdout.readline() == "True\n"
        with system.locked(path) as free:
            assert not free
        assert system.is_locked(path) and system.is_alive(holder.pid)
        holder.kill()
    assert not system.is_alive(holder.pid)
    with system.locked(path, waits=True) as free:
        assert free
    assert not path.exists()


def test_those_who_wait_for_a_lock_hold_it_one_at_a_time(tmp_path):
    inside = threading.Lock()

    def hold(_):
        with system.locked(tmp_path / "lock", waits=True) as free:
            alone = inside.acquire(blocking=False)
            system.yield_core()
            inside.release()
            return free and alone

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(hold, range(40)))


def test_asking_about_a_lock_neither_makes_nor_keeps_one(tmp_path):
    with pytest.raises(FileNotFoundError):
        system.is_locked(path := tmp_path / "lock")
    with path.open("ab") as first, path.open("ab") as second:
        assert not system.is_locked(path)
        assert system.lock(first) and not system.lock(second) and system.is_locked(path)
    assert not system.is_locked(path)


def test_a_file_is_replaced_though_someone_is_reading_it(tmp_path):
    (path := tmp_path / "model").write_bytes(b"old")
    with path.open("rb") as reader, replacing(path) as file:
        file.write(b"new")
        reader.close()
        other = path.open("rb")
        (closing := threading.Timer(0.1, other.close)).start()
    closing.join()
    assert path.read_bytes() == b"new" and list(tmp_path.iterdir()) == [path]


def test_threads_read_and_write_at_their_own_places():
    blocks = np.random.default_rng(0).integers(0, 256, (32, 5, 300), np.uint8)
    back = np.zeros_like(blocks)
    with tempfile.TemporaryFile() as file, ThreadPoolExecutor(4) as pool:
        written = pool.map(lambda at: system.write_at(file.fileno(), blocks[at].data, at * 1500), range(32))
        assert set(written) == {1500}
        list(pool.map(lambda at: system.read_at(file.fileno(), back[at].data, at * 1500), range(32)))
    np.testing.assert_array_equal(back, blocks)


def test_a_temporary_file_is_read_again_and_then_goes(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path) as first:
        first.write(b"\r\n\x1a.")
        first.flush()
        for _ in range(2):
            with system.open_temporary(first.name) as again:
                assert again.read() == b"\r\n\x1a."
    (tmp_path / "other").write_bytes(b"once")
    with system.open_temporary(str(tmp_path / "other"), last=True) as only:
        assert only.read() == b"once"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("forks", sorted({False, system._FORKS}), ids=lambda forks: f"forks={forks}")
@pytest.mark.parametrize(("name", "expected"), [("reverse", b"\0\x1a\n\r"), ("crash", b""), ("hang", b"")])
def test_a_child_answers_or_fails_alone(forks, name, expected, tmp_path, monkeypatch):
    (tmp_path / "mishaps.py").write_text(MISHAPS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(system, "_FORKS", forks)
    assert system.in_child(getattr(__import__("mishaps"), name), b"\r\n\x1a\0") == expected


def test_a_child_that_cannot_start_is_not_taken_for_a_crash(monkeypatch):
    monkeypatch.setattr(system, "_FORKS", False)
    with pytest.raises(OSError, match="(?s)Cannot start.*SyntaxError"):
        system.in_child(lambda data: data, b"")


def test_a_glob_gives_one_order_whatever_separates_folders(tmp_path):
    for folder in ("day", "day2", "Day3"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "rows.csv").write_text("x\n1\n")
    assert [file.below[0] for file in locate(tmp_path / "*" / "*.csv").files] == ["Day3", "day", "day2"]
