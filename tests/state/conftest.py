import pytest

from tests.api.web import serve
from tests.state.shop import Shop


@pytest.fixture
def web(monkeypatch):
    yield from serve(monkeypatch)


@pytest.fixture
def shop(project, monkeypatch):
    monkeypatch.setattr("headrace.sources.file_digests.SMALL_BYTES", 0)
    return Shop(project)
