"""APIs with a cursor, and children that are asked for only when their parent changes."""

import shutil
import time
from types import SimpleNamespace

import pytest

from headrace import DataError, Pipeline
from headrace.sources.mirror import api_update
from tests.api.web import serve
from tests.incremental.events import flip_a_value, hour, lake_files


class Tracker:
    def __init__(self, web):
        self.web, self.issues, self.comments = web, {}, {}
        web.answer = self.answer
        for number in range(20):
            self.set(number, number)

    def set(self, id_, at, **fields):
        self.issues[id_] = {"id": id_, "updated": f"{hour(at).isoformat()}Z", "points": 1} | fields
        self.comments.setdefault(id_, [{"id": 1, "updated": f"{hour(0).isoformat()}Z"}])

    def answer(self, asked):
        records = (
            self.issues.values() if asked.path == "/issues" else self.comments[int(asked.path.split("/")[2])]
        )
        return [record for record in records if record["updated"] >= asked.query.get("since", "")]

    def pipeline(self, **options):
        self.web.asked.clear()
        p = Pipeline("job")
        asking = {
            "params": {"since": "$cursor", "api_key": "{{ var.value.api_key }}"},
            "cursor": "updated",
            "key": "id",
        }
        p.api("issues", f"{self.web.url}/issues", **asking | options)
        p.sql("total", "select count(*) as n, sum(points) as points from issues")
        p.load("total", mode="replace")
        return p

    def paths(self):
        return sorted(asked.path for asked in self.web.asked)


@pytest.fixture
def web(project, monkeypatch):
    yield from serve(monkeypatch)


@pytest.fixture
def tracker(project, web):
    project.variable("api_key", "hunter2-of-the-tracker")
    return Tracker(web)


def test_only_recent_records_are_asked_for_and_sql_sees_them_all(project, tracker):
    tracker.pipeline().run()
    assert [tracker.pipeline().run()["total"].status for _ in range(2)] == ["unchanged"] * 2
    tracker.set(3, 30, points=5)
    tracker.set(20, 19)  # A tie.
    tracker.pipeline().run()
    assert [asked.query["since"] for asked in tracker.web.asked] == ["2025-03-01T18:55:00Z"]
    assert project.rows("total") == [(21, 25)]
    assert not any(b"hunter2" in content for content in lake_files(project).values())


def test_new_fields_and_types_give_what_a_rebuild_does(project, tracker):
    def run(**options):
        p = tracker.pipeline()
        p.sql("texts", "select i::varchar as text, typeof(i) from issues i")
        p.load("texts", mode="replace")
        p.run(**options)
        return project.rows("texts")

    run()
    for at, fields in enumerate(
        [{"tag": 1}, {"tag": "2025-01-01"}, {"tag": "2025-01-02", "points": 2}, {}], 30
    ):
        tracker.set(at, at, **fields)
        assert run() == run(full=True)


def test_a_record_stamped_in_the_future_hides_no_others(project, tracker):
    tracker.set(50, 24 * 365 * 100)
    tracker.pipeline().run()
    tracker.set(51, 24 * 365 * 50)
    tracker.pipeline().run()
    assert project.rows("total") == [(22, 22)]


def test_an_api_that_is_not_sent_the_cursor_is_read_whole(project, tracker):
    tracker.pipeline(params={}).run()
    assert tracker.pipeline(params={}).run()["total"].status == "unchanged"
    del tracker.issues[5]
    tracker.pipeline(params={}).run()
    assert project.rows("total") == [(19, 19)]


def test_another_key_or_filter_starts_again(project, tracker):
    tracker.pipeline().run()
    del tracker.issues[5]
    project.variable("api_key", "another-account")
    tracker.pipeline().run()
    assert project.rows("total") == [(19, 19)]


def test_full_finds_deleted_records_and_retention_applies(project, tracker):
    tracker.pipeline().run()
    for number in range(5):
        del tracker.issues[number]
    with pytest.raises(DataError, match="no longer has its rows from updated"):
        tracker.pipeline().run(full=True)
    tracker.pipeline(deletes="keep").run()
    assert project.rows("total") == [(20, 20)]
    tracker.pipeline(deletes="follow").run()
    assert project.rows("total") == [(15, 15)]


@pytest.mark.parametrize("lose_lake", [False, True])
def test_losing_most_records_stops_the_run(project, tracker, lose_lake):
    tracker.pipeline().run()
    for number in range(1, 12):
        del tracker.issues[number]
    if lose_lake:
        shutil.rmtree(project.lake)
    with pytest.raises(DataError, match="no longer has 11 of its 20 rows"):
        tracker.pipeline().run(full=True)
    if not lose_lake:
        tracker.pipeline(deletes="keep").run()
    assert project.rows("total") == [(20, 20)]


def test_a_damaged_file_has_everything_read_again(project, tracker):
    tracker.pipeline().run()
    flip_a_value(next(project.lake.rglob("*.parquet")), "points")
    tracker.set(20, 30)
    tracker.pipeline().run()
    assert project.rows("total") == [(21, 21)]


def test_a_moved_mirror_goes_on_under_its_new_name(project, tracker):
    def run(pipeline, name, **options):
        tracker.web.asked.clear()
        p = Pipeline(pipeline)
        p.api(
            name,
            f"{tracker.web.url}/issues",
            params={"since": "$cursor"},
            cursor="updated",
            key="id",
            **options,
        )
        p.load(name, table=name, mode="replace")
        p.run()

    run("job", "issues", deletes="keep")
    del tracker.issues[5]
    run("job", "issues", deletes="keep", verify="always")
    mirrors = project.lake / "_headrace/mirrors"
    (mirrors / "job/issues").rename(mirrors / "job/tickets")
    (mirrors / "job").rename(mirrors / "work")
    run("work", "tickets", deletes="keep")
    assert ["since" in asked.query for asked in tracker.web.asked] == [True]
    assert len(project.rows("tickets")) == 20


def test_a_verification_by_a_fast_clock_does_not_put_off_the_next(project, tracker, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(api_update, "time", SimpleNamespace(time=lambda: time.time() + 23 * 3600))
        tracker.pipeline().run()
    del tracker.issues[5]
    tracker.pipeline().run()
    assert project.rows("total") == [(19, 19)]


def test_once_a_day_deleted_and_late_records_are_found(project, tracker, monkeypatch):
    def run(hours, **options):
        monkeypatch.setattr(api_update, "time", SimpleNamespace(time=lambda: time.time() + hours * 3600))
        tracker.pipeline(**options).run()
        return ["since" in asked.query for asked in tracker.web.asked], project.rows("total")

    run(0)
    del tracker.issues[5]
    tracker.set(50, 7, points=9)
    assert run(23) == run(25, verify="weekly") == ([True], [(20, 20)])
    assert run(25) == ([False], [(20, 28)])
    assert run(26) == ([True], [(20, 28)])
    tracker.set(51, 40)
    tracker.web.answer = lambda asked: (
        tracker.answer(asked) if "since" in asked.query else {"error": "too many"}
    )
    assert run(50) == ([False, True], [(21, 29)])


def test_a_record_that_comes_twice(project, tracker):
    tracker.issues["again"], tracker.issues["later"] = (
        tracker.issues[1],
        tracker.issues[19] | {"id": 2, "points": 9},
    )
    tracker.pipeline().run()
    assert project.rows("total") == [(20, 28)]
    tracker.issues["unlike"] = tracker.issues[19] | {"points": 2}
    with pytest.raises(DataError, match="two records have the key"):
        tracker.pipeline().run()
    tracker.issues["unlike"] = tracker.issues[19] | {"id": None}
    with pytest.raises(DataError, match='has no "id"'):
        tracker.pipeline().run()


def test_children_are_asked_for_only_when_their_parent_changed(project, tracker):
    def run(**options):
        p = tracker.pipeline()
        p.api("comments", tracker.web.url + "/issues/{id}/comments", each="issues")
        p.load("comments", mode="replace")
        p.run(**options)
        return project.sql("select issues_id, id from comments order by all")

    assert run() == [(n, 1) for n in range(20)]
    assert run() and tracker.paths() == ["/issues"]
    for number in (3, 4, 20):
        tracker.set(number, 30)
    tracker.comments[3], tracker.comments[4] = [], [tracker.comments[4][0] | {"id": n} for n in (1, 2)]
    changed = run()
    assert tracker.paths() == ["/issues", "/issues/20/comments", "/issues/3/comments", "/issues/4/comments"]
    assert changed == sorted([(4, 2), *((n, 1) for n in range(21) if n != 3)]) == run(full=True)


def test_children_with_a_cursor_of_their_own(project, tracker):
    def run():
        tracker.web.asked.clear()
        p = Pipeline("job")
        p.api("issues", f"{tracker.web.url}/issues")
        url = tracker.web.url + "/issues/{id}/comments"
        p.api("comments", url, each="issues", params={"since": "$cursor"}, cursor="updated", key="id")
        p.load("comments", mode="replace")
        p.run()
        return project.sql("select issues_id, id from comments order by all")

    tracker.comments[0].append({"id": 2, "updated": f"{hour(9).isoformat()}Z"})
    run()
    tracker.comments[1].append({"id": 2, "updated": f"{hour(10).isoformat()}Z"})
    tracker.set(20, 30)  # Its comment is older than the cursor.
    del tracker.issues[5]
    assert run() == sorted([(0, 2), (1, 2), *((n, 1) for n in range(21) if n != 5)])
    assert sum("since" in asked.query for asked in tracker.web.asked) == 19


def test_a_stray_number_in_a_text_field_spoils_neither_target_nor_mirror(project, tracker):
    def run():
        p = tracker.pipeline()
        p.load("issues", mode="upsert", key="id")
        p.run()

    for number in range(20):
        tracker.set(number, number, note="abc")
    run()
    tracker.set(3, 30, note=5)
    with pytest.raises(DataError, match=r'column "note".*several kinds'):
        run()
    tracker.set(3, 31, note="abc")
    run()
    assert project.sql("select note, count(*) from issues group by all") == [("abc", 20)]


def test_whole_numbers_in_a_decimal_field_do_not_read_everything_again(project, tracker):
    tracker.set(0, 0, points=1.5)
    tracker.pipeline().run()
    tracker.set(20, 30, points=2)
    tracker.pipeline().run()
    assert ["since" in asked.query for asked in tracker.web.asked] == [True]
    assert project.rows("total") == [(21, 22.5)]
