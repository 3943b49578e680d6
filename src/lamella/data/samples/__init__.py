"""The sample files that the manual's examples use. All are made up, except for MNIST's digits."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lamella.data.samples import pictures, tables
from lamella.errors import FileError
from lamella.files import StrPath, expanded


class Sample(NamedTuple):
    """What a sample file or folder holds, and the function that writes it at a path."""

    about: str
    write: Callable[[Path], None]


SAMPLES = {
    "customers.csv": Sample("2,000 customers, and whether each left", tables.customers),
    "new-customers.csv": Sample("5 more, without the answer", tables.new_customers),
    "next-year.csv": Sample("800 more, after a rise in fees", tables.next_year),
    "houses.csv": Sample("1,000 houses with their prices", tables.houses),
    "reviews.csv": Sample("1,000 reviews, good and bad", tables.reviews),
    "new-reviews.csv": Sample("3 more, without the answer", tables.new_reviews),
    "sales.csv": Sample("Two shops' daily sales, and the promotions to come", tables.sales),
    "trips.csv": Sample("The speed in each second of 150 trips", tables.trips),
    "readings.csv": Sample("1,000 readings of a healthy pump", tables.readings),
    "today.csv": Sample("5 more, of which one is odd", tables.today),
    "fruit": Sample("120 computer-drawn pictures of four fruits", pictures.fruit),
    "snack.jpg": Sample("One more", pictures.snack),
    "handwriting": Sample("1,000 handwritten digits from MNIST", pictures.handwriting),
    "note.jpg": Sample("One more, as ink on paper", pictures.note),
    "swipes": Sample("40 clips of a square that moves left or right", pictures.swipes),
}


def write_samples(folder: StrPath = ".") -> list[str]:
    """Write the sample files that the manual's examples use, and give the names of those written.

    Args:
        folder: Where to write them. It is made if need be. A file or folder that is already there is left alone.
    """
    home = expanded(folder)
    absent = [name for name in SAMPLES if not os.path.lexists(home / name)]
    try:
        home.mkdir(parents=True, exist_ok=True)
        # Each is moved into place whole, so that a second run completes one that was stopped.
        with tempfile.TemporaryDirectory(prefix=".lamella-", dir=home) as unfinished:
            for name in absent:
                SAMPLES[name].write(Path(unfinished, name))
                Path(unfinished, name).rename(home / name)
    except OSError as error:
        raise FileError(f"Cannot write the samples in {folder}: {error.strerror or error}.") from error
    return absent
