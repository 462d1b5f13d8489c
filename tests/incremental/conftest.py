import pytest

from headrace.sources.mirror import ranges
from headrace.sources.mirror.table_source import TableSource
from tests.stores.matrix import make_target


@pytest.fixture(autouse=True)
def small_ranges(monkeypatch):
    """So that a few rows make many ranges."""
    monkeypatch.setattr(ranges, "LEAST_ROWS", 8)


@pytest.fixture
def source(request, project):
    """An empty database, which is the project's connection "source". DuckDB, unless the test names others."""
    made = make_target(request, getattr(request, "param", "duckdb"))
    project.connection("source", made.conn)
    return made


@pytest.fixture
def fetched(monkeypatch):
    """How many rows each read of a source brought."""
    counts, read = [], TableSource.read

    def counted(self, ranges):
        rows = read(self, ranges)
        counts.append(rows.count)
        return rows

    monkeypatch.setattr(TableSource, "read", counted)
    return counts
