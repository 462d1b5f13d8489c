import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from headrace.filesystems.locate import locate
from headrace.model.connection import Connection
from tests.api.web import serve


@dataclass
class Site:
    """As much of a run's context as a file system uses."""

    project: Path
    connections: dict = field(default_factory=dict)
    lake_redirects: dict = field(default_factory=dict)

    def connection(self, conn):
        return Connection.parse(conn, self.connections[conn])

    def find_connection(self, name):
        return self.connection(name) if name in self.connections else None

    def scratch(self):
        return Path(tempfile.mkdtemp(dir=self.project))

    def file(self, content):
        local = self.scratch() / "file"
        local.write_bytes(content)
        return local

    def open(self, url, connection=None):
        self.connections["there"] = connection
        return locate(url, connection and "there", self)

    def read(self, url, connection=None):
        with self.open(url, connection) as place:
            return place.files.fetch(place.path, self.scratch()).read_bytes()

    def write(self, content, url, connection=None):
        with self.open(url, connection) as place:
            place.files.put(self.file(content), place.path)


@pytest.fixture
def site(tmp_path, monkeypatch):
    # Never a developer's own keys, agent or known hosts.
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return Site(tmp_path)


@pytest.fixture
def web(monkeypatch):
    yield from serve(monkeypatch)


@pytest.fixture
def store(request):
    """The server's folder or bucket that an indirect parameter names."""
    found = request.getfixturevalue(request.param)
    return found.with_extra(verify=str(found.ca)) if found.ca else found


def on(*kinds):
    return pytest.mark.parametrize("store", kinds, indirect=True)


def address(store):
    """With no host where the connection has one."""
    return store.url if store.url.startswith(("s3", "gs")) else f"{store.scheme}:///{store.name}"
