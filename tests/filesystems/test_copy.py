"""`p.copy`: each file once to each sink."""

import os
import signal
import socket
import threading
import time

import pytest

from headrace import Pipeline
from headrace.filesystems.base import TEMPORARY_SUFFIX
from headrace.model.errors import AccessError, DataError, PipelineError, StepError
from tests.api.web import Reply
from tests.filesystems.conftest import address, on
from tests.project import counts


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("headrace.model.retries._TRANSIENT_PAUSES", ())


def copy(url="in/*", start=None, full=False, **options):
    """(first deliveries, deliveries of changed files, files moved away)"""
    p = Pipeline("job", retries=0, schedule="@daily")
    p.copy("send", url, **options)
    return counts(p.run(start=start, full=full), "send")


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def take(folder):
    """What the owner of a sink does."""
    for name in (
        taken := {name: content for name, content in files(folder).items() if TEMPORARY_SUFFIX not in name}
    ):
        (folder / name).unlink()
    return taken


def test_each_sink_gets_each_file_once_under_its_own_name(project, ftp, sftp, s3, caplog):
    caplog.set_level("INFO")
    project.connection("bank", sftp.json)
    project.connection("aws_default", s3.json)
    sinks = [
        {"url": ftp.url, "rename": "{{ stem }}_{{ ds_nodash }}{{ suffix }}"},
        {"url": address(sftp), "conn": "bank", "rename": str.upper},
        s3.url + "/{{ ds }}",
    ]
    project.write("in/x/a.zip", b"\0a")
    assert copy("in/**", to=sinks, start="2026-03-01") == (3, 0, 0)
    assert (take(ftp.path), take(sftp.path)) == ({"a_20260301.zip": b"\0a"}, {"X/A.ZIP": b"\0a"})

    project.write("in/b.zip", b"b")
    project.write("in/x/a.zip", b"\0a")
    assert copy("in/**", to=sinks, start="2026-03-02") == (3, 0, 0)
    assert (take(ftp.path), take(sftp.path)) == ({"b_20260302.zip": b"b"}, {"B.ZIP": b"b"})
    assert s3.files() == ["2026-03-01/x/a.zip", "2026-03-02/b.zip"]
    assert copy("in/**", to=sinks, full=True) == (0, 0, 0)
    assert "Delivered" in caplog.text
    assert b"s3cret" not in caplog.text.encode() + b"".join(files(project.path).values())


@on("s3", "gcs", "sftp", "ftps")
def test_files_move_out_of_any_store(project, store):
    project.connection("there", store.json)
    store.put("a.csv", b"a")
    store.put("b.csv.part", b"half")
    move = {"url": f"{address(store)}/*", "conn": "there", "to": "lake://raw", "move": True}
    assert copy(**move) == (1, 0, 1)
    assert (files(project.lake / "raw"), store.files()) == ({"a.csv": b"a"}, ["b.csv.part"])
    assert copy(**move) == (0, 0, 0)


def test_a_file_on_the_web_is_delivered_when_it_changes(project, web):
    for content, expected in ((b"1", (1, 0, 0)), (b"1", (0, 0, 0)), (b"2", (0, 1, 0))):
        web.answer = Reply(content)
        assert copy(f"{web.url}/a.csv", to="out") == expected
        assert files(project.path / "out") == {"a.csv": content}


def test_a_file_is_moved_only_once_every_sink_has_it(project, ftp):
    project.write("in/a", b"a")
    move = {"to": [{"url": address(ftp), "conn": "partner"}, "out"], "move": True}
    project.connection("partner", ftp.but(password="wrong-one").json)
    with pytest.raises(AccessError):
        copy(**move)
    assert (files(project.path / "in"), take(project.path / "out")) == ({"a": b"a"}, {"a": b"a"})
    project.connection("partner", ftp.json)
    assert copy(**move) == (1, 0, 1)
    assert (files(project.path / "in"), files(project.path / "out"), ftp.files()) == ({}, {}, ["a"])


def test_a_silent_sink_does_not_hold_up_the_others(project):
    for name in "abc":
        project.write(f"in/{name}", name)
    last, seen = project.path / "out/c", []
    with socket.create_server(("127.0.0.1", 0)) as silent:

        def hang_up_once_the_other_is_served():
            with silent.accept()[0]:
                deadline = time.monotonic() + 30
                while not last.exists() and time.monotonic() < deadline:
                    time.sleep(0.01)
                seen.append(last.exists())

        threading.Thread(target=hang_up_once_the_other_is_served, daemon=True).start()
        with pytest.raises(StepError, match="connection failed"):
            copy(to=[f"ftp://127.0.0.1:{silent.getsockname()[1]}/", "out"])
    assert seen == [True]


def test_no_file_is_lost_under_anothers_name(project):
    project.write("in/a", b"a")
    project.write("in/b", b"b")
    for _ in range(2):
        with pytest.raises(DataError, match="out/same"):
            copy(to="out", rename="same", move=True)
        assert (files(project.path / "in"), files(project.path / "out")) == ({"b": b"b"}, {"same": b"a"})


def test_a_moved_file_is_not_replaced_by_the_next_of_its_name(project):
    project.write("in/a", b"monday")
    copy(to="out", move=True)
    project.write("in/a", b"tuesday")
    with pytest.raises(DataError, match="overwrite=True"):
        copy(to="out", move=True)
    assert files(project.path / "out") == {"a": b"monday"}
    assert copy(to="out", move=True, overwrite=True) == (0, 1, 1)


def test_a_file_that_changes_on_its_way_is_not_removed(project):
    source = project.write("in/a", b"first")

    def rewrite(name):
        source.write_bytes(b"other")
        return name

    assert copy(to="out", rename=rewrite, move=True) == (1, 0, 0)
    assert (source.read_bytes(), files(project.path / "out")) == (b"other", {"a": b"first"})


def test_a_file_is_never_moved_onto_itself(project, ftp):
    project.write("in/a", b"a")
    ftp.put("a", b"a")
    (project.path / "alias").symlink_to("in")
    for url, to in (
        ("in/*", "in"),
        ("in/*", "alias"),
        ("in/**", "in/sent"),
        (f"{ftp.url}/*", ftp.url.replace(ftp.name, f"~/{ftp.name}")),
    ):
        with pytest.raises(PipelineError, match=r"onto itself|would also match"):
            copy(url, to=to, move=True)
    assert files(project.path / "in") == files(ftp.path) == {"a": b"a"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": []}, "nowhere"),
        ({"to": {"url": "out", "renam": "x"}}, 'Did you mean "rename"'),
        ({"to": ["out", "./out/"]}, "same folder"),
        ({"to": "out", "move": "done/"}, "True or False"),
        ({"to": "out", "rename": "../{{ name }}"}, "inside the sink"),
        ({"to": "out", "rename": "{{ nam }}"}, 'Did you mean "name"'),
        ({"to": "out", "rename": int}, "rename= failed"),
    ],
)
def test_a_wrong_copy_is_refused(project, options, message):
    project.write("in/a", b"a")
    with pytest.raises(PipelineError, match=message):
        copy(**options)
    assert not (project.path / "out").exists()


def test_a_glob_that_matches_nothing_fails_unless_it_may(project):
    with pytest.raises(StepError, match="if_missing"):
        copy(to="out")
    assert copy(to="out", if_missing="skip") == (0, 0, 0)


@pytest.fixture(params=["duckdb", "postgres"])
def warehouse(request, project):
    if request.param == "postgres":
        project.connection("warehouse", request.getfixturevalue("postgres").json)


KILLED = """
import os
from importlib import import_module

if at := os.environ.get("KILL_AT"):
    module, owner, name, when = at.split()
    owner = getattr(import_module(module), owner)
    real, calls = getattr(owner, name), []

    def doomed(*args):
        calls.append(1)
        if (len(calls), when) == (2, "before"):
            os.kill(os.getpid(), 9)
        result = real(*args)
        if len(calls) == 2:
            os.kill(os.getpid(), 9)
        return result

    setattr(owner, name, doomed)
"""


@pytest.mark.parametrize(
    "moment",
    [
        "headrace.filesystems.ftp FtpFiles _rename before",
        "headrace.filesystems.ftp FtpFiles _rename after",
        "headrace.filesystems.local LocalFiles remove before",
    ],
)
def test_a_kill_loses_nothing_and_repeats_nothing_recorded(project, warehouse, ftp, moment):
    sent = {name: project.write(f"in/{name}", name).read_bytes() for name in "abc"}
    project.pipeline(f'{KILLED}\np.copy("send", "in/*", to="{ftp.url}", move=True, settle=0)')
    killed = project.start("run", "job", env=os.environ | {"KILL_AT": moment})
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    assert ftp.get("a") == sent.pop("a")
    (ftp.path / "a").unlink()
    project.cli("run", "job")
    assert (files(ftp.path), files(project.path / "in")) == (sent, {})


def test_a_file_that_a_killed_run_delivered_is_not_sent_under_the_next_days_name(project, warehouse, ftp):
    for name in "ab":
        project.write(f"in/{name}", name)
    project.pipeline(
        f'{KILLED}\np.copy("send", "in/*", to="{ftp.url}", rename="{{{{ ds }}}}_{{{{ name }}}}")'
    )
    moment = {"KILL_AT": "headrace.filesystems.ftp FtpFiles _rename after"}
    project.start("run", "job", "--start", "2025-01-01", env=os.environ | moment).communicate()
    project.cli("run", "job", "--start", "2025-01-02")
    assert ftp.files() == ["2025-01-01_a", "2025-01-01_b"]


@pytest.mark.parametrize("rename", [None, "{{ ds }}_{{ name }}", lambda name: name.upper()])
def test_a_renamed_step_or_pipeline_sends_nothing_again(project, warehouse, rename):
    for number, (pipeline, step) in enumerate(
        [("job", "send"), ("job", "post"), ("new", "x"), ("job", "send")]
    ):
        project.write(f"in/{number}", "x")
        p = Pipeline(pipeline)
        p.copy(step, "in/*", to="out", rename=rename)
        p.run()
        assert len(take(project.path / "out")) == 1


def test_two_steps_with_rules_of_their_own_each_send(project):
    project.write("in/a", "a")
    p = Pipeline("job")
    for prefix in "xy":
        p.copy(prefix, "in/*", to="out", rename=lambda name, prefix=prefix: prefix + name)
    p.run()
    assert sorted(files(project.path / "out")) == ["xa", "ya"]


def test_racing_runs_deliver_each_file_once(project, warehouse):
    names = [project.write(f"in/{number:02}", "x").name for number in range(20)]
    project.pipeline("""
        import os, time
        p.copy("send", "in/*", to="out", rename=lambda name: time.sleep(0.02) or f"{name}-{os.getpid()}")
    """)
    runs = [project.start("run", "job") for _ in range(2)]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert sorted(name[:2] for name in files(project.path / "out")) == names
