"""A zip or a tar is the folder that was packed."""

import csv
import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lamella as lm
from lamella.cli import main
from lamella.errors import DataError

SPEC = """
updater = { type = "adam", lr = 0.05 }
layers = [%s, { type = "output" }]
fit = { epochs = 15 }
"""
CLASSES = {"high": 200, "low": 50}


def pictures(folder, rng):
    for name, level in CLASSES.items():
        (folder / name).mkdir(parents=True)
        for number in range(12):
            pixels = rng.integers(0, 20, (8, 8), np.uint8) + np.uint8([level, 250 - level] * 4)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return '{ type = "flatten" }'


def sequences(folder, rng):
    for name, level in CLASSES.items():
        (folder / name).mkdir(parents=True)
        for number in range(12):
            steps = rng.normal(level, 10, (4 + number % 3, 2))
            np.savetxt(folder / name / f"{number}.csv", steps, "%.2f", ",", header="u,v", comments="")
    return '{ type = "global_avg_pool" }'


def tables(folder, rng):
    folder.mkdir()
    rows = [f"{value:.2f},{name}\n" for name, level in CLASSES.items() for value in rng.normal(level, 10, 12)]
    (folder / "a.csv").write_text("x,label\n" + "".join(rows[:16]))
    (folder / "b.csv").write_text("x,label\n" + "".join(rows[16:]))
    return '{ type = "dense", units = 4 }'


@pytest.mark.parametrize(("kind", "within"), [("zip", "data"), ("zip", "."), ("tar", "data"), ("gztar", ".")])
@pytest.mark.parametrize("make", [pictures, sequences, tables])
def test_the_commands_take_an_archive_for_its_folder(tmp_path, monkeypatch, capsys, make, kind, within):
    monkeypatch.chdir(tmp_path)
    Path("spec.toml").write_text(SPEC % make(Path("data"), np.random.default_rng(0)))
    Path("data/.DS_Store").write_bytes(b"\0\0\0\1Bud1")
    archive = shutil.make_archive("packed", kind, "data" if within == "." else ".", within)

    def answers(source, model):
        assert (
            main(["train", source, "--spec", "spec.toml", "--no-report", "--seed", "0", "--out", model]) == 0
        )
        capsys.readouterr()
        assert main(["predict", model, source]) == 0
        rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
        return [{name: cell for name, cell in row.items() if name != "file"} for row in rows]

    found = answers(archive, "packed.lamella")
    assert [row["prediction"] for row in found] == ["high"] * 12 + ["low"] * 12
    assert found == answers("data", "folder.lamella")


def test_a_zip_from_macos(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "data.zip", "w") as archive:
        for name in ("cafXX", "tea"):
            archive.writestr(f"data/{name}/1.csv", "u,v\n1.5,2\n2.5,3\n")
            archive.writestr(f"__MACOSX/data/{name}/._1.csv", b"\0\5\26\7")
    path.write_bytes(path.read_bytes().replace(b"XX", "é".encode()))  # UTF-8, without the flag that says so.
    assert lm.read_sequences(path).classes == ("café", "tea")


def test_a_zip_of_one_table_is_that_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "data.csv.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data.csv", "x,label\n1.5,a\n2.5,b\n")
    assert lm.read_table(path).x.tolist() == [[1.5], [2.5]]


def test_nothing_is_written_under_the_names_in_a_tar(tmp_path):
    with tarfile.open(path := tmp_path / "data.tar", "w") as archive:
        entry, text = tarfile.TarInfo(str(tmp_path / "outside.csv")), b"x,label\n1.5,a\n2.5,b\n"
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text))
    assert len(lm.read_table(path)) == 2 and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_that_is_cut_short_is_refused(tmp_path, kind):
    (folder := tmp_path / "data").mkdir()
    for seed in range(4):
        np.savetxt(folder / f"{seed}.csv", np.random.default_rng(seed).random((500, 2)), delimiter=",")
    path = Path(shutil.make_archive(tmp_path / "packed", kind, folder))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(DataError, match="damaged or cut short"):
        lm.read_table(path)
