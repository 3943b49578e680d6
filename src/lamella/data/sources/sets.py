"""The training set and the test set of a folder, whatever kind of examples it holds."""

from dataclasses import replace

from lamella.data.images.formats import PICTURES, are_pictures
from lamella.data.sources.files import is_hidden
from lamella.data.sources.folder import Wanted, left_out, parted
from lamella.data.sources.origin import Origin
from lamella.data.sources.shards import TABLES, is_table
from lamella.data.text.documents import TEXTS, are_documents
from lamella.data.video.formats import CLIPS, are_clips


def file_examples(origin: Origin) -> Wanted | None:
    """Which of the files are examples, if each example is a file."""
    kinds = ((are_clips, CLIPS), (are_pictures, PICTURES), (are_documents, TEXTS))
    return next((wanted for claims, wanted in kinds if claims(origin.files)), None)


def sets_of(origin: Origin, classes: bool) -> tuple[Origin, Origin | None] | None:
    """See `Origin.splits`."""
    if wanted := file_examples(origin):
        return parted(origin, wanted, classes)
    # Folders such as year=2024/ are columns, and must stay above their files.
    plain = not any("=" in name for file in origin.files for name in file.below[:-1])
    if plain and any(map(is_table, origin.files)) and (found := parted(origin, TABLES, classes, True)):
        return found
    folders = {file.below[0].lower(): file.below[0] for file in origin.files if len(file.below) > 1}
    if not {"train", "test"} <= folders.keys():
        return None
    train, test = origin.within(folders.pop("train")), origin.within(folders.pop("test"))
    return replace(
        train, notices=left_out([f"{name}/" for name in folders.values() if not is_hidden(name)])
    ), test
