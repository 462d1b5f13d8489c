"""Pipelines on a running Airflow."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import duckdb
import pytest

from tests.airflow.client import wait_for
from tests.airflow.conftest import headrace
from tests.docs.pages import ROOT, blocks_of, follow

pytestmark = pytest.mark.xdist_group("airflow")


def rows(state, query, file="warehouse.duckdb"):
    def read():
        try:
            with duckdb.connect(state / file, read_only=True) as database:
                database.execute("set TimeZone = 'UTC'")
                return [database.sql(query).fetchall()]
        except duckdb.IOException:  # A task is committing.
            return None

    return wait_for(read, "the warehouse", seconds=30)[0]


def mails_to(smtp, address):
    return [mail.message for mail in smtp.mails if mail.recipients == [address]]


def test_every_file_imports(airflow):
    for dag in ("plain", "handwritten", "careless", "streamed", "follower", "bet_errors"):
        wait_for(lambda dag=dag: airflow.lists(dag), dag)
    assert airflow.get("/importErrors")["import_errors"] == []
    assert airflow.get("/dags/streamed")["relative_fileloc"] == "loads.py"
    assert "headrace" in [one["package_name"] for one in airflow.get("/providers")["providers"]]


def test_the_examples_give_the_same_rows_as_headrace_run(airflow, folder):
    names = (
        "bet_errors",
        "county_cases",
        "jokes",
        "log_levels",
        "web_analytics",
        "web_referrers",
        "web_summary",
    )
    runs = {name: airflow.first_run(name) for name in names}
    for name, run in runs.items():
        run.finish()
        airflow.pause(name, True)
    assert airflow.first_run("log_summary").finish().fields["run_type"] == "asset_triggered"

    by_run, by_airflow = folder.parent / "by_run", folder / ".headrace"
    tables = [name for (name,) in rows(by_run, "show tables") if "headrace" not in name]
    assert len(tables) >= 8
    for table in tables:
        query = f"select columns(lambda name: name != 'run_at') from {table} order by all"
        assert rows(by_airflow, query) == rows(by_run, query) != []
    for pattern in (
        "lake/jokes/*/*.csv",
        "lake/logs/*/*.txt",
        "lake/web/pages/*.csv",
        "lake/web/referrers/*.json",
    ):
        assert next(by_airflow.glob(pattern)).read_bytes() == next(by_run.glob(pattern)).read_bytes()
    assert "INFO" in runs["log_levels"].log("show_counts")
    counts = {event["name"]: event["extra"]["row_count"] for event in airflow.events("log_levels")}
    assert counts == {"log_levels.load_log_counts": 4, "log_levels.export_cleaned": 200}


def test_a_failed_check_leaves_the_target_as_it_was(airflow, folder):
    (folder / "stock.csv").write_text("id,amount\n1,5\n")
    headrace(folder, "run", "stock")
    (folder / "stock.csv").write_text("id,amount\n1,6\n2,-1\n")
    run = airflow.trigger("stock").finish("failed")
    assert (run.states()["check_stock"], run.states()["load_stock"]) == ("failed", "upstream_failed")
    assert rows(folder / ".headrace", "from stock") == [(1, 5)]


def test_hello_prints_a_variable_set_through_the_api_and_so_does_headrace_run(airflow, folder):
    airflow.set_variable("event", "the API; $(true)")
    run = airflow.first_run("hello").finish()
    airflow.pause("hello", True)
    assert "Hello from the API; $(true)" in run.log("greet")
    assert "Hello from the API; $(true)" in headrace(folder, "run", "hello")


def test_a_cleared_failure_finishes_without_doubling_and_nothing_new_is_skipped(airflow, folder):
    (folder / "visits").mkdir()
    (folder / "visits/monday.csv").write_text("page\nhome\nhome\nshop\n")
    run = airflow.trigger("visits").finish("failed")
    assert (run.states()["load_visits"], run.states()["copy_visits"]) == ("success", "failed")
    assert 'The connection "made_in_ui" is not defined' in run.log("copy_visits")

    connection = {"connection_id": "made_in_ui", "conn_type": "duckdb", "schema": ".headrace/second.duckdb"}
    airflow.call("POST", "/connections", connection)
    run.clear("load_visits", "copy_visits").finish()
    events = len(airflow.events("visits"))

    again = airflow.trigger("visits").finish()
    assert again.states()["load_visits"] == again.states()["copy_visits"] == "skipped"
    assert len(airflow.events("visits")) == events
    assert "nothing new" in headrace(folder, "run", "visits")
    for file in ("warehouse.duckdb", "second.duckdb"):
        assert rows(folder / ".headrace", "from visits order by all", file) == [
            ("home",),
            ("home",),
            ("shop",),
        ]


def test_an_old_run_that_is_cleared_overwrites_nothing_newer(airflow, folder):
    (folder / "prices.csv").write_text("price\n1\n")
    (folder / "closed").touch()
    old = airflow.trigger("prices").finish("failed")
    (folder / "closed").unlink()
    (folder / "prices.csv").write_text("price\n22\n")
    airflow.trigger("prices").finish()

    old.clear("gate").finish()
    assert "load_prices: stale" in old.log("load_prices")
    assert rows(folder / ".headrace", "from prices") == [(22,)]
    assert len(airflow.events("prices")) == 1


def test_parallel_loads_into_the_embedded_warehouse(airflow, folder):
    loads = [task for name, task in airflow.trigger("wide").finish().tasks().items() if name != "numbers"]
    assert sorted(task["start_date"] for task in loads)[1] < min(task["end_date"] for task in loads)
    for number in range(4):
        assert rows(folder / ".headrace", f"select count(*) from numbers_{number}") == [(200_000,)]


def test_a_single_task_publishes_only_what_changed_and_hands_its_window_on(airflow, folder):
    (folder / "steady.csv").write_text("n\n1\n")
    wait_for(lambda: airflow.lists("follower"), "the follower")
    for day in (1, 2):
        start, end = f"2025-03-0{day}T00:00:00Z", f"2025-03-0{day}T06:00:00Z"
        run = airflow.trigger(
            "streamed", logical_date=start, data_interval_start=start, data_interval_end=end
        )
        assert run.finish().states() == {"run": "success"}
        wait_for(lambda day=day: airflow.runs("follower")[day - 1 :], "the follower's run")[0].finish()
    names = sorted(event["name"] for event in airflow.events("streamed"))
    assert names == ["streamed.load_steady", "streamed.load_window_seen", "streamed.load_window_seen"]
    for table in ("window_seen", "followed"):
        assert rows(folder / ".headrace", f"select first::varchar, hour(last) from {table} order by all") == [
            ("2025-03-01 00:00:00+00", 6),
            ("2025-03-02 00:00:00+00", 6),
        ]


def test_a_task_group_follows_the_dag_around_it(airflow, folder):
    not_taken = airflow.trigger("handwritten", conf={"go": False}).finish()
    assert not_taken.states()["inner.load_answer"] == "skipped"
    taken = airflow.trigger("handwritten", conf={"go": True}).finish()
    assert set(taken.states().values()) == {"success"}
    assert taken.tasks()["inner.answer"]["pool"] == "narrow"
    assert rows(folder / ".headrace", "from answer") == [(42,)]
    output = headrace(folder, "run", "inner", "--json")
    assert json.loads(output.splitlines()[0])["status"] == "unchanged"


def test_wrong_data_is_not_retried_and_is_mailed_once(airflow, smtp):
    run = airflow.trigger("wrong_data").finish("failed")
    assert run.states() == {"twins": "success", "load_twins": "failed", "announce": "upstream_failed"}
    assert run.tasks()["load_twins"]["try_number"] == 1
    [mail] = wait_for(lambda: mails_to(smtp, "wrong@example.com"), "the mail")
    assert mail["Subject"] == "[Headrace] wrong_data failed at load_twins"
    assert "the key id=*** comes twice" in mail.get_content()
    assert f"{airflow.address}{run.path.replace('dagRuns', 'runs')}/tasks/load_twins" in mail.get_content()


def test_a_task_that_is_killed_outright_is_mailed_too_and_no_task_twice(airflow, smtp):
    airflow.trigger("killed").finish("failed")
    wait_for(
        lambda: [mail for mail in smtp.mails if "was killed" in mail.message.get_content()], "the mail", 60
    )
    assert sorted(mail["Subject"] for mail in mails_to(smtp, "killed@example.com")) == [
        "[Headrace] killed failed at fails",
        "[Headrace] killed failed at out_of_memory",
    ]


def test_a_retry_keeps_the_window_and_now_and_sends_no_mail(airflow, folder, smtp):
    run = airflow.first_run("flaky").finish()
    first, second = (folder / "tries.txt").read_text().splitlines()[:2]
    assert first == second
    start, end, _ = first.split()
    assert start.endswith("T00:00:00+08:00")
    assert datetime.fromisoformat(end) - datetime.fromisoformat(start) == timedelta(days=1)
    assert datetime.fromisoformat(run.fields["data_interval_end"]) == datetime.fromisoformat(end)
    assert not mails_to(smtp, "flaky@example.com")


def test_a_late_run_is_mailed_while_it_still_runs(airflow, folder, smtp):
    run = airflow.trigger("late")
    try:
        [mail] = wait_for(lambda: mails_to(smtp, "late@example.com"), "the mail", seconds=90)
    finally:
        (folder / "go_on").touch()
    assert mail["Subject"] == "[Headrace] late is late"
    assert "Still to finish: slow" in mail.get_content()
    assert f"{airflow.address}/dags/late/runs/" in mail.get_content()
    run.finish()


def test_a_plain_dag_has_plugins_startup_settings_and_dotenv(airflow, folder):
    with (folder / ".env").open("a") as dotenv:
        dotenv.write("AIRFLOW_VAR_LATE_ADDITION=added while running\n")
    log = airflow.trigger("plain").finish().log("show")
    assert "from the plugins folder|from the startup script|0123|added while running" in log
    assert airflow.get("/pools/narrow")["slots"] == 1
    assert airflow.get("/connections/by_uri")["port"] == 5433
    assert headrace(folder, "airflow", "variables", "get", "zip_code").split()[0] == "0123"


def test_no_secret_is_in_a_log_and_no_xcom_holds_a_secret_or_rows(airflow, folder):
    airflow.set_variable("partner_token", "s3cret-variable")
    run = airflow.trigger("careless").finish("failed")
    assert run.states() == {
        "blurt": "success",
        "echo": "success",
        "load_blurt": "success",
        "refused": "failed",
    }
    assert "the password is *** *** ***" in run.log("blurt")

    home = folder / ".headrace" / "airflow"
    keys = [airflow.password, "s3cret", *json.loads((home / "keys.json").read_text()).values()]
    for file in [*(home / "logs").rglob("*.log"), *(folder / ".headrace" / "history").rglob("*.json")]:
        assert not [key for key in keys if key in file.read_text()], file
    with closing(sqlite3.connect(home / "airflow.db")) as database:
        tables = [name for (name,) in database.execute("select name from sqlite_master where type = 'table'")]
        stored = {name: str(database.execute(f'select * from "{name}"').fetchall()) for name in tables}
    # Airflow keeps each file's text, and one of ours has a password written in it.
    assert [name for name, text in stored.items() if "s3cret" in text] == ["dag_code"]
    assert [name for name, text in stored.items() if "a-row-value" in text] == ["dag_code"]
    assert "load_blurt" in "".join(text for name, text in stored.items() if name.startswith("xcom"))


def test_the_commands_in_the_docs(airflow, folder):
    port, blocks = airflow.address.rpartition(":")[2], blocks_of(ROOT / "docs/local-airflow.md")
    for block in blocks:
        text = block.text.replace("8080", port).replace("<made on the first start>", airflow.password)
        block.text = text.replace('"..."', f'"{airflow.password}"').replace("/orders/", "/documented/")
    wait_for(lambda: airflow.lists("documented"), "the DAG to be listed")
    follow([block for block in blocks if block.commands()], folder, no_proxy="127.0.0.1")
    [run] = airflow.runs("documented")
    run.finish()
