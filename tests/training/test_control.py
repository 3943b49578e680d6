"""Listeners, validation, stopping, changing the rate, divergence and Ctrl-C."""

import io
import os
import re
import signal
import sys
import threading

import numpy as np
import pytest
from same import assert_same_state
from sklearn.metrics import r2_score

import lamella as lm

X, Y = np.random.default_rng(0).normal(size=(60, 5)), np.arange(60) % 3


def small(**settings):
    return lm.Network([lm.Dense(32), lm.Output()], **{"updater": lm.Adam(0.02), **settings})


class Diary(lm.Listener):
    every = 3

    def __init__(self):
        self.entries = []

    def on_start(self, run):
        self.entries.append(("start", run.step, run.last_step))

    def on_step(self, run):
        self.entries.append(("step", run.step, run.network.step))

    def on_epoch(self, run):
        self.entries.append(("epoch", run.step, run.epoch))

    def on_end(self, run):
        self.entries.append(("end", run.step, run.failed))


def test_hooks_come_in_order_and_count_over_the_models_life():
    net, diary = small(), Diary()
    net.fit(X, Y)
    history = net.fit(X, Y, epochs=2, listeners=diary)
    assert diary.entries == [
        ("start", 2, 6), ("step", 3, 3), ("epoch", 4, 2), ("step", 6, 6), ("epoch", 6, 3), ("end", 6, False),
    ]  # fmt: skip
    assert (history.epochs, history.first_step, len(history.scores)) == (2, 2, 4)


def test_a_listener_may_change_its_every_and_read_a_sample():
    class Widening:
        every = 1

        def on_step(self, run):
            seen.append((run.step, run.network.activations(run.sample, 0).shape))
            self.every *= 2

    seen = []
    small().fit(X, Y, epochs=5, listeners=[Widening()])
    assert seen == [(step, (60, 32)) for step in (1, 2, 4, 8)]


def test_the_score_is_printed_and_the_bar_is_quiet_off_a_terminal(capsys):
    scores = small().fit(X, Y, epochs=3, listeners=[lm.ScoreListener(every=3), lm.ProgressBar()]).scores
    assert capsys.readouterr() == (f"step 3: score {scores[2]:.6g}\nstep 6: score {scores[5]:.6g}\n", "")


def test_the_bar_shows_on_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    small().fit(X, Y, epochs=3, listeners=[lm.ProgressBar()])
    assert re.search("epoch 3/3.*steps/s", terminal.getvalue())


def test_validation_agrees_with_evaluate():
    net = small(l2=0.1)
    rows = net.fit(X[:40], Y[:40], epochs=2, validation=(X[40:], Y[40:])).validation
    loss = -np.log(net.output(X[40:])[np.arange(20), Y[40:]]).mean()
    assert [row["epoch"] for row in rows] == [1, 2]
    assert rows[1] == pytest.approx(
        {"epoch": 2, "loss": loss, "accuracy": net.evaluate(X[40:], Y[40:]).accuracy}
    )

    net, y = lm.Network([lm.Output(loss="mse", scale_target=True)]), X[:, :2] * 100 + 500
    rows = net.fit(X, y, validation=[X, y]).validation
    assert rows[0]["r2"] == pytest.approx(net.evaluate(X, y).r2)


def test_a_held_out_share_reaches_neither_training_nor_preprocessing():
    held, direct, (train, test) = (
        small(preprocess="standardize"),
        small(preprocess="standardize"),
        lm.Dataset(X, Y).split(0.25),
    )
    assert held.fit(X, Y, validation=0.25).validation == direct.fit(train, validation=test).validation
    assert_same_state(held, direct)
    assert small().fit(X, Y, validation=0.0).validation == []


@pytest.mark.parametrize(("patience", "epochs"), [(3, 200), (100, 30)])
def test_early_stopping_ends_with_the_best_weights(patience, epochs):
    net, held_out = small(), (X[40:], Y[40:])
    history = net.fit(
        X[:40], Y[:40], epochs=epochs, validation=held_out, listeners=[lm.EarlyStopping(patience)]
    )
    losses = [row["loss"] for row in history.validation]
    assert history.best_epoch == np.argmin(losses) + 1 < len(losses)
    assert len(losses) == min(history.best_epoch + patience, epochs)
    assert bool(history.stopped) == (patience == 3)
    assert net.evaluate(*held_out).log_loss == pytest.approx(min(losses), rel=1e-5)


def test_early_stopping_by_accuracy_seeks_the_highest():
    stopping = lm.EarlyStopping(4, "accuracy")
    history = small().fit(X, Y, epochs=300, validation=(X, Y), listeners=[stopping])
    assert history.best_epoch == np.argmax([row["accuracy"] for row in history.validation]) + 1 > 1


def test_a_time_budget_ends_an_endless_run():
    history = small().fit(X, Y, epochs=10**12, listeners=[lm.TimeBudget(0.01)])
    assert history.stopped == "its 0.01 seconds were used up"


def test_changing_the_rate_keeps_the_moments_and_the_step_count():
    class Halve:
        def on_epoch(self, run):
            run.network.set_learning_rate(0.01)

    scheduled, between, within = small(updater=lm.Adam({0: 0.02, 2: 0.01})), small(), small()
    scheduled.fit(X, Y, epochs=3)
    scheduled.set_learning_rate(0.01)
    between.fit(X, Y)
    between.set_learning_rate(0.01)
    between.fit(X, Y, epochs=2)
    within.fit(X, Y, epochs=3, listeners=[Halve()])
    assert_same_state(between, scheduled)
    assert_same_state(within, scheduled)


def test_another_kind_of_updater_starts_its_moments_afresh():
    net = small()
    net.fit(X, Y)
    net.set_updater(lm.Adam(0.5))
    assert net.saved().moments["0.weight:square"].any()
    net.set_updater(lm.RmsProp())
    assert net.saved().moments == {}
    assert len(net.fit(X, Y).scores) == 2


@pytest.mark.parametrize("call", [lambda net: net.fit(X, Y), lambda net: net.freeze(0)])
def test_a_listener_cannot_pull_the_network_from_under_training(call):
    class Meddler:
        def on_step(self, run):
            call(run.network)

    with pytest.raises(lm.SpecError, match="train"):
        small().fit(X, Y, listeners=[Meddler()])


@pytest.mark.parametrize("engine", ["native", "jax"])
def test_divergence_goes_back_to_finite_weights_and_names_both_steps(engine):
    net, diary = lm.Network([lm.Output(1, "mse")], updater=lm.Sgd({0: 0.01, 4: 1e4}), engine=engine), Diary()
    net.fit(X, Y, epochs=2, batch_size=60)
    with pytest.raises(lm.DivergenceError, match="learning rate") as caught:
        net.fit(X, Y, epochs=500, batch_size=60, listeners=[diary])
    failed, restored = map(int, re.findall(r"step (\d+)", str(caught.value)))
    assert 2 <= restored == net.step < failed < 15
    assert diary.entries[-1] == ("end", restored, True)
    assert np.isfinite(net.output(X)).all()
    net.set_learning_rate(0.01)
    assert np.isfinite(net.fit(X, Y, batch_size=60).scores).all()


def test_divergence_in_the_very_last_step_is_caught():
    net = lm.Network([lm.Output(1, "mse")], updater=lm.Sgd(1e38))
    with pytest.raises(lm.DivergenceError, match="step 1 left numbers that are not finite.*after step 0"):
        net.fit(X, Y * 1000, batch_size=60)
    assert np.isfinite(net.output(X)).all()


def test_ctrl_c_within_the_engine_leaves_weights_that_match_the_step_count():
    class Alarm:
        def on_pause(self, run):
            if not run.step:
                threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()

    net, again = small(), small()
    with pytest.raises(KeyboardInterrupt):
        net.fit(X, Y, epochs=10**12, batch_size=60, listeners=[Alarm()])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    again.fit(X, Y, epochs=net.step, batch_size=60)
    assert_same_state(net, again)


def test_ctrl_c_is_not_held_back_while_waiting_for_a_batch():
    def batches():
        yield X, Y
        signal.raise_signal(signal.SIGINT)
        pytest.fail("Ctrl-C was held back")

    net = small(classes=[0, 1, 2])
    with pytest.raises(KeyboardInterrupt):
        net.fit(batches)
    assert net.step == 1


def test_other_listeners_end_with_the_best_weights_and_a_checkpoint_with_the_latest(tmp_path):
    class Last:
        def on_epoch(self, run):
            self.latest = run.network.params

        def on_end(self, run):
            self.final = run.network.params

    net, last, path = small(), Last(), tmp_path / "run.lamella"
    listeners = [lm.EarlyStopping(2), last, lm.Checkpoint(path)]
    history = net.fit(X, Y, epochs=100, validation=0.3, listeners=listeners)
    assert history.best_epoch < history.epochs
    np.testing.assert_equal(last.final, net.params)
    np.testing.assert_equal(lm.load(path).params, last.latest)


class Crash(lm.Listener):
    def on_epoch(self, run):
        if run.epoch == 2:
            raise KeyboardInterrupt


@pytest.mark.parametrize("members", [1, 2])
def test_starting_afresh_keeps_a_run_that_was_cut_short_and_no_other(tmp_path, members):
    def fit(*listeners, start=None):
        spec = {"layers": [{"type": "Output"}], "ensemble": members, "fit": {"epochs": 4}}
        net = lm.load(start) if start else lm.Network.from_spec(spec)
        net.fit(X, Y, listeners=[lm.Checkpoint(path, every=1), *listeners], resume=bool(start))
        return net

    path = tmp_path / "run.lamella"
    with pytest.raises(KeyboardInterrupt):
        fit(Crash())
    with pytest.warns(lm.LamellaWarning, match=r"kept as .*run\.1\.lamella"):
        whole = fit()
    fit()
    assert_same_state(fit(start=tmp_path / "run.1.lamella"), whole)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["run.1.lamella", "run.lamella"]


def test_validation_counts_rows_by_their_weights():
    net, weights = small(), np.arange(60.0) % 7
    measured = net.fit(X, Y, validation=(X, Y, weights)).validation[0]
    assert measured["accuracy"] == pytest.approx(np.average(net.predict(X) == Y, weights=weights))

    net, y = lm.Network([lm.Output(loss="mse")]), X[:, 0] + X[:, 1] ** 2
    measured = net.fit(X, y, validation=(X, y, weights)).validation[0]
    assert measured["r2"] == pytest.approx(r2_score(y, net.predict(X), sample_weight=weights), abs=1e-5)
