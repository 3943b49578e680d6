"""Clips as a Dataset, in a form that is chosen for them or that a model was trained on."""

import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from lamella.data.chunks import CHUNK_BYTES, as_read
from lamella.data.dataset import Dataset, changed, noted
from lamella.data.encoders.base import Encoded
from lamella.data.encoders.video import MAX_FRAMES, NO_BACKBONE, VideoEncoder
from lamella.data.images.photographs import Sample, sampled
from lamella.data.images.read import DEFAULT_SIDE, Size, checked_size, file_names
from lamella.data.labelling import for_model, of_labels, to_learn
from lamella.data.notices import Notices, few
from lamella.data.options import Reading
from lamella.data.sources.files import File
from lamella.data.sources.folder import Answers, Listing, labelled, split_names, unlabelled
from lamella.data.sources.origin import Origin, locate
from lamella.data.store import Ragged
from lamella.data.video import labels
from lamella.data.video.formats import CLIPS
from lamella.data.video.sampling import frames_of, middle_frames, typical
from lamella.data.video.shelf import MOST_IN_MEMORY, Clips, Shelf
from lamella.errors import DataError, FileError, ShapeError, SpecError
from lamella.files import StrPath
from lamella.labels import Label, counted
from lamella.resources import in_order, thread_count, workers_for

if TYPE_CHECKING:
    from lamella.data.video.decode import Decoded

T = TypeVar("T")
Texts = Mapping[str, File]
"""The file with each clip's labels, by the clip's name."""

DEFAULT_FRAMES = 16

_SETTINGS = ("size", "channels", "start", "frames", "step", "task", "encoding")
_OTHER_RATE = 1.3
_TEXTS_JUDGED = 5


def read_videos(
    source: StrPath | Iterable[StrPath],
    *,
    size: Size | None = None,
    channels: int | None = None,
    start: int | None = None,
    frames: int | None = None,
    step: int | None = None,
    threads: int | None = None,
) -> Dataset:
    """Read video clips as a `Dataset` of uint8 (rows, time, height, width, channels), with their `lengths`.

    Args:
        source: A folder with a subfolder for each class; or a folder, a file or a list of clips, each perhaps
            with a text file beside it that has a label for each frame.
        size: What frames are resized to: a side, or (height, width). By default the typical clip's, with the
            longer side at most 64.
        channels: 1 for grey, or 3 for colour.
        start: The first frame to take, from 0.
        frames: How many frames to take. Without a `step` they are evenly spread over the clip, by default 16.
        step: The distance between the frames that are taken. With a label for each frame it is 1 by default.
        threads: How many threads decode. By default every core that is available.
    """
    origin = locate(source if isinstance(source, str | os.PathLike) else list(source))
    if not origin.files:
        raise DataError("Clips are read from a folder, a file or a list of those, and this is none.")
    if splits := split_names(origin, CLIPS):
        raise DataError(
            f"{origin.name} is already split, into {few(splits)}. Give one of those folders, or read them "
            "together with workflows.open_data."
        )
    reading = Reading(size=size, channels=channels, start=start, frames=frames, step=step, threads=threads)
    return learn(origin, reading)[0]


def learn(origin: Origin, reading: Reading) -> tuple[Dataset, Dataset | None]:
    """See `Encoder.learn`."""
    reading.only((*_SETTINGS, *of_labels(reading)), origin.name, "clips")
    first, second, texts = _listed(origin, reading)
    notices = Notices()
    schema = _schema(first.files, reading, bool(texts), notices).with_columns(*first.answered()[-2:])
    train = changed(_of_files(schema, first, texts, reading, (), notices), vetted=True)
    if second is None:
        return train, None
    known = train.classes or ()
    of_test = replace(reading.for_test(origin), targets=None, task=None if known else "regress")
    test = _of_files(schema, second.spelled_as(known), texts, of_test, known, Notices())
    if not (known and test.classes):
        return train, test
    if new := [label for label in test.classes if label not in known]:
        test = noted(
            test, f"The test folder has classes that the training folder lacks: {few(map(str, new))}."
        )
    return train, changed(test, classes=(*known, *new))


def sampled_frames(origin: Origin, reading: Reading, size: tuple[int, int] | None) -> Sample:
    """Whether clips that have one label each are real footage, if they are read at this size."""
    first, _, texts = _listed(origin, reading)
    stills = () if texts else middle_frames(first.files, workers_for(reading.threads))
    return sampled(Origin(origin.name, "file", stills), size) if stills else Sample()


def read_as(schema: VideoEncoder, origin: Origin, reading: Reading, classes: Sequence[Label]) -> Encoded:
    """See `Encoder.read`. With targets, a folder that is split gives its test set."""
    reading.only(("encoding", *(() if schema.each_frame else of_labels(reading))), origin.name, "clips")
    origin, texts = labels.apart(origin)
    listing = for_model(origin, CLIPS, reading, schema, classes)
    if reading.targets and not classes:  # To a model of numbers, the frames' labels are quantities.
        reading = replace(reading, task="regress")
    data = _of_files(schema, listing, texts, reading, classes, Notices())
    return Encoded(data, {"file": file_names(listing.files)})


def encode(schema: VideoEncoder, origin: Origin, reading: Reading, notices: Notices) -> Iterator[Encoded]:
    """See `Encoder.encode`. For an answer to each frame, a clip comes alone, with its frames' numbers and times."""
    reading.only((), origin.name, "clips")
    listing = unlabelled(labels.apart(origin)[0], CLIPS)
    notices.extend(listing.notices)
    batch: list[tuple[File, Decoded]] = []
    rates = []

    def encoded() -> Encoded:
        files, clips = zip(*batch, strict=True)
        lengths, names = np.array([len(clip.pixels) for clip in clips]), {"file": file_names(files)}
        if schema.each_frame:
            names["frame"], names["time"] = np.empty(1, object), np.empty(1, object)
            names["frame"][0] = clips[0].numbers.tolist()
            names["time"][0] = clips[0].times[clips[0].numbers].round(6).tolist()
        batch.clear()
        x = (
            clips[0].pixels[None]
            if len(clips) == 1
            else Ragged.of(np.concatenate([c.pixels for c in clips]), lengths)
        )
        return Encoded(Dataset(x, schema=schema, lengths=lengths), dict(names))

    for file, clip in zip(
        listing.files, _each(schema, listing.files, reading, lambda _, clip: clip), strict=True
    ):
        batch.append((file, clip))
        rates.append(clip.rate)
        if schema.each_frame or len(batch) * max(own.pixels.nbytes for _, own in batch) >= CHUNK_BYTES:
            yield encoded()
    _note_rates(schema, listing.files, rates, notices)
    if batch:
        yield encoded()


def conform(data: Dataset, schema: VideoEncoder) -> Dataset:
    """See `Encoder.conform`. Frames that were chosen in another way would show another speed."""
    own = data.schema
    if isinstance(own, VideoEncoder) and (own.step, own.step or own.frames) != (
        schema.step,
        schema.step or schema.frames,
    ):
        raise ShapeError(
            f"These clips' frames were chosen in another way ({own.lines(0)['Frames']}) than the model's "
            f"({schema.lines(0)['Frames']}). Give it the files, or read them with workflows.open_for."
        )
    if data.shape[2:] != schema.shape:
        raise ShapeError(
            f"The model takes clips of shape (time, {str(schema.shape)[1:]}, but the data has examples of shape "
            f"{data.shape[1:]}. Give it the files, or read them with workflows.open_for."
        )
    return changed(data, schema=schema)


def _listed(origin: Origin, reading: Reading) -> tuple[Listing, Listing | None, Texts]:
    """In class folders, texts that have not a line for each frame are captions or the like."""
    if reading.labels is not None:
        return *to_learn(origin, CLIPS, reading), {}
    rest, texts = labels.apart(origin)
    first, second = labelled(rest, CLIPS)
    beside = [file for file in first.files if file.name in texts]
    some = beside[:: len(beside) // _TEXTS_JUDGED + 1]

    def fits(file: File) -> bool:
        with suppress(DataError):
            count = len(labels.lines_of(texts[file.name], reading.encoding, Notices()))
            return count > 1 and abs(count - typical([file], 0).frames) <= 1 + count // 10
        return False

    if beside and reading.task != "autoencode" and (len(first.classes or ()) < 2 or any(map(fits, some))):
        return first, second, texts
    return *labelled(origin, CLIPS), {}


def _schema(files: Sequence[File], reading: Reading, each_frame: bool, notices: Notices) -> VideoEncoder:
    for name, least in (("start", 0), ("frames", 1), ("step", 1)):
        value = getattr(reading, name)
        if value is not None and not (isinstance(value, int | np.integer) and least <= value <= MAX_FRAMES):
            raise SpecError(
                f"{name} must be a whole number from {least} to {MAX_FRAMES:,}, but it is {value!r}."
            )
    if reading.channels not in (None, 1, 3):
        raise SpecError(f"channels must be 1 for grey or 3 for colour, but it is {reading.channels!r}.")
    if reading.like and each_frame:
        raise SpecError(NO_BACKBONE)
    size = None if reading.size is None else checked_size(reading.size)
    usual, like = typical(files, workers_for(reading.threads)), reading.like
    if isinstance(like, VideoEncoder):
        size = like.height, like.width
    elif size is None:
        shrink = min(1, DEFAULT_SIDE / max(usual.size))
        size = max(1, round(usual.size[0] * shrink)), max(1, round(usual.size[1] * shrink))
        if shrink < 1:
            advice = "For another size, use --size N (size=N)."
            notices.say("resized", f"Resized the frames to {size[0]} high by {size[1]} wide. {advice}")
    start, step = int(reading.start or 0), reading.step or (1 if each_frame else None)
    frames = reading.frames or (None if step else max(min(DEFAULT_FRAMES, usual.frames - start), 1))
    return VideoEncoder(
        height=size[0],
        width=size[1],
        channels=like.channels if isinstance(like, VideoEncoder) else int(reading.channels or 3),
        start=start,
        frames=frames and int(frames),
        step=step and int(step),
        each_frame=each_frame,
        rate=usual.rate,
    )


def _of_files(
    schema: VideoEncoder,
    listing: Listing,
    texts: Texts,
    reading: Reading,
    known: Sequence[Label],
    notices: Notices,
) -> Dataset:
    files = listing.files
    notices.extend(listing.notices)
    lacking = [file.name for file in files if file.name not in texts]
    wanted = schema.each_frame and (
        reading.targets or (reading.targets is None and len(lacking) < len(files))
    )
    if wanted and lacking:
        raise DataError(
            f"There are no labels for the frames of {counted(len(lacking), 'clip')}: {few(lacking)}. Beside each, "
            "put a .txt file of the same name, with a line for each frame."
        )
    workers = workers_for(reading.threads)
    shelf = Shelf(len(files), lambda at: frames_of(files[at], schema).pixels, workers, not reading.stream)

    def kept(at: int, clip: "Decoded") -> tuple[int, float | None, list[str], Notices]:
        shelf.put(at, clip.pixels)
        lines, said = [], Notices()
        if wanted:
            every = labels.of_frames(
                texts[files[at].name], files[at], len(clip.times), reading.encoding, said
            )
            lines = [every[number] for number in clip.numbers]
        return len(clip.pixels), clip.rate, lines, said

    lengths, rates, rows, said = zip(*_each(schema, files, reading, kept), strict=True)
    for own in said:
        notices.merge(own)
    _note_rates(schema, files, rates, notices)
    if shelf.absent:
        notices.say(
            "no room",
            f"{tempfile.gettempdir()} has no room for the frames of {counted(shelf.absent, 'clip')}, so those are "
            "decoded anew each time. To train faster, set TMPDIR to a folder with more room.",
        )
    y, classes, groups, *_ = Answers() if schema.each_frame else listing.answered()
    if wanted:
        y, classes = labels.stacked(rows, [texts[file.name] for file in files], known, reading.task)
    x = Clips.on(shelf, lengths, schema.shape)
    data = Dataset(
        x, y, classes, schema, x.lengths, groups=groups, notices=notices.worded(), places=file_names(files)
    )
    # Clips that fit in memory may not, once they are padded to the longest.
    large = shelf.overflows or math.prod(x.shape) > 4 * MOST_IN_MEMORY
    return as_read(data, replace(reading, stream=large))


def _each(
    schema: VideoEncoder, files: Sequence[File], reading: Reading, use: Callable[[int, "Decoded"], T]
) -> Iterator[T]:
    """What `use` makes of each clip, on the thread that decoded it. One run names all that cannot be read."""
    threads, faults = max(thread_count(reading.threads) // len(files), 1), list[DataError | FileError]()

    def task(at: int) -> T | DataError | FileError:
        try:
            return use(at, frames_of(files[at], schema, threads))
        except (DataError, FileError) as error:
            return error

    for result in in_order((partial(task, at) for at in range(len(files))), workers_for(reading.threads)):
        if isinstance(result, DataError | FileError):
            faults.append(result.with_traceback(None))  # That would keep its frames.
        elif not faults:
            yield result
    if len(faults) > 1:
        raise DataError("\n".join([f"{len(faults):,} clips cannot be read:", *map(str, faults)]))
    if faults:
        raise faults[0]


def _note_rates(
    schema: VideoEncoder, files: Sequence[File], rates: Sequence[float | None], notices: Notices
) -> None:
    if not (schema.step and schema.rate):
        return
    other = [
        f"{file.name} ({rate:.3g})"
        for file, rate in zip(files, rates, strict=True)
        if rate and not 1 / _OTHER_RATE < rate / schema.rate < _OTHER_RATE
    ]
    if other:
        notices.say(
            "frame rates",
            f"Most training clips have {schema.rate:.3g} frames a second. Frames are taken in a row, so motion "
            f"seems slower or faster in {counted(len(other), 'clip')}: {few(other)}.",
        )
