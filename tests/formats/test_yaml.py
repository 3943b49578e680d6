"""Specs in YAML."""

import pytest

import lamella as lm
from lamella.formats.specs import read_spec

YAML = """\
# Für Ziffern: 🙂
seed: 123
l2: 1e-4
updater: {type: nesterovs, lr: {0: 0.05, 400: 1E-2}}
classes: [no, yes, 2020-01-02, 010]
layers:
  - &hidden {type: dense, units: 10, bias: false}
  - <<: *hidden
    units: 5
    name: größe
  - output
fit:
  epochs: 3
"""
TOML = """
seed = 123
l2 = 0.0001
updater = { type = "nesterovs", lr = { 0 = 0.05, 400 = 0.01 } }
classes = ["no", "yes", "2020-01-02", 10]
layers = [
  { type = "dense", units = 10, bias = false },
  { type = "dense", units = 5, bias = false, name = "größe" },
  "output",
]
fit = { epochs = 3 }
"""


@pytest.mark.parametrize("start", ["", "---\n", "%YAML 1.1\n---\n"])
def test_yaml_says_what_toml_does(start):
    assert read_spec(start + YAML) == read_spec(TOML)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["net.yaml", "net.YML", "net.txt"])
def test_a_file_is_read_as_editors_save_it(name, encoding, tmp_path):
    (tmp_path / name).write_text(YAML, encoding, newline="\r\n")
    assert lm.Network.from_spec(str(tmp_path / name)).spec == lm.Network.from_spec(TOML).spec


def test_one_line_is_text_and_braces_are_yaml_in_a_file_so_named(tmp_path):
    (tmp_path / "net.yaml").write_text("{layers: [output]}")
    assert read_spec("layers: [output]") == read_spec(tmp_path / "net.yaml") == {"layers": ["output"]}


def test_words_that_look_like_other_things_survive_a_file(tmp_path):
    classes = ["no", "1e3", "null", "2020-01-02", "true", "a: b", "<<", "=", 2, 0.5, True]
    net = lm.Network([lm.LSTM(2), lm.Output()], input_shape=(None, 2), classes=classes, l1=1e-8)
    net.save_spec(tmp_path / "net.yaml")
    assert repr(lm.Network.from_spec(tmp_path / "net.yaml").blueprint) == repr(net.blueprint)


_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layers: [output]\nfit: {shuffle: no}", "shuffle cannot be 'no'"),
        ("layers: [{type: output, bias: off}]", "bias cannot be 'off'"),
        ("seed: 1\nlayers: [output\nl2: 3", "line 3.*from line 2"),
        ("seed: 1\nlayers:\n\t- output", r"line 3.*'\\t- output'"),
        ("seed: 1\nlayers: [output]\nseed: 2", "line 3: the key 'seed' is given twice"),
        ("seed: 1\nlayers: !!python/object/apply:os.getcwd []", "line 2: only plain data"),
        ("seed: 1\nfit: !!python/object:argparse.Namespace {}", "line 2: only plain data"),
        ("seed: 1\nl2: !!float much", "line 2: 'much' cannot be read as float"),
        ("seed: 1\nlayers: *absent", "line 2.*alias"),
        ("seed: 1\n---\nseed: 2", "line 2"),
        ("seed: 1\nl2: \x07", "line 2 holds"),
        ("seed: 1\n[a]: 2", "line 2: a key must be"),
        ("- output\n- dense", "keys with values"),
        ("%YAML 1.9\n---\nseed: 1", "YAML"),
        ("seed: 1\nlayers: &loop [*loop]", "nested too deeply"),
        ("layers: " + "[" * 10_000, "line 1: it is nested too deeply"),
        (_BOMB, "more than 200,000 values"),
        ("seed: 1\n" + "#" * (1 << 20), "limit of 1,048,576 bytes"),
    ],
    ids=lambda text: repr(text[:30]),
)
def test_wrong_yaml_is_named_with_its_line(text, message):
    with pytest.raises(lm.SpecError, match=message):
        lm.Network.from_spec(text)
