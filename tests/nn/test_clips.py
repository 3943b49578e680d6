"""Layers for clips: each frame as a picture of its own, 3-D windows by NumPy, and the float64 gradients."""

import numpy as np
import pytest
from agreement import assert_engines_agree, labels, normal
from numpy.lib.stride_tricks import sliding_window_view

import lamella as lm


def clips(lengths, *frame):
    return [normal(length, *frame, seed=row) for row, length in enumerate(lengths)]


RESIDUAL = [
    lm.Conv2D(5, 3, activation="identity", bias=False),
    lm.BatchNorm(activation="relu", name="trunk"),
    lm.DepthwiseConv2D(3, padding="same"),
    lm.Add(inputs=("trunk", 2)),
    lm.MaxPool2D(2),
    lm.Dense(4, "tanh", l2=0.01),
]


@pytest.mark.parametrize("engine", ["native", "jax"])
def test_a_step_on_clips_is_a_step_on_their_frames(engine):
    """Padding must not reach the batch's statistics. The loss of a clip is the sum over its frames."""
    x, y = clips([3, 1, 5], 8, 7, 2), clips([3, 1, 5], 4)
    plain = [layer.replace(l2=None) for layer in RESIDUAL]
    pictures = lm.Network([*plain, lm.Loss("mse")], input_shape=(8, 7, 2), updater=lm.Sgd(0.3))
    layers = [lm.TimeDistributed(plain, name="each"), lm.Loss("mse")]
    net = lm.Network(layers, input_shape=(None, 8, 7, 2), updater=lm.Sgd(0.1), engine=engine)
    net.set_params({f"each.{name}": array for name, array in pictures.params.items()})
    pictures.fit(np.concatenate(x), np.concatenate(y))
    net.fit(x, y)
    for name, array in pictures.params.items():
        np.testing.assert_allclose(net.params[f"each.{name}"], array, atol=1e-6)
    np.testing.assert_allclose(net.output(x)[2], pictures.output(x[2]), atol=1e-5)


@pytest.mark.parametrize(
    ("inner", "lengths", "frame", "batch"),
    [
        (RESIDUAL, [4, 2, 7, 1, 7], (8, 7, 2), 3),
        pytest.param(RESIDUAL, [1, 1], (5, 5, 1), 2, marks=pytest.mark.slow),
        (
            [lm.Augment(), lm.Conv2D(24, 3), lm.Dropout(0.3), lm.Dense(130), lm.Variational(3)],
            [9] * 7,
            (12, 12, 3),
            4,
        ),
        ([lm.Dense(300), lm.Dense(200, "tanh")], [3, 2, 3, 3, 1], (400,), 3),
        ([lm.Reshape((4, 3)), lm.PositionEmbedding(4), lm.TransformerBlock(1), lm.GRU(2)], [2, 3], (12,), 2),
    ],
)
def test_gradients_through_frames(inner, lengths, frame, batch):
    layers = [lm.LearnedScale()] * (inner[0] != lm.Augment()) + [
        lm.TimeDistributed(inner),
        lm.LSTM(3),
        lm.Output(2),
    ]
    assert_engines_agree(layers, clips(lengths, *frame), np.arange(len(lengths)) % 2, batch_size=batch)


def test_gradients_of_three_dimensions():
    layers = [
        lm.Conv3D(4, (2, 3, 3), padding="same"),
        lm.BatchNorm(),
        lm.MaxPool3D((2, 2, 3), padding="same"),
        lm.Conv3D(17, 2, (2, 1, 1), 1, (2, 1, 2), "tanh"),
        lm.AvgPool3D(2, 1, "same"),
        lm.GlobalAvgPool(),
        lm.Output(2),
    ]
    assert_engines_agree(layers, clips([9, 4, 12, 7, 12], 8, 9, 2), np.arange(5) % 2, batch_size=3)


def windows(clip, size, padding, fill):
    padded = np.pad(clip, [*((amount, amount) for amount in padding), (0, 0)], constant_values=fill)
    return sliding_window_view(padded, size, (0, 1, 2))


def test_windows_with_strides_padding_and_dilation():
    x, padding = clips([6, 11], 7, 8, 2), (1, 0, 2)
    conv = lm.Network([lm.Conv3D(3, (3, 2, 2), (2, 1, 3), padding, (2, 3, 1))], input_shape=(None, 7, 8, 2))
    kernel = conv.params["0.weight"].reshape(2, 2, 3, 2, 3)
    largest, mean = (lm.Network([kind(3, (2, 1, 3), padding)]) for kind in (lm.MaxPool3D, lm.AvgPool3D))
    for row, clip in enumerate(x):
        seen = windows(clip, (5, 4, 2), padding, 0)[::2, :, ::3, :, ::2, ::3]
        cubes = windows(clip, (3, 3, 3), padding, np.nan)[::2, :, ::3]
        for net, expected in (
            (conv, np.maximum(np.einsum("zyxcdhw,hwdcf->zyxf", seen, kernel), 0)),
            (largest, np.nanmax(cubes, (4, 5, 6))),
            (mean, np.nanmean(cubes, (4, 5, 6))),
        ):
            answer = net.output(x)[row]
            np.testing.assert_allclose(answer[: len(expected)], expected, atol=1e-5)
            assert not answer[len(expected) :].any()


def test_statistics_and_global_pools_count_each_pixel_of_each_real_frame():
    x = clips([2, 5], 3, 4, 2)
    net = lm.Network([lm.BatchNorm(decay=0), lm.GlobalAvgPool(), lm.Output(2)])
    net.fit(x, [0, 1])
    np.testing.assert_allclose(net.params["0.variance"], np.concatenate(x).var((0, 1, 2)), rtol=1e-5)
    for layer, reduce in ((lm.GlobalAvgPool(), np.mean), (lm.GlobalMaxPool(), np.max)):
        expected = [reduce(clip, (0, 1, 2)) for clip in x]
        np.testing.assert_allclose(lm.Network([layer]).output(x), expected, atol=1e-6)


@pytest.mark.parametrize(
    "layers",
    [
        [lm.TimeDistributed([lm.Conv2D(8, 3), lm.Dense(16)]), lm.GRU(16)],
        [lm.Conv3D(8, 3), lm.MaxPool3D(), lm.Flatten()],
    ],
    ids=["frames", "3-D"],
)
def test_motion_is_learned_from_grey_clips(layers):
    y = np.arange(200) % 2
    columns = (labels(200, 1, classes=8) + np.arange(4) * (2 * y[:, None] - 1)) % 8
    x = (255 * np.eye(8, dtype=np.uint8))[columns][:, :, None].repeat(4, axis=2)
    net = lm.Network([*layers, lm.Output()], updater=lm.Adam(0.01), preprocess=lm.Rescale(1 / 255))
    net.fit(x, y, epochs=15)
    assert net.evaluate(x, y).accuracy == 1


def test_clips_may_come_in_pieces():
    x, y = normal(2, 6, 5, 5, 1), labels(2, 6, classes=2)
    net = lm.Network(
        [lm.TimeDistributed(lm.Conv2D(2, 3)), lm.TimeDistributed(lm.Flatten()), lm.GRU(3, True), lm.Output()]
    )
    net.fit(x, y, truncate=4)
    step = net.stepper()
    np.testing.assert_allclose(np.stack([step(x[:, at]) for at in range(6)], 1), net.output(x), atol=1e-6)


def test_a_frozen_inner_layer_stays_as_it_is():
    layers = [
        lm.TimeDistributed([lm.Dense(3, frozen=True), lm.Dense(3, "tanh")]),
        lm.LastStep(),
        lm.Output(2),
    ]
    net = lm.Network(layers, input_shape=(None, 4))
    before = net.params
    net.fit(normal(4, 3, 4), [0, 1, 0, 1])
    assert [name for name, x in net.params.items() if (x == before[name]).all()] == ["0.0.weight", "0.0.bias"]


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        ([], "needs a layer"),
        ([lm.Output(2)], "Output cannot go inside"),
        ([lm.Conv3D(2, 1)], "Conv3D cannot go inside"),
        ([lm.Dense(2, updater=lm.Sgd())], "on TimeDistributed itself"),
        ([lm.Dense(2, inputs="later")], "inner layer 0 .Dense.*later"),
        ([lm.Conv2D(2, 9)], "Layer 0 .TimeDistributed.: inner layer 0 .Conv2D.: a window"),
    ],
)
def test_what_cannot_run_on_a_frame_is_refused(inner, message):
    with pytest.raises(lm.LamellaError, match=message):
        lm.Network([lm.TimeDistributed(inner)], input_shape=(None, 4, 4, 1)).summary()


def test_a_kernel_of_countless_frames_is_refused_at_once():
    with pytest.raises(lm.SpecError, match="may span 64 frames"):
        lm.Conv3D(1, (1 << 22, 1, 1))
