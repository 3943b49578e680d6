"""Corners of the kernels that random networks do not reach."""

import ctypes
import mmap
import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from agreement import INSTRUCTION_SETS, native_engine
from scipy import special

import lamella as lm
from lamella import ops
from lamella.engines.native import _core
from lamella.engines.protocol import Batching
from lamella.graph.functions import FUNCTIONS
from lamella.graph.random import shuffled
from lamella.nn.objective import Objective, Rule
from lamella.nn.record import Progress

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
every_isa = pytest.mark.parametrize("isa", INSTRUCTION_SETS)

FORMULAS = {
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "gelu": lambda x: x * special.ndtr(x),
    "swish": lambda x: x * special.expit(x),
    "softplus": lambda x: np.logaddexp(x, 0),
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "gelu_tanh": lambda x: x * special.expit(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3)),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "erf": special.erf,
    "exp": np.exp,
    "log": np.log,
}


def evaluate(isa, function, x):
    value = function(ops.input_("x", x.shape[1:]))
    return native_engine([value], isa).predictor([value])({"x": x})[0]


@every_isa
@pytest.mark.parametrize("name", FORMULAS)
def test_functions_are_accurate_over_the_whole_range(isa, name):
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 2000), np.linspace(0, 88, 4000)])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)[None]
    expected = FORMULAS[name](x.astype(np.float64)).astype(np.float32)
    floor = {"gelu": 1e-6, "gelu_tanh": 1e-7, "log": 1e-7}.get(name, 1e-35)
    np.testing.assert_allclose(evaluate(isa, lambda value: ops.unary(name, value), x), expected, 1e-6, floor)


@every_isa
def test_nan_is_passed_on(isa):
    x = np.where(np.eye(4), np.nan, 1).astype(np.float32).reshape(4, 2, 2, 1)
    functions = [lambda value, name=name: ops.unary(name, value) for name in FUNCTIONS]
    functions += [
        lambda value: ops.pool("max", value, (2, 2), (2, 2)),
        lambda value: ops.softmax(ops.reshape(value, (4,))),
        *(lambda value, name=name: ops.binary(name, value, 0.0) for name in ("maximum", "minimum")),
        *(lambda value, name=name: ops.binary(name, 0.0, value) for name in ("maximum", "minimum")),
    ]
    for function in functions:
        assert np.isnan(evaluate(isa, function, x)).reshape(4, -1).any(axis=1).all()


@every_isa
def test_cross_entropy_of_huge_logits_is_not_clipped(isa):
    def loss(x):
        return ops.cross_entropy(ops.take(x, [0, 1, 2]), ops.take(x, [3, 4, 5]))

    x = np.array([[900, -300, 0, 0, 1, 0], [900, -300, 0, 1, 0, 0]], np.float32)
    np.testing.assert_array_equal(evaluate(isa, loss, x), [[1200], [0]])


@every_isa
@pytest.mark.parametrize("rows", [2, 17, 64, 1000])
def test_rows_are_shuffled_as_specified(isa, rows):
    x = ops.input_("x", (1,))
    loss = ops.batch_sum(x * ops.variable("w", (1,)))
    engine = native_engine([loss], isa)
    engine.write({"w": np.ones(1)})
    feeds = {"x": np.arange(rows, dtype=np.float32)[:, None]}
    trainer = engine.trainer(Objective(loss, {"w": Rule("0", lm.Sgd(0.0))}), Batching(1, 99), feeds)
    scores = []
    while len(scores) < 2 * rows:
        scores += trainer(feeds, Progress().after(len(scores), rows), 2 * rows - len(scores))[0].tolist()
    np.testing.assert_array_equal(
        scores, np.concatenate([shuffled(99, epoch, np.arange(rows), rows) for epoch in (0, 1)])
    )


@every_isa
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 5, 17])
def test_the_callers_array_is_never_read_past_its_end(isa, dtype, width):
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    fence = ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    x = pages[: mmap.PAGESIZE].view(dtype)[-3 * width :].reshape(3, width)
    x[:] = np.arange(x.size).reshape(x.shape)
    np.testing.assert_array_equal(evaluate(isa, lambda value: value + 1.0, x), x + 1)
    assert _core.tables[isa].magnitude(x) == (x.size - 1 if dtype is np.float32 else -1)


def test_an_array_that_does_not_fit_the_plan_is_refused():
    value = ops.input_("x", (4,)) + 1.0
    predictor = native_engine([value], "baseline").predictor([value])
    for x in (
        np.ones((2, 3), "f4"),
        np.ones((2, 8), "f4")[:, ::2],
        np.ones((2, 4), "i2"),
        np.ones((2, 4), ">f4"),
    ):
        with pytest.raises(ValueError, match="does not fit"):
            predictor({"x": x})


def test_denormals_are_flushed_during_a_run_and_not_afterwards():
    tiny = np.full((1, 1), 1e-30, np.float32)
    assert evaluate("baseline", lambda value: value * 1e-10, tiny) == 0
    assert tiny * np.float32(1e-10) > 0


def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("LAMELLA_ISA", "avx9")
    with pytest.raises(lm.LamellaError, match="this processor runs: .*baseline"):
        lm.Network([lm.Output(2)]).output(np.ones((1, 1)))


@pytest.mark.skipif(platform.system() != "Linux" or not shutil.which("nm"), reason="needs GNU nm")
def test_each_build_of_the_kernels_exports_its_table_and_nothing_else():
    objects = list(Path(__file__).parents[2].glob("build/*/CMakeFiles/*.dir/native/kernels.cpp.o"))
    if not objects:
        pytest.skip("the object files are only there after make build")
    for path in objects:
        symbols = subprocess.run(
            ["nm", "--defined-only", path], capture_output=True, text=True, check=True
        ).stdout
        shared = re.findall(r"^\w+ [A-Zuvw] (\S+)$", symbols, re.MULTILINE)
        assert shared == [f"lamella_{path.parents[1].stem}"]
        assert "_GLOBAL__sub_I" not in symbols, "start-up code would run on every processor"
