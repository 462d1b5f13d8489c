"""What a cursor must not miss, and what it must not read again."""

import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from headrace import Pipeline, PipelineError
from headrace.sources.mirror.table_source import TableSource
from headrace.stores import range_checksums
from tests.incremental.events import daily, hour, insert, make_events, sources, totals


@sources("duckdb", "postgres", "mariadb", "mongodb")
def test_tied_late_and_null_cursors_are_found_by_reading_only_their_ranges(project, source, fetched):
    make_events(source)
    p = daily()
    p.run()
    for row, expected in (
        ((100, hour(95), 5), [24, 24, 24, 29]),
        ((101, hour(30), 5), [24, 29, 24, 29]),
        ((102, hour(-24 * 30), 5), [5, 24, 29, 24, 29]),
        ((103, None, 5), [5, 24, 29, 24, 29, 5]),
    ):
        insert(source, [row])
        p.run()
        assert totals(project) == expected
    assert p.run().status == "unchanged"
    assert fetched[0] == 96 and len(fetched) == 5 and max(fetched[1:]) <= 10


@sources("postgres")
def test_a_transaction_that_commits_after_a_later_one_was_seen(project, source):
    make_events(source, 24)
    with source.database.connect() as slow, slow.transaction():
        slow.execute("insert into events values (100, %s, 5)", [hour(9)])
        daily().run()
        assert totals(project) == [24]
    daily().run()
    assert totals(project) == [29]


@sources("postgres", "mariadb", "mongodb_standalone")
def test_a_row_that_moves_between_the_checksums_and_the_read_is_held_once(project, source, monkeypatch):
    make_events(source)
    p = daily(key="id")
    p.run()
    insert(source, [(100, hour(96), 1)])
    read = TableSource.read

    def read_after_a_move(self, ranges):
        monkeypatch.setattr(TableSource, "read", read)
        source.delete("events", id=30)
        insert(source, [(30, hour(97), 1)])
        return read(self, ranges)

    monkeypatch.setattr(TableSource, "read", read_after_a_move)
    p.run()
    assert sum(totals(project)) == 97
    p.run()
    assert totals(project) == [24, 23, 24, 24, 2]


VALUES = {
    "DATE": lambda n: date(1969, 12, 1) + timedelta(days=n),
    "SMALLINT": lambda n: n * 7 - 100,
    "DECIMAL(30,12)": lambda n: Decimal(n * 10**28 + 123).scaleb(-12),
    "VARCHAR(20)": lambda n: f"{'aAbB_é'[n % 6]}{n // 6}{' ' * (n % 5 == 0)}",
    "TIMESTAMPTZ": lambda n: hour(n).replace(microsecond=n),
}


@sources("duckdb", "postgres", "mariadb")
def test_cursors_of_each_type(project, source, fetched):
    p = Pipeline("job")
    for index, (type_, value) in enumerate(VALUES.items()):
        source.create(f"t{index}", id="BIGINT", c=f"{type_} NULL")
        insert(source, [(n, value(n)) for n in range(48)], f"t{index}", ("id", "c"))
        p.table(f"t{index}", "source", f"t{index}", cursor="C", columns="id")
    p.sql("ids", " union all ".join(f"select * from t{index}" for index in range(len(VALUES))))
    p.load("ids", mode="replace")
    p.run()
    fetched.clear()
    for index, value in enumerate(VALUES.values()):
        insert(source, [(100, value(20)), (101, None)], f"t{index}", ("id", "c"))
    p.run()
    assert project.rows("ids") == [(n,) for n in [*range(48), 100, 101] for _ in VALUES]
    assert p.run().status == "unchanged"
    assert len(fetched) == len(VALUES) and max(fetched) <= 10


@pytest.mark.parametrize(
    "values",
    [
        "unnest(['infinity', '-infinity', '0001-01-01', '2025-01-01', '9999-12-31']::timestamp[])",
        "make_timestamp_ns(1700000000000000000 + i * 333)",
        "(18446744073709551615 - i)::ubigint",
        "repeat('x', 300) || chr(0) || i",
        "(chr((65 + i % 2 * 32 + i // 2)::int) collate nocase)",
    ],
)
def test_cursors_at_the_edges_of_their_types(project, source, fetched, values):
    source.sql(f"create table t as select i, {values} as c from range(30) r(i)")
    p = Pipeline("job")
    p.table("t", "source", "t", cursor="c")
    p.sql("n", "select count(*) from t")
    p.load("n", mode="replace")
    p.run()
    source.sql("insert into t from t where i % 10 = 0")
    p.run()
    assert project.rows("n") == source.sql("select count(*) from t")
    assert p.run().status == "unchanged" and len(fetched) == 2


@sources("mongodb")
def test_object_ids_as_a_cursor_and_a_field_that_only_a_new_document_has(project, source, fetched):
    make_events(source)
    p = Pipeline("job")
    p.table("events", "source", "events", cursor="_id")
    p.load("events", mode="replace", key="id")
    p.run()
    source.db.events.update_one({"id": 40}, {"$set": {"amount": 2}})
    p.run()
    assert fetched == [96, 8]
    source.insert("events", id=100, coupon="x")
    p.run()
    assert project.sql("select count(*), sum(amount), max(coupon) from events") == [(97, 97, "x")]


@sources("mongodb")
def test_an_aggregation_on_a_collection_that_starts_empty(project, source, fetched):
    source.db.create_collection("events")
    p = Pipeline("job")
    query = '{"aggregate": "events", "pipeline": [{"$set": {"twice": {"$multiply": ["$amount", 2]}}}]}'
    p.table("events", "source", query=query, cursor="made")
    p.load("events", mode="replace")
    p.run()
    make_events(source)
    p.run()
    source.db.events.update_one({"id": 40}, {"$set": {"amount": 2}})
    p.run()
    assert project.sql("select sum(twice) from events") == [(194,)] and fetched == [0, 96, 8]


@sources("postgres")
@pytest.mark.parametrize("options", [{"table": "seen"}, {"table": None, "query": "select * from events;"}])
def test_views_and_queries(project, source, fetched, options):
    make_events(source)
    source.sql("create view seen as select * from events")
    daily(**options).run()
    source.sql("update events set amount = 3 where id = 30")
    daily(**options).run()
    assert totals(project) == [24, 26, 24, 24] and fetched == [96, 8]


def test_a_changed_filter_columns_connection_or_type_is_noticed(project, source, tmp_path):
    make_events(source)
    project.variable("least", 0)

    def run(**options):
        p = Pipeline("job")
        p.table(
            "events", "source", "events", cursor="made", where="id >= {{ var.value.least }}::int", **options
        )
        p.sql("seen", "select count(*), max(typeof(e)) from events e")
        p.load("seen", mode="replace")
        p.run()
        return project.rows("seen")[0]

    assert run(columns="id") == (96, "STRUCT(id BIGINT)")
    project.variable("least", 90)
    assert run(columns="id") == (6, "STRUCT(id BIGINT)")
    assert run(columns="amount") == (6, "STRUCT(amount BIGINT)")
    source.sql("alter table events alter amount type integer")
    assert run(columns="amount") == (6, "STRUCT(amount INTEGER)")
    (other := tmp_path / "other.duckdb").write_bytes(source.path.read_bytes())
    source.sql("delete from events where id = 93")
    assert run(columns="amount")[0] == 5
    project.connection("source", f"duckdb:///{other}")
    assert run(columns="amount")[0] == 6


@sources("postgres")
def test_changes_that_write_no_row_are_noticed(project, source):
    source.sql("create type mood as enum ('sad'); create table t (id int, a int, b int, m mood)")
    source.sql("insert into t values (1, 10, 20, 'sad')")
    p = Pipeline("job")
    p.table("t", "source", "t", cursor="id", columns=["a", "m"])
    p.load("t", mode="replace")
    for change, expected in (
        ("select 1", (10, "sad")),
        ("alter table t drop a; alter table t rename b to a", (20, "sad")),
        ("alter type mood rename value 'sad' to 'glad'", (20, "glad")),
    ):
        source.sql(change)
        p.run()
        assert project.rows("t") == [expected]


@sources("postgres")
def test_partitions_and_a_user_with_rights_on_some_columns(project, source, fetched):
    source.sql("create table events (id int primary key, made timestamp, amount int) partition by range (id)")
    source.sql("create table early partition of events default")
    insert(source, [(number, hour(number), 1) for number in range(48)])
    user = f"reader_{source.database.name}"
    source.sql(f"create role {user} login password 'reads-a-little'")
    source.sql(f"grant select (made, amount) on events to {user}")
    for amount, conn in (
        (2, source.conn),
        (3, source.database.but(login=user, password="reads-a-little").url),
    ):
        project.connection("source", conn)
        daily(columns=["made", "amount"]).run()
        source.sql(f"update events set amount = {amount} where id = 30")
        daily(columns=["made", "amount"]).run()
        assert totals(project) == [24, 23 + amount]
    assert fetched == [48, 8, 48, 8]


def test_full_reads_everything_again(project, source, fetched):
    make_events(source)
    daily().run()
    daily().run(full=True)
    assert fetched == [96, 96] and totals(project) == [24] * 4


def test_a_table_that_starts_empty(project, source):
    make_events(source, 0)
    daily().run()
    assert daily().run().status == "unchanged"
    insert(source, [(1, hour(1), 20)])
    daily().run()
    assert totals(project) == [20]


def test_a_store_without_range_checksums_is_read_whole_and_still_right(project, source, fetched, monkeypatch):
    monkeypatch.setattr(range_checksums, "find_spec", lambda name: None)
    make_events(source)
    daily().run()
    assert daily().run()["daily"].status == "unchanged"
    insert(source, [(100, hour(30), 5)])
    daily().run()
    assert totals(project) == [24, 29, 24, 24] and fetched == [96, 96, 97]


def test_between_verifications_only_recent_ranges_are_compared(project, source, monkeypatch):
    make_events(source, 0)
    now = datetime.now(UTC).replace(tzinfo=None)
    insert(source, [(n, now - timedelta(hours=n), 1) for n in range(96)])
    p = daily(verify="daily")
    p.run()
    insert(source, [(100, now - timedelta(hours=5), 10), (101, now - timedelta(hours=90), 100)])
    source.sql(f"update events set made = '{now}' where id = 50")
    p.run()
    assert sum(totals(project)) == 106  # The moved row is there once, and the very late one not yet.
    tomorrow = time.time() + 86_401
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    p.run()
    assert sum(totals(project)) == 206
    monkeypatch.setattr(time, "time", lambda: tomorrow + 86_401)
    assert p.run()["daily"].status == "unchanged"


@sources("postgres")
def test_the_machines_time_zone_changes_nothing(project, source, monkeypatch, fetched):
    make_events(source)
    try:
        for number, zone in enumerate(("UTC", "America/Denver", "Asia/Tokyo"), 1):
            monkeypatch.setenv("TZ", zone)
            time.tzset()
            insert(source, [(100 + number, hour(47), 1)])
            daily().run()
            assert totals(project) == [24, 24 + number, 24, 24]
    finally:
        monkeypatch.undo()
        time.tzset()
    assert max(fetched[1:]) <= 11


@sources("postgres")
@pytest.mark.parametrize(("first", "hours"), [(date(2025, 3, 29), [24, 23]), (date(2025, 10, 25), [24, 25])])
def test_windows_across_a_clock_change(project, source, first, hours):
    day = timedelta(days=1)
    source.sql(
        f"create table t as select generate_series(timestamptz '{first - day}', '{first + 4 * day}', '1 hour') as c"
    )
    p = Pipeline("job", schedule="@daily", timezone="Europe/Berlin")
    p.table("part", "source", "t", cursor="c", where="c >= $start and c < $end")
    p.table("whole", "source", "t", cursor="c")
    p.sql(
        "days",
        "select c::date as day, count(*) as n, count(w.c) as m from part left join whole w using (c) group by all",
    )
    p.load("days", mode="replace", window="day")
    for start in (first, first + day):
        p.run(start=start)
    assert project.sql("select n from days where n = m order by day") == [(n,) for n in hours]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cursor": "maed"}, 'Did you mean "made"'),
        ({"cursor": ["made", "id"]}, "cursor="),
        ({"mirror": "no"}, "mirror='no'"),
        ({"table": None, "query": "select 1.5::double as made"}, 'cursor "made" is DOUBLE'),
        ({"verify": "dayly"}, 'Did you mean "daily"'),
        ({"verify": -1}, "not a length of time"),
        ({"cursor": None, "verify": 60}, "needs a cursor"),
        ({"cursor": None, "deletes": "keep"}, "needs a cursor"),
        ({"deletes": "keep", "mirror": False}, "Remove mirror=False"),
        ({"deletes": "keep", "where": "made >= $start"}, "another window"),
    ],
)
def test_wrong_options_are_refused(project, source, options, message):
    make_events(source, 1)
    with pytest.raises(PipelineError, match=message):
        daily(**options).run()
