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
        updates = {"key": jax.random.fold_in(jax.random.key(0), y.ravel()[0].astype(int))}
        output = flow(self.job.steps, x, functools.partial(_apply, trained | running, updates))
        del updates["key"]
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
    """One step. In training, `updates` has a random key, and collects the new running statistics."""
    own = step.own(params)
    layer = step.layer
    match step.kind:
        case "dense":
            return x @ own["weight"] + own.get("bias", 0)
        case "embed":
            return own["weight"].at[x].get(mode="promise_in_bounds")
        case "conv1d":
            axes = "NWC", "WIO", "NWC"
            return (
                lax.conv_general_dilated(x, own["weight"][:, 0], (1,), "VALID", dimension_numbers=axes)
                + own["bias"]
            )
        case "conv":
            axes, strides = ("NHWC", "HWIO", "NHWC"), (layer.stride, layer.stride)
            summed = lax.conv_general_dilated(x, own["weight"], strides, step.margins, dimension_numbers=axes)
            return summed + own.get("bias", 0)
        case "depthwise":  # On a CPU, shifted copies have a much faster gradient than a grouped convolution.
            padded, (height, width, _), stride = (
                jnp.pad(x, [(0, 0), *step.margins, (0, 0)]),
                step.shape,
                layer.stride,
            )
            return own.get("bias", 0) + sum(
                padded[:, i::stride, j::stride][:, :height, :width] * own["weight"][i, j, :, 0]
                for i in range(layer.kernel)
                for j in range(layer.kernel)
            )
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
        case "layer_norm":
            return jax.nn.standardize(x, epsilon=layer.eps) * own["gamma"] + own["beta"]
        case "dropout":
            if updates is None:
                return x
            updates["key"], key = jax.random.split(updates["key"])
            return jnp.where(jax.random.bernoulli(key, layer.rate, x.shape), 0, x / (1 - layer.rate))
        case "lstm" | "gru":
            every, last = _recurrent(step.kind, x, own)
            return every.swapaxes(0, 1) if layer.sequences else last
        case "bilstm":
            ways = [_recurrent("lstm", x, own, way)[1] for way in ("forward.", "backward.")]
            return jnp.concatenate(ways, -1)
        case "flatten":
            return x.reshape(len(x), -1)
        case "mean":
            return x.mean(tuple(range(1, x.ndim - 1)))
        case "max":
            return x.max(1)
        case "gelu":
            return jax.nn.gelu(x, approximate=False)
    return {"add": jnp.add, "relu": jax.nn.relu, "tanh": jnp.tanh}[step.kind](x, *others)


def _recurrent(kind, x, own, way=""):
    """The outputs of every step, time first, and of the last."""
    recurrent = own[f"{way}recurrent"]

    def lstm(state, gates):
        entry, forget, out, candidate = jnp.split(gates + state[0] @ recurrent, 4, axis=-1)
        cell = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(entry) * jnp.tanh(candidate)
        shown = jax.nn.sigmoid(out) * jnp.tanh(cell)
        return (shown, cell), shown

    def gru(state, gates):
        given, kept = jnp.split(gates, 3, axis=-1), jnp.split(state[0] @ recurrent, 3, axis=-1)
        reset, update = (jax.nn.sigmoid(given[n] + kept[n]) for n in (0, 1))
        candidate = jnp.tanh(given[2] + reset * (kept[2] + own["candidate_bias"]))
        shown = candidate + update * (state[0] - candidate)
        return (shown,), shown

    projected = x.swapaxes(0, 1) @ own[f"{way}weight"] + own[f"{way}bias"]
    zeros = jnp.zeros((len(x), len(recurrent)))
    cell, start = (lstm, (zeros, zeros)) if kind == "lstm" else (gru, (zeros,))
    last, every = lax.scan(cell, start, projected, reverse=way == "backward.")
    return every, last[0]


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
