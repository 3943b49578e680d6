"""JAX with Optax: a jitted step that gathers its own batch, or a whole round in `scan`."""

import functools

import jax
import jax.numpy as jnp
import optax
from jax import lax

from bench.runners import Base, flow


class Runner(Base):
    def __init__(self, job, scan=False):
        super().__init__(job)
        self.scan, self.answer = scan, jax.jit(self._answer)
        if job.trains:
            self.y, self.optimizer = jnp.asarray(job.y), _optimizer(job)
            self.advance = jax.jit(self._round if scan else self._step, donate_argnums=0)
        self.restart(job.params, None)

    def convert(self, x):
        # Slicing NumPy rows is free and slicing JAX's is a dispatch, so inference keeps many rows as they are.
        return jnp.asarray(x) if self.job.trains or len(x) == 1 else x

    def restart(self, params, seed):
        trained = {name: jnp.array(array) for name, array in params.items()}
        running = {name: trained.pop(name) for name in params if name.endswith((".mean", ".variance"))}
        self.state = trained, running, self.optimizer.init(trained) if self.job.trains else None
        if not self.job.trains:  # Weights that are constants cost nothing to pass.
            self.forward = _as_numpy(jax.jit(functools.partial(self._answer, trained | running)))

    def train(self, order):
        order = order.astype("int32")
        for rows in [order] if self.scan else order:
            self.state, loss = self.advance(self.state, self.x, self.y, rows)
        jax.block_until_ready((self.state, loss))

    def forward(self, x):
        return self.answer(self.state[0] | self.state[1], x).__array__()

    def _round(self, state, x, y, order):
        return lax.scan(lambda state, rows: self._step(state, x, y, rows), state, order)

    def _step(self, state, x, y, rows):
        trained, running, moments = state
        if len(rows) < len(x):
            x, y = (array.at[rows].get(mode="promise_in_bounds") for array in (x, y))
        (loss, running), gradients = jax.value_and_grad(self._loss, has_aux=True)(trained, running, x, y)
        changes, moments = self.optimizer.update(gradients, moments, trained)
        return (optax.apply_updates(trained, changes), running, moments), loss

    def _loss(self, trained, running, x, y):
        updates = {}
        output = flow(self.job.steps, x, functools.partial(_apply, trained | running, updates))
        if self.job.loss == "mse":
            return jnp.mean((output - y) ** 2), updates
        if self.job.smoothing:
            wanted = optax.smooth_labels(jax.nn.one_hot(y, output.shape[-1]), self.job.smoothing)
            return optax.softmax_cross_entropy(output, wanted).mean(), updates
        return optax.softmax_cross_entropy_with_integer_labels(output, y).mean(), updates

    def _answer(self, params, x):
        output = flow(self.job.steps, x, functools.partial(_apply, params, None))
        return output if self.job.loss == "mse" else jax.nn.softmax(output)


def _as_numpy(function):
    return lambda x: function(x).__array__()


def _apply(params, updates, step, x, *others):
    """One step. In training, `updates` collects the new running statistics."""
    own = {name.split(".")[1]: array for name, array in params.items() if name.split(".")[0] == step.name}
    layer = step.layer
    match step.kind:
        case "dense":
            return x @ own["weight"] + own.get("bias", 0)
        case "conv":
            axes, strides = ("NHWC", "HWIO", "NHWC"), (layer.stride, layer.stride)
            summed = lax.conv_general_dilated(x, own["weight"], strides, step.margins, dimension_numbers=axes)
            return summed + own.get("bias", 0)
        case "pool":  # On a CPU this has a much faster gradient than reduce_window.
            (height, width, channels), size = step.shape, layer.size
            windows = x[:, : height * size, : width * size].reshape(-1, height, size, width, size, channels)
            return windows.max((2, 4))
        case "norm":
            if updates is not None:
                for part, measured in {"mean": x.mean((0, 1, 2)), "variance": x.var((0, 1, 2))}.items():
                    updates[f"{step.name}.{part}"] = layer.decay * own[part] + (1 - layer.decay) * measured
                    own[part] = measured
            return (x - own["mean"]) * (own["gamma"] * lax.rsqrt(own["variance"] + layer.eps)) + own["beta"]
        case "lstm":
            return _lstm(x.swapaxes(0, 1) @ own["weight"] + own["bias"], own["recurrent"])
        case "flatten":
            return x.reshape(len(x), -1)
        case "mean":
            return x.mean((1, 2))
    return {"add": jnp.add, "relu": jax.nn.relu, "tanh": jnp.tanh}[step.kind](x, *others)


def _lstm(projected, recurrent):
    def step(state, gates):
        entry, forget, out, candidate = jnp.split(gates + state[0] @ recurrent, 4, axis=-1)
        cell = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(entry) * jnp.tanh(candidate)
        return (jax.nn.sigmoid(out) * jnp.tanh(cell), cell), None

    zeros = jnp.zeros((projected.shape[1], len(recurrent)))
    return lax.scan(step, (zeros, zeros), projected)[0][0]


def _optimizer(job):
    updater = job.updater
    lr = updater.lr if job.rates is None else jnp.asarray(job.rates, jnp.float32).__getitem__
    if updater.type_name() == "adam":
        rule = optax.adam(lr, updater.beta1, updater.beta2, updater.eps)
    else:
        momentum = {"sgd": None, "nesterovs": updater.decays[0]}[updater.type_name()]
        rule = optax.sgd(lr, momentum, nesterov=momentum is not None)
    if not job.spec["l2"]:
        return rule
    penalty = optax.add_decayed_weights(
        job.spec["l2"], lambda params: {name: params[name].ndim > 1 for name in params}
    )
    return optax.chain(penalty, rule)
