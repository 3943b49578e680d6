"""Keras on its JAX backend, compiled, with many steps to a call and a round as one epoch."""

import math

import keras
import numpy as np
from keras import layers

from bench.runners import Base, candidate_third, flow

_PARTS = ("weight", "recurrent", "bias", "gamma", "beta", "mean", "variance")


class Runner(Base):
    def __init__(self, job):
        super().__init__(job)
        self.layers = {step.name: _layer(step, job) for step in job.steps}
        x = keras.Input(job.x.shape[1:])
        output = flow(job.steps, x, lambda step, *x: self.layers[step.name](list(x) if x[1:] else x[0]))
        self.model = keras.Model(x, output if job.loss == "mse" else keras.activations.softmax(output))
        if job.trains:
            loss = "mse" if job.loss == "mse" else "sparse_categorical_crossentropy"
            self.y = job.y
            if job.smoothing:
                loss = keras.losses.CategoricalCrossentropy(label_smoothing=job.smoothing)
                self.y = np.eye(output.shape[-1], dtype=np.float32)[job.y]
            # Several steps to a call run in `scan`, where XLA's convolutions are many times slower.
            steps = 1 if "conv" in job.kinds else math.gcd(job.count, 100)
            self.model.compile(_optimizer(job), loss, jit_compile=True, steps_per_execution=steps)
        self.restart(job.params, None)

    def restart(self, params, seed):
        for step in self.job.steps:
            arrays = [params[name] for part in _PARTS if (name := f"{step.name}.{part}") in params]
            self.layers[step.name].set_weights(
                list(map(candidate_third, arrays)) if step.kind == "lstm" else arrays
            )
        if seed is not None:
            for variable in self.model.optimizer.variables:
                if "learning_rate" not in variable.name:
                    variable.assign(np.zeros(variable.shape, variable.dtype))

    def train(self, order):
        rows = order.ravel()
        self.model.fit(self.x[rows], self.y[rows], self.job.batch, shuffle=False, verbose=0)

    def forward(self, x):
        if self.job.trains:  # With several steps to a call, predict_on_batch takes each row for a batch.
            return np.concatenate([self.model(x[start : start + 1000]) for start in range(0, len(x), 1000)])
        return self.model.predict_on_batch(x)


def _layer(step, job):
    layer, biased = step.layer, f"{step.name}.bias" in job.params
    penalty = keras.regularizers.L2(job.spec["l2"] / 2) if job.spec["l2"] else None
    match step.kind:
        case "dense":
            return layers.Dense(layer.units, use_bias=biased, kernel_regularizer=penalty)
        case "conv":
            geometry = layer.kernel, layer.stride, layer.padding
            return layers.Conv2D(layer.filters, *geometry, use_bias=biased, kernel_regularizer=penalty)
        case "pool":
            return layers.MaxPool2D(layer.size)
        case "norm":
            return layers.BatchNormalization(momentum=layer.decay, epsilon=layer.eps)
        case "lstm":
            return layers.LSTM(layer.units, kernel_regularizer=penalty, recurrent_regularizer=penalty)
        case "relu" | "tanh":
            return layers.Activation(step.kind)
    return {"flatten": layers.Flatten, "mean": layers.GlobalAveragePooling2D, "add": layers.Add}[step.kind]()


class _Listed(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, rates):
        self.rates = rates.astype("float32")

    def __call__(self, step):
        return keras.ops.take(self.rates, keras.ops.cast(step, "int32"))


def _optimizer(job):
    updater = job.updater
    lr = updater.lr if job.rates is None else _Listed(job.rates)
    if updater.type_name() == "adam":
        return keras.optimizers.Adam(lr, updater.beta1, updater.beta2, updater.eps)
    momentum = {"sgd": 0.0, "nesterovs": updater.decays[0]}[updater.type_name()]
    return keras.optimizers.SGD(lr, momentum, nesterov=momentum > 0)
