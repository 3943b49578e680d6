"""Convert small Keras networks with tf2onnx, and record what Keras answers, as record_pytorch.py does for PyTorch.

It has been run with TensorFlow 2.15 and tf2onnx 1.17: python record_tensorflow.py
"""

import base64
import io
from pathlib import Path

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from tensorflow.keras import layers as L


def attention(x):
    x = L.LayerNormalization()(x + L.MultiHeadAttention(2, 3)(x, x))
    return L.GlobalAveragePooling1D()(L.Dense(4, "gelu")(x))


# By name: the shape of an example, and the layers.
NETWORKS = {
    "images": lambda: ((9, 8, 3), [
        L.Rescaling(0.5, -1), L.Conv2D(4, 3, 2, "same"), L.BatchNormalization(), L.ReLU(6.0), L.SeparableConv2D(4, 2),
        L.UpSampling2D(), L.AveragePooling2D(3, 2, "same"), L.Conv2DTranspose(2, 3, 2, "same", activation="swish"),
        L.MaxPooling2D(), L.Flatten(), L.Dense(3, "softmax"),
    ]),
    "grey": lambda: ((6, 6, 1), [L.Conv2D(2, 3, activation="relu"), L.Conv2D(1, 1, activation="sigmoid")]),
    "words": lambda: ((None,), [
        L.Embedding(9, 4), L.Conv1D(4, 3, padding="same", activation="relu"), L.MaxPooling1D(),
        L.Bidirectional(L.LSTM(3, return_sequences=True)), L.GRU(3), L.Dense(1, "sigmoid"),
    ]),
    "steps": lambda: ((6, 3), [
        L.SimpleRNN(3, return_sequences=True), L.LSTM(3, "relu"), L.RepeatVector(4),
        L.GRU(3, return_sequences=True, reset_after=False), L.TimeDistributed(L.Dense(2)),
    ]),
    "attention": lambda: ((6, 4), [attention]),
}  # fmt: skip

for name, make in NETWORKS.items():
    (shape, layers), random = make(), np.random.default_rng(0)
    y = first = L.Input(shape, name="x")
    for layer in layers:
        y = layer(y)
    net = tf.keras.Model(first, y)
    net.set_weights([w + random.uniform(0.05, 0.3, w.shape) * np.sign(w + 1e-3) for w in net.get_weights()])
    x = random.integers(0, 9, (3, 7)) if name == "words" else random.standard_normal((3, *shape))
    np.savez_compressed(stored := io.BytesIO(), input0=x.astype("f4"), output0=net(x.astype("f4")))
    model, _ = tf2onnx.convert.from_keras(net, [tf.TensorSpec((None, *shape), name="x")], opset=15)
    del model.graph.value_info[:]
    onnx.helper.set_model_props(model, {"recorded": base64.b64encode(stored.getvalue()).decode()})
    onnx.save(model, Path(__file__).with_name(f"{name}.tf2onnx.onnx"))
