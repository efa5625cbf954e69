import pytest

from tests.helpers import imported


@pytest.fixture
def root(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def load(root, tmp_path):
    """Imports `root`, or another source, and gives its rows by id."""
    return lambda source=root, **options: imported(source, tmp_path / "store", **options)[0]
