import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import lamella as lm
from lamella.cli import main
from lamella.fitting.members import members_of
from lamella.fitting.merging import merged
from lamella.workflows import drift, evaluate, prepare, train

VERSION1 = Path(__file__).parents[1] / "formats" / "version1"


def orders(rows, seed, towns=("Ash", "Birch"), later=False):
    """Later, the bar is higher, and orders from Cedar are returned."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"size": random.normal(0, 1, rows), "town": random.choice(towns, rows)})
    frame["noise"] = random.normal(size=rows)
    outcome = np.where(frame["size"] + (frame["town"] == "Ash") > (1.2 if later else 0.3), "late", "on time")
    return frame.assign(outcome=np.where(frame["town"] == "Cedar", "returned", outcome))


def two_members(source, **settings):
    return train(
        source, spec=prepare(source, **settings).spec | {"ensemble": 2}, threads=1, **settings
    ).network


def untrained(source, old, **settings):
    setup = prepare(source, start_from=old, **settings)
    start = setup.method.start_from.start(lm.defaults.Plan.of(setup.spec), setup.train)
    return lm.Network.from_saved(start), setup


@pytest.fixture(scope="module")
def old():
    return two_members(orders(500, 0), target="outcome")


def test_an_ensemble_comes_apart_into_its_members(old):
    members, frame = members_of(old.saved()), orders(20, 1)
    outputs = [lm.Network.from_saved(member).output(frame) for member in members]
    np.testing.assert_allclose(np.mean(outputs, axis=0), old.output(frame), atol=1e-6)
    assert len(members) == 2 and not np.allclose(*outputs)
    np.testing.assert_array_equal(lm.Network.from_saved(merged(members)).output(frame), old.output(frame))


def test_the_model_learns_what_has_changed(old):
    before, new = old.params, orders(600, 1, ("Cedar", "Birch", "Ash"), later=True)
    new.loc[:20, "town"] = new["town"][:21].str.upper()
    result = train(new, start_from=old, threads=1)
    assert result.network.classes == ("late", "on time", "returned")
    assert result.network.blueprint.inputs[0].features[1].categories == ("Ash", "Birch", "Cedar")
    assert {"Added to the categories of 'town': 'Cedar'.", "Added to the classes: 'returned'."} <= {
        *result.notices
    }
    assert result.metrics["accuracy"] > 0.95 > 0.5 > result.earlier.metrics["accuracy"]
    assert result.earlier.examples == result.evaluation.examples and "The earlier model: Accuracy" in repr(
        result
    )
    assert all(np.array_equal(array, old.params[name]) for name, array in before.items())
    assert drift(result.network, new).drifted == [] and len(members_of(result.network.saved())) == 2
    again = train(new, start_from=result.network, epochs=1, threads=1)
    assert again.earlier.metrics == result.metrics and "inflates" not in repr(again)


@pytest.mark.filterwarnings("ignore:These examples differ strongly")
def test_each_member_starts_from_its_own_weights_and_keeps_unused_categories(old):
    frame = orders(200, 2)
    result = train(orders(200, 1, ("Birch",)), start_from=old, lr=0, epochs=1, threads=1)
    np.testing.assert_array_equal(result.network.output(frame), old.output(frame))


def test_new_embedded_categories_start_as_unknown_ones():
    def shops(names):
        frame = orders(1500, 0).assign(shop=np.resize([f"shop {number}" for number in names], 1500))
        return frame.assign(size=frame["size"].round(1))

    old = two_members(shops(range(300)), target="size", kinds={"shop": "category"}, epochs=1)
    start, setup = untrained(shops(range(200, 400)).replace({"Ash": "Cedar"}), old)
    assert len(start.blueprint.inputs[0].features[-1].categories) == 400
    first = lm.Network.from_saved(members_of(old.saved())[0])
    with pytest.warns(lm.LamellaWarning, match="New categories"):
        np.testing.assert_allclose(start.output(setup.test), first.output(setup.test), atol=1e-5)


@pytest.mark.parametrize("kind", ["series", "sequences", "autoencoder"])
def test_other_kinds_of_network_get_new_categories(kind):
    def readings(modes):
        random = np.random.default_rng(len(modes))
        frame = pd.DataFrame(
            {"unit": np.arange(240) // 6, "mode": random.choice(modes, 240), "level": random.normal(size=240)}
        )
        return frame.assign(fault=frame["unit"] % 2) if kind == "sequences" else frame.drop(columns="unit")

    settings = {"series": {"target": "level", "window": 4}, "sequences": {"target": "fault", "id": "unit"}}
    old = train(
        readings(["on", "off"]), epochs=1, threads=1, **settings.get(kind, {"task": "autoencode"})
    ).network
    result = train(readings(["on", "idle", "off"]), start_from=old, epochs=1, threads=1)
    widths = [len(net.blueprint.inputs[0].encoding.categories) for net in (old, result.network)]
    assert widths == [2, 3] and result.earlier.examples == result.evaluation.examples


def test_pictures_get_a_new_class():
    digits = lm.datasets.digits()[0][:900]
    few = digits[digits.y < 3].replace(classes=(0, 1, 2))
    old = train(few, epochs=3, threads=1).network
    result = train(digits[digits.y < 4], start_from=old, threads=1)
    assert result.network.classes == (0, 1, 2, 3) and result.setup.spec["fit"]["calibrate"]
    assert result.metrics["accuracy"] > 0.9 > result.earlier.metrics["accuracy"]


@pytest.mark.parametrize("columns", [["note"], ["note", "town"]])
def test_text_keeps_its_vocabulary_and_gets_a_new_class(columns):
    def notes(kinds):
        random, filler = (
            np.random.default_rng(len(kinds)),
            ["the", "box", "was", "sent", "to", "us", "lost", "fine"],
        )
        kind = random.choice(kinds, 300)
        texts = [" ".join([*random.choice(filler[:6], 7), each, each]) for each in kind]
        frame = pd.DataFrame({"note": texts, "town": random.choice(kinds, 300), "kind": kind})
        return frame[[*columns, "kind"]]

    old = train(notes(["lost", "fine"]), target="kind", threads=1).network
    result = train(notes(["lost", "fine", "box"]), start_from=old, threads=1)
    assert result.network.blueprint.tokeniser == old.blueprint.tokeniser
    assert result.metrics["accuracy"] > 0.9 > result.earlier.metrics["accuracy"]


def test_the_threshold_is_chosen_again_as_it_was():
    def noisy(seed):
        frame = orders(600, seed)
        return frame.assign(size=frame["size"] + np.random.default_rng(9).normal(size=600))

    old = two_members(noisy(0), target="outcome", positive="late", threshold="f1", epochs=3)
    result = train(noisy(1), start_from=old, epochs=3, threads=1)
    port, chosen = (
        result.network.blueprint.outputs[0],
        result.network.choose_threshold(result.setup.validation),
    )
    assert port.positive == "late" and port.threshold == chosen != old.blueprint.outputs[0].threshold


@pytest.mark.parametrize("name", ["table", "regression", "default", "autoencoder"])
def test_a_version_1_model_is_trained_on(name):
    old = lm.load(VERSION1 / f"{name}.lamella")
    source = VERSION1 / "orders.csv"
    result = train(source, start_from=old, epochs=1, threads=1)
    assert result.earlier.metrics == evaluate(old, result.test).metrics
    assert drift(result.network, source).drifted == []


@pytest.mark.parametrize("setting", [{"target": "size"}, {"drop": "size"}, {"model": "mlp"}, {"window": 3}])
def test_a_setting_that_contradicts_the_model_is_refused(old, setting):
    with pytest.raises(lm.SpecError, match=f"Leave out --{next(iter(setting))}"):
        train(orders(50, 1), start_from=old, **setting)


def test_the_command_leaves_the_old_model_as_it_is(old, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    old.save("orders.lamella")
    orders(500, 0).to_csv("orders.csv", index=False)
    before = Path("orders.lamella").read_bytes()
    words = "train orders.csv --from orders.lamella --target outcome --epochs 1 --seed 1 --folds 2 --threads 1 --json"
    assert main(words.split()) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["model"] == "orders.retrained.lamella" and Path("orders.lamella").read_bytes() == before
    assert printed["earlier"]["accuracy"] > 0.9 and "inflates both" in printed["notes"][-1]


def test_a_threshold_ends_with_a_third_class():
    old = two_members(orders(300, 0), target="outcome", threshold="f1", epochs=2)
    result = train(orders(300, 1, ("Ash", "Cedar")), start_from=old, epochs=2, threads=1)
    assert len(result.network.classes) == 3 and result.network.blueprint.outputs[0].threshold is None
    assert "is for two classes" in result.notices[0]


def test_new_tags_are_learned():
    def tagged(seed, towns):
        frame = orders(400, seed, towns).drop(columns="outcome")
        tags = np.where(frame["size"] > 0, "large", "small") + np.where(frame["town"] == "Cedar", ";far", "")
        return frame.assign(tags=tags)

    old, new = two_members(tagged(0, ("Ash", "Birch")), target="tags", tags=";"), tagged(1, ("Ash", "Cedar"))
    known = new[new["town"] == "Ash"][:10]
    np.testing.assert_allclose(untrained(new, old)[0].output(known)[:, :2], old.output(known), atol=1e-5)
    result = train(new, start_from=old, threads=1)
    assert result.network.classes == ("large", "small", "far")
    assert ((result.network.output(new)[:, 2] > 0.5) == (new["town"] == "Cedar")).mean() > 0.95
    assert result.earlier.metrics["micro_f1"] > 0.85


@pytest.mark.parametrize("option", ["group", "time"])
def test_the_column_that_split_the_rows_is_needed_or_given_up(option):
    frame = orders(200, 0)
    old = two_members(
        frame.assign(lot=np.arange(200) // 5), target="outcome", epochs=1, **{option: "lot"}, drop="lot"
    )
    with pytest.raises(lm.DataError, match=f"split by 'lot'.*--no-{option}"):
        prepare(frame, start_from=old)
    setup = prepare(frame, start_from=old, **{option: False})
    assert setup.tested_on == "drawn at random" and not setup.train.schema.splitting


def test_a_threshold_and_folds_leave_the_vocabulary_as_it_is():
    def notes(seed, filler):
        random = np.random.default_rng(seed)
        kind = random.choice(["lost", "fine"], 200)
        return {
            "note": [" ".join([*random.choice(filler.split(), 7), own, own]) for own in kind],
            "kind": kind,
        }

    old = train(notes(0, "the box was sent to us"), target="kind", threshold="f1", threads=1).network
    result = train(notes(1, "a parcel came by post for you"), start_from=old, folds=2, threads=1)
    assert result.network.blueprint.tokeniser == old.blueprint.tokeniser
    assert result.cross_validation.metrics["accuracy"] > 0.9


def test_several_folders_that_are_named_for_numbers(tmp_path):
    for folder, level, number in np.ndindex(2, 3, 4):
        (path := tmp_path / "ab"[folder] / str(level + folder) / f"{number}.png").parent.mkdir(
            parents=True, exist_ok=True
        )
        Image.new("L", (8, 8), 60 * (level + folder) + number).save(path)
    old = train(tmp_path / "a", task="regress", backbone="none", epochs=1, threads=1).network
    both = prepare([tmp_path / "a", tmp_path / "b"], start_from=old).examples
    assert both.classes is None
    np.testing.assert_array_equal(both.y, np.repeat([0, 1, 2, 1, 2, 3], 4))


def test_a_model_of_a_table_without_a_header_takes_the_names_of_the_next(tmp_path):
    orders(200, 0).to_csv(tmp_path / "bare.csv", header=False, index=False)
    old, later = train(tmp_path / "bare.csv", epochs=2, threads=1).network, orders(120, 1)
    new = train(later, start_from=old, epochs=1, threads=1).network
    np.testing.assert_array_equal(new.output(later[later.columns[::-1]]), new.output(later))
    assert new.blueprint.inputs[0].schema.target == "outcome"
