"""The samples in the manual run."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("networks", "['setosa']"),
        ("layers", "289,630"),
        ("training", "'accuracy'"),
        ("model-file", "8\n(4, 8)"),
    ],
)
def test_the_samples_of_a_page(page, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    samples = re.findall(r"```python\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.DOTALL)
    exec("\n".join(samples), {"__name__": page})
    assert printed in capsys.readouterr().out
