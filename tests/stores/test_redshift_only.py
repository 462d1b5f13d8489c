"""What is particular to Redshift, run against the stand-in."""

from dataclasses import replace
from datetime import date
from decimal import Decimal

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from botocore.client import BaseClient

from headrace import DataError, Pipeline, PipelineError
from headrace.model.errors import AccessError
from tests.servers.connection import PASSWORD, USER
from tests.stores.driving import column, load, pairs, read
from tests.stores.matrix import make_target

pytestmark = pytest.mark.xdist_group("redshift")


@pytest.fixture
def db(request, project):
    made = make_target(request, "redshift")
    project.connection("target", made.conn)
    return made


def _without(connection, *names):
    return replace(connection, extra={k: v for k, v in connection.extra.items() if k not in names})


def test_the_stand_in_has_the_habits_of_redshift(db):
    db.sql('CREATE TABLE t ("Id" INT PRIMARY KEY, v TEXT)')
    db.sql("INSERT INTO t VALUES (1, 'a '), (1, 'a')")
    assert db.sql("SELECT id FROM t WHERE v = 'a'::varchar") == [(1,), (1,)]
    db.sql("CREATE TABLE narrow (v VARCHAR(3), n BIGINT)")
    for key, rows in {"swapped": {"n": [1], "v": ["a"]}, "wide": {"v": ["éé"], "n": [1]}}.items():
        pq.write_table(pa.table(rows), sink := pa.BufferOutputStream())
        db.bucket.put(key, sink.getvalue().to_pybytes())
    copy = f"COPY narrow FROM '{db.bucket.url}/%s' IAM_ROLE default FORMAT AS PARQUET"
    for statement, message in (
        ("ALTER TABLE t ALTER COLUMN id TYPE BIGINT", "does not support"),
        ("DELETE FROM t AS x WHERE TRUE", "does not support"),
        (f"INSERT INTO t VALUES (2, '{'x' * 257}')", "too long"),
        ("SELECT 1 FROM t WHERE coalesce(EXISTS (SELECT 1 FROM narrow WHERE n = id))", "does not support"),
        (copy % "swapped", "incompatible Parquet schema"),
        (copy % "wide", "longer than the column"),
    ):
        with pytest.raises(psycopg.Error, match=message):
            db.sql(statement)


def test_columns_go_by_name_and_text_by_bytes(db):
    db.sql("CREATE TABLE t (v VARCHAR(4), code CHAR(2), id SMALLINT, at_ TIMETZ)")
    load([{"ID": 1, "at_": "01:02:03+02", "V": "éé"}], "upsert", key="id")
    assert read() == [{"v": "éé", "code": None, "id": 1, "at_": "01:02:03+02"}]
    for row, message in (
        ({"v": "ééa"}, r'row 1, column "v".*"ééa" is over 4 bytes'),
        ({"code": "é"}, r'column "code".*not ASCII'),
    ):
        with pytest.raises(DataError, match=message):
            load([{"id": 2} | row], "upsert", key="id", evolve=True)


def test_what_redshift_cannot_hold_is_refused(db):
    for rows, message in (
        (column(["a", "x" * 65_536]), "over 65,535 bytes"),
        (column([0, 2**31 - 1], pa.date32()), "outside the years"),
        (column(["{}", '{"k": 1, "k": 2}'], pa.json_()), "twice"),
        (column([f"[{'9' * 38}, 1e-7]", f"[{'9' * 39}]"], pa.json_()), "would round"),
    ):
        with pytest.raises(DataError, match=f'row 2, column "v".*{message}'):
            load(rows, "replace")
    assert db.tables() == ["_headrace_lock"]


def test_an_internal_error_about_data_is_a_data_error(db):
    db.sql("CREATE TABLE t (id BIGINT, needed BIGINT NOT NULL)")
    with pytest.raises(DataError, match="NULL"):
        load([{"id": 1}], "upsert", key="id")


def test_a_late_binding_view_has_its_columns(db):
    load(pairs((1, "a"), (2, "b")), "replace")
    db.sql("CREATE VIEW late AS SELECT id, v FROM public.t WITH NO SCHEMA BINDING")
    assert read("late", columns="V", where="id = 2") == [{"v": "b"}]
    p = Pipeline("mirrored")
    p.table("late", "target", "late", cursor="v")
    p.load("late", mode="replace")
    p.run()
    assert sorted(row["id"] for row in read("late", "warehouse")) == [1, 2]


def test_a_source_commits_nothing(db):
    load(pairs((1, "a")), "replace")
    db.sql("CREATE FUNCTION wipe() RETURNS void AS $$ DELETE FROM t $$ LANGUAGE sql")
    p = Pipeline("wiping")
    p.table("wiped", "target", query="SELECT 1 AS n, wipe()::varchar AS w", cursor="n")
    p.load("wiped", mode="replace")
    p.run()
    with pytest.raises(PipelineError, match="can only read"):
        read(None, query="DELETE FROM t")
    assert db.rows("t", "id") == [(1,)]


def test_a_trailing_space_is_a_change(db):
    load(pairs((1, "a")), "upsert", key="id")
    assert load(pairs((1, "a ")), "upsert", key="id") == (0, 1, 0)


def test_a_key_cannot_change_its_type(db):
    load([{"id": 1}], "upsert", key="id")
    with pytest.raises(DataError, match=r'column "id".*cannot change the type of a key'):
        load([{"id": Decimal("1.5")}], "upsert", key="id")
    assert db.rows("t", "id") == [(1,)]


def test_staged_files_go_after_a_failure_and_others_stay(db, project):
    db.bucket.put("staging/mine.parquet", b"not ours")
    project.connection("target", db.database.with_extra(iam_role="arn:aws:iam::1:role/other").url)
    with pytest.raises(AccessError, match="not authorized"):
        load(pairs((1, "a")), "replace")
    assert db.bucket.files() == ["staging/mine.parquet"]


def test_files_that_a_killed_load_left_go_with_the_next(db, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("headrace.filesystems.s3.S3Files.remove", lambda *_: None)
        load(pairs((1, "a")), "replace")
    assert len(db.bucket.files()) == 1
    load(pairs((2, "b")), "replace")
    assert (db.rows("t", "id"), db.bucket.files()) == ([(2,)], [])


def test_an_s3_lake_and_the_default_role_need_no_extras(db, project):
    project.connection("target", _without(db.database, "s3_staging", "iam_role", "aws_conn_id").json)
    with pytest.raises(PipelineError, match="s3_staging"):
        load(pairs((1, date(2025, 1, 1))), "replace")
    project.connection("lake", f"{db.bucket.url}/lake")
    project.connection("aws_default", db.bucket.json)
    assert load(pairs((1, date(2025, 1, 1))), "replace") == (1, 0, 0)


def test_a_value_stays_a_value_after_a_backslash(db, project):
    project.variable("name", "' || 'x\\")
    query = r"SELECT 'it\'s {{ var.value.name }}'::varchar AS a, '\{{ var.value.name }}'::varchar AS b"
    assert read(None, query=query) == [{"a": "it's ' || 'x\\", "b": "' || 'x\\"}]


@pytest.mark.parametrize(
    ("extra", "call", "answer"),
    [
        (
            {"cluster_identifier": "main", "db_user": USER},
            ("GetClusterCredentials", {"ClusterIdentifier": "main", "DbUser": USER}),
            {"DbUser": USER, "DbPassword": PASSWORD},
        ),
        (
            {"redshift-serverless": True, "workgroup-name": "main"},
            ("GetCredentials", {"workgroupName": "main"}),
            {"dbUser": USER, "dbPassword": PASSWORD},
        ),
        (
            {"is_serverless": True, "serverless_work_group": "main"},
            ("GetCredentials", {"workgroupName": "main"}),
            {"dbUser": USER, "dbPassword": PASSWORD},
        ),
    ],
)
def test_an_iam_login(db, project, monkeypatch, extra, call, answer):
    calls = []
    monkeypatch.setattr(BaseClient, "_make_api_call", lambda _, *made: calls.append(made) or answer)
    project.connection("target", db.database.but(login="", password="").with_extra(iam=True, **extra).json)
    assert read(None, query="SELECT 1 AS n") == [{"n": 1}]
    [(name, arguments)] = calls
    assert (name, arguments | call[1]) == (call[0], arguments)


def test_a_wrong_password_fails_at_once(db, project):
    project.connection("target", db.database.but(password="wrong-one").url)
    with pytest.raises(AccessError, match="password authentication failed"):
        read()


def test_the_certificate_is_checked_unless_told_otherwise(db, project, postgres):
    """Straight to PostgreSQL, since the relay does not speak TLS."""
    direct = _without(db.database.but(port=postgres.port), "sslmode")
    project.connection("target", direct.url)
    with pytest.raises(AccessError, match="certificate"):
        read(None, query="SELECT 1 AS n")
    trusting = direct.with_extra(sslrootcert=str(postgres.ca))
    project.connection("target", trusting.but(host="other.invalid").with_extra(hostaddr=postgres.host).url)
    with pytest.raises(AccessError, match="does not match host name"):
        read(None, query="SELECT 1 AS n")
    project.connection("target", trusting.url)
    assert read(None, query="SELECT 1 AS n") == [{"n": 1}]
