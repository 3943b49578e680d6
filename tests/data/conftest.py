import pytest


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a new file, and give its path."""

    def write(content, name=None):
        path = tmp_path / (name or f"table{len(list(tmp_path.iterdir()))}.csv")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
