"""A connection that is neither a name nor a URL is refused, and never shown or stored."""

import pytest
from click.testing import CliRunner

from headrace.cli import headrace

PASSWORD = "Hunter2pw"
FORMS = {
    "libpq": f"host=127.0.0.1 user=etl password={PASSWORD}",
    "libpq with ://": f"host=127.0.0.1 password={PASSWORD}://x",
    "dict": {"conn_type": "postgres", "password": PASSWORD},
    "json": f'{{"conn_type": "postgres", "password": "{PASSWORD}"}}',
    "jdbc": f"jdbc:sqlserver://127.0.0.1;user=etl;password={PASSWORD}",
    "odbc": f"Driver={{PostgreSQL}};Server=127.0.0.1;Pwd={PASSWORD}",
    "url with properties": f"sqlserver://127.0.0.1;password={PASSWORD}",
    "url with a property after the path": f"postgresql://127.0.0.1:1/db password={PASSWORD}",
    "url without a host": f"postgresql://etl:{PASSWORD}",
    "url with ? in the password": f"postgresql://etl:{PASSWORD}?x@127.0.0.1:1/db",
    "url with @ in the query": f"nothing://127.0.0.1/db?password=a@{PASSWORD}",
    "url with a broken template": f"postgresql://{{{{ nobody }}}}:{PASSWORD}@127.0.0.1:1/db",
    "no scheme": f"etl:{PASSWORD}@127.0.0.1/db",
    "pgpass": f"127.0.0.1:5432:db:etl:{PASSWORD}",
    "oracle": f"etl/{PASSWORD}",
    "bytes": f"password={PASSWORD}".encode(),
}
USES = {
    "table": 'p.load(p.table("t", CONN, "t"), mode="replace")',
    "load": 'p.load(p.sql("t", "select 1 as n"), conn=CONN, mode="replace")',
    "tables": 'p.tables("warehouse", "*", to=CONN)',
    "file": 'p.file("t", "sftp:///a.csv", conn=CONN)',
    "sink": 'p.copy("c", "dags/*.py", to={"url": "out", "conn": CONN})',
    "python": 'p.python(lambda run: run.connection(CONN), name="t")',
}


def assert_refused_unseen(project, commands=("run", "validate", "doctor", "plan")):
    results = [CliRunner().invoke(headrace, [name, "job"], catch_exceptions=False) for name in commands]
    assert results[0].exit_code, results[0].output
    assert any(word in results[0].output for word in ("onnection", "to=", "template"))
    stored = [path.read_text() for path in project.path.glob(".headrace/history/*/*")]
    for text in [*(result.output for result in results), *stored]:
        assert PASSWORD.lower() not in text.lower()


@pytest.mark.parametrize("form", FORMS)
def test_no_form_is_shown(project, form):
    project.pipeline(f"CONN = {FORMS[form]!r}\n{USES['table']}")
    assert_refused_unseen(project)


@pytest.mark.parametrize("form", ["libpq", "dict"])
@pytest.mark.parametrize("use", USES)
def test_no_step_shows_it(project, use, form):
    project.pipeline(f"CONN = {FORMS[form]!r}\n{USES[use]}")
    assert_refused_unseen(project, ["run"])


@pytest.mark.parametrize("form", ["libpq", "libpq with ://", "jdbc", "url with properties"])
@pytest.mark.parametrize("conn", ["shop", "{{ var.value.shop }}"])
def test_nor_is_it_shown_when_it_comes_from_the_environment(project, conn, form):
    project.connection("shop", FORMS[form])
    project.variable("shop", FORMS[form])
    project.pipeline(f"CONN = {conn!r}\n{USES['table']}")
    assert_refused_unseen(project)


@pytest.mark.parametrize("form", ["libpq", "dict"])
def test_nor_as_the_place_for_alerts(project, form):
    project.pipeline('p.table("t", "nowhere", "t")', options=f"alert={FORMS[form]!r}")
    process = project.start("run", "job")
    assert PASSWORD.lower() not in process.communicate()[0].lower()
    assert process.returncode == 2


def test_a_plain_name_is_shown_and_any_id_of_airflow_works(project):
    project.pipeline('p.table("t", "shop", "t")')
    assert 'connection "shop" is not defined' in project.cli("run", "job", status=2).output
    project.connection("team/shop", "duckdb:///shop.duckdb")
    project.pipeline('p.load(p.sql("t", "select 1 as n"), conn="team/shop", mode="replace")')
    project.cli("run", "job")
