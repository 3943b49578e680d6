"""Looking at what the JAX engine would have a GPU do."""

import contextlib
from unittest import mock

import jax

from lamella.engines.jax.programs import Programs
from lamella.engines.jax.trainer import DeviceTrainer


def trainer_of(net):
    (found,) = (found for found in net._model._remembered.values() if isinstance(found, DeviceTrainer))
    return found


def for_cuda(net, x, y, program, **settings):
    """The text of one of a network's training programs, lowered for CUDA. Nothing is compiled or run."""
    texts = []

    class Lowered(Exception):
        pass

    def lower(self, staged, steps):
        arguments = self._engine.state, staged.scores, staged.batches, staged.table
        texts.append(jax.export.export(getattr(self, program), platforms=["cuda"])(*arguments).mlir_module())
        raise Lowered

    with mock.patch.object(Programs, "run", lower), contextlib.suppress(Lowered):
        net.fit(x, y, **settings)
    return texts[0]
