"""A folder of files whose labels are in a table."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from clips import counting, write
from PIL import Image

import lamella as lm
from lamella.data.reading import kind_of
from lamella.data.sources.origin import locate
from lamella.errors import DataError
from lamella.workflows import open_data


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pictures(*names):
    """Each is as bright as its position."""
    for at, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), at).save(name, "PNG")


def table(*lines):
    Path("t.csv").write_text("\n".join(lines) + "\n")
    return "t.csv"


def pairs(data):
    return dict(zip(data.x[:, 0, 0, 0].tolist(), data.y.tolist(), strict=True))


@pytest.mark.parametrize(
    "form",
    ["0{}.png", "0{}", "{}", "000{}", "{}.0", "0{}.JPG", "p/0{}.png", r"C:\set\p\0{}.png", "./0{}"],
)
def test_names_match_however_they_are_written(form):
    pictures("p/01.png", "p/02.png", "p/03.png")
    data = lm.read_images("p", labels=table("name,label", *(f"{form.format(n)},c{n}" for n in (3, 1, 2))))
    assert (pairs(data), data.classes, data.notices) == ({0: "c1", 1: "c2", 2: "c3"}, ("c1", "c2", "c3"), ())


def test_an_archive_a_frame_and_numbers():
    pictures("p/a.1.png", "p/a.2.png")
    frame = pd.DataFrame({"weight": [2.5, 1.25], "id": ["a.2", "a.1"]})
    data = lm.read_images(shutil.make_archive("set", "zip", ".", "p"), labels=frame)
    assert (pairs(data), data.classes, data.schema.target) == ({0: 1.25, 1: 2.5}, None, "weight")


def test_the_closest_name_wins():
    pictures("p/a/1.png", "p/b/1.png", "p/b/01.png")
    rows = ("b/01.png,z", "b/1.png,y", "a/1.png,x", "a/1.jpg,w", "c/1.png,v")
    data = lm.read_images("p", labels=table("file,label", *rows))
    assert (pairs(data), data.classes) == ({0: "x", 1: "y", 2: "z"}, ("x", "y", "z"))
    assert data.notices == ("Skipped 2 rows of t.csv ('a/1.jpg', 'c/1.png'), for which p has no file.",)


def test_a_column_that_counts_the_rows_is_not_taken_for_the_names():
    pictures("p/0.png", "p/1.png", "p/2.png")
    data = lm.read_images("p", labels=table("n,image_id,label", "0,2,z", "1,0,x", "2,1,y"))
    assert pairs(data) == {0: "x", 1: "y", 2: "z"}


@pytest.mark.parametrize(
    "lines",
    [
        (",name,label", "0,2,7.5", "1,0,5.5", "2,1,6.5"),
        ("id,file,label", "0,2.png,7.5", "1,0.png,5.5", "2,1.png,6.5"),
        (",name,weight", "0,2.png,7.5", "1,0.png,5.5", "2,1.png,6.5"),
    ],
)
def test_an_index_is_neither_the_names_nor_the_labels(lines):
    pictures("p/0.png", "p/1.png", "p/2.png")
    data = lm.read_images("p", labels=table(*lines))
    assert (pairs(data), data.notices) == ({0: 5.5, 1: 6.5, 2: 7.5}, ())


@pytest.mark.parametrize(
    "lines",
    [
        (",source,label", "0,https://example.com/7.jpg,x", "1,https://example.com/8.jpg,y"),
        ("image_id,source,label", "0,IMG_7.jpg,x", "1,IMG_8.jpg,y"),
    ],
)
def test_numbers_may_name_the_files_beside_a_column_that_does_not(lines):
    pictures("p/0.png", "p/1.png")
    data = lm.read_images("p", labels=table(*lines))
    assert pairs(data) == {0: "x", 1: "y"}
    assert "If 'source' names them, the labels are wrong" in data.notices[0]


def test_an_index_does_not_outnumber_names_that_repeat():
    pictures(*(f"p/{number}.png" for number in range(10)))
    rows = (f"{at},{'8.png,x' if at % 2 else '3.png,y'}" for at in range(8))
    assert pairs(lm.read_images("p", labels=table(",name,label", *rows))) == {8: "x", 3: "y"}


def test_names_in_another_folder_are_matched_with_a_note():
    pictures("p/1.png", "p/2.png")
    data = lm.read_images("p", labels=table("file,label", "other/2.png,y", "other/1.png,x"))
    assert pairs(data) == {0: "x", 1: "y"}
    assert "in another folder, so took 'other/2.png' for" in data.notices[0]


def test_a_column_of_sets_gets_a_note():
    pictures("p/1.png", "p/2.png")
    data = lm.read_images("p", labels=table("file,label,split", "1,x,train", "2,y,test"))
    assert data.notices[0].startswith("'split' seems to say which set each file is in")


def test_pictures_without_a_label_are_left_out():
    pictures("p/a.png", "p/b.png", "p/c.png", "p/d.png")
    data = lm.read_images("p", labels=table("file,label", "a,0", "a,0", "b,", "d,1"))
    assert pairs(data) == {0: 0, 3: 1}
    assert data.notices[0].startswith("Left out 2 of the pictures for having no label in t.csv")


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (("file,label", "1,x", "2,y"), r"line 2, column 'file' holds '1', which fits p.a.1.png, p.b.1.png"),
        (("file,label", "2,x", "3,y", "2,y"), r"two labels: 'x' \(t.csv, line 2\) and 'y' \(t.csv, line 4\)"),
        (("file,label", "2,x", "7,y", "8,y"), "no file for 2 rows of t.csv .* most of them"),
        (("file,label", "7,x", "8,y"), "No column of t.csv names the pictures"),
        (("file,u,v", "2,x,x", "3,y,y"), "--target NAME .* 'file', 'u', 'v'"),
        (("id,original,label", "2,3.png,x", "3,2.png,y"), "each of 'id', 'original' may name the pictures"),
        (("image_id,name,label", "2,3.png,x", "3,2.png,y"), "each of 'image_id', 'name' may name"),
        (("name,paired_image,label", "2.png,3,x", "3.png,2,y"), "each of 'paired_image', 'name' may name"),
        ((",name,label", "2,IMG_7.jpg,x", "3,IMG_8.jpg,y"), "each of 'column 0', 'name' may name"),
        (("u,v,label", "2,3,x", "3,2,y"), "each of 'u', 'v' may name the pictures"),
    ],
)
def test_what_is_in_doubt_is_refused(lines, said):
    pictures("p/a/1.png", "p/b/1.png", "p/2.png", "p/3.png")
    with pytest.raises(DataError, match=said):
        lm.read_images("p", labels=table(*lines))


def test_folders_for_training_and_testing_stay_apart():
    pictures("p/train/1.png", "p/train/2.png", "p/test/1.png")
    train, test = open_data("p", labels=table("file,label", "train/1,0", "train/2,1", "test/1,2"))
    assert (pairs(train), train.classes, pairs(test), test.classes) == (
        {0: 0, 1: 1},
        (0, 1),
        {2: 2},
        (0, 1, 2),
    )


def test_a_model_keeps_its_columns_and_its_groups():
    pictures(*(f"p/{n}.png" for n in range(20)))
    rows = [f"{n},P{n // 2},{n % 3},{n % 2}" for n in range(20)]
    labels = table("image,patient_id,label,ill", *rows)
    assert "--group patient_id" in lm.read_images("p", labels=labels, target="ill").notices[0]
    settings = {"labels": labels, "epochs": 1}
    result = lm.workflows.train("p", target="ill", group="patient_id", model="mlp", **settings)
    result.network.save("m.lamella")
    scored = lm.workflows.evaluate(lm.load("m.lamella"), "p", labels=labels)
    assert pairs(scored.test) == {n: n % 2 for n in range(20)}
    setup = lm.workflows.prepare("p", start_from="m.lamella", **settings)
    assert {n // 2 for n in pairs(setup.train)}.isdisjoint(n // 2 for n in pairs(setup.test))
    setup = lm.workflows.prepare("p", target="ill", test="p", test_labels=labels, **settings)
    assert pairs(setup.test) == pairs(scored.test)


def test_a_test_set_that_shares_groups_gets_a_note():
    pictures(*(f"p/{n}.png" for n in range(8)), *(f"q/{n}.png" for n in range(3)))
    Path("q.csv").write_text("image,patient,label\n0,p3,0\n1,P4,1\n2,,1\n")
    labels = table("image,patient,label", *(f"{n},P{n // 2},{n % 2}" for n in range(7)), "7,,1")
    setup = lm.workflows.prepare("p", labels=labels, group="patient", test="q", test_labels="q.csv")
    assert any(said.startswith("'patient' has 1 value in both") for said in setup.notices)


@pytest.mark.parametrize("tested", [True, False])
def test_going_on_takes_other_columns_and_keeps_the_sets_apart(tested):
    pictures(*(f"p/{'train' if n < 20 else 'test'}/{n}.png" for n in range(24)))
    labels = table("image,label", *(f"{n},{n % 2}" for n in range(20)))
    earlier = lm.workflows.train("p/train", labels=labels, model="mlp", epochs=1).network
    rows = [f"{n},{n % 2},{n // 2 % 2},P{n // 2}" for n in range(24 if tested else 20)]
    labels = table("image,label,checked,patient", *rows)
    setup = lm.workflows.prepare("p", labels=labels, target="checked", group="patient", start_from=earlier)
    train, test = pairs(setup.train), pairs(setup.test)
    assert all(label == n // 2 % 2 for n, label in (train | test).items())
    assert {n // 2 for n in train}.isdisjoint(n // 2 for n in test)
    assert set(test) == {20, 21, 22, 23} if tested else max(test) < 20
    assert (setup.train.schema.target, setup.train.schema.group) == ("checked", "patient")


def test_going_on_with_texts_takes_other_columns():
    Path("texts").mkdir()
    for n in range(20):
        Path(f"texts/{n}.txt").write_text(f"a {('sad', 'happy')[n % 2]} story, number {n}")
    labels = table("name,label", *(f"{n},{n % 2}" for n in range(20)))
    earlier = lm.workflows.train("texts", labels=labels, epochs=1).network
    labels = table("name,label,mood,author", *(f"{n},0,{n % 2},A{n // 2}" for n in range(20)))
    settings = {"target": "mood", "group": "author", "epochs": 1}
    lm.workflows.train("texts", labels=labels, start_from=earlier, **settings).network.save("m.lamella")
    scored = lm.workflows.evaluate(lm.load("m.lamella"), "texts", labels=labels)
    assert scored.test.y.tolist() == [n % 2 for n in range(20)]


@pytest.mark.parametrize("form", ["https://example.org/{}.png", "shot{}.png"])
def test_a_table_with_a_column_of_file_names_still_trains(form):
    rows = (f"{form.format(n)},{n % 7},{n % 2}" for n in range(30))
    data = open_data(table("photo,rooms,label", *rows))[0]
    assert [feature.column for feature in data.schema.features] == ["rooms"]


def test_clips_and_texts():
    Path("clips").mkdir(), Path("texts").mkdir()
    for name in "ab":
        write(Path(f"clips/{name}.mp4"), counting(3))
        Path(f"texts/{name}.txt").write_text(f"the story of {name}")
    for folder in ("clips", "texts"):
        data = open_data(folder, labels=table("name,score", "b,0.5", "a,1.5"))[0]
        assert (data.y.tolist(), data.schema.target) == ([1.5, 0.5], "score")


@pytest.mark.parametrize("more", ["", ",P1"])
def test_the_table_alone_is_not_learned_from(more):
    pictures(*(f"train_images/x{n}.png" for n in range(30)))
    labels = table(f"image_id,label{more and ',patient_id'}", *(f"x{n},{n % 2}{more}" for n in range(30)))
    with pytest.raises(DataError, match="lamella train train_images --labels t.csv"):
        open_data(labels, drop=["patient_id"] if more else [])


def test_a_table_of_numbers_beside_numbered_pictures_is_still_a_table():
    pictures(*(f"p/{n}.png" for n in range(30)))
    data = open_data(table("dose,label", *(f"{n},{n % 2}" for n in range(30))))[0]
    assert (data.x[:, 0].tolist(), data.notices) == (list(range(30)), ())


def test_pictures_may_have_many_files_beside_them():
    pictures("p/a/1.png", "p/b/1.png")
    for name in ("1.txt", "1.xml", "1.json", "1.png.json"):
        Path("p/a", name).write_text("1 2"), Path("p/b", name).write_text("1 2")
    assert kind_of(locate("p")).noun == "pictures"


def test_class_folders_that_differ_in_spaces_are_one():
    pictures("p/a/1.png", "p/ a/1.png", "p/ a/2.png", "p/b/1.png")
    data = lm.read_images("p")
    assert pairs(data) == {0: "a", 1: "a", 2: "a", 3: "b"}
    assert "Took  a/ as a/" in data.notices[0]


def test_a_text_that_cannot_be_decoded_is_not_called_a_table():
    for label in "ab":
        Path("d", label).mkdir(parents=True)
        Path("d", label, "1.txt").write_text("un café noir", "utf-8")
    with pytest.raises(DataError, match="1.txt is not ascii text"):
        open_data("d", encoding="ascii")
