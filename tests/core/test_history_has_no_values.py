"""The terminal shows the value that stopped a run. The history says where it is, and never holds it."""

import json

import pytest

SSN = "123-45-6789"
CSV = f"name,ssn,qty\nBo,,1\nAnn,{SSN},-1\n"
FILE = 'p.file("t", "a.csv")\n'
TYPED = 'p.file("t", "a.csv", columns={"name": "VARCHAR", "ssn": "INTEGER", "qty": "INTEGER"}%s)\n'
CHECK = 'p.check("t", holds={"positive": "qty > 0"}%s)\n'
# Each pipeline, and what the history still says.
FAILURES = {
    "check": (FILE + CHECK % "", "  positive: 1 row\n    a.csv line 3: qty=***, name=***, ssn=***"),
    "too many rejects": (FILE + CHECK % ', on_fail="reject", max_rejected=0', "a.csv line 3: "),
    "rule that cannot judge": (FILE + 'p.check("t", holds={"n": "ssn::int > 0"})', 'check "'),
    "declared type": (TYPED % "", 'a.csv line 3, column "ssn": *** is not an INTEGER.'),
    "too many unreadable": (TYPED % ', on_fail="reject", max_rejected=0', "a.csv line 3, ***"),
    "nested json": ('p.file("t", "a.jsonl", columns={"v": "INTEGER[]"})', "*** is not a INTEGER[]"),
    "sql": (FILE + 'p.sql("s", "select ssn::int from t")', 'sql "s": ***'),
    "repeated key": (
        FILE + 'p.sql("s", "select max(ssn) over () as k, qty from t")\np.load("s", key="k", mode="upsert")',
        "the key k=*** comes twice",
    ),
    "python": (
        FILE + 'p.python(lambda t: int(t["ssn"][1].as_py()), name="s")',
        "dags/job.py line 5: ValueError: ***",
    ),
    "command": ('p.command("c", "cat a.csv; exit 3")', "exited with status 3"),
    "export": (
        FILE + 'p.sql("s", "select ssn || \'€\' as v from t")\np.export("s", "o.csv", encoding="ascii")',
        "o.csv",
    ),
}


def stored(project):
    return "".join(path.read_text() for path in project.path.glob(".headrace/history/*/*"))


def errors(project):
    runs = map(json.loads, project.cli("runs", "--json").stdout.splitlines())
    return [step["error"] for run in runs for step in run["steps"] if step["error"]]


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_is_stored_without_its_values(project, failure):
    body, kept = FAILURES[failure]
    project.write("a.csv", CSV)
    project.write("a.jsonl", json.dumps({"v": SSN}))
    project.pipeline(body)
    terminal = project.cli("run", "job", status=1).output
    assert SSN in terminal
    assert terminal.replace("€", "").isascii()
    assert SSN not in stored(project)
    assert kept in errors(project)[0]


def test_a_value_cannot_end_its_own_mask(project):
    project.pipeline(f'p.python(lambda: exec("raise ValueError(chr(0x2069) + {SSN!r})"), name="s")')
    assert SSN in project.cli("run", "job", status=1).output
    assert SSN not in stored(project)


OLD_ERRORS = {
    f'check "t_check": 1 of 2 rows of "t" fails.\n  positive: 1 row\n    a.csv line 3: qty=-1, ssn="{SSN}"\nFix it.': (
        'check "t_check": 1 of 2 rows of "t" fails.\n  positive: 1 row\n    a.csv line 3'
    ),
    f'a.csv line 3, column "ssn": "{SSN}" is not an INTEGER.': 'a.csv line 3, column "ssn": ***',
    f"sql \"s\": Could not convert string '{SSN}' to INT32": 'sql "s": ***',
    f'The connection "host=h password={SSN}" is not defined.': "***",
}


@pytest.mark.parametrize("error", OLD_ERRORS)
def test_what_the_first_release_stored_is_masked_and_then_rewritten(project, error):
    kind = "check" if error.startswith("check") else "load"
    counts = dict.fromkeys(("read", "inserted", "updated", "deleted", "rejected", "checks"))
    step = {"name": "t", "kind": kind, "status": "failed", "seconds": 1, "error": error, **counts}
    times = dict.fromkeys(("started", "start", "end"), "2025-01-01T00:00:00+00:00")
    run = {"pipeline": "retired", "run_id": "1", "status": "failed", "seconds": 1, "format": 1, **times}
    run["steps"] = [step | {"target": f"jdbc:sqlserver://h;password={SSN}:t"}]
    project.write(".headrace/history/retired/20250101T000000000000-0.run.json", json.dumps(run))
    assert errors(project) == [OLD_ERRORS[error]]

    project.pipeline('p.sql("s", "select 1")')
    project.cli("run", "job")
    assert SSN not in stored(project)
    assert errors(project) == [OLD_ERRORS[error]]


@pytest.mark.parametrize("text", ["", "{}", "[]", '{"format": 99}'])
def test_a_damaged_old_document_does_not_fail_a_run(project, text):
    project.write(".headrace/history/retired/20250101T000000000000-0.run.json", text)
    project.pipeline('p.sql("s", "select 1")')
    project.cli("run", "job")


def test_an_alert_has_no_values_either(project, smtp):
    project.write("a.csv", CSV)
    project.pipeline(FILE + CHECK % "", options='alert="a@example.com"')
    project.connection("smtp_default", smtp.url)
    project.cli("run", "job", status=1)
    assert "a.csv line 3: qty=***, name=***, ssn=***" in smtp.mails[0].message.get_content()
