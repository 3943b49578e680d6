"""`lamella samples`."""

from pathlib import Path

from lamella.cli.console import notify, say
from lamella.data.samples import SAMPLES, write_samples


def samples(folder: Path = Path(), /) -> None:
    """Write the sample files that the manual's examples use. Nothing is downloaded, and no file is replaced.

    Args:
        folder: Where to write them. By default the current folder.
    """
    written = write_samples(folder)
    for name in written:
        print(f"{name:<19}{SAMPLES[name].about}", flush=True)
    notify(f"{name} is already there, and was left as it is." for name in SAMPLES if name not in written)
    say("The digits are MNIST's (LeCun, Cortes and Burges; CC BY-SA 3.0). Everything else is made up.")
