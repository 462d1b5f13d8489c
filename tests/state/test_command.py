"""`headrace state` lists, resets and collects garbage."""

import os

import pytest

from tests.state.shop import states
from tests.stores.matrix import make_target


def test_lists_receipts_positions_and_sizes(project, shop):
    before = shop.fill().files()
    state = states(project)["shop"]
    steps = {step["name"]: step for step in state["steps"]}
    assert steps["events"]["position"] == {"rows": 4, "deleted rows kept": 1}
    assert all(steps[name]["revision"] for name in ("load_events", "load_orders", "export_orders", "daily"))
    assert state["stored"]["kept files"] == {"files": 2, "bytes": 26}
    assert sum(area["bytes"] for area in state["stored"].values()) == sum(
        len(content) for path, content in before.items() if path.name != "values_masked"
    )
    assert "deleted rows kept: 1" in project.cli("state", "shop").output
    assert shop.files() == before


def test_lists_pipelines_that_are_gone_broken_or_out_of_reach(project, shop):
    shop.fill()
    project.pipeline('p.load(p.sql("t", "select 1"), conn="nowhere", mode="replace")', "other")
    assert "nowhere" in states(project)["other"]["steps"][0]["error"]
    project.pipeline("1 / 0", "shop")
    assert states(project)["shop"]["exists"] is None
    (project.path / "dags/shop.py").unlink()
    assert "shop (no longer in the project)" in project.cli("state", "shop").output
    assert 'Did you mean "shop"' in project.cli("state", "shpo", status=2).output
    project.cli("state", "../..", "--gc", status=2)


@pytest.mark.parametrize("store", ["duckdb", "postgres"])
@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("in/*.csv", 'mode="append"'),
        ("in/{{ ds }}.csv", 'mode="append"'),
        ("in/*.csv", 'mode="upsert", key="id"'),
        ("in/*.csv", 'mode="replace"'),
        ("in/*.csv", 'mode="history", key="id"'),
    ],
)
def test_a_reset_load_doubles_and_loses_nothing(project, request, store, source, options):
    project.connection("target", make_target(request, store).conn)
    project.write("in/2025-01-01.csv", "id\n1\n2\n")
    project.pipeline(
        f'p.file("t", "{source}")\np.load("t", conn="target", {options})', options='schedule="@daily"'
    )
    run = ["run", "job", "--start", "2025-01-01"]
    assert "new already" in project.cli("state", "job", "--reset", "load_t").output
    project.cli(*run)
    said = project.cli("state", "job", "--reset", "load_t").output
    assert "keeps its rows" in said and states(project)["job"]["steps"][0]["revision"] is None
    if "--takeover" in said:
        assert "--takeover" in project.cli(*run, status=1).output
        run.append("--takeover")
    project.cli(*run)
    assert states(project)["job"]["steps"][0]["revision"]
    assert (
        project.cli("query", "--conn", "target", "--format", "csv", "select id from t order by id").stdout
        == "id\n1\n2\n"
    )


def test_a_load_that_shares_its_table_is_not_reset(project):
    project.write("a.csv", "id\n1\n")
    project.write("b.csv", "id\n2\n")
    project.pipeline('for name in "ab": p.load(p.file(name, f"{name}.csv"), table="t", mode="append")')
    project.cli("run", "job")
    assert "job/b" in project.cli("state", "job", "--reset", "load_a", status=2).output
    assert "no load" in project.cli("state", "job", "--reset", "load_x", status=2).output
    project.cli("state", "--reset", "load_a", status=2)


def age(paths):
    for path in paths:
        os.utime(path, (1, 1))


def test_garbage_goes_and_data_stays(project, shop, monkeypatch):
    monkeypatch.setattr("headrace.state.garbage.KEPT_RUNS", 1)
    shop.fill()
    project.write("in/b.csv", "id,qty\n2,2\n4,0\n")
    shop.run()
    shop.run_tasks("abandoned", ["orders"])
    age(shop.files())
    shop.run_tasks("live", ["events", "orders"])
    age([orphan := project.write(".headrace/lake/_headrace/mirrors/shop/events/0000000009-0.parquet", "")])
    pending = orphan.with_name("0000000009-1.parquet")
    pending.touch()
    project.cli("state", "--gc")
    assert pending.exists() and not orphan.exists()
    assert len(list(project.lake.glob("_headrace/runs/shop/*/orders.json"))) == 1
    assert len(project.cli("runs", "--json").stdout.splitlines()) == 1
    assert shop.rejects("--all") == [("check_orders", 4)]
    assert "Removed 0 files" in project.cli("state", "shop", "--gc").output
    project.sql("drop table events; drop table orders")
    shop.run_tasks("live", ["check_orders", "load_events", "load_orders"])
    shop.require_kept_data()


def test_a_pipeline_that_is_gone_keeps_its_data(project, shop):
    age(before := shop.fill().files())
    (project.path / "dags/shop.py").unlink()
    project.cli("state", "--gc")
    assert {path.relative_to(project.lake).parts[1] for path in before.keys() - shop.files().keys()} == {
        "files"
    }


def test_window_keys_stay_while_a_receipt_names_them_or_may_soon(project):
    project.pipeline(
        'p.load(p.file("t", "{{ ds }}.csv"), mode="upsert", key="id")', options='schedule="@daily"'
    )
    for day in (1, 2):
        project.write(f"2025-01-0{day}.csv", f"id,day\n1,{day}\n")
    project.cli("run", "job", "--start", "2025-01-02")
    [named] = project.lake.glob("_headrace/keys/job/*/*")
    failed, pending = (named.with_name(f"{named.name.rpartition('_')[0]}_{name}.parquet") for name in "ab")
    failed.touch(), pending.touch()
    age([named, failed])
    assert "Removed 1 file " in project.cli("state", "--gc").output
    assert set(named.parent.iterdir()) == {named, pending}
    project.cli("run", "job", "--start", "2025-01-01")
    assert project.rows("t") == [(1, 2)]


def test_runs_keep_the_lake_flat(project, shop):
    shop.fill()
    counts = []
    for number in range(6):
        project.write("in/b.csv", f"id,qty\n2,2\n{3 + number % 2},0\n")
        shop.run_tasks(str(number))
        counts.append(sum(path.is_relative_to(project.lake) for path in shop.files()))
    assert counts[2:4] == counts[4:]
