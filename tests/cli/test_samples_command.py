"""`lamella samples`. The manual's examples check what can be learned from the files."""

from pathlib import Path

import pytest

from lamella.data.samples import SAMPLES, Sample, write_samples
from lamella.errors import FileError


def test_it_writes_each_sample_and_leaves_a_user_s_files_alone(lamella):
    Path("try/handwriting").mkdir(parents=True)
    Path("try/houses.csv").write_text("mine")
    outcome = lamella("samples try")
    assert {path.name for path in Path("try").iterdir()} == set(SAMPLES)
    assert Path("try/houses.csv").read_text() == "mine" and not any(Path("try/handwriting").iterdir())
    assert "houses.csv is already there" in outcome.err and "houses.csv" not in outcome.out
    assert len(Path("try/customers.csv").read_text().splitlines()) == 2001


def test_a_sample_that_fails_halfway_leaves_no_part_behind(tmp_path, monkeypatch):
    def fill_the_disk(path):
        path.write_text("half")
        raise OSError("No space left")

    monkeypatch.setitem(SAMPLES, "new-customers.csv", Sample("", fill_the_disk))
    with pytest.raises(FileError, match="No space left"):
        write_samples(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["customers.csv"]


def test_a_folder_that_is_a_file_is_refused(lamella):
    assert "Cannot write the samples in small.toml" in lamella("samples small.toml", status=2).err
