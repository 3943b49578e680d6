"""`Network.from_spec` takes what `--print-spec` prints, and carries all of it out."""

import copy
import pickle

import msgspec
import numpy as np
import pytest
from same import assert_same_state

import lamella as lm
from lamella import defaults
from lamella.formats import native
from lamella.model import state

X = np.random.default_rng(0).normal(size=(120, 4)).astype(np.float32)
DATA = lm.Dataset(X, np.where(X[:, 0] + X[:, 1] * X[:, 2] > 0, "yes", "no"))
SPEC = {
    "layers": [{"type": "dense", "units": 16}, {"type": "output", "units": 2}],
    "input_shape": 4,
    "updater": {"type": "adam", "lr": {"type": "one_cycle", "lr": 0.1}},
    "fit": {"epochs": 12, "batch_size": 16, "validation": 0.2, "patience": 3},
    "ensemble": 3,
}
SIZES = pytest.mark.parametrize("spec", [SPEC | {"ensemble": 1}, SPEC], ids=["one", "three"])


def trained(spec, **options):
    (net := lm.Network.from_spec(spec)).fit(DATA, **options)
    return net


@pytest.mark.parametrize("form", ["text", "file", "dict"])
def test_the_printed_recipe_trains_to_the_default_model(form, tmp_path):
    spec = defaults.override(defaults.recipe(DATA), epochs=4)
    (path := tmp_path / "spec.toml").write_bytes(msgspec.toml.encode(spec))
    net = lm.Network.from_spec({"text": path.read_text(), "file": path, "dict": spec}[form])
    history = net.fit(X, DATA.y)
    assert [len(own.validation) for own in history.members] == [4] * 12
    net.save(tmp_path / "a.lamella")
    defaults.train_spec(spec, DATA).network.save(tmp_path / "b.lamella")
    assert (tmp_path / "a.lamella").read_bytes() == (tmp_path / "b.lamella").read_bytes()
    assert list(net.saved().notes) == ["training data"]


def test_validation_and_patience_are_those_of_fit():
    plain = SPEC | {"ensemble": 1, "fit": {"epochs": 12, "batch_size": 16}}
    expected = trained(plain, validation=0.2, listeners=[lm.EarlyStopping(3)])
    assert_same_state(trained(SPEC | {"ensemble": 1}), expected)
    assert not np.array_equal(trained(plain).output(X), expected.output(X))


@SIZES
def test_arguments_come_before_the_spec(spec):
    history = lm.Network.from_spec(spec).fit(DATA, epochs=2, batch_size=60, validation=DATA[:10])
    assert (len(history.scores), len(history.validation)) == (4, 2)


@SIZES
def test_the_plan_lasts_until_the_network_is_trained(spec, tmp_path):
    net, expected = lm.Network.from_spec(spec), trained(spec)
    net.save(tmp_path / "untrained.lamella")
    with pytest.raises(lm.DataError):
        net.fit(X, DATA.y[:5])
    settled = copy.copy(net)
    settled.fit(DATA, epochs=0)
    others = [lm.load(tmp_path / "untrained.lamella"), pickle.loads(pickle.dumps(net)), settled]
    for other in [*others, lm.Network.from_spec(net.spec), net]:
        other.fit(DATA)
        assert_same_state(other, expected)
    net.set_learning_rate(0.001)
    further = net.fit(DATA, epochs=1)
    assert (further.validation, further.members, "ensemble" in net.spec) == ([], (), False)


def test_every_member_starts_from_parameters_that_were_given():
    net, weight = lm.Network.from_spec(SPEC), np.linspace(-1, 1, 64, dtype="f").reshape(4, 16)
    net.set_params({"0.weight": weight})
    net.freeze(0)
    net.fit(DATA)
    for number in (1, 2, 3):
        np.testing.assert_array_equal(net.params[f"member{number}_0.weight"], weight)
    assert not np.array_equal(net.params["member1_1.weight"], net.params["member2_1.weight"])


@SIZES
def test_fit_resumes_after_ctrl_c_and_from_a_checkpoint(spec, tmp_path, monkeypatch):
    class Interrupt:
        def on_epoch(self, run):
            if run.epoch == 2:
                raise KeyboardInterrupt

    monkeypatch.setattr("lamella.fitting.member._SECONDS_A_TURN", 0)
    net = lm.Network.from_spec(spec)
    with pytest.raises(KeyboardInterrupt):
        net.fit(DATA, listeners=[Interrupt(), lm.Checkpoint(tmp_path / "run")])
    for stopped in (net, lm.load(tmp_path / "run")):
        assert stopped.fit(DATA, resume=True).first_step >= 12
        assert_same_state(stopped, trained(spec))
        assert list(stopped.saved().notes) == ["training data"]


def test_what_an_ensemble_cannot_do_is_refused():
    with pytest.raises(lm.SpecError, match="Take ensemble out"):
        lm.Network.from_spec(SPEC).fit(iter([(X, DATA.y)]))
    with pytest.raises(lm.SpecError, match="nothing to resume"):
        trained(SPEC, resume=True)


def test_members_write_no_files_and_lower_each_graph_once(tmp_path, monkeypatch):
    def counted(function, calls):
        return lambda *given, **options: calls.append(given[-1]) or function(*given, **options)

    written, lowered = [], []
    monkeypatch.setattr(native, "write", counted(native.write, written))
    monkeypatch.setattr(state, "lower", counted(state.lower, lowered))
    defaults.train_spec(SPEC, DATA, checkpoint=tmp_path / "run")
    assert written == [tmp_path / "run"] * 2
    assert len(lowered) <= 2 * 3 + 2  # each member in and outside training, and the template twice


def test_a_note_is_kept_without_touching_the_weights(tmp_path):
    net = lm.Network.from_spec(SPEC)
    net.set_note("owner", {"teams": ("a", "b")})
    net.fit(DATA)
    net.set_note("rows", {"count": 120})
    net.note("owner")["teams"].clear()
    assert net._model._engine is None
    net.save(tmp_path / "m.lamella")
    loaded = lm.load(tmp_path / "m.lamella")
    loaded.set_note("rows", None)
    assert (loaded.note("owner"), loaded.note("rows")) == ({"teams": ["a", "b"]}, None)
    assert net.note("rows") == {"count": 120}
    for name, data in [("plan", {}), ("unfinished/x", {}), (3, {}), ("x", [1]), ("x", {"a": object()})]:
        with pytest.raises(lm.SpecError):
            net.set_note(name, data)
