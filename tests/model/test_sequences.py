"""Sequences of different lengths, truncated training and step-by-step inference."""

import numpy as np
import pytest
from same import assert_same_state

import lamella as lm

RANDOM = np.random.default_rng(0)
LENGTHS = np.array([7, 3, 10, 5])
SEQUENCES = [RANDOM.normal(size=(length, 2)) for length in LENGTHS]
LABELS = [np.where(sequence[:, 0] > 0, "up", "down") for sequence in SEQUENCES]
BLOCK = RANDOM.normal(size=(4, 10, 2))


def tagger(**settings):
    return lm.Network([lm.LSTM(4, sequences=True), lm.GRU(3, sequences=True), lm.Output()], **settings)


def test_the_loss_is_summed_over_each_sequences_own_steps():
    net = tagger(classes=["down", "up"])
    chances = [
        net.output(x[None])[0, np.arange(len(x)), (y == "up") * 1]
        for x, y in zip(SEQUENCES, LABELS, strict=True)
    ]
    assert net.fit(SEQUENCES, LABELS).scores[0] == pytest.approx(
        -np.log(np.concatenate(chances)).sum() / 4, rel=1e-5
    )
    answers = net.predict(SEQUENCES)
    assert [len(answer) for answer in answers] == list(LENGTHS)
    assert (
        net.evaluate(SEQUENCES, LABELS).accuracy == (np.concatenate(answers) == np.concatenate(LABELS)).mean()
    )


@pytest.mark.parametrize("filling", [0, -999, np.nan])
def test_what_a_dataset_is_padded_with_does_not_matter(filling):
    padded = np.full((4, 10, 2), filling, float)
    padded[np.arange(10) < LENGTHS[:, None]] = np.concatenate(SEQUENCES)
    nets = [lm.Network([lm.GRU(3), lm.Output()], preprocess="min_max") for _ in range(2)]
    nets[0].fit(lm.Dataset(padded, [0, 1, 1, 0], lengths=LENGTHS))
    nets[1].fit(SEQUENCES, [0, 1, 1, 0])
    assert_same_state(*nets)


def test_one_feature_over_time_needs_no_axis():
    nets = [lm.Network([lm.SimpleRnn(3), lm.Output()]) for _ in range(2)]
    nets[0].fit(BLOCK[..., 0], [0, 1, 1, 0])
    nets[1].fit(BLOCK[..., :1], [0, 1, 1, 0])
    np.testing.assert_array_equal(nets[0].output([[1, 2], [3]]), nets[1].output([[[1], [2]], [[3]]]))


def test_a_network_that_flattens_time_pads_up_to_its_length():
    net = lm.Network([lm.Conv1D(2, 3, padding="causal"), lm.Flatten(), lm.Output()])
    net.fit(SEQUENCES, [0, 1, 1, 0])
    np.testing.assert_allclose(net.output(SEQUENCES[1][None])[0], net.output(SEQUENCES)[1], atol=1e-6)
    with pytest.raises(lm.ShapeError, match=r"\(10, 2\).*\(11, 2\)"):
        net.output(np.zeros((1, 11, 2)))


def test_what_padding_would_hide_is_refused():
    pair = lm.Network([lm.Input(name="a"), lm.Input(name="b"), lm.Add(inputs=["a", "b"]), lm.GRU(2)])
    for call, message in [
        (lambda: lm.Network([lm.Conv1D(2, 4)]).output(SEQUENCES), "shortest sequence has 3 steps"),
        (lambda: tagger().fit(SEQUENCES, [*LABELS[:3], LABELS[1]]), "5 steps for row 3, but y has 3"),
        (
            lambda: pair.output({"a": SEQUENCES, "b": [*SEQUENCES[:3], SEQUENCES[0]]}),
            "differ in length in row 3",
        ),
        (lambda: tagger().fit([SEQUENCES[0], np.zeros((0, 2))], LABELS[:2]), "row 1 is empty"),
    ]:
        with pytest.raises(lm.LamellaError, match=message):
            call()


def test_pieces_carry_the_state_so_their_scores_add_up_to_the_whole():
    whole, pieces = (tagger(updater=lm.Sgd(0)).fit(SEQUENCES, LABELS, truncate=n).scores for n in (None, 4))
    assert len(pieces) == 3
    assert pieces.sum() == pytest.approx(whole[0], rel=1e-5)


def test_truncation_updates_after_each_piece_and_cuts_the_gradient():
    net = lm.Network(
        [lm.SimpleRnn(1, True, "identity"), lm.Loss("mse")], updater=lm.Sgd(0.05), input_shape=(None, 1)
    )
    net.set_params({"0.weight": [[0.5]], "0.recurrent": [[0.8]], "0.bias": [0]})
    x, y, weights, h = [1.0, -2.0, 0.5], [0.3, 0.1, -1.0], np.array([0.5, 0.8, 0]), 0
    for given, wanted in zip(x, y, strict=True):
        seen = np.array([given, h, 1])
        h = weights @ seen
        weights -= 0.05 * 2 * (h - wanted) * seen
    net.fit([x], [y], truncate=1)
    np.testing.assert_allclose([array.item() for array in net.params.values()], weights, rtol=1e-5)


def test_a_stepper_gives_what_the_whole_sequence_would():
    net = tagger(classes=["down", "up"], input_shape=(None, 2))
    step = net.stepper()
    net.fit(SEQUENCES, LABELS)
    whole = net.output(BLOCK)
    np.testing.assert_allclose(step(BLOCK[:, :4]), whole[:, :4], atol=1e-6)
    for time in range(4, 10):
        np.testing.assert_allclose(step(BLOCK[:, time]), whole[:, time], atol=1e-6)
    with pytest.raises(lm.DataError, match="reset"):
        step(BLOCK[:1, 0])
    step.reset()
    np.testing.assert_allclose(step(BLOCK[:1, 0]), whole[:1, 0], atol=1e-6)


def test_a_stepper_takes_codes_and_gives_a_last_steps_answer():
    net = lm.Network([lm.Embedding(5, 3), lm.LSTM(4), lm.Output(5)], input_shape=(None,))
    step = net.stepper()
    answers = [step([code]) for code in (1, 4, 0)]
    np.testing.assert_allclose(answers[-1], net.output([[1, 4, 0]]), atol=1e-6)


@pytest.mark.parametrize(
    "layer", [lm.Bidirectional(lm.GRU(2, sequences=True)), lm.Conv1D(2, 2, padding="same")]
)
def test_a_layer_that_needs_whole_sequences_refuses_pieces(layer):
    net = lm.Network([layer, lm.Output(2)], input_shape=(None, 2))
    for call in (net.stepper, lambda: net.fit(SEQUENCES, LABELS, truncate=2)):
        with pytest.raises(lm.SpecError, match="Layer 0.*needs whole sequences"):
            call()


def test_lengths_may_depend_on_parameters():
    layers = [lm.Dense(1, "identity", bias=False), lm.SkipSteps(inputs=("input", 0)), lm.Loss("mse")]
    net, x = lm.Network(layers, input_shape=(None, 3)), np.random.default_rng(0).random((4, 5, 3))
    assert net.fit(x, 2 * x).scores[0] == pytest.approx((x**2).mean(axis=2).sum(axis=1).mean(), rel=1e-5)
