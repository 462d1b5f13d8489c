"""Windows that are loaded out of order give what they would in order, or the run stops."""

import random
import re
import shlex
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from headrace import DataError, Pipeline

UPSERT, SCOPED = {"mode": "upsert", "key": "id"}, {"mode": "replace", "scope": "id"}
either = pytest.mark.parametrize("options", [UPSERT, SCOPED], ids=["upsert", "scope"])


def write(project, day, rows):
    project.write(f"2025-01-0{day}.csv", "id,v\n" + "".join(f"{id_},{v}\n" for id_, v in rows.items()))


def load(project, day, rows, options=UPSERT, name="job", was=None):
    write(project, day, rows)
    p = Pipeline(name, "@daily", renamed_from=was)
    p.load(p.file("t", "{{ ds }}.csv"), **options)
    p.run(start=f"2025-01-0{day}")


@either
def test_without_the_lake_a_missed_window_stops_and_the_fix_that_is_named_works(project, options):
    for day in (1, 3, 4):
        load(project, day, {1: day, day + 10: day} | ({2: day} if day < 4 else {}), options)
    shutil.rmtree(project.lake)
    with pytest.raises(DataError, match="a later window may have written") as error:
        load(project, 2, {1: 2, 2: 2, 11: 2}, options)
    assert project.rows("t") == [(1, 4), (2, 3), (11, 1), (13, 3), (14, 4)]

    project.pipeline(f'p.load(p.file("t", "{{{{ ds }}}}.csv"), **{options})', options='"@daily"')
    again, backfill = (shlex.split(command) for command in re.findall("`headrace (.*?)`", error.value.fix))
    project.cli(*again)
    project.cli(*backfill, "--end", "2025-01-05")
    assert project.rows("t") == [(1, 4), (2, 3), (11, 2), (13, 3), (14, 4)]


@either
def test_windows_with_keys_of_their_own_may_be_filled_in_and_corrected(project, options):
    for day, rows in [(1, {1: 0}), (3, {3: 0}), (2, {2: 0}), (1, {1: 1, 4: 1}), (1, {1: 2, 4: 2})]:
        load(project, day, rows, options)
    assert project.rows("t") == [(1, 2), (2, 0), (3, 0), (4, 2)]
    load(project, 2, {5: 5, 3: 5}, options)  # A correction that swaps its key for a later window's.
    assert project.rows("t") == [(1, 2), (2, 0), (3, 0), (4, 2), (5, 5)]


@either
def test_a_renamed_pipeline_keeps_its_order_or_stops(project, options):
    load(project, 3, {1: 3}, options)
    with pytest.raises(DataError, match='renamed_from="job"'):
        load(project, 2, {1: 2, 2: 2}, options, "new")
    load(project, 2, {1: 2, 2: 2}, options, "new", was="job")
    load(project, 1, {1: 1, 2: 1, 3: 1}, options, "new")
    assert project.rows("t") == [(1, 3), (2, 2), (3, 1)]


def test_later_runs_name_the_backfill_for_a_skipped_window(project):
    project.pipeline(
        """
        p.file("t", "{{ ds }}.csv")
        p.load("t", mode="upsert", key="id")
        p.export("t", "out/{{ ds }}.csv")
        """,
        options='"@daily"',
    )
    for day in range(1, 5):
        write(project, day, {day: day})
    outputs = [project.cli("run", "job", "--start", f"2025-01-0{day}").output for day in (1, 3, 4, 4)]
    assert [output.count("headrace backfill") for output in outputs] == [0, 2, 2, 2]
    project.cli(*shlex.split(re.findall("headrace (backfill .*)", outputs[-1])[0]))
    assert "backfill" not in project.cli("run", "job", "--start", "2025-01-04").output
    assert len(project.rows("t")) == 4


def test_latest_settles_it(project):
    for day, rows in [(3, {1: 3}), (1, {1: 1, 2: 1}), (2, {1: 2, 2: 2})]:
        load(project, day, rows, UPSERT | {"latest": "v"})
    assert project.rows("t") == [(1, 3), (2, 2)]


def test_a_long_window_corrects_the_days_in_it(project):
    def days(start, end, value):
        p = Pipeline("job", "@daily")
        sql = f"select day(range) as id, {value} as v from range($start, $end, interval 1 day)"
        p.load(p.sql("t", sql), **UPSERT)
        p.run(start=f"2025-01-0{start}", end=f"2025-01-0{end}")

    for start, end, value in [(1, 2, 0), (2, 3, 0), (3, 4, 0), (1, 3, 1), (1, 3, 2), (2, 3, 3)]:
        days(start, end, value)
    assert project.rows("t") == [(1, 2), (2, 3), (3, 0)]


@either
def test_an_end_in_the_future_does_not_hold_back_the_windows_until_then(project, options):
    def hours(start, end, value):
        p = Pipeline("job", "@hourly")
        p.load(p.sql("t", f"select 1 as id, {value} as v where $start < $end"), **options)
        p.run(start=now + timedelta(hours=start), end=now + timedelta(hours=end))
        return project.rows("t")

    now = datetime.now(UTC)
    hours(-48, 24, 0)
    assert hours(-0.5, 0.5, 1) == [(1, 1)]
    assert hours(0.5, 1.5, 2) == [(1, 2)]
    assert hours(-2, -1, 3) == [(1, 2)]


@pytest.mark.parametrize("options", [UPSERT, SCOPED, {"mode": "append", "key": "id"}], ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_random_orders_and_corrections(project, seed, options):
    chance, runs = random.Random(seed), []
    for turn in range(12):
        runs.append((chance.randint(1, 5), dict.fromkeys(chance.sample(range(9), 2), turn)))
        load(project, *runs[-1], options)
        in_order = sorted(runs, key=lambda run: run[0])
        if options["mode"] == "append":  # The first row of a key stays.
            in_order.reverse()
        assert dict(project.rows("t")) == {id_: v for _, rows in in_order for id_, v in rows.items()}


def test_a_small_load_into_a_large_table_is_not_trusted_for_long(project, monkeypatch):
    class Tomorrow(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(UTC) + timedelta(hours=25)

    project.sql("create table t as select range + 10 as id, 0::bigint as v from range(200_001)")
    load(project, 1, {1: 1})
    project.sql("delete from t where id = 1")
    load(project, 1, {1: 1})
    assert project.sql("select v from t where id = 1") == [(1,)]

    p = Pipeline("other")
    p.load(p.file("t", "2025-01-01.csv"), **UPSERT)
    p.run()
    project.sql("delete from t where id = 1")
    assert p.run()["t"].status == "unchanged"
    monkeypatch.setattr("headrace.runtime.context.datetime", Tomorrow)
    assert p.run()["load_t"].inserted == 1


def test_takeover_does_not_change_which_window_of_an_append_is_first(project):
    p = Pipeline("job", "@daily")
    p.load(p.file("t", "{{ ds }}.csv"), mode="append", key="id")
    for day in (2, 1):
        write(project, day, {1: day})
        p.run(start=f"2025-01-0{day}", takeover=True)
    assert project.rows("t") == [(1, 1)]
