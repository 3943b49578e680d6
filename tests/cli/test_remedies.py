"""A flag that a message offers has to work: each is taken from the message, and the command is run again with it."""

import ast
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from mistaken_data import (
    ARRAYS,
    BY_ROW,
    BY_TABLE,
    CITIES,
    COMMAS,
    DATED,
    DAYS,
    DOUBTFUL,
    FOLDERS,
    FOR_TEXT,
    LABEL,
    LISTED,
    LOG,
    MIXED,
    MIXED_UP,
    MONTHS,
    PARTS,
    PHOTOS,
    PROSE,
    QUICK,
    RANDOM,
    RARE,
    ROW,
    ROWS,
    SALES,
    SERIES,
    SHOPS,
    SHUFFLED,
    SPLIT,
    SQUARE,
    STEPS,
    STORIES,
    SUBJECTS,
    SWITCHES,
    TABLE,
    THOUSANDS,
    TWO_COLUMNS,
    USUAL,
    WHOLE,
    A,
    B,
    C,
    ending,
    runs,
    save,
    table,
)
from numpy.testing import assert_allclose

import lamella as lm


class Result:
    """Of the command with the flag. Other attributes are those of the model's schema."""

    def __init__(self, outcome):
        self.outcome, self.network = outcome, lm.load("m.lamella")
        self.schema = self.network.blueprint.inputs[0].schema

    def __getattr__(self, name):
        return getattr(self.schema, name)

    @property
    def json(self):
        return self.outcome.json

    @property
    def examples(self):
        return self.json["data"]["rows"]

    @property
    def kinds(self):
        return {column.name: column.kind for column in self.schema.inputs}

    def reads(self, expected, **options):
        """Whether the model takes these values from the column c."""
        at = [feature.column for feature in self.schema.features].index("c")
        assert_allclose(lm.read_table("t.csv", schema=self.schema, **options).x[:, at], expected, rtol=1e-6)
        return True


class Case(NamedTuple):
    """says: the words before the flag, or that start with it. value: for a flag that comes without one.

    first: a command to run beforehand. without: the flag that the remedy takes the place of.
    data: what the remedy gives in place of the command's data.
    """

    says: str
    files: object
    line: str
    right: Callable[[Result], bool]
    value: str | None = None
    first: str | None = None
    without: str | None = None
    data: str | None = None


# fmt: off
CASES = [
    Case("To find more", RARE, TABLE.replace("--epochs 1", "--epochs 10"),
         lambda r: r.network.blueprint.outputs[0].threshold < 0.5),
    # Cells
    Case("Where a missing value is meant", table(c=ending(C, "unknown", "not given")), TABLE,
         lambda r: r.reads(ending(C, np.nan, np.nan))),
    Case("Where a missing value is meant", table(c=ending(DAYS[MIXED].strftime("%F"), "0000-00-00")), TABLE,
         lambda r: r.kinds["c"] == "date"),
    Case("Where a missing value is meant", table(c=ending(C, *["lost", "refused", "skipped"] * 5)), TABLE,
         lambda r: r.reads(ending(C, *[np.nan] * 15))),
    Case("Where a missing value is meant", {"t.csv": table(), "u.csv": table(a=ending(A, "lost"))},
         "predict m.lamella u.csv", lambda r: len(r.outcome.rows) == ROWS, first=TABLE),
    Case("If the column holds categories", table(c=ending(MIXED % 4, "2b")), TABLE,
         lambda r: r.reads(ending(MIXED % 4, 4))),
    Case("If it means a missing value", table(c=["EU", "NA", "APAC"] * 20), TABLE,
         lambda r: r.reads([1, np.nan, 0] * 20)),
    Case("If that stands for no answer", table(label=ending(A, -99, -99, -99)), TABLE,
         lambda r: r.examples == ROWS - 3),
    Case("neither true nor false", table(c=["yes", "no", "maybe"] * 20), f"{TABLE} --kind c=boolean",
         lambda r: r.reads([2, 1, 0] * 20)),
    Case("To use it", table(c=ROW), TABLE, lambda r: r.reads(ROW)),
    Case("To use it", table(c=[f"K{row:02}" for row in MIXED]), TABLE, lambda r: r.kinds["c"] == "category"),
    Case("To use it", table(c=DAYS, label=np.repeat(list("uvwxyz"), 10)), TABLE, lambda r: r.kinds["c"] == "date"),
    Case("If not, use", table(a=MIXED, b=ROW % 7, c=THOUSANDS).to_csv(index=False, sep="\t"), TABLE,
         lambda r: r.reads(WHOLE)),
    Case("Name the decimal separator", table(a=MIXED, b=ROW % 7, c=COMMAS), TABLE, lambda r: r.reads(WHOLE)),
    Case("The decimal separator here is", table(a=MIXED, b=ROW % 7, c=C), f"{TABLE} --decimal ,", lambda r: r.reads(C)),
    Case("Say which with", DATED, TABLE, lambda r: r.reads([0, 1] * 30)),
    Case("Correct the cell or use", table(c=DAYS[MIXED].strftime("%m/%d/%Y")), f"{TABLE} --date-order dmy",
         lambda r: r.columns[-1].date_order == "mdy"),
    # Files
    Case("say what separates them", table()[["a", "label"]].to_csv(index=False, header=False, sep="~"),
         f"{TABLE} --no-header --task classify", lambda r: r.classes == ("down", "up"), "~"),
    Case("For one column use", TWO_COLUMNS, SERIES, lambda r: [c.name for c in r.columns] == ["price"]),
    Case("and for two", TWO_COLUMNS, TABLE, lambda r: r.classes == (1, 2)),
    Case("Say which with --header", DOUBTFUL, f"{TABLE} --target 2", lambda r: r.examples == ROWS),
    Case("If letters look wrong", CITIES.replace("Москва", "Łódź").replace("Казань", "Kraków").encode("cp1250"),
         TABLE, lambda r: r.columns[-1].categories == ("Kraków", "Łódź"), "cp1250"),
    Case("name that with", CITIES.encode("cp1251"), f"{TABLE} --encoding ascii",
         lambda r: r.columns[-1].categories == ("Казань", "Москва"), "cp1251"),
    Case("For another use", {"t.xlsx": {"old": table(), "new": table()[:40]}}, TABLE.replace("csv", "xlsx"),
         lambda r: r.examples == 40, "new"),
    Case("Leave out --sheet", table(), f"{TABLE} --sheet new", lambda r: r.examples == ROWS),
    Case("or leave it out with", {"t.parquet": table(tags=[[1, 2]] * ROWS)}, TABLE.replace("csv", "parquet"),
         lambda r: list(r.kinds) == ["a", "b"]),
    Case("holds both train and test", {"d/train.csv": table(), "d/test.csv": table()[:10]}, TABLE.replace("t.csv", "d"),
         lambda r: (r.examples, r.json["metrics"]["examples"]) == (ROWS, 10), "d/test.csv", data="d/train.csv"),
    Case("or give arrays their", ARRAYS | {"x.npy": RANDOM.integers(0, 256, (ROWS, 8, 8), np.uint8)},
         f"train x.npy {QUICK} mlp", lambda r: r.network.classes == ("down", "up"), "y.npy"),
    Case("For another size", FOLDERS, TABLE.replace("t.csv", "p"), lambda r: r.height == r.width == 12, "12"),
    # A table of files and labels
    Case("or a table of their names", PHOTOS | {"t.csv": LISTED}, TABLE.replace("t.csv", "p"),
         lambda r: r.network.classes == ("a", "b"), "t.csv"),
    Case("or list them", STORIES | {"t.csv": LISTED}, f"train p {USUAL}", lambda r: r.classes == ("a", "b"), "t.csv"),
    Case("give their folder as the data", PHOTOS | {"t.csv": LISTED}, TABLE, lambda r: r.target == "label", data="p"),
    Case("Name it with", PHOTOS | {"t.csv": LISTED.assign(y=1).rename(columns={"label": "kind"})}, BY_TABLE,
         lambda r: r.network.classes == ("a", "b"), "kind"),
    Case("If they stand for", PHOTOS | {"t.csv": LISTED.assign(label=ROW[:12] * 7)}, f"{BY_TABLE} --holdout 0",
         lambda r: r.json["data"]["task"] == "classify"),
    Case("To keep its files together", PHOTOS | {"t.csv": LISTED.assign(patient_id=ROW[:12] // 2)}, BY_TABLE,
         lambda r: r.group == "patient_id"),
    # Targets
    Case("to predict with", table().rename(columns={"label": "y"}), TABLE, lambda r: r.target == "y", "y"),
    Case("give its position", PARTS, TABLE.replace("t.csv", "d"), lambda r: r.classes == ("down", "up")),
    Case("take each date as a class", table(label=DAYS[ROW % 3]), TABLE, lambda r: len(r.classes) == 3),
    Case("Choose another with", table(label=[f"Dr {row}" for row in ROW]), TABLE, lambda r: r.target == "a", "a"),
    Case("or insist with", table(label=[f"Dr {row % 35}" for row in ROW]), TABLE, lambda r: r.task == "classify"),
    Case("For another, use", table(label=C), "explain m.lamella t.csv --row 1", lambda r: "base" in r.outcome.rows[0],
         "label", first=f"{TABLE} --target b,label"),
    Case("To predict it as a quantity", table(label=MIXED % 5), TABLE, lambda r: "r2" in r.json["metrics"]),
    Case("if it is a quantity", pd.DataFrame({"a": np.resize(A, 100_001), "label": np.arange(100_001) / 4}),
         f"{TABLE} --task classify --batch-size 4096", lambda r: "r2" in r.json["metrics"]),
    Case("are no numbers, so use", ARRAYS, f"train x.npy {QUICK} mlp --labels y.npy --task regress",
         lambda r: r.network.classes == ("down", "up")),
    Case("Give them with", ARRAYS, f"train x.npy {QUICK} mlp", lambda r: r.network.classes == ("down", "up"), "y.npy"),
    Case("To find structure or anomalies", ARRAYS, f"train x.npy {USUAL}",
         lambda r: r.json["data"]["task"] == "autoencode"),
    Case("Name their column with", runs().rename(columns={"label": "y"}).assign(y=ROW // 30), f"{STEPS} --id run",
         lambda r: r.classes == (0, 1), "y"),
    Case("or give them with", BY_ROW, f"{STEPS} --sequences", lambda r: r.classes == ("down", "up"), "y.txt"),
    Case("Give these theirs with", BY_ROW, "evaluate m.lamella t.csv --json",
         lambda r: r.json["metrics"]["examples"] == ROWS, "y.txt", first=f"{STEPS} --sequences --labels y.txt"),
    Case("is for autoencoders. Add", table(), f"train t.csv {USUAL} --false-alarms 0.2",
         lambda r: r.json["data"]["task"] == "autoencode"),
    Case("train with --positive", table(label=np.where(ROW < 6, "no", "yes")), f"{TABLE} --positive yes",
         lambda r: r.json["metrics"]["positive"] == "no", "no"),
    Case("Give --threshold", table(label=np.where(ROW < 1, "yes", "no")), f"{TABLE} --threshold f1",
         lambda r: r.json["metrics"]["threshold"] == 0.25, "0.25"),
    Case("train again and leave it out with", table(c=LABEL), TABLE, lambda r: "c" not in r.kinds, "c"),
    Case("leave them out with", table(c=C, label=A + 2 * B), TABLE, lambda r: list(r.kinds) == ["c"], "a,b"),
    Case("Name them in their order", {"t.csv": table(label=(LABEL == "up") * 1), "u.csv": table()},
         "evaluate m.lamella u.csv --json", lambda r: r.json["confusion"][1][1] > r.json["confusion"][1][0], "down,up",
         first=TABLE.replace("--epochs 1", "--epochs 30")),
    Case("Say what it does with", {"t.csv": table(), "e.onnx": SQUARE.model().SerializeToString()},
         f"train t.csv {USUAL} --from e.onnx", lambda r: r.json["data"]["task"] == "autoencode"),
    # Splits
    Case("If new rows will have new values", SUBJECTS, TABLE, lambda r: r.group == "c" and "c" not in r.kinds),
    Case("if they will have these again", SUBJECTS, TABLE, lambda r: not r.group and r.kinds["c"] == "category"),
    Case("To split by rows", table(patient_id=MIXED // 3), TABLE, lambda r: r.group is None),
    Case("To keep each on one side", SUBJECTS.assign(day=pd.date_range("2021", periods=200)), TABLE,
         lambda r: r.group == "c"),
    Case("To choose it", table(patient_id=ROW // 3, device_id=ROW % 7), TABLE, lambda r: r.group == "device_id"),
    Case("To split at random", LOG, TABLE, lambda r: r.time is None),
    Case("To save the scored one", LOG, TABLE, lambda r: not r.json["trained_again"]),
    Case("train the one to use with", LOG, f"{TABLE} --time c", lambda r: r.json["metrics"]["examples"] == ROWS),
    Case("To test on later rows", SHUFFLED, TABLE, lambda r: r.time.name == "c"),
    Case("Leave out --holdout", SPLIT, f"{TABLE} --test u.csv --holdout 0.3",
         lambda r: r.json["metrics"]["examples"] == 10),
    Case("Without --test", {name: rows.assign(patient_id=ROW[: len(rows)] // 2) for name, rows in SPLIT.items()},
         f"{TABLE} --test u.csv", lambda r: r.group == "patient_id" and r.json["duplicates"] == 0),
    Case("Add that column, or to split", {"t.csv": table(lot=ROW // 3), "u.csv": table()},
         "train u.csv --from first.lamella " + USUAL, lambda r: r.group is None,
         first=f"{TABLE} --group lot".replace("m.lamella", "first.lamella")),
    Case("Cross-validation (train", table(), TABLE, lambda r: "cross_validation" in r.json),
    Case("leave out --resume", table(), f"{TABLE} --resume --drop b", lambda r: list(r.kinds) == ["a"], first=TABLE),
    # Text
    Case("Name a column with", table(c=[f"Name {word}" for word in ROW]), f"train t.csv {QUICK} text_cnn",
         lambda r: r.prose_names == ("c",), "c=text"),
    Case("Leave them out with", {"t.csv": table(c=PROSE), "s.toml": FOR_TEXT}, f"train t.csv {USUAL} --spec s.toml",
         lambda r: r.lone_text == "c", "a,b"),
    Case("Name its encoding with", MIXED_UP, f"train d {USUAL}", lambda r: r.examples == 6, "cp1252"),
    # Sequences and series
    Case("Leave out --id", table(c=MIXED), f"{TABLE} --id c", lambda r: r.steps is None),
    Case("Name the column that says", runs(c=["x", "y"] * 30), f"{STEPS} --sequences",
         lambda r: r.examples == 20, "run"),
    Case("If each row is one step", runs(), f"{STEPS} --sequences", lambda r: r.examples == 20, "run"),
    Case("Name the one whose rows", runs(patient_id=ROW // 6, session_id=ROW // 3), f"{STEPS} --sequences",
         lambda r: r.examples == 20, "session_id"),
    Case("To split them freely", runs(patient_id=ROW // 6), f"{STEPS} --id run", lambda r: r.group is None),
    Case("from its own past", runs(label=A)[["run", "label"]].assign(run=ROW // 20), f"{STEPS} --id run",
         lambda r: r.examples == 3 * 17, "3"),
    Case("To forecast it", runs(label=C, run=ROW // 20), f"{STEPS} --id run", lambda r: r.examples == 3 * 17, "3"),
    Case("give the id as", runs(label=LABEL), f"{TABLE} --id run", lambda r: r.examples == ROWS, "run", without="--id"),
    Case("To sort them", pd.DataFrame({"c": MIXED, "target": A}), SERIES, lambda r: r.time.name == "c", "c"),
    Case("For the file's order", MONTHS, SERIES, lambda r: r.time is None),
    Case("Name the one that puts", SALES.assign(c=DAYS[MIXED]), SERIES, lambda r: r.time.name == "day", "day"),
    Case("that tells them apart", SHOPS, SERIES, lambda r: r.examples == 2 * 27, "shop"),
    Case("If they hold what is known ahead", SALES.assign(target=np.where(ROW < 59, A, np.nan), b=B, c=C), SERIES,
         lambda r: [own.column for own in r.steps.ahead] == ["b", "c"]),
    Case("For that alone", SALES, "predict m.lamella t.csv", lambda r: r.outcome.column("day") == ["2021-03-02"],
         first=SERIES),
]
# fmt: on

# These say what a flag takes or that it does not apply, and offer nothing.
REFUSALS = (
    "is a model file or a network", "counts from 1", "is above 0 and at most 2048", "from 1 to 1000",
    "is a number of rows", "is a share", "are for one process", "are for two classes", "Give either",
    "is for text, and the data has none", "starts --model text_cnn", "are the labels of --test", "a table, not as",
    "There are no labels or targets in", "--test-labels",
    "is for a model that predicts numbers", "some of those, or a name for each",
)  # fmt: skip
# These need other programs' files, other processes or a full disk, which their own tests have.
ELSEWHERE = (
    "board/", "cli/", "engines/", "formats/", "model/reading.py", "data/notices.py",
    "vectors/", "workflows/vectors.py",  # They make no model, so test_vectors.py has their cases.
)  # fmt: skip
NEED_MORE = (
    "A backbone answers for a whole clip", "Put the clips in a subfolder",
    # A pretrained network, as in tests/pretrained.
    "Training from scratch", "sentence encoder is often", "are not like those", "needs a pretrained network",
    "trains from scratch, so", "so they take no --backbone", "has no use for a backbone", "let the default head",
    "it needs a token", "does not answer to the name", "is busy", "give some typical data", "To build on its layers",
    "Train a new one, without --from", "the network and its columns are those of",
    "Another run is training", "Starting afresh", "Make room", "or fewer pictures", "Train one with",
    "To train a classifier on it",
)  # fmt: skip


def without(words, flag):
    at = words.index(flag) if flag in words else len(words)
    return words[:at] + words[at + 1 + (flag not in SWITCHES) :]


def remedied(case, said):
    """The case's command, changed as the message says."""
    flag, word = re.search(r'(--[a-z-]+)(?: ("[^"]*"|\S+))?', said[said.index(case.says) :]).groups()
    words = without(without(case.line.split(), flag), case.without)
    words[1] = case.data or words[1]
    if case.says.lower().startswith(("leave out", "without")):
        return words
    if flag in SWITCHES:
        return [*words, flag]
    return [*words, flag, *([case.value] if case.value else shlex.split(re.sub(r"(?<=.)[.,;)]$", "", word)))]


@pytest.mark.parametrize("case", CASES, ids=[case.says for case in CASES])
def test_the_flag_that_a_message_offers_works(lamella, case):
    save(case.files)
    if case.first:
        lamella(case.first)
    said = lamella(case.line.replace(" --json", ""), status=None).said
    assert case.says in said
    command, *words = remedied(case, said)
    assert case.right(Result(lamella(f"{command} ", *words)))


def statements_with_flags():
    """The text in each of the source's statements that name a flag."""
    root = Path(lm.__file__).parent
    for path in root.rglob("*.py"):
        if path.relative_to(root).as_posix().startswith(ELSEWHERE):
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if not isinstance(node, ast.stmt) or hasattr(node, "body") or isinstance(node, ast.Match):
                continue
            is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            if not is_docstring and re.search(r"--[a-z]|\b(?:kind_)?setting\(", ast.unparse(node)):
                yield " ".join(str(part.value) for part in ast.walk(node) if isinstance(part, ast.Constant))


def test_every_message_that_names_a_flag_has_a_case():
    known, found = (*(case.says for case in CASES), *REFUSALS, *NEED_MORE), list(statements_with_flags())
    assert [text for text in found if not any(words in text for words in known)] == []
    assert [words for words in known if not any(words in text for text in found)] == []


@pytest.mark.parametrize(
    ("cells", "flags"),
    [
        (ending(C, "False"), ""),
        (ending(C, "3 kg"), ""),
        (ending(C, "n,a"), ""),
        (ending(C, "2,5"), ""),
        (ending(C[:20].tolist() * 3, *["1 to 2", "3 to 4", "lost"] * 5), ""),
        (ending(DAYS[MIXED].strftime("%F"), "2023-Q5"), ""),
        (ending(DAYS[MIXED].strftime("%d/%m/%Y"), "01/31/2021"), ""),
        (ending(ROW % 3, "4th"), "--time c"),
    ],
)
def test_no_flag_is_offered_that_would_lose_values_or_be_refused(lamella, cells, flags):
    save(table(c=cells))
    said = lamella(f"{TABLE} {flags}", status=None).err
    assert "column 'c' holds" in said and "--" not in said


def test_a_word_for_a_gap_that_other_columns_have_is_said_to_reach_them(lamella):
    save(table(c=ending(C, "low"), grade=["low", "high"] * 30))
    assert "--missing low. That makes missing values in 'grade' too." in lamella(TABLE, status=2).err


def test_no_kind_is_offered_for_more_categories_than_the_limit(lamella):
    save(
        pd.DataFrame({"c": [f"K{n}" for n in range(1100)], "a": np.resize(A, 1100), "b": np.resize(B, 1100)})
    )
    notices = lamella(f"train t.csv {USUAL} --task autoencode").json["notices"]
    assert notices == ["Left out 'c': its codes are mostly distinct, like ids."]


@pytest.mark.parametrize(
    ("trained", "line", "later", "command", "fault"),
    [
        (table(c=MIXED % 4), TABLE, table(c=ending(MIXED % 4, "2b")), "predict", "not a number"),
        (table(), TABLE, table(a=["low", "high"] * 30), "predict", "not a number"),
        (SALES, SERIES, SHOPS, "predict", "occurs twice"),
        (runs(), f"{STEPS} --id run", runs(label=LABEL), "evaluate", "A sequence has one"),
    ],
)
def test_the_flags_of_training_are_not_offered_to_a_model(lamella, trained, line, later, command, fault):
    save({"t.csv": trained, "u.csv": later})
    lamella(line)
    said = lamella(f"{command} m.lamella u.csv", status=2).err
    assert fault in said and "--" not in said


def test_a_model_of_columns_without_names_is_not_told_to_drop_one(lamella):
    save({"t.csv": table().to_csv(index=False, header=False), "u.parquet": table(b=[[1, 2]] * ROWS)})
    lamella(TABLE)
    said = lamella("predict m.lamella u.parquet", status=2).err
    assert "holds lists" in said and "--" not in said


def test_a_target_that_never_repeats_cannot_be_insisted_on(lamella):
    save(table(label=[f"Dr {row}" for row in ROW]))
    assert re.findall(r"--\w+", lamella(TABLE, status=2).err) == ["--target"]


@pytest.mark.parametrize("classes", [("high", "low"), ("high", "low", "mid")])
def test_a_file_for_each_class_is_read_as_one_table_by_the_pattern_that_is_offered(lamella, classes):
    save({f"d/{label}.csv": table(a=A + at, label=label) for at, label in enumerate(classes)})
    said = lamella(TABLE.replace("t.csv", "d"), status=2).err
    assert f"read as {len(classes)} sequences" in said
    result = Result(lamella(f"train {QUICK} mlp", re.search(r'the files as "(.*)"', said)[1]))
    assert (result.examples, result.classes, result.steps) == (ROWS * len(classes), classes, None)
