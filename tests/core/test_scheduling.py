"""Which steps run side by side, in what order, and what a test's run leaves out."""

import signal
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest

from headrace import DataError, Pipeline, PipelineError, StepError

PATIENCE = 30


@pytest.fixture
def meeting_server():
    """Answers only once four requests are waiting, so a run that makes them in turn fails."""
    barrier = threading.Barrier(4)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            barrier.wait(PATIENCE)
            self.send_response(200)
            self.send_header("Content-Length", "10")
            self.end_headers()
            self.wfile.write(b'[{"n": 1}]')

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def interrupts():
    """Turns Ctrl-C on, here and in child processes. A shell starts background jobs with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_sources_are_read_side_by_side(project, meeting_server):
    p = Pipeline("job")
    for number in range(4):
        p.load(p.api(f"t{number}", f"{meeting_server}/{number}"), mode="replace")
    p.run()
    assert [project.rows(f"t{number}") for number in range(4)] == [[(1,)]] * 4


def test_queries_on_one_server_are_read_side_by_side(project, postgres):
    postgres.sql("""
        create function met() returns int language plpgsql as $$ begin
            perform pg_advisory_xact_lock_shared(7);
            for i in 1..3000 loop
                exit when (select count(*) from pg_locks where locktype = 'advisory' and objid = 7) = 4;
                perform pg_sleep(0.01);
            end loop;
            perform pg_sleep(0.5);
            return 1;
        end $$""")
    p = Pipeline("job")
    for number in range(4):
        query = "select met(), pg_backend_pid() as session"
        p.load(p.table(f"t{number}", postgres.url, query=query), postgres.url, f"out{number}", mode="replace")
    p.run()
    assert len({postgres.sql(f"select session from out{number}")[0] for number in range(4)}) == 4


def test_commands_run_side_by_side(project):
    p = Pipeline("job")
    for own, other in ("ab", "ba"):
        p.command(own, f"touch {own}; until [ -e {other} ]; do sleep 0.01; done", timeout=PATIENCE)
    assert p.run().status == "done"


def test_python_steps_run_in_turn_on_the_calling_thread(project):
    p, calls = Pipeline("job"), []
    for name in "abc":
        p.command(f"beside_{name}", ["true"])
        p.python(lambda name=name: calls.append((name, threading.current_thread())), name=name)
    p.run()
    assert calls == [(name, threading.current_thread()) for name in "abc"]


def test_loads_on_one_connection_commit_in_the_order_declared(project, postgres):
    postgres.sql(
        "create table parents (id int primary key); create table children (id int references parents)"
    )
    p = Pipeline("job")
    p.load(
        p.table("slow", postgres.url, query="select 1 as id from pg_sleep(0.5)"),
        postgres.url,
        "parents",
        mode="replace",
    )
    by_another_name = postgres.url.replace("127.0.0.1", "localhost")
    p.load(p.sql("quick", "select 1 as id"), by_another_name, "children", mode="replace")
    p.run()
    assert postgres.sql("select * from children") == [(1,)]


def test_a_table_is_read_after_the_load_that_was_declared_before_it(project):
    p = Pipeline("job")
    p.load(p.python(lambda: [{"n": 1}], name="first"), mode="replace")
    p.load(p.table("second", "warehouse", "first"), mode="replace")
    p.run()
    assert project.rows("second") == [(1,)]


def test_a_table_is_read_after_the_transaction_that_loads_it(project, postgres):
    p = Pipeline("job")
    p.command("wait", ["sleep", "0.5"])
    with p.transaction():
        for name in ("orders", "lines"):
            p.load(p.sql(name, "select 1 as n", after="wait"), postgres.url, mode="replace")
    p.load(p.table("again", postgres.url, "lines"), mode="replace")
    p.run()
    assert project.rows("again") == [(1,)]


def test_a_table_is_read_before_the_load_that_was_declared_after_it(project, postgres):
    postgres.sql("create table t as select 1 as id")
    p = Pipeline("job")
    p.load(p.table("old", postgres.url, "t", after=p.command("wait", ["sleep", "1"])), mode="replace")
    p.load(p.sql("new", "select 2 as id"), postgres.url, "t", mode="replace", takeover=True)
    p.run()
    assert project.rows("old") == [(1,)]


def test_a_load_that_was_waiting_does_not_commit_after_an_interrupt(project, postgres, interrupts):
    postgres.sql("create table t (id int primary key)")
    p = Pipeline("job")
    p.load(p.sql("t", "select 1 as id"), postgres.url, mode="upsert", key="id")
    p.command("beside", ["sleep", "600"])

    def wait_for(count, condition):
        query = f"select count(*) from pg_stat_activity where datname = current_database() and {condition}"
        while postgres.sql(query) != [(count,)]:
            time.sleep(0.01)

    def interrupt():
        wait_for(1, "wait_event = 'transactionid'")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with psycopg.connect(postgres.url) as other:
        other.execute("insert into t values (1)")
        threading.Thread(target=interrupt, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            p.run()
        other.rollback()
    wait_for(0, "xact_start is not null and pid <> pg_backend_pid() and backend_type = 'client backend'")
    assert postgres.sql("select * from t") == []


def test_a_command_never_finds_the_warehouse_locked(project):
    opens = f"import duckdb; [duckdb.connect({str(project.warehouse)!r}).close() for _ in range(20)]"
    p = Pipeline("job")
    p.command("outside", [sys.executable, "-c", opens])
    for number in range(10):
        p.load(p.sql(f"t{number}", "from range(1000)"), mode="replace")
    assert p.run()["outside"].status == "done"


def test_an_interrupt_stops_the_commands_on_other_threads(project, interrupts):
    project.pipeline("""
        for name in "ab":
            p.command(name, f"echo $$ > {name}.pid; exec sleep 600")
    """)
    process, files = project.start("run", "job"), [project.path / f"{name}.pid" for name in "ab"]
    while not all(file.exists() and file.read_text() for file in files):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=PATIENCE)[0]
    assert not any((project.path / f"/proc/{int(file.read_text())}").exists() for file in files)


def test_a_long_chain_of_steps_needs_no_deep_stack(project):
    p = Pipeline("job")
    p.sql("s0", "select 0 as n")
    for number in reversed(range(300)):
        p.sql(f"s{number + 1}", f"select n + 1 as n from s{number}")
    p.load("s300", mode="replace")
    p.run()
    assert project.rows("s300") == [(300,)]


def posting(effects=False):
    p, posted = Pipeline("job"), []
    p.file("orders", "orders.csv")

    @p.python(effects=effects)
    def post(orders):
        posted.extend(orders.to_pylist())
        return [{"sent": len(orders)}]

    return p, posted


def test_a_test_calls_a_function_that_nothing_reads_only_if_it_asks_for_the_rows(project):
    p, posted = posting()
    result = p.run(given={"orders": [{"id": 1}]})
    assert (result["post"].status, posted) == ("skipped", [])
    assert result.rows("post") == result.rows("post") == [{"sent": 1}]
    assert posted == [{"id": 1}]


def test_a_function_that_is_called_on_request_raises_its_error(project):
    p = Pipeline("job")
    p.python(lambda: 1 / 0, name="broken")
    with pytest.raises(StepError, match="ZeroDivisionError"):
        p.run(given={}).rows("broken")


def test_neither_a_test_nor_a_plan_calls_a_function_with_effects(project):
    project.write("orders.csv", "id\n1\n")
    p, posted = posting(effects=True)
    p.load("post", mode="replace")
    with pytest.raises(PipelineError, match="kept no rows"):
        p.run(given={"orders": [{"id": 1}]}).rows("post")
    assert set(p.plan().unplanned) == {"post", "load_post"}
    assert p.run(given={"post": [{"sent": 5}]})["load_post"].read == 1
    assert not posted
    p.run()
    assert posted == [{"id": 1}]


def test_a_new_not_null_is_checked_though_nothing_else_is_new(project):
    def run(**options):
        p = Pipeline("job")
        p.load(p.sql("t", "select 1 as id, null::int as v"), mode="replace", key="id", **options)
        p.run()

    run()
    with pytest.raises(DataError, match="declared not_null"):
        run(not_null="v")
