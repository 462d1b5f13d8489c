import pytest

from headrace.formats import reading
from headrace.sources import file_digests
from tests.api.web import serve
from tests.stores.matrix import make_target


@pytest.fixture
def target(request, project):
    """The empty database that an indirect parameter names, as the connection "target"."""
    made = make_target(request, request.param)
    project.connection("target", made.conn)
    return made


@pytest.fixture
def web(monkeypatch):
    yield from serve(monkeypatch)


@pytest.fixture
def as_if_large(monkeypatch):
    """Small local files are cached like large ones."""
    monkeypatch.setattr(file_digests, "SMALL_BYTES", 0)


@pytest.fixture
def parsed(monkeypatch):
    """The name of each file that is parsed."""
    names, read_files = [], reading.read_files

    def noting(files, **options):
        names.extend(file.name.rpartition("/")[2] for file in files)
        return read_files(files, **options)

    monkeypatch.setattr(reading, "read_files", noting)
    return names
