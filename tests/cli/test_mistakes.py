from pathlib import Path

import pytest

MISTAKES = {
    "trian plants.csv": '"train"',
    "train": "DATA",
    "train absent.csv": "no such file",
    "train mnsit": "iris, digits, mnist",
    "train plants.csv --target lable": "Did you mean 'label'",
    "train plants.csv --epochs many": "--epochs",
    "train plants.csv --batch-size 0": "--batch-size",
    "train plants.csv --seed -1": "seed",
    "train plants.csv --lr nan": "learning rate",
    "train plants.csv --folds 1": "--folds",
    "train plants.csv --holdout 20": "--holdout",
    "train plants.csv --holdout 0.1 --test plants.csv": "--holdout",
    "train plants.csv --kind soil": "--kind takes pairs",
    "train plants.csv --kind soil=colour": "category",
    "train plants.csv --model resnte": "Did you mean 'resnet'",
    "train plants.csv --model mlp --spec small.toml": "either",
    "train plants.csv --spec plants.csv": "neither TOML nor JSON",
    "train plants.csv --positive Maybe": "Unknown class 'Maybe'",
    "train plants.csv --threshold 2": "from 0 to 1",
    "train plants.csv --threshold best": "f1",
    "train plants.csv --target water --threshold f1": "two classes",
    "train plants.csv --class-weights Yes=lots": "must be a number",
    "train plants.csv --false-alarms 0.1": "autoencode",
    "train plants.csv --time water --no-time": "either --time or --no-time",
    "train digits --no-group": "--no-group does not apply",
    "train plants.csv --size 32": "--size does not apply",
    "train digits --target 0": "--target does not apply",
    "train alike.csv": "is of the class 'Yes'",
    "train ragged.csv": "line 302",
    "train unnamed.csv": "The candidates are 'id', 'water'",
    "train plants.csv --out absent/model.lamella": "Cannot write",
    "train plants.csv --out .": "it is a folder",
    "train plants.csv --out ./plants.csv": "would replace the input",
    "train plants.csv --spec small.toml --out small.toml": "would replace the input",
    "train plants.csv --test unnamed.csv --out other": "lacks the target column",
    "evaluate plants.csv plants.lamella": "not a Lamella model",
    "evaluate plants.lamella unnamed.csv": "lacks the target column",
    "evaluate plants.lamella digits": "takes a table",
    "predict plants.lamella": "nothing to predict",
    "predict plants.lamella plants.csv --keep name": "Unknown column 'name'",
    "predict plants.lamella plants.csv --latest": "--latest does not apply",
    "predict plants.lamella plants.csv --out plants.lamella": "would replace the input",
    "predict plants.lamella plants.csv --out unnamed.csv": "holds no answers",
    "predict plants.lamella plants.csv --out answers.xlsx": "End the name in .csv",
    "encode plants.lamella plants.csv --out small.toml": "holds no answers",
    "encode plants.lamella plants.csv --layer 9": "no layer 9",
    "encode plants.lamella plants.csv --plot p.jpg": ".png, .svg or .html",
    "train ~$book.xlsx": "no such file",
    "inspect absent.lamella": "absent.lamella",
}


def test_a_mistake_is_explained_before_any_training_and_changes_no_file(lamella, model, subtests):
    text = Path("plants.csv").read_text()
    Path("alike.csv").write_text(text.replace("No", "Yes"))
    Path("ragged.csv").write_text(text + "1,2\n")
    Path("unnamed.csv").write_text(text.replace("label", "thrives"))
    before = {path: hash(path.read_bytes()) for path in Path().rglob("*") if path.is_file()}
    for line, explanation in MISTAKES.items():
        with subtests.test(line):
            refusal = lamella(line, status=2, report=True).err
            assert explanation in refusal and "Trained" not in refusal
            assert {path: hash(path.read_bytes()) for path in Path().rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("command", ["demo", "train", "evaluate", "predict", "encode", "inspect"])
def test_each_command_has_help(lamella, command):
    assert f"Usage: lamella {command}" in lamella(f"{command} --help").out


def test_a_columns_name_cannot_steer_the_terminal(lamella, plants, write):
    write("t.csv", plants | {"\x1b[2Jwipe": plants["water"]})
    for line in ("train t.csv --spec small.toml", "inspect t.lamella"):
        said = lamella(line).said
        assert "wipe" in said and "\x1b" not in said
