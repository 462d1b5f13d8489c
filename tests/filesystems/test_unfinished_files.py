"""Files that are still being written."""

import errno
import fcntl
import os
import time
from types import SimpleNamespace

import pytest

from headrace import Pipeline
from headrace.model.errors import StepError
from headrace.sources import file_settling
from tests.filesystems.conftest import address, on

LOADS = {
    "replace": {"mode": "replace"},
    "upsert": {"mode": "upsert", "key": "id"},
    "keyed append": {"mode": "append", "key": "id"},
    "keyless append": {"mode": "append"},
}


@pytest.fixture
def waits(monkeypatch):
    """A list of functions, of which one runs at each pause. Pauses take no time, and count as a second."""
    actions, clock = [], SimpleNamespace(passed=0)

    def sleep(_):
        clock.passed += 1
        if actions:
            actions.pop(0)()

    fake = SimpleNamespace(time=time.time, monotonic=lambda: clock.passed, sleep=sleep)
    monkeypatch.setattr(file_settling, "time", fake)
    monkeypatch.setattr(file_settling, "LOCAL_SETTLE_SECONDS", 10)
    return actions


@pytest.fixture
def no_leases(monkeypatch):
    """As for a file of another user."""
    real = fcntl.fcntl

    def refusing(descriptor, command, *rest):
        if command == fcntl.F_SETLEASE:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(descriptor, command, *rest)

    monkeypatch.setattr(fcntl, "fcntl", refusing)


def load(how="replace", url="in/*.csv", **options):
    p = Pipeline("job", retries=0)
    p.file("pay", url, **options)
    p.load("pay", **LOADS[how])
    p.run()


def stalled(project, content, name="in/a.csv"):
    """An open file whose last write was long ago."""
    writer = project.write(name, "").open("wb", buffering=0)
    writer.write(content)
    os.utime(writer.name, (0, 0))
    return writer


def add(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize("how", LOADS)
def test_a_load_waits_until_the_writer_has_finished(project, waits, how):
    with stalled(project, b"id,n\n1,12") as writer:
        waits += [lambda: writer.write(b"345\n2,6"), lambda: writer.write(b"78\n"), writer.close]
        load(how)
    assert project.rows("pay") == [(1, 12345), (2, 678)]


@pytest.mark.parametrize("leases", [True, False])
def test_an_upload_that_stalls_between_lines_deletes_no_rows(project, waits, request, leases):
    if not leases:
        request.getfixturevalue("no_leases")
    project.write("in/a.csv", "id,n\n1,1\n2,2\n")
    load()
    with (
        stalled(project, b"id,n\n1,1\n"),
        pytest.raises(StepError, match=r"in/a\.csv is still being written"),
    ):
        load()
    assert project.rows("pay") == [(1, 1), (2, 2)]


@pytest.mark.parametrize("how", LOADS)
def test_a_writer_that_reopens_the_file_for_each_block(project, waits, how):
    file = project.write("in/a.csv", "id,n\n1,12")
    waits.append(lambda: add(file, "345\n"))
    load(how)
    assert project.rows("pay") == [(1, 12345)]


def test_a_writer_that_is_out_of_sight_is_given_time(project, waits, no_leases):
    file = project.write("in/a.csv", "id,n\n1,1\n")
    waits.append(lambda: add(file, "2,2\n"))
    load()
    assert project.rows("pay") == [(1, 1), (2, 2)]


def test_a_closed_file_costs_no_wait(project, waits):
    project.write("in/a.csv", "id,n\n1,1\n")
    waits.append(pytest.fail)
    load()
    assert project.rows("pay") == [(1, 1)]


def test_a_last_line_needs_no_line_end(project, waits):
    project.write("in/a.csv", "id,n\n1,1")
    load()
    assert project.rows("pay") == [(1, 1)]


@pytest.mark.parametrize(("how", "options"), [("keyless append", {}), ("replace", {"settle": 0})])
def test_a_log_that_stays_open_is_read_in_whole_lines(project, waits, how, options):
    with stalled(project, b"id,n\n1,1\n") as writer:
        load(how, **options)
        writer.write(b"2,2")
        waits.append(lambda: writer.write(b"2\n"))
        load(how, **options)
    assert project.rows("pay") == [(1, 1), (2, 22)]


def test_a_file_that_gets_its_name_when_it_is_whole(project, waits):
    with stalled(project, b"id,n\n1,1\n", "in/uploading.csv") as writer:
        waits.append(lambda: (writer.close(), (project.path / "in/uploading.csv").rename("in/a.csv")))
        load()
    assert project.rows("pay") == [(1, 1)]


def test_half_a_document_is_not_rejected(project, waits):
    with stalled(project, b'[{"id": 1}, ', "in/a.json") as writer:
        waits += [lambda: writer.write(b'{"id": 2}]'), writer.close]
        load(url="in/a.json", on_fail="reject")
    assert project.rows("pay") == [(1,), (2,)]


@pytest.mark.parametrize("move", [False, True])
@pytest.mark.parametrize("stays_open", [False, True])
def test_half_a_file_is_not_copied(project, waits, move, stays_open):
    p = Pipeline("job", retries=0)
    p.copy("send", "in/*", to="out", move=move)
    if stays_open:
        writer = stalled(project, b"half", "in/a")
        waits += [lambda: writer.write(b" and the rest"), writer.close]
    else:
        file = project.write("in/a", "half")
        waits.append(lambda: add(file, " and the rest"))
    p.run()
    assert (project.path / "out/a").read_text() == "half and the rest"


@on("sftp", "ftp")
def test_a_server_whose_clock_is_behind(project, waits, store):
    def upload(content):
        store.put("a.csv", content)
        os.utime(store.path / "a.csv", (time.time() - 5 * 3600,) * 2)

    project.connection("there", store.json)
    upload(b"id,n\n1,12")
    waits.append(lambda: upload(b"id,n\n1,12345\n"))
    load(url=f"{address(store)}/*.csv", conn="there")
    assert project.rows("pay") == [(1, 12345)]
    waits.append(pytest.fail)
    load(url=f"{address(store)}/*.csv", conn="there")
