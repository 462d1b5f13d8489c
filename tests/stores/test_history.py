"""What a server says about a row that it refuses stays out of the run history."""

import pytest

from headrace import DataError
from tests.stores.driving import load
from tests.stores.matrix import on


def test_a_refused_value_is_not_stored(typed, project):
    typed.create("t", id="BIGINT", v="NUMERIC(6,2)")
    with pytest.raises(DataError, match="8675309"):
        load([{"id": 1, "v": 8675309}], "upsert", key="id")
    [stored] = project.path.glob(".headrace/history/*/*.json")
    assert "***" in stored.read_text() and "8675309" not in stored.read_text()


@pytest.mark.parametrize("target", on("duckdb", "postgres", "mariadb"), indirect=True)
def test_nor_is_the_key_in_a_broken_constraint(target, project):
    target.create("t", id="BIGINT", v="VARCHAR(20) UNIQUE")
    target.insert("t", id=1, v="123-45-6789")
    with pytest.raises(DataError, match="123-45-6789"):
        load([{"id": 2, "v": "123-45-6789"}], "append")
    [stored] = project.path.glob(".headrace/history/*/*.json")
    assert "***" in stored.read_text() and "123-45-6789" not in stored.read_text()


@pytest.mark.parametrize("target", on("mongodb"), indirect=True)
def test_nor_is_a_duplicate_document_id(target, project):
    load([{"_id": "123-45-6789", "n": 1}], "upsert", key="n")
    with pytest.raises(DataError, match="123-45-6789"):
        load([{"_id": "123-45-6789", "n": 2}], "upsert", key="n")
    stored = "".join(path.read_text() for path in project.path.glob(".headrace/history/*/*.json"))
    assert "***" in stored and "123-45-6789" not in stored
