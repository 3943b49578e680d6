"""Each example knows its line or its file, through skipped rows, splits and streams."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import lamella as lm
from lamella.data.sources import csv

ROWS = {
    "plain": "{},a,yes",
    "broken": '{},"a\n\nb ""c""\n",no',
    "no target": "{},b,",
    "blank": "",
    "empty": ",,",
}


def assert_lines(data, name):
    """The first column of these files holds the row's own line."""
    assert data.places.tolist() == [f"{name}, line {line:.0f}" for line in data.x[:, 0]]


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(list(ROWS)), max_size=30),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(",\t;"),
    st.sampled_from([256, 1 << 20]),
    st.booleans(),
)
def test_a_row_knows_its_line(tmp_path_factory, kinds, end, delimiter, block, last_end):
    text = "A title\n\nsize,word,label\n"
    for kind in ["plain", "plain", "broken", "plain", *kinds, "plain"]:
        text += ROWS[kind].format(text.count("\n") + 1) + "\n"
    path = tmp_path_factory.mktemp("lines") / "t.csv"
    path.write_bytes(text[: None if last_end else -1].replace("\n", end).replace(",", delimiter).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv, "BLOCK_BYTES", block)
        data = lm.read_table(path, kinds={"size": "number", "word": "category"})
    assert len(data) == 5 + kinds.count("plain") + kinds.count("broken")
    assert_lines(data, path)


@pytest.mark.parametrize("stream", [False, True])
def test_places_follow_rows_through_several_files_and_a_split(tmp_path, stream):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for number, path in enumerate(paths):
        lines = np.arange(2, 3000 - 1000 * number)
        pd.DataFrame({"size": lines, "part": number, "label": lines % 2}).to_csv(path, index=False)
    data = lm.workflows.open_data(paths, kinds={"size": "number", "part": "number"}, stream=stream)[0]
    test = pickle.loads(pickle.dumps(data)).split()[1] if not stream else data.split()[1]
    assert test.places.tolist() == [f"{paths[int(part)]}, line {line:.0f}" for line, part in test.x]


def test_json_lines_sheets_and_frames(tmp_path):
    records = [{"size": 2 * row + 1, "label": row % 2} for row in range(6)]
    (path := tmp_path / "t.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    assert_lines(lm.read_table(path), path)
    (frame := pd.DataFrame(records)).to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    assert lm.read_table(tmp_path / "t.xlsx").places[1].endswith(", row 5")
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=4)
    assert lm.read_table(tmp_path / "t.parquet").places[5] == f"{tmp_path / 't.parquet'}, row 5 (from 0)"


def test_a_picture_knows_its_file_and_other_rows_have_no_place(tmp_path):
    for shade in range(6):
        (folder := tmp_path / "ab"[shade % 2]).mkdir(exist_ok=True)
        Image.new("L", (8, 8), shade).save(folder / f"{shade}.png")
    data = lm.read_images(tmp_path)[::-2]
    assert [place[-5:] for place in data.places] == [f"{shade}.png" for shade in data.x[:, 0, 0, 0]]
    assert data.replace(weights=np.ones(3)).places is not None
    assert data.replace(x=data.x[:2], y=data.y[:2]).places is None
