"""Many small files are split together, and must read as each does by itself."""

import shutil

import numpy as np
import pytest

import lamella as lm
from lamella.data.sources import joined
from lamella.data.sources.regular import Pattern
from lamella.errors import DataError

HEADER = "time,né,a,b"


def rows(at):
    return [f"2024-01-0{n + 1} 10:00,p{at},{at}.{n}5,{n * at + 1}e1" for n in range(4)]


ODDITIES = {
    "none": lambda lines: lines,
    "title": lambda lines: ["Recorded in the lab", *lines],
    "no header": lambda lines: lines[1:],
    "units": lambda lines: [lines[0], "-,-,-,-", *lines[1:]],
    "header again": lambda lines: [*lines[:3], HEADER, *lines[3:]],
    "blank lines": lambda lines: [*lines[:3], "", *lines[3:], "", ""],
    "empty row": lambda lines: [*lines, ",,,"],
    "total": lambda lines: [*lines, "Total,,5,6"],
    "gaps": lambda lines: [*lines, "2024-01-09 10:00,p5,1,", "2024-01-10 10:00,p5,2,NaN"],
    "quotes": lambda lines: [line.replace("p5", '"p,5"') for line in lines],
    "other order": lambda lines: [",".join(line.split(",")[::-1]) for line in lines],
    "semicolons": lambda lines: [line.replace(",", ";") for line in lines],
    "windows": lambda lines: [
        f"{mark}{line}\r" for mark, line in zip(["\ufeff", *[""] * 9], lines, strict=False)
    ],
    "one row": lambda lines: lines[:2],
}


def write(folder, change=ODDITIES["none"], where=5):
    for at in range(12):
        lines = [HEADER, *rows(at)]
        (folder / "xy"[at % 2]).mkdir(parents=True, exist_ok=True)
        text = "\n".join(change(lines) if at == where else lines) + "\n" * (at % 3)
        (folder / "xy"[at % 2] / f"{at:02}.csv").write_bytes(text.encode())
    return folder


@pytest.fixture
def together(monkeypatch):
    """The files that were split with others."""
    seen, batch = set(), Pattern.batch
    monkeypatch.setattr(
        Pattern, "batch", lambda own, files, *more: seen.update(files) or batch(own, files, *more)
    )
    return seen


@pytest.mark.parametrize("oddity", ODDITIES)
def test_they_read_as_they_do_one_by_one(tmp_path, monkeypatch, together, oddity):
    write(tmp_path, ODDITIES[oddity])
    quick = lm.read_sequences(tmp_path)
    assert len(together) == (11 if oddity in ("none", "total", "gaps", "quotes", "windows") else 10)
    monkeypatch.setattr(joined, "_FEW_FILES", 100)
    slow = lm.read_sequences(tmp_path)
    assert (quick.schema, quick.notices) == (slow.schema, slow.notices)
    for name in ("x", "y", "lengths", "groups"):
        np.testing.assert_array_equal(getattr(quick, name), getattr(slow, name))


SHOPS = ["Nord", "Süd", '"Rome, Italy"', '"say ""hi"""', "", "#1", "NA", "東京"]


def sales(at, summed):
    """A day's file, and its amounts. If it is `summed`, a subtotal in no known language follows each 4 rows."""
    rng = np.random.default_rng(at)
    amounts, lines = rng.integers(1, 900, (3, 4)), ["shop,amount,paid"]
    for run in amounts:
        lines += [f"{rng.choice(SHOPS)},{amount},{amount % 2}" for amount in run]
        lines += [f"Yhteensä,{run.sum()},"] * summed
    return "\n".join(lines) + "\n", amounts.ravel().tolist()


def test_files_of_any_text_lose_their_subtotals_and_nothing_else(tmp_path, monkeypatch, together):
    texts, amounts = zip(*(sales(at, summed=at in (4, 9)) for at in range(12)), strict=True)
    for at, text in enumerate(texts):
        (tmp_path / f"{at:02}.csv").write_text(text, "utf-8")
    quick = lm.read_table(tmp_path, "amount", task="regress")
    assert len(together) == 11 and quick.y.tolist() == np.ravel(amounts).tolist()
    monkeypatch.setattr(joined, "_FEW_FILES", 100)
    slow = lm.read_table(tmp_path, "amount", task="regress")
    assert (quick.schema, quick.notices, list(quick.places)) == (slow.schema, slow.notices, list(slow.places))
    np.testing.assert_array_equal(quick.x, slow.x)


@pytest.mark.parametrize(("written", "said"), [("cp1252", None), ("cp1251", "cp1251")])
def test_other_encodings_are_decoded(tmp_path, written, said):
    # Its bytes in Windows-1251 are valid UTF-8 too.
    word = "Süd" if said is None else "РЎ"
    for at in range(12):
        (tmp_path / f"{at:02}.csv").write_text(f"a,label\n{at},plain\n1.5,{word}\n2.5,plain\n", written)
    assert set(lm.read_table(tmp_path, "label", encoding=said).classes) == {"plain", word}


@pytest.mark.parametrize(("delimiter", "mark"), [(" ", "."), ("\t", "."), (";", ",")])
def test_files_without_a_header(tmp_path, together, delimiter, mark):
    values = np.arange(72).reshape(12, 3, 2) + 0.25
    for at, steps in enumerate(values):
        text = "\n".join(delimiter.join(map(str, step)) for step in steps).replace(".", mark)
        (tmp_path / f"{at:02}.txt").write_text(text)
    np.testing.assert_array_equal(lm.read_sequences(tmp_path).x, values)
    assert len(together) == 11


def test_a_bad_cell_is_found_in_its_file(tmp_path, together):
    write(tmp_path, lambda lines: [*lines, "2024-01-09 10:00,p5,1e99,1"])
    with pytest.raises(DataError, match=r"05\.csv, line 6, column 'a' holds '1e99'"):
        lm.read_sequences(tmp_path)
    assert len(together) == 11


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_rows_of_one_table_know_their_lines(tmp_path, together, packing):
    folder = write(tmp_path / "all") / "x"
    for path in list((tmp_path / "all/y").iterdir()):
        path.rename(folder / path.name)
    source = shutil.make_archive(tmp_path / "packed", packing, folder) if packing else folder
    data = lm.read_table(source, "b", task="regress")
    assert data.y.tolist() == [10 * (n * at + 1) for at in range(12) for n in range(4)]
    assert [place[-14:] for place in data.places] == [
        f"{at:02}.csv, line {n + 2}" for at in range(12) for n in range(4)
    ]
    assert len(together) == 11


def test_ids_that_each_file_uses_anew_are_still_refused(tmp_path):
    for at in range(12):
        (tmp_path / f"{at}.csv").write_text(f"id,step,a,label\n{at // 2},1,{at}.5,0\n{at // 2},2,0.25,0\n")
    with pytest.raises(DataError, match="have the same id and time"):
        lm.read_sequences(f"{tmp_path}/*.csv", id="id", time="step")
