"""One run of `train` in several processes."""

from dataclasses import replace
from pathlib import Path

import msgspec

from lamella.defaults.checkpoints import checksum
from lamella.engines.jax.processes import check_agreed
from lamella.workflows.preparing import Setup
from lamella.workflows.single import fit_single


def agreed(setup: Setup, checkpoint: Path | None) -> Setup:
    """The setup, once every process is known to have the same one, and the same `checkpoint` to resume from."""
    facts = [
        checksum(setup.train),
        setup.training_rows,
        setup.train.schema,
        setup.stream and setup.stream.buffer,
    ]
    check_agreed("data", msgspec.json.encode(facts))
    check_agreed("settings", msgspec.json.encode([setup.spec, repr(setup.method.class_weights)]))
    check_agreed("checkpoint", checkpoint.read_bytes() if checkpoint and checkpoint.exists() else b"")
    if "ensemble" not in setup.spec:
        return setup
    spec = {name: value for name, value in setup.spec.items() if name != "ensemble"}
    return replace(
        setup, spec=spec, notices=(*setup.notices, "Several processes train one network, not an ensemble.")
    )


def follow(setup: Setup, checkpoint: Path | None) -> None:
    """Take the same steps as rank 0, from its `checkpoint` if there is one, and write nothing."""
    rows = replace(setup.train, y=None, classes=None) if setup.task == "autoencode" else setup.train
    fit_single(setup.method, setup.spec, setup.stream or rows, (), resume_from=checkpoint)
