"""Reading clips: which frames, upright, with their labels; and what cannot be read."""

import http.server
import os
import pickle
import subprocess
import sys
import threading
import zipfile

import av
import numpy as np
import pytest
from clips import counting, lamps_folder, numbers, sliding_folder, write
from numpy.testing import assert_allclose, assert_array_equal
from peaks import peak_of
from PIL import Image

import lamella as lm
from lamella.data.copies import hashes_of
from lamella.data.reading import kind_of
from lamella.data.sources.origin import locate
from lamella.data.video import sampling, shelf
from lamella.errors import DataError, MissingExtraError, SpecError

FORMATS = {
    "h264.mp4": {"g": "7", "bf": "3"},
    "open_gop.mp4": {"x264-params": "open-gop=1:keyint=8:bframes=3:b-adapt=0:scenecut=0"},
    "fragments.mp4": {"g": "7", "container": {"movflags": "frag_keyframe+empty_moov"}},
    "h264.mkv": {"g": "7"},
    "h264.avi": {"bf": "2"},
    "h264.ts": {"g": "7"},
    "vp9.webm": {"codec": "libvpx-vp9", "lossless": "1", "g": "9"},
    "mjpeg.AVI": {"codec": "mjpeg", "qmax": "2"},
    "png.mov": {"codec": "png"},
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", FORMATS)
def test_the_frames_that_are_asked_for(tmp_path, name, threads):
    path = write(tmp_path / name, counting(40), **FORMATS[name])

    def read(**options):
        return numbers(lm.read_videos(path, threads=threads, **options).x[0])

    assert read(step=1) == list(range(40))
    assert read(start=5, step=9, frames=3) == [5, 14, 23]
    assert read(start=7, step=16) == [7, 23, 39]
    assert read(frames=4) == [5, 15, 25, 35]
    assert read(start=31, frames=3) == [32, 35, 38]


def test_a_broadcast_that_begins_between_key_frames(tmp_path):
    whole = write(tmp_path / "whole.ts", counting(30), g="10", bf="0", sc_threshold="0")
    with av.open(whole) as source, av.open(tmp_path / "late.ts", "w") as late:
        stream = late.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux())[4:-1]:
            packet.stream = stream
            late.mux(packet)
    assert numbers(lm.read_videos(tmp_path / "late.ts", frames=2).x[0]) == [15, 25]


def test_spread_frames_go_by_time_whatever_the_rate_and_the_length(tmp_path):
    write(tmp_path / "a.mp4", counting(12), rate=10)
    write(tmp_path / "b.mkv", counting(12).repeat(3, 0), rate=30)
    write(tmp_path / "c.mov", counting(2, (32, 20)), codec="png")
    write(tmp_path / "d.mp4", counting(6), rate=10, times=[0, 100, 200, 700, 1000, 1100])
    found = list(map(numbers, lm.read_videos(tmp_path, frames=4).x))
    assert found == [[1, 4, 7, 10], [1, 4, 7, 10], [0, 0, 1, 1], [1, 2, 3, 5]]


def test_frames_that_an_edit_list_leaves_out_are_not_counted(tmp_path):
    """A clip that is trimmed without being encoded again keeps the frames back to its key frame."""
    path = write(tmp_path / "trimmed.mp4", counting(10), rate=10, times=range(-300, 700, 100))
    assert numbers(lm.read_videos(path, step=1).x[0]) == list(range(3, 10))


@pytest.mark.parametrize("degrees", [0, 90, -90, 180])
def test_a_phone_s_rotation_is_applied(tmp_path, degrees):
    upright = Image.new("RGB", (16, 32), (20, 40, 200))
    upright.paste((250, 10, 10), (0, 0, 8, 8))
    stored = np.asarray(upright.rotate(-degrees, expand=True))
    path = write(tmp_path / "phone.mov", stored[None], codec="png", rotation=degrees)
    assert_array_equal(lm.read_videos(path).x[0, 0], upright)


def test_real_clips_are_as_plain_decoding_gives_them(shared_data):
    for path in sorted((shared_data / "video").glob("*.mp4")):
        with av.open(path) as file:
            every = list(file.decode(video=0))
        expected = [frame.to_ndarray(width=64, height=48, format="rgb24") for frame in every[3::47]]
        assert_array_equal(lm.read_videos(path, size=(48, 64), start=3, step=47).x[0], expected)
        grey = lm.read_videos(path, size=(48, 64), start=3, frames=1, step=1, channels=1).x[0, 0, ..., 0]
        assert np.abs(grey - expected[0] @ [0.299, 0.587, 0.114]).mean() < 2


def test_clips_of_other_sizes_lengths_and_rates_in_a_folder_or_an_archive(tmp_path):
    data = lm.read_videos(sliding_folder(tmp_path / "clips", 3))
    assert (data.shape, data.x.dtype, data.classes) == ((6, 12, 16, 16, 3), np.uint8, ("left", "right"))
    in_a_row = lm.read_videos(tmp_path / "clips", step=2, size=8, channels=1)
    assert (in_a_row.shape, in_a_row.lengths.tolist()) == ((6, 8, 8, 8, 1), [4, 6, 8] * 2)
    with zipfile.ZipFile(tmp_path / "clips.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in (tmp_path / "clips").rglob("*.mp4"):
            archive.write(path, path.relative_to(tmp_path))
    assert_array_equal(lm.read_videos(tmp_path / "clips.zip", threads=2).x, data.x)


def test_a_tag_that_is_not_utf_8_does_no_harm(tmp_path):
    write(path := tmp_path / "a.mp4", counting(4))
    before = lm.read_videos(path).x
    assert b"VideoHandler" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", "VidéoHandler".encode("latin-1")))
    np.testing.assert_array_equal(lm.read_videos(path).x, before)


def test_another_rate_is_named_where_frames_are_taken_in_a_row(tmp_path):
    for name, rate in {"a": 25, "b": 24, "c": 60}.items():
        write(tmp_path / f"{name}.mp4", counting(4), rate=rate)
    assert lm.read_videos(tmp_path).notices == ()
    assert lm.read_videos(tmp_path, step=1).notices[0].endswith(f"in 1 clip: {tmp_path / 'c.mp4'} (60).")


@pytest.mark.parametrize(
    "text",
    [
        b"on\noff\noff\nnot on\n",
        b"\xef\xbb\xbfon\r\noff \r\nOFF\r\nnot on\r\n\r\n",
        "on\noff\noff\nnot on".encode("utf-16"),
        b'0,on\n1,off\n2,off\n3,"not on"\n',
        b"1\ton\n2\toff\n3\toff\n4\tnot on\n",
    ],
    ids=["plain", "windows", "utf-16", "numbered", "tabs"],
)
def test_a_label_for_each_frame(tmp_path, text):
    path = write(tmp_path / "a.mp4", counting(4))
    (tmp_path / "a.txt").write_bytes(text)
    data = lm.read_videos(tmp_path)
    assert (data.y.tolist(), data.classes) == ([["on", "off", "off", "not on"]], ("not on", "off", "on"))
    assert data.notices == ()
    assert lm.read_videos(path, start=1, step=2).y.tolist() == [["off", "not on"]]


def test_numbers_for_frames_are_classes_or_quantities(tmp_path):
    path = write(tmp_path / "a.mp4", counting(4))
    (tmp_path / "a.txt").write_text("0\n1\n1\n0\n")
    assert lm.read_videos(path).classes == ("0", "1")
    (tmp_path / "a.txt").write_text("0.5\n-1\n1e1\n0\n")
    assert_allclose(lm.read_videos(path).y, [[0.5, -1, 10, 0]])
    (tmp_path / "a.txt").write_text("0.5\n-1\nNaN\n0\n")
    with pytest.raises(DataError, match="a.txt has 'NaN', which is no number"):
        lm.read_videos(path)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("label\n" + "on\n" * 7, r"1.txt has 8 lines, and .*1.mp4 has 7 frames"),
        ("on\n\n" + "on\n" * 5, "1.txt, line 2 is empty"),
        (None, r"no labels for the frames of 1 clip: .*1.mp4"),
    ],
)
def test_labels_that_do_not_fit_are_named(tmp_path, text, said):
    labels = lamps_folder(tmp_path, 3) / "1.txt"
    labels.write_text(text) if text else labels.unlink()
    with pytest.raises(DataError, match=said):
        lm.read_videos(tmp_path)


def test_captions_in_class_folders_are_not_labels(tmp_path):
    for path in list(sliding_folder(tmp_path, 2).rglob("*.mp4")):
        path.with_suffix(".txt").write_text("A square.\nIt moves.\n")
    data = lm.read_videos(tmp_path)
    assert data.y.tolist() == ["left", "left", "right", "right"] and "Skipped 4" in data.notices[0]


def test_photographs_with_a_clip_each_are_pictures(tmp_path):
    write(tmp_path / "a.mov", counting(2))
    Image.new("L", (4, 4)).save(tmp_path / "a.jpg")
    assert kind_of(locate(tmp_path)).noun == "pictures"


@pytest.mark.parametrize("share", [0.3, 0.9, 0.995])
@pytest.mark.parametrize("name", ["a.mp4", "fast.mp4", "a.avi", "a.mkv"])
def test_a_cut_clip_is_named(tmp_path, name, share):
    container = {"movflags": "faststart"} if name == "fast.mp4" else None
    frames = np.random.default_rng(0).integers(256, size=(20, 16, 16, 3), dtype=np.uint8)
    whole = write(path := tmp_path / name, frames, container=container).read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(DataError, match=f"{name} is cut short"):
        lm.read_videos(path, frames=1, step=1)


def test_every_file_that_cannot_be_read_is_named_at_once(tmp_path):
    write(tmp_path / "good.mp4", counting(4))
    write(tmp_path / "short.mp4", counting(2))
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "page.mp4").write_text("<html>Not found</html>")
    with av.open(tmp_path / "sound.mp4", "w") as file:
        stream = file.add_stream("aac", 8000, layout="mono")
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        sound.sample_rate = 8000
        file.mux([*stream.encode(sound), *stream.encode(None)])
    with pytest.raises(DataError) as caught:
        lm.read_videos(tmp_path, start=3)
    first, *lines = str(caught.value).replace(f"{tmp_path}{os.sep}", "").splitlines()
    starts = [
        "empty.mp4 is empty",
        "page.mp4 is no clip",
        "short.mp4 has 2 frames",
        "sound.mp4 has no picture",
    ]
    assert first == "4 clips cannot be read:" and all(map(str.startswith, lines, starts))


def test_damage_gives_an_error_or_a_clip_and_never_a_traceback(tmp_path):
    generator, refused = np.random.default_rng(0), 0
    for name in ("a.mp4", "a.mkv", "a.avi"):
        whole = np.frombuffer(write(path := tmp_path / name, counting(8)).read_bytes(), np.uint8)
        for _ in range(40):
            damaged = whole.copy()
            damaged[generator.integers(len(whole), size=12)] = generator.integers(256, size=12)
            path.write_bytes(damaged.tobytes())
            try:
                assert lm.read_videos(path, size=8, frames=3).shape == (1, 3, 8, 8, 3)
            except DataError as error:
                refused += name in str(error)
    assert refused > 20


@pytest.mark.parametrize("suffix", [".mp4", ".m3u8", ".avi"])
def test_a_playlist_opens_no_url_and_no_other_file(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    asked, other = [], write(tmp_path / "other.ts", counting(10))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        schema, url = lm.read_videos(other).schema, f"http://127.0.0.1:{server.server_port}/other.ts"
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        for text in (hls.format(url), hls.format(other), "ffconcat version 1.0\nfile other.ts\n"):
            (path := tmp_path / f"list{suffix}").write_text(text)
            with pytest.raises(DataError, match="is no clip that can be read"):
                sampling.frames_of(locate(path).files[0], schema)
        server.shutdown()
    assert asked == []


@pytest.mark.parametrize(
    "options", [{"start": -1}, {"frames": 0}, {"step": 1.5}, {"size": 0}, {"channels": 2}]
)
def test_bad_options(tmp_path, options):
    with pytest.raises(SpecError, match=f"{next(iter(options))} must be"):
        lm.read_videos(write(tmp_path / "a.mp4", counting(2)), **options)


def test_a_clip_past_the_limit_is_refused_before_it_is_decoded(tmp_path):
    with pytest.raises(DataError, match="limit for a clip is 1 GiB"):
        lm.read_videos(write(tmp_path / "a.mp4", counting(2)), size=4096, frames=100)


def test_without_pyav_the_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "a.mp4").touch()
    monkeypatch.setitem(sys.modules, "av", None)
    for name in ("read", "sampling", "decode"):
        monkeypatch.delitem(sys.modules, f"lamella.data.video.{name}", raising=False)
    with pytest.raises(MissingExtraError, match=r"\[video\]"):
        lm.workflows.open_data(tmp_path)


def test_every_public_name_is_there_without_any_extra():
    extras = "av jax onnx h5py sklearn optuna starlette uvicorn fsspec tensorboardX pillow_heif"
    code = f"import sys; sys.modules.update(dict.fromkeys({extras.split()})); from lamella import *; print(read_videos)"
    assert b"function read_videos" in subprocess.check_output([sys.executable, "-c", code])


@pytest.mark.parametrize("room", [True, False])
def test_clips_are_the_same_in_memory_on_disk_and_decoded_anew(tmp_path, monkeypatch, room):
    expected = lm.read_videos(lamps_folder(tmp_path, 6))
    monkeypatch.setattr(shelf, "MOST_IN_MEMORY", 3000)
    monkeypatch.setattr(shelf, "LEFT_FREE", 0 if room else 1 << 60)
    data = lm.read_videos(tmp_path, threads=1)
    assert data.buffer and ["4 clips, so those are decoded anew" in said for said in data.notices] == [
        True
    ] * (not room)
    for path in tmp_path.glob("*.mp4") if room else ():
        path.unlink()
    assert_array_equal(data[[5, 0, 3]].x, expected.x[[5, 0, 3]])
    assert_array_equal(hashes_of(data), hashes_of(expected))
    assert_array_equal(pickle.loads(pickle.dumps(data)).x, expected.x)


def test_memory_does_not_grow_with_the_clips(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "MOST_IN_MEMORY", 0)
    path = write(tmp_path / "a.mp4", counting(4))

    def peak(count):
        return peak_of(lambda: lm.read_videos([path] * count, size=256, threads=1).split())

    few = peak(4)
    assert peak(40) < few + 4 * 256 * 256 * 3
