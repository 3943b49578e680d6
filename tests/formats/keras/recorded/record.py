"""Save small models with whichever Keras is installed, and record what it answers: python record.py [SHARED_FOLDER]

It writes VERSION.zip, with each model in every form that this Keras has, and NAME.npz of its inputs and outputs as
Lamella lays them out. Of the published models in SHARED_FOLDER, it records those that this Keras should run.
It has been run with Keras 1.2.0 (TensorFlow 0.12), 2.0.5 and 2.1.4 (1.5), 2.3.1 (1.15), 2.15.0,
and 3.13.2 and 3.16.0 (JAX).
"""

import sys
import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np
from keras import layers as L
from keras.models import Model, Sequential, load_model

VERSION = tuple(map(int, keras.__version__.split(".")[:2]))
PUBLISHED = {
    (2, 0): ["k2_emotion_xception.hdf5"],
    (2, 1): ["k2_traffic_lstm.h5"],
    (2, 3): ["k2_conv1d.h5"],
    (2, 15): ["k2_spam_embedding.h5"],
    (3, 16): ["k3_iris.keras", "k3_bilstm_legacy.h5"],
}
MODELS = {}


def since(first, before=(9,)):
    def register(make):
        # Keras 3.16 changed what becomes of masks, and 3.13 is recorded only for those.
        if first <= VERSION < before and (VERSION != (3, 13) or "masked" in make.__name__):
            MODELS[make.__name__] = make
        return make

    return register


def graph(shape, *layers):
    x = first = L.Input(shape)
    for layer in layers:
        x = layer(x)
    return Model(first, x)


@since((1,))
def mlp():
    first = L.Dense(7, activation="hard_sigmoid", input_shape=(5,))
    model = Sequential([first, L.BatchNormalization(), L.Dropout(0.2), L.Dense(3), L.Activation("softmax")])
    model.compile("sgd", "categorical_crossentropy")
    return model


@since((1,), (2,))
def old_images():
    x = L.Input((3, 9, 8))
    y = L.Convolution2D(4, 3, 2, border_mode="same", subsample=(2, 1), dim_ordering="th", activation="relu")(
        x
    )
    y = L.MaxPooling2D(dim_ordering="th")(L.ZeroPadding2D((1, 2), dim_ordering="th")(y))
    inner = Sequential([L.Dense(4, input_dim=72), L.BatchNormalization(), L.Dense(4)])
    y = L.Flatten()(y)
    return Model(x, L.merge([L.merge([inner(y), L.Dense(4)(y)], "sum"), L.Dense(2)(y)], "concat"))


@since((1,), (2,))
def old_sequences():
    return Sequential([
        L.Embedding(9, 4, input_length=8), L.Convolution1D(3, 2, border_mode="same"), L.MaxPooling1D(2),
        L.LSTM(3, return_sequences=True), L.GRU(3, return_sequences=True, consume_less="gpu"),
        L.Bidirectional(L.GRU(2, return_sequences=True)), L.LSTM(3, return_sequences=True, consume_less="gpu"),
        L.TimeDistributed(L.Dense(3)), L.SimpleRNN(2),
    ])  # fmt: skip


@since((2,))
def images():
    x = L.Input((9, 8, 3))
    y = L.LeakyReLU(0.2)(L.BatchNormalization(scale=False)(L.Conv2D(4, (3, 2), strides=2, padding="same")(x)))
    z = L.SeparableConv2D(4, 3, padding="same", depth_multiplier=2, activation="elu")(y)
    gate = L.Reshape((1, 1, 4))(L.Dense(4, activation="sigmoid")(L.GlobalAveragePooling2D()(z)))
    y = L.AveragePooling2D(2, padding="same")(L.Add()([y, L.Multiply()([z, gate])]))
    y = L.Concatenate()([L.Conv2DTranspose(2, 3, strides=2, padding="same")(y), L.UpSampling2D()(y)])
    y = L.PReLU(shared_axes=[1, 2])(L.Cropping2D(((1, 0), (0, 1)))(L.ZeroPadding2D((1, 2))(y)))
    return Model(
        x, L.Dense(3)(L.Flatten()(L.Permute((2, 1, 3))(L.Dense(2)(L.MaxPooling2D(3, 2, "same")(y)))))
    )


@since((2,))
def sequences():
    model = graph(
        (9, 3), L.Conv1D(4, 2, padding="causal", dilation_rate=2), L.Conv1D(4, 4, strides=2, padding="same"),
        L.GRU(3, return_sequences=True), L.Bidirectional(L.LSTM(2, return_sequences=True), merge_mode="sum"),
        L.SimpleRNN(3, go_backwards=True), L.RepeatVector(4), L.LSTM(3, return_sequences=True, use_bias=False),
        L.TimeDistributed(L.Dense(2, activation="sigmoid")),
    )  # fmt: skip
    model.compile("sgd", "mae")
    return model


@since((2, 3))
def masked_codes():
    return graph(
        (None,), L.Embedding(9, 4, mask_zero=True), L.Dropout(0.1), L.Bidirectional(L.LSTM(2, return_sequences=True)),
        L.Dense(3), L.GRU(3, reset_after=True), L.Dense(1, activation="sigmoid"),
    )  # fmt: skip


@since((2, 3))
def masked_steps():
    return Sequential(
        [L.Masking(-1.0, input_shape=(6, 2)), L.Dense(3), L.GlobalAveragePooling1D(), L.Dense(2)]
    )


@since((2, 15))
def masked_tags():
    return graph(
        (7,), L.Embedding(9, 4, mask_zero=True), L.LSTM(3, return_sequences=True),
        L.Bidirectional(L.GRU(2, return_sequences=True)), L.TimeDistributed(L.Dense(3, activation="softmax")),
    )  # fmt: skip


@since((2, 1))
def clips():
    frame = Sequential(
        [L.Conv2D(3, 2, input_shape=(5, 4, 2)), L.BatchNormalization(), L.MaxPooling2D(padding="same")]
    )
    return graph(
        (5, 6, 5, 2), L.Conv3D(2, (3, 2, 2), strides=(2, 1, 1), padding="same"), L.AveragePooling3D(2, 1),
        L.TimeDistributed(frame if VERSION >= (3,) else L.Conv2D(3, 2)), L.TimeDistributed(L.GlobalMaxPooling2D()),
        L.LSTM(2),
    )  # fmt: skip


@since((2,))
def nested():
    body = graph(
        (4,), L.Dense(4), L.BatchNormalization(), Sequential([L.Dense(4, input_shape=(4,))]), L.Dense(4)
    )
    body.layers[1].trainable = False
    a, b = L.Input((4,), name="a"), L.Input((4,), name="b")
    left, right = body(a), body(b)
    alike = L.Dense(1, activation="sigmoid", name="alike")(L.Dot(1, normalize=True)([left, right]))
    model = Model([a, b], [alike, L.Dense(2, name="size")(L.Average()([left, L.Maximum()([a, right])]))])
    model.compile("sgd", {"alike": "binary_crossentropy", "size": "mse"})
    return model


@since((2, 15))
def attention():
    x = L.Input((6, 4))
    y = L.LayerNormalization()(x + L.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True))
    z, last = L.GRU(4, return_sequences=True, return_state=True)(y)
    y = L.MultiHeadAttention(2, 2, value_dim=3, dropout=0.1, use_bias=False)(y[:, -3:], z) * 0.5
    y = L.Attention(use_scale=True)([L.Dense(4, activation="gelu")(y), z])
    model = Model(
        x, L.Dense(3)(L.Concatenate()([y[:, 0], last, L.GlobalMaxPooling1D()(L.Softmax(axis=1)(z))]))
    )
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


@since((2, 15))
def pixels():
    return Sequential([
        L.Input((8, 8, 3)), L.RandomFlip(), L.Resizing(6, 10), L.Rescaling(1 / 255, -0.5), L.Normalization(),
        L.Conv2D(4, 3, activation="swish"), L.DepthwiseConv2D(2, padding="same"), L.ReLU(6.0), L.GroupNormalization(2),
        L.Conv2DTranspose(2, 2, strides=3), L.UpSampling2D(interpolation="bilinear"), L.ReLU(1.0, 0.1, 0.2),
        L.GlobalAveragePooling2D(keepdims=True), L.Flatten(), L.UnitNormalization(),
    ])  # fmt: skip


@since((3,))
def channels_first():
    first = {"data_format": "channels_first"}
    return graph(
        (4, 6, 5), L.Conv2D(4, 2, groups=2, **first), L.BatchNormalization(axis=1), L.MaxPooling2D(2, **first)
    )


def examples(name, model, random):
    shapes = model.input_shape if isinstance(model.input_shape, list) else [model.input_shape]
    inputs = [random.randn(3, *[size or 7 for size in shape[1:]]).astype("float32") for shape in shapes]
    if any(isinstance(layer, L.Embedding) for layer in model.layers):
        inputs = [random.randint(0, 9, x.shape) * (random.rand(*x.shape) < 0.7) for x in inputs]
    if name == "masked_steps":
        inputs[0][random.rand(3, 6) < 0.4] = -1
    return [np.round(abs(x) * 80) for x in inputs] if name == "pixels" else inputs


def answers(path, name, model, random):
    inputs = examples(name, model, random)
    outputs = model.predict(inputs if inputs[1:] else inputs[0], verbose=0)
    arrays = {f"input{at}": x for at, x in enumerate(inputs)}
    arrays.update(
        {f"output{at}": y for at, y in enumerate(outputs if isinstance(outputs, list) else [outputs])}
    )
    if name in ("old_images", "channels_first"):
        arrays = {key: np.moveaxis(x, 1, -1) if x.ndim == 4 else x for key, x in arrays.items()}
    np.savez(path, **arrays)


def record(folder):
    for name, make in MODELS.items():
        model, random, path = make(), np.random.RandomState(0), f"{folder}/{name}"
        # No weight stays at its starting value, where a forgotten one would go unseen. Variances stay positive.
        model.set_weights(
            [w + random.uniform(0.05, 0.4, w.shape) * np.sign(w + 1e-3) for w in model.get_weights()]
        )
        # Keras 3 cannot write its own operations to the old format.
        if VERSION < (3,) or name not in ("attention", "masked_codes", "masked_tags"):
            model.save(path + ".h5")
        if VERSION >= (2, 15):
            model.save(path + ".keras")
            model = load_model(path + ".keras")  # Only now does a Normalization see its new weights.
        answers(path, name, model, random)
        if name in ("mlp", "nested"):
            model.save_weights(path + ".weights.h5")
            Path(path + ".json").write_text(model.to_json())
    for name in PUBLISHED.get(VERSION, ()) if sys.argv[1:] else ():
        model = load_model(f"{sys.argv[1]}/{name}", compile=False)
        answers(f"{folder}/published.{name}", name, model, np.random.RandomState(0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(folder)
        with zipfile.ZipFile(keras.__version__ + ".zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path(folder).iterdir()):
                archive.write(str(path), path.name)
