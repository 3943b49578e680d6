"""`lamella demo`."""

import sys
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

import lamella as lm
from lamella.cli.invocation import command_line
from lamella.cli.saving import destination
from lamella.formats import check_destination
from lamella.report.companions import Companions
from lamella.report.events import Job
from lamella.workflows.destination import Destination

_SHOWN = 5


def demo(*, out: Path | None = None) -> None:
    """Train LeNet on the built-in digits, save it, load it again and read a few.

    Args:
        out: Where to save the model. By default digits.lamella, and an earlier model of that name is kept.
    """
    place = destination(out, Path("digits.lamella"))
    check_destination(place.path)
    job = Job(data={"data": "digits"}, command=command_line(), directory=str(Path.cwd()))
    with place.claimed(), Companions(place.path, job=job) as companions:
        _show(place, companions)


def _show(place: Destination, companions: Companions) -> None:
    out = place.path
    train, test = lm.datasets.digits()
    layers = [
        lm.Conv2D(20, 5),
        lm.MaxPool2D(2),
        lm.Conv2D(50, 5),
        lm.MaxPool2D(2),
        lm.Dense(500),
        lm.Output(10),
    ]
    net = lm.Network(layers, updater=lm.Adam(lm.OneCycle(0.003)))
    print(f"Training LeNet on {len(train):,} handwritten digits.", file=sys.stderr)
    history = net.fit(train, epochs=5, batch_size=64, listeners=[companions, lm.ProgressBar()])
    print(f"That took {history.seconds:.1f} seconds.\n", file=sys.stderr)
    print(evaluation := net.evaluate(test))
    with place.saving():
        net.save(out)
    print(f"\nSaved as {out}. Loaded again, the model reads these digits, which it has never seen:\n")
    print(_drawing(test.x[:_SHOWN]))
    print("".join(f"{digit:^15}" for digit in lm.load(out).predict(test.x[:_SHOWN])))
    told = companions.leave_report(net, test, evaluation=evaluation)
    print(f"\n{told}\nTo draw digits of your own for it to read, run: lamella board", file=sys.stderr)


def _drawing(images: NDArray[Any]) -> str:
    """Digits side by side in plain characters, each of which covers two pixels across and four down."""
    shades = images.reshape(len(images), 7, 4, 14, 2).mean(axis=(2, 4)).astype(int) * 6 // 256
    return "\n".join(
        " ".join("".join(" .+#@@"[shade] for shade in row) for row in rows) for rows in shades.swapaxes(0, 1)
    )
