import pytest
from pretrained_models import photo_folder, timm_folder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a small MobileNet for pictures of 48×48."""
    return timm_folder(tmp_path_factory.mktemp("models") / "tiny", "mobilenetv3_small_050")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """24 pictures in each of two classes."""
    return photo_folder(tmp_path_factory.mktemp("data") / "photos")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAMELLA_THREADS", "1")
