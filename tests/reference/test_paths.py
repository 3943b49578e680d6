"""The short names, and the longer ones that earlier manuals gave."""

import pkgutil
import pydoc
import subprocess
import sys

import pytest

import lamella as lm
from tools.docstrings import resolve

# As the first release's manual spelled them, each with its short name.
DEEP = {
    "board.Board": "Board",
    "data.arrays.read_array_splits": "read_array_splits",
    "data.arrays.read_arrays": "read_arrays",
    "data.audit.duplicates_across": "audit.duplicates_across",
    "data.audit.fingerprint": "audit.fingerprint",
    "data.audit.giveaways": "audit.giveaways",
    "data.audit.training_share": "audit.training_share",
    "data.idx.read_idx": "read_idx",
    "data.idx.read_idx_folder": "read_idx_folder",
    "data.images.read.find_images": "find_images",
    "data.images.read.read_image_splits": "read_image_splits",
    "data.images.read.read_images": "read_images",
    "data.sequences.read_sequences": "read_sequences",
    "data.series.read_series": "read_series",
    "data.tables.conform.conform": "tables.conform",
    "data.tables.describe.describe": "tables.describe",
    "data.tables.describe.describe_text": "describe_text",
    "data.tables.read.read_table": "read_table",
    "data.tables.read.read_text": "tables.read_text",
    "data.tables.write.write_csv": "tables.write_csv",
    "evaluation.Evaluation": "Evaluation",
    "nn.layers.PReLU": "PReLU",
    "report.Recorder": "Recorder",
    "report.Report": "Report",
    "report.TensorBoard": "TensorBoard",
    "sklearn.Classifier": "Classifier",
    "sklearn.Regressor": "Regressor",
    "tuning.tune": "tune",
}


@pytest.mark.parametrize(("deep", "short"), DEEP.items())
def test_a_deep_path_and_its_short_name_are_one_thing(deep, short):
    assert pkgutil.resolve_name(f"lamella.{deep}") is resolve(f"lm.{short}")


def test_a_custom_layer_can_constrain_its_settings():
    from lamella.nn.settings import Positive

    class Bounded(lm.Layer):
        eps: Positive = 1e-6

    with pytest.raises(lm.SpecError, match="eps cannot be -1"):
        Bounded(-1)


def test_a_short_name_is_imported_on_first_use():
    lazy = {*lm._ON_FIRST_USE.values(), "pyarrow", "sklearn", "starlette"}
    code = f"import sys, lamella; print(*sorted(sys.modules.keys() & {lazy}))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )


def test_help_shows_the_signature_of_a_history():
    assert "History(first_step" in pydoc.render_doc(lm.History, renderer=pydoc.plaintext)
