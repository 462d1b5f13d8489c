"""What every kind of sink does, in a whole run and as separate tasks. `kinds.DIFFERENCES` has the exceptions."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from tests.contract.driving import before_first_commit, clock_off_by, run_tasks, run_whole
from tests.contract.kinds import FIRST, KINDS
from tests.contract.rebuild import Read

DAY = timedelta(days=1)


class Job:
    """A sink's pipeline, with a record of all that its source has had."""

    def __init__(self, kind, way):
        self.kind, self._way, self._reads = kind, way, []
        self.fixed_day = None
        """If set, the pipeline reads this day's rows and not its window's."""

    def put(self, version, day=FIRST):
        rows = self.kind.rows(day, version)
        self.kind.put(day, rows)
        self._reads.append(Read(FIRST if self.kind.differs("takes no window") else day, rows))

    def attempt(self, day=FIRST, **flags):
        self.results = self._way(self.kind.pipeline(self.fixed_day), day, **flags)
        return self.results["sink"]

    def run(self, day=FIRST, **flags):
        result = self.attempt(day, **flags)
        assert not [one.error for one in self.results.values() if one.error]
        return result.status

    def load(self, version, day=FIRST):
        self.put(version, day)
        return self.run(day)

    def assert_right(self):
        assert self.kind.held() == sorted(self.kind.rebuild(self._reads))


@pytest.fixture(params=KINDS)
def kind(request, project):
    make, options = KINDS[request.param]
    return make(request.param, project, **options)


@pytest.fixture(params=[run_whole, run_tasks], ids=["whole", "tasks"])
def job(request, kind):
    return Job(kind, request.param)


@pytest.fixture(params=[None, FIRST], ids=["windowed", "fixed"])
def any_job(request, job):
    """The job with a source that follows the window, and with one that does not."""
    job.fixed_day = request.param
    return job


def test_a_change_is_written_once_and_nothing_new_reads_and_writes_nothing(any_job, kind):
    for version in (1, 2):
        assert any_job.load(version) == "done"
        any_job.assert_right()
        before = kind.written()
        assert any_job.run() == "unchanged"
        assert kind.written() == before
        if not kind.differs("reads its source to find that nothing is new"):
            assert not [one.name for one in any_job.results.values() if one.read and one.kind != "copy"]


def test_a_damaged_or_removed_target_is_mended_or_the_run_stops(job, kind):
    job.load(2)
    for damage, excuse in [
        (kind.remove_a_part, "leaves what was taken away"),
        (kind.remove, "leaves what was taken away"),
        (kind.change_a_value, "leaves a changed value"),
    ]:
        damage()
        damaged, result = kind.held(), job.attempt()
        if result.error:
            assert kind.held() == damaged
            assert "--full" in result.error.fix
            job.run(full=True)
        if kind.differs(excuse):
            assert (result.status, kind.held()) == ("unchanged", damaged)
            return
        job.assert_right()


def test_a_slow_run_does_not_overwrite_a_newer_one(any_job):
    any_job.load(1)
    any_job.put(2)
    with before_first_commit(lambda: any_job.load(3)) as newer:
        assert any_job.run() in ("stale", "unchanged")
    assert newer == ["done"]
    any_job.assert_right()


def test_a_wrong_clock_in_one_run_holds_back_no_run(job):
    day = datetime.now(UTC).date()  # Its window is open, so the clock also says how far the rows reach.
    for version, seconds in enumerate([0, 200, 0, -200, 0, 86_400, 0, -86_400, 0], start=1):
        job.put(version, day)
        with clock_off_by(seconds):
            assert job.run(day) == "done"
    job.assert_right()


def test_a_run_of_a_future_window_freezes_nothing(job, kind):
    future = datetime.now(UTC).date() + 30 * DAY
    job.load(1, future)
    for version in (2, 3):
        assert job.load(version) == "done"
        assert kind.rows(FIRST, version)[-1] in kind.held()


def test_an_earlier_window_does_not_overwrite_a_later_one(job):
    job.load(2, FIRST + DAY)
    for version in (3, 4):
        job.load(version)
        job.assert_right()


def test_a_lost_lake_does_no_harm(job, kind, project):
    job.load(1)
    before = kind.written()
    shutil.rmtree(project.lake, ignore_errors=True)
    job.run()
    job.assert_right()
    assert (kind.written() != before) == kind.differs("writes again without its lake")
    shutil.rmtree(project.lake, ignore_errors=True)
    assert job.load(2) == "done"
    job.assert_right()


def test_a_plan_changes_nothing_and_predicts_the_run(job, kind, project):
    def files():
        return {path: path.read_bytes() for path in project.path.rglob("*") if path.is_file()}

    def outcome(result):
        return result.status, result.inserted, result.updated, result.deleted

    for version, day in [(1, FIRST + DAY), (1, FIRST + DAY), (2, FIRST + DAY), (3, FIRST)]:
        job.put(version, day)
        before, plan = files(), kind.pipeline().plan(start=day)
        assert files() == before
        result = job.attempt(day)
        if kind.differs("is left out of a plan"):
            assert "sink" in plan.unplanned
        else:
            assert outcome(plan["sink"]) == outcome(result)
