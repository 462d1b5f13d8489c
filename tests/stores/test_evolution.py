from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from headrace import DataError
from tests.stores.driving import column, load, pairs, read


def test_gains_columns_and_clears_dropped_ones(target):
    load(pairs((1, "a")), "replace", key="id")
    assert load([{"ID": 1, "V": "a", "extra": 7}], "replace", key="id") == (0, 1, 0)
    assert target.rows("t", "id", "v", "extra") == [(1, "a", 7)]
    assert load([{"id": 1, "extra": 7}], "replace", key="id", evolve=True) == (0, 1, 0)
    assert target.rows("t", "id", "v", "extra") == [(1, None, 7)]


def test_widens_without_loss(target):
    def row(id_, small, whole, price, text):
        small_type = pa.int16() if small < 100 else pa.int64()
        values = {"small": pa.array([small], small_type), "whole": [whole], "price": [price], "text": [text]}
        return pa.table({"id": [id_], **values})

    first, second = (
        (1, 5, 7, Decimal("1.25"), "a"),
        (2, 2**40, Decimal("2.5"), Decimal("12345.678"), "é" * 3000),
    )
    load(row(*first), "upsert", key="id")
    load(row(*second), "upsert", key="id")
    assert sorted(tuple(row.values()) for row in read(columns=["id", "small", "whole", "price", "text"])) == [
        first,
        second,
    ]


def test_a_key_widens_too(target):
    load(pa.table({"id": pa.array([1], pa.int16())}), "upsert", key="id")
    assert load([{"id": 1}, {"id": 2**40}], "upsert", key="id") == (1, 0, 0)
    assert target.rows("t", "id") == [(1,), (2**40,)]


def test_a_column_of_nulls_takes_the_type_of_its_first_values(target):
    load([{"id": 1, "n": None, "day": None}], "upsert", key="id")
    load([{"id": 2, "n": 7, "day": date(2025, 1, 2)}], "upsert", key="id")
    load([{"id": 3, "n": None, "day": None}], "upsert", key="id")
    assert target.rows("t", "id", "n") == [(1, None), (2, 7), (3, None)]
    [day] = [row["day"] for row in read() if row["id"] == 2]
    assert day.isoformat().startswith("2025-01-02")


def test_any_other_change_of_type_stops_the_run(target):
    load(column([1]), "upsert", key="id")
    with pytest.raises(DataError, match=r'row 2, column "v".*"7B"'):
        load(pa.table({"id": [1, 2], "v": ["7", "7B"], "extra": [1, 2]}), "upsert", key="id")
    assert [{name.lower() for name in row} - {"_id"} for row in target.records("t")] == [{"id", "v"}]


def test_a_widening_that_would_round_old_values_stops_the_run(target):
    load(column([2**53 + 1]), "upsert", key="id")
    with pytest.raises(DataError, match='column "v"'):
        load([{"id": 1, "v": 0.5}], "upsert", key="id")
    assert target.rows("t", "v") == [(2**53 + 1,)]
