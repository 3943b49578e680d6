"""Several CPU devices in one process, and two processes over loopback, against one device."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import two_processes
from sharded import pictures, pictures_of_others, spoil, written

import lamella as lm
from lamella.cli import main

SPEC = {
    "layers": [{"type": "dense", "units": 8}, "batch_norm", {"type": "dropout", "rate": 0.2}, "output"],
    "updater": {"type": "nesterovs", "lr": 0.02},
    "fit": {"epochs": 3, "batch_size": 17, "validation": 0.2, "patience": 100_000},
}

ON_ALL_DEVICES = """
import json, os, sys
import jax.monitoring
import lamella as lm
import lamella.engines.jax.device
jax.config.update("jax_num_cpu_devices", 3)  # This fails if importing has opened a device.
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.rpartition("/")[2]))
net = lm.Network.from_spec(json.loads(sys.argv[1]), engine=lm.Jax("all"))
scores = net.fit(lm.datasets.iris(), epochs=3, batch_size=17).scores
assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
print(json.dumps([net._model.engine.shares, scores.tolist(), events]))
"""

# As in this process, small streams are larger than a chunk.
COMMAND = """
import sys
from lamella.cli import main
from lamella.data import chunks
chunks.CHUNK_BYTES = 4000
sys.exit(main(sys.argv[1:]))
"""


class Crash:
    every = 8

    def on_step(self, run):
        raise KeyboardInterrupt


@pytest.fixture
def start(tmp_path):
    """Runs Python in the test's folder, and ends whatever is left of it."""
    started = []

    def start(*arguments, **more):
        own = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        own.pop("XLA_PYTHON_CLIENT_PREALLOCATE", None)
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


def two_trainers(start, *flags, second=(), data=("iris", "iris")):
    common = ["--spec", "spec.json", "--processes", "2", "--coordinator", free_address(), *flags]
    return [
        start("-c", COMMAND, "train", data[rank], *common, "--rank", str(rank), *second * rank)
        for rank in (0, 1)
    ]


def spoil_others(folders):
    """In each rank's copy of the data, the other's files keep only their sizes."""
    for rank, folder in enumerate(folders):
        for path in sorted(folder.glob("part-*"))[1 - rank :: 2] or pictures_of_others(folder, rank):
            spoil(path)


@pytest.mark.slow
def test_three_devices_with_uneven_shares_and_a_second_process_that_compiles_nothing(start, tmp_path):
    settings = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    spec = SPEC | {"fit": {}}
    expected = lm.Network.from_spec(spec).fit(lm.datasets.iris(), epochs=3, batch_size=17).scores
    for seen, absent in (("cache_misses", "cache_hits"), ("cache_hits", "cache_misses")):
        shares, scores, events = json.loads(
            output_of(start("-c", ON_ALL_DEVICES, json.dumps(spec), **settings))
        )
        assert shares == 3
        np.testing.assert_allclose(scores, expected, atol=1e-4)
        assert seen in events and absent not in events
    assert (tmp_path / "cache/lamella/compiled").stat().st_mode & 0o077 == 0


def test_two_processes_read_their_own_shares_and_refuse_to_differ(start, frame, tmp_path):
    shares = [written(frame, tmp_path / name) for name in ("share0", "share1", "whole")]
    spoil_others(shares[:2])
    address = free_address()
    pair = [start(two_processes.__file__, address, rank) for rank in "01"]
    expected = two_processes.streamed(two_processes.network(), shares[2])
    for process in pair:
        scores, classes, stopped, step, *refusals = json.loads(output_of(process))
        np.testing.assert_allclose(scores, expected, atol=1e-4)
        assert (classes, stopped, step) == (["down", "rare", "up"], "rank 1 has had enough", len(scores) + 2)
        causes = [
            "their data",
            "their data",
            "their settings",
            "rows differ",
            "their data",
            "not an ensemble",
            "their weights",
        ]
        assert all(cause in refusal for cause, refusal in zip(causes, refusals, strict=True)), refusals
    assert [path.name for path in tmp_path.glob("*.lamella")] == ["rank0.lamella"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["shards", "pictures"])
def test_the_command_in_two_processes_gives_the_model_of_one(start, frame, tmp_path, kind):
    names, spec = ("share0", "share1", "whole"), SPEC | {"fit": {"epochs": 2, "batch_size": 51}}
    if kind == "shards":
        shares = [written(frame.sort_values("label"), tmp_path / name) for name in names]
    else:
        shares = [pictures(tmp_path / name, 301) for name in names]
    spoil_others(shares[:2])
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    settings, flags = {"spec": spec, "stream": True}, ["--out", "m.lamella", "--json"]
    if kind == "shards":  # One process has begun the run.
        settings, flags = settings | {"buffer": 120}, [*flags, "--buffer", "120", "--resume"]
        with pytest.raises(KeyboardInterrupt):
            lm.workflows.train(shares[2], out=tmp_path / "m.lamella", listeners=[Crash()], **settings)
    first, second = map(output_of, two_trainers(start, *flags, data=names))
    alone = lm.workflows.train(shares[2], **settings)
    assert json.loads(first)["metrics"]["log_loss"] == pytest.approx(alone.metrics["log_loss"], abs=1e-4)
    assert not second
    for name, array in lm.load(tmp_path / "m.lamella").params.items():
        np.testing.assert_allclose(array, alone.network.params[name], atol=1e-4)


@pytest.mark.slow
def test_slurm_supplies_the_three_settings(start, tmp_path):
    for port in range(61440, 65536):  # JAX takes the port from the job's number.
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            break
    job = {"SLURM_JOB_ID": str(port - 61440), "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2"}
    job |= {
        "SLURM_LOCALID": "0",
        "SLURM_STEP_NUM_NODES": "2",
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
    }
    command = ["-m", "lamella", "train", "iris", "--cluster", "--epochs", "2", "--json", "--no-report"]
    first, second = map(output_of, [start(*command, **job, SLURM_PROCID=rank) for rank in "01"])
    assert json.loads(first)["steps"] and not second


@pytest.mark.slow
def test_an_uncaught_error_in_one_script_ends_both(start):
    script = """
import sys
import lamella as lm
assert lm.join_processes(sys.argv[1], 2, int(sys.argv[2])).rank == 0
lm.Network([lm.Output()], engine=lm.Jax("all")).fit(lm.datasets.iris())
"""
    address = free_address()
    first, second = (start("-c", script, address, rank) for rank in "01")
    assert "AssertionError" in second.communicate(timeout=100)[1]
    assert "Another process of this run has ended" in first.communicate(timeout=100)[1]


@pytest.mark.slow
def test_two_processes_finish_a_run_and_only_rank_0_writes(start, tmp_path):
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
        assert pair[0].poll() is None, pair[0].stderr.read()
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


JOINING = "import sys, lamella as lm; lm.join_processes(sys.argv[1], 2, int(sys.argv[2]), timeout=1)"


def test_a_coordinator_that_cannot_be_reached_is_a_message(start):
    address = free_address()
    flags = ["--coordinator", address, "--processes", "2", "--rank", "1", "--join-timeout", "1"]
    process = start("-m", "lamella", "train", "iris", *flags)
    errors = process.communicate(timeout=100)[1]
    assert process.returncode == 2
    assert f"coordinator at {address} could not be reached" in errors and "--join-timeout" in errors
    assert "Traceback" not in errors and "stack trace" not in errors


@pytest.mark.slow
def test_rank_0_says_that_nobody_came(start):
    alone = start("-c", JOINING, free_address(), "0")
    assert "Not all processes joined" in alone.communicate(timeout=100)[1]
    assert alone.returncode == 2


def test_rank_0_says_that_its_port_is_taken():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(lm.LamellaError, match="must be free"),
    ):
        lm.join_processes(f"127.0.0.1:{taken.getsockname()[1]}", 2, 0)


@pytest.mark.slow
def test_many_single_steps_on_several_cpu_devices_do_not_block_each_other(start):
    script = """
import lamella as lm
net = lm.Network([lm.Conv2D(2, 3), lm.BatchNorm(), lm.Output()], engine=lm.Jax("all"))
print(len(net.fit(lm.datasets.digits()[0][:600], epochs=5, batch_size=6).scores))
"""
    assert output_of(start("-c", script, JAX_NUM_CPU_DEVICES="3")) == "500\n"
