"""One run of `train` in several processes."""

import zlib
from dataclasses import replace
from pathlib import Path

from lamella.engines.jax.processes import joined_team
from lamella.workflows.dividing import LATEST_UNLEARNED, TRAINED_AGAIN
from lamella.workflows.preparing import Setup


def agreed(setup: Setup, checkpoint: Path | None) -> Setup:
    """The setup, once every process is known to have the same one, and the same `checkpoint` to resume from."""
    team, spec, notices = joined_team(), setup.spec, setup.notices
    team.check_same("settings", [spec, setup.method.class_weights])
    saved = checkpoint.read_bytes() if checkpoint and checkpoint.exists() else b""
    team.check_same("checkpoint", zlib.crc32(saved), "To resume, every one must see that of rank 0.")
    if "ensemble" in spec:
        spec = {name: value for name, value in spec.items() if name != "ensemble"}
        notices += ("Several processes train one network, not an ensemble.",)
    if setup.stream is None:
        notices += ("This data is not streamed, so every process holds all of it.",)
    notices = tuple(LATEST_UNLEARNED if notice == TRAINED_AGAIN else notice for notice in notices)
    return replace(setup, spec=spec, notices=notices, whole=None)


def follow(setup: Setup, checkpoint: Path | None) -> None:
    """Take the same steps as rank 0, from its `checkpoint` if there is one, and write nothing."""
    setup.method.train(setup.spec, setup.task, setup.stream or setup.train, resume=checkpoint or False)
