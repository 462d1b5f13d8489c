"""Kills, cut connections and races lose no row and double none."""

import shutil
import signal

import pytest

from headrace import Pipeline
from tests.stores.driving import load, pairs, pipeline, race
from tests.stores.kill_switch import STAGES, kill_at, write_job


def _csv(ids, value):
    return "id,v\n" + "".join(f"{id_},{value}\n" for id_ in ids)


def _kill_at_each_stage(project, target, old, new):
    for stage in STAGES:
        process, output = kill_at(project, stage)
        if not target.transactions and process.returncode == 0:
            break  # Nothing is left to do once the ledger is written.
        assert process.returncode == -signal.SIGKILL, output
        if target.transactions:
            held = target.rows("t", "id", "v") if "t" in target.tables() else []
            assert held == (new if stage == "after commit" else old), stage
    shutil.rmtree(project.path / ".headrace")
    project.cli("run", "job")
    assert target.rows("t", "id", "v") == new


def _job(project, url, load_options):
    write_job(project, f'p.file("rows", "{url}")\np.load("rows", "target", "t", {load_options})\n')


def _leftovers(target):
    return {name for name in target.tables() if name != "t" and not name.startswith("_headrace_l")}


def test_a_first_append_killed_at_each_stage(atomic, project):
    _job(project, "in/*.csv", 'mode="append"')
    project.write("in/a.csv", _csv([1, 2, 2], "a"))
    _kill_at_each_stage(project, atomic, [], [(1, "a"), (2, "a"), (2, "a")])
    project.write("in/b.csv", "id,v,extra\n3,b,1\n")  # The table is still known as ours, and so can grow.
    project.cli("run", "job")
    assert len(atomic.rows("t", "id")) == 4
    assert _leftovers(atomic) == set()


def test_a_keyed_replace_killed_at_each_stage(target, project):
    _job(project, "rows.csv", 'mode="replace", key="id"')
    project.write("rows.csv", _csv([1, 2], "a"))
    project.cli("run", "job")
    project.write("rows.csv", _csv([2, 3], "b"))
    _kill_at_each_stage(project, target, [(1, "a"), (2, "a")], [(2, "b"), (3, "b")])
    assert _leftovers(target) == set()


@pytest.mark.parametrize("cut", ["cut_before", "cut_after"])
def test_a_connection_cut_at_the_commit(atomic, project, proxy, cut):
    if atomic.commit is None:
        pytest.skip("this store has no connection to cut")
    load(pairs((1, "a")), "append", schedule="@daily", start="2025-01-01")
    link = atomic.through(proxy)
    project.connection("target", link.connection.url)
    getattr(link, cut)(atomic.commit)
    load(pairs((2, "b")), "append", schedule="@daily", start="2025-01-02")
    assert link.cuts == 1
    assert atomic.rows("t", "id", "v") == [(1, "a"), (2, "b")]


def test_two_first_upserts_at_once(target):
    halves = [pairs(*((id_, "a") for id_ in range(start, start + 100))) for start in (1, 101)]
    race(*(pipeline(rows, "upsert", key="id") for rows in halves))
    assert target.rows("t", "id") == [(id_,) for id_ in range(1, 201)]


def test_two_appends_of_one_file_at_once(atomic, project):
    p = Pipeline("job")
    p.file("rows", "in/*.csv")
    p.load("rows", "target", "t", mode="append")
    for number in (1, 2):
        project.write(f"in/{number}.csv", _csv([number], "a"))
        race(p, p)
    assert atomic.rows("t", "id") == [(1,), (2,)]
