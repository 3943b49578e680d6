"""A full disk or a read-only folder is reported, before training where that can be known, and loses nothing.

Root may write anywhere, and a test cannot fill a real disk. So a child gives up its privileges, or has a limit
on the size of its files, or mounts a small disk of its own where the system allows that.
"""

import contextlib
import io
import os
import re
import resource
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from agreement import labels, normal
from children import in_child, run_python
from same import assert_same_state

import lamella as lm
from lamella import formats, workflows
from lamella.cli import main
from lamella.files import check_writable, replacing
from lamella.report import Recorder

X, Y = normal(64, 20), labels(64, classes=3)
NOBODY = 65534
TRAIN = ["train", "iris", "--epochs", "2", "--threads", "1", "--no-report", "--out", "m.lamella"]


def network():
    return lm.Network([lm.Dense(50), lm.Output(3)], input_shape=20, threads=1)


def command(*arguments):
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.redirect_stdout(io.StringIO()):
        return main(list(arguments)), " ".join(said.getvalue().split())


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def give_up_root():
    if os.geteuid() == 0:
        os.setuid(NOBODY)


def lock_folder():
    Path().chmod(0o555)
    give_up_root()


FAULTS = pytest.mark.parametrize(
    ("fault", "cause"),
    [(lambda: limit_files(0), "File too large"), (lock_folder, "Permission denied")],
    ids=["full", "read-only"],
)


@pytest.fixture(scope="module", autouse=True)
def imported(tmp_path_factory):
    """A child without privileges may be unable to read the source, so all that it runs has run here first."""
    with contextlib.chdir(tmp_path_factory.mktemp("first")):
        assert command(*TRAIN)[0] == 0
        for name in ("m.zip", "m.onnx"):
            network().save(name)


@pytest.fixture(autouse=True)
def folder():
    """The current folder. Unlike tmp_path, any user can reach it."""
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        Path().chmod(0o777)
        yield Path(name)


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["m.lamella", "m.zip", "m.onnx"])
@pytest.mark.parametrize("size", [0, 100, 3000])
def test_a_save_that_runs_out_of_room_leaves_the_old_file_and_no_other(name, size, folder):
    lm.Network([lm.Output(2)], input_shape=1).save(name)
    before, net = content(folder), network()
    with pytest.raises(lm.FileError, match=f"Cannot write {name}: File too large"):
        in_child(lambda: (limit_files(size), net.save(name)))
    assert content(folder) == before


@FAULTS
@pytest.mark.parametrize("listener", [lambda: lm.Checkpoint("run.lamella"), lambda: Recorder("run")])
def test_a_listener_that_cannot_write_says_so_before_the_first_step(fault, cause, listener):
    def train():
        net = network()
        fault()
        with pytest.raises((lm.FileError, lm.LamellaWarning), match=cause):
            net.fit(X, Y, listeners=[listener()])
        return net.step

    assert in_child(train) == 0


def test_room_for_less_than_a_checkpoint_is_found_before_the_first_step():
    def train():
        limit_files(3000)
        with pytest.raises(lm.FileError, match="File too large"):
            (net := network()).fit(X, Y, listeners=[lm.Checkpoint("run.lamella")])
        return net.step

    assert in_child(train) == 0


@FAULTS
@pytest.mark.parametrize(
    "line", [TRAIN, ["demo"], ["convert", "old.lamella", "new.onnx"]], ids=lambda x: x[0]
)
def test_a_command_that_cannot_write_says_so_at_once(fault, cause, line, folder):
    network().save("old.lamella")
    before = content(folder)
    command(line[0], "--help")
    status, said = in_child(lambda: (fault(), command(*line))[1])
    assert status == 2 and re.fullmatch(rf"lamella: Cannot write \S+: {cause}\.", said)
    assert content(folder) == before


class Filling(lm.Listener):
    """There is no room from step 3 until step `until`."""

    def __init__(self, until):
        self.until = until

    def on_step(self, run):
        limit_files(0 if 3 <= run.step < self.until else resource.RLIM_INFINITY)


@pytest.mark.parametrize(("until", "kept"), [(99, 2), (7, 10)])
def test_training_outlives_its_checkpoints_and_its_record(until, kept):
    def train():
        listeners = [Filling(until), lm.Checkpoint("run.lamella", every=1), Recorder("run")]
        with pytest.warns(lm.LamellaWarning) as caught:
            (net := network()).fit(X, Y, epochs=5, listeners=listeners)
        return net, [str(warning.message) for warning in caught]

    (trained, warned), unbroken = in_child(train), network()
    unbroken.fit(X, Y, epochs=5)
    assert_same_state(trained, unbroken)
    (notice,) = [text for text in warned if "Cannot write run.lamella" in text]
    assert "step 2" in notice
    resumed = lm.load("run.lamella")
    assert resumed.step == kept
    resumed.fit(X, Y, resume=True)
    assert_same_state(resumed, unbroken)


def rescued(message):
    path = Path(re.search(r"The trained model is in (\S+) instead", message)[1])
    try:
        return lm.load(path)
    finally:
        shutil.rmtree(path.parent)


def test_a_model_whose_folder_is_locked_during_training_is_saved_elsewhere():
    class Locking(lm.Listener):
        def on_epoch(self, run):
            lock_folder() if run.epoch == 1 else None

    def train(**more):
        return workflows.train("iris", epochs=2, threads=1, **more).network

    def train_into_the_folder():
        with pytest.warns(lm.LamellaWarning, match="Training is not affected"):
            train(out="m.lamella", listeners=[Locking()])

    expected = train()
    with pytest.raises(lm.FileError, match="Cannot write m.lamella: Permission denied") as caught:
        in_child(train_into_the_folder)
    np.testing.assert_equal(rescued(str(caught.value)).params, expected.params)


ON_A_SMALL_DISK = """
import contextlib, os, subprocess, sys
import lamella as lm
from lamella import workflows
from lamella.report.companions import Companions
from pathlib import Path

subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "none", sys.argv[1]], check=True)
os.chdir(sys.argv[1])
os.environ["TMPDIR"] = sys.argv[1]

class Filling(lm.Listener):
    def on_epoch(self, run):
        with contextlib.suppress(OSError), open("filler", "ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))

for attempt in range(2):
    try:
        listeners = [Filling(), Companions(Path("m.lamella"))]
        workflows.train("iris", epochs=2, threads=1, out="m.lamella", listeners=listeners, resume=True)
    except lm.FileError as error:
        print(error)
"""


def test_a_real_disk_that_fills_during_training(folder):
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    trial = [*own_mounts, "mount", "-t", "tmpfs", "none", folder]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("this system lets no process mount a disk of its own")
    during, before = run_python("-c", ON_A_SMALL_DISK, folder, before=own_mounts).splitlines()
    assert before == "Cannot write m.lamella: No space left on device." and during.startswith(before)
    expected = workflows.train("iris", epochs=2, threads=1).network
    np.testing.assert_equal(rescued(during).params, expected.params)


def test_a_read_only_file_is_not_replaced(folder):
    network().save("m.lamella")
    Path("m.lamella").chmod(0o444)
    before, net = content(folder), lm.Network([lm.Output(2)], input_shape=1)
    with pytest.raises(lm.FileError, match="it is read-only"):
        in_child(lambda: (give_up_root(), net.save("m.lamella")))
    assert content(folder) == before


def test_a_link_stays_a_link_and_a_private_file_private():
    Path("real").write_bytes(b"old")
    Path("real").chmod(0o600)
    Path("link").symlink_to("real")
    with replacing("link") as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
        file.write(b"new")
    assert Path("link").is_symlink() and Path("real").read_bytes() == b"new"


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    check_writable("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing("pipe") as file:
            file.write(b"through")
        assert reader.read() == b"through" and Path("pipe").is_fifo()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("table.csv", "End the name in .lamella"),
        ("new.H5", "End the name in .lamella"),
        ("table.data", "is not a model"),
        ("photos.zip", "is not a model"),
        ("absent/m.lamella", "No such file"),
        (".", "it is a folder"),
    ],
)
def test_a_slip_in_the_name_costs_nothing(name, message, folder):
    for table in ("table.csv", "table.data"):
        Path(table).write_text("1,2\n")
    shutil.make_archive("photos", "zip", base_dir="table.csv")
    before = content(folder)
    for attempt in (formats.check_destination, network().save):
        with pytest.raises(lm.FileError, match=message):
            attempt(name)
    assert content(folder) == before
