"""A transposed convolution multiplies no zeros, and gives what the convolution over spaced pixels gives."""

from unittest import mock

import numpy as np
import pytest
from agreement import GRADIENT_KEEPER, INSTRUCTION_SETS, assert_close, assert_engines_agree, normal

import lamella as lm
from lamella.engines.native import fusion

MSE = lm.Output(loss="mse")


@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "dilation", "shape", "channels", "filters"),
    [
        (3, 2, "same", 1, (5, 4), 20, 3),
        (2, 2, "valid", 1, (3, 3), 40, 70),
        (1, 3, "same", 1, (2, 3), 5, 4),  # pixels that no window reaches
        ((3, 2), (1, 3), 1, (2, 1), (4, 5), 6, 17),
        ((4, 1), (2, 1), "same", 1, (9, 1), 33, 9),
        (2, 2, "valid", 1, (4, 1), 3, 50),  # windows that lie end to end
        (3, 2, 3, 1, (6, 6), 4, 5),  # more is cut off than the kernel adds
    ],
)
def test_all_three_passes(kernel, stride, padding, dilation, shape, channels, filters):
    layers = [lm.Conv2D(channels, 1), lm.ConvTranspose2D(filters, kernel, stride, padding, dilation), MSE]
    assert_engines_agree(layers, normal(7, *shape, 2), normal(7, 2), batch_size=4)


@pytest.mark.parametrize(("kernel", "padding"), [(4, "same"), (5, "valid"), (6, 1)])
def test_by_winograd(plans, kernel, padding):
    layers = [lm.Conv2D(30, 1), lm.ConvTranspose2D(21, kernel, 2, padding, activation="tanh"), MSE]
    with mock.patch.object(fusion, "_CLEAR_GAIN", 10):
        assert_engines_agree(layers, normal(7, 7, 6, 2), normal(7, 2), batch_size=4)
    assert plans.kernels().count("from_tiles") >= 9


def test_a_blank_window_opens_no_relu_while_the_biases_are_zero(plans):
    x, gradients = np.zeros((4, 10, 10, 32), np.float32), []
    x[:, 5, 6], x[:, 0, 9] = normal(2, 4, 32)
    for gain in (0, 10):
        net = lm.Network([lm.ConvTranspose2D(32, 5, 2), lm.GlobalAvgPool(), MSE], updater=GRADIENT_KEEPER)
        with mock.patch.object(fusion, "_CLEAR_GAIN", gain):
            net.fit(x, normal(4, 2))
        gradients.append(net.saved().moments["0.bias:mean"])
    assert "from_tiles" in plans.kernels()
    assert_close(*gradients, "the bias's gradient")


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_a_picture_gets_the_same_bits_alone_and_among_others(monkeypatch, isa):
    monkeypatch.setenv("LAMELLA_ISA", isa)
    up = [lm.ConvTranspose2D(*own, 2, "same", activation="tanh") for own in ((100, 3), (40, 4), (3, 5))]
    layers, x = [*up, lm.Loss("mse")], normal(9, 3, 3, 700)
    expected = lm.Network(layers, threads=1).output(x)
    np.testing.assert_array_equal(lm.Network(layers, threads=8).output(x[4:5]), expected[4:5])


def test_one_pixel_by_hand_and_its_weight_as_it_was_given():
    weight = np.arange(24, dtype=np.float32).reshape(2, 2, 2, 3)
    layers = [lm.ConvTranspose2D(3, 2, 2, activation="identity", bias=False), lm.Loss("mse")]
    net = lm.Network(layers, input_shape=(1, 1, 2))
    net.set_params({"0.weight": weight})
    (found,) = net.output(np.array([[[[1.0, 10.0]]]]))
    np.testing.assert_array_equal(found, (weight[:, :, 0] + 10 * weight[:, :, 1])[::-1, ::-1])
    np.testing.assert_array_equal(net.params["0.weight"], weight)
