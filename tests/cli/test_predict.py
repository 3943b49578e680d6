from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lamella as lm


def test_the_prediction_comes_first_and_then_each_probability(lamella, model):
    answers = lamella("predict plants.lamella plants.csv")
    assert list(answers.rows[0]) == ["prediction", "p(No)", "p(Yes)"]
    expected = lm.load("plants.lamella").output("plants.csv")
    np.testing.assert_allclose(answers.column("p(Yes)", float), expected[:, 1], rtol=1e-6)
    assert answers.column("prediction") == [("No", "Yes")[best] for best in expected.argmax(axis=1)]


def test_columns_match_by_name_or_else_by_position(lamella, model, plants, write):
    expected = lamella("predict plants.lamella plants.csv").out
    write(
        "shuffled.csv",
        {name.upper(): plants[name] for name in ("soil", "light", "water")} | {"x": plants["id"]},
    )
    Path("bare.csv").write_text(Path("plants.csv").read_text().split("\n", 1)[1])
    for name in ("shuffled.csv", "bare.csv"):
        assert lamella(f"predict plants.lamella {name}").out == expected


def test_a_missing_column_is_named(lamella, model, plants, write):
    write("t.csv", {"water": plants["water"], "soil": plants["soil"]})
    assert "lacks the column 'light'" in lamella("predict plants.lamella t.csv", status=2).err


def test_new_categories_and_gaps_are_answered_and_counted(lamella, model):
    Path("t.csv").write_text("water,light,soil,label\n9,9,peat,\n1,,clay,No\n0,1,peat,\n")
    answers = lamella("predict plants.lamella t.csv")
    assert answers.column("prediction") == ["Yes", "No", "No"]
    assert "2 in 'soil'" in answers.err and "1 in 'light'" in answers.err


def test_kept_columns_keep_their_spelling_and_stay_text(lamella, model):
    Path("t.csv").write_text("zip,water,light,soil,prediction\n02134,9.50,9,clay,=1+1\n")
    (row,) = lamella("predict plants.lamella t.csv --keep zip,water --keep prediction").rows
    assert [row[name] for name in ("prediction", "zip", "water", "prediction (kept)")] == [
        "Yes",
        "02134",
        "9.50",
        "'=1+1",
    ]


def test_labels_keep_their_spelling(lamella, plants, write):
    write("t.csv", plants | {"label": np.where(plants["label"] == "Yes", "02134", "10001")})
    lamella("train t.csv --spec small.toml")
    assert set(lamella("predict t.lamella t.csv").column("prediction")) == {"02134", "10001"}


def test_several_files_follow_each_other_and_can_go_to_a_file(lamella, model, plants):
    Path("one.csv").write_text("id,water,light,soil\nlast,1,1,clay\n")
    answers = lamella("predict plants.lamella plants.csv one.csv --keep id")
    assert answers.column("id") == [*plants["id"], "last"]
    assert lamella("predict plants.lamella plants.csv one.csv --keep id --out answers.csv").out == ""
    assert Path("answers.csv").read_text() == answers.out


def test_a_model_trained_on_bare_arrays_reads_columns_by_position(lamella):
    iris = lm.datasets.iris()
    net = lm.Network([lm.Output(1, "mse")], preprocess=lm.Standardize())
    net.fit(iris.x, iris.x[:, 0] * 2)
    net.save("bare.lamella")
    np.savetxt("t.csv", iris.x, delimiter=",")
    np.save("t.npy", iris.x)
    for name in ("t.csv", "t.npy"):
        answers = lamella(f"predict bare.lamella {name}").column("prediction", float)
        np.testing.assert_allclose(answers, net.predict(iris.x), rtol=1e-6)


def test_one_output_for_two_classes_gives_both_probabilities(lamella, plants):
    Path("one.toml").write_text('layers = [{ type = "output", loss = "binary_cross_entropy" }]')
    lamella("train plants.csv --spec one.toml")
    for row in lamella("predict plants.lamella plants.csv").rows:
        assert float(row["p(No)"]) + float(row["p(Yes)"]) == pytest.approx(1)
        assert float(row[f"p({row['prediction']})"]) >= 0.5


def test_several_labels_an_example(lamella):
    x = np.random.default_rng(0).normal(size=(400, 3))
    np.savez("t.npz", x=x, y=(x > 0).astype(int))
    np.save("new.npy", [[2.0, -2, 2], [-2, -2, -2]])
    lamella("train t.npz --epochs 15")
    assert lamella("predict t.lamella new.npy").column("prediction") == ["0; 2", ""]


def test_encode_writes_a_layer_beside_the_target(lamella, model, plants):
    net = lm.load("plants.lamella")
    for flags, layer, units in (("", 0, 16), ("--layer -1", 1, 2)):
        encoded = lamella(f"encode plants.lamella plants.csv {flags}")
        assert list(encoded.rows[0]) == [*(f"unit {unit}" for unit in range(units)), "label"]
        np.testing.assert_allclose(
            encoded.column("unit 1", float), net.activations("plants.csv", layer)[:, 1], 1e-6
        )
        assert encoded.column("label") == list(plants["label"])


def test_encode_draws_a_projection_coloured_by_the_target_or_another_column(lamella, model):
    lamella("encode plants.lamella plants.csv --plot p.svg")
    assert all(word in Path("p.svg").read_text() for word in (">Yes<", ">No<", "omponent"))
    Path("new.csv").write_text("water,light,soil\n1,2,clay\n3,4,sand\n5,9,clay\n")
    assert len(lamella("encode plants.lamella new.csv").rows[0]) == 16
    lamella("encode plants.lamella new.csv --target soil --plot p.svg")
    assert ">sand<" in Path("p.svg").read_text()


def test_encode_takes_an_autoencoders_narrowest_layer(lamella):
    layers = '{ type = "dense", units = 5 }, { type = "dense", units = 2 }, { type = "dense", units = 5 }'
    Path("code.toml").write_text(f'layers = [{layers}, {{ type = "output", loss = "mse" }}]')
    lamella("train iris --task autoencode --spec code.toml")
    assert list(lamella("encode iris.lamella iris --plot p.png").rows[0]) == ["unit 0", "unit 1", "species"]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_inspect_shows_layers_columns_and_classes(lamella, model):
    text, plain = lamella("inspect plants.lamella").said, lamella("inspect plants.lamella --json").json
    assert plain["parameters"] == (5 * 16 + 16) + (16 * 2 + 2) == 130
    assert [layer["shape"] for layer in plain["layers"]] == [[5], [16], [2]]
    assert [column["name"] for column in plain["columns"]] == ["water", "light", "soil"]
    assert plain["classes"] == ["No", "Yes"]
    assert all(fact in text for fact in ("Dense (relu)", "(16,)", "Total 130", "water, light", "'No', 'Yes'"))


def test_earlier_answers_are_replaced(lamella, model):
    for command in ("encode", "predict", "predict"):
        lamella(f"{command} plants.lamella plants.csv --out answers.csv")
    assert Path("answers.csv").read_text() == lamella("predict plants.lamella plants.csv").out


def test_a_network_fitted_on_a_frame_takes_a_files_columns_by_name(lamella, plants, write):
    frame = pd.DataFrame(plants)[["water", "light"]]
    net = lm.Network([lm.Dense(4), lm.Output(loss="mse")])
    net.fit(frame, frame.water)
    net.save("net.lamella")
    write("new.csv", {"light": plants["light"], "water": plants["water"]})
    answers = lamella("predict net.lamella new.csv").column("prediction", float)
    np.testing.assert_allclose(answers, net.predict(frame), atol=1e-4)


def test_earlier_answers_are_replaced_whatever_their_columns_are_called(lamella, plants, write):
    write("t.csv", plants | {"sum": plants["water"] + plants["light"], "twice": 2 * plants["water"]})
    lamella("train t.csv --target sum,twice --drop label --epochs 3")
    for flags, headers in {
        "": ("sum,twice", "sum,twice,lower sum,lower twice,upper sum,upper twice"),
        "--keep id --name twice": ("id,twice", "id,twice,lower twice,upper twice"),
    }.items():
        for interval in (False, False, True, True, False):
            lamella(f"predict t.lamella t.csv --out o.csv {flags}", *["--interval", 0.8][: 2 * interval])
            assert Path("o.csv").read_text().splitlines()[0] == headers[interval]
        Path("o.csv").unlink()
    Path("o.csv").write_text("sum,twice,water\n1,2,3\n")
    assert "holds no answers" in lamella("predict t.lamella t.csv --out o.csv", status=2).err
    assert Path("o.csv").read_text() == "sum,twice,water\n1,2,3\n"
