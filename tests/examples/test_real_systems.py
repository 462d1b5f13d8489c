"""The same pipeline files on their production systems, by connections and variables alone."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.examples.expected import (
    BET_TABLES,
    EVENT_COLUMNS,
    bet_events,
    bet_tables,
    by_day,
    county_diffs,
    county_files,
)
from tests.stores.matrix import make_target, on


@pytest.mark.parametrize("store", on("mongodb", "redshift"))
def test_county_cases_from_s3(examples, s3, request, store):
    target = make_target(request, store)
    examples.connection("county_db", target.conn)
    examples.connection("aws_default", s3.json)
    examples.variable("county_cases_url", f"s3://{s3.name}/latestData.json")
    for file in county_files():
        s3.put("latestData.json", file.read_bytes())
        examples.cli("run", "county_cases")
    assert by_day(target.records("county_cases")) == county_diffs(county_files()[-1])
    assert "nothing new" in examples.cli("run", "county_cases").output


@pytest.mark.xdist_group("redshift")
def test_jokes_through_s3_to_postgres(examples, web, s3, postgres):
    examples.connection("lake", f"s3://{s3.name}")
    examples.connection("aws_default", s3.json)
    examples.connection("jokes_db", postgres.json)
    examples.variable("jokes_api", web.url)
    web.batch = 160
    for day in (1, 2, 3):
        examples.cli("run", "jokes", "--start", f"2025-01-0{day}T02:00")
    assert sorted(postgres.sql("select category, joke, punchline from bad_jokes")) == web.jokes
    assert {f"jokes/2025-01-0{day}/jokes.csv" for day in (1, 2, 3)} <= set(s3.files())


@pytest.mark.xdist_group("mysql")
def test_bet_errors_from_bigquery_to_mysql(examples, request):
    from google.cloud.bigquery import LoadJobConfig

    source, target, events = make_target(request, "bigquery"), make_target(request, "mysql"), bet_events()
    bigquery = request.getfixturevalue("bigquery")
    table = pa.table(dict(zip(EVENT_COLUMNS, zip(*events, strict=True), strict=True)))
    pq.write_table(
        table.set_column(0, "createTime", table[0].cast(pa.timestamp("us", "UTC"))), file := io.BytesIO()
    )
    config = LoadJobConfig(source_format="PARQUET")
    bigquery.client.load_table_from_file(
        file, f"{bigquery.name}.events", rewind=True, job_config=config
    ).result()
    examples.connection("bigquery", source.conn)
    examples.connection("mysql", target.conn)
    examples.variable("bet_events_table", f"{bigquery.name}.events")
    examples.cli("run", "bet_errors")
    for name, rows in bet_tables(events).items():
        assert target.rows(name, *BET_TABLES[name]) == rows
