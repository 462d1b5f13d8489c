import pytest

from tests.state.shop import Shop


@pytest.fixture
def shop(project, monkeypatch):
    monkeypatch.setattr("headrace.sources.file_digests.SMALL_BYTES", 0)
    return Shop(project)
