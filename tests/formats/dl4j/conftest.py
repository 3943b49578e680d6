import json

import pytest
from dl4j_recordings import RECORDED, rewritten


@pytest.fixture(scope="session")
def models(shared_data):
    return shared_data / "dl4j"


@pytest.fixture(scope="session")
def resources(models):
    return models / "dl4j-test-resources"


@pytest.fixture
def recorded():
    """The path of a recording by 1.0.0-beta6."""
    return lambda name: RECORDED / "1.0.0-beta6" / f"{name}.zip"


@pytest.fixture
def edited(tmp_path):
    """A copy of a model whose JSON a function has changed in place."""

    def edit(source, change):
        def configuration(text):
            change(parsed := json.loads(text))
            return json.dumps(parsed)

        return rewritten(source, tmp_path / "edited.zip", configuration=configuration)

    return edit
