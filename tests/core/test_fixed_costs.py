"""What a run saves on imports, connections and temporary disk, and that nothing can tell."""

import json
import os
import sys

import duckdb
import pytest

from tests.servers.connection import PASSWORD, USER, fresh_name


@pytest.fixture
def lingering(monkeypatch):
    monkeypatch.setattr("headrace.stores.duckdb.pooling._KEPT_SECONDS", 60)
    monkeypatch.setattr("headrace.stores.duckdb.pooling._SMALL_LOAD_SECONDS", 60)


def imported_by(project):
    process = project.start("run", "job", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return {line.rpartition("|")[2].strip() for line in output.splitlines()}


def test_a_plain_run_imports_only_what_it_uses(project, postgres):
    postgres.sql("create table orders as select 1 as id, 2.5 as price")
    project.connection("shop", postgres.url)
    project.write("a.csv", "id,at,price\n1,2025-01-01 10:00:00,1.50\n")
    project.pipeline("""
        p.load(p.file("a", "a.csv"), "shop", mode="replace", key="id")
        p.table("orders", "shop", "orders", cursor="id")
        p.load(p.sql("total", "select sum(price) as total from orders"), mode="replace")
    """)
    first = imported_by(project)
    assert "pyarrow.compute" in first and "pandas.core" not in first
    assert postgres.sql("select id, price::text from a") == [(1, "1.50")]
    assert not imported_by(project) & {"pyarrow.compute", "numpy.lib", "pandas.core"}


def test_a_python_step_has_all_of_pyarrow(project):
    project.pipeline("""
        p.sql("numbers", "select 3 as n")

        @p.python
        def doubled(numbers):
            return numbers.to_pandas() * 2

        p.load("doubled", mode="replace")
    """)
    imported_by(project)
    assert project.rows("doubled") == [(6,)]


def test_the_warehouse_is_free_for_whatever_follows_a_load(project, lingering):
    project.write("a.csv", "n\n1\n")
    opens = f"__import__('duckdb').connect('{project.warehouse}').close()"
    project.pipeline(f"""
        p.file("a", "a.csv")

        @p.python(after=p.load("a", table="one", mode="replace"))
        def opened():
            {opens}

        p.command("outside", [{sys.executable!r}, "-c", {opens!r}], after=p.load("a", table="two", mode="replace"))
        p.table("copied", "warehouse", "three", after=p.load("a", table="three", mode="replace"))
        loaded = p.load("copied", mode="replace")
        p.sql("read", "from read_duckdb('{project.warehouse}', table_name = 'copied')", after=loaded)
        p.load("read", mode="replace")
    """)
    project.cli("run", "job")
    assert project.rows("read") == [(1,)]


def test_many_small_loads_fit_in_duckdbs_memory(project, lingering, monkeypatch):
    monkeypatch.setenv("HEADRACE_MEMORY_MB", "100")
    project.write("a.csv", ",".join(f"c{n}" for n in range(40)) + "\n" + ",".join("x" * 40) + "\n")
    project.pipeline("""
        p.file("a", "a.csv")
        for number in range(15):
            p.load("a", table=f"t{number}", mode="replace")
    """)
    project.cli("run", "job")
    assert project.rows("t14") == [("x",) * 40]


def test_a_load_sees_that_a_python_step_dropped_its_schema(project, postgres):
    project.connection("shop", postgres.url)
    project.pipeline(f"""
        p.sql("a", "select 1 as n")
        loads = [p.load("a", "shop", f"raw.{{table}}", mode="replace") for table in ("one", "two")]

        @p.python(after=loads)
        def dropped():
            import psycopg

            with psycopg.connect({postgres.url!r}) as db:
                db.execute("drop schema raw cascade")

        p.load("a", "shop", "raw.three", mode="replace", after="dropped")
    """)
    project.cli("run", "job")
    assert postgres.sql("select * from raw.three") == [(1,)]


def test_a_chain_of_steps_lets_go_of_rows_that_are_used_up(project, monkeypatch):
    monkeypatch.setattr("headrace.rows.spool._MEMORY_BYTES", 0)
    project.pipeline("""
        p.sql("s0", "select range as n from range(100000)")
        for number in range(6):
            p.sql(f"s{number + 1}", f"select n + 1 as n from s{number}")

        @p.python
        def disk(s6, run):
            files = (run.project / ".headrace/tmp").rglob("*.*")
            return {"copies": round(sum(file.stat().st_size for file in files) / s6.nbytes)}

        p.load("disk", mode="replace")
        p.load("s2", mode="replace")
    """)
    project.cli("run", "job")
    assert project.rows("disk") == [(2,)]  # s6, and s2 for its load.
    assert project.sql("select min(n), count(*) from s2") == [(2, 100_000)]


@pytest.mark.parametrize("connections", [-1, 2])
def test_many_tables_load_side_by_side_or_in_turn(project, postgres, connections):
    role = fresh_name()
    postgres.sql(f"create role {role} login password '{PASSWORD}' connection limit {connections}")
    postgres.sql(f"grant create on database {postgres.name} to {role}; grant pg_read_all_data to {role}")
    postgres.sql(";".join(f"create table t{n:02} as select {n} as id" for n in range(14)))
    project.connection("shop", postgres.url.replace(USER, role, 1))
    project.pipeline('p.tables("shop", "public.*", to="shop", schema="copy")')

    def statuses(status=0):
        steps = json.loads(project.cli("run", "job", "--json", status=status).stdout)["steps"]
        return {step["name"][7:]: step["status"] for step in steps[1:] if step["status"] != "unchanged"}

    assert list(statuses().items()) == [(f"t{n:02}", "done") for n in range(14)]
    postgres.sql("update t03 set id = 30; update copy.t04 set id = 40; drop table copy.t05; delete from t06")
    assert statuses(status=1) == {"t03": "done", "t04": "done", "t05": "done", "t06": "failed"}
    assert [postgres.sql(f"select id from copy.t0{n}")[0][0] for n in range(2, 7)] == [2, 30, 4, 5, 6]


def test_a_cached_checksum_hides_no_change_to_the_warehouse(project, monkeypatch):
    monkeypatch.setattr("headrace.stores.duckdb.checksum_cache._SETTLED_SECONDS", 0)
    monkeypatch.setattr("headrace.stores.duckdb.checksum_cache._WORTH_KEEPING_SECONDS", 0)
    project.pipeline('p.load(p.sql("a", "select 1 as n"), mode="replace")')
    for expected in ("done", "nothing new", "nothing new"):
        assert f"job: {expected}" in project.cli("run", "job").stdout
    assert list((project.path / ".headrace/cache").glob("checksum-*"))
    before = project.warehouse.stat()
    project.sql("update a set n = 2")
    os.utime(project.warehouse, ns=(before.st_atime_ns, before.st_mtime_ns))
    project.cli("run", "job")
    assert project.rows("a") == [(1,)]


def test_a_copy_of_a_duckdb_file_has_the_rows_just_loaded(project, lingering):
    project.pipeline(f"""
        loaded = p.load(p.file("a", "a.csv"), "duckdb:///{project.path}/out/mart.duckdb", mode="replace")
        p.copy("publish", "out/mart.duckdb", to="public/", after=loaded)
    """)
    for number in (1, 2):
        project.write("a.csv", f"n\n{number}\n")
        project.cli("run", "job")
        with duckdb.connect(project.path / "public/mart.duckdb", read_only=True) as db:
            assert db.sql("from a").fetchall() == [(number,)]


def test_small_file_loads_share_one_opening_of_the_warehouse(project, lingering, monkeypatch):
    from headrace.stores.duckdb import statements

    opened, open_file = [], statements.open_file
    monkeypatch.setattr(statements, "open_file", lambda *args: opened.append(args) or open_file(*args))
    project.write("a.csv", "n\n1\n")
    project.pipeline('for n in range(5): p.load(p.file(f"a{n}", "a.csv"), mode="replace")')
    for _ in ("loads", "has nothing new"):
        project.cli("run", "job")
        assert len(opened) == 1
        opened.clear()
    assert project.rows("a4") == [(1,)]


def test_a_fault_in_one_of_many_tables_is_reported_and_not_tried_again(project, postgres, monkeypatch):

    from headrace.sinks import tables

    tried, commit = [], tables.commit_together

    def faulty(loaders):
        tried.append(name := loaders[0].load.step.name.removeprefix("tables."))
        if name == "t03" and tried.count("t03") == 1:
            raise OSError("No space left on device")
        return commit(loaders)

    monkeypatch.setattr(tables, "commit_together", faulty)
    postgres.sql(";".join(f"create table t{n:02} as select {n} as id" for n in range(14)))
    project.connection("shop", postgres.url)
    project.pipeline('p.tables("shop", "public.*", to="shop", schema="copy")')
    assert "No space left on device" in project.cli("run", "job", status=1).output
    assert sorted(tried) == [f"t{n:02}" for n in range(14)]
    assert postgres.sql("select id from copy.t13") == [(13,)]


def test_many_tables_whose_keys_would_take_one_name_all_load(project, postgres):
    names = [f"{'long_' * 12}{n:02}" for n in range(14)]
    postgres.sql(";".join(f"create table {t} (id int primary key); insert into {t} select 1" for t in names))
    project.connection("shop", postgres.url)
    project.pipeline('p.tables("shop", "public.*", to="shop", schema="copy")')
    project.cli("run", "job")
    assert [postgres.sql(f"select id from copy.{name}") for name in names] == [[(1,)]] * 14
