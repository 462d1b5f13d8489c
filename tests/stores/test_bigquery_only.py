"""What is particular to BigQuery, as far as its emulator can show it."""

import json
import re
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
import requests
from google.cloud import bigquery

from headrace import DataError, PipelineError
from headrace.model.errors import AccessError
from tests.stores.driving import column, load, pairs, read, together
from tests.stores.matrix import make_target, on


@pytest.fixture(params=on("bigquery"))
def bq(request, project):
    made = make_target(request, request.param)
    project.connection("target", made.conn)
    return made


@pytest.fixture
def wire(monkeypatch):
    """Puts `hook(send, body)` around each request that starts a job, and gives a list of their bodies."""
    real, bodies, hooks = requests.Session.request, [], []

    def request(session, method, url, data=None, **options):
        def send():
            return real(session, method, url, data=data, **options)

        if method != "POST" or not re.search(r"/(jobs|queries)(\?|$)", url):
            return send()
        bodies.append(body := data if isinstance(data, str) else data.decode(errors="replace"))
        return hooks[-1](send, body) if hooks else send()

    monkeypatch.setattr(requests.Session, "request", request)
    return lambda *hook: hooks.extend(hook) or bodies


def _commits_rows(body):
    return "COMMIT TRANSACTION" in body and "_headrace_staged" in body


def _failed_job(body, reason, message):
    status = {"state": "DONE", "errorResult": {"reason": reason, "message": message}}
    answer = requests.Response()
    answer.status_code, answer._content = 200, json.dumps(json.loads(body) | {"status": status}).encode()
    return answer


def test_wildcards_and_nested_fields(bq, project):
    for day in ("0101", "0102", "0103"):
        bq.sql(
            f"CREATE TABLE ga_{day} AS SELECT '{day}' AS day, [STRUCT('/a' AS path, [1, 2] AS ms)] AS hits"
        )
    hits = [{"path": "/a", "ms": [1, 2]}]
    assert read("ga_*", where="_TABLE_SUFFIX = '0102'") == [{"day": "0102", "hits": hits}]
    assert read("GA_0101", columns=["HITS", "day"]) == [{"hits": hits, "day": "0101"}]
    # Airflow's form, with a key. Without an address for the Storage Read API, the emulator is paged through.
    project.connection("target", bq.dataset.json)
    assert len(read(f"{bq.dataset.project}.{bq.dataset.name}.ga_*", columns="hits")) == 3
    with pytest.raises(PipelineError, match="names no dataset"):
        read("ga_0101")


def test_reading_a_table_and_finding_nothing_new_take_no_job(bq, wire):
    load(pairs((1, "a")), "replace", key="id")
    jobs = wire()
    jobs.clear()
    assert load(pairs((1, "a")), "replace", key="id") == (0, 0, 0)
    assert read() == pairs((1, "a"))
    assert jobs == []


def test_own_arrays_records_and_json(bq):
    bq.sql("CREATE TABLE t (id INT64, tags ARRAY<STRUCT<a INT64>>, doc JSON, span INTERVAL)")
    row = {"id": 1, "tags": [{"a": 1}], "doc": {"n": 0.1}, "span": timedelta(hours=100)}
    load([row], "upsert", key="id")
    assert load([row, row | {"id": 2}], "upsert", key="id") == (1, 0, 0)
    assert load([row | {"tags": [{"a": None}]}], "upsert", key="id") == (0, 1, 0)
    assert bq.sql("SELECT JSON_VALUE(doc.n), span = INTERVAL 100 HOUR FROM t WHERE id = 2") == [("0.1", True)]
    for rows, name in (
        ([row, row | {"id": 2, "tags": None}], "tags"),
        ([row, row | {"id": 2, "tags": [None]}], "tags"),
        (column(["1", "[12345678901234567.89]"], pa.json_()).rename_columns(["id", "doc"]), "doc"),
    ):
        with pytest.raises(DataError, match=f'row 2, column "{name}"'):
            load(rows, "upsert", key="id", evolve=True)


def test_a_record_widens_but_changes_no_further(bq):
    load(pairs((1, {"a": 1})), "upsert", key="id")
    load(pairs((2, {"a": 0.5})), "upsert", key="id")
    with pytest.raises(DataError, match='column "v"'):
        load(pairs((3, {"a": [1]})), "upsert", key="id")
    assert bq.sql("SELECT v.a FROM t ORDER BY id") == [(1.0,), (0.5,)]


def test_a_load_that_is_overtaken_before_its_commit_starts_again(bq, wire):
    load(pairs((1, "a")), "upsert", key="id")
    rivals = [lambda: load(pairs((2, "b")), "upsert", key="id", name="rival")]

    def overtake(send, body):
        if _commits_rows(body) and rivals:
            staged = [name for name in bq.tables() if "staged" in name]
            expiry = bq.dataset.client.get_table(f"{bq.dataset.name}.{staged[0]}").expires
            assert expiry < datetime.now(UTC) + timedelta(days=2)
            rivals.pop()()
        return send()

    wire(overtake)
    assert load(pairs((2, "b"), (3, "c")), "upsert", key="id") == (1, 0, 0)
    assert bq.rows("t", "id") == [(1,), (2,), (3,)]


def test_a_lost_lock_commits_nothing(bq, wire):
    load(pairs((1, "a")), "upsert", key="id")
    taken = []

    def take_the_lock(send, body):
        if _commits_rows(body) and not taken:
            taken.append(True)
            bq.sql(
                "INSERT INTO t VALUES (2, 'b'); UPDATE _headrace_ledger SET state = 'x' WHERE entry = 'turn'"
            )
        return send()

    wire(take_the_lock)
    # Keyless, so that nothing but the lock stands between it and a count that is out of date.
    assert load(pairs((3, "c")), "replace", takeover=True) == (1, 0, 2)


def test_a_commit_whose_answer_is_lost_runs_once(bq, wire):
    lost = []

    def lose_the_answer(send, body):
        answer = send()
        if _commits_rows(body) and not lost:
            lost.append(json.loads(body)["jobReference"]["jobId"])
            raise requests.ConnectionError
        return answer

    jobs = wire(lose_the_answer)
    assert load(pairs((1, "a")), "append", schedule="@daily", start="2025-01-01") == (1, 0, 0)
    assert sum(lost[0] in body for body in jobs) == 2
    assert bq.rows("t", "id") == [(1,)]


def test_jobs_and_new_datasets_are_where_the_target_is(bq, wire, monkeypatch):
    """Outside US and EU, a job is found only by its location."""
    client, asked, get_job = bq.dataset.client, [], bigquery.Client.get_job
    dataset = bigquery.Dataset(f"{client.project}.{bq.dataset.name}_london")
    dataset.location = "europe-west2"
    client.create_dataset(dataset)

    def send_twice(send, body):
        return [send() for _ in range(1 + _commits_rows(body))][-1]

    def found(self, id_, **options):
        asked.append(options.get("location"))
        return get_job(self, id_, **options)

    wire(send_twice)
    monkeypatch.setattr(bigquery.Client, "get_job", found)
    monkeypatch.setattr(bigquery.Table, "location", "europe-west2")  # The emulator says US of every table.
    ledger = f"{bq.dataset.name}_ledger"
    assert load(pairs((1, "a")), "replace", table=f"{dataset.dataset_id}.t", ledger_schema=ledger) == (
        1,
        0,
        0,
    )
    assert (set(asked), client.get_dataset(ledger).location) == ({"europe-west2"}, "europe-west2")


def test_a_full_queue_of_statements_is_waited_out(bq, wire):
    said = ["Resources exceeded during query execution: Too many DML statements outstanding against table"]

    def turn_away(send, body):
        if not (_commits_rows(body) and said):
            return send()
        return _failed_job(body, "resourcesExceeded", said.pop())

    jobs = wire(turn_away)
    assert load(pairs((1, "a")), "replace") == (1, 0, 0)
    assert sum(map(_commits_rows, jobs)) == 2


def test_an_error_in_a_script_belongs_to_the_load_at_its_line(bq, wire):
    def refuse_items(send, body):
        if not _commits_rows(body):
            return send()
        lines = json.loads(body)["configuration"]["query"]["query"].split("\n")
        [line] = [n for n, text in enumerate(lines, 1) if re.match(r"INSERT INTO `[^`]*\.items`", text)]
        return _failed_job(body, "invalidQuery", f"Required field n cannot be null at [{line}:1]")

    wire(refuse_items)
    with pytest.raises(DataError) as caught:
        together(orders=pairs((1, "a")), items=pairs((1, "a"))).run()
    statuses = [caught.value.result[name].status for name in ("load_orders", "load_items")]
    assert statuses == ["blocked", "failed"]


def test_no_alias_is_a_likely_name_of_a_column(bq, wire):
    """In GoogleSQL one would hide the other. The emulator tells them apart."""
    jobs = wire()
    for n in (1, 2):
        load([{"id": n, "t": n, "s": n}, {"id": 0, "t": n, "s": n}], "replace", key="id")
    assert read(None, query="SELECT 1 AS q, 2 AS n", columns="q") == [{"q": 1}]
    aliases = {alias for body in jobs for alias in re.findall(r"[`)] AS (\w+)", body)}
    assert aliases and all("headrace_" in alias for alias in aliases)


def test_rows_that_were_just_streamed_in_are_read_by_a_query(bq, wire, monkeypatch):
    load(pairs((1, "a")), "replace")
    monkeypatch.setattr(bigquery.Table, "streaming_buffer", True)
    jobs = wire()
    jobs.clear()
    assert read() == pairs((1, "a"))
    assert any("SELECT * FROM" in body for body in jobs)


def test_a_job_that_is_done_may_have_failed(bq):
    bq.sql("CREATE TABLE t (id INT64, needed INT64 NOT NULL)")
    with pytest.raises(DataError, match="needed"):
        load([{"id": 1}], "upsert", key="id")
    assert sorted(bq.tables()) == ["_headrace_ledger", "t"]
    assert bq.rows("_headrace_ledger", "entry") == [("turn",)]


def test_a_large_ledger_is_queried(bq, wire):
    load(pairs((1, "a")), "replace")
    bq.sql(
        "INSERT INTO _headrace_ledger SELECT CAST(n AS STRING), 0, '', '', 1, '' "
        "FROM UNNEST(GENERATE_ARRAY(1, 30000)) AS n"
    )
    jobs = wire()
    assert load(pairs((2, "b")), "replace") == (1, 0, 1)
    assert any("SELECT `id`, `part`" in body for body in jobs)


def test_bad_keys_names_and_scripts_are_refused(bq, project):
    with pytest.raises(PipelineError, match="not the name of a BigQuery table"):
        read("../t")
    with pytest.raises(PipelineError, match="only a query that reads"):
        read(None, query="SELECT 1; CREATE TABLE t (id INT64)")
    project.connection("target", f"{bq.conn}&key_path={project.write('key.json', '{}')}")
    with pytest.raises(AccessError, match="JSON key"):
        read()
    assert bq.tables() == []


def test_the_ledger_outlives_a_datasets_default_expiry(bq):
    bq.sql(f"ALTER SCHEMA {bq.dataset.name} SET OPTIONS (default_table_expiration_days = 3)")
    load(pairs((1, "a")), "replace")
    table, ledger = (
        bq.dataset.client.get_table(f"{bq.dataset.name}.{name}") for name in ("t", "_headrace_ledger")
    )
    assert (bool(table.expires), ledger.expires) == (True, None)
