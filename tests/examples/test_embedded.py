"""The examples on real inputs, with only variables changed."""

import csv
import json

import duckdb
import pyarrow as pa

from tests.examples.expected import EVENT_COLUMNS, bet_events, bet_tables, by_day, county_diffs, county_files
from tests.project import real_input


def _county_rows(project):
    return by_day(
        map(json.loads, project.cli("query", "from county_cases", "--format", "jsonl").stdout.splitlines())
    )


def test_county_cases_catches_up_file_by_file(examples):
    for file in county_files():
        examples.variable("county_cases_url", file)
        examples.cli("run", "county_cases")
        if file != county_files()[0]:
            assert _county_rows(examples) == county_diffs(file)
    rows = _county_rows(examples)
    assert (len(rows), len(rows["2021-04-08"]), rows["2021-04-08"]["ab"]) == (556, 43, 104)
    assert sum(sum(day.values()) for day in rows.values()) == 1_392_667
    assert "nothing new" in examples.cli("run", "county_cases").output


def test_jokes_arrive_once_and_unchanged(examples, web):
    examples.variable("jokes_api", web.url)
    examples.cli("run", "jokes", "--start", "2025-01-01T02:00")
    with (examples.lake / "jokes/2025-01-01/jokes.csv").open(encoding="utf-8", newline="") as text:
        assert [
            (row["type"], row["setup"], row["punchline"]) in web.jokes for row in csv.DictReader(text)
        ] == [True] * 10
    web.batch = 160
    for _ in range(3):
        examples.cli("run", "jokes")
    assert sorted(examples.rows("bad_jokes")) == web.jokes
    assert len(web.jokes) == 447
    assert [row[2] for row in examples.sql("describe bad_jokes")] == ["NO"] * 3


def test_log_levels_and_its_consumer(examples, web):
    examples.variable("log_url", f"{web.url}/agent.log")
    assert "INFO 147\nTRACE 119\nEVENT 13\nPROTERR 1\n" in examples.cli("run", "log_levels").output
    [cleaned] = examples.lake.glob("logs/*/cleaned.txt")
    assert (
        cleaned.read_bytes().splitlines()
        == real_input("log_levels/log_cleaned.txt").read_bytes().splitlines()
    )
    examples.cli("run", "log_summary")
    assert examples.sql("select lines, share from log_shares where level = 'INFO'") == [(147, 147 / 280)]


def test_bet_errors_agrees_with_a_plain_count(examples):
    events = bet_events()
    with duckdb.connect(examples.path / "samples/bigquery.duckdb") as db:
        db.execute("create schema tracking")
        db.from_arrow(pa.table(dict(zip(EVENT_COLUMNS, zip(*events, strict=True), strict=True)))).create(
            "tracking.events"
        )
    examples.cli("run", "bet_errors")
    for table, rows in bet_tables(events).items():
        assert sorted(examples.rows(table)) == rows
    assert "nothing new" in examples.cli("run", "bet_errors").output


def test_hello_prints_its_variable_as_text(examples):
    assert "Hello from Headrace" in examples.cli("run", "hello").output
    examples.variable("event", "$(id); {{ ds }}")
    assert "Hello from $(id); {{ ds }}" in examples.cli("run", "hello").output


def test_demo_runs_twice_and_validates(project, monkeypatch):
    assert "success_rate" in project.cli("demo", "tour").output
    assert "county_cases: nothing new" in project.cli("demo", "tour").output
    assert "not empty" in project.cli("demo", ".", status=2).output
    monkeypatch.chdir("tour")
    assert project.cli("validate").output.count(": ok") >= 6
