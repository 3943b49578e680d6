"""Whatever is given is used or refused, and what goes wrong is called by its name."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import lamella as lm
from lamella.formats import native

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
Y = 3 * FRAME.to_numpy()[:, ::-1] + 1
SPEC = {"layers": [{"type": "dense", "units": 4}, "output"], "fit": {"epochs": 2}}


def linear():
    return lm.Network([lm.Output(3, "mse")], updater=lm.Sgd(0.2), threads=1)


@pytest.fixture(params=["read", "streamed"])
def table(request, tmp_path):
    FRAME.to_csv(path := tmp_path / "t.csv", index=False)
    if request.param == "read":
        return lm.read_table(path, task="autoencode")
    return lm.stream_table(path, task="autoencode", buffer=64)


@pytest.mark.parametrize("given", [lambda data: (data, Y), lambda data: (data.replace(y=Y),)])
def test_a_y_for_a_table_that_was_read_for_an_autoencoder_is_learned_or_refused(table, given):
    (net := linear()).fit(*given(table), epochs=40)
    np.testing.assert_allclose(net.predict(table), Y, atol=0.01)
    (autoencoder := linear()).fit(table)
    with pytest.raises(lm.DataError, match="is an autoencoder"):
        autoencoder.fit(*given(table))


def test_such_a_y_decides_the_task():
    data = lm.read_table(FRAME, task="autoencode").replace(y=np.where(FRAME.a > 0, "up", "down"))
    assert lm.defaults.train(data, threads=1).classes == ("down", "up")


def test_an_autoencoder_passes_over_a_tables_labels_unless_they_are_given_as_y():
    data = lm.read_table(FRAME.assign(kind=FRAME.a > 0), target="kind", task="autoencode")
    (net := linear()).fit(data)
    assert net.predict(data).shape == (200, 3)
    with pytest.raises(lm.DataError, match="is an autoencoder"):
        net.fit(data, data.y)


@pytest.mark.parametrize("epochs", [1, 3], ids=["in the last step", "before it"])
def test_an_ensemble_that_diverges_says_so(tmp_path, epochs):
    spec = SPEC | {"ensemble": 2, "fit": {"epochs": epochs, "batch_size": 150}}
    with pytest.raises(lm.DivergenceError, match="(?i)learning rate") as caught:
        lm.workflows.train("iris", spec=spec, lr=1e30, out=tmp_path / "m.lamella", threads=1)
    assert "is back" not in str(caught.value) and not list(tmp_path.iterdir())


def places(tree):
    """Each container in JSON, with each of its keys. Specs have tests of their own."""
    for key in list(tree) if isinstance(tree, dict) else range(len(tree))[:1]:
        yield tree, key
        if isinstance(tree[key], dict | list) and key not in ("spec", "settings"):
            yield from places(tree[key])


@pytest.mark.parametrize("members", [1, 2])
def test_an_edited_checkpoint_resumes_or_is_refused_in_words(tmp_path, members):
    spec = SPEC | {"ensemble": members, "fit": {"epochs": 2, "validation": 0.2, "patience": 3}}
    data, path = lm.datasets.iris(), tmp_path / "run.lamella"
    lm.defaults.train_spec(spec, data, checkpoint=path, threads=1)
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    manifest, refusals = json.loads(files[native.MANIFEST]), []
    notes = {key: note for key, note in manifest["notes"].items() if "member2" not in key}
    for within, key in (place for note in notes.values() for place in list(places(note))):
        for edit in (within.pop, lambda key, within=within: within.__setitem__(key, "x")):
            before = within.copy()
            edit(key)
            with zipfile.ZipFile(path, "w") as archive:
                for name, content in (files | {native.MANIFEST: json.dumps(manifest)}).items():
                    archive.writestr(name, content)
            within.clear()
            (within.update if isinstance(within, dict) else within.extend)(before)
            try:
                lm.defaults.train_spec(spec, data, resume=path, threads=1)
            except lm.LamellaError as error:
                refusals.append(str(error))
    assert "The checkpoint is damaged (KeyError('waited')). Start afresh." in refusals
