"""A replace of a table that other rows refer to."""

from datetime import date

import pytest

from headrace import DataError
from tests.servers.connection import PASSWORD, fresh_name
from tests.stores.driving import load
from tests.stores.matrix import on

cascading = pytest.mark.parametrize("target", on("postgres", "mariadb", "mysql"), indirect=True)
on_postgres = pytest.mark.parametrize("target", on("postgres"), indirect=True)
actions = pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
DAY = {"window": "day", "schedule": "@daily", "start": "2025-01-01"}
regions = pytest.mark.parametrize("region", [{}, DAY, {"scope": "day"}], ids=["whole", "window", "scope"])


def products(*ids, **values):
    return [{"id": id_, "day": date(2025, 1, 1), "v": "a"} | values for id_ in ids]


def make(target, action="CASCADE", key="PRIMARY KEY", **region):
    target.create("t", id=f"BIGINT {key}", day="DATE", v="VARCHAR(9)")
    target.sql(
        f"CREATE TABLE review (product BIGINT, FOREIGN KEY (product) REFERENCES t (id) ON DELETE {action})"
    )
    load(products(1, 2, 3), "replace", **region)
    target.sql("INSERT INTO review VALUES (1), (2)")


@cascading
@actions
@regions
def test_the_primary_key_spares_the_rows_that_stay(target, action, region):
    make(target, action, **region)
    assert load(products(1, 4) + products(2, v="b"), "replace", **region) == (1, 1, 1)
    assert target.rows("t", "id", "v") == [(1, "a"), (2, "b"), (4, "a")]
    assert target.rows("review", "product") == [(1,), (2,)]
    load(products(1), "replace", **region)
    assert target.rows("review", "product") == [(1,)] + [(None,)] * (action == "SET NULL")


@pytest.mark.parametrize("target", on("duckdb", "postgres", "mariadb"), indirect=True)
def test_a_restricting_key_allows_a_replace_of_rows_that_stay(target):
    make(target, "RESTRICT")
    assert load(products(1, 4) + products(2, v="b"), "replace") == (1, 1, 1)
    with pytest.raises(DataError, match=r'id="4" comes twice'):
        load(products(1, 2, 4, 4), "replace")
    assert target.rows("t", "id") == [(1,), (2,), (4,)]


@cascading
@actions
@regions
def test_without_a_primary_key_it_stops(target, action, region):
    make(target, action, "UNIQUE", **region)
    with pytest.raises(DataError, match=rf"review \(product\) refers to, and ON DELETE {action}[\s\S]*key="):
        load(products(1, 2, 4), "replace", **region)
    assert target.rows("t", "id") == [(1,), (2,), (3,)]
    assert load(products(1, 2, 4), "replace", key="id", **region) == (1, 0, 1)
    assert target.rows("review", "product") == [(1,), (2,)]


@cascading
def test_a_step_without_the_key_stops_only_for_rows_that_are_referred_to(target):
    make(
        target, key="PRIMARY KEY" if target.name == "postgres" else "PRIMARY KEY AUTO_INCREMENT", scope="day"
    )
    load(products(5, day=date(2025, 1, 2)), "replace", scope="day")
    if target.name == "postgres":
        target.sql("ALTER TABLE t ALTER id SET DEFAULT 6")
    assert load([{"day": date(2025, 1, 2), "v": "b"}], "replace", scope="day", evolve=True) == (1, 0, 1)
    with pytest.raises(DataError, match="review"):
        load([{"day": date(2025, 1, 1), "v": "b"}], "replace", scope="day", evolve=True)
    assert target.rows("review", "product") == [(1,), (2,)]


@cascading
def test_a_value_that_is_referred_to_may_not_move_to_another_key(target):
    target.create("t", id="BIGINT PRIMARY KEY", v="VARCHAR(9) UNIQUE")
    target.sql("CREATE TABLE review (v VARCHAR(9), FOREIGN KEY (v) REFERENCES t (v) ON DELETE CASCADE)")
    load([{"id": 1, "v": "a"}], "replace")
    target.insert("review", v="a")
    with pytest.raises(DataError, match="under another key"):
        load([{"id": 2, "v": "a"}], "replace")
    assert target.rows("review", "v") == [("a",)]


@cascading
def test_rows_that_nothing_refers_to_may_swap_unique_values(target):
    target.create("t", id="BIGINT PRIMARY KEY", v="BIGINT UNIQUE")
    for values in ([1, 2], [2, 1]):
        load([{"id": id_, "v": v} for id_, v in enumerate(values)], "replace")
    assert target.rows("t", "id", "v") == [(0, 2), (1, 1)]


def make_tree(target, action):
    target.sql(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, day DATE, v VARCHAR(9), parent BIGINT, "
        f"FOREIGN KEY (parent) REFERENCES t (id) ON DELETE {action})"
    )


@cascading
@actions
def test_a_table_that_refers_to_itself_keeps_its_other_groups(target, action):
    make_tree(target, action)
    child = products(2, day=date(2025, 1, 2), parent=1)
    load(products(1, parent=None) + child, "replace", scope="day")
    with pytest.raises(DataError, match=r"t \(parent\) refers"):
        load(products(1, v="b", parent=None), "replace", scope="day")
    assert target.rows("t", "id", "v", "parent") == [(1, "a", None), (2, "a", 1)]
    load(products(1, v="b", parent=None) + child, "replace", scope="day")
    assert target.rows("t", "id", "v", "parent") == [(1, "b", None), (2, "a", 1)]


@cascading
def test_a_row_that_stays_is_not_deleted_with_its_old_parent(target):
    make_tree(target, "CASCADE")
    target.sql(
        "CREATE TABLE review (product BIGINT, FOREIGN KEY (product) REFERENCES t (id) ON DELETE CASCADE)"
    )
    load(products(1, parent=None) + products(2, parent=1), "replace")
    target.insert("review", product=2)
    with pytest.raises(DataError, match='mode="upsert"'):
        load(products(2, parent=None), "replace")
    load(products(2, parent=None), "upsert", key="id")
    assert load(products(2, parent=None), "replace") == (0, 0, 1)
    assert target.rows("review", "product") == [(2,)]


@on_postgres
@pytest.mark.parametrize(
    "hide", ["REVOKE ALL ON review FROM PUBLIC", "ALTER TABLE review ENABLE ROW LEVEL SECURITY"]
)
def test_references_that_the_user_cannot_see_count(target, project, hide):
    make(target, key="UNIQUE")
    user = fresh_name()
    target.sql(f"CREATE ROLE {user} LOGIN PASSWORD '{PASSWORD}'")
    target.sql(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC; {hide}")
    project.connection("target", target.database.but(login=user).url)
    with pytest.raises(DataError, match="may refer"):
        load(products(1, 2), "replace")
    assert target.rows("review", "product") == [(1,), (2,)]


@on_postgres
@pytest.mark.parametrize("table", ["t", "seen"])
def test_references_to_a_partition_or_behind_a_view_count(target, table):
    target.sql(
        "CREATE TABLE t (id bigint, day date, v text) PARTITION BY RANGE (id);"
        "CREATE TABLE part PARTITION OF t (UNIQUE (id)) DEFAULT; CREATE VIEW seen AS SELECT * FROM t;"
        "CREATE TABLE review (product bigint REFERENCES part (id) ON DELETE CASCADE)"
    )
    load(products(1), "replace", table=table)
    target.insert("review", product=1)
    with pytest.raises(DataError, match="review"):
        load(products(1, 2), "replace", table=table)
    assert target.rows("review", "product") == [(1,)]
