"""A project that 0.1 ran goes on where it stopped. `make_release_0_1.py` tells what had happened in it.

These tests import nothing of Headrace's, so that they outlive any change to how state is kept.
"""

import json
import sys
from collections import Counter
from datetime import date
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

from tests.stored import archive
from tests.stored.surroundings import change_source, run_tasks, web_site

SAVED = Path(__file__).parent / "release_0_1"


class Upgraded:
    """Runs the project's pipelines, and tells what has changed outside Headrace's own state."""

    def __init__(self, project, mails, requests):
        self.project, self.mails, self.requests = project, mails, requests
        self._rows, self._files = self._read_rows(), self._read_files()

    def run(self, *args):
        """Return the statuses of the loads, exports, copies and reports."""
        steps = json.loads(self.project.cli("run", *args, "--json").stdout)["steps"]
        sinks = ("load_", "export_", "copy_", "report_")
        return {step["name"]: step["status"] for step in steps if step["name"].startswith(sinks)}

    def add_line(self, name, line):
        self.project.write(name, f"{(self.project.path / name).read_text()}{line}\n")

    def added(self):
        return _by_table(self._read_rows() - self._rows)

    def removed(self):
        return _by_table(self._rows - self._read_rows())

    def written(self):
        return {name for name, _ in self._read_files() ^ self._files}

    def changes(self):
        every = {"added": self.added(), "removed": self.removed(), "written": self.written()}
        every["mailed"] = [recipient for mail in self.mails for recipient in mail.recipients]
        return {kind: found for kind, found in every.items() if found}

    def _read_rows(self):
        with duckdb.connect(self.project.warehouse) as warehouse:
            tables = warehouse.sql(
                "select schema_name || '.' || table_name from duckdb_tables() where table_name[:9] <> '_headrace'"
            ).fetchall()
            return Counter(
                (table.removeprefix("main."), tuple(row.values()))
                for (table,) in tables
                for row in warehouse.sql(f"from {table}").to_arrow_table().to_pylist()
            )

    def _read_files(self):
        paths = [*self.project.path.glob("out/**/*"), *self.project.path.glob("sent/**/*")]
        return {
            (str(path.relative_to(self.project.path)), path.stat().st_ctime_ns)
            for path in paths
            if path.is_file()
        }


def _by_table(rows):
    found = {}
    for table, row in rows.elements():
        found.setdefault(table, []).append(row)
    return {table: sorted(rows, key=str) for table, rows in found.items()}


@pytest.fixture
def old(project, smtp, monkeypatch):
    archive.restore(SAVED, project.path)
    project.connection("smtp_default", smtp.url)
    with web_site(project.path, monkeypatch) as site:
        yield Upgraded(project, smtp.mails, site.asked)


SETTLED = [
    "whole",
    "daily --start 2025-01-03",
    "logs",
    "checked",
    "kept",
    "cached",
    "copies",
    "tables",
    "api",
]


@pytest.mark.parametrize("command", SETTLED)
def test_a_run_with_nothing_new_changes_nothing(old, command):
    for _ in ("the run that meets the old state", "the run after it"):
        statuses = old.run(*command.split())
        assert old.changes() == {}
        assert set(statuses.values()) == {"unchanged"}, statuses


@pytest.mark.parametrize("command", SETTLED)
def test_a_full_run_adds_and_sends_nothing_again(old, command):
    old.run(*command.split(), "--full")
    changes = old.changes()
    assert {name for name in changes.pop("written", ()) if not name.startswith("out/")} == set()
    assert changes == {}


def test_an_earlier_window_with_nothing_new_changes_nothing(old):
    for day in ("2025-01-01", "2025-01-02"):
        statuses = old.run("daily", "--start", day)
        assert old.changes() == {}
        assert {statuses[name] for name in ("load_by_file", "load_visits", "export_days")} == {"unchanged"}


def test_a_new_row_reaches_every_mode_once(old):
    old.add_line("items/a.csv", "4,c,4.25")
    assert set(old.run("whole").values()) == {"done"}
    changes, row = old.changes(), (4, "c", Decimal("4.25"))
    [version] = changes["added"].pop("versions")
    assert (version[:3], version[-1]) == (row, None)
    tables = ("replaced_by_key", "replaced", "scoped", "upserted", "appended")
    assert changes["added"] == {table: [row] for table in tables} | {"ids": [(4,)]}
    assert "removed" not in changes
    assert changes["mailed"] == ["items@example.com"]
    assert {"out/items.csv", "out/items.html", "out/shops/shop=c/items.csv"} <= changes["written"]


def test_an_export_knows_its_old_partitions(old):
    old.project.write("items/a.csv", "id,shop,price\n1,a,1.75\n")
    assert "out/shops/shop=b" in old.project.cli("run", "whole", status=1).output
    assert (old.project.path / "out/shops/shop=b/items.csv").exists()


def test_a_backfill_runs_only_the_new_window(old):
    old.project.write("sales/2025-01-04.csv", "id,day,amount\n5,2025-01-04,40\n")
    output = old.project.cli("backfill", "daily", "--start", "2025-01-01", "--end", "2025-01-05").output
    assert "3 done before, 1 done" in output
    day = date(2025, 1, 4)
    tables = ("sales_by_window", "sales_by_scope", "sales_upserted", "sales_appended", "sales_by_file")
    assert old.changes() == {
        "added": {table: [(5, day, 40)] for table in tables} | {"visits": [(day, "home")] * 2},
        "written": {"out/sales-2025-01-04.csv", "out/days/day=2025-01-04/sales.csv"},
        "mailed": ["sales@example.com"],
    }


def test_a_corrected_window_does_not_undo_a_later_one(old):
    old.project.write("sales/2025-01-01.csv", "id,day,amount\n1,2025-01-01,11\n2,2025-01-01,10\n")
    old.project.cli("run", "daily", "--start", "2025-01-01", status=1)  # The append by file refuses an edit.
    assert old.project.sql("select amount from sales_upserted where id = 1") == [(30,)]
    assert old.added()["sales_by_window"] == [(1, date(2025, 1, 1), 11)]
    assert not {"sales_by_file", "sales_appended", "visits"} & set(old.added())


def test_an_unscheduled_append_adds_the_rows_of_a_new_run(old):
    change_source(old.project.path, "update stock set n = 8")
    old.run("each_run")
    assert old.changes() == {"added": {"stock": [(8,)]}}


def test_an_append_by_file_adds_only_new_lines_and_files(old):
    old.add_line("logs/a.csv", "7,fatal")
    old.project.write("logs/c.csv", "n,level\n6,error\n")  # It was loaded, and had gone.
    old.project.write("logs/d.csv", "n,level\n8,info\n")
    old.run("logs")
    assert old.changes() == {"added": {"errors": [(7, "fatal")], "lines": [(7, "fatal"), (8, "info")]}}


def test_an_append_by_file_survives_an_edit_of_its_sql(old):
    dags = old.project.path / "dags/files.py"
    dags.write_text(dags.read_text().replace("level in ('error', 'fatal')", "level <> 'info'"))
    old.project.write("logs/d.csv", "n,level\n8,warning\n")
    old.run("logs")
    assert old.changes() == {"added": {"errors": [(8, "warning")], "lines": [(8, "warning")]}}


def test_an_append_by_file_refuses_a_rewritten_file(old):
    old.project.write("logs/b.csv", "n,level\n9,error\n4,error\n")
    assert "logs/b.csv" in old.project.cli("run", "logs", status=1).output
    assert old.changes() == {}


def test_the_rejects_are_whole_and_a_corrected_row_is_added_once(old):
    def rejects(*options):
        lines = old.project.cli("rejects", "checked", "--format", "jsonl", *options).stdout.splitlines()
        return {
            (row["_rule"], row["_file"], row["_line"], row.get("amount")) for row in map(json.loads, lines)
        }

    now = {("positive", "payments/a.csv", 3, -20), ("unreadable line", "payments/b.csv", 3, None)}
    assert rejects() == now
    assert rejects("--all") == now | {
        ("positive", "payments/a.csv", line, n) for line, n in [(2, -10), (4, -30)]
    }
    old.project.write("payments/a.csv", "id,amount\n1,10\n2,20\n3,30\n")
    old.run("checked")
    assert old.changes() == {"added": {"payments": [(2, 20)], "payments_by_key": [(2, 20)]}}


def test_kept_files_and_rows_fill_dropped_tables(old):
    """Their sources no longer have drops/a.csv, order 3 or ticket 3."""
    old.project.sql("drop table drops; drop table kept_orders; drop table kept_tickets")
    for pipeline in ("kept", "tables", "api"):
        old.run(pipeline)
    assert old.changes() == {}


def test_a_file_that_goes_after_the_upgrade_is_kept_too(old):
    (old.project.path / "drops/b.csv").unlink()
    old.project.write("drops/c.csv", "n\n3\n")
    old.run("kept")
    assert old.changes() == {"added": {"drops": [(3,)]}}


def test_a_cached_file_gives_its_rows_until_it_changes(old):
    old.project.sql("drop table doubled")
    old.run("cached")
    assert old.changes() == {}
    old.add_line("site/rates.csv", "2,6")
    old.run("cached")
    assert old.changes() == {"added": {"doubled": [(2, 12)]}}


def test_only_new_files_are_delivered(old):
    """The receivers have taken letters/a.txt."""
    old.project.write("letters/d.txt", "d\n")
    old.run("copies")
    assert old.changes() == {"written": {"sent/plain/d.txt", "sent/named/x_d.txt"}}


def test_a_killed_copy_goes_on_after_its_last_delivery(old):
    old.run("killed")
    assert old.changes() == {"written": {"sent/bills/b.txt"}}


def test_tables_take_their_changes(old):
    change_source(
        old.project.path,
        "insert into orders values (7, 70); delete from orders where id = 4; insert into crm.people values (2, 'Bo')",
    )
    assert old.run("tables")["load_crm.tags"] == "unchanged"
    assert old.changes() == {
        "added": {table: [(7, 70)] for table in ("orders", "kept_orders", "unmirrored")}
        | {"raw.people": [(2, "Bo")]},
        "removed": {"orders": [(4, 40)]},
    }


def test_the_loss_of_a_tables_oldest_rows_is_noticed(old):
    change_source(old.project.path, "delete from orders where id < 6")
    assert 'deletes="keep"' in old.project.cli("run", "tables", status=1).output
    assert old.changes() == {}


def test_a_mirrors_files_are_checked_once_and_then_have_checksums(old):
    def damage(name, edit):
        file = old.project.lake / "_headrace/mirrors/tables/orders" / name
        file.write_bytes(edit(file.read_bytes()))
        old.project.sql("drop table orders")
        old.run("tables")
        assert old.changes() == {}

    damage("0000000002-e8b11a3ec282e1a5.parquet", lambda _: b"")
    other = old.project.lake / "_headrace/mirrors/tables/orders/0000000002-8a43541826fc4d18.parquet"
    damage("0000000002-9ef56761594e163b.parquet", lambda _: other.read_bytes())


def test_a_renamed_apis_mirror_is_not_read_again(old):
    dags, mirrors = old.project.path / "dags/mirrors.py", old.project.lake / "_headrace/mirrors"
    dags.write_text(dags.read_text().replace('Pipeline("api")', 'Pipeline("desk", renamed_from="api")'))
    (mirrors / "api").rename(mirrors / "desk")
    old.run("desk")
    assert old.changes() == {}
    assert {request.target for request in old.requests} == {"http://shop.invalid/tickets?since=49"}


def test_an_api_is_asked_only_for_its_changes(old):
    tickets = json.loads((old.project.path / "site/tickets.json").read_text())
    old.project.write("site/tickets.json", json.dumps([*tickets, {"id": 6, "changed": 60}]))
    old.run("api")
    assert old.changes() == {
        "added": {"tickets": [(6, 60)], "kept_tickets": [(6, 60)], "notes": [(6, "note 6")]}
    }
    asked = {request.target.removeprefix("http://shop.invalid") for request in old.requests}
    assert asked == {"/tickets?since=49", "/tickets/6/notes"}


def test_an_unfinished_airflow_run_ends_with_the_rows_that_it_read(old):
    """One load had committed, and the source has been emptied since."""
    statuses = run_tasks(sys.executable, old.project.path, "load_first", "load_second")
    assert statuses == {"load_first": "unchanged", "load_second": "done"}
    assert old.changes() == {"added": {"queue_second": [(10,), (20,)]}}


def test_the_history_is_whole(old):
    def runs(*args):
        return [json.loads(line) for line in old.project.cli("runs", *args, "--json").stdout.splitlines()]

    before = runs("--limit", 100)
    assert len(before) == len(list(SAVED.glob("state/history/*/*.json")))
    assert [run["status"] for run in runs("checked")] == ["done", "done", "failed"]
    [load] = [step for step in runs("whole")[0]["steps"] if step["name"] == "load_by_key"]
    assert (load["inserted"], load["updated"], load["deleted"]) == (0, 1, 1)
    old.run("checked")
    assert runs("--limit", 100)[1:] == before
