"""Several CPU devices in one process, and two processes over loopback, against one device."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import lamella as lm
from lamella.cli import main

SPEC = {
    "layers": [{"type": "dense", "units": 8}, "batch_norm", {"type": "dropout", "rate": 0.2}, "output"],
    "updater": {"type": "nesterovs", "lr": 0.02},
    "fit": {"epochs": 3, "batch_size": 17, "validation": 0.2, "patience": 100_000},
}

SCORES = """
import json, sys
import lamella as lm
from lamella.engines import Jax
from lamella.engines.jax import processes, runtime
if sys.argv[2:]:
    processes.join_processes(sys.argv[2], 2, int(sys.argv[3]))
    runtime.room_for_data = lambda device: 0
net = lm.Network.from_spec(json.loads(sys.argv[1]), engine=Jax("all"))
scores = net.fit(lm.datasets.iris(), epochs=3, batch_size=17).scores
print(json.dumps([net._model.engine.shares, scores.tolist()]))
"""


@pytest.fixture
def start(tmp_path):
    """Runs Python in the test's folder, and ends whatever is left of it."""
    started = []

    def start(*arguments, **more):
        own = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        own |= {"JAX_PLATFORMS": "cpu", "XDG_CACHE_HOME": str(tmp_path / "cache"), **more}
        own["JAX_ENABLE_COMPILATION_CACHE"] = "true"  # Here the cache is a temporary folder.
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, *arguments], cwd=tmp_path, env=own, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def output_of(process):
    out, errors = process.communicate(timeout=100)
    assert process.returncode == 0, errors
    return out


def assert_scores_of_one_device(process, shares):
    expected = (
        lm.Network.from_spec(SPEC | {"fit": {}}).fit(lm.datasets.iris(), epochs=3, batch_size=17).scores
    )
    found, scores = json.loads(output_of(process).splitlines()[-1])
    assert found == shares
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def two_trainers(start, *flags, second=()):
    command = ["-m", "lamella", "train", "iris", "--spec", "spec.json", "--processes", "2"]
    command += ["--coordinator", free_address(), *flags]
    return start(*command, "--rank", "0"), start(*command, "--rank", "1", *second)


def test_three_devices_with_uneven_shares_and_the_cache_on_disk(start, tmp_path):
    settings = {"JAX_NUM_CPU_DEVICES": "3", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    assert_scores_of_one_device(start("-c", SCORES, json.dumps(SPEC | {"fit": {}}), **settings), 3)
    assert sys.platform != "linux" or list((tmp_path / "cache/lamella/compiled").glob("*steps*"))


@pytest.mark.slow
def test_two_processes_with_uneven_shares(start):
    arguments = ["-c", SCORES, json.dumps(SPEC | {"fit": {}}), free_address()]
    for process in [start(*arguments, rank) for rank in "01"]:
        assert_scores_of_one_device(process, 2)


@pytest.mark.slow
def test_two_processes_finish_a_run_and_only_rank_0_writes(start, tmp_path):
    class Crash:
        every = 8

        def on_step(self, run):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lm.workflows.train("iris", spec=SPEC, out=tmp_path / "iris.lamella", listeners=[Crash()])
    shutil.copy(tmp_path / "iris.lamella.checkpoint", copy := tmp_path / "other.lamella.checkpoint")
    (tmp_path / "spec.json").write_text(json.dumps(SPEC))
    first, second = map(
        output_of, two_trainers(start, "--resume", "--json", second=["--out", "other.lamella"])
    )
    assert json.loads(first)["steps"] == 18 and not second
    assert list(tmp_path.rglob("other*")) == [copy]
    alone = lm.workflows.train("iris", spec=SPEC).network.params
    for name, array in lm.load(tmp_path / "iris.lamella").params.items():
        np.testing.assert_allclose(array, alone[name], atol=1e-4)


@pytest.mark.slow
def test_processes_that_differ_are_refused(start, tmp_path):
    (tmp_path / "spec.json").write_text(json.dumps(SPEC))
    for process in two_trainers(start, second=["--lr", "0.5"]):
        assert "differ in their settings" in process.communicate(timeout=100)[1]


@pytest.mark.slow
@pytest.mark.parametrize("killed", [0, 1])
def test_a_killed_process_ends_the_other_and_a_restart_resumes(start, tmp_path, killed):
    (tmp_path / "spec.json").write_text(json.dumps(SPEC))
    flags, checkpoint = ["--epochs", "30"], tmp_path / "iris.lamella.checkpoint"
    pair = two_trainers(start, *flags)
    while not checkpoint.exists():
        assert pair[0].poll() is None
        time.sleep(0.02)
    pair[killed].kill()
    errors = pair[1 - killed].communicate(timeout=100)[1]
    assert pair[1 - killed].returncode
    assert "Another process of this run has ended" in errors
    first, second = two_trainers(start, *flags, "--resume")
    assert "Resuming from" in first.communicate(timeout=100)[1]
    output_of(second)
    assert lm.load(tmp_path / "iris.lamella").step == 30 * 6


@pytest.mark.parametrize(
    "flags",
    [
        "--rank 0",
        "--coordinator 127.0.0.1 --processes 2 --rank 0",
        "--coordinator 127.0.0.1:7000 --processes 2 --rank 2",
        "--engine native --devices all",
    ],
)
def test_bad_flags(flags, tmp_path):
    assert main(["train", "iris", "--out", str(tmp_path / "m.lamella"), *flags.split()]) == 2
