"""Seeded mutations of sound files. Each is read correctly or gets a LamellaError: no other error, crash or hang."""

import collections
import gzip
import json
import math
import random
import signal
import struct
import traceback
import warnings
import zipfile

import frozen_models as frozen
import msgspec
import numpy as np
import pytest
from children import cap_memory, in_child
from dl4j_recordings import RECORDED, rewritten
from frozen_models import VERSION_1
from idx_files import idx_bytes
from same import assert_same_state

import lamella as lm
from lamella import workflows
from lamella.data.idx import read_idx_array
from lamella.formats.specs import without_unset

ODD_VALUES = [
    None, True, -1, 0, 1, 2, 3, 99, 4096, 2**28, 2**31, 2**70, 1e308, 1e-300, -0.5, "NaN", "", "in", "Same", "0",
    [], [0], [None], [4000, 4000], [-1, -1, 2], [[]], {}, {"a": {}},
]  # fmt: skip


def counts(quick, long):
    return pytest.mark.parametrize("count", [quick, pytest.param(long, marks=pytest.mark.slow)])


def places(value):
    """Every container within parsed JSON, with its keys. A long list of numbers counts for no more than a short one."""
    for key in value if isinstance(value, dict) else range(len(value)):
        if isinstance(value[key], dict | list):
            yield from places(value[key])
        if isinstance(key, str) or key < 3 or isinstance(value[key], dict):
            yield value, key


def mutated_json(rng, text, within=None):
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        top = json.loads(text)
        found = (
            list(places(top.get(within) or top))
            if isinstance(top.get(within), dict | list)
            else list(places(top))
        )
        holder, key = rng.choice(found)
        others = [*ODD_VALUES, *(other[at] for other, at in rng.choices(found, k=10))]
        alike = [other for other in others if type(other) is type(holder[key])]  # These get further.
        holder[key] = json.loads(json.dumps(rng.choice(rng.choice([others, alike or others]))))
        if rng.random() < 0.1 and len(holder) > 1:
            del holder[key]
        text = json.dumps(top)
    return text


def mutated_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 3])):
        # Headers are at the start, and a zip's index is at the end.
        at = rng.choice([rng.randrange(len(data)), rng.randrange(160), -1 - rng.randrange(300)]) % len(data)
        new = rng.choice([b"\xff", b"\0", b"\x7f\xff\xff\xff", rng.randbytes(1), b""])
        data[at : at + rng.choice([len(new), len(new), 1, 4])] = new
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)


def fuzz(attempt, count):
    """Call `attempt` with so many seeded generators. It must sometimes succeed, and sometimes be refused."""

    def hang(*_):
        raise TimeoutError

    def run():
        cap_memory(1500 << 20)
        signal.signal(signal.SIGPROF, hang)
        warnings.simplefilter("ignore")
        outcomes, escapes = collections.Counter(), {}
        for seed in range(count):
            signal.setitimer(signal.ITIMER_PROF, 20)
            try:
                attempt(random.Random(seed))
                outcomes["read"] += 1
            except lm.LamellaError:
                outcomes["refused"] += 1
            except Exception as error:
                where = traceback.extract_tb(error.__traceback__)[-1]
                escapes.setdefault((where.filename, where.lineno), f"Seed {seed}: {traceback.format_exc(-3)}")
        return outcomes, escapes

    outcomes, escapes = in_child(run, seconds=60 + count)
    print(dict(outcomes))
    assert not escapes, "\n".join(escapes.values())
    assert min(outcomes["read"], outcomes["refused"]) > count / 100


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("LAMELLA_THREADS", "1")


@counts(200, 10_000)
def test_a_model_files_bytes(count, tmp_path):
    """A checksum guards them, so a file that opens is the model that was saved."""
    source, path = VERSION_1 / "table.lamella", tmp_path / "m.lamella"
    whole, stored = lm.load(source), source.read_bytes()
    with zipfile.ZipFile(source) as archive, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        for name in archive.namelist():
            packed.writestr(zipfile.ZipInfo(name), archive.read(name), zipfile.ZIP_DEFLATED)
    forms = [stored, path.read_bytes()]

    def attempt(rng):
        path.write_bytes(mutated_bytes(rng, rng.choice(forms)))
        assert_same_state(lm.load(path), whole)

    fuzz(attempt, count)


@counts(150, 8000)
def test_a_model_files_members(count, tmp_path):
    """What opens must then serve every use, or be refused for it."""
    paths, path = frozen.sources(VERSION_1, tmp_path), tmp_path / "m.lamella"

    def attempt(rng):
        name = rng.choice([name for name in frozen.TRAINED if name != "default"])
        part = rng.choice(["network", "inputs", "inputs", "inputs", "outputs", "notes", None])
        change = {"model": lambda text: mutated_json(rng, text, part)}
        if rng.random() < 0.1:
            change = {rng.choice(["weights", "updater", "notes"]): lambda data: mutated_bytes(rng, data)}
        net, data = (
            lm.load(rewritten(VERSION_1 / f"{name}.lamella", path, **change)),
            paths[frozen.TRAINED[name][1]],
        )
        net.save(path)
        assert_same_state(lm.load(path), net)
        repr(workflows.inspect(net))
        rng.choice(
            [
                lambda: repr(workflows.predict(net, data)),
                lambda: repr(workflows.evaluate(net, data)),
                lambda: net.fit(*frozen.training_data(net, data), epochs=1),
                lambda: net.save(path.with_suffix(rng.choice([".zip", ".onnx"]))),
            ]
        )()

    fuzz(attempt, count)


@counts(300, 15_000)
def test_dl4j_files(count, tmp_path):
    sources, path = sorted(RECORDED.glob("*/*.zip")), tmp_path / "m.zip"
    fuzz(lambda rng: mutate_dl4j_and_use(rng, rng.choice(sources), path), count)


@counts(100, 3000)
def test_dl4j_files_of_old_releases(count, shared_data, tmp_path):
    every = (shared_data / "dl4j" / "dl4j-test-resources").glob("0*/*.zip")
    sources = sorted(path for path in every if "CNN" not in path.name)
    fuzz(lambda rng: mutate_dl4j_and_use(rng, rng.choice(sources), tmp_path / "m.zip"), count)


def mutate_dl4j_and_use(rng, source, path):
    with zipfile.ZipFile(source) as archive:
        members = [name[:-4] for name in archive.namelist() if name.endswith(".bin")]
    if (kind := rng.random()) < 0.7:
        rewritten(source, path, configuration=lambda text: mutated_json(rng, text))
    elif kind < 0.9:
        rewritten(source, path, **{rng.choice(members): lambda data: mutated_bytes(rng, data or b"\0")})
    else:
        path.write_bytes(mutated_bytes(rng, source.read_bytes()))
    if is_small(net := lm.load(path)):
        ports = net.blueprint.inputs
        net.output({port.name: np.zeros((1, *(size or 12 for size in port.shape))) for port in ports})


def is_small(net):
    """A network may be within the limits and still be too much work for a test."""
    return net.summary().parameters < 10**6 and net._model.graph.example_values < 10**6


@counts(60, 4000)
def test_specs(count, tmp_path):
    whole, x, y = frozen.every_layer()
    # One input's branch is enough at a time, and is three times as quick.
    codes, start = (
        [layer.get("name") for layer in whole["layers"]].index(name) for name in ("codes", "image")
    )
    specs = [whole, *[{"layers": whole["layers"][start:]}] * 2, *[{"layers": whole["layers"][:codes]}] * 2]
    texts = [json.dumps(lm.Network.from_spec(spec).spec) for spec in specs]

    def attempt(rng):
        text = mutated_json(rng, rng.choice(texts))
        if (kind := rng.random()) < 0.3:
            text = msgspec.toml.encode(without_unset(json.loads(text))).decode()
        (path := tmp_path / "spec").write_bytes(
            mutated_bytes(rng, text.encode()) if kind < 0.15 else text.encode()
        )
        net = lm.Network.from_spec(path)
        assert lm.Network.from_spec(net.spec).blueprint.spec == net.blueprint.spec
        if is_small(net):
            wiring = net.blueprint.wiring
            net.fit(
                {k: x[k] for k in x if k in wiring.inputs},
                {k: y[k] for k in y if k in wiring.heads},
                epochs=1,
            )

    fuzz(attempt, count)


@counts(500, 30_000)
def test_idx_files(count, tmp_path):
    path, types = tmp_path / "data", {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}

    def attempt(rng):
        shape = rng.choice([(9,), (5, 4), (3, 4, 4), (2, 3, 3, 3)])
        plain = idx_bytes(np.arange(math.prod(shape)).reshape(shape).astype(rng.choice([*types.values()])))
        form = rng.choice(["plain", "then packed", "packed first"])
        if form == "packed first":  # gzip's checksum then guards it.
            path.write_bytes(mutated_bytes(rng, gzip.compress(plain, mtime=0)))
        else:
            plain = mutated_bytes(rng, plain)
            path.write_bytes(plain if form == "plain" else gzip.compress(plain))
        found = read_idx_array(path)
        shape = struct.unpack_from(f">{plain[3]}I", plain, 4)
        expected = np.frombuffer(plain, types[plain[2]], offset=4 + 4 * plain[3]).reshape(shape)
        np.testing.assert_array_equal(found, expected)
        lm.read_idx(path)

    fuzz(attempt, count)


@counts(400, 20_000)
def test_files_of_word_vectors(count, tmp_path):
    """What opens must answer, and be saved as it is."""
    texts, path = ["the café is open today", "the shop is shut"] * 3, tmp_path / "vectors"
    documents = lm.Doc2Vec(5, min_count=1, epochs=1).fit(texts, ["the", "b"] * 3)
    documents.save(whole := tmp_path / "v.zip")
    forms = []
    for name in ("v.vec", "v.bin"):
        lm.WordVectors(documents.words, documents.vectors).save(tmp_path / name)
        forms.append((tmp_path / name).read_bytes())
    forms += [forms[0].partition(b"\n")[2], gzip.compress(forms[1], mtime=0), whole.read_bytes()]

    def attempt(rng):
        if (kind := rng.random()) < 0.6:
            path.write_bytes(mutated_bytes(rng, rng.choice(forms)))
        elif kind < 0.85:
            member = rng.choice(["syn0", "syn1Neg", "frequencies", "labels", "lamella"])
            rewritten(whole, path, **{member: lambda data: mutated_bytes(rng, data)})
        else:
            rewritten(whole, path, lamella=lambda text: mutated_json(rng, text))
        found = lm.read_vectors(path)
        found.nearest(found.words[0])
        if isinstance(found, lm.DocumentVectors):
            found.infer(texts)
        found.save(again := tmp_path / "again.zip")
        np.testing.assert_array_equal(lm.read_vectors(again).vectors, found.vectors)

    fuzz(attempt, count)
