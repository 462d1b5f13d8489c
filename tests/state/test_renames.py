"""`renamed_from=` carries every kind of state over."""

import itertools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from headrace import Pipeline, PipelineError
from headrace.filesystems.local import LocalFiles
from headrace.model.graph import Graph
from headrace.runtime.context import RunContext
from headrace.runtime.project import find_pipelines
from headrace.state.renames import follow_renames
from tests.state.shop import states

RENAMES = {
    "pipeline": {"name": "store", "was": "shop"},
    "steps": {"suffix": "_2", "was_suffix": ""},
    "both": {"name": "store", "was": "shop", "suffix": "_2", "was_suffix": ""},
}
BOTH, BOTH_UNDECLARED = RENAMES["both"], {"name": "store", "suffix": "_2"}


def rename_only(name):
    [spec] = find_pipelines(name)
    with RunContext(spec) as context:
        follow_renames(Graph(spec), context)


def require_carried_over(shop, suffix="_2"):
    """The tables are dropped, so that only the lake can fill them."""
    shop.project.sql("drop table events; drop table orders")
    shop.run()
    shop.require_kept_data()
    assert shop.rejects("--all") == [(f"check_orders{suffix}", 3)]
    assert list(states(shop.project)) == [shop.name]


@pytest.mark.parametrize("how", ["run", "tasks"])
@pytest.mark.parametrize("rename", RENAMES.values(), ids=RENAMES)
def test_nothing_is_lost_written_or_sent_again(project, shop, smtp, rename, how):
    project.connection("smtp_default", smtp.json)
    shop.mail = "a@example.com"
    shop.fill().declare(**rename)
    exported, suffix = (project.path / "out/orders.csv").stat(), rename.get("suffix", "")
    shop.run() if how == "run" else shop.run_tasks("1")
    assert (project.path / "out/orders.csv").stat().st_ino == exported.st_ino
    runs = [json.loads(line) for line in project.cli("runs", "--json").stdout.splitlines()]
    assert [run["pipeline"] for run in runs] == [shop.name] * 3
    assert all(f"daily{suffix}" in [step["name"] for step in run["steps"]] for run in runs)
    assert len(list(project.lake.glob("_headrace/files/*/*"))) == 1
    assert shop.run()["status"] == "unchanged"

    shop.declare(shop.name, suffix)
    assert shop.run()["status"] == "unchanged"
    shop.run("--full")
    require_carried_over(shop, suffix)
    assert len(smtp.mails) == 1


def test_a_plan_sees_the_state_and_moves_none(project, shop):
    before = shop.fill().declare(**BOTH).files()
    plan = json.loads(project.cli("plan", "store", "--json").stdout)
    assert [step["read"] for step in plan["steps"] if step["kind"] == "load"] == [5, 2]
    assert shop.rejects() == [("check_orders_2", 3)]
    assert shop.files() == before


@pytest.mark.parametrize("undeclared", [{"name": "store"}, {"suffix": "_2"}, BOTH_UNDECLARED], ids=RENAMES)
def test_the_stop_names_the_option_which_then_works(project, shop, undeclared):
    shop.fill().declare(**undeclared)
    steps = json.loads(project.cli("run", shop.name, "--json", status=1).stdout)["steps"]
    assert all("renamed_from=" in step["error"] for step in steps if step["error"])
    shop.require_kept_data()
    suffix = undeclared.get("suffix", "")
    shop.declare(
        **undeclared, was="shop" if "name" in undeclared else None, was_suffix="" if suffix else None
    )
    shop.run()
    require_carried_over(shop, suffix)


def test_rejects_that_were_fixed_under_the_new_name_do_not_come_back(project, shop):
    shop.fill().declare(**BOTH_UNDECLARED)
    project.write("in/b.csv", "id,qty\n2,2\n")
    project.cli("run", "store", status=1)
    shop.declare(**BOTH).run()
    assert (shop.rejects(), shop.rejects("--all")) == ([], [("check_orders_2", 3)])


def test_two_mirrors_that_both_kept_rows_are_left_as_they_are(project, shop):
    shop.fill().declare(suffix="_2")
    project.cli("run", "shop", status=1)
    shop.source("delete from events where id = 3")
    project.cli("run", "shop", status=1)
    before = shop.declare(suffix="_2", was_suffix="").files()
    assert "mirrors/shop/events_2 has kept deleted rows" in project.cli("run", "shop", status=2).output
    assert shop.files() == before


class Killed(BaseException):
    pass


def test_a_kill_at_any_point_is_made_good(project, shop, monkeypatch, tmp_path):
    shop.fill()
    project.cli("run", shop.declare(**BOTH_UNDECLARED).name, status=1)
    shop.declare(**BOTH)
    monkeypatch.setattr("os.fsync", lambda _: None)  # Only for speed.
    state, saved = project.path / ".headrace", tmp_path / "saved"
    shutil.copytree(state, saved, ignore=shutil.ignore_patterns("*.duckdb"))

    def essential():  # Findings are a cache, and a set of rejects may also be listed as an earlier one.
        paths = {path for path in shop.files() if "checks" not in path.parts}
        return {path for path in paths if "rejects" not in path.parts or len(path.name) != len(".json") + 32}

    def killing(work, left):
        def work_or_die(*args):
            if not next(left):
                raise Killed
            work(*args)

        return work_or_die

    rename_only("store")
    expected = essential()
    for point in itertools.count():
        for folder in ("lake", "history"):
            shutil.rmtree(state / folder)
            shutil.copytree(saved / folder, state / folder)
        with monkeypatch.context() as patch:
            left = itertools.count(point, -1)
            for method in ("put", "remove"):
                patch.setattr(LocalFiles, method, killing(getattr(LocalFiles, method), left))
            try:
                rename_only("store")
                break
            except Killed:
                pass
        rename_only("store")
        assert essential() == expected, point
    assert point > 20
    require_carried_over(shop)


@pytest.mark.parametrize("lake", ["disk", pytest.param("s3", marks=pytest.mark.xdist_group("redshift"))])
def test_tasks_may_rename_side_by_side(project, shop, request, lake):
    if lake == "s3":
        s3 = request.getfixturevalue("s3")
        project.connection("lake", f"s3://{s3.name}/lake")
        project.connection("aws_default", s3.json)
    shop.fill().declare(**BOTH)
    [spec] = find_pipelines("store")

    def task(_):
        with RunContext(spec) as context:
            follow_renames(Graph(spec), context)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(task, range(4)))
    require_carried_over(shop)


def test_names_can_be_changed_back_and_forth(shop):
    shop.fill()
    for _ in range(2):
        shop.declare(**BOTH).run()
        shop.declare(was="store", was_suffix="_2").run()
    require_carried_over(shop, "")


def mirrored(*steps, name="shop"):
    """Return the rows of tables that are read under these names, each given with its former one."""
    p = Pipeline(name)
    for step, was in steps:
        p.table(step, "duckdb:///source.duckdb", "events", cursor="id", deletes="keep", renamed_from=was)
    result = p.run()
    return [len(p.run(given={}).rows(step)) for step, _ in steps if result[step].status != "failed"]


def test_an_old_name_that_is_still_a_step_keeps_its_state(shop):
    shop.fill()
    assert mirrored(("events", None), ("copy", "events")) == [5, 5]


def test_an_old_name_that_is_used_again_is_left_alone(shop):
    shop.fill()
    assert mirrored(("new", "events")) == [5]
    assert mirrored(("events", None), ("new", "events")) == [4, 5]


def test_an_old_pipeline_name_that_is_used_again_is_left_alone(project, shop):
    shop.fill().declare(**BOTH).run()
    assert mirrored(("other", None)) == [4]
    shop.run()
    assert (project.lake / "_headrace/mirrors/shop/other").is_dir()


def test_an_api_keeps_its_mirror_after_the_option_is_removed(project, web):
    records = [{"id": 1, "at": 1}, {"id": 2, "at": 2}]
    web.answer = records

    def run(pipeline, step, was=None, step_was=None):
        p = Pipeline(pipeline, renamed_from=was)
        p.api(
            step,
            f"{web.url}/items",
            params={"from": "$cursor"},
            cursor="at",
            key="id",
            renamed_from=step_was,
        )
        p.load(step, table="t", mode="replace")
        p.run()
        return project.rows("t")

    run("job", "items")
    del records[0]
    assert run("new", "things", "job", "items") == run("new", "things") == [(1, 1), (2, 2)]


def test_a_swap_is_refused(shop):
    shop.fill()
    mirrored(("other", None))
    with pytest.raises(PipelineError, match="Rename one step at a time"):
        mirrored(("events", "other"), ("other", "events"))


def sent(project, step="send", name="job", was=None, **options):
    """Run a copy, and take away what it has delivered."""
    p = Pipeline(name, renamed_from=was)
    p.copy(step, "in/*", to="out", if_missing="skip", **options)
    p.run()
    return sorted(file.unlink() or file.name for file in project.path.glob("out/*"))


def test_a_copy_with_a_new_name_and_a_new_rule_sends_nothing_twice(project):
    file = project.write("in/a", "a")
    assert sent(project) == ["a"]
    file.unlink()
    assert sent(project, "post", "new", "job", renamed_from="send", rename=str.upper) == []
    project.write("in/a", "a")
    project.write("in/b", "b")
    assert sent(project, "mail", "new", renamed_from="post", rename="x{{ name }}") == ["xb"]


def test_a_renamed_copy_replaces_its_own_older_delivery(project):
    for content, step, was in (("1", "send", None), ("22", "post", "send")):
        project.write("in/a", content)
        p = Pipeline("job")
        p.copy(step, "in/*", to="out", renamed_from=was)
        p.run()
    assert (project.path / "out/a").read_text() == "22"


def test_a_copy_whose_old_name_still_sends_there_has_its_own_records(project):
    project.write("in/a", "a")
    p = Pipeline("job")
    first = p.copy("send", "in/*", to="out")
    p.copy("post", "in/*", to="out", rename=str.upper, renamed_from="send", after=first)
    assert p.run()["post"].inserted == 1


def test_a_wrong_clock_does_not_reorder_deliveries(project, monkeypatch):
    project.write("in/a", "1")
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: 4e9)
        assert sent(project) == ["a"]
    project.write("in/a", "22")
    assert sent(project, "post") == ["a"]
    assert sent(project) == []
    project.write("in/a", "1")
    assert sent(project) == ["a"]
